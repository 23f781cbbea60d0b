"""A line search by the strong Wolfe rules."""

import math

import numpy as np

from talweg.descent.bowl import move
from talweg.descent.precision import usable
from talweg.descent.problem import Point, Problem

_SUFFICIENT = 1e-4  # the share of the slope's promise that a step must keep
_TRIALS = 40


def wolfe(
    problem: Problem,
    point: Point,
    direction: np.ndarray,
    rate: float,
    piece: tuple[np.ndarray, np.ndarray] | None,
    ceiling: float,
    noise: float,
    flatter: float = 0.9,
) -> tuple[Point, float]:
    """A point along `direction` that is low enough, and flat enough, by the strong Wolfe rules.

    Failing that, the lowest one found, which may be `point`. The path bends at the faces of
    `piece`. Where `noise` hides a change of value the slopes decide, up to the value `ceiling`.
    """
    gradient = problem.slope(point)
    pull = 0.0 if piece is None else np.nan_to_num(gradient - point.gradient)  # of the l1 term
    first = float(gradient @ direction)
    best, low, low_slope = point, 0.0, first
    high = high_value = high_slope = math.inf
    for _ in range(_TRIALS):
        x = straight = point.x + rate * direction
        if piece is None:
            trial = problem.evaluate(x)
            slope, expected = float(trial.gradient @ direction), rate * first
        else:
            x = move(point.x, rate * direction, piece)
            trial = problem.evaluate(x)
            slope = float(np.where(x == straight, trial.gradient + pull, 0.0) @ direction)
            expected = min(float(gradient @ (x - point.x)), 0.0)
        lower = trial.value < min(point.value + _SUFFICIENT * expected, best.value)
        hidden = -expected < 10 * noise or trial.value == point.value
        if hidden and trial.value <= min(point.value + noise, ceiling):
            lower = flatter * first <= slope <= -flatter * first and (x != point.x).any()
            if slope < flatter * first and high == math.inf:
                rate *= 10
                continue
        if lower and usable(problem, trial):
            if abs(slope) <= -flatter * first:
                return trial, rate
            if slope * (high - low) > 0:
                high, high_value, high_slope = low, best.value, low_slope
            best, low, low_slope = trial, rate, slope
        else:
            high, high_value, high_slope = rate, trial.value, slope
        if high == math.inf:
            rate *= 4
        elif abs((high - low) * first) < 0.1 * noise or abs(high - low) < 1e-3 * low:
            break
        else:
            width = high - low
            share = _dip(high_value - best.value, low_slope * width, high_slope * width)
            rate = low + share * width
    return best, low


def _dip(rise: float, near_slope: float, far_slope: float) -> float:
    """Where on (0, 1) the cubic with this rise and these slopes is lowest, kept off both ends."""
    cubic, square = near_slope + far_slope - 2 * rise, 3 * rise - 2 * near_slope - far_slope
    discriminant = square * square - 3 * cubic * near_slope
    if not 0 <= discriminant < math.inf or not (divisor := square + math.sqrt(discriminant)) > 0:
        return 0.1
    return min(max(-near_slope / divisor, 0.02), 0.9)
