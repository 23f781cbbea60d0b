"""A traced cost as its user wrote it, read as a sum of terms, with their values at the minimum."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.graph import Kind, Node, Shape
from talweg.objective import TracedCost
from talweg.objective.verified import VerifiedCost
from talweg.results.reading import normal_form
from talweg.results.reading.priors import with_priors_apart
from talweg.results.reading.terms import sum_of


class Written:
    """`cost` has the same minimum `x` as the given one. It lacks the guards, and if it `is_whole`,
    with no `l1` or `l2` beside it, any root or logarithm `around` the sum."""

    def __init__(self, cost: TracedCost, x: np.ndarray, has_rows: bool, is_whole: bool) -> None:
        self.x, self.has_rows, self.around = x, has_rows, list[Node]()
        self.outer_slope = 1.0  # of the given cost by this one
        if isinstance(cost, VerifiedCost) and cost.rows and not has_rows:
            setting, traced = cost._as_called, cost._traced  # before the compiler found rows in it
            values = {
                node: np.asarray(value, node.kind.dtype(setting.dtype))[()]
                for node, value in traced.captured.items()
            }
            cost = TracedCost(setting, replace(traced, checks=()), values)
        parameters = cost.formula.parameters
        (node,) = graph.rewrite([cost.formula.cost], _copies(cost.captured))
        node, leaves = normal_form.settled(node, parameters, has_rows)
        arrays = cost.setting.parameters.split(x)
        estimates = dict(zip(leaves, [*arrays, *arrays], strict=True))
        node = normal_form.with_plain_squares(node, parameters)
        node = normal_form.with_products_apart(node, parameters)
        node = with_priors_apart(node, parameters)
        inner, around = normal_form.innermost(node, parameters)
        if around and is_whole and not has_rows:
            known = cost.captured | estimates | dict(zip(parameters, arrays, strict=True))
            if (slope := evaluate(graph.gradient(node, [inner]), known)[0]) > 0:
                self.outer_slope, self.around, node = float(slope), around, inner
        self.cost = cost.variant(node, estimates)
        formula = self.cost.formula
        self.sources = formula.data or tuple(
            each
            for each in graph.walk([formula.cost])
            if not each.inputs and each.size > 1
            if each not in parameters and not normal_form.is_estimate(each)
        )
        self.sum = sum_of(formula.cost, parameters, self.sources)
        self.terms = self.sum.fitted

    @property
    def stored(self) -> int:
        """The count of numbers in its data."""
        return sum(node.size for node in self.sources)

    def values(self, nodes: Sequence[Node]) -> list[np.ndarray]:
        return self.cost.values_of(tuple(nodes), self.x) if nodes else []

    def pieces(
        self,
        nodes: Sequence[Node],
        x: np.ndarray | None = None,
        given: Mapping[Node, np.ndarray] | None = None,
    ) -> Iterator[list[np.ndarray]]:
        """Their values for some rows at a time. Without data there is one row.

        They are those at the minimum or at `x`, with the `given` values of further leaves.
        """
        cost = self.cost.variant(self.cost.formula.cost, given) if given else self.cost
        x = self.x if x is None else x
        if self.has_rows:
            return cost.by_row(x, nodes)
        return iter([[each[None] for each in cost.values_of(tuple(nodes), x)]])

    def first(self, node: Node) -> np.ndarray:
        """Its value in the first row."""
        return next(self.pieces([node]))[0][0]

    def shared(self, nodes: Iterable[Node]) -> list[Node]:
        """Those that are the same in all rows."""
        per_row = graph.dependents(graph.walk(nodes := list(nodes)), self.cost.formula.data)
        return [node for node in nodes if node not in per_row]

    def among(self, nodes: Iterable[Node], numbers: Sequence[float]) -> bool:
        """Whether one of the fixed `nodes` is the size of one of the `numbers`."""
        found = evaluate(self.shared(nodes), self.cost.captured)
        return any(np.isclose(abs(each), numbers, 1e-6, 0).any() for each in found)


def _copies(captured: Mapping[Node, np.ndarray]) -> dict[Node, Node]:
    """For each array that equals an earlier one, that one. A cost that says `y[used]` or `y / s`
    twice has computed it twice."""
    alike: dict[tuple[Shape, Kind, bytes], list[Node]] = {}
    found = {}
    for node, array in captured.items():
        if node.size > 1:
            earlier = alike.setdefault((node.shape, node.kind, array.flat[:64].tobytes()), [])
            if same := [x for x in earlier if np.array_equal(captured[x], array, equal_nan=True)]:
                found[node] = same[0]
            else:
                earlier.append(node)
    return found
