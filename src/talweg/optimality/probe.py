"""Whether the quadratic model at a stationary point can be believed.

If the Hessian changes by less than a quarter over twice the Newton step, a strict minimum lies
within that distance (Kantorovich 1948). One gradient shows whether it does.
"""

import math

import numpy as np

from talweg.numerics import work
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import VISIBLE, rounding, sizes
from talweg.numerics.trust_region import Model
from talweg.optimality.stationarity import Local


def failed_move(problem: Problem, local: Local) -> np.ndarray | None:
    """A move over which the model fails, or None if it holds."""
    point, curvature = local.point, local.curvature
    if problem.is_quadratic or not curvature.free.any() or _is_proven(problem, local):
        return None
    size = min(point.magnitude or math.inf, curvature.spread(sizes(problem, point.x)))
    least = VISIBLE * rounding(problem, point._replace(magnitude=size), local.spread)
    move = _probe(problem, local, least, 1)
    if problem.is_smooth:  # in all directions together, that move may be too long for any model
        return None if move is None else _probe(problem, local, least / len(point.x), 1)
    # On a kink or a branch, the slope may be that of one side only.
    return _probe(problem, local, least, -1) if move is None else move


def _probe(problem: Problem, local: Local, least: float, side: int) -> np.ndarray | None:
    """Twice the step, and so far to one `side` that the cost changes by `least` in each direction.

    Returns that move if the model fails over it.
    """
    point, curvature = local.point, local.curvature
    slopes, model = curvature.whiten(point.gradient), Model(problem, point, curvature)
    newton, noise = math.sqrt(8 * local.decrement / len(slopes)), math.sqrt(2 * least)
    uneven = 1 + 0.3 * np.sin(np.arange(len(slopes)))  # so that no symmetry survives
    aside = side * curvature.unwhiten(-np.copysign((newton + noise) * uneven, slopes))
    end = problem.evaluate(model.end(2 * local.step + aside))

    expected = curvature.times(move := end.x - point.x)
    missed = curvature.whiten(end.gradient - point.gradient - expected)
    # Over a move as short as the part aside, a sound Hessian is far better than a quarter.
    stepped = np.abs(curvature.whiten(curvature.times(2 * local.step)))
    slopes_hold = np.abs(missed) <= 0.25 * (stepped + newton) + 0.02 * noise
    bend = move.dot(expected)
    surprise = end.value - point.value - move.dot(model.slope) - 0.5 * bend
    value_holds = abs(surprise) <= 0.25 * bend + rounding(problem, point, local.spread)
    # Exact slopes of a smooth cost say all that its values could, and with less noise.
    return None if slopes_hold.all() and (value_holds or problem.is_smooth) else move


def freeing_move(problem: Problem, point: Point) -> np.ndarray | None:
    """A move of parameters that seem held, but whose slopes just beside the point would free them.

    A branch such as `p·log(p) if p > 0 else 0` has a slope of its own exactly on the bound.
    """
    if problem.is_free or problem.is_smooth or not problem.is_exact:
        return None
    nudge = math.sqrt(problem.precision.value) * sizes(problem, point.x) * ~problem.free(point)
    for sign in (1, -1):
        if (move := problem.project(point.x + sign * nudge) - point.x).any():
            freed = problem.slope(problem.evaluate(point.x + move)) * move < 0
            if freed.any():
                return move * freed
    return None


def _is_proven(problem: Problem, local: Local) -> bool:
    """Whether a pass is worth saving, and the last Newton step has shown as much."""
    point, curvature = local.point, local.curvature
    if curvature.x is point.x or not (work.is_costly(problem) and problem.is_smooth):
        return False
    length = curvature.energy(point.x - curvature.x)
    # Beside a curved set of minima, the Hessian has a curvature along it as large as the distance.
    distance = math.sqrt(length / min(point.magnitude, local.spread))
    converges = 0 < local.decrement <= 1e-4 * min(length, 1e-6 * point.magnitude)
    return converges and distance < 0.1 * curvature.least
