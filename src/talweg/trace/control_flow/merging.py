"""Runs a block on each of its paths from one state, and merges the states that they leave."""

import types
from collections import deque
from collections.abc import Callable
from typing import Any

from talweg.graph import Kind, Node
from talweg.graph.elementwise import select
from talweg.trace.array import Array
from talweg.trace.control_flow.paths import explore
from talweg.trace.control_flow.snapshot import UNBOUND, Snapshot, save
from talweg.trace.conversions import PLAIN, flavour_of_choice, labels_of, unwrap
from talweg.trace.frames import align
from talweg.trace.recording import Untraceable, active
from talweg.trace.rules import lift
from talweg.trace.storage import Alias, Storage


def merged(block: Callable[[], Any]) -> Any:
    """Call `block`. If its paths cannot be merged, they become paths of the enclosing one."""
    recording = active.get()
    recording.spend(3)
    before, drawn = Snapshot([block]), recording.drawn
    if before.has_seeded or not before.is_whole:
        return block()

    def run() -> list[Any]:
        before.restore()
        return [block(), *map(save, before.places)]

    def merge(condition: Node, yes: list[Any], no: list[Any]) -> list[Any]:
        return _merge_states(condition, [yes[0], *before.completed(yes[1:])], no)

    recording.open_blocks.append(before)
    try:
        result, *states = explore(run, merge)
    except Untraceable:
        raise
    except Exception:
        before.restore()
        recording.drawn = drawn
        return block()
    finally:
        recording.open_blocks.pop()
    before.restore(states)
    return result


def _merge_states(condition: Node, yes: list[Any], no: list[Any]) -> list[Any]:
    """A variable that is one of two arrays, by the path, is an alias of those with other names."""
    states = _merge(condition, yes, no)
    for k, state in enumerate(states):
        if type(state) is Array and state is not yes[k] and state is not no[k] and state.shape:
            sources = [side[k]._storage for side in (yes, no) if _has_other_name(side, k)]
            if sources:
                state._storage = Alias(state._storage.get(), sources)
    return states


def _has_other_name(states: list[Any], k: int) -> bool:
    roots = [each._storage.root if type(each) is Array else None for each in states]
    return roots[k] is not None and roots.count(roots[k]) > 1


def _merge(condition: Node, yes: Any, no: Any) -> Any:
    """Raises if the two have no common form."""
    if yes is no or no is UNBOUND or (type(yes) is type(no) in PLAIN and yes == no):
        return yes
    if yes is UNBOUND:
        return no
    if type(yes) is type(no) is Storage:
        return yes.merged(condition, no)
    if type(yes) is type(no) in (list, tuple, deque):
        pairs = zip(yes, no, strict=True)
        return type(yes)([a if a is b else _merge(condition, a, b) for a, b in pairs])
    if type(yes) is type(no) is set:
        if yes != no:
            raise ValueError("the paths leave different sets")
        return yes
    if type(yes) is type(no) is dict and yes.keys() == no.keys():
        return {key: _merge(condition, yes[key], no[key]) for key in yes}
    if type(yes) is type(no) is types.FunctionType and yes.__code__ is no.__code__:
        return yes  # defined anew on each path, over the same variables
    return _merge_arrays(condition, yes, no)


def _merge_arrays(condition: Node, yes: Any, no: Any) -> Array:
    a, b = lift(unwrap(yes)), lift(unwrap(no))
    if a.shape != b.shape:
        raise ValueError("the paths leave arrays of different shapes")
    tests_identity = active.get().features.tests_identity
    if Kind.BOOL in (a.kind, b.kind) and (a.kind is not b.kind or tests_identity):
        raise ValueError("the paths leave a boolean that must stay what it is")
    if labels_of(yes) or labels_of(no):
        for pair in zip(labels_of(yes), labels_of(no), strict=True):
            align(*pair)
    flavour = flavour_of_choice([yes, no])
    return Array(Storage(select(condition, a, b)), flavour, labels_of(yes))
