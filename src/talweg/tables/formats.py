"""Opening a table by its file name, and the formats that store typed cells."""

import io
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from talweg.tables import arrays
from talweg.tables.delimited import open_text
from talweg.tables.names import name_key
from talweg.tables.readings import MISSING
from talweg.tables.source import (
    HEAD_ROWS,
    Block,
    Dialect,
    Source,
    find_header,
    header_notes,
    matches,
    naming,
    without_empty_rows,
)

_BLOCK_CELLS = 1 << 20


def open_source(path: Path, expected: Collection[str], dialect: Dialect) -> Source:
    """Open a table. The `expected` column names help to tell its header from a title."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file.")
    if path.stat().st_size == 0:
        raise ValueError(f"{path} is empty.")
    opener = _OPENERS.get(path.suffix.lower(), open_text)
    with naming(path):
        if dialect.sheet is not None and opener is not _open_workbook:
            raise ValueError("--sheet is for spreadsheets, and this is none.")
        return opener(path, {name_key(name) for name in expected}, dialect)


def _open_parquet(path: Path, expected: set[str], dialect: Dialect) -> Source:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
    stored = file.schema_arrow.names

    def blocks(positions: Sequence[int]) -> Iterator[Block]:
        wanted, row = [stored[position] for position in positions], 0
        for batch in file.iter_batches(max(1024, _BLOCK_CELLS // len(wanted)), columns=wanted):
            yield np.arange(row + 1, row + 1 + len(batch)), [batch.column(name) for name in wanted]
            row += len(batch)

    # pandas stores a frame's index as a column.
    names = ["" if name.startswith("__index_level_") else name for name in stored]
    return Source(path, dialect, names, blocks)


def _sheet_cells(values: Sequence[Any]) -> pa.Array:
    missing = [isinstance(value, str) and value.strip().lower() in MISSING for value in values]
    pairs = list(zip(values, missing, strict=True))
    if all(absent or type(value) in (int, float) for value, absent in pairs):
        return arrays.numbers([np.nan if absent else value for value, absent in pairs])
    shown = [int(one) if type(one) is float and one.is_integer() else one for one in values]
    return arrays.texts([str(value) or " " for value in shown])


def _open_workbook(path: Path, expected: set[str], dialect: Dialect) -> Source:
    from python_calamine import CalamineError, CalamineWorkbook

    sheets = {}
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        titles = [title for title in workbook.sheet_names if dialect.sheet in (None, title)]
        for title in titles:
            sheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
            head = [list(map(str, row)) for row in sheet.to_python(False, HEAD_ROWS)]
            found = max((matches(row, expected) for row in head), default=-1)
            sheets[title] = found, sheet, head
    except CalamineError as error:
        raise ValueError(f"it cannot be read as a spreadsheet ({error}).") from None
    if not sheets:
        raise ValueError(f"it has no sheet {dialect.sheet!r}, only {workbook.sheet_names}.")
    title = max(sheets, key=lambda title: sheets[title][0])
    found, sheet, head = sheets[title]
    rivals = [other for other in sheets if sheets[other][0] == found]
    if found > 0 and len(rivals) > 1:
        raise ValueError(f"the sheets {rivals} all have these columns. Choose one with --sheet.")
    header = find_header(head, expected)

    def blocks(positions: Sequence[int]) -> Iterator[Block]:
        if rows := sheet.to_python(skip_empty_area=False)[header + 1 :]:
            columns = [_sheet_cells(values) for values in zip(*rows, strict=True)]
            yield without_empty_rows(header + 2 + np.arange(len(rows)), columns, positions)

    notes = [f"The table is the sheet {title!r}."] if len(sheets) > 1 else []
    return Source(path, dialect, head[header], blocks, notes + header_notes(head, header))


_OPENERS = {
    **dict.fromkeys((".parquet", ".pq"), _open_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _open_workbook),
}
