"""Rounds off a cost's kinks, each over a width that is an input of the graph.

|u| becomes √(u² + width²), and a maximum or a minimum follows from that. The rounded cost has
curvature at every kink, and tends to the true one as the widths tend to zero.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from talweg import graph
from talweg.data.sampling import positions
from talweg.graph import Kind, Node
from talweg.graph import elementwise as e
from talweg.graph.loops import Body, Output
from talweg.objective.cost import Cost
from talweg.objective.rewrites.structure import is_norm
from talweg.objective.traced import TracedCost

_ROWS = 200  # that are looked at, for the scale of a kink and to recognise a branch as one


class Kinks:
    """The kinks of `cost` that move with the parameters. It is false if there are none."""

    def __init__(self, cost: Cost) -> None:
        self._widths: list[Node] = []
        self._distances: list[Node] = []  # from each kink, in the true cost
        if not isinstance(cost, TracedCost):
            return
        self._cost = self._sample = cost
        if cost.rows > _ROWS:
            self._sample = cost.subset(positions(cost.rows, _ROWS))
        (true,) = graph.rewrite([cost.formula.cost], rule=self._lift_steps())
        # A kink that only a `floor` reads bends nothing, like that of a softmax's shift.
        order = graph.walk([true], stop={x for x in graph.walk([true]) if x.operation is e.floor})
        moving = self._moving = graph.dependents(order, cost.formula.parameters)
        self._sides = self._recognise([node for node in order if node in moving])
        self._loops: dict[Any, tuple[Body, list[Node], dict[Node, Node]]] = {}
        self._outside: Callable[[Node], Node] = lambda node: node  # a body's node, in all turns
        self._rounded = self._rounded_nodes(order).get(true, true)

    def _rounded_nodes(self, order: list[Node]) -> dict[Node, Node]:
        new: dict[Node, Node] = {}
        for node in order:
            if node in self._moving and node.inputs:
                new[node] = self._round(node, [new.get(each, each) for each in node.inputs])
        return new

    def _round_loop(self, node: Node, inputs: list[Node]) -> Node:
        """The widths of the kinks in a scan's body become further invariants of it."""
        body, value, final = node.detail
        if (key := (body, node.inputs)) not in self._loops:
            moving, outside, count = self._moving, self._outside, len(self._widths)
            given = [x for x, y in zip(body.leaves, node.inputs, strict=True) if y in moving]
            order = graph.walk(body.updates)
            self._moving = graph.dependents(order, [*body.state, *given])
            self._outside = lambda inner: outside(Output(body, inner).of(node.inputs))
            new, widths = self._rounded_nodes(order), self._widths[count:]
            self._moving, self._outside = moving, outside
            updates = tuple(new.get(each, each) for each in body.updates)
            rounded = body._replace(invariants=(*body.invariants, *widths), updates=updates)
            self._loops[key] = rounded, widths, new
        rounded, widths, new = self._loops[key]
        return Output(rounded, graph.rewrite([value], new)[0], final).of([*inputs, *widths])

    def __bool__(self) -> bool:
        return bool(self._widths)

    def at(self, widths: np.ndarray) -> Cost:
        """The rounded cost. One program serves all widths."""
        return self._cost.variant(self._rounded, dict(zip(self._widths, widths, strict=True)))

    def distances(self, x: np.ndarray) -> np.ndarray:
        """How far each kink's argument typically is from the kink."""
        found = self._sample.values_of(tuple(self._distances), x)
        sizes = [np.abs(each[np.isfinite(each) & (each != 0)]) for each in found]
        return np.array([np.median(size) if size.size else 0.0 for size in sizes])

    def remoteness(self, x: np.ndarray, widths: np.ndarray) -> np.ndarray | None:
        """For each row, how many widths lie between it and its nearest kink, if rows have any."""
        cost = self._cost
        own = graph.dependents(graph.walk(self._distances), cost.formula.data)
        nodes = [
            -graph.max_(-e.absolute(distance)) / width
            for distance, width in zip(self._distances, self._widths, strict=True)
            if distance in own
        ]
        if not nodes:
            return None
        scaled = cost.variant(cost.formula.cost, dict(zip(self._widths, widths, strict=True)))
        return np.concatenate([np.fmin.reduce(each) for each in scaled.by_row(x, nodes)])

    def _width(self, distance: Node) -> Node:
        self._distances.append(self._outside(distance))
        self._widths.append(graph.leaf(("width", len(self._widths))))
        return self._widths[-1]

    def _round(self, node: Node, inputs: list[Node]) -> Node:
        operation, old = node.operation, node.inputs
        if operation.is_joint and not node.detail.body.by_tangents:
            return self._round_loop(node, inputs)
        same = operation.rebuild(node, inputs)
        if node.kind is not Kind.REAL:
            return same
        if operation is e.absolute:
            return e.sqrt(e.square(inputs[0]) + e.square(self._width(old[0])))
        if operation is e.hypot:
            return e.hypot(same, self._width(node))
        if is_norm(node, self._moving):
            return e.sqrt(inputs[0] + e.square(self._width(node)))
        if operation in (e.maximum, e.minimum):
            side = 1 if operation is e.maximum else -1
            return _extreme(inputs[0], inputs[1], side, self._width(old[0] - old[1]))
        if side := self._sides.get(node, 0):
            (condition, yes, no), width = inputs, self._width(old[1] - old[2])
            agrees = e.equal(condition, side * (yes - no) > 0) | e.equal(yes, no)
            return e.select(agrees, _extreme(yes, no, side, width), same)
        if operation is graph.max_:
            kept = tuple(1 if axis in node.detail else n for axis, n in enumerate(old[0].shape))
            width = self._width(old[0] - graph.reshape(node, kept))
            terms = e.exp((inputs[0] - graph.reshape(same, kept)) / width)
            return same + width * e.log(graph.sum_(terms, node.detail))
        return same

    def _lift_steps(self) -> Callable[[Node], Node]:
        """A rule that turns `r * (tau - (r < 0))` into a choice of `r·tau` or `r·(tau − 1)`."""
        moving = set(self._cost.formula.parameters)

        def is_step(node: Node) -> bool:
            return node.operation is e.select and [each in moving for each in node.inputs] == [
                1,
                0,
                0,
            ]

        def rule(node: Node) -> Node:
            if moving.isdisjoint(node.inputs):
                return node
            if node.operation is e.cast and node.inputs[0].kind is Kind.BOOL:
                node = e.select(node.inputs[0], *[graph.constant(k, node.kind) for k in (1, 0)])
            elif node.operation is e.sign:
                node = e.select(rule(node.inputs[0] > 0), 1.0, -1.0)
            elif (step := next(filter(is_step, node.inputs), None)) and _spreads(node):
                sides = [
                    node.operation.rebuild(node, [side if x is step else x for x in node.inputs])
                    for side in step.inputs[1:]
                ]
                moving.update(side for side in sides if not moving.isdisjoint(side.inputs))
                node = e.select(step.inputs[0], *sides)
            moving.add(node)
            return node

        return rule

    def _recognise(self, nodes: list[Node]) -> dict[Node, int]:
        """The branches that are a maximum (1) or a minimum (−1) of their two sides.

        `where(u > 0, a, b)` is one if a − b is a fixed multiple of u. That is tried at two points.
        """
        branches, parts = [], []
        for node in nodes:
            if (
                node.operation is e.select
                and node.kind is Kind.REAL
                and node.inputs[0] in self._moving
            ):
                (condition, yes, no), sign = node.inputs, 1.0
                if condition.operation is e.logical_not:
                    condition, sign = condition.inputs[0], -1.0
                if condition.operation in (e.less, e.less_equal):
                    branches.append(node)
                    margin = sign * (condition.inputs[1] - condition.inputs[0])
                    parts.append((yes - no) / e.cast(margin, Kind.REAL))
        if not branches:
            return {}
        start = self._cost.setting.parameters.start
        shifts = np.random.default_rng(0).uniform(0.1, 0.9, (2, len(start)))
        points = np.where(start == 0, shifts, start * shifts)
        with np.errstate(all="ignore"):
            tried = [self._sample.values_of(tuple(parts), x) for x in points]
        sides = {}
        for node, first, second in zip(branches, *tried, strict=True):
            known = np.isfinite(first) & np.isfinite(second)
            first, second = first[known], second[known]
            if np.allclose(first, second, 1e-3, 0) and len(signs := set(np.sign(first)) - {0}) == 1:
                sides[node] = int(signs.pop())
        return sides


def _spreads(node: Node) -> bool:
    """Whether `node` can be applied to each side of a choice, instead of to its outcome."""
    return isinstance(node.operation, e.Elementwise) and node.operation is not e.select


def _extreme(a: Node, b: Node, side: int, width: Node) -> Node:
    """(a + b ± √((a − b)² + width²)) / 2, written so that nothing cancels or meets an infinity."""
    difference = side * (a - b)
    wins = difference > 0
    distance, square = e.select(wins, difference, -difference), e.square(width)
    return e.select(wins, a, b) + 0.5 * side * square / (
        e.sqrt(e.square(distance) + square) + distance
    )
