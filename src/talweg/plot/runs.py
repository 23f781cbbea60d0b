"""Whole runs: the picture that suits one, its history, and several side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from talweg.plot import style
from talweg.plot.landscapes import common_view, contour, curve
from talweg.plot.section import Runs, labelled, moved_most, only
from talweg.results.result import Result

_QUANTITIES = {"cost": "cost", "gradient_norm": "gradient norm", "learning_rate": "learning rate"}
_LARGEST_MAPPED = 1000  # parameters; a map of more is slow, and is drawn only on request
_MOST_PANELS = 6
_HEADROOM = [(0, 0), (0, 1.2)]  # the new bottom and top, as shares of the frame


def result(result: Result, ax: Any = None, **options: Any) -> Any:
    """The picture that suits a run. `options` are those of `curve` or `contour`.

    One parameter gives a `curve`, and two a `contour`. More give the `history` and a map over
    the two that moved most, as an array of axes. If `ax` is a single one, it gets the map.

    >>> run = tw.minimize(lambda w: w**2, 5.0, learning_rate=0.4, max_iter=3)
    >>> ax = tw.plot.result(run)
    """
    size = only(result)._parameters.size
    mapped = "parameters" in options or (result._problem is not None and size <= _LARGEST_MAPPED)
    chosen = options.pop("parameters") if "parameters" in options else moved_most(result)
    if "parameter" in options or (mapped and len(chosen) == 1):
        options.pop("colorbar", None)
        options.setdefault("parameter", chosen[0])
        return curve(result, ax, **options)
    if mapped and (size == 2 or isinstance(ax, Axes)):
        return contour(result, ax, parameters=chosen, **options)
    if not mapped:
        _refuse(options)
        return history(result, ax)
    axes = np.ravel(style.new_figure(9.6, 6.8).subplots(2, 2) if ax is None else ax)
    if len(axes) != 4:
        raise ValueError(f"ax must be one pair of axes or four, not {len(axes)}.")
    history(result, axes[:3])
    style.headline(contour(result, axes[3], parameters=chosen, **options), "")
    return axes


def history(results: Result | Runs, ax: Any = None) -> Any:
    """Cost, gradient norm and learning rate against the iteration, for one run or several.

    `ax` holds up to three axes, which get those quantities in that order. A run with
    held-out rows also shows their cost.

    >>> run = tw.minimize(lambda w: w**2, 5.0, learning_rate=0.4, max_iter=3)
    >>> cost, gradient_norm, rate = tw.plot.history(run)
    """
    runs = {"": results} if isinstance(results, Result) else labelled(results)
    if ax is None:
        ax = style.new_figure(10.5, 3.4).subplots(1, 3)
    axes = np.ravel(ax)
    for panel, quantity in zip(axes, _QUANTITIES, strict=False):
        _draw_quantity(style.prepared(panel), runs, quantity)
    if isinstance(results, Result):
        style.headline(axes[0], style.outcome(results))
        if results._validation is not None:
            style.legend(axes[0])
    elif len(runs) <= 4:
        style.legend(axes[0])
    else:
        style.legend(axes[:3][-1], loc="upper left", bbox_to_anchor=(1.02, 1))
    return ax


def compare(results: Runs, ax: Any = None, **options: Any) -> Any:
    """Several runs in one figure. `results` is a list, or a dict from label to result.

    Up to six runs on one or two parameters get a panel each, above their costs against the
    iteration; `ax` then has one pair of axes for each run, and may have another for the costs.
    The panels have the same limits. Other runs share a `history`.
    `options` are those of `curve` or `contour`.

    >>> runs = {f"rate {a}": tw.minimize(np.square, 5.0, learning_rate=a) for a in (0.1, 0.6)}
    >>> axes = tw.plot.compare(runs)
    """
    runs = labelled(results)
    small = all(run._problem and run._parameters.size <= 2 for run in runs.values())
    if not small or len(runs) > _MOST_PANELS:
        _refuse(options)
        return history(results, ax)
    if ax is None:
        columns = len(runs) if len(runs) <= 3 else (len(runs) + 1) // 2
        rows = -(-len(runs) // columns)
        figure = style.new_figure(max(3.5 * columns, 6.4), 3.2 * rows + 2.6)
        grid = figure.add_gridspec(rows + 1, columns, height_ratios=[1.3] * rows + [1])
        places = [*(grid[divmod(at, columns)] for at in range(len(runs))), grid[-1, :]]
        ax = np.array([figure.add_subplot(place) for place in places])
    axes = np.ravel(ax)
    if len(axes) < len(runs):
        raise ValueError(f"{len(runs)} runs need as many axes, and ax has {len(axes)}.")
    options |= common_view(list(runs.values()), options)
    for index, (panel, (label, run)) in enumerate(zip(axes, runs.items(), strict=False)):
        result(run, panel, **{"color": style.colour(index), "colorbar": False} | options)
        style.headline(panel, f"{label}\n{panel.get_title('left')}")
    if len(axes) > len(runs):
        history(results, axes[len(runs)])
    return ax


def _refuse(options: Mapping[str, Any]) -> None:
    if unused := options.keys() - {"names"}:
        raise TypeError(f"This picture has no curve or map, so it takes no {unused.pop()}.")


def _held_out(run: Result) -> np.ndarray | None:
    return None if run._validation is None else style.bounded(run._validation)


def _draw_validation(ax: Axes, costs: np.ndarray, label: str, colour: str) -> None:
    """A dashed line, with a ring where it is lowest."""
    name = f"{label}, validation" if label else "validation"
    ring: dict[str, Any] = {"marker": "o", "markerfacecolor": "none", "markersize": 8}
    ax.plot(costs, "--", color=colour, label=name, markevery=[np.nanargmin(costs)], **ring)


def _draw_quantity(ax: Axes, runs: Mapping[str, Result], quantity: str) -> None:
    series = [style.bounded(getattr(run.history, quantity)) for run in runs.values()]
    # Runs that diverge leave at the top, so that the others are not flattened.
    pairs = zip(runs.values(), series, strict=True)
    stable = [values for run, values in pairs if run.status != "diverged"]
    some_diverge = quantity != "learning_rate" and 0 < len(stable) < len(series)
    shown = np.concatenate(
        [*stable, *(values[:1] for values in series)] if some_diverge else series
    )
    held_out = [_held_out(run) if quantity == "cost" else None for run in runs.values()]
    if not some_diverge:
        shown = np.concatenate([shown, *(each for each in held_out if each is not None)])
    if quantity != "learning_rate" or np.median(rates := np.nan_to_num(shown)) < rates.max() / 20:
        style.choose_scale(ax, shown, series[0][0])
    if some_diverge:
        if ax.get_yscale() == "linear":
            ax.update_datalim([(0, np.nanmin(shown)), (0, np.nanmax(shown))])
            ax.autoscale_view(scalex=False)
        ax.set_ylim(*ax.transData.inverted().transform(ax.transAxes.transform(_HEADROOM))[:, 1])
    for index, ((label, run), values) in enumerate(zip(runs.items(), series, strict=True)):
        ax.plot(
            run.history.iteration,
            np.maximum(values, ax.get_ylim()[0] / 1e3) if ax.get_yscale() == "log" else values,
            color=style.colour(index),
            linestyle=("-", "--", ":")[index // len(style.COLOURS) % 3],
            linewidth=1.4,
            marker="o" if len(values) <= 40 else "",
            markersize=3,
            label=label or "training",
        )
        if (costs := held_out[index]) is not None:
            _draw_validation(ax, costs, label, style.colour(index if label else 1))
    if quantity == "learning_rate" and ax.get_yscale() == "linear":
        ax.set_ylim(0, 1.1 * max(ax.get_ylim()[1], 0) or 1)
    _scale_iterations(ax, [max(run.iterations, 1) for run in runs.values()])
    ax.set(xlabel="iteration", ylabel=_QUANTITIES[quantity])
    ax.grid(color="#ececec", linewidth=0.6)


def _scale_iterations(ax: Axes, lengths: list[int]) -> None:
    """The axis is logarithmic where the longest run would hide the shortest."""
    if max(lengths) > max(50 * min(lengths), 200):
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
        ax.set_xlim(0, 1.3 * max(lengths))
    else:
        ax.set_xlim(-0.04 * max(lengths), 1.04 * max(lengths))
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter("{x:,.0f}")
