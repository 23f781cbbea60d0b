"""The options --plot and --report. Matplotlib is loaded only when one of them is given."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from talweg.cli import output

if TYPE_CHECKING:
    from talweg import Result
    from talweg.cli.commands import Optimising
    from talweg.cli.findings import Errors
    from talweg.models.dataset import Dataset
    from talweg.models.model import Model


def check(given: Optimising) -> None:
    """Refuse, before any work, pictures that could not be drawn."""
    if not (given.plot or given.report):
        return
    try:
        from talweg import plot
    except ImportError as error:
        raise ValueError(str(error)) from None
    import matplotlib

    matplotlib.use("agg")
    if given.plot:
        plot.check(given.plot)


def draw(
    given: Optimising,
    title: str,
    content: Mapping[str, Any],
    blocks: list[output.Block],
    results: Mapping[str, Result],
    names: Mapping[str, str] | None = None,
    fit: tuple[Model, Dataset, Errors] | None = None,
) -> None:
    """Write the files asked for. `names` are the user's, for the parameters of a `fit`."""
    if not (given.plot or given.report):
        return
    from talweg import plot

    best = results[output.best(results)]

    def descent() -> Any:
        if len(results) == 1:
            return plot.result(best, names=names)
        return plot.compare({f"rate {rate}": run for rate, run in results.items()}, names=names)

    def fitted() -> list[Any]:
        if fit is None:
            return []
        model, dataset, errors = fit
        band: dict[str, Any] = {"result": best, "kind": errors.kind, "clusters": errors.clusters}
        band = band if content["standard_errors"] else {}
        if dataset.held_out:
            return [plot.model(model, dataset.held_out, title="Held-out rows", **band)]
        return [plot.model(model, dataset.training, **band)]

    if (path := given.plot) and path.suffix.lower() == ".gif":
        plot.animate(best, path, names=names)
    elif path:
        plot.save(fitted()[0] if fit and len(results) == 1 else descent(), path)
    if given.report:
        page = [*filter(None, blocks), *output.notes(content), *fitted(), descent()]
        plot.report(given.report, title, content["message"], page, content["status"])
