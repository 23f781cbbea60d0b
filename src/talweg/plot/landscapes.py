"""The cost as a curve over one parameter or a map over two, with the descent on it."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle

from talweg.plot import style
from talweg.plot.paths import draw_paths
from talweg.plot.section import Names, Path, Runs, Section
from talweg.results.result import Result

Limits = tuple[float, float] | None

_SHADES = LinearSegmentedColormap.from_list("talweg", ["#ffffff", "#dbe6ef", "#9db6cc"])
_HATCHED: dict[str, Any] = {"facecolor": "w", "edgecolor": "#c4c4c4", "hatch": "////", "lw": 0}
_LEVELS = 12
_PAGE = np.array([4.0, 3.0])  # the shape of a map
# Two parameters share a scale if their ranges differ by less than these factors.
_UNEVEN, _UNEVEN_IN_ARRAY = 5, 20
_TALLEST, _WIDEST = 0.8, 4  # width over height, of a map that is still legible in like units


def curve(
    result: Result | Runs,
    ax: Axes | None = None,
    *,
    parameter: int | str = 0,
    xlim: Limits = None,
    ylim: Limits = None,
    names: Names = None,
    color: str | None = None,
) -> Axes:
    """The cost along one parameter, with the numbered iterates hopping on it.

    `parameter` is a position or a name such as "weights[2]". `names` replaces names in labels.

    >>> run = tw.minimize(lambda w: w**2, 5.0, learning_rate=0.4, max_iter=3)
    >>> tw.plot.curve(run, names={"w": "weight"}).get_xlabel()
    'weight'
    """
    section = Section(result, [parameter], names)
    ax = style.prepared(ax)
    draw_paths(ax, draw_curve(ax, section, xlim, ylim), hops=True, colour=color)
    return ax


def contour(
    result: Result | Runs,
    ax: Axes | None = None,
    *,
    parameters: Sequence[int | str] = (0, 1),
    xlim: Limits = None,
    ylim: Limits = None,
    names: Names = None,
    color: str | None = None,
    colorbar: bool = True,
) -> Axes:
    """A map of the cost over two parameters, with the path from each start.

    `parameters` are positions or names; any others stay at their final values. Paths that reach
    the same minimum have the same colour. A list or a dict of runs on one cost race on one map.

    >>> run = tw.minimize(lambda w: w @ w + w[0] ** 2, [4, 3], learning_rate=0.1, max_iter=5)
    >>> ax = tw.plot.contour(run, xlim=(-5, 5), ylim=(-4, 4))
    """
    if isinstance(parameters, str) or len(parameters) != 2:
        raise ValueError(f"A map needs two parameters, not {parameters!r}.")
    section = Section(result, parameters, names)
    ax = style.prepared(ax)
    draw_paths(ax, draw_map(ax, section, xlim, ylim, colorbar), hops=False, colour=color)
    return ax


def common_view(results: Sequence[Result], options: Mapping[str, Any]) -> dict[str, Limits]:
    """The limits that hold each run's `curve` or `contour`, if they have the same axes."""
    sizes = {result._parameters.size for result in results}
    usual = options.get("parameters", range(min(sizes)))
    chosen = [options["parameter"]] if "parameter" in options else usual
    sections = [Section(result, chosen, options.get("names")) for result in results]
    if len(sizes) > 1 or any(each.labels != sections[0].labels for each in sections):
        return {}
    for section in sections:  # More steps of a run that diverges would dwarf the other runs.
        if section.result.status == "diverged":
            section.paths = [path._replace(near=min(path.near, 2)) for path in section.paths]
    xlim, ylim = options.get("xlim"), options.get("ylim")
    if len(chosen) == 1:
        frames = np.array([_curve_of(each, xlim, ylim).frame for each in sections])
    else:
        frames = np.array([each.frame() for each in sections])
    frame = np.array([frames[:, 0].min(axis=0), frames[:, 1].max(axis=0)])
    if len(chosen) == 2:
        frame = _map_frame(sections[0], frame, xlim, ylim)
    return {"xlim": tuple(frame[:, 0]), "ylim": tuple(frame[:, 1])}


class _Curve(NamedTuple):
    paths: list[Path]  # in the coordinates of the axes
    w: np.ndarray
    cost: np.ndarray
    frame: np.ndarray  # a low and a high corner


