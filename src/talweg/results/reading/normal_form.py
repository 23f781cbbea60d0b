"""Rewrites that keep a cost's value near its minimum, and bring its styles to one form."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from functools import lru_cache

from talweg import graph
from talweg.graph import Kind, Node
from talweg.graph import elementwise as e
from talweg.results.reading.axes import longest_mixed

_BRANCH, _GAP = "estimate in a branch", "estimate in a test for NaN"


def proportional(order: Sequence[Node], parameters: Sequence[Node]) -> set[Node]:
    """The nodes that are linear in the parameters, and zero where those are."""
    moving, linear = graph.dependents(order, parameters), set(parameters)
    for node in order:
        if node in moving and node.inputs and (group := node.linear_group(moving)):
            parts = (node.inputs[k] for k in group)
            if all(part in linear or graph.uniform(part) == 0 for part in parts):
                linear.add(node)
    return linear


def linear_chain(node: Node, moving: Container[Node]) -> list[Node]:
    """`node`, and each node below it of which it is a linear function, but for an offset."""
    chain = [node]
    while len(below := [x for x in node.inputs if x in moving]) == 1 and node.linear_group(moving):
        chain.append(node := below[0])
    return chain


def scaled(node: Node, moving: Container[Node]) -> tuple[Node, Node]:
    """`node` as a fixed factor, which may be a mask, times the rest."""
    factor = graph.constant(1.0)
    while isinstance(node.operation, e.Elementwise) and (group := node.linear_group(moving)):
        parts = [k for k in group if graph.uniform(node.inputs[k]) != 0]
        if len(parts) > 1 or node.inputs[parts[0]].shape != node.shape:
            break
        inputs = [factor if k in parts else each for k, each in enumerate(node.inputs)]
        factor, node = node.operation.rebuild(node, inputs), node.inputs[parts[0]]
    return factor, node


@lru_cache(maxsize=32)
def with_plain_squares(cost: Node, parameters: tuple[Node, ...]) -> Node:
    """The same cost, in which products such as `r @ r` and `weight * r * r` hold a square."""
    moving = set(parameters)

    def rule(node: Node) -> Node:
        if moving.isdisjoint(node.inputs):
            return node
        is_dot = node.operation is graph.contract and node.detail.left == node.detail.right
        is_product = is_dot or node.operation is e.multiply
        if is_product and moving.issuperset(node.inputs):
            (a, left), (b, right) = (scaled(each, moving) for each in node.inputs)
            if left is right:
                product = a * b * e.square(left)
                node = _summed(product, node.detail) if is_dot else product
                moving.update(graph.dependents(graph.walk([node], stop=[left]), [left]))
        moving.add(node)
        return node

    return graph.rewrite([cost], rule=rule)[0]


def _summed(x: Node, labels: graph.Labels) -> Node:
    kept = [label for label in labels.left if label in labels.result]
    total = graph.sum_(x, tuple(k for k, label in enumerate(labels.left) if label not in kept))
    return graph.transpose(total, tuple(map(kept.index, labels.result)))


@lru_cache(maxsize=32)
def with_products_apart(cost: Node, parameters: tuple[Node, ...]) -> Node:
    """The same cost, in which a sum of products such as `np.sum(r * (q - (r < 0)))` adds up an
    array. Its axes are longer than any along which the factors mix elements, as in `r @ A @ r`."""

    def rule(node: Node) -> Node:
        if node.operation is not graph.contract or node.shape:
            return node
        order = graph.walk([node])
        moving = graph.dependents(order, parameters)
        if not moving.issuperset(node.inputs) or proportional(order, parameters) >= {*node.inputs}:
            return node
        mixed, labels = longest_mixed(order[:-1], moving), node.detail
        axes = zip(labels.left, node.inputs[0].shape, strict=True)
        if not (kept := "".join(label for label, length in axes if length > mixed)):
            return node
        products = graph.contract(node.inputs[0], node.inputs[1], labels._replace(result=kept))
        ones = graph.full(products.shape, 1)  # `sum_` would fuse with the products again
        return graph.contract(products, ones, labels._replace(left=kept, right=kept))

    return graph.rewrite([cost], rule=rule)[0]


@lru_cache(maxsize=32)
def settled(cost: Node, parameters: tuple[Node, ...], has_rows: bool) -> tuple[Node, list[Node]]:
    """The cost with its guards decided by two further sets of parameters, and their leaves.

    A guard is a test for NaN, or a branch that the whole cost takes. Near a minimum it is fixed.
    """
    order = graph.walk([cost])
    moving = graph.dependents(order, parameters)
    tests = [node for node in order if node in moving and node.kind is Kind.BOOL]
    branches = [node for node in tests if node.size == 1 and not has_rows]
    decided, leaves = dict[Node, Node](), list[Node]()
    for guards, role in ((branches, _BRANCH), ([*filter(_tests_for_nan, tests)], _GAP)):
        estimates = _estimates(parameters, role)
        decided |= dict(zip(guards, graph.rewrite(guards, estimates), strict=True))
        leaves += estimates.values()
    return graph.rewrite([cost], decided)[0], leaves


def unsettled(cost: Node, parameters: tuple[Node, ...]) -> Node:
    """A `settled` cost that takes its branches again. Its gaps stay where they are."""
    estimates = _estimates(parameters, _BRANCH)
    return graph.rewrite([cost], {leaf: node for node, leaf in estimates.items()})[0]


def _estimates(parameters: tuple[Node, ...], role: str) -> dict[Node, Node]:
    return {node: graph.leaf((role, k), node.shape) for k, node in enumerate(parameters)}


def is_estimate(node: Node) -> bool:
    return isinstance(node.detail, tuple) and node.detail[0] in (_BRANCH, _GAP)


def _tests_for_nan(node: Node) -> bool:
    if node.operation is e.equal and node.inputs[0] is node.inputs[1]:
        return True
    return any(abs(graph.uniform(each) or 0) == math.inf for each in node.inputs)


def innermost(cost: Node, parameters: Sequence[Node]) -> tuple[Node, list[Node]]:
    """The sum inside a cost such as `np.sqrt(np.mean(r**2))`, and the functions around it."""
    moving = graph.dependents(graph.walk([cost]), parameters)
    node, around = cost, list[Node]()
    while isinstance(node.operation, e.Elementwise):
        if len(below := moving.intersection(node.inputs)) > 1:
            break
        if node.operation in (e.sqrt, e.power, e.log, e.exp):
            around.append(node)
        elif not node.linear_group(moving):
            break
        (node,) = below
    if not around or linear_chain(node, moving)[-1] in parameters:  # as in n·log(w)
        return cost, []
    return around[-1].inputs[0], around
