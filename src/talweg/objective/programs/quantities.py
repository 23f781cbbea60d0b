"""The programs that give a formula's value and derivatives, and how each is run.

All are cached by the graph's structure, so that a refit builds and compiles nothing, and their
graphs are kept on disk for other processes.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from talweg import graph
from talweg.backends import cost_model, functions
from talweg.backends.cache import on_disk
from talweg.backends.collector import uncollected
from talweg.graph import Node
from talweg.objective.programs import hessian
from talweg.objective.programs.formula import SCALE, Formula
from talweg.objective.programs.program import (
    Program,
    Stage,
    WholeProgram,
    function,
    in_one_tile,
    staged,
)
from talweg.objective.rewrites import squares
from talweg.objective.rewrites.cholesky import without_factors

_INTERPRETED_TILE = 1 << 18  # elements in the widest array of a tile: it stays in the cache
_NATIVE_TILE = 1 << 11  # the same, for the L1 cache
_NATIVE_KEPT = 1 << 20  # elements in all the arrays of a tile, beyond which they leave the caches
_MOST_IN_CACHE = 128  # parameters, beyond which BLAS sums their Hessian faster than our code does
_LARGEST_TILE = 1 << 23
_FEW_PARAMETERS = 16  # machine code, unlike NumPy, pays for each direction however short the arrays
_FREE_ELEMENTS = 2000  # take less time than the NumPy call that computes them
_SHORT_AXIS, _LONG_ARRAY = 8, 10_000  # directions at most, and the mean work of a node at least
_COPIES = 8  # a short formula has this many arrays as long as its inputs, and is left in one block


class Quantity(NamedTuple):
    """The value (order 0); that, the gradient and the magnitude (1); or curvature products (2)."""

    order: int
    directions: int = 0
    gauss_newton: bool = False
    by_channels: bool = False  # sum the whole Hessian over the rows first, and multiply after

    @property
    def rarity(self) -> int:
        """About how many gradients a run takes for each of these."""
        return 1 if self.order == 1 else 2 if self.directions == 1 else 8 if self.order else 4


class Plan(NamedTuple):
    native: bool
    tile: int  # rows at a time


VALUE, GRADIENT = Quantity(0), Quantity(1)


@lru_cache(maxsize=256)
def flat_cost(formula: Formula, gauss_newton: bool) -> Node:
    cost = formula.marked if gauss_newton else formula.cost
    assert cost
    return formula.of_x([cost])[0]


@lru_cache(maxsize=256)
def is_tiny(formula: Formula, rows: int) -> bool:
    """Whether a product with as many directions as parameters takes about as long as with one."""
    size = formula.x.size
    return size <= _FEW_PARAMETERS and all(
        node.size * size * max(rows, 1) <= _FREE_ELEMENTS for node in graph.walk([formula.cost])
    )


@lru_cache(maxsize=256)
def block_width(formula: Formula, directions: int, by_channels: bool) -> int:
    """How many of these directions one product takes, in blocks of one width.

    A tile bounds the arrays over rows. It cannot cut what one row or all rows compute, nor a cost
    without rows, and each direction takes a copy of those arrays. So all copies together are kept
    to the size of a tile, or to a few times that of the product and of the captured arrays.
    """
    moving = graph.dependents(graph.walk([formula.cost]), formula.parameters)
    kept = cost_model.kept(moving.difference(formula.per_row if by_channels else ()))
    given = formula.x.size * directions + sum(node.size for node in formula.captured)
    most = max(1, max(_LARGEST_TILE, _COPIES * given) // kept)
    return directions if directions <= most else math.ceil(directions / -(-directions // most))


@lru_cache(maxsize=1024)
def plan(formula: Formula, quantity: Quantity, rows: int, density: float, gradients: int) -> Plan:
    """How a pass over `rows` is run, in a run that takes about so many `gradients`."""
    spread, width, sums = max(quantity.directions, 1), formula.width, formula.x.size
    if quantity.by_channels:
        found = hessian.channels(formula, flat_cost(formula, quantity.gauss_newton))
        spread = sum(channel.node.size for channel in found)
        width, sums = max(width, hessian.widest(found)), 0
    moving = graph.dependents(graph.walk([formula.cost]), formula.parameters)
    computed = max([1] + [node.size for node in formula.per_row if node in moving])
    width = max(width, computed * spread)
    # The tables themselves are only read, unless the Hessian scales a copy.
    temporary = width if quantity.by_channels else max(computed * spread, width // 3)
    # Each order of derivative adds about the value's work, and the last does so for each direction.
    sweeps = 1 if quantity.by_channels else 2  # a product goes forward and back
    repeats = rows * density * (1 + sweeps * spread / 3 if quantity.order == 2 else 1)
    nodes = formula.per_row * (quantity.order + 1)
    # The backward sweep keeps the arrays of the forward one, and a long loop has many.
    kept = spread * cost_model.kept([node for node in formula.per_row if node in moving])
    for_blas = quantity.by_channels and formula.x.size > _MOST_IN_CACHE
    # NumPy scales a copy of the features, and BLAS is slow on a product that is so narrow.
    besides = rows * formula.x.size * (2 + formula.x.size / 16) if quantity.by_channels else 0
    is_started = quantity.order == 2 and plan(formula, GRADIENT, rows, density, gradients).native
    calls = gradients // quantity.rarity
    pays = not (formula.dense or for_blas) and cost_model.worth_compiling(
        nodes, repeats, calls, besides=besides * calls + cost_model.START * is_started
    )
    if not pays:
        # A tile has at least as much work as adding its sums, and enough rows for BLAS.
        least = max(1024 if for_blas else 256, sums * spread // 16)
        most = min(max(_INTERPRETED_TILE // temporary, least), 16384)
        kept //= 1 if formula.has_loops else 4  # NumPy takes a loop's slopes for all turns at once
        most = max(1, min(most, _LARGEST_TILE // max(width, kept if quantity.order else 0)))
        return Plan(False, math.ceil(rows / math.ceil(rows / most)))
    if quantity.order == 2 or formula.multiplies_matrices:
        most = 128 if formula.x.size * spread > 16384 else 64  # matrix products reuse their loads
        most = min(most, max(_NATIVE_KEPT // max(kept, 1), 32))
    else:
        most = min(max(_NATIVE_TILE // width, 8), 256)
    most = min(most, max(_LARGEST_TILE // max(kept, 1), 1))
    return Plan(True, 1 << (min(most, rows).bit_length() - 1))


@lru_cache(maxsize=128)
@uncollected()
def program(
    formula: Formula, quantity: Quantity, plan: Plan, whole: bool, guarded: bool, calls: int
) -> Callable[[list[Any], Any, int], list[Any]]:
    """A function of `[x, scale, *captured]`, then the directions if any; the data; the threads.

    `whole` says that the data is at hand, and is one tile.
    """
    stages, real = _stages(formula, quantity, plan.tile, whole, guarded), formula.real
    if not formula.data:
        run = function(stages[0].inputs, stages[0].outputs, real, calls, guarded)
        return lambda values, data, threads: run(*values)
    if whole:
        return WholeProgram(stages[0], list(formula.tiles(plan.tile).values()), real)
    return Program(stages, real, plan.native, calls)


@on_disk
def _stages(
    formula: Formula, quantity: Quantity, tile: int, whole: bool, guarded: bool
) -> list[Stage]:
    inputs = [formula.x, SCALE, *formula.captured]
    if quantity.order < 2:
        value, magnitude = formula.summed(flat_cost(formula, False), [formula.x], tile)
        outputs = [value, _gradient(value, formula), magnitude] if quantity.order else [value]
    else:
        direction = graph.leaf("direction", formula.x.shape)
        inputs.append(graph.leaf("directions", (formula.x.size, quantity.directions)))
        product = _curvature(formula, quantity, tile, direction)
        if _is_unrolled(formula, quantity.directions):
            outputs = [_unrolled(product, direction, inputs[-1])]
        else:
            outputs = graph.batch([product], {direction: inputs[-1]}, quantity.directions)
    if not formula.data:
        return [Stage(inputs, outputs)]
    if not guarded:
        outputs = graph.unguarded(outputs)
    outputs, rows = [SCALE * node for node in outputs], list(formula.tiles(tile).values())
    if whole:
        return [in_one_tile(inputs, rows, outputs)]
    return staged(inputs, rows, outputs, formula.real)


def _is_unrolled(formula: Formula, directions: int) -> bool:
    """Whether to repeat a product's graph: NumPy is slow on long arrays with a short last axis."""
    if formula.data or formula.has_loops or directions > _SHORT_AXIS:
        return False
    nodes = graph.walk([formula.cost])
    return cost_model.work(nodes) > _LONG_ARRAY * len(nodes)


