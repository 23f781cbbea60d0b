"""Sums, moments, extremes and running totals, and the helpers for axes that other rules share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from string import ascii_letters
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from talweg import graph
from talweg.graph import Kind, Node, reshape, routines
from talweg.graph import elementwise as e
from talweg.graph.elementwise import isnan
from talweg.trace.functions.arithmetic import astype, isclose, logaddexp, maximum, minimum, truth
from talweg.trace.indexing import read
from talweg.trace.rules import Selection, define, lift, rule, unmasked

Axis: TypeAlias = int | tuple[int, ...] | None
SHORT = 16  # along an axis of up to this length, compositions beat the interpreted routines


def flat(x: Node) -> Node:
    return reshape(x, (x.size,))


def part(x: Node, key: Any, axis: int = 0) -> Node:
    """`x[key]`, along an axis."""
    return lift(read(x, (*[slice(None)] * (axis % x.ndim), key)))


def axes_of(x: Node, axis: Axis) -> tuple[int, ...]:
    return tuple(range(x.ndim) if axis is None else sorted(normalize_axis_tuple(axis, x.ndim)))


def reduce(
    operation: Callable[..., Node],
    a: Any,
    axis: Axis,
    keepdims: bool,
    neutral: Node | float = 0,
    where: Node | None = None,
) -> Node:
    """Reduce an array or a selection. The elements that are left out count as `neutral`."""
    if type(a) is Selection and not where:
        x = a.filled(neutral)
        if 0 not in axes_of(x, axis):
            return Selection(reduce(operation, x, axis, keepdims), a.mask)  # type: ignore[return-value]
    else:
        x = e.select(where, lift(a), neutral) if where else lift(a)
    axes = axes_of(x, axis)
    result = operation(x, axes)
    return with_axes_kept(result, x, axes) if keepdims else result


def with_axes_kept(result: Node, x: Node, axes: tuple[int, ...]) -> Node:
    """A reduction of `x` with its `axes` back at length one. New axes of the result come first."""
    new = result.shape[: result.ndim - (x.ndim - len(axes))]
    return reshape(result, new + tuple(1 if k in axes else n for k, n in enumerate(x.shape)))


def _count(a: Any, axis: Axis, keepdims: bool = False, where: Node | None = None) -> Any:
    if where:
        return sum_(graph.broadcast(where, lift(a).shape), axis, keepdims=keepdims)
    x = unmasked(a)
    axes = axes_of(x, axis)
    if type(a) is Selection and 0 in axes:
        return graph.sum_(a.mask) * math.prod(x.shape[k] for k in axes[1:])
    return math.prod(x.shape[k] for k in axes)


def _operand(a: Any, dtype: type | None = None) -> Any:
    return _each(lambda x: astype(x, np.dtype(dtype)) if dtype else x, a)


def _each(function: Callable[[Node], Node], a: Any) -> Any:
    return Selection(function(a.values), a.mask) if type(a) is Selection else function(lift(a))


_sum = functools.lru_cache(maxsize=256)(graph.sum_)


@rule("sum")
def sum_(
    a: Any,
    axis: Axis = None,
    dtype: type | None = None,
    *,
    keepdims: bool = False,
    initial: Node | None = None,
    where: Node | None = None,
) -> Node:
    total = reduce(_sum, _operand(a, dtype), axis, keepdims, 0, where)
    return _operand(total + e.cast(initial, total.kind) if initial else total, dtype)


@rule("mean")
def mean(
    a: Any,
    axis: Axis = None,
    dtype: type | None = None,
    *,
    keepdims: bool = False,
    where: Node | None = None,
) -> Node:
    a = _operand(a)
    total = sum_(a, axis, dtype, keepdims=keepdims, where=where)
    return _operand(_each(lambda x: x / _count(a, axis, keepdims, where), total), dtype)


@rule("var")
def var(
    a: Any, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False, where: Node | None = None
) -> Node:
    a = _operand(a)
    centre = lift(mean(a, axis, keepdims=True, where=where))
    squares = sum_(_each(lambda x: e.square(x - centre), a), axis, keepdims=keepdims, where=where)
    freedom = _count(a, axis, keepdims, where) - ddof
    return squares / e.select(e.less(freedom, 0), 0, freedom)


@rule("std")
def _std(
    a: Any, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False, where: Node | None = None
) -> Node:
    return e.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims, where=where))


@rule("average")
def _average(
    a: Node, axis: Axis = None, weights: Node | None = None, *, keepdims: bool = False
) -> Node:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    if weights.shape != a.shape:  # then its axes are those of `axis`, in that order
        own = "".join(ascii_letters[k] for k in normalize_axis_tuple(axis, a.ndim))  # type: ignore[arg-type]
        weights = graph.spread(weights, own, ascii_letters[: a.ndim])
    return sum_(a * weights, axis, keepdims=keepdims) / sum_(weights, axis, keepdims=keepdims)


@rule("nansum")
def _nansum(a: Node, axis: Axis = None, *, keepdims: bool = False) -> Node:
    return sum_(a, axis, keepdims=keepdims, where=~isnan(a))


@rule("nanmean")
def _nanmean(a: Node, axis: Axis = None, *, keepdims: bool = False) -> Node:
    return mean(a, axis, keepdims=keepdims, where=~isnan(a))


def _extreme(over_axes: Callable[..., Node], pairwise: Any, worst: float) -> Callable[..., Node]:
    def extreme(
        a: Any,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        initial: Node | None = None,
        where: Node | None = None,
    ) -> Node:
        if not initial:
            return reduce(over_axes, a, axis, keepdims, worst, where)
        initial = e.cast(initial, lift(unmasked(a)).kind)
        return pairwise(reduce(over_axes, a, axis, keepdims, initial, where), initial)

    return extreme


def _skipping_nan(extreme: Callable[..., Node]) -> Callable[..., Node]:
    def skipping(a: Node, axis: Axis = None, *, keepdims: bool = False) -> Node:
        if a.kind is not Kind.REAL:
            return extreme(a, axis, keepdims=keepdims)
        found = extreme(a, axis, keepdims=keepdims, where=~isnan(a))
        return e.select(all_(isnan(a), axis, keepdims=keepdims), math.nan, found)

    return skipping


max_ = _extreme(graph.max_, maximum, -math.inf)
min_ = _extreme(lambda x, axes: e.cast(-graph.max_(-x, axes), x.kind), minimum, math.inf)
define("numpy", "max amax", max_)
define("numpy", "min amin", min_)
define("numpy", "nanmax", _skipping_nan(max_))
define("numpy", "nanmin", _skipping_nan(min_))


@rule("ptp")
def _ptp(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Node:
    return max_(a, axis, keepdims=keepdims) - min_(a, axis, keepdims=keepdims)


@rule("count_nonzero")
def _count_nonzero(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Node:
    return sum_(_each(truth, a), axis, keepdims=keepdims)


@rule("any")
def any_(a: Any, axis: Axis = None, *, keepdims: bool = False, where: Node | None = None) -> Node:
    return sum_(_each(truth, a), axis, keepdims=keepdims, where=where) > 0


@rule("all")
def all_(a: Any, axis: Axis = None, *, keepdims: bool = False, where: Node | None = None) -> Node:
    return ~any_(_each(lambda x: ~truth(x), a), axis, keepdims=keepdims, where=where)


@rule("allclose")
def _allclose(
    a: Node, b: Node, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Node:
    return all_(isclose(a, b, rtol, atol, equal_nan))


def _product(x: Node, axes: tuple[int, ...]) -> Node:
    """By halving: no division, so a zero factor has the right derivatives."""
    x = e.cast(x, max(x.kind, Kind.INTEGER))
    for axis in reversed(axes):
        x = graph.move_axis(x, axis, 0)
        rest = graph.full(x.shape[1:], 1, x.kind)
        while length := x.shape[0]:
            rest = rest * part(x, -1) if length % 2 else rest
            half = length // 2
            x = part(x, slice(half)) * part(x, slice(half, 2 * half))
        x = rest
    return x


@rule("prod")
def prod(a: Any, axis: Axis = None, *, keepdims: bool = False, where: Node | None = None) -> Node:
    return reduce(_product, a, axis, keepdims, 1, where)


def along(function: Callable[[Node], Node], a: Node, axis: int | None) -> Node:
    """Apply a function of the first axis along another, or along the flattened array."""
    if axis is None:
        return function(flat(a))
    return graph.move_axis(function(graph.move_axis(a, axis, 0)), 0, axis)


def _scan(operation: Callable[[Node, Node], Node], x: Node) -> Node:
    """Running results along the first axis, in a logarithmic number of steps."""
    step = 1
    while step < x.shape[0]:
        later = operation(part(x, slice(-step)), part(x, slice(step, None)))
        x, step = graph.concatenate([part(x, slice(step)), later]), 2 * step
    return x


@rule("cumsum")
def cumsum(a: Any, axis: int | None = None) -> Any:
    def running(x: Node) -> Node:
        return _scan(e.add, x) if x.shape[0] <= SHORT else routines.cumsum(x)

    if type(a) is Selection and a.values.ndim == 1:
        return Selection(cumsum(a.filled(0), axis), a.mask)
    a = lift(a)
    return e.cast(along(running, a, axis), max(a.kind, Kind.INTEGER))


def rounding_of_sum(terms: Node) -> Node:
    """What adding them in turn loses, by Knuth's two-sum."""
    terms = e.cast(flat(terms), Kind.REAL)
    totals = routines.cumsum(terms)
    before, after = part(totals, slice(-1)), part(totals, slice(1, None))
    added = after - before
    return graph.sum_(before - (after - added) + (part(terms, slice(1, None)) - added))


