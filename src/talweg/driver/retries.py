"""Starts a small problem again when the check finds that its run has lost a parameter.

One long step can carry a parameter to where it no longer matters, or to where it only matters
together with another. A start can also be that far out already, as a rate of 1 is in exp(-rate·t)
for t near 50.
"""

import numpy as np

from talweg.methods.newton import solve
from talweg.numerics import work
from talweg.numerics.problem import Point, Problem

_CAUTIONS = 10, 100  # by which the first trust region is shrunk
_FACTORS = 0.1, 0.01, 1e-3, 1e-4, 10, 100  # by which the starts of lost parameters may be off
_MOST_PARAMETERS = 20
_ROWS = 2000  # that stand in for more
_ITERATIONS = 100
_CLEARLY = 1e-3  # of the cost's size, by which another end must be lower


def retry(problem: Problem, point: Point, lost: np.ndarray, limit: float | None) -> Point | None:
    """A point from shorter steps, or from other sizes of the `lost` parameters, that is clearly
    below `point` and the `limit` that its own way leads to."""
    start, small = problem.start, problem.sample(_ROWS) if work.is_costly(problem) else problem
    if len(start) > _MOST_PARAMETERS or work.is_costly(small) or not start[lost].any():
        return None
    trials = [(start, caution) for caution in _CAUTIONS]
    if problem.cost.is_least_squares:  # so that it cannot collapse
        trials += [(problem.project(np.where(lost, k * start, start)), 1) for k in _FACTORS]
    with problem.probing():
        ends = [solve(small, small.evaluate(x), _ITERATIONS, caution) for x, caution in trials]
        other = problem.evaluate(min(ends, key=lambda end: (not small.usable(end), end.value)).x)
    is_lower = other.value < (point.value if limit is None else limit) - _CLEARLY * point.magnitude
    return other if is_lower and problem.usable(other) else None
