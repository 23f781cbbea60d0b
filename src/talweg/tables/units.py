"""Rows between a header and its data that describe the columns, by their units, types or the like.

Such a row has words where the data has values. So has an observation that failed, and the two are
told apart here.
"""

import re
from itertools import islice

from talweg.tables import shapes
from talweg.tables.preview import LONG, MAX_HEADING, Preview, Run
from talweg.tables.readings import SIGN
from talweg.tables.shapes import GAP, VALUE, WORD, trimmed

_UNIT = re.compile(
    rf"[(\[].*[)\]]|[-#1]?|{SIGN}|(?:°|deg ?)[CF]?|\S+/\S+"
    r"|[pnuµμmckMG]?(?:s|m|g|V|A|W|J|N|K|L|M|Hz|Pa|Ohm|Ω|mol|bar|eV)|sec|min|h|ppm|rad|dB"
    r"|(?i:(?:second|minute|hour|day|volt|amp|ampere|watt|degree|percent|count)s?)"
)
_FAILED = re.compile(
    r"(?i)[<>≤≥][^<>]+|n\.?d\.?|b[dq]l|lo[dq]|fail(ed)?|over(flow|load)|lost|undetermined"
)


def is_units(cells: list[str]) -> bool:
    """Whether most of the cells are units of measure."""
    units = [cell for cell in cells if _UNIT.fullmatch(cell.strip())]
    return 2 * len(units) > len(cells)


def data_start(preview: Preview, header: int, run: Run) -> int:
    """The first row after the header, its underline, and any rows that describe the columns."""
    start = header + 1
    between = preview.shaped(start, run.first) if run.has_values else ()
    for at in islice(between, MAX_HEADING):
        if _is_data(preview.shapes[at], run) or preview.recurs(at, run):
            break
        if _describes(preview, at, run) and not is_observation(preview, at, run):
            start = at + 1
    if run.width > 1 and start < len(preview.rows) and shapes.is_rule(preview.rows[start]):
        return start + 1
    return start


def _is_data(shape: str, run: Run) -> bool:
    """Whether a row starts with a value, as no description does, or fits the run."""
    if shape[0] == VALUE:
        return True
    return len(shape) == run.width and set(shape) != {GAP} and not shapes.clashes(shape, run.shape)


def _describes(preview: Preview, at: int, run: Run) -> bool:
    """Whether a row has too many words to be data with a slip in it."""
    cells, shape = preview.rows[at], preview.shapes[at]
    if len(shape) != run.width:
        return WORD in shape and not shapes.resembles(shape, run.shape)
    words, values = shapes.clashes(shape, run.shape), shapes.agreements(shape, run.shape)
    if words <= values:
        return False
    if is_units(cells):
        return True
    if words == 1:  # This is more often a slip, unless it leaves other cells empty.
        return run.width > 1 and (shape[0] == GAP or shapes.is_lone(cells))
    return run.rows >= LONG


def is_observation(preview: Preview, at: int, run: Run) -> bool:
    """Whether a row of words tells of a failed reading, or is named as the data's rows are."""
    cells = list(map(trimmed, preview.rows[at]))
    if len(cells) != run.width:
        return False
    readings = [cell for cell, letter in zip(cells, run.shape, strict=True) if letter == VALUE]
    if any(map(_FAILED.fullmatch, readings)) or set(readings).issubset(preview.missing):
        return True
    for position, cell in enumerate(cells):
        if run.shape[position] == WORD and (form := _without_numbers(cell)) != cell:
            below = (trimmed(preview.rows[row][position]) for row in preview.sample(run))
            if form in map(_without_numbers, below):  # S1 above S2.
                return True
    return False


def _without_numbers(name: str) -> str:
    return re.sub(r"\d+", "#", name)
