"""Finds the rows in a cost that is written on whole arrays: the inverse of `graph.batch`.

`np.mean((f(w, x) - y)**2) + g(w)` is the sum over M rows of `((f(w, xₘ) - yₘ)**2 + g(w)) / M`.
The rows are the longest axis of the captured arrays that gives such a sum, among the axes that
are longer than the parameters. So no parameter has that length, and any axis that does is theirs.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.data.table import Data
from talweg.graph import Labels, Node, routines
from talweg.graph import elementwise as e
from talweg.objective.cost import Setting
from talweg.trace import Trace

_SHARE = graph.leaf("share of one row")  # 1/M
_MOST_LENGTHS = 8  # each takes a walk to try, and a loop over ragged groups brings one for each


class _Entangled(Exception):
    """The cost is not a sum over this axis."""


class _Split(NamedTuple):
    cost: Node  # of one row
    tables: tuple[Node, ...]  # the whole arrays behind the leaves of `Data`
    numbers: tuple[tuple[Node, Node], ...]  # each captured leaf of `cost`, and what it stands for


def find_rows(setting: Setting, traced: Trace) -> tuple[Setting, Trace] | None:
    """The same cost as a sum over rows of data, or None if it is not one."""
    values, parameters = traced.captured, setting.parameters
    if setting.data or not all(_never(check.bad, values) for check in traced.checks):
        return None
    lengths = {n for node in values for n in node.shape if n > parameters.size}
    for rows in sorted(lengths, reverse=True)[:_MOST_LENGTHS]:
        counters = frozenset(node for node, value in values.items() if _counts(value, rows))
        if split := _split(traced.outputs[0], tuple(parameters.leaves()), rows, counters):
            tables = [
                np.moveaxis(_value(node, values), node.shape.index(rows), 0)
                for node in split.tables
            ]
            data = Data(tuple(map(np.array, tables) if setting.snapshot else tables))
            captured = {leaf: _value(node, values) for leaf, node in split.numbers}
            captured[_SHARE] = np.array(1 / rows)
            return (
                replace(setting, data=data),
                replace(traced, outputs=(split.cost,), captured=captured, checks=()),
            )
    return None


def _never(condition: Node, values: Mapping[Node, np.ndarray]) -> bool:
    """Whether the captured values alone make `condition` false everywhere."""
    leaves = (node for node in graph.walk([condition]) if node.operation is graph.leaf)
    return all(node in values for node in leaves) and not _value(condition, values).any()


def _counts(array: np.ndarray, rows: int) -> bool:
    """Whether `array` holds 0, 1, ..., rows - 1."""
    return (
        array.dtype.kind in "iu"
        and array.size == rows
        and array.flat[-1] == rows - 1
        and np.array_equal(array.ravel(), np.arange(rows))
    )


def _value(node: Node, values: Mapping[Node, np.ndarray]) -> np.ndarray:
    if node in values:
        return values[node]
    needed = {each: values[each] for each in graph.walk([node]) if each in values}
    return np.asarray(evaluate([node], needed)[0])


@lru_cache(maxsize=128)
def _split(
    whole: Node, parameters: tuple[Node, ...], rows: int, counters: frozenset[Node]
) -> _Split | None:
    search = _Search(graph.walk([whole]), parameters, rows, counters)
    try:
        cost = search.terms()[whole]
    except (_Entangled, KeyError):
        return None
    leaves = [n for n in graph.walk([cost]) if n.operation is graph.leaf and n is not _SHARE]
    tables = {node: search.tables[node] for node in leaves if node in search.tables}
    others = [node for node in leaves if node not in tables and node not in parameters]
    names = {n: graph.leaf(("data", k), n.shape, n.kind) for k, n in enumerate(tables)}
    names |= {n: graph.leaf(("captured", k), n.shape, n.kind) for k, n in enumerate(others)}
    numbers = tuple((names[node], search.numbers.get(node, node)) for node in others)
    (cost,) = graph.rewrite([cost], names)
    return _Split(cost, tuple(tables.values()), numbers) if tables else None


class _Search:
    """One walk, inputs first, in which a node is one of three things.

    It has the axis of the rows, and `row` holds it for one row. Or it is linear in sums over that
    axis, and `term` holds what one row adds to it. Or it is the same for all rows.
    """

    def __init__(
        self, order: list[Node], parameters: Sequence[Node], rows: int, counters: frozenset[Node]
    ) -> None:
        self.order, self.rows, self.counters = order, rows, counters
        self.moving = graph.dependents(order, parameters)
        size = sum(node.size for node in parameters)
        long = [n for n in order if n.operation is graph.leaf and max(n.shape, default=0) > size]
        self.observed = graph.dependents(order, long)
        self.row: dict[Node, Node] = {}
        self.term: dict[Node, Node] = {}
        self.tables: dict[Node, Node] = {}  # new leaves, and the nodes whose values they take
        self.numbers: dict[Node, Node] = {}

    def terms(self) -> dict[Node, Node]:
        for node in self.order:
            if node.shape.count(self.rows) > 1:
                raise _Entangled
            if not self.term.keys().isdisjoint(node.inputs):
                self.term[node] = self._linear(node)
            elif self.rows in node.shape:
                self.row[node] = self._row_or_table(node)
            elif node in self.moving and not self.row.keys().isdisjoint(node.inputs):
                self.term[node] = self._summand(node)
        return self.term

    def _without(self, shape: graph.Shape) -> graph.Shape:
        return tuple(length for length in shape if length != self.rows)

    def _shared(self, node: Node) -> Node:
        """A node that all rows share. What is fixed becomes an input, so that the number of rows
        is not part of the machine code."""
        if node in self.moving or not node.inputs:
            return node
        return self._input(node)

    def _input(self, node: Node) -> Node:
        leaf = graph.leaf(("number", node), node.shape, node.kind)
        self.numbers[leaf] = node
        return leaf

    def _row_or_table(self, node: Node) -> Node:
        try:
            return self._row(node)
        except _Entangled:
            if node in self.moving:
                raise
        leaf = graph.leaf(("table", node), self._without(node.shape), node.kind)
        self.tables[leaf] = node
        return leaf

    def _row(self, node: Node) -> Node:
        operation, axis, shape = node.operation, node.shape.index(self.rows), node.shape
        if operation is graph.broadcast or isinstance(operation, e.Elementwise):
            inputs = [self._aligned(each, axis - node.ndim) for each in node.inputs]
            if operation is graph.broadcast:
                return graph.broadcast(inputs[0], self._without(shape))
            return operation.rebuild(node, inputs)
        if operation is graph.gather:
            return self._gathered(node, axis)
        if operation is graph.contract:
            return self._contracted(node)
        if operation is graph.assemble:
            windows = [self._window(window, axis) for window in node.detail[1]]
            return graph.assemble([self.row[x] for x in node.inputs], self._without(shape), windows)
        if not node.inputs or node.inputs[0] not in self.row:
            raise _Entangled
        whole = node.inputs[0]
        x, source = self.row[whole], whole.shape.index(self.rows)
        if operation is graph.reshape:
            if math.prod(whole.shape[:source]) == math.prod(shape[:axis]):
                return graph.reshape(x, self._without(shape))
        elif operation is graph.slice_:
            return graph.slice_(x, self._window(node.detail, source))
        elif operation in (graph.transpose, graph.sum_, graph.max_):
            return operation(x, _renumbered(node.detail, source))
        elif isinstance(operation, routines.Routine):
            own = 1 if operation in (routines.cumsum, *routines.SORTS) else 2
            if source >= own:
                return operation(*[self.row[each] for each in node.inputs])
        raise _Entangled

    def _aligned(self, node: Node, axis: int) -> Node:
        """One row of an operand that broadcasts against rows along the negative `axis`."""
        if node in self.row:
            return self.row[node]
        if node.ndim < -axis:
            return self._shared(node)
        at = node.ndim + axis
        return graph.reshape(self._shared(node), node.shape[:at] + node.shape[at + 1 :])

    def _window(self, window: tuple[Any, ...], axis: int) -> tuple[Any, ...]:
        if window[axis] != range(self.rows):
            raise _Entangled
        return window[:axis] + window[axis + 1 :]

    def _contracted(self, node: Node) -> Node:
        labels, (a, b) = node.detail, node.inputs
        pairs = zip(labels.left + labels.right, a.shape + b.shape, strict=True)
        letters = {label for label, length in pairs if length == self.rows}
        if len(letters) != 1:
            raise _Entangled
        (letter,) = letters
        left, right, result = (own.replace(letter, "") for own in labels[:3])
        a, b = (self.row.get(x) or self._shared(x) for x in (a, b))
        if a is b and left == right == result:
            return e.square(a)
        return graph.contract(a, b, Labels(left, right, result, labels.guarded))

    def _gathered(self, node: Node, axis: int) -> Node:
        table, *indices = node.inputs
        if table not in self.row:
            return graph.gather(self._shared(table), *[self.row[index] for index in indices])
        source, x = table.shape.index(self.rows), self.row[table]
        if source >= len(indices) and axis >= indices[0].ndim:
            return graph.gather(x, *map(self._shared, indices))
        # In `x[np.arange(rows), y]` every row reads itself.
        if source >= len(indices) or not self._is_counter(indices.pop(source)):
            raise _Entangled
        if not indices:
            return graph.broadcast(x, self._without(node.shape))
        return graph.gather(x, *[self.row[index] for index in indices])

    def _is_counter(self, index: Node) -> bool:
        if index not in self.row:
            return False
        while index.operation in (graph.broadcast, graph.reshape):
            index = index.inputs[0]
            if index not in self.row:
                return False
        return index in self.counters or (
            index.operation is graph.constant and _counts(index.detail, self.rows)
        )

    def _summand(self, node: Node) -> Node:
        """What one row adds to a node that the axis of the rows ends in."""
        if node.operation is graph.contract:
            return self._contracted(node)
        whole = node.inputs[0]
        if node.operation is not graph.sum_:
            raise _Entangled
        return graph.sum_(self.row[whole], _renumbered(node.detail, whole.shape.index(self.rows)))

    def _linear(self, node: Node) -> Node:
        """What one row adds to a linear function of sums."""
        operation, inputs = node.operation, node.inputs
        group = node.linear_group(self.term)
        if not group or self.rows in node.shape or not self.row.keys().isdisjoint(inputs):
            raise _Entangled
        if operation is e.divide:
            inverse = 1.0 / inputs[1]
            return self.term[inputs[0]] * (
                inverse if inputs[1] in self.moving else self._input(inverse)
            )
        parts = [self._addend(x) if k in group else self._shared(x) for k, x in enumerate(inputs)]
        return operation.rebuild(node, parts)

    def _addend(self, node: Node) -> Node:
        if node in self.term:
            return self.term[node]
        if node in self.moving and node in self.observed:
            raise _Entangled  # a second set of observations, which are no share of these rows
        return self._shared(node) * _SHARE


def _renumbered(axes: Sequence[int], dropped: int) -> tuple[int, ...]:
    return tuple(axis - (axis > dropped) for axis in axes if axis != dropped)
