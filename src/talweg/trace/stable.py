"""Rewrites that keep a formula's meaning, but not its overflow, cancellation or false kinks."""

import functools
from collections.abc import Callable, Sequence

from talweg.graph import Node, Operation, contract, rewrite, sum_, uniform, walk
from talweg.graph import elementwise as e

# The inputs whose zeros' signs change a result, and the operations that forget those signs.
_SHOWING: dict[Operation, slice] = {e.divide: slice(1, 2), e.power: slice(1), e.arctan2: slice(2)}
_BLIND = (e.exp, e.square, e.absolute, e.hypot, e.log, e.cos, e.less, e.less_equal, e.equal)


@functools.lru_cache(maxsize=128)
def stabilised(outputs: tuple[Node, ...]) -> tuple[Node, ...]:
    nodes = _without_idle_zeros(rewrite(_without_idle_zeros(outputs), rule=_stable))
    sides = _sides(walk(nodes))
    return tuple(rewrite(nodes, rule=lambda node: _one_sided(node, sides)) if sides else nodes)


def _without_idle_zeros(outputs: Sequence[Node]) -> list[Node]:
    """x + 0 becomes x, unless the sign of a zero can reach a divisor, a power or an angle."""
    order = walk(outputs)
    if not any(node.operation is e.plus_zero for node in order):
        return list(outputs)
    shown = [x for node in order for x in node.inputs[_SHOWING.get(node.operation, slice(0))]]
    blind = {node for node in order if node.operation in _BLIND}
    kept = set(walk(shown, stop=blind))
    new: dict[Node, Node] = {}
    for node in order:
        inputs = tuple(new.get(each, each) for each in node.inputs)
        if node.operation is e.plus_zero and node not in kept:
            new[node] = inputs[0]
        elif inputs != node.inputs:
            new[node] = node.operation.rebuild(node, inputs)
    return [new.get(node, node) for node in outputs]


def _inside(node: Node | None, operation: e.Elementwise) -> Node | None:
    return node.inputs[0] if node and node.operation is operation else None


def _beside(node: Node, number: float) -> Node | None:
    """The other operand, if one of two is `number`."""
    a, b = node.inputs
    if uniform(a) == number:
        return b
    return a if uniform(b) == number else None


def _exponent_of_one_plus(node: Node) -> Node | None:
    return _inside(_beside(node, 1), e.exp) if node.operation is e.add else None


def _stable(node: Node) -> Node:
    rule = _RULES.get(node.operation)
    new = rule(*node.inputs) if rule else None
    return new if new and new.shape == node.shape else node


def _log(x: Node) -> Node | None:
    if z := _exponent_of_one_plus(x):
        return e.softplus(z)
    if z := _inside(x, e.sigmoid):
        return -e.softplus(-z)
    return _inside(x, e.exp)


def _log1p(x: Node) -> Node | None:
    if z := _inside(x, e.exp):
        return e.softplus(z)
    if z := _inside(-x, e.sigmoid):
        return -e.softplus(z)
    return None


def _divide(a: Node, b: Node) -> Node | None:
    if z := _exponent_of_one_plus(b):
        return e.sigmoid(z) if _inside(a, e.exp) is z else a * e.sigmoid(-z)
    return None


def _subtract(a: Node, b: Node) -> Node | None:
    if uniform(a) == 1 and (z := _inside(b, e.sigmoid)):
        return e.sigmoid(-z)
    if uniform(a) == 1 and (z := _inside(b, e.exp)):
        return e.plus_zero(-e.expm1(z))
    if uniform(b) == 1 and (z := _inside(a, e.exp)):
        return e.plus_zero(e.expm1(z))
    return None


def _square(x: Node) -> Node | None:
    if z := _inside(x, e.absolute):
        return e.square(z)
    if x.operation is e.hypot:
        return e.add(*[_stable(e.square(side)) for side in x.inputs])
    if (z := _inside(x, e.sqrt)) and _is_sum_of_squares(z):
        return z
    return None


_RULES: dict[Operation, Callable[..., Node | None]] = {
    e.log: _log,
    e.log1p: _log1p,
    e.divide: _divide,
    e.subtract: _subtract,
    e.square: _square,
}


def _is_sum_of_squares(node: Node) -> bool:
    sums = (sum_, e.add)
    terms = walk([node], stop={each for each in walk([node]) if each.operation not in sums})
    return all(
        term.operation in (*sums, e.square)
        or (term.operation is contract and len(set(term.inputs)) == len(set(term.detail[:2])) == 1)
        for term in terms
    )


def _unsigned(node: Node) -> Node:
    return _inside(node, e.negative) or node


def _sides(order: list[Node]) -> dict[Node, Node]:
    """For each z in a formula like max(z, 0) + log1p(exp(-|z|)), the test that z is positive.

    Such a formula is smooth, but its parts have kinks at zero. If they all take their derivatives
    from one side of zero, the kinks cancel there too, to every order.
    """
    decaying = {
        z
        for node in order
        if node.operation in (e.exp, e.softplus, e.sigmoid)
        and (z := _inside(_unsigned(node.inputs[0]), e.absolute))
    }
    if not decaying:
        return {}
    sides = {}
    for node in order:
        tests = node.operation in (e.less, e.less_equal)
        if (tests or node.operation in (e.maximum, e.minimum)) and (z := _beside(node, 0)):
            if tests and z in decaying:  # the user's own choice of side
                sides[z] = node if node.inputs[1] is z else ~node
            elif not tests and _unsigned(z) in decaying:
                sides.setdefault(_unsigned(z), _unsigned(z) > 0)
    return sides


def _one_sided(node: Node, sides: dict[Node, Node]) -> Node:
    if (z := _inside(node, e.absolute)) and z in sides:
        return e.select(sides[z], z, -z)
    x = _beside(node, 0) if node.operation in (e.maximum, e.minimum) else None
    if x and _unsigned(x) in sides:
        z = _unsigned(x)
        kept_if_positive = (x is z) == (node.operation is e.maximum)
        return e.select(sides[z], x, 0) if kept_if_positive else e.select(sides[z], 0, x)
    return node
