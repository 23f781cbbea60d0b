"""Spreadsheets. A cell that is stored as a number keeps its value, whatever stands around it."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.tables import arrays
from talweg.tables.body import Body
from talweg.tables.layout import Layout, find_layout, search
from talweg.tables.preview import Preview
from talweg.tables.readings import MISSING
from talweg.tables.source import Block, Content, Dialect, Mixed, Request, Source


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _shown(value: Any) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(int(value) if type(value) is float and value.is_integer() else value)


def _exact(number: float) -> str:
    """Written without a mark, which is the same whichever mark is decimal: 1.125 is 1125e-3."""
    negative, digits, exponent = Decimal(_shown(number)).as_tuple()
    whole = ("-" if negative else "") + "".join(map(str, digits))
    return f"{whole}e{exponent}" if exponent else whole


def _texts(values: Sequence[Any]) -> pa.Array:
    return arrays.texts([_shown(value) or " " for value in values])


def _cells(values: Sequence[Any]) -> pa.Array | Mixed:
    if set(map(type, values)) <= {int, float}:
        return arrays.numbers(values)
    texts = {value for value in values if not _is_number(value)}
    if all(isinstance(text, str) and text.strip().lower() in MISSING for text in texts):
        return arrays.numbers([value if _is_number(value) else np.nan for value in values])
    if not any(map(_is_number, values)):
        return _texts(values)
    exact = [_exact(value) if _is_number(value) else value for value in values]
    return Mixed(_texts(values), _texts(exact))


def _as_text(cells: pa.Array | Mixed) -> pa.Array:
    if isinstance(cells, Mixed):
        return cells.shown
    if cells.type == pa.string():
        return cells
    return pc.replace_substring(cells.cast(pa.string()), "nan", " ")


def _select(cells: pa.Array | Mixed, keep: np.ndarray) -> pa.Array | Mixed:
    if isinstance(cells, Mixed):
        return Mixed(*(arrays.select(each, keep) for each in cells))
    return arrays.select(cells, keep)


def _rows(sheet: Any, merged: bool, count: int | None = None) -> list[list[Any]]:
    """A cell that is merged down a column has its value in each of those rows."""
    rows = sheet.to_python(skip_empty_area=False, nrows=count)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if merged else ():
        for row in rows[top + 1 : bottom + 1]:
            if left == right < len(row):
                row[left] = rows[top][left]
    return rows


@dataclass
class _Sheet:
    title: str
    rows: Callable[[], list[list[Any]]]
    layout: Layout

    def blocks(self, request: Request) -> Iterator[Block]:
        body, start = Body(self.layout, request), self.layout.start
        if rows := self.rows()[start:]:
            columns = [_cells(values) for values in zip(*rows, strict=True)]
            numbers = start + 1 + np.arange(len(rows))
            for data, _ in body.blocks([(numbers, list(map(_as_text, columns)))]):
                keep = np.isin(numbers, data)
                yield data, [_select(columns[position], keep) for position in request.positions]
        request.notes += body.notes


def open_workbook(
    path: Path, content: Content, expected: Sequence[str], dialect: Dialect
) -> Source:
    from python_calamine import CalamineError, CalamineWorkbook

    merged = path.suffix.lower() != ".ods"  # Of this format, calamine cannot tell.
    try:
        with pa.input_stream(content) as stream:
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        sheets = {
            title: workbook.get_sheet_by_name(title, load_merged_cells=merged)
            for title in workbook.sheet_names
            if dialect.sheet in (None, title)
        }
    except CalamineError as error:
        raise ValueError(f"it cannot be read as a spreadsheet ({error}).") from None
    if not sheets:
        raise ValueError(f"it has no sheet {dialect.sheet!r}, only {workbook.sheet_names}.")

    def candidates(count: int) -> Iterator[_Sheet]:
        for title, sheet in sheets.items():
            rows = [list(map(_shown, row)) for row in _rows(sheet, merged, count)]
            lines = list(map("\t".join, rows))
            if layout := find_layout(Preview(rows, lines, expected, dialect.missing)):
                yield _Sheet(title, partial(_rows, sheet, merged), layout)

    best, *others = search(candidates)
    layout = best.layout
    rivals = [
        other.title
        for other in others
        if 0 < layout.rank.matches <= other.layout.rank.matches
        and (other.layout.rank.weight or not layout.rank.weight)  # A list of variables is none.
    ]
    if rivals:
        titles = [title for title in sheets if title in (best.title, *rivals)]
        raise ValueError(f"the sheets {titles} all have these columns. Choose one with --sheet.")
    if layout.fault:
        raise ValueError(layout.fault)
    notes = layout.notes
    if len(sheets) > 1:
        notes.insert(0, f"The table is the sheet {best.title!r}.")
    return Source(path, dialect, layout.names, best.blocks, notes, header_row=layout.header_row)
