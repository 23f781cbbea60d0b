"""The variables, elements and arrays that a turn changes, and the leaves that stand for them."""

import types
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import is_
from typing import Any

import numpy as np

from talweg import graph
from talweg.graph import Node
from talweg.graph.elementwise import cast
from talweg.trace.array import Array, is_mutable
from talweg.trace.control_flow.snapshot import UNBOUND, Snapshot, save
from talweg.trace.conversions import PLAIN, unwrap
from talweg.trace.loops.forms import Form, built, form_of, joined, nodes_of, numbers
from talweg.trace.loops.lists import Lost
from talweg.trace.rules import is_symbolic
from talweg.trace.storage import Storage


class Irregular(Exception):
    """One turn cannot stand for all, though it may once the first few have passed."""


def changes(snapshot: Snapshot) -> Iterator[tuple[Any, Any, Any]]:
    """Each place that has changed, with the key within it and the old value there.

    A list that has grown has the key `...`.
    """
    for place, old in zip(snapshot.places, snapshot.states, strict=True):
        if type(place) is types.CellType:
            if _differs(old, save(place)):
                yield place, None, old
        elif type(place) is Storage:
            if place.get() is not old.get():
                yield place, None, Array(old)
        elif isinstance(place, dict) and old.keys() <= place.keys():
            pairs = ((key, old.get(key, UNBOUND), new) for key, new in place.items())
            yield from ((place, key, a) for key, a, b in pairs if _differs(a, b))
        elif isinstance(place, list | deque) and len(place) == len(old):
            if not all(map(is_, place, old)):
                yield from ((place, k, a) for k, a in enumerate(old) if _differs(a, place[k]))
        elif isinstance(place, list) and len(place) > len(old):
            yield place, ..., old
        elif not isinstance(place, set) or place != old:
            raise Irregular


def _differs(a: Any, b: Any) -> bool:
    return a is not b and not (type(a) is type(b) in PLAIN and a == b)


@dataclass
class Slot:
    """A variable, an array, or one `key` of a list or a dict."""

    place: Any
    key: Any
    first: Any  # its value before the loop
    name: tuple[Any, ...]
    form: Form | None = None  # None if it holds no numbers, and so is `Lost` between turns
    last_form: Form | None = None  # that which the turns leave
    is_stale: bool = False  # whether `first` has another form, and so must not be read

    def get(self) -> Any:
        if type(self.place) is Storage:
            return Array(self.place)
        if type(self.place) is types.CellType:
            return save(self.place)
        if isinstance(self.place, dict):
            return self.place.get(self.key, UNBOUND)
        return self.place[self.key]

    def set(self, values: Sequence[Any], loop: object, form: Form | None = None) -> Any:
        value = built(form or self.form, iter(values)) if self.form else Lost(loop)
        if type(self.place) is Storage:
            held = unwrap(value)
            self.place.set(held if is_symbolic(held) else np.array(held, self.first.dtype))
        elif type(self.place) is types.CellType:
            self.place.cell_contents = value
        else:
            self.place[self.key] = value
        return value

    @property
    def leaves(self) -> list[Node]:
        parts = numbers(self.form) if self.form else []
        return [graph.leaf((*self.name, k), part.shape, part.kind) for k, part in enumerate(parts)]

    def initial(self) -> list[Node]:
        leaves = self.leaves
        if self.is_stale or self.first is UNBOUND or not leaves:
            return [graph.full(x.shape, 0, x.kind) for x in leaves]
        return [cast(node, leaf.kind) for node, leaf in zip(self._first_nodes, leaves, strict=True)]

    @cached_property
    def _first_nodes(self) -> list[Node]:
        """They are first asked for while all places are as they were before the loop."""
        if type(self.place) is Storage and type(unwrap(self.first)) is np.ndarray:
            return [self.first._storage.copy().as_node()]  # which knows zeros
        return nodes_of(self.first)

    def widen(self, left: Sequence[Form | None]) -> bool:
        """Take in the forms that the paths through a turn have `left`. Returns whether a turn must
        be traced again."""
        old, last = self.form, left[0]
        for form in left[1:]:
            last = joined(last, form)
        self.last_form = last
        self.form = last if self.first is UNBOUND else joined(form_of(self.first), last)
        self.is_stale = self.form is None and self.first is not UNBOUND
        self.form = self.form or last
        if not self.form and type(self.place) is Storage:
            raise Irregular
        if not (old and self.form) or not (self.is_stale or self.first is UNBOUND):
            return old != self.form
        before, after = ([(x.shape, x.kind) for x in numbers(form)] for form in (old, self.form))
        return before != after


def root_of(value: Any) -> Storage | None:
    """The elements that a whole array would share with another name for it."""
    whole = type(value) is Array and type(value._storage) is Storage and is_mutable(value)
    return value._storage if whole else None
