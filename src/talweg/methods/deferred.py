"""Iterates that are evaluated only if someone asks, since an epoch needs no pass to go on."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from talweg.methods.history import MOST_NUMBERS, History
from talweg.numerics import work
from talweg.numerics.problem import Point, Problem, Tally
from talweg.objective import TracedCost

_MOST_BYTES = 8 * MOST_NUMBERS  # of rows that a history may keep: as much as of iterates


class Deferred:
    """Stands for a `Point`. To read more of it than `x` takes a pass.

    `defer` counts that pass beforehand, so that a run takes one course whoever asks, and when.
    """

    def __init__(self, problem: Problem, x: np.ndarray) -> None:
        self.x, self._problem = x, problem
        self.known: Point | None = None

    def evaluated(self) -> Point:
        if self.known is None:
            self.known = replace(self._problem, tally=Tally()).evaluate(self.x)
        return self.known

    def __getattr__(self, name: str) -> Any:
        if not hasattr(Point, name) or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.evaluated(), name)


def pays(problem: Problem) -> bool:
    """Whether passes are worth sparing, and can be made later from a graph and a copy of rows."""
    data = problem.cost.setting.data
    if not (problem.is_exact and data and data.is_local):
        return False
    return work.is_costly(problem) and data.nbytes <= _MOST_BYTES


def defer(problem: Problem, x: np.ndarray) -> Point:
    problem.tally.passes += 1
    return cast("Point", Deferred(problem, x))


def is_deferred(point: object) -> bool:
    return isinstance(point, Deferred)


def known(point: Point) -> Point | None:
    """The point itself, if that takes no pass."""
    return point.known if isinstance(point, Deferred) else point


def evaluated(point: Point) -> Point:
    return point.evaluated() if isinstance(point, Deferred) else point


def detached(problem: Problem) -> Problem:
    """The same on a copy of the rows, which the user is free to overwrite or unmap after a run."""
    cost = problem.cost
    assert isinstance(cost, TracedCost)
    setting = replace(cost.setting, data=copy.deepcopy(cost.setting.data))
    return replace(problem, cost=TracedCost.of_graph(setting, cost.formula.cost, cost.captured))


@np.errstate(all="ignore")
def completed(history: History, problem: Problem) -> History:
    """`history` with the figures that are NaN there."""
    costs, norms = history.cost.copy(), history.gradient_norm.copy()
    for row in np.flatnonzero(np.isnan(costs)):
        point = Deferred(problem, history.params[row]).evaluated()
        slope = problem.slope(point)
        costs[row], norms[row] = point.value, math.sqrt(slope.dot(slope))
    return replace(history, cost=costs, gradient_norm=norms)
