"""Writing one row of an array at a computed position, in a form that can be recognised again."""

from typing import NamedTuple

import numpy as np

from talweg import graph
from talweg.graph import Node
from talweg.graph import elementwise as e


class Write(NamedTuple):
    base: Node
    axis: int
    index: Node  # type: ignore[assignment]
    row: Node

    def node(self) -> Node:
        shape = self.base.shape
        places = np.arange(shape[self.axis]).reshape(_thin(shape, self.axis, keep=True))
        row = graph.reshape(self.row, _thin(shape, self.axis))
        return e.select(e.equal(graph.constant(places), self.index), row, self.base)


def _thin(shape: graph.Shape, axis: int, keep: bool = False) -> graph.Shape:
    """`shape` with length one along `axis`, or else along all other axes."""
    return tuple(length if (k == axis) == keep else 1 for k, length in enumerate(shape))


def as_write(node: Node) -> Write | None:
    if node.operation is not e.select or node.inputs[0].operation is not e.equal:
        return None
    (places, index), row, base = node.inputs[0].inputs, *node.inputs[1:]
    counts = places.operation is graph.constant and places.ndim == node.ndim and not index.shape
    if not counts or base.shape != node.shape or places.size not in places.shape:
        return None
    axis = places.shape.index(places.size)
    thin = _thin(node.shape, axis)
    if not np.array_equal(places.detail.ravel(), np.arange(node.shape[axis])):
        return None
    if np.broadcast_shapes(row.shape, thin) != thin:
        return None
    return Write(base, axis, index, graph.reshape(graph.broadcast(row, thin), without(thin, axis)))


def without(shape: graph.Shape, axis: int) -> graph.Shape:
    return shape[:axis] + shape[axis + 1 :]


def row_of(x: Node, axis: int, index: Node) -> Node:
    return graph.gather(graph.move_axis(x, axis, 0), index)


def as_scatter(node: Node) -> Node:
    """A write that adds to its row, as a sum with a scatter, which costs only that row."""
    write = as_write(node)
    if not write or write.axis or write.row.operation not in (e.add, e.subtract):
        return node
    old, change = write.row.inputs
    if old is not row_of(write.base, 0, write.index) or node.kind is not graph.Kind.REAL:
        return node
    change = graph.scatter(graph.broadcast(change, old.shape), write.index, node.shape)
    return write.row.operation(write.base, change)
