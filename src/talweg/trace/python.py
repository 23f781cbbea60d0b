"""Python's built-in functions, for arguments that may be symbolic."""

import builtins
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from talweg.graph import Kind, Node, walk
from talweg.graph.elementwise import CHOICES
from talweg.trace.array import Array, as_python, call, wrap
from talweg.trace.conversions import StandIn, flavour_of_choice, holds_symbolic, unwrap
from talweg.trace.flavours import EITHER, NARROW, PANDAS, PYTHON
from talweg.trace.libraries import Function
from talweg.trace.loops import ragged
from talweg.trace.loops.containers import adds_keys
from talweg.trace.loops.items import Each, column
from talweg.trace.loops.lists import Stacked, is_number, want
from talweg.trace.recording import active, is_library, refuse
from talweg.trace.rules import Selection, is_symbolic
from talweg.trace.storage import Alias
from talweg.trace.text import Log, show

_FEW = 8  # elements of a list, up to which a write at a computed index chooses for each


def _is_traced(value: Any) -> bool:
    return type(value) is Array and is_symbolic(value._storage.outline())


def _is_vector(value: Any) -> bool:
    """Whether it is computed, and iterating over it gives its numbers."""
    if not _is_traced(value):
        return False
    outline = value._storage.outline()
    return len((outline.values if type(outline) is Selection else outline).shape) == 1


def _is_long(items: Any) -> bool:
    """Whether it is a list of computed numbers that a lifted loop has made."""
    return type(items) is Stacked and items.rows.ndim == 1 and holds_symbolic(items)


def _are_numbers(items: Any) -> bool:
    """Whether they all are, and some are computed."""
    plain = all(
        each.shape in ((), (1,)) if type(each) is Array else np.isscalar(each) for each in items
    )
    return plain and any(map(_is_traced, items))


def _one_of(result: Any, candidates: Any) -> Any:
    """`result`, with the type of whichever candidate it is."""
    if not _is_traced(result):
        return result
    flavour = flavour_of_choice(candidates)
    return wrap(unwrap(result), flavour) if flavour in (PYTHON, EITHER, None, *NARROW) else result


def _element(result: Any, items: Array) -> Any:
    """`result`, with the type that iterating over `items` gives."""
    return wrap(unwrap(result), PYTHON) if items._flavour is PANDAS else result


def _conversion(real: type) -> Function:
    def convert(*arguments: Any, **options: Any) -> Any:
        if len(arguments) == 1 and _is_traced(arguments[0]):
            return as_python(arguments[0], real)
        return real(*arguments, **options)

    return Function(real, behaviour=convert)


def _complex(real: Any = 0, imag: Any = 0) -> Any:
    if not (_is_traced(real) or _is_traced(imag)):
        return complex(unwrap(real), unwrap(imag)) if imag else complex(unwrap(real))
    return wrap(unwrap(wrap(unwrap(real)) + 1j * wrap(unwrap(imag))), PYTHON)  # in double precision


def _extreme(real: Callable[..., Any], pairwise: np.ufunc) -> Callable[..., Any]:
    def keep(best: Any, item: Any) -> Any:
        """Python keeps what it has unless the next item compares better, as NaN never does."""
        better = call(pairwise, best, item)
        return call(np.where, item == item, better, best)

    def of_vector(items: Array) -> Any:
        if type(unwrap(items)) is Selection:
            active.get().watch(unwrap(result := getattr(items, real.__name__)()))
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
        if options.get("key") or active.get().habits.compares_objects or not _are_numbers(items):
            return real(items, **options)
        return _one_of(functools.reduce(keep, items), items)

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
            if _is_traced(item):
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
    return [_one_of(each, items) for each in ordered][:: -1 if reverse else 1]


def _other_types(value: Array) -> list[type]:
    """The types that a number may have on other paths, as `max(x, 0)` is sometimes an `int`."""
    kinds = [value.dtype.type] if value._flavour is EITHER else []
    node, mixed = value._storage.outline(), active.get().mixed_types
    is_number = type(node) is Node and not node.shape and node.kind is Kind.REAL
    if mixed and is_number and any(each.operation in CHOICES for each in walk([node])):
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


class Keyed:
    """A list, a tuple or a dict that takes computed keys too."""

    def __init__(self, container: Any) -> None:
        self._container = container

    def __contains__(self, key: Any) -> bool:
        """As one condition, not one for each element."""
        if (
            _is_traced(key)
            and not key.shape
            and all(map(is_number, set(map(type, self._container))))
        ):
            return bool((key == wrap(np.array([*self._container]))).any())
        return key in self._container

    def _places(self, key: Any) -> tuple[list[Any], Any]:
        """All the keys, and the position of `key` among them: past the end if it is missing."""
        if not isinstance(self._container, dict):
            position = as_python(key, int) if key.dtype == bool else key
            return [*range(len(self._container))], position
        keys = list(self._container)
        if type(key) is Each:
            return keys, key.mapped({x: k for k, x in enumerate(keys)}.__getitem__, tuple(keys))
        position = call(np.select, [key == each for each in keys], [*range(len(keys))], len(keys))
        if not hasattr(self._container, "__missing__"):
            active.get().raise_if(unwrap(position == len(keys)), KeyError)
        return keys, position

    def __getitem__(self, key: Any) -> Any:
        container, in_turn = self._container, active.get().turns.depth
        if not (
            type(key) is Each
            or holds_symbolic(unwrap(key) if type(key) is slice else _is_traced(key) and key)
        ):
            return container[key]
        if not isinstance(container, dict) and (
            type(key) is slice or (in_turn and key.dtype != bool)
        ):
            return column(container)(key)
        if in_turn and type(key) is Array and unwrap(key) in container:  # see `adds_keys`
            return container[unwrap(key)]
        if in_turn and not hasattr(container, "__missing__"):
            return column([*container.values()])(self._places(key)[1])
        keys, position = self._places(key)
        items = [self._container[each] for each in keys]
        if hasattr(self._container, "__missing__"):
            items.append(self._container.copy()[object()])
        chosen = call(np.array, items)[position]
        if not chosen.shape:
            return _one_of(chosen, items)
        return wrap(Alias(unwrap(chosen), [each._storage for each in items if type(each) is Array]))

    def __setitem__(self, key: Any, value: Any) -> None:
        if not (type(key) is Each or _is_traced(key)):
            self._container[key] = value
            return
        if (
            isinstance(self._container, list)
            and len(self._container) > _FEW
            and want(self._container)
        ) or (type(key) is Array and adds_keys(self._container, key, value)):
            return
        keys, position = self._places(key)
        chosen = call(np.arange, len(keys))[position]
        for k, each in enumerate(keys):
            old = self._container[each]
            self._container[each] = _one_of(call(np.where, chosen == k, value, old), [value, old])


class Table(Log):
    """A captured list, which a computed index can read."""

    def __iter__(self) -> Iterator[Any]:
        active.get().note_turns(len(self))
        return super().__iter__()

    def __getitem__(self, key: Any) -> Any:
        computed = holds_symbolic(unwrap(key) if type(key) is slice else key)
        return Keyed(self)[key] if computed else super().__getitem__(key)


def keyed(container: Any) -> Any:
    return Keyed(container) if issubclass(type(container), list | tuple | dict | set) else container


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
