"""Opening a table by its file name, or from a pipe. Parquet needs no more than is here."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from talweg.tables.sheets import open_workbook
from talweg.tables.source import Block, Content, Dialect, Request, Source, naming
from talweg.tables.spool import spooled
from talweg.tables.text import open_text

_BLOCK_CELLS = 1 << 20


def open_source(path: Path, expected: Sequence[str], dialect: Dialect) -> Source:
    """Open a table. The `expected` column names, the surest first, help to find its header."""
    content = _content(path)
    opener = _OPENERS.get(path.suffix.lower(), open_text)
    with naming(path):
        if dialect.sheet is not None and opener is not open_workbook:
            raise ValueError("--sheet is for spreadsheets, and this is none.")
        return opener(path, content, list(expected), dialect)


def _content(path: Path) -> Content:
    """The file itself, or a copy of what a pipe gives, which could be read only once."""
    content: Content = path
    is_stdin = str(path) == "-"
    if is_stdin or path.is_fifo():
        with nullcontext(sys.stdin.buffer) if is_stdin else path.open("rb") as pipe:
            content = pa.py_buffer(spooled(iter(partial(pipe.read, 1 << 20), b"")))
    elif path.exists() and not path.is_file():
        raise ValueError(f"{path} is neither a regular file nor a pipe.")
    if (content.stat().st_size if isinstance(content, Path) else content.size) == 0:
        raise ValueError(f"{'Standard input' if is_stdin else path} is empty.")
    return content


def _open_parquet(
    path: Path, content: Content, expected: Sequence[str], dialect: Dialect
) -> Source:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(content, buffer_size=1 << 16, pre_buffer=False)
    stored = file.schema_arrow.names

    def blocks(request: Request) -> Iterator[Block]:
        wanted, row = [stored[position] for position in request.positions], 0
        for batch in file.iter_batches(max(1024, _BLOCK_CELLS // len(wanted)), columns=wanted):
            yield np.arange(row + 1, row + 1 + len(batch)), [batch.column(name) for name in wanted]
            row += len(batch)

    # pandas stores a frame's index as a column.
    names = ["" if name.startswith("__index_level_") else name for name in stored]
    return Source(path, dialect, names, blocks)


_OPENERS = {
    **dict.fromkeys((".parquet", ".pq"), _open_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), open_workbook),
}
