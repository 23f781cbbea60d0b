"""Settles, by profiles of the cost itself, what its slope and curvature leave in doubt."""

import enum
import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from talweg.numerics.curvature import Inertia
from talweg.numerics.problem import OutOfPasses, Point
from talweg.numerics.tolerances import VISIBLE, attainable
from talweg.objective.rewrites.singularities import hides_slope
from talweg.optimality import verdict
from talweg.optimality.profile import Branch, Profile
from talweg.optimality.suspects import Slack, Suspect, is_saturated, suspects
from talweg.optimality.tail import Tail
from talweg.optimality.verdict import Verdict
from talweg.optimality.vicinity import NOTABLE, SLIGHT, Bends, Vicinity

_MOST_VALLEYS = 3  # profiles that are minimised over the other parameters
_SHOWING = 20  # gains that the curvature should make over a profile's first step, times two
_SHARP = 1e-5  # a looser tolerance makes a stretch around any minimum look level


class _Sign(enum.IntEnum):
    """That a valley leads to a limit. Among many parameters, it takes one to follow the valley."""

    NONE = 0
    SIZES = 1  # mere units can give it, so it is dropped if the passes do not decide
    SLOPE = 2
    TAIL = 3


class ProfileTest:
    """Follows each suspect line, straight at first, and then along its valley's floor."""

    def __init__(self, near: Vicinity) -> None:
        self._near, self._problem, self._x = near, near.problem, near.point.x
        self._slack = Slack(*np.zeros((2, len(self._x)), bool))
        self._is_exact_fit = near.fits_exactly()
        self._plateau: Verdict | None = None
        # Straight lines that rise, where a curve might not.
        self._walled: list[tuple[np.ndarray, _Sign]] = []

    def notes(self) -> tuple[str, ...]:
        return verdict.notes(self._problem, *self._slack)

    def has_suspects(self, curvature: Bends, inertia: Inertia) -> bool:
        """Whether a model that holds leaves any line in doubt that is not plainly level."""
        return any(suspects(self._near, curvature, inertia, None, self._slack))

    def objection(
        self, curvature: Bends, inertia: Inertia, failed: list[np.ndarray] | None
    ) -> Verdict | None:
        """The verdict against a stationary point, if any. The model has `failed` on some moves."""
        near, unused = self._near, self._slack.unused
        for line in suspects(near, curvature, inertia, failed, self._slack):
            is_usable = line.vector.any() and np.isfinite(line.vector).all()
            if is_usable and (found := self._both_ways(line, near.lead(line.vector), False)):
                return found
        is_on_kink = failed == []  # where Newton's method cannot minimise over the rest
        if not is_on_kink and (found := self._along_valleys()):
            return found
        if unused.all() and not self._problem.is_exact:  # its underflow may not show
            return verdict.saturated(self._problem, unused)
        return None if self._is_exact_fit else self._plateau

    def _along_valleys(self) -> Verdict | None:
        """Newton's method minimises over the rest poorly among kinks."""
        problem, tally = self._problem, self._problem.tally
        most = 1 if problem.is_exact and not problem.is_smooth else _MOST_VALLEYS
        for vector, lead, sign in islice(self._valleys(), most if len(self._x) > 1 else 0):
            is_optional = sign is _Sign.SIZES and not self._near.is_small
            try:
                with problem.probing((tally.work + tally.limit) / 2 if is_optional else None):
                    if found := self._both_ways(Suspect(vector), lead, True):
                        return found
            except OutOfPasses:
                if is_optional:
                    return None
                raise
        return None

    def _valleys(self) -> Iterator[tuple[np.ndarray, int, _Sign]]:
        """Each line with its lead, and with another that may go further."""
        near, followed = self._near, set[int]()
        for vector, sign in sorted(self._walled, key=lambda each: -each[1]):
            others = np.abs(self._x) * near.takes_part(vector)
            leads = [near.lead(vector), *([int(np.argmax(others))] if others.any() else [])]
            for lead in dict.fromkeys(leads):
                is_new = sign and (near.is_small or lead not in followed)
                if is_new or (near.is_small and not self._slack.loose[lead]):
                    followed.add(lead)
                    yield near.around(lead, vector), lead, sign

    def _both_ways(self, line: Suspect, lead: int, minimises: bool) -> Verdict | None:
        near, (vector, curvature, may_curve) = self._near, line
        # Along one parameter, or ones that have no effect yet, no error of direction builds up.
        is_plain = np.count_nonzero(vector) == 1 or not near.scale[vector != 0].any()
        alone = is_plain and not minimises
        profile = near.profile(vector, lead, minimises, by_factors=alone)
        bend = abs(curvature) / vector[lead] ** 2
        # Where the cost curves down, any fall that can be seen shows a saddle, whatever `tol` is.
        gain = min(near.gain, VISIBLE * near.margin) if curvature < 0 else near.gain
        first = math.sqrt(_SHOWING * gain / bend) if bend else math.inf
        inward, branches = -math.copysign(1, self._x[lead]), list[Branch]()
        for sign in (inward, -inward):
            # A black box may take for ever on wild values, unless it has ignored them so far.
            far = alone and (self._problem.is_exact or (branches and branches[0].open))
            branch = profile.follow(sign, first, math.inf if far else near.reach(profile))
            if branch.endless:
                return near.unbounded(profile, branch)
            if not branch.open:
                profile.search(branch, gain)
            if near.falls(branch, gain):
                place = "a saddle or a maximum" if curvature < 0 else "a saddle or a plateau"
                return near.lower(profile, branch, place)
            branches.append(branch)
        if minimises and near.falls(dip := profile.dip(*branches)):
            return near.lower(profile, dip, "the floor of a valley")
        for ahead, behind in (branches, branches[::-1]):
            # An exact fit that holds without the lead has no need of the lead's limit.
            is_spare = self._is_exact_fit and minimises and any(not p.x[lead] for p in behind.path)
            tail = Tail.NONE if is_spare else near.tail(profile, ahead, behind)
            if tail and self._is_exact_fit and not minimises and len(vector) > 1:
                # A term to spare tapers too, unless its factor is free to go to zero.
                if found := self._both_ways(Suspect(near.around(lead, vector)), lead, True):
                    return found
            elif tail is Tail.EXPONENTIAL or (tail and (alone or minimises)):
                return near.unbounded(profile, ahead)
            elif tail:  # which an error in the line's direction can make
                self._walled.append((profile.direction, _Sign.TAIL))
                may_curve = False
        if any(branch.is_drowned for branch in branches):
            return verdict.drowned(self._problem, near.takes_part(profile.direction))
        self._take_note(profile, branches, alone, bend)
        wall = branches[-1].wall  # which may be that of others, if constraints drag them along
        if (
            alone
            and profile.sections
            and wall
            and wall.finite
            and not self._explains(wall, lead, bend)
        ):
            self._walled.append((vector, _Sign.SLOPE))
        elif may_curve and any(branch.wall for branch in branches):
            by_sizes = _Sign.SIZES if not alone and near.is_lopsided(vector) else _Sign.NONE
            self._walled.append((vector, _Sign.SLOPE if near.slopes(vector) else by_sizes))
        return None

    def _explains(self, wall: Point | None, lead: int, bend: float) -> bool:
        """Whether there is a wall, and the lead's own curvature accounts for it."""
        if wall is None:
            return False
        own = bend * (wall.x[lead] - self._x[lead]) ** 2 + self._near.margin
        return wall.value - self._near.point.value <= VISIBLE * own

    def _take_note(
        self, profile: Profile, branches: list[Branch], alone: bool, bend: float
    ) -> None:
        """Of a profile that neither falls nor tapers."""
        near, x, way = self._near, self._x, profile.direction
        moved, size = near.takes_part(way, SLIGHT), np.where(x != 0, np.abs(x), 1.0)

        def is_far(one: np.ndarray, other: np.ndarray) -> bool:
            return bool((np.abs(one - other) >= NOTABLE * size)[moved].any())

        if alone:
            level = [next((p for p in each.path if is_far(p.x, x)), None) for each in branches]
            is_bowl = all(self._explains(each.wall, profile.lead, bend) for each in branches)
            if not is_bowl and any(is_saturated(self._problem, x, p.x) for p in level if p):
                self._plateau = self._plateau or verdict.saturated(self._problem, moved)
            if all(branch.wall is None for branch in branches):
                self._slack.unused[moved] = True
        # Near zero a parameter's size means nothing, and what it takes to change the cost does.
        if not alone or self._problem.is_smooth:
            size = np.maximum(size * (x != 0), near.natural_sizes())
        else:  # a kink has no curvature to tell that by, so the other parameters' effects do
            size = np.maximum(size, NOTABLE * np.linalg.norm(near.scale * x) / near.units)
        size *= max(1.0, attainable(self._problem) / _SHARP)
        ends = [branch.path[-1].x for branch in branches]
        if any(branch.open for branch in branches) or is_far(*ends):
            self._slack.loose[moved] = True
            if not alone and self._problem.attempt(hides_slope, near.problem.cost, x, way):
                self._plateau = self._plateau or verdict.saturated(self._problem, moved)
