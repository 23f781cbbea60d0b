"""Text tables: CSV and its relatives, and columns that are lined up with spaces."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv

from talweg.tables import arrays, shapes
from talweg.tables.body import Body
from talweg.tables.fixed_width import with_blank_cells
from talweg.tables.head import GLANCE, Head
from talweg.tables.layout import MAX_PREAMBLE, Layout, find_layout, search
from talweg.tables.source import Block, Content, Dialect, Request, Source
from talweg.tables.splitting import SPLITTINGS, Splitting
from talweg.tables.spool import spooled

_HEAD_BYTES = 1 << 20
_PREAMBLE_BYTES = 4 << 20
_LEAST_LINES, _LINE_BYTES = 10, 300
_BLOCK_BYTES = 1 << 20
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
_BY_PLACE = "The columns have fixed widths, and blank cells are missing values."
_UNCLOSED = "opens a quote that is not closed, so it takes in the rows below"


def _encoding(start: bytes) -> str:
    import chardet

    found = chardet.detect(start, include_encodings=_ENCODINGS, max_bytes=_HEAD_BYTES)["encoding"]
    return found if found and found != "ascii" else "utf-8"  # Later rows need not be ASCII.


def _start(content: Content, size: int) -> bytes:
    with pa.input_stream(content) as stream:
        return stream.read(size)


def _lines(content: Content, codec: str, count: int) -> list[str]:
    """So many lines from the top, or fewer if they are long."""
    start = _start(content, _PREAMBLE_BYTES if count > MAX_PREAMBLE else _HEAD_BYTES)
    try:
        text = io.TextIOWrapper(io.BytesIO(start), codec, "replace", newline="")
    except LookupError:
        raise ValueError(f"--encoding {codec} is not a known encoding.") from None
    lines = list(islice(text, _LEAST_LINES)) + text.readlines(count * _LINE_BYTES)
    bare = (line.removeprefix("\ufeff") for line in lines[:count])
    # A quote that a comment leaves open must not take in the header.
    return [
        line.replace('"', "'") if line[0:1] == "#" and line.count('"') % 2 else line
        for line in bare
    ]


def _refuse_other_formats(start: str) -> None:
    if "\0" in start.rstrip("\0"):
        raise ValueError("it is not a text table, or its --encoding must be given.")
    if re.match(r'\s*(<[?!a-z]|\[?\s*\{\s*")', start):
        raise ValueError("it holds JSON, XML or HTML, not rows and columns. Save it as CSV.")


def _layouts(
    splitting: Splitting, lines: list[str], expected: Sequence[str]
) -> Iterator[tuple[Splitting, Layout, int]]:
    """The table under this splitting, and the number of lines above its data.

    If it has columns of fixed width, the reading that allows for blank cells comes first.
    """
    rows, starts = splitting.split(lines)
    written = ["".join(lines[first:last]) for first, last in pairwise(starts)]
    head = Head(rows, written, expected, splitting.delimiter)
    if not (layout := find_layout(head)):
        return
    data = (
        written[at]
        for at in islice(head.shaped(layout.start), GLANCE)
        if shapes.resembles(head.shapes[at], layout.shape)
    )
    if fixed := with_blank_cells(splitting, data):
        filled, _ = fixed.split(lines)
        found = layout if filled == rows else find_layout(Head(filled, written, expected, " "))
        # A column that the header does not name is rather a stray word than mostly blank cells.
        if found and (all(found.names) or found.names == layout.names):
            notes = [_BY_PLACE] if filled != rows else []
            yield fixed, replace(found, notes=found.notes + notes), found.start
    yield splitting, layout, starts[layout.start]


def open_text(path: Path, content: Content, expected: Sequence[str], dialect: Dialect) -> Source:
    codec = dialect.encoding or _encoding(_start(content, _HEAD_BYTES))

    def readings(count: int) -> Iterator[_Text]:
        lines = _lines(content, codec, count)
        whole = "".join(lines)
        for plain in SPLITTINGS:
            if plain.delimiter != "\t" and plain.delimiter not in whole.replace("\t", " "):
                continue
            for splitting, layout, above in _layouts(plain, lines, expected):
                splitting = splitting.tightened(whole)
                if layout.shortest:
                    splitting = splitting.padding(layout.shortest, len(layout.shape))
                yield _Text(content, codec, splitting, layout, lines[:above])

    text = search(readings)[0]
    layout, notes = text.layout, text.layout.notes
    if not layout.rank.named:
        _refuse_other_formats("".join(_lines(content, codec, _LEAST_LINES)))
    if layout.fault:
        raise ValueError(layout.fault)
    if not dialect.encoding and not codec.lower().startswith("utf"):
        notes.append(f"The file is read as {codec}; if names look wrong, give its --encoding.")
    delimiter = text.splitting.delimiter
    return Source(path, dialect, layout.names, text.blocks, notes, delimiter, layout.header_row)


@dataclass
class _Text:
    content: Content
    encoding: str
    splitting: Splitting
    layout: Layout
    preamble: list[str]  # The lines above the data.

    def blocks(self, request: Request) -> Iterator[Block]:
        advice = f", and put text that holds {self.splitting.delimiter!r} in quotes"
        if self.splitting.delimiter == " ":
            advice = " (spaces part the columns, so write NA in an empty cell, and quote text)"
        body = Body(self.layout, request, advice, lambda: self._rows_of_empty_cells)
        for numbers, columns in body.blocks(self._batches(body)):
            self._refuse_unnamed(numbers, columns)
            yield numbers, [columns[position] for position in request.positions]
        request.notes += body.notes

    @contextmanager
    def _data_lines(self) -> Iterator[Iterator[str]]:
        with io.TextIOWrapper(pa.input_stream(self.content), self.encoding) as lines:
            yield islice(lines, len(self.preamble), None)

    @cached_property
    def _rows_of_empty_cells(self) -> list[int]:
        """Those such as ",,". Arrow gives the same for a blank line, which is no row."""
        delimiter = self.splitting.delimiter
        with self._data_lines() as lines:
            empty = re.compile(rf'[ "]*[{delimiter}][\s"{delimiter}]*')
            if delimiter == " " or not any(map(empty.fullmatch, lines)):
                return []
        with self._data_lines() as lines:
            rows = enumerate(csv.reader(lines, delimiter=delimiter), self.layout.start + 1)
            try:
                return [at for at, cells in rows if len(cells) > 1 and shapes.is_empty(cells)]
            except csv.Error as error:
                raise ValueError(f"its rows of empty cells cannot be counted: {error}.") from None

    @cached_property
    def _rewritten(self) -> pa.Buffer:
        rewrite = self.splitting.rewrite
        assert rewrite
        with self._data_lines() as lines:
            return pa.py_buffer(spooled(f"{rewrite(line)}\n".encode() for line in lines))

    def _batches(self, body: Body) -> Iterator[Block]:
        """The rows that have the table's number of cells. The others go to `body`."""
        delimiter, width = self.splitting.delimiter, len(self.layout.shape)
        above = [] if self.splitting.rewrite else self.preamble
        skipped: list[int] = []
        unclosed: list[int] = []

        def irregular(row: Any) -> str:
            number = row.number - len(above) + self.layout.start
            if any(map(self._is_row, row.text.splitlines()[1:])):
                unclosed.append(number)
                return "error"
            skipped.append(number)
            body.irregular(number, self.splitting.cells(row.text))
            return "skip"

        keys = [str(position) for position in range(width)]
        size = _BLOCK_BYTES * min(1 + width // 32, 16) + 4 * sum(map(len, above))
        options = (
            ReadOptions(
                use_threads=False,  # Or a ragged row comes without its number.
                block_size=size,
                skip_rows=len(above),
                column_names=keys,
                encoding="utf-8" if self.splitting.rewrite else self.encoding,
            ),
            ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=irregular,
            ),
            ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        row = self.layout.start
        try:
            content = self._rewritten if self.splitting.rewrite else self.content
            for batch in open_csv(pa.input_stream(content), *options):
                numbers = np.arange(row + 1, row + 1 + len(batch) + len(skipped))
                numbers = numbers[~np.isin(numbers, skipped)][: len(batch)]
                if len(batch):
                    row = numbers[-1]
                    skipped[:] = [number for number in skipped if number > row]
                    self._refuse_open_quotes(numbers, batch.columns)
                    yield numbers, batch.columns
        except (pa.ArrowInvalid, UnicodeError) as error:
            if unclosed:
                raise ValueError(f"row {unclosed[0]} {_UNCLOSED}.") from None
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise ValueError(
                    f"it is not {self.encoding} text throughout. Give its encoding, for example "
                    "--encoding cp1252."
                ) from None
            if "straddl" in str(error):
                raise ValueError(
                    f"a row after row {row} is over {size >> 20} MB long, or a quote is not closed."
                ) from None
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise

    def _is_row(self, line: str) -> bool:
        shape, usual = shapes.shape(line.split(self.splitting.delimiter)), self.layout.shape
        return len(shape) == len(usual) and (
            shapes.VALUE not in usual or shapes.resembles(shape, usual)
        )

    def _refuse_unnamed(self, numbers: np.ndarray, columns: list[pa.Array]) -> None:
        for position in range(self.layout.named_width, len(columns)):
            if (found := arrays.matches(columns[position], r"\S")).any():
                raise ValueError(
                    f"row {numbers[found.argmax()]}, column {position + 1} has a value but the "
                    "header has no name for it."
                )

    def _refuse_open_quotes(self, numbers: np.ndarray, columns: list[pa.Array]) -> None:
        for position, cells in enumerate(columns if len(columns) > 1 else []):
            if arrays.contains(cells, "\n") or arrays.contains(cells, "\r"):
                for number, text in zip(numbers, cells.to_pylist(), strict=True):
                    if self._holds_rows(text or "", position):
                        raise ValueError(f"row {number}, column {position + 1} {_UNCLOSED}.")

    def _holds_rows(self, text: str, position: int) -> bool:
        """Whether a cell's lines are the rest of its row, whole rows, and the start of another."""
        width, delimiter = len(self.layout.shape), self.splitting.delimiter
        counts = [line.count(delimiter) for line in re.split(r"[\r\n]+", text)]
        if len(counts) < (2 if width > 3 else 3):  # Too like an address, or other prose.
            return False
        first, *middle, _ = counts
        whole = sum(count == width - 1 for count in middle)
        ends_well = 2 * whole > len(middle) if middle else counts[-1] in (position, width - 1)
        return first == width - 1 - position and ends_well
