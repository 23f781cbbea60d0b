"""Curvature that is too large for a matrix: its diagonal, and Newton's step, from products."""

import math
from typing import NamedTuple

import numpy as np

from talweg.descent.precision import stand_in_scale
from talweg.descent.problem import Point, Problem
from talweg.objective.rewrites.structure import is_quadratic

_ROUNDS = 10


def times(problem: Problem, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The Hessian times one direction, with zeros where that is not finite."""
    product = problem.curvature(x, direction[:, None])[:, 0]
    return product if math.isfinite(product.sum()) else np.where(np.isfinite(product), product, 0)


def equilibrate(problem: Problem, point: Point) -> tuple[np.ndarray, np.ndarray]:
    """Scales d that give each row of H / (d·dᵀ) a length near one, and which rows are all zero.

    A row times random signs estimates its length. Each round takes out the root of what is left
    of it, which halves the error in the exponent, so that even units 1e16 apart are soon level.
    """
    if (known := problem.cache.get("scales")) and (
        known[0] is point.x or is_quadratic(problem.cost)
    ):
        scale, inert = known[1:]
        return np.where(inert, stand_in_scale(problem, point), scale), inert
    random = np.random.default_rng(problem.seed)
    size = len(point.x)
    scale, inert = np.ones(size), np.ones(size, bool)
    level = False
    for round_ in range(_ROUNDS + 1):
        squares = np.zeros(size)
        for _ in range(2):
            signs = random.integers(0, 2, size, np.int8) * 2.0 - 1
            squares += np.square(times(problem, point.x, signs / scale) / scale)
        inert &= squares == 0
        change = np.where(squares > 0, np.sqrt(np.sqrt(squares / 2)), 1.0)
        if level:  # a row can cancel by chance, and a scale that is too small does most harm
            scale *= np.maximum(change, 1.0)
            break
        level = bool(np.mean((change > 2.5) | (change < 0.4)) < 0.02 and change.max() < 4)
        level |= round_ == _ROUNDS - 1
        scale *= np.maximum(change, 0.7) if level else change
    problem.cache["scales"] = point.x, scale, inert
    return equilibrate(problem, point)


class Solution(NamedTuple):
    step: np.ndarray
    decrease: float
    downward: np.ndarray | None  # a direction without positive curvature, if one was met


def solve(
    problem: Problem,
    x: np.ndarray,
    slope: np.ndarray,
    inverse: np.ndarray,
    enough: float,
    negligible: float,
    steps: range,
) -> Solution:
    """Newton's step by conjugate gradients, preconditioned by the diagonal `inverse`.

    Parameters where that is zero stay put. The predicted decrease only grows, so the search ends
    when it passes `enough`, or when the residual's squared length is `negligible`.
    `steps` holds the least and the most products to take.
    """
    step, residual, decrease = np.zeros(len(x)), -slope, 0.0
    direction = inverse * residual
    left = first = float(residual @ direction)
    for count in range(steps.stop):
        if left <= 1e-20 * first or (count >= steps.start and left <= negligible):
            break
        product = times(problem, x, direction)
        curvature = float(direction @ product)
        if not curvature > 0:
            return Solution(step, decrease, direction)
        length = left / curvature
        step += length * direction
        decrease += 0.5 * length * left
        if decrease > enough:
            break
        residual = residual - length * product
        scaled = inverse * residual
        left, previous = float(residual @ scaled), left
        direction = scaled + left / previous * direction
    return Solution(step, decrease, None)
