"""A cost with its gradient and whole Hessians, for a fit in each lane of a vector."""

import itertools
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from talweg import graph
from talweg.backends.cache import on_disk
from talweg.graph import Kind, Node
from talweg.graph import elementwise as e
from talweg.graph.scalars import in_scalars
from talweg.objective.programs.formula import SCALE, WEIGHT, Formula
from talweg.objective.rewrites import squares
from talweg.objective.rewrites.singularities import divisors


class Summands(NamedTuple):
    """What is summed over the rows of a fit."""

    formula: Formula
    gauss_newton: bool  # whether that matrix is wanted too
    guarded: bool  # whether zero times NaN is zero in the chain rule
    scores: bool = False  # whether what standard errors need is wanted too


class Program(NamedTuple):
    """Graphs for one lane. `outputs` are the value, the magnitude, two counts of the divisors that
    are negative (the rows' own, and those that all share), the gradient, and then the lower
    triangle of the Hessian and of Gauss-Newton's matrix, row by row.

    With `scores`, there follow the counts of the rows that have a weight and of those that have a
    cost, and the triangle of the products of the rows' centred shares in the gradient.
    """

    x: tuple[Node, ...]
    l2: tuple[Node, ...]
    columns: tuple[Node, ...]  # the tables and then the weights, with the rows last
    outputs: tuple[Node, ...]


@lru_cache(maxsize=64)
@on_disk
def program(summands: Summands, rows: int, penalised: bool) -> Program:
    """With `rows` of zero, the formula has no data."""
    formula, gauss_newton, guarded, scores = summands
    x = tuple(graph.leaf(("x", k)) for k in range(formula.x.size))
    elements, pairs = iter(x), [(i, j) for i in range(len(x)) for j in range(i + 1)]
    given = {node: [next(elements) for _ in range(node.size)] for node in formula.parameters}
    (cost,) = in_scalars([formula.cost], given)

    def counted(node: Node) -> Node:
        return e.select(WEIGHT > 0, WEIGHT * node, 0) if formula.weighted else node

    def summed(terms: list[Node], factor: Node | float = SCALE) -> list[Node]:
        terms = terms if guarded else graph.unguarded(terms)
        sums = map(graph.sum_, formula.batched(terms, rows)) if rows else terms
        return [factor * node for node in sums]

    if gauss_newton:
        slopes, outer, rest = _by_residuals(formula, counted(cost), x)
        matrices = [
            [a + b for a, b in zip(summed(outer), summed(rest), strict=True)],
            summed(outer),
        ]
    else:
        slopes = graph.gradient(counted(cost), x)
        matrices = [summed(_triangle(slopes, x))]
    # `minimize` refuses NaN in a row that counts, though the cost may not feel it.
    for table in (table for table in formula.data if table.kind is Kind.REAL and table.size):
        cost = e.select(graph.max_(e.isnan(table)), float("nan"), cost)
    (value, magnitude), gradient = (
        summed([counted(cost), e.absolute(counted(cost))]),
        summed(slopes),
    )
    own, shared = _negative_divisors(formula, given)
    extras = []
    if scores:
        tests = counted(graph.constant(1.0)) > 0.0, e.absolute(counted(cost)) > 0.0
        extras = summed([e.cast(test, Kind.REAL) for test in tests], 1.0)
        products = summed([slopes[i] * slopes[j] for i, j in pairs], SCALE * SCALE)
        means = [gradient[i] * gradient[j] / extras[0] for i, j in pairs]
        extras += [a - b for a, b in zip(products, means, strict=True)]
    l2 = tuple(graph.leaf(("l2", k)) for k in range(len(x))) if penalised else ()
    for k, strength in enumerate(l2):
        penalty = 0.5 * strength * x[k] * x[k]
        value, magnitude = value + penalty, magnitude + penalty
        gradient[k] += strength * x[k]
        for matrix in matrices:
            matrix[pairs.index((k, k))] += strength
    signs = *summed([counted(own)], 1.0), shared
    outputs = value, magnitude, *signs, *gradient, *itertools.chain(*matrices), *extras
    return Program(x, l2, tuple(formula.tiles(rows).values()) if rows else (), outputs)


def _triangle(slopes: Sequence[Node], x: Sequence[Node]) -> list[Node]:
    return [entry for k, slope in enumerate(slopes) for entry in graph.gradient(slope, x[: k + 1])]


def _by_residuals(
    formula: Formula, cost: Node, x: Sequence[Node]
) -> tuple[list[Node], list[Node], list[Node]]:
    """The gradient of a sum of squares, Gauss-Newton's matrix, and the rest of the Hessian.

    For c·r² those are 2cr·∇r, 2c·∇r∇rᵀ and 2cr·∇²r, which share most of their work.
    """
    marked = squares.mark_residuals(cost, x, formula.data)
    assert marked
    (residual, *others), hole = squares.residuals(marked), graph.leaf("residual")
    (opened,) = graph.rewrite([cost], {residual: hole}) if not residual.shape else [cost]
    if others or not set(x).isdisjoint(graph.walk([opened])):
        slopes = graph.gradient(cost, x)
        outer = squares.zero_residuals(_triangle(graph.gradient(marked, x), x))
        return slopes, outer, [a - b for a, b in zip(_triangle(slopes, x), outer, strict=True)]
    (pull,), jacobian = graph.gradient(opened, [hole]), graph.gradient(residual, x)
    pull, bend = graph.rewrite([pull, *graph.gradient(pull, [hole])], {hole: residual})
    return (
        [e.chain(pull, entry) for entry in jacobian],
        [e.chain(e.chain(bend, a), b) for k, a in enumerate(jacobian) for b in jacobian[: k + 1]],
        [e.chain(pull, entry) for entry in _triangle(jacobian, x)],
    )


def _negative_divisors(formula: Formula, given: Mapping[Node, Sequence[Node]]) -> list[Node]:
    """How many there are among a row's own, and among those that all rows share."""
    watched, counts = divisors(formula)[0], [graph.constant(0.0)] * 2
    per_row = graph.dependents(graph.walk(watched), formula.data)
    for node, values in zip(watched, in_scalars(watched, given), strict=True):
        counts[node not in per_row] += graph.sum_(e.cast(values < 0.0, Kind.REAL))
    return counts
