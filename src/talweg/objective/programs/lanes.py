"""A cost with its gradient and whole Hessians, for a fit in each lane of a vector."""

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


class Program(NamedTuple):
    """Graphs for one lane. `outputs` are the value, the magnitude, two counts of the divisors that
    are negative (the rows' own, and those that all share), the gradient, and then the lower
    triangle of the Hessian and of Gauss-Newton's matrix, row by row."""

    x: tuple[Node, ...]
    l2: tuple[Node, ...]
    columns: tuple[Node, ...]  # the tables and then the weights, with the rows last
    outputs: tuple[Node, ...]


@lru_cache(maxsize=64)
@on_disk
def program(summands: Summands, rows: int, penalised: bool) -> Program:
    """With `rows` of zero, the formula has no data."""
    formula = summands.formula
    x, terms = _terms(summands)
    if rows:
        summed = [graph.sum_(node) for node in formula.batched(terms, rows)]
        terms = [*summed[:3], terms[3], *summed[4:]]
    value, magnitude, own, shared, *derivatives = terms
    value, magnitude, *derivatives = (SCALE * node for node in (value, magnitude, *derivatives))
    l2 = tuple(graph.leaf(("l2", k)) for k in range(len(x))) if penalised else ()
    diagonal = [len(x) + k * (k + 3) // 2 for k in range(len(x))]
    for k, strength in enumerate(l2):
        penalty = 0.5 * strength * x[k] * x[k]
        value, magnitude = value + penalty, magnitude + penalty
        derivatives[k] += strength * x[k]
        for place in range(diagonal[k], len(derivatives), len(x) * (len(x) + 1) // 2):
            derivatives[place] += strength
    columns = tuple(formula.tiles(rows).values()) if rows else ()
    return Program(x, l2, columns, (value, magnitude, own, shared, *derivatives))


def _terms(summands: Summands) -> tuple[tuple[Node, ...], list[Node]]:
    """The parameters as numbers, and each row's term in the outputs."""
    formula, gauss_newton, guarded = summands
    x = tuple(graph.leaf(("x", k)) for k in range(formula.x.size))
    elements = iter(x)
    given = {node: [next(elements) for _ in range(node.size)] for node in formula.parameters}
    (cost,) = in_scalars([formula.cost], given)
    watched = divisors(formula)[0]
    per_row = graph.dependents(graph.walk(watched), formula.data)
    signs = [graph.sum_(e.cast(node < 0.0, Kind.REAL)) for node in in_scalars(watched, given)]
    own, shared = (
        sum(
            (sign for sign, node in zip(signs, watched, strict=True) if (node in per_row) == side),
            graph.constant(0.0),
        )
        for side in (True, False)
    )

    def counted(node: Node) -> Node:
        return e.select(WEIGHT > 0, WEIGHT * node, 0) if formula.weighted else node

    def second(node: Node) -> list[Node]:
        slopes = graph.gradient(counted(node), x)
        return [
            entry for k, each in enumerate(slopes) for entry in graph.gradient(each, x[: k + 1])
        ]

    derivatives = [*graph.gradient(counted(cost), x), *second(cost)]
    if gauss_newton:
        marked = squares.mark_residuals(cost, x, formula.data)
        assert marked
        derivatives += squares.zero_residuals(second(marked))
    # `minimize` refuses NaN in a row that counts, though the cost may not feel it.
    for table in (table for table in formula.data if table.kind is Kind.REAL and table.size):
        cost = e.select(graph.max_(e.isnan(table)), float("nan"), cost)
    value = counted(cost)
    terms = [value, e.absolute(value), counted(own), shared, *derivatives]
    return x, terms if guarded else graph.unguarded(terms)
