"""Iterates that are evaluated only if someone asks, since an epoch needs no pass to go on."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from talweg.methods.history import History
from talweg.numerics.problem import Point, Problem, Tally
from talweg.objective.fallback import warn


class Deferred:
    """Stands for a `Point`. To read more of it than `x` takes a pass.

    That pass is not counted, since a clock decides whether the bar or a checkpoint asks for it.
    """

    def __init__(self, problem: Problem, x: np.ndarray) -> None:
        self.x, self._problem = x, problem
        self.known: Point | None = None

    def evaluated(self) -> Point:
        if self.known is None:
            self.known = replace(self._problem, tally=Tally()).evaluate(self.x)
        return self.known

    def __getattr__(self, name: str) -> Any:
        return getattr(self.evaluated(), name)


def defer(problem: Problem, x: np.ndarray) -> Point:
    return cast("Point", Deferred(problem, x))


def is_deferred(point: object) -> bool:
    return isinstance(point, Deferred)


def known(point: Point) -> Point | None:
    """The point itself, if that takes no pass."""
    return point.known if isinstance(point, Deferred) else point


def evaluated(point: Point) -> Point:
    return point.evaluated() if isinstance(point, Deferred) else point


@np.errstate(all="ignore")
def completed(history: History, problem: Problem, witness: Point) -> History:
    """`history` with the figures that are NaN there, if the cost is still as at the `witness`."""
    if not len(missing := np.flatnonzero(np.isnan(history.cost))):
        return history
    now = Deferred(problem, witness.x).value
    if abs(now - witness.value) > math.sqrt(problem.precision.value) * witness.magnitude:
        warn(
            "The data have changed since the run, so the history has NaN for the epochs that the "
            "run did not evaluate. Read result.history before you overwrite the data.",
            RuntimeWarning,
        )
        return history
    costs, norms = history.cost.copy(), history.gradient_norm.copy()
    for row in missing:
        point = Deferred(problem, history.params[row]).evaluated()
        slope = problem.slope(point)
        costs[row], norms[row] = point.value, math.sqrt(slope.dot(slope))
    return replace(history, cost=costs, gradient_norm=norms)
