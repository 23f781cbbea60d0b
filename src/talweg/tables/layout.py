"""Finding the table among a file's first rows.

The data is the long run of rows of like shape, and its header is the nearest row above that names
its columns. So each run (`preview`) is given its header (`headers`) and the rows that describe its
columns (`units`), under each way to split the lines or on each sheet, and the highest `Rank` wins.
If the winner has one of the `faults`, the file is refused, and no lesser candidate is read.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from talweg.tables import faults, shapes
from talweg.tables.headers import Header, any_header, expected_header
from talweg.tables.names import excerpt, span
from talweg.tables.preview import FIRST_ROWS, LONG, Preview, Run
from talweg.tables.row_names import is_indented
from talweg.tables.shapes import GAP, VALUE, WORD, filled
from talweg.tables.units import data_start

MAX_PREAMBLE = 10_000


class Rank(NamedTuple):
    """How surely a run is the table. Earlier fields count first."""

    named: bool  # Whether a row above it has an expected name,
    fitting: bool  # and one name for each of its columns.
    long: bool
    matches: int  # How many of the expected names it has.
    even: bool  # Whether its rows split into equally many cells. If not, another way may suit.
    aligned: bool  # False if the first name stands to the right of the column that it would name.
    delimited: bool  # Spaces also occur inside cells, so they are the weaker evidence.
    weight: float
    rows: int


@dataclass
class Layout:
    """Where a table's data starts, and what its rows look like."""

    names: list[str]  # One for each cell of a row; empty for a column without a name.
    shape: str
    start: int  # How many rows stand above the data.
    rank: Rank
    open_ended: bool  # Whether the table goes on to the last row that was looked at.
    named_width: int  # Cells beyond this must be empty.
    shortest: int | None  # The fewest cells in a row, if rows differ by empty cells at their end.
    heading: list[list[str]]  # The header, if any, and the rows of words around it.
    fault: str | None  # Why it cannot be read.
    header_row: int | None  # Counted from 1.
    notes: list[str]
    marks: tuple[str, ...] = ()  # What starts a comment.


class _HasLayout(Protocol):
    layout: Layout


Candidate = TypeVar("Candidate", bound=_HasLayout)


def search(candidates: Callable[[int], Iterable[Candidate]]) -> list[Candidate]:
    """The candidates that a file's first so many rows give, best first.

    A few rows settle it if the expected names stand above data that fills them.
    """
    for rows in (FIRST_ROWS, MAX_PREAMBLE + FIRST_ROWS):
        found = sorted(candidates(rows), key=lambda one: one.layout.rank, reverse=True)
        if found and found[0].layout.rank.fitting and found[0].layout.open_ended:
            break
    if not found:
        raise ValueError(f"it holds no table in its first {MAX_PREAMBLE:,} rows.")
    return found


def find_layout(preview: Preview) -> Layout | None:
    """That of the best run. Whether it is `even` counts only against other previews."""
    layouts = (_layout(preview, run) for run in preview.runs)
    best = max(layouts, key=lambda layout: layout.rank, default=None)
    if best:
        best.marks = _comment_marks(preview, best)
        best.rank = best.rank._replace(even=not best.rank.named or _is_even(preview, best))
    return best


def _layout(preview: Preview, run: Run) -> Layout:
    """The table, if this run is part of its data."""
    header = expected = expected_header(preview, run)
    miscounted = []
    if not expected:
        start = preview.top(run)
        header = None if preview.by_number else any_header(preview, run, start)
        miscounted = list(faults.miscounted_header(preview, run, start))
    names, heading, titles = [f"c{at + 1}" for at in range(run.width)], [], []
    if header:
        start = data_start(preview, header.row, run)
        names, heading = header.names, [header.row, *preview.shaped(header.row + 1, start)]
        titles = [at for at in preview.texts_above(header.row) if set(preview.shapes[at]) == {WORD}]
    below = list(preview.shaped(start))
    data = [at for at in below if len(preview.shapes[at]) == run.width]
    usual = _usual_shape([preview.shapes[at] for at in data[:FIRST_ROWS]] or [run.shape])
    shape = usual.ljust(filled(names), GAP)  # The header may name last columns that rows omit.
    padded = (names + [""] * run.width)[: len(shape)]
    shortest = min(filled(names), run.width)
    is_ragged = len(shape) > run.width or any(
        _is_ragged(preview, at, run, shortest) for at in below
    )

    def complaints() -> Iterator[str]:
        yield from miscounted
        yield from faults.second_table(preview, run, data, heading)
        yield from faults.common_factor(preview, start)
        if expected:
            yield from faults.title_or_header(preview, expected, heading[1:])
            yield from faults.header_or_setting(preview, run, expected)
            yield from faults.units_or_failure(preview, heading[1:])
        else:
            yield from faults.transposed(preview, run)
        if not header:
            yield from faults.unclear_extent(preview, run, start)

    return Layout(
        names=padded,
        shape=shape,
        start=start,
        rank=_rank(preview, run, expected, bool(expected or miscounted), len(data)),
        open_ended=2 * len(data) > len(preview.rows) and data[-1] == below[-1],
        named_width=len(names),
        shortest=shortest if is_ragged else None,
        heading=[preview.rows[at] for at in heading + titles],
        header_row=header.row + 1 if header else None,
        fault=next(complaints(), None),
        notes=list(_notes(preview, heading, start, padded, shape)),
    )


