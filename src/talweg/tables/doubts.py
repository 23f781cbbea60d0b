"""Signs that some of a table's rows or columns are not data to learn from.

These checks see the values that were read, whatever the file's format. None leaves anything out:
each refuses the table, and says what to do.
"""

import math
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache

import numpy as np

from talweg.tables import summaries
from talweg.tables.columns import Column
from talweg.tables.names import label_key
from talweg.tables.readings import are_unique
from talweg.tables.table import Table

_TOTALS_ROW = "looks like part of a totals row, which is no observation. Delete the row."
_UNREAD = "If they are dates or numbers, their spelling is not known: write 2024-01-31 or 1234.5. "
_LEAST_ROWS = 5  # Fewer show nothing about another row.
_CLOSING_ROWS = 6
_COMMON, _SAMPLE = 20, 5_000  # So many copies of a row, among so many of the last.
_BEYOND_CHANCE = 1e-3
_TELLING = 5e-3  # Coarse values agree with one statistic or another too often to add up to proof.
_RARE = 0.02  # The chance that an observation repeats a whole row, or is alone after an empty one.
_UNEXPLAINED = 10  # Each closing row that holds no statistic makes chance so much likelier.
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
    _check_size(table)
    refuse_codes(table)


def is_counter(table: Table, at: int) -> bool:
    """Whether a column is named like an index, and rises by one from each row to the next."""
    column = table.columns[at]
    if column.kind != "number" or not _COUNTER.fullmatch(column.name):
        return False
    previous = column.extremes[0] - 1
    for block in table.blocks:
        if (np.diff(block[at], prepend=previous) != 1).any():
            return False
        previous = block[at, -1]
    return True


def refuse_codes(table: Table) -> None:
    """Raise for a number such as -999 that lies far from the rest of its column."""
    if table.free_of_codes:
        return
    for at in _numeric(table):
        for extreme in table.columns[at].extremes:
            if abs(extreme) >= _OVERFLOW or _CODE.fullmatch(str(extreme)):
                _check_code(table, at, extreme)


def _check_code(table: Table, at: int, code: float) -> None:
    """Refuse it if no other value comes a given share as far from zero, in its direction."""
    rows = np.concatenate([block[-1, block[at] == code] for block in table.blocks])
    if abs(code) >= _OVERFLOW:
        share = 1e-10
    elif 0 < code < 999 or (code > 0 and len(rows) == 1):
        share = 0.1  # A 99, or a lone 999, may as well be an age or a price.
    else:
        share = 0.5
    near = sum(np.count_nonzero(block[at] / code > share) for block in table.blocks)
    if near == len(rows) and table.rows - len(rows) >= _LEAST_ROWS:
        text = str(code).removesuffix(".0")
        table.columns[at].refuse(
            int(rows[0]),
            text,
            f"looks like a code for a missing value. Give --missing {text}, or "
            "--missing none if it is a number like the others.",
        )


def _check_unique(column: Column) -> None:
    cells = column.counts.total()
    if are_unique(column.counts):
        first = next(iter(column.labels))
        column.refuse(
            column.first_rows[0],
            first,
            f"is one of {len(column.labels):,} different texts in {cells:,} rows. "
            + (_UNREAD if re.search(r"\d", first) else "")
            + f"Leave out unique names, which predict nothing, with --exclude {column.name!r}.",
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
    if table.rows <= _LEAST_ROWS:
        return
    for inwards in (table.blocks.last[:, ::-1], next(iter(table.blocks))):
        row, neighbours = inwards[:, 0], inwards[:, 1:4]
        filled = [at for at in _numeric(table) if not np.isnan(row[at])]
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
    """Refuse closing rows that hold statistics of the rows above, whatever their labels.

    This takes whole columns, and so passes over a table that is too large for memory.
    """
    if table.rows <= _LEAST_ROWS or not table.blocks.in_memory:
        return
    numeric, values = _numeric(table), cache(table.values)
    # A column with many different values soonest shows that a row holds no statistic.
    finest_first = sorted(numeric, key=lambda at: -len(set(table.blocks.last[at, -_COMMON:])))
    for end in _uncommon_closing_rows(table):
        chances = _statistics_from(end, table.rows, finest_first, values)
        unexplained = table.rows - end - len(chances)
        if math.prod(chances.values()) * _UNEXPLAINED**unexplained < _BEYOND_CHANCE:
            at = next(at for at in numeric if not np.isnan(values(at)[end]))
            table.columns[at].refuse(
                int(values(-1)[end]),
                float(values(at)[end]),
                f"is the {next(iter(chances))} of the rows above, as the rest of its row is. "
                "Delete the row, and any other rows of statistics; or move it to the top if it is "
                "an observation.",
            )


def _uncommon_closing_rows(table: Table) -> Iterator[int]:
    """A row that the data has many times is an observation, though it be all zeros or all ones."""
    numeric = _numeric(table)
    closing = np.hstack([block[numeric, -_CLOSING_ROWS:] for block in table.blocks])
    sample = table.blocks.last[numeric, -_SAMPLE:]
    for row in range(max(table.rows - _CLOSING_ROWS, _LEAST_ROWS), table.rows):
        cells = closing[:, [row - table.rows]]
        if np.count_nonzero(((sample == cells) | np.isnan(cells)).all(axis=0)) < _COMMON:
            yield row


def _statistics_from(
    end: int, rows: int, numeric: list[int], values: Callable[[int], np.ndarray]
) -> dict[str, float]:
    """If the data ends before this row: a statistic for each row from there that holds a new one,
    with the chance that an observation would do so."""
    chances: dict[str, float] = {}
    for row in range(end, rows):
        found = summaries.held(map(values, numeric), row, end)
        if not found and row == end:
            break
        if not (name := next((name for name in found if name not in chances), None)):
            continue
        after_gaps = np.flatnonzero(np.diff(values(-1)) > 1) + 1
        place = _RARE if row == end and end in after_gaps[:1] else 1.0
        if place * found[name] >= _TELLING:
            chances[name] = 1.0
        elif _is_repeat(np.array([values(at) for at in numeric]), row, end, name):
            chances[name] = place * max(found[name], _RARE)
        else:
            chances[name] = place * found[name]
    return chances


def _is_repeat(columns: np.ndarray, row: int, end: int, statistic: str) -> bool:
    """Whether a row may hold its statistic just by repeating an observation.

    A loop returns to its first point, and a logger repeats its last. But the middle row of a curve,
    which holds its medians, is no likelier to come again than the others, of which none does.
    """
    above = columns[:, :end]
    if not (above == columns[:, [row]]).all(axis=0).any():
        return False
    return statistic != "median" or len(columns) == 1 or np.unique(above, axis=1).shape[1] < end


def _check_size(table: Table) -> None:
    """Refuse a first row of whole numbers that counts the rows, above fractions."""
    block, numeric = next(iter(table.blocks)), _numeric(table)
    sizes = [at for at in numeric if block[at, 0] == table.rows - 1]
    if not sizes or len(block[-1]) <= _LEAST_ROWS:
        return
    if all(block[at, 0] % 1 == 0 and np.median(block[at, 1:] % 1) != 0 for at in numeric):
        table.columns[sizes[0]].refuse(
            int(block[-1, 0]),
            table.rows - 1,
            "is the number of rows below it, and seems no observation. Delete the row.",
        )


def _numeric(table: Table) -> list[int]:
    return [at for at, column in enumerate(table.columns) if column.kind == "number"]
