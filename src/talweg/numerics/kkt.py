"""Newton's equations under constraints, dense or sparse:

    [ W + diag(primal)        Jᵀ       ] [ step   ]   [ top    ]
    [        J          −diag(dual)    ] [ change ] = [ bottom ]

An infinite entry of `primal` holds its parameter, and one of `dual` leaves its row out. So one
pattern serves every choice of active constraints.
"""

from __future__ import annotations

import numpy as np

from talweg.numerics.ldl import DenseLDL, SparseLDL, refined
from talweg.objective import matrices
from talweg.objective.matrices import Matrix

_SMALL = 150  # equations, which are dense whatever their zeros
_CROWDED = 0.2  # the share of non-zeros from which LAPACK is faster
# Dependent rows make the matrix singular. What is factorised has these on its scaled diagonal,
# and refinement takes them out again. Without pivoting, their inverse enters the rounding error.
_DENSE_SHIFT, _SPARSE_SHIFT = 1e-13, 1e-8


class KKT:
    """Holds the last factorisation. The parameters and rows should have sizes near one."""

    def __init__(self) -> None:
        self._pattern: tuple[np.ndarray, np.ndarray] | None = None
        self._factors: DenseLDL | SparseLDL

    def factorise(
        self, hessian: Matrix, jacobian: Matrix, primal: np.ndarray, dual: np.ndarray
    ) -> bool:
        """Whether the curvature is positive along the rows: whether each row, and nothing else,
        gives a negative eigenvalue (Gould 1985)."""
        rows, size = jacobian.shape
        stiffness = np.abs(matrices.on_diagonal(hessian)) + primal
        soft = stiffness[(stiffness > 0) & (stiffness < 1)]
        columns = 1 / np.sqrt(np.maximum(stiffness, soft.mean() if len(soft) else 1.0))
        lengths = matrices.largest_in_rows(matrices.scaled(jacobian, np.ones(rows), columns))
        lengths = np.maximum(lengths, np.sqrt(dual))
        self._scale = scale = np.append(columns, 1 / np.where(lengths > 0, lengths, 1))
        self._size = size
        sides = np.repeat([1.0, -1.0], [size, rows])
        diagonal = sides * np.where(scale > 0, np.append(primal, dual) * scale * scale, 1)
        hessian = matrices.scaled(hessian, columns, columns)
        jacobian = matrices.scaled(jacobian, scale[size:], columns)
        stored = hessian.size + 2 * jacobian.size
        if size + rows <= _SMALL or stored > _CROWDED * (size + rows) ** 2:
            self._shift = _DENSE_SHIFT * np.minimum(sides, 0)
            self._dense(matrices.dense(hessian), matrices.dense(jacobian), diagonal + self._shift)
        else:
            self._shift = _SPARSE_SHIFT * sides
            self._sparse(hessian, jacobian, diagonal + self._shift)
        return self._factors.negative == rows

    def solve(
        self, top: np.ndarray, bottom: np.ndarray, accuracy: float = 1e-13
    ) -> tuple[np.ndarray, np.ndarray]:
        """The step of the parameters, and the change of the multipliers."""
        right = np.where(self._scale > 0, np.append(top, bottom) * self._scale, 0)
        found = refined(self._unshifted, self._factors.solve, right, accuracy) * self._scale
        return found[: self._size], found[self._size :]

    def _unshifted(self, vector: np.ndarray) -> np.ndarray:
        return self._times(vector) - self._shift * vector

    def _dense(self, hessian: np.ndarray, jacobian: np.ndarray, diagonal: np.ndarray) -> None:
        matrix, size = np.diag(diagonal), self._size
        matrix[:size, :size] += hessian
        matrix[size:, :size], matrix[:size, size:] = jacobian, jacobian.T
        self._factors, self._times, self._pattern = DenseLDL(matrix), matrix.dot, None

    def _sparse(self, hessian: Matrix, jacobian: Matrix, diagonal: np.ndarray) -> None:
        curvatures, left, right = matrices.entries(hessian)
        slopes, rows, columns = matrices.entries(jacobian)
        upper, every = left <= right, np.arange(len(diagonal))
        pattern = (
            np.concatenate([left[upper], columns, every]),
            np.concatenate([right[upper], rows + self._size, every]),
        )
        if self._pattern is None or not all(map(np.array_equal, pattern, self._pattern)):
            self._factors, self._pattern = SparseLDL(*pattern, len(diagonal)), pattern
        assert isinstance(self._factors, SparseLDL)
        self._factors.factorise(np.concatenate([curvatures[upper], slopes, diagonal]))
        self._times = self._factors.times  # type: ignore[assignment]
