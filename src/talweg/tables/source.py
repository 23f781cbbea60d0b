"""What every file format provides: column names, and cells in blocks."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from talweg.tables.layout import MAX_PREAMBLE
from talweg.tables.names import name_key, tidy
from talweg.tables.shapes import VALUE, shape

MAX_COLUMNS = 20_000
NO_CODES = "none"  # As a value of --missing: numbers such as -999 mean what they say.
_BY_PLACE = "call all the columns, the target too, by their places: c1, c2 and so on"

Content: TypeAlias = Path | pa.Buffer  # A file, or what came through a pipe.
# The number of each row in the file, counted from 1, and the cells of the columns asked for.
Block = tuple[np.ndarray, list[pa.Array]]


class Mixed(NamedTuple):
    """A sheet's column of numbers and text: as it is shown, and with its numbers beyond doubt."""

    shown: pa.Array
    exact: pa.Array


@dataclass(frozen=True)
class Dialect:
    """What the user states about a file. Whatever is None is worked out from it."""

    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()  # Further cells that stand for a missing value, or NO_CODES.


@dataclass
class Request:
    """What one pass over a table is to read."""

    positions: Sequence[int]
    literal: Collection[int]  # Columns in which any word is data, even "Total".
    every_row: bool  # Whether totals and rows of empty cells are wanted too.
    notes: list[str]  # The pass adds what it leaves out.


@dataclass
class Source:
    """An opened table: its column names, and a function that reads it."""

    path: Path
    dialect: Dialect
    names: list[str]
    blocks: Callable[[Request], Iterator[Block]]
    notes: list[str] = field(default_factory=list)
    delimiter: str | None = None
    header_row: int | None = 1  # None if it has no header.

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise ValueError(f"it has {len(self.names):,} columns; the limit is {MAX_COLUMNS:,}.")
        self.names = [tidy(name) for name in self.names]
        self._alike: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            self._alike.setdefault(name_key(name), []).append(position)

    def has(self, name: str) -> bool:
        return name_key(name) in self._alike

    def find(self, name: str) -> int:
        """The position of the column of this name, or failing that of a like spelling."""
        alike = self._alike.get(name_key(name), [])
        found = [position for position in alike if self.names[position] == name] or alike
        if len(found) > 1:
            raise ValueError(
                f"{self.path}: columns {found[0] + 1} and {found[1] + 1} are both named {name!r}. "
                f"Rename one, or {_BY_PLACE}."
            )
        if not found:
            raise ValueError(self.lack(name))
        return found[0]

    def column(self, name: str) -> str:
        """The name as the file spells it."""
        return self.names[self.find(name)]

    def lack(self, name: str) -> str:
        """The message for a name that no column has."""
        if self.header_row is None:
            return (
                f"{self.path} has no header that names {name!r} in its first {MAX_PREAMBLE:,} "
                f"rows. Add one, or call all its columns, the target too, c1 to c{len(self.names)}."
            )
        message = f"{self.path} has no column {name!r}."
        bare = re.sub(r"`[^`]*`", "", name)
        inside = [known for known in self.names if known in bare and re.search(r"\W", known)]
        if inside:
            message += f" In an expression, write `{max(inside, key=len)}` with its backticks."
        elif similar := get_close_matches(name, self.names, n=1):
            message += f" Did you mean {similar[0]!r}?"
        listed = ", ".join(repr(known[:40]) for known in self.names[:30] if known)
        message += f" Its columns are {listed}{', ...' if len(self.names) > 30 else '.'}"
        if re.fullmatch(r"c\d+", name):
            message += f" Names and places do not mix: use these names, or {_BY_PLACE}."
        elif self.header_row > 1 or VALUE in shape(self.names):
            message += f" If row {self.header_row} is no header, call them c1, c2 and so on."
        return message


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before any complaint about its content."""
    try:
        yield
    except (ValueError, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise ValueError(f"{path}: {error}") from None
