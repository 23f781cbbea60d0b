"""Takes Cholesky factors out of a Gaussian likelihood, for its derivatives.

With A = LLᵀ,

    Σ log Lᵢᵢ = ½ log det A,    ‖L⁻¹b‖² = bᵀA⁻¹b,    L⁻ᵀL⁻¹b = A⁻¹b.

A second derivative through L takes 14 matrix products for each direction, and through A it takes 2.
The value still comes from L. That is NaN where A is not positive definite, though the right sides
are finite, so a cost with a condition on any of them keeps its factors.
"""

from typing import NamedTuple

import numpy as np

from talweg import graph
from talweg.graph import Node, routines
from talweg.graph import elementwise as e

_SMALL = 8  # rows, up to which a factor is compiled and costs little


class _Factor(NamedTuple):
    matrix: Node  # A, of which only the lower triangle counts
    is_transposed: bool

    @property
    def symmetric(self) -> Node:
        return e.select(_triangle(self.matrix), self.matrix, graph.transpose(self.matrix, (1, 0)))


def without_factors(cost: Node) -> Node:
    """The same function, if it needs its factors in none but those three ways; else `cost`."""
    if not _has_factors(cost):
        return cost
    rules = (_log_determinant, _quadratic_form, _solution)
    order = graph.walk([cost])
    new = {node: found for node in order for rule in rules if (found := rule(node))}
    if any(node.kind is not graph.Kind.REAL for node in graph.dependents(order, new)):
        return cost
    (plain,) = graph.rewrite([cost], new)
    return cost if _has_factors(plain) else plain


def _has_factors(cost: Node) -> bool:
    return any(x.operation is routines.cholesky and x.shape[0] > _SMALL for x in graph.walk([cost]))


def _log_determinant(node: Node) -> Node | None:
    if node.operation is not graph.sum_ or node.inputs[0].operation is not e.log:
        return None
    (diagonal,) = node.inputs[0].inputs
    count = diagonal.size
    is_diagonal = diagonal.operation is graph.slice_ and diagonal.detail == (
        range(0, count * count, count + 1),
    )
    factor = is_diagonal and _factor(_unshaped(diagonal.inputs[0]))
    if not factor or factor.matrix.shape[0] != count:
        return None
    return 0.5 * routines.log_abs_det(factor.symmetric)


def _quadratic_form(node: Node) -> Node | None:
    if node.operation is not graph.sum_ or node.ndim or node.inputs[0].operation is not e.square:
        return None
    if not (found := _whitened(node.inputs[0].inputs[0])):
        return None
    factor, b = found
    return graph.sum_(b * routines.solve(factor.symmetric, b))


def _solution(node: Node) -> Node | None:
    if node.operation is not routines.solve or not (found := _whitened(node.inputs[1])):
        return None
    factor, b = found
    is_pair = _factor(node.inputs[0]) == factor._replace(is_transposed=True)
    return routines.solve(factor.symmetric, b) if is_pair else None


def _whitened(node: Node) -> tuple[_Factor, Node] | None:
    """L and the matrix b, if `node` holds the elements of L⁻¹b in order."""
    node = _unshaped(node)
    if node.operation is routines.solve:
        factor, b = _factor(node.inputs[0]), node.inputs[1]
    elif node.operation is graph.contract and node.detail[:3] == ("ab", "b", "a"):
        inverse, b = node.inputs[0], graph.reshape(node.inputs[1], (node.inputs[1].size, 1))
        factor = _factor(inverse.inputs[0]) if inverse.operation is routines.inverse else None
    else:
        return None
    return (factor, b) if factor and not factor.is_transposed else None


def _factor(node: Node) -> _Factor | None:
    """Sees through transposes, and the mask by which a triangular solver ignores the zeros."""
    if node.ndim != 2:
        return None
    if node.operation is routines.cholesky:
        return _Factor(node.inputs[0], False)
    if node.operation is graph.transpose and (factor := _factor(node.inputs[0])):
        return factor._replace(is_transposed=not factor.is_transposed)
    if node.operation is e.select and (factor := _factor(node.inputs[1])):
        mask, _, outside = node.inputs
        if mask is _triangle(node, factor.is_transposed) and graph.uniform(outside) == 0:
            return factor
    return None


def _triangle(matrix: Node, upper: bool = False) -> Node:
    lower = np.tri(matrix.shape[0], dtype=bool)
    return graph.constant(lower.T if upper else lower)


def _unshaped(node: Node) -> Node:
    """Without the views that keep all elements in their order."""
    while node.operation is graph.reshape or (
        node.operation is graph.slice_
        and node.size == node.inputs[0].size
        and all(isinstance(part, int) or part.step > 0 for part in node.detail)
    ):
        node = node.inputs[0]
    return node
