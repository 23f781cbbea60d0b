"""What can be known of a value while one turn is traced for all: its value in every turn, if only
the counters and the captured values decide it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.backends.functions import interpreted
from talweg.graph import Kind, Node

_FLOAT64 = np.dtype(float)
_LARGEST = 1 << 25  # elements of a value over all turns


class Level(NamedTuple):
    """A loop whose turn is being traced."""

    counter: Node
    turns: int | None
    drawn: int  # random draws before it
    reached: int  # conditions on the path to it


class Turns:
    """The loops that are being lifted, outermost first."""

    def __init__(self, captured: Mapping[Node, np.ndarray]) -> None:
        self.depth = 0
        self.levels: list[Level] = []  # unlike `depth`, without the solvers
        self.draws: dict[int, Any] = {}  # that wait for the outermost loop's end, by their number
        self.counts: dict[Node, int] = {}  # by counter, of the loops whose length is known
        self.tables: dict[Node, Node] = {}  # the states that are functions of their counter
        self.guesses: dict[Node, Node] = {}  # the first values of states that may join `tables`
        self.has_guessed = False
        self.wanted: dict[int, Any] = {}  # lists that need arrays, with what a turn adds to each
        self.memory: dict[Any, Any] = {}  # of what is slow to find again, for the outermost loop
        self._captured = captured

    def is_constant(self, node: Node, also: Any = frozenset()) -> bool:
        """Whether it depends on no parameter and no row: only on captured values, and `also` on
        some leaves."""
        return all(each in self._captured or each in also for each in leaves_of(node))

    def values(self, nodes: Sequence[Node], given: Mapping[Node, Any] | None = None) -> list[Any]:
        """Those of constant nodes."""
        leaves, run = _program(tuple(nodes))
        found = {**(given or {})}
        for leaf in leaves:
            if leaf not in found:
                found[leaf] = np.asarray(self._captured[leaf], leaf.kind.dtype(_FLOAT64))[()]
        return run(*map(found.__getitem__, leaves))

    def known(self, node: Node, guess: bool = False) -> np.ndarray | None:
        """With a further axis for each counter, of length one where that has no bearing."""
        if not self.depth:
            return None
        if not leaves_of(node).isdisjoint(self.tables):
            (node,) = graph.rewrite([node], self.tables)
        if guess and not leaves_of(node).isdisjoint(self.guesses):
            (node,), self.has_guessed = graph.rewrite([node], self.guesses), True
        counts = {x: count for x, count in self.counts.items() if x in leaves_of(node)}
        if not self.is_constant(node, counts) or node.size * prod(counts.values()) > _LARGEST:
            return None
        given = {_every(x, count): np.arange(count) for x, count in counts.items()}
        (values,) = self.values([_on_grid(node, tuple(counts.items()))], given)
        return np.reshape(values, (*node.shape, *[counts.get(x, 1) for x in self.counts]))

    def first_alike(self, node: Node, values: np.ndarray) -> Node:
        """One node for all that have these `known` values."""
        key = tuple(self.counts.items()), values.shape, values.tobytes()
        alike = self.memory.setdefault(key, node)
        return alike if np.array_equal(self.known(alike), values) else node  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def leaves_of(node: Node) -> frozenset[Node]:
    return frozenset(each for each in graph.walk([node]) if each.operation is graph.leaf)


def _every(counter: Node, count: int) -> Node:
    return graph.leaf(counter.detail, (count,), Kind.INTEGER)


@lru_cache(maxsize=512)
def _on_grid(node: Node, counts: tuple[tuple[Node, int], ...]) -> Node:
    for counter, count in counts:
        (node,) = graph.batch([node], {counter: _every(counter, count)}, count)
    return node


@lru_cache(maxsize=512)
def _program(nodes: tuple[Node, ...]) -> tuple[list[Node], Any]:
    leaves = [each for each in graph.walk(nodes) if each.operation is graph.leaf]
    return leaves, interpreted(leaves, nodes, _FLOAT64)
