"""Products with a tile of sparse rows, which cost only its non-zeros.

The tile is a leaf of shape (columns, rows) whose value is a SciPy CSR matrix of the rows. Only
these operations may read it.
"""

import copy
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from talweg.graph.node import Kind, Linear, Node, Operation, leaf, make
from talweg.graph.routines import Routine
from talweg.graph.views import full, uniform

_BLOCK = 1 << 16  # indices at a time, since NumPy makes a wider copy of them


class SparseProduct(Operation):
    """The rows, or their transpose, times the first axis of a dense array.

    A zero that is not stored contributes nothing, whatever it meets.
    """

    linear = Linear.EACH

    def __init__(self, name: str, transposed: bool) -> None:
        self.name, self.transposed = name, transposed

    def __call__(self, rows: Node, dense: Node) -> Node:
        width, height = rows.shape
        shape = (width if self.transposed else height, *dense.shape[1:])
        if uniform(dense) == 0:
            return full(shape, 0)
        return make(self, (rows, dense), shape, Kind.REAL)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        def product(rows: Any, dense: np.ndarray) -> np.ndarray:
            matrix = (_transposed(rows) if self.transposed else rows) @ dense.reshape(
                len(dense), -1
            )
            return matrix.reshape(node.shape).astype(real, copy=False)

        return product

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        return (rows_times if self.transposed else columns_times)(node.inputs[0], adjoint)


def compressed(form: type, shape: tuple[int, int], *arrays: np.ndarray) -> Any:
    """A SciPy matrix on these values, indices and starts. Its constructor would check them all, and
    copy those that are views."""
    matrix = copy.copy(_empty(form, shape))
    matrix.data, matrix.indices, matrix.indptr = arrays
    return matrix


@lru_cache(maxsize=16)
def _empty(form: type, shape: tuple[int, int]) -> Any:
    matrix = form(shape)
    del matrix.indptr  # which is as long as the matrix
    return matrix


def _transposed(rows: Any) -> Any:
    from scipy.sparse import csc_array

    return compressed(csc_array, rows.shape[::-1], rows.data, rows.indices, rows.indptr)


def take_rows(table: Any, rows: np.ndarray | slice) -> Any:
    """`table[rows]`. SciPy would copy a run of sparse rows, entry by entry."""
    if isinstance(table, np.ndarray) or not isinstance(rows, slice) or rows.step:
        return table[rows]
    start, stop, _ = rows.indices(table.shape[0])
    starts = table.indptr[start : max(start, stop) + 1]
    data, indices = (each[starts[0] : starts[-1]] for each in (table.data, table.indices))
    shape = len(starts) - 1, table.shape[1]
    return compressed(type(table), shape, data, indices, starts - starts[0])


def take_columns(table: Any, columns: np.ndarray) -> Any:
    """`table[..., columns]`, for sorted ones. SciPy would take two slow passes over sparse rows."""
    if isinstance(table, np.ndarray):
        return table.take(columns, -1)
    is_kept, places = np.zeros(table.shape[1], bool), np.empty(table.shape[1], table.indices.dtype)
    is_kept[columns], places[columns] = True, np.arange(len(columns))
    marks = np.empty(len(table.indices), bool)
    for start in range(0, len(marks), _BLOCK):
        block = slice(start, start + _BLOCK)
        is_kept.take(table.indices[block], out=marks[block], mode="wrap")
    kept = np.flatnonzero(marks)
    starts = kept.searchsorted(table.indptr).astype(places.dtype)
    arrays = table.data.take(kept), places.take(table.indices.take(kept)), starts
    return compressed(type(table), (table.shape[0], len(columns)), *arrays)


def sparse_leaf(position: int, columns: int) -> Node:
    """One sparse row, which is an ordinary vector until rows are batched."""
    return leaf(("sparse", position), (columns,))


def is_sparse(node: Node) -> bool:
    return node.operation is leaf and isinstance(node.detail, tuple) and node.detail[0] == "sparse"


rows_times = SparseProduct("rows_times", transposed=False)
columns_times = SparseProduct("columns_times", transposed=True)
densify = Routine("densify", lambda rows: rows.toarray().T)
