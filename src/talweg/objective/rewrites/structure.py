"""What a cost's graph shows about it: its degree, its work, and an l1 term inside it."""

import math
from functools import lru_cache

import numpy as np

from talweg import graph
from talweg.backends import cost_model
from talweg.backends.interpreter import evaluate
from talweg.graph import elementwise as e
from talweg.graph.sparse import is_sparse
from talweg.graph.views import View
from talweg.objective.cost import Cost
from talweg.objective.programs.formula import Formula
from talweg.objective.traced import TracedCost

_KINKS = (e.absolute, e.maximum, e.minimum, graph.max_)
_STEPS = (e.less, e.less_equal, e.equal, e.sign)


def is_quadratic(cost: Cost) -> bool:
    """Whether the Hessian is the same everywhere."""
    degree, pieces = _shape(cost.formula) if isinstance(cost, TracedCost) else (math.inf, False)
    return degree <= 2 and not pieces


def is_piecewise_linear(cost: Cost) -> bool:
    degree, pieces = _shape(cost.formula) if isinstance(cost, TracedCost) else (math.inf, False)
    return degree <= 1 and pieces


@lru_cache(maxsize=128)
def _shape(formula: Formula) -> tuple[float, bool]:
    """The cost's degree as a polynomial in the parameters, and whether it is one only in pieces."""
    degrees: dict[graph.Node, float] = dict.fromkeys(formula.parameters, 1)
    pieces = False
    for node in graph.walk([formula.cost]):
        if node in degrees or degrees.keys().isdisjoint(node.inputs):
            continue
        operation, inputs = node.operation, [degrees.get(each, 0) for each in node.inputs]
        pieces = pieces or operation in _KINKS
        if operation in _STEPS or node.kind is not graph.Kind.REAL or not any(inputs):
            pieces, degree = True, 0.0
        elif operation in _KINKS:
            degree = max(inputs)
        elif operation is e.square:
            degree = 2 * inputs[0]
        else:
            groups = operation.linear_groups(node)
            if any(inputs[k] for k in set(range(len(inputs))).difference(*groups)):
                return math.inf, pieces
            degree = sum(max(inputs[k] for k in group) for group in groups)
        degrees[node] = degree
    return degrees.get(formula.cost, 0), pieces


def effort(cost: TracedCost) -> tuple[float, float]:
    """The work of the value for each row, without what sparse rows take, and once for all rows."""
    return _effort(cost.formula)


@lru_cache(maxsize=128)
def _effort(formula: Formula) -> tuple[float, float]:
    dense = [node for node in formula.per_row if not any(map(is_sparse, node.inputs))]
    return cost_model.work(dense), cost_model.work(
        set(graph.walk([formula.cost])) - set(formula.per_row)
    )


def split_l1(cost: Cost) -> tuple[Cost, np.ndarray] | None:
    """A cost that holds a term such as `0.1 * np.abs(w).sum()`, as the rest and that term's l1."""
    if not isinstance(cost, TracedCost) or not (parts := _split(cost.formula)):
        return None
    (l1,) = evaluate([parts[1]], cost.captured)
    data = cost.setting.data
    l1 = l1 * (cost.setting.scale * data.total_weight if data else 1.0)
    return (cost.variant(parts[0]), l1) if l1.any() and ((l1 >= 0) & (l1 < np.inf)).all() else None


@lru_cache(maxsize=128)
def _split(formula: Formula) -> tuple[graph.Node, graph.Node] | None:
    terms = [node for node in graph.walk([formula.cost]) if node.operation is e.absolute]
    terms = [node for node in terms if _viewed(node.inputs[0]) in formula.parameters]
    if not terms:
        return None
    holes = {node: graph.leaf(("l1 term", k), node.shape) for k, node in enumerate(terms)}
    (opened,) = graph.rewrite([formula.cost], holes)
    slopes = graph.gradient(opened, list(holes.values()))
    varying = graph.dependents(
        graph.walk(slopes), [*formula.parameters, *formula.data, *holes.values()]
    )
    users = graph.dependents(graph.walk([opened]), holes.values())
    linear = all(node.linear_group(users) for node in users if node.inputs)
    if not (linear and varying.isdisjoint(slopes)):
        return None
    (rest,) = graph.rewrite([formula.cost], {node: graph.full(node.shape, 0) for node in terms})
    seeds = {node.inputs[0]: slope for node, slope in zip(terms, slopes, strict=True)}
    parts = graph.pull_back(seeds, formula.parameters)
    return rest, graph.concatenate([graph.reshape(part, (part.size,)) for part in parts])


def _viewed(node: graph.Node) -> graph.Node:
    """What `node` is a slice or a rearrangement of."""
    while isinstance(node.operation, View) and len(node.inputs) == 1:
        node = node.inputs[0]
    return node
