"""Lists that a lifted loop fills or reads, held as one array with a row for each element."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from talweg import graph
from talweg.graph import Node
from talweg.graph.elementwise import cast
from talweg.trace import flavours, indexing
from talweg.trace.array import Array, call, wrap
from talweg.trace.conversions import StandIn, flavour_of, holds_symbolic, unwrap
from talweg.trace.flavours import BOXED, EITHER, MATRIX, PANDAS, PYTHON, Flavour
from talweg.trace.loops import ragged
from talweg.trace.loops.writes import Write
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Complex, Selection, lift
from talweg.trace.storage import Alias

_WIDEST = 64  # numbers in a tuple that is one element
_ARITHMETIC = ["add", "sub", "mul", "truediv", "pow", "matmul"]
OPERATORS = [*_ARITHMETIC, *["r" + x for x in _ARITHMETIC], "lt", "le", "gt", "ge", "neg", "abs"]


def is_number(kind: type) -> bool:
    return kind in (int, float, bool) or issubclass(kind, np.integer | np.floating | np.bool_)


def _outline(items: Sequence[Any]) -> tuple[graph.Shape, Flavour | None, type | None] | None:
    """The shape, flavour and container that all elements have, if they are numbers or arrays."""
    examples = dict(zip(map(type, items), items, strict=True))
    if len(examples) == 1 and (form := type(items[0])) in (tuple, list):
        width = len(items[0])
        even = 0 < width <= _WIDEST and all(len(item) == width for item in items)
        inner = even and _outline([part for item in items for part in item])
        return ((width, *inner[0]), inner[1], form) if inner and not inner[2] else None
    arrays = []
    if examples.pop(Array, None) is not None:
        arrays = [item for item in items if type(item) is Array]
    if not all(map(is_number, examples)):
        return None
    if any(type(x._storage.outline()) in (Selection, Complex) for x in arrays):
        return None
    shapes = {x.shape for x in arrays} | ({()} if examples else set())
    found = [*map(flavour_of, [*examples.values(), *arrays])]
    if len(shapes) != 1 or {PANDAS, MATRIX, BOXED}.intersection(found):
        return None
    return shapes.pop(), flavours.of_choice(found), None


def want(container: Any, *added: Any) -> bool:
    """Ask the loop that is being lifted for an array with room, if it has the list from outside."""
    recording = active.get()
    place = vars(container) if type(container) is Stacked else container
    if not recording.turns.depth or place not in recording.snapshots[-1]:
        return False
    _, earlier = recording.turns.wanted.setdefault(id(container), (container, []))
    earlier.extend(added)
    return True


class Stacked(StandIn):
    """The first `length` of `rows`. Neither is ever changed in place."""

    def __init__(
        self, rows: Array, length: Any, flavour: Flavour | None, form: type | None
    ) -> None:
        self.rows, self.length, self.flavour, self.form = rows, length, flavour, form

    @staticmethod
    def of(items: Sequence[Any], later: Sequence[Any] = ()) -> "Stacked | None":
        """None unless `items`, and some that will come `later`, are numbers or arrays alike."""
        if not (outline := _outline([*items, *later])):
            return None
        plain = all(map(is_number, set(map(type, items))))
        rows = wrap(np.array(items)) if plain else call(np.array, list(items))
        rows = rows if items else wrap(np.zeros((0, *outline[0]), bool))
        return Stacked(rows, len(items), *outline[1:]) if rows.dtype != object else None

    def reserve(self, room: int) -> None:
        """Make room for so many more elements."""
        old = lift(self._real) if type(self.length) is int else lift(unwrap(self.rows))
        self.rows = wrap(graph.concatenate([old, graph.full((room, *old.shape[1:]), 0, old.kind)]))

    @property
    def _real(self) -> Any:
        rows, length = unwrap(self.rows), unwrap(self.length)
        if type(length) is Node:
            return ragged.sliced(lift(rows), slice(None), length)
        return indexing.read(rows, slice(length)) if type(rows) is Node else rows[:length]

    def array(self) -> Array:
        return wrap(self._real, self.flavour if self.flavour not in (PYTHON, EITHER) else None)

    def element(self, value: Any) -> Any:
        """A row, or a sum of rows, in the type of the list's elements."""
        if type(value) is Node and value.shape and not self.form:
            return wrap(Alias(value, []), self.flavour)  # a change to it would not reach the list
        if self.form and np.ndim(value) == self.rows.ndim - 1:
            inner = Stacked(wrap(value), value.shape[0], self.flavour, None)
            return tuple(inner) if self.form is tuple else inner
        is_python = isinstance(value, np.generic) and self.flavour in (PYTHON, EITHER)
        return value.item() if is_python else wrap(value, self.flavour)

    def _position(self, key: Any) -> Any:
        key, length = unwrap(key), unwrap(self.length)
        if type(length) is not Node and type(key) is not Node:
            return range(length)[key]
        return ragged.wrapped(key, length)

    def __getitem__(self, key: Any) -> Any:
        rows = self.rows._storage
        if type(key) is not slice:
            return self.element(rows.read(self._position(key)))
        if not holds_symbolic([self.length, unwrap(key)]):
            part = unwrap(self.array()[key])
        else:
            part = ragged.sliced(lift(rows.get()), unwrap(key), unwrap(self.length))
        return self.like(part)

    def like(self, rows: Any) -> "Stacked":
        """Another list of such elements."""
        if type(rows) is not Selection:
            return Stacked(wrap(rows), rows.shape[0], self.flavour, self.form)
        length = wrap(ragged.length_of(rows), PYTHON)
        return Stacked(wrap(rows.values), length, self.flavour, self.form)

    def _put(self, position: Any, item: Any) -> None:
        rows, row = lift(unwrap(self.rows)), lift(unwrap(item))
        if row.shape != rows.shape[1:]:
            refuse("the elements of a long list have different shapes", "Use one array for each")
        kind = max(rows.kind, row.kind)
        self.rows = wrap(Write(cast(rows, kind), 0, lift(position), cast(row, kind)).node())

    def __setitem__(self, key: Any, item: Any) -> None:
        if type(key) is slice:
            self._refuse("a slice's assignment")
        self._put(self._position(key), item)

    def append(self, item: Any) -> None:
        is_full = type(self.length) is int and self.length >= len(self.rows)
        if is_full or not active.get().turns.depth:
            want(self, item)
            self.reserve(1)
        self._put(unwrap(self.length), item)
        self.length = self.length + 1

    def extend(self, items: Any) -> None:
        for item in items:
            self.append(item)

    def __iadd__(self, items: Any) -> "Stacked":
        self.extend(items)
        return self

    def __add__(self, other: Any) -> Any:
        return _joined(self, other)

    def __radd__(self, other: Any) -> Any:
        return _joined(other, self)

    def copy(self) -> "Stacked":
        return self[:]

    def reverse(self) -> None:
        vars(self).update(vars(self[::-1]))

    def __len__(self) -> int:
        return operator.index(self.length)

    def __bool__(self) -> bool:
        return bool(self.length > 0)

    def __iter__(self) -> Iterator[Any]:
        active.get().spend(len(self))
        return map(self.__getitem__, range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("rows", "length"):
            raise AttributeError(name)
        self._refuse(name)

    def _refuse(self, use: str) -> NoReturn:
        refuse(f"{use} does not trace on a list that a long loop fills", "Make it an array first")

    def __eq__(self, other: object) -> bool:
        self._refuse("a comparison")

    __hash__ = None  # type: ignore[assignment]


def _joined(*parts: Any) -> Any:
    if not all(issubclass(type(part), list | Stacked) for part in parts):
        return NotImplemented
    given: list[Any] = [x for x in parts if type(x) is Stacked or x]
    lists: list[Any] = [Stacked.of(x) if isinstance(x, list) else x for x in given]
    if any(x is None for x in lists) or len({(x.rows.shape[1:], x.form) for x in lists}) > 1:
        return [item for part in parts for item in part]
    rows = call(np.concatenate, lists)
    return Stacked(rows, len(rows), flavours.of_choice([x.flavour for x in lists]), lists[0].form)


class Lost(StandIn):
    """What a lifted loop left in a variable, if that is no number or array. It can only be ignored,
    or appended to. Any other use begins the trace again, with that loop unrolled."""

    def __init__(self, loop: object) -> None:
        self._loop = loop

    def append(self, item: Any) -> None:
        pass

    extend = append

    def __getattr__(self, *arguments: Any) -> Any:
        active.get().unlifted.add(vars(self)["_loop"])
        cause = "a long loop passes on something other than numbers and arrays"
        refuse(cause, "Keep it in an array")


_USES = "bool call eq ne hash iter len getitem setitem contains index float str format"
for _name in [*_USES.split(), *OPERATORS]:
    setattr(Lost, f"__{_name}__", Lost.__getattr__)
