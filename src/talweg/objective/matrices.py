"""Matrices that are either dense, or sparse with a pattern that stays the same from call to call.

A sparse one is a SciPy `coo_array`. Its zeros stay stored, and entries at one place add up.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

Matrix: TypeAlias = Any  # either kind has `shape`, `T` and `@`


def from_entries(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]
) -> Matrix:
    """The indices are trusted, since SciPy's check of them takes longer than most of their uses."""
    matrix = with_values(_empty(shape), values)
    matrix.coords = rows.astype(np.intp, copy=False), columns.astype(np.intp, copy=False)
    matrix.has_canonical_format = False
    return matrix


@lru_cache(maxsize=64)
def _empty(shape: tuple[int, ...]) -> Matrix:
    from scipy.sparse import coo_array

    return coo_array(shape)


def entries(matrix: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stored values, with their rows and their columns."""
    if is_dense(matrix):
        rows, columns = np.indices(matrix.shape).reshape(2, -1)
        return matrix.ravel(), rows, columns
    return matrix.data, matrix.row, matrix.col


def is_dense(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray)


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if is_dense(matrix) else matrix.toarray()


def stored(matrix: Matrix) -> np.ndarray:
    return matrix if is_dense(matrix) else matrix.data


def with_values(matrix: Matrix, values: np.ndarray) -> Matrix:
    """`matrix` with other `stored` values."""
    if is_dense(matrix):
        return values
    other = object.__new__(type(matrix))  # a constructor would check all the indices again
    vars(other).update(vars(matrix), data=values)
    return other


def absolute(matrix: Matrix) -> Matrix:
    return with_values(matrix, np.abs(stored(matrix)))


def scaled(matrix: Matrix, rows: np.ndarray, columns: np.ndarray) -> Matrix:
    """diag(rows)·matrix·diag(columns)."""
    if is_dense(matrix):
        return matrix * rows[:, None] * columns
    return with_values(matrix, matrix.data * rows.take(matrix.row) * columns.take(matrix.col))


def combination(weights: np.ndarray, matrix: Matrix) -> np.ndarray:
    """weights @ matrix, for which SciPy would first build the transpose."""
    if is_dense(matrix):
        return weights @ matrix
    return np.bincount(matrix.col, matrix.data * weights.take(matrix.row), matrix.shape[1]) + 0.0


def largest_in_rows(matrix: Matrix) -> np.ndarray:
    """In absolute value."""
    if is_dense(matrix):
        return np.abs(matrix).max(axis=1, initial=0.0)
    largest = np.zeros(matrix.shape[0])
    np.maximum.at(largest, matrix.row, np.abs(matrix.data))
    return largest


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """One above the other."""
    if len(parts) == 1:
        return parts[0]
    if all(map(is_dense, parts)):
        return np.vstack(parts)
    tops = np.cumsum([0, *(part.shape[0] for part in parts)]).tolist()
    return _joined(parts, tops[:-1], (tops[-1], parts[0].shape[1]))


def added(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if any(map(is_dense, parts)):
        return sum(map(dense, parts))
    return _joined(parts, [0] * len(parts), parts[0].shape)


def diagonal(values: np.ndarray) -> Matrix:
    places = np.arange(len(values))
    return from_entries(values, places, places, (len(values), len(values)))


def on_diagonal(matrix: Matrix) -> np.ndarray:
    """`matrix.diagonal()`, for which SciPy would sort the entries."""
    if is_dense(matrix):
        return matrix.diagonal()
    values = np.where(matrix.row == matrix.col, matrix.data, 0.0)
    return np.bincount(matrix.row, values, matrix.shape[0]).astype(float, copy=False)


def _joined(parts: Sequence[Matrix], tops: Sequence[int], shape: tuple[int, ...]) -> Matrix:
    values, rows, columns = zip(*map(entries, parts), strict=True)
    lowered = [each + top for each, top in zip(rows, tops, strict=True)]
    return from_entries(
        np.concatenate(values), np.concatenate(lowered), np.concatenate(columns), shape
    )
