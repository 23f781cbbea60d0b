"""Which row names the columns of a block, and which rows of units stand under it."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from talweg.tables import shapes
from talweg.tables.head import GLANCE, LONG, Head, Run
from talweg.tables.readings import MOMENT
from talweg.tables.shapes import GAP, VALUE, WORD, filled, trimmed
from talweg.tables.spellings import is_units

_HEADING = 20  # The most rows of units and the like between a header and its data.
_FAILED = re.compile(
    r"(?i)[<>≤≥][^<>]+|n\.?d\.?|b[dq]l|lo[dq]|fail(ed)?|over(flow|load)|lost|undetermined"
)
_YEAR = re.compile(r"(1[89]|20)\d\d")


class Header(NamedTuple):
    row: int
    names: list[str]


def expected_header(head: Head, run: Run) -> Header | None:
    """The nearest row that gives the block the most of the expected names."""
    found: list[Header] = []
    for at in head.mentions:
        if at > (run.first if run.weight else run.last):
            break
        fitting = (names for names in _fitting(head, at, run, not found) if head.matches(names))
        if names := max(
            fitting, key=lambda one: (head.matches(one), len(one) == len(run.shape)), default=None
        ):
            found += [] if found and recurs(head, at, run) else [Header(at, names)]
    if not found or not run.weight:  # Among words, nothing tells a header but that it comes first.
        return max(found, key=lambda one: head.matches(one.names), default=None)
    best = max(found[::-1], key=lambda one: (head.matches(one.names), not is_units(one.names)))
    for earlier in found:  # A header may be repeated, on each page or for each run.
        if earlier.names == best.names:
            first_row = head.next_shape(data_start(head, earlier.row, run) - 1)
            if shapes.joined(first_row, run.shape):
                return earlier
    return best


def any_header(head: Head, run: Run, top: int) -> Header | None:
    """The header where no expected name is found, so that a message can list the columns."""
    if not run.weight:
        at = max(head.sample(run), key=lambda at: head.shapes[at].count(WORD))
        return Header(at, head.rows[at])
    found = [
        Header(at, names)
        for at in just_above(head, top)
        for names in _fitting(head, at, run)
        if len(run.shape) in (len(names), filled(names))
    ] or [Header(top, names) for names in _fitting(head, top, run)]
    return max(found, key=lambda one: not is_units(one.names), default=None)


def just_above(head: Head, top: int) -> list[int]:
    """The few rows with text that are nearest above this one."""
    near = range(top - 1, max(top - _HEADING, 0) - 1, -1)
    return [at for at in near if re.search(r"\w", head.lines[at])][:LONG]


def data_start(head: Head, header: int, run: Run) -> int:
    """The first row after the header, and after any rows of units or markers."""
    start = header + 1
    for at in islice(head.shaped(start, run.first if run.weight else 0), _HEADING):
        shape = head.shapes[at]
        fits = len(shape) == len(run.shape) and shape.strip(GAP)
        if (fits and not shapes.clashes(shape, run.shape)) or recurs(head, at, run):
            break
        if not _is_observation(head, at, run) and _describes(head, at, run, start > header + 1):
            start = at + 1
    underlined = len(run.shape) > 1 and any(map(shapes.is_rule, head.rows[start : start + 1]))
    return start + underlined


def _is_observation(head: Head, at: int, run: Run) -> bool:
    """Whether a row of words is named as the data's rows are, or tells of a failed reading."""
    if len(head.rows[at]) != len(run.shape):
        return False
    for column, cell in enumerate(map(trimmed, head.rows[at])):
        if run.shape[column] == VALUE and _FAILED.fullmatch(cell):
            return True
        if run.shape[column] == WORD and (form := re.sub(r"\d+", "#", cell)) != cell:
            below = (trimmed(head.rows[row][column]) for row in head.sample(run))
            if form in (re.sub(r"\d+", "#", name) for name in below):  # S1 above S2.
                return True
    return False


def _describes(head: Head, at: int, run: Run, under_units: bool) -> bool:
    """Whether a row under the header tells of the columns, and is not data with a fault."""
    shape, usual = head.shapes[at], run.shape
    if shape[0] == VALUE:
        return False
    if len(shape) != len(usual):
        return WORD in shape and not shapes.resembles(shape, usual)
    words, values = shapes.clashes(shape, usual), shapes.agreements(shape, usual)
    if words == 1 and not values:  # One word among numbers is more often a slip.
        lone = len(shape) > 1 and shapes.is_lone(head.rows[at])
        return lone or is_units(head.rows[at]) or (under_units and shape[0] == GAP)
    return words > values and (run.rows >= LONG or is_units(head.rows[at]))


