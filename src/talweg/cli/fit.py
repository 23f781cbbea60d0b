"""`talweg fit`: check the options, read the table, fit, and report."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

import talweg as tw
from talweg.cli import choosing, findings, groups, options, output, pictures
from talweg.cli.commands import Fit, Values
from talweg.models import storage
from talweg.models.dataset import Dataset
from talweg.models.learner import Learner, fit_curve
from talweg.models.losses import CLASSIFICATION, REGRESSION, choose_loss
from talweg.models.model import Model
from talweg.models.predictors import Curve, Layers


def run(given: Fit) -> int:
    """Fit, print and save as the options say, and return the exit status."""
    _check(given)
    pictures.check(given)
    runs = options.runs(
        given, batch_size=given.batch_size, shuffle=given.shuffle, threads=given.threads
    )
    dataset, curve, notes = choosing.read(given)
    if given.by:
        solver = groups.Solver(dataset)
        _, model = _fit(given, dataset, curve, runs.popitem()[1] | {"solver": solver})
        return groups.report(given, solver.results, model, dataset, notes)
    with warnings.catch_warnings(action="ignore", category=tw.ConvergenceWarning):
        fits = {rate: _fit(given, dataset, curve, settings) for rate, settings in runs.items()}
    results = {rate: result for rate, (result, _) in fits.items()}
    result, model = fits[output.best(results)]
    errors = findings.Errors.chosen(given, model.loss, dataset)
    content = findings.describe(result, model, dataset, errors)
    content |= output.comparison(results)
    content["notes"] = notes + content["notes"]
    if as_planned := _trained_as_planned(given, result):
        content["message"] = (
            f"{result.status}: the network trained for its {result.iterations:,} planned epochs, "
            "to a point that need not be a minimum. Judge it by --holdout; --max-iter sets the "
            "epochs."
        )
    if given.out and result.status == "diverged":
        content["notes"].append(f"The fit diverged, so {given.out} is not written.")
    elif given.out:
        storage.save(model, given.out)
    blocks, names = findings.blocks(content), findings.parameter_names(result, model)
    output.show(content, blocks, given.json)
    title = given.formula or f"{model.target} in {given.file.name}"
    pictures.draw(given, title, content, blocks, results, names, (model, dataset, errors))
    return 0 if result.converged or as_planned else output.NOT_CONVERGED


def _trained_as_planned(given: Fit, result: tw.Result) -> bool:
    """Whether a network ran the epochs that `Learner` chose for it, and gained by them."""
    planned = given.hidden and given.method in (None, "auto", "adam")
    finished = result.status == "budget" or result._limit is not None
    first = result._problem.first_value if result._problem else result.cost
    return bool(planned and not given.is_limited and finished and result.cost < first)


def _check(given: Fit) -> None:
    """Refuse options that make no sense together, before the file is read."""
    if not given.target and not given.formula:
        raise ValueError("Name the column to predict with --target, or give a --formula.")
    if given.by and len(given.by) > 1:
        joined = " and ".join(given.by)
        raise ValueError(f"--by takes one column. Join {joined} in a column of the file.")
    needs = {
        "quantile": (given.loss == "quantile", "--loss quantile"),
        "delta": (given.loss == "huber", "--loss huber"),
        "activation": (given.hidden, "--hidden"),
        **dict.fromkeys(("start", "lower", "upper"), (given.formula, "--formula")),
        **dict.fromkeys(
            ("features", "exclude", "class_weight", "hidden"),
            (not given.formula, "--target, not --formula"),
        ),
    }
    for name, (met, need) in needs.items():
        if getattr(given, name) not in (None, []) and not met:
            raise ValueError(f"--{name.replace('_', '-')} goes with {need}.")
    for name in ("hidden", "holdout", "class_weight", "checkpoint", "plot", "report"):
        if given.by and getattr(given, name):
            raise ValueError(f"--{name.replace('_', '-')} is for a single fit, so not for --by.")
    if given.cluster and (given.by or given.hidden or given.errors != "sandwich"):
        raise ValueError("--cluster is for the sandwich errors of one linear model or formula.")
    if given.by and "," in (given.learning_rate or ""):
        raise ValueError("--by takes one --learning-rate.")
    losses = REGRESSION if given.formula else REGRESSION + CLASSIFICATION
    if given.loss not in (None, *losses):
        raise ValueError(f"--loss must be one of {', '.join(losses)}, not {given.loss!r}.")
    if not 0 <= given.holdout < 1:
        raise ValueError(f"--holdout must be a share below 1, such as 0.2, not {given.holdout}.")
    _hidden(given)
    options.check_outputs([given.file], given.out, given.checkpoint, given.plot, given.report)


def _hidden(given: Fit) -> tuple[int, ...]:
    sizes = [] if given.hidden is None else given.hidden.split(",")
    if not all(size.strip().isdecimal() and int(size) for size in sizes):
        raise ValueError(f"--hidden needs layer sizes such as 64,64, not {given.hidden!r}.")
    return tuple(map(int, sizes))


def _with_levels(curve: Curve, levels: dict[str, tuple[str, ...]], start: Values) -> Curve:
    """The curve with one start for each level of a parameter such as a[site]."""
    names = {name: [f"{name}[{level}]" for level in each] for name, each in levels.items()}
    known = [one for each in names.values() for one in each]
    stated = options.values("--start", options.by_level(start, levels)[1], known)
    starts = {
        name: np.array([stated.get(one, curve.params[name]) for one in each])
        for name, each in names.items()
    }
    return replace(curve, params=curve.params | starts)


def _fit(
    given: Fit, dataset: Dataset, curve: Curve | None, settings: dict[str, Any]
) -> tuple[tw.Result, Model]:
    classes = len(dataset.classes)
    shape = {"delta": given.delta, "quantile": given.quantile}
    stated = {name: value for name, value in shape.items() if value is not None}
    loss = choose_loss(given.loss or ("logistic" if classes else "squared"), classes, **stated)
    predictor: Curve | Layers
    rows = dataset.training._replace(weight=dataset.fit_weight)
    features, terms = dataset.encoding.features, dataset.encoding.terms
    if curve:
        settings = settings | options.bounds(given, list(curve.params))
        curve = _with_levels(curve, findings.levels(curve, features), given.start)
        result = fit_curve(curve, loss, *rows, l1=given.l1, l2=given.l2 or 0.0, **settings)
        predictor = replace(curve, params=result.params)
    else:
        activation = given.activation or "relu"
        learner = Learner(loss, classes, _hidden(given), activation, given.l1, given.l2)
        result = learner.fit(*rows, **settings)
        predictor = learner.predictor()
    missing = options.dialect(given).missing
    model = Model(dataset.target, loss.name, dataset.classes, features, predictor, terms, missing)
    return result, model
