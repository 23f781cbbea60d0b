"""Why a run of rows cannot be read as it stands. Each check yields its complaints."""

import re
from collections.abc import Iterator
from itertools import pairwise

from talweg.tables import shapes
from talweg.tables.headers import Header, header_shape
from talweg.tables.names import excerpt
from talweg.tables.preview import LONG, Preview, Run
from talweg.tables.shapes import GAP, VALUE, WORD, trimmed
from talweg.tables.units import is_observation, is_units

_RIVAL_SHARE = 0.1  # Beside a table, a block with a smaller share of its rows only annotates it.
_ONE_NAME = (
    "Give each column one name, and put text that holds the separator in quotes; or call the "
    "columns c1, c2 and so on."
)


def miscounted_header(preview: Preview, run: Run, top: int) -> Iterator[str]:
    """A row just above the data has an expected name, but too few names or too many."""
    for at in preview.texts_above(top) if run.has_values else ():
        counts = [
            len(names)
            for names, split_as_data in preview.spellings(at)
            if preview.matches(names) and (split_as_data or run.width > 1)
        ]
        if counts and min(counts) != run.width:
            yield (
                f"row {top + 1} has {run.width} cells where the header, row {at + 1}, has "
                f"{min(counts)}: {excerpt(preview.rows[top])}. {_ONE_NAME}"
            )


def title_or_header(preview: Preview, header: Header, under_header: list[int]) -> Iterator[str]:
    """A nearer row has the expected names too, so a title may have as many words by chance."""
    for at in under_header:
        cells = preview.rows[at]
        if len(cells) != len(header.names) and preview.matches(cells) >= preview.matches(
            header.names
        ):
            yield (
                f"row {at + 1} names the columns, but has {len(cells)} cells where the data has "
                f"{len(header.names)}: {excerpt(cells)}. {_ONE_NAME}"
            )


def header_or_setting(preview: Preview, run: Run, header: Header) -> Iterator[str]:
    """The header may as well be a name and its value, as "Power,25" is."""
    value = header.names[-1]
    is_pair = run.shape == VALUE + VALUE and header_shape(preview, header.names) == WORD + VALUE
    if is_pair and not preview.matches([value]):
        yield (
            f"row {header.row + 1} may be a setting, and no header: {excerpt(header.names)}. Call "
            f"the columns c1 and c2; or, if it is the header, ask for {value!r} by name too."
        )


def units_or_failure(preview: Preview, under_header: list[int]) -> Iterator[str]:
    """The only row between the header and the data has the same word in every cell.

    Types and the names of units are written in lower case, and a device's complaints are not.
    """
    cells = list(map(trimmed, preview.rows[under_header[0]])) if len(under_header) == 1 else []
    if len(cells) > 1 and len(set(cells)) == 1 and not (cells[0].islower() or is_units(cells)):
        yield (
            f"row {under_header[0] + 1} may be units or a failed reading: {excerpt(cells)}. Start "
            f"it with '#' if it describes the columns, or give --missing {cells[0]!r}."
        )


def second_table(preview: Preview, run: Run, data: list[int], heading: list[int]) -> Iterator[str]:
    """Another header of the same width has data under it."""
    for at, after in pairwise(data[1:]):
        row, shape = preview.rows[at], preview.shapes[at]
        if (
            VALUE not in shape
            and shapes.clashes(shape, run.shape) > 1
            and shapes.resembles(preview.shapes[after], run.shape)
            and len(set(row)) == len(row)
            and row not in (preview.rows[known] for known in heading)
            and not shapes.is_comment(row, shapes.RARER_MARKS)
            and not (is_observation(preview, at, run) or preview.recurs(at, run))
        ):
            yield another_table(at + 1, row)


def another_table(number: int, cells: list[str]) -> str:
    return (
        f"row {number} seems to start another table: {excerpt(cells)}. Give each table its own "
        "file, or start the row with '#' if it is a remark."
    )


def unclear_extent(preview: Preview, run: Run, top: int) -> Iterator[str]:
    """With no header to show which rows are meant, others may be, or the first may not."""
    for other in preview.runs:
        narrower, wider = sorted([run.shape, other.shape], key=len)
        is_apart = other.last < top or len(wider.rstrip(GAP)) > len(narrower)
        is_long = other.rows >= max(LONG, _RIVAL_SHARE * run.rows)
        if is_apart and is_long and other.shape.count(VALUE) > 1:
            yield (
                f"tables start at row {top + 1} and at row {other.first + 1}, and no header shows "
                "which is meant. Give each its own file, or name the columns of one in a header."
            )
    if preview.stands_alone(top, run) and VALUE in preview.shapes[top]:
        yield (
            f"row {top + 1} may be a title or an observation: {excerpt(preview.rows[top])}. "
            "Start it with '#', or write NA in its empty cells."
        )


def common_factor(preview: Preview, start: int) -> Iterator[str]:
    """A factor such as "1.0e+03 *" stands above the values."""
    for at in preview.texts_above(min(start + 1, len(preview.rows))):
        if re.fullmatch(r"[\d.]+e[-+]?\d+\s*\*", line := preview.lines[at].strip()):
            yield (
                f"row {at + 1} is a factor for the values below it: {line!r}. "
                "Save the values in full, or delete the row to take them as they stand."
            )


def transposed(preview: Preview, run: Run) -> Iterator[str]:
    """The expected names stand in the first column, each before a long row of values."""
    rows = [at for at in preview.sample(run) if preview.matches(preview.rows[at][:1])]
    if rows and run.width > LONG and run.shape[0] == WORD and WORD not in run.shape[1:]:
        yield (
            f"{preview.rows[rows[0]][0]!r} names row {rows[0] + 1}, and not a column. Transpose "
            "the table, so that each row is one observation."
        )
