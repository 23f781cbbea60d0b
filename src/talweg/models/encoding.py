"""From a table's columns to the numbers that a model takes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.tables import Column
from talweg.tables.names import label_key
from talweg.tables.spool import Rows

_DENSE_ZEROS = 200  # In a row. With more, or with fewer in very many rows, sparse rows are quicker.


@dataclass(frozen=True)
class Feature:
    """A column that a model uses.

    A number is taken as it is, and a date as a count of days. A category gives one indicator for
    each of its levels but the first, with which the others are compared.
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()

    @property
    def terms(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.name}={level}" for level in self.levels[1:]]
        return [self.name]


class Recoder:
    """Turns a table's codes for categories into positions among the levels; NaN if unseen."""

    def __init__(self, features: list[Feature], columns: list[Column]) -> None:
        self._lookups = {
            at: _lookup(feature.levels, columns[at].labels)
            for at, feature in enumerate(features)
            if feature.kind == "category"
        }

    def __call__(self, block: np.ndarray) -> np.ndarray:
        """Recode, in place, a block with one line for each feature."""
        for at, lookup in self._lookups.items():
            block[at] = lookup[np.where(np.isnan(block[at]), -1, block[at]).astype(np.intp)]
        return block


def _lookup(levels: tuple[str, ...], labels: Iterable[str]) -> np.ndarray:
    """Each label's position among the levels, and a last NaN for a missing value."""
    keys = [label_key(level) for level in levels]
    counts = Counter(keys)
    exact = {level: at for at, level in enumerate(levels)}
    alike = {key: at for at, key in enumerate(keys) if counts[key] == 1}
    found = [exact.get(text, alike.get(label_key(text), np.nan)) for text in labels]
    return np.array([*found, np.nan])


class Design:
    """The matrix of encoded rows, built block by block. With many indicators it is sparse."""

    def __init__(self, features: list[Feature], rows: int) -> None:
        widths = np.array([len(feature.terms) for feature in features])
        self._used = np.flatnonzero(widths)  # A category with one level has no term.
        self._widths = widths[self._used]
        self._starts = np.cumsum(self._widths) - self._widths
        self._is_category = np.array([features[at].kind == "category" for at in self._used])
        self._shape = rows, int(widths.sum())
        zeros = self._shape[1] - len(self._used)
        sparse = zeros > _DENSE_ZEROS or (zeros > 16 + len(self._used) and rows * zeros > 1e7)
        stored = (rows, len(self._used)) if sparse else self._shape
        index = np.int32 if rows * len(features) < 2**31 else np.int64
        self._values = Rows(stored, np.float64)
        self._indices = Rows(stored, index) if sparse else None

    def extend(self, block: np.ndarray) -> None:
        """Add complete rows, given as one line of recoded values for each feature."""
        categories = self._is_category
        if self._indices is not None:
            # Every feature stores one entry a row; a first level stores a zero.
            rows = block[self._used].T
            self._values.extend(np.where(categories, rows > 0, rows))
            self._indices.extend(self._starts + np.where(categories, np.maximum(rows - 1, 0), 0))
            return
        encoded = np.empty((self._shape[1], block.shape[1]))
        layout = zip(self._used, self._starts, self._widths, categories, strict=True)
        for at, start, width, category in layout:
            values = block[at] == np.arange(1, 1 + width)[:, None] if category else block[at]
            encoded[start : start + width] = values
        self._values.extend(encoded.T)

    def finish(self) -> Any:
        values = self._values.finish()
        if self._indices is None:
            return values
        from scipy.sparse import csr_array

        indices = self._indices.finish()
        starts = np.arange(0, values.size + 1, values.shape[1], dtype=indices.dtype)
        return csr_array((values.ravel(), indices.ravel(), starts), shape=self._shape)
