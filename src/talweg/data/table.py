"""The user's rows and their weights, read in place."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from talweg.backends.cost_model import runner
from talweg.backends.loop import Loop, Span, arrays
from talweg.backends.threads import each
from talweg.graph import Kind, Node, leaf
from talweg.graph.pairs import pair_leaf, paired
from talweg.graph.sparse import sparse_leaf, take_rows

_SCAN = 1 << 20  # elements looked through for NaN at a time


class Gaps(NamedTuple):
    rows: int
    first: int


@dataclass(frozen=True, eq=False)
class Data:
    """Tables with equal row counts. Each is a NumPy array or a CSR matrix, and is never written."""

    tables: tuple[Any, ...]
    weights: np.ndarray | None = None
    is_local: ClassVar[bool] = True  # whether `tables` can be read in this process

    @property
    def rows(self) -> int:
        return self.tables[0].shape[0]

    @property
    def columns(self) -> tuple[Any, ...]:
        """What a loop reads: the tables, complex ones as pairs, then the weights if any."""
        tables = tuple(map(paired, self.tables))
        return tables if self.weights is None else (*tables, self.weights)

    @property
    def total_weight(self) -> float:
        return self.rows if self.weights is None else float(self.weights.sum())

    @property
    def density(self) -> float:
        """The share of the tables' elements that are stored."""
        stored = sum(table.size for table in self.tables)  # a sparse matrix counts its non-zeros
        return stored / max(1, sum(math.prod(table.shape) for table in self.tables))

    @property
    def nbytes(self) -> int:
        """What a copy would take."""
        return sum(array.nbytes for table in self.columns for array in arrays(table))

    def leaves(self) -> tuple[Node, ...]:
        """One row of each table."""
        return tuple(_leaf(k, table) for k, table in enumerate(self.tables))

    def row(self, position: int) -> tuple[Any, ...]:
        """A copy of one row of each table, for the user's function: sparse ones as reals."""
        return tuple(
            table[position].copy()
            if isinstance(table, np.ndarray)
            else table[position : position + 1].toarray()[0].astype(float)
            for table in self.tables
        )

    def take(self, rows: np.ndarray | slice) -> "Data":
        """These rows: views for a slice, copies for an array of positions."""
        weights = None if self.weights is None else self.weights[rows]
        return Data(tuple(take_rows(table, rows) for table in self.tables), weights)

    def numbered(self) -> "Data":
        """With the rows' numbers as a last table."""
        return Data((*self.tables, np.arange(self.rows)), self.weights)

    def pieces(self, rows: int) -> Iterator["Data"]:
        """All the rows in order, at most `rows` at a time."""
        return (self.take(slice(start, start + rows)) for start in range(0, self.rows, rows))

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(part, *arguments)` for local parts that cover the rows in order."""
        return [function(self, *arguments)]

    def gaps(self, threads: int = 1) -> list[Gaps]:
        """For each table, the rows that count and hold NaN."""
        return [_gaps(paired(table), self.weights, threads) for table in self.tables]

    def run(
        self, loop: Loop, fixed: Sequence[Any], state: Sequence[Any], span: Span, native: bool
    ) -> list[np.ndarray]:
        """Take steps as a `Runner` does."""
        run = runner(loop, self.columns, span.order is not None, native)
        return run(fixed, self.columns, state, span)

    def sum(
        self, loop: Loop, fixed: Sequence[Any], native: bool, chunks: int, threads: int
    ) -> list[np.ndarray]:
        """Run a loop whose state is a set of sums over all rows.

        The rows are cut into `chunks` and their sums added in order, so `threads` changes no bit.
        """
        rows, tile = self.rows, loop.tile
        columns = self.columns if rows >= tile else self.take(np.arange(tile) % rows).columns
        run = runner(loop, columns, False, native)
        length = -(-rows // (tile * chunks)) * tile

        def chunk(start: int) -> list[np.ndarray]:
            stop = min(start + length, rows)
            sums = [np.zeros(node.shape, loop.real) for node in loop.state]
            run(fixed, columns, sums, Span(-((start - stop) // tile), start, stop))
            return sums

        return added(each(chunk, range(0, rows, length), threads))


def _leaf(position: int, table: Any) -> Node:
    if not isinstance(table, np.ndarray):
        return sparse_leaf(position, table.shape[1])
    if table.dtype.kind == "c":
        return pair_leaf(position, table.shape[1:])
    return leaf(("data", position), table.shape[1:], Kind.of(table.dtype))


def added(parts: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Several sets of sums as one."""
    totals = [np.require(array, requirements="W") for array in parts[0]]
    with np.errstate(all="ignore"):
        for sums in parts[1:]:
            for total, part in zip(totals, sums, strict=True):
                total += part
    return totals


def joined(tables: Sequence[Any]) -> Any:
    """The rows of all `tables` as one."""
    if len(tables) == 1:
        return tables[0]
    if isinstance(tables[0], np.ndarray):
        return np.concatenate(tables)
    from scipy import sparse

    return sparse.vstack(tables, format="csr")


def _gaps(table: Any, weights: np.ndarray | None, threads: int) -> Gaps:
    if table.dtype.kind != "f" or not table.size:
        return Gaps(0, 0)
    length = max(1, _SCAN * table.shape[0] // table.size)

    def scan(start: int) -> tuple[int, Gaps]:
        piece = take_rows(table, slice(start, start + length))
        part = piece if (dense := isinstance(piece, np.ndarray)) else piece.data
        if (lowest := part.min(initial=0)) == lowest:
            return start, Gaps(0, 0)
        rows = np.flatnonzero(np.isnan(part).reshape(len(part), -1).any(axis=1))
        if not dense:
            rows = np.unique(np.searchsorted(piece.indptr, rows, side="right") - 1)
        if weights is not None:
            rows = rows[weights[start + rows] > 0]
        return start, Gaps(len(rows), int(rows[0]) if len(rows) else 0)

    return merged_gaps(each(scan, range(0, table.shape[0], length), threads))


def merged_gaps(parts: Iterable[tuple[int, Gaps]]) -> Gaps:
    found = [(start + gaps.first, gaps.rows) for start, gaps in parts if gaps.rows]
    return Gaps(sum(rows for _, rows in found), found[0][0] if found else 0)
