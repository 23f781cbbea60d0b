"""Takes a penalty or a prior out of the array of residuals to which it was joined."""

from __future__ import annotations

from functools import lru_cache

from talweg import graph
from talweg.graph import Node, Shape
from talweg.graph import elementwise as e
from talweg.results.reading.normal_form import linear_chain, proportional, scaled

Window = tuple[int | range, ...]  # where a piece lies in the joined array


@lru_cache(maxsize=32)
def with_priors_apart(cost: Node, parameters: tuple[Node, ...]) -> Node:
    """The same cost, in which the `3 * w` of `np.concatenate([r, 3 * w]) ** 2` is squared apart."""

    def rule(node: Node) -> Node:
        below = _elementwise_below(node) if node.operation is e.square else []
        joins = [each for each in below if each.operation is graph.assemble]
        return _apart(node, joins[0], parameters) if len(joins) == 1 else node

    return graph.rewrite([cost], rule=rule)[0]


def _elementwise_below(node: Node) -> list[Node]:
    """`node` and the arrays from which it is computed element by element, inputs first."""
    found, ahead = {node}, [node]
    while ahead:
        if isinstance((each := ahead.pop()).operation, e.Elementwise):
            ahead += (new := {x for x in each.inputs if x.shape == node.shape} - found)
            found |= new
    ends = {x for each in found for x in each.inputs} - found
    return [each for each in graph.walk([node], stop=ends) if each in found]


def _apart(square: Node, joined: Node, parameters: tuple[Node, ...]) -> Node:
    (residual,), (shape, windows) = square.inputs, joined.detail
    order = graph.walk([residual])
    moving, linear = graph.dependents(order, parameters), proportional(order, parameters)
    is_plain = scaled(residual, moving)[1] is joined

    def is_prior(piece: Node) -> bool:
        """A prior has one element for each of some parameters. Inside a prediction, such a piece
        is more likely its initial value, unless it has a strength."""
        chain = linear_chain(piece, moving)
        is_own = chain[-1] in parameters and all(x.size >= piece.size for x in chain)
        is_own &= not any(x.operation in (graph.contract, graph.sum_) for x in chain)
        has_strength = any(x.operation in (e.multiply, e.divide) for x in chain)
        return (is_own or piece in linear) if is_plain else (is_own and has_strength)

    parts = [*zip(joined.inputs, windows, strict=True)]
    priors = [part for part in parts if is_prior(part[0])]
    others = [part for part in parts if part not in priors]
    is_disjoint = sum(piece.size for piece in joined.inputs) <= joined.size
    if not (priors and is_disjoint and any(piece in moving for piece, _ in others)):
        return square

    def together(parts: list[tuple[Node, Window]]) -> Node:
        return graph.assemble([piece for piece, _ in parts], shape, [window for _, window in parts])

    taken = together([(graph.full(piece.shape, 1), window) for piece, window in priors])
    (rest,) = graph.rewrite([residual], {joined: together(others)})
    squares = [(_within(square, joined, *part), part[1]) for part in priors]
    return e.square(e.select(e.equal(taken, 0), rest, 0)) + together(squares)


def _within(node: Node, joined: Node, piece: Node, window: Window) -> Node:
    """The elements of `node` that come from one piece of `joined`."""
    new = {joined: piece}
    for each in _elementwise_below(node):
        if not new.keys().isdisjoint(each.inputs) and each is not joined:
            inputs = [new[x] if x in new else _part(x, node.shape, window) for x in each.inputs]
            new[each] = each.operation.rebuild(each, inputs)
    return new[node]


def _part(node: Node, shape: Shape, window: Window) -> Node:
    return graph.slice_(graph.broadcast(node, shape), window) if node.shape else node
