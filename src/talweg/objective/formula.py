"""A cost's graph, and the programs derived from it. All are cached by the graph's structure."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from talweg import graph
from talweg.backends import choice
from talweg.backends.loop import live
from talweg.graph import Node, elementwise
from talweg.graph.elementwise import select, share, total
from talweg.graph.sparse import densify, is_sparse, rows_times
from talweg.objective import squares
from talweg.objective.program import Program, WholeProgram, function

SCALE = graph.leaf("scale")
WEIGHT = graph.leaf("weight")

Quantity = Literal["value", "gradient", "curvature", "gauss-newton"]
_EFFORT = {"value": 1, "gradient": 2, "curvature": 3, "gauss-newton": 3}  # relative to the value
_INTERPRETED_TILE = 1 << 17  # elements in the widest array of a tile: it stays in the L2 cache
_NATIVE_TILE = 1 << 11  # the same, for the L1 cache


@dataclass(frozen=True)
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
        return graph.leaf("x", (sum(node.size for node in self.parameters),))

    @cached_property
    def per_row(self) -> list[Node]:
        """The nodes that are computed for every row."""
        order = graph.walk([self.cost])
        found = graph.dependents(order, self.data)
        return [node for node in order if node in found]

    @cached_property
    def marked(self) -> Node | None:
        """The cost with its residuals marked, if it is a sum of squares."""
        return squares.mark_residuals(self.cost, self.parameters, self.data)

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

    def batched(self, nodes: Sequence[Node], tile: int) -> list[Node]:
        """Per-row `nodes` for a tile of rows, along a new last axis."""
        tiles = self.tiles(tile)
        new = {old: densify(rows) if is_sparse(old) else rows for old, rows in tiles.items()}
        for node, (row, table) in sparse_products(nodes, self.data).items():
            new[node] = graph.move_axis(rows_times(tiles[row], table), 0, -1)
        return graph.batch(nodes, new, tile)

    def summed(self, cost: Node, parameters: Sequence[Node], tile: int) -> tuple[Node, Node]:
        """The weighted sums over all rows of `cost` and of its absolute value."""
        if not self.data:
            return cost, elementwise.absolute(cost)
        order = graph.walk([cost])
        per_row = graph.dependents(order, self.data)
        read = [each for node in per_row for each in node.inputs] + [cost]
        moving = graph.dependents(order, parameters)
        shared = {node: share(node) for node in read if node in moving and node not in per_row}
        (cost,) = graph.rewrite([cost], shared)
        if self.weighted:
            cost = select(WEIGHT > 0, WEIGHT * cost, 0)
        (costs,) = self.batched([cost], tile)
        costs = select(live(tile), costs, 0) if tile > 1 else costs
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


formula = lru_cache(maxsize=128)(Formula)  # one object for one structure, with what it has cached


@lru_cache(maxsize=1024)
def plan(
    formula: Formula, quantity: Quantity, directions: int, rows: int, density: float, calls: int
) -> tuple[bool, int]:
    """Whether a pass over `rows` is compiled, and how many rows it takes at a time."""
    if not rows:
        return False, 0
    spread, effort = max(directions, 1), _EFFORT[quantity]
    nodes = formula.per_row * effort
    native = choice.worth_compiling(nodes, rows * density * spread / _reuse(formula, spread), calls)
    if not native or formula.dense:
        narrow = formula.width if spread == 1 else _computed_width(formula) * spread
        tables = max(node.size for node in formula.parameters) * spread // 16
        most = min(max(_INTERPRETED_TILE // max(narrow, formula.width), 64, tables), 16384)
        most = max(1, min(most, 64 * _INTERPRETED_TILE // (formula.width * spread)))
        return False, math.ceil(rows / math.ceil(rows / most))
    multiplies_matrices = spread > 1 or any(
        node.operation is graph.contract and node.size > 1 for node in formula.per_row
    )
    most = 64 if multiplies_matrices else min(max(_NATIVE_TILE // formula.width, 8), 256)
    return True, 1 << min(most, rows).bit_length() - 1


def _computed_width(formula: Formula) -> int:
    moving = graph.dependents(graph.walk([formula.cost]), formula.parameters)
    return max([1] + [node.size for node in formula.per_row if node in moving])


def _reuse(formula: Formula, spread: int) -> float:
    """Only work on values that move with the parameters is repeated for each direction."""
    return 1 if spread == 1 else min(spread, max(4, formula.width / _computed_width(formula)))


@lru_cache(maxsize=128)
def program(
    formula: Formula,
    quantity: Quantity,
    directions: int,
    native: bool,
    tile: int,
    whole: bool,
    guarded: bool,
    calls: int,
) -> Callable[[list[Any], Any, int], list[Any]]:
    """A function of `[x, scale, *captured]`, then the directions if any; the data; the threads."""
    x, inputs = formula.x, [formula.x, SCALE, *formula.captured]
    cost = formula.marked if quantity == "gauss-newton" else formula.cost
    assert cost
    value, magnitude = formula.summed(formula.of_x([cost])[0], [x], tile)
    if quantity == "value":
        outputs = [value]
    elif quantity == "gradient":
        outputs = [value, *graph.gradient(value, [x]), magnitude]
    else:
        direction = graph.leaf("direction", x.shape)
        (product,) = graph.pull_back({graph.gradient(value, [x])[0]: direction}, [x])
        if quantity == "gauss-newton":
            product = squares.zero_residuals(product)
        inputs.append(graph.leaf("directions", (x.size, directions)))
        outputs = graph.batch([product], {direction: inputs[-1]}, directions)
    if not guarded:
        outputs = graph.unguarded(outputs)
    if not formula.data:
        run = function(inputs, outputs, formula.real, calls)
        return lambda values, data, threads: run(*values)
    outputs, rows = [SCALE * node for node in outputs], list(formula.tiles(tile).values())
    if whole:
        return WholeProgram(inputs, rows, outputs, formula.real)
    return Program(inputs, rows, outputs, formula.real, native, calls)


@lru_cache(maxsize=32)
def by_row(formula: Formula, nodes: tuple[Node, ...], tile: int) -> WholeProgram:
    """A program that gives the per-row `nodes` of a tile of rows, along their last axes."""
    tiles = formula.tiles(tile)
    outputs = formula.batched(formula.of_x(nodes), tile)
    inputs = [formula.x, SCALE, *formula.captured]
    return WholeProgram(inputs, list(tiles.values()), outputs, formula.real)
