"""The cost's curvature as a matrix, accurate in its weakest directions."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from talweg.descent.bowl import Bowl
from talweg.descent.precision import precision, stand_in_scale
from talweg.descent.problem import Point, Problem
from talweg.objective.rewrites.structure import is_quadratic

_WIDTHS = 1, 4, 16, 64  # of a block of directions


@dataclass
class Quadratic:
    """The Hessian at `x` over the parameters `free`, as D·V·diag(values)·Vᵀ·D.

    D = diag(scale) takes the units out, so that no entry of what is left exceeds about one. Steps
    use |values|, and so lead down from a saddle as they do into a bowl. All vectors here have one
    entry for each free parameter.
    """

    x: np.ndarray
    free: np.ndarray
    scale: np.ndarray
    vectors: np.ndarray
    values: np.ndarray
    inert: np.ndarray  # which parameters have no curvature at all; each is its own vector
    weak: bool  # whether some values are near zero

    @property
    def basis(self) -> np.ndarray:
        """The principal directions, in the parameters' units."""
        return self.vectors / self.scale[:, None]

    def bowl(self, problem: Problem, point: Point, slope: np.ndarray | None = None) -> Bowl:
        """The convex model of J around `point`, which is at or near `x`, or of another `slope`."""
        slope = problem.slope(point) if slope is None else slope
        slopes = (slope[self.free] / self.scale).dot(self.vectors)
        values, noise = np.abs(self.values), precision(problem)
        if self.weak:
            # Where both slope and curvature are rounding errors, their ratio must move nothing.
            error = 10 * noise.gradient * math.sqrt(point.magnitude)
            error += noise.curvature**0.6 * math.sqrt(slopes @ slopes)
            level = (values < 10 * noise.curvature) & (np.abs(slopes) <= error)
            level &= ~self.inert | (slopes == 0)  # such a slope is exact, however small
            slopes = np.where(level, 0.0, slopes)
            values = np.where(level, noise.curvature**0.7, np.maximum(values, noise.resolution))
        return Bowl(self, point.x, slopes, values, problem.piece(point))


def free_parameters(problem: Problem, point: Point) -> np.ndarray:
    """The positions of the parameters that neither a bound nor the l1 term holds in place."""
    piece = problem.piece(point)
    return np.arange(len(point.x)) if piece is None else np.flatnonzero(piece[0] < piece[1])


def curvature_near(problem: Problem, point: Point) -> Quadratic | None:
    """The Hessian that was last measured, if that was so near `point` that it still holds."""
    last: Quadratic | None = problem.cache.get("hessian")
    if last is None or last.x is point.x:
        return last
    if not (problem.smooth or np.array_equal(last.free, free_parameters(problem, point))):
        return None
    if is_quadratic(problem.cost):
        return last
    moved = (point.x - last.x)[last.free]
    along = (moved * last.scale) @ last.vectors
    if along @ (np.abs(last.values) * along) <= 1e-7 * point.magnitude:
        return last
    return last if (np.abs(moved) <= 1e-7 * np.abs(point.x[last.free])).all() else None


def measure(problem: Problem, point: Point, gauss_newton: bool = False) -> Quadratic:
    """The curvature at `point`, in one pass, or two when some directions are weak."""
    x, free, last = point.x, free_parameters(problem, point), problem.cache.get("hessian")
    constant = is_quadratic(problem.cost)
    known = last and not gauss_newton and (last.x is x or (constant and not last.inert.any()))
    if last and known and np.array_equal(last.free, free):
        return last
    if not len(free):
        none = np.empty(0)
        return Quadratic(x, free, none, np.empty((0, 0)), none, none > 0, False)
    if constant and len(x) <= 500:
        if "constant" not in problem.cache:
            problem.cache["constant"] = problem.hessian(x)
        hessian = problem.cache["constant"][free][:, free]
    elif len(free) == len(x):
        hessian = problem.hessian(x, gauss_newton)
    elif 2 * len(free) > len(x) and problem.cost.differentiation == "exact":
        hessian = problem.hessian(x, gauss_newton)[free][:, free]
    else:
        hessian = _times(problem, x, free, np.eye(len(free)), gauss_newton)

    quadratic, weakness = _decompose(problem, point, free, hessian), precision(problem).weakness
    scale, values = quadratic.scale, quadratic.values
    if (quadratic.weak or values[0] < weakness) and (
        weak := (np.abs(values) < weakness) & ~quadratic.inert
    ).any():
        directions = quadratic.vectors[:, weak] / scale[:, None]
        product = _times(problem, x, free, directions, gauss_newton) / scale[:, None]
        _refine(values, quadratic.vectors, weak, ~weak & ~quadratic.inert, _finite(product))
        quadratic.weak = True
    if not gauss_newton:
        problem.cache["hessian"] = quadratic
    return quadratic


