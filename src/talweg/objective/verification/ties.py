"""Finds the rows that lie on a step of the cost, such as a comparison or a floor.

A graph may differ from its function in the last bit of a sum or of a library's result. That is
harmless except at a step, and only a row that ties there, up to rounding, can show it. The four
operations of arithmetic are correctly rounded, so where the function spells them out, they agree.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node, routines
from talweg.graph import elementwise as e
from talweg.graph.sparse import is_sparse
from talweg.graph.views import View

_DOUBLE, _SINGLE = 1e-13, 1e-6  # relative distances that rounding may bridge
_MOST_SOURCES = 8  # beyond which whole rows tell ties apart, so that the graph stays short
_SEVERAL = 16  # ties that stand for the rest, where there are too many to try
_NEAREST = 2  # rows that do not tie: where terms have cancelled, no size says what a tie is
_COMPARISONS = (e.less, e.less_equal, e.equal)
_DIVISIONS = (e.floor_divide, e.remainder)
_STEPS = (*_COMPARISONS, *_DIVISIONS, e.floor, e.rint, e.sign, e.cast)
# These give exact results for exact operands, and those give exact results for any.
_PASSING = (*e.CHOICES, e.absolute, e.negative, e.plus_zero, e.to_single, graph.max_)
_WHOLE = (e.floor, e.rint, e.sign, e.cast)
_ARITHMETIC = (e.add, e.subtract, e.multiply, e.divide)
# The sign of these follows from their operands' signs, and that of those is always the same.
_SIGNED = (e.multiply, e.divide, e.negative, e.absolute, e.square, e.sqrt, e.plus_zero)
_POSITIVE = (e.exp, e.softplus, e.sigmoid)


def margins(held: Sequence[Node], leaves: Sequence[Node], single: bool) -> list[Node]:
    """For each step of a rounded value, a pair: the row's distance beyond a tie, and a number that
    is the same for rows that reach the step alike. `held` are the function's own values."""
    order = graph.walk(held)
    per_row, own = graph.dependents(order, leaves), set(held)
    for node in reversed(order):
        if node in own:
            own.update(_deciding_inputs(node))
    steps = [node for node in order if node in own and node in per_row and _is_step(node)]
    if not steps:
        return []
    sources = _sources(order, per_row, leaves, set() if single else set(held))
    rounded_signs, tolerance = _rounded_signs(sources), _SINGLE if single else _DOUBLE
    key, pairs = functools.cache(_key), []
    for node in steps:
        doubtful = rounded_signs if _tests_sign(node) and not single else sources
        if any(each in doubtful for each in node.inputs):
            margin = _margin(node, tolerance)
            if margin.shape:
                margin = -graph.max_(-e.select(e.isnan(margin), math.inf, margin))
            pairs.append(graph.stack([margin, key(_joined(node, sources, per_row, leaves))]))
    return pairs


def _deciding_inputs(node: Node) -> Sequence[Node]:
    """Inside a rule, a condition mostly chooses between forms of one function, and the order of a
    sort leaves its result alone. But a fixed side, as beyond a density's support, is a jump."""
    if node.operation is e.select:
        fixed = [graph.uniform(side) for side in node.inputs[1:] if not side.inputs]
        return node.inputs if any(each == each for each in fixed) else node.inputs[1:]
    if node.operation is graph.gather and node.inputs[1].operation is routines.argsort:
        return node.inputs[:1]
    return node.inputs


def _tests_sign(step: Node) -> bool:
    compares = step.operation in _COMPARISONS and 0 in map(graph.uniform, step.inputs)
    return compares or step.operation is e.sign


def _rounded_signs(sources: dict[Node, tuple[Node, ...]]) -> set[Node]:
    """Of the rounded values, those whose sign may be."""
    found: set[Node] = set()
    for node in sources:
        if _is_sum(node):
            doubtful = any(each in sources for each in node.inputs)
        elif node.operation in _SIGNED:
            doubtful = not found.isdisjoint(node.inputs)
        else:
            doubtful = node.operation not in _POSITIVE
        if doubtful:
            found.add(node)
    return found


def _is_step(node: Node) -> bool:
    if node.operation in routines.SORTS:
        return node.shape[0] > 1
    if node.operation not in _STEPS or node.inputs[0].kind is not Kind.REAL or not node.size:
        return False
    if node.operation in _COMPARISONS:  # but not a test for NaN or infinity
        a, b = node.inputs
        return a is not b and graph.uniform(b) not in (math.inf, -math.inf)
    return True


