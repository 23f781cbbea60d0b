"""Python's built-in functions, for arguments that may be symbolic."""

import builtins
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph import Kind, Node, walk
from talweg.graph.elementwise import CHOICES
from talweg.trace.array import Array, as_python, call, wrap
from talweg.trace.conversions import (
    StandIn,
    holds_symbolic,
    is_computed_array,
    unwrap,
)
from talweg.trace.flavours import EITHER, PANDAS, PYTHON
from talweg.trace.keyed import Table, one_of
from talweg.trace.libraries import Function
from talweg.trace.loops import ragged
from talweg.trace.loops.columns import Each
from talweg.trace.loops.lists import Stacked
from talweg.trace.recording import active, is_library, refuse
from talweg.trace.rules import Selection, is_symbolic, unmasked
from talweg.trace.text import show


def _is_vector(value: Any) -> bool:
    """Whether it is computed, and iterating over it gives its numbers."""
    return is_computed_array(value) and len(unmasked(value._storage.outline()).shape) == 1


def _is_long(items: Any) -> bool:
    """Whether it is a list of computed numbers that a lifted loop has made."""
    return type(items) is Stacked and items.rows.ndim == 1 and holds_symbolic(items)


def _are_numbers(items: Any) -> bool:
    """Whether they all are, and some are computed."""
    plain = all(
        each.shape in ((), (1,)) if type(each) is Array else np.isscalar(each) for each in items
    )
    return plain and any(map(is_computed_array, items))


def _element(result: Any, items: Array) -> Any:
    """`result`, with the type that iterating over `items` gives."""
    return wrap(unwrap(result), PYTHON) if items._flavour is PANDAS else result


def _conversion(real: type) -> Function:
    def convert(*arguments: Any, **options: Any) -> Any:
        if len(arguments) == 1 and is_computed_array(arguments[0]):
            return as_python(arguments[0], real)
        return real(*arguments, **options)

    return Function(real, behaviour=convert)


def _complex(real: Any = 0, imag: Any = 0) -> Any:
    if not (is_computed_array(real) or is_computed_array(imag)):
        return complex(unwrap(real), unwrap(imag)) if imag else complex(unwrap(real))
    return wrap(unwrap(wrap(unwrap(real)) + 1j * wrap(unwrap(imag))), PYTHON)  # in double precision


def _extreme(real: Callable[..., Any], pairwise: np.ufunc) -> Callable[..., Any]:
    def keep(best: Any, item: Any) -> Any:
        """Python keeps what it has unless the next item compares better, as NaN never does."""
        better = call(pairwise, best, item)
        return call(np.where, item == item, better, best)

    def of_vector(items: Array) -> Any:
        if type(unwrap(items)) is Selection:
            result = getattr(items, real.__name__)()
            active.get().watch(unwrap(result))
            return result
        values = call(np.asarray, items)
        if values.dtype.kind == "f":
            values = call(np.where, values == values, values, values[0])
        return getattr(values, real.__name__)()

    def extreme(*arguments: Any, **options: Any) -> Any:
        if len(arguments) == 1 and _is_long(items := arguments[0]) and not options:
            return items.element(unwrap(of_vector(items.array())))
        if len(arguments) == 1 and _is_vector(arguments[0]) and not options:
            return _element(of_vector(arguments[0]), arguments[0])
        items = list(arguments[0]) if len(arguments) == 1 else arguments
        if options.get("key") or active.get().features.compares_objects or not _are_numbers(items):
            return real(items, **options)
        return one_of(functools.reduce(keep, items), items)

    return extreme


def _quantifier(real: Callable[[Any], bool], pairwise: np.ufunc) -> Callable[[Any], Any]:
    """`any` or `all` as one condition, not as one `if` for each element."""

    def quantify(items: Any) -> Any:
        items = items.array() if _is_long(items) else items
        if _is_vector(items):
            return wrap(unwrap(getattr(items, real.__name__)()), PYTHON)
        if active.get().is_guarded():  # an element that is not reached must not raise
            return real(items)
        result = neutral = real(())
        for item in items:
            if is_computed_array(item):
                result = call(pairwise, result, item.reshape(()) if item.shape else item)
            elif bool(item) is not neutral:
                return not neutral
        return wrap(unwrap(result), PYTHON)

    return quantify


