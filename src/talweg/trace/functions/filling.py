"""Functions that make an array from a pattern, or fill part of one."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node, Shape, constant, reshape
from talweg.graph import elementwise as e
from talweg.trace import indexing
from talweg.trace.functions.shapes import array, broadcast_to, rearranging
from talweg.trace.loops import ragged
from talweg.trace.recording import refuse
from talweg.trace.rules import Selection, define, is_symbolic, lift, rule


@rule("diag")
def _diag(v: Node, k: int = 0) -> Node:
    if v.ndim != 1:
        return rearranging(np.diag)(v, k)
    n = v.size + abs(k)
    places = np.diag(indexing.positions((n, n)), k)
    span = range(int(places[0]), int(places[-1]) + 1, n + 1)
    return reshape(graph.assemble([v], (n * n,), [(span,)]), (n, n))


@rule("tril")
def tril(m: Node, k: int = 0) -> Node:
    return e.select(constant(np.tril(np.ones(m.shape[-2:], bool), k)), m, constant(0, m.kind))


@rule("triu")
def triu(m: Node, k: int = 0) -> Node:
    return e.select(constant(np.triu(np.ones(m.shape[-2:], bool), k)), m, constant(0, m.kind))


@rule("fill_diagonal", form="in place")
def _fill_diagonal(a: Node, val: Node) -> Node:
    return indexing.put(a, np.diag(indexing.positions(a.shape)), val)


@rule("fill", "method", form="in place")
def _fill(a: Node, value: Node) -> Node:
    return indexing.fitted(value, a.shape, a.kind)


@rule("copyto", form="in place")
def _copyto(dst: Node, src: Node, casting: str = "same_kind", where: Node | None = None) -> Node:
    return e.select(where or constant(True), _fill(dst, src), dst)


@rule("add.at", form="in place")
def _add_at(a: Node, indices: Any, b: Node) -> Node:
    places = lift(indexing.read(constant(indexing.positions(a.shape)), indices))
    sums = graph.scatter(indexing.fitted(b, places.shape, Kind.REAL), places, (a.size,))
    return a + e.cast(reshape(sums, a.shape), a.kind)


@rule("bincount")
def _bincount(x: np.ndarray, weights: Node, minlength: int = 0) -> Node:
    length = len(np.bincount(x, minlength=minlength))
    return graph.scatter(e.cast(weights, Kind.REAL), lift(x), (length,))


@rule("full")
def _full(shape: Shape, fill_value: Node, dtype: type | None = None) -> Node:
    return broadcast_to(array(fill_value, dtype), shape)


@rule("full_like")
def _full_like(a: Any, fill_value: Node, dtype: type | None = None) -> Any:
    if type(a) is Selection:
        return Selection(_full_like(a.values, fill_value, dtype), a.mask)
    x = array(a, dtype)
    return indexing.fitted(fill_value, x.shape, x.kind)


@rule("zeros_like empty_like")
def _zeros_like(a: Any, dtype: type | None = None) -> Any:
    return _full_like(a, constant(0), dtype)


@rule("ones_like")
def _ones_like(a: Any, dtype: type | None = None) -> Any:
    return _full_like(a, constant(1), dtype)


@rule("linspace")
def _linspace(start: Node, stop: Node, num: int = 50, endpoint: bool = True) -> Node:
    span = stop - start
    fractions = np.linspace(0, 1, num, endpoint).reshape(num, *[1] * span.ndim)
    return start + lift(fractions) * span


@rule("arange")
def _arange(start: Node, stop: Node | None = None, step: int = 1, dtype: type | None = None) -> Any:
    """In a lifted loop, whose turns decide its ends."""
    start, stop = (start, stop) if stop else (constant(0), start)
    if start.kind is not Kind.INTEGER or stop.kind is not Kind.INTEGER:
        refuse("np.arange has a computed length", "Use np.linspace")

    def of_length(most: int) -> Node:
        return array(start + step * constant(np.arange(most)), dtype)

    return ragged.of_length(ragged.range_length(start, stop, operator.index(step)), of_length)


def _filled_with(number: int) -> Callable[..., Any]:
    def filled(shape: Any, dtype: type = float) -> Any:
        """In a lifted loop, whose turns decide its length."""
        length, *rest = shape if type(shape) in (tuple, list) else [shape]
        if is_symbolic(rest):
            refuse("a shape is a computed value", "Make it a fixed one")
        return ragged.of_length(
            lift(length), lambda most: _full((most, *rest), constant(number), dtype)
        )

    return filled


define("numpy", "zeros", _filled_with(0))
define("numpy", "ones", _filled_with(1))