def _curve_of(section: Section, xlim: Limits, ylim: Limits) -> _Curve:
    count = section.afford(600, 100)
    paths = []
    for path in section.paths:
        heights = path.cost if section.whole else section.values(path.points)
        keep = np.isfinite(heights)
        points = np.column_stack([path.points, heights])[keep]
        near = int(keep[: path.near].sum())
        if near:
            kept = {"cost": heights[keep], "iteration": path.iteration[keep]}
            paths.append(path._replace(points=points, near=near, **kept))
    visited = np.concatenate([path.points[: path.near] for path in paths])
    if xlim is None:
        low, high = section.frame()[:, 0]
        if len(paths) == 1 and section.result.status != "unbounded":
            low, high = _whole_valley(section, low, high, visited[:, 1].max())
    else:
        low, high = _checked("xlim", xlim)
        visited = visited[(low <= visited[:, 0]) & (visited[:, 0] <= high)]
    w = section.grid(0, low, high, count)
    cost = section.values(w[:, None])

    heights = np.concatenate([cost[np.isfinite(cost)], visited[:, 1]])
    bottom, top = (heights.min(), heights.max()) if heights.size else (0.0, 1.0)
    if len(visited) and (highest := visited[:, 1].max()) > bottom:
        # A pole or a steep wall must not flatten the part that the run saw.
        rise = np.ptp(visited[:, 1]) or np.inf
        bottom = max(bottom, highest - 100 * rise)
        top = min(top, bottom + 1.5 * (highest - bottom))
    span = max(top - bottom, 1e-12 * abs(top)) or 1.0
    ylim = (bottom - 0.1 * span, top + 0.05 * span) if ylim is None else _checked("ylim", ylim)
    return _Curve(paths, w, cost, np.column_stack([(low, high), ylim]))


def draw_curve(ax: Axes, section: Section, xlim: Limits, ylim: Limits) -> list[Path]:
    """Draw all but the paths, and return those in the coordinates of the axes."""
    paths, w, cost, ((low, bottom), (high, top)) = _curve_of(section, xlim, ylim)
    heights = np.clip(cost, 2 * bottom - top, 2 * top - bottom)
    ax.plot(w, heights, color=style.SLATE, linewidth=1.8)
    ax.set(xlim=(low, high), ylim=(bottom, top), ylabel="cost")
    undefined = np.concatenate([[w[0] > low] * 2, np.isnan(cost), [w[-1] < high] * 2])
    if undefined.any():
        edges = np.concatenate([[low, w[0]], w, [w[-1], high]])
        across = ax.get_xaxis_transform()
        ax.fill_between(edges, 0, 1, where=undefined, transform=across, **_HATCHED)
    _caption(ax, section, np.isnan(cost).any(), w[0] > low or w[-1] < high)
    return paths


def _whole_valley(section: Section, low: float, high: float, top: float) -> tuple[float, float]:
    """Widen a view until it holds the bottom of the valley, and its far side up to `top`."""
    width = high - low
    for reach in (1, 4):
        w = section.grid(0, low - reach * width, high + reach * width, 49)
        cost = section.values(w[:, None])
        below = cost <= top
        start = np.abs(w - section.centre[0]).argmin()
        above = np.flatnonzero(~below)
        left, right = above[above < start], above[above > start]
        if left.size and right.size:
            return min(low, w[left[-1]] - 0.05 * width), max(high, w[right[0]] + 0.05 * width)
    return low, high


def _shares_scale(section: Section, frame: np.ndarray) -> bool:
    """Like units on both axes keep angles true: a gradient step crosses contours squarely."""
    spans = (frame[1] - frame[0]) / _PAGE
    return spans.max() < (_UNEVEN_IN_ARRAY if section.in_one_array else _UNEVEN) * spans.min()


def _map_frame(section: Section, frame: np.ndarray, xlim: Limits, ylim: Limits) -> np.ndarray:
    """`frame` with the user's limits. Its free sides grow to fill the page in like units."""
    frame, free = frame.copy(), np.array([xlim is None, ylim is None])
    for axis, (name, limits) in enumerate({"xlim": xlim, "ylim": ylim}.items()):
        if limits is not None:
            frame[:, axis] = _checked(name, limits)
    if not _shares_scale(section, frame):
        return frame
    spans = frame[1] - frame[0]
    grown = frame + np.outer([-0.5, 0.5], free * (_PAGE * (spans / _PAGE).max() - spans))
    # No more is shown of what is out of bounds.
    return np.clip(grown, np.minimum(section.lower, frame[0]), np.maximum(section.upper, frame[1]))


