"""The steps of `talweg fit`: choose the columns, read them, fit, and report."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import talweg as tw
from talweg.cli import findings, options, output, pictures
from talweg.models import storage
from talweg.models.dataset import Dataset, prepare
from talweg.models.expression import CONSTANTS, Expression, parse_formula
from talweg.models.learner import Learner, fit_curve
from talweg.models.losses import CLASSIFICATION, REGRESSION, choose_loss
from talweg.models.model import Model
from talweg.models.predictors import Curve, Layers
from talweg.tables import Dialect, Source, naming, open_source, read_table, refuse_doubts

Given = Mapping[str, Any]  # The command's options, by name.


def run(given: Given) -> int:
    """Fit, print and save as the options say, and return the exit status."""
    _check(given)
    pictures.check(given)
    runs = options.runs(given)
    target, expression = (
        parse_formula(given["formula"]) if given["formula"] else (given["target"], None)
    )
    dialect = Dialect(*(given[name] for name in ("encoding", "decimal", "dates", "sheet")))
    expected = [target, *(expression.names if expression else options.split(given["features"]))]
    source = open_source(given["file"], expected, dialect)
    if given["target"] and source.find(given["target"]) != source.find(target):
        raise ValueError(f"--target is {given['target']!r}, but the formula predicts {target!r}.")
    curve = _curve(given, source, target, expression) if expression else None
    dataset, notes = _read(given, source, target, curve)
    if curve:
        notes.append(_formula_note(curve))
    with warnings.catch_warnings(action="ignore", category=tw.ConvergenceWarning):
        fits = {rate: _fit(given, dataset, curve, settings) for rate, settings in runs.items()}
    results = {rate: result for rate, (result, _) in fits.items()}
    result, model = fits[output.best(results)]
    content = findings.describe(result, model, dataset, given["errors"])
    content |= output.comparison(results)
    content["notes"] = notes + content["notes"]
    if as_planned := _trained_as_planned(given, result):
        content["message"] = (
            f"budget: the network trained for its {result.iterations:,} planned epochs, to a point "
            "that need not be a minimum. Judge it by --holdout; --max-iter sets the epochs."
        )
    if given["out"] and result.status == "diverged":
        content["notes"].append(f"The fit diverged, so {given['out']} is not written.")
    elif given["out"]:
        storage.save(model, given["out"])
    blocks, names = findings.blocks(content), findings.parameter_names(result, model)
    output.show(content, blocks, given["json"])
    title = given["formula"] or f"{model.target} in {source.path.name}"
    pictures.draw(given, title, content, blocks, results, names, (model, dataset))
    return 0 if result.converged or as_planned else output.NOT_CONVERGED


def _trained_as_planned(given: Given, result: tw.Result) -> bool:
    """Whether a network ran the epochs that `Learner` chose for it, and gained by them."""
    planned = given["hidden"] and given["method"] in (None, "auto", "adam")
    limited = given["max_iter"] is not None or given["max_time"] is not None
    gained = result.status == "budget" and result.cost < result.history.cost[0]
    return bool(planned and not limited and gained)


def _check(given: Given) -> None:
    """Refuse options that make no sense together, before the file is read."""
    if not given["target"] and not given["formula"]:
        raise ValueError("Name the column to predict with --target, or give a --formula.")
    needs = {
        "quantile": (given["loss"] == "quantile", "--loss quantile"),
        "delta": (given["loss"] == "huber", "--loss huber"),
        "activation": (given["hidden"], "--hidden"),
        **dict.fromkeys(("start", "lower", "upper"), (given["formula"], "--formula")),
        **dict.fromkeys(
            ("features", "exclude", "categorical", "hidden"),
            (not given["formula"], "--target, not --formula"),
        ),
    }
    for name, (met, need) in needs.items():
        if given[name] not in (None, []) and not met:
            raise ValueError(f"--{name} goes with {need}.")
    losses = REGRESSION if given["formula"] else REGRESSION + CLASSIFICATION
    if given["loss"] not in (None, *losses):
        raise ValueError(f"--loss must be one of {', '.join(losses)}, not {given['loss']!r}.")
    if not 0 <= given["holdout"] < 1:
        raise ValueError(f"--holdout must be a share below 1, such as 0.2, not {given['holdout']}.")
    _hidden(given)
    options.check_outputs(
        [given["file"]], *(given[name] for name in ("out", "checkpoint", "plot", "report"))
    )


def _hidden(given: Given) -> tuple[int, ...]:
    sizes = [] if given["hidden"] is None else given["hidden"].split(",")
    if not all(size.strip().isdecimal() and int(size) for size in sizes):
        raise ValueError(f"--hidden needs layer sizes such as 64,64, not {given['hidden']!r}.")
    return tuple(map(int, sizes))


def _curve(given: Given, source: Source, target: str, expression: Expression) -> Curve:
    """Tell the formula's columns from its parameters, which start at 1 unless stated."""
    stated = options.named(given["start"])
    # `a` is not the column `A` if the formula has both.
    exact = {source.find(name) for name in (target, *expression.names) if name in source.names}
    inputs = [
        name
        for name in expression.names
        if name not in stated
        and source.has(name)
        and (name in source.names or source.find(name) not in exact)
    ]
    names = [
        name for name in expression.names if name in stated or name not in (*inputs, *CONSTANTS)
    ]
    if not inputs or not names:
        raise ValueError(
            f"The formula needs a column and a parameter. Its names are {expression.names}; "
            f"the columns of {source.path} are {source.names[:30]}."
        )
    start = dict.fromkeys(names, 1.0) | options.values("--start", given["start"], names)
    for side, limits in options.bounds(given, names).items():
        for name in set(limits) - set(stated):
            start[name] = (max if side == "lower" else min)(start[name], limits[name])
    return Curve(expression, inputs, start, given["loss"] == "poisson")


