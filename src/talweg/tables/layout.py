"""Finding the table among a file's first rows.

The data is the long block of rows of like shape, and its header is the nearest row above that
names its columns. A block under the names that were asked for goes before any other.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

from talweg.tables import faults, headers, shapes
from talweg.tables.head import GLANCE, LONG, Head, Run
from talweg.tables.headers import Header
from talweg.tables.names import excerpt, span
from talweg.tables.shapes import GAP, VALUE, WORD

MAX_PREAMBLE = 10_000


class Rank(NamedTuple):
    """How surely a block is the table. Earlier fields count first."""

    named: bool  # Whether a row above it has an expected name,
    fitting: bool  # and one name for each of its columns.
    long: bool
    matches: int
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
    heading: list[list[str]]  # The header, if there is one, and the rows under it.
    fault: str | None  # Why it cannot be read.
    header_row: int | None  # Counted from 1.
    marks: tuple[str, ...] = ()  # What starts a comment.
    notes: list[str] = field(default_factory=list)


class _Reading(Protocol):
    layout: Layout


Reading = TypeVar("Reading", bound=_Reading)


def search(readings: Callable[[int], Iterable[Reading]]) -> list[Reading]:
    """The ways to read a file's first so many rows, best first, from as many as it takes."""
    for rows in (GLANCE, MAX_PREAMBLE + GLANCE):
        found = sorted(readings(rows), key=lambda one: one.layout.rank, reverse=True)
        if found and found[0].layout.rank.fitting and found[0].layout.open_ended:
            break
    if not found:
        raise ValueError(f"it holds no table in its first {MAX_PREAMBLE:,} rows.")
    return found


def find_layout(head: Head) -> Layout | None:
    layouts = (_layout(head, run) for run in head.runs())
    best = max(layouts, key=lambda layout: layout.rank, default=None)
    if best:
        best.marks = _marks(head, best)
        best.rank = best.rank._replace(even=not best.rank.named or _is_even(head, best))
    return best


def _is_even(head: Head, layout: Layout) -> bool:
    rest, width = head.shapes[layout.start :], len(layout.shape)
    widths = range(layout.shortest or width, width + 1)
    last = max((at for at, shape in enumerate(rest) if len(shape) in widths), default=0)
    if any(shape and len(shape) not in widths for shape in rest[:last]):
        return False
    if VALUE not in layout.shape and sum(map(bool, rest[last + 1 :])) > last + 1:
        return False  # A few rows of types and units, above longer data that is split otherwise.
    blank = head.delimiter in ("\t", " ")
    return not (blank and any(shapes.agreements(shape, layout.shape) for shape in rest[last + 1 :]))


def _layout(head: Head, run: Run) -> Layout:
    width, misfit = len(run.shape), None
    header = expected = headers.expected_header(head, run)
    if not expected:
        start = head.top(run)
        header = None if head.numbered else headers.any_header(head, run, start)
        misfit = faults.misfit(head, run, start)
    if header:
        start = headers.data_start(head, header.row, run)
    names = header.names if header else [f"c{at + 1}" for at in range(width)]
    heading = [header.row, *head.shaped(header.row + 1, start)] if header else []
    below = list(head.shaped(start))
    data = [at for at in below if len(head.shapes[at]) == width]
    named = bool(expected or misfit)
    rank = Rank(
        named=named and bool(data),
        fitting=bool(expected and data),
        long=len(data) >= LONG and (named or run.shape.count(VALUE) > 1),
        matches=head.matches(expected.names) if expected else 0,
        even=True,
        aligned=not (expected and names[0] and headers.overhangs(head, expected.row, run)),
        delimited=width > 1 and not (named and head.delimiter == " "),
        weight=run.weight,
        rows=run.rows,
    )
    omitted = max(shapes.filled(names) - width, 0)
    shape = _usual_shape([head.shapes[at] for at in data[:GLANCE]] or [run.shape]) + GAP * omitted
    shortest = min(shapes.filled(names), width)
    frayed = any(
        shapes.filled(head.rows[at]) <= shortest <= len(head.rows[at]) != width
        and shapes.resembles(head.shapes[at], run.shape)
        for at in below
    )
    padded = (names + [""] * width)[: len(shape)]
    fault = misfit or faults.second_table(head, run, data, heading) or faults.scaled(head, start)
    fault = fault or (faults.setting(head, run, expected) if expected else None)
    return Layout(
        names=padded,
        shape=shape,
        start=start,
        rank=rank,
        open_ended=2 * len(data) > len(head.rows) and data[-1] == below[-1],
        named_width=len(names),
        shortest=shortest if omitted or frayed else None,
        heading=[head.rows[at] for at in heading],
        header_row=header.row + 1 if header else None,
        fault=fault or (None if expected else faults.transposed(head, run)),
        notes=list(_notes(head, header and Header(header.row, padded), start, shape)),
    )


def _usual_shape(rows: list[str]) -> str:
    def letter(column: tuple[str, ...]) -> str:
        values, words = column.count(VALUE), column.count(WORD)
        return VALUE if values > words else WORD if words else GAP

    return "".join(map(letter, zip(*rows, strict=True)))


def _marks(head: Head, layout: Layout) -> tuple[str, ...]:
    """The usual marks of a comment and any that is used above; none if every row has one."""
    above = {line.lstrip()[:1] for line in head.lines[: layout.start]} - {layout.names[0][:1]}
    marks = (*shapes.MARKS, *sorted(above & set("%!;")))
    return marks if head.next_shape(layout.start - 1) or layout.shape[0] == VALUE else ()


def _notes(head: Head, header: Header | None, start: int, shape: str) -> Iterator[str]:
    """What is left out above the data, and beside it."""
    above = not all(map(shapes.is_empty, head.rows[: header.row if header else start]))
    if not header:
        yield f"There is no header, so the columns are named c1 to c{len(shape)}."
        if above:
            yield f"The data starts at row {start + 1}; the rows above it are left out."
        return
    if above:
        yield f"The header is row {header.row + 1}; the rows above it are left out."
    if units := list(head.shaped(header.row + 1, start)):
        yield (
            "Left out under the header, as units or the like: "
            f"{span(units[0] + 1, units[-1] + 1)} ({excerpt(head.rows[units[0]])})."
        )
    for position, name in enumerate(header.names):
        if not name.strip() and shape[position] != GAP:
            yield f"Column {position + 1} has no name and is left out."
