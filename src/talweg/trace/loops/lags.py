"""Takes an array out of a loop's state where each turn touches only a few known rows of it.

In `a[t] = f(a[t - 1])` the positions of all reads and writes are known for every turn, and so is
the turn that last wrote each row that is read. The loop then carries only the latest few rows, in
a shift register, and records what it writes. The array is put together afterwards.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from talweg import graph
from talweg.graph import Node
from talweg.graph import elementwise as e
from talweg.trace import indexing
from talweg.trace.loops.known import leaves_of
from talweg.trace.loops.writes import Write, as_write, row_of, without
from talweg.trace.recording import active
from talweg.trace.rules import lift, rows_at

_IN_REGISTERS = 8  # rows, up to which each is a state of its own


class Reduced(NamedTuple):
    others: list[Node]  # the rest of the turn
    initial: dict[Node, Node]  # of the states that take the array's place
    updates: dict[Node, Node]
    records: list[Node]
    final: Callable[[Mapping[Node, Node], Sequence[Node]], Node]  # from their finals and records


class _Unknown(Exception):
    """The array must stay in the state."""


def reduced(
    state: Node, first: Node, update: Node, others: list[Node], counter: Node
) -> Reduced | None:
    """The turn without the array `state`, whose value before the loop is `first`."""
    try:
        return _Accesses(state, first, update, others, counter).reduced()
    except _Unknown:
        return None


class _Accesses:
    """A *version* is the array after some writes. A *hole* is a read of it as the turn begins."""

    def __init__(
        self, state: Node, first: Node, update: Node, others: list[Node], counter: Node
    ) -> None:
        self._state, self._first, self._counter = state, first, counter
        self._versions, self._holes = {state}, dict[Node, Node]()
        self._reads: dict[tuple[Node, Node], Node] = {}
        self._known: dict[Node, np.ndarray] = {}
        writes = [w for x in graph.walk([update]) if self._is_version(x) and (w := as_write(x))]
        if not writes or update not in self._versions or len({w.axis for w in writes}) > 1:
            raise _Unknown
        self._axis = writes[0].axis
        self._row = without(state.shape, self._axis)
        self._update, *self._others = graph.rewrite([update, *others], rule=self._without_reads)
        self._writes: list[Node] = []
        for index in (write.index for write in writes):
            if not any(self._meet(index, other).all() for other in self._writes):
                self._writes.append(index)
        self._rows = [self._read(self._update, index) for index in self._writes]
        if any(state in leaves_of(node) for node in self._others + self._rows):
            raise _Unknown

    def _is_version(self, node: Node) -> bool:
        if write := as_write(node):
            sources = [write.base]
        elif node.operation is e.select and not node.inputs[0].shape:
            sources = [*node.inputs[1:]]
        else:
            sources = [node]
        if self._versions.issuperset(sources):
            self._versions.add(node)
        return node in self._versions

    def _without_reads(self, node: Node) -> Node:
        if self._is_version(node):
            return node
        if node.operation is graph.gather and len(node.inputs) == 2:
            table, index = node.inputs
            for version in (table, *table.inputs[:1]):
                if version in self._versions and table is graph.move_axis(version, self._axis, 0):
                    return self._read(version, index)
        elif node.operation is graph.slice_ and node.inputs[0] in self._versions:
            place, window = node.detail[self._axis], without(node.detail, self._axis)
            if isinstance(place, int):
                return graph.slice_(self._read(node.inputs[0], graph.constant(place)), window)
        return node

    def _positions(self, index: Node) -> np.ndarray:
        if index not in self._known:
            if (values := active.get().turns.known(index)) is None:
                raise _Unknown
            self._known[index] = values.clip(0, self._state.shape[self._axis] - 1)  # as a gather's
        return self._known[index]

    def _meet(self, index: Node, written: Node) -> np.ndarray:
        return self._positions(index) == self._positions(written)

    def _read(self, version: Node, index: Node) -> Node:
        if (version, index) not in self._reads:
            self._reads[version, index] = self._find(version, index)
        return self._reads[version, index]

    def _find(self, version: Node, index: Node) -> Node:
        shape = index.shape + self._row
        if version is self._state:
            self._positions(index)
            name = ("hole", self._state.detail, len(self._holes))
            return self._holes.setdefault(index, graph.leaf(name, shape, version.kind))
        if not (write := as_write(version)):
            condition, *sides = version.inputs
            return e.select(condition, *[self._read(side, index) for side in sides])
        if (meets := self._meet(index, write.index)).all():
            return graph.broadcast(write.row, shape)
        older = self._read(write.base, index)
        hits = graph.reshape(e.equal(index, write.index), index.shape + (1,) * len(self._row))
        return e.select(hits, write.row, older) if meets.any() else older

    def reduced(self) -> Reduced:
        used = frozenset().union(*map(leaves_of, self._others + self._rows))
        self._holes = {index: hole for index, hole in self._holes.items() if hole in used}
        indices = [*self._holes, *self._writes]
        own = frozenset([self._counter, *active.get().turns.tables])
        if all(own.isdisjoint(leaves_of(index)) for index in indices):
            return self._as_rows()
        if any(self._positions(x).size > x.size * self._positions(x).shape[-1] for x in indices):
            raise _Unknown  # they move with an outer loop too
        return self._as_registers()

    def _as_rows(self) -> Reduced:
        """Every turn touches the same rows, as an inner loop does, so those are the state."""
        first, axis, name = self._first, self._axis, self._state.detail
        rows = {x: graph.leaf((name, k), self._row, first.kind) for k, x in enumerate(self._writes)}
        fills = {}
        for index, hole in self._holes.items():
            meeting = [x for x in rows if self._meet(index, x).any()]
            if len(meeting) > 1 or (meeting and not self._meet(index, meeting[0]).all()):
                raise _Unknown
            if meeting:
                fills[hole] = graph.broadcast(rows[meeting[0]], hole.shape)
            else:
                fills[hole] = row_of(first, axis, index)
        new = graph.rewrite(self._rows + self._others, fills)

        def final(finals: Mapping[Node, Node], records: Sequence[Node]) -> Node:
            array = first
            for index, row in rows.items():
                array = Write(array, axis, index, finals[row]).node()
            return array

        initial = {row: row_of(first, axis, index) for index, row in rows.items()}
        updates = dict(zip(rows.values(), new, strict=False))
        return Reduced(new[len(rows) :], initial, updates, [], final)

    def _by_turn(self, index: Node) -> np.ndarray:
        """The positions, with the turns first."""
        values = self._positions(index).reshape(index.size, -1).T
        return np.broadcast_to(values, (active.get().turns.counts[self._counter], index.size))

    def _as_registers(self) -> Reduced:
        written = np.hstack([self._by_turn(index) for index in self._writes])
        sources = {index: _Sources.of(self._by_turn(index), written) for index in self._holes}
        depths = [
            max([0] + [int(x.lag.max(initial=0, where=x.write == k)) for x in sources.values()])
            for k in range(len(self._writes))
        ]
        if sum(depths) > self._state.shape[self._axis] // 2:
            raise _Unknown
        first = graph.move_axis(self._first, self._axis, 0)
        registers = _Registers(self._state.detail, depths, first)
        fills = {
            hole: graph.reshape(registers.read(sources[index], index, self._counter), hole.shape)
            for index, hole in self._holes.items()
        }
        new = graph.rewrite(self._rows + self._others, fills)
        rows = new[: len(depths)]

        def final(finals: Mapping[Node, Node], records: Sequence[Node]) -> Node:
            events = graph.move_axis(graph.stack(records), 0, 1)
            events = graph.reshape(events, (written.size, *self._row))
            return graph.move_axis(_filled(first, written.ravel(), events), 0, self._axis)

        return Reduced(new[len(rows) :], registers.initial(), registers.updates(rows), rows, final)


class _Sources(NamedTuple):
    """For each turn and each element of an index: which write gave the row, how many turns ago."""

    position: np.ndarray
    write: np.ndarray  # −1 for a row that is as it was before the loop
    lag: np.ndarray

    @staticmethod
    def of(read: np.ndarray, written: np.ndarray) -> "_Sources":
        count, width = written.shape
        turns = np.arange(count)[:, None]
        keys = (written * count + turns).ravel()
        order = np.argsort(keys, kind="stable")
        before = np.searchsorted(keys[order], read * count + turns) - 1
        event = order[before]
        found = (before >= 0) & (written.ravel()[event] == read)
        write, lag = np.where(found, event % width, -1), np.where(found, turns - event // width, 0)
        return _Sources(read, write, lag)


class _Registers:
    """The latest rows of each write, newest first, in one row of slots."""

    def __init__(self, name: object, depths: list[int], first: Node) -> None:
        self._depths, self._first = depths, first
        self._starts = np.cumsum([0, *depths])
        size, row = sum(depths), first.shape[1:]
        self._filled = np.full(size, -1)  # the row of the array that each slot begins with
        self._is_split = size <= _IN_REGISTERS
        shapes = [row] * size if self._is_split else [(size, *row)]
        self._states = [graph.leaf((name, k), shape, first.kind) for k, shape in enumerate(shapes)]

    def _slots(self, slots: np.ndarray) -> Node:
        if not self._is_split:
            return indexing.take_known(self._states[0], slots)
        parts = [self._states[k] for k in slots.ravel()]
        stacked = graph.stack(parts) if len(parts) > 1 else parts[0]
        return graph.reshape(stacked, slots.shape + parts[0].shape)

    def read(self, sources: _Sources, index: Node, counter: Node) -> Node:
        found, row = sources.write >= 0, self._first.shape[1:]
        positions = graph.reshape(index, (index.size,)) if index.shape else index
        old = graph.gather(self._first, positions)
        if not found.any():
            return old
        slots = np.where(found, self._starts[sources.write] + sources.lag - 1, -1)
        usual, shape = slots.max(axis=0), old.shape[: old.ndim - len(row)]
        if (usual >= 0).all() and (slots == np.where(found, usual, -1)).all():
            recent = self._slots(usual.reshape(shape))
            if self._fill(sources, usual):
                return recent
        else:
            own = graph.gather(lift(slots.reshape(-1, *shape)), counter)
            recent = graph.gather(self._slots(np.arange(len(self._filled))), own)
        table = lift(found.reshape(-1, *shape, *[1] * len(row)))
        return e.select(graph.gather(table, counter), recent, old)

    def _fill(self, sources: _Sources, slots: np.ndarray) -> bool:
        """Let the slots begin with the rows that the first turns read, if those are all."""
        turn, element = np.nonzero(sources.write < 0)
        if (turn >= sources.lag.max(axis=0)[element]).any():
            return False
        places, rows = slots[element] - turn, sources.position[turn, element]
        filled = self._filled.copy()
        filled[places] = rows
        if (filled[places] != rows).any() or ((self._filled >= 0) & (filled != self._filled)).any():
            return False
        self._filled = filled
        return True

    def initial(self) -> dict[Node, Node]:
        rows = np.maximum(self._filled, 0)
        parts = rows if self._is_split else [rows]
        return {
            x: indexing.take_known(self._first, part)
            for x, part in zip(self._states, parts, strict=True)
        }

    def updates(self, rows: Sequence[Node]) -> dict[Node, Node]:
        parts: list[Node] = []
        for row, start, depth in zip(rows, self._starts.tolist(), self._depths, strict=False):
            if depth and self._is_split:
                parts += [row, *self._states[start : start + depth - 1]]
            elif depth:
                older = rows_at(self._states[0], range(start, start + depth - 1))
                parts += [graph.reshape(row, (1, *row.shape)), older]
        if self._is_split:
            return dict(zip(self._states, parts, strict=True))
        return {self._states[0]: graph.concatenate(parts)}


def _filled(first: Node, positions: np.ndarray, rows: Node) -> Node:
    """`first` with `rows` at known positions, where the last write to each wins."""
    source = np.full(first.shape[0], -1)
    source[positions] = np.arange(len(positions))
    low, high = int(positions.min()), int(positions.max()) + 1
    block = indexing.take_known(rows, np.maximum(source[low:high], 0))
    if (gaps := source[low:high] < 0).any():
        old = rows_at(first, range(low, high))
        block = e.select(lift(gaps.reshape(-1, *[1] * (first.ndim - 1))), old, block)
    return indexing.write(first, slice(low, high), block)
