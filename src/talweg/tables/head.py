"""A file's first rows, and the blocks of rows of like shape among them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, takewhile

from talweg.tables import shapes
from talweg.tables.names import name_key
from talweg.tables.shapes import GAP, VALUE, WORD
from talweg.tables.spellings import spellings

GLANCE = 200  # Rows that show most tables, and that are enough to know one's columns.
LONG = 3  # Fewer rows are alike by chance.
_BLOCKS = 20  # Only so many of the longest blocks are candidates.
_SAMPLE = 20


@dataclass(frozen=True)
class Run:
    """A block of rows of like shape, by the positions of its first and last."""

    first: int
    last: int
    shape: str
    rows: int = 1

    @property
    def weight(self) -> float:
        """Its count of values, less for each word: a wrong split leaves words."""
        return self.rows * self.shape.count(VALUE) ** 2 / len(self.shape)


class Head:
    """The first rows of a file or sheet, as cells and as written, and the names to look for.

    An empty row, a comment and a drawn line have no shape, and part no block.
    """

    def __init__(
        self,
        rows: list[list[str]],
        lines: Sequence[str],
        expected: Sequence[str],
        delimiter: str | None = None,
    ) -> None:
        self.rows, self.lines, self.delimiter = rows, lines, delimiter
        keys = list(filter(None, map(name_key, expected)))
        numbered = [key for key in keys if re.fullmatch(r"c\d+", key)]
        self.numbered = bool(numbered) and numbered[0] == keys[0]  # Such as c1: no header is used.
        self.expected = set(numbered if self.numbered else keys)
        passed_over = shapes.is_empty, shapes.is_comment, shapes.is_rule
        self.shapes = [
            "" if any(test(row) for test in passed_over) else shapes.shape(row) for row in rows
        ]
        words = {max(key.split(), key=len) for key in self.expected}
        keyed = enumerate(map(name_key, lines))
        self.mentions = [at for at, line in keyed if any(word in line for word in words)]
        self.spellings = cache(self._spellings)

    def _spellings(self, at: int) -> list[tuple[list[str], bool]]:
        in_comment = at > 0 and self.lines[at][:1] == self.lines[at - 1][:1]
        return list(spellings(self.rows[at], self.lines[at], in_comment))

    def matches(self, names: Sequence[str]) -> int:
        return len(self.expected.intersection(map(name_key, names)))

    def shaped(self, start: int, stop: int | None = None, step: int = 1) -> Iterator[int]:
        """The rows in this range that have a shape."""
        rows = range(start, len(self.rows) if stop is None else stop, step)
        return (at for at in rows if self.shapes[at])

    def next_shape(self, at: int, step: int = 1) -> str:
        """The shape of the nearest row below this one or, with a step of -1, above it."""
        rows = self.shaped(at + step, None if step > 0 else -1, step)
        return next((self.shapes[row] for row in rows), "")

    def sample(self, run: Run) -> list[int]:
        return list(islice(self.shaped(run.first, run.last + 1), _SAMPLE))

    def runs(self) -> list[Run]:
        """The longest blocks of values, and the longest of words alone."""
        runs: list[Run] = []
        for at in self.shaped(0):
            if runs and (both := shapes.joined(runs[-1].shape, self.shapes[at])):
                runs[-1] = Run(runs[-1].first, at, both, runs[-1].rows + 1)
            else:
                runs.append(Run(at, at, self.shapes[at]))
        runs.sort(key=lambda run: (-run.weight, -run.rows))
        wordy = [run for run in runs[_BLOCKS:] if not run.weight]
        return list(map(self._settled, runs[:_BLOCKS] + wordy[:_BLOCKS]))

    def _settled(self, run: Run) -> Run:
        """With words for a column of codes such as A1 and 12, whose values ran on by chance."""

        def stretch(rows: list[str]) -> list[str]:
            alike = takewhile(lambda shape: len(shape) == len(run.shape), rows[:GLANCE])
            return [one for one in alike if len(one) - one.count(GAP) > 1 or len(one) == 1]

        rows = stretch(self.shapes[run.first :])
        above = stretch(self.shapes[: run.first][::-1])
        if run.rows <= LONG and len(above) > 3 * LONG:  # Too short to count against those above.
            rows += above[:_SAMPLE]
        words = [column.count(WORD) for column in zip(*rows, strict=True)] or [0] * len(run.shape)
        letters = (
            WORD if count >= LONG and 3 * count > len(rows) else letter
            for letter, count in zip(run.shape, words, strict=True)
        )
        return replace(run, shape="".join(letters))

    def top(self, run: Run) -> int:
        """The block's first row, or that of like rows from which a faulty one parts it."""
        top, others, alike = run.first, 0, 0
        for at in self.shaped(run.first - 1, -1, -1):
            shape = self.shapes[at]
            like = len(shape) == len(run.shape) and shapes.resembles(shape, run.shape)
            alike = alike + 1 if like else 0
            if like and (others <= 1 or alike >= LONG):
                top, others = at, 0
            others += not like
        return top
