"""Why a run of rows cannot be read as it stands. Each check gives its complaint, or None."""

import re

from talweg.tables import shapes
from talweg.tables.headers import Header, header_shape
from talweg.tables.names import excerpt
from talweg.tables.preview import LONG, Preview, Run
from talweg.tables.shapes import VALUE, WORD, trimmed
from talweg.tables.units import is_units


def miscounted_header(preview: Preview, run: Run, top: int) -> str | None:
    """A row just above the data has an expected name, but too few names or too many."""
    if not run.has_values:
        return None
    for at in preview.texts_above(top):
        counts = [
            len(names)
            for names, split_as_data in preview.spellings(at)
            if preview.matches(names) and (split_as_data or run.width > 1)
        ]
        if counts and min(counts) != run.width:
            return (
                f"row {top + 1} has {run.width} cells where the header, row {at + 1}, has "
                f"{min(counts)}: {excerpt(preview.rows[top])}. Give each column one name, and put "
                "text that holds the separator in quotes; or call the columns c1, c2 and so on."
            )
    return None


def header_or_setting(preview: Preview, run: Run, header: Header) -> str | None:
    """The header may as well be a name and its value, as "Power,25" is."""
    value = header.names[-1]
    is_pair = run.shape == VALUE + VALUE and header_shape(preview, header.names) == WORD + VALUE
    if not is_pair or preview.matches([value]):
        return None
    return (
        f"row {header.row + 1} may be a setting, and no header: {excerpt(header.names)}. Call the "
        f"columns c1 and c2; or, if it is the header, ask for the column {value!r} by name too."
    )


def units_or_failure(preview: Preview, under_header: list[int]) -> str | None:
    """The only row between the header and the data has the same word in every cell.

    Types and the names of units are written in lower case, and a device's complaints are not.
    """
    if len(under_header) != 1:
        return None
    cells = list(map(trimmed, preview.rows[under_header[0]]))
    if len(cells) == 1 or len(set(cells)) > 1 or cells[0].islower() or is_units(cells):
        return None
    return (
        f"row {under_header[0] + 1} may be units or a failed reading: {excerpt(cells)}. Start it "
        f"with '#' if it describes the columns, or give --missing {cells[0]!r}."
    )


def second_table(preview: Preview, run: Run, data: list[int], heading: list[int]) -> str | None:
    """Another header of the same width has data under it."""
    for before, at, after in zip(data, data[1:], data[2:], strict=False):
        row, shape = preview.rows[at], preview.shapes[at]
        if (
            VALUE not in shape
            and shapes.clashes(shape, run.shape) > 1
            and (at > before + 1 or preview.matches(row))
            and shapes.agreements(preview.shapes[after], run.shape)
            and len(set(row)) == len(row)
            and row not in (preview.rows[known] for known in heading)
            and not preview.recurs(at, run)
        ):
            return (
                f"row {at + 1} seems to start another table: {excerpt(row)}. Give each table its "
                "own file, or start the row with '#' if it is a remark."
            )
    return None


def common_factor(preview: Preview, start: int) -> str | None:
    """A factor such as "1.0e+03 *" stands above the values."""
    for at in preview.texts_above(min(start + 1, len(preview.rows))):
        if re.fullmatch(r"[\d.]+e[-+]?\d+\s*\*", line := preview.lines[at].strip()):
            return (
                f"row {at + 1} is a factor for the values below it: {line!r}. "
                "Save the values in full, or delete the row to take them as they stand."
            )
    return None


def transposed(preview: Preview, run: Run) -> str | None:
    """The expected names stand in the first column, each before a long row of values."""
    rows = [at for at in preview.sample(run) if preview.matches(preview.rows[at][:1])]
    if not rows or run.width <= LONG or run.shape[0] != WORD or WORD in run.shape[1:]:
        return None
    return (
        f"{preview.rows[rows[0]][0]!r} names row {rows[0] + 1}, and not a column. Transpose the "
        "table, so that each row is one observation."
    )
