"""Lists, tuples and dicts that are subscripted by a computed key.

Python's own need a plain one. So a captured list becomes a `Table`, and in a function that is cut
into blocks, whatever is subscripted goes through `keyed`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from talweg.trace.array import Array, as_python, call, wrap
from talweg.trace.conversions import flavour_of_choice, holds_symbolic, is_computed_array, unwrap
from talweg.trace.flavours import EITHER, NARROW, PYTHON
from talweg.trace.loops.columns import Each, column
from talweg.trace.loops.containers import adds_keys
from talweg.trace.loops.lists import is_number, want
from talweg.trace.recording import active
from talweg.trace.rules import is_symbolic
from talweg.trace.storage import Alias
from talweg.trace.text import Log

_FEW = 8  # elements of a list, up to which a write at a computed index chooses for each


def one_of(result: Any, candidates: Any) -> Any:
    """`result`, with the type of whichever candidate it is."""
    if not is_computed_array(result):
        return result
    flavour = flavour_of_choice(candidates)
    return wrap(unwrap(result), flavour) if flavour in (PYTHON, EITHER, None, *NARROW) else result


def _is_computed(key: Any) -> bool:
    if type(key) is slice:
        return is_symbolic(unwrap(key))
    return type(key) is Each or is_computed_array(key)


class Keyed:
    """A list, a tuple or a dict that takes computed keys too."""

    def __init__(self, container: Any) -> None:
        self._container = container

    def __contains__(self, key: Any) -> bool:
        """As one condition, not one for each element."""
        is_computed_number = is_computed_array(key) and not key.shape
        if is_computed_number and all(map(is_number, set(map(type, self._container)))):
            return bool((key == wrap(np.array([*self._container]))).any())
        return key in self._container

    def _places(self, key: Any) -> tuple[list[Any], Any]:
        """All the keys, and the position of `key` among them: past the end if it is missing."""
        if not isinstance(self._container, dict):
            position = as_python(key, int) if key.dtype == bool else key
            return [*range(len(self._container))], position
        keys = list(self._container)
        if type(key) is Each:
            return keys, key.mapped({x: k for k, x in enumerate(keys)}.__getitem__, tuple(keys))
        position = call(np.select, [key == each for each in keys], [*range(len(keys))], len(keys))
        if not hasattr(self._container, "__missing__"):
            active.get().raise_if(unwrap(position == len(keys)), KeyError)
        return keys, position

    def __getitem__(self, key: Any) -> Any:
        container, in_turn = self._container, active.get().turns.depth
        if not _is_computed(key):
            return container[key]
        is_sequence = not isinstance(container, dict)
        if is_sequence and (type(key) is slice or (in_turn and key.dtype != bool)):
            return column(container)(key)
        if in_turn and type(key) is Array and unwrap(key) in container:  # see `adds_keys`
            return container[unwrap(key)]
        if in_turn and not hasattr(container, "__missing__"):
            return column([*container.values()])(self._places(key)[1])
        keys, position = self._places(key)
        items = [container[each] for each in keys]
        if hasattr(container, "__missing__"):
            items.append(container.copy()[object()])
        chosen = call(np.array, items)[position]
        if not chosen.shape:
            return one_of(chosen, items)
        return wrap(Alias(unwrap(chosen), [each._storage for each in items if type(each) is Array]))

    def __setitem__(self, key: Any, value: Any) -> None:
        container = self._container
        if type(key) is slice or not _is_computed(key):
            container[key] = value
            return
        # A loop that is asked for another container traces its turn again, so this write is moot.
        if isinstance(container, list) and len(container) > _FEW and want(container):
            return
        if type(key) is Array and adds_keys(container, key, value):
            return
        keys, position = self._places(key)
        chosen = call(np.arange, len(keys))[position]
        for k, each in enumerate(keys):
            old = container[each]
            container[each] = one_of(call(np.where, chosen == k, value, old), [value, old])


class Table(Log):
    """A captured list, which a computed index can read."""

    def __iter__(self) -> Iterator[Any]:
        active.get().note_turns(len(self))
        return super().__iter__()

    def __getitem__(self, key: Any) -> Any:
        computed = holds_symbolic(unwrap(key) if type(key) is slice else key)
        return Keyed(self)[key] if computed else super().__getitem__(key)


def keyed(container: Any) -> Any:
    return Keyed(container) if issubclass(type(container), list | tuple | dict | set) else container
