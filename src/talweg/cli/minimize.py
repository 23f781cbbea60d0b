"""`talweg minimize`: the steps and the verdict for a typed expression."""

import warnings
from typing import Any

import talweg as tw
from talweg.cli import options, output, pictures
from talweg.cli.commands import Minimize
from talweg.models.expression import CONSTANTS, parse

_STEPS_AT_EACH_END = 12


def run(given: Minimize) -> int:
    """Minimise and print as the options say, and return the exit status."""
    options.check_outputs([], given.checkpoint, given.plot, given.report)
    pictures.check(given)
    parsed, stated = parse(given.expression), options.named(given.start)
    names = [name for name in parsed.names if name not in CONSTANTS or name in stated]
    if not names:
        raise ValueError("The expression has no parameter to minimise over.")
    point = options.values("--start", given.start or ["0"], names)
    if lacking := [name for name in names if name not in point]:
        raise ValueError(f"{', '.join(lacking)}: no start. Add --start {lacking[0]}=NUMBER.")
    shared: dict[str, Any] = {"l1": given.l1, "l2": given.l2, **options.bounds(given, names)}
    with warnings.catch_warnings(action="ignore", category=tw.ConvergenceWarning):
        results = {
            rate: tw.minimize(parsed, point, **shared, **settings)
            for rate, settings in options.runs(given).items()
        }
    result = results[output.best(results)]
    content = _describe(result) | output.comparison(results)
    blocks = _blocks(content)
    output.show(content, blocks, given.json)
    pictures.draw(given, given.expression, content, blocks, results)
    asked_for = result.status == "budget" and given.is_limited
    return 0 if result.converged or asked_for else output.NOT_CONVERGED


def _point(result: tw.Result) -> dict[str, Any]:
    return output.verdict(result) | {
        "params": {name: float(value) for name, value in result.params.items()}
    }


def _describe(result: tw.Result) -> dict[str, Any]:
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
