"""Operations that only move elements: reshape, transpose, broadcast, slice and assemble.

`assemble` is the adjoint of a slice, and also concatenates and stacks.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from talweg.graph.node import OPERATORS, Kind, Linear, Node, Operation, Shape, constant, make

Window: TypeAlias = tuple[int | range, ...]  # one entry an axis, in bounds; an int drops its axis

_FEW = 512  # elements, whose order in memory does not matter
_LONG_AXIS = 256  # NumPy's inner loops reach their full speed on an axis of this length
_COPIED = 1024  # up to this many elements, filling an array is quicker than `np.broadcast_to`

common_shape = lru_cache(maxsize=1024)(np.broadcast_shapes)


def uniform(node: Node) -> Any:
    """The number that fills `node`, if the graph's structure tells it, else None."""
    if node.operation is broadcast:
        node = node.inputs[0]
    return node.detail.item() if node.operation is constant and node.size == 1 else None


def full(shape: Shape, value: float, kind: Kind = Kind.REAL) -> Node:
    return broadcast(constant(value, kind), shape)


def zeros_like(node: Node) -> Node:
    return full(node.shape, 0, node.kind)


def with_unit_axes(array: np.ndarray, ndim: int) -> Node:
    """A constant with last axes of length one up to `ndim`, so that it broadcasts over a batch."""
    return constant(array.reshape(array.shape + (1,) * (ndim - array.ndim)))


def widen(old: Node, new: Node, size: int) -> Node:
    """`new` with the batch axis, by repeating it if it still has the shape of `old`."""
    if new.ndim > old.ndim:
        return new
    return broadcast(reshape(new, (*new.shape, 1)), (*new.shape, size))


def unbroadcast(adjoint: Node, shape: Shape) -> Node:
    """Sum `adjoint` over the axes along which an operand of `shape` was repeated."""
    if adjoint.shape == shape:
        return adjoint
    padded = (1,) * (adjoint.ndim - len(shape)) + shape
    axes = tuple(axis for axis, length in enumerate(padded) if length != adjoint.shape[axis])
    return reshape(OPERATORS["sum"](adjoint, axes), shape)


def long_axis_last(allocate: Any, node: Node, real: np.dtype) -> Callable[[], np.ndarray] | None:
    """How to allocate `node` with its longest axis innermost, if NumPy's own order would be slow.

    NumPy's loops run along that axis, and the results of later operations inherit the order.
    """
    if node.size < _FEW or node.shape[-1] >= min(max(node.shape), _LONG_AXIS):
        return None
    order = sorted(range(node.ndim), key=lambda axis: node.shape[axis])
    shape, back = [node.shape[axis] for axis in order], np.argsort(order).tolist()
    dtype = node.kind.dtype(real)
    return lambda: allocate(shape, dtype).transpose(back)


class View(Operation):
    """An operation whose result has the elements of its one input, elsewhere."""

    linear = Linear.ALL

    def _make(self, x: Node, shape: Shape, detail: Any) -> Node:
        if (value := uniform(x)) is not None:
            return full(shape, value, x.kind)
        return make(self, (x,), shape, x.kind, detail)


class Reshape(View):
    name = "reshape"

    def __call__(self, x: Node, shape: Shape) -> Node:
        if math.prod(shape) != x.size:
            raise ValueError(f"cannot reshape an array of shape {x.shape} into {shape}")
        if x.operation is self:
            x = x.inputs[0]
        return x if x.shape == shape else self._make(x, shape, shape)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        shape = node.shape
        return (lambda x: x.reshape(shape)) if shape else (lambda x: x.flat[0])

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        return self(adjoint, node.inputs[0].shape)

    def batch(self, node: Node, inputs: Sequence[Node], size: int) -> Node:
        return self(inputs[0], (*node.shape, size))


class Transpose(View):
    name = "transpose"

    def __call__(self, x: Node, axes: tuple[int, ...]) -> Node:
        if x.operation is self:
            x, axes = x.inputs[0], tuple(x.detail[axis] for axis in axes)
        shape = tuple(x.shape[axis] for axis in axes)
        long = [axis for axis in axes if x.shape[axis] != 1]
        return reshape(x, shape) if long == sorted(long) else self._make(x, shape, axes)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        return operator.methodcaller("transpose", node.detail)

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        return self(adjoint, tuple(node.detail.index(axis) for axis in range(node.ndim)))

    def batch(self, node: Node, inputs: Sequence[Node], size: int) -> Node:
        return self(inputs[0], (*node.detail, node.ndim))


class Broadcast(View):
    name = "broadcast"

    def __call__(self, x: Node, shape: Shape) -> Node:
        if x.shape == shape:
            return x
        if common_shape(x.shape, shape) != shape:
            raise ValueError(f"cannot broadcast an array of shape {x.shape} to {shape}")
        if x.operation is self:
            x = x.inputs[0]
        if x.size == math.prod(shape) > 1 or (x.size == 1 and not shape):
            return reshape(x, shape)
        return make(self, (x,), shape, x.kind, shape)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        shape = node.shape
        if node.size <= _COPIED:
            return lambda x: np.full(shape, x)
        return lambda x: np.broadcast_to(x, shape)

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        return unbroadcast(adjoint, node.inputs[0].shape)

    def batch(self, node: Node, inputs: Sequence[Node], size: int) -> Node:
        return self(inputs[0], (*node.shape, size))


