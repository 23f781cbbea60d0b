"""The rows of a table that a fit can use, encoded, with an account of those that it cannot."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from talweg.models.encoding import Design, Feature, Recoder
from talweg.models.losses import CLASSIFICATION
from talweg.tables import Column, Table
from talweg.tables.spool import Rows

MAX_CLASSES = 1_000


class Sample(NamedTuple):
    x: Any
    y: np.ndarray
    weight: np.ndarray | None


@dataclass
class Dataset:
    target: str
    features: list[Feature]
    classes: list[Any]  # Empty for regression. Otherwise y holds positions in this list.
    training: Sample
    held_out: Sample | None
    missing: dict[str, int]  # For each column that has any, its count of missing values.
    incomplete_rows: int


def _feature(column: Column, seen: np.ndarray) -> Feature:
    assert column.kind is not None
    levels = [text for text, code in column.labels.items() if seen[code]]
    order = sorted(levels, key=lambda text: (unicodedata.normalize("NFKD", text).casefold(), text))
    if all(re.fullmatch(r"-?\d+(\.\d+)?", text) for text in order):
        order.sort(key=float)
    return Feature(column.name, column.kind, tuple(order))


def prepare(
    table: Table, weighted: bool, loss: str | None, holdout: float = 0.0, seed: int = 0
) -> Dataset:
    """Encode a table whose columns are the target, the weight if any, and then the features.

    Without a `loss` to go by, the target has classes if it is text, or if it holds just 0 and 1.
    """
    classify = loss in CLASSIFICATION if loss else None
    rows = _CompleteRows(table, weighted)
    rows.survey(MAX_CLASSES if classify else 2, counts=loss == "poisson")
    target, features = rows.features[0], rows.features[1 + weighted :]
    classes = _classes(target, table.columns[0], rows.target_values, classify)
    if not any(feature.terms for feature in features):
        raise ValueError(f"no column is left from which to predict {target.name!r}.")
    held = round(holdout * rows.count)
    if holdout and not 0 < held < rows.count:
        raise ValueError(f"--holdout {holdout} of {rows.count:,} rows leaves none on one side.")

    training, held_out = (
        _Builder(features, size, weighted, bool(classes)) for size in (rows.count - held, held)
    )
    random, left, wanted = np.random.default_rng(seed), rows.count, held
    for block in rows.recoded():
        if classes and target.kind != "category":
            block[0] = np.searchsorted(classes, block[0])
        if held:  # Each block gives its share of the rows still wanted.
            size = block.shape[1]
            chosen = random.permutation(size) < round(size * wanted / max(left, 1))
            left, wanted = left - size, wanted - int(chosen.sum())
            held_out.extend(block[:, chosen])
            block = block[:, ~chosen]
        training.extend(block)
    samples = training.finish(), held_out.finish() if held else None
    return Dataset(target.name, features, classes, *samples, rows.missing, table.rows - rows.count)


class _CompleteRows:
    """The rows that miss no value. A feature's column without any value is passed over."""

    def __init__(self, table: Table, weighted: bool) -> None:
        self.table, self.weighted = table, weighted
        self.used = [at for at, column in enumerate(table.columns) if at <= weighted or column.kind]
        self.columns = [table.columns[at] for at in self.used]
        self.count = 0
        self.missing: dict[str, int] = {}
        self.features: list[Feature] = []
        self.target_values = np.empty(0)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each block: its complete rows, their numbers, and where it misses values."""
        for block in self.table.blocks:
            values, numbers = block[self.used], block[-1]
            gaps = np.isnan(values)
            if (incomplete := gaps.any(axis=0)).any():
                values, numbers = values[:, ~incomplete], numbers[~incomplete]
            yield values, numbers, gaps[:, incomplete]

    def survey(self, most_values: int, counts: bool) -> None:
        """Count the rows; find their categories, and their targets until past `most_values`."""
        seen = [np.zeros(len(column.labels), bool) for column in self.columns]
        missing = np.zeros(len(self.columns), int)
        for values, numbers, gaps in self:
            self.count += len(numbers)
            missing += gaps.sum(axis=1)
            for codes, found in zip(values, seen, strict=True):
                if len(found):
                    found[codes.astype(np.intp)] = True
            if len(self.target_values) <= most_values:
                self.target_values = np.union1d(self.target_values, values[0])
            for at, what in [(0, "a count")] * counts + [(1, "a weight")] * self.weighted:
                for bad in np.flatnonzero(values[at] < 0)[:1]:
                    problem = f"is negative, and {what} cannot be."
                    self.columns[at].refuse(int(numbers[bad]), float(values[at, bad]), problem)
        self.missing = {self.columns[at].name: int(missing[at]) for at in np.flatnonzero(missing)}
        if not self.count:
            raise ValueError(
                f"every row has a missing value; column {self.columns[missing.argmax()].name!r} "
                f"has {missing.max():,} of them. Leave such columns out with --exclude."
            )
        self.features = list(map(_feature, self.columns, seen))

    def recoded(self) -> Iterator[np.ndarray]:
        """The blocks, with each category as its position among the levels."""
        recode = Recoder(self.features, self.columns)
        return (recode(values) for values, _, _ in self)


def _classes(
    target: Feature, column: Column, values: np.ndarray, classify: bool | None
) -> list[Any]:
    if target.kind == "category":
        if classify is False:
            column.require_numbers("this loss needs numbers")
        classes: list[Any] = list(target.levels)
    elif classify or (classify is None and values.tolist() == [0, 1]):
        classes = [int(value) if value.is_integer() else value for value in values.tolist()]
    else:
        return []
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"{target.name!r} has over {MAX_CLASSES:,} classes, which is the limit.")
    if len(classes) < 2:
        raise ValueError(f"{target.name!r} is {classes[0]!r} in every complete row.")
    return classes


class _Builder:
    def __init__(self, features: list[Feature], rows: int, weighted: bool, classify: bool) -> None:
        self.x = Design(features, rows)
        self.y = Rows((rows,), np.int32 if classify else np.float64)
        self.weight = Rows((rows,), np.float64) if weighted else None

    def extend(self, block: np.ndarray) -> None:
        self.y.extend(block[0])
        if self.weight:
            self.weight.extend(block[1])
        self.x.extend(block[2 if self.weight else 1 :])

    def finish(self) -> Sample:
        return Sample(
            self.x.finish(), self.y.finish(), self.weight.finish() if self.weight else None
        )
