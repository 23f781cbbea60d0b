"""The look that all pictures share. Matplotlib's global settings are left alone."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator

from talweg.results.result import Result

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
INK, GREY, SLATE = "#222222", "#8a8a8a", "#46627f"
LARGEST = 1e100  # Matplotlib's own arithmetic overflows on numbers near the largest float.
_DECADES = 32
_LONGEST_NAME = 48


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def new_figure(width: float = 6.4, height: float = 4.4) -> Figure:
    layout = ConstrainedLayoutEngine(hspace=0.06, wspace=0.04, compress=True)
    return pyplot.figure(figsize=(width, height), layout=layout)


def prepared(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new figure, with a light frame."""
    ax = new_figure().add_subplot() if ax is None else ax
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be Matplotlib's axes, not {ax!r:.80}. Give options by name.")
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small")
    return ax


def figure_of(picture: Any) -> Figure:
    """The figure behind what a drawing function returned: axes, or an array of them."""
    return picture if isinstance(picture, Figure) else np.ravel(picture)[0].figure.figure


def plain(text: object) -> str:
    """A user's name as a label: shortened, and never read as a formula or as a hidden entry."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(line) > _LONGEST_NAME:
        line = line[: _LONGEST_NAME - 1] + "…"
    return " " * line.startswith("_") + line.replace("$", r"\$")


def headline(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize="medium")


def remark(ax: Axes, remarks: list[str]) -> None:
    """Small print under the axes."""
    if not remarks:
        return
    ax.annotate(
        ";\n".join(remarks),
        (0.5, 0),
        xycoords=ax.xaxis.label,
        xytext=(0, -4),
        textcoords="offset points",
        ha="center",
        va="top",
        fontsize="x-small",
        color="#555555",
    )


def legend(ax: Axes, **options: Any) -> None:
    ax.legend(**{"fontsize": "small", "edgecolor": "none", "loc": "best"} | options)


def outcome(result: Result) -> str:
    count = f"{result.iterations:,} iteration{'s' * (result.iterations != 1)}"
    return count if result.status == "budget" else f"{result.status} after {count}"


def bounded(values: np.ndarray) -> np.ndarray:
    """`values`, with NaN for those too large to draw."""
    return np.where(np.abs(values) < LARGEST, values, np.nan)


def choose_scale(ax: Axes, values: np.ndarray, first: float) -> None:
    """Make the y axis logarithmic if `values` span decades, and show those nearest to `first`."""
    values = values[np.isfinite(values)]
    sizes = np.abs(values[values != 0])
    if not sizes.size or sizes.max() < 50 * sizes.min():
        return
    first = abs(first) if 0 < abs(first) < LARGEST else float(np.median(sizes))
    if values.min() >= 0:
        low, high = np.clip([sizes.min(), sizes.max()], first / 10.0**_DECADES, first * 1e16)
        margin = (high / low) ** 0.05
        ax.set_yscale("log")
        ax.set_ylim(low / margin, high * margin)
        ax.yaxis.set_major_locator(LogLocator(numticks=7))
    elif sizes.max() > 1000 * (typical := max(first, float(np.median(sizes[:10])))):
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(typical)))
        ax.set_ylim(2 * values.min() - typical, 2 * max(values.max(), 0) + typical)
        ax.locator_params(axis="y", numticks=7)
