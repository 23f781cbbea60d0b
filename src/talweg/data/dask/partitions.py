"""Rows that Dask holds in partitions. Loops and parameters go to the rows, and sums come back."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import dask
import numpy as np

from talweg.backends.loop import Loop, Span
from talweg.backends.threads import serial_blas
from talweg.data.dask.workers import Calls, Here, Place, packed, unpacked
from talweg.data.table import Data, added, joined
from talweg.graph import Node

_TURNS = 8  # the most visits to a partition in a shuffled epoch
_TURN = 4096  # rows that are worth a visit
_FEW = 64  # rows that are fetched rather than visited
_FETCHED = 1 << 22  # elements fetched at a time, for steps


class Outline(NamedTuple):
    """What is known here of a table that is elsewhere."""

    shape: tuple[int, ...]
    size: int  # the elements that are stored
    dtype: np.dtype


@dataclass(frozen=True, eq=False, kw_only=True)
class Partitioned(Data):
    """`tables` are outlines. Partition k holds the rows `bounds[k]:bounds[k + 1]`, as a tuple of
    its tables and then its weights or None. The weights of all rows are also kept here."""

    place: Place
    handles: list[Any]
    bounds: np.ndarray
    row_leaves: tuple[Node, ...]

    is_local = False

    def leaves(self) -> tuple[Node, ...]:
        return self.row_leaves

    def numbered(self) -> Data:
        tasks = map(dask.delayed(_numbered), self.handles, self.bounds, self.bounds[1:])
        empty = Data((np.arange(0),) * (len(self.tables) + 1))
        return replace(
            self,
            tables=(*self.tables, Outline((self.rows,), self.rows, np.dtype(np.int64))),
            handles=self.place.keep([*tasks]),
            row_leaves=(*self.row_leaves, empty.leaves()[-1]),
        )

    def _round(self, function: Callable[..., Any], calls: Calls, threads: int = 1) -> list[Any]:
        given = {k: (function, *arguments) for k, arguments in calls.items()}
        return self.place.run(_on_data, self.handles, given, threads)

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._round(function, dict.fromkeys(range(len(self.handles)), arguments))

    def _owners(self, rows: Any) -> Any:
        return np.searchsorted(self.bounds, rows, "right") - 1

    @cached_property
    def _block(self) -> int:
        """How many rows to fetch at a time."""
        return max(1, _FETCHED * self.rows // max(1, sum(table.size for table in self.tables)))

    def take(self, rows: np.ndarray | slice) -> Data:
        """These rows, fetched into this process."""
        rows = np.arange(*rows.indices(self.rows)) if isinstance(rows, slice) else rows
        order = np.argsort(rows, kind="stable")
        groups = np.split(rows[order], np.searchsorted(rows[order], self.bounds[1:-1]))
        calls = {k: (group - self.bounds[k],) for k, group in enumerate(groups) if len(group)}
        parts = zip(*[part.tables for part in self._round(Data.take, calls)], strict=True)
        weights = None if self.weights is None else self.weights[rows[order]]
        data = Data(tuple(map(joined, parts)), weights)
        return data if (rows[1:] >= rows[:-1]).all() else data.take(np.argsort(order))

    def row(self, position: int) -> tuple[Any, ...]:
        owner = int(self._owners(position))
        return self._round(Data.row, {owner: (position - int(self.bounds[owner]),)})[0]

    def pieces(self, rows: int) -> Iterator[Data]:
        for block in super().pieces(rows * max(1, self._block // rows)):
            yield from block.pieces(rows)

    def sum(
        self, loop: Loop, fixed: Sequence[Any], native: bool, chunks: int, threads: int
    ) -> list[np.ndarray]:
        """The partitions' sums are added in order, so where they ran changes no bit."""
        count = len(self.handles)
        spare = max(1, threads // count) if isinstance(self.place, Here) else 1
        arguments = packed(loop), fixed, native, chunks / self.rows, spare
        return added(self._round(_sum, dict.fromkeys(range(count), arguments), threads))

    def shuffled(self, random: np.random.Generator) -> np.ndarray:
        """An order that visits the partitions in turn, for a random share of their rows each."""
        turns = int(np.clip(self.rows // (_TURN * len(self.handles)), 1, _TURNS))
        ends = np.diff(self.bounds) * np.arange(turns + 1)[:, None] // turns
        visits = [(turn, k) for turn in range(turns) for k in random.permutation(ends.shape[1])]
        lengths = [ends[turn + 1, k] - ends[turn, k] for turn, k in visits]
        starts = dict(zip(visits, itertools.accumulate(lengths, initial=0), strict=False))
        order = np.empty(self.rows, np.int64)
        for k, (low, high) in enumerate(itertools.pairwise(self.bounds)):
            shares = np.split(low + random.permutation(high - low), ends[1:-1, k])
            for turn, rows in enumerate(shares):
                order[starts[turn, k] :][: len(rows)] = rows
        return order

    def run(
        self, loop: Loop, fixed: Sequence[Any], state: Sequence[Any], span: Span, native: bool
    ) -> list[np.ndarray]:
        """The same steps as on one machine, one after another: the state goes to each partition
        that has a stretch of them, and the rows of the other steps are fetched."""
        records, done = [], 0
        for owner, rows in self._stretches(span, loop.tile):
            steps = -(-len(rows) // loop.tile)
            rates = None if span.rates is None else span.rates[done : done + steps]
            part = Span(steps, 0, len(rows), rates=rates)
            arguments = packed(loop), fixed, state, native
            if owner < 0:
                new, recorded = _steps(self.take(rows), *arguments, part)
            else:
                order = (rows - self.bounds[owner]).astype(np.min_scalar_type(self.rows))
                ((new, recorded),) = self._round(
                    _steps, {owner: (*arguments, part._replace(order=order))}
                )
            for array, values in zip(state, new, strict=True):
                array[...] = values
            records.append([each[-done % span.every :: span.every] for each in recorded])
            done += steps
        return [np.concatenate(parts) for parts in zip(*records, strict=True)]

    def _stretches(self, span: Span, tile: int) -> Iterator[tuple[int, np.ndarray]]:
        """The rows of consecutive steps, and the partition that holds them all, or else -1."""
        tiles, done = -((span.start - span.stop) // tile), 0
        while done < span.steps:
            first = (span.first + done) % tiles
            steps = min(span.steps - done, tiles - first, max(1, _FETCHED // tile))
            low = span.start + first * tile
            high = min(low + steps * tile, span.stop)
            rows = np.arange(low, high) if span.order is None else span.order[low:high]
            starts = np.arange(0, len(rows), tile)
            least, most = (self._owners(f.reduceat(rows, starts)) for f in (np.minimum, np.maximum))
            owners = np.where(least == most, least, -1)
            lengths = np.diff(_changes(owners), append=steps)
            owners[np.repeat(lengths * tile <= max(_FEW, tile), lengths)] = -1
            edges = _changes(owners)
            for owner, stretch in zip(owners[edges], np.split(rows, edges[1:] * tile), strict=True):
                length = len(stretch) if owner >= 0 else tile * max(1, self._block // tile)
                for start in range(0, len(stretch), length):
                    yield int(owner), stretch[start : start + length]
            done += steps


def _changes(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.diff(values, prepend=values[0] - 1))


def _numbered(partition: tuple[Any, ...], low: int, high: int) -> tuple[Any, ...]:
    return *partition[:-1], np.arange(low, high), partition[-1]


def _on_data(partition: tuple[Any, ...], function: Callable[..., Any], *arguments: Any) -> Any:
    return function(Data(partition[:-1], partition[-1]), *arguments)


def _sum(
    data: Data,
    message: bytes,
    fixed: Sequence[Any],
    native: bool,
    chunks_per_row: float,
    threads: int,
) -> list[np.ndarray]:
    with serial_blas():
        chunks = int(chunks_per_row * data.rows) or 1
        return data.sum(unpacked(message), fixed, native, chunks, threads)


def _steps(
    data: Data, message: bytes, fixed: Sequence[Any], state: Sequence[Any], native: bool, span: Span
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The new state and the records. The old state is left alone, so the task can be repeated."""
    loop, state = unpacked(message), [np.array(array) for array in state]
    order = np.arange(span.stop) if span.order is None else span.order.astype(np.int64)
    span = span._replace(order=np.resize(order, max(len(order), loop.tile)))
    with serial_blas():
        return state, data.run(loop, fixed, state, span, native)
