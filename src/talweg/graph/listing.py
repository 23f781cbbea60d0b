"""A graph as a flat list of plain values, which can go to another process however deep it is."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from talweg.graph.node import OPERATIONS, Node, constant, make, walk

Entry: TypeAlias = tuple[str, list[int], Any, Any, Any]  # operation, inputs, shape, kind, detail


def listed(groups: Sequence[Sequence[Node]]) -> tuple[list[Entry], list[list[int]]]:
    """An entry for each node, inputs first, and the positions of the nodes of each group."""
    order = walk(node for group in groups for node in group)
    places = {node: place for place, node in enumerate(order)}
    entries = [
        (node.operation.name, [places[x] for x in node.inputs], node.shape, node.kind, node.detail)
        for node in order
    ]
    return entries, [[places[node] for node in group] for group in groups]


def restored(entries: Sequence[Entry], groups: Sequence[Sequence[int]]) -> list[tuple[Node, ...]]:
    """The groups that were `listed`."""
    operations = {operation.name: operation for operation in OPERATIONS}
    nodes: list[Node] = []
    for name, inputs, shape, kind, detail in entries:
        if name == constant.name:
            nodes.append(constant(detail))
        else:
            nodes.append(make(operations[name], [nodes[k] for k in inputs], shape, kind, detail))
    return [tuple(nodes[place] for place in group) for group in groups]
