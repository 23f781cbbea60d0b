"""A small positive definite Hessian, factorised with a fixed count of operations.

That suits a vector's lanes, where eigenvalues would take several times as long as all the rest.
"""

import math
from typing import Any

import numpy as np

from talweg.numerics.curvature import Curvature, Inertia, Trial
from talweg.numerics.dense import reach
from talweg.numerics.trust_region import SLACK, raised
from talweg.trace.unrolled import branching

_RIDGE = 2e-14  # of the diagonal: above the rounding of a singular matrix's factorisation
_LEAST = 1e-21  # of the squared scale: the curvature of a parameter that has none
_DEFINITE = 1e-9  # an eigenvalue, at a unit diagonal, that has several digits and is not null
_FIRM = 1e6  # an entry of the inverse, at a unit diagonal, that still has eight digits
_SECULAR = 2  # iterations after the first. What is then still too long is cut to the radius.


class Factors:
    """L·diag(pivots)·Lᵀ of the `free` rows and columns of `matrix`, with this `diagonal`."""

    def __init__(self, matrix: np.ndarray, diagonal: np.ndarray, free: np.ndarray) -> None:
        self._lower: list[list[Any]] = []
        self.pivots: list[Any] = []
        self._free = free
        for i in range(len(diagonal)):
            row: list[Any] = []  # of L·diag(pivots)
            for j in range(i):
                entry = np.where(free[i] & free[j], matrix[i, j], 0.0)
                row.append(_less(entry, row, self._lower[j]))
            self._lower.append([a / pivot for a, pivot in zip(row, self.pivots, strict=True)])
            self.pivots.append(_less(np.where(free[i], diagonal[i], 1.0), row, self._lower[i]))

    def forward(self, vector: np.ndarray) -> np.ndarray:
        """L⁻¹·vector."""
        solved: list[Any] = []
        for entry, row in zip(np.where(self._free, vector, 0.0), self._lower, strict=True):
            solved.append(_less(entry, row, solved))
        return np.stack(solved)

    def backward(self, vector: np.ndarray) -> np.ndarray:
        """L⁻ᵀ·vector."""
        solved: list[Any] = []
        for i in reversed(range(len(vector))):
            solved.insert(0, _less(vector[i], [row[i] for row in self._lower[i + 1 :]], solved))
        return np.where(self._free, np.stack(solved), 0.0)

    def solve(self, vector: np.ndarray) -> np.ndarray:
        return self.backward(self.forward(vector) / np.stack(self.pivots))


def _less(entry: Any, left: list[Any], right: list[Any]) -> Any:
    for a, b in zip(left, right, strict=True):
        entry = entry - a * b
    return entry


def is_definite(matrix: np.ndarray, free: np.ndarray) -> Any:
    factors = Factors(matrix, (1 - _DEFINITE) * matrix.diagonal(), free)
    return (np.stack(factors.pivots) > 0).all()


def firm_inverse(matrices: np.ndarray) -> np.ndarray:
    """The inverse of each of some positive semidefinite matrices, or NaN if it has lost digits."""
    roots = np.sqrt(matrices.diagonal(axis1=-2, axis2=-1))
    scales = roots[..., None] * roots[..., None, :]
    scaled = np.where(scales > 0, matrices / scales, 0) + _RIDGE * np.eye(roots.shape[-1])
    inverses = np.linalg.inv(scaled)
    is_firm = np.abs(inverses).max(axis=(-2, -1), keepdims=True) < _FIRM
    return np.where(is_firm, inverses / scales, np.nan)


class Cholesky(Curvature):
    """`matrix` has no negative eigenvalue over the `free` parameters."""

    most_faces = 2

    def __init__(
        self, matrix: np.ndarray, free: np.ndarray, natural: np.ndarray, scale: np.ndarray
    ) -> None:
        self.matrix, self.free, self.natural, self.scale = matrix, free, natural, scale
        self.felt = natural * free
        self._diagonal = (1 + _RIDGE) * matrix.diagonal() + _LEAST * scale**2

    def _factors(self, damping: float = 0.0, moving: np.ndarray | None = None) -> Factors:
        """A trace keeps equal expressions once, so asking twice adds no work to it."""
        free = self.free if moving is None else moving
        return Factors(self.matrix, self._diagonal + damping * self.scale**2, free)

    def times(self, vector: np.ndarray) -> np.ndarray:
        return self.matrix.dot(vector) * self.free

    def solve(self, slope: np.ndarray, radius: float = math.inf) -> Trial:
        """Moré and Sorensen's iteration, from the best of two lower bounds on the damping."""
        step = -self._factors().solve(slope)
        whole = self.length(step)
        down = slope / self.scale**2
        steepness = slope.dot(down)
        # By Jensen's inequality, a step is no shorter than with the curvature down the slope.
        least = steepness**0.5 / radius - down.dot(self.times(down)) / steepness
        damping = self._raised(0.0, step, radius, least)
        for turn in range(_SECULAR):
            damping = self._raised(damping, step, radius) if turn else damping
            step = -self._factors(damping).solve(slope)
        step = _within(step, self.length(step), radius)
        decrease = -step.dot(slope + 0.5 * self.times(step))
        share: Any = np.where(damping, self.length(step) / whole, 1.0)
        return Trial(step, decrease, damping, share)

    @branching
    def _raised(self, damping: float, step: np.ndarray, radius: float, least: float = 0.0) -> float:
        if not (square := (self.length(step) / radius) ** 2) > SLACK:
            return damping
        factors = self._factors(damping)
        shares = factors.forward(self.scale**2 * step / radius)
        weighted = shares.dot(shares / np.stack(factors.pivots))
        return np.maximum(raised(damping, square, weighted), least)

    def solve_face(
        self, slope: np.ndarray, step: np.ndarray, moving: np.ndarray, damping: float, radius: float
    ) -> np.ndarray:
        residual = slope + self.times(step) + damping * self.scale**2 * step
        return step - self._factors(damping, moving).solve(residual)

    def bend(self, step: np.ndarray, surprise: np.ndarray, damping: float) -> np.ndarray | None:
        """As `Dense.bend` has it."""
        factors, pull = self._factors(damping), self.scale**2 * step
        give = factors.solve(pull)
        return give * (give.dot(surprise) / give.dot(pull)) - factors.solve(surprise)

    def inertia(self) -> Inertia:
        return Inertia([], [], [])

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        factors = self._factors()
        return factors.forward(gradient) / np.sqrt(np.stack(factors.pivots))

    def unwhiten(self, move: np.ndarray) -> np.ndarray:
        factors = self._factors()
        return factors.backward(move / np.sqrt(np.stack(factors.pivots)))

    def reach(self, x: np.ndarray) -> np.ndarray:
        return reach(self.matrix, self.natural, x)


@branching
def _within(step: np.ndarray, length: float, radius: float) -> np.ndarray:
    return step * (radius / length if length**2 > SLACK * radius**2 else 1.0)
