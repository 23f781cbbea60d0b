"""Reading chosen columns of a source in one pass, and settling what only the whole file shows."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from talweg.tables.columns import Column
from talweg.tables.preview import FIRST_ROWS, LONG
from talweg.tables.readings import kind_of
from talweg.tables.source import NO_CODES, Block, Request, Source, naming
from talweg.tables.spool import Spool

_BASIC_DATE = re.compile(r"(1[89]|2[01])\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_CHOICES = {
    "number": "can be read in two ways. Give --decimal point or --decimal comma.",
    "date": "can be day/month or month/day. Give --dates day-first or --dates month-first.",
}


@dataclass
class Table:
    """Columns, and their values in blocks: `block[k]` is column k, `block[-1]` row numbers."""

    columns: list[Column]
    blocks: Spool
    rows: int
    notes: list[str]
    free_of_codes: bool  # Whether the user vouches for numbers such as -999.

    def values(self, at: int) -> np.ndarray:
        """One whole column; at -1, the row numbers."""
        return np.concatenate([block[at] for block in self.blocks])


def read_table(
    source: Source, kinds: Mapping[str, str | None], advice: str = "", every_row: bool = False
) -> Table:
    """Read the named columns, each as its given kind or, for None, as the kind that it holds.

    `advice` ends the message about a cell that cannot be read. With `every_row`, totals and rows
    of empty cells are kept.
    """
    positions = [source.find(name) for name in kinds]
    for position, count in Counter(positions).items():
        if count > 1:
            one, other, *_ = (name for name in kinds if source.find(name) == position)
            raise ValueError(
                f"{source.path} has only the column {source.names[position]!r} for both {one!r} "
                f"and {other!r}. Add the other."
            )
    literal = {source.find(name) for name, kind in kinds.items() if kind == "category"}
    stated = {"number": source.dialect.decimal, "date": source.dialect.dates}
    allowed = {kind: reading for kind, reading in stated.items() if reading}
    missing = tuple(text for text in source.dialect.missing if text != NO_CODES)
    columns = [
        Column(source.names[at], kind, allowed, missing, advice)
        for at, kind in zip(positions, kinds.values(), strict=True)
    ]
    with naming(source.path):
        while True:  # A further pass is rare: late rows showed that earlier ones were misread.
            request = Request(positions, literal, every_row, list(source.notes))
            table = _read_once(source, request, columns)
            again = _settle(source, table, [kind is None for kind in kinds.values()])
            if again is None:
                table.notes += [note for column in columns for note in _reading_notes(column)]
                table.notes += _midnights(table)
                return table
            columns = again


def _read_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Split the next block into cells while the caller converts this one."""
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(next, blocks, None)
        while (block := pending.result()) is not None:
            pending = pool.submit(next, blocks, None)
            yield block


def _read_once(source: Source, request: Request, columns: list[Column]) -> Table:
    spool, count = Spool(), 0
    for rows, cells in _read_ahead(source.blocks(request)):
        if len(rows):
            values = [
                column.convert(part, rows) for column, part in zip(columns, cells, strict=True)
            ]
            spool.append(np.array([*values, rows]))
            count += len(rows)
    return Table(columns, spool, count, request.notes, NO_CODES in source.dialect.missing)


def _reading_notes(column: Column) -> Iterator[str]:
    """Say how cells were read where that is a choice, and refuse a century that is in doubt."""
    if column.sign == "%":
        yield f"Column {column.name!r} is in percent, so 50% is read as 0.5."
    if years := sorted(column.short_years):
        # On a circle of 100 years, the column must begin and end at its widest gap.
        for before, after in pairwise(years):
            if after - before > years[0] + 100 - years[-1]:
                column.refuse(
                    *column.short_years[after],
                    f"would be in {after}, and {column.short_years[before][1]!r} in {before}: "
                    "two digits do not show the century. Write the years with four digits.",
                )
        yield f"The two-digit years of {column.name!r} are read as {years[0]} to {years[-1]}."


def _midnights(table: Table) -> Iterator[str]:
    """A clock that only runs forward, but starts again, may be meant as the time elapsed."""
    for at, column in enumerate(table.columns):
        if column.kind == "time" and table.rows and table.blocks.in_memory:
            steps = np.diff(table.values(at))
            falls = np.flatnonzero(steps < 0)
            if len(falls) and (steps[falls] < -0.5).all():
                yield (
                    f"Column {column.name!r} passes midnight in row "
                    f"{table.values(-1)[falls[0] + 1]:.0f}, and starts again from 0. If the days "
                    "should add up, write each time with its date."
                )


def _settle(source: Source, table: Table, inferred: list[bool]) -> list[Column] | None:
    """None if the values read stand; or else the columns with which to read again."""
    proven = {column.readings[0] for column in table.columns if len(column.readings) == 1}
    fresh, stands = [], True
    for at, (column, is_inferred) in enumerate(zip(table.columns, inferred, strict=True)):
        kind, allowed = column.kind, column.allowed
        if is_inferred and kind == "category":
            kind = kind_of(column.counts)
        if column.placeholders and kind in (None, "category"):
            kind, stands = "category", False
        if column.doubt and kind:
            allowed = {kind: _reading(column, proven, source.delimiter)}
            stands &= allowed[kind] == column.doubted_reading
        if is_inferred and kind == "number" and _holds_basic_dates(table, at):
            kind = "date"
        stands &= kind == column.kind
        fresh.append(Column(column.name, kind, allowed, column.missing, column.advice))
    return None if stands else fresh


def _holds_basic_dates(table: Table, at: int) -> bool:
    """Whether most of a column's numbers spell dates in ISO 8601's basic format, as 20240131 does.

    Among numbers of that size, one in 27 does so by chance.
    """
    if table.columns[at].extremes[1] < 10**7:
        return False
    step = 1 + table.rows // FIRST_ROWS
    sample = np.unique(np.concatenate([block[at, ::step].copy() for block in table.blocks]))
    texts = [f"{number:.10g}" for number in sample[~np.isnan(sample)]]
    dates = sum(_BASIC_DATE.fullmatch(text) is not None for text in texts)
    return dates >= LONG and 2 * dates > len(texts)


def _reading(column: Column, proven: set[str], delimiter: str | None) -> str:
    """Of readings that disagree, the one that later rows leave, or that other columns prove."""
    assert column.doubt and column.kind
    if len(column.readings) == 1:
        return column.readings[0]
    fitting = [reading for reading in column.readings if reading in proven]
    if len(fitting) == 1:
        return fitting[0]
    row, text = column.doubt
    # 1.234 has a decimal point, unless semicolons hint at a locale of decimal commas.
    if fitting or column.kind != "number" or "." not in text or delimiter == ";":
        column.refuse(row, text, _CHOICES[column.kind])
    return "point"
