"""NumPy's indexing on nodes: reading `x[key]`, and the array that `x[key] = value` leaves.

A key of known integers and slices is a *window*, and becomes a slice of the graph. Arrays of
indices become a gather, and a computed mask a `Selection`.
"""

import functools
import math
import operator
from typing import Any

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node, Shape
from talweg.graph.elementwise import cast, select
from talweg.graph.views import Window
from talweg.trace.loops import ragged
from talweg.trace.loops.writes import Write, row_of
from talweg.trace.recording import IndexCheck, active, refuse
from talweg.trace.rules import Selection, is_symbolic, lift, refuse_selection, rows_at, table

element = functools.lru_cache(maxsize=1024)(graph.slice_)


def is_integer(part: Any) -> bool:
    return type(part) is int or isinstance(part, np.integer)


def as_tuple(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def is_basic(key: Any) -> bool:
    """Whether it is NumPy's basic indexing, which gives a view."""
    return all(map(_is_basic_part, as_tuple(key)))


def _is_basic_part(part: Any) -> bool:
    if type(part) is Node:
        return part.kind is Kind.INTEGER and not part.shape
    return part is None or part is ... or type(part) is slice or is_integer(part)


def _within(index: int, length: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of bounds for an axis of size {length}")
    return int(index) % length


def window(key: Any, shape: Shape) -> Window | None:
    """The window that a key of known integers and slices picks, or None for any other key."""
    if type(key) is int and len(shape) == 1:
        return (_within(key, shape[0]),)
    parts = as_tuple(key)
    if not all(is_integer(part) or type(part) is slice or part is ... for part in parts):
        return None
    if is_symbolic(parts):
        return None
    return tuple(
        range(length)[part] if type(part) is slice else _within(part, length)
        for part, length in zip(_spelled_out(parts, shape), shape, strict=True)
    )


def _axes_taken(part: Any) -> int:
    if type(part) in (Node, np.ndarray) and _kind(part) is Kind.BOOL:
        return part.ndim
    return 0 if part is None or part is ... else 1


def _kind(part: Any) -> Kind:
    return part.kind if type(part) is Node else Kind.of(part.dtype)


def _spelled_out(parts: Any, shape: Shape) -> list[Any]:
    """The key with a slice for each axis that it leaves out."""
    missing = len(shape) - sum(map(_axes_taken, parts))
    if missing < 0:
        raise IndexError(f"too many indices for an array of shape {shape}")
    at = next((k for k, part in enumerate(parts) if part is ...), len(parts))
    return [*parts[:at], *[slice(None)] * missing, *parts[at + 1 :]]


def _parts(key: Any) -> list[Any]:
    """Each part of the key as a slice, None, an ellipsis, an array or a node."""
    return [_part(part) for part in as_tuple(key)]


def _part(part: Any) -> Any:
    if part is None or part is ... or type(part) is slice:
        return part
    if not is_symbolic(part):
        return np.asarray(part, None if np.size(part) else int)
    # The positions that `np.nonzero` finds index as their mask does.
    if type(part) is Selection and part.values is graph.constant(np.arange(part.mask.size)):
        return part.mask
    return lift(part)


def checked(index: Any, length: int) -> Node:
    """An index, wrapped if negative. A computed one is checked whenever the graph runs."""
    if _kind(index) is not Kind.INTEGER:
        raise IndexError("an index must be an integer")
    if type(index) is not Node:
        lowest = index.min(initial=0)
        if index.size:
            _within(lowest, length)
            _within(index.max(), length)
        return table(index % length if lowest < 0 else index)
    recording = active.get()
    known = recording.turns.known(index)
    if known is not None and -length <= known.min() and known.max() < length:
        return ragged.wrapped(index, length)
    outside = (index < -length) | (index >= length)
    recording.raise_if(outside, IndexError)
    recording.checks[IndexCheck(recording.on_path(outside), index, length)] = None
    recording.watch(index, length)
    return select(index < 0, index + length, index)


def _computed_mask(parts: list[Any], shape: Shape) -> Node | None:
    mask, *rest = parts
    if type(mask) is not Node or mask.kind is not Kind.BOOL:
        return None
    if not all(type(part) is slice and part == slice(None) for part in rest):
        return None
    _check_mask(mask, shape)
    return mask


def _check_mask(mask: Node | np.ndarray, shape: Shape) -> None:
    if mask.shape != shape[: mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not fit an array of shape {shape}")


def _first_step(x: Node, key: Any) -> tuple[int, Any, tuple[Any, ...]] | None:
    """An axis to index before the others, its part of the key, and the key for what that gives.

    That is one with a computed slice, or inside a lifted loop one with a computed position.
    """
    parts = as_tuple(key)
    places = [k for k, part in enumerate(parts) if type(part) is slice and is_symbolic(part)]
    if not places and active.get().turns.depth:
        places = [k for k, part in enumerate(parts) if type(part) is Node]
        if not is_basic(parts) or (len(places) > 1 and active.get().turns.is_constant(x)):
            return None
    if not places:
        return None
    before, part, after = parts[: places[0]], parts[places[0]], parts[places[0] + 1 :]
    taken = [sum(map(_axes_taken, _parts(side))) for side in (before, after)]
    axis = x.ndim - 1 - taken[1] if any(each is ... for each in before) else taken[0]
    if sum(taken) >= x.ndim:
        raise IndexError(f"too many indices for an array of shape {x.shape}")
    kept = (slice(None),) if type(part) is slice else ()
    return axis, part, (*before, *kept, *after)


def _is_mask_within(key: Any, x: Selection) -> bool:
    """As in `x[x > 0]`."""
    return type(key) is Selection and key.mask is x.mask and key.values.kind is Kind.BOOL


def read_selection(x: Selection, key: Any) -> Node | Selection:
    """Its first axis can be indexed only if its elements come first."""
    first, *rest = as_tuple(key)
    if type(first) is slice and not is_symbolic(first) and first == slice(None):
        return Selection(lift(read(x.values, key)), x.mask)
    if _is_mask_within(first, x) and not rest:
        return Selection(x.values, x.mask & first.values)
    x = ragged.compacted(x) if active.get().turns.depth else x
    length = ragged.length_of(x)
    if length and type(first) is slice:
        picked, key = ragged.sliced(x.values, first, length), (slice(None), *rest)
        return read(picked, key) if isinstance(picked, Node) else read_selection(picked, key)
    if length and (is_integer(first) or (type(first) is Node and first.kind is Kind.INTEGER)):
        return read(x.values, (ragged.wrapped(first, length), *rest))
    return refuse_selection()


def read(x: Node, key: Any) -> Node | Selection:
    if (place := window(key, x.shape)) is not None:
        return element(x, place)
    if type(key) is Selection and key.values.kind is Kind.INTEGER and ragged.length_of(key):
        return Selection(lift(read(x, key.values)), key.mask)
    if step := _first_step(x, key):
        axis, part, rest = step
        if type(part) is Node:
            return read(row_of(x, axis, checked(part, x.shape[axis])), rest)
        picked = ragged.sliced(graph.move_axis(x, axis, 0), part, x.shape[axis])
        if type(picked) is Selection and not axis:
            return read_selection(picked, rest)
        return read(graph.move_axis(lift(picked), 0, axis), rest)
    parts = _parts(key)
    if mask := _computed_mask(parts, x.shape):
        values = graph.reshape(x, (mask.size, *x.shape[mask.ndim :]))
        return ragged.selected(values, graph.reshape(mask, (mask.size,)))
    return _read_advanced(x, parts)


def _read_advanced(x: Node, parts: list[Any]) -> Node:
    """First the slices and new axes, then one gather along the axes that arrays index."""
    spans: list[range] = []
    shape: list[int] = []
    indices: dict[int, Any] = {}
    for part in _spelled_out(parts, x.shape):
        if part is None:
            shape.append(1)
            continue
        for each in _integer_parts(part, x.shape[len(spans) :]):
            length = x.shape[len(spans)]
            if type(each) is not slice:
                indices[len(shape)] = each
            spans.append(range(length)[each] if type(each) is slice else range(length))
            shape.append(len(spans[-1]))
    x = graph.reshape(graph.slice_(x, tuple(spans)), tuple(shape))
    if not indices:
        return x
    axes = list(indices)
    x = graph.transpose(x, (*axes, *[axis for axis in range(x.ndim) if axis not in axes]))
    result = _take(x, list(indices.values()))
    if axes[-1] - axes[0] >= len(axes):  # as in NumPy, indices that stand apart come first
        return result
    rank = result.ndim - (x.ndim - len(axes))
    order = [*range(rank, result.ndim)]
    return graph.transpose(result, (*order[: axes[0]], *range(rank), *order[axes[0] :]))


def _integer_parts(part: Any, shape: Shape) -> tuple[Any, ...]:
    if type(part) is slice or _kind(part) is not Kind.BOOL:
        return (part,)
    if type(part) is Node:
        refuse("a computed mask is combined with other indices", "Index in two steps")
    _check_mask(part, shape)
    return part.nonzero()


def _take(x: Node, indices: list[Any]) -> Node:
    lengths = x.shape[: len(indices)]
    if all(type(index) is np.ndarray and not index.ndim for index in indices):
        return element(x, window(tuple(map(operator.index, indices)), x.shape))
    nodes = [checked(index, length) for index, length in zip(indices, lengths, strict=True)]
    if len(nodes) == 1 and nodes[0].operation is graph.constant:
        return take_known(x, nodes[0].detail)
    return graph.gather(x, *nodes)


def take_known(x: Node, index: np.ndarray) -> Node:
    """`x[index]`: a slice if the indices are evenly spaced, else a gather."""
    flat = index.ravel()
    step = int(flat[1] - flat[0]) if flat.size > 1 else 1
    if not (flat.size and step and (np.diff(flat) == step).all()):
        return graph.gather(x, table(index))
    span = range(int(flat[0]), int(flat[-1]) + (1 if step > 0 else -1), step)
    return graph.reshape(rows_at(x, span), index.shape + x.shape[1:])


def positions(shape: Shape) -> np.ndarray:
    return np.arange(math.prod(shape)).reshape(shape)


def pick(x: Node, places: Any) -> Node:
    """The elements of `x` at known places in its flattened form."""
    return take_known(graph.reshape(x, (x.size,)), np.asarray(places))


def fitted(value: Node, shape: Shape, kind: Kind) -> Node:
    """`value` as an assignment converts it."""
    extra = value.ndim - len(shape)
    if extra > 0:
        value = graph.reshape(value, value.shape[extra:])
    return graph.broadcast(cast(value, kind), shape)


def window_shape(place: Window) -> Shape:
    return tuple(len(part) for part in place if type(part) is range)


def as_key(place: Window) -> tuple[Any, ...]:
    """The NumPy key of a window whose ranges ascend."""
    return tuple(part if isinstance(part, int) else slice(part.start, part.stop) for part in place)


def write(x: Node, key: Any, value: Any) -> Node:
    place = window(key, x.shape)
    if place == tuple(map(range, x.shape)):
        return fitted(lift(value), x.shape, x.kind)
    if place is not None and all(isinstance(part, int) or part.step == 1 for part in place):
        return _write_block(x, place, fitted(lift(value), window_shape(place), x.kind))
    if not is_symbolic(key):
        return put(x, np.asarray(positions(x.shape)[key]), lift(value))
    if step := _first_step(x, key):
        return _write_stepwise(x, value, *step)
    if mask := _computed_mask(_parts(key), x.shape):
        return _write_masked(x, mask, value)
    return _write_gathered(x, key, value)


def _write_masked(x: Node, mask: Node, value: Any) -> Node:
    rest = x.shape[mask.ndim :]
    may_be_selected = type(value) in (Node, Selection) and mask.ndim == 1
    if may_be_selected and (whole := ragged.spread(value, mask)):
        value = whole
    elif type(value) is Selection and value.mask is graph.reshape(mask, (mask.size,)):
        value = graph.reshape(value.values, x.shape)
    else:
        value = fitted(lift(value), rest, x.kind)
    return select(graph.reshape(mask, mask.shape + (1,) * len(rest)), cast(value, x.kind), x)


def _write_gathered(x: Node, key: Any, value: Any) -> Node:
    places = lift(read(graph.constant(positions(x.shape)), key))
    value = fitted(lift(value), places.shape, x.kind)
    flat, everywhere = graph.reshape(x, (x.size,)), graph.constant(np.arange(x.size))
    active.get().spend(places.size)
    for at in np.ndindex(places.shape):  # in order, since the last write to a place wins
        hit = graph.elementwise.equal(everywhere, element(places, at))
        flat = select(hit, element(value, at), flat)
    return graph.reshape(flat, x.shape)


def write_selection(x: Selection, key: Any, value: Any) -> Selection:
    first, *rest = as_tuple(key)
    if _is_mask_within(first, x):
        return Selection(write(x.values, first.values, value), x.mask)
    if not (length := ragged.length_of(x)) or not (is_integer(first) or type(first) is Node):
        refuse_selection()
    return Selection(write(x.values, (ragged.wrapped(first, length), *rest), value), x.mask)


def _write_stepwise(x: Node, value: Any, axis: int, part: Any, rest: tuple[Any, ...]) -> Node:
    if type(part) is Node:
        index = checked(part, x.shape[axis])
        old = row_of(x, axis, index)
        return Write(x, axis, index, write(old, rest, value)).node()
    front = graph.move_axis(x, axis, 0)
    index, count = ragged.span(part, x.shape[axis], x.shape[axis])
    old = graph.gather(front, index)
    if count and type(value) is Selection and not axis:
        target = ragged.padded(old, count)
        if type(target) is Selection and target.mask is value.mask:
            value = value.values
    new = graph.move_axis(write(graph.move_axis(old, 0, axis), rest, value), axis, 0)
    return graph.move_axis(ragged.replaced(front, index, new, count), 0, axis)


def _write_block(x: Node, place: Window, value: Node) -> Node:
    """The block, and the slabs of `x` that lie before and after it along each axis."""
    if not value.size:
        return x
    windows = []
    for axis, part in enumerate(place):
        start, stop = (part, part + 1) if isinstance(part, int) else (part.start, part.stop)
        for span in (range(start), range(stop, x.shape[axis])):
            windows.append((*place[:axis], span, *map(range, x.shape[axis + 1 :])))
    parts = [graph.slice_(x, each) for each in windows]
    return graph.assemble([*parts, value], x.shape, [*windows, place])


def put(x: Node, places: np.ndarray, value: Node) -> Node:
    """`x` with `value` at known places in its flattened form."""
    if not places.size:
        return x
    source = np.full(x.size, -1)
    source[places.ravel()] = np.arange(places.size)
    source = source.reshape(x.shape)
    spread = pick(fitted(value, places.shape, x.kind), np.maximum(source, 0))
    return spread if source.min() >= 0 else select(table(source >= 0), spread, x)
