"""Functions that convert, join and rearrange arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from talweg import graph
from talweg.graph import Node, Shape, constant, reshape
from talweg.graph import elementwise as e
from talweg.trace import indexing
from talweg.trace.functions.arithmetic import astype
from talweg.trace.functions.reductions import Axis, axes_of, flat, part
from talweg.trace.rules import Selection, define, is_symbolic, lift, rows, rows_at, rule, table


def _hollow(x: Node) -> np.ndarray:
    """An array of the same shape with no memory, on which NumPy works out shapes and errors."""
    return np.broadcast_to(False, x.shape)


@rule("array")
@rule("asarray asanyarray ascontiguousarray", form="view")
def array(
    a: Any,
    dtype: type | None = None,
    *,
    ndmin: int = 0,
    copy: bool | None = None,
    order: str = "K",
    subok: bool = False,
) -> Any:
    if type(a) is Selection and ndmin <= a.values.ndim:
        return Selection(array(a.values, dtype), a.mask)
    x = lift(a) if dtype is None else astype(lift(a), np.dtype(dtype))
    return reshape(x, (1,) * (ndmin - x.ndim) + x.shape)


@rule("copy")
def _copy(a: Any, order: str = "K", subok: bool = False) -> Any:
    return array(a)


define("method", "to_numpy", array)
define("attribute", "values real", array, "view")


@rule("reshape", form="view")
def _reshape(a: Node, shape: Shape, order: str = "C") -> Node:
    shape, order = _hollow(a).reshape(shape).shape, (order or "C").upper()
    if order not in ("C", "F"):
        raise ValueError(f"the order {order!r} depends on how the array lies in memory")
    return _transpose(reshape(_transpose(a), shape[::-1])) if order == "F" else reshape(a, shape)


@rule("reshape", "method", form="view")
def _reshape_method(a: Node, *shape: int, order: str = "C") -> Node:
    return _reshape(a, shape[0] if len(shape) == 1 else shape, order)  # type: ignore[arg-type]


def _as_stored(a: Node) -> Node | None:
    """`a` with its axes in the order of memory. That is known for views of an argument."""
    stored = a.inputs[0] if a.operation is graph.transpose else a
    source = stored.inputs[0] if stored.operation is reshape else stored
    return stored if a.ndim < 2 or source.operation is graph.leaf else None


@rule("ravel", form="view")
@rule("flatten", "method")
def _ravel(a: Node, order: str = "C") -> Node:
    if order == "K" and (stored := _as_stored(a)):
        return flat(stored)
    return _reshape(a, (-1,), order) if a.size else flat(a)


@rule("transpose", form="view")
@rule("T", "attribute", form="view")
def _transpose(a: Node, axes: Shape | None = None) -> Node:
    order = range(a.ndim)[::-1] if axes is None else [axis % a.ndim for axis in axes]
    return graph.transpose(a, tuple(order))


@rule("transpose", "method", form="view")
def _transpose_method(a: Node, *axes: int) -> Node:
    if len(axes) == 1 and not np.isscalar(axes[0]):
        return _transpose(a, axes[0])  # type: ignore[arg-type]
    return _transpose(a, axes or None)


@rule("swapaxes", form="view")
def swapaxes(a: Node, axis1: int, axis2: int) -> Node:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return graph.transpose(a, tuple(order))


@rule("moveaxis", form="view")
def _moveaxis(a: Node, source: int, destination: int) -> Node:
    return graph.move_axis(a, source, destination)


@rule("broadcast_to")
def broadcast_to(array: Node, shape: Shape) -> Node:
    return graph.broadcast(array, np.broadcast_shapes(shape))


@rule("broadcast_arrays")
def _broadcast_arrays(*args: Node) -> tuple[Node, ...]:
    shape = np.broadcast_shapes(*[each.shape for each in args])
    return tuple(graph.broadcast(each, shape) for each in args)


@rule("meshgrid")
def _meshgrid(*xi: Node, indexing: str = "xy") -> tuple[Node, ...]:
    axes = np.meshgrid(*[_hollow(x) for x in xi], indexing=indexing, sparse=True)  # type: ignore[call-overload]
    return _broadcast_arrays(*[reshape(x, axis.shape) for x, axis in zip(xi, axes, strict=True)])


@rule("flip", form="view")
def flip(m: Node, axis: Axis = None) -> Node:
    axes = axes_of(m, axis)
    window = [range(n)[::-1] if k in axes else range(n) for k, n in enumerate(m.shape)]
    return graph.slice_(m, tuple(window))


def _reshaping(function: Callable[..., np.ndarray]) -> Callable[..., Node]:
    def reshaped(a: Node, *arguments: int, **options: int) -> Node:
        return reshape(a, function(_hollow(a), *arguments, **options).shape)

    return reshaped


def rearranging(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that only moves elements: NumPy moves their positions, and we follow."""

    def rearranged(a: Node, *arguments: int, **options: int) -> Any:
        places = function(indexing.positions(a.shape), *arguments, **options)
        if isinstance(places, list):
            return [indexing.pick(a, each) for each in places]
        return indexing.pick(a, places)

    return rearranged