@rule("cumprod")
def _cumprod(a: Node, axis: int | None = None) -> Node:
    return along(functools.partial(_scan, e.multiply), a, axis)


def _define_ufunc_methods(name: str, operation: Any, reduction: Callable[..., Node]) -> None:
    def reduce_(array: Any, axis: Axis = 0, *, keepdims: bool = False) -> Node:
        return reduction(array, axis, keepdims=keepdims)

    def accumulate(array: Node, axis: int = 0) -> Node:
        return along(functools.partial(_scan, operation), array, axis)

    define("numpy", f"{name}.reduce", reduce_)
    define("numpy", f"{name}.accumulate", accumulate)


@rule("logsumexp", "scipy.special")
def logsumexp(a: Any, axis: Axis = None, b: Node | None = None, keepdims: bool = False) -> Node:
    if type(a) is Selection and axis is None:
        a = a.filled(-math.inf)
    a = lift(a)
    shift = shift_of(a if b is None else e.select(e.equal(b, 0), -math.inf, a), axis)
    terms = e.exp(a - shift) if b is None else e.absorb(b, e.exp(a - shift))
    total = e.log(sum_(terms, axis, keepdims=keepdims))
    return total + reshape(shift, total.shape)


def shift_of(a: Node, axis: Axis) -> Node:
    """A whole number near the largest element. It cancels, so it should have no derivative."""
    largest = e.floor(max_(a, axis, keepdims=True))
    return e.select(e.isfinite(largest), largest, 0.0)


_define_ufunc_methods("add", e.add, sum_)
_define_ufunc_methods("multiply", e.multiply, prod)
_define_ufunc_methods("maximum", maximum, max_)
_define_ufunc_methods("minimum", minimum, min_)
_define_ufunc_methods("logaddexp", logaddexp, logsumexp)
