"""Keeps a step from jumping a pole, beyond which the formula may be lower but means nothing.

The cost's divisors show where one could lie: where one of them changes sign. Its values show
whether one does, since many such zeros are harmless, as that of k is in (exp(k·t) − 1) / k.
"""

from collections.abc import Iterator

import numpy as np

from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import VISIBLE, rounding
from talweg.objective.rewrites.singularities import Divisors

_MOST_ZEROS = 3  # that are looked at on one step
_SECANTS = 30
_RIDGE_SAMPLES = 7


def crosses_pole(problem: Problem, point: Point, end: Point) -> bool:
    divisors = problem.recall(Divisors) or problem.keep(Divisors(problem.cost))
    if divisors.exist:
        # The share of the way that is left at the nearest approach. It leaves half the digits.
        left = problem.precision.value**0.5
        for share in _zeros(divisors, point.x, end.x, left / 100):
            far, near, nearest = (
                _value(problem, point, end, share * (1 - each * left)) for each in (1e3, 30, 1)
            )
            # A smooth cost changes 30 times less over the second approach, a logarithm as much.
            if not abs(nearest - near) <= 0.2 * abs(near - far) + rounding(problem, point) / left:
                return True
    return not problem.is_exact and _hides_ridge(problem, point, end)


def _value(problem: Problem, point: Point, end: Point, share: float) -> float:
    with problem.probing():
        return problem.value(problem.project(point.x + share * (end.x - point.x)))


def _zeros(divisors: Divisors, x: np.ndarray, end: np.ndarray, accuracy: float) -> Iterator[float]:
    """The shares of the way from `x` to `end` at which the first few divisors change sign."""
    before, after = divisors.at(x), divisors.at(end)
    zeros = divisors.zeros(before, after)
    before, after = before - zeros, after - zeros
    if not (flipped := (before * after < 0).nonzero()[0]).size:
        return
    _, first = np.unique((before / (before - after))[flipped], return_index=True)
    for k in flipped[first[:_MOST_ZEROS]]:
        low, high, at_low, at_high = 0.0, 1.0, before[k], after[k]
        for _ in range(_SECANTS):  # the Illinois method: done at once if the divisor is linear
            share = low + (high - low) * at_low / (at_low - at_high)
            found = divisors.at(x + share * (end - x))[k] - zeros[k]
            if not abs(found) > accuracy * abs(before[k]):
                break
            if found * at_low > 0:
                low, at_low, at_high = share, found, at_high / 2
            else:
                high, at_high, at_low = share, found, at_low / 2
        if np.isfinite(share):
            yield float(share)


def _hides_ridge(problem: Problem, point: Point, end: Point) -> bool:
    """Without a graph: whether a step whose slopes belie its gain has a higher point on the way."""
    noise, gain = VISIBLE * rounding(problem, point), point.value - end.value
    by_slopes = -0.5 * float((problem.slope(point) + problem.slope(end)) @ (end.x - point.x))
    if abs(gain - by_slopes) <= 0.5 * gain + noise or gain <= noise:
        return False
    shares = np.linspace(0, 1, _RIDGE_SAMPLES + 2)[1:-1]
    return not all(_value(problem, point, end, share) <= point.value + noise for share in shares)
