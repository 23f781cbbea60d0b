"""Reading chosen columns of a source in one pass, and settling what only the whole file shows."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from talweg.tables.columns import Column
from talweg.tables.readings import kind_of
from talweg.tables.source import Block, Source, naming
from talweg.tables.spool import Spool

_CHOICES = {
    "number": "can be read in two ways. Give --decimal point or --decimal comma.",
    "date": "can be day/month or month/day. Give --dates day-first or --dates month-first.",
}


@dataclass
class Table:
    """Columns, and their values in blocks: one line of floats a column, then the row numbers."""

    columns: list[Column]
    blocks: Spool
    rows: int
    notes: list[str]


def read_table(source: Source, kinds: Mapping[str, str | None]) -> Table:
    """Read the named columns, each as its given kind or, for None, as the kind that it holds."""
    positions = [source.find(name) for name in kinds]
    stated = {"number": source.dialect.decimal, "date": source.dialect.dates}
    allowed = {kind: reading for kind, reading in stated.items() if reading}
    pairs = zip(positions, kinds.values(), strict=True)
    columns = [Column(source.names[at], kind, allowed) for at, kind in pairs]
    with naming(source.path):
        while True:  # A further pass is rare: late rows showed that earlier ones were misread.
            table = _read_once(source, positions, columns)
            again = _settle(source, columns, [kind is None for kind in kinds.values()])
            if again is None:
                return table
            columns = again


def _read_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Split the next block into cells while the caller converts this one."""
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(next, blocks, None)
        while (block := pending.result()) is not None:
            pending = pool.submit(next, blocks, None)
            yield block


def _read_once(source: Source, positions: list[int], columns: list[Column]) -> Table:
    spool, count, first, last = Spool(), 0, 0, 0
    for rows, cells in _read_ahead(source.blocks(positions)):
        if len(rows):
            values = [
                column.convert(part, rows) for column, part in zip(columns, cells, strict=True)
            ]
            spool.append(np.array([*values, rows]))
            count, first, last = count + len(rows), first or rows[0], rows[-1]
    empty = last - first + 1 - count if count else 0
    notes = [f"{empty:,} empty row(s) between the others are skipped."] if empty else []
    return Table(columns, spool, count, source.notes + notes)


def _settle(source: Source, columns: list[Column], inferred: list[bool]) -> list[Column] | None:
    """None if the values read stand; or else the columns with which to read again."""
    proven = {column.readings[0] for column in columns if len(column.readings) == 1}
    fresh, stands = [], True
    for column, free in zip(columns, inferred, strict=True):
        kind, allowed = column.kind, column.allowed
        if free and kind == "category" and (kind := kind_of(column.counts)) != "category":
            stands = False
        elif column.placeholders and kind in (None, "category"):
            kind, stands = "category", False
        if column.doubt and kind:
            fitting = column.readings
            if len(fitting) > 1:
                fitting = [reading for reading in fitting if reading in proven]
            # 1.234 has a decimal point, unless semicolons hint at a locale of decimal commas.
            pointed = kind == "number" and "." in column.doubt[1] and source.delimiter != ";"
            if not fitting and pointed:
                fitting = ["point"]
            if len(fitting) != 1:
                column.refuse(*column.doubt, _CHOICES[kind])
            allowed = {kind: fitting[0]}
            stands &= fitting[0] == column.doubted_reading
        fresh.append(Column(column.name, kind, allowed))
    return None if stands else fresh
