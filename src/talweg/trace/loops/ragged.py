"""Slices and groups whose lengths are computed. They are padded to the longest, under a mask.

A selection whose mask is `arange(n) < length` holds its elements first, and so can be indexed.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node, routines
from talweg.graph import elementwise as e
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Selection, lift


def padded(values: Node, length: Node) -> Node | Selection:
    """The first `length` elements of `values`."""
    turns = active.get().turns
    if (known := turns.known(length)) is not None:
        if known.min() == values.shape[0]:
            return values
        length = turns.first_alike(length, known)  # equal lengths must give one mask
    return Selection(values, graph.constant(np.arange(values.shape[0])) < length)


def of_length(length: Node, make: Callable[[int], Node]) -> Node | Selection:
    """A new array, which is made as long as any turn needs it."""
    if (known := active.get().turns.known(length, guess=True)) is None:
        refuse("the length of an array is a computed value", "Make it a fixed one, and use a mask")
    return padded(make(max(int(known.max()), 1)), length)


def compacted(x: Selection) -> Selection:
    """The same selection with its elements first."""
    if length_of(x):
        return x
    places, ranks = np.arange(x.mask.size), routines.cumsum(x.mask) - 1
    index = graph.scatter(e.select(x.mask, graph.constant(places * 1.0), 0), ranks, x.mask.shape)
    values = graph.gather(x.values, e.cast(index, Kind.INTEGER))
    return Selection(values, graph.constant(places) < graph.sum_(x.mask))


def length_of(selection: Selection) -> Node | None:
    """If its elements come first."""
    mask = selection.mask
    if mask.operation is e.less and mask.inputs[0] is graph.constant(np.arange(mask.size)):
        return None if mask.inputs[1].shape else mask.inputs[1]
    return None


def wrapped(index: Any, length: Any) -> Node:
    """An index, counted from the end if it is negative."""
    if type(index) is not Node:
        return lift(int(index)) + lift(length) if index < 0 else lift(int(index))
    known = active.get().turns.known(index)
    if known is not None and known.min() >= 0:
        return index
    return e.select(index < 0, index + lift(length), index)


def sliced(x: Node, part: slice, length: Node | int) -> Node | Selection:
    """`x[:length][part]`, where any of the three ends may be computed."""
    index, count = span(part, length, x.shape[0])
    values = graph.gather(x, index)
    return values if count is None else padded(values, count)


def range_length(start: Node, stop: Node, step: int) -> Node:
    return e.maximum(-e.floor_divide(start - stop, step), 0)


def span(part: slice, length: Node | int, most: int) -> tuple[Node, Node | None]:
    """The positions in a slice, and how many of them count unless all do."""
    if type(part.step) is Node:
        refuse("the step of a slice is a computed value", "Index with np.arange")
    step, size = operator.index(part.step or 1), lift(length)
    low, high = (lift(0), size) if step > 0 else (lift(-1), size - 1)

    def end(bound: Any, default: Node) -> Node:
        if bound is None:
            return default
        if lift(bound).kind is not Kind.INTEGER:
            raise TypeError("slice indices must be integers")
        return e.minimum(e.maximum(wrapped(bound, size), low), high)

    first, last = (low, high) if step > 0 else (high, low)
    start, stop = end(part.start, first), end(part.stop, last)
    count = range_length(start, stop, step)
    known = active.get().turns.known(count, guess=True)
    width = -(-most // abs(step)) if known is None else max(int(known.max()), 1)
    is_even = known is not None and known.min() == width
    return start + graph.constant(step * np.arange(width)), None if is_even else count


def replaced(x: Node, index: Node, rows: Node, count: Node | None) -> Node:
    """`x` with the first `count` of `rows`, or all, at positions that differ."""
    used = graph.full(index.shape, 1, Kind.BOOL)
    if count:
        used = graph.constant(np.arange(index.size)) < count
    hits = graph.scatter(e.cast(used, Kind.REAL), index, x.shape[:1]) > 0
    rows = Selection(e.cast(rows, Kind.REAL), used).filled(0)
    new = e.cast(graph.scatter(rows, index, x.shape), x.kind)
    return Selection(new, hits).filled(x)


def selected(x: Node, mask: Node) -> Node | Selection:
    """`x[mask]`. Where each turn's mask is known and picks a few, only those are computed on."""
    if places := _places(mask):
        return padded(graph.gather(x, places[0]), places[1])
    return Selection(x, mask)


def spread(values: Node | Selection, mask: Node) -> Node | None:
    """What was `selected` by a mask, back in its places, or None if this is no such thing."""
    if not (places := _places(mask)):
        return None
    index, count = places
    own = padded(index, count)
    if type(values) is Selection:
        if type(own) is not Selection or own.mask is not values.mask:
            return None
        values = values.filled(0)
    elif type(own) is Selection or lift(values).shape[:1] != index.shape:
        return None
    assert type(values) is Node
    return graph.scatter(e.cast(values, Kind.REAL), index, (mask.size, *values.shape[1:]))


def _places(mask: Node) -> tuple[Node, Node] | None:
    """The positions that a mask picks in this turn, and their number."""
    turns = active.get().turns
    key = "places", mask, tuple(turns.counts.items())
    if turns.depth and key not in turns.memory:
        turns.memory[key] = None
        known = turns.known(mask)
        if known is not None and known.size > mask.size and known.sum(0).max() <= mask.size // 4:
            counts, picks = known.sum(0), np.moveaxis(known, 0, -1)
            table = np.zeros((*counts.shape, max(counts.max(), 1)), np.int64)
            table[np.arange(table.shape[-1]) < counts[..., None]] = picks.nonzero()[-1]
            turns.memory[key] = (
                graph.gather(lift(table), *turns.counts),
                graph.gather(lift(counts), *turns.counts),
            )
    return turns.memory.get(key)
