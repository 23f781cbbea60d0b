"""`talweg predict`: one prediction for each row of a table."""

from __future__ import annotations

import csv
import json as jsonlib
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import numpy as np
import typer

from talweg.cli import options, output
from talweg.files import replacing

if TYPE_CHECKING:
    from talweg.models.model import Model

_GAPS = {
    "missing_value": "a missing value",
    "unseen_category": "a category that the fit never saw",
    "undefined": "values at which the model is not finite",
}
Blocks = Iterator[list[list[Any]]]  # Each block is a list of columns, with None for an empty cell.


def predict(
    model_file: Annotated[Path, typer.Argument(help="A model saved by talweg fit --out.")],
    file: Annotated[Path, typer.Argument(help="A table with the model's columns; - for a pipe.")],
    probabilities: Annotated[
        bool, options.output("Add each class's probability.", "--probabilities")
    ] = False,
    out: Annotated[Path | None, options.output("Write to this file instead.")] = None,
    json: options.Json = False,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    sheet: options.Sheet = None,
    missing: options.Missing = None,
) -> None:
    """Print a saved model's prediction for each row of a table, as CSV."""
    from talweg.models import storage
    from talweg.models.predictors import PROBABILISTIC
    from talweg.tables import Dialect, doubts, naming, open_source, read_table

    options.check_outputs([model_file, file], out)
    model = storage.load(model_file)
    if probabilities and model.loss not in PROBABILISTIC:
        raise ValueError(f"A model with the {model.loss} loss gives no --probabilities.")
    kinds = {feature.name: feature.kind for feature in model.features}
    dialect = Dialect(encoding, decimal, dates, sheet, (*model.missing, *options.split(missing)))
    table = read_table(open_source(file, list(kinds), dialect), kinds, every_row=True)
    with naming(file):
        doubts.refuse_codes(table)
    counts: Counter[str] = Counter()
    labels = model.classes if json else [output.inert(label) for label in model.classes]
    blocks = (
        _columns(model, labels, probabilities, *scored)
        for scored in model.score_table(table, counts)
    )

    def write(stream: TextIO) -> None:
        if json:
            _write_json(stream, blocks, model.classes if probabilities else [], counts)
        else:
            header = ["prediction", *(f"p({label})" for label in model.classes * probabilities)]
            _write_csv(stream, blocks, header)

    if out is None:
        write(sys.stdout)
    else:
        with (
            replacing(out) as temporary,
            temporary.open("w", encoding="utf-8", newline="") as stream,
        ):
            write(stream)
    notes = table.notes + [
        f"{counts[gap]:,} row(s) have no prediction, for {cause}."
        for gap, cause in _GAPS.items()
        if counts[gap]
    ]
    if counts["imputed"]:
        notes.append(
            f"{counts['imputed']:,} row(s) had a missing value or unseen category imputed."
        )
    for note in notes:
        print(f"note: {output.printable(note)}", file=sys.stderr)


def _columns(
    model: Model, labels: list[Any], probabilities: bool, known: np.ndarray, scores: np.ndarray
) -> list[list[Any]]:
    from talweg.models.predictors import log_probabilities

    cells = np.full((1 + len(labels) * probabilities, len(known)), None)
    predicted = model.predictions(scores)
    cells[0, known] = np.array(labels, object)[predicted] if labels else predicted
    if probabilities:
        cells[1:, known] = np.exp(log_probabilities(scores)).T
    return cells.tolist()


def _write_csv(stream: TextIO, blocks: Blocks, header: list[str]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(output.printable, header))
    for columns in blocks:
        writer.writerows(zip(*columns, strict=True))


def _write_json(stream: TextIO, blocks: Blocks, classes: list[Any], counts: Counter[str]) -> None:
    """Write block by block, so that the predictions need not fit in memory."""
    stream.write('{"predictions": [')
    rows = 0
    for predicted, *chances in blocks:
        if classes:
            predicted = [
                {"prediction": label, "probabilities": dict(zip(classes, row, strict=True))}
                for label, *row in zip(predicted, *chances, strict=True)
            ]
        stream.write(", " * bool(rows) + jsonlib.dumps(predicted)[1:-1])
        rows += len(predicted)
    empty = jsonlib.dumps({gap: counts[gap] for gap in _GAPS})
    stream.write(f'], "rows": {rows}, "empty": {empty}, "imputed": {counts["imputed"]}}}\n')
