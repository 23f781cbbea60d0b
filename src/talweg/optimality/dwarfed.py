"""Parameters whose whole effect on the cost is dwarfed by that of the others.

Its values are blind to them, so that every profile looks level, but exact slopes are not. With the
others held, the large terms are a mere constant, which misleads neither a method nor the check.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from talweg.methods.newton import Newton
from talweg.numerics import work
from talweg.numerics.curvature import Curvature
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import TOLERANCE, sizes
from talweg.optimality import verdict
from talweg.optimality.verdict import Status, Verdict

_NEWTON_STEPS = 30  # down an exponential, each gains a factor of e


def in_parts(
    problem: Problem, point: Point, doubt: Verdict, judge: Callable[[Problem, Point], Verdict]
) -> Verdict | None:
    """A verdict in place of the `doubt`, if the dwarfed parameters or the rest show one alone."""
    curvature = problem.recall(Curvature)
    if not curvature or doubt.limit == 0:  # a cost that vanishes is blind to nothing
        return None
    effects = np.square(curvature.felt * sizes(problem, point.x))
    dwarfed = (effects > 0) & (effects < TOLERANCE * curvature.spread(point.x))
    if not dwarfed.any() or (doubt.lost is not None and (doubt.lost & ~dwarfed).any()):
        return None
    small, large = (_part(problem, point, which) for which in (dwarfed, ~dwarfed))
    # The minima of two parts make one of the whole, unless a weak direction runs through both.
    is_weak = any(inertia := curvature.inertia())
    if is_weak and doubt.status is Status.CONVERGED:
        # Their tiny scales fill every direction, so a saddle of the rest shows only without them.
        found = judge(large, point) if inertia.negative else doubt
        return None if found.status is Status.CONVERGED or not found.escape else found
    if not (problem.is_smooth and (end := _rest(small, point))):
        return None
    if not _is_strict(judge(small, point)):
        evidence = f"the slopes show a lower point in {problem.names(dwarfed)}"
        return verdict.no_minimum(evidence, end) if _is_strict(judge(small, end)) else None
    return found if not is_weak and _is_strict(found := judge(large, point)) else None


def _part(problem: Problem, point: Point, which: np.ndarray) -> Problem:
    return replace(problem.holding(~which, point.x), tolerance=problem.tolerance)


def _rest(problem: Problem, point: Point) -> Point | None:
    """Where Newton's steps come to rest. Their gains are all negligible, and cannot tell that."""
    state = (method := Newton()).begin(problem, point)
    state.iterative = not (state.sparse or work.affords_matrix(problem))
    for _ in range(_NEWTON_STEPS):
        last, point = point, method.advance(problem, point, state, 1).point
        if (np.abs(point.x - last.x) <= TOLERANCE * sizes(problem, point.x)).all():
            return point
    return None


def _is_strict(found: Verdict) -> bool:
    return found.status is Status.CONVERGED and not found.notes
