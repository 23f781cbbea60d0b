"""What `talweg fit` found: one dict, printed as JSON or as text."""

from typing import Any, NamedTuple, Self

import numpy as np

from talweg import Result
from talweg.cli import output
from talweg.cli.commands import Fit
from talweg.models.dataset import Dataset
from talweg.models.encoding import Feature
from talweg.models.model import Model
from talweg.models.predictors import Curve
from talweg.models.quality import quality
from talweg.models.terms import columns_of
from talweg.results.inference import ADVICE
from talweg.results.summary import MOST_ROWS, columns, with_interval
from talweg.tables.readings import EPOCH

_MOST_ERRORS = 2_000  # Standard errors need a matrix with this many rows and columns.
_LEVEL = 0.95
_LOSSES = {
    "likelihood": ("squared", "poisson", "logistic", "softmax"),
    "least_squares": ("squared",),
}
_MEASURES = {
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "accuracy": "accuracy",
    "majority_share": "majority's share",
    "auc": "AUC",
    "log_loss": "log loss",
}


class Errors(NamedTuple):
    """The standard errors that are to be reported."""

    kind: str  # as a `Result` takes it
    label: str
    clusters: np.ndarray | None
    notes: list[str]

    @classmethod
    def chosen(cls, given: Fit, loss: str, dataset: Dataset) -> Self:
        kind = given.errors
        if given.cluster:
            return cls(kind, "clustered", dataset.groups, [])
        if kind in _LOSSES and loss not in _LOSSES[kind]:
            note = f"The {loss} loss has no errors of the kind {kind}, so these are the sandwich's."
            return cls("sandwich", "sandwich", None, [note])
        # The likelihood of a regression has the noise as a further unknown.
        is_regression = (kind, loss) == ("likelihood", "squared")
        return cls("least_squares" if is_regression else kind, kind, None, [])


def describe(result: Result, model: Model, dataset: Dataset, wanted: Errors) -> dict[str, Any]:
    names, kind = parameter_names(result, model), wanted.kind
    errors, intervals = {}, {}
    if names and kind != "none" and len(names) <= _MOST_ERRORS:
        errors = by_name(result.standard_errors(kind, clusters=wanted.clusters), names)
        ends = result.intervals(kind, level=_LEVEL, clusters=wanted.clusters)
        low, high = (by_name(each, names) for each in ends)
        intervals = {name: [low[name], high[name]] for name in errors}
    content = output.verdict(result, names)
    # The other kinds that a note names depend on the cost, which the command has chosen itself.
    content["notes"] = [note.partition(ADVICE)[0] for note in content["notes"] + wanted.notes]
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
        "times": [feature.name for feature in model.features if feature.kind == "time"],
        "imputed": {one.name: one.fill for one in model.features if one.fill is not None},
        "references": _references(model),
        "params": by_name(result.params, names),
        "standard_errors": errors,
        "intervals": intervals,
        "errors": wanted.label if errors else "none",
        "clusters": None if wanted.clusters is None else len(np.unique(wanted.clusters)),
        "quality": quality(model, dataset.training),
        "held_out_quality": quality(model, held) if held else None,
    }


def _kind(model: Model) -> str:
    if isinstance(model.predictor, Curve):
        return "formula"
    return "linear" if len(model.predictor.layers) == 1 else "network"


def _references(model: Model) -> dict[str, str]:
    compared = columns_of([term for term in model.terms if not term.full])
    levelled = [one for one in model.features if one.levels and _kind(model) != "formula"]
    return {one.name: one.levels[0] for one in levelled if one.name in compared}


def levels(curve: Curve, features: list[Feature]) -> dict[str, tuple[str, ...]]:
    """The levels of each of a formula's parameters that has one value for each."""
    return {
        name: features[curve.inputs.index(column)].levels
        for name, column in curve.expression.indexed
    }


