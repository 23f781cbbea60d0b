"""The cost that a fixed number of steps reaches, against the learning rate."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from talweg.driver.minimize import minimize
from talweg.plot import style
from talweg.results.result import ConvergenceWarning

_DECADES = 40  # on each side of 1, in the search for a rate that diverges
_BISECTIONS = 10


def sweep(
    cost: Callable[..., Any],
    start: Any,
    data: Any = None,
    *,
    rates: Sequence[float] | np.ndarray | None = None,
    max_iter: int = 20,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Run `max_iter` iterations at each rate. Mark the best rate, and where divergence begins.

    A rate diverges if its run says so, or ends above its start. The default `rates` cover the
    four decades below the first that does. `options` are those of `talweg.minimize`.

    >>> ax = tw.plot.sweep(lambda w: w**2, 5.0, rates=[0.1, 0.5, 0.9, 1.1], max_iter=5)
    """
    if options.get("checkpoint") is not None:
        raise ValueError("A checkpoint holds one run, so sweep takes none.")
    options = {"tol": 0, "progress": False, "max_iter": max_iter} | options

    @cache
    def run(rate: float) -> tuple[float, float, bool]:
        """The first and the last cost, and whether the run diverged."""
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            result = minimize(cost, start, data, learning_rate=rate, **options)
        first = result.history.cost[0]
        rose = result.cost > first + 1e-12 * abs(first)
        return first, result.cost, rose or result.status == "diverged"

    def diverges(rate: float) -> bool:
        return run(rate)[2]

    tried = np.unique(_around_the_edge(diverges) if rates is None else np.asarray(rates, float))
    if not len(tried):
        raise ValueError("rates is empty. Leave it out to have them chosen.")
    firsts, costs, diverged = map(np.array, zip(*(run(float(rate)) for rate in tried), strict=True))

    ax = style.prepared(ax)
    ax.set(xscale="log", xlabel="learning rate", ylabel=f"cost after {max_iter:,} iterations")
    style.choose_scale(ax, np.append(costs[~diverged], firsts[0]), firsts[0])
    heights = costs
    if ax.get_yscale() == "log":  # Costs below the axis, zero among them, rest just above it.
        bottom, top = ax.get_ylim()
        heights = np.maximum(costs, bottom * (top / bottom) ** 0.03)
    ax.axhline(firsts[0], color=style.GREY, linestyle=":", label="cost at the start")
    ax.plot(tried, np.where(diverged, np.nan, heights), "o-", color=style.SLATE, markersize=3)
    if not diverged.all():
        ties = np.flatnonzero(~diverged & (costs == costs[~diverged].min()))
        best = ties[len(ties) // 2]
        label = f"best rate: {tried[best]:.3g}"
        ax.plot(tried[best], heights[best], "*", color=style.colour(2), markersize=14, label=label)
    if diverged.any():
        above = int(diverged.argmax())
        edge = _bisect(diverges, tried[above - 1], tried[above]) if above else tried[0]
        marks = tried[diverged], np.full(diverged.sum(), 0.975)
        ax.plot(*marks, "^", color=style.colour(0), transform=ax.get_xaxis_transform())
        label = f"diverges from {edge:.3g}"
        ax.axvspan(edge, 1.3 * tried[-1], color=style.colour(0), alpha=0.12, lw=0, label=label)
    ax.set_xlim(tried[0] / 1.3, 1.3 * tried[-1])
    style.legend(ax)
    return ax


def _around_the_edge(diverges: Callable[[float], bool]) -> np.ndarray:
    direction = -1 if diverges(1.0) else 1
    for power in range(direction, direction * _DECADES, direction):
        if diverges(10.0**power) != diverges(1.0):
            edge = _bisect(diverges, *sorted([10.0**power, 10.0 ** (power - direction)]))
            # The best rate is often just below the edge, so rates are denser there.
            shares = [*np.logspace(-4, -1, 19), *np.arange(0.15, 0.99, 0.05), 1.5, 2.5, 4]
            return np.array([float(f"{edge * share:.2g}") for share in shares])
    return np.logspace(-6, 6, 49)


def _bisect(diverges: Callable[[float], bool], stable: float, unstable: float) -> float:
    for _ in range(_BISECTIONS):
        middle = float(np.sqrt(stable * unstable))
        stable, unstable = (stable, middle) if diverges(middle) else (middle, unstable)
    return unstable
