"""The ways to split a line of text into cells. Each ends in a delimiter that Arrow can read.

Arrow knows only a delimiter of one character. For anything else, such as runs of spaces, each line
is first rewritten.
"""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

_REMARK = re.compile(r'("[^"]*")|(?<=\S)\s+#(\s.*|$)')
_WIDE_GAP = re.compile(r"\s\s+|\t")
_BAR = re.compile(r"(?<!\S)\|(?!\S)")
_DRAWN_BAR = re.compile("[│┃┆║]")
_ARROW = re.compile(r"\s+[-=]+>\s+")


def _unframed(line: str) -> str:
    """Without a remark, or the bars of a box that is drawn around the cells."""
    line = _REMARK.sub(r"\1", line) if "#" in line else line
    return _BAR.sub(" ", line) if "|" in line else line


def _single_spaced(line: str) -> str:
    return " ".join(_unframed(line).split())


def _without_arrows(delimiter: str, line: str) -> str:
    line = _ARROW.sub(delimiter, line.rstrip("\r\n"))
    return _single_spaced(line) if delimiter == " " else line


def _wide_spaced(line: str) -> str:
    """Cells that may hold single spaces, in quotes."""
    cells = _WIDE_GAP.split(_unframed(line).strip())
    return " ".join(f'"{cell}"' if " " in cell and '"' not in cell else cell for cell in cells)


def _tight_quotes(delimiter: str, line: str) -> str:
    """Arrow sees a quote only straight after the delimiter."""
    return re.sub(rf'(^|[{delimiter}]) *("(?:[^"]|"")*"?)', r"\1\2", line.rstrip("\r\n"))


@dataclass(frozen=True)
class Splitting:
    """A delimiter, and what must be done to each line before it applies."""

    delimiter: str
    rewrite: Callable[[str], str] | None = None
    cell: re.Pattern[str] | None = None  # Where spaces part the columns: what one cell may be.

    def split(self, lines: list[str]) -> tuple[list[list[str]], list[int]]:
        """The rows, and the number of lines above each and above the end."""
        if self.rewrite:  # Line by line, so that a quote in prose takes in no other.
            texts = map(self.rewrite, lines)
            return [self.cells(text) for text in texts], list(range(len(lines) + 1))
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        rows, starts = [], [0]
        with suppress(csv.Error):  # The full read reports a broken row, with its number.
            for row in reader:
                rows.append(row)
                starts.append(reader.line_num)
        return rows, starts

    def tightened(self, text: str) -> "Splitting":
        """The same, but able to read spaces before quotes if this text has any."""
        if self.rewrite or not re.search(rf'(?m)(^|[{self.delimiter}]) +"', text):
            return self
        return Splitting(self.delimiter, partial(_tight_quotes, self.delimiter))

    def padded(self, shortest: int, width: int) -> "Splitting":
        """The same, but giving `width` cells to rows that differ by empty cells at their end."""

        def pad(line: str) -> str:
            line = self.rewrite(line) if self.rewrite else line.rstrip("\r\n")
            if (count := len(self.cells(line))) > width:
                return line.removesuffix(self.delimiter * (count - width))
            return line + self.delimiter * (width - count) if count >= shortest else line

        return Splitting(self.delimiter, pad)

    def cells(self, text: str) -> list[str]:
        with suppress(csv.Error):
            return next(csv.reader([text], delimiter=self.delimiter))
        return [text]


def splittings(text: str) -> Iterator[Splitting]:
    """The ways that may suit this text. Of two that suit equally well, the first is taken."""
    yield Splitting("\t")  # This also serves a table of one column.
    yield from (Splitting(delimiter) for delimiter in ";|," if delimiter in text)
    if _DRAWN_BAR.search(text):
        yield Splitting("|", lambda line: _DRAWN_BAR.sub("|", line.rstrip("\r\n")))
    if " " in text or "\t" in text:
        yield Splitting(" ", _single_spaced, re.compile(r"\S+"))
        yield Splitting(" ", _wide_spaced, re.compile(r"\S+(?: \S+)*"))
    if ">" in text and _ARROW.search(text):  # It may part cells too, beside any delimiter.
        for delimiter in " ;,":
            yield Splitting(delimiter, partial(_without_arrows, delimiter))
