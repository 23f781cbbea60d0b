"""The rows of a table that a fit can use, encoded, with an account of those that it cannot."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from talweg.models.encoding import Design, Encoding, Feature, Lines, Recoder, imputed, select
from talweg.models.losses import CLASSIFICATION
from talweg.models.predictors import chunks
from talweg.models.terms import Term, Variable, columns_of, identified
from talweg.tables import Column, Table
from talweg.tables.spool import Rows

MAX_CLASSES = 1_000


class Sample(NamedTuple):
    x: Any
    y: np.ndarray
    weight: np.ndarray | None


@dataclass
class Plan:
    """What is to be predicted, and from what."""

    target: Variable
    weight: str | None
    terms: list[Term]
    chosen: bool = False  # Whether the user named the terms.
    formula: bool = False
    impute: bool = False
    balanced: bool = False  # Whether each class is to weigh the same.
    by: str | None = None  # The column of categories that are fitted apart, or are clusters.

    @property
    def required(self) -> list[str]:
        """The columns without which a row is of no use."""
        return [*self.target.columns, *filter(None, [self.weight, self.by])]


@dataclass
class Dataset:
    target: str
    encoding: Encoding
    classes: list[Any]  # Empty for regression. Otherwise y holds positions in this list.
    training: Sample
    held_out: Sample | None
    fit_weight: np.ndarray | None  # The training rows' weights, times those of their classes.
    missing: dict[str, int]  # For each column that has any, its count of missing values.
    incomplete_rows: int
    by: Feature | None = None  # Its levels include those without a usable row.
    groups: np.ndarray | None = None  # Each training row's position among those levels.


def _feature(column: Column, seen: np.ndarray) -> Feature:
    assert column.kind is not None
    levels = [text for text, code in column.labels.items() if seen[code]]
    order = sorted(levels, key=lambda text: (unicodedata.normalize("NFKD", text).casefold(), text))
    if all(re.fullmatch(r"-?\d+(\.\d+)?", text) for text in order):
        order.sort(key=float)
    return Feature(column.name, column.kind, tuple(order))


def prepare(
    table: Table, plan: Plan, loss: str | None, holdout: float = 0.0, seed: int = 0
) -> Dataset:
    """Encode the rows of a table that the plan can use.

    Without a `loss` to go by, the target has classes if it is text, or if it holds just 0 and 1.
    """
    classify = loss in CLASSIFICATION if loss else None
    rows = _UsableRows(table, plan)
    rows.survey(MAX_CLASSES if classify else 2, loss)
    target, features = rows.features[0], rows.features[rows.first :]
    classes = _classes(target, rows.columns[0], rows.target_values, classify)
    if plan.balanced and not classes:
        raise ValueError(f"--class-weight is for classes, and {target.name!r} holds numbers.")
    held = round(holdout * rows.count)
    if holdout and not 0 < held < rows.count:
        raise ValueError(f"--holdout {holdout} of {rows.count:,} rows leaves none on one side.")
    if plan.impute:
        fitted = (select(block[rows.first :], ~out) for block, _, out in rows.split(held, seed))
        features = _with_fills(features, fitted)
    by, groups = rows.features[rows.first - 1] if plan.by else None, []
    categories = {feature.name for feature in features if feature.levels}
    encoding = Encoding(features, identified(plan.terms, categories), plan.formula)
    if not any(encoding.widths):
        raise ValueError(f"no column is left from which to predict {target.name!r}.")

    training, held_out = (
        _Builder(encoding, size, bool(plan.weight), bool(classes))
        for size in (rows.count - held, held)
    )
    derived = {factor for term in plan.terms for factor in term.factors if factor.expression}
    for block, numbers, out in rows.split(held, seed):
        if classes and target.kind != "category":
            block[0] = np.searchsorted(classes, block[0])
        block[rows.first :] = imputed(features, block[rows.first :])
        lines = {one.name: line for one, line in zip(features, block[rows.first :], strict=True)}
        for variable in sorted(derived, key=lambda one: one.text):
            _finite(variable, lines, numbers)
        if by:
            groups.append(block.pop(rows.first - 1)[~out].astype(np.int32))
        if held:
            held_out.extend(select(block, out))
            block = select(block, ~out)
        training.extend(block)
    sample = training.finish()
    return Dataset(
        target.name,
        encoding,
        classes,
        sample,
        held_out.finish() if held else None,
        _balanced(sample, len(classes)) if plan.balanced else sample.weight,
        rows.missing,
        table.rows - rows.count,
        by,
        np.concatenate(groups) if by else None,
    )


class _UsableRows:
    """The rows that miss no value which is needed, as lines: target, weight and group if any,
    and features."""

    def __init__(self, table: Table, plan: Plan) -> None:
        self.table, self.plan, self.first = table, plan, 1 + bool(plan.weight) + bool(plan.by)
        self._at = {column.name: at for at, column in enumerate(table.columns)}
        names = [plan.target.columns[0], *plan.required[len(plan.target.columns) :]]
        self._lines = [self._at[name] for name in names + columns_of(plan.terms)]
        self._required = [self._at[name] for name in plan.required]
        self._used = sorted({*self._lines, *self._required})
        self.columns = [table.columns[at] for at in self._lines]
        if plan.target.expression:
            self.columns[0] = Column(plan.target.text, "number")
        self.count = 0
        self.missing: dict[str, int] = {}
        self.features: list[Feature] = []
        self.target_values = np.empty(0)

    def __iter__(self) -> Iterator[tuple[Lines, np.ndarray, np.ndarray]]:
        """For each block: its usable rows, their numbers, and the gaps in its incomplete rows."""
        for block in self.table.blocks:
            gaps = np.zeros((len(block), 0), bool)
            if any(column.has_gaps for column in self.table.columns):
                gaps = np.isnan(block)
                incomplete = gaps[self._used].any(axis=0)
                unusable = gaps[self._required].any(axis=0) if self.plan.impute else incomplete
                block, gaps = block[:, ~unusable] if unusable.any() else block, gaps[:, incomplete]
            values, numbers = [block[at] for at in self._lines], block[-1]
            if (target := self.plan.target).expression:
                lines = {name: block[self._at[name]] for name in target.columns}
                values[0] = _finite(target, lines, numbers)
            yield values, numbers, gaps

    def survey(self, most_values: int, loss: str | None) -> None:
        """Count the rows; find their categories, and their targets until past `most_values`."""
        seen = [np.zeros(len(column.labels), bool) for column in self.columns]
        missing, unlabelled = np.zeros(len(self.table.columns) + 1, int), 0
        optional = [at for at in self._used if at not in self._required]
        for values, numbers, gaps in self:
            self.count += len(numbers)
            useless = gaps[self._required].any(axis=0)
            unlabelled += int(useless.sum())
            if self.plan.impute:  # A feature's count is then that of the values filled in.
                gaps[optional] &= ~useless
            missing += gaps.sum(axis=1)
            for codes, found in zip(values, seen, strict=True):
                if len(found):
                    found[(codes[~np.isnan(codes)] if gaps.size else codes).astype(np.intp)] = True
            if len(self.target_values) <= most_values:
                self.target_values = np.union1d(self.target_values, values[0])
            for at, what in [(0, "a count")] * (loss == "poisson") + [(1, "a weight")] * bool(
                self.plan.weight
            ):
                for bad in np.flatnonzero(values[at] < 0)[:1]:
                    problem = f"is negative, and {what} cannot be."
                    self.columns[at].refuse(int(numbers[bad]), float(values[at][bad]), problem)
            for bad in np.flatnonzero(values[0] <= 0)[:1] if loss == "gamma" else ():
                problem = "is not positive, as the gamma loss needs."
                self.columns[0].refuse(int(numbers[bad]), float(values[0][bad]), problem)
        self.missing = {
            self.table.columns[at].name: int(missing[at]) for at in self._used if missing[at]
        }
        self._refuse_loss(self.table.rows - unlabelled)
        if self.plan.by:
            seen[self.first - 1][:] = True
        self.features = list(map(_feature, self.columns, seen))

    def _refuse_loss(self, labelled: int) -> None:
        """Refuse to lose most rows to columns that the user did not ask for, or all to any."""
        if not labelled:
            raise ValueError(f"no row has a value in each of {self.plan.required}.")
        if self.count and (self.plan.chosen or 2 * self.count >= labelled):
            return
        gaps = Counter(self.missing)
        worst = [pair for pair in gaps.most_common() if pair[0] not in self.plan.required]
        listed = ", ".join(f"{name!r} {count:,}" for name, count in worst[:10])
        remedies = (
            "Fill the gaps with --impute."
            if self.plan.chosen
            else "Leave such columns out with --exclude, fill their gaps with --impute, or name "
            "the columns in --features to fit the complete rows alone."
        )
        raise ValueError(
            f"only {self.count:,} of {labelled:,} rows have no missing value. Missing, by column: "
            f"{listed}{', ...' if len(worst) > 10 else '.'} {remedies}"
        )

    def split(self, held: int, seed: int) -> Iterator[tuple[Lines, np.ndarray, np.ndarray]]:
        """Each block with categories as positions among the levels, its row numbers, and which
        of its rows are among the `held` that are kept out of the fit."""
        recode = Recoder(self.features, self.columns)
        random, left = np.random.default_rng(seed) if held else None, self.count
        for values, numbers, _ in self:
            size = len(numbers)
            out = np.zeros(size, bool)
            if random:  # Each block gives its share of the rows still wanted.
                out = random.permutation(size) < round(size * held / max(left, 1))
            left, held = left - size, held - int(out.sum())
            yield recode(values), numbers, out


def _finite(variable: Variable, lines: dict[str, np.ndarray], numbers: np.ndarray) -> np.ndarray:
    values = variable(lines)
    for bad in np.flatnonzero(~np.isfinite(values))[:1]:
        inputs = ", ".join(f"{name} is {lines[name][bad]:g}" for name in variable.columns)
        raise ValueError(f"row {numbers[bad]:.0f}: {variable.text} is not finite where {inputs}.")
    return values


def _with_fills(features: list[Feature], blocks: Iterator[Lines]) -> list[Feature]:
    """The features, each with its mean or its commonest level in these blocks."""
    sums = np.zeros(len(features))
    counts = [np.zeros(len(feature.levels) or 1) for feature in features]
    for block in blocks:
        for at, line in enumerate(block):
            line = line[~np.isnan(line)]
            sums[at] += line.sum()
            levels = len(features[at].levels)
            counts[at] += (
                np.bincount(line.astype(np.intp), minlength=levels) if levels else len(line)
            )
    filled = []
    for feature, total, count in zip(features, sums, counts, strict=True):
        if not count.any():
            raise ValueError(f"column {feature.name!r} has no value in the rows that are fitted.")
        fill = feature.levels[count.argmax()] if feature.levels else float(total / count[0])
        filled.append(replace(feature, fill=fill))
    return filled


def _balanced(sample: Sample, classes: int) -> np.ndarray:
    """Weights with the same sum as before, of which each class has an equal share."""
    parts = [
        (sample.y[part], None if sample.weight is None else sample.weight[part])
        for part in chunks(sample.y)
    ]
    totals = np.sum([np.bincount(y, weight, classes) for y, weight in parts], axis=0)
    factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    weights = Rows(sample.y.shape, np.float64)
    for y, weight in parts:
        weights.extend(factors[y] if weight is None else factors[y] * weight)
    return weights.finish()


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
    def __init__(self, encoding: Encoding, rows: int, weighted: bool, classify: bool) -> None:
        self.x = Design(encoding, rows)
        self.y = Rows((rows,), np.int32 if classify else np.float64)
        self.weight = Rows((rows,), np.float64) if weighted else None

    def extend(self, block: Lines) -> None:
        self.y.extend(block[0])
        if self.weight:
            self.weight.extend(block[1])
        self.x.extend(block[2 if self.weight else 1 :])

    def finish(self) -> Sample:
        return Sample(
            self.x.finish(), self.y.finish(), self.weight.finish() if self.weight else None
        )
