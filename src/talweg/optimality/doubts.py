"""Settles, by profiles of the cost itself, what its slope and curvature leave in doubt."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from talweg.numerics import work
from talweg.numerics.curvature import Curvature, Direction, Inertia, stand_in_scale
from talweg.numerics.problem import OutOfPasses, Point, Problem
from talweg.numerics.tolerances import VISIBLE, measured, rounding, sizes
from talweg.objective.rewrites.singularities import is_saturated
from talweg.optimality import verdict
from talweg.optimality.profile import TINY, Branch, Profile, Tail
from talweg.optimality.verdict import Verdict

_MOST_LINES = 4  # of each kind: negative, null, weak and random
_MOST_AXES = 12  # parameters that are moved one at a time
_MOST_VALLEYS = 3  # profiles that are minimised over the other parameters
_REACH = 15  # sizes, over which a level line counts as open
_NOTABLE = 1e-2  # a share of a parameter's size, or of a direction's largest part
_BLUR = 1e5  # a margin of less than its inverse, of the cost's size, blurs no notable stretch
_NEAR_LIMIT = 1e-3  # of the cost's size. From further above it, a run may yet find a minimum.


class Inquiry:
    """Profiles from one point, and the notes that they add up to."""

    def __init__(
        self,
        problem: Problem,
        point: Point,
        curvature: Curvature | None = None,
        slack: float = 0.0,  # how far the point may be above its minimum
        spread: float = 0.0,
    ) -> None:
        self._problem, self._point, self._spread = problem, point, spread
        self._own = np.abs(point.x) * (sizes(problem, point.x) ** 2 > TINY)  # their own sizes
        self._unused, self._loose = np.zeros((2, len(point.x)), bool)
        self._margin = 4 * (rounding(problem, point, spread) + slack)
        self._gain = self._margin + problem.tolerance * min(point.magnitude, spread)
        self._units = curvature.natural if curvature else stand_in_scale(problem, point)
        self._scale = np.where(curvature.inert if curvature else True, 0.0, self._units)
        self._minimises = len(point.x) > 1 and work.affords_newton(problem)
        self._plateau: Verdict | None = None
        self._walled: list[np.ndarray] = []  # straight lines that rise, where a curve might not

    def notes(self) -> tuple[str, ...]:
        return verdict.notes(self._problem, self._unused, self._loose)

    def runaway(self, step: np.ndarray | None = None) -> Verdict | None:
        """What lies downhill of a point that is not stationary: outwards, or along the `step`."""
        x, found = self._point.x, None
        lines: list[tuple[np.ndarray, bool, tuple[int, ...]]] = [(x, False, (1,))]
        if step is not None and step.any():  # it may be mostly one down a valley's side
            lines.append((step, self._minimises, (1, -1) if self._minimises else (1,)))
        for vector, minimises, signs in lines:
            growth = np.nan_to_num(vector / x * self._takes_part(vector, _NOTABLE**2))
            # A parameter that grows leads better than one that shrinks along with it.
            lead = int(np.argmax(np.maximum(growth, -0.3 * growth)))
            if not abs(growth[lead]) > _NOTABLE**2:
                continue
            profile = self._profile(vector, lead, minimises, by_factors=True)
            for sign in signs:
                other = self._downhill(profile, sign * math.copysign(1, vector[lead]))
                if other and other.status is verdict.Status.UNBOUNDED:
                    return other
                if other:
                    found = other if not found or _is_lower(other, found) else found
                    break
        return found

    def settle(
        self, curvature: Curvature, inertia: Inertia, failed: list[np.ndarray] | None
    ) -> Verdict | None:
        """The verdict against a stationary point, if any. The model has `failed` on some moves."""
        for direction, may_curve in self._suspects(curvature, inertia, failed):
            vector = direction.vector
            if vector.any() and np.isfinite(vector).all():
                if found := self._both_ways(direction, self._lead(vector), minimises=False):
                    return found
                if may_curve and not (self._loose | self._unused)[self._lead(vector)]:
                    self._walled.append(vector)
        # On a kink, Newton's method cannot minimise over the rest.
        most = (
            _MOST_VALLEYS
            if self._problem.is_smooth or not self._problem.is_exact
            else int(failed != [])
        )
        for vector, lead in list(self._valleys())[: most * self._minimises]:
            if self._loose[lead]:
                continue
            if found := self._both_ways(Direction(vector, 0.0), lead, minimises=True):
                return found
        return self._plateau

    def _suspects(
        self, curvature: Curvature, inertia: Inertia, failed: list[np.ndarray] | None
    ) -> Iterator[tuple[Direction, bool]]:
        """The lines to look along, and whether each may be the tangent of a curved valley."""
        x, (negative, null, weak) = self._point.x, inertia
        if len(negative) > 1:  # so that one step leaves a saddle of any order
            vectors, curvatures = zip(*negative, strict=True)
            yield Direction(np.sum(vectors, axis=0), sum(curvatures)), False
        yield from ((direction, True) for direction in negative[:_MOST_LINES])
        for vector in self._inert_lines(curvature.inert):
            yield Direction(vector, 0.0), np.count_nonzero(vector) == 1
        yield from ((direction, True) for direction in self._null_lines(null, curvature.scale))
        # How far each parameter can move unseen, by its curvature, in its own sizes.
        unseen = math.sqrt(self._margin) / (curvature.natural * np.abs(x))
        faint = np.flatnonzero(curvature.free & ~curvature.inert & (unseen > _NOTABLE**2))
        for k in faint[np.argsort(-unseen[faint])][:_MOST_AXES]:
            yield Direction(_axis(x, k), curvature.natural[k] ** 2), False
        if failed is None:
            return
        yield from ((direction, True) for direction in weak[:_MOST_LINES])
        for k, move in enumerate((*failed, x * curvature.free)):
            if move.any():
                yield Direction(move, float(move @ curvature.times(move))), k == 0 and bool(failed)

    def _inert_lines(self, inert: np.ndarray) -> list[np.ndarray]:
        """For parameters without slope or curvature: unused, saturated, or on a flat saddle."""
        if not inert.any():
            return []
        x, random = self._point.x, np.random.default_rng(self._problem.seed)
        size = np.where(x != 0, x, 1.0) * inert
        first = size * random.uniform(0.5, 1, len(x))
        if self._problem.is_exact and self._is_level(first) and not self._is_saturated(x + first):
            self._unused |= inert
            return []
        order = np.flatnonzero(inert)[np.argsort(-np.abs(x[inert]), kind="stable")]
        axes = [_axis(x, k) for k in order[:_MOST_AXES]]
        # Which signs lead down from a product of several is not known, so try some.
        mixed = size * random.normal(size=(_MOST_LINES, len(x)))
        return axes if len(order) == 1 else [size, *axes, first, *mixed]

    def _null_lines(self, null: list[Direction], scale: np.ndarray) -> list[Direction]:
        """For directions without curvature: redundant parameters, an asymptote, or a saddle."""
        if not null:
            return []
        basis = np.array([direction.vector for direction in null]).T
        mixed = basis @ np.random.default_rng(self._problem.seed).normal(size=len(null))
        # A run that fled along them has left its mark in the part of x that lies among them.
        fled = basis @ ((self._point.x * scale * scale) @ basis)
        is_flat = self._problem.is_quadratic and not any(each.curvature for each in null)
        if is_flat or all(map(self._is_level, (mixed, fled)[: len(null)])):
            shares = np.linalg.norm(basis * scale[:, None], axis=1)
            self._loose |= shares > _NOTABLE**2 * shares.max()
            return []
        together = [Direction(fled, 0.0), Direction(mixed, 0.0)] if len(null) > 1 else []
        return [*together, *null[:_MOST_LINES]]

    def _valleys(self) -> Iterator[tuple[np.ndarray, int]]:
        """Each walled line with its lead, and with another that may go further."""
        for vector in self._walled:
            yield vector, (lead := self._lead(vector))
            others = np.abs(self._point.x) * self._takes_part(vector, 0.1)
            if (other := int(np.argmax(others))) != lead and others[other]:
                yield vector, other

    def _downhill(self, profile: Profile, sign: float) -> Verdict | None:
        problem = self._problem
        reach = math.inf if problem.is_exact else self._reach(profile)
        ahead = profile.follow(sign, math.inf, reach)
        if ahead.endless:
            return self._unbounded(profile, ahead)
        limit = ahead.lowest
        fall = self._point.value - limit.value
        with suppress(OutOfPasses), problem.probing(problem.tally.reserve):
            is_near = fall <= _NEAR_LIMIT * self._point.magnitude
            if ahead.open and (is_near or self._vanishes(ahead)):
                behind = profile.follow(-sign, math.inf, reach)
                if self._tapers(profile, ahead, behind, straight=fall > self._gain):
                    return self._unbounded(profile, ahead)
        if not fall > self._gain:
            return None
        found = self._lower(profile, ahead, "a slope or a plateau")
        return found._replace(lost=self._moved(profile, limit)) if ahead.open else found

    def _reach(self, profile: Profile) -> float:
        """A parameter that has all but vanished is followed as far as its start would be."""
        return _REACH * max(profile.size, sizes(self._problem, self._point.x)[profile.lead])

    def _vanishes(self, branch: Branch) -> bool:
        """Whether the cost at the end is all noise, or still shrinks manyfold."""
        end = branch.path[-1]
        if end.magnitude <= _NOTABLE * branch.path[-2:][0].magnitude:
            return True
        return end.magnitude <= VISIBLE * measured(self._problem, end).noise

    def _both_ways(self, direction: Direction, lead: int, minimises: bool) -> Verdict | None:
        vector, curvature = direction
        # Along one parameter, or ones that have no effect yet, no error of direction builds up.
        alone = not minimises and (
            np.count_nonzero(vector) == 1 or not self._scale[vector != 0].any()
        )
        profile = self._profile(vector, lead, minimises, alone)
        bend = abs(curvature) / vector[lead] ** 2
        # Begin where the curvature should show.
        first = math.sqrt(20 * self._gain / bend) if bend else math.inf
        inward, branches = -math.copysign(1, self._point.x[lead]), list[Branch]()
        for sign in (inward, -inward):
            # A black box may take for ever on wild values, unless it has ignored them so far.
            far = alone and (self._problem.is_exact or (branches and branches[0].open))
            branches.append(
                branch := profile.follow(sign, first, math.inf if far else self._reach(profile))
            )
            if branch.endless:
                return self._unbounded(profile, branch)
            if not branch.open:
                profile.search(branch, self._gain)
            if branch.lowest.value < self._point.value - self._gain:
                place = "a saddle or a maximum" if curvature < 0 else "a saddle or a plateau"
                return self._lower(profile, branch, place)
        if (
            minimises
            and (dip := profile.dip(*branches)).lowest.value < self._point.value - self._gain
        ):
            return self._lower(profile, dip, "the floor of a valley")
        for ahead, behind in (branches, branches[::-1]):
            if self._tapers(profile, ahead, behind, alone):
                return self._unbounded(profile, ahead)
        self._take_note(profile, branches, alone)
        return None

    def _tapers(self, profile: Profile, ahead: Branch, behind: Branch, straight: bool) -> bool:
        """Whether the cost tends to a limit. `straight` says that the direction has no error."""
        if behind.open or not ahead.open or self._problem.is_piecewise_linear:
            return False
        tail = profile.tail(ahead, behind)
        if tail is not Tail.POWER or straight or profile.minimises:
            return bool(tail)
        # A cost that ignores a common scale rises like that too, on a line that just misses zero.
        self._walled.insert(0, profile.direction)
        return False

    def _take_note(self, profile: Profile, branches: list[Branch], alone: bool) -> None:
        """Of a profile that neither falls nor tapers."""
        x, moved = self._point.x, self._takes_part(profile.direction, _NOTABLE**2)
        size = np.where(x != 0, np.abs(x), 1.0)

        def is_far(one: np.ndarray, other: np.ndarray) -> bool:
            return bool((np.abs(one - other) >= _NOTABLE * size)[moved].any())

        if alone:
            level = [next((p.x for p in branch.path if is_far(p.x, x)), x) for branch in branches]
            if any(map(self._is_saturated, level)):
                self._plateau = self._plateau or verdict.saturated(self._problem, moved)
            if all(branch.wall is None for branch in branches):
                self._unused |= moved
        # Near zero a parameter's size means nothing, and what it takes to change the cost does.
        if not alone or self._problem.is_smooth:
            size = np.maximum(size * (x != 0), self._natural_sizes())
        else:  # a kink has no curvature to tell that by, so the other parameters' effects do
            size = np.maximum(size, _NOTABLE * np.linalg.norm(self._scale * x) / self._units)
        # A wide margin, as from a loose tolerance, makes a stretch around any minimum look level.
        size *= max(1.0, _BLUR * self._margin / (self._point.magnitude or math.inf))
        ends = [branch.path[-1].x for branch in branches]
        if any(branch.open for branch in branches) or is_far(*ends):
            self._loose |= moved

    def _is_level(self, vector: np.ndarray) -> bool:
        """Whether the straight line is level through zero, and far out on both sides."""
        if not vector.any():
            return True
        problem, profile = self._problem, self._profile(vector, self._lead(vector), False, False)
        moves = (k * profile.size * profile.direction for k in (1, -1, _REACH, -_REACH))
        values = (problem.value(problem.project(self._point.x + move)) for move in moves)
        return all(abs(value - self._point.value) <= self._margin for value in values)

    def _is_saturated(self, other: np.ndarray) -> bool:
        problem, x = self._problem, self._point.x
        if other is x:
            return False
        found = problem.attempt(is_saturated, problem.cost, x, problem.project(other))
        return found is None or found  # a function that refuses NaN has read it

    def _takes_part(self, vector: np.ndarray, share: float) -> np.ndarray:
        """The parameters whose moves have an effect that is not dwarfed by the others'."""
        effect = np.abs(vector) * self._units
        return effect > share * effect.max()

    def _natural_sizes(self) -> np.ndarray:
        """The moves that change the cost by its size, or 1 for parameters without curvature."""
        root = math.sqrt(self._point.magnitude)
        return np.where((self._scale > 0) & (root > 0), root / self._scale, self._own == 0)

    def _sizes(self, by_factors: bool) -> np.ndarray:
        """A parameter that is nearly zero is no measure for others that move along with it."""
        own, natural = self._own, self._natural_sizes()
        if by_factors:
            return np.where(own > 0, own, natural)
        spread, size = self._spread, self._point.magnitude
        share = math.sqrt(spread / size) if 0 < spread < size else 1
        return np.maximum(own, _NOTABLE * share * natural)

    def _lead(self, vector: np.ndarray) -> int:
        """Of the parameters that take part most, the one that moves most for its size."""
        relative = np.abs(vector) / self._sizes(by_factors=False)
        return int(np.argmax(np.where(self._takes_part(vector, 0.1), relative, -1)))

    def _profile(self, vector: np.ndarray, lead: int, minimises: bool, by_factors: bool) -> Profile:
        size, direction = float(self._sizes(by_factors)[lead]), vector / vector[lead]
        return Profile(
            self._problem, self._point, direction, lead, size, self._scale, self._margin, minimises
        )

    def _moved(self, profile: Profile, end: Point) -> np.ndarray:
        relative = np.abs(end.x - self._point.x) / np.maximum(np.abs(self._point.x), 1e-300)
        notable = relative >= min(_NOTABLE * relative[profile.lead], 0.5)
        moved = self._takes_part(profile.direction, 1e-3) & notable
        moved[profile.lead] = True
        return moved

    def _unbounded(self, profile: Profile, branch: Branch) -> Verdict:
        end = branch.path[-1]
        moved, larger = self._moved(profile, end), np.abs(end.x) >= np.abs(self._point.x)
        if branch.endless and larger[profile.lead]:  # name those that bring the fall about
            effect = -end.gradient * end.x
            moved &= ~(effect < min(_NOTABLE**2 * abs(effect[profile.lead]), effect[profile.lead]))
        grows = bool(larger[profile.lead] or ((moved & larger).any() and not branch.endless))
        limit = -math.inf if branch.endless else branch.lowest.value
        if abs(limit) <= max(self._margin, _NEAR_LIMIT**3 * self._point.magnitude):
            limit = 0.0
        return verdict.unbounded(self._problem, moved & (larger == grows), grows, limit)

    def _lower(self, profile: Profile, branch: Branch, place: str) -> Verdict:
        # Of the points that are about as low, the nearest is least likely to have lost a parameter.
        value = self._point.value
        near = next(
            p for p in branch.path if value - p.value >= 0.9 * (value - branch.lowest.value)
        )
        names = self._problem.names(self._moved(profile, near))
        evidence = f"moving {names} lowers the cost by {value - near.value:.2g}"
        return verdict.no_minimum(evidence, near if self._problem.usable(near) else None, place)


def _is_lower(one: Verdict, other: Verdict) -> bool:
    return bool(one.escape and other.escape and one.escape.value < other.escape.value)


def _axis(x: np.ndarray, position: int) -> np.ndarray:
    return (np.arange(len(x)) == position).astype(float)
