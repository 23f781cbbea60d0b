"""Where a table ends: the footnotes and the rows of statistics under its data."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from heapq import merge

import numpy as np
import pyarrow as pa

from talweg.tables import arrays, shapes
from talweg.tables.layout import MAX_PREAMBLE, Layout
from talweg.tables.names import excerpt
from talweg.tables.shapes import GAP, VALUE, WORD, trimmed
from talweg.tables.source import Block
from talweg.tables.summaries import STATISTIC, SUBTOTAL, SUMMARY, TOTAL

Row = tuple[int, list[str]]  # Its number in the file, and its cells.

_PROSE = re.compile(r"^[*†(\[©]|:|\.$|(\S+\s+){3}")


class Ending:
    """A table's last blocks, and the `strays` that have another number of cells.

    Words in the `literal` columns are data, even if they read like "Average".
    """

    def __init__(
        self, layout: Layout, blocks: Sequence[Block], strays: list[Row], literal: Collection[int]
    ) -> None:
        self.layout, self.blocks, self.strays, self.literal = layout, blocks, strays, literal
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
            tail.append((number, cells))
        tail.reverse()
        summed = sum(bool(STATISTIC.fullmatch(self._label(cells))) for _, cells in tail) > 1
        for at, (number, cells) in enumerate(tail):
            if self._closes(cells, number > previous + 1, summed):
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
        if position in self.literal and STATISTIC.fullmatch(text):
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
        if len(shape) != len(usual) or shapes.clashes(shape, usual) or shapes.is_empty(cells):
            return False
        if VALUE not in usual:
            return len(usual) == 1 or not shapes.is_lone(cells)
        label = self._label(cells)
        is_statistic = SUMMARY.fullmatch(label) or STATISTIC.fullmatch(label)
        return shapes.agreements(shape, usual) > 0 and not is_statistic

    def _closes(self, cells: list[str], after_gap: bool, summed: bool) -> bool:
        """Whether a row after the last plain one is a footnote, and not data with a fault."""
        shape, usual, label = shapes.shape(cells), self.layout.shape, self._label(cells)
        if WORD not in shape:
            return len(usual) > 1 and shapes.is_rule(cells)
        if SUMMARY.fullmatch(label) or (STATISTIC.fullmatch(label) and (summed or after_gap)):
            return True
        if shapes.is_lone(cells):
            misplaced = len(shape) != len(usual) or (
                len(usual) > 1 and shapes.clashes(shape, usual)
            )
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
