"""Signs that some of a table's rows or columns are not data to learn from."""

import re
from collections.abc import Collection

import numpy as np

from talweg.tables.columns import Column
from talweg.tables.names import label_key
from talweg.tables.table import Table

_TOTAL = re.compile(r"(?i)((grand|sub)[- ]?)?(totals?|totale|totaal|sum|summe|gesamt)\W*")
_TOTALS_ROW = "looks like part of a totals row, which is no observation. Delete the row."


def refuse_doubts(table: Table, trusted: Collection[str]) -> None:
    """Raise for what is probably no data. Columns named in `trusted` are taken as they are."""
    for column in table.columns:
        if column.kind == "category" and column.name not in trusted:
            _check_labels(column)
    _check_last_row(table)


def _check_labels(column: Column) -> None:
    cells, spellings = column.counts.total(), dict[str, str]()
    if cells >= 5 and len(column.labels) > 0.9 * cells:
        column.refuse(
            column.first_rows[0],
            next(iter(column.labels)),
            f"is one of {len(column.labels):,} different texts in {cells:,} rows: unique names, "
            f"which predict nothing. Leave the column out with --exclude {column.name!r}.",
        )
    for text, count in column.counts.most_common():
        row = column.first_rows[column.labels[text]]
        if count == 1 and _TOTAL.fullmatch(text):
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
