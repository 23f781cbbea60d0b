"""Watches values where they reach the cost.

Under `np.where` or `max`, the extremes of a value may lie in rows that discard it. Then it is a
milder value that underflows or wraps to some effect.
"""

import functools

from talweg import graph
from talweg.graph import Kind, Node
from talweg.graph import elementwise as e
from talweg.trace import Watch


@functools.lru_cache(maxsize=64)
def where_live(cost: Node, watched: tuple[Watch, ...], results: tuple[Node, ...]) -> list[Watch]:
    """Each watch for extremes whose value may be discarded, on the rows where it is not."""
    nodes = {w.node for w in watched if not w.outcomes and w.node.kind is not Kind.BOOL}
    if not nodes:
        return []
    order, always = graph.walk([cost]), graph.constant(True)
    reached, held = graph.dependents(order, nodes), {*results, *[w.node for w in watched]}
    live = {cost: always}
    for node in reversed(order):
        for position, each in enumerate(node.inputs if node in live else ()):
            if each in reached and each.kind is not Kind.BOOL and each.size:
                mask = live[node] & _chooses(node, position, held)
                if mask.shape != each.shape or not isinstance(node.operation, e.Elementwise):
                    mask = graph.max_(mask)
                live[each] = live[each] | mask if each in live else mask
    return [
        Watch(node, ((live[node], True),))
        for node in order
        if node in nodes and live.get(node, always) is not always
    ]


def _chooses(node: Node, position: int, held: set[Node]) -> Node:
    """Where `node` takes this input. A rule's inner conditions are not the function's choices."""
    if node.operation is e.select and (node in held or node.inputs[0] in held):
        return node.inputs[0] if position == 1 else ~node.inputs[0]
    if node.operation in (e.maximum, e.minimum):
        return e.equal(node, node.inputs[position])
    return graph.constant(True)
