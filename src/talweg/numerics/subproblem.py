"""A wide problem with l1, cut down to the parameters that are not sure to stay at zero."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from talweg.numerics import work
from talweg.numerics.problem import Point, Problem
from talweg.objective import TracedCost
from talweg.objective.rewrites.narrowing import NarrowCost, can_narrow, rounded_up

_WIDE = 500  # parameters
_NARROW = 1 / 2  # of them, at the most
_FIRM = 0.95  # of l1: a slope below it cannot free a parameter over a step that is negligible


def is_wide(problem: Problem) -> bool:
    """Whether it has many parameters that l1 may hold at zero, and a matrix to cut down."""
    cost = problem.cost
    if problem.l1 is None or problem.start.size < _WIDE or problem.is_piecewise_linear:
        return False
    return isinstance(cost, TracedCost) and not isinstance(cost, NarrowCost) and can_narrow(cost)


def urges(problem: Problem, point: Point) -> np.ndarray:
    """How hard the slope pulls each parameter from zero, where 1 is enough to overcome l1.

    It is infinite for those that are not at zero, or have no l1.
    """
    assert problem.l1 is not None
    pull = point.gradient
    if problem.lower is not None:
        pull = replace(problem, l1=None).slope(point)
    return np.where((point.x == 0) & (problem.l1 > 0), np.abs(pull) / problem.l1, np.inf)


def most_urgent(urges: np.ndarray, count: int) -> np.ndarray | None:
    """The places of the `count` or more greatest urges. None unless those are few."""
    if (count := rounded_up(count)) > _NARROW * len(urges):
        return None
    return np.sort(np.argpartition(-urges, count)[:count])


def covers(chosen: np.ndarray, marked: np.ndarray) -> bool:
    return np.count_nonzero(marked[chosen]) == np.count_nonzero(marked)


class Subproblem:
    """`problem` is `whole` in the parameters at the sorted places `chosen`."""

    def __init__(self, whole: Problem, chosen: np.ndarray) -> None:
        assert isinstance(whole.cost, TracedCost)
        self._size, self.chosen, self.cost = (
            whole.start.size,
            chosen,
            NarrowCost(whole.cost, chosen),
        )
        vectors = {name: getattr(whole, name) for name in ("start", "l1", "lower", "upper")}
        parts: dict[str, Any] = {
            name: each if each is None else each[chosen] for name, each in vectors.items()
        }
        self.problem = replace(whole, cost=self.cost, **parts)
        self.problem.share *= min(self.problem.pass_work / whole.pass_work, 1)

    @classmethod
    def of(cls, whole: Problem, chosen: np.ndarray) -> Subproblem:
        """The last one is kept, since to cut out the columns takes longer than a pass."""
        last = whole.recall(cls)
        return last if last and last.chosen is chosen else whole.keep(cls(whole, chosen))

    @classmethod
    def around(cls, whole: Problem, point: Point) -> Subproblem | None:
        """Without the parameters that l1 holds firmly at zero, if that leaves few."""
        pulls, last = urges(whole, point), whole.recall(cls)
        is_loose = ~(pulls < _FIRM)
        if last and work.is_costly(whole) and covers(last.chosen, is_loose):
            return last
        chosen = most_urgent(pulls, int(np.count_nonzero(is_loose)))
        return None if chosen is None else cls.of(whole, chosen)

    def cut(self, point: Point) -> Point:
        return point._replace(x=point.x[self.chosen], gradient=point.gradient[self.chosen])

    def spread(self, values: np.ndarray) -> np.ndarray:
        """With zeros for the other parameters."""
        vector = np.zeros(self._size, values.dtype)
        vector[self.chosen] = values
        return vector
