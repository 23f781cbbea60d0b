"""`talweg predict`: one prediction for each row of a table."""

import csv
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np

from talweg.cli import options, output
from talweg.cli.commands import Predict
from talweg.models import storage
from talweg.models.model import Model
from talweg.models.predictors import PROBABILISTIC, log_probabilities
from talweg.tables import doubts, naming, open_source, read_table

_GAPS = {
    "missing_value": "a missing value",
    "unseen_category": "a category that the fit never saw",
    "undefined": "values at which the model is not finite",
}
Blocks = Iterator[list[list[Any]]]  # Each block is a list of columns, with None for an empty cell.


def run(given: Predict) -> None:
    options.check_outputs([given.model_file, given.file], given.out)
    model = storage.load(given.model_file)
    if given.probabilities and model.loss not in PROBABILISTIC:
        raise ValueError(f"A model with the {model.loss} loss gives no --probabilities.")
    kinds = {feature.name: feature.kind for feature in model.features}
    source = open_source(given.file, list(kinds), options.dialect(given, model.missing))
    table = read_table(source, kinds, every_row=True)
    with naming(given.file):
        doubts.refuse_codes(table)
    counts: Counter[str] = Counter()
    labels = model.classes if given.json else [output.inert(label) for label in model.classes]
    classes = model.classes if given.probabilities else []  # Each has a column of its own.
    blocks = (
        _columns(model, labels, classes, *scored) for scored in model.score_table(table, counts)
    )
    with output.opened(given.out) as stream:
        if given.json:
            _write_json(stream, blocks, classes, counts)
        else:
            _write_csv(stream, blocks, classes)
    notes = table.notes + [
        f"{counts[gap]:,} row(s) have no prediction, for {cause}."
        for gap, cause in _GAPS.items()
        if counts[gap]
    ]
    if counts["imputed"]:
        notes.append(
            f"{counts['imputed']:,} row(s) had a missing value or unseen category imputed."
        )
    output.print_notes(notes)


def _columns(
    model: Model, labels: list[Any], classes: list[Any], known: np.ndarray, scores: np.ndarray
) -> list[list[Any]]:
    cells = np.full((1 + len(classes), len(known)), None)
    predicted = model.predictions(scores)
    cells[0, known] = np.array(labels, object)[predicted] if labels else predicted
    if classes:
        cells[1:, known] = np.exp(log_probabilities(scores)).T
    return cells.tolist()


def _write_csv(stream: TextIO, blocks: Blocks, classes: list[Any]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["prediction", *(output.printable(f"p({label})") for label in classes)])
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
        stream.write((", " if rows else "") + json.dumps(predicted)[1:-1])
        rows += len(predicted)
    empty = json.dumps({gap: counts[gap] for gap in _GAPS})
    stream.write(f'], "rows": {rows}, "empty": {empty}, "imputed": {counts["imputed"]}}}\n')
