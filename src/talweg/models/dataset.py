"""The rows of a table that a fit can use, encoded, with an account of those that it cannot."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from talweg.models.encoding import Design, Feature
from talweg.models.spool import Rows
from talweg.models.tables import Column, Table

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


def _complete_rows(table: Table, used: list[int]) -> Iterator[np.ndarray]:
    for block in table.blocks:
        if used != list(range(len(block))):
            block = block[used]
        incomplete = np.isnan(block).any(axis=0)
        yield block[:, ~incomplete] if incomplete.any() else block


def _feature(column: Column, seen: np.ndarray) -> Feature:
    assert column.kind is not None
    levels = [text for text, code in column.labels.items() if seen[code]]
    order = sorted(levels, key=lambda text: (unicodedata.normalize("NFKD", text).casefold(), text))
    if all(re.fullmatch(r"-?\d+(\.\d+)?", text) for text in order):
        order.sort(key=float)
    return Feature(column.name, column.kind, tuple(order))


def prepare(
    table: Table, weighted: bool, classify: bool | None, holdout: float, seed: int, counts: bool
) -> Dataset:
    """Encode a table whose columns are the target, the weight if any, and then the features.

    With `classify` None, the target has classes if it is text, or if it holds just 0 and 1. With
    `counts`, it must not be negative. A column of features without any value is passed over.
    """
    first = 1 + weighted
    used = [at for at, column in enumerate(table.columns) if at < first or column.kind]
    columns = [table.columns[at] for at in used]
    used.append(len(table.columns))  # The row numbers.
    seen = [np.zeros(len(column.labels), bool) for column in columns]
    rows, values = 0, np.empty(0)
    for block in _complete_rows(table, used):
        rows += block.shape[1]
        for codes, found in zip(block, seen, strict=False):
            if len(found):
                found[codes.astype(np.intp)] = True
        if classify is not False and len(values) <= (MAX_CLASSES if classify else 2):
            values = np.unique(np.concatenate([values, block[0]]), return_counts=True)[0]
        for at, what in [(0, "a count")] * counts + [(1, "a weight")] * weighted:
            for bad in np.flatnonzero(block[at] < 0)[:1]:
                problem = f"is negative, and {what} cannot be."
                columns[at].refuse(int(block[-1, bad]), float(block[at, bad]), problem)
    missing = _missing(table, used, columns) if rows < table.rows else {}
    if not rows:
        worst = max(missing, key=missing.__getitem__)
        raise ValueError(
            f"every row has a missing value; column {worst!r} has {missing[worst]:,} of them."
        )

    target, *features = [
        _feature(column, found) for column, found in zip(columns, seen, strict=True)
    ]
    lookups = [
        one.lookup(list(column.labels))
        for one, column in zip([target, *features], columns, strict=True)
    ]
    classes = _classes(target, columns[0], values, classify)
    if not any(feature.terms for feature in features[weighted:]):
        raise ValueError(f"no column is left from which to predict {target.name!r}.")
    held = round(holdout * rows)
    if holdout and not 0 < held < rows:
        raise ValueError(f"--holdout {holdout} of {rows:,} rows leaves none on one side.")

    builders = [
        _Builder(features[weighted:], size, weighted, bool(classes)) for size in (rows - held, held)
    ]
    random, left, left_held = np.random.default_rng(seed), rows, held
    for block in _complete_rows(table, used):
        block = block[:-1].copy()
        for at, (feature, lookup) in enumerate(zip([target, *features], lookups, strict=True)):
            if feature.kind == "category":
                block[at] = feature.recode(block[at], lookup)
        if classes and target.kind != "category":
            block[0] = np.searchsorted(values, block[0])
        if held:
            chosen = _choose(random, block.shape[1], left, left_held)
            left, left_held = left - len(chosen), left_held - int(chosen.sum())
            builders[1].extend(block[:, chosen])
            block = block[:, ~chosen]
        builders[0].extend(block)
    training, held_out = builders[0].finish(), builders[1].finish() if held else None
    return Dataset(
        target.name, features[weighted:], classes, training, held_out, missing, table.rows - rows
    )


def _missing(table: Table, used: list[int], columns: list[Column]) -> dict[str, int]:
    counts = np.sum([np.isnan(block).sum(axis=1) for block in table.blocks], axis=0)
    return {
        column.name: int(counts[at])
        for at, column in zip(used, columns, strict=False)
        if counts[at]
    }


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


def _choose(random: np.random.Generator, size: int, left: int, wanted: int) -> np.ndarray:
    """Which of the next `size` rows to hold out, when `wanted` of the `left` are still to be."""
    chosen = np.zeros(size, bool)
    chosen[random.permutation(size)[: round(size * wanted / max(left, 1))]] = True
    return chosen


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
