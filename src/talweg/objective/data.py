"""The user's rows and their weights: checked, and read in place."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from talweg.backends.choice import runner
from talweg.backends.loop import Loop, Span
from talweg.backends.threads import each
from talweg.graph import Kind, Node, leaf
from talweg.graph.sparse import sparse_leaf
from talweg.objective.parameters import numbers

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
        """What a loop reads: the tables, then the weights if there are any."""
        return self.tables if self.weights is None else (*self.tables, self.weights)

    @property
    def total_weight(self) -> float:
        return self.rows if self.weights is None else float(self.weights.sum())

    @property
    def density(self) -> float:
        """The share of the tables' elements that are stored."""
        stored = sum(table.size for table in self.tables)  # a sparse matrix counts its non-zeros
        return stored / max(1, sum(math.prod(table.shape) for table in self.tables))

    def leaves(self) -> tuple[Node, ...]:
        """One row of each table."""
        return tuple(
            leaf(("data", k), table.shape[1:], Kind.of(table.dtype))
            if isinstance(table, np.ndarray)
            else sparse_leaf(k, table.shape[1])
            for k, table in enumerate(self.tables)
        )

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
        return Data(tuple(table[rows] for table in self.tables), weights)

    def pieces(self, rows: int) -> Iterator["Data"]:
        """All the rows in order, at most `rows` at a time."""
        return (self.take(slice(start, start + rows)) for start in range(0, self.rows, rows))

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(part, *arguments)` for local parts that cover the rows in order."""
        return [function(self, *arguments)]

    def gaps(self, threads: int = 1) -> list[Gaps]:
        """For each table, the rows that count and hold NaN."""
        return [_gaps(table, self.weights, threads) for table in self.tables]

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


def is_lazy(item: Any) -> bool:
    return hasattr(item, "__dask_graph__")


def read(data: Any, sample_weight: Any, threads: int) -> Data:
    """Check what the user gave as `data` and `sample_weight`."""
    if isinstance(data, Mapping):
        raise TypeError("data must be an array or a tuple of arrays, not a dict.")
    if isinstance(data, list) and any(hasattr(item, "shape") and item.shape for item in data):
        raise TypeError(
            "data is a list of arrays, which could be rows or columns. Pass a tuple, as in "
            "data=(X, y), or one array of rows, as in data=np.array(rows)."
        )
    several = isinstance(data, tuple)
    given = {f"data[{k}]": item for k, item in enumerate(data)} if several else {"data": data}
    if not given:
        raise ValueError("data is an empty tuple. Leave it out if the cost needs no data.")
    if any(map(is_lazy, given.values())):
        from talweg.objective.loading import load

        return load(given, sample_weight)
    tables = {name: as_table(item, name) for name, item in given.items()}
    rows = common_rows(tables)
    weights = None if sample_weight is None else as_weights(sample_weight, rows)
    whole = Data(tuple(tables.values()), weights)
    for name, gaps in zip(tables, whole.gaps(threads), strict=True):
        refuse_gaps(name, [(0, gaps)])
    return whole


def common_rows(tables: Mapping[str, Any]) -> int:
    counts = {name: table.shape[0] for name, table in tables.items()}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise ValueError(f"The arrays in data must have equal numbers of rows, but {listed}.")
    if not (rows := max(counts.values())):
        raise ValueError("data has no rows.")
    return rows


def as_table(item: Any, name: str) -> Any:
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(item):
        return _sparse_table(sparse.csr_array(item), name)
    if np.ma.isMaskedArray(item) if "numpy.ma" in sys.modules else False:
        item = item.astype(float).filled(np.nan) if np.ma.is_masked(item) else item.data
    if hasattr(item, "iloc") and item.ndim == 2 and _is_mixed(list(item.dtypes)):
        return item.to_numpy(float, na_value=np.nan)  # NumPy would make an object of each number
    try:
        table = np.asarray(item)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths.") from error
    if table.dtype.kind in "OUS" and table.ndim:
        table = _convert(item, table, name)
    if table.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {table.dtype}.")
    if not table.ndim:
        raise ValueError(
            f"{name} is a single number, with no rows. Let the cost capture it from outside."
        )
    return table


def _is_mixed(dtypes: Sequence[Any]) -> bool:
    """Whether a frame's columns are all numbers, but have no common type in pandas' eyes."""
    kinds = {dtype.kind for dtype in dtypes}
    nullable = not all(isinstance(dtype, np.dtype) for dtype in dtypes)
    return kinds <= set("biuf") and (nullable or kinds > {"b"})


def _convert(item: Any, table: np.ndarray, name: str) -> np.ndarray:
    """Objects as floats: what a data frame with mixed or nullable columns gives."""
    kinds = {type(value) for value in table.flat}
    missing = {kind for kind in kinds if kind.__name__ in ("NoneType", "NAType")}
    wrong = tuple(
        kind
        for kind in kinds - missing
        if issubclass(kind, str | bytes) or not hasattr(kind, "__float__")
    )
    if wrong:
        place = next(k for k, value in enumerate(table.flat) if isinstance(value, wrong))
        row, *column = np.unravel_index(place, table.shape)
        where = (
            f", column {getattr(item, 'columns', range(table.size))[column[0]]!r}" if column else ""
        )
        raise TypeError(
            f"{name} must hold numbers, but has {table.item(place)!r:.40} in row {row}{where}. "
            "Encode categories as numbers first."
        )
    if missing:
        table = np.where(np.vectorize(lambda value: type(value) in missing)(table), np.nan, table)
    return table.astype(float)


def _sparse_table(table: Any, name: str) -> Any:
    if table.ndim != 2 or table.dtype.kind not in "biuf":
        raise TypeError(f"{name} is sparse, so it must be a matrix of real numbers.")
    try:
        table.check_format(full_check=True)  # native code trusts the positions
    except ValueError as error:
        raise ValueError(f"{name} is a damaged sparse matrix: {error}.") from error
    return table


def as_weights(sample_weight: Any, rows: int) -> np.ndarray:
    weights = numbers(sample_weight, "sample_weight")
    if weights.shape != (rows,):
        raise ValueError(
            f"sample_weight must have one number for each of the {rows} rows, "
            f"but has shape {weights.shape}."
        )
    valid = (weights >= 0) & (weights < np.inf)
    if not valid.all():
        row = int(np.argmin(valid))
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[row]} in row {row}."
        )
    if not weights.any():
        raise ValueError("Every weight in sample_weight is zero, so no row counts.")
    return weights


def _gaps(table: Any, weights: np.ndarray | None, threads: int) -> Gaps:
    if table.dtype.kind != "f" or not table.size:
        return Gaps(0, 0)
    length = max(1, _SCAN * table.shape[0] // table.size)

    def scan(start: int) -> tuple[int, Gaps]:
        if dense := isinstance(table, np.ndarray):
            part = table[start : start + length]
        else:
            ends = table.indptr[start : start + length + 1]
            part = table.data[ends[0] : ends[-1]]
        if (lowest := part.min(initial=0)) == lowest:
            return start, Gaps(0, 0)
        rows = np.flatnonzero(np.isnan(part).reshape(len(part), -1).any(axis=1))
        if not dense:
            rows = np.unique(np.searchsorted(ends, ends[0] + rows, side="right") - 1)
        if weights is not None:
            rows = rows[weights[start + rows] > 0]
        return start, Gaps(len(rows), int(rows[0]) if len(rows) else 0)

    return _merged(each(scan, range(0, table.shape[0], length), threads))


def _merged(parts: Iterable[tuple[int, Gaps]]) -> Gaps:
    found = [(start + gaps.first, gaps.rows) for start, gaps in parts if gaps.rows]
    return Gaps(sum(rows for _, rows in found), found[0][0] if found else 0)


def refuse_gaps(name: str, parts: Iterable[tuple[int, Gaps]]) -> None:
    """`parts` are the gaps in stretches of a table, each with the row where it starts."""
    rows, first = _merged(parts)
    if rows:
        count = "1 row" if rows == 1 else f"{rows} rows"
        raise ValueError(f"{name} is NaN in row {first} ({count} in all). Drop or fill those rows.")
