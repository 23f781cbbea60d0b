"""The Hessian of a traced cost as a sparse matrix, if its graph shows that it is one."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from talweg import graph
from talweg.backends.loop import rows_last
from talweg.graph import Node
from talweg.graph.sparsity import WIDEST, NotSparse, TooManyEntries
from talweg.objective import matrices
from talweg.objective.cost import Cost
from talweg.objective.matrices import Matrix
from talweg.objective.programs.formula import SCALE, Formula
from talweg.objective.programs.jacobian import SparseJacobian
from talweg.objective.programs.program import in_one_tile
from talweg.objective.programs.quantities import flat_cost
from talweg.objective.rewrites import squares
from talweg.objective.traced import TracedCost

_BEND = graph.leaf("weight of the residuals' own curvature")  # zero gives Gauss-Newton's matrix


class SparseHessian:
    """Raises `NotSparse` if it takes more than `limit` entries. All rows are taken at once."""

    def __init__(self, cost: TracedCost, limit: float) -> None:
        formula, data, real = cost.formula, cost.setting.data, cost.setting.dtype
        fixed = {SCALE: cost.setting.scale, **cost.captured}
        if data:
            if (
                not data.is_local
                or max(node.size for node in formula.data) > WIDEST
                or data.density < 1
            ):
                raise NotSparse
            if data.rows * len(formula.per_row) > limit:
                raise TooManyEntries
            fixed |= all_rows(cost)
        slope = _slope(formula, cost.is_least_squares, cost.rows)
        self._jacobian = SparseJacobian(slope, (formula.x, _BEND), fixed, limit, real, _weighted)
        self._l2 = [] if cost.setting.l2 is None else [matrices.diagonal(cost.setting.l2)]
        self.pattern = matrices.added([self._jacobian.pattern, *self._l2])
        self.work = self._jacobian.work

    def __call__(self, x: np.ndarray, gauss_newton: bool = False) -> Matrix:
        found = self._jacobian(x, np.array(float(not gauss_newton)))
        if not self._l2:
            return found
        return matrices.with_values(self.pattern, np.append(found.data, self._l2[0].data))


# For each cost its Hessian, or else the limit under which it has none.
_known: WeakKeyDictionary[Cost, SparseHessian | float] = WeakKeyDictionary()


def sparse_hessian(cost: Cost, limit: float) -> SparseHessian | None:
    """None if it is dense, or has more than `limit` entries to follow."""
    if not isinstance(cost, TracedCost):
        return None
    known = _known.get(cost, 0.0)
    if not isinstance(known, SparseHessian) and limit > known:
        try:
            known = SparseHessian(cost, limit)
        except TooManyEntries:
            known = limit
        except NotSparse:
            known = math.inf
        _known[cost] = known
    return known if isinstance(known, SparseHessian) and known.work <= limit else None


def all_rows(cost: TracedCost) -> dict[Node, Any]:
    """The values of the leaves of one tile that holds all the rows, which are dense."""
    data, real = cost.setting.data, cost.setting.dtype
    assert data
    pairs = zip(cost.formula.tiles(data.rows).values(), data.columns, strict=True)
    return {node: rows_last(column, node.kind.dtype(real)) for node, column in pairs}


@lru_cache(maxsize=32)
def whole_cost(formula: Formula, is_marked: bool, rows: int) -> Node:
    """The sum over the rows, with those of `all_rows` as inputs."""
    value = formula.summed(flat_cost(formula, is_marked), [formula.x], rows)[0]
    return in_one_tile([], [*formula.tiles(rows).values()], [value]).outputs[0] if rows else value


@lru_cache(maxsize=32)
def _slope(formula: Formula, is_marked: bool, rows: int) -> Node:
    value = whole_cost(formula, is_marked, rows)
    return graph.gradient(SCALE * value if rows else value, [formula.x])[0]


def _weighted(node: Node) -> Node:
    return squares.weigh_residuals([node], _BEND)[0]
