"""What a cost's graph shows about it: its degree, its work, and an l1 term inside it."""

import math
from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from talweg import graph
from talweg.backends import cost_model
from talweg.backends.interpreter import evaluate
from talweg.graph import elementwise as e
from talweg.graph.sparse import is_sparse
from talweg.graph.views import View
from talweg.objective.cost import Cost
from talweg.objective.programs.formula import Formula
from talweg.objective.rewrites import squares
from talweg.objective.traced import TracedCost

_CALL = 1e4  # the work of a function that is not traced, for one row
_KINKS = (e.absolute, e.maximum, e.minimum, graph.max_)
_STEPS = (e.less, e.less_equal, e.equal, e.sign)
_ROUNDINGS = (e.floor, e.rint, e.floor_divide, *graph.routines.SORTS)


class Form(NamedTuple):
    """Without a graph, none of these is known to hold."""

    is_quadratic: bool = False  # so that the Hessian is the same everywhere
    is_piecewise_linear: bool = False
    is_smooth: bool = False  # no parameter reaches a kink, a branch or a step


def form(cost: Cost) -> Form:
    if not isinstance(cost, TracedCost):
        return Form()
    degree, pieces = _shape(cost.formula)
    is_smooth = not (pieces or has_treads(cost))
    return Form(degree <= 2 and is_smooth, degree <= 1 and pieces, is_smooth)


@lru_cache(maxsize=128)
def _shape(formula: Formula) -> tuple[float, bool]:
    """The cost's degree as a polynomial in the parameters, and whether it is one only in pieces."""
    degrees: dict[graph.Node, float] = dict.fromkeys(formula.parameters, 1)
    pieces = False
    for node in graph.walk([formula.cost]):
        if node in degrees or degrees.keys().isdisjoint(node.inputs):
            continue
        operation, inputs = node.operation, [degrees.get(each, 0) for each in node.inputs]
        pieces = pieces or operation in (*_KINKS, e.hypot) or is_norm(node, degrees)
        pieces = pieces or (operation.is_joint and has_pieces(node.detail.body))
        if operation in _STEPS or node.kind is not graph.Kind.REAL or not any(inputs):
            pieces, degree = True, 0.0
        elif operation in _KINKS:
            degree = max(inputs)
        elif operation is e.square:
            degree = 2 * inputs[0]
        else:
            groups = operation.linear_groups(node)
            curved = any(inputs[k] for k in set(range(len(inputs))).difference(*groups))
            degree = math.inf if curved else sum(max(inputs[k] for k in each) for each in groups)
        degrees[node] = degree
    return degrees.get(formula.cost, 0), pieces


def has_treads(cost: Cost) -> bool:
    """Whether the function holds a number that moves with the parameters only in steps."""
    return isinstance(cost, TracedCost) and _has_treads(cost.results, cost.formula.parameters)


@lru_cache(maxsize=128)
def _has_treads(results: tuple[graph.Node, ...], parameters: tuple[graph.Node, ...]) -> bool:
    order = graph.walk(results)
    rounding = {node for node in order if _rounds(node)} & graph.dependents(order, parameters)
    if not rounding:
        return False
    reals = [node for node in order if node.kind is graph.Kind.REAL and node not in rounding]
    treads = graph.dependents(order, rounding) - graph.dependents(reals, parameters)
    return any(node in treads and node.kind is not graph.Kind.BOOL for node in results)


def unrounded(cost: Cost) -> Cost:
    """The cost with a ramp for each staircase in the parameters: the straight-through estimator."""
    assert isinstance(cost, TracedCost)

    ramps: dict[graph.Node, graph.Node] = {}
    order = graph.walk([cost.formula.cost])
    moving = graph.dependents(order, cost.formula.parameters)
    for node in (node for node in order if node in moving and node.inputs):
        source = node.inputs[0]
        if node.operation in (e.floor, e.rint):
            ramps[node] = ramps.get(source, source)
        elif node.operation is source.operation is e.cast and _rounds(source):
            ramps[node] = ramps.get(source.inputs[0], source.inputs[0])
        else:
            ramps[node] = node.operation.rebuild(node, [ramps.get(x, x) for x in node.inputs])
    return cost.variant(ramps.get(order[-1], order[-1]))


def _rounds(node: graph.Node) -> bool:
    truncates = node.operation is e.cast and node.inputs[0].kind is graph.Kind.REAL
    return truncates or node.operation in _ROUNDINGS


@lru_cache(maxsize=128)
def has_pieces(body: graph.loops.Body) -> bool:
    """Whether a loop's turn has a kink or a branch. Those of a solver only steer its steps."""
    if body.by_tangents:
        return False
    order = graph.walk(body.updates)
    moving = graph.dependents(order, [x for x in body.leaves if x.kind is graph.Kind.REAL])
    return any(
        has_pieces(node.detail.body)
        if node.operation.is_joint
        else node.operation in _KINKS + _STEPS
        for node in moving
    )


def is_norm(node: graph.Node, moving: Container[graph.Node]) -> bool:
    """Whether `node` is the root of a sum of squares, which has a kink at zero."""
    if node.operation is not e.sqrt:
        return False
    terms = list(node.inputs)
    while terms:
        term = terms.pop()
        product = term.operation in (e.multiply, graph.contract)
        if term.operation is e.square or (product and term.inputs[0] is term.inputs[1]):
            continue
        if not term.linear_group(moving):
            return False
        terms.extend(each for each in term.inputs if each in moving)
    return True


def is_sum_of_squares(cost: Cost) -> bool:
    """Whether no other term moves, so that the cost has a floor."""
    if not (isinstance(cost, TracedCost) and cost.is_least_squares):
        return False
    return squares.mark_residuals(cost.formula.cost, cost.formula.parameters, ()) is not None


def pass_work(cost: Cost) -> float:
    """Of the value and the gradient together, which take about three times the value's."""
    size, data = cost.setting.parameters.size, cost.setting.data
    if not isinstance(cost, TracedCost):
        calls = 2 * size if cost.differentiation == "finite differences" else 2
        return calls * _CALL * max(cost.rows, 10)
    stored = sum(table.size for table in data.tables) if data else 0
    each_row, once = _effort(cost.formula)
    return 3 * (stored + cost.rows * each_row + once + size)


@lru_cache(maxsize=128)
def _effort(formula: Formula) -> tuple[float, float]:
    """The work of the value for each row, without what sparse rows take, and once for all rows."""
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
    terms = [node for node in terms if viewed(node.inputs[0]) in formula.parameters]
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


def viewed(node: graph.Node) -> graph.Node:
    """What `node` is a slice or a rearrangement of."""
    while isinstance(node.operation, View) and len(node.inputs) == 1:
        node = node.inputs[0]
    return node
