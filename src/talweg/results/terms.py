"""Reads a cost's graph as a sum of terms, whatever the order in which it adds them up.

From the output down, the operations that are linear in what lies below them form the *spine*.
The terms hang from it. In `np.sum(mask * r**2) / n + w @ w` they are the arrays `r**2` and `w**2`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from talweg import graph
from talweg.graph import Kind, Node, Shape
from talweg.graph import elementwise as e

Axes = frozenset[int]
Factors = frozenset[tuple[Node, int]]  # fixed numbers that multiply (1) or divide (−1) a term

_BRANCH, _GAP = "estimate in a branch", "estimate in a test for NaN"
_NUDGE = 0.0123


class Term(NamedTuple):
    """An array whose elements the cost adds up, each with some weight."""

    node: Node
    shape: Shape  # to which `node` is broadcast before that
    factors: Factors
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
        self._observed = graph.dependents(self._order, sources)
        reductions = (node for node in self._observed if _reduces(node) and node.size == 1)
        self._totals = graph.dependents(self._order, reductions)
        self._spine: dict[Node, list[int]] = {}  # and the inputs through which it goes on
        self.is_linear = True  # whether no parameter enters the weights of the terms
        found = self._descend()
        inner = _parameter_axes(self._order, self.moving, self._observed)
        norms = self._norms(parameters)
        # A norm beside other terms of its shape is a piece of them, as in a² − 2ab.
        shapes = {s for (node, s) in found if node not in norms and node in self._observed}
        self.terms = []
        for (node, shape), (factors, parent) in found.items():
            observed = node in self._observed or (parent is not node and parent in self._observed)
            penalty = node in norms and (not observed or (bool(shapes) and shape not in shapes))
            is_added = parent.operation is e.add and node not in self._observed
            penalty |= is_added and node in norms
            axes = inner.get(parent, frozenset())
            self.terms.append(Term(node, shape, factors, observed, penalty, axes))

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
        return live & ~(e.equal(term.node, 0) & self._stays(term))

    def _stays(self, term: Term) -> Node:
        """Which of its elements are the same at other parameters."""
        moved = {node: _NUDGE + (1 + _NUDGE) * node for node in self._parameters}
        return e.equal(term.node, *graph.rewrite([term.node], moved))

    @cached_property
    def inert_tally(self) -> Node:
        """The first two columns of `tally`, for the elements that no parameter moves."""
        rows = (self._sums(term, self.live(term) & self._stays(term)) for term in self.fitted)
        return graph.stack([*map(graph.stack, rows)])

    def _sums(self, term: Term, which: Node) -> list[Node]:
        parts = which, e.select(which, self.weights[term] * term.node, 0)
        return [graph.sum_(e.cast(part, Kind.REAL)) for part in parts]

    @property
    def is_trimmed(self) -> bool:
        """Whether the parameters choose the squares that count, as by a cap or by sorting."""
        choices = (t.node for t in self.fitted if t.node.operation in (e.minimum, graph.gather))
        return any(each.operation is e.square for node in choices for each in node.inputs)

    @cached_property
    def tally(self) -> Node:
        """A row for each fitted term. Of its live elements: the count, the weighted sum, how many
        have a factor other than ±1 inside a square, the largest weight, and minus the least."""
        rows = []
        for term in self.fitted:
            live, weight = self.live(term), self.weights[term]
            is_scaled = live & ~e.equal(e.absolute(self._factor(term)), 1)
            sums = [*self._sums(term, live), graph.sum_(e.cast(is_scaled, Kind.REAL))]
            ends = [graph.max_(e.select(live, side, -math.inf)) for side in (weight, -weight)]
            rows.append(graph.stack([*sums, *ends]))
        return graph.stack(rows)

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

    def _descend(self) -> dict[tuple[Node, Shape], tuple[Factors, Node]]:
        """For each term its factors, and the node whose axes it has."""
        reached: dict[Node, Factors] = {self.cost: frozenset()}
        found = {}
        for node in reversed(self._order):
            if node not in reached:
                continue
            if not (ways := self._ways(node)):
                found[node, node.shape] = reached[node], node
                continue
            self._spine[node], factors = ways, reached[node]
            if node.operation in (e.multiply, e.divide):
                others = [x for k, x in enumerate(node.inputs) if k not in ways]
                self.is_linear &= self.moving.isdisjoint(others)
                power = 1 if node.operation is e.multiply else -1
                factors |= {(each, power) for x in others for each in self.numbers_in(x)}
            for each in (node.inputs[k] for k in ways):
                if (shape := _shape_within(node, each)) == each.shape:
                    reached[each] = factors | reached.get(each, factors)
                else:
                    found[each, shape] = factors, node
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

    def _norms(self, parameters: Sequence[Node]) -> set[Node]:
        """Squares, absolute values and norms of what is zero where the parameters are."""
        linear, norms = set(parameters), set()
        for node in self._order:
            if node not in self.moving or not node.inputs:
                continue
            group = node.linear_group(self.moving)
            parts = [node.inputs[k] for k in group or range(len(node.inputs))]
            parts = [part for part in parts if graph.uniform(part) != 0]
            if linear.issuperset(parts):
                if group:
                    linear.add(node)
                elif node.operation in (e.square, e.absolute, graph.contract):
                    norms.add(node)
            elif norms.issuperset(parts) and (group or node.operation is e.sqrt):
                norms.add(node)
        return norms


@lru_cache(maxsize=32)
def sum_of(cost: Node, parameters: tuple[Node, ...], sources: tuple[Node, ...]) -> Sum:
    return Sum(cost, parameters, sources)


def _reduces(node: Node) -> bool:
    return node.operation in (graph.sum_, graph.contract)


def _may_mask(node: Node) -> bool:
    return node.kind is Kind.BOOL or node.operation is graph.assemble


def _shape_within(parent: Node, node: Node) -> Shape:
    is_repeated = isinstance(parent.operation, e.Elementwise) and node.size < parent.size
    return parent.shape if is_repeated else node.shape


def _parameter_axes(
    order: Sequence[Node], moving: Container[Node], observed: Container[Node]
) -> dict[Node, Axes]:
    """The axes of each node that descend from an axis of the parameters."""
    axes: dict[Node, Axes] = {}
    for node in order:
        if node not in moving:
            continue
        if node in observed or node.operation is graph.broadcast:
            found = {
                new
                for k, each in enumerate(node.inputs)
                for old, new in _kept_axes(node, k).items()
                if old in axes.get(each, ())
            }
        else:
            found = set(range(node.ndim))
        axes[node] = frozenset(axis for axis in found if node.shape[axis] > 1)
    return axes


def _kept_axes(node: Node, position: int) -> dict[int, int]:
    """Where the axes of one input are in `node`. Nothing is known of other operations."""
    operation, x = node.operation, node.inputs[position]
    old = list(range(x.ndim))
    if isinstance(operation, e.Elementwise) or operation is graph.broadcast:
        return {axis: axis + node.ndim - x.ndim for axis in old}
    if operation is graph.gather and position == 0:
        return {axis: axis + node.ndim - x.ndim for axis in old[len(node.inputs) - 1 :]}
    if operation is graph.contract:
        own, result = node.detail[position], node.detail.result
        return {axis: result.index(label) for axis, label in enumerate(own) if label in result}
    if operation is graph.reshape:
        places = {(math.prod(node.shape[:k]), n): k for k, n in enumerate(node.shape)}
        keys = {axis: (math.prod(x.shape[:axis]), x.shape[axis]) for axis in old}
        return {axis: places[key] for axis, key in keys.items() if key in places}
    if operation is graph.assemble:
        window = node.detail[1][position]
        return dict(enumerate(k for k, part in enumerate(window) if isinstance(part, range)))
    if operation is graph.transpose:
        kept = node.detail
    elif operation is graph.slice_:
        kept = [axis for axis in old if isinstance(node.detail[axis], range)]
    elif operation in (graph.sum_, graph.max_):
        kept = [axis for axis in old if axis not in node.detail]
    else:
        kept = []
    return {axis: place for place, axis in enumerate(kept)}


def scaled(node: Node, moving: Container[Node]) -> tuple[Node, Node]:
    """`node` as a fixed factor, which may be a mask, times the rest."""
    factor = graph.constant(1.0)
    while isinstance(node.operation, e.Elementwise) and (group := node.linear_group(moving)):
        parts = [k for k in group if graph.uniform(node.inputs[k]) != 0]
        if len(parts) > 1 or node.inputs[parts[0]].shape != node.shape:
            break
        inputs = [factor if k in parts else each for k, each in enumerate(node.inputs)]
        factor, node = node.operation.rebuild(node, inputs), node.inputs[parts[0]]
    return factor, node


@lru_cache(maxsize=32)
def with_plain_squares(cost: Node, parameters: tuple[Node, ...]) -> Node:
    """The same cost, in which products such as `r @ r` and `weight * r * r` hold a square."""
    moving = set(parameters)

    def rule(node: Node) -> Node:
        if moving.isdisjoint(node.inputs):
            return node
        is_dot = node.operation is graph.contract and node.detail.left == node.detail.right
        is_product = is_dot or node.operation is e.multiply
        if is_product and moving.issuperset(node.inputs):
            (a, left), (b, right) = (scaled(each, moving) for each in node.inputs)
            if left is right:
                product = a * b * e.square(left)
                node = _summed(product, node.detail) if is_dot else product
                moving.update(graph.dependents(graph.walk([node], stop=[left]), [left]))
        moving.add(node)
        return node

    return graph.rewrite([cost], rule=rule)[0]


def _summed(x: Node, labels: graph.Labels) -> Node:
    kept = [label for label in labels.left if label in labels.result]
    total = graph.sum_(x, tuple(k for k, label in enumerate(labels.left) if label not in kept))
    return graph.transpose(total, tuple(map(kept.index, labels.result)))


@lru_cache(maxsize=32)
def settled(cost: Node, parameters: tuple[Node, ...], has_rows: bool) -> tuple[Node, list[Node]]:
    """The cost with its guards decided by two further sets of parameters, and their leaves.

    A guard is a test for NaN, or a branch that the whole cost takes. Near a minimum it is fixed.
    """
    order = graph.walk([cost])
    moving = graph.dependents(order, parameters)
    tests = [node for node in order if node in moving and node.kind is Kind.BOOL]
    branches = [node for node in tests if node.size == 1 and not has_rows]
    decided, leaves = dict[Node, Node](), list[Node]()
    for guards, role in ((branches, _BRANCH), ([*filter(_tests_for_nan, tests)], _GAP)):
        estimates = _estimates(parameters, role)
        decided |= dict(zip(guards, graph.rewrite(guards, estimates), strict=True))
        leaves += estimates.values()
    return graph.rewrite([cost], decided)[0], leaves


def unsettled(cost: Node, parameters: tuple[Node, ...]) -> Node:
    """A `settled` cost that takes its branches again. Its gaps stay where they are."""
    estimates = _estimates(parameters, _BRANCH)
    return graph.rewrite([cost], {leaf: node for node, leaf in estimates.items()})[0]


def _estimates(parameters: tuple[Node, ...], role: str) -> dict[Node, Node]:
    return {node: graph.leaf((role, k), node.shape) for k, node in enumerate(parameters)}


def is_estimate(node: Node) -> bool:
    return isinstance(node.detail, tuple) and node.detail[0] in (_BRANCH, _GAP)


def _tests_for_nan(node: Node) -> bool:
    if node.operation is e.equal and node.inputs[0] is node.inputs[1]:
        return True
    return any(abs(graph.uniform(each) or 0) == math.inf for each in node.inputs)


def innermost(cost: Node, parameters: Sequence[Node]) -> tuple[Node, list[Node]]:
    """The sum inside a cost such as `np.sqrt(np.mean(r**2))`, and the functions around it."""
    moving = graph.dependents(graph.walk([cost]), parameters)
    node, around = cost, list[Node]()
    while isinstance(node.operation, e.Elementwise):
        if len(below := moving.intersection(node.inputs)) > 1:
            break
        if node.operation in (e.sqrt, e.log, e.exp):
            around.append(node)
        elif not node.linear_group(moving):
            break
        (node,) = below
    return (around[-1].inputs[0] if around else cost), around
