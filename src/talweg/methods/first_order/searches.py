"""Gradient descent whose rate is searched for at every step: "steepest" and "backtrack"."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from talweg.methods.first_order.rates import Backtrack, Steepest
from talweg.methods.method import Method, Step, stuck
from talweg.numerics.problem import Point, Problem, shrink
from talweg.numerics.tolerances import rounding

_TRIALS = 200
_FAR = 1e12  # growth of the rate at which a search that still falls is cut short
_FLAT = 1e-10  # an exact search ends when the slope has fallen to this share of the first


@dataclass
class SearchedState:
    rate: float = 1.0


@dataclass(frozen=True)
class Searched(Method[SearchedState]):
    """Steps along the negative gradient, bent by l1 and the bounds."""

    search: Steepest | Backtrack

    is_first_order, may_jump = True, False

    def begin(self, problem: Problem, point: Point) -> SearchedState:
        return SearchedState()

    def advance(self, problem: Problem, point: Point, state: SearchedState, limit: int) -> Step:
        if isinstance(self.search, Backtrack):
            reached, rate = _backtrack(problem, point, self.search)
        else:
            reached, rate = _steepest(problem, point, state.rate)
        if reached is point:
            return stuck(point, "no rate lowers the cost from here.")._replace(rate=state.rate)
        state.rate = rate
        return Step(reached, rate)


def _along(problem: Problem, point: Point, rate: float) -> np.ndarray:
    x = point.x - rate * point.gradient
    return problem.project(x if problem.l1 is None else shrink(x, rate * problem.l1))


def _backtrack(problem: Problem, point: Point, rule: Backtrack) -> tuple[Point, float]:
    rate = rule.initial
    while rate > 0 and (moved := (x := _along(problem, point, rate)) - point.x).any():
        # |moved|²/rate is rate·|g|² on a smooth problem.
        trial = problem.evaluate(x)
        enough = point.value - trial.value >= rule.sufficient * (moved @ moved) / rate
        if enough and problem.usable(trial):
            return trial, rate
        rate *= rule.factor
    return point, rate


def _steepest(problem: Problem, point: Point, last_rate: float) -> tuple[Point, float]:
    """Find where the slope along the path changes sign: by secants, within a bracket.

    Unlike a Wolfe search, this follows the proximal path through zero, and to ten digits.
    """
    direction = problem.slope(point)
    first_slope = -float(direction @ direction)
    if first_slope == 0:
        return point, last_rate
    curvature = float(direction @ problem.curvature(point.x, direction[:, None])[:, 0])
    rate = guess = -first_slope / curvature if 0 < curvature < math.inf else last_rate
    best, low, high = point, 0.0, math.inf  # the path still falls at `low`, where `best` is
    previous, previous_slope = 0.0, first_slope
    for trial_number in range(_TRIALS):
        trial = problem.evaluate(_along(problem, point, rate))
        slope = _path_slope(problem, point, trial)
        lower = problem.usable(trial) and trial.value <= best.value + rounding(problem, best)
        if lower and abs(slope) <= -_FLAT * first_slope:
            best, low = trial, rate
            break
        if lower and slope < 0:
            best, low = trial, rate
        else:
            high = rate
        if high - low <= 1e-12 * low or (high == math.inf and low > _FAR * guess):
            break
        change = slope - previous_slope
        secant = rate - slope * (rate - previous) / change if change else math.nan
        previous, previous_slope = rate, slope
        if high == math.inf:
            rate = min(secant, 10 * low) if secant > low else 4 * low
        elif low < secant < high and trial_number % 4 != 3:
            rate = secant
        else:
            rate = (low + high) / 2 if low else high / 10
    return (point if np.array_equal(best.x, point.x) else best), low


def _path_slope(problem: Problem, origin: Point, trial: Point) -> float:
    """dJ/d(rate) at `trial`. Parameters held at zero or at a bound do not move with the rate."""
    if problem.is_free:
        return -float(trial.gradient @ origin.gradient)
    x = trial.x
    pull, moving = np.zeros_like(x), np.ones(x.size, bool)
    if problem.l1 is not None:
        pull, moving = problem.l1 * np.sign(x), (x != 0) | (problem.l1 == 0)
    if problem.lower is not None:
        moving &= (problem.lower < x) & (x < problem.upper)
    return -float((trial.gradient + pull)[moving] @ (origin.gradient + pull)[moving])
