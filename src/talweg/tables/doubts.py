"""Signs that some of a table's rows or columns are not data to learn from."""

import re
from collections.abc import Collection

import numpy as np

from talweg.tables.columns import Column
from talweg.tables.names import label_key
from talweg.tables.summaries import TOTAL
from talweg.tables.table import Table

_TOTALS_ROW = "looks like part of a totals row, which is no observation. Delete the row."
_CLOSING_ROWS = 6
_COUNTER = re.compile(
    r"(?i:\W*(id|idx|index|no|nr|num|number|row|row ?names?|line|obs|observation|record|case|entry"
    r"|order|seq|serial|pt|point|sample|subject|participant|patient|respondent|unnamed: ?\d+)?\W*"
    r"|.*[\W_](id|idx|index|no|nr|#)\.?|(row|record|obs|sample|serial)[ _]?num(ber)?|\.\.\.1)"
    r"|.*[a-z]I[dD]"
)
# As Python writes -999, 99.99, -999.25, and the least integers of 16 bits.
_CODE = re.compile(r"-?9{2,}\.(0|9+|25)|-9\.9+|-3276[78]\.0")
_OVERFLOW = 1e20  # Meters and file formats fill gaps with such numbers, as in 9.9e37.


def refuse_doubts(table: Table, trusted: Collection[str], needed: Collection[str] = ()) -> None:
    """Raise for what is probably no data.

    Columns named in `trusted` are taken as they are, and those in `needed` may be unique names.
    """
    for column in table.columns:
        if column.kind == "category" and column.name not in trusted:
            if column.name not in needed:
                _check_unique(column)
            _check_labels(column)
    _check_last_row(table)
    _check_means(table)
    refuse_codes(table)


def is_counter(table: Table, at: int) -> bool:
    """Whether a column is named like an index, and rises by one from each row to the next."""
    column, last = table.columns[at], None
    if column.kind != "number" or not _COUNTER.fullmatch(column.name):
        return False
    for block in table.blocks:
        if (np.diff(block[at], prepend=block[at, 0] - 1 if last is None else last) != 1).any():
            return False
        last = block[at, -1]
    return True


def refuse_codes(table: Table) -> None:
    """Raise for a number such as -999, far from the rest, unless `--missing` was given."""
    for at, column in enumerate(table.columns):
        for code in column.extremes if column.kind == "number" and not column.missing else ():
            huge = abs(code) >= _OVERFLOW
            if not (huge or _CODE.fullmatch(str(code))):
                continue
            rows = np.concatenate([block[-1, block[at] == code] for block in table.blocks])
            reach = 1e-10 if huge else 0.5
            near = sum(int((block[at] / code > reach).sum()) for block in table.blocks)
            # A lone 999 may as well be a price, or an outlier.
            if near == len(rows) <= table.rows - 5 and (code < 0 or huge or len(rows) > 1):
                text = str(code).removesuffix(".0")
                column.refuse(
                    int(rows[0]),
                    text,
                    f"looks like a code for a missing value. Give --missing {text}, or "
                    "--missing none if it is a number like the others.",
                )


def _check_unique(column: Column) -> None:
    cells = column.counts.total()
    if cells >= 5 and len(column.labels) > 0.9 * cells:
        column.refuse(
            column.first_rows[0],
            next(iter(column.labels)),
            f"is one of {len(column.labels):,} different texts in {cells:,} rows: unique names, "
            f"which predict nothing. Leave the column out with --exclude {column.name!r}.",
        )


def _check_labels(column: Column) -> None:
    spellings: dict[str, str] = {}
    for text, count in column.counts.most_common():
        row = column.first_rows[column.labels[text]]
        if count == 1 and TOTAL.fullmatch(text):
            column.refuse(row, text, _TOTALS_ROW)
        if (usual := spellings.setdefault(label_key(text), text)) != text:
            column.refuse(
                row,
                text,
                f"may be a slip for {usual!r}. Spell them alike, or keep them apart by naming the "
                "column in --categorical.",
            )


def _check_last_row(table: Table) -> None:
    numeric = [at for at, column in enumerate(table.columns) if column.kind == "number"]
    if table.rows < 6 or not numeric:
        return
    last = table.blocks.last[:, -1]
    filled = [at for at in numeric if not np.isnan(last[at])]
    # A total is at least as large as the rows just above it, which rules out most tables at once.
    largest = np.fmax.reduce(np.abs(table.blocks.last[:, -4:-1]), axis=1, initial=0)
    suspects = [at for at in filled if abs(last[at]) > largest[at]]
    if 2 * len(suspects) <= len(filled):
        return
    above = sum(np.nansum(block[suspects], axis=1) for block in table.blocks) - last[suspects]
    totals = np.array(suspects)[np.isclose(above, last[suspects], rtol=1e-6, atol=0)]
    if 2 * len(totals) > len(filled):
        table.columns[totals[0]].refuse(int(last[-1]), float(last[totals[0]]), _TOTALS_ROW)


def _check_means(table: Table) -> None:
    """Refuse a closing row that holds each column's mean, to the digits that it shows."""
    numeric = [at for at, column in enumerate(table.columns) if column.kind == "number"]
    # Nobody types such rows under megabytes of data.
    if table.rows != len(table.blocks.last[-1]):
        return
    lines = table.blocks.last[numeric]
    for end in range(max(table.rows - _CLOSING_ROWS, 5), table.rows):
        telling = []
        for at, above, value in zip(numeric, lines[:, :end], lines[:, end].tolist(), strict=True):
            above = above[~np.isnan(above)]
            if np.isnan(value) or not len(above) or not np.ptp(above):
                continue
            digits = len(np.format_float_positional(value, 12, trim="-").partition(".")[2])
            if abs(above.mean() - value) > min(0.51 * 10.0**-digits, 0.01 * above.std()):
                break
            telling += [at] * (value not in above)  # An experiment repeats its central setting.
        else:
            if len(telling) > 1:
                table.columns[telling[0]].refuse(
                    int(table.blocks.last[-1, end]),
                    float(table.blocks.last[telling[0], end]),
                    "is the mean of the rows above, as the rest of its row is. Delete the row, "
                    "and any other rows of statistics.",
                )
