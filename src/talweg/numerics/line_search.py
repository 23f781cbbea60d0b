"""A line search by the strong Wolfe conditions (Nocedal and Wright 2006, section 3.5).

Where noise hides the change of value, the slopes alone decide. These are the approximate Wolfe
conditions of Hager and Zhang (2005).
"""

import math

import numpy as np

from talweg.numerics.poles import crosses_pole
from talweg.numerics.problem import Point, Problem, move
from talweg.numerics.tolerances import VISIBLE, leeway, rounding

_SUFFICIENT = 1e-4  # the share of the slope's promise that a step must keep
_TRIALS = 40
_GROWTH = 4  # of the rate, until the minimum is bracketed


def wolfe(
    problem: Problem,
    point: Point,
    direction: np.ndarray,
    rate: float,
    flatter: float = 0.9,
    spread: float = 0.0,
) -> tuple[Point, float]:
    """A point along `direction` that is low enough, and whose slope is `flatter` times the first.

    Failing that, the lowest one found, which may be `point`. The path bends at the faces of the
    point's piece. `spread` is that of `rounding`.
    """
    gradient, piece, noise = (
        problem.slope(point),
        problem.piece(point),
        rounding(problem, point, spread),
    )
    pull = 0.0 if piece is None else np.nan_to_num(gradient - point.gradient)  # of the l1 term
    first = float(gradient @ direction)
    best, low, low_slope = point, 0.0, first
    high = high_value = high_slope = math.inf
    for _ in range(_TRIALS):
        trial = problem.evaluate(x := move(point.x, rate * direction, piece))
        if piece is None:
            slope, expected = float(trial.gradient @ direction), rate * first
        else:
            moving = x == point.x + rate * direction
            slope = float(np.where(moving, trial.gradient + pull, 0.0) @ direction)
            expected = min(float(gradient @ (x - point.x)), 0.0)
        if -expected < VISIBLE * noise or trial.value == point.value:
            lower = trial.value <= point.value + noise and slope <= -flatter * first
        else:
            lower = trial.value < min(point.value + _SUFFICIENT * expected, best.value)
            if -expected < (unseen := leeway(problem, point)) and abs(slope) <= -flatter * first:
                lower = trial.value <= point.value + min(unseen, -VISIBLE * expected)
        if lower and problem.usable(trial) and not crosses_pole(problem, point, trial):
            if abs(slope) <= -flatter * first:
                return trial, rate
            if slope * (high - low) > 0:
                high, high_value, high_slope = low, best.value, low_slope
            best, low, low_slope = trial, rate, slope
        else:
            high, high_value, high_slope = rate, trial.value, slope
        if high == math.inf:
            rate *= _GROWTH
        elif abs(high - low) < 1e-3 * low or np.array_equal(x, point.x):
            break
        else:
            width = high - low
            rise = high_value - best.value
            if abs(rise) < noise:  # so the slopes tell more
                rise = 0.5 * (low_slope + high_slope) * width
            rate = low + _dip(rise, low_slope * width, high_slope * width) * width
    else:  # no rate is right, so the slopes are noise too, and only the values can show a gain
        best = best if best.value < point.value - noise else point
    moved = best.value < point.value or not np.array_equal(best.x, point.x)
    return (best, low) if moved else (point, 0.0)


def _dip(rise: float, near_slope: float, far_slope: float) -> float:
    """Where on (0, 1) the cubic with this rise and these slopes is lowest, kept off both ends."""
    cubic, square = near_slope + far_slope - 2 * rise, 3 * rise - 2 * near_slope - far_slope
    discriminant = square * square - 3 * cubic * near_slope
    if not 0 <= discriminant < math.inf or not (divisor := square + math.sqrt(discriminant)) > 0:
        return 0.1
    return min(max(-near_slope / divisor, 0.02), 0.9)
