"""Text tables: CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv

from talweg.tables import arrays
from talweg.tables.source import (
    HEAD_ROWS,
    Block,
    Dialect,
    Source,
    find_header,
    header_notes,
    matches,
    without_empty_rows,
)

_HEAD_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 20
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")


def _split(head: str, delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The first rows of a text, and the number of lines up to the end of each."""
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows, lines = [], []
    with suppress(csv.Error):  # The full read reports a broken row, with its number.
        for row in islice(reader, HEAD_ROWS):
            rows.append(row)
            lines.append(reader.line_num)
    return rows, lines


def _delimiter(head: str, expected: set[str]) -> str:
    """The delimiter that shows the expected names, and then gives the most rows of one width."""

    def merit(delimiter: str) -> tuple[int, int]:
        rows = _split(head, delimiter)[0]
        named = max(rows, key=lambda row: matches(row, expected), default=[])
        found = matches(named, expected)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return found, widths[len(named)] if found else max(widths.values(), default=0)

    return max("\t;|,", key=merit)


def _encoding(start: bytes) -> str:
    import chardet

    found = chardet.detect(start, include_encodings=_ENCODINGS, max_bytes=_HEAD_BYTES)["encoding"]
    return found if found and found != "ascii" else "utf-8"  # Later rows need not be ASCII.


def open_text(path: Path, expected: set[str], dialect: Dialect) -> Source:
    with pa.input_stream(path) as stream:
        start = stream.read(_HEAD_BYTES)
    codec = dialect.encoding or _encoding(start)
    try:
        head = start.decode(codec, "replace").removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"--encoding {codec} is not a known encoding.") from None
    delimiter = _delimiter(head, expected)
    rows, lines = _split(head, delimiter)
    header = find_header(rows, expected)
    names = rows[header]
    if "\0" in "".join(names):
        raise ValueError("it is not a text table, or its --encoding must be given.")
    notes = header_notes(rows, header)
    if not dialect.encoding and not codec.lower().startswith("utf"):
        notes.append(f"The file is read as {codec}; if names look wrong, give its --encoding.")
    # The header and the rows may differ by empty cells at the end.
    named = max(position + 1 for position, name in enumerate(names) if name.strip())
    widths = [
        len(row) for row in rows[header + 1 :] if len(row) >= named and not any(row[len(names) :])
    ]
    width = Counter(widths or [len(names)]).most_common(1)[0][0]
    text = _Text(path, codec, delimiter, width, len(names), header + 1, lines[header])
    return Source(path, dialect, names[:width], text.blocks, notes, delimiter)


@dataclass
class _Text:
    path: Path
    encoding: str
    delimiter: str
    width: int
    header_width: int
    header_row: int
    header_lines: int

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        skipped: list[int] = []
        ragged: list[str] = []

        def judge(row: Any) -> str:
            number = row.number - self.header_lines + self.header_row
            if row.text.strip(f' \t"\x1a{self.delimiter}') in ("", "```"):
                skipped.append(number)
                return "skip"
            ragged.append(
                f"row {number} has {row.actual_columns} cells where the header has "
                f"{self.header_width}: {row.text[:60]!r}. Correct or delete the row, and put "
                f"text that holds {self.delimiter!r} in quotes."
            )
            return "error"

        keys = [str(position) for position in range(self.width)]
        size = _BLOCK_BYTES * min(1 + self.width // 32, 16)
        options = (
            ReadOptions(
                use_threads=False,  # Or a ragged row comes without its number.
                block_size=size,
                skip_rows=self.header_lines,
                column_names=keys,
                encoding=self.encoding,
            ),
            ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=judge,
            ),
            ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        row = self.header_row
        try:
            for batch in open_csv(self.path, *options):
                numbers = np.arange(row + 1, row + 1 + len(batch) + len(skipped))
                numbers = numbers[~np.isin(numbers, skipped)][: len(batch)]
                if len(batch):
                    row = numbers[-1]
                    skipped[:] = [number for number in skipped if number > row]
                    self._check(numbers, batch.columns)
                    yield without_empty_rows(numbers, batch.columns, positions)
        except (pa.ArrowInvalid, UnicodeError) as error:
            if ragged:
                raise ValueError(ragged[0]) from None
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

    def _check(self, numbers: np.ndarray, columns: list[pa.Array]) -> None:
        """Refuse cells beyond the header, and a quote that has swallowed the rows after it."""
        for position, cells in enumerate(columns):
            if position >= self.header_width:
                found = arrays.flags(pc.match_substring_regex(cells, r"\S"))
                problem = "has a value but the header has no name for it"
            elif self.width > 1 and (arrays.contains(cells, "\n") or arrays.contains(cells, "\r")):
                found = np.array(
                    [self._holds_rows(text or "", position) for text in cells.to_pylist()]
                )
                problem = "opens a quote that is not closed, so it takes in the rows below"
            else:
                continue
            if found.any():
                raise ValueError(f"row {numbers[found.argmax()]}, column {position + 1} {problem}.")

    def _holds_rows(self, text: str, position: int) -> bool:
        """Whether a cell's lines are the rest of its row, whole rows, and the start of another."""
        counts = [line.count(self.delimiter) for line in re.split(r"[\r\n]+", text)]
        if len(counts) < (2 if self.width > 3 else 3):  # Too like an address, or other prose.
            return False
        first, *middle, _ = counts
        whole = sum(count == self.width - 1 for count in middle)
        ends_well = 2 * whole > len(middle) if middle else counts[-1] in (position, self.width - 1)
        return first == self.width - 1 - position and ends_well
