"""Points that only seem stationary, because the cost has lost its digits there."""

import numpy as np

from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import VISIBLE, is_exact_fit, measured, rounding
from talweg.optimality import verdict
from talweg.optimality.verdict import Verdict

_VAST = 1e150  # a parameter whose square is at the end of the floats
_DROWNED = 1e-4  # of the cost: no arithmetic has so much noise, unless its terms cancel


def by_rounding(problem: Problem, point: Point, felt: np.ndarray) -> Verdict | None:
    """The verdict if the parameters' size or rounding hides the cost. `felt` is a curvature's."""
    if (is_vast := (np.abs(point.x) > _VAST) & (point.gradient != 0)).any():
        reason = f"the curvature underflows at the vast size of {problem.names(is_vast)}"
        return verdict.undecided(reason)._replace(lost=is_vast)
    effects = np.abs(felt * point.x)
    noise, plunge = rounding(problem, point, effects.dot(effects)), -point.value
    if abs(problem.first_value) < plunge < VISIBLE**2 * noise:
        return verdict.undecided("the cost has plunged and lost its digits, as beside a pole")
    if is_exact_fit(point, noise) and _never_rises(problem, point, effects, VISIBLE * noise):
        return verdict.undecided("the parameters are so large that their rounding hides the cost")
    return None


def by_noise(problem: Problem, point: Point) -> Verdict | None:
    """The verdict if the point's noise has grown on the way, until few digits are left."""
    share = _DROWNED if problem.is_exact else 1 / VISIBLE  # a black box may well be that noisy
    grown = np.abs(point.x) > VISIBLE * np.abs(problem.start)
    if not (grown.any() and point.noise > share * max(point.magnitude, abs(problem.first_value))):
        return None
    at_start = measured(problem, problem.evaluate(problem.start)).noise
    return verdict.drowned(problem, grown) if point.noise > VISIBLE * at_start else None


def _never_rises(problem: Problem, point: Point, effects: np.ndarray, noise: float) -> bool:
    """Whether the parameter that makes most of the `noise` moves the cost, but never by more.

    An exact fit rises far above its rounding. A periodic cost of a huge parameter cannot.
    """
    x = point.x
    move = x / 10 * (np.arange(len(x)) == np.argmax(effects))
    values = (problem.value(problem.project(x + side * move)) for side in (1, -1))
    return all(0 < abs(value - point.value) <= noise for value in values)
