"""Where a table ends: the footnotes and the labelled rows of statistics under its data.

The search goes up from the last row to one that is plainly data. Below that, the first row that is
plainly none starts the trailer. The rows between are data with a fault, and are refused as such.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from heapq import merge

import numpy as np
import pyarrow as pa

from talweg.tables import arrays, shapes, summaries
from talweg.tables.columns import Column
from talweg.tables.layout import MAX_PREAMBLE, Layout
from talweg.tables.names import excerpt
from talweg.tables.preview import LONG
from talweg.tables.shapes import GAP, VALUE, WORD, trimmed
from talweg.tables.source import Block, Request
from talweg.tables.summaries import SUBTOTAL, TOTAL, statistic_in

Row = tuple[int, list[str]]  # Its number in the file, and its cells.

_PROSE = re.compile(r"^[*†(\[©]|:|\.$|(\S+\s+){3}")


class Ending:
    """A table's last blocks, and the `strays` that have another number of cells."""

    def __init__(
        self, layout: Layout, blocks: Sequence[Block], strays: list[Row], request: Request
    ) -> None:
        self.layout, self.blocks, self.strays = layout, blocks, strays
        self.every_row = request.every_row
        self.literal = range(len(layout.shape)) if request.every_row else request.literal
        self.words = cache(self._words)

    def trailer(self) -> list[Row]:
        """The rows that come after the table."""
        previous, tail = self._tail()
        statistics = {statistic_in(self._label(cells)) for _, cells in tail} - {""}
        for at, (number, cells) in enumerate(tail):
            after_gap = number > previous + 1
            is_set_apart = after_gap or len(statistics) > 1
            if self._is_statistic(number, cells, is_set_apart) or self._is_note(cells, after_gap):
                self._refuse_totals(number)
                return [] if self._resumes(tail[at:]) else tail[at:]
            previous = number
        self._refuse_totals(np.inf)
        return []

    def _tail(self) -> tuple[int, list[Row]]:
        """The number of the last row that is plainly data, and the rows below it."""
        regular = (row for block in reversed(self.blocks) for row in _backwards(*block))
        tail: list[Row] = []
        for number, cells in merge(regular, reversed(self.strays), key=lambda row: -row[0]):
            if self._is_plain(cells) or len(tail) > MAX_PREAMBLE:
                return number, tail[::-1]
            if not shapes.is_empty(cells):
                tail.append((number, cells))
        return self.layout.start, tail[::-1]

    def _words(self, position: int) -> Counter[str]:
        """How often each text occurs in a column."""
        counts: Counter[str] = Counter()
        for _, columns in self.blocks:
            texts, which = arrays.distinct(columns[position])
            counts.update(dict(zip(texts, np.bincount(which).tolist(), strict=True)))
        return counts

    def _label(self, cells: list[str]) -> str:
        """The row's first word, unless it is a category like any other."""
        position = shapes.shape(cells).find(WORD)
        if position < 0:
            return ""
        text = trimmed(cells[position])
        if position in self.literal and statistic_in(text) and not self._misplaced(cells):
            return ""
        regular = len(cells) == len(self.layout.shape)
        return "" if regular and self.words(position)[cells[position]] > 1 else text

    def _refuse_totals(self, end: float) -> None:
        """Refuse a row of totals that has data below it."""
        position = self.layout.shape.find(WORD)
        if position < 0 or position in self.literal or VALUE not in self.layout.shape:
            return
        for text, count in self.words(position).items():
            if not (TOTAL if count == 1 else SUBTOTAL).fullmatch(trimmed(text)):
                continue
            for numbers, columns in self.blocks:
                cells = columns[position].to_pylist()
                if text in cells and (number := numbers[cells.index(text)]) < end:
                    raise ValueError(
                        f"row {number} looks like a totals row, which is no observation: "
                        f"{excerpt([text])}. Delete it, and any other rows of statistics; or "
                        "name its column in --categorical if it is a category."
                    )

    def _is_plain(self, cells: list[str]) -> bool:
        """Whether the row is beyond doubt one of the table's."""
        shape, usual = shapes.shape(cells), self.layout.shape
        if self._misplaced(cells) or shapes.is_empty(cells):
            return False
        if self.every_row:
            return True
        if VALUE not in usual:
            return len(usual) == 1 or not shapes.is_lone(cells)
        return shapes.agreements(shape, usual) > 0 and not statistic_in(self._label(cells))

    def _misplaced(self, cells: list[str]) -> bool:
        """Whether the row has another width than the table, or a word in a column of values."""
        shape, usual = shapes.shape(cells), self.layout.shape
        return len(shape) != len(usual) or shapes.clashes(shape, usual) > 0

    def _is_statistic(self, number: int, cells: list[str], is_set_apart: bool) -> bool:
        """A label such as "Average" may be a name or a grade, so it takes a second sign."""
        if not statistic_in(self._label(cells)):
            return False
        return is_set_apart or self._misplaced(cells) or self._holds_statistic(number)

    def _holds_statistic(self, number: int) -> bool:
        """Whether the values of this row are the means, or the like, of those above it."""
        rows = np.concatenate([numbers for numbers, _ in self.blocks])
        wanted, values = rows <= number, []
        for position in (at for at, letter in enumerate(self.layout.shape) if letter == VALUE):
            cells = pa.concat_arrays([columns[position] for _, columns in self.blocks])
            with suppress(ValueError):  # A column of dates, or one with a fault, shows nothing.
                column = Column("", "number")
                values.append(column.convert(arrays.select(cells, wanted), rows[wanted]))
        return bool(summaries.held(values, row=-1, end=-1))

    def _is_note(self, cells: list[str], after_gap: bool) -> bool:
        """Whether a row after the last plain one is a footnote, and not data with a fault."""
        shape, usual, label = shapes.shape(cells), self.layout.shape, self._label(cells)
        if WORD not in shape:
            return len(usual) > 1 and shapes.is_rule(cells)
        if shapes.is_lone(cells):
            if not label:
                return False
            if self._misplaced(cells) and max(len(shape), len(usual)) > 1:
                return True
            comes_first = set(usual[: shape.index(WORD)]) <= {GAP}
            return comes_first and (after_gap or _PROSE.search(label) is not None)
        if VALUE not in usual:
            return after_gap and len(shape) != len(usual)
        if len(shape) != len(usual) or (after_gap and shapes.clashes(shape, usual)):
            return not shapes.resembles(shape, usual)
        starts_with_word = shapes.clashes(shape[:1], usual) > 0
        return starts_with_word and (VALUE not in shape or label.endswith((":", "=")))

    def _resumes(self, rows: list[Row]) -> bool:
        """Whether these rows hold more data of another width, with no header of its own."""
        headed, found = {len(self.layout.shape)}, 0
        for shape in (shapes.shape(cells) for _, cells in rows):
            if VALUE not in shape:
                headed.add(len(shape))
            is_alike = shapes.resembles(shape, self.layout.shape) and shape.count(VALUE) > 1
            if is_alike and len(shape) not in headed:
                found += 1
        return found >= LONG


def _backwards(numbers: np.ndarray, columns: list[pa.Array]) -> Iterator[Row]:
    """A block's rows from the last. Few are needed, so they leave Arrow 16 at a time."""
    for stop in range(len(numbers), 0, -16):
        part = slice(max(stop - 16, 0), stop)
        texts = (cells[part].to_pylist() for cells in columns)
        for number, *cells in reversed([*zip(numbers[part].tolist(), *texts, strict=True)]):
            yield number, [cell or "" for cell in cells]
