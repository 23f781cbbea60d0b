"""From the user's `lower`, `upper` and `fixed` to two flat vectors."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from talweg.objective import Parameters

_MOST_NAMES = 8


def bounds(parameters: Parameters, lower: Any, upper: Any, fixed: Any) -> tuple[Any, Any]:
    """Both are None if all sides are open. A fixed parameter has its start for both."""
    if lower is None and upper is None and fixed is None:
        return None, None
    low = parameters.spread(_opened(lower, -np.inf), -np.inf, "lower")
    high = parameters.spread(_opened(upper, np.inf), np.inf, "upper")
    for position in np.flatnonzero(~(low <= high) | (low == np.inf) | (high == -np.inf))[:1]:
        raise ValueError(
            f"No value of {parameters.name(position)} lies between its lower bound, "
            f"{low[position]:g}, and its upper bound, {high[position]:g}."
        )
    if fixed is not None:
        held, start = _fixed(parameters, fixed), parameters.start
        for position in np.flatnonzero(held & ((start < low) | (start > high)))[:1]:
            raise ValueError(
                f"{parameters.name(position)} is fixed at its start, {start[position]:g}, which "
                f"lies outside its bounds, {low[position]:g} and {high[position]:g}."
            )
        low, high = np.where(held, start, low), np.where(held, start, high)
    return (low, high) if np.isfinite(low).any() or np.isfinite(high).any() else (None, None)


def _opened(bound: Any, infinity: float) -> Any:
    """`bound` with an infinity wherever it has None."""
    if isinstance(bound, Mapping):
        return {key: _opened(value, infinity) for key, value in bound.items()}
    if isinstance(bound, list | tuple):
        return [_opened(value, infinity) for value in bound]
    return infinity if bound is None else bound


def _fixed(parameters: Parameters, fixed: Any) -> np.ndarray:
    if isinstance(fixed, Mapping):
        raise TypeError("fixed takes a list of names. Give the values to hold in start.")
    held = np.zeros(parameters.size, bool)
    for name in [fixed] if isinstance(fixed, str) or not isinstance(fixed, Iterable) else fixed:
        if not len(positions := parameters.positions(name)):
            known = ", ".join(map(parameters.name, range(min(parameters.size, _MOST_NAMES))))
            raise ValueError(
                f"fixed names {name!r:.80}, but no parameter has that name. "
                f"The names are {known}{', ...' if parameters.size > _MOST_NAMES else '.'}"
            )
        held[positions] = True
    return held
