"""Traces our own NumPy code on small arrays into a graph with one node for each number.

Batched, such a graph is straight vector code that keeps its values in registers. The code may use
`if`, `and`, `min` and the like inside a function marked `branching`: NumPy takes one path through
it, and the trace takes all and joins them by masks.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

import numpy as np

from talweg.graph import Kind, Node, constant
from talweg.graph import elementwise as e

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
Path = dict[Node, bool]  # the outcome of each condition


class _Tracing:
    def __init__(self) -> None:
        self.path: Path | None = None
        self.cache: dict[tuple[Any, ...], Any] = {}  # each path repeats much of the one before
        self.choices: dict[Node, dict[Node, Node]] = {}  # each value that a node takes, and where


_active: ContextVar[_Tracing] = ContextVar("unrolling")


@contextmanager
def unrolling() -> Iterator[None]:
    token = _active.set(_Tracing())
    try:
        yield
    finally:
        _active.reset(token)


def branching(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """For a pure function that returns numbers, arrays or tuples, of one form on every path."""

    @functools.wraps(function)
    def joined(*arguments: Arguments.args, **named: Arguments.kwargs) -> Value:
        if (tracing := _active.get(None)) is None:
            return function(*arguments, **named)
        outer, outcomes = tracing.path, []
        pending: list[Path] = [{}]
        while pending:
            forced = pending.pop()
            tracing.path = path = dict(forced)
            value, taken = function(*arguments, **named), [*path]
            outcomes.append((_mask(path), value))
            for depth in range(len(forced), len(taken)):
                pending.append({node: path[node] for node in taken[:depth]} | {taken[depth]: False})
        tracing.path = outer
        return _merged(*zip(*outcomes, strict=True))

    return joined


def _mask(path: Path) -> Node:
    tests = (node if outcome else ~node for node, outcome in path.items())
    return functools.reduce(operator.and_, tests, constant(True))


def _merged(masks: Sequence[Node], values: Sequence[Any]) -> Any:
    """The value whose mask holds. Exactly one does."""
    first = values[0]
    if all(value is first for value in values):
        return first
    if isinstance(first, tuple):
        parts = [_merged(masks, part) for part in zip(*values, strict=True)]
        return getattr(first, "_make", tuple)(parts)
    return _elementwise(functools.partial(_chosen, masks), *values)


def _chosen(masks: Sequence[Node], *nodes: Node) -> Node:
    choices = _active.get().choices
    sides: dict[Node, list[Node]] = {}
    for mask, node in zip(masks, nodes, strict=True):
        sides.setdefault(node, []).append(mask)
    chosen = {node: _cached(_either, *each) for node, each in sides.items()}
    # A choice among choices of the same few values is one choice, whose masks others share.
    flat: dict[Node, list[Node]] = {}
    for node, mask in chosen.items():
        for value, inner in choices.get(node, {node: None}).items():
            flat.setdefault(value, []).append(mask & inner if inner else mask)
    if len(flat) <= len(chosen):
        chosen = {node: _cached(_either, *each) for node, each in flat.items()}
    result, *others = sorted(chosen, key=lambda node: -len(sides.get(node, ())))
    for node in others:
        mask, is_flag = chosen[node], node.kind is result.kind is Kind.BOOL
        result = (mask & node) | (~mask & result) if is_flag else e.select(mask, node, result)
    if others:
        choices[result] = chosen
    return result


def _either(*masks: Node) -> Node:
    return functools.reduce(operator.or_, masks)


def _cached(function: Callable[..., Any], *nodes: Any) -> Any:
    cache, key = _active.get().cache, (function, *nodes)
    if key not in cache:
        cache[key] = function(*nodes)
    return cache[key]


def _number(value: Any, kind: type) -> Node:
    return constant(value, Kind.BOOL if issubclass(kind, bool | np.bool_) else Kind.REAL)


def nodes_of(value: Any) -> np.ndarray:
    """An array of objects, with a node for each number of `value`."""
    if type(value) is Unrolled:
        return value.nodes
    if isinstance(value, list):
        return np.array([nodes_of(each)[()] for each in value], object)
    array = np.asarray(value)
    nodes = [_cached(_number, each, type(each)) for each in array.ravel().tolist()]
    return np.array(nodes, object).reshape(array.shape)


def _elementwise(function: Callable[..., Node], *operands: Any) -> Unrolled:
    arrays = [*map(nodes_of, operands)]
    if not any(array.shape for array in arrays):
        return Unrolled(_cached(function, *[array[()] for array in arrays]))
    each = np.broadcast(*arrays)
    return Unrolled(np.array([_cached(function, *nodes) for nodes in each]).reshape(each.shape))


def _divide(a: Node, b: Node) -> Node:
    """Division is slow, and most divisors serve several times."""
    return a * (1.0 / b) if b.operation is not constant else a / b


def _multiply(a: Node, b: Node) -> Node:
    if Kind.BOOL in (a.kind, b.kind):
        return e.select(a, b, 0.0) if a.kind is Kind.BOOL else e.select(b, a, 0.0)
    return a * b


_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.add: e.add, np.subtract: e.subtract, np.multiply: _multiply, np.divide: _divide,
    np.negative: e.negative, np.absolute: e.absolute, np.sign: e.sign, np.sqrt: e.sqrt,
    np.power: e.power, np.maximum: e.maximum, np.minimum: e.minimum, np.isfinite: e.isfinite,
    np.less: operator.lt, np.greater: operator.gt, np.less_equal: operator.le,
    np.greater_equal: operator.ge, np.equal: e.equal, np.not_equal: lambda a, b: ~e.equal(a, b),
    np.bitwise_and: operator.and_, np.bitwise_or: operator.or_, np.invert: operator.invert,
    np.remainder: lambda a, b: a - e.floor(a / b) * b,
    np.copysign: lambda a, b: e.select(b < 0.0, -e.absolute(a), e.absolute(a)),
}  # fmt: skip
_FUNCTIONS: dict[Any, Any] = {
    np.where: lambda *operands: _elementwise(e.select, *operands),
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.stack: lambda parts: Unrolled(nodes_of(list(parts))),
    np.linalg.norm: lambda x: np.sqrt(x.dot(x)),
    np.ndim: lambda x: x.nodes.ndim,
}


def _reduction(ufunc: np.ufunc) -> Callable[..., Any]:
    def reduce(self: Unrolled, axis: int | None = None) -> Any:
        nodes = self.nodes.ravel() if axis is None else np.moveaxis(self.nodes, axis, 0)
        return functools.reduce(ufunc, map(Unrolled, nodes))

    return reduce


class Unrolled(np.lib.mixins.NDArrayOperatorsMixin):
    """A number or an array that is never changed. It has as much of NumPy as our code uses."""

    def __init__(self, nodes: Node | np.ndarray) -> None:
        self.nodes = np.asarray(nodes, object)
        self.shape, self.size = self.nodes.shape, self.nodes.size

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None) -> Any:
        if ufunc is np.matmul:
            return inputs[0].dot(inputs[1])
        if method == "reduce":
            return _reduction(ufunc)(*inputs)
        return _elementwise(_UFUNCS[ufunc], *inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _FUNCTIONS[function](*arguments, **options)

    def __bool__(self) -> bool:
        node, path = e.cast(self.nodes.item(), Kind.BOOL), _active.get().path
        if node.operation is constant:
            return bool(node.detail)
        if path is None:
            raise TypeError("A function that branches on a computed value must be marked so.")
        return path.setdefault(node, True)

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: Any) -> Unrolled:
        return Unrolled(self.nodes[index])

    def diagonal(self) -> Unrolled:
        return Unrolled(self.nodes.diagonal())

    def ravel(self) -> Unrolled:
        return Unrolled(self.nodes.ravel())

    def dot(self, vector: Any) -> Unrolled:
        return (self * vector).sum(axis=-1)

    sum, max, min = _reduction(np.add), _reduction(np.maximum), _reduction(np.minimum)
    any, all = _reduction(np.bitwise_or), _reduction(np.bitwise_and)