def _index(window: Window) -> tuple[int | slice, ...]:
    return tuple(part if isinstance(part, int) else _as_slice(part) for part in window)


def _as_slice(span: range) -> slice:
    """A range that runs down to 0 has a negative stop, which a slice would count from the end."""
    return slice(span.start, None if span.stop < 0 else span.stop, span.step)


def whole_window(shape: Shape) -> Window:
    return tuple(map(range, shape))


def _tidy(window: Window) -> Window:
    """With every empty range written as `range(0)`, whose bounds are valid on any axis."""
    return tuple(part if isinstance(part, int) or part else range(0) for part in window)


class Slice(View):
    name = "slice"

    def __call__(self, x: Node, window: Window) -> Node:
        window = _tidy(window)
        if window == whole_window(x.shape):
            return x
        if x.operation is assemble and all(isinstance(part, int) for part in window):
            return self._element(x, window)
        shape = tuple(len(part) for part in window if isinstance(part, range))
        return self._make(x, shape, window)

    def _element(self, x: Node, element: Any) -> Node:
        """One element of an assembled array, straight from the parts that hold it."""
        add = OPERATORS["logical_or" if x.kind is Kind.BOOL else "add"]
        result, places = constant(0, x.kind), [(x, element)]
        for array, place in places:  # the list grows, since a part may be assembled itself
            if array.operation is not assemble:
                result = add(result, self(array, place))
                continue
            for part, window in zip(array.inputs, array.detail[1], strict=True):
                pairs = list(zip(place, window, strict=True))
                if all(at == span if isinstance(span, int) else at in span for at, span in pairs):
                    inner = tuple(span.index(at) for at, span in pairs if isinstance(span, range))
                    places.append((part, inner))
        return result

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        return operator.itemgetter(_index(node.detail))

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        return assemble([adjoint], node.inputs[0].shape, [node.detail])

    def batch(self, node: Node, inputs: Sequence[Node], size: int) -> Node:
        return self(inputs[0], (*node.detail, range(size)))


class Assemble(Operation):
    """Zeros, with each part added into its window. Parts have their windows' shapes."""

    name = "assemble"
    linear = Linear.ALL

    def __call__(self, parts: Sequence[Node], shape: Shape, windows: Sequence[Window]) -> Node:
        kind = max(part.kind for part in parts)
        kept = [
            (OPERATORS["cast"](part, kind), _tidy(window))
            for part, window in zip(parts, windows, strict=True)
            if part.size and uniform(part) != 0
        ]
        if not kept:
            return full(shape, 0, kind)
        inputs, places = zip(*kept, strict=True)
        if places == (whole_window(shape),):
            return inputs[0]
        return make(self, inputs, shape, kind, (shape, places))

    def rebuild(self, node: Node, inputs: Sequence[Node]) -> Node:
        return self(inputs, *node.detail)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        in_c_order = partial(np.zeros, node.shape, node.kind.dtype(real))
        zeros = long_axis_last(np.zeros, node, real) or in_c_order
        indices = [_index(window) for window in node.detail[1]]

        def assembled(*parts: Any) -> np.ndarray:
            result = zeros()
            for index, part in zip(indices, parts, strict=True):
                result[index] += part
            return result

        return assembled

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        return slice_(adjoint, node.detail[1][position])

    def batch(self, node: Node, inputs: Sequence[Node], size: int) -> Node:
        parts = [widen(old, new, size) for old, new in zip(node.inputs, inputs, strict=True)]
        return self(parts, (*node.shape, size), [(*each, range(size)) for each in node.detail[1]])


reshape = Reshape()
transpose = Transpose()
broadcast = Broadcast()
slice_ = Slice()
assemble = Assemble()


def move_axis(x: Node, source: int, destination: int) -> Node:
    axes = [axis for axis in range(x.ndim) if axis != source % x.ndim]
    axes.insert(destination % x.ndim, source % x.ndim)
    return transpose(x, tuple(axes))


def concatenate(parts: Sequence[Node], axis: int = 0) -> Node:
    """Join `parts`, whose other axes agree, along the non-negative `axis`."""
    before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
    windows, start = [], 0
    for part in parts:
        span = range(start, start + part.shape[axis])
        windows.append((*whole_window(before), span, *whole_window(after)))
        start = span.stop
    return assemble(parts, (*before, start, *after), windows)


def stack(parts: Sequence[Node]) -> Node:
    """Join `parts` of one shape along a new first axis."""
    shape = parts[0].shape
    windows = [(k, *whole_window(shape)) for k in range(len(parts))]
    return assemble(parts, (len(parts), *shape), windows)
