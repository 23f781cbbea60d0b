"""Signs that some of a table's rows or columns are not data to learn from."""

import re
from collections.abc import Collection

import numpy as np

from talweg.tables import summaries
from talweg.tables.columns import Column
from talweg.tables.names import label_key
from talweg.tables.readings import are_unique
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
    _check_totals(table)
    _check_statistics(table)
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
    """Raise for a number such as -999 that lies far from the rest of its column."""
    for at, column in enumerate(table.columns):
        for code in column.extremes if column.kind == "number" and not table.free_of_codes else ():
            huge = abs(code) >= _OVERFLOW
            if not (huge or _CODE.fullmatch(str(code))):
                continue
            rows = np.concatenate([block[-1, block[at] == code] for block in table.blocks])
            # A 99, or a lone 999, may as well be an age or a price, so it must lie further out.
            ordinary = 0 < code < 999 or (code > 0 and len(rows) == 1)
            reach = 1e-10 if huge else 0.1 if ordinary else 0.5
            near = sum(int((block[at] / code > reach).sum()) for block in table.blocks)
            if near == len(rows) <= table.rows - 5:
                text = str(code).removesuffix(".0")
                column.refuse(
                    int(rows[0]),
                    text,
                    f"looks like a code for a missing value. Give --missing {text}, or "
                    "--missing none if it is a number like the others.",
                )


def _check_unique(column: Column) -> None:
    cells = column.counts.total()
    if are_unique(column.counts):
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
        if count == 1 and summaries.TOTAL.fullmatch(text):
            column.refuse(row, text, _TOTALS_ROW)
        if (usual := spellings.setdefault(label_key(text), text)) != text:
            column.refuse(
                row,
                text,
                f"may be a slip for {usual!r}. Spell them alike, or keep them apart by naming the "
                "column in --categorical.",
            )


def _check_totals(table: Table) -> None:
    """Refuse a first or last row that holds, in most columns, the sum of the others."""
    numeric = [at for at, column in enumerate(table.columns) if column.kind == "number"]
    if table.rows < 6:
        return
    top, bottom = next(iter(table.blocks))[:, :4], table.blocks.last[:, :-5:-1]
    for row, neighbours in ((edge[:, 0], edge[:, 1:]) for edge in (bottom, top)):
        filled = [at for at in numeric if not np.isnan(row[at])]
        # A total is larger than the rows next to it, which rules out most tables at once.
        largest = np.fmax.reduce(np.abs(neighbours), axis=1, initial=0)
        suspects = [at for at in filled if abs(row[at]) > largest[at]]
        if 2 * len(suspects) <= len(filled):
            continue
        others = sum(np.nansum(block[suspects], axis=1) for block in table.blocks) - row[suspects]
        totals = np.array(suspects)[np.isclose(others, row[suspects], rtol=1e-6, atol=0)]
        if 2 * len(totals) > len(filled):
            table.columns[totals[0]].refuse(int(row[-1]), float(row[totals[0]]), _TOTALS_ROW)


def _check_statistics(table: Table) -> None:
    """Refuse a closing row that holds a statistic of each column, whatever its label.

    Two columns must rule out chance, or one if an empty row sets the row apart.
    """
    numeric = [at for at, column in enumerate(table.columns) if column.kind == "number"]
    block = table.blocks.last
    if table.rows != len(block[-1]):  # Nobody types such rows under megabytes of data.
        return
    lines, apart = [block[at] for at in numeric], np.flatnonzero(np.diff(block[-1]) > 1) + 1
    for row in range(max(table.rows - _CLOSING_ROWS, 5), table.rows):
        for name in ("sum", "mean", "standard deviation"):
            telling = [
                numeric[at]
                for at, miss in summaries.misses(name, lines, row).items()
                # An experiment repeats its central setting.
                if miss < 0.01 and lines[at][row] not in lines[at][:row]
            ]
            if len(telling) >= (1 if row in apart[:1] else 2):
                table.columns[telling[0]].refuse(
                    int(block[-1, row]),
                    float(block[telling[0], row]),
                    f"is the {name} of the rows above, as the rest of its row is. Delete the row, "
                    "and any other rows of statistics.",
                )
