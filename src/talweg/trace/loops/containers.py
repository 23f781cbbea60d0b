"""Dicts that a lifted loop fills by its counter, and lists that it fills with unequal pieces."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node
from talweg.trace import indexing
from talweg.trace.array import Array, call, wrap
from talweg.trace.conversions import StandIn, holds_symbolic, unwrap
from talweg.trace.loops import ragged
from talweg.trace.loops.lists import Lost, Stacked, want
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Selection, lift

_SPARSEST = 16  # numbers in the range of a dict's keys, for each that it has
_SOME_ROOM = 16  # in a list, while the loop's length is unknown


class _Entry(NamedTuple):
    keys: np.ndarray  # in all turns
    value: Any


def adds_keys(table: dict[Any, Any], key: Any, value: Any) -> bool:
    """Whether the turns add to a dict, which must then become `Numbered`."""
    if type(table) is not dict or type(node := unwrap(key)) is not Node or node.shape:
        return False
    keys = active.get().turns.known(node, guess=True) if node.kind is Kind.INTEGER else None
    if keys is None or table.keys() >= set(keys.flat) or not want(table, _Entry(keys, value)):
        return False
    table[node] = value  # for the rest of this run, which may ask for further dicts
    return True


class Numbered(StandIn):
    """A dict of reals by whole numbers, as a list from its least key. What it lacks is NaN."""

    def __init__(self, values: Stacked, least: int) -> None:
        self._values, self._least = values, least

    @staticmethod
    def of(table: dict[Any, Any], entries: Sequence[_Entry]) -> "Numbered | None":
        old = Stacked.of([*table.values()], [entry.value for entry in entries])
        if old is None or any(lift(unwrap(x.value)).kind is not Kind.REAL for x in entries):
            return None
        if not all(isinstance(key, int | np.integer) for key in table):
            return None
        keys = np.concatenate([np.array([*table], int), *[x.keys.ravel() for x in entries]])
        least, length = int(keys.min()), int(np.ptp(keys)) + 1
        if length > _SPARSEST * keys.size:
            return None
        rows = wrap(np.full((length, *old.rows.shape[1:]), np.nan))
        if table:
            rows[keys[: len(table)] - least] = old.rows
        return Numbered(Stacked(rows, length, old.flavour, old.form), least)

    def _position(self, key: Any) -> Any:
        recording = active.get()
        known = position = key - self._least
        if holds_symbolic(key):
            known = recording.turns.known(unwrap(position), guess=True)
        if known is None or np.min(known) < 0 or recording.is_guarded():
            self._refuse()
        return position

    def __getitem__(self, key: Any) -> Any:
        values = self._values
        is_array = values.rows.ndim > 1 and not values.form  # which may be written into
        return (values.rows if is_array else values)[self._position(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._values[self._position(key)] = value

    def _refuse(self, *arguments: Any) -> NoReturn:
        refuse("a dict that a long loop fills can only be read by key", "Use a list or an array")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()

    __iter__ = __len__ = __contains__ = __eq__ = _refuse
    __hash__ = None  # type: ignore[assignment]


class Pieces(StandIn):
    """A list of arrays whose lengths differ, each padded to the longest."""

    def __init__(self, padded: Stacked, lengths: Stacked) -> None:
        self._padded, self._lengths = padded, lengths

    @staticmethod
    def of(items: Sequence[Any], later: Sequence[Any], turns: int) -> "Pieces | None":
        parts = [unwrap(each) for each in later if type(each) is Array and not each._flavour]
        shapes = {x.values.shape if type(x) is Selection else None for x in parts}
        if items or len(parts) < len(later) or len(shapes) != 1 or not (shape := shapes.pop()):
            return None

        def empty(row: graph.Shape) -> Stacked:
            stacked = Stacked(wrap(np.zeros((0, *row), bool)), 0, None, None)
            stacked.reserve(len(later) * turns)
            return stacked

        return Pieces(empty(shape), empty(()))

    def append(self, item: Any) -> None:
        if type(piece := unwrap(item)) is not Selection:
            self._refuse("append")
        piece = ragged.compacted(piece)
        self._padded.append(wrap(piece.values))
        self._lengths.append(wrap(ragged.length_of(piece)))

    def extend(self, items: Any) -> None:
        for item in items:
            self.append(item)

    def _counts(self) -> np.ndarray:
        if holds_symbolic(self._lengths):
            refuse("the pieces in a list have computed lengths", "Add them up inside the loop")
        return self._lengths._real

    def joined(self) -> Array:
        rows, counts = lift(unwrap(self._padded)), self._counts()
        places = np.flatnonzero(np.arange(rows.shape[1]) < counts[:, None])
        flat = graph.reshape(rows, (rows.shape[0] * rows.shape[1], *rows.shape[2:]))
        return wrap(indexing.take_known(flat, places))

    def __len__(self) -> int:
        return len(self._counts())

    def __getitem__(self, key: Any) -> Any:
        position = operator.index(key)
        return self._padded[position][: self._counts()[position]]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    @property
    def _real(self) -> Any:
        return unwrap([*self])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse(name)

    def _refuse(self, use: str) -> NoReturn:
        refuse(f"{use} does not trace on a list of unequal pieces", "Concatenate them first")


def concatenate(arrays: Any, axis: int | None = 0, *arguments: Any, **options: Any) -> Any:
    parts = [arrays.joined()] if type(arrays) is Pieces and axis == 0 else arrays
    return call(np.concatenate, parts, axis, *arguments, **options)


def hstack(tup: Any, **options: Any) -> Any:
    are_vectors = type(tup) is Pieces and tup._padded.rows.ndim == 2
    return call(np.hstack, [tup.joined()] if are_vectors else tup, **options)


def stand_in(place: Any, added: list[Any], turns: int | None, loop: object) -> Any:
    """For a list or a dict, to which each of so many turns has `added` something."""
    if type(place) is dict:
        found: Any = Numbered.of(place, added)
    elif (found := place if type(place) is Stacked else Stacked.of(place, added)) is not None:
        found.reserve(len(added) * (turns or _SOME_ROOM))
    elif turns:
        found = Pieces.of(place, added, turns)
    return Lost(loop) if found is None else found


def abandon(place: Any, added: list[Any], loop: object) -> None:
    """For those who hold a list or a dict beyond the reach of the loop that has replaced it."""
    if type(place) is dict:
        place.update(dict.fromkeys([key for x in added for key in x.keys.flat], Lost(loop)))
    else:
        place[:] = [Lost(loop)]
