"""Whether the quadratic model at a stationary point can be believed.

If the Hessian changes by less than a quarter over twice the Newton step, a strict minimum lies
within that distance (Kantorovich 1948). One gradient shows whether it does.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from talweg.numerics import work
from talweg.numerics.curvature import Curvature
from talweg.numerics.dense import Dense
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import VISIBLE, measured, negligible, rounding, sizes
from talweg.numerics.trust_region import Model
from talweg.optimality.stationarity import Local
from talweg.trace.unrolled import branching

_SLIP = 0.25  # of the Hessian, by which it may be wrong, and so of one Newton step in the next


def failed_moves(problem: Problem, local: Local) -> list[np.ndarray]:
    """Moves over which the model fails. There are none if it holds."""
    if problem.is_quadratic or not local.curvature.free.any() or _is_proven(problem, local):
        return []
    least = visible_change(problem, local)
    moves = _probe(problem, local, least, 1)
    if problem.is_smooth:  # in all directions together, that move may be too long for any model
        return moves and _probe(problem, local, least / len(local.step), 1)
    # On a kink or a branch, the slope may be that of one side only.
    return moves or _probe(problem, local, least, -1)


@branching
def visible_change(problem: Problem, local: Local) -> float:
    """One of the cost that stands well above its rounding."""
    point = local.point
    size = np.minimum(point.magnitude or math.inf, local.curvature.spread(sizes(problem, point.x)))
    return VISIBLE * rounding(problem, point._replace(magnitude=size), local.spread)


def _probe(problem: Problem, local: Local, least: float, side: int) -> list[np.ndarray]:
    end = problem.evaluate(probed_point(problem, local, least, side))
    point, holds = local.point, model_holds(problem, local, least, end)
    # Where terms cancel, the slopes may be noise too, and smooth only over a move this short.
    is_doubtful = holds and not (point.noise or _predicts(problem, local, end, negligible))
    if is_doubtful and (noisy := measured(problem, point)).noise:
        return failed_moves(problem, local._replace(point=noisy))
    if holds:
        return []
    move = end.x - point.x
    surprise = _surprise(local.curvature, move, end.gradient - point.gradient)
    missed = _missed_shares(local.curvature, move, surprise)
    worst = np.arange(len(move)) == np.argmax(missed)
    return [move, move * worst] if missed.max() > _SLIP else [move]


def _widths(local: Local, least: float, count: int) -> tuple[float, float]:
    """Of a probe in each of `count` whitened directions: for the step, and for the noise."""
    return (8 * local.decrement / count) ** 0.5, (2 * least) ** 0.5


@lru_cache(maxsize=8)
def _uneven(count: int) -> np.ndarray:
    """Factors near one, which no symmetry survives."""
    return 1 + 0.3 * np.sin(np.arange(count))


def probed_point(problem: Problem, local: Local, least: float, side: int) -> np.ndarray:
    """Twice the step, and so far to one `side` that the cost changes by `least` each way."""
    point, curvature = local.point, local.curvature
    slopes, model = curvature.whiten(point.gradient), Model(problem, point, curvature)
    newton, noise = _widths(local, least, len(slopes))
    uneven = _uneven(len(slopes))
    aside = side * curvature.unwhiten(-np.copysign((newton + noise) * uneven, slopes))
    return model.end(2 * local.step + aside)


def model_holds(problem: Problem, local: Local, least: float, end: Point) -> bool:
    """Over the move to the `end` of a probe."""
    point, curvature = local.point, local.curvature
    move = end.x - point.x
    surprise = _surprise(curvature, move, end.gradient - point.gradient)
    missed = curvature.whiten(surprise)
    newton, noise = _widths(local, least, len(missed))
    # Over a move as short as the part aside, a sound Hessian is far better than a quarter.
    stepped = np.abs(curvature.whiten(curvature.times(2 * local.step)))
    slopes_hold = np.abs(missed) <= _SLIP * (stepped + newton) + 0.02 * noise
    holds = slopes_hold.all() & (_missed_shares(curvature, move, surprise) <= _SLIP).all()
    # Exact slopes of a smooth cost say all that its values could, and with less noise.
    return holds & (_predicts(problem, local, end, rounding) | problem.is_smooth)


def _surprise(curvature: Curvature, move: np.ndarray, change: np.ndarray) -> np.ndarray:
    """What the model misses of the gradient's `change` over a move."""
    return change - curvature.times(move)


def _missed_shares(curvature: Curvature, move: np.ndarray, surprise: np.ndarray) -> np.ndarray:
    """What the model missed of each slope, as a share of the terms that it summed for it.

    A parameter that has saturated misses all. Whitening would spread that thinly over the others.
    """
    terms = curvature.felt**2 * curvature.reach(move)
    return np.where(terms > 0, np.abs(surprise) / terms, 0.0)


def _predicts(
    problem: Problem, local: Local, end: Point, slack: Callable[[Problem, Point, float], float]
) -> bool:
    """Whether the model gives the value at `end`."""
    point = local.point
    bend = (move := end.x - point.x).dot(local.curvature.times(move))
    surprise = end.value - point.value - move.dot(problem.slope(point)) - 0.5 * bend
    return abs(surprise) <= _SLIP * bend + slack(problem, point, local.spread)


def freeing_moves(problem: Problem, point: Point) -> list[np.ndarray]:
    """A move of parameters that seem held, but whose slopes just beside the point would free them.

    A branch such as `p·log(p) if p > 0 else 0` has a slope of its own exactly on the bound.
    """
    if problem.is_free or problem.is_smooth or not problem.is_exact:
        return []
    nudge = math.sqrt(problem.precision.value) * sizes(problem, point.x) * ~problem.free(point)
    for sign in (1, -1):
        if (move := problem.project(point.x + sign * nudge) - point.x).any():
            freed = problem.slope(problem.evaluate(point.x + move)) * move < 0
            if freed.any():
                return [move * freed]
    return []


def _is_proven(problem: Problem, local: Local) -> bool:
    """Whether a pass is worth saving, and the last Newton step has shown as much."""
    point, curvature = local.point, local.curvature
    if not (isinstance(curvature, Dense) and work.is_costly(problem) and problem.is_smooth):
        return False
    last = point.x - curvature.x
    length = curvature.energy(last)
    if not 0 < local.decrement <= 1e-4 * min(length, 1e-6 * point.magnitude):
        return False
    # Beside a curved set of minima, the Hessian has a curvature along it as large as the distance.
    size = math.sqrt(min(point.magnitude, local.spread))
    if not math.sqrt(length) < 0.1 * curvature.least * size:
        return False
    # The energy of a step says nothing about parameters that the cost barely feels.
    surprise = _surprise(curvature, last, point.gradient - curvature.gradient)
    is_shorter = np.abs(local.step) <= _SLIP * curvature.reach(last)
    return bool((is_shorter & (_missed_shares(curvature, last, surprise) <= _SLIP)).all())
