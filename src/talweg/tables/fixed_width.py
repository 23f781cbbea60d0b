"""Columns of fixed width, in which a blank cell shows only by the places of the others."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from talweg.tables import shapes
from talweg.tables.splitting import Splitting

_NOT_BY_PLACE = re.compile(r'[\t"|#]')  # In a line with one of these, places show nothing.


def with_blank_cells(splitting: Splitting, lines: Iterable[str]) -> Splitting | None:
    """The splitting that also finds blank cells, if these lines of data are padded to columns.

    A column is a stretch between places that are blank in every line. A line has blank cells if
    each of its texts stands in a column of its own, and they are fewer than the columns.
    """
    cell, rewrite = splitting.cell, splitting.rewrite
    lines = [line for line in lines if not _NOT_BY_PLACE.search(line)]
    if not (cell and rewrite and any("  " in line.rstrip() for line in lines)):
        return None
    is_used = np.zeros(max(map(len, lines)) + 1, bool)
    for line in lines:
        for text in cell.finditer(line):
            is_used[text.start() : text.end()] = True
    edges = np.flatnonzero(np.diff(is_used, prepend=False)).tolist()
    starts, ends = edges[::2], edges[1::2]

    def fill(line: str) -> str:
        plain = rewrite(line)
        has_all = plain.count(" ") >= len(starts) - 1 and '"' not in plain
        # A last line without its end may have been cut short.
        if has_all or _NOT_BY_PLACE.search(line) or not line.endswith(("\n", "\r")):
            return plain
        cells: dict[int, str] = {}
        for text in cell.finditer(line):
            column = bisect_right(ends, text.start())
            if column in cells or bisect_left(starts, text.end()) != column + 1:
                return plain
            cells[column] = text[0]
        if len(cells) < 2 or shapes.VALUE not in shapes.shape([*cells.values()]):
            return plain
        return " ".join(rewrite(cells.get(column, "")) for column in range(len(starts)))

    return replace(splitting, rewrite=fill)