def _unrolled(product: Node, direction: Node, directions: Node) -> Node:
    size, count = directions.shape
    columns = [graph.slice_(directions, (range(size), k)) for k in range(count)]
    products = [graph.rewrite([product], {direction: column})[0] for column in columns]
    return graph.concatenate([graph.reshape(each, (size, 1)) for each in products], 1)


def _gradient(value: Node, formula: Formula) -> Node:
    return graph.gradient(value if formula.data else without_factors(value), [formula.x])[0]


def _curvature(formula: Formula, quantity: Quantity, tile: int, direction: Node) -> Node:
    x, cost = formula.x, flat_cost(formula, quantity.gauss_newton)
    if quantity.by_channels:
        return hessian.hessian_times(formula, cost, tile, direction)
    slope = _gradient(formula.summed(cost, [x], tile)[0], formula)
    products = graph.pull_back({slope: direction}, [x])
    return (squares.zero_residuals(products) if quantity.gauss_newton else products)[0]


@lru_cache(maxsize=32)
def by_row(formula: Formula, nodes: tuple[Node, ...], tile: int) -> WholeProgram:
    """A program that gives the per-row `nodes` of a tile of rows, along their last axes."""
    outputs = formula.batched(formula.of_x(nodes), tile)
    inputs, rows = [formula.x, SCALE, *formula.captured], list(formula.tiles(tile).values())
    return WholeProgram(in_one_tile(inputs, rows, outputs), rows, formula.real)


@lru_cache(maxsize=32)
def values(formula: Formula, nodes: tuple[Node, ...]) -> functions.Function:
    """The same for a formula without rows."""
    return functions.interpreted(
        [formula.x, SCALE, *formula.captured], formula.of_x(nodes), formula.real
    )
