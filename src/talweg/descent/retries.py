"""Starts a small problem again when its run has lost a parameter.

One long step can carry a parameter to where it no longer matters, or to where it only matters
together with another. The cost then falls for ever, slowly, away from the minimum. A start can
also be that far out already, as a rate of 1 is in exp(-rate·t) for t near 50.
"""

import math
from collections.abc import Iterator

import numpy as np

from talweg.descent import sampling
from talweg.descent.method import State, Step
from talweg.descent.newton import solve
from talweg.descent.precision import COSTLY, usable, work
from talweg.descent.problem import Point, Problem
from talweg.objective.rewrites.structure import is_quadratic

_FACTORS = 0.1, 0.01, 1e-3, 1e-4, 10, 100  # by which the starts of lost parameters may be off
_MOST_RESCALED = 20  # parameters in the problem
_ROWS = 2000  # that stand in for more


def retry(problem: Problem, step: Step, state: State) -> Point | None:
    """A point clearly lower than Newton's `step`, if that has lost a parameter and there is one."""
    point, free = step.point, state["free"]
    due = state["decrease"] < 0.01 * point.magnitude if step.claim else not state["steps"] % 50
    if not due or state["retried"] or not free.size:
        return None
    x, start = np.abs(point.x[free]), np.abs(problem.start[free])
    grown = (x > 100 * start) & (state["values"].min() < 1e-4)
    faint = state["scale"] * np.maximum(x, start) <= 1e-3 * math.sqrt(point.magnitude)
    if not ((grown | faint & (x != start)) & (start > 0)).any() or is_quadratic(problem.cost):
        return None
    state["retried"], small = True, problem
    if work(problem) > COSTLY and problem.cost.rows > 2 * _ROWS:
        small = sampling.sample(problem, _ROWS)
    if work(small) > COSTLY:
        return None
    for ends in _attempts(small, free[grown | faint]):
        other = problem.evaluate(min(ends, key=lambda end: (math.isnan(end.value), end.value)).x)
        if other.value < point.value - 1e-3 * point.magnitude and usable(problem, other):
            return other
    return None


def _attempts(problem: Problem, lost: np.ndarray) -> Iterator[list[Point]]:
    """Where shorter steps lead from the start, and then other sizes of the `lost` parameters."""
    first = problem.evaluate(problem.start)
    for widest in (0.3, 0.1):
        yield [solve(problem, first, 300, widest=widest)]
    if problem.cost.is_least_squares and len(first.x) <= _MOST_RESCALED:  # so it cannot collapse
        starts = np.tile(problem.start, (len(_FACTORS), 1))
        starts[:, lost] *= np.array(_FACTORS)[:, None]
        yield [solve(problem, problem.evaluate(problem.project(x)), 100) for x in starts]
