"""A known list of anything, read at a position that is computed, such as a loop's counter.

Numbers and arrays are stacked, tuples are read part by part, and groups of unequal length are
padded. Any other element is an `Each`, which puts a question to all, and so gives another column.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from operator import is_
from types import MethodType
from typing import Any

import numpy as np

from talweg.graph import Node
from talweg.trace.array import Array, call, wrap
from talweg.trace.conversions import StandIn, flavour_of, holds_symbolic, unwrap
from talweg.trace.flavours import MATRIX, PANDAS
from talweg.trace.loops import ragged
from talweg.trace.loops.lists import OPERATORS, Stacked, is_number
from talweg.trace.recording import active, refuse


def column(values: Sequence[Any]) -> Callable[[Any], Any]:
    """`values[key]`, as a function of a key that is computed."""
    memory = active.get().turns.memory
    seen, found = memory.get(id(values), ((), None))
    if found is None or len(seen) != len(values) or not all(map(is_, seen, values)):
        found = _column(list(values))
        memory[id(values)] = list(values), found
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
    are_lists = all(issubclass(kind, list) for kind in kinds)
    if are_lists and (joined := Stacked.of([x for each in values for x in each])):
        group = _groups(unwrap(joined), [*map(len, values)], None)
        return lambda k: joined.like(unwrap(group(k)))
    if kinds == {Array} and _differ_only_in_length(values):
        return _groups(unwrap(call(np.concatenate, values)), [*map(len, values)], first._flavour)
    return partial(Each, values, {})


def _differ_only_in_length(arrays: list[Array]) -> bool:
    if arrays[0]._flavour in (PANDAS, MATRIX):
        return False
    if not all(type(x) in (np.ndarray, Node) and x.ndim for x in unwrap(arrays)):
        return False
    return len({(x.shape[1:], x.dtype) for x in arrays}) == 1 and is_number(arrays[0].dtype.type)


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
        for name, value in {"_found": found, "_position": position, "_values": values}.items():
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
        names = {getattr(value, "__name__", "") for value in self._values}
        if not names <= {"method", *_READING}:  # each of an `Array` is called "method"
            self._refuse()
        key = "()", *arguments, *options.items()
        return self.mapped(lambda value: value(*arguments, **options), key)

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
    is_alike = len({(x.ndim, x.dtype.char) for x in arrays}) == 1
    if not is_alike or arrays[0].dtype.char not in "dlq?":  # float64, int64 or bool
        return None
    if not all(x.columns.equals(each) for each in columns for x in known):
        return None
    counts, labels = [*map(len, arrays)], tuple(label for x in known for label in x.index)
    return _groups(np.concatenate(arrays), counts, None), (tuple(counts), labels), columns


def _unknown_labels(count: int) -> Any:
    """They equal no others."""
    return sys.modules["pandas"].Index([object() for _ in range(count)])


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(self.operand(), name)(*others)


for _name in OPERATORS:
    setattr(Each, f"__{_name}__", _forward(f"__{_name}__"))

_READING = {  # methods that change nothing
    "get", "to_numpy", "astype", "sum", "mean", "median", "min", "max", "std", "var", "count",
    "nunique", "quantile", "any", "all", "abs", "diff", "shift", "cumsum",
}  # fmt: skip
