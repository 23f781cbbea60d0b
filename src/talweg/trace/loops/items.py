"""What a loop runs over, as a function of its counter."""

import builtins
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from talweg import graph
from talweg.trace.array import Array, wrap
from talweg.trace.conversions import holds_symbolic, unwrap
from talweg.trace.flavours import MATRIX, PANDAS, PYTHON
from talweg.trace.loops import ragged
from talweg.trace.loops.columns import Each, column
from talweg.trace.loops.lists import Lost, Stacked
from talweg.trace.loops.syntax import FINITE
from talweg.trace.recording import active
from talweg.trace.rules import Selection, lift


class Items(NamedTuple):
    most: int | None  # turns; None if only the rows or the parameters decide that
    at: Callable[[Any], Any]  # the item for a count from zero
    length: Array | None = None  # where it is computed
    roots: tuple[Any, ...] = ()  # through which taking an item may change something


class Deferred:
    """A call of `zip` or its like that has been put off, so that its arguments can be seen."""

    def __init__(self, function: Callable[..., Any], arguments: Any, options: Any) -> None:
        self.function, self.arguments, self.options = function, arguments, options

    def __iter__(self) -> Iterator[Any]:
        arguments = [
            x.function(*x.arguments) if type(x) is Deferred and x.function is range else x
            for x in self.arguments
        ]
        return iter(self.function(*arguments, **self.options))


def iterable(name: str, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Stands for a call that gives a loop its items, by the last `name` of the function."""
    if name in FINITE:
        return list(function(*arguments, **options))
    is_known_range = function is range and not holds_symbolic(arguments)
    if is_known_range or function is not getattr(builtins, name):
        return function(*[[*x] if type(x) is Deferred else x for x in arguments], **options)
    return Deferred(function, arguments, options)


def items_of(source: Any) -> Items | None:
    """None for what can only be iterated over."""
    kind = type(source)
    if kind is range:
        return Items(len(source), partial(_term, source.start, source.step))
    if kind is Deferred:
        return _DEFERRED[source.function](*source.arguments, **source.options)
    if kind is Stacked:
        return _counted(source.length, source.__getitem__, len(source.rows))
    if kind is Array and source._flavour not in (PANDAS, MATRIX):
        if type(value := source._storage.outline()) is not Selection:
            return Items(len(source), source.__getitem__)
        if not (length := ragged.length_of(value)):
            return None
        return _counted(wrap(length, PYTHON), source.__getitem__, value.mask.size)
    if kind is Array and source._flavour is PANDAS and source.ndim == 1 and holds_symbolic(source):
        return Items(len(source), lambda k: wrap(unwrap(wrap(unwrap(source))[k]), PYTHON))
    if not hasattr(kind, "__len__") or hasattr(kind, "__next__") or kind in (Each, Lost):
        return None
    if issubclass(kind, list):  # which the loop may change
        return Items(len(source), lambda k: column(source)(k))
    copy = cache(lambda: list(source))
    return Items(len(source), lambda k: column(copy())(k))


def _term(start: Any, step: int, count: Any) -> Any:
    count = count if step == 1 else count * step
    return count if type(start) is int and start == 0 else wrap(unwrap(start + count), PYTHON)


def _counted(length: Any, at: Callable[[Any], Any], most: int | None = None) -> Items:
    if not holds_symbolic(length):
        return Items(int(length), at)
    if (known := active.get().turns.known(unwrap(length), guess=True)) is None:
        return Items(most, at, length)
    return Items(int(known.max()), at, None if known.min() == known.max() else length)


def _range(*ends: Any) -> Items | None:
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    if holds_symbolic(step) or any(lift(unwrap(x)).kind is not graph.Kind.INTEGER for x in ends):
        return None
    return _counted(-((start - stop) // int(step)), partial(_term, start, int(step)))


def _zip(*sources: Any, strict: bool = False) -> Items | None:
    parts: list[Any] = [*map(items_of, sources)]
    if not parts or None in parts or any(part.most is None for part in parts):
        return None
    lengths = {unwrap(part.length): part.length for part in parts if part.length is not None}
    are_equal = len({(part.most, unwrap(part.length)) for part in parts}) == 1
    if len(lengths) > 1 or (strict and not are_equal):
        return None
    most = min(part.most for part in parts)
    roots = tuple(root for part in parts for root in part.roots)
    length = next(iter(lengths.values()), None)
    return Items(most, lambda k: tuple(part.at(k) for part in parts), length, roots)


def _map(function: Any, *sources: Any, strict: bool = False) -> Items | None:
    if not (inner := _zip(*sources, strict=strict)):
        return None
    return inner._replace(at=lambda k: function(*inner.at(k)), roots=(function, *inner.roots))


def _enumerate(iterable: Any, start: Any = 0) -> Items | None:
    inner = items_of(iterable)
    return inner and inner._replace(at=lambda k: (_term(start, 1, k), inner.at(k)))


def _reversed(source: Any) -> Items | None:
    inner = items_of(source)
    if not inner or inner.most is None:
        return None
    last = (inner.most if inner.length is None else inner.length) - 1
    return inner._replace(at=lambda k: inner.at(last - k))


_DEFERRED: dict[Any, Callable[..., Items | None]] = {
    range: _range, zip: _zip, enumerate: _enumerate, reversed: _reversed, map: _map,
}  # fmt: skip
