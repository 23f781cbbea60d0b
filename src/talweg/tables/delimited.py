"""Reading the rows of a text table whose layout is known. Arrow parses them, in blocks.

Arrow takes a quote that is never closed for the start of one long cell, and so would lose rows in
silence. Such cells are looked for here.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv

from talweg.tables import arrays, shapes
from talweg.tables.body import Body
from talweg.tables.layout import Layout
from talweg.tables.source import Block, Content, Request
from talweg.tables.splitting import Splitting
from talweg.tables.spool import spooled

_BLOCK_BYTES = 1 << 20
_UNCLOSED = "opens a quote that is not closed, so it takes in the rows below"


@dataclass
class DelimitedText:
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

        # A block must hold the preamble and a whole row, so it grows with the table's width.
        size = _BLOCK_BYTES * min(1 + len(self.layout.shape) // 32, 16) + 4 * sum(map(len, above))
        row = self.layout.start
        try:
            for batch in self._parsed(len(above), size, irregular):
                if len(batch):
                    numbers = np.arange(row + 1, row + 1 + len(batch) + len(skipped))
                    if skipped:
                        numbers = numbers[~np.isin(numbers, skipped)][: len(batch)]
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
            has_no_rows = "Empty CSV" in str(error) or "Could not skip" in str(error)
            if not has_no_rows:
                raise

    def _parsed(
        self, skip_rows: int, block_size: int, irregular: Callable[[Any], str]
    ) -> Iterator[pa.RecordBatch]:
        """Every cell as text, and null where it is empty."""
        is_rewritten = self.splitting.rewrite is not None
        keys = [str(position) for position in range(len(self.layout.shape))]
        return open_csv(
            pa.input_stream(self._rewritten if is_rewritten else self.content),
            ReadOptions(
                use_threads=False,  # Or a ragged row comes without its number.
                block_size=block_size,
                skip_rows=skip_rows,
                column_names=keys,
                encoding="utf-8" if is_rewritten else self.encoding,
            ),
            ParseOptions(
                delimiter=self.splitting.delimiter,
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
        if len(columns) == 1:  # Nothing tells its rows from the lines of one cell.
            return
        for position, cells in enumerate(columns):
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
        first, *middle, last = counts
        if first != width - 1 - position:
            return False
        if middle:
            return 2 * middle.count(width - 1) > len(middle)
        return last in (position, width - 1)
