"""Telling a table's rows from what stands between and after them, block by block.

A row's number is its place in the file, counted from 1, and stays with it for the messages.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.tables import arrays, shapes
from talweg.tables.comments import marked_rows
from talweg.tables.ending import Ending, Row
from talweg.tables.faults import another_table
from talweg.tables.layout import MAX_PREAMBLE, Layout
from talweg.tables.names import excerpt, span
from talweg.tables.shapes import VALUE, trimmed
from talweg.tables.source import Block, Request


class Body:
    """Passes on the rows of data, and leaves out comments, repeated headers and footnotes.

    The reader gives `irregular` each row that has another number of cells than the table.
    If not all empty rows are rows of the table, `empty_rows` gives the numbers of those that are.
    """

    def __init__(
        self,
        layout: Layout,
        request: Request,
        advice: str = "",
        empty_rows: Callable[[], list[int]] | None = None,
    ) -> None:
        self.layout, self.request, self.advice = layout, request, advice
        self._empty_rows = empty_rows
        self._strays: list[Row] = []
        self._skipped: dict[str, tuple[int, int]] = {}  # By kind of row: the first, and how many.
        # Among words alone, a row that reads like the header may be data.
        self._heading = [list(map(trimmed, row)) for row in layout.heading if VALUE in layout.shape]
        self._mark_note = self._trailer_note = ""
        self._first = self._last = self._count = 0  # Of the rows that were passed on.
        self._first_empty = np.inf

    def irregular(self, number: int, cells: list[str]) -> None:
        if shapes.is_empty(cells):
            self._first_empty = min(self._first_empty, number)
        elif self._skips_heading(number, cells):
            return
        elif shapes.is_comment(cells, self.layout.marks or shapes.MARKS):
            self._skip("comment row", number)
        elif not shapes.is_rule(cells) and len(self._strays) < MAX_PREAMBLE:
            self._strays.append((number, cells))

    def blocks(self, batches: Iterable[Block]) -> Iterator[Block]:
        """The data among batches of text. Two are held back, as the table may end in either."""
        held: deque[Block] = deque()
        for batch in batches:
            numbers, columns = self._sifted(*batch)
            if len(numbers):
                held.append((numbers, columns))
            if len(held) > 2:
                yield self._passed(*held.popleft())
        end = np.inf
        if trailer := Ending(self.layout, held, self._strays, self.request).trailer():
            end, cells = trailer[0]
            rows = span(trailer[0][0], trailer[-1][0])
            self._trailer_note = f"Left out after the table: {rows} ({excerpt(cells)})."
        for numbers, columns in held:
            if count := int(np.searchsorted(numbers, end)):
                yield self._passed(numbers[:count], [cells[:count] for cells in columns])
        self._refuse_strays(end)

    @property
    def notes(self) -> list[str]:
        notes = [
            f"{count:,} {kind}(s) are left out, from row {first}."
            for kind, (first, count) in self._skipped.items()
        ]
        empty = self._last - self._first + 1 - self._count
        if self._count and empty and not notes:
            notes.append(f"{empty:,} empty row(s) between the others are skipped.")
        return [*notes, *filter(None, [self._mark_note, self._trailer_note])]

    def _skip(self, kind: str, number: int, rows: int = 1) -> None:
        first, count = self._skipped.get(kind, (number, 0))
        self._skipped[kind] = min(first, number), count + rows

    def _skips_heading(self, number: int, cells: list[str]) -> bool:
        if repeated := list(map(trimmed, cells)) in self._heading:
            self._skip("repeated header row", number)
        return repeated

    def _sifted(self, numbers: np.ndarray, columns: list[pa.Array]) -> Block:
        """Without empty rows, repeated headers and comments."""
        keep = _filled(columns)
        if self.request.every_row and not keep.all():
            keep |= np.isin(numbers, self._empty_rows()) if self._empty_rows else True
        if not keep.all():
            self._first_empty = min(self._first_empty, numbers[keep.argmin()])
        keep &= ~self._headings(numbers, columns)
        marked, comments = (keep & rows for rows in marked_rows(self.layout, columns))
        if comments.any():
            self._skip("comment row", int(numbers[comments.argmax()]), int(comments.sum()))
            keep &= ~comments
        if (named := marked & keep).any() and not self._mark_note:
            at = int(named.argmax())
            self._mark_note = (
                f"Row {numbers[at]} is data, with the name {excerpt([columns[0][at].as_py()])}. "
                "To leave out such a row, start it with '# '."
            )
        if keep.all():
            return numbers, columns
        return numbers[keep], [arrays.select(cells, keep) for cells in columns]

    def _headings(self, numbers: np.ndarray, columns: list[pa.Array]) -> np.ndarray:
        """Which rows repeat the heading. Only rows with its first text are looked at."""
        suspects = np.zeros(len(numbers), bool)
        for row in self._heading:
            for cells, text in zip(columns, row, strict=False):
                if text:
                    suspects |= arrays.holds(cells, text)
                    break
        if not suspects.any():
            return suspects
        picked = [arrays.select(cells, suspects).to_pylist() for cells in columns]
        for at, *cells in zip(np.flatnonzero(suspects), *picked, strict=True):
            suspects[at] = self._skips_heading(int(numbers[at]), [cell or "" for cell in cells])
        return suspects

    def _passed(self, numbers: np.ndarray, columns: list[pa.Array]) -> Block:
        self._refuse_strays(numbers[-1], resumed=True)
        self._first, self._last = self._first or numbers[0], numbers[-1]
        self._count += len(numbers)
        # An empty row straight after the first is rather double spacing.
        if not self.layout.heading and self._first + 1 < self._first_empty < self._last:
            raise ValueError(
                f"row {self._first_empty} is empty, so another table may start below it. Give "
                "each its own file; or, if they are one, name its columns in a header."
            )
        return numbers, columns

    def _refuse_strays(self, before: float, resumed: bool = False) -> None:
        """Refuse an irregular row above the trailer. If `resumed`, there is data below it."""
        if not self._strays or self._strays[0][0] >= before:
            return
        (number, cells), usual = self._strays[0], self.layout.shape
        shape = shapes.shape(cells)
        if resumed and VALUE in usual and VALUE not in shape:
            raise ValueError(another_table(number, cells))
        may_be_remark = resumed and not shapes.resembles(shape, usual)
        raise ValueError(
            f"row {number} has {len(cells)} cells where the "
            f"{'header' if self.layout.heading else 'table'} has {self.layout.named_width}: "
            f"{excerpt(cells)}. Correct or delete the row{self.advice}."
            + (" If it is a remark, start it with '#'." if may_be_remark else "")
        )


def _filled(columns: list[pa.Array]) -> np.ndarray:
    """Which rows are not empty. In a table of one column, an empty row is a missing value."""
    filled = np.full(len(columns[0]), len(columns) == 1)
    for cells in columns:
        if filled.all():
            break
        filled |= arrays.flags(cells.is_valid()) & ~arrays.flags(pc.ascii_is_space(cells))
    return filled