def _at_least(function: Callable[..., np.ndarray]) -> Callable[..., Any]:
    one = _reshaping(function)
    return lambda *arys: one(*arys) if len(arys) == 1 else tuple(map(one, arys))


for _name in ("squeeze", "expand_dims"):
    define("numpy", _name, _reshaping(getattr(np, _name)), "view")
for _name in ("atleast_1d", "atleast_2d", "atleast_3d"):
    define("numpy", _name, _at_least(getattr(np, _name)), "view")
_REARRANGING = "diagonal delete flipud fliplr rot90 split array_split hsplit vsplit resize"
for _name in _REARRANGING.split():
    define("numpy", _name, rearranging(getattr(np, _name)))
_at_least_1d, _at_least_2d = _reshaping(np.atleast_1d), _reshaping(np.atleast_2d)


def concatenate(arrays: list[Node], axis: int | None = 0) -> Node:
    if axis is None:
        return graph.concatenate([flat(each) for each in arrays])
    (axis,) = axes_of(arrays[0], axis)
    if len({(each.ndim, each.shape[:axis] + each.shape[axis + 1 :]) for each in arrays}) > 1:
        raise ValueError("the arrays to join must agree on all other axes")
    return graph.concatenate(arrays, axis)


@rule("stack")
def _stack(arrays: Node, axis: int = 0) -> Node:
    return graph.move_axis(arrays, 0, axis)


def _joined(
    arrays: Any, shaped: Callable[[Node], Node], axis: Callable[[Node], int | None]
) -> Node:
    """One array's rows are joined by a reshape, since a long loop may have made them."""
    if type(arrays) is not Node or not arrays.size:
        parts = [*map(shaped, rows(arrays))]
        return concatenate(parts, axis(parts[0]))
    first = shaped(rows_at(arrays, 0))
    if (place := axis(first)) is None:
        return flat(arrays)
    (place,), count = axes_of(first, place), arrays.shape[0]
    parts_last = graph.move_axis(reshape(arrays, (count, *first.shape)), 0, place)
    shape = tuple(n * count if k == place else n for k, n in enumerate(first.shape))
    return reshape(parts_last, shape)


@rule("concatenate")
def _concatenate(arrays: Any, axis: int | None = 0) -> Node:
    return _joined(arrays, lambda x: x, lambda _: axis)


@rule("hstack")
def _hstack(tup: Any) -> Node:
    return _joined(tup, _at_least_1d, lambda first: 1 if first.ndim > 1 else 0)


@rule("vstack")
def _vstack(tup: Any) -> Node:
    return _joined(tup, _at_least_2d, lambda _: 0)


@rule("column_stack")
def _column_stack(tup: Any) -> Node:
    return _joined(tup, lambda x: x if x.ndim > 1 else reshape(x, (x.size, 1)), lambda _: 1)


