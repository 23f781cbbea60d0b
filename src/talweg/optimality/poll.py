"""The check on a cost that rounds or ranks its parameters.

No derivative sees those steps, and each tread may hold a minimum of its own. So the minimum of the
unrounded cost is tried, and then the neighbours along the axes,
as in a compass search (Kolda, Lewis and Torczon 2003).
"""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from talweg.methods.newton import solve
from talweg.numerics import work
from talweg.numerics.problem import OutOfPasses, Point, Problem
from talweg.numerics.tolerances import negligible, sizes
from talweg.objective.rewrites.structure import unrounded
from talweg.optimality import verdict
from talweg.optimality.verdict import Verdict

_NEWTON_STEPS = 15
_SHARES = (1e-1, 1e-2, 1e-3, 1e-4)  # of a parameter's size


def lower_tread(problem: Problem, point: Point) -> Verdict | None:
    """The verdict if a candidate is lower, among as many as the check has passes for."""
    allowed = negligible(problem, point)
    with contextlib.suppress(OutOfPasses), problem.probing(problem.tally.reserve):
        for x in _candidates(problem, point.x):
            near = problem.evaluate(x)
            if (gain := point.value - near.value) > allowed and problem.usable(near):
                names = problem.names(x != point.x)
                evidence = f"past a step in {names} the cost is lower by {gain:.2g}"
                return verdict.no_minimum(evidence, near)
    return None


def _candidates(problem: Problem, x: np.ndarray) -> Iterator[np.ndarray]:
    smooth = replace(problem, cost=unrounded(problem.cost))
    if work.affords_newton(smooth) and smooth.usable(start := smooth.evaluate(x)):
        yield solve(smooth, start, _NEWTON_STEPS).x
    scales = sizes(problem, x)
    for share, k, sign in itertools.product(_SHARES, range(x.size), (1, -1)):
        yield problem.project(x + (np.arange(x.size) == k) * sign * share * scales)
