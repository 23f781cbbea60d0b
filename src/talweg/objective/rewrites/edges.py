"""Where a cost's domain may end: the arguments of logs and roots, and comparisons.

Each gives a *clearance*, an expression that changes sign there. The smallest ones at a point become
constraints. Whether the cost really ends where they vanish is for its values to show.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node
from talweg.graph import elementwise as e
from talweg.graph.sparse import is_sparse
from talweg.objective import matrices
from talweg.objective.constraints.functions import Function, Graph
from talweg.objective.cost import Cost
from talweg.objective.programs.formula import Formula
from talweg.objective.programs.sparse_hessian import all_rows
from talweg.objective.traced import TracedCost

_MOST_ENTRIES = 20_000  # in the Jacobian of each clearance; its nearest elements fill them
_MOST_CLEARANCES = 32  # an unrolled loop has one in each turn
_MOST_PARAMETERS = 1000


class Edges(NamedTuple):
    clearances: Function  # positive inside, and about 1 a move of the parameters' own size away
    cost: TracedCost  # the same inside, and continued smoothly outside where that can be done


@lru_cache(maxsize=128)
def _clearances(formula: Formula) -> dict[Node, Node]:
    """By the nodes that they belong to."""
    order = graph.walk([formula.cost])
    moving, found = graph.dependents(order, formula.parameters), dict[Node, Node]()
    for node in (node for node in order if node.inputs and node in moving):
        operation, u = node.operation, node.inputs[0]
        if operation in (e.log, e.sqrt, e.power) and u in moving:
            found[node] = u
        elif operation is e.log1p:
            found[node] = 1.0 + u
        elif operation in (e.arcsin, e.arccos, e.arctanh):
            found[node] = 1.0 - e.square(u)
        elif operation in (e.less, e.less_equal) and u.kind is Kind.REAL:
            found[node] = node.inputs[1] - u
    return found


def edges_near(cost: Cost, x: np.ndarray, sizes: np.ndarray, reach: float) -> Edges | None:
    """None unless a move of `reach` times `sizes` could cross one.

    A clearance counts if it has one sign for all its elements and rows, as a density's support has.
    """
    if not isinstance(cost, TracedCost) or x.size > _MOST_PARAMETERS:
        return None
    if not (found := _clearances(cost.formula)) or any(map(is_sparse, cost.formula.data)):
        return None
    nudge = reach * sizes * np.sin(np.arange(1.0, x.size + 1))
    here, there = (cost.values_of(tuple(found.values()), each) for each in (x, x + nudge))
    candidates = []
    for (node, clearance), values, moved in zip(found.items(), here, there, strict=True):
        holds = values > 0 if node.operation is e.less else values >= 0
        distances = np.nan_to_num(np.abs(values / (moved - values)), nan=np.inf, posinf=np.inf)
        is_one_sided = holds.all() or (node.kind is Kind.BOOL and not holds.any())
        if is_one_sided and (least := distances.min(initial=np.inf)) < np.inf:
            candidates.append((least, node, clearance, bool(holds.all()), distances))
    candidates = sorted(candidates, key=lambda each: each[0])[:_MOST_CLEARANCES]
    if not (candidates and candidates[0][0] < 1):
        return None
    chosen = [
        (
            clearance if holds else -clearance,
            _nearest(distances, max(_MOST_ENTRIES // x.size, 2 * x.size)),
        )
        for _, _, clearance, holds, distances in candidates
    ]
    sides = {node: holds for _, node, _, holds, _ in candidates}
    return Edges(_joined(cost, chosen, x, sizes), cost.variant(_continued(cost.formula, sides)))


def _nearest(distances: np.ndarray, count: int) -> np.ndarray:
    """Their flat positions. What does not move is no edge, and equal rows are one."""
    distinct, places = np.unique(distances, return_index=True)
    return places[distinct < np.inf][:count]


def _continued(formula: Formula, sides: dict[Node, bool]) -> Node:
    """The cost with its comparisons held on their `sides`, and with log|u|, as 0·log u needs."""
    new: dict[Node, Node] = {}
    for node in graph.walk([formula.cost]):
        inputs = [new[each] for each in node.inputs]
        if node in sides and node.kind is Kind.BOOL:
            new[node] = graph.full(node.shape, sides[node], Kind.BOOL)
        elif node in sides and node.operation is e.log:
            new[node] = e.log(e.absolute(inputs[0]))
        else:
            new[node] = node.operation.rebuild(node, inputs) if inputs != [*node.inputs] else node
    return new[formula.cost]


def _joined(
    cost: TracedCost, chosen: list[tuple[Node, np.ndarray]], x: np.ndarray, sizes: np.ndarray
) -> Function:
    formula, nodes, fixed = cost.formula, cost.formula.of_x([n for n, _ in chosen]), cost.captured
    places = [each for _, each in chosen]
    if cost.rows:
        owners = [each // node.size for node, each in chosen]
        rows = np.unique(np.concatenate(owners))
        fixed = fixed | all_rows(cost.subset(rows))
        nodes = [graph.move_axis(node, -1, 0) for node in formula.batched(nodes, len(rows))]
        places = [
            np.searchsorted(rows, owner) * node.size + each % node.size
            for owner, (node, each) in zip(owners, chosen, strict=True)
        ]
    parts = [
        graph.gather(graph.reshape(node, (node.size,)), graph.constant(each))
        for node, each in zip(nodes, places, strict=True)
    ]
    plain = Graph(vector := graph.concatenate(parts), formula.x, fixed)
    terms = matrices.absolute(plain.jacobian(x)) @ sizes
    factors = 1 / np.where(terms > 0, terms, 1)
    return Graph(vector * graph.constant(factors), formula.x, fixed)
