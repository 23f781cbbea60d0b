"""From a table's columns to the numbers that a model takes."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import compress, product
from typing import Any

import numpy as np

from talweg.models.terms import Term
from talweg.tables import Column
from talweg.tables.names import label_key
from talweg.tables.spool import Rows

Lines = list[np.ndarray]  # A block of rows, as one array for each column.

MAX_WIDTH = 10_000_000
_DENSE_ZEROS = 200  # In a row. With more, or with fewer in very many rows, sparse rows are quicker.


@dataclass(frozen=True)
class Feature:
    """A column that a model uses.

    A number is taken as it is, and a date or time as a count of days. A category has `levels`.
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()
    fill: float | str | None = None  # What stands in for a missing value, if anything does.


class Encoding:
    """How the terms turn the features into the columns of a matrix.

    A category gives one indicator for each of its levels but the first, with which the others are
    compared. A formula takes it `as_code` instead: one column, with the position of the level.
    """

    def __init__(self, features: list[Feature], terms: list[Term], as_code: bool = False) -> None:
        self.features, self.terms = features, terms
        self._levels = {one.name: one.levels for one in features if one.levels and not as_code}
        self.widths = [math.prod(map(len, self._labels(term))) for term in terms]
        if (width := sum(self.widths)) > MAX_WIDTH:
            raise ValueError(f"the terms give {width:,} columns; the limit is {MAX_WIDTH:,}.")

    @property
    def names(self) -> list[str]:
        """The name of each column of the matrix."""
        return [":".join(parts) for term in self.terms for parts in product(*self._labels(term))]

    def _labels(self, term: Term) -> list[list[str]]:
        return [
            [f"{name}={level}" for level in self._levels[name][0 if term.full else 1 :]]
            if name in self._levels
            else [name]
            for name in (factor.text for factor in term.factors)
        ]

    def entries(self, block: Lines) -> Iterator[tuple[Any, Any]]:
        """For each term that has a column: in which of them each row has its value, and that.

        The block has one line of recoded values for each feature.
        """
        lines = {feature.name: line for feature, line in zip(self.features, block, strict=True)}
        for term in compress(self.terms, self.widths):
            position, values = 0, []
            for factor in term.factors:
                line = factor(lines)
                if levels := self._levels.get(factor.text):
                    first = 0 if term.full else 1
                    position = position * (len(levels) - first) + np.maximum(line - first, 0)
                    line = line >= first
                values.append(line)
            with np.errstate(all="ignore"):
                value = reduce(np.multiply, values)
            yield position, value


class Recoder:
    """Turns a table's codes for categories into positions among the levels; NaN if unseen."""

    def __init__(self, features: list[Feature], columns: list[Column]) -> None:
        self._lookups = {
            at: _lookup(feature.levels, columns[at].labels)
            for at, feature in enumerate(features)
            if feature.kind == "category"
        }

    def __call__(self, block: Lines) -> Lines:
        """Recode a block with one line for each feature."""
        block = list(block)
        for at, lookup in self._lookups.items():
            block[at] = lookup[np.where(np.isnan(block[at]), -1, block[at]).astype(np.intp)]
        return block


def select(block: Lines, rows: np.ndarray) -> Lines:
    return [line[rows] for line in block]


def imputed(features: list[Feature], block: Lines) -> Lines:
    """A recoded block, with each feature's fill in its gaps."""
    fills = (
        one.levels.index(one.fill) if isinstance(one.fill, str) else one.fill for one in features
    )
    return [
        line if fill is None else np.where(np.isnan(line), fill, line)
        for line, fill in zip(block, fills, strict=True)
    ]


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

    def __init__(self, encoding: Encoding, rows: int) -> None:
        self._encoding, self._widths = encoding, np.array([*filter(None, encoding.widths)])
        self._starts = np.cumsum(self._widths) - self._widths
        self._shape = rows, int(self._widths.sum())
        entries = len(self._widths)
        zeros = self._shape[1] - entries
        sparse = zeros > _DENSE_ZEROS or (zeros > 16 + entries and rows * zeros > 1e7)
        stored = (rows, entries) if sparse else self._shape
        index = np.int32 if rows * entries < 2**31 else np.int64
        self._values = Rows(stored, np.float64)
        self._indices = Rows(stored, index) if sparse else None

    def extend(self, block: Lines) -> None:
        """Add complete rows, given as one line of recoded values for each feature."""
        entries = zip(self._encoding.entries(block), self._starts, self._widths, strict=True)
        if self._indices is not None:
            # Every term stores one entry a row; a first level stores a zero.
            values, indices = np.empty((2, len(self._widths), len(block[0])))
            for at, ((position, value), start, _) in enumerate(entries):
                values[at], indices[at] = value, start + position
            self._values.extend(values.T)
            self._indices.extend(indices.T)
            return
        encoded = np.empty((self._shape[1], len(block[0])))
        for (position, value), start, width in entries:
            if width > 1:
                here = position == np.arange(width)[:, None]
                value = here & value if value.dtype == bool else np.where(here, value, 0)
            encoded[start : start + width] = value
        self._values.extend(encoded.T)

    def finish(self) -> Any:
        values = self._values.finish()
        if self._indices is None:
            return values
        from scipy.sparse import csr_array

        indices = self._indices.finish()
        starts = np.arange(0, values.size + 1, values.shape[1], dtype=indices.dtype)
        return csr_array((values.ravel(), indices.ravel(), starts), shape=self._shape)
