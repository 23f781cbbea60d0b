"""The profile of one parameter, with the interval that it gives."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from talweg.numerics.arguments import require_fraction
from talweg.plot import style
from talweg.plot.section import only
from talweg.results import intervals
from talweg.results.result import Result
from talweg.results.summary import rounded

_STATIONS = 20  # on each side
_BEYOND, _OPEN = 1.3, 6  # how far the picture goes: past an end, and along a side that has none


def profile(
    result: Result,
    parameter: str | int = 0,
    ax: Axes | None = None,
    *,
    kind: str = "auto",
    level: float = 0.95,
    clusters: Any = None,
) -> Axes:
    """How the cost, minimised over the other parameters, rises with one of them.

    `parameter` is one of `result.names`, or a position among those. The rise is in units of χ², so
    it is 1 at one standard error on the parabola that a Wald interval assumes, which is dashed.

    >>> result = tw.least_squares(lambda w, y: w - y, 0.0, data=[1, 2, 3, 6])
    >>> ax = tw.plot.profile(result, level=0.9)
    """
    require_fraction("level", level)
    lead, covariance = _position(only(result), parameter), result._covariance(kind, clusters)
    name, estimate = result._parameters.name(lead), result._point.x[lead]
    with np.errstate(all="ignore"):
        minimum, refits = result._refittable()
        if not (profiler := intervals.profiler(minimum, refits, covariance, lead)):
            is_fixed = np.equal(*minimum.problem.box)[lead]
            reasons = ["It is fixed."] if is_fixed else covariance.notes
            raise ValueError(" ".join([f"{name} has no profile.", *reasons]))
        found, notes = intervals.by_profile(minimum, refits, covariance, level, [lead])
        ends, reach = found[:, lead], covariance.reach(level)
        spans = np.where(np.isfinite(ends), _BEYOND * abs(ends - estimate), np.nan)
        spans = np.nan_to_num(spans, nan=_OPEN * reach * profiler.unit)
        limits = np.clip(estimate + spans * [-1, 1], *(side[lead] for side in minimum.problem.box))
        left, right = (profiler.walk(np.linspace(estimate, end, _STATIONS)) for end in limits)
    result._note(notes)
    x, rise = np.concatenate([left[::-1], right[1:]]).T
    ax, error = style.prepared(ax), covariance.errors[lead]
    ax.plot(x, style.bounded(rise), color=style.colour(0), linewidth=2, label="profile")
    if error > 0:
        ax.plot(x, ((x - estimate) / error) ** 2, "--", color=style.GREY, lw=1.2, label="parabola")
    ax.axhline(reach**2, color=style.SLATE, linewidth=1)
    if notes:
        style.headline(ax, "a lower minimum exists")
    else:
        ax.axvspan(*np.clip(ends, *limits), color=style.colour(0), alpha=0.12, lw=0)
        low, high = (rounded(end, error)[0] if np.isfinite(end) else f"{end}" for end in ends)
        style.headline(ax, f"{100 * level:g}% interval: {low} to {high}")
    ax.set(xlabel=style.plain(name), ylabel="rise of the cost, as χ²")
    ax.set_ylim(1.1 * np.nanmin(rise), 2 * reach**2)
    style.legend(ax, loc="upper center")
    return ax


def _position(result: Result, parameter: str | int) -> int:
    size = result._parameters.size
    if isinstance(parameter, int | np.integer) and -size <= parameter < size:
        return int(parameter) % size
    if parameter not in (names := result.names):
        listed = ", ".join(names[:20]) + (", ..." if size > 20 else "")
        raise ValueError(f"There is no parameter {parameter!r}. The names are {listed}.")
    return names.index(str(parameter))
