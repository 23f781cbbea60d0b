"""Reads a cost's graph as a sum of terms, whatever the order in which it adds them up.

From the output down, the operations that are linear in what lies below them form the *spine*.
The terms hang from it. In `np.sum(mask * r**2) / n + w @ w` they are the arrays `r**2` and `w**2`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from talweg import graph
from talweg.graph import Kind, Node, Shape
from talweg.graph import elementwise as e
from talweg.results.reading.axes import Axes, parameter_axes, pooled_length
from talweg.results.reading.normal_form import linear_chain, proportional, scaled

Factors = frozenset[tuple[Node, int]]  # fixed numbers that multiply (1) or divide (−1) a term

_NUDGE = 0.0123  # small enough to stay in most domains, and no round number, at which data may lie


def nudged(x: Any) -> Any:
    """Other parameters, at which nothing holds that holds only at the minimum."""
    return _NUDGE + (1 + _NUDGE) * x


class Table(NamedTuple):
    """Of the elements of a squared term, as nodes or as their values."""

    weight: Any  # which is zero under a mask
    factor: Any  # inside the square
    value: Any
    nudged: Any  # the value at other parameters


class Term(NamedTuple):
    """An array whose elements the cost adds up, each with some weight."""

    node: Node
    shape: Shape  # to which `node` is broadcast before that
    factors: Factors
    sums: frozenset[Node]  # that add up its elements
    is_observed: bool  # whether any data enters it
    is_penalty: bool  # a norm of something that is proportional to the parameters
    inner: Axes  # along which the parameters vary, as they do over the outputs of a model

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_square(self) -> bool:
        return self.node.operation is e.square and self.node.shape == self.shape


class Sum:
    """`cost` as a sum of `terms`. `sources` are the nodes that hold data."""

    def __init__(self, cost: Node, parameters: Sequence[Node], sources: Sequence[Node]) -> None:
        self.cost, self._parameters, self._order = cost, parameters, graph.walk([cost])
        self.moving = graph.dependents(self._order, parameters)
        self.observed = graph.dependents(self._order, sources)
        reductions = (node for node in self.observed if _reduces(node) and node.size == 1)
        self._totals = graph.dependents(self._order, reductions)
        self._spine: dict[Node, list[int]] = {}  # and the inputs through which it goes on
        self.is_linear = True  # whether no parameter enters the weights of the terms
        found = self._descend()
        self._inner = parameter_axes(self._order, self.moving, self.observed)
        norms = self._norms()
        # A norm beside other terms of its shape is a piece of them, as in a² − 2ab.
        shapes = {s for (node, s) in found if node not in norms and node in self.observed}
        self.terms = []
        for (node, shape), (factors, sums, parent) in found.items():
            observed = node in self.observed or (parent is not node and parent in self.observed)
            penalty = node in norms and (not observed or (bool(shapes) and shape not in shapes))
            is_added = parent.operation is e.add and node not in self.observed
            penalty |= is_added and node in norms
            axes = self._inner.get(parent, frozenset())
            self.terms.append(Term(node, shape, factors, sums, observed, penalty, axes))

    @property
    def fitted(self) -> list[Term]:
        return [term for term in self.terms if not term.is_penalty]

    @cached_property
    def weights(self) -> dict[Term, Node]:
        """The derivative of the cost by each term."""
        shifts = {term: graph.leaf(("shift", k), term.shape) for k, term in enumerate(self.terms)}
        cost = self.rebuilt(lambda term, node: node + shifts[term])
        zeros = {leaf: graph.full(leaf.shape, 0) for leaf in shifts.values()}
        slopes = graph.rewrite(graph.gradient(cost, list(shifts.values())), zeros)
        return dict(zip(shifts, slopes, strict=True))

    def live(self, term: Term) -> Node:
        """Which of its elements no mask has taken out."""
        live = ~e.equal(self.weights[term], 0) & ~e.equal(self._factor(term), 0)
        below = graph.walk([term.node]) if term.is_square else []
        if not any(_may_mask(node) for node in below if node.size >= term.size):
            return live
        # A mask may lie deeper, or zeros may pad the array. Those stay zero at other parameters.
        return live & ~(e.equal(term.node, 0) & e.equal(self._nudged(term), 0))

    def _nudged(self, term: Term) -> Node:
        moved = {node: nudged(node) for node in self._parameters}
        return graph.rewrite([term.node], moved)[0]

    @property
    def is_trimmed(self) -> bool:
        """Whether the parameters choose the squares that count, as by a cap or by sorting."""
        choices = (t.node for t in self.fitted if t.node.operation in (e.minimum, graph.gather))
        return any(each.operation is e.square for node in choices for each in node.inputs)

    def table(self, term: Term) -> Table:
        """The weight and the factor are one number if they are the same for all elements."""
        weight = e.select(self.live(term), self.weights[term], 0)
        rows = weight, self._factor(term), term.node, self._nudged(term)
        return Table(*(e.cast(_unbroadcast(row), Kind.REAL) for row in rows))

    def quadratic_base(self, node: Node) -> Node | None:
        """What a square or a quadratic form, such as `r @ A @ r`, is taken of."""
        if node.operation is e.square:
            return node.inputs[0]
        if node.operation is not graph.contract or not self.moving.issuperset(node.inputs):
            return None
        left, right = (linear_chain(x, self.moving) for x in node.inputs)
        return next((x for x in left if x in right), None)

    @cached_property
    def has_moments(self) -> bool:
        """Whether the cost squares sums over more observations than it has terms, without data
        of their own to be compared with. Such moments share their noise."""
        ahead = [x for term in self.fitted if (x := self.quadratic_base(term.node)) is not None]
        count = sum(x.size for x in ahead)
        if len(ahead) < len(self.fitted):
            return False
        seen = set()
        while ahead:
            if (node := ahead.pop()) in seen or not node.inputs:
                continue
            seen.add(node)
            if not (group := node.linear_group(self.moving)):
                continue
            if node in self.observed and pooled_length(node, self.moving, self._inner) > count:
                return True
            parts = [node.inputs[k] for k in group]
            if node.operation is graph.assemble or self.moving.issuperset(parts):
                ahead += [part for part in parts if part in self.moving]
        return False

    def _factor(self, term: Term) -> Node:
        """What multiplies the residual inside a square."""
        return (
            scaled(term.node.inputs[0], self.moving)[0] if term.is_square else graph.constant(1.0)
        )

    def rebuilt(self, change: Callable[[Term, Node], Node]) -> Node:
        """The cost with `change(term, its array)` in the place of each term, and nowhere else."""
        new = {
            (term.node, term.shape): change(term, graph.broadcast(term.node, term.shape))
            for term in self.terms
        }
        for node in self._order:
            if node in self._spine:
                inputs = list(node.inputs)
                for k in self._spine[node]:
                    inputs[k] = new[inputs[k], _shape_within(node, inputs[k])]
                new[node, node.shape] = node.operation.rebuild(node, inputs)
        return new[self.cost, ()]

    def _descend(self) -> dict[tuple[Node, Shape], tuple[Factors, frozenset[Node], Node]]:
        """For each term its factors, its sums, and the node whose axes it has."""
        reached: dict[Node, Factors] = {self.cost: frozenset()}
        summed: dict[Node, frozenset[Node]] = {self.cost: frozenset()}
        found = {}
        for node in reversed(self._order):
            if node not in reached:
                continue
            if not (ways := self._ways(node)):
                found[node, node.shape] = reached[node], summed[node], node
                continue
            self._spine[node], factors = ways, reached[node]
            sums = frozenset([node]) if _reduces(node) else summed[node]
            if node.operation in (e.multiply, e.divide):
                others = [x for k, x in enumerate(node.inputs) if k not in ways]
                self.is_linear &= self.moving.isdisjoint(others)
                power = 1 if node.operation is e.multiply else -1
                factors |= {(each, power) for x in others for each in self.numbers_in(x)}
            for each in (node.inputs[k] for k in ways):
                if (shape := _shape_within(node, each)) == each.shape:
                    reached[each] = factors | reached.get(each, factors)
                    summed[each] = sums | summed.get(each, sums)
                else:
                    found[each, shape] = factors, sums, node
        return found

    def _ways(self, node: Node) -> list[int]:
        """The inputs of a node on the spine that are on it too. A term has none."""
        inputs, operation = node.inputs, node.operation
        if node not in self.moving:  # a total of the data alone, as in w * np.sum(x)
            return [0] if node.size == 1 and operation in (e.cast, graph.sum_) else []
        if node.size == 1 and operation in (e.multiply, e.divide):
            totals = [k for k in (0, 1) if inputs[k] in self._totals]
            totals = [k for k in totals if inputs[k] in self.moving] or totals
            if len(totals) == 1 and (operation is e.multiply or totals == [0]):
                return totals
        if not (inputs and node.linear_group(self.moving)):
            return []
        ways = [k for k, each in enumerate(inputs) if each in self.moving]
        if isinstance(operation, e.Elementwise):
            is_sum = any(inputs[k].size == node.size for k in ways)
            return ways if is_sum else []
        if operation is graph.assemble:
            return ways
        return ways if all(inputs[k].size >= node.size for k in ways) else []

    def numbers_in(self, node: Node) -> frozenset[Node]:
        """The fixed numbers that take part in a scalar, outside its sums."""
        found, ahead, seen = set(), [node], set()
        while ahead:
            if (node := ahead.pop()).size == 1 and node not in seen:
                seen.add(node)
                if node not in self.moving:
                    found.add(node)
                ahead += node.inputs
        return frozenset(found)

    def _norms(self) -> set[Node]:
        """Squares, absolute values and norms of what is zero where the parameters are."""
        linear, norms = proportional(self._order, self._parameters), set[Node]()
        for node in self._order:
            if node not in self.moving or node in linear:
                continue
            group = node.linear_group(self.moving)
            parts = [node.inputs[k] for k in group or range(len(node.inputs))]
            parts = [part for part in parts if graph.uniform(part) != 0]
            if linear.issuperset(parts):
                if node.operation in (e.square, e.absolute, graph.contract):
                    norms.add(node)
            elif norms.issuperset(parts) and (group or node.operation is e.sqrt):
                norms.add(node)
        return norms


@lru_cache(maxsize=32)
def sum_of(cost: Node, parameters: tuple[Node, ...], sources: tuple[Node, ...]) -> Sum:
    return Sum(cost, parameters, sources)


def _unbroadcast(node: Node) -> Node:
    is_repeated = node.operation is graph.broadcast and node.inputs[0].size == 1
    return graph.reshape(node.inputs[0], ()) if is_repeated else node


def _reduces(node: Node) -> bool:
    return node.operation in (graph.sum_, graph.contract)


def _may_mask(node: Node) -> bool:
    return node.kind is Kind.BOOL or node.operation is graph.assemble


def _shape_within(parent: Node, node: Node) -> Shape:
    is_repeated = isinstance(parent.operation, e.Elementwise) and node.size < parent.size
    return parent.shape if is_repeated else node.shape