def _sources(
    order: Sequence[Node], per_row: set[Node], leaves: Sequence[Node], written: set[Node]
) -> dict[Node, tuple[Node, ...]]:
    """For each value that is rounded, the row's exact values that it is computed from."""
    sources: dict[Node, tuple[Node, ...]] = {}
    for node in order:
        if node.inputs and node.kind is Kind.REAL and node.operation not in _WHOLE:
            passing = node.operation in _PASSING or isinstance(node.operation, View)
            if node in written and node.operation in _ARITHMETIC:  # Python compensates long sums
                passing = not (_is_sum(node) and any(map(_is_sum, node.inputs)))
            if any(map(is_sparse, node.inputs)):
                sources[node] = (node,)
            elif not passing or any(each in sources for each in node.inputs):
                sources[node] = _joined(node, sources, per_row, leaves)
    return sources


def _joined(
    node: Node, sources: dict[Node, tuple[Node, ...]], per_row: set[Node], leaves: Sequence[Node]
) -> tuple[Node, ...]:
    inputs = [each for each in node.inputs if each in per_row]
    found = dict.fromkeys(source for each in inputs for source in sources.get(each, [each]))
    return tuple(found if len(found) <= _MOST_SOURCES else leaves)


def _key(sources: tuple[Node, ...]) -> Node:
    """A sum with incommensurable weights, which for one number is the number itself."""
    total, count = graph.constant(0.0), 0
    for node in sources:
        if not is_sparse(node):
            weights = np.cos(np.arange(count, count := count + node.size)).reshape(node.shape)
            total += graph.sum_(node * graph.constant(weights))
    return total


def _margin(step: Node, tolerance: float) -> Node:
    value, operation = step.inputs[0], step.operation
    if operation in routines.SORTS:
        return _neighbours_margin(step, tolerance)
    if operation is e.equal and _is_maximum_of(step.inputs[1], value):
        return _runner_up_margin(value, step.inputs[1], tolerance)
    if operation in _DIVISIONS:
        value /= step.inputs[1]
    if operation in _COMPARISONS:
        edge = step.inputs[1]
    elif operation is e.sign:
        edge = graph.constant(0.0)
    else:
        edge = e.floor(value) + 0.5 if operation is e.rint else e.rint(value)
    # Rounding is in proportion to the terms of a sum. Otherwise a tie has the size of its edge.
    terms = [term for each in (value, edge) if _is_sum(each) for term in each.inputs] or [edge]
    return e.absolute(value - edge) - tolerance * sum(map(e.absolute, terms))


def _neighbours_margin(order: Node, tolerance: float) -> Node:
    others = map(graph.constant, np.indices(order.shape, sparse=True)[1:])
    ordered, (first, *rest) = graph.gather(order.inputs[0], order, *others), map(range, order.shape)
    low, high = (graph.slice_(ordered, (span, *rest)) for span in (first[:-1], first[1:]))
    return high - low - tolerance * e.absolute(high)


def _is_maximum_of(edge: Node, value: Node) -> bool:
    edge = edge.inputs[0] if edge.operation is graph.reshape else edge
    return edge.operation is graph.max_ and edge.inputs[0] is value


def _runner_up_margin(value: Node, largest: Node, tolerance: float) -> Node:
    """In `argmax` one element always equals the maximum. It takes another to make a tie."""
    gaps = largest - value - tolerance * e.absolute(largest)
    tied = graph.sum_(gaps <= 0) > largest.size
    return e.select(tied, 0.0, e.select(gaps > 0, gaps, math.inf))


def _is_sum(node: Node) -> bool:
    return node.operation in (e.add, e.subtract)


class Ties:
    """From the values of one of `margins`: a row for each distinct tie, and the nearest others."""

    done = False

    def __init__(self, most: int) -> None:
        self._most = most
        self._tied: dict[float, int] = {}
        self._nearest: dict[float, int] = {}

    def see(self, values: np.ndarray, start: int, rows: np.ndarray | None) -> None:
        def row(place: np.intp) -> int:
            return start + int(place if rows is None else rows[place])

        distances, keys = values.T
        if (tied := np.flatnonzero(distances <= 0)).size:
            keys = keys[tied]
            for key in self._few(np.unique(keys)):
                if key not in self._tied:
                    self._tied[key] = row(tied[(keys == key).argmax()])
        bound = sorted([*self._nearest, *[math.inf] * _NEAREST])[_NEAREST - 1]
        near = np.flatnonzero((distances > 0) & (distances < bound))
        distances = distances[near]
        for _ in range(min(_NEAREST, near.size)):
            if (distance := distances[place := distances.argmin()]) < math.inf:
                self._nearest[distance] = row(near[place])
                distances[distances == distance] = math.inf

    def _few(self, keys: np.ndarray) -> list[float]:
        """Both ends are kept: that is where a value that saturates begins to."""
        if len(keys) > self._most:
            count = min(_SEVERAL, self._most)
            keys = keys[np.arange(count) * (len(keys) - 1) // (count - 1)]
        return keys.tolist()

    def rows(self) -> list[int]:
        tied = [self._tied[key] for key in self._few(np.sort([*self._tied]))] if self._tied else []
        return tied + [self._nearest[each] for each in sorted(self._nearest)[:_NEAREST]]