def draw_map(ax: Axes, section: Section, xlim: Limits, ylim: Limits, colorbar: bool) -> list[Path]:
    """Draw all but the paths, and return those."""
    side = isqrt(section.afford(150**2, 25**2))
    frame = _map_frame(section, section.frame(), xlim, ylim)
    width, height = frame[1] - frame[0]
    if _TALLEST * height <= width <= _WIDEST * height:
        ax.set_aspect("equal")
    xlim, ylim = tuple(frame[:, 0]), tuple(frame[:, 1])
    x, y = section.grid(0, *xlim, side), section.grid(1, *ylim, side)
    cost = section.values(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)).reshape(side, side)

    undefined, fenced = np.isnan(cost).any(), (x[0], x[-1], y[0], y[-1]) != (*xlim, *ylim)
    if undefined or fenced:
        ax.add_artist(Rectangle((0, 0), 1, 1, transform=ax.transAxes, zorder=0, **_HATCHED))
    if not np.isnan(cost).all():
        _draw_levels(ax, x, y, cost, colorbar)
    ax.set(xlim=xlim, ylim=ylim, ylabel=section.labels[1])
    _caption(ax, section, undefined, fenced)
    return section.paths


def _draw_levels(ax: Axes, x: np.ndarray, y: np.ndarray, cost: np.ndarray, colorbar: bool) -> None:
    """Contours that enclose set shares of the view, whatever the range of the cost.

    The square root of the height is what gets interpolated. It is linear across a valley, which
    keeps the contours of a narrow one smooth.
    """
    floor = np.nanmin(cost)
    height = np.ma.masked_invalid(np.sqrt(cost - floor))
    shares = np.linspace(0.14, 1, _LEVELS) ** 2
    levels = np.unique([0, *np.quantile(height.compressed(), shares)])
    if len(levels) == 1:
        levels = np.array([0.0, 1.0])
    shades = _SHADES(np.linspace(0, 1, len(levels) - 1))
    bands = ax.contourf(x, y, height, levels, colors=shades, zorder=1)
    if len(levels) > 2:
        ax.contour(x, y, height, levels[1:-1], colors=style.SLATE, linewidths=0.5, alpha=0.6)
    if colorbar and height.max() > 0:
        ticks = levels[1::2]
        values = floor + ticks**2
        for digits in range(3, 16):
            if len(set(labels := [f"{value:.{digits}g}" for value in values])) == len(values):
                break
        bar = ax.figure.colorbar(bands, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label="cost")
        bar.set_ticks(list(ticks), labels=[_short(label) for label in labels], fontsize="small")
        bar.ax.spines[:].set_linewidth(0.4)


def _checked(name: str, limits: tuple[float, float]) -> tuple[float, float]:
    if np.shape(limits) != (2,) or not -np.inf < limits[0] < limits[1] < np.inf:
        raise ValueError(f"{name} must be a low and a high number, not {limits!r}.")
    return limits[0], limits[1]


def _short(number: str) -> str:
    """1.23e+03 as 1230 and 1.23e+07 as 1.23e7, with a true minus sign."""
    if abs(float(number)) < 1e6:
        number = f"{float(number):.15g}"
    return re.sub(r"e\+?(-?)0*", r"e\1", number).replace("-", "−")


def _caption(ax: Axes, section: Section, undefined: bool, fenced: bool) -> None:
    ax.set_xlabel(section.labels[0])
    ax.locator_params(nbins=6)
    remarks = [*section.remarks]
    if causes := [*compress(("undefined", "out of bounds"), (undefined, fenced))]:
        remarks.append(f"hatched: {' or '.join(causes)}")
    style.remark(ax, remarks)
    if len(section.paths) == 1 and not section.race:
        style.headline(ax, style.outcome(section.result))
        return
    if section.race:
        for index, (label, run) in enumerate(section.race.items()):
            ax.plot([], [], color=style.colour(index), label=f"{label}: {style.outcome(run)}")
    else:
        _label_ends(ax, section)
    style.legend(ax, loc="upper center", bbox_to_anchor=(0.5, -0.14 - 0.04 * len(remarks)), ncols=2)


def _label_ends(ax: Axes, section: Section) -> None:
    """The headline and the legend's entries, for several starts."""
    ends = section.result.minima
    minima = sum(end.converged for end in ends)
    starts = sum(1 + len(end._arrivals) for end in ends)
    style.headline(ax, f"{starts:,} starts, {minima:,} {'minimum' if minima == 1 else 'minima'}")
    crowded = len(ends) > len(style.COLOURS)
    for end, path in zip(ends[:1] if crowded else ends, section.paths, strict=False):
        count = 1 + len(end._arrivals)
        label = "cost " + _short(f"{end.cost:.4g}") if end.converged else str(end.status)
        label += f" ({count:,} start{'s' * (count > 1)})"
        ax.plot([], [], color=path.colour, label=f"the best: {label}" if crowded else label)
