"""`talweg fit --by`: a fit for each group, and a row of output for each."""

import csv
import math
import warnings
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np

import talweg as tw
from talweg.cli import findings, output
from talweg.cli.commands import Fit
from talweg.models.dataset import Dataset
from talweg.models.model import Model


class Solver:
    """Takes the place of `minimize`, and keeps the `results` of all groups."""

    def __init__(self, dataset: Dataset) -> None:
        self._groups = dataset.groups

    def __call__(self, *arguments: Any, **options: Any) -> tw.Result:
        with warnings.catch_warnings(action="ignore", category=tw.ConvergenceWarning):
            self.results = tw.minimize_each(*arguments, groups=self._groups, **options)
        return self.results[0]


def report(
    given: Fit, results: tw.Results, model: Model, dataset: Dataset, notes: list[str]
) -> int:
    """Write the groups' rows, and return the exit status."""
    assert dataset.by
    errors = findings.Errors.chosen(given, model.loss, dataset)
    rows = list(_rows(results, model, dataset, errors.kind))
    notes += errors.notes
    if dataset.missing:
        gaps = ", ".join(f"{name} {count:,}" for name, count in dataset.missing.items())
        notes.append(f"{dataset.incomplete_rows:,} rows are left out. Missing values: {gaps}.")
    if bad := sum(row["status"] != "converged" for row in rows):
        notes.append(f"{bad:,} of {len(rows):,} groups found no minimum; their notes say why.")
    if given.out or not given.json:
        with output.opened(given.out) as stream:
            _write_csv(stream, dataset.by.name, rows)
    if given.json:
        output.print_json(
            {"by": dataset.by.name, "errors": errors.label, "groups": rows, "notes": notes}
        )
    else:
        output.print_notes(notes)
    return output.NOT_CONVERGED if bad else 0


def _rows(results: tw.Results, model: Model, dataset: Dataset, kind: str) -> Iterator[dict]:
    assert dataset.by and dataset.groups is not None
    names = findings.parameter_names(results[0], model)
    params = findings.by_name(results.params, names, first_axis=1)
    errors = {}
    if kind != "none":
        errors = findings.by_name(results.standard_errors(kind), names, first_axis=1)
    fits = iter(range(len(results)))
    counts = np.bincount(dataset.groups, minlength=len(dataset.by.levels))
    for label, count in zip(dataset.by.levels, counts.tolist(), strict=True):
        if count:
            status, message, notes, *_ = results._ends.verdict(fit := next(fits))
            texts = notes if status == "converged" else (message, *notes)
        else:
            status, texts = tw.Status.INVALID, ("Each of its rows misses a value.",)
        yield {
            "group": label,
            "status": str(status),
            "rows": count,
            "cost": float(results.cost[fit]) if count else math.nan,
            **{
                key: {name: values[fit] if count else math.nan for name, values in found.items()}
                for key, found in (("params", params), ("standard_errors", errors))
            },
            "notes": [output.translated(text, results.params, names) for text in texts],
        }


def _write_csv(stream: TextIO, by: str, rows: list[dict[str, Any]]) -> None:
    def numbers(row: dict[str, Any]) -> Iterator[tuple[str, float]]:
        for name, value in row["params"].items():
            yield name, value
            if row["standard_errors"]:
                yield f"se({name})", row["standard_errors"][name]

    writer = csv.writer(stream, lineterminator="\n")
    names = [name for name, _ in numbers(rows[0])]
    writer.writerow(map(output.inert, [by, "status", "rows", "cost", *names, "notes"]))
    for row in rows:
        values = [row["cost"], *(value for _, value in numbers(row))]
        label, notes = output.inert(row["group"]), " ".join(row["notes"])
        cells = ["" if math.isnan(value) else value for value in values]
        writer.writerow([label, row["status"], row["rows"], *cells, output.inert(notes)])
