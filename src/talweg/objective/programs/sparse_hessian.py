"""The Hessian of a traced cost as a sparse matrix, if its graph shows that it is one."""

from __future__ import annotations

from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from talweg import graph
from talweg.backends.loop import rows_last
from talweg.graph import Node
from talweg.graph.sparse import is_sparse
from talweg.graph.sparsity import NotSparse
from talweg.objective import matrices
from talweg.objective.cost import Cost
from talweg.objective.matrices import Matrix
from talweg.objective.programs.formula import SCALE, Formula
from talweg.objective.programs.jacobian import SparseJacobian
from talweg.objective.programs.program import in_one_tile
from talweg.objective.programs.quantities import flat_cost
from talweg.objective.rewrites import squares
from talweg.objective.traced import TracedCost


class SparseHessian:
    """Raises `NotSparse` if it takes more than `limit` entries. All rows are taken at once."""

    def __init__(self, cost: TracedCost, gauss_newton: bool, limit: float) -> None:
        formula, data, real = cost.formula, cost.setting.data, cost.setting.dtype
        fixed = {SCALE: cost.setting.scale, **cost.captured}
        if data:
            if not data.is_local or any(map(is_sparse, formula.data)):
                raise NotSparse
            for node, column in zip(formula.tiles(data.rows).values(), data.columns, strict=True):
                fixed[node] = rows_last(column, node.kind.dtype(real), False)
        slopes = (lambda node: squares.zero_residuals([node])[0]) if gauss_newton else None
        slope = _slope(formula, gauss_newton, cost.rows)
        self._jacobian = SparseJacobian(slope, (formula.x,), fixed, limit, real, slopes)
        self._l2 = [] if cost.setting.l2 is None else [matrices.diagonal(cost.setting.l2)]
        self.work = self._jacobian.work

    def __call__(self, x: np.ndarray) -> Matrix:
        return matrices.added([self._jacobian(x), *self._l2])


_known: WeakKeyDictionary[Cost, dict[bool, SparseHessian | None]] = WeakKeyDictionary()


def sparse_hessian(cost: Cost, gauss_newton: bool, limit: float) -> SparseHessian | None:
    """Each cost is analysed once, with the first `limit` that it is given."""
    if not isinstance(cost, TracedCost):
        return None
    known = _known.setdefault(cost, {})
    if gauss_newton not in known:
        try:
            known[gauss_newton] = SparseHessian(cost, gauss_newton, limit)
        except NotSparse:
            known[gauss_newton] = None
    return known[gauss_newton]


@lru_cache(maxsize=32)
def _slope(formula: Formula, gauss_newton: bool, rows: int) -> Node:
    """The gradient, with the rows as inputs."""
    value = formula.summed(flat_cost(formula, gauss_newton), [formula.x], rows)[0]
    if rows:
        value = SCALE * in_one_tile([], [*formula.tiles(rows).values()], [value]).outputs[0]
    return graph.gradient(value, [formula.x])[0]
