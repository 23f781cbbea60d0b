"""The forms of the values that a loop carries: numbers, arrays, and small nests of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from talweg.graph import Kind, Node, Shape
from talweg.trace import flavours
from talweg.trace.array import Array, wrap
from talweg.trace.conversions import flavour_of, unwrap
from talweg.trace.flavours import EITHER, PANDAS, PYTHON, Flavour
from talweg.trace.loops.known import leaves_of
from talweg.trace.loops.lists import is_number
from talweg.trace.recording import active
from talweg.trace.rules import Complex, Selection, lift

_WIDEST = 64  # parts of a nest


class Number(NamedTuple):
    shape: Shape
    kind: Kind
    flavour: Flavour | None
    mask: Node | None = None  # of a selection, which the turns must leave alone


class Nest(NamedTuple):
    container: type
    keys: tuple[Any, ...] | None
    parts: tuple["Form", ...]


Form: TypeAlias = Number | Nest


def _parts(value: Any) -> list[Any] | None:
    if type(value) is dict:
        return [*value.values()]
    if isinstance(value, list | tuple) and type(value) is not Array:
        return [*value]
    value = value._storage.outline() if type(value) is Array else value
    return [wrap(part) for part in value] if type(value) is Complex else None


def form_of(value: Any) -> Form | None:
    """None for anything else."""
    if (parts := _parts(value)) is not None:
        forms: Any = tuple(map(form_of, parts[: _WIDEST + 1]))
        keys = tuple(value) if type(value) is dict else None
        container = Complex if type(value) is Array else type(value)
        return Nest(container, keys, forms) if len(parts) <= _WIDEST and None not in forms else None
    if is_number(type(value)):
        return Number((), Kind.of(np.result_type(type(value))), flavour_of(value))
    if type(value) is not Array or value._flavour is PANDAS:
        return None
    held = value._storage.outline()
    if type(held) is Selection:
        own = [(name, active.get().turns.depth) for name in ("counter", "state")]
        varies = any(x.detail[:2] in own for x in leaves_of(held.mask))
        if varies:
            return None
        return Number(held.values.shape, held.values.kind, value._flavour, held.mask)
    if type(held) is Node or (type(held) is np.ndarray and is_number(held.dtype.type)):
        return Number(held.shape, Kind.of(value.dtype), value._flavour)
    return None


def joined(a: Form | None, b: Form | None) -> Form | None:
    """A form that holds both, if there is one."""
    if type(a) is Number and type(b) is Number:
        alike = a.kind is b.kind or Kind.BOOL not in (a.kind, b.kind) or a.shape
        flavour = flavours.of_choice([a.flavour, b.flavour])
        fits = alike and (a.shape, a.mask) == (b.shape, b.mask)
        return a._replace(kind=max(a.kind, b.kind), flavour=flavour) if fits else None
    if type(a) is Nest and type(b) is Nest:
        if (a.container, a.keys, len(a.parts)) != (b.container, b.keys, len(b.parts)):
            return None
        parts: Any = tuple(map(joined, a.parts, b.parts))
        return None if None in parts else a._replace(parts=parts)
    return None


def numbers(form: Form) -> list[Number]:
    return [form] if isinstance(form, Number) else [x for part in form.parts for x in numbers(part)]


def nodes_of(value: Any) -> list[Node]:
    if (parts := _parts(value)) is not None:
        return [x for part in parts for x in nodes_of(part)]
    value = unwrap(value)
    return [value.values if type(value) is Selection else lift(value)]


def built(form: Form, values: Iterator[Any]) -> Any:
    """A value of this form, from nodes or from known values."""
    if isinstance(form, Number):
        value = next(values)
        if form.mask:
            return wrap(Selection(lift(value), form.mask), form.flavour)
        if type(value) is Node:
            return wrap(value, form.flavour)
        if form.flavour in (PYTHON, EITHER):
            return value.item()
        narrow = flavours.SCALARS.get(form.flavour)
        if form.shape:
            return wrap(np.array(value, narrow))
        return narrow(value) if narrow else wrap(value)
    parts = [built(part, values) for part in form.parts]
    if form.container is Complex:
        return wrap(Complex(*map(lift, unwrap(parts))))
    if form.keys is not None:
        return dict(zip(form.keys, parts, strict=True))
    return getattr(form.container, "_make", form.container)(parts)
