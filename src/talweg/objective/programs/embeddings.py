"""Updates a table only in the rows that a batch has read, where the rule leaves the others alone.

That holds if the rule adds to each of its arrays a term that vanishes with the gradient, as plain
descent and Adagrad do. Momentum, RMSprop and Adam change every row in every step.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from talweg import graph
from talweg.graph import Node, elementwise
from talweg.graph.indexing import last_positions

_GAIN = 4  # an element takes this much longer when it is gathered and scattered
_ZERO_AT_ZERO = {"square", "sqrt", "absolute", "sign", "tanh"}


class Touched(NamedTuple):
    """The gradient of a table, as a list of its rows. One that occurs again is zero elsewhere."""

    indices: tuple[Node, ...]
    gradient: Node

    def of(self, table: Node) -> Node:
        return graph.gather(table, *self.indices)

    def added(self, table: Node, terms: Node) -> Node:
        return table + graph.scatter(terms, *self.indices, table.shape)


def increments(rule: Sequence[Node], state: Sequence[Node], gradient: Node) -> list[Node] | None:
    """What the rule adds to each array, or None unless all of that is zero with the gradient."""
    vanishing = {gradient}
    for node in graph.walk(rule):
        zeros = [each in vanishing for each in node.inputs]
        groups = node.operation.linear_groups(node)
        if any(all(zeros[k] for k in group) for group in groups) or (
            node.operation.name in _ZERO_AT_ZERO and all(zeros)
        ):
            vanishing.add(node)
    terms = []
    for old, new in zip(state, rule, strict=True):
        if new is old:
            terms.append(graph.constant(0.0))
        elif new.operation is elementwise.add and {*new.inputs} - vanishing == {old}:
            terms += vanishing.intersection(new.inputs)
        elif new.operation is elementwise.subtract and new.inputs[0] is old:
            terms += [-term for term in new.inputs[1:] if term in vanishing]
    return terms if len(terms) == len(state) else None


def is_worth_it(table: Node, readers: Sequence[Node], rows: int) -> bool:
    """Whether `rows` of data touch a small part of `table`, which only `readers` read."""
    alike = len({len(node.inputs) for node in readers}) == 1
    gathered = alike and all(node.operation is graph.gather for node in readers)
    return gathered and _GAIN * rows * sum(node.size for node in readers) < table.size


def touched(gradient: Node) -> Touched | None:
    """`gradient` by rows, if it is a sum of scatters along the same axes."""
    scatters, pending = [], [gradient]
    while pending:
        node = pending.pop()
        if node.operation is elementwise.add:
            pending += node.inputs
        else:
            scatters.append(node)
    count = len(scatters[0].inputs) - 1
    if any(x.operation is not graph.scatter or len(x.inputs) != count + 1 for x in scatters):
        return None
    lengths, row = gradient.shape[:count], gradient.shape[count:]
    values, *indices = (
        graph.concatenate(
            [graph.reshape(x.inputs[k], (x.inputs[1].size, *(() if k else row))) for x in scatters]
        )
        for k in range(count + 1)
    )
    key = sum((x * math.prod(lengths[k + 1 :]) for k, x in enumerate(indices[:-1])), indices[-1])
    places = graph.gather(last_positions(key, math.prod(lengths)), key)
    return Touched(tuple(indices), graph.scatter(values, places, values.shape))