def _decompose(problem: Problem, point: Point, free: np.ndarray, hessian: np.ndarray) -> Quadratic:
    count, scale = len(free), np.sqrt(hessian.diagonal())
    matrix, inert = hessian / scale / scale[:, None], np.zeros(count, bool)
    entries = matrix.ravel()
    if not entries.dot(entries) <= 2 * count * count:  # so it is indefinite, hollow or not finite
        hessian = _finite(hessian)
        scale, inert = np.sqrt(np.abs(hessian.diagonal())), np.asarray(~hessian.any(axis=0))
        # A diagonal entry that is dwarfed by its row says as little about units as a zero does.
        stand_in = stand_in_scale(problem, point)[free]
        coupling = np.abs(hessian / np.maximum(scale, stand_in)[:, None]).max(axis=0)
        scale = np.where(scale > 1e-6 * np.minimum(coupling, stand_in), scale, stand_in)
        scale *= np.sqrt(np.maximum(np.abs(hessian / scale / scale[:, None]).max(axis=0), 1))
        matrix = _finite(hessian / scale / scale[:, None])
        if inert.any():
            values, vectors, live = np.zeros(count), np.eye(count), np.ix_(~inert, ~inert)
            values[~inert], vectors[live] = np.linalg.eigh(matrix[live])
            return Quadratic(point.x, free, scale, vectors, values, inert, True)
    values, vectors = np.linalg.eigh(matrix)
    return Quadratic(point.x, free, scale, vectors, values, inert, False)


def _times(
    problem: Problem, x: np.ndarray, free: np.ndarray, directions: np.ndarray, gauss_newton: bool
) -> np.ndarray:
    """The Hessian of the free parameters times `directions`, with zeros where it is not finite."""
    size, count = len(x), directions.shape[1]
    # A program is built for each width of block, so ask for few widths.
    exact = problem.cost.differentiation == "exact"
    width = next((width for width in _WIDTHS if count <= width), _WIDTHS[-1]) if exact else count
    whole = np.zeros((size, -(-count // width) * width))
    whole[free, :count] = directions
    blocks = np.hsplit(whole, whole.shape[1] // width)
    product = np.hstack([problem.curvature(x, block, gauss_newton) for block in blocks])[
        free, :count
    ]
    return _finite(product)


def _finite(matrix: np.ndarray) -> np.ndarray:
    return matrix if math.isfinite(matrix.sum()) else np.where(np.isfinite(matrix), matrix, 0)


def _refine(
    values: np.ndarray,
    vectors: np.ndarray,
    weak: np.ndarray,
    strong: np.ndarray,
    product: np.ndarray,
) -> None:
    """Correct the weak eigenpairs in place, given the matrix times the weak vectors.

    Summing JᵀJ over rows loses every eigenvalue below ε. The product Jᵀ(J·v) cancels within each
    row, before the sum, and so keeps those down to nearly ε². What couples the weak vectors to the
    strong ones is eliminated, which leaves the Schur complement.
    """
    coupling = vectors[:, strong].T @ product
    shift = coupling / values[strong, None]
    block = vectors[:, weak].T @ product - coupling.T @ shift
    values[weak], turn = np.linalg.eigh(_finite(block + block.T) / 2)
    vectors[:, weak] = (vectors[:, weak] - vectors[:, strong] @ shift) @ turn