def _fitting(head: Head, at: int, run: Run, first: bool = True) -> Iterator[list[str]]:
    """The ways in which this row can be read as one name for each of the block's columns.

    A row that looks like data can be the header only if it is the `first` with an expected name.
    """
    width, spaced = len(run.shape), head.delimiter == " "
    ends = sorted(filled(head.rows[row]) for row in head.sample(run))
    # Programs leave out last cells that are always empty, but spaces cannot show which.
    may_omit = not spaced and run.rows >= LONG and run.weight and width > 1
    aligned = _aligned_names(head, at, run)
    for names, split_alike in [(aligned, True)] if aligned else head.spellings(at):
        if not (split_alike or (len(names) == width and run.weight and WORD not in run.shape)):
            continue
        short = len(names) + 1 == width == ends[-1]
        marked = spaced and names[:1] in (["#"], ["%"], ["!"])
        if (short or marked) and _has_row_names(head, at, run):
            names = [""] * short + names
        elif marked:
            continue
        if len(names) >= ends[len(ends) // 2] and (filled(names) <= width or may_omit):
            shape = header_shape(head, names)
            if _is_full(shape, run.shape) and (
                _stands_out(shape, run.shape) or (first and _tops_data(head, at, names, run))
            ):
                yield names


def overhangs(head: Head, header: int, run: Run) -> bool:
    """Whether nothing stands above the first column, as in a printed data frame."""
    if head.delimiter != " " or not run.weight:
        return False
    return not head.lines[header][: _cell_ends(head, run.first)[0] + 1].strip(" ")


def _cell_ends(head: Head, at: int) -> list[int]:
    """Where on its line each of a row's cells ends."""
    ends = [0]
    for cell in head.rows[at]:
        ends.append(head.lines[at].find(cell, ends[-1]) + len(cell))
    return ends[1:]


def _aligned_names(head: Head, header: int, run: Run) -> list[str]:
    """A printed data frame's names, which may hold spaces: each ends where its column does."""
    if not overhangs(head, header, run):
        return []
    line, ends = head.lines[header], _cell_ends(head, run.first)
    word_ends = [word.end() for word in re.finditer(r"\S+", line)]
    if set(ends[1:]) <= set(word_ends) and word_ends[-1:] == ends[-1:]:
        return [line[start:stop].strip() for start, stop in pairwise(ends)]
    return []


def _has_row_names(head: Head, header: int, run: Run) -> bool:
    """Whether the first column names the rows, as under the header that R writes one short."""
    rows = head.sample(run)
    firsts = [trimmed(head.rows[at][0]) for at in rows]
    if len(set(firsts)) < len(firsts) or not run.weight:
        return False
    if run.shape[0] == WORD or all(head.lines[at].lstrip().startswith('"') for at in rows):
        return True
    if overhangs(head, header, run):
        return True
    # Bare numbers must count the rows. With commas, a decimal comma would look the same.
    counts = ([str(origin + at) for at in range(len(rows))] for origin in (0, 1))
    return firsts in counts and head.delimiter != ","


def header_shape(head: Head, names: list[str]) -> str:
    """The row's shape, but with words for "10 mg", and for "None" if that name is expected."""

    def letter(name: str, usual: str) -> str:
        if usual == GAP:
            return WORD if head.matches([name]) else GAP
        has_unit = re.search(r"\d\s[^\W\d]+$", name) and not re.fullmatch(MOMENT, name, re.I)
        return WORD if has_unit else usual

    return "".join(map(letter, map(trimmed, names), shapes.shape(names)))


def _is_full(shape: str, usual: str) -> bool:
    """Whether it names half of the columns, as a title does not."""
    columns = len(usual) - usual.count(GAP)
    return 2 * (len(shape) - shape.count(GAP)) >= columns + (columns > 2)


def _stands_out(shape: str, usual: str) -> bool:
    return VALUE not in shape and (VALUE not in usual or shapes.clashes(shape, usual) > 0)


def _tops_data(head: Head, at: int, names: list[str], run: Run) -> bool:
    """Whether a row with values, such as years or wavelengths, is a header all the same."""
    shape, usual, below = header_shape(head, names), run.shape, head.next_shape(at)
    words, values = shapes.clashes(shape, usual), shapes.agreements(shape, usual)
    if not head.shapes[at] or shapes.resembles(head.next_shape(at, -1), usual):
        return False
    if words > values or not run.weight:
        return True
    numbers = [trimmed(name) for name, letter in zip(names, shape, strict=True) if letter == VALUE]
    if numbers and head.next_shape(at, -1) == shape and not head.matches(numbers):
        return False  # The last of a list of settings.
    following = [trimmed(cell) for row in islice(head.shaped(at + 1), 1) for cell in head.rows[row]]
    if shapes.clashes(below, usual) > values > 0 and not is_units(following):
        return False  # A setting, above the true header.
    if words or (not values and head.matches(names)):
        return True
    texts = [trimmed(name) for name, letter in zip(names, shape, strict=True) if letter == WORD]
    named = head.matches(texts) or _is_series(numbers, bool(texts), following)
    return bool(named) and not recurs(head, at, run)


def _is_series(texts: list[str], has_words: bool, following: list[str]) -> bool:
    """Whether values are column names such as 2019, 2020, 2021, unlike the row that follows."""
    if all(re.fullmatch(MOMENT, text, re.I) for text in texts):
        return bool(texts) and not any(re.fullmatch(MOMENT, text, re.I) for text in following)
    if all(map(_YEAR.fullmatch, texts)):
        return has_words or not all(map(_YEAR.fullmatch, following))
    if not all(text.isdecimal() for text in texts):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(texts)}
    even = len(steps) == 1 and 0 not in steps and (len(texts) > 2 or texts == ["0", "1"])
    return even and (has_words or not all(text.lstrip("-").isdecimal() for text in following))


def recurs(head: Head, at: int, run: Run) -> bool:
    """Whether a word of this row comes again in its column, as a category does."""
    cells = head.rows[at]

    def is_data(row: int) -> bool:
        return shapes.agreements(head.shapes[row], run.shape) > 0

    def repeats_heading(row: int) -> bool:
        under_same = head.rows[row - 1] == head.rows[at - 1]
        return (
            head.rows[row] == cells
            and not is_data(row)
            and (under_same or bool(head.matches(cells)))
        )

    rows = [row for row in islice(head.shaped(at + 1), GLANCE) if not repeats_heading(row)]
    above = islice(head.shaped(at - 1, -1, -1), GLANCE)
    rows += [row for row in above if is_data(row) and len(head.rows[row]) == len(cells)]
    for word in re.finditer(WORD, head.shapes[at]):
        cell = slice(*word.span())
        again = [row for row in rows if head.rows[row][cell] == cells[cell]]
        if len(again) > 1 or any(map(is_data, again)):
            return True
    return False
