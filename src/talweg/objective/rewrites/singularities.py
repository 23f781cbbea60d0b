"""Where a cost's graph can blow up, and where it can go flat by underflow alone."""

import math
from collections.abc import Container
from functools import lru_cache

import numpy as np

from talweg import graph
from talweg.data.sampling import positions
from talweg.graph import Node
from talweg.graph import elementwise as e
from talweg.graph.views import View
from talweg.objective.black_box import CalledCost
from talweg.objective.cost import Cost
from talweg.objective.programs.formula import Formula
from talweg.objective.rewrites.structure import viewed
from talweg.objective.traced import TracedCost
from talweg.objective.verified import VerifiedCost

_ROWS = 32  # whose divisors are watched
_MOST_WATCHED = 100  # parameters of a cost without a graph, each of which may be a divisor
_SATURATING = (e.exp, e.expm1, e.sigmoid, e.softplus, e.tanh, e.erf, e.erfc, e.log_ndtr)
_UNSATURATED = 4.0  # up to this argument, each of those keeps half its digits
_UNDERFLOWED = 36.0  # from this argument, what is left is below the rounding of one
_UNCANCELLED = 0.01  # of the size of a sum's terms


class Divisors:
    """The values in a cost whose zeros may be poles. Without a graph, those are the parameters.

    A sine or cosine may pass two zeros in one step and keep its sign, so its angle is watched.
    """

    def __init__(self, cost: Cost) -> None:
        self._nodes: tuple[Node, ...] = ()
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        self._is_angle: np.ndarray | None = None
        self.exist = cost.setting.parameters.size <= _MOST_WATCHED
        if isinstance(cost, TracedCost):
            nodes, plain = divisors(cost.formula)
            if not (nodes and plain and self.exist):
                self.exist, self._nodes = bool(nodes), tuple(map(_angle, nodes))
                self._periodic = [node.operation in (e.sin, e.cos) for node in nodes]
                many = nodes and cost.rows > 8 * _ROWS
                self._cost = cost.subset(positions(cost.rows, _ROWS)) if many else cost

    def at(self, x: np.ndarray) -> np.ndarray:
        if not self._nodes:
            return x
        if self._last is None or self._last[0] is not x:
            values = self._cost.values_of(self._nodes, x)
            self._last = x, np.concatenate(values, axis=None)
            if any(self._periodic):
                self._is_angle = np.repeat(self._periodic, [each.size for each in values])
        return self._last[1]

    def zeros(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The values at which each divisor first vanishes, on its way between these."""
        if self._is_angle is None:
            return np.zeros(len(before))
        return np.where(self._is_angle, np.pi * (np.floor(before / np.pi) + (after > before)), 0)


def _angle(node: Node) -> Node:
    """That of which `node` is the sine, or else `node` itself."""
    if node.operation is e.cos:
        return node.inputs[0] + math.pi / 2
    return node.inputs[0] if node.operation is e.sin else node


@lru_cache(maxsize=128)
def divisors(formula: Formula) -> tuple[tuple[Node, ...], bool]:
    """The factors of divisors that can change sign, and whether each is just a parameter."""
    order = graph.walk([formula.cost])
    moving = graph.dependents(order, formula.parameters)
    positive, wanted = _positive(order), set[Node]()
    for node in order:
        operation = node.operation
        if node in moving and operation is e.divide:
            wanted.add(node.inputs[1])
        elif node in moving and operation in (e.gammaln, e.polygamma):
            wanted.add(node.inputs[0])
        elif node in moving and operation is e.tan:
            wanted.add(e.cos(node.inputs[0]))
        elif node in moving and operation is e.power and _may_divide(node.inputs[1], moving):
            wanted.add(node.inputs[0])
        elif node in moving and operation in (e.log, e.power) and _is_product(node.inputs[0]):
            wanted.add(node.inputs[0])  # it has the same sign at both ends, but its factors may not
    found = []
    for node in reversed(graph.walk([formula.cost, *wanted])):
        if node in wanted and node not in positive and (node in moving or node.operation is e.cos):
            if _is_product(node) or node.operation is e.sqrt:
                wanted.update(node.inputs)
            else:
                found.append(node)
    return tuple(found), all(viewed(node) in formula.parameters for node in found)


def _positive(order: list[Node]) -> set[Node]:
    """The nodes that can be seen never to be negative."""
    found: set[Node] = set()
    for node in order:
        operation = node.operation
        keeps = operation in (e.add, e.multiply, e.divide, graph.sum_) or isinstance(
            operation, View
        )
        is_so = (
            operation in (e.exp, e.sigmoid, e.softplus, e.cosh) or (graph.uniform(node) or 0) > 0
        )
        if is_so or (keeps and found.issuperset(node.inputs)):
            found.add(node)
    return found


def _may_divide(exponent: Node, moving: Container[Node]) -> bool:
    """Only a whole exponent takes a negative base, and a fitted one is not whole."""
    known = graph.uniform(exponent)
    return exponent not in moving if known is None else known < 0 and known % 1 == 0


def _is_product(node: Node) -> bool:
    return node.operation in (e.multiply, e.divide, e.square, e.absolute, e.negative)


def is_saturated(cost: Cost, x: np.ndarray, other: np.ndarray) -> bool:
    """Whether the cost is the same at two points only because a part of it has underflowed."""
    if isinstance(cost, VerifiedCost) and not (cost.rows or cost.value(x)):
        cost = cost.called()  # a product of many densities underflows although no factor does
    if isinstance(cost, CalledCost):  # NaN in a parameter shows whether the function reads it
        return cost.underflows(x) and math.isnan(cost.value(np.where(x == other, x, np.nan)))
    if not isinstance(cost, TracedCost) or not (folded := _desaturated(cost)):
        return False
    if folded.value(x) == folded.value(other):  # which spares building a gradient
        return False
    here, there = folded.evaluate(x), folded.evaluate(other)
    return abs(here.value - there.value) > 1e3 * np.finfo(cost.setting.dtype).eps * here.magnitude


def leaves_range(cost: Cost, x: np.ndarray, other: np.ndarray) -> bool:
    """Whether an exponential overflows or underflows between `x` and `other`."""
    if not isinstance(cost, TracedCost):
        return False
    nodes = tuple(node for node in graph.walk([cost.formula.cost]) if node.operation is e.exp)
    if cost.rows > _ROWS:
        is_finite = np.concatenate([np.isfinite(each) for each in cost.row_costs(other)])
        rows = positions(cost.rows, _ROWS) if is_finite.all() else np.flatnonzero(~is_finite)
        cost = cost.subset(rows[:_ROWS])
    pairs = (
        zip(cost.values_of(nodes, x), cost.values_of(nodes, other), strict=True) if nodes else ()
    )
    return any((np.isfinite(np.log(here)) & np.isinf(np.log(there))).any() for here, there in pairs)


def hides_slope(cost: Cost, x: np.ndarray, way: np.ndarray) -> bool:
    """Whether the rows that have underflowed at `x` would feel a move this `way`.

    Along a symmetry of the model, the terms of the slope cancel whatever the rows are.
    """
    if not isinstance(cost, TracedCost) or not (folded := _desaturated(cost, _UNDERFLOWED)):
        return False
    if math.isclose(folded.value(x), cost.value(x)):
        return False
    terms = folded.evaluate(x).gradient * way
    return bool(abs(terms.sum()) > _UNCANCELLED * np.abs(terms).sum())


def _desaturated(cost: TracedCost, far: float = _UNSATURATED) -> TracedCost | None:
    """The cost with far arguments of exp, tanh and their like folded back to where they matter.

    Its values mean nothing, but it depends on all that the cost would in exact arithmetic.
    """

    def fold(argument: Node) -> Node:
        size = e.minimum(e.absolute(argument), float(np.finfo(cost.setting.dtype).max))
        # It keeps its slope of one, and still varies where the floats are all whole numbers.
        whole = e.floor(e.maximum(size, far))
        folded = _UNSATURATED - 2 + e.sin(e.log(whole)) + (size - whole)
        return e.select(size > far, e.sign(argument) * folded, argument)

    def rule(node: Node) -> Node:
        if node.operation in _SATURATING:
            return node.operation(fold(node.inputs[0]))
        return e.power(node.inputs[0], fold(node.inputs[1])) if node.operation is e.power else node

    (folded,) = graph.rewrite([cost.formula.cost], rule=rule)
    return None if folded is cost.formula.cost else cost.variant(folded)
