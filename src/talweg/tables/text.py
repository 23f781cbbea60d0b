"""Opening a text table: its encoding, and the way to split its lines that gives the best layout."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import pyarrow as pa

from talweg.tables import shapes
from talweg.tables.delimited import DelimitedText
from talweg.tables.fixed_width import with_blank_cells
from talweg.tables.layout import MAX_PREAMBLE, Layout, find_layout, search
from talweg.tables.preview import FIRST_ROWS, Preview
from talweg.tables.source import Content, Dialect, Source
from talweg.tables.splitting import Splitting, splittings

_HEAD_BYTES = 1 << 20
_PREAMBLE_BYTES = 4 << 20
_LEAST_LINES = 10  # So many are looked at, however long they are.
_LINE_BYTES = 300  # Of further lines that are longer on average, fewer are looked at.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
_FIXED_WIDTHS = "The columns have fixed widths, and blank cells are missing values."


def open_text(path: Path, content: Content, expected: Sequence[str], dialect: Dialect) -> Source:
    encoding = dialect.encoding or _encoding(_first_bytes(content, _HEAD_BYTES))

    def candidates(count: int) -> Iterator[DelimitedText]:
        lines = _first_lines(content, encoding, count)
        whole = "".join(lines)
        for plain in splittings(whole):
            for splitting, layout, above in _layouts(plain, lines, expected, dialect.missing):
                splitting = splitting.tightened(whole)
                if layout.shortest:
                    splitting = splitting.padded(layout.shortest, len(layout.shape))
                yield DelimitedText(content, encoding, splitting, layout, lines[:above])

    text = search(candidates)[0]
    layout, notes = text.layout, text.layout.notes
    if not layout.rank.named:
        _refuse_other_formats("".join(_first_lines(content, encoding, _LEAST_LINES)))
    if layout.fault:
        raise ValueError(layout.fault)
    if not dialect.encoding and not encoding.lower().startswith("utf"):
        notes.append(f"The file is read as {encoding}; if names look wrong, give its --encoding.")
    delimiter = text.splitting.delimiter
    return Source(path, dialect, layout.names, text.blocks, notes, delimiter, layout.header_row)


def _encoding(start: bytes) -> str:
    import chardet

    found = chardet.detect(start, include_encodings=_ENCODINGS, max_bytes=_HEAD_BYTES)["encoding"]
    return found if found and found != "ascii" else "utf-8"  # Later rows need not be ASCII.


def _first_bytes(content: Content, size: int) -> bytes:
    with pa.input_stream(content) as stream:
        return stream.read(size)


def _first_lines(content: Content, encoding: str, count: int) -> list[str]:
    """So many lines from the top, or fewer if they are long."""
    start = _first_bytes(content, _PREAMBLE_BYTES if count > MAX_PREAMBLE else _HEAD_BYTES)
    try:
        text = io.TextIOWrapper(io.BytesIO(start), encoding, "replace", newline="")
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known encoding.") from None
    lines = list(islice(text, _LEAST_LINES)) + text.readlines(count * _LINE_BYTES)
    return [_without_open_quote(line.removeprefix("\ufeff")) for line in lines[:count]]


def _without_open_quote(line: str) -> str:
    """A quote that a comment leaves open must not take in the header."""
    return line.replace('"', "'") if line.startswith("#") and line.count('"') % 2 == 1 else line


def _layouts(
    splitting: Splitting, lines: list[str], expected: Sequence[str], missing: Sequence[str]
) -> Iterator[tuple[Splitting, Layout, int]]:
    """The table under this splitting, and the number of lines above its data.

    If it has columns of fixed width, the splitting that allows for blank cells comes first.
    """
    rows, starts = splitting.split(lines)
    written = ["".join(lines[first:last]) for first, last in pairwise(starts)]
    preview = Preview(rows, written, expected, missing, splitting.delimiter)
    if not (layout := find_layout(preview)):
        return
    below = islice(preview.shaped(layout.start), FIRST_ROWS)
    data = (written[at] for at in below if shapes.resembles(preview.shapes[at], layout.shape))
    if by_place := with_blank_cells(splitting, data):
        filled, _ = by_place.split(lines)
        if filled == rows:  # Later rows may yet have blank cells.
            yield by_place, layout, layout.start
        else:
            found = find_layout(Preview(filled, written, expected, missing, " "))
            # A column that the header does not name is rather a stray word than mostly blank cells.
            if found and (all(found.names) or found.names == layout.names):
                yield by_place, replace(found, notes=[*found.notes, _FIXED_WIDTHS]), found.start
    yield splitting, layout, starts[layout.start]


def _refuse_other_formats(start: str) -> None:
    if "\0" in start.rstrip("\0"):
        raise ValueError("it is not a text table, or its --encoding must be given.")
    if re.match(r'\s*(<[?!a-z]|\[?\s*\{\s*")', start):
        raise ValueError("it holds JSON, XML or HTML, not rows and columns. Save it as CSV.")
