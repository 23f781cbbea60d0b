"""What curvature says at a point: the Newton step, its gain, and the directions it is unsure of."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from talweg.descent import krylov
from talweg.descent.bowl import move
from talweg.descent.precision import precision, rounding, usable, work
from talweg.descent.problem import Point, Problem
from talweg.descent.quadratic import curvature_near, free_parameters, measure

_MOST_DOUBTS = 4  # weak directions that are looked along; as many again for negative curvature
_MOST_PIECES = 30  # faces of the bounds and the l1 term that the step is followed across
_PRODUCTS = range(6, 500)  # the least and the most in one search by conjugate gradients


class Survey(NamedTuple):
    """Vectors have an entry for every parameter. Held ones have no step and an infinite scale."""

    step: np.ndarray
    decrease: float
    bend: float  # the second derivative along the step
    scale: np.ndarray  # √|Hᵢᵢ|
    inert: np.ndarray  # which parameters have no curvature at all
    doubts: list[tuple[np.ndarray, float]]  # directions, and their curvature: weak, or negative
    spread: float  # Σ Hᵢᵢ·xᵢ²
    whole: bool  # whether the whole Hessian was seen
    valley: np.ndarray | None = None  # its weakest direction, if that is much the weakest

    def is_concave(self, problem: Problem) -> bool:
        """Whether some curvature is negative by more than its error."""
        return any(curvature < -precision(problem).weakness for _, curvature in self.doubts)

    def miss(self, problem: Problem, point: Point) -> float:
        """By how much the step's gain differs from the prediction."""
        gain = point.value - problem.evaluate(problem.project(point.x + self.step)).value
        return abs(gain - self.decrease)


def affords_matrix(problem: Problem) -> bool:
    """Whether the Hessian takes little time, or no more than the products that would replace it."""
    size, effort = len(problem.start), work(problem)
    if problem.cost.differentiation != "exact":
        return size <= 100
    dense_rows = 2 * effort >= problem.cost.rows * size > 0
    return size <= 100 or (size <= 500 and (dense_rows or effort * size <= 1e8))


def survey(problem: Problem, point: Point, tolerance: float) -> Survey:
    """Where a step frees parameters from a bound or from zero, the decrease includes theirs."""
    first = local = _on_piece(problem, point, tolerance)
    reached, threshold = point, tolerance * point.magnitude
    for _ in range(_MOST_PIECES):
        if (
            piece := problem.piece(reached)
        ) is None or not 0 < local.decrease <= first.decrease <= threshold:
            break
        reached = problem.evaluate(move(reached.x, local.step, piece))
        at_face = (reached.x == piece[0]) | (reached.x == piece[1])
        if not (usable(problem, reached) and problem.slope(reached)[at_face].any()):
            break
        local = _on_piece(problem, reached, tolerance)
        step = reached.x - point.x + local.step
        first = first._replace(step=step, decrease=first.decrease + local.decrease)
    return first


def _on_piece(problem: Problem, point: Point, tolerance: float) -> Survey:
    quadratic = curvature_near(problem, point)
    if quadratic is None and not affords_matrix(problem):
        return _by_products(problem, point, tolerance)
    quadratic = quadratic or measure(problem, point)
    bowl, values, free = quadratic.bowl(problem, point), quadratic.values, quadratic.free

    def spread_out(vector: np.ndarray, fill: float = 0) -> np.ndarray:
        if len(free) == len(point.x):
            return vector
        whole = np.full(len(point.x), fill, vector.dtype)
        whole[free] = vector
        return whole

    doubts = []
    weakness = precision(problem).weakness
    if quadratic.weak or (len(free) and values[0] < 0):
        basis = quadratic.basis
        negative = np.flatnonzero(values <= -weakness)
        weak = np.flatnonzero((np.abs(values) < weakness) & ~quadratic.inert)
        chosen = [*negative[:_MOST_DOUBTS], *weak[np.argsort(values[weak])][:_MOST_DOUBTS]]
        doubts = [(spread_out(basis[:, k]), float(values[k])) for k in chosen]
        if len(weak) > 1:
            # The part of the point that lies in the weak directions is where a runaway went.
            along = (point.x[free] * quadratic.scale) @ quadratic.vectors[:, weak]
            doubts.append((spread_out(basis[:, weak] @ along), float(along**2 @ values[weak])))
    live = np.where(quadratic.inert, np.inf, values)
    along = (bowl.newton * quadratic.scale) @ quadratic.vectors
    scaled = (quadratic.scale * point.x[free])[~quadratic.inert]
    return Survey(
        spread_out(bowl.newton),
        max(bowl.decrease, 0.0),
        float(along @ (values * along)),
        spread_out(quadratic.scale, math.inf),
        spread_out(quadratic.inert),
        doubts,
        float(scaled @ scaled),
        True,
        spread_out(quadratic.basis[:, np.argmin(live)])
        if len(free) and live.min() < 1e-3
        else None,
    )


def _by_products(problem: Problem, point: Point, tolerance: float) -> Survey:
    x, free = point.x, np.zeros(len(point.x), bool)
    free[free_parameters(problem, point)] = True
    scale, inert = krylov.equilibrate(problem, point)
    inverse = np.where(free, 1 / (scale * scale), 0.0)
    spread = float(np.sum(np.square(scale * x), where=free & ~inert))
    span = float(np.sum(np.square(scale * problem.sizes(x)), where=free & ~inert))
    enough = max(tolerance * point.magnitude, tolerance**2 * span, rounding(problem, point, spread))
    slope = np.where(free, problem.slope(point), 0.0)
    # A residual r can hide a decrease of r²/λ, so it must be far below what counts.
    negligible = enough * min(tolerance**0.7, 1e-4)
    step, decrease, downward = krylov.solve(
        problem, x, slope, inverse, enough, negligible, _PRODUCTS
    )
    if downward is None and decrease <= enough:
        # A saddle hides from the gradient, but not from a random vector.
        random = np.random.default_rng(problem.seed).standard_normal(len(x)) * scale * ~inert
        downward = krylov.solve(problem, x, random, inverse, math.inf, 0, range(12)).downward
    doubts = []
    if downward is not None:
        doubts.append((downward, float(downward @ krylov.times(problem, x, downward))))
    scale = np.where(free, scale, math.inf)
    return Survey(step, decrease, 2 * decrease, scale, inert & free, doubts, spread, False)
