"""Iterates drawn as dots, arrows and numbers, as many of each as stay legible."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from matplotlib.patheffects import withStroke

from talweg.plot.section import Path
from talweg.plot.style import INK

_MOST_ARROWS, _MOST_NUMBERS, _MOST_DOTS = 16, 10, 80
_DOT_GAP, _SHORTEST_ARROW, _NUMBER_GAP, _FARTHEST = 4, 14, 10, 5000  # in points, on the page


def draw_paths(
    ax: Axes, paths: list[Path], hops: bool, colour: str | None = None, until: float = np.inf
) -> None:
    """Draw the iterates up to iteration `until`, on axes whose limits are set.

    With `hops`, the points lie on a curve, and only arrows join them. A path that is alone gets
    numbers, and may be given another `colour`.
    """
    alone = len(paths) == 1
    for path in paths:
        count = max(int(np.searchsorted(path.iteration, until, side="right")), 1)
        _draw(ax, path._replace(colour=colour) if alone and colour else path, hops, alone, count)


def _draw(ax: Axes, path: Path, hops: bool, alone: bool, count: int) -> None:
    origin, corner = np.array([ax.get_xlim(), ax.get_ylim()]).T
    frame = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    scale = frame / (corner - origin)
    page = (path.points[: path.near + 1] - origin) * scale
    if len(page) > path.near:  # Renderers cannot follow a line to a point that is very far away.
        leap = page[-1] - page[-2]
        page[-1] = page[-2] + leap * min(1, _FARTHEST / np.abs(leap).max())
    points, inside = origin + page / scale, ((page >= 0) & (page <= frame)).all(axis=1)
    style: dict[str, Any] = {"color": path.colour, "zorder": 3}

    # Between the iterates that a long run keeps there are many steps, which make a line.
    thinned = path.iteration[: len(page)][-1] - path.iteration[0] >= len(page)
    if thinned or not hops:
        ax.plot(*points[:count].T, linewidth=2.4 if hops else 1.4 if alone else 1.0, **style)
    if not thinned:
        steps = np.diff(page[:count], axis=0)
        lengths = np.hypot(*steps.T)
        seen = (inside[:-1] & (inside[1:] | hops))[: len(steps)]
        arrows = np.flatnonzero(seen & (lengths > _SHORTEST_ARROW))
        for at in arrows[: _MOST_ARROWS if alone or hops else 1]:
            bend = -np.sign(steps[at, 0]) * min(0.3, 22 / lengths[at]) * hops * inside[at + 1]
            _arrow(ax, points[at], points[at + 1], bend, style | {"linewidth": 1.1 * hops})

    numbered = _numbered(page, inside, path, hops) if alone else {}
    dots = _spaced(page, inside)
    if thinned or (len(dots) > _MOST_DOTS and not hops):  # They would only thicken the line.
        dots = np.fromiter(numbered, int)
    diameter = 4.5 if hops else 3.5 if alone else 2.5
    ax.plot(*points[dots[dots < count]].T, "o", markersize=diameter, **style)
    if path.iteration[0] == 0:
        ax.plot(*points[0], "o", markersize=7 if alone else 5, markerfacecolor="white", **style)
    if count >= len(path.points) == len(page) and (len(page) > 1 or path.converged):
        marker, diameter = ("*", 14) if path.converged else ("s", 7)
        edge: dict[str, Any] = {"markeredgecolor": "white", "markeredgewidth": 0.6, "zorder": 4}
        ax.plot(*points[-1], marker, markersize=diameter, **style | edge)
    elif not alone and 1 < count <= len(page):  # where a path has got to, in a race
        ax.plot(*points[count - 1], "o", markersize=7, color=path.colour, zorder=4)
    if path.best is not None and (best := path.iteration.searchsorted(path.best)) < len(page):
        ring: dict[str, Any] = {"markerfacecolor": "none", "markeredgewidth": 1.6}
        ax.plot(*points[:count][best : best + 1].T, "o", markersize=12, **style | ring)
    for at, offset in numbered.items():
        if at < count:
            _number(ax, f"{path.iteration[at]:,}", points[at], offset)


def _arrow(ax: Axes, tail: np.ndarray, head: np.ndarray, bend: float, style: dict) -> None:
    arrow = FancyArrowPatch(
        tuple(tail),
        tuple(head),
        arrowstyle="-|>",
        connectionstyle=f"arc3,rad={bend}",
        mutation_scale=10 if style["linewidth"] else 15,
        shrinkB=3,
        **style,
    )
    ax.add_artist(arrow).set_in_layout(False)


def _spaced(page: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The first visible point in each cell of a fine grid."""
    visible = np.flatnonzero(inside)
    _, first = np.unique(page[visible] // _DOT_GAP, axis=0, return_index=True)
    return visible[first]


def _numbered(page: np.ndarray, inside: np.ndarray, path: Path, hops: bool) -> dict[int, Any]:
    """Which iterates get a number, and its offset: the ends, early ones, and then round ones."""
    rounds = np.outer(10 ** np.arange(1, 10), [1, 2, 5]).ravel()
    candidates = np.searchsorted(path.iteration, [0, 1, path.iteration[-1], *range(2, 10), *rounds])
    offsets: dict[int, np.ndarray] = {}
    taken = np.empty((0, 2))
    for at in candidates[candidates < len(page)]:
        letters = len(f"{path.iteration[at]:,}")
        side = _outer_side(page, at, path.cost) if hops else _free_side(page, at)
        offset = side / np.hypot(*side) * [8 + 3 * letters, 11 + letters / 2]
        places = page[at] + [(0, 0), offset]
        clear = np.abs(places[:, None] - taken) > [_NUMBER_GAP + 3 * (letters - 1), _NUMBER_GAP]
        if inside[at] and len(offsets) < _MOST_NUMBERS and clear.any(axis=2).all():
            offsets[at], taken = offset, np.concatenate([taken, places])
    return offsets


def _outer_side(page: np.ndarray, at: int, cost: np.ndarray) -> np.ndarray:
    """Below a curve and away from its lowest point, since the arrows are above it."""
    return np.array([np.sign(page[at, 0] - page[cost[: len(page)].argmin(), 0]), -0.8])


def _free_side(page: np.ndarray, at: int) -> np.ndarray:
    """The outside of the path's corner, or the right-hand side where it runs straight."""
    steps = page[max(at - 1, 0) : at + 2] - page[at]
    lengths = np.hypot(*steps.T)
    units = steps[lengths > 0] / lengths[lengths > 0, None]
    away = -units.sum(axis=0)
    if np.hypot(*away) > 0.5:
        return away
    return np.array([units[-1, 1], -units[-1, 0]]) if len(units) else np.ones(2)


def _number(ax: Axes, text: str, point: np.ndarray, offset: np.ndarray) -> None:
    ax.annotate(
        text,
        tuple(point),
        xytext=tuple(offset),
        textcoords="offset points",
        ha="center",
        va="center",
        fontsize="small",
        color=INK,
        path_effects=[withStroke(linewidth=2, foreground="white", alpha=0.8)],
        zorder=5,
    ).set_in_layout(False)
