"""Finds a sum of squares in a cost's graph, for the Gauss-Newton matrix.

The Hessian of r² is 2·∇r∇rᵀ + 2·r·∇²r, and Gauss-Newton drops the second term. So each residual r
is marked, the cost is differentiated as usual, and the marked values are then set to zero.
"""

from collections.abc import Sequence

from talweg import graph
from talweg.graph import Linear, Node, elementwise

_MARK = graph.leaf("mark of a residual")


def mark_residuals(cost: Node, parameters: Sequence[Node], rows: Sequence[Node]) -> Node | None:
    """`cost` with its residuals marked, or None unless it is a weighted sum of squares.

    With data, terms that are the same for every row may be anything, and keep their curvature.
    """
    order = graph.walk([cost])
    moving, per_row = graph.dependents(order, parameters), graph.dependents(order, rows)
    terms, squares = {cost}, []
    for node in reversed(order):
        if node not in terms or node not in moving or (rows and node not in per_row):
            continue
        operation, inputs = node.operation, node.inputs
        if operation is elementwise.square or (
            operation.linear is Linear.EACH and inputs[0] is inputs[1]
        ):
            squares.append(node)
        elif node.linear_group(moving):
            terms.update(inputs)
        else:
            return None
    marked = {
        node: node.operation.rebuild(node, [each - _MARK for each in node.inputs])
        for node in squares
    }
    return graph.rewrite([cost], marked)[0] if marked else None


def fixed_weights(marked: Node, varying: Sequence[Node]) -> list[Node]:
    """The factors of a marked cost's squares, except those that depend on what is `varying`."""
    order = graph.walk([marked])
    residuals = {node for node in order if _MARK in node.inputs}
    weights = graph.gradient(marked, [n for n in order if not residuals.isdisjoint(n.inputs)])
    unknown = graph.dependents(graph.walk(weights), varying)
    return [node for node in weights if node not in unknown]


def residuals(marked: Node) -> list[Node]:
    """The nodes that a marked cost squares."""
    return [node.inputs[0] for node in graph.walk([marked]) if _MARK in node.inputs]


def weigh_residuals(nodes: Sequence[Node], weight: Node) -> list[Node]:
    """Derivatives of a marked cost, as if every residual were `weight` times itself."""
    return graph.rewrite(nodes, rule=lambda n: weight * n.inputs[0] if _MARK in n.inputs else n)


def zero_residuals(nodes: Sequence[Node]) -> list[Node]:
    """Derivatives of a marked cost, as if every residual were zero."""

    def rule(node: Node) -> Node:
        return graph.full(node.shape, 0) if _MARK in node.inputs else node

    return graph.rewrite(nodes, rule=rule)