def parameter_names(result: Result, model: Model) -> dict[str, str]:
    """The user's name for each parameter, by its name in the result. A network's have none."""
    if isinstance(model.predictor, Curve):
        names: dict[str, str] = {}
        levelled = levels(model.predictor, model.features)
        for name in result.params:
            each = enumerate(levelled.get(name, ()))
            names |= {f"{name}[{at}]": f"{name}[{level}]" for at, level in each} or {name: name}
        return names
    if _kind(model) == "network":
        return {}
    terms = _term_names(model)
    if np.ndim(result.params["bias"]) == 0:
        return {"bias": terms[0]} | {f"weights[{at}]": term for at, term in enumerate(terms[1:])}
    names = {}
    for column, label in enumerate(model.classes[-len(result.params["bias"]) :]):
        names[f"bias[{column}]"] = f"{label}: {terms[0]}"
        names |= {
            f"weights[{at}, {column}]": f"{label}: {term}" for at, term in enumerate(terms[1:])
        }
    return names


def _term_names(model: Model) -> list[str]:
    """The intercept, then each encoded column. Any that would pass for a numeric column of the
    table, such as one named "intercept", is put in parentheses."""
    numeric = {feature.name for feature in model.features if not feature.levels}
    is_column = [False]
    for term, width in zip(model.terms, model.encoding.widths, strict=True):
        is_column += [len(term.factors) == 1 and term.factors[0].text in numeric] * width
    return [
        f"({name})" if name in numeric and not own else name
        for name, own in zip(["intercept", *model.encoding.names], is_column, strict=True)
    ]


def by_name(params: dict[str, Any], names: dict[str, str], first_axis: int = 0) -> dict[str, Any]:
    """Each parameter's value. Axes before the first are those of many fits, and give lists."""
    flat = {
        key + (str(list(index)) if index else ""): np.asarray(array)[..., *index].tolist()
        for key, array in (params.items() if names else ())
        for index in np.ndindex(np.shape(array)[first_axis:])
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
    if content["clusters"]:
        counts[0] += f" in {content['clusters']:,} clusters"
    if content["rows_held_out"]:
        counts.append(f"{content['rows_held_out']:,} held out")
    gaps, imputed = content["missing"], content["imputed"]
    if content["rows_left_out"]:
        missing = ", ".join(f"{name} {gaps[name]:,}" for name in gaps if name not in imputed)
        counts.append(f"{content['rows_left_out']:,} left out for missing values ({missing})")
    if filled := ", ".join(f"{name} {gaps[name]:,}" for name in gaps if name in imputed):
        counts.append(f"missing values imputed ({filled})")
    lines += ["; ".join(counts) + ".", "", *output.comparison_blocks(content)]
    if content["params"]:
        lines.append(_parameter_table(content))
    if model == "linear" and content["references"]:
        references = ", ".join(f"{name}={level}" for name, level in content["references"].items())
        lines.append(f"Categories are compared with {references}.")
    if content["params"] and content["dates"]:
        lines.append(f"Dates count in days since {EPOCH:%Y-%m-%d}: {', '.join(content['dates'])}.")
    if content["params"] and content["times"]:
        lines.append(f"Times count in days, so 06:00 is 0.25: {', '.join(content['times'])}.")
    for title, key in (("Fitted rows", "quality"), ("Held-out rows", "held_out_quality")):
        if found := content[key]:
            measures = (
                f"{shown} {found[name]:.4g}" for name, shown in _MEASURES.items() if name in found
            )
            lines.append(f"{title}: {', '.join(measures)}.")
            if recalls := [
                f"{name} {value:.4g}" for name, value in found.get("recall", {}).items()
            ]:
                more = ", ..." if len(recalls) > MOST_ROWS else "."
                lines.append(f"  Recall: {', '.join(recalls[:MOST_ROWS])}{more}")
    return lines


def _parameter_table(content: dict[str, Any]) -> list[list[str]]:
    errors = content["standard_errors"]
    errors = errors if np.isfinite(list(errors.values())).any() else {}
    rows = [["term", *(columns(content["errors"], _LEVEL) if errors else ["estimate"])]]
    for name, value in list(content["params"].items())[:MOST_ROWS]:
        if errors:
            rows.append([name, *with_interval(value, errors[name], *content["intervals"][name])])
        else:
            rows.append([name, f"{value:.6g}"])
    if (more := len(content["params"]) - MOST_ROWS) > 0:
        rows.append([f"and {more:,} more, which --json lists"] + [""] * (len(rows[0]) - 1))
    return rows
