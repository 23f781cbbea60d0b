"""Graphs made from graphs: derivatives and batches."""

from collections.abc import Iterable, Mapping, Sequence

from talweg.graph.elementwise import chain, multiply
from talweg.graph.node import Kind, Node, constant, dependents, rewrite, walk
from talweg.graph.reductions import contract
from talweg.graph.views import assemble, full, uniform, widen


def pull_back(seeds: Mapping[Node, Node], inputs: Sequence[Node]) -> list[Node]:
    """Reverse mode: the adjoints of `inputs`, given the adjoint of each output in `seeds`."""
    order = walk(seeds)
    active = differentiable(order, inputs)
    shares = {node: [seed] for node, seed in seeds.items() if node in active}
    adjoints = {}
    for node in reversed(order):
        if node not in shares:
            continue
        adjoint = adjoints[node] = _add(shares.pop(node))
        if uniform(adjoint) == 0:
            continue
        for position, each in enumerate(node.inputs):
            if each in active and (part := node.operation.pull(node, adjoint, position)):
                shares.setdefault(each, []).append(part)
    return [adjoints.get(node) or full(node.shape, 0) for node in inputs]


def differentiable(order: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """The `sources`, and the nodes of a walk that have a derivative by them."""
    smooth = (node for node in order if node.kind is Kind.REAL and node.operation.has_derivative)
    return dependents(smooth, sources)


def _add(terms: list[Node]) -> Node:
    """A sum in which the adjoints of many slices fill one array, not one array each."""
    pieces = [term for term in terms if term.operation is assemble]
    if len(pieces) > 1:
        parts = [part for piece in pieces for part in piece.inputs]
        windows = [window for piece in pieces for window in piece.detail[1]]
        terms = [term for term in terms if term.operation is not assemble]
        terms.append(assemble(parts, pieces[0].shape, windows))
    return sum(terms[1:], terms[0])


def gradient(output: Node, inputs: Sequence[Node]) -> list[Node]:
    """The derivatives of a scalar."""
    return pull_back({output: constant(1.0)}, inputs)


def batch(outputs: Sequence[Node], batched: Mapping[Node, Node], size: int) -> list[Node]:
    """The graph for `size` cases at once.

    `batched` replaces nodes by ones with a new last axis of that length. Every output gets that
    axis; work that does not depend on a replaced node stays as it is, and so is done once.
    """
    new = dict(batched)
    for node in walk(outputs, stop=batched):
        if node not in new and not new.keys().isdisjoint(node.inputs):
            inputs = [new.get(each, each) for each in node.inputs]
            new[node] = widen(node, node.operation.batch(node, inputs, size), size)
    return [widen(node, new.get(node, node), size) for node in outputs]


def unguarded(outputs: Sequence[Node]) -> list[Node]:
    """The graph with plain products in the chain rule: faster, and the same unless it gives NaN."""

    def rule(node: Node) -> Node:
        if node.operation is chain:
            return multiply(*node.inputs)
        if node.operation is contract and node.detail.guarded:
            a, b = node.inputs
            return contract(a, b, node.detail._replace(guarded=False))
        return node

    return rewrite(outputs, rule=rule)