define("index trick", "r_", lambda *parts: concatenate([_at_least_1d(each) for each in parts]))
define("index trick", "c_", lambda *parts: _column_stack(list(parts)))


@rule("append")
def _append(arr: Node, values: Node, axis: int | None = None) -> Node:
    return concatenate([arr, values], axis)


@rule("insert")
def _insert(arr: Node, obj: int, values: Node, axis: int | None = None) -> Node:
    old, new = indexing.positions(arr.shape), indexing.positions(values.shape) + arr.size
    places = np.insert(old, obj, new, axis)
    return indexing.pick(concatenate([arr, e.cast(values, arr.kind)], None), places)


@rule("pad")
def pad(
    array: Node, pad_width: ArrayLike, mode: str = "constant", constant_values: Node | None = None
) -> Node:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return rearranging(np.pad)(array, pad_width, mode)
    if mode != "constant":
        raise ValueError(f"padding with {mode!r} does not trace")
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    shape = tuple(n + sum(pair) for n, pair in zip(array.shape, widths, strict=True))
    inside = tuple(slice(low, low + n) for n, (low, _) in zip(array.shape, widths, strict=True))
    border = indexing.fitted(reshape(constant_values or constant(0), ()), shape, array.kind)
    return indexing.write(border, inside, array)


@rule("tile")
def _tile(A: Node, reps: int) -> Node:
    counts = np.atleast_1d(reps).tolist()
    shape = (1,) * (len(counts) - A.ndim) + A.shape
    pairs = list(zip([1] * (len(shape) - len(counts)) + counts, shape, strict=True))
    spread = reshape(A, tuple(n for _, length in pairs for n in (1, length)))
    return reshape(graph.broadcast(spread, sum(pairs, ())), tuple(map(math.prod, pairs)))


@rule("repeat")
def _repeat(a: Node, repeats: int, axis: int | None = None) -> Node:
    a = flat(a) if axis is None else a
    return part(a, np.arange(a.shape[axis or 0]).repeat(repeats), axis or 0)


@rule("roll")
def _roll(a: Node, shift: Any, axis: Axis = None) -> Node:
    if axis is None:
        return reshape(_roll(flat(a), shift, 0), a.shape)
    shifts = lift(shift) if is_symbolic(shift) else np.asarray(shift)
    for k, along in np.broadcast(np.arange(shifts.size), axis):
        length = a.shape[along]
        if isinstance(shifts, Node):  # as when an image is shifted by a draw
            steps = e.cast(part(flat(shifts), int(k), 0), graph.Kind.INTEGER)
            a = part(a, e.remainder(table(np.arange(length)) - steps, length), int(along))
        else:
            cut = -int(shifts.flat[k]) % length
            a = concatenate([part(a, slice(cut, None), along), part(a, slice(cut), along)], along)
    return a


@rule("take")
def _take(a: Node, indices: Any, axis: int | None = None) -> Node:
    return part(flat(a) if axis is None else a, indices, axis or 0)


@rule("take_along_axis")
def _take_along_axis(arr: Node, indices: Node, axis: int = -1) -> Any:
    key: list[Any] = list(np.indices(arr.shape, sparse=True))
    key[axis] = indices
    return indexing.read(arr, tuple(key))


@rule("size")
@rule("size", "attribute")
def size(a: Any) -> Any:
    if type(a) is Selection:
        return graph.sum_(a.mask) * math.prod(a.values.shape[1:])
    return lift(a).size


@rule("tolist", "method")
def _tolist(a: Node) -> Any:
    return [_tolist(row) for row in rows(a)] if a.ndim else a


define("method", "item", lambda a: reshape(a, ()))
define("attribute", "flat", flat)
define("attribute", "ndim", lambda a: a.ndim)
define("numpy", "ndim", lambda a: a.ndim)
define("numpy", "shape", lambda a: a.shape)
define("numpy", "iscomplexobj", lambda a: False)
