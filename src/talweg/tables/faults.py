"""Why a block of rows cannot be read as it stands. Each check gives its complaint, or None."""

import re

from talweg.tables import headers, shapes
from talweg.tables.head import LONG, Head, Run
from talweg.tables.names import excerpt
from talweg.tables.shapes import VALUE, WORD


def misfit(head: Head, run: Run, top: int) -> str | None:
    """The complaint, if a row just above has an expected name, but too few names or too many."""
    for at in headers.just_above(head, top) if run.weight else []:
        spellings = [
            names
            for names, split_alike in head.spellings(at)
            if head.matches(names) and (split_alike or len(run.shape) > 1)
        ]
        if spellings and len(names := min(spellings, key=len)) != len(run.shape):
            return (
                f"row {top + 1} has {len(run.shape)} cells where the header, row {at + 1}, has "
                f"{len(names)}: {excerpt(head.rows[top])}. Give each column one name, and put text "
                "that holds the separator in quotes; or call the columns c1, c2 and so on."
            )
    return None


def setting(head: Head, run: Run, header: headers.Header) -> str | None:
    """The complaint, if the header may as well be a name and its value, as "Power,25" is."""
    value = header.names[-1]
    pair = run.shape == 2 * VALUE and headers.header_shape(head, header.names) == WORD + VALUE
    if not pair or head.matches([value]):
        return None
    return (
        f"row {header.row + 1} may be a setting, and no header: {excerpt(header.names)}. Call the "
        f"columns c1 and c2; or, if it is the header, ask for the column {value!r} by name too."
    )


def second_table(head: Head, run: Run, data: list[int], heading: list[int]) -> str | None:
    """The complaint, if another header of the same width has data under it."""
    for before, at, after in zip(data, data[1:], data[2:], strict=False):
        row, shape = head.rows[at], head.shapes[at]
        if (
            VALUE not in shape
            and shapes.clashes(shape, run.shape) > 1
            and (at > before + 1 or head.matches(row))
            and shapes.agreements(head.shapes[after], run.shape)
            and len(set(row)) == len(row)
            and row not in (head.rows[known] for known in heading)
            and not headers.recurs(head, at, run)
        ):
            return (
                f"row {at + 1} seems to start another table: {excerpt(row)}. Give each table its "
                "own file, or start the row with '#' if it is a remark."
            )
    return None


def scaled(head: Head, start: int) -> str | None:
    """The complaint, if a common factor such as "1.0e+03 *" stands above the values."""
    for at in headers.just_above(head, min(start + 1, len(head.rows))):
        if re.fullmatch(r"\s*[\d.]+e[-+]?\d+\s*\*\s*", head.lines[at]):
            return (
                f"row {at + 1} is a factor for the values below it: {head.lines[at].strip()!r}. "
                "Save the values in full, or delete the row to take them as they stand."
            )
    return None


def transposed(head: Head, run: Run) -> str | None:
    """The complaint, if the expected names stand in the first column."""
    rows = [at for at in head.sample(run) if head.matches(head.rows[at][:1])]
    if not rows or len(run.shape) <= LONG or run.shape[0] != WORD or WORD in run.shape[1:]:
        return None
    return (
        f"{head.rows[rows[0]][0]!r} names row {rows[0] + 1}, and not a column. Transpose the "
        "table, so that each row is one observation."
    )
