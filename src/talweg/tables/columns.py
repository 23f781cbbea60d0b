"""Turning one column's cells into floats, block by block.

The first cells give the column its kind. Every reading of that kind is then tried, and dropped at
the first cell that it does not fit. Where those that are left disagree, `table` settles it.
"""

from bisect import bisect_left
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.tables import arrays, readings
from talweg.tables.names import label
from talweg.tables.readings import MISSING, MISSING_NUMBER, PADDING, READINGS, days, kind_of
from talweg.tables.source import Mixed

MAX_CATEGORIES = 100_000
_SAMPLE = 200
_MISSING_NUMBER = arrays.texts(sorted(MISSING_NUMBER))


@dataclass
class Column:
    """A column as far as it has been read.

    Its values are numbers, days (for a date, since the epoch), or positions in `labels`.
    NaN is missing.
    """

    name: str
    kind: str | None = None  # "number", "date", "time", "category", or None while it is empty.
    allowed: dict[str, str] = field(default_factory=dict)  # By kind, the only reading to try.
    missing: tuple[str, ...] = ()  # Cells that the user calls missing.
    advice: str = ""  # What else can be done about a cell that is refused.
    sign: str | None = None  # The currency sign or percent sign of its numbers; "" for none.
    short_years: dict[int, tuple[int, str]] = field(default_factory=dict)  # A row and text of each.
    has_gaps: bool = False
    extremes: tuple[float, float] = (np.nan, np.nan)
    readings: list[str] = field(default_factory=list)  # Those that fit every cell so far.
    doubt: tuple[int, str] | None = None  # The first row and text on which they disagree.
    doubted_reading: str | None = None  # The reading that was stored for that row.
    placeholders: bool = False  # Whether cells like "-" were taken as missing before any value.
    labels: dict[str, int] = field(default_factory=dict)
    first_rows: list[int] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def refuse(self, row: int, text: object, problem: str) -> NoReturn:
        shown = text if len(str(text)) <= 60 else f"{str(text)[:60]}..."
        raise ValueError(f"row {row}, column {self.name!r}: {shown!r} {problem}")

    def require_numbers(self, reason: str) -> None:
        if self.kind == "category":
            self.refuse(self.first_rows[0], next(iter(self.labels)), f"is text, and {reason}.")

    def convert(self, cells: pa.Array | Mixed, rows: np.ndarray) -> np.ndarray:
        """The values of the next cells, which stand in these rows of the file."""
        if isinstance(cells, Mixed):
            self.kind = self.kind or kind_of(Counter(map(label, cells.shown.to_pylist())))
            cells = cells.exact if self.kind == "number" else cells.shown
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        values = self._typed(cells)
        if values is None:
            values = self._from_text(self._as_text(cells), rows)
        if self.kind == "number":
            for text in self.missing:
                with suppress(ValueError):  # -999 stands for -999.0 too.
                    values = np.where(values == float(text), np.nan, values)
        low, high = values.min(), values.max()
        if np.isnan(low):
            self.has_gaps, low, high = True, np.fmin.reduce(values), np.fmax.reduce(values)
        self.extremes = (
            float(np.fmin(low, self.extremes[0])),
            float(np.fmax(high, self.extremes[1])),
        )
        if np.isinf(self.extremes).any():
            at = int(np.isinf(values).argmax())
            self.refuse(rows[at], cells[at].as_py(), "is infinite. Correct or empty the cell.")
        return values

    def _typed(self, cells: pa.Array) -> np.ndarray | None:
        """The values of cells that the file stores as numbers or dates, if the column is such."""
        types, type_ = pa.types, cells.type
        is_number = types.is_integer(type_) or types.is_floating(type_) or types.is_decimal(type_)
        is_date = types.is_date(type_) or types.is_timestamp(type_)
        if is_number and self.kind in (None, "number"):
            values, kind = arrays.floats(cells), "number"
        elif is_date and self.kind in (None, "date"):
            values, kind = days(cells), "date"
        else:
            return None
        if self.kind is None and not np.isnan(values).all():
            self.kind = kind
        return values

    def _as_text(self, cells: pa.Array) -> pa.Array:
        try:
            return cells.cast(pa.string())
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            raise ValueError(
                f"column {self.name!r} holds {cells.type}, which is no number, date or text. "
                "Leave it out with --exclude."
            ) from None

    def _from_text(self, cells: pa.Array, rows: np.ndarray) -> np.ndarray:
        if self.kind == "category":
            return self._categories(cells, rows)
        plain = self.kind == "number" and self.sign == ""
        if plain and (values := self._plain_numbers(cells)) is not None:
            return values
        trimmed = pc.utf8_trim(cells, PADDING)
        absent = arrays.flags(pc.is_in(pc.ascii_lower(trimmed), _MISSING_NUMBER))
        if self.missing:
            absent = absent | arrays.flags(pc.is_in(trimmed, arrays.texts(self.missing)))
        present = arrays.flags(trimmed.is_valid()) & ~absent
        values = np.full(len(cells), np.nan)
        if not present.any():
            if self.kind is None:
                texts, _ = arrays.distinct(trimmed)
                self.placeholders |= not MISSING.issuperset(map(str.lower, texts))
            return values
        written = arrays.select(trimmed, present)
        if self.kind is None:
            sample = np.zeros(len(written), bool)
            sample[:: 1 + len(written) // _SAMPLE] = True
            self.kind = kind_of(Counter(map(label, arrays.select(written, sample).to_pylist())))
            if self.kind == "category":
                return self._categories(cells, rows)
        values[present] = self._read(written, rows[present])
        return values

    def _plain_numbers(self, cells: pa.Array) -> np.ndarray | None:
        """The quick way, for bare digits with no mark but the one known to be decimal."""
        decimal = readings.DECIMAL_MARKS[self.readings[0]] if len(self.readings) == 1 else None
        if any(arrays.contains(cells, mark) for mark in ".," if mark != decimal):
            return None
        with suppress(ValueError):
            return arrays.floats(arrays.swap(cells, ",", ".") if decimal == "," else cells)
        return None

    def _read(self, cells: pa.Array, rows: np.ndarray) -> np.ndarray:
        """Keep the readings that fit these cells too, and give the values under the first."""
        assert self.kind is not None
        only = self.allowed.get(self.kind)
        self.readings = self.readings or ([only] if only else list(READINGS[self.kind]))
        if self.sign is None and self.kind == "number":
            signs = Counter(map(readings.sign_of, cells[:_SAMPLE].to_pylist()))
            self.sign = signs.most_common(1)[0][0]
        bare = readings.without_sign(cells, self.sign) if self.sign else cells
        found = self._fitting(bare)
        if not found:  # The first cell to blame ends the shortest start that nothing fits.
            bad = bisect_left(
                range(len(cells)), True, key=lambda n: not self._fitting(bare[: n + 1])
            )
            self.refuse(
                rows[bad],
                cells[bad].as_py(),
                f"is not a plain {self.kind}, or is not written like the rest. Correct the cell, "
                f"or give it to --missing if it stands for no value{self.advice}.",
            )
        self.readings = list(found)
        first, *others = found.values()
        if others and self.doubt is None and (differ := first != others[0]).any():
            self.doubt = rows[differ.argmax()], cells[int(differ.argmax())].as_py()
            self.doubted_reading = self.readings[0]
        if self.kind == "date" and readings.has_short_year(cells[0].as_py()):
            for year, at in zip(*np.unique(readings.years(first), return_index=True), strict=True):
                self.short_years.setdefault(int(year), (int(rows[at]), cells[int(at)].as_py()))
        return first / 100 if self.sign == "%" else first

    def _fitting(self, cells: pa.Array) -> dict[str, np.ndarray]:
        assert self.kind is not None
        found = {}
        for name in self.readings:
            with suppress(ValueError):
                READINGS[self.kind][name](cells[:_SAMPLE])  # Most misfits show at once.
                found[name] = READINGS[self.kind][name](cells)
        return found

    def _categories(self, cells: pa.Array, rows: np.ndarray) -> np.ndarray:
        texts, positions = arrays.distinct(cells)
        codes = np.full(len(texts), np.nan)
        # Distinct texts come in order of appearance, so a running maximum finds each one's row.
        first_rows = rows[np.searchsorted(np.maximum.accumulate(positions), np.arange(len(texts)))]
        counts = np.bincount(positions).tolist()
        for position, text in enumerate(texts):
            name = text if text in self.labels else label(text)
            if name.lower() in MISSING or name in self.missing:
                continue
            if name not in self.labels:
                self.labels[name] = len(self.labels)
                self.first_rows.append(int(first_rows[position]))
            self.counts[name] += counts[position]
            codes[position] = self.labels[name]
        if len(self.labels) > MAX_CATEGORIES:
            self.refuse(
                self.first_rows[MAX_CATEGORIES],
                list(self.labels)[MAX_CATEGORIES],
                f"is past the limit of {MAX_CATEGORIES:,} categories. If the column holds unique "
                "names, leave it out.",
            )
        return codes[positions]
