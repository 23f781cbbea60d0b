"""A loop for many cases at once. A state gets the batch's axis only if the batch reaches it."""

from collections.abc import Sequence
from functools import lru_cache

from talweg.graph.elementwise import select
from talweg.graph.loops.body import Body, Output
from talweg.graph.node import Kind, Node, leaf
from talweg.graph.reductions import max_
from talweg.graph.transforms import batched_nodes
from talweg.graph.views import widen


def batched(node: Node, inputs: Sequence[Node], size: int) -> Node:
    body, value, final = node.detail
    given = tuple(new.ndim > old.ndim for old, new in zip(node.inputs, inputs, strict=True))
    wide, nodes = _batched_body(body, given, size)
    count = len(body.state)
    first = [
        widen(old, new, size) if old in nodes else new
        for old, new in zip(body.state, inputs, strict=False)
    ]
    if len(wide.state) > count:  # it has gained the flag for whether any case goes on
        first.append(max_(first[-1]))
    value = batched_nodes([value], nodes, size).get(value, value)
    return Output(wide, value, final).of([*first, *inputs[count:]])


@lru_cache(maxsize=256)
def _batched_body(body: Body, given: tuple[bool, ...], size: int) -> tuple[Body, dict[Node, Node]]:
    """The body for a batch, and what has become of its nodes."""
    reached: set[Node] = set()
    more = body.flagged(given)
    while more:
        reached |= more
        uneven = not body.turns and body.state[-1] in reached  # the cases end in different turns
        if uneven:
            reached.update(body.state)
        leaves = {x: leaf(x.detail, (*x.shape, size), x.kind) for x in reached}
        nodes = batched_nodes(body.updates, leaves, size)
        pairs = zip(body.state, body.updates, strict=True)
        more = {x for x, update in pairs if nodes.get(update, update).ndim > x.ndim} - reached
    state, items, invariants = (tuple(leaves.get(x, x) for x in own) for own in body.groups)
    updates = [
        widen(old, nodes.get(old, old), size) if x in reached else nodes.get(old, old)
        for x, old in zip(body.state, body.updates, strict=True)
    ]
    if uneven:  # a case that has ended keeps its state, until all have
        updates = [select(state[-1], new, old) for new, old in zip(updates, state, strict=True)]
        state += (leaf(("carry", len(state)), (), Kind.BOOL),)
        updates.append(max_(updates[-1]))
    origin = body if body.by_tangents else None
    return body.with_nodes(state, items, invariants, updates, origin), nodes
