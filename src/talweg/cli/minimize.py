"""`talweg minimize`: the steps and the verdict for a typed expression."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Annotated, Any

import typer

from talweg.cli import options, output, pictures

if TYPE_CHECKING:
    from talweg import Result

_STEPS_AT_EACH_END = 12


def minimize(
    expression: Annotated[str, typer.Argument(help='The cost, such as "(w - 3)^2".')],
    start: options.Start = None,
    lower: options.Lower = None,
    upper: options.Upper = None,
    l1: Annotated[float, typer.Option(help="Add L1 times the sum of |parameter|.")] = 0.0,
    l2: Annotated[float, typer.Option(help="Add L2/2 times the sum of parameter^2.")] = 0.0,
    method: options.Method = None,
    learning_rate: options.LearningRate = None,
    max_iter: options.MaxIter = None,
    max_time: options.MaxTime = None,
    tol: options.Tol = None,
    starts: options.Starts = None,
    seed: options.Seed = 0,
    checkpoint: options.Checkpoint = None,
    dtype: options.Dtype = "float64",
    json: options.Json = False,
    plot: options.Plot = None,
    report: options.Report = None,
) -> None:
    """Minimise an expression, and show the steps."""
    given = dict(locals())
    import talweg as tw
    from talweg.models.expression import CONSTANTS, parse

    options.check_outputs([], checkpoint, plot, report)
    pictures.check(given)
    parsed = parse(expression)
    names = [name for name in parsed.names if name not in CONSTANTS or name in options.named(start)]
    if not names:
        raise ValueError("The expression has no parameter to minimise over.")
    point = options.values("--start", start or ["0"], names)
    if lacking := [name for name in names if name not in point]:
        raise ValueError(f"{', '.join(lacking)}: no start. Add --start {lacking[0]}=NUMBER.")
    shared: dict[str, Any] = {"l1": l1, "l2": l2, **options.bounds(given, names)}
    with warnings.catch_warnings(action="ignore", category=tw.ConvergenceWarning):
        results = {
            rate: tw.minimize(parsed, point, **shared, **settings)
            for rate, settings in options.runs(given).items()
        }
    result = results[output.best(results)]
    content = _describe(result) | output.comparison(results)
    blocks = _blocks(content)
    output.show(content, blocks, json)
    pictures.draw(given, expression, content, blocks, results)
    asked_for = result.status == "budget" and (max_iter is not None or max_time is not None)
    raise typer.Exit(0 if result.converged or asked_for else output.NOT_CONVERGED)


def _point(result: Result) -> dict[str, Any]:
    return output.verdict(result) | {
        "params": {name: float(value) for name, value in result.params.items()}
    }


def _describe(result: Result) -> dict[str, Any]:
    history = result.history
    steps = {
        "iteration": history.iteration.tolist(),
        "params": {name: values.tolist() for name, values in history.params.items()},
        "cost": history.cost.tolist(),
        "gradient_norm": history.gradient_norm.tolist(),
        "learning_rate": history.learning_rate.tolist(),
    }
    return _point(result) | {"minima": [_point(one) for one in result.minima], "history": steps}


def _blocks(content: dict[str, Any]) -> list[output.Block]:
    history, names = content["history"], list(content["params"])
    columns = [
        *history["params"].values(),
        history["cost"],
        history["gradient_norm"],
        history["learning_rate"],
    ]
    rows = [
        [str(iteration), *(f"{value:.6g}" for value in values)]
        for iteration, *values in zip(history["iteration"], *columns, strict=True)
    ]
    rows[0][-1] = ""
    if len(rows) > 2 * _STEPS_AT_EACH_END + 1:
        rows[_STEPS_AT_EACH_END:-_STEPS_AT_EACH_END] = [["..."] + [""] * len(columns)]
    blocks = output.comparison_blocks(content)
    blocks.append([["step", *names, "cost", "|gradient|", "rate"], *rows])
    if len(content["minima"]) > 1:
        ends = [
            [end["status"], *(f"{value:.6g}" for value in (*end["params"].values(), end["cost"]))]
            for end in content["minima"]
        ]
        blocks.append([["ends of the starts", *names, "cost"], *ends])
    point = ", ".join(f"{name} = {value:.10g}" for name, value in content["params"].items())
    return [*blocks, f"{point}; cost {content['cost']:.10g}"]
