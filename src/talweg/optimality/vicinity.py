"""The scales around a point: how far its profiles go, and which parameters a move concerns."""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np

from talweg.numerics import work
from talweg.numerics.curvature import stand_in_scale
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import VISIBLE, is_exact_fit, measured, rounding, sizes
from talweg.optimality import verdict
from talweg.optimality.feasibility import is_feasible
from talweg.optimality.profile import TINY, Branch, Profile
from talweg.optimality.sections import Sections
from talweg.optimality.tail import Tail, tail_of
from talweg.optimality.verdict import Verdict

NOTABLE, SLIGHT = 1e-2, 1e-4  # shares of a parameter's size, or of a direction's largest part
_LEADING = 0.1  # of that largest part
_PULL = 0.1  # of a gain that matters, over a parameter's size
FAR = 1e3  # times its start, from which a parameter may be on its way to infinity
_LOPSIDED = 1e5  # a ratio of sizes whose square hides the slope towards a limit
_ALIKE = 0.25  # by which relative moves may differ, if they are those of a common factor
_REACH = 15  # sizes, over which a level line counts as open
_ZERO_LIMIT = 1e-9  # of the cost's size: a limit that is nearer to zero is reported as zero


def began_at_limit(problem: Problem, point: Point, which: np.ndarray, limit: float) -> bool:
    """Whether these parameters never gained anything on their way, and so started on a plateau."""
    if limit == -math.inf:
        return False
    values = problem.first_value, problem.value(np.where(which, problem.start, point.x))
    return any(math.isclose(each, limit, rel_tol=problem.precision.gradient) for each in values)


class Bends(Protocol):
    """What profiles ask of a `Curvature`."""

    free: np.ndarray
    inert: np.ndarray
    natural: np.ndarray
    scale: np.ndarray

    def times(self, vector: np.ndarray) -> np.ndarray: ...


