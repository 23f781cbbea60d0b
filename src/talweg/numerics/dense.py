"""The Hessian as a matrix, accurate in its weakest directions."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from talweg.numerics import work
from talweg.numerics.curvature import Curvature, Direction, Inertia, Scaling, Trial, stand_in_scale
from talweg.numerics.problem import Point, Problem, finite
from talweg.numerics.trust_region import dense_step

_WEAK = 1e-3  # a direction with less curvature may be the floor of a curved valley
_NULL = 1e-3  # of the weakness. The slope that is left lends a curved set of minima this much.
_WIDTHS = 1, 4, 16, 64  # of a block of directions: a program is built for each


class _Constant(NamedTuple):
    matrix: np.ndarray  # the whole Hessian of a quadratic


class Dense(Curvature):
    """H = D·V·diag(values)·Vᵀ·D, with D = diag(scale) and orthogonal V.

    The model takes |values| (Greenstadt 1967), and so leads down from a saddle as into a bowl.
    With the natural scales, no entry of the scaled matrix exceeds about one.
    """

    most_faces = 60

    def __init__(
        self,
        problem: Problem,
        point: Point,
        gauss_newton: bool = False,
        scaling: Scaling | None = None,
    ) -> None:
        self._problem, self._gauss_newton = problem, gauss_newton
        self._root = math.sqrt(point.magnitude)
        self.gradient = point.gradient  # by which a later one can test the matrix
        self.x, self.value, self.free = point.x, point.value, problem.free(point)
        count = len(point.x) if problem.is_free else int(self.free.sum())
        self.matrix = self._measure(count)
        problem.tally.extra += min(work.newton(problem, count), count) * problem.share
        self.natural, inert = equilibrated(problem, point, self.matrix)
        is_felt = inert is None or (not inert.any() and math.isfinite(self.natural.sum()))
        self._is_plain = is_felt and count == len(point.x)
        self.inert = np.zeros(len(point.x), bool) if inert is None else inert & self.free
        self.felt = self.natural if self._is_plain else self.natural * (self.free & ~self.inert)
        self.rescale(scaling(self.natural) if scaling else self.natural)

    def rescale(self, scale: np.ndarray) -> None:
        self.scale, scaled = scale, self.matrix / scale / scale[:, None]
        if self._is_plain:
            self.values, self.vectors = eigen(scaled)
        else:  # each inert parameter is a vector of its own, so that its exact slope stays exact
            live, inert = np.flatnonzero(self.felt), np.flatnonzero(self.inert)
            values, vectors = eigen(finite(scaled[live][:, live]))
            self.values = np.append(values, np.zeros(len(inert)))
            self.vectors = np.zeros((len(scale), len(self.values)))
            self.vectors[live, : len(live)] = vectors
            self.vectors[inert, len(live) + np.arange(len(inert))] = 1
        errors, values = self._problem.precision, self.values
        self.least = float(values[0] if self._is_plain else values.min(initial=1))
        self._convex, self.has_weak = values, False
        if self.least < errors.weakness:
            self._convex = np.maximum(np.abs(values), errors.resolution)
            self.has_weak = min(self._convex.tolist()) < errors.weakness
        self._is_rough = self.has_weak

    def restore_scale(self) -> None:
        if self.has_weak and not np.array_equal(self.scale, self.natural):
            self.rescale(self.natural)

    def renewed(self, problem: Problem, point: Point) -> Dense | None:
        return None if work.is_costly(problem) else Dense(problem, point)

    @property
    def _live(self) -> np.ndarray:
        """Which eigenvalues are not those of inert parameters."""
        return np.arange(len(self.values)) < np.count_nonzero(self.felt)

    @property
    def basis(self) -> np.ndarray:
        """The principal directions, in the parameters' units."""
        return self.vectors / self.scale[:, None]

    @property
    def is_convex(self) -> bool:
        return self.least > -self._problem.precision.weakness

    def inverse(self) -> np.ndarray:
        """Of the model's matrix, without the directions in which it is level."""
        known = self._convex > self._problem.precision.curvature
        return (self.basis[:, known] / self._convex[known]) @ self.basis[:, known].T

    def times(self, vector: np.ndarray) -> np.ndarray:
        along = (vector * self.scale).dot(self.vectors)
        return self.vectors.dot(self._convex * along) * self.scale

    def energy(self, move: np.ndarray) -> float:
        return float(move.dot(self.times(move)))

    def solve(self, slope: np.ndarray, radius: float = math.inf) -> Trial:
        slopes = self._slopes(slope)
        move, damping, share = slopes / -self._convex, 0.0, 1.0
        if (length := math.sqrt(square := move.dot(move))) > radius:
            move, damping = dense_step(slopes, self._convex, radius)
            square = move.dot(move)
            share = math.sqrt(square) / length if damping else 1.0
        if self._is_rough and damping < self._problem.precision.weakness:
            self.refine()  # damping hides the errors of smaller values, but there is too little
            return self.solve(slope, radius)
        decrease = 0.5 * float(damping * square - move.dot(slopes))
        return Trial(self.vectors.dot(move) / self.scale, decrease, float(damping), share)

    def solve_face(
        self, slope: np.ndarray, step: np.ndarray, moving: np.ndarray, damping: float, radius: float
    ) -> np.ndarray:
        values = np.maximum(
            self._convex + damping,
            10 * self._problem.precision.curvature * self._convex.max(initial=1),
        )
        rows, along = self.vectors[moving], (step * self.scale).dot(self.vectors)
        residual = rows.dot(self._slopes(slope) + (self._convex + damping) * along)
        target = step.copy()
        target[moving] -= np.linalg.solve((rows * values) @ rows.T, residual) / self.scale[moving]
        return target

    def bend(self, step: np.ndarray, surprise: np.ndarray, damping: float) -> np.ndarray | None:
        """Geodesic acceleration (Transtrum and Sethna 2012), from the gradient at the step's end.

        `surprise` is what the model missed of that gradient. The damped step that undoes it is
        kept at right angles to `step`, so that it leads down the valley's side and not back.
        """
        along, missed = (np.array([step * self.scale, surprise / self.scale])).dot(self.vectors)
        yields = 1 / (self._convex + damping)
        give = along * yields
        missed -= along * (give.dot(missed) / give.dot(along))
        return -self.vectors.dot(missed * yields) / self.scale

    def inertia(self) -> Inertia:
        found = Inertia([], [], [])
        if self.least >= _WEAK:
            return found
        self.refine()
        errors, basis, live = self._problem.precision, self.basis, self._live
        for k in np.argsort(self.values):
            if live[k] and (value := float(self.values[k])) < _WEAK:
                is_null = -errors.weakness < value < _NULL * errors.weakness
                kind = found.null if is_null else found.weak if value > 0 else found.negative
                kind.append(Direction(basis[:, k], value * (abs(value) > 100 * errors.resolution)))
        return found

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        return (gradient / self.scale).dot(self.vectors) * self._inverse_roots()

    def unwhiten(self, move: np.ndarray) -> np.ndarray:
        return self.vectors.dot(move * self._inverse_roots()) / self.scale

    def reach(self, x: np.ndarray) -> np.ndarray:
        return reach(self.matrix, self.natural, x)

    def refine(self) -> None:
        """Measure the weak eigenpairs again, from the Hessian times the weak vectors.

        Summing JᵀJ over rows loses every eigenvalue below ε. The product Jᵀ(J·v) cancels within
        each row, before the sum, and so keeps those down to nearly ε². What couples the weak
        vectors to the strong ones is eliminated, which leaves the Schur complement.
        """
        if not self._is_rough:
            return
        errors, values, vectors = self._problem.precision, self.values, self.vectors
        weak = self._live & (np.abs(values) < errors.weakness)
        if weak.any():
            strong, scale = self._live & ~weak, self.scale[:, None]
            product = self._products(vectors[:, weak] / scale) / scale
            coupling = vectors[:, strong].T @ product
            shift = coupling / values[strong, None]
            block = vectors[:, weak].T @ product - coupling.T @ shift
            values[weak], turn = eigen(finite(block + block.T) / 2)
            vectors[:, weak] = (vectors[:, weak] - vectors[:, strong] @ shift) @ turn
            self._convex = np.maximum(np.abs(values), errors.resolution)
        self._is_rough = False

    def _inverse_roots(self) -> np.ndarray:
        return (self.values >= _NULL * self._problem.precision.weakness) / np.sqrt(self._convex)

    def _slopes(self, slope: np.ndarray) -> np.ndarray:
        """On the principal axes. Where slope and curvature are both rounding, nothing may move."""
        slopes = (slope / self.scale).dot(self.vectors)
        if not self.has_weak:
            return slopes
        errors = self._problem.precision
        # The rows' slopes are about √magnitude each, and a weak vector holds traces of the strong.
        error = 10 * errors.gradient * self._root + errors.curvature**0.6 * np.linalg.norm(slopes)
        level = self._live & (self._convex < 10 * errors.curvature) & (np.abs(slopes) <= error)
        return np.where(level, 0.0, slopes)

    def _measure(self, count: int) -> np.ndarray:
        problem, free = self._problem, self.free
        if known := problem.recall(_Constant):
            return known.matrix
        small = problem.is_quadratic and len(free) <= 500  # and so measured once for all
        if count == len(free) or small or (2 * count > len(free) and problem.is_exact):
            matrix = problem.hessian(self.x, self._gauss_newton)
            return problem.keep(_Constant(matrix)).matrix if problem.is_quadratic else matrix
        axes, matrix = np.zeros((len(free), count)), np.zeros((len(free), len(free)))
        axes[free, np.arange(count)] = 1
        matrix[:, free] = self._products(axes) if count else 0
        return matrix * free[:, None]

    def _products(self, directions: np.ndarray) -> np.ndarray:
        problem, count = self._problem, directions.shape[1]
        width = next((w for w in _WIDTHS if count <= w), _WIDTHS[-1]) if problem.is_exact else count
        width = min(width, len(directions))  # which is that of the Hessian's own program
        blocks = np.hsplit(np.pad(directions, ((0, 0), (0, -count % width))), -(-count // width))
        products = [problem.curvature(self.x, block, self._gauss_newton) for block in blocks]
        return np.hstack(products)[:, :count]


def eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a symmetric matrix. Divide and conquer can fail on clusters, where QR does not."""
    try:
        return np.linalg.eigh(matrix)
    except np.linalg.LinAlgError:
        from scipy import linalg

        return linalg.eigh(matrix, driver="ev")


def reach(matrix: np.ndarray, natural: np.ndarray, x: np.ndarray) -> np.ndarray:
    size = np.abs(x)
    return np.maximum(size, np.abs(matrix).dot(size) / natural / natural)


def equilibrated(
    problem: Problem, point: Point, matrix: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Scales that leave no entry of `matrix` much above one, and which of its rows are zero."""
    scale = np.sqrt(matrix.diagonal())
    entries = (matrix / scale / scale[:, None]).ravel()
    if entries.dot(entries) <= 2 * entries.size:  # as for every positive definite matrix
        return scale, None
    scale, stand_in = np.sqrt(np.abs(matrix.diagonal())), stand_in_scale(problem, point)
    # A diagonal entry that is dwarfed by its row says as little about units as a zero does.
    coupling = np.abs(matrix / np.maximum(scale, stand_in)[:, None]).max(axis=0)
    scale = np.where(scale > 1e-6 * np.minimum(coupling, stand_in), scale, stand_in)
    scale *= np.sqrt(np.maximum(np.abs(matrix / scale / scale[:, None]).max(axis=0), 1))
    return scale, ~(matrix != 0).any(axis=0)
