"""A cost as a function of a few of its parameters, with all the others at zero.

Where a matrix multiplies the parameters, only the columns that meet those few are kept. A pass then
costs what they do, whatever the loss is.
"""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.data.table import Data
from talweg.graph import Kind, Node
from talweg.graph.sparse import take_columns
from talweg.objective.cost import Setting
from talweg.objective.parameters import Parameters
from talweg.objective.programs.formula import Formula
from talweg.objective.programs.quantities import Plan, Quantity
from talweg.objective.rewrites.structure import viewed
from talweg.objective.traced import TracedCost

_ONE_TILE = 1 << 20  # elements in the widest array


class _Product(NamedTuple):
    """A contraction in which the last axis of `matrix`, a leaf, meets an axis of the parameters."""

    node: Node
    matrix: Node
    table: Node  # a view of parameters
    axis: int  # of the table


class _Reads(NamedTuple):
    products: dict[Node, list[_Product]]  # by the matrices that nothing else reads
    views: list[Node]  # through which all else reads the parameters


@lru_cache(maxsize=64)
def _reads(formula: Formula) -> _Reads:
    order = graph.walk([formula.cost])
    views = {node for node in order if viewed(node) in formula.parameters}
    products: dict[Node, list[_Product]] = {}
    for node in (node for node in order if node.operation is graph.contract):
        for k, (matrix, table) in enumerate([node.inputs, node.inputs[::-1]]):
            label, others = node.detail[k][-1:], node.detail[1 - k]
            is_given = matrix in formula.data or matrix in formula.captured
            if is_given and table in views and label and label not in node.detail.result:
                products.setdefault(matrix, []).append(
                    _Product(node, matrix, table, others.index(label))
                )
    for matrix, found in list(products.items()):
        if sum(matrix in node.inputs for node in order) > len(found):
            del products[matrix]
    narrowed = {each.node for found in products.values() for each in found}
    readers = [node for node in order if node not in views and node not in narrowed]
    return _Reads(products, [*{each: None for n in readers for each in n.inputs if each in views}])


def can_narrow(cost: TracedCost) -> bool:
    data = cost.setting.data
    return bool(_reads(cost.formula).products) and (not data or data.is_local)


class _Chosen(Parameters):
    """A vector whose elements keep the names that they have in the `whole`."""

    def __init__(self, whole: Parameters, chosen: np.ndarray) -> None:
        super().__init__(whole.start[chosen])
        self._whole, self._chosen = whole, chosen

    def name(self, position: int) -> str:
        return self._whole.name(int(self._chosen[position]))


class NarrowCost(TracedCost):
    """`whole`, as a function of the parameters at the sorted positions `chosen`."""

    def __init__(self, whole: TracedCost, chosen: np.ndarray) -> None:
        formula, old = whole.formula, whole.setting
        (products, views), count = _reads(formula), len(chosen)
        # The place of each parameter among the chosen, or else that of a zero after them.
        places = np.full(old.parameters.size, count)
        places[chosen] = np.arange(count)
        tables = [each.table for found in products.values() for each in found]
        nodes = [*views, *tables]
        found = evaluate(formula.of_x(nodes), {formula.x: places})
        maps = {node: np.asarray(each, np.int64) for node, each in zip(nodes, found, strict=True)}

        arrays = dict(zip(formula.data, old.data.tables, strict=True)) if old.data else {}
        arrays |= whole.captured
        columns = {matrix: _columns(each, maps, count) for matrix, each in products.items()}
        arrays |= {matrix: take_columns(arrays[matrix], kept) for matrix, kept in columns.items()}
        data = old.data and Data(tuple(arrays[leaf] for leaf in formula.data), old.data.weights)
        self.setting = _setting(old, chosen, data)
        self.notes, self._checks, self.results = (), (), ()

        (vector,) = self.setting.parameters.leaves()
        padded, captured = graph.concatenate([vector, graph.full((1,), 0)]), dict[Node, Any]()

        def picked(where: np.ndarray) -> Node:
            if np.array_equal(where, np.arange(count)):
                return vector
            leaf = graph.leaf(("chosen", len(captured)), where.shape, Kind.INTEGER)
            captured[leaf] = where
            return graph.gather(padded, leaf)

        new = {view: picked(maps[view]) for view in views}
        self.squares = np.zeros(count + 1)  # of each parameter's column, or zero if it has none
        for matrix, kept in columns.items():
            narrow = graph.leaf(matrix.detail, (*matrix.shape[:-1], len(kept)), matrix.kind)
            if matrix in whole.captured:
                captured[narrow] = arrays[matrix]
            for node, _, table, axis in products[matrix]:
                where = maps[table].take(kept, axis)
                self.squares[np.moveaxis(where, axis, -1)] = _squares(arrays[matrix])
                inputs = [narrow if each is matrix else picked(where) for each in node.inputs]
                new[node] = graph.contract(inputs[0], inputs[1], node.detail)
        self.squares = self.squares[:count]
        others = {leaf: each for leaf, each in whole.captured.items() if leaf not in columns}
        self._define(graph.rewrite([formula.cost], new)[0], others | self._copies(captured))

    def _plan(self, quantity: Quantity) -> tuple[Plan, int]:
        """All rows are one tile where that is small, since each tile of sparse rows is a copy."""
        widest = max([1] + [node.size for node in self.formula.per_row if node.inputs])
        is_small = self.rows * widest * max(quantity.directions, 1) <= _ONE_TILE
        if self.rows and is_small and not quantity.by_channels:
            return Plan(False, self.rows), 0
        return super()._plan(quantity)


def _setting(old: Setting, chosen: np.ndarray, data: Data | None) -> Setting:
    """It expects no calls, so that no width is compiled: SciPy and BLAS take the products."""
    vectors = {name: getattr(old, name) for name in ("l2", "lower", "upper")}
    parts: dict[str, Any] = {
        name: each if each is None else each[chosen] for name, each in vectors.items()
    }
    return replace(old, parameters=_Chosen(old.parameters, chosen), data=data, calls=0, **parts)


def _columns(products: list[_Product], maps: dict[Node, np.ndarray], count: int) -> np.ndarray:
    """Those that meet a chosen parameter, and others up to a length that other fits will share."""
    met = [np.moveaxis(maps[each.table] < count, each.axis, 0) for each in products]
    is_met = np.any([each.reshape(len(each), -1).any(axis=1) for each in met], axis=0)
    spare = rounded_up(int(is_met.sum())) - int(is_met.sum())
    is_met[np.flatnonzero(~is_met)[:spare]] = True
    return np.flatnonzero(is_met)


def rounded_up(count: int) -> int:
    """To a power of two, or one and a half times one."""
    step = 1 << max(count.bit_length() - 2, 1)
    return max(-(-count // step), 1) * step


def _squares(matrix: Any) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        rows = matrix.reshape(-1, matrix.shape[-1])
        return np.einsum("ij,ij->j", rows, rows, dtype=float)
    return np.bincount(matrix.indices, np.square(matrix.data, dtype=float), matrix.shape[1])
