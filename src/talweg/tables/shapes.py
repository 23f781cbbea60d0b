"""What a row looks like, before any of its cells is read.

A row's shape has one letter for each cell: a value (a number, date or time), a word, or a gap. So
`Ada,1.5,NA` has the shape "wv-". Finding a table is mostly a matter of comparing such shapes.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from talweg.tables.readings import EXPONENT, MISSING, MISSING_NUMBER, MOMENT, PADDING, SIGN, TIME

VALUE, WORD, GAP = "v", "w", "-"
MARKS = "#", "//"  # These start a comment in any file,
RARER_MARKS = "!", "%", ";"  # and these where one does so above the data.

# Looser than any reading: with a sign, a unit or a footnote's mark, a number is still a value.
_NUMBER = (
    rf"(?:[-+−(<>~ ]|{SIGN})*[.,]?\d+(?:[.,'’]+\d+|[^\S\t]\d{{3}})*\.?{EXPONENT}"
    rf"(?:[)*# ]|{SIGN})*(?:(?<=[.,]\d\d)-|\s[^\d\s)]{{1,8}})?"
)
_VALUE = re.compile(rf"(?i){_NUMBER}|{TIME}|{MOMENT}|[-+]?inf")
_ONE_DIGIT = str.maketrans("023456789", "1" * 9)
_RULE = re.compile(r"[\s|+:,;\u2502-\u254f\u2551-\u257f]*[-=_~─━═`]{3}[-=_~\u2500-\u257f`\s|+:,;]*")


def trimmed(cell: str) -> str:
    return cell.strip(PADDING)


def shape(cells: Sequence[str]) -> str:
    # With every digit alike, a long table has only a few different cells.
    texts = "\n".join(cells).translate(_ONE_DIGIT).split("\n")
    return "".join(map(_letter, texts if len(texts) == len(cells) else cells))


@lru_cache(maxsize=1 << 12)
def _letter(cell: str) -> str:
    text = trimmed(cell)
    if text.lower() in MISSING_NUMBER:
        return GAP
    return VALUE if _VALUE.fullmatch(text) else WORD


def joined(one: str, other: str) -> str | None:
    """The shape that rows of these two shapes share, or None if they are unlike."""
    if one == other:
        return one
    if len(one) != len(other) or clashes(one, other) or clashes(other, one):
        return None
    return "".join(b if a == GAP else a for a, b in zip(one, other, strict=True))


@lru_cache(maxsize=256)
def clashes(row: str, table: str) -> int:
    """How many words a row has where the table has values."""
    return sum(pair == (WORD, VALUE) for pair in zip(row, table, strict=False))


@lru_cache(maxsize=256)
def agreements(row: str, table: str) -> int:
    """How many values a row has where the table has values."""
    return sum(pair == (VALUE, VALUE) for pair in zip(row, table, strict=False))


@lru_cache(maxsize=256)
def resembles(row: str, table: str) -> bool:
    """Whether a row was meant as one of the table's, though it may have a fault."""
    alike = sum(a == b for a, b in zip(row, table, strict=False))
    return agreements(row, table) > 0 and 2 * alike >= len(table) and not clashes(row[:1], table)


def filled(cells: Sequence[str]) -> int:
    """How many cells there are without the empty ones at the end."""
    return next((at for at in range(len(cells), 0, -1) if trimmed(cells[at - 1])), 0)


def is_empty(cells: Sequence[str]) -> bool:
    return not any(map(trimmed, cells))


def is_lone(cells: Sequence[str]) -> bool:
    """Whether just one cell is not empty, as in a title or a footnote."""
    return len([cell for cell in cells if trimmed(cell)]) == 1


def is_rule(cells: Sequence[str]) -> bool:
    """Whether the row is a line drawn across the table."""
    return bool(_RULE.fullmatch(" ".join(cells)))


def is_comment(cells: Sequence[str], marks: tuple[str, ...] = MARKS) -> bool:
    first = trimmed(cells[0]) if cells else ""
    return first.startswith(marks) and first.lower() not in MISSING
