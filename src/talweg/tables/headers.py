"""Which row names the columns of a run.

A header has one name for each column, and words where the data has values. A row that has values
itself, such as years, is a header only if one of its names was asked for.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple

from talweg.tables import shapes
from talweg.tables.preview import LONG, Preview, Run
from talweg.tables.readings import MOMENT
from talweg.tables.row_names import aligned_names, has_row_names
from talweg.tables.shapes import GAP, VALUE, WORD, filled, trimmed
from talweg.tables.spellings import Spelling
from talweg.tables.units import data_start, is_units

_DATE = re.compile(MOMENT, re.I)
_YEAR = re.compile(r"(1[89]|20)\d\d")
_WHOLE = re.compile(r"-?\d+")


class Header(NamedTuple):
    row: int
    names: list[str]


def expected_header(preview: Preview, run: Run) -> Header | None:
    """The nearest row that gives the run the most of the expected names."""
    found: list[Header] = []
    for at in preview.mentions:
        if at > (run.first if run.has_values else run.last):
            break
        ways = [names for names in _ways(preview, at, run, not found) if preview.matches(names)]
        if ways and not (found and preview.recurs(at, run)):
            names = max(ways, key=lambda way: (preview.matches(way), len(way) == run.width))
            found.append(Header(at, names))
    if not found:
        return None
    if not run.has_values:  # Among words, nothing tells a header but that it comes first.
        return max(found, key=lambda one: preview.matches(one.names))
    best = max(reversed(found), key=lambda one: (preview.matches(one.names), _is_wordy(one)))
    for earlier in found:  # A header may be repeated, on each page or for each experiment.
        if earlier.names == best.names:
            data = preview.shaped(data_start(preview, earlier.row, run))
            if shapes.joined(preview.first_shape(data), run.shape):
                return earlier
    return best


def any_header(preview: Preview, run: Run, top: int) -> Header | None:
    """The header where no expected name is found, so that a message can list the columns."""
    if not run.has_values:
        at = max(preview.sample(run), key=lambda at: preview.shapes[at].count(WORD))
        return Header(at, preview.rows[at])
    found = [
        Header(at, names)
        for at in preview.texts_above(top)
        for names in _ways(preview, at, run)
        if run.width in (len(names), filled(names))
    ]
    found = found or [Header(top, names) for names in _ways(preview, top, run)]
    return max(found, key=_is_wordy, default=None)


def _is_wordy(header: Header) -> bool:
    return not is_units(header.names)


def header_shape(preview: Preview, names: list[str]) -> str:
    """The row's shape, but with words for "10 mg", and for "None" if that name is expected."""

    def letter(name: str, usual: str) -> str:
        if usual == GAP:
            return WORD if preview.matches([name]) else GAP
        has_unit = re.search(r"\d\s[^\W\d]+$", name) and not _DATE.fullmatch(name)
        return WORD if has_unit else usual

    return "".join(map(letter, map(trimmed, names), shapes.shape(names)))


def _ways(preview: Preview, at: int, run: Run, allow_values: bool = True) -> Iterator[list[str]]:
    """The ways in which this row can be read as the run's header."""
    for names in _with_right_count(preview, at, run):
        shape = header_shape(preview, names)
        if _is_title(shape, run, preview.first_shape(preview.shaped(at + 1))):
            continue
        stands_out = VALUE not in shape and (shapes.clashes(shape, run.shape) or not run.has_values)
        if stands_out or (allow_values and _is_header_with_values(preview, at, names, run)):
            yield names


def _with_right_count(preview: Preview, at: int, run: Run) -> Iterator[list[str]]:
    """The row's spellings that have a name for each column. One of row names gets an empty name."""
    counts = [filled(preview.rows[row]) for row in preview.sample(run)]
    is_spaced = preview.delimiter == " "
    # Programs leave out last cells that are always empty, but spaces cannot show which.
    may_have_more = not is_spaced and run.rows >= LONG and run.has_values and run.width > 1
    # With words in the data, a line that is split in another way fits too easily.
    may_split_otherwise = run.has_values and WORD not in run.shape
    aligned = aligned_names(preview, at, run)
    for names, split_as_data in [Spelling(aligned)] if aligned else preview.spellings(at):
        if not split_as_data and not (may_split_otherwise and len(names) == run.width):
            continue
        starts_with_mark = is_spaced and names[:1] in (["#"], ["%"], ["!"])
        if starts_with_mark and not has_row_names(preview, at, run):
            continue
        if len(names) + 1 == run.width == max(counts) and has_row_names(preview, at, run):
            names = ["", *names]
        if len(names) >= median_high(counts) and (filled(names) <= run.width or may_have_more):
            yield names


def _is_title(shape: str, run: Run, below: str) -> bool:
    """Whether a row names half of the columns or fewer.

    Of two, one may be unnamed if it holds row names, or remarks beside a column of values.
    """
    names, columns = len(shape) - shape.count(GAP), run.width - run.shape.count(GAP)
    others = run.shape[1:] + below[1 : run.width]
    if len(shape.rstrip(GAP)) == 1 and (VALUE in others or (WORD in others and not run.has_values)):
        return True
    return 2 * names <= columns if columns > 2 else 2 * names < columns


def _is_header_with_values(preview: Preview, at: int, names: list[str], run: Run) -> bool:
    """Whether a row that might be data, or a setting, is a header all the same."""
    shape = header_shape(preview, names)
    above = preview.first_shape(preview.shaped_above(at))
    if not preview.shapes[at] or shapes.resembles(above, run.shape):
        return False  # A comment, or a row amid the data.
    clashes, agreements = shapes.clashes(shape, run.shape), shapes.agreements(shape, run.shape)
    if clashes > agreements or not run.has_values:
        return True
    values, words = (
        [trimmed(name) for name, letter in zip(names, shape, strict=True) if letter == wanted]
        for wanted in (VALUE, WORD)
    )
    if values and above == shape and not preview.matches(values):
        return False  # The last of a list of settings.
    below = next((preview.rows[row] for row in preview.shaped(at + 1)), [])
    if shapes.clashes(shapes.shape(below), run.shape) > agreements > 0 and not is_units(below):
        return False  # A setting, above the true header.
    if clashes or (not agreements and preview.matches(names)):
        return True
    is_named = preview.matches(words) > 0 or _is_series(values, words, below)
    return is_named and not preview.recurs(at, run)


def _is_series(values: list[str], words: list[str], below: list[str]) -> bool:
    """Whether a row's values are dates, years or even steps, and so may be names.

    Without words beside them, the row below must show that the data is written otherwise.
    """
    form = next((form for form in (_DATE, _YEAR, _WHOLE) if all(map(form.fullmatch, values))), None)
    if not values or not form or (form is _WHOLE and not _has_even_steps(list(map(int, values)))):
        return False
    return bool(words) or not all(form.fullmatch(trimmed(cell)) for cell in below)


def _has_even_steps(numbers: list[int]) -> bool:
    """Any two numbers have, so two count only if they are the positions 0 and 1."""
    steps = {after - before for before, after in pairwise(numbers)}
    return len(steps) == 1 and 0 not in steps and (len(numbers) > 2 or numbers == [0, 1])
