"""Typed state as JSON and arrays, and back again. Only the types' own annotations name a class."""

from __future__ import annotations

import dataclasses
import enum
import types
import typing
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np

from talweg.methods.deferred import Deferred


def pack(value: object, arrays: dict[str, Any]) -> Any:
    """Describe `value` in JSON's terms, moving its arrays into `arrays`."""
    value = value.evaluated() if isinstance(value, Deferred) else value
    if isinstance(value, np.ndarray | np.generic):
        arrays[name := str(len(arrays))] = value
        return {"array": name}
    if isinstance(value, enum.Enum):
        return {"type": type(value).__name__, "name": value.name}
    if names := _fields(type(value)):
        fields = {name: pack(getattr(value, name), arrays) for name in names}
        return {"type": type(value).__name__, "fields": fields}
    if isinstance(value, list | tuple):
        return [pack(each, arrays) for each in value]
    if not isinstance(value, float | int | str | None):
        raise TypeError(
            f"A checkpoint cannot hold {value!r:.80}. A method's state must be a dataclass of "
            "numbers, arrays, lists and other such dataclasses."
        )
    return value


def unpack(packed: Any, annotation: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `pack`, for a value of the type `annotation`."""
    if isinstance(packed, list):
        kind = next(filter(typing.get_args, _options(annotation)), annotation)
        kinds = cycle([each for each in typing.get_args(kind) if each is not ...] or [Any])
        items = [unpack(each, next(kinds), arrays) for each in packed]
        return tuple(items) if (typing.get_origin(kind) or kind) is tuple else items
    if not isinstance(packed, dict):
        return packed
    if "array" in packed:
        return arrays[packed["array"]][()]
    (kind,) = (each for each in _options(annotation) if each.__name__ == packed["type"])
    if "name" in packed:
        return kind[packed["name"]]
    hints, fields = typing.get_type_hints(kind), packed["fields"]
    return kind(**{name: unpack(fields[name], hints[name], arrays) for name in fields})


def _options(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or else the one type."""
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def _fields(kind: type) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(getattr(kind, "_fields", ()))
