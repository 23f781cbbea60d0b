"""A cost's graph with its leaves, and that graph for a tile of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from talweg import graph
from talweg.backends import cost_model
from talweg.backends.interpreter import Interpreter
from talweg.backends.loop import live
from talweg.graph import Node, elementwise
from talweg.graph.elementwise import select, share, total
from talweg.graph.sparse import densify, is_sparse, rows_times
from talweg.objective.rewrites import squares

SCALE = graph.leaf("scale")
WEIGHT = graph.leaf("weight")


@dataclass(frozen=True, eq=False)
class Formula:
    """`cost` is a scalar, for one row if there are `data` leaves."""

    cost: Node
    parameters: tuple[Node, ...]
    data: tuple[Node, ...]
    captured: tuple[Node, ...]
    weighted: bool
    real: np.dtype

    @cached_property
    def x(self) -> Node:
        """The flat vector of parameters."""
        if [node.ndim for node in self.parameters] == [1]:
            return self.parameters[0]  # which spares `of_x` a copy of the graph
        return graph.leaf("x", (sum(node.size for node in self.parameters),))

    @cached_property
    def per_row(self) -> list[Node]:
        """The nodes that are computed for every row."""
        order = graph.walk([self.cost])
        found = graph.dependents(order, self.data)
        return [node for node in order if node in found]

    @cached_property
    def has_loops(self) -> bool:
        return any(node.operation.is_joint for node in graph.walk([self.cost]))

    @cached_property
    def scans_once(self) -> bool:
        """Whether it has a long scan and no rows, so that its value is worth no program."""
        runs = graph.siblings(graph.walk([self.cost]))
        return not self.data and any(
            cost_model.is_long(run) and not run[0].detail.body.by_tangents for run in runs
        )

    @cached_property
    def marked(self) -> Node | None:
        """The cost with its residuals marked, if it is a sum of squares."""
        return squares.mark_residuals(self.cost, self.parameters, self.data)

    @cached_property
    def weights_of_squares(self) -> Interpreter:
        """From the captured values to the factors of the marked squares that all rows share."""
        assert self.marked
        weights = squares.fixed_weights(self.marked, (*self.parameters, *self.data))
        return Interpreter(self.captured, weights, self.real)

    @cached_property
    def dense(self) -> list[int]:
        """The widths of the sparse rows that the cost needs in full."""
        products = sparse_products([self.cost], self.data)
        others = [node for node in self.per_row if node not in products]
        return [each.size for node in others for each in node.inputs if is_sparse(each)]

    @cached_property
    def width(self) -> int:
        """The most elements that one row takes in any array."""
        return max([1] + [node.size for node in self.per_row if not is_sparse(node)] + self.dense)

    @cached_property
    def multiplies_matrices(self) -> bool:
        """Whether a tile of rows takes a product of matrices."""
        return any(node.operation is graph.contract and node.size > 1 for node in self.per_row)

    def of_x(self, nodes: Sequence[Node]) -> list[Node]:
        """`nodes` as functions of the flat vector."""
        pieces, start = {}, 0
        for node in self.parameters:
            window = range(start, start + node.size) if node.shape else start
            pieces[node] = graph.reshape(graph.slice_(self.x, (window,)), node.shape)
            start += node.size
        return graph.rewrite(nodes, pieces)

    def tiles(self, tile: int) -> dict[Node, Node]:
        """For each leaf of a row, the leaf of a tile of rows, in the order of `Data.columns`."""
        leaves = (*self.data, WEIGHT) if self.weighted else self.data
        return {node: graph.leaf(node.detail, (*node.shape, tile), node.kind) for node in leaves}

    def batched(
        self, nodes: Sequence[Node], tile: int, more: Mapping[Node, Node] | None = None
    ) -> list[Node]:
        """Per-row `nodes` for a tile of rows, along a new last axis. `more` adds per-row leaves."""
        tiles = self.tiles(tile)
        new = {old: densify(rows) if is_sparse(old) else rows for old, rows in tiles.items()}
        for node, (row, table) in sparse_products(nodes, self.data).items():
            new[node] = graph.move_axis(rows_times(tiles[row], table), 0, -1)
        return graph.batch(nodes, {**new, **(more or {})}, tile)

    def counted(self, cost: Node, tile: int, more: Mapping[Node, Node] | None = None) -> Node:
        """The weighted costs of a tile's rows, with zero for those that do not count."""
        if self.weighted:
            cost = select(WEIGHT > 0, WEIGHT * cost, 0)
        (costs,) = self.batched([cost], tile, more)
        return select(live(tile), costs, 0) if tile > 1 else costs

    def summed(self, cost: Node, parameters: Sequence[Node], tile: int) -> tuple[Node, Node]:
        """The weighted sums over all rows of `cost` and of its absolute value."""
        if not self.data:
            return cost, elementwise.absolute(cost)
        order = graph.walk([cost])
        per_row = graph.dependents(order, self.data)
        read = [each for node in per_row for each in node.inputs] + [cost]
        moving = graph.dependents(order, parameters)
        shared = {node: share(node) for node in read if node in moving and node not in per_row}
        costs = self.counted(graph.rewrite([cost], shared)[0], tile)
        return total(graph.sum_(costs)), total(graph.sum_(elementwise.absolute(costs)))


def sparse_products(nodes: Sequence[Node], data: Sequence[Node]) -> dict[Node, tuple[Node, Node]]:
    """The nodes that are `row @ table`, for a sparse row and a table that all rows share."""
    if not any(map(is_sparse, data)):
        return {}
    order = graph.walk(nodes)
    per_row, products = graph.dependents(order, data), {}
    for node in order:
        for k in range(2 if node.operation is graph.contract else 0):
            row, table, labels = node.inputs[k], node.inputs[1 - k], node.detail
            if is_sparse(row) and table not in per_row and labels[k] not in labels.result:
                axes = tuple(map(labels[1 - k].index, labels[k] + labels.result))
                products[node] = row, graph.transpose(table, axes)
    return products


@lru_cache(maxsize=128)
def formula(
    cost: Node, parameters: tuple[Node, ...], data: tuple[Node, ...], *rest: Any
) -> Formula:
    """One object for one structure, with what it has cached."""
    return Formula(graph.routines.factorised_once(cost, data), parameters, data, *rest)