def _sum(items: Any, /, start: Any = 0) -> Any:
    if type(items) is Stacked and not items.form:
        total = items.array().sum(axis=0)
        return start + (total if np.ndim(total) else items.element(unwrap(total)))
    if _is_vector(items):
        return start + _element(items.sum(), items)
    if type(items) is Array and items._flavour is None:
        value = items._storage.outline()
        if is_symbolic(value) or (type(value) is np.ndarray and value.dtype.itemsize == 8):
            return start + items.sum(axis=0)
    return sum(items, start)


def _len(value: Any) -> Any:
    if type(value) is Stacked:
        return value.length
    if type(value) is Each:
        return value.mapped(len, "len")
    if type(value) is Array and type(selection := value._storage.outline()) is Selection:
        return wrap(ragged.length_of(selection) or unwrap(call(np.sum, selection.mask)), PYTHON)
    return len(value)


def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(items)
    if key or not _are_numbers(items):
        return sorted(items, key=key, reverse=reverse)
    ordered = call(np.sort, items)
    active.get().watch(unwrap(ordered))  # Python leaves NaN where it is
    ascending = [one_of(each, items) for each in ordered]
    return ascending[::-1] if reverse else ascending


def _other_types(value: Array) -> list[type]:
    """The types that a number may have on other paths, as `max(x, 0)` is sometimes an `int`."""
    kinds = [value.dtype.type] if value._flavour is EITHER else []
    node, mixed = value._storage.outline(), active.get().mixed_types
    is_real = type(node) is Node and not node.shape and node.kind is Kind.REAL
    if mixed and is_real and any(each.operation in CHOICES for each in walk([node])):
        kinds += [kind for kind in mixed if issubclass(kind, int | np.generic)]
    return kinds


def _asking(question: Callable[..., Any]) -> Callable[..., Any]:
    """A question about a value's type, which is put to an example of it."""

    def ask(value: Any, *arguments: Any) -> Any:
        if type(value) is not Array:
            real = value._real if issubclass(type(value), StandIn) else value
            return question([] if type(value) is Stacked else real, *unwrap(arguments))
        answer = question(value._example(), *unwrap(arguments))
        if any(question(kind(1), *unwrap(arguments)) != answer for kind in _other_types(value)):
            refuse("the type of this number depends on the path", "Convert it with float()")
        return answer

    return ask


def _type(*arguments: Any, **options: Any) -> Any:
    if len(arguments) != 1:
        return type(*arguments, **options)
    kind = _asking(type)(*arguments)
    return active.get().cloner.stand_in(list if kind is Table else kind)


def _hasattr(value: Any, name: str) -> bool:
    return _asking(hasattr)(value, name) if type(value) is Array else hasattr(value, name)


def _getattr(value: Any, name: str, *default: Any) -> Any:
    if type(value) is Array and default and not _hasattr(value, name):
        return default[0]
    return getattr(value, name, *default)


class _Super:
    """Gives the clones of the methods that `super` finds."""

    def __init__(self, *arguments: Any) -> None:
        if not arguments:
            frame = sys._getframe(1)
            arguments = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
        self._real = super(unwrap(arguments[0]), *arguments[1:])

    def __getattribute__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_real"), name)
        if type(found) is not types.MethodType or is_library(found.__module__):
            return found
        return types.MethodType(active.get().cloner.stand_in(found.__func__), found.__self__)


def _open(*arguments: Any, **options: Any) -> Any:
    return active.get().cloner.stand_in(open(*unwrap(arguments), **options))


def _import(name: str, *arguments: Any, **options: Any) -> Any:
    return active.get().cloner.stand_in(builtins.__import__(name, *arguments, **options))


OVERRIDES: dict[str, Any] = {
    "float": _conversion(float),
    "int": _conversion(int),
    "complex": Function(complex, behaviour=_complex),
    "max": _extreme(max, np.maximum),
    "min": _extreme(min, np.minimum),
    "any": _quantifier(any, np.logical_or),
    "all": _quantifier(all, np.logical_and),
    "sum": _sum,
    "len": _len,
    "sorted": _sorted,
    "isinstance": _asking(isinstance),
    "issubclass": lambda kind, kinds: issubclass(unwrap(kind), unwrap(kinds)),
    "type": Function(type, behaviour=_type),
    "hasattr": _hasattr,
    "getattr": _getattr,
    "super": _Super,
    "print": show,
    "open": _open,
    "__import__": _import,
}
