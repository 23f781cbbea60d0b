"""What every file format provides: column names, and cells in blocks."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.tables import arrays
from talweg.tables.names import name_key, tidy

HEAD_ROWS = 200  # The header must be among this many rows.
MAX_COLUMNS = 20_000

# The number of each row in the file, counted from 1, and the cells of the columns asked for.
Block = tuple[np.ndarray, list[pa.Array]]


@dataclass(frozen=True)
class Dialect:
    """What the user states about a file. Whatever is None is worked out from it."""

    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None


@dataclass
class Source:
    """An opened table: its column names, and `blocks(positions)` to read those columns."""

    path: Path
    dialect: Dialect
    names: list[str]
    blocks: Callable[[Sequence[int]], Iterator[Block]]
    notes: list[str] = field(default_factory=list)
    delimiter: str | None = None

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
                "Rename one."
            )
        if not found:
            listed = ", ".join(repr(known[:40]) for known in self.names[:30] if known)
            similar = get_close_matches(name, self.names, n=1)
            raise ValueError(
                f"{self.path} has no column {name!r}. "
                + (f"Did you mean {similar[0]!r}? " if similar else "")
                + f"Its columns are {listed}{', ...' if len(self.names) > 30 else '.'}"
            )
        return found[0]


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before any complaint about its content."""
    try:
        yield
    except (ValueError, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise ValueError(f"{path}: {error}") from None


def matches(row: Sequence[str], expected: set[str]) -> int:
    return len(expected.intersection(map(name_key, row)))


def find_header(rows: list[list[str]], expected: set[str]) -> int:
    """The first row that is nearly as full as any, and has the most expected names."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise ValueError("it holds no table.")
    usual = Counter(filter(None, filled)).most_common(1)[0][0]
    best, most = 0, -1
    for number, row in enumerate(rows):
        if 2 * filled[number] >= usual + (usual > 2) and (found := matches(row, expected)) > most:
            best, most = number, found
            if found == len(expected):
                break
    return best


def header_notes(rows: list[list[str]], header: int) -> list[str]:
    notes = []
    if any(cell.strip() for row in rows[:header] for cell in row):
        notes.append(f"The header is row {header + 1}; the rows above it are left out.")
    for position, name in enumerate(rows[header]):
        if not name.strip() and any("".join(row[position : position + 1]) for row in rows[header:]):
            notes.append(f"Column {position + 1} has no name and is left out.")
    return notes


def without_empty_rows(
    numbers: np.ndarray, columns: list[pa.Array], positions: Sequence[int]
) -> Block:
    """In a table of one column, an empty row is a missing value and stays."""
    filled = np.full(len(numbers), len(columns) == 1)
    for cells in columns:
        if cells.type == pa.string():
            blank = arrays.flags(pc.ascii_is_space(cells))
            filled |= arrays.flags(cells.is_valid()) & ~blank
        else:
            filled |= ~np.isnan(arrays.floats(cells))
        if filled.all():
            return numbers, [columns[position] for position in positions]
    return numbers[filled], [arrays.select(columns[position], filled) for position in positions]
