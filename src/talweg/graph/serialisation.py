"""Graphs, and the plain values around them, as JSON that means the same in another process.

Nodes go into one flat table, inputs first, so a graph may be of any depth. A node's detail is a
value like any other, and so may hold graphs of its own. Equal values give equal text.
"""

import binascii
import dataclasses
import enum
import json
import sys
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from talweg.graph.node import OPERATIONS, Kind, Node, Operation, make, walk

_AS_THEY_ARE = frozenset({type(None), bool, int, float, str})
_KINDS = tuple(Kind)


class Unserialisable(TypeError):
    """A value whose meaning its text might not hold, such as a function."""


def dumps(value: Any) -> bytes:
    """Numbers, text, bytes, ranges, arrays, dtypes, nodes and operations; tuples, lists, dicts and
    frozen sets of those; and this package's enumerations, named tuples and frozen dataclasses."""
    encoder = _Encoder()
    try:
        root = encoder.encode(value)
        text = json.dumps([encoder.table, root], separators=(",", ":"), check_circular=False)
    except RecursionError:
        raise Unserialisable("a value that is nested too deeply") from None
    return text.encode()


def loads(text: bytes) -> Any:
    """The value that was dumped. Raises Unserialisable if this process lacks a part of it."""
    table, root = json.loads(text)
    nodes: list[Node] = []
    operations = _operations(len(OPERATIONS))

    def decode(item: Any) -> Any:
        if type(item) is not list:
            return item
        return nodes[item[1]] if item[0] == "node" else _MAKERS[item[0]](*map(decode, item[1:]))

    try:
        for name, inputs, shape, kind, detail in table:
            inputs = [nodes[place] for place in inputs]
            nodes.append(make(operations[name], inputs, tuple(shape), _KINDS[kind], decode(detail)))
        return decode(root)
    except KeyError as error:
        raise Unserialisable(f"{error} is not known here") from None


@lru_cache(maxsize=1)
def _operations(count: int) -> dict[str, Operation]:
    """The first `count` operations by name, but for those that their names do not tell apart."""
    names = Counter(operation.name for operation in OPERATIONS[:count])
    return {each.name: each for each in OPERATIONS[:count] if each.name and names[each.name] == 1}


class _Encoder:
    """A value that JSON lacks becomes a list: a key of `_MAKERS`, then that maker's arguments."""

    def __init__(self) -> None:
        self.table: list[Any] = []
        self._places: dict[Node, int] = {}
        self._operations = _operations(len(OPERATIONS))

    def encode(self, value: Any) -> Any:
        if type(value) in _AS_THEY_ARE:
            return value
        if type(value) is Node:
            return ["node", self._place(value)]
        if isinstance(value, Operation):
            return ["operation", self._name(value)]
        return [x if type(x) in _AS_THEY_ARE else self.encode(x) for x in _parts(value)]

    def _name(self, operation: Operation) -> str:
        if operation.name not in self._operations:
            raise Unserialisable(f"the operation {operation.name!r}, whose name is not unique")
        return operation.name

    def _place(self, root: Node) -> int:
        places = self._places
        if root in places:
            return places[root]
        for node in walk([root], stop=places):
            if node not in places:
                detail = None if node.detail is None else self.encode(node.detail)
                inputs, shape = [places[x] for x in node.inputs], list(map(int, node.shape))
                places[node] = len(self.table)
                self.table.append((self._name(node.operation), inputs, shape, node.kind, detail))
        return places[root]


def _parts(value: Any) -> tuple[Any, ...]:
    kind = type(value)
    if kind in (tuple, list):
        return kind.__name__, *value
    if kind is frozenset:
        return "frozenset", *sorted(value, key=repr)
    if kind is range:
        return "range", value.start, value.stop, value.step
    if kind is dict:
        return "dict", *value.items()
    if kind is bytes:
        return "bytes", binascii.b2a_base64(value, newline=False).decode()
    if isinstance(value, np.dtype) and value.kind in "biufc":
        return "dtype", value.str
    if kind is np.ndarray and value.dtype.kind in "biufc":
        return "array", value.tobytes(), value.dtype.str, *value.shape
    if isinstance(value, np.number | np.bool_):
        return "number", np.asarray(value)
    if _class(kind.__module__, kind.__name__) is kind:
        if isinstance(value, enum.Enum):
            parts = [value.value]
        elif isinstance(value, tuple):
            parts = list(value)
        else:
            parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
        return "class", kind.__module__, kind.__name__, *parts
    raise Unserialisable(f"a value of the type {kind.__name__}")


@lru_cache(maxsize=256)
def _is_plain(kind: type) -> bool:
    """Whether `kind(*parts)` makes a value again from its parts."""
    if dataclasses.is_dataclass(kind):
        by_position = all(field.init and not field.kw_only for field in dataclasses.fields(kind))
        return by_position and kind.__dataclass_params__.frozen  # type: ignore[attr-defined]
    return issubclass(kind, enum.Enum) or (issubclass(kind, tuple) and hasattr(kind, "_fields"))


def _class(module: str, name: str) -> type | None:
    """Only this package's plain classes are ever made, and no module is imported for them."""
    kind = getattr(sys.modules.get(module), name, None)
    ours = isinstance(kind, type) and kind.__module__.startswith("talweg.")
    return kind if ours and _is_plain(kind) else None


def _instance(module: str, name: str, *parts: Any) -> Any:
    if not (kind := _class(module, name)):
        raise KeyError(name)
    return kind(*parts)


def _array(data: bytes, dtype: str, *shape: int) -> np.ndarray:
    return np.frombuffer(data, dtype).reshape(shape)


_MAKERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "frozenset": lambda *items: frozenset(items),
    "dict": lambda *items: dict(items),
    "range": range,
    "bytes": binascii.a2b_base64,
    "dtype": np.dtype,
    "array": _array,
    "number": lambda array: array[()],
    "operation": lambda name: _operations(len(OPERATIONS))[name],
    "class": _instance,
}
