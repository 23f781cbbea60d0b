"""Steps on a quadratic model, within a trust region and within bounds.

Moré and Sorensen, "Computing a trust region step" (1983), for the radius. Lin and Moré, "Newton's
method for large bound-constrained optimization problems" (1999), for the bounds.
"""

import math

import numpy as np

from talweg.numerics.curvature import Curvature, Trial
from talweg.numerics.problem import Point, Problem, move
from talweg.trace.unrolled import branching

SLACK = 1.1  # by which the squared length of a step may exceed the squared radius
_SHARES = 1, 0.5, 0.25, 0.1  # of the way to a target, that a projected search tries


def dense_step(slopes: np.ndarray, values: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
    """The u that minimises slopesᵀu + ½·Σ values·u² with ‖u‖ ≤ radius, and its damping λ.

    It is u = −slopes / (values + λ), for positive `values`. As 1/‖u‖ is concave in λ, Newton's
    method climbs to the root of the secular equation ‖u‖ = radius from below. This is a pure
    function of arrays with fixed shapes.
    """
    lacking = np.abs(slopes) / radius - values
    damping = max(lacking[lacking.argmax()], 0.0)
    shifted = values + damping
    shares = slopes / (shifted * radius)
    while (square := shares.dot(shares)) > SLACK:
        damping = raised(damping, square, shares.dot(shares / shifted))
        shifted = values + damping
        shares = slopes / (shifted * radius)
    return -slopes / shifted, damping


def raised(damping: float, square: float, weighted: float) -> float:
    """A step on the secular equation, given ‖u‖² and uᵀ(H + λ)⁻¹u in units of the radius."""
    return damping + (np.sqrt(square) - 1) * square / weighted


class Model:
    """The convex quadratic model of J around `point`, on the piece where J is smooth."""

    def __init__(self, problem: Problem, point: Point, curvature: Curvature) -> None:
        self.x, self.curvature = point.x, curvature
        self.slope, self.piece = problem.slope(point), problem.piece(point)

    @branching
    def step(self, radius: float = math.inf) -> Trial:
        """The best step within `radius`. By default it is Newton's."""
        trial = self.curvature.solve(self.slope, radius)
        if self.piece is None:
            return trial
        low, high = self.piece[0] - self.x, self.piece[1] - self.x
        if ((low <= trial.step) & (trial.step <= high)).all():
            return trial
        step = self._confine(trial, low, high, radius)
        return trial._replace(step=step, decrease=self.decrease(step))

    def decrease(self, step: np.ndarray) -> float:
        return -step.dot(self.slope + 0.5 * self.curvature.times(step))

    def end(self, step: np.ndarray) -> np.ndarray:
        return move(self.x, step, self.piece)

    def _confine(
        self, trial: Trial, low: np.ndarray, high: np.ndarray, radius: float
    ) -> np.ndarray:
        """Search along the projected way to the target, hold what meets a bound, and aim anew."""
        step, target, moving = np.zeros(len(low)), trial.step, (low < high) & self.curvature.free
        for _ in range(self.curvature.most_faces):
            step, moving = self._approach(step, target, moving, low, high)
            if not moving.any():
                break
            target = self.curvature.solve_face(self.slope, step, moving, trial.damping, radius)
        return step

    @branching
    def _approach(
        self,
        step: np.ndarray,
        target: np.ndarray,
        moving: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next step, and which parameters are then still moving: none, at the target."""
        way = target - step
        shares = np.where(way, (np.where(way < 0, low, high) - step) / way, np.inf)
        if not (first := shares.min()) < 1:
            return np.clip(target, low, high), moving & False
        # Up to the first bound the model is sure to fall. A longer step must do better.
        best, met = np.clip(step + first * way, low, high), shares <= first
        least = self.decrease(best)
        for share in _SHARES:
            further = np.clip(step + share * way, low, high)
            if share > first and self.decrease(further) > least:
                best, met = further, shares <= share
                break
        return np.where(met, np.where(way < 0, low, high), best), moving & ~met
