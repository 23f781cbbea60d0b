"""Turns the arguments of `minimize_each` into jobs for lanes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.data.table import Data
from talweg.driver.bounds import bounds
from talweg.driver.lanes.block import Inputs
from talweg.driver.lanes.jobs import MOST_ELEMENTS, MOST_PARAMETERS, Job, least_fits
from talweg.driver.many.fits import Fits
from talweg.numerics.problem import Problem

FEWEST = 30  # fits, below which lanes never pay
_PADDING = 3e6  # rows of weight zero that take as long as compiling for fewer rows
_DEFAULTS = {"start": 0.0, "lower": -np.inf, "upper": np.inf, "l1": 0.0, "l2": 0.0}
_HARMLESS = {*_DEFAULTS, "fixed", "reduction", "max_iter", "seed", "dtype", "threads", "shuffle"}
_USUAL = {"method": ("auto", "newton"), "gradient": ("exact",), "learning_rate": ("auto",)}


def may_take_lanes(fits: Fits) -> bool:
    """As far as the options tell."""
    options = {name: value for name, value in fits.options.items() if name not in _HARMLESS}
    is_usual = options.pop("tol", None) != 0 and all(
        value is None or (isinstance(value, str) and value in _USUAL.get(name, ()))
        for name, value in options.items()
    )
    return is_usual and fits.expected >= FEWEST and fits.parameters.size <= MOST_PARAMETERS


def _has_own_bounds(fits: Fits) -> bool:
    is_pinned = "start" in fits.varied and fits.options.get("fixed") is not None
    return is_pinned or bool(fits.varied & {"lower", "upper"})


def _widened(fits: Fits, problem: Problem, fit: int) -> Problem:
    """One fit's problem with every setting that any has. Its `l1` is only the part that was
    written into the cost."""
    cost, zeros = problem.cost, np.zeros(problem.start.size)
    data = cost.setting.data
    if fits.stack.is_padded and data and data.weights is None:
        cost = cost.changed(data=Data(data.tables, np.ones(data.rows)))
    if "l2" in fits.varied:
        cost = cost.changed(l2=zeros)
    lower, upper = problem.box if _has_own_bounds(fits) else (problem.lower, problem.upper)
    l1 = problem.l1
    if l1 is not None or "l1" in fits.varied:
        given = fits.parameters.spread(fits.arguments(fit).get("l1"), 0.0, "l1")
        l1 = (zeros if l1 is None else l1) - given
    return replace(problem, cost=cost, lower=lower, upper=upper, l1=l1)


def jobs(
    fits: Fits, problem: Problem, fit: int, which: np.ndarray
) -> Iterator[tuple[Job, np.ndarray]]:
    """Jobs for some of `which`, given the `problem` of one `fit`. Groups of very different sizes
    go to different ones."""
    problem = _widened(fits, problem, fit)
    groups, share = fits.stack.groups, fits.expected / fits.count
    sizes = (
        np.diff(groups.bounds)[which] if groups else np.broadcast_to(problem.cost.rows, len(which))
    )
    which, sizes = which[sizes <= MOST_ELEMENTS], sizes[sizes <= MOST_ELEMENTS]
    while len(which):
        rows = int(sizes.max())
        taken = (2 * sizes >= rows) | (np.sum(rows - sizes) * share < _PADDING)
        if np.count_nonzero(taken) * share >= least_fits(problem, rows):
            own = _inputs(fits, problem, rows)
            yield Job.of(problem, own, own(which[taken][:1]), rows), which[taken]
        else:
            taken = 2 * sizes >= rows
        which, sizes = which[~taken], sizes[~taken]


def _inputs(fits: Fits, problem: Problem, rows: int) -> Callable[[np.ndarray], Inputs]:
    """A fit whose settings `minimize` would refuse gets a start of NaN, and so goes to it."""
    named = fits.varied | {"start"} | ({"l1"} if problem.l1 is not None else set())
    named |= {"lower", "upper"} if _has_own_bounds(fits) else set()
    vectors = {name: fits.vectors(name, _DEFAULTS[name]) for name in _DEFAULTS if name in named}
    data, is_mean = problem.cost.setting.data, fits.options.get("reduction", "mean") == "mean"
    usual = data.total_weight if data else 1.0
    held = bounds(fits.parameters, None, None, fits.options.get("fixed"))[0]
    fixed = np.zeros(0, int) if held is None else np.flatnonzero(np.isfinite(held))

    def inputs(which: np.ndarray) -> Inputs:
        own: dict[Any, Any] = {name: values(which) for name, values in vectors.items()}
        own |= fits.stack.own(which, rows)
        start, signed = own["start"], [own[name] for name in ("l1", "l2") if name in own]
        total: Any = usual
        if data and (weights := own.get(len(data.tables))) is not None:
            signed, total = [*signed, weights], weights.sum(axis=0, dtype=float)
            own["scale"] = 1 / total if is_mean else total / total
        tests = [(values >= 0) & (values < np.inf) for values in signed]
        if problem.l1 is not None:
            own["l1"] = own["l1"] + problem.l1[:, None] * (1 if is_mean else total / usual)
        if problem.lower is not None and problem.upper is not None:
            lower = own.get("lower", problem.lower[:, None])
            upper = own.get("upper", problem.upper[:, None])
            inside = own["start"] = np.clip(start, lower, upper)
            tests += [(lower <= upper) & np.isfinite(start), inside[fixed] == start[fixed]]
            if "lower" in own:
                lower[fixed] = upper[fixed] = start[fixed]
        for test in tests:
            own["start"][:, ~test.all(axis=0)] = np.nan
        return own

    return np.errstate(all="ignore")(inputs)
