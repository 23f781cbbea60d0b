"""When a run is worth checking, and when it is stuck. This takes no pass over the rows."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass

import numpy as np

from talweg.methods.method import Step, secant_decrement
from talweg.numerics import work
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import negligible, rounding

_EVERY = 512  # iterations that are all reviewed. After those, eight are as their number doubles.
_FIRST_MILESTONE = 16  # iterations. At each doubling of it, a run that drifts is checked.
_DRIFT = 1.5  # the factor by which a parameter must have grown or shrunk since the last one
_ROUTINE = 128  # from here on, every other milestone is checked in any case
_PLUNGE = 1e6  # times its first size, by which a cost must fall to be checked at once
_SPARSEST = 8  # epochs between reviews, where each takes a pass of its own
_CLOSE = 10  # times a negligible decrease, from which those are no longer spared
_STILL = 50  # iterations without any move, after which a run is stuck whatever its patience


class Alert(enum.Enum):
    NEAR = enum.auto()  # the decrease that is left seems negligible
    DRIFTING = enum.auto()  # there may be no minimum at all
    OVERDUE = enum.auto()  # only the check can see a kink
    STUCK = enum.auto()


@dataclass
class Monitor:
    anchor: Point  # at the last review
    milestone: np.ndarray
    lowest: float
    floor: float  # a cost below which there may be no minimum at all
    flattest: float = math.inf  # the least squared slope at that cost
    crest: float = math.inf  # the lowest at which the cost has turned from rising to falling
    rising: bool = False
    progress_at: int = 0
    moving: bool = True
    refusals: int = 0  # of the check
    refused_at: int = 0
    wasted: float = 0.0  # the passes that those took
    is_close: bool = False  # to the stopping rule, at the last review

    @classmethod
    def begin(cls, point: Point) -> Monitor:
        return cls(point, point.x, point.value, point.value - _PLUNGE * (point.magnitude or 1.0))

    def gap(self, iteration: int, defers: bool) -> int:
        """The iterations up to the next review. `defers` says that each takes a pass."""
        every = spacing(iteration + 1)
        if defers and (self.refusals or not self.is_close):
            every = max(every, min(1 << max(iteration.bit_length() - 1, 0), _SPARSEST))
        return every - iteration % every

    def review(self, problem: Problem, iteration: int, step: Step, patience: float) -> Alert | None:
        """Take note of a step. It makes no difference how the steps before it were grouped."""
        point, decrement = step.point, step.decrement
        if not iteration % spacing(iteration):
            if decrement is None:
                decrement = secant_decrement(problem, self.anchor, point)
            self._note_progress(problem, iteration, point)
            idle = iteration - self.progress_at
            if idle >= (patience if self.moving else min(patience, _STILL)) + self.progress_at // 2:
                return Alert.STUCK
        is_near = False
        if decrement is not None:
            slight = negligible(problem, point)
            is_near, self.is_close = math.inf > decrement <= slight, decrement <= _CLOSE * slight
        if not (is_near or point.value < self.floor or iteration.bit_count() == 1):
            return None
        # Refused checks are spaced out, so that they stay a tenth of any run. Most runs end with
        # their first check near a minimum, so earlier ones of a drift do not delay that one.
        is_first = is_near and not self.refusals
        if self.wasted and not is_first and self.wasted > work.allowance(problem, decisive=False):
            return None
        if is_near and iteration >= self.refused_at + max(self.refusals, self.refused_at // 8):
            return Alert.NEAR
        if point.value < self.floor:  # before it overflows
            self.floor = _PLUNGE * point.value
            return Alert.DRIFTING
        if iteration >= _FIRST_MILESTONE and iteration.bit_count() == 1:
            ratios, self.milestone = np.abs(point.x / self.milestone), point.x
            if iteration >= _ROUTINE and iteration.bit_length() % 2 == 0:
                return Alert.OVERDUE
            if ((ratios > _DRIFT) | (ratios < 1 / _DRIFT)).any():
                return Alert.DRIFTING
        return None

    def refuse(self, iteration: int, passes: float, alert: Alert) -> None:
        self.wasted += passes
        if alert is Alert.NEAR:
            self.refusals, self.refused_at = self.refusals + 1, iteration

    def _note_progress(self, problem: Problem, iteration: int, point: Point) -> None:
        """Progress is a lower cost or, where rounding hides that, a lower slope.

        A swing may pass very near the minimum by chance. So a lower crest is progress too.
        """
        last, was_rising = self.anchor.value, self.rising
        self.rising = point.value > last + rounding(problem, point)
        if was_rising and not self.rising and last - self.lowest < 0.9 * (self.crest - self.lowest):
            self.crest, self.progress_at = last, iteration
        self.moving = point.value != self.anchor.value or bool((point.x != self.anchor.x).any())
        self.anchor = point
        if point.value < self.lowest:
            self.lowest, self.flattest, self.progress_at = point.value, math.inf, iteration
        elif point.value <= self.lowest + rounding(problem, point):
            slope = problem.slope(point)
            if (steepness := float(slope.dot(slope))) < 0.9 * self.flattest:
                self.flattest, self.progress_at = steepness, iteration


def spacing(iteration: int) -> int:
    """Iterates are reviewed at multiples of this."""
    return 1 if iteration <= _EVERY else 1 << ((iteration - 1).bit_length() - 3)
