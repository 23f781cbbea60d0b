"""Python's built-in functions, for arguments that may be symbolic."""

import builtins
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.trace.array import Array, StandIn, call, unwrap
from talweg.trace.libraries import Function
from talweg.trace.recording import active
from talweg.trace.rules import Selection, is_symbolic


def _is_traced(value: Any) -> bool:
    return type(value) is Array and is_symbolic(value._storage.outline())


def _conversion(real: type) -> Function:
    def convert(*arguments: Any) -> Any:
        if arguments and _is_traced(arguments[0]):
            return arguments[0].item().astype(real)
        return real(*arguments)

    return Function(real, behaviour=convert)


def _extreme(real: Callable[..., Any], pairwise: np.ufunc) -> Callable[..., Any]:
    def keep(best: Any, item: Any) -> Any:
        """Python keeps what it has unless the next item compares better, as NaN never does."""
        better = call(pairwise, best, item)
        return call(np.where, item == item, better, best)

    def extreme(*arguments: Any, **options: Any) -> Any:
        if len(arguments) == 1 and _is_traced(arguments[0]) and not options:
            return getattr(arguments[0], real.__name__)(axis=0)
        items = list(arguments[0]) if len(arguments) == 1 else arguments
        if "key" in options or not any(map(_is_traced, items)):
            return real(items, **options)
        return functools.reduce(keep, items)

    return extreme


def _quantifier(real: Callable[[Any], bool], pairwise: np.ufunc) -> Callable[[Any], Any]:
    """`any` or `all` as one condition, not as one `if` for each element."""

    def quantify(items: Any) -> Any:
        if _is_traced(items):
            return getattr(items, real.__name__)()
        result = neutral = real(())
        for item in items:
            if _is_traced(item):
                result = call(pairwise, result, item)
            elif bool(item) is not neutral:
                return not neutral
        return result

    return quantify


def _sum(items: Any, /, start: Any = 0) -> Any:
    if type(items) is Array and (_is_traced(items) or type(unwrap(items)) is np.ndarray):
        return start + items.sum(axis=0)
    return sum(items, start)


def _len(value: Any) -> Any:
    if type(value) is Array and type(selection := value._storage.outline()) is Selection:
        return call(np.sum, selection.mask)
    return len(value)


def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(items)
    if key or not any(map(_is_traced, items)):
        return sorted(items, key=key, reverse=reverse)
    return list(call(np.sort, items))[:: -1 if reverse else 1]


def _example(value: Any) -> Any:
    """Something of the type that the real function would see."""
    if _is_traced(value):
        number = value.dtype.type()
        return np.array([number]) if value.ndim else number
    return unwrap(value) if issubclass(type(value), Array | StandIn) else value


class Keyed:
    """A list, a tuple or a dict that takes computed keys too."""

    def __init__(self, container: Any) -> None:
        self._container = container

    def _places(self, key: Any) -> tuple[list[Any], Any]:
        """All the keys, and the position of `key` among them: past the end if it is missing."""
        if not isinstance(self._container, dict):
            return [*range(len(self._container))], key.astype(int) if key.dtype == bool else key
        keys = list(self._container)
        return keys, call(np.select, [key == each for each in keys], [*range(len(keys))], len(keys))

    def __getitem__(self, key: Any) -> Any:
        if not _is_traced(key):
            return self._container[key]
        keys, position = self._places(key)
        return call(np.array, [self._container[each] for each in keys])[position]

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_traced(key):
            self._container[key] = value
            return
        keys, position = self._places(key)
        chosen = call(np.arange, len(keys))[position]
        for k, each in enumerate(keys):
            self._container[each] = call(np.where, chosen == k, value, self._container[each])


def keyed(container: Any) -> Any:
    return Keyed(container) if isinstance(container, list | tuple | dict) else container


def _import(name: str, *arguments: Any, **options: Any) -> Any:
    return active.get().cloner.stand_in(builtins.__import__(name, *arguments, **options))


OVERRIDES: dict[str, Any] = {
    "float": _conversion(float),
    "int": _conversion(int),
    "complex": Function(complex, behaviour=lambda real=0, imag=0: real + 1j * imag),
    "max": _extreme(max, np.maximum),
    "min": _extreme(min, np.minimum),
    "any": _quantifier(any, np.logical_or),
    "all": _quantifier(all, np.logical_and),
    "sum": _sum,
    "len": _len,
    "sorted": _sorted,
    "isinstance": lambda value, kinds: isinstance(_example(value), unwrap(kinds)),
    "print": lambda *arguments, **options: None,
    "__import__": _import,
}
