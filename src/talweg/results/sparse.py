"""Errors of many parameters from a sparse Hessian, whose whole inverse is never formed."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from talweg.numerics.ldl import multiplications
from talweg.numerics.problem import Problem
from talweg.objective.programs.sparse_hessian import sparse_hessian
from talweg.results.covariance import Covariance, Undefined
from talweg.results.information import held_at

_MOST_WORK = 3e10  # multiplications in a factorisation
_SHIFT = 1e-13  # on the scaled diagonal. A level direction has its inverse as a variance.
_LOOSE = 1e-7  # the squared share of a quantity along the level directions, that leaves no error
_NUDGE = 1e-5  # of the Hessian, in a difference
_SILENT = 1e-9  # of the largest ratio of sandwich to inverse: less is that difference's noise


class SparseInverse:
    """Of a Hessian over the parameters that are not held. `matrix` has a unit diagonal."""

    def __init__(self, hessian: Any, held: np.ndarray) -> None:
        from scipy.sparse import diags_array

        diagonal = hessian.diagonal()
        self.units = ~held / np.sqrt(np.where(diagonal > 0, diagonal, 1))
        scaling = diags_array(self.units)
        self.matrix = scaling @ hessian.tocsr() @ scaling + diags_array(held + _SHIFT)
        self.diagonal = inverse_diagonal(self.matrix) * ~held
        self._nullity = round(_SHIFT * np.abs(self.diagonal).sum())
        self.rank = int(np.count_nonzero(~held)) - self._nullity

    @classmethod
    def of(cls, problem: Problem, x: np.ndarray, gauss_newton: bool) -> SparseInverse | None:
        hessian = sparse_hessian(problem.cost, math.inf)
        if not hessian or multiplications(hessian.pattern) > _MOST_WORK:
            return None
        matrix = hessian(x, gauss_newton and problem.cost.is_least_squares)
        return cls(matrix, held_at(problem, x))

    @cached_property
    def _solver(self) -> Any:
        return _factorised(self.matrix)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_solver"}

    def times(self, gradients: np.ndarray) -> np.ndarray:
        """H⁻¹ times each row."""
        solutions = [self._solver.solve(row) for row in gradients * self.units]
        return np.reshape(solutions, gradients.shape) * self.units

    def is_loose(self, gradients: np.ndarray | None = None) -> np.ndarray:
        if gradients is None:
            return (_SHIFT * np.abs(self.diagonal) > _LOOSE) & bool(self._nullity)
        if not self._nullity:
            return np.zeros(len(gradients), bool)
        variances = np.abs(np.sum(gradients * self.times(gradients), axis=1))
        return _SHIFT * variances > _LOOSE * np.sum((gradients * self.units) ** 2, axis=1)


class Scores(NamedTuple):
    """The centred scores are `rows` − `counts`·`mean`ᵀ, which is not sparse and is never formed."""

    rows: Any  # one for each observation, or for each cluster
    counts: np.ndarray  # of the observations in each
    mean: np.ndarray  # of an observation's score


@dataclass(kw_only=True)
class SparseCovariance(Covariance):
    """A multiple of H⁻¹, or with the observations' `scores` S the sandwich H⁻¹·SᵀS·H⁻¹."""

    information: SparseInverse
    scores: Scores | None = None
    correction: float = 1.0  # a factor on the sandwich

    def _variances(self, gradients: np.ndarray | None) -> np.ndarray:
        known = self.information
        if gradients is not None:
            return np.array([self._products(row[None])[0, 0] for row in gradients])
        if self.scores is None:
            return self.dispersion * known.diagonal * known.units**2
        # The sandwich is minus the derivative of (H + ε·SᵀS)⁻¹ by ε.
        rows, counts, mean = self.scores
        meat = (scores := rows.multiply(known.units).tocsr()).T @ scores
        largest = meat.diagonal().max() or 1.0
        nudged = inverse_diagonal(known.matrix + _NUDGE / largest * meat)
        ratios = (1 - nudged / known.diagonal) / _NUDGE
        variances = np.where(ratios > _SILENT, ratios * largest * known.diagonal, np.nan)
        shift, overlap = known.times(np.array([mean, counts @ rows]))
        centred = variances * known.units**2 - shift * (2 * overlap - counts @ counts * shift)
        return np.where(known.units, self.correction * centred, 0)

    def _block(self, which: np.ndarray) -> np.ndarray:
        axes = np.zeros((len(which), len(self.errors)))
        axes[np.arange(len(which)), which] = 1
        return self._products(axes)

    def _products(self, gradients: np.ndarray) -> np.ndarray:
        moves = self.information.times(gradients)
        if self.scores is None:
            return self.dispersion * gradients @ moves.T
        rows, counts, mean = self.scores
        centred = rows @ moves.T - np.outer(counts, moves @ mean)
        return self.correction * centred.T @ centred

    def column(self, position: int) -> np.ndarray:
        return self.information.times(np.eye(1, len(self.errors), position))[0]


def _factorised(matrix: Any) -> Any:
    import qdldl
    from scipy.sparse import csc_matrix, triu

    try:
        return qdldl.Solver(csc_matrix(triu(matrix)), upper=True)
    except RuntimeError:
        raise Undefined("the sparse Hessian has a pivot of zero") from None


def inverse_diagonal(matrix: Any) -> np.ndarray:
    """By Takahashi's recurrence, which finds the inverse Z where the factor L has its entries.

    For the rows r below the diagonal in column j: Z[r, j] = −Z[r, r]·L[r, j], and
    Z[j, j] = 1/D[j] − L[r, j]·Z[r, j].
    """
    lower, pivots, order = _factorised(matrix).factors()
    lower.sort_indices()
    size, starts, rows = len(pivots), lower.indptr.tolist(), lower.indices.astype(np.int64)
    keys = np.repeat(np.arange(size), np.diff(starts)) * size + rows
    below, diagonal = np.zeros(len(rows) + 1), 1 / pivots
    known, block = rows[:0], np.zeros((0, 0))  # Z among the last column and its rows
    for j in reversed(range(size)):
        span = slice(starts[j], starts[j + 1])
        r, column = rows[span], lower.data[span]
        if len(r) and r[0] == j + 1:  # then the last column had all these rows
            places = known.searchsorted(r)
            inner = block if len(r) == len(known) else block[places][:, places]
        else:
            inner = below[keys.searchsorted(np.minimum.outer(r, r) * size + np.maximum.outer(r, r))]
            np.fill_diagonal(inner, diagonal[r])
        below[span] = found = -inner.dot(column)
        diagonal[j] -= column.dot(found)
        known, block = np.append(j, r), np.empty((len(r) + 1, len(r) + 1))
        block[0, 0], block[0, 1:], block[1:, 0], block[1:, 1:] = diagonal[j], found, found, inner
    return diagonal[np.argsort(order)]
