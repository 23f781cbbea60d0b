"""Graphs made from graphs: derivatives and batches.

Reverse mode applies each operation's `pull`. Forward mode needs no rules of its own, since it is
the transpose of that. A derivative is a graph again, so these compose to any order.
"""

from collections.abc import Iterable, Mapping, Sequence

from talweg.graph.elementwise import Elementwise, chain, multiply
from talweg.graph.node import Joint, Kind, Node, constant, dependents, leaf, rewrite, siblings, walk
from talweg.graph.reductions import contract
from talweg.graph.tangents import tangent_error, worst
from talweg.graph.views import assemble, broadcast, full, uniform, widen


def pull_back(seeds: Mapping[Node, Node], inputs: Sequence[Node]) -> list[Node]:
    """Reverse mode: the adjoints of `inputs`, given the adjoint of each output in `seeds`."""
    order = walk(seeds)
    active = differentiable(order, inputs)
    shares = {node: [seed] for node, seed in seeds.items() if node in active}
    adjoints: dict[Node, Node] = {}
    firsts = {nodes[0]: nodes for nodes in siblings(order)}  # there all their adjoints are known
    for node in reversed(order):
        operation = node.operation
        if node in shares:
            adjoints[node] = _add(shares.pop(node))
        if isinstance(operation, Joint):
            own = {x: adjoints[x] for x in firsts.get(node, ()) if x in adjoints}
            own = {x: adjoint for x, adjoint in own.items() if uniform(adjoint) != 0}
            if own and not active.isdisjoint(node.inputs):
                for each, share in operation.pull_all(own, active, inputs):
                    shares.setdefault(each, []).append(share)
        elif node in adjoints and uniform(adjoint := adjoints[node]) != 0:
            for position, each in enumerate(node.inputs):
                if each in active and (part := operation.pull(node, adjoint, position)):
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


def push_forward(outputs: Sequence[Node], tangents: Mapping[Node, Node]) -> list[Node]:
    """Forward mode: the tangents of `outputs`, given those of some nodes under them."""
    slopes = pushed_nodes(outputs, tangents)[1]
    return [slopes.get(node) or full(node.shape, 0) for node in outputs]


def pushed_nodes(
    outputs: Sequence[Node], tangents: Mapping[Node, Node], new: Mapping[Node, Node] | None = None
) -> tuple[dict[Node, Node], dict[Node, Node]]:
    """The nodes that change because a loop now gives tangents too, and all tangents but zeros."""
    new, slopes = dict(new or {}), dict(tangents)
    done = {*new, *slopes}
    for node in walk(outputs, stop=done):
        if node in done:
            continue
        operation, inputs = node.operation, tuple(new.get(x, x) for x in node.inputs)
        copy = node if inputs == node.inputs else operation.rebuild(node, inputs)
        given, slope = [slopes.get(x) for x in node.inputs], None
        if any(given) and isinstance(operation, Joint):
            copy, slope = operation.push_both(copy, given)
        elif any(given) and operation is tangent_error:
            copy = tangent_error.pushed(copy, given)
        elif any(given) and node.kind is Kind.REAL and operation.has_derivative:
            slope = _tangent(copy, given)
        if copy is not node:
            new[node] = copy
        if slope and uniform(slope) != 0:
            slopes[node] = slope
    return new, slopes


def _tangent(node: Node, given: Sequence[Node | None]) -> Node | None:
    """No operation needs a rule for this: it is the transpose of `pull`, which is linear."""
    operation, moving = node.operation, {k: each for k, each in enumerate(given) if each}
    groups = [own for own in operation.linear_groups(node) if not moving.keys().isdisjoint(own)]
    is_linear = all(any(k in own for own in groups) for k in moving)
    parts: list[Node | None]
    if is_linear and not (isinstance(operation, Elementwise) and len(node.inputs) > 1):
        parts = [_on_tangents(node, given, group) for group in groups]
    elif isinstance(operation, Elementwise):
        parts = [operation.times_slope(node, tangent, k) for k, tangent in moving.items()]
    else:
        adjoint = leaf(("transposed", node), node.shape)
        backs = [(operation.pull(node, adjoint, k), tangent) for k, tangent in moving.items()]
        parts = [pull_back({back: tangent}, [adjoint])[0] for back, tangent in backs if back]
    terms = [broadcast(part, node.shape) for part in parts if part]
    return sum(terms[1:], terms[0]) if terms else None


def _on_tangents(node: Node, given: Sequence[Node | None], group: range) -> Node:
    """The operation with tangents in place of a group of inputs in which it is linear."""
    inputs = list(node.inputs)
    for k in group:
        inputs[k] = given[k] or full(inputs[k].shape, 0)
    return node.operation.rebuild(node, inputs)


def batch(outputs: Sequence[Node], batched: Mapping[Node, Node], size: int) -> list[Node]:
    """The graph for `size` cases at once.

    `batched` replaces nodes by ones with a new last axis of that length. Every output gets that
    axis; work that does not depend on a replaced node stays as it is, and so is done once.
    """
    new = batched_nodes(outputs, batched, size)
    return [widen(node, new.get(node, node), size) for node in outputs]


def batched_nodes(
    outputs: Sequence[Node], batched: Mapping[Node, Node], size: int
) -> dict[Node, Node]:
    """What becomes of each node that changes. A loop's output may do so without the new axis."""
    new = dict(batched)
    some_lack_axis = any(x.ndim == y.ndim for x, y in batched.items())
    for node in walk(outputs, stop=batched):
        if node not in new and not new.keys().isdisjoint(node.inputs):
            operation, inputs = node.operation, [new.get(each, each) for each in node.inputs]
            if some_lack_axis and all(
                x.ndim == y.ndim for x, y in zip(node.inputs, inputs, strict=True)
            ):
                new[node] = operation.rebuild(node, inputs)
            elif operation.is_joint or operation is worst:
                new[node] = operation.batch(node, inputs, size)
                some_lack_axis = True
            else:
                new[node] = widen(node, operation.batch(node, inputs, size), size)
    return new


def unguarded(outputs: Sequence[Node]) -> list[Node]:
    """The graph with plain products in the chain rule: faster, and the same unless it gives NaN."""

    def rule(node: Node) -> Node:
        if node.operation is chain:
            return multiply(*node.inputs)
        if node.operation is contract and node.detail.guarded:
            a, b = node.inputs
            return contract(a, b, node.detail._replace(guarded=False))
        if isinstance(node.operation, Joint):
            return node.operation.rewritten(node, unguarded)
        return node

    return rewrite(outputs, rule=rule)
