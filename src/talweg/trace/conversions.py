"""From stand-ins to real values.

Where Python needs a plain value, a known one is given, a condition decided, and the rest refused.
"""

import operator
from typing import Any, TypeAlias

import numpy as np

from talweg.graph import Kind, Node, reshape
from talweg.graph.elementwise import cast, logical_not
from talweg.trace import flavours, frames
from talweg.trace.flavours import BOXED, EITHER, MATRIX, PANDAS, PYTHON, SINGLE, Flavour
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Complex, is_symbolic, unmasked
from talweg.trace.storage import Storage
from talweg.trace.text import placeholder

PLAIN = frozenset({int, float, bool, str, type(None), np.float64, np.int64, np.bool_})
Flavoured: TypeAlias = tuple[Any, Flavour | None, frames.Labels]  # a value or its storage, first

_KEEP = "Keep to NumPy, math and scipy.special, and to arrays that the cost creates"


class Convertible:
    """The part of an `Array` that turns it into something else. It makes no calls."""

    __slots__ = ("_axes", "_flavour", "_storage")

    def __init__(
        self, storage: Storage, flavour: Flavour | None = None, axes: frames.Labels = ()
    ) -> None:
        self._storage, self._flavour, self._axes = storage, flavour, axes

    @property
    def _labels(self) -> frames.Labels:
        if self._flavour is not PANDAS:
            return ()
        value = self._storage.outline()
        return self._axes if is_symbolic(value) else tuple(value.axes)

    def _example(self) -> Any:
        """Something of the type and shape that the real function has here."""
        value = self._storage.outline()
        if not is_symbolic(value):
            return value.known if type(value) is frames.Frame else self._storage.get()
        one, shape = self.dtype.type(1), unmasked(value).shape
        if self._flavour is PYTHON or self._flavour is EITHER:
            return one.item()
        array = np.broadcast_to(one, shape) if shape or self._flavour is BOXED else one
        if self._flavour is PANDAS:
            return frames.filled(self._axes, array)
        return array.view(np.matrix) if self._flavour is MATRIX else array

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for `isinstance` in libraries, `match` and `singledispatch`
        return type(self._example())

    @property
    def dtype(self) -> np.dtype:
        value = unmasked(self._storage.outline())
        if type(value) is Complex:
            return np.dtype(np.complex64 if self._flavour is SINGLE else complex)
        if not isinstance(value, Node):
            return value.dtype
        return value.kind.dtype(np.dtype(flavours.SCALARS.get(self._flavour, float)))

    def __bool__(self) -> bool:
        value = self._storage.get()
        if not is_symbolic(value):
            return bool(value)
        if type(value) is not Node or value.size != 1 or self._flavour is PANDAS:
            refuse("an array or a complex number is used as a condition", "Use a comparison")
        condition = cast(reshape(value, ()), Kind.BOOL)
        if condition.operation is logical_not:  # so that `a == b` and `a != b` are one decision
            return not active.get().decide(condition.inputs[0])
        return active.get().decide(condition)

    def _known(self, cause: str, advice: str) -> Any:
        value = self._storage.get()
        return refuse(cause, advice) if is_symbolic(value) else value

    def __float__(self) -> float:
        return float(self._known("a computed value is needed as a plain float", _KEEP))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._known("a computed value is needed as a plain array", _KEEP), dtype)

    def __index__(self) -> int:
        if self.dtype == bool:
            return int(bool(self))
        active.get().retry = True  # in blocks, lists and dicts take computed keys
        cause = "a computed value is used as a count, a slice's end or an index into a list"
        return operator.index(self._known(cause, "Index a NumPy array, or use a mask"))

    def __hash__(self) -> int:
        active.get().retry = True
        cause = "a computed value is looked up in a dict or a set"
        return hash(self._known(cause, "Write table[key], or test against a tuple"))

    def __int__(self) -> int:
        return int(self._known("a computed value is needed as a plain integer", _KEEP))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._known("a computed value is pickled", _KEEP).__reduce_ex__(protocol)

    def _text(self, convert: Any, *arguments: str) -> str:
        value = self._storage.get()
        computed = is_symbolic(value) or type(value) is frames.Frame
        return placeholder() if computed else convert(value, *arguments)

    def __format__(self, specification: str) -> str:
        return self._text(format, specification)

    def __str__(self) -> str:
        return self._text(str)

    def __repr__(self) -> str:
        return self._text(repr)


class StandIn:
    """Something that takes the place of `_real`, which is what libraries are given."""

    _real: Any


def unwrap(value: Any) -> Any:
    """Nodes and real values, in place of arrays and stand-ins."""
    kind = type(value)
    if kind in PLAIN:
        return value
    if issubclass(kind, Convertible):
        return value._storage.get()
    if issubclass(kind, StandIn):
        return value._real
    if issubclass(kind, list | tuple):
        return (list if issubclass(kind, list) else tuple)(map(unwrap, value))
    if kind is slice:
        return slice(unwrap(value.start), unwrap(value.stop), unwrap(value.step))
    if kind is np.ndarray and value.dtype == object and any(map(is_array, value.flat)):
        return unwrap(value.tolist())
    return value


def holds_symbolic(value: Any) -> bool:
    """Like `is_symbolic`, for anything that a library might be given and keep."""
    if is_array(value):
        return is_symbolic(value._storage.outline())
    if type(value).__name__ == "Stacked":  # of `loops.lists`, which imports this module
        return holds_symbolic(vars(value))
    if issubclass(type(value), dict):
        return any(map(holds_symbolic, value.values()))
    if issubclass(type(value), list | tuple):
        return any(map(holds_symbolic, value))
    return is_symbolic(value)


def is_computed_array(value: Any) -> bool:
    return is_array(value) and is_symbolic(value._storage.outline())


def is_array(value: Any) -> bool:
    return issubclass(type(value), Convertible)


def flavour_of(value: Any) -> Flavour | None:
    return value._flavour if issubclass(type(value), Convertible) else flavours.of_known(value)


def flavour_of_choice(candidates: Any) -> Flavour | None:
    """For a value that is one of `candidates`."""
    others = [
        each
        for each in candidates
        if type(each) is not float and getattr(each, "dtype", None) != np.float64
    ]
    if 0 < len(others) < len(candidates):
        active.get().mixed_types.update(map(type, example_of(others)))
    return flavours.of_choice([*map(flavour_of, candidates)])


def labels_of(value: Any) -> frames.Labels:
    if is_array(value):
        return value._labels
    return tuple(value.axes) if flavours.of_known(value) is PANDAS else ()


def example_of(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(example_of, value))
    return value._example() if is_array(value) else getattr(value, "_real", value)
