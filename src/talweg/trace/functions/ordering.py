"""Sorting, quantiles, and the positions of elements."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node, constant, reshape, routines
from talweg.graph import elementwise as e
from talweg.graph.elementwise import isnan
from talweg.trace.functions.arithmetic import clip, real
from talweg.trace.functions.reductions import (
    SHORT,
    Axis,
    along,
    axes_of,
    flat,
    max_,
    mean,
    min_,
    part,
    sum_,
    with_axes_kept,
)
from talweg.trace.precision import is_fixed
from talweg.trace.recording import active, refuse
from talweg.trace.rules import rule


@rule("argmax")
def _argmax(a: Node, axis: int | None = None, *, keepdims: bool = False) -> Node:
    """The first of the largest elements. As in NumPy, NaN is larger than any number."""
    x = flat(a) if axis is None else graph.move_axis(a, axis, 0)
    wins = e.equal(x, max_(x, 0)) | isnan(x)
    places = constant(np.arange(x.shape[0]).reshape(-1, *[1] * (x.ndim - 1)))
    first = min_(e.select(wins, places, x.shape[0] - 1), 0)
    return with_axes_kept(first, a, axes_of(a, axis)) if keepdims else first


@rule("argmin")
def _argmin(a: Node, axis: int | None = None, *, keepdims: bool = False) -> Node:
    return _argmax(-a, axis, keepdims=keepdims)


@rule("argsort")
def _argsort(
    a: Node, axis: int | None = -1, kind: str | None = None, *, stable: bool = False
) -> Node:
    if kind not in (None, "quicksort", "stable", "mergesort"):
        raise ValueError(f"the kind {kind!r} does not trace")
    stable = stable or kind in ("stable", "mergesort")
    return along(routines.argsort if stable else routines.unstable_argsort, a, axis)


@rule("sort")
@rule("sort", "method", form="in place")
def sort(a: Node, axis: int | None = -1, kind: str | None = None, *, stable: bool = True) -> Node:
    def ordered(x: Node) -> Node:
        others = np.indices(x.shape, sparse=True)[1:]
        return graph.gather(x, routines.argsort(x), *map(constant, others))

    return along(ordered, a, axis)


def _from_sorted(statistic: Callable[[Node], Node], a: Node, axis: Axis, keepdims: bool) -> Node:
    """A statistic of the elements along `axis`, which it gets in order along its first axis."""
    axes = axes_of(a, axis)
    others = [k for k in range(a.ndim) if k not in axes]
    shape = (math.prod(a.shape[k] for k in axes), *[a.shape[k] for k in others])
    x = sort(reshape(graph.transpose(real(a), (*axes, *others)), shape), 0)
    result = e.select(isnan(part(x, -1)), math.nan, statistic(x))  # NaN is sorted last
    return with_axes_kept(result, a, axes) if keepdims else result


@rule("quantile")
def _quantile(
    a: Node, q: float, axis: Axis = None, *, method: str = "linear", keepdims: bool = False
) -> Node:
    if method != "linear":
        raise ValueError(f"the method {method!r} does not trace")

    def interpolated(x: Node) -> Node:
        last = x.shape[0] - 1
        places, shares = np.divmod(np.multiply(q, float(last)), 1)
        low, high = (part(x, np.minimum(places + k, last).astype(int)) for k in (0, 1))
        share = constant(np.reshape(shares, np.shape(q) + (1,) * (x.ndim - 1)))
        return e.select(share < 0.5, low + share * (high - low), high - (1 - share) * (high - low))

    return _from_sorted(interpolated, a, axis, keepdims)


@rule("percentile")
def _percentile(
    a: Node, q: float, axis: Axis = None, *, method: str = "linear", keepdims: bool = False
) -> Node:
    return _quantile(a, np.divide(q, 100), axis, method=method, keepdims=keepdims)


@rule("median")
def _median(a: Node, axis: Axis = None, *, keepdims: bool = False) -> Node:
    def middle(x: Node) -> Node:
        return mean(part(x, slice((x.shape[0] - 1) // 2, x.shape[0] // 2 + 1)), 0)

    return _from_sorted(middle, a, axis, keepdims)


def require_order(knots: Node, either_way: bool = False) -> None:
    """Among knots out of order, what NumPy finds depends on how it searches."""
    recording = active.get()
    if knots.size < 2:
        return
    if knots in recording.captured:
        steps = np.diff(recording.captured[knots].astype(float))
        if (steps < 0).any() and (not either_way or (steps > 0).any()):
            refuse("the knots are not in order", "Sort them")
        return
    earlier, later = part(knots, slice(-1)), part(knots, slice(1, None))
    disorder = max_(later < earlier)
    disorder = disorder & max_(earlier < later) if either_way else disorder
    recording.watch(disorder, 2)
    if is_fixed(knots):  # knots that move may cross on the way, and are compared at the solution
        recording.exclude(disorder)


def count_before(a: Node, v: Node, before: Callable[[Node, Node], Node]) -> Node:
    """How many elements of the sorted vector `a` come `before` each of `v`."""
    length = a.size
    if length <= SHORT:
        return sum_(before(reshape(a, (length, *[1] * v.ndim)), v), 0)
    count = graph.full(v.shape, 0, Kind.INTEGER)
    for bit in reversed(range(length.bit_length())):  # a binary search, from the highest bit
        trial = count + 2**bit
        count = e.select((trial <= length) & before(graph.gather(a, trial - 1), v), trial, count)
    return count


def piece_of(knots: Node, x: Node) -> Node:
    """The interval between the sorted knots that holds each x, or else the nearest."""
    return clip(count_before(knots, x, e.less_equal) - 1, constant(0), constant(knots.size - 2))


@rule("searchsorted")
def _searchsorted(a: Node, v: Node, side: str = "left") -> Node:
    require_order(a)
    return insertion_point(a, v, side)


def insertion_point(a: Node, v: Node, side: str = "left") -> Node:
    """NaN comes after every number."""
    left = side == "left"
    count = count_before(a, v, e.less if left else e.less_equal)
    return e.select(isnan(v), sum_(~isnan(a)) if left else a.size, count)


@rule("digitize")
def _digitize(x: Node, bins: Node, right: bool = False) -> Node:
    require_order(bins, either_way=True)
    side = "left" if right else "right"
    falling = bins.size - insertion_point(part(bins, slice(None, None, -1)), x, side)
    return e.select(part(bins, 0) <= part(bins, -1), insertion_point(bins, x, side), falling)