class Vicinity:
    def __init__(
        self,
        problem: Problem,
        point: Point,
        curvature: Bends | None = None,
        slack: float = 0.0,  # how far the point may be above its minimum
        spread: float = 0.0,
    ) -> None:
        self.problem, self.point, self._spread = problem, point, spread
        self.margin = 4 * (rounding(problem, point, spread) + slack)  # less is no change
        self.gain = self.margin + problem.tolerance * min(point.magnitude, spread)  # that matters
        self.units = curvature.natural if curvature else stand_in_scale(problem, point)
        self.scale = np.where(curvature.inert if curvature else True, 0.0, self.units)
        self.is_small = work.affords_newton(problem)
        self._own = np.abs(point.x) * (sizes(problem, point.x) ** 2 > TINY)

    def fits_exactly(self) -> bool:
        """Whether the cost is a sum of squares that is all rounding, so that nothing lies below.

        Saturation can make it so too, but then the curvature accounts for none of its height at
        the origin.
        """
        problem, point = self.problem, self.point
        if not (problem.cost.is_least_squares and is_exact_fit(point, self.margin / 4)):
            return False
        felt, height = self.scale * point.x, problem.value(problem.project(0 * point.x))
        return not felt @ felt < problem.precision.value * height < math.inf

    def takes_part(self, vector: np.ndarray, share: float = _LEADING) -> np.ndarray:
        """The parameters whose moves have an effect that is not dwarfed by the others'."""
        effect = np.abs(vector) * self.units
        return effect > share * effect.max()

    def natural_sizes(self) -> np.ndarray:
        """The moves that change the cost by its size, or 1 for zeros without curvature."""
        root = math.sqrt(self.point.magnitude)
        return np.where((self.scale > 0) & (root > 0), root / self.scale, self._own == 0)

    def lead(self, vector: np.ndarray) -> int:
        """Of the parameters that take part most, the one that moves most for its size."""
        relative = np.abs(vector) / self._sizes(by_factors=False)
        return int(np.argmax(np.where(self.takes_part(vector), relative, -1)))

    def profile(self, vector: np.ndarray, lead: int, minimises: bool, by_factors: bool) -> Profile:
        size, direction = float(self._sizes(by_factors)[lead]), vector / vector[lead]
        problem, floor = self.problem, TINY
        if problem.cost.is_least_squares:  # residuals are rounded like the predictions
            floor += rounding(problem, self.point._replace(magnitude=0, noise=0), self._spread)
        # Among many parameters, others may flee too, and gain a little at every correction.
        margin = self.gain if minimises and not self.is_small else self.margin
        sections = Sections.through(problem, self.point, lead) if problem.constraints else None
        return Profile(
            problem, self.point, direction, lead, size, margin, minimises, floor, sections
        )

    def reach(self, profile: Profile) -> float:
        """A parameter that has all but vanished is followed as far as its start would be."""
        return _REACH * max(profile.size, sizes(self.problem, self.point.x)[profile.lead])

    def is_level(self, vector: np.ndarray) -> bool:
        """Whether the straight line is level through zero, and far out on both sides."""
        if not vector.any():
            return True
        problem, profile = self.problem, self.profile(vector, self.lead(vector), False, False)
        moves = (k * profile.size * profile.direction for k in (1, -1, _REACH, -_REACH))
        values = (problem.value(problem.project(self.point.x + move)) for move in moves)
        return all(abs(value - self.point.value) <= self.margin for value in values)

    def has_come_far(self, vector: np.ndarray) -> bool:
        """Whether the parameters that move have outgrown their start."""
        part = self._moving(vector)
        start = np.abs(self.problem.start).max(initial=0, where=part) or 1.0
        return bool(self._own.max(initial=0, where=part) > FAR * start)

    def slopes(self, vector: np.ndarray) -> bool:
        """Whether the cost falls along a weak direction, as on the way to a limit.

        Along a symmetry, the slope is only of second order in the gradient.
        """
        lead = self.lead(vector)
        fall = (
            abs(self.problem.slope(self.point) @ vector / vector[lead]) * self._sizes(False)[lead]
        )
        return fall > _PULL * self.gain and not self.fits_exactly()

    def is_lopsided(self, vector: np.ndarray) -> bool:
        """Whether parameters with like effects differ vastly in size, as near a limit."""
        part = self._moving(vector)
        sizes = self._own[part & self._moving(self.point.x * part)]
        return bool(len(sizes) and sizes.max() > _LOPSIDED * sizes.min())

    def on_ray(self, vector: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The parameters that `vector` scales alike from `x`, if they are all that take part."""
        lead = self.lead(vector)
        alike = np.abs(vector / x * (x[lead] / vector[lead]) - 1) < _ALIKE
        return alike & (alike.sum() > 1) & alike[self.takes_part(vector)].all()

    def tail(self, profile: Profile, ahead: Branch, behind: Branch) -> Tail:
        """A cost that ignores a common scale has none, though a path that misses zero rises."""
        found = tail_of(profile, ahead, behind)
        return Tail.NONE if found and self._ignores_scale(profile, ahead, behind) else found

    def _ignores_scale(self, profile: Profile, ahead: Branch, behind: Branch) -> bool:
        """Whether the ray through the end is level far below the wall, and feasible nearby."""
        problem, lead, end, here = self.problem, profile.lead, ahead.path[-1], self.point.x
        if not (on_ray := self.on_ray(end.x - ahead.path[-2:][0].x, end.x)).any():
            return False
        x = np.where(on_ray, end.x * abs(here[lead] / end.x[lead]), end.x)
        effects, epsilon = self.units * np.abs(x), problem.precision.value
        on_ray |= effects < SLIGHT * effects[on_ray].max()  # whose moves were all error
        share = np.clip(behind.wall.x[lead] / here[lead] if behind.wall else 1, epsilon, 1)
        # So far below the wall, any tail has risen by much.
        value = problem.value(np.where(on_ray, epsilon * share * x, x))
        if not abs(value - end.value) <= VISIBLE * (profile.margin + measured(problem, end).noise):
            return False
        return not problem.constraints or is_feasible(problem, np.where(on_ray, 2 * x, x))

    def around(self, lead: int, vector: np.ndarray) -> np.ndarray:
        """Among many, the moves of those that meet the lead in the Hessian. The rest may belong to
        other valleys, some of which `vector` climbs."""
        if self.is_small:
            return vector
        is_lead = np.arange(len(vector)) == lead
        column = self.problem.curvature(self.point.x, 1.0 * is_lead[:, None])[:, 0]
        return vector * (is_lead | (column != 0))

    def falls(self, branch: Branch, gain: float | None = None) -> bool:
        return branch.lowest.value < self.point.value - (gain or self.gain)

    def moved(self, profile: Profile, end: Point) -> np.ndarray:
        relative = np.abs(end.x - self.point.x) / np.maximum(np.abs(self.point.x), TINY)
        notable = relative >= min(NOTABLE * relative[profile.lead], 0.5)
        moved = self.takes_part(profile.direction, 1e-3) & notable
        moved[profile.lead] = True
        return moved

    def unbounded(self, profile: Profile, branch: Branch) -> Verdict:
        """The verdict on a branch that falls for ever, or tapers towards a limit."""
        end, lead = branch.path[-1], profile.lead
        moved, larger = self.moved(profile, end), np.abs(end.x) >= np.abs(self.point.x)
        if branch.endless and larger[lead]:  # name those that bring the fall about
            effect = -end.gradient * end.x
            moved &= ~(effect < min(SLIGHT * abs(effect[lead]), effect[lead]))
        grows = bool(larger[lead] or ((moved & larger).any() and not branch.endless))
        limit = -math.inf if branch.endless else branch.lowest.value
        if began_at_limit(self.problem, self.point, moved, limit):
            return verdict.saturated(self.problem, moved)
        if abs(limit) <= max(self.margin, _ZERO_LIMIT * self.point.magnitude):
            limit = 0.0
        return verdict.unbounded(self.problem, moved & (larger == grows), grows, limit)

    def lower(self, profile: Profile, branch: Branch, place: str) -> Verdict:
        """The verdict on a branch that falls."""
        value, near = self.point.value, profile.way_down(branch)
        names = self.problem.names(self.moved(profile, near))
        evidence = f"moving {names} lowers the cost by {value - near.value:.2g}"
        return verdict.no_minimum(evidence, near if self.problem.usable(near) else None, place)

    def _moving(self, vector: np.ndarray) -> np.ndarray:
        """Those that take part, even if it takes many of them to make up for the lead."""
        return self.takes_part(vector, _LEADING / math.sqrt(len(vector)))

    def _sizes(self, by_factors: bool) -> np.ndarray:
        """A parameter that is nearly zero is no measure for others that move along with it."""
        natural, spread, size = self.natural_sizes(), self._spread, self.point.magnitude
        if by_factors:
            return np.where(self._own > 0, self._own, natural)
        share = math.sqrt(spread / size) if 0 < spread < size else 1
        return np.maximum(self._own, NOTABLE * share * natural)
