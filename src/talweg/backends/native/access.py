"""How a node's loops run, and where in its inputs each iteration reads.

Views are never computed: they only change the index at which the array under them is read.
"""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

from talweg import graph
from talweg.graph import Node, Shape
from talweg.graph.elementwise import Elementwise
from talweg.graph.indexing import last_positions
from talweg.graph.sparse import SparseProduct
from talweg.graph.views import View, Window

# A position along one axis: a sum of terms times whole coefficients. A term is the counter of a
# loop (by its number), ONE, the COLUMN of a sparse entry, or a Lookup.
Position: TypeAlias = dict[Any, int]
ONE, COLUMN = "one", "column"


@dataclass(frozen=True)
class Lookup:
    """The value of a task's operand, clamped to an axis of this length."""

    operand: int
    length: int


@dataclass
class Access:
    """An element of a node that is not a view."""

    node: Node
    index: list[Position]

    @property
    def lookups(self) -> list[Lookup]:
        return [term for position in self.index for term in position if isinstance(term, Lookup)]

    def follows(self, axis: int) -> bool:
        return any(axis in position for position in self.index)

    def is_aligned(self, domain: Shape) -> bool:
        """Whether iteration i of loops over `domain` takes just element i."""
        return squeezed(self.node.shape) == domain and self.index == counters(self.node.shape)


@dataclass
class Task:
    """Loops over `domain` that read `operands` and give the elements `target` of a node."""

    node: Node
    domain: Shape  # no axis has length one
    operands: list[Access]
    target: list[Position]
    reduced: frozenset[int] = frozenset()  # the axes that are summed or searched


def squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def counters(shape: Shape, first: int = 0) -> list[Position]:
    """The index that gives each axis longer than one a loop of its own."""
    numbers = iter(range(first, first + len(shape)))
    return [{} if length == 1 else {next(numbers): 1} for length in shape]


def _combine(*terms: tuple[Position, int]) -> Position:
    position: Position = {}
    for part, factor in terms:
        for term, coefficient in part.items():
            position[term] = position.get(term, 0) + factor * coefficient
    return {term: coefficient for term, coefficient in position.items() if coefficient}


def _repeat(index: list[Position], shape: Shape) -> list[Position]:
    """The index into an array of `shape` that is broadcast to where `index` points."""
    tail = index[len(index) - len(shape) :]
    return [{} if length == 1 else position for position, length in zip(tail, shape, strict=True)]


def _within(index: list[Position], window: Window) -> list[Position]:
    positions = iter(index)
    return [
        _combine(({ONE: 1}, part))
        if isinstance(part, int)
        else _combine(({ONE: 1}, part.start), (next(positions), part.step))
        for part in window
    ]


def _overlapping(index: list[Position], axis: int) -> list[Position]:
    """From the index into sliding windows, that into the array under them."""
    return [*index[:axis], _combine((index[axis], 1), (index[axis + 1], 1)), *index[axis + 2 :]]


def regroups(node: Node) -> bool:
    """Whether `node` is a reshape that needs its input to lie in C order."""
    return node.operation is graph.reshape and squeezed(node.shape) != squeezed(
        node.inputs[0].shape
    )


def access(node: Node, index: list[Position]) -> Access:
    while isinstance(node.operation, View):
        source = node.inputs[0]
        if node.operation is graph.broadcast:
            index = _repeat(index, source.shape)
        elif node.operation is graph.transpose:
            index = [index[node.detail.index(axis)] for axis in range(node.ndim)]
        elif node.operation is graph.slice_:
            index = _within(index, node.detail)
        elif node.operation is graph.windows:
            index = _overlapping(index, node.detail[0])
        elif regroups(node):  # in C order, the last axis can run on through all the elements
            steps = [math.prod(node.shape[axis + 1 :]) for axis in range(node.ndim)]
            index = [{} for _ in source.shape[1:]] + [_combine(*zip(index, steps, strict=True))]
        else:
            long = (at for at, length in zip(index, node.shape, strict=True) if length != 1)
            index = [{} if length == 1 else next(long) for length in source.shape]
        node = source
    return Access(node, index)


def tasks(node: Node) -> list[Task]:
    """The loops that compute `node`. Raises NotImplementedError if there are none."""
    operation, inputs = node.operation, node.inputs
    own, domain = counters(node.shape), squeezed(node.shape)
    if isinstance(operation, Elementwise):
        return [Task(node, domain, [access(x, _repeat(own, x.shape)) for x in inputs], own)]
    if operation in (graph.sum_, graph.max_):
        index = counters(inputs[0].shape)
        target = [at for axis, at in enumerate(index) if axis not in node.detail]
        reduced = frozenset(counter for axis in node.detail for counter in index[axis])
        return [Task(node, squeezed(inputs[0].shape), [access(inputs[0], index)], target, reduced)]
    if operation is graph.contract:
        return [_contraction(node)]
    if operation is graph.assemble:
        return [
            Task(node, squeezed(x.shape), [access(x, index)], _within(index, window))
            for x, window in zip(inputs, node.detail[1], strict=True)
            for index in [counters(x.shape)]
        ]
    if operation is graph.overlap_add:
        index = counters(inputs[0].shape)
        target = _overlapping(index, node.detail)
        return [Task(node, squeezed(inputs[0].shape), [access(inputs[0], index)], target)]
    if operation in (graph.gather, graph.scatter, last_positions):
        array, *indices = inputs
        table, picked = (array, node) if operation is graph.gather else (node, array)
        index, rank = counters(picked.shape), indices[0].ndim
        operands = [access(x, index[:rank]) for x in indices]
        lookups: list[Position] = [{Lookup(k, table.shape[k]): 1} for k in range(len(indices))]
        read, target = (lookups + index[rank:], index)[:: 1 if table is array else -1]
        return [Task(node, squeezed(picked.shape), [*operands, access(array, read)], target)]
    if isinstance(operation, SparseProduct):
        # Loop 0 runs over the rows even if there is one, and the entries have a loop of their own.
        rest = counters(node.shape[1:], first=1)
        by_row: list[Position] = [{0: 1}, *rest]
        by_column: list[Position] = [{COLUMN: 1}, *rest]
        read, target = (by_row, by_column) if operation.transposed else (by_column, by_row)
        domain = (inputs[0].shape[1], *squeezed(node.shape[1:]))
        return [Task(node, domain, [access(inputs[1], read)], target)]
    if operation.is_joint:
        return [Task(node, (), [access(x, counters(x.shape)) for x in inputs], own)]
    raise NotImplementedError(operation.name)


def _contraction(node: Node) -> Task:
    left, right, result, _ = node.detail
    lengths = dict(zip(left + right, node.inputs[0].shape + node.inputs[1].shape, strict=True))
    # An operand that has every axis sets their order, so it can be computed in the same loops.
    whole = [labels for labels in (left, right) if len(labels) == len(lengths)]
    order = whole[0] if whole else "".join(dict.fromkeys(result + left + right))
    a, b, target = ([{order.index(k): 1} for k in labels] for labels in (left, right, result))
    return Task(
        node,
        tuple(lengths[label] for label in order),
        [access(node.inputs[0], a), access(node.inputs[1], b)],
        target,
        frozenset(axis for axis, label in enumerate(order) if label not in result),
    )
