"""A constrained problem with kinks, as a smooth one in more variables.

Every feasible point of the first is one of the second, with the same cost. So what the check shows
of the second, it shows of the first.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.graph import Node
from talweg.numerics.problem import Point, Problem
from talweg.objective import Cost, Data, Parameters, TracedCost
from talweg.objective.constraints import Constraint, Constraints
from talweg.objective.constraints.functions import Function, Graph, Padded
from talweg.objective.programs.sparse_hessian import all_rows, whole_cost
from talweg.objective.rewrites.epigraphs import Epigraph, epigraph
from talweg.objective.rewrites.padding import padded_cost

_SCALE = graph.leaf("scale of the rows")
_MOST_ELEMENTS = 2_000_000  # of the data, whose rows all become constraints


class _Part(NamedTuple):
    """The cost or a constraint, with its kinks taken out."""

    name: str
    x: Node
    fixed: dict[Node, Any]
    epigraph: Epigraph


class _Extended(Parameters):
    def __init__(self, start: np.ndarray, own: Parameters) -> None:
        self._own = own
        super().__init__(start)

    def name(self, position: int) -> str:
        return self._own.name(position) if position < self._own.size else "a kink"


class Lifting:
    """`problem` has the variables (x, t), and the user's rows before those of the kinks."""

    def __init__(self, whole: Problem, parts: dict[int | None, _Part]) -> None:
        """`parts` are by the constraints' positions, and under None for the cost."""
        assert whole.constraints
        self._whole, size = whole, whole.start.size
        self.has_kinked_rows = any(key is not None for key in parts)
        self._kinks = [
            Graph(_flat([*part.epigraph.kinks.values()]), part.x, part.fixed)
            for part in parts.values()
        ]
        start = self._raised(whole.start)
        parameters = _Extended(start, whole.cost.setting.parameters)
        (both,), extra = parameters.leaves(), len(start) - size
        outputs, rows, done = dict[int | None, Graph](), list[Constraint](), size
        for key, (name, x, fixed, (output, clearances, kinks)) in parts.items():
            pieces = {x: graph.slice_(both, (range(size),))}
            for hole in kinks:
                window = range(done, done := done + hole.size)
                pieces[hole] = graph.reshape(graph.slice_(both, (window,)), hole.shape)
            output, clearances = graph.rewrite([output, clearances], pieces)
            outputs[key], zeros = Graph(output, both, fixed), np.zeros(clearances.size)
            function = Graph(clearances, both, fixed)
            rows.append(Constraint(f"the kinks of {name}", function, zeros, zeros + np.inf))
        own = [
            each._replace(function=outputs.get(k) or Padded(each.function, size, extra))
            for k, each in enumerate(whole.constraints.members)
        ]
        is_split = [
            (k in parts) & _is_range(each) for k, each in enumerate(whole.constraints.members)
        ]
        for k, marks in enumerate(is_split):
            if marks.any():
                kinked = Padded(whole.constraints.members[k].function, size, extra)
                own[k], lower_side = _split(own[k], kinked, marks)
                rows.append(lower_side)
        last = np.concatenate([[], *filter(np.any, is_split)])
        self._upper_sides = np.flatnonzero(np.concatenate(is_split))
        self._lower_sides = np.flatnonzero(last) - len(last)  # counted from the end

        def padded(vector: np.ndarray | None, value: float) -> Any:
            return None if vector is None else np.pad(vector, (0, extra), constant_values=value)

        lower, upper = padded(whole.lower, -np.inf), padded(whole.upper, np.inf)
        setting = whole.cost.setting
        setting = replace(
            setting,
            parameters=parameters,
            l2=padded(setting.l2, 0),
            lower=lower,
            upper=upper,
        )
        cost: Cost
        if None in outputs:
            output, _, fixed = outputs[None].definition
            setting = replace(setting, data=None, scale=1.0)
            cost = TracedCost.of_graph(setting, graph.reshape(output, ()), fixed)
        else:
            cost = padded_cost(whole.cost, setting)
        self.problem = replace(
            whole, cost=cost, start=start, l1=padded(whole.l1, 0), lower=lower, upper=upper
        )
        self.problem.constraints, self.problem.named = Constraints([*own, *rows]), size

    def up(self, point: Point) -> Point:
        y = self._folded(point.multipliers, -1)
        return self.problem.evaluate(self._raised(point.x))._replace(multipliers=y)

    def down(self, point: Point) -> Point:
        """It keeps the multipliers of the kinks, after those of the user's rows."""
        x = point.x[: self._whole.start.size].copy()
        return self._whole.evaluate(x)._replace(multipliers=self._folded(point.multipliers, 1))

    def _folded(self, multipliers: np.ndarray | None, sign: int) -> np.ndarray | None:
        """A row that was split has the sum of its two multipliers. The sign -1 undoes that."""
        if multipliers is not None:
            multipliers = multipliers.copy()
            multipliers[self._upper_sides] += sign * multipliers[self._lower_sides]
        return multipliers

    def _raised(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([x, *[each.values(x) for each in self._kinks]])


def _is_range(constraint: Constraint) -> np.ndarray:
    widths = constraint.upper - constraint.lower
    return (widths > 0) & (widths < np.inf)


def _split(lifted: Constraint, kinked: Function, rows: np.ndarray) -> tuple[Constraint, Constraint]:
    """Two sides apart. A larger t would help to meet the lower, so that keeps its kinks."""
    lower, name = np.where(rows, lifted.lower, -np.inf), f"the lower side of {lifted.name}"
    return (
        lifted._replace(lower=np.where(rows, -np.inf, lifted.lower)),
        Constraint(name, kinked, lower, np.full(len(rows), np.inf)),
    )


class _Known(NamedTuple):
    lifting: Lifting | None


def lifting(problem: Problem) -> Lifting | None:
    """None if it has no kinks that can be taken out."""
    if not (known := problem.recall(_Known)):
        parts = _parts(problem)
        known = problem.keep(_Known(Lifting(problem, parts) if parts else None))
        if known.lifting:
            known.lifting.problem.keep(_Known(None))
    return known.lifting


def _parts(problem: Problem) -> dict[int | None, _Part]:
    assert problem.constraints
    graphs: dict[int | None, tuple[str, Node, Node, dict[Node, Any], np.ndarray]] = {}
    if not problem.is_smooth and (cost := _on_dense_rows(problem.cost)):
        graphs[None] = "the cost", *_cost_graph(cost), np.ones(1)
    for k, (name, function, lower, upper, _) in enumerate(problem.constraints.members):
        if isinstance(function, Graph) and not function.is_linear:
            harm = np.where(lower == upper, np.nan, np.where(upper < np.inf, 1.0, -1.0))
            graphs[k] = name, *function.definition, harm
    return {
        key: _Part(name, x, fixed, found)
        for key, (name, output, x, fixed, harm) in graphs.items()
        if (found := epigraph(output, harm, x, fixed))
    }


def _cost_graph(cost: TracedCost) -> tuple[Node, Node, dict[Node, Any]]:
    fixed = {_SCALE: cost.setting.scale, **cost.captured, **(all_rows(cost) if cost.rows else {})}
    return _flat([_SCALE * whole_cost(cost.formula, False, cost.rows)]), cost.formula.x, fixed


def _on_dense_rows(cost: Cost) -> TracedCost | None:
    """The same on a dense copy of the rows that count, in this process. None if they are many."""
    if not isinstance(cost, TracedCost):
        return None
    if not (data := cost.setting.data):
        return cost
    if sum(math.prod(table.shape) for table in data.tables) > _MOST_ELEMENTS:
        return None
    live = data.take(slice(None) if data.weights is None else np.flatnonzero(data.weights))
    tables = (t if isinstance(t, np.ndarray) else t.toarray().astype(float) for t in live.tables)
    dense = Data(tuple(tables), live.weights)
    leaves = dict(zip(data.leaves(), dense.leaves(), strict=True))
    (node,) = graph.rewrite([cost.formula.cost], leaves)
    return TracedCost.of_graph(replace(cost.setting, data=dense), node, cost.captured)


def _flat(nodes: list[Node]) -> Node:
    return graph.concatenate([graph.reshape(node, (node.size,)) for node in nodes])
