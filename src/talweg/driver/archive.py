"""Typed state as JSON and arrays, and back again. Only the types' own annotations name a class."""

from __future__ import annotations

import dataclasses
import enum
import typing
from collections.abc import Mapping
from typing import Any

import numpy as np


def pack(value: object, arrays: dict[str, Any]) -> Any:
    """Describe `value` in JSON's terms, moving its arrays into `arrays`."""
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
    options = typing.get_args(annotation)
    if isinstance(packed, list):
        items = [unpack(each, options[0] if options else Any, arrays) for each in packed]
        return tuple(items) if typing.get_origin(annotation) is tuple else items
    if not isinstance(packed, dict):
        return packed
    if "array" in packed:
        return arrays[packed["array"]][()]
    (kind,) = (
        each for each in (annotation, *options) if getattr(each, "__name__", "") == packed["type"]
    )
    if "name" in packed:
        return kind[packed["name"]]
    hints = typing.get_type_hints(kind)
    return kind(
        **{name: unpack(each, hints[name], arrays) for name, each in packed["fields"].items()}
    )


def _fields(kind: type) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(getattr(kind, "_fields", ()))
