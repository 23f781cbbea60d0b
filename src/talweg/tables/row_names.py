"""A first column that names the rows and has no name itself, as in a data frame's output."""

import re
from itertools import pairwise

from talweg.tables.preview import Preview, Run
from talweg.tables.shapes import WORD, trimmed


def has_row_names(preview: Preview, header: int, run: Run) -> bool:
    """Whether the first column shows why a header may be one name short."""
    rows = preview.sample(run)
    firsts = [trimmed(preview.rows[at][0]) for at in rows]
    if len(set(firsts)) < len(firsts) or not run.has_values:
        return False
    are_quoted = all(preview.lines[at].lstrip().startswith('"') for at in rows)
    if run.shape[0] == WORD or are_quoted or is_indented(preview, header, run):
        return True
    # Bare numbers must count the rows. With commas, a decimal comma would look the same.
    counts = ([str(origin + at) for at in range(len(rows))] for origin in (0, 1))
    return firsts in counts and preview.delimiter != ","


def is_indented(preview: Preview, header: int, run: Run) -> bool:
    """Whether the header has only spaces above the first column."""
    if preview.delimiter != " " or not run.has_values:
        return False
    first_end = _cell_ends(preview, run.first)[0]
    return not preview.lines[header][: first_end + 1].strip(" ")


def aligned_names(preview: Preview, header: int, run: Run) -> list[str]:
    """The names of an indented header, if each ends where its column does. They may hold spaces."""
    if not is_indented(preview, header, run):
        return []
    line, ends = preview.lines[header], _cell_ends(preview, run.first)
    word_ends = [word.end() for word in re.finditer(r"\S+", line)]
    if set(ends[1:]) <= set(word_ends) and word_ends[-1:] == ends[-1:]:
        return [line[start:stop].strip() for start, stop in pairwise(ends)]
    return []


def _cell_ends(preview: Preview, at: int) -> list[int]:
    """Where on its line each of a row's cells ends."""
    ends = [0]
    for cell in preview.rows[at]:
        ends.append(preview.lines[at].find(cell, ends[-1]) + len(cell))
    return ends[1:]
