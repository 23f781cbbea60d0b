"""All that some code can change through its variables, saved so that it can be put back."""

import types
from collections import deque
from collections.abc import Iterable
from typing import Any

from talweg.trace.array import Array, is_mutable
from talweg.trace.control_flow.blocks import MERGED
from talweg.trace.conversions import PLAIN
from talweg.trace.recording import active
from talweg.trace.storage import Alias, Storage

UNBOUND = object()
_WITH_ATTRIBUTES = ("Proxy", "Stacked", "Numbered", "Pieces", "SimpleNamespace")
_ADVANCING = ("Generator", "RandomState", "Random")


class Snapshot:
    """A *place* is a variable's cell, an array's storage, a list, a dict, a set or a deque."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.places: list[Any] = []
        self.states: list[Any] = []
        self.is_whole = True  # unless an iterator or a generator of random numbers was met
        self._found: dict[int, int] = {}
        self.add(roots)

    def add(self, roots: Iterable[Any]) -> None:
        stack, seen = list(roots), 0
        while stack:
            item = stack.pop()
            kind = type(item)
            if kind is Array:
                item = item._storage.root if is_mutable(item) else None
                kind = type(item)
            if kind is types.FunctionType:
                if type(item.__globals__) is not dict:  # a clone, or defined by one
                    stack += item.__closure__ or ()
            elif kind is tuple:
                stack += item
            elif kind is types.MethodType or kind is types.BuiltinMethodType:
                stack.append(item.__self__)
            elif kind.__name__ in _WITH_ATTRIBUTES:
                stack.append(vars(item))
            elif issubclass(kind, types.CellType | Storage | list | dict | set | deque):
                if id(item) not in self._found and kind is not Alias and not _is_builtins(item):
                    self._found[id(item)] = len(self.places)
                    self.places.append(item)
                    self.states.append(state := save(item))
                    inside = [state] if kind is types.CellType else () if kind is Storage else state
                    inside = [*inside.values()] if isinstance(inside, dict) else inside
                    if not PLAIN.issuperset(map(type, inside)):
                        stack += inside
                    seen += len(inside)
            elif hasattr(kind, "__next__") or kind.__name__ in _ADVANCING:
                self.is_whole &= kind.__name__ in ("Advancing", "TextIOWrapper")
        active.get().spend(seen // 400)

    def __contains__(self, place: Any) -> bool:
        return id(place) in self._found

    def note(self, mapping: dict[str, Any], name: str) -> None:
        """A name that has just been looked up for the first time was there all along."""
        if mapping in self:
            self.states[self._found[id(mapping)]].setdefault(name, mapping[name])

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


def _is_builtins(item: Any) -> bool:
    return type(item) is dict and MERGED in item


def save(place: Any) -> Any:
    if type(place) is not types.CellType:
        return place.copy()
    try:
        return place.cell_contents
    except ValueError:
        return UNBOUND
