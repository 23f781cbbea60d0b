"""Reading and adding at computed positions.

Indices are clamped into range, so neither operation can fail or touch foreign memory. Whoever
builds a gather wraps negative indices first, and reports those that are out of range.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg.graph.elementwise import equal, maximum, minimum, select
from talweg.graph.node import Kind, Linear, Node, Operation, Shape, constant, make
from talweg.graph.reductions import sum_
from talweg.graph.views import (
    broadcast,
    common_shape,
    full,
    move_axis,
    reshape,
    uniform,
    widen,
    with_unit_axes,
)

_FEW = 32  # a batched table of up to this many entries is searched with a mask, which vectorises


def _positions(indices: Sequence[Any], lengths: Shape) -> Any:
    """Several indices as one, into the flattened leading axes."""
    if len(indices) == 1:
        return indices[0]
    return np.ravel_multi_index(tuple(indices), lengths, mode="clip")


def _batch_indices(old: Sequence[Node], new: Sequence[Node], size: int) -> list[Node]:
    return [widen(before, after, size) for before, after in zip(old, new, strict=True)]


def _hits(index: Node, length: int, ndim: int) -> Node:
    """A mask of shape (length, 1, ..., batch) that is true where a batch of indices points."""
    places = with_unit_axes(np.arange(length), ndim)
    return equal(places, minimum(maximum(index, 0), length - 1))


class Gather(Operation):
    """`table[i, j, ...]`, for integer nodes that broadcast together."""

    name = "gather"
    linear = Linear.FIRST

    def __call__(self, table: Node, *indices: Node) -> Node:
        common = common_shape(*[index.shape for index in indices])
        shape = common + table.shape[len(indices) :]
        if 0 in shape:
            return full(shape, 0, table.kind)
        if not table.size:
            raise IndexError("an empty array has no elements to index")
        if (value := uniform(table)) is not None:
            return full(shape, value, table.kind)
        inputs = (table, *[broadcast(index, common) for index in indices])
        return make(self, inputs, shape, table.kind)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        count, shape = len(node.inputs) - 1, node.inputs[0].shape
        flat = (math.prod(shape[:count]), *shape[count:])
        return lambda table, *indices: table.reshape(flat).take(
            _positions(indices, shape[:count]), axis=0, mode="clip"
        )

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        return scatter(adjoint, *node.inputs[1:], node.inputs[0].shape)

    def batch(self, node: Node, inputs: Sequence[Node], size: int) -> Node:
        (table, *indices), rank = inputs, node.inputs[1].ndim
        if tuple(indices) == node.inputs[1:]:
            return self(table, *indices)
        indices = _batch_indices(node.inputs[1:], indices, size)
        if table.ndim > node.inputs[0].ndim:
            is_lookup = len(indices) == 1 and rank == 0 and table.shape[0] <= _FEW
            if is_lookup and table.kind is not Kind.BOOL:
                hits = _hits(indices[0], table.shape[0], table.ndim)
                return sum_(select(hits, table, 0), (0,))
            table, indices = move_axis(table, -1, 0), [constant(np.arange(size)), *indices]
        return move_axis(self(table, *indices), rank, -1)


class Scatter(Operation):
    """`np.add.at` into zeros of a given shape. Arguments: the values, the indices, the shape."""

    name = "scatter"
    linear = Linear.FIRST

    def __call__(self, values: Node, *rest: Any) -> Node:
        *indices, shape = rest
        common = common_shape(*[index.shape for index in indices])
        if uniform(values) == 0 or not values.size:
            return full(shape, 0)
        inputs = (values, *[broadcast(index, common) for index in indices])
        return make(self, inputs, shape, Kind.REAL, shape)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        count, shape = len(node.inputs) - 1, node.shape
        length, width = math.prod(shape[:count]), math.prod(shape[count:])
        first, last = np.array([0, length - 1])  # `clip` is slow to start on Python's integers

        def scattered(values: Any, *indices: Any) -> np.ndarray:
            places = _positions(indices, shape[:count]).ravel().clip(first, last)
            if width > 1:
                places = (places[:, None] * width + np.arange(width)).ravel()
            sums = np.bincount(places, values.ravel(), length * width)
            return sums.reshape(shape).astype(real, copy=False)

        return scattered

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        return gather(adjoint, *node.inputs[1:])

    def batch(self, node: Node, inputs: Sequence[Node], size: int) -> Node:
        values, rank = widen(node.inputs[0], inputs[0], size), node.inputs[1].ndim
        if tuple(inputs[1:]) == node.inputs[1:]:
            return self(values, *inputs[1:], (*node.shape, size))
        indices = _batch_indices(node.inputs[1:], inputs[1:], size)
        if len(indices) == 1 and rank == 0 and node.shape[0] <= _FEW:
            hits = _hits(indices[0], node.shape[0], node.ndim + 1)
            return select(hits, reshape(values, (1, *values.shape)), 0)
        member = constant(np.arange(size))
        result = self(move_axis(values, -1, rank), member, *indices, (size, *node.shape))
        return move_axis(result, 0, -1)


class LastPositions(Operation):
    """For each number below `length`, the last position at which a vector of indices holds it.

    Where it holds none the result may be anything, so that the work need not grow with `length`.
    """

    name = "last_positions"

    def __call__(self, indices: Node, length: int) -> Node:
        positions = constant(np.arange(indices.size))
        return make(self, (positions, indices), (length,), Kind.INTEGER)

    def rebuild(self, node: Node, inputs: Sequence[Node]) -> Node:
        return self(inputs[1], node.size)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        def last(positions: np.ndarray, indices: np.ndarray) -> np.ndarray:
            found = np.zeros(node.shape, np.int64)
            found.put(indices, positions, mode="clip")
            return found

        return last


gather = Gather()
scatter = Scatter()
last_positions = LastPositions()