def _formula_note(curve: Curve) -> str:
    start = ", ".join(f"{name} = {value:g}" for name, value in curve.params.items())
    return f"The formula's columns are {', '.join(curve.inputs)}. Its parameters began at {start}."


def _read(
    given: Given, source: Source, target: str, curve: Curve | None
) -> tuple[Dataset, list[str]]:
    def columns(names: list[str]) -> list[str]:
        return [source.names[source.find(name)] for name in names]

    def listed(option: str) -> list[str]:
        return columns(options.split(given[option], whole=source.names))

    roles = columns([target, given["weight"]] if given["weight"] else [target])
    chosen = columns(curve.inputs) if curve else listed("features")
    if twice := [name for at, name in enumerate(roles) if name in roles[:at] + chosen]:
        raise ValueError(f"The column {twice[0]!r} can be only one of target, weight and feature.")
    unwanted, categorical = {*roles, *listed("exclude"), ""}, listed("categorical")
    features = [name for name in chosen or source.names if name not in unwanted]
    kinds: dict[str, str | None] = {
        name: "category" if name in categorical else None for name in roles + features
    }
    kinds |= dict.fromkeys(roles[1:], "number")
    if curve and len(kinds) < len(roles + features):
        raise ValueError("The formula spells one column in two ways.")
    table = read_table(source, kinds)
    empty = [column.name for column in table.columns if column.kind is None]
    loss = given["loss"] or ("squared" if curve else None)
    with naming(source.path):
        if not table.rows:
            raise ValueError("it has a header but no rows.")
        if needed := [name for name in empty if name in roles + chosen]:
            raise ValueError(f"column {needed[0]!r} has no values.")
        refuse_doubts(table, categorical)
        for column in table.columns if curve else []:
            column.require_numbers("a formula needs numbers")
        dataset = prepare(table, len(roles) > 1, loss, given["holdout"], given["seed"])
    return dataset, table.notes + [
        f"Column {name!r} has no values and is left out." for name in empty
    ]


def _fit(
    given: Given, dataset: Dataset, curve: Curve | None, settings: dict[str, Any]
) -> tuple[tw.Result, Model]:
    classes = len(dataset.classes)
    shape = {name: given[name] for name in ("delta", "quantile") if given[name] is not None}
    loss = choose_loss(given["loss"] or ("logistic" if classes else "squared"), classes, **shape)
    predictor: Curve | Layers
    if curve:
        settings = settings | options.bounds(given, list(curve.params))
        result = fit_curve(
            curve, loss, *dataset.training, l1=given["l1"], l2=given["l2"], **settings
        )
        predictor = replace(curve, params=result.params)
    else:
        activation = given["activation"] or "relu"
        learner = Learner(loss, classes, _hidden(given), activation, given["l1"], given["l2"])
        result = learner.fit(*dataset.training, **settings)
        predictor = learner.predictor()
    return result, Model(dataset.target, loss.name, dataset.classes, dataset.features, predictor)
