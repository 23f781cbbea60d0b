"""The closed graph of one turn, and the nodes that stand for a loop's outputs.

A loop has no node of its own. Each of its outputs is a node with the loop's inputs, and with the
body in its detail. Those that share both are *siblings*, and a back end computes them in one run.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from talweg.graph.node import OPERATORS, Node, Shape, make, siblings, walk
from talweg.graph.views import View

_USUAL_TURNS = 10  # of a `while`, in estimates of work


class Body(NamedTuple):
    """A loop's inputs are its first state, arrays of items for the turns, and its invariants."""

    state: tuple[Node, ...]
    items: tuple[Node, ...]
    invariants: tuple[Node, ...]
    updates: tuple[Node, ...]  # the next state, from those three sets of leaves
    turns: int | None  # None runs for as long as the last state, one boolean, is true
    backwards: bool = False  # whether the turns take the items, and are recorded, last to first
    by_tangents: bool = False  # whether it is differentiated in forward mode, as `while` must be
    origin: Body | None = None  # of such a loop: the body of which this one is a batch

    @property
    def leaves(self) -> tuple[Node, ...]:
        return self.state + self.items + self.invariants

    @property
    def groups(self) -> tuple[tuple[Node, ...], ...]:
        return self.state, self.items, self.invariants

    def flagged(self, flags: Iterable[bool]) -> set[Node]:
        """The leaves whose flag is set, given one for each."""
        return {node for node, flag in zip(self.leaves, flags, strict=True) if flag}

    def state_updated_by(self, nodes: Container[Node]) -> set[Node]:
        """The leaves of the state whose next value is among `nodes`."""
        return {x for x, update in zip(self.state, self.updates, strict=True) if update in nodes}

    def with_nodes(
        self,
        state: tuple[Node, ...],
        items: tuple[Node, ...],
        invariants: tuple[Node, ...],
        updates: Sequence[Node],
        origin: Body | None = None,
    ) -> Body:
        """Another body that takes the same turns."""
        return self._replace(
            state=state, items=items, invariants=invariants, updates=tuple(updates), origin=origin
        )


class Output(NamedTuple):
    """A node of the body in every turn, along a first axis, or else a state after the last turn."""

    body: Body
    value: Node
    final: bool = False

    @property
    def shape(self) -> Shape:
        return self.value.shape if self.final else (self.body.turns or 0, *self.value.shape)

    def of(self, inputs: Sequence[Node]) -> Node:
        return make(OPERATORS["recurrence"], inputs, self.shape, self.value.kind, self)


def computed(run: Sequence[Node]) -> tuple[Node, ...]:
    """What each turn computes for some siblings: the updates, and then the recorded values."""
    records = [node.detail.value for node in run if not node.detail.final]
    return (*run[0].detail.body.updates, *records)


def within(nodes: Iterable[Node]) -> Iterator[tuple[Node, int]]:
    """The nodes inside the loops among `nodes`, at any depth, with how often each is computed."""
    for run in siblings(nodes):
        turns = run[0].detail.body.turns or _USUAL_TURNS
        yield from ((node, turns * count) for node, count in _one_turn(computed(run)))


@lru_cache(maxsize=64)
def _one_turn(results: tuple[Node, ...]) -> tuple[tuple[Node, int], ...]:
    """`within` for one turn. The loops of a solver that is called many times share a body."""
    order = [node for node in walk(results) if node.inputs]
    return (*((node, 1) for node in order), *within(order))


def frontier(outputs: Iterable[Node], among: Container[Node]) -> list[Node]:
    """The nodes `among` some that `outputs` read first. A view gives way to a base no larger."""
    found: dict[Node, None] = {}
    for node in walk(outputs, stop=among):
        if node in among:
            while isinstance(node.operation, View) and node.size >= node.inputs[0].size:
                node = node.inputs[0]
            found[node] = None
    return list(found)


@lru_cache(maxsize=1024)
def leaves_behind(body: Body, value: Node) -> frozenset[Node]:
    """The leaves that have a bearing on a node of the body, in any turn."""
    updates = dict(zip(body.state, body.updates, strict=True))
    seen: set[Node] = set()
    wanted = [value] if body.turns else [value, body.state[-1]]
    while wanted:
        new = [node for node in walk(wanted, stop=seen) if node not in seen]
        seen.update(new)
        wanted = [updates[node] for node in new if node in updates]
    return frozenset(seen.intersection(body.leaves))


def trimmed(outputs: Sequence[Node], stop: Container[Node] = ()) -> list[Node]:
    """The graph in which each loop has only the state and inputs that `outputs` need."""
    order = [node for node in walk(outputs, stop) if node not in stop]
    if not any(node.operation.is_joint for node in order):
        return list(outputs)
    needed = set(outputs)
    kept: dict[tuple[Body, tuple[Node, ...]], set[Node]] = {}
    for node in reversed(order):
        if node in needed and node.operation.is_joint:
            body, value, _ = node.detail
            used = leaves_behind(body, value)
            kept.setdefault((body, node.inputs), set()).update(used)
            needed.update(
                x for leaf, x in zip(body.leaves, node.inputs, strict=True) if leaf in used
            )
        elif node in needed:
            needed.update(node.inputs)
    new: dict[Node, Node] = {}
    for node in filter(needed.__contains__, order):
        inputs = tuple(new.get(each, each) for each in node.inputs)
        if node.operation.is_joint:
            body = node.detail.body
            leaves = kept[body, node.inputs]
            inputs = tuple(x for leaf, x in zip(body.leaves, inputs, strict=True) if leaf in leaves)
            new[node] = node.detail._replace(body=_with_only(body, leaves)).of(inputs)
        elif inputs != node.inputs:
            new[node] = make(node.operation, inputs, node.shape, node.kind, node.detail)
    return [new.get(node, node) for node in outputs]


def _with_only(body: Body, leaves: Container[Node]) -> Body:
    state, items, invariants = (tuple(x for x in own if x in leaves) for own in body.groups)
    pairs = zip(body.state, body.updates, strict=True)
    updates = tuple(update for leaf, update in pairs if leaf in leaves)
    return body.with_nodes(state, items, invariants, updates)
