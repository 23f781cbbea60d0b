"""Where a table ends: the footnotes and the rows of statistics under its data."""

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
        regular = (row for block in reversed(self.blocks) for row in _backwards(*block))
        tail: list[Row] = []
        previous = self.layout.start
        for number, cells in merge(regular, reversed(self.strays), key=lambda row: -row[0]):
            if self._is_plain(cells) or len(tail) > MAX_PREAMBLE:
                previous = number
                break
            if not shapes.is_empty(cells):
                tail.append((number, cells))
        tail.reverse()
        summed = len({statistic_in(self._label(cells)) for _, cells in tail} - {""}) > 1
        for at, (number, cells) in enumerate(tail):
            if self._closes(number, cells, number > previous + 1, summed):
                self._refuse_totals(number)
                return [] if self._resumes(tail[at:]) else tail[at:]
            previous = number
        self._refuse_totals(np.inf)
        return []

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
            if (TOTAL if count == 1 else SUBTOTAL).fullmatch(trimmed(text)):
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

    def _holds_statistic(self, number: int) -> bool:
        """Whether the values of this row are the means, or the like, of those above it."""
        rows = np.concatenate([numbers for numbers, _ in self.blocks])
        wanted, lines = rows <= number, []
        for position in (at for at, letter in enumerate(self.layout.shape) if letter == VALUE):
            cells = pa.concat_arrays([columns[position] for _, columns in self.blocks])
            with suppress(ValueError):  # A column of dates, or one with a fault, shows nothing.
                column = Column("", "number")
                lines.append(column.convert(arrays.select(cells, wanted), rows[wanted]))
        return bool(summaries.held(lines, -1, -1))

    def _closes(self, number: int, cells: list[str], after_gap: bool, summed: bool) -> bool:
        """Whether a row after the last plain one is a footnote, and not data with a fault."""
        shape, usual, label = shapes.shape(cells), self.layout.shape, self._label(cells)
        if WORD not in shape:
            return len(usual) > 1 and shapes.is_rule(cells)
        if statistic_in(label) and (
            summed or after_gap or self._misplaced(cells) or self._holds_statistic(number)
        ):
            return True
        if shapes.is_lone(cells):
            misplaced = self._misplaced(cells) and (len(usual) > 1 or len(shape) > 1)
            leads = not usual[: shape.index(WORD)].strip(GAP)
            return bool(label and (misplaced or (leads and (after_gap or _PROSE.search(label)))))
        if VALUE not in usual:
            return after_gap and len(shape) != len(usual)
        if len(shape) != len(usual) or (after_gap and shapes.clashes(shape, usual)):
            return not shapes.resembles(shape, usual)
        return shapes.clashes(shape[:1], usual) > 0 and (
            VALUE not in shape or label.endswith((":", "="))
        )

    def _resumes(self, rows: list[Row]) -> bool:
        """Whether these rows hold more data of another width, with no header of its own."""
        headed, found = {len(self.layout.shape)}, 0
        for shape in (shapes.shape(cells) for _, cells in rows):
            if VALUE not in shape:
                headed.add(len(shape))
            like = shapes.resembles(shape, self.layout.shape) and shape.count(VALUE) > 1
            found += like and len(shape) not in headed
        return found > 2


def _backwards(numbers: np.ndarray, columns: list[pa.Array]) -> Iterator[Row]:
    for stop in range(len(numbers), 0, -16):
        part = slice(max(stop - 16, 0), stop)
        texts = (cells[part].to_pylist() for cells in columns)
        for number, *cells in reversed([*zip(numbers[part].tolist(), *texts, strict=True)]):
            yield number, [cell or "" for cell in cells]
