"""The cost's curvature as a matrix, accurate in its weakest directions, and the steps it implies."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from talweg.descent.bowl import Bowl
from talweg.descent.precision import precision, stand_in_scale
from talweg.descent.problem import Point, Problem
from talweg.objective.structure import is_quadratic

_WIDEST, _BLOCK = 128, 64  # directions in one pass: all of them up to the first, else the second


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
        slopes = (slope[self.free] / self.scale) @ self.vectors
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
    x, free, noise = point.x, free_parameters(problem, point), precision(problem)
    count, last = len(free), problem.cache.get("hessian")
    same = last is not None and (
        last.x is x or (is_quadratic(problem.cost) and not last.inert.any())
    )
    if same and not gauss_newton and np.array_equal(last.free, free):
        return last
    if not count:
        none = np.empty(0)
        return Quadratic(x, free, none, np.empty((0, 0)), none, none > 0, False)
    if len(x) <= _WIDEST and is_quadratic(problem.cost):
        if "constant" not in problem.cache:
            problem.cache["constant"] = _finite(problem.hessian(x))
        hessian = problem.cache["constant"][free][:, free]
    elif count == len(x) or (2 * count > len(x) and problem.cost.differentiation == "exact"):
        hessian = _finite(problem.hessian(x, gauss_newton))
        hessian = hessian if count == len(x) else hessian[free][:, free]
    else:
        hessian = _times(problem, x, free, np.eye(count), gauss_newton)
    scale, inert = np.sqrt(np.abs(hessian.diagonal())), np.zeros(count, bool)
    if hollow := not scale.all():
        scale = np.where(scale > 0, scale, stand_in_scale(problem, point)[free])
        inert = ~hessian.any(axis=0)
    matrix = hessian / scale / scale[:, None]
    if np.abs(matrix).max() > 2:  # only an indefinite matrix is larger off its diagonal
        excess = np.sqrt(np.maximum(np.abs(matrix).max(axis=0), 1))
        scale, matrix = scale * excess, matrix / excess / excess[:, None]

    if hollow:
        values, vectors, live = np.zeros(count), np.eye(count), np.ix_(~inert, ~inert)
        values[~inert], vectors[live] = np.linalg.eigh(matrix[live])
    else:
        values, vectors = np.linalg.eigh(matrix)

    weak = bool(hollow or (values[0] < noise.weakness and np.abs(values).min() < noise.weakness))
    if weak and (doubtful := (np.abs(values) < noise.weakness) & ~inert).any():
        directions = vectors[:, doubtful] / scale[:, None]
        product = _times(problem, x, free, directions, gauss_newton) / scale[:, None]
        _refine(values, vectors, doubtful, ~doubtful & ~inert, product)
    quadratic = Quadratic(x, free, scale, vectors, values, inert, weak)
    if not gauss_newton:
        problem.cache["hessian"] = quadratic
    return quadratic


def _times(
    problem: Problem, x: np.ndarray, free: np.ndarray, directions: np.ndarray, gauss_newton: bool
) -> np.ndarray:
    """The Hessian of the free parameters times `directions`, with zeros where it is not finite."""
    size, count = len(x), directions.shape[1]
    # A program is built for each width of block, so ask for few widths.
    width = size if size <= _WIDEST else _BLOCK
    if problem.cost.differentiation != "exact":
        width = count
    if count == size == width:
        product = problem.curvature(x, directions, gauss_newton)
    else:
        whole = np.zeros((size, -(-count // width) * width))
        whole[free, :count] = directions
        blocks = np.hsplit(whole, whole.shape[1] // width)
        products = [problem.curvature(x, block, gauss_newton) for block in blocks]
        product = np.hstack(products)[free, :count]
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
    values[weak], turn = np.linalg.eigh((block + block.T) / 2)
    vectors[:, weak] = (vectors[:, weak] - vectors[:, strong] @ shift) @ turn
