"""The one kind of program that both back ends run: a loop over tiles of rows that updates state.

A pass over the data is a loop whose state is a set of sums. An epoch of stochastic descent is a
loop whose state is the parameters. A plain function is a loop of one step with no rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from talweg.backends.interpreter import Interpreter
from talweg.graph import Kind, Node, contract, full, leaf, rewrite, walk
from talweg.graph.sparse import take_rows

RATE = leaf("rate of the step")
ROW_COUNT = leaf("live rows of the tile")


def live(tile: int) -> Node:
    """Which rows of the tile count. A short last tile is filled up with other, real rows."""
    return leaf("live", (tile,), Kind.BOOL)


def all_live(nodes: Sequence[Node], tile: int) -> list[Node]:
    """The graph for a tile whose rows all count."""
    return rewrite(nodes, {live(tile): full((tile,), True, Kind.BOOL)})


class Span(NamedTuple):
    """Which steps to run. Step s takes tile `(first + s) % tiles` of the rows `start:stop`."""

    steps: int = 1
    start: int = 0
    stop: int = 1
    first: int = 0
    order: np.ndarray | None = None  # int64; if given, `start:stop` are positions in it
    rates: np.ndarray | None = None  # float64, one for each step
    every: int = 1  # steps 0, every, 2·every, ... are recorded
    threads: int = 1  # that may share a step, if the loop `splits`


class Runner(Protocol):
    def __call__(
        self, fixed: Sequence[Any], tables: Sequence[Any], state: Sequence[np.ndarray], span: Span
    ) -> list[np.ndarray]:
        """Update `state` in place and return the records, with a first axis for the steps.

        `tables` are arrays or CSR matrices with at least a tile of rows along their first axis.
        The other values are C-contiguous and have their leaves' shapes and dtypes.
        """


@dataclass(frozen=True)
class Loop:
    """`updates` and `records` depend on the three sets of leaves, RATE, ROW_COUNT and `live`."""

    real: np.dtype
    fixed: tuple[Node, ...]
    state: tuple[Node, ...]
    updates: tuple[Node, ...]  # the next state
    rows: tuple[Node, ...] = ()  # one for each table, with the tile's rows along the last axis
    tile: int = 1
    records: tuple[Node, ...] = ()
    splits: bool = False  # whether machine code is written so that threads can share a step

    def blank_records(self, span: Span) -> list[np.ndarray]:
        """Room for the records, and for one more that the steps after the last may overwrite."""
        count = -(-span.steps // span.every) + 1
        return [np.empty((count, *node.shape), self.real) for node in self.records]

    @cached_property
    def _body(self) -> Interpreter:
        """The step for a tile whose rows all count."""
        inputs = (*self.fixed, *self.rows, *self.state, ROW_COUNT, RATE)
        return Interpreter(inputs, all_live(self.updates + self.records, self.tile), self.real)

    @cached_property
    def _masked_body(self) -> Interpreter:
        inputs = (*self.fixed, *self.rows, *self.state, ROW_COUNT, RATE, live(self.tile))
        return Interpreter(inputs, self.updates + self.records, self.real)

    @cached_property
    def only_multiplied(self) -> tuple[bool, ...]:
        """For each table, whether only products read it, which take any layout."""
        others = [n for n in walk(self.updates + self.records) if n.operation is not contract]
        other_uses = {each for node in others for each in node.inputs}
        return tuple(node not in other_uses for node in self.rows)

    def interpret(
        self, fixed: Sequence[Any], tables: Sequence[Any], state: Sequence[np.ndarray], span: Span
    ) -> list[np.ndarray]:
        """The `Runner` that uses NumPy."""
        records, tile, real = self.blank_records(span), self.tile, self.real.type
        tiles = -(-(span.stop - span.start) // tile)
        length = len(span.order) if span.order is not None else tables[0].shape[0] if tables else 1
        current = [array[()] for array in state]
        for step in range(span.steps):
            low = span.start + (span.first + step) % tiles * tile
            high, base = min(low + tile, span.stop), min(low, length - tile)
            window = slice(base, base + tile)
            chosen = window if span.order is None else span.order[window]
            rows = [
                rows_last(take_rows(table, chosen), node.kind.dtype(self.real), multiplied)
                for table, node, multiplied in zip(
                    tables, self.rows, self.only_multiplied, strict=True
                )
            ]
            rate = real(0 if span.rates is None else span.rates[step])
            values = [*fixed, *rows, *current, real(high - low), rate]
            if high - low == tile:
                values = self._body(*values)
            else:
                places = np.arange(base, base + tile)
                values = self._masked_body(*values, (places >= low) & (places < high))
            current = values[: len(state)]
            if step % span.every == 0:
                for record, value in zip(records, values[len(state) :], strict=True):
                    record[step // span.every] = value
        for array, value in zip(state, [np.array(value) for value in current], strict=True):
            array[...] = value
        return [record[:-1] for record in records]


def rows_last(rows: Any, dtype: np.dtype, only_multiplied: bool = False) -> Any:
    """Some rows of a table as the value of a leaf."""
    if rows.ndim == 1 or not isinstance(rows, np.ndarray):
        return rows.astype(dtype, copy=False)
    # NumPy's elementwise loops are slow along a short axis, so narrow rows are transposed.
    narrow = not only_multiplied and rows.shape[-1] < 16
    return rows.transpose(*range(1, rows.ndim), 0).astype(dtype, "C" if narrow else "K", copy=False)


def arrays(table: Any) -> list[np.ndarray]:
    return [table] if isinstance(table, np.ndarray) else [table.indptr, table.indices, table.data]


def aligned(shape: tuple[int, ...], dtype: np.dtype, values: Any = None) -> np.ndarray:
    """A new array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    array = room[start : start + size].view(dtype).reshape(shape)
    if values is not None:
        array[...] = values
    return array
