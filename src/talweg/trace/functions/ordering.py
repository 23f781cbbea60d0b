"""Sorting, quantiles, and the positions of elements."""

from __future__ import annotations

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node, constant, reshape, routines
from talweg.graph import elementwise as e
from talweg.trace.functions.arithmetic import real
from talweg.trace.functions.reductions import SHORT, along, flat, max_, min_, part, sum_
from talweg.trace.rules import rule


@rule("argmax")
def _argmax(a: Node, axis: int | None = None) -> Node:
    """The first of the largest elements. As in NumPy, NaN is larger than any number."""
    x = flat(a) if axis is None else graph.move_axis(a, axis, 0)
    wins = e.equal(x, max_(x, 0)) | ~e.equal(x, x)
    places = constant(np.arange(x.shape[0]).reshape(-1, *[1] * (x.ndim - 1)))
    return min_(e.select(wins, places, x.shape[0] - 1), 0)


@rule("argmin")
def _argmin(a: Node, axis: int | None = None) -> Node:
    return _argmax(-a, axis)


@rule("argsort")
def _argsort(a: Node, axis: int | None = -1, kind: str | None = None) -> Node:
    return along(routines.argsort, a, axis)


@rule("sort")
@rule("sort", "method", form="in place")
def sort(a: Node, axis: int | None = -1, kind: str | None = None) -> Node:
    def ordered(x: Node) -> Node:
        others = np.indices(x.shape, sparse=True)[1:]
        return graph.gather(x, routines.argsort(x), *map(constant, others))

    return along(ordered, a, axis)


@rule("quantile")
def _quantile(a: Node, q: float, axis: int | None = None) -> Node:
    x = graph.move_axis(sort(a, axis), axis or 0, 0)
    position = np.asarray(q) * (x.shape[0] - 1)
    low, high = (part(x, near(position).astype(int)) for near in (np.floor, np.ceil))
    share = np.reshape(position % 1, np.shape(q) + (1,) * (x.ndim - 1))
    return low + constant(share) * (high - low)


@rule("percentile")
def _percentile(a: Node, q: float, axis: int | None = None) -> Node:
    return _quantile(a, np.divide(q, 100), axis)


@rule("median")
def _median(a: Node, axis: int | None = None) -> Node:
    return _quantile(a, 0.5, axis)


@rule("searchsorted")
def searchsorted(a: Node, v: Node, side: str = "left") -> Node:
    length, before = a.size, e.less if side == "left" else e.less_equal
    if length <= SHORT:
        return sum_(before(reshape(a, (length, *[1] * v.ndim)), v), 0)
    count = graph.full(v.shape, 0, Kind.INTEGER)
    for bit in reversed(range(length.bit_length())):  # a binary search, from the highest bit
        trial = count + 2**bit
        count = e.select((trial <= length) & before(graph.gather(a, trial - 1), v), trial, count)
    return count


@rule("digitize")
def _digitize(x: Node, bins: Node, right: bool = False) -> Node:
    rising = searchsorted(bins, x, "left" if right else "right")
    falling = searchsorted(-real(bins), -real(x), "right" if right else "left")
    return e.select(part(bins, 0) <= part(bins, -1), rising, falling)
