"""The contents of an array that can be assigned to, and of its views.

No NumPy array is ever changed: an assignment replaces the contents. So the user's arrays are
safe, and so are the values that the graph has captured.
"""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node
from talweg.graph.elementwise import select
from talweg.graph.views import Window
from talweg.trace import indexing
from talweg.trace.frames import Frame
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Complex, Selection, is_symbolic, lift, table

_COPY = "Take a .copy() first"


class Storage:
    """Holds a node or a known value.

    A loop that fills an array, element by element or row by row, would build a new array on each
    turn. So such writes wait in `_pending`, where reads find them, until the whole is needed.
    """

    __slots__ = ("_pending", "_value", "version")

    def __init__(self, value: Any) -> None:
        self._value = value
        self._pending: dict[Window, Node] = {}  # all fix the same axes, so none overlap
        self.version = 0

    @property
    def root(self) -> "Storage":
        return self

    def outline(self) -> Any:
        """Something with the shape and kind of the contents."""
        return self._value

    def get(self) -> Any:
        if self._pending:
            self._value, self._pending = self._assembled(), {}
        return self._value

    def set(self, value: Any) -> None:
        self._value, self._pending = value, {}
        self.version += 1

    def read(self, key: Any) -> Any:
        if self._pending and (found := self._read_pending(key)):
            return found
        value = self.get()
        if type(value) is Complex:
            return Complex(*[lift(indexing.read(part, key)) for part in value])
        if type(value) is Selection:
            return indexing.read_selection(value, key)
        if is_symbolic(value) or is_symbolic(key):
            return indexing.read(lift(value), key)
        return value[key]

    def _read_pending(self, key: Any) -> Node | None:
        """Without assembling the whole, if the key fixes every axis that the pending writes do."""
        if (place := indexing.window(key, self._value.shape)) is None:
            return None
        pairs = list(zip(place, next(iter(self._pending)), strict=True))
        if not all(type(part) is int or type(written) is range for part, written in pairs):
            return None
        slot = tuple(part if type(written) is int else written for part, written in pairs)
        if slot not in self._pending:
            return indexing.element(self._value, place)
        inner = tuple(part for part, written in pairs if type(written) is range)
        return indexing.element(self._pending[slot], inner)

    def write(self, key: Any, value: Any) -> None:
        old = self._value
        if type(old) is Selection:
            return self.set(indexing.write_selection(old, key, value))
        if type(key) is str and type(old).__name__ == "DataFrame" and is_symbolic(value):
            old = Frame(old, {})
        if type(old) is Frame or not (type(old) is Node or is_symbolic((key, value))):
            _charge(old)
            new = old.copy()
            new[key] = value
            return self.set(new)
        old = self.as_node()
        place = indexing.window(key, old.shape)
        if place is None or not _fixes_axes(place, old.shape):
            _charge(old)
            return self.set(indexing.write(self.get(), key, value))
        if self._pending and _pattern(place) != _pattern(next(iter(self._pending))):
            self.get()  # which assembles the earlier writes
        self._pending[place] = indexing.fitted(lift(value), indexing.window_shape(place), old.kind)
        self.version += 1
        return None

    def as_node(self) -> Node:
        """The contents beneath the pending writes, from now on as a node."""
        old = self._value
        if type(old) is np.ndarray:
            zero = old.dtype.kind in "biuf" and not old.any()
            self._value = graph.full(old.shape, 0, Kind.of(old.dtype)) if zero else lift(old)
        elif type(old) is not Node:
            refuse(f"a computed value is stored in a {type(old).__name__}", "Use a NumPy array")
        return self._value

    def copy(self) -> "Storage":
        other = Storage(None)
        other.become(self)
        return other

    def become(self, other: "Storage") -> None:
        self.set(other._value)
        self._pending = other._pending.copy()
        active.get().spend(len(self._pending) // 400)

    def merged(self, condition: Node, other: "Storage") -> "Storage":
        """These contents where `condition` holds, and the other's elsewhere."""
        if self._value is other._value and self._pending == other._pending:
            return self
        base, sides = self.as_node(), (self._pending, other._pending)
        patterns = {_pattern(next(iter(each))) for each in sides if each}
        if base is not other.as_node() or len(patterns) > 1:
            return Storage(select(condition, self.get(), other.get()))
        result = Storage(base)
        result._pending = sides[0] | sides[1]
        for place in {place for place, _ in sides[0].items() ^ sides[1].items()}:
            yes, no = (each.get(place) or graph.slice_(base, place) for each in sides)
            result._pending[place] = select(condition, yes, no)
        return result

    def _assembled(self) -> Node:
        old, parts = self._value, list(self._pending.values())
        new = graph.assemble(parts, old.shape, list(self._pending))
        if graph.uniform(old) == 0 or sum(part.size for part in parts) == old.size:
            return new
        _charge(old)
        written = np.zeros(old.shape, bool)
        for place in self._pending:
            written[indexing.as_key(place)] = True
        return select(table(written), new, old)


def _charge(whole: Any) -> None:
    """Work on a whole array counts for more, so that a loop of it is given up as quickly."""
    active.get().spend(min(math.prod(whole.shape) // 1000, 100))


def _pattern(place: Window) -> tuple[type, ...]:
    """Which axes a window fixes."""
    return tuple(map(type, place))


def _fixes_axes(place: Window, shape: graph.Shape) -> bool:
    """Whether it takes one position along some axes, and all of the others."""
    return all(type(part) is int or part == range(n) for part, n in zip(place, shape, strict=True))


def _may_be_transposed(value: Any) -> bool:
    """NumPy lays a result out as its operands lie, so one transposed operand may be enough."""
    if type(value) is not Node or value.ndim < 2:
        return False
    captured = active.get().captured
    strided = {
        node for node, array in captured.items() if array.ndim > 1 and not array.flags.c_contiguous
    }
    return any(node.operation is graph.transpose or node in strided for node in graph.walk([value]))


class View(Storage):
    """What `derive` makes of another storage, whose elements it shares."""

    __slots__ = ("_derive", "_key", "_parent", "_seen")

    def __init__(
        self, value: Any, parent: Storage, derive: Callable[[Storage], Any], key: Any = None
    ) -> None:
        super().__init__(value)
        self._parent, self._derive, self._key = parent, derive, key
        self._seen = parent.root.version

    @property
    def root(self) -> Storage:
        return self._parent.root

    def get(self) -> Any:
        if self._seen != self.root.version:
            old, self._seen = self._value, self.root.version
            self._value = self._derive(self._parent)
            if type(self._value) is Node and self._value is not old:
                self._check_sharing()
        return self._value

    def _layout(self, order: Any) -> Any:
        """The same view of an array of positions, which lie in this `order`."""
        parent = self._parent
        if type(parent) is View:
            whole = parent._layout(order)
        else:
            whole = np.asarray(indexing.positions(parent.outline().shape), order=order)
        part = self._derive(Storage(whole))
        if type(part) is type(whole) is np.ndarray and not np.may_share_memory(part, whole):
            refuse("an array changes, and NumPy may have copied it to reshape it", _COPY)
        return part

    def _check_sharing(self) -> None:
        """To reshape a view whose elements do not lie in order, NumPy copies it."""
        if self._key is None and self._value.size:
            if type(self._parent) is View:
                self._layout("C")
            if _may_be_transposed(self.root.get()):
                self._layout("F")

    def set(self, value: Any) -> None:
        if self._key is not None:
            return self._parent.write(self._key, value)
        self._check_sharing()
        shape = self._parent.outline().shape
        places = self._derive(Storage(indexing.positions(shape)))
        return self._parent.write(np.unravel_index(places, shape), value)

    def write(self, key: Any, value: Any) -> None:
        scratch = Storage(self.get())
        scratch.write(key, value)
        self.set(scratch.get())


class Alias(Storage):
    """Contents that may share their elements with `sources`, in a way that is not modelled.

    They can be read for as long as neither they nor the sources are assigned to.
    """

    __slots__ = ("_sources",)

    def __init__(self, value: Any, sources: list[Storage]) -> None:
        super().__init__(value)
        self._sources = [(each.root, each.root.get()) for each in sources]

    def get(self) -> Any:
        if any(root.get() is not seen for root, seen in self._sources):
            _refuse_change()
        return self._value

    def set(self, value: Any) -> None:
        _refuse_change()

    def write(self, key: Any, value: Any) -> None:
        _refuse_change()


def _refuse_change() -> NoReturn:
    refuse("an array changes while another may share its elements", _COPY)
