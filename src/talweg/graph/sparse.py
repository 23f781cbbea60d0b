"""Products with a tile of sparse rows, which cost only its non-zeros.

The tile is a leaf of shape (columns, rows) whose value is a SciPy CSR matrix of the rows. Only
these operations may read it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph.node import Kind, Linear, Node, Operation, leaf, make
from talweg.graph.routines import Routine
from talweg.graph.views import full, uniform


class SparseProduct(Operation):
    """The rows, or their transpose, times the first axis of a dense array.

    A zero that is not stored contributes nothing, whatever it meets.
    """

    linear = Linear.EACH

    def __init__(self, name: str, transposed: bool) -> None:
        self.name, self.transposed = name, transposed

    def __call__(self, rows: Node, dense: Node) -> Node:
        shape = (rows.shape[not self.transposed], *dense.shape[1:])
        return (
            full(shape, 0) if uniform(dense) == 0 else make(self, (rows, dense), shape, Kind.REAL)
        )

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        def product(rows: Any, dense: np.ndarray) -> np.ndarray:
            matrix = (rows.T if self.transposed else rows) @ dense.reshape(len(dense), -1)
            return matrix.reshape(node.shape).astype(real, copy=False)

        return product

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        return (rows_times if self.transposed else columns_times)(node.inputs[0], adjoint)


def sparse_leaf(position: int, columns: int) -> Node:
    """One sparse row, which is an ordinary vector until rows are batched."""
    return leaf(("sparse", position), (columns,))


def is_sparse(node: Node) -> bool:
    return node.operation is leaf and isinstance(node.detail, tuple) and node.detail[0] == "sparse"


rows_times = SparseProduct("rows_times", transposed=False)
columns_times = SparseProduct("columns_times", transposed=True)
densify = Routine("densify", lambda rows: rows.toarray().T)
