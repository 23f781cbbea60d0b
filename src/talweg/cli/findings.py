"""What `talweg fit` found: one dict, printed as JSON or as text."""

from typing import Any

import numpy as np

from talweg import Result
from talweg.cli import output
from talweg.descent.summary import MOST_ROWS, rounded
from talweg.models.dataset import Dataset
from talweg.models.model import Model
from talweg.models.predictors import Curve
from talweg.tables.readings import EPOCH

_MOST_ERRORS = 2_000  # Standard errors need a matrix with this many rows and columns.
_MEASURES = {
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "accuracy": "accuracy",
    "log_loss": "log loss",
}


def describe(result: Result, model: Model, dataset: Dataset, kind: str) -> dict[str, Any]:
    names = parameter_names(result, model)
    errors = {}
    if names and kind != "none" and len(names) <= _MOST_ERRORS:
        errors = _by_name(result.standard_errors(kind), names)
    content = output.verdict(result, names)
    if len(names) > _MOST_ERRORS and kind != "none":
        content["notes"].append(f"There are no standard errors above {_MOST_ERRORS:,} parameters.")
    held = dataset.held_out
    return content | {
        "task": "classification" if model.classes else "regression",
        "model": _kind(model),
        "target": model.target,
        "loss": model.loss,
        "classes": model.classes,
        "rows": len(dataset.training.y),
        "rows_held_out": len(held.y) if held else 0,
        "rows_left_out": dataset.incomplete_rows,
        "missing": dataset.missing,
        "dates": [feature.name for feature in model.features if feature.kind == "date"],
        "references": {one.name: one.levels[0] for one in model.features if one.levels},
        "params": _by_name(result.params, names),
        "standard_errors": errors,
        "errors": kind if errors else "none",
        "quality": model.quality(dataset.training),
        "held_out_quality": model.quality(held) if held else None,
    }


def _kind(model: Model) -> str:
    if isinstance(model.predictor, Curve):
        return "formula"
    return "linear" if len(model.predictor.layers) == 1 else "network"


def parameter_names(result: Result, model: Model) -> dict[str, str]:
    """The user's name for each parameter, by its name in the result. A network's have none."""
    if _kind(model) != "linear":
        return {name: name for name in result.params} if _kind(model) == "formula" else {}
    terms = ["intercept", *model.terms]
    numeric = {feature.name for feature in model.features if not feature.levels}
    # A numeric column keeps its own name, whatever else would be called so.
    owners = [False] + [not one.levels for one in model.features for _ in one.terms]
    terms = [
        f"({term})" if term in numeric and not own else term
        for term, own in zip(terms, owners, strict=True)
    ]
    if np.ndim(result.params["bias"]) == 0:
        return {"bias": terms[0]} | {f"weights[{at}]": term for at, term in enumerate(terms[1:])}
    names = {}
    for column, label in enumerate(model.classes[-len(result.params["bias"]) :]):
        names[f"bias[{column}]"] = f"{label}: {terms[0]}"
        names |= {
            f"weights[{at}, {column}]": f"{label}: {term}" for at, term in enumerate(terms[1:])
        }
    return names


def _by_name(params: dict[str, Any], names: dict[str, str]) -> dict[str, float]:
    flat = {
        key + (str(list(index)) if index else ""): float(value)
        for key, array in (params.items() if names else ())
        for index, value in np.ndenumerate(array)
    }
    return {name: flat[key] for key, name in names.items()}


def blocks(content: dict[str, Any]) -> list[output.Block]:
    """The content as lines and tables, but for the verdict."""
    target, classes = content["target"], [str(label) for label in content["classes"]]
    if classes:
        target += f" ({', '.join(classes[:10])}{', ...' if len(classes) > 10 else ''})"
    task, model, loss = content["task"].capitalize(), content["model"], content["loss"]
    lines: list[output.Block] = [f"{task} of {target}: {model} model, {loss} loss."]
    counts = [f"{content['rows']:,} rows fitted"]
    if content["rows_held_out"]:
        counts.append(f"{content['rows_held_out']:,} held out")
    if content["rows_left_out"]:
        missing = ", ".join(f"{name} {count:,}" for name, count in content["missing"].items())
        counts.append(f"{content['rows_left_out']:,} left out for missing values ({missing})")
    lines += ["; ".join(counts) + ".", "", *output.comparison_blocks(content)]
    if content["params"]:
        lines.append(_parameter_table(content))
    if model == "linear" and content["references"]:
        references = ", ".join(f"{name}={level}" for name, level in content["references"].items())
        lines.append(f"Categories are compared with {references}.")
    if content["params"] and content["dates"]:
        lines.append(f"Dates count in days since {EPOCH:%Y-%m-%d}: {', '.join(content['dates'])}.")
    for title, key in (("Fitted rows", "quality"), ("Held-out rows", "held_out_quality")):
        if content[key]:
            measures = (f"{_MEASURES[name]} {value:.4g}" for name, value in content[key].items())
            lines.append(f"{title}: {', '.join(measures)}.")
    return lines


def _parameter_table(content: dict[str, Any]) -> list[list[str]]:
    errors = content["standard_errors"]
    errors = errors if np.isfinite(list(errors.values())).any() else {}
    rows = [["term", "estimate"] + [f"std. error ({content['errors']})"] * bool(errors)]
    for name, value in list(content["params"].items())[:MOST_ROWS]:
        rows.append([name, *(rounded(value, errors[name]) if errors else [f"{value:.6g}"])])
    if (more := len(content["params"]) - MOST_ROWS) > 0:
        rows.append([f"and {more:,} more, which --json lists"] + [""] * (len(rows[0]) - 1))
    return rows
