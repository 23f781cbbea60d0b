"""Runs a block on each of its paths from one state, and merges the states that they leave."""

import types
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph import Node
from talweg.graph.elementwise import select
from talweg.trace.array import PLAIN, Array, unwrap, wrap
from talweg.trace.control_flow.paths import explore
from talweg.trace.recording import Untraceable, active
from talweg.trace.rules import lift
from talweg.trace.storage import Storage

_UNBOUND = object()


def merged(block: Callable[[], Any]) -> Any:
    """Call `block`. If its paths cannot be merged, they become paths of the enclosing one."""
    places = _places(block)
    before = [_save(place) for place in places]

    def restore(states: list[Any]) -> None:
        for place, state in zip(places, states, strict=True):
            _restore(place, state)

    def run() -> list[Any]:
        restore(before)
        return [block(), *map(_save, places)]

    try:
        result, *states = explore(run, _merge)
    except Untraceable:
        raise
    except Exception:
        restore(before)
        return block()
    restore(states)
    return result


def _places(block: Callable[[], Any]) -> list[Any]:
    """All that the block can change through its variables: cells, arrays, lists and dicts."""
    found: dict[int, Any] = {}
    stack: list[Any] = [block]
    seen = 0
    while stack:
        item = stack.pop()
        kind = type(item)
        if kind is types.FunctionType:
            if type(item.__globals__) is not dict:  # a clone, or defined by one
                stack += item.__closure__ or ()
        elif kind is tuple:
            stack += item
        elif kind is Array:
            value = item._storage.outline()
            if type(value) in (Node, np.ndarray) and value.shape:
                found[id(item._storage.root)] = item._storage.root
        elif kind.__name__ == "Proxy":
            stack.append(vars(item))
        elif issubclass(kind, types.CellType | list | dict) and id(item) not in found:
            found[id(item)] = item
            state = _save(item)
            state = [state] if kind is types.CellType else state
            inside = state.values() if isinstance(state, dict) else state
            stack += [each for each in inside if type(each) not in PLAIN]
            seen += len(state)
    active.get().spend(3 + seen // 40)
    return list(found.values())


def _save(place: Any) -> Any:
    if type(place) is not types.CellType:
        return place.copy()
    try:
        return place.cell_contents
    except ValueError:
        return _UNBOUND


def _restore(place: Any, state: Any) -> None:
    if isinstance(place, Storage):
        place.become(state)
    elif isinstance(place, list):
        place[:] = state
    elif isinstance(place, dict):
        place.clear()
        place.update(state)
    elif state is _UNBOUND:
        del place.cell_contents
    else:
        place.cell_contents = state


def _merge(condition: Node, yes: Any, no: Any) -> Any:
    """Raises if the two have no common form."""
    if yes is no or no is _UNBOUND or (type(yes) is type(no) in PLAIN and yes == no):
        return yes
    if yes is _UNBOUND:
        return no
    if type(yes) is type(no) is Storage:
        return yes.merged(condition, no)
    if type(yes) is type(no) in (list, tuple):
        return type(yes)(
            [a if a is b else _merge(condition, a, b) for a, b in zip(yes, no, strict=True)]
        )
    if type(yes) is type(no) is dict and yes.keys() == no.keys():
        return {key: _merge(condition, yes[key], no[key]) for key in yes}
    if type(yes) is type(no) is types.FunctionType and yes.__code__ is no.__code__:
        return yes  # defined anew on each path, over the same variables
    a, b = lift(unwrap(yes)), lift(unwrap(no))
    if a.shape != b.shape:
        raise ValueError("the paths leave arrays of different shapes")
    return wrap(select(condition, a, b))
