"""The intervals that take further fits: by profiles, and by the bootstrap."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from talweg.numerics.problem import Point, Problem
from talweg.results import bootstrap
from talweg.results.covariance import Covariance, Undefined
from talweg.results.inference import Minimum
from talweg.results.profiles import LowerPoint, Profiler

METHODS = ("wald", "profile", "bootstrap")
Found = tuple[np.ndarray, list[str]]  # the lower and the upper ends, and notes


class Refits(NamedTuple):
    """The solver, which the driver hands to each result."""

    refit: Callable[[Problem], Point | None]
    reweighted: Callable[[Minimum, np.ndarray], np.ndarray]


def profiler(
    minimum: Minimum, refits: Refits, covariance: Covariance, lead: int
) -> Profiler | None:
    """None where there is no measure for the rise of the cost."""
    has_measure = covariance.errors[lead] > 0 or covariance.dispersion > 0
    return Profiler(minimum, covariance, lead, refits.refit) if has_measure else None


def by_profile(
    minimum: Minimum, refits: Refits, covariance: Covariance, level: float, which: Any
) -> Found:
    """For the parameters at the positions `which`."""
    x, problem, notes = minimum.point.x, minimum.problem, []
    ends, target = covariance.intervals(x, level), covariance.reach(level)
    for lead in which:
        if covariance.errors[lead] == 0:
            continue
        if not (profile := profiler(minimum, refits, covariance, lead)):
            continue
        try:
            ends[:, lead] = profile.end(-1, target), profile.end(1, target)
        except LowerPoint as found:
            (point,), parameters = found.args, problem.cost.setting.parameters
            with np.printoptions(threshold=20, legacy="1.25"):
                notes.append(
                    f"The profile of {parameters.name(lead)} found a lower cost, so this is not "
                    f"the lowest minimum. Fit again from {parameters.unflatten(point.x)}."
                )
            return np.full_like(ends, np.nan), notes
    return ends, notes


def by_bootstrap(
    minimum: Minimum, refits: Refits, level: float, clusters: Any, resamples: int, seed: int
) -> Found:
    try:
        return bootstrap.intervals(minimum, level, clusters, resamples, seed, refits.reweighted)
    except Undefined as reason:
        ends = np.full((2, minimum.point.x.size), np.nan)
        return ends, [f"Bootstrap intervals are not defined: {reason}."]
