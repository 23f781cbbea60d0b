"""Symmetric indefinite factorisations P·K·Pᵀ = L·D·Lᵀ, whose D tells the inertia of K."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

Vector = Callable[[np.ndarray], np.ndarray]

_MOST_REFINEMENTS = 12


class DenseLDL:
    """LAPACK's, with the pivots of Bunch and Kaufman. It reads the upper triangle."""

    def __init__(self, matrix: np.ndarray) -> None:
        from scipy.linalg import lapack

        self._factors, self._pivots, info = lapack.dsytrf(matrix, lwork=32 * len(matrix))
        single, diagonal = self._pivots > 0, self._factors.diagonal()
        # A block of two has one eigenvalue of each sign.
        negative = int(np.count_nonzero(diagonal[single] < 0) + np.count_nonzero(~single) // 2)
        self.negative = None if info or not np.isfinite(diagonal).all() else negative
        self._solve = lapack.dsytrs

    def solve(self, right: np.ndarray) -> np.ndarray:
        return self._solve(self._factors, self._pivots, right)[0]


class SparseLDL:
    """QDLDL's (Stellato and others 2020), for matrices of one pattern, which it orders once.

    It does not pivot for size. So it is stable for definite and quasi-definite matrices, and
    others need their solutions `refined`. The pattern is given as entries of the upper triangle,
    which may repeat and must include the diagonal.
    """

    negative: int | None = None  # None if a pivot was zero

    def __init__(self, rows: np.ndarray, columns: np.ndarray, size: int) -> None:
        from scipy.sparse import csc_matrix

        keys, self._places = np.unique(columns.astype(np.int64) * size + rows, return_inverse=True)
        columns, rows = np.divmod(keys, size)
        starts = np.searchsorted(columns, np.arange(size + 1))
        self._upper = csc_matrix((np.zeros(len(keys)), rows, starts), (size, size))
        self._lower, self._on_diagonal = self._upper.T, starts[1:] - 1
        self._solver: Any = None

    def factorise(self, values: np.ndarray) -> None:
        import qdldl

        self._upper.data = self._lower.data = np.bincount(self._places, values, self._upper.nnz)
        self.negative = None
        if self._solver is None:
            try:
                self._solver = qdldl.Solver(self._upper, upper=True)
            except RuntimeError:  # a zero pivot, on which `update` is silent
                return
        else:
            self._solver.update(self._upper, upper=True)
        pivots = self._solver.factors()[1]
        if pivots.all() and np.isfinite(pivots).all():
            self.negative = int(np.count_nonzero(pivots < 0))

    def solve(self, right: np.ndarray) -> np.ndarray:
        return self._solver.solve(right)

    def multiplications(self) -> float:
        """In the last factorisation, with ten for each entry that is written or read."""
        counts = np.diff(self._solver.factors()[0].indptr).astype(float)
        return float(counts.dot(counts) / 2 + 10 * (counts.sum() + 2 * self._upper.nnz))

    def times(self, vector: np.ndarray) -> np.ndarray:
        twice = self._upper.data.take(self._on_diagonal) * vector
        return self._upper @ vector + self._lower @ vector - twice


def band_multiplications(rows: np.ndarray, columns: np.ndarray, size: int) -> float:
    """The most that these entries of an upper triangle take in their own order: Σ width²/2."""
    widths = np.zeros(size, rows.dtype)
    np.maximum.at(widths, columns, columns - rows)
    return float(np.square(widths, dtype=float).sum() / 2)


def multiplications(pattern: Any) -> float:
    """About how many a sparse factorisation of this symmetric pattern takes, to be known before it.

    Reverse Cuthill-McKee gives a band, at the cost Σ width². Minimum degree takes about a quarter
    of that, from chains to random graphs. Dense rows go last, and widen each part that they touch.
    """
    from scipy.sparse import csgraph

    graph, size = pattern.tocsr(), pattern.shape[0]
    degrees = np.diff(graph.indptr)
    is_dense = degrees > 10 * max(np.median(degrees), 4)
    dense, border = int(is_dense.sum()), np.zeros(size)
    if dense:
        graph = graph[~is_dense][:, ~is_dense]
        parts = csgraph.connected_components(graph, directed=False)[1]
        touching = np.bincount(parts, degrees[~is_dense] - np.diff(graph.indptr))
        border = np.minimum(touching, dense)[parts]
    places = np.argsort(csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True))
    first, filled = places.copy(), np.diff(graph.indptr) > 0
    if graph.nnz:
        first[filled] = np.minimum.reduceat(places[graph.indices], graph.indptr[:-1][filled])
    widths = np.maximum(places - first, 0) + border
    return float(widths.dot(widths) / 4 + dense**3 / 6 + 10 * pattern.nnz)


def refined(times: Vector, solve: Vector, right: np.ndarray, accuracy: float) -> np.ndarray:
    """The solution of times(u) = right, given a way to `solve` a system that is near it.

    This is the generalised conjugate residual method (Eisenstat, Elman and Schultz 1983). Unlike
    plain refinement it also removes an error that is large, if that lies in few directions. It
    stops where the residual no longer halves, as it does when there is no solution.
    """
    solution = solve(right)
    residual = right - times(solution)
    aim, square = accuracy**2 * right.dot(right), residual.dot(residual)
    known: list[tuple[np.ndarray, np.ndarray]] = []
    while square > aim and len(known) < _MOST_REFINEMENTS:
        image = times(move := solve(residual))
        for old_move, old_image in known:
            share = image.dot(old_image)
            move, image = move - share * old_move, image - share * old_image
        length = np.linalg.norm(image)
        move, image = move / length, image / length
        share = residual.dot(image)
        if not share * share > 0.5 * square:
            break
        solution, residual = solution + share * move, residual - share * image
        square = residual.dot(residual)
        known.append((move, image))
    return solution
