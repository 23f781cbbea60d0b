"""A file's first rows, and the runs of rows of like shape among them.

Each run is a candidate for the table's data. Rows are given by their positions, counted from 0.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice, takewhile

from talweg.tables import shapes
from talweg.tables.names import name_key
from talweg.tables.shapes import GAP, VALUE, WORD
from talweg.tables.spellings import Spelling, spellings

FIRST_ROWS = 200  # These show most tables, and are enough to know one's columns.
LONG = 3  # Fewer rows are alike by chance.
MAX_HEADING = 20  # Rows of units and the like between a header and its data.
_CANDIDATES = 20  # Only so many of the longest runs are tried.
_SAMPLE = 20


@dataclass(frozen=True)
class Run:
    """Rows of like shape that follow one another, from the `first` to the `last`."""

    first: int
    last: int
    shape: str
    rows: int = 1

    @cached_property
    def width(self) -> int:
        return len(self.shape)

    @property
    def has_values(self) -> bool:
        return VALUE in self.shape

    @property
    def weight(self) -> float:
        """Its count of values, less for each word: a wrong split leaves words."""
        return self.rows * self.shape.count(VALUE) ** 2 / self.width


class Preview:
    """The first rows of a file or sheet, as cells and as written, and what the user has said of
    them: the `expected` names of columns, and cells that are `missing`.

    An empty row, a comment and a drawn line have no shape, and end no run.
    """

    def __init__(
        self,
        rows: list[list[str]],
        lines: Sequence[str],
        expected: Sequence[str],
        missing: Collection[str],
        delimiter: str | None = None,
    ) -> None:
        self.rows, self.lines, self.missing, self.delimiter = rows, lines, missing, delimiter
        self.shapes = [_shape(row) for row in rows]
        keys = list(filter(None, map(name_key, expected)))
        numbers = [key for key in keys if re.fullmatch(r"c\d+", key)]
        self.by_number = bool(keys) and keys[0] in numbers  # Such as c1: no header is used.
        self.expected = set(numbers if self.by_number else keys)
        words = {max(key.split(), key=len) for key in self.expected}
        keyed = enumerate(map(name_key, lines))
        # Only these rows can have an expected name, however they are split.
        self.mentions = [at for at, line in keyed if any(word in line for word in words)]
        self.spellings = cache(self._spellings)

    def _spellings(self, at: int) -> list[Spelling]:
        in_comment = at > 0 and self.lines[at][:1] == self.lines[at - 1][:1]
        return list(spellings(self.rows[at], self.lines[at], in_comment))

    def matches(self, names: Sequence[str]) -> int:
        """How many of the expected names are among these."""
        return len(self.expected.intersection(map(name_key, names)))

    def shaped(self, start: int, stop: int | None = None) -> Iterator[int]:
        """The rows in this range that have a shape."""
        rows = range(start, len(self.rows) if stop is None else stop)
        return (at for at in rows if self.shapes[at])

    def shaped_above(self, row: int) -> Iterator[int]:
        """The rows above this one that have a shape, nearest first."""
        return (at for at in reversed(range(row)) if self.shapes[at])

    def first_shape(self, rows: Iterator[int]) -> str:
        return next((self.shapes[at] for at in rows), "")

    def texts_above(self, row: int) -> list[int]:
        """The few nearest rows above this one that have any text, comments too."""
        near = reversed(range(max(row - MAX_HEADING, 0), row))
        return [at for at in near if re.search(r"\w", self.lines[at])][:LONG]

    def sample(self, run: Run) -> list[int]:
        return list(islice(self.shaped(run.first, run.last + 1), _SAMPLE))

    @cached_property
    def runs(self) -> list[Run]:
        """The longest runs with values, and the longest of words alone."""
        runs: list[Run] = []
        for at in self.shaped(0):
            if runs and (both := shapes.joined(runs[-1].shape, self.shapes[at])):
                runs[-1] = Run(runs[-1].first, at, both, runs[-1].rows + 1)
            else:
                runs.append(Run(at, at, self.shapes[at]))
        runs.sort(key=lambda run: (-run.weight, -run.rows))
        of_words = [run for run in runs[_CANDIDATES:] if not run.has_values]
        return list(map(self._with_codes, runs[:_CANDIDATES] + of_words[:_CANDIDATES]))

    def _with_codes(self, run: Run) -> Run:
        """With words for a column of codes such as A1 and 12, whose values ran on by chance.

        That is a column with words in a third of the rows of this width around the run.
        """

        def of_this_width(rows: list[str]) -> list[str]:
            alike = takewhile(lambda shape: len(shape) == run.width, rows[:FIRST_ROWS])
            # A row with one cell filled is a title or a footnote.
            return [one for one in alike if run.width == 1 or len(one) - one.count(GAP) > 1]

        rows = of_this_width(self.shapes[run.first :])
        above = of_this_width(self.shapes[: run.first][::-1])
        if run.rows <= LONG and len(above) > 3 * LONG:  # Too short to count against those above.
            rows += above[:_SAMPLE]
        letters = list(run.shape)
        for position, column in enumerate(zip(*rows, strict=True)):
            if (words := column.count(WORD)) >= LONG and 3 * words > len(rows):
                letters[position] = WORD
        return replace(run, shape="".join(letters))

    def top(self, run: Run) -> int:
        """The run's first row, or that of like rows above it from which faulty ones part it.

        A title that is padded to the run's width has a like shape, and is passed over.
        """
        top, unlike, alike = run.first, 0, 0
        for at in self.shaped_above(run.first):
            shape = self.shapes[at]
            if len(shape) == run.width and shapes.resembles(shape, run.shape):
                alike += 1
                if unlike <= 1 or alike >= LONG:
                    top, unlike = at, 0
            else:
                unlike, alike = unlike + 1, 0
        for at in self.shaped(top, run.last + 1):
            if not self.stands_alone(at, run) or VALUE in self.shapes[at] or self.recurs(at, run):
                return at
        return top

    def stands_alone(self, at: int, run: Run) -> bool:
        """Whether a row has just one cell that is not empty, where the run has more."""
        return shapes.is_lone(self.rows[at]) and run.width - run.shape.count(GAP) > 1

    def recurs(self, at: int, run: Run) -> bool:
        """Whether a word of this row comes again in its column, as a category does, and no name."""
        cells = self.rows[at]

        def is_data(row: int) -> bool:
            return shapes.agreements(self.shapes[row], run.shape) > 0

        def is_repeated_heading(row: int) -> bool:
            if self.rows[row] != cells or is_data(row):
                return False
            return self.rows[row - 1] == self.rows[at - 1] or self.matches(cells) > 0

        below = islice(self.shaped(at + 1), FIRST_ROWS)
        above = islice(self.shaped_above(at), FIRST_ROWS)
        rows = [row for row in below if not is_repeated_heading(row)]
        rows += [row for row in above if is_data(row) and len(self.rows[row]) == len(cells)]
        for word in re.finditer(WORD, self.shapes[at]):
            column = slice(*word.span())
            again = [row for row in rows if self.rows[row][column] == cells[column]]
            if len(again) > 1 or any(map(is_data, again)):
                return True
        return False


def _shape(cells: list[str]) -> str:
    if shapes.is_empty(cells) or shapes.is_comment(cells) or shapes.is_rule(cells):
        return ""
    return shapes.shape(cells)
