"""What a loop runs over, as a function of its counter."""

import builtins
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from operator import is_
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.graph import Node
from talweg.trace.array import Array, call, wrap
from talweg.trace.conversions import StandIn, flavour_of, holds_symbolic, unwrap
from talweg.trace.flavours import MATRIX, PANDAS, PYTHON
from talweg.trace.loops import ragged
from talweg.trace.loops.lists import Lost, Stacked, is_number
from talweg.trace.loops.syntax import FINITE
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Selection, lift


class Items(NamedTuple):
    most: int | None  # turns; None if only the rows or the parameters decide that
    at: Callable[[Any], Any]  # the item for a count from zero
    length: Array | None = None  # where it is computed
    roots: tuple[Any, ...] = ()  # through which taking an item may change something


class Opened:
    """A call of `zip` or its like that has been put off, so that its arguments can be seen."""

    def __init__(self, function: Callable[..., Any], arguments: Any, options: Any) -> None:
        self.function, self.arguments, self.options = function, arguments, options

    def __iter__(self) -> Iterator[Any]:
        arguments = [
            x.function(*x.arguments) if type(x) is Opened and x.function is range else x
            for x in self.arguments
        ]
        return iter(self.function(*arguments, **self.options))


def iterable(name: str, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    if name in FINITE:
        return list(function(*arguments, **options))
    if function is not getattr(builtins, name) or (
        function is range and not holds_symbolic(arguments)
    ):
        return function(*[[*x] if type(x) is Opened else x for x in arguments], **options)
    return Opened(function, arguments, options)


def items_of(source: Any) -> Items | None:
    """None for what can only be iterated over."""
    kind = type(source)
    if kind is range:
        return Items(len(source), partial(_term, source.start, source.step))
    if kind is Opened:
        return _OPENERS[source.function](*source.arguments, **source.options)
    if kind is Stacked:
        return _counted(source.length, source.__getitem__, len(source.rows))
    if kind is Array and source._flavour not in (PANDAS, MATRIX):
        if type(value := source._storage.outline()) is not Selection:
            return Items(len(source), source.__getitem__)
        length = ragged.length_of(value)
        return (
            _counted(wrap(length, PYTHON), source.__getitem__, value.mask.size) if length else None
        )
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
    lengths = [
        *{unwrap(part.length): part.length for part in parts if part.length is not None}.values()
    ]
    if len(lengths) > 1 or (
        strict and len({(part.most, unwrap(part.length)) for part in parts}) > 1
    ):
        return None
    most = min(part.most for part in parts)
    roots = tuple(root for part in parts for root in part.roots)
    length = lengths[0] if lengths else None
    return Items(most, lambda k: tuple(part.at(k) for part in parts), length, roots)


def _map(function: Any, *sources: Any, strict: bool = False) -> Items | None:
    inner = _zip(*sources, strict=strict)
    return inner and inner._replace(
        at=lambda k: function(*inner.at(k)), roots=(function, *inner.roots)
    )


def _enumerate(iterable: Any, start: Any = 0) -> Items | None:
    inner = items_of(iterable)
    return inner and inner._replace(at=lambda k: (_term(start, 1, k), inner.at(k)))


def _reversed(source: Any) -> Items | None:
    inner = items_of(source)
    if not inner or inner.most is None:
        return None
    last = (inner.most if inner.length is None else inner.length) - 1
    return inner._replace(at=lambda k: inner.at(last - k))


_OPENERS: dict[Any, Callable[..., Items | None]] = {
    range: _range, zip: _zip, enumerate: _enumerate, reversed: _reversed, map: _map,
}  # fmt: skip


def column(values: Sequence[Any]) -> Callable[[Any], Any]:
    """`values[key]`, as a function of a key that is computed."""
    memory = active.get().turns.memory
    seen, found = memory.get(id(values), ((), None))
    if found is None or len(seen) != len(values) or not all(map(is_, seen, values)):
        memory[id(values)] = list(values), (found := _column(list(values)))
    return found


def _column(values: list[Any]) -> Callable[[Any], Any]:
    if type(values[0]) is not Array and flavour_of(values[0]) is PANDAS:  # as from `groupby`
        values = wrap(values)
    first, kinds = values[0], set(map(type, values))
    if len(kinds) == 1 and isinstance(first, tuple) and len(set(map(len, values))) == 1:
        parts = [_column(list(part)) for part in zip(*values, strict=True)]
        make = getattr(first, "_make", tuple)
        return lambda k: make([part(k) for part in parts])
    if (stacked := Stacked.of(values)) is not None:
        return stacked.__getitem__
    if all(issubclass(kind, list) for kind in kinds) and (
        joined := Stacked.of([x for each in values for x in each])
    ):
        group = _groups(unwrap(joined), [*map(len, values)], None)
        return lambda k: joined.like(unwrap(group(k)))
    arrays: list[Any] = (
        unwrap(values) if kinds == {Array} and first._flavour not in (PANDAS, MATRIX) else [None]
    )
    numeric = all(type(x) in (np.ndarray, Node) and x.ndim for x in arrays)
    if (
        numeric
        and len({(x.shape[1:], x.dtype) for x in values}) == 1
        and is_number(first.dtype.type)
    ):
        return _groups(unwrap(call(np.concatenate, values)), [*map(len, values)], first._flavour)
    return partial(Each, values, {})


def _groups(rows: Any, counts: list[int], flavour: Any) -> Callable[[Any], Any]:
    """Runs of `rows` of unequal length. Each is padded with its own last row, which is harmless."""
    lengths = np.array(counts)
    starts = np.cumsum(lengths) - lengths
    places = starts[:, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
    table, sizes = wrap(rows)[places], wrap(lengths)
    return lambda k: wrap(ragged.padded(unwrap(table[k]), unwrap(sizes[k])), flavour)


class Each(StandIn):
    """One of many objects, such as records or labels. What is asked of it is asked of them all."""

    __slots__ = ("_found", "_position", "_values")

    def __init__(self, values: list[Any], found: dict[Any, Any], position: Any) -> None:
        for name, value in zip(Each.__slots__, (found, position, values), strict=True):
            object.__setattr__(self, name, value)

    def mapped(self, function: Callable[[Any], Any], key: Any) -> Any:
        """`function` of this one. Equal keys stand for equal functions."""
        if holds_symbolic(key) or type(self._position) is slice:
            self._refuse()
        if key not in self._found:
            recording = active.get()
            budget, recording.budget = recording.budget, len(self._values) * 100
            self._found[key] = _column([*map(function, self._values)])
            recording.budget = budget
        return self._found[key](self._position)

    def operand(self) -> Any:
        """One of many groups of a data frame, or a column of it, as a padded pandas object."""
        if "operand" not in self._found:
            self._found["operand"] = _labelled_groups(self._values) or self._refuse()
        group, rows, columns = self._found["operand"]
        key = "labels", unwrap(self._position), rows
        own = active.get().turns.memory.setdefault(key, _unknown_labels(max(rows[0])))
        return wrap(unwrap(group(self._position)), PANDAS, (own, *columns))

    def _refuse(self, *arguments: Any) -> Any:
        kind = type(self._values[0]).__name__
        refuse(f"a long loop computes with each {kind} of a list", "Put the numbers in arrays")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        first = getattr(self._values[0], name)
        if type(first) is MethodType and len({type(unwrap(each)) for each in self._values}) == 1:
            return MethodType(first.__func__, self)  # the user's own, which is traced once
        if callable(first) and name not in _READING:
            self._refuse()
        return self.mapped(lambda value: getattr(value, name), (".", name))

    @property
    def _real(self) -> Any:
        return self._refuse()

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if not all(
            getattr(value, "__name__", "") in ("method", *_READING) for value in self._values
        ):
            self._refuse()
        return self.mapped(
            lambda value: value(*arguments, **options), ("()", *arguments, *options.items())
        )

    def __getitem__(self, key: Any) -> Any:
        name = ("[[]]", *key) if isinstance(key, list) else ("[]", key)
        return self.mapped(lambda value: value[key], name)

    def __eq__(self, other: object) -> Any:
        return self.mapped(lambda value: value == other, ("==", other))

    def __ne__(self, other: object) -> Any:
        return self.mapped(lambda value: value != other, ("!=", other))

    def __bool__(self) -> bool:
        return bool(self.mapped(bool, "bool"))

    __array_ufunc__ = None  # so that NumPy's scalars leave their operators to it
    __setattr__ = __hash__ = __iter__ = __len__ = __str__ = __format__ = _refuse


def _labelled_groups(values: list[Any]) -> tuple[Any, Any, Any] | None:
    """Their numbers by position, a key for the labels of their rows, and their columns."""
    if holds_symbolic(values) or not all(flavour_of(each) is PANDAS for each in values):
        return None
    known = unwrap(values)
    arrays, columns = [x.to_numpy() for x in known], known[0].axes[1:]
    if {(x.ndim, x.dtype.char) for x in arrays} not in [{(1 + len(columns), x)} for x in "dlq?"]:
        return None
    if not all(x.columns.equals(each) for each in columns for x in known):
        return None
    counts, labels = (*map(len, arrays),), tuple(label for x in known for label in x.index)
    return _groups(np.concatenate(arrays), [*counts], None), (counts, labels), columns


def _unknown_labels(count: int) -> Any:
    """They equal no others."""
    return sys.modules["pandas"].Index([object() for _ in range(count)])


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(self.operand(), name)(*others)


_ARITHMETIC = ["add", "sub", "mul", "truediv", "pow", "matmul"]
for _name in [*_ARITHMETIC, *["r" + x for x in _ARITHMETIC], "lt", "le", "gt", "ge", "neg", "abs"]:
    setattr(Each, f"__{_name}__", _forward(f"__{_name}__"))

_READING = {  # methods that change nothing
    "get", "to_numpy", "astype", "sum", "mean", "median", "min", "max", "std", "var", "count",
    "nunique", "quantile", "any", "all", "abs", "diff", "shift", "cumsum",
}  # fmt: skip
