"""All that some code can change, saved so that it can be put back.

That is what it reaches through its variables, its defaults, and the globals that it names. A global
or an attribute gets its stand-in only when it is first read, and joins each open snapshot then.
"""

import functools
import types
from collections import deque
from collections.abc import Collection, Iterable
from typing import Any

from talweg.trace.array import Array, is_mutable
from talweg.trace.control_flow import bytecode
from talweg.trace.control_flow.blocks import MERGED
from talweg.trace.conversions import PLAIN
from talweg.trace.recording import active, is_ours
from talweg.trace.storage import Alias, Storage

UNBOUND = object()
_PLACES = (types.CellType, Storage, list, dict, set, deque)
# By name, since the modules of these import this one.
_WITH_ATTRIBUTES = ("Proxy", "Stacked", "Numbered", "Pieces", "SimpleNamespace")
_GENERATORS = ("Generator", "RandomState", "Random")
_STILL = ("Advancing", "TextIOWrapper")  # iterators that the trace does not advance


class Snapshot:
    """A *place* is a variable's cell, an array's storage, a list, a dict, a set or a deque."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.places: list[Any] = []
        self.states: list[Any] = []
        self.is_whole = True  # unless an iterator was met, which cannot be put back
        self.has_seeded = False  # whether a generator was met that only a loop can put back
        self._found: dict[int, int] = {}
        self._functions: set[types.FunctionType] = set()
        self._late: list[tuple[int, str]] = []  # the names that `note` has added, with their places
        self.add(roots)

    def add(self, roots: Iterable[Any]) -> None:
        recording, stack, size = active.get(), deque(roots), 0
        while stack:
            item = stack.pop()
            if type(item) is Array:
                item = item._storage.root if is_mutable(item) else None
            kind = type(item)
            if issubclass(kind, _PLACES):
                inside = self._save(item)
                size += len(inside)
                if not PLAIN.issuperset(map(type, inside)):
                    stack += inside
            elif kind is types.FunctionType:
                if item not in self._functions and _is_traced(item):
                    self._functions.add(item)
                    stack += item.__closure__ or ()
                    stack.extendleft(_beyond_closure(item))
            elif issubclass(kind, tuple):
                stack += item
            elif kind is types.MethodType:
                stack += item.__func__, item.__self__
            elif kind is types.BuiltinMethodType:
                stack.append(item.__self__)
            elif kind is functools.partial:
                if not is_ours(getattr(item.func, "__module__", None)):
                    stack += item.func, item.args, item.keywords
            elif kind.__name__ in _WITH_ATTRIBUTES:
                stack.append(vars(item))
            elif kind.__name__ == "Seeded":
                self.has_seeded |= item._depth == recording.turns.depth
            elif hasattr(kind, "__next__") or kind.__name__ in _GENERATORS:
                self.is_whole &= kind.__name__ in _STILL
        if not recording.turns.depth:  # a turn is run only a few times
            recording.spend(size // 400)

    def _save(self, place: Any) -> Collection[Any]:
        """Returns what a new place holds."""
        if place in self or type(place) is Alias or _is_builtins(place):
            return ()
        self._found[id(place)] = len(self.places)
        self.places.append(place)
        self.states.append(state := save(place))
        if type(place) is types.CellType:
            return [state]
        if type(place) is Storage:
            return ()
        return state.values() if isinstance(state, dict) else state

    def __contains__(self, place: Any) -> bool:
        return id(place) in self._found

    def note(self, names: dict[str, Any], name: str, is_global: bool) -> None:
        """A name that has just been looked up for the first time was there all along."""
        if names in self:
            index = self._found[id(names)]
            self.states[index].setdefault(name, names[name])
            self._late.append((index, name))
        if is_global or names in self:
            self.add([names[name]])

    def completed(self, states: list[Any]) -> list[Any]:
        """The states that a run has left, with all that only later runs have come upon."""
        for index, name in self._late:
            if index < len(states):
                states[index].setdefault(name, self.states[index][name])
        return states + self.states[len(states) :]

    def restore(self, states: list[Any] | None = None) -> None:
        for place, state in zip(self.places, states or self.states, strict=True):
            if isinstance(place, Storage):
                place.become(state)
            elif isinstance(place, list | deque):
                place.clear()
                place.extend(state)
            elif isinstance(place, dict | set):
                place.clear()
                place.update(state)
            elif state is UNBOUND:
                del place.cell_contents
            else:
                place.cell_contents = state


def _is_traced(function: types.FunctionType) -> bool:
    """Whether it is a clone, or was defined by a clone or by a stand-in."""
    return type(function.__globals__) is not dict or is_ours(function.__module__)


def _beyond_closure(function: types.FunctionType) -> list[Any]:
    space = function.__globals__
    if type(space) is dict:
        return []
    names, assigns = bytecode.globals_of(function.__code__)
    reached = [space] if assigns else [space[name] for name in names if name in space]
    own = function.__defaults__, function.__kwdefaults__, function.__dict__
    return reached + [each for each in own if each]


def _is_builtins(item: Any) -> bool:
    return type(item) is dict and MERGED in item


def save(place: Any) -> Any:
    if type(place) is not types.CellType:
        return place.copy()
    try:
        return place.cell_contents
    except ValueError:
        return UNBOUND