def _rank(preview: Preview, run: Run, expected: Header | None, is_named: bool, rows: int) -> Rank:
    return Rank(
        named=is_named and rows > 0,
        fitting=expected is not None and rows > 0,
        long=rows >= LONG and (is_named or run.shape.count(VALUE) > 1),
        matches=preview.matches(expected.names) if expected else 0,
        even=True,
        aligned=not (expected and expected.names[0] and is_indented(preview, expected.row, run)),
        delimited=run.width > 1 and not (is_named and preview.delimiter == " "),
        weight=run.weight,
        rows=run.rows,
    )


def _usual_shape(rows: list[str]) -> str:
    def letter(column: tuple[str, ...]) -> str:
        if column.count(VALUE) > column.count(WORD):
            return VALUE
        return WORD if WORD in column else GAP

    return "".join(map(letter, zip(*rows, strict=True)))


def _is_ragged(preview: Preview, at: int, run: Run, shortest: int) -> bool:
    """Whether a row of data differs from the run's width only by empty cells at its end."""
    cells = preview.rows[at]
    if len(cells) == run.width or not filled(cells) <= shortest <= len(cells):
        return False
    return shapes.resembles(preview.shapes[at], run.shape)


def _is_even(preview: Preview, layout: Layout) -> bool:
    """Whether all rows have the table's width, but for a trailer that is no data."""
    rows = [shape for shape in preview.shapes[layout.start :] if shape]
    widths = range(layout.shortest or len(layout.shape), len(layout.shape) + 1)
    end = 1 + max((at for at, shape in enumerate(rows) if len(shape) in widths), default=-1)
    table, trailer = rows[:end], rows[end:]
    if any(len(shape) not in widths for shape in table):
        return False
    if VALUE not in layout.shape and len(trailer) > max(len(table), 1):
        return False  # A few rows of types and units, above longer data that is split otherwise.
    if preview.delimiter in ("\t", " "):
        return not any(shapes.agreements(shape, layout.shape) for shape in trailer)
    return True


def _comment_marks(preview: Preview, layout: Layout) -> tuple[str, ...]:
    """The usual marks and any that is used above the data; none if every row starts with one."""
    if layout.shape[0] != VALUE and not preview.first_shape(preview.shaped(layout.start)):
        return ()
    above = {line.lstrip()[:1] for line in preview.lines[: layout.start]} - {layout.names[0][:1]}
    return (*shapes.MARKS, *(mark for mark in shapes.RARER_MARKS if mark in above))


def _notes(
    preview: Preview, heading: list[int], start: int, names: list[str], shape: str
) -> Iterator[str]:
    """What is left out above the data, and beside it."""
    has_preamble = not all(map(shapes.is_empty, preview.rows[: heading[0] if heading else start]))
    if not heading:
        yield f"There is no header, so the columns are named c1 to c{len(shape)}."
        if has_preamble:
            yield f"The data starts at row {start + 1}; the rows above it are left out."
        return
    header, *units = heading
    if has_preamble:
        yield f"The header is row {header + 1}; the rows above it are left out."
    if units:
        yield (
            "Left out under the header, as units or the like: "
            f"{span(units[0] + 1, units[-1] + 1)} ({excerpt(preview.rows[units[0]])})."
        )
    for position, name in enumerate(names):
        if not name.strip() and shape[position] != GAP:
            yield f"Column {position + 1} has no name and is left out."
