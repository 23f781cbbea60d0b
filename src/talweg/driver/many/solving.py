"""Runs the fits of `minimize_each`: in lanes where that pays, and the rest by the full solver."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from talweg.data.table import Data
from talweg.driver.lanes import block, pool
from talweg.driver.lanes.jobs import MOST_ELEMENTS, MOST_PARAMETERS, Job, least_fits
from talweg.driver.many.fits import Fits
from talweg.numerics.problem import Problem
from talweg.optimality.verdict import Status
from talweg.results.many import Ends

_REFUSALS = ValueError, ArithmeticError, IndexError  # that one fit's numbers can cause
_FEWEST = 30  # fits, below which lanes never pay
_EXEMPLARS = 50  # fits that are tried for one that `minimize` takes
_EXEMPLARY_STEPS = 30
_PADDING = 3e6  # rows of weight zero that take as long as compiling for fewer rows
_DEFAULTS = {"start": 0.0, "lower": -np.inf, "upper": np.inf, "l1": 0.0, "l2": 0.0}
_HARMLESS = {*_DEFAULTS, "reduction", "max_iter", "seed", "dtype", "threads", "shuffle"}


class Clock(NamedTuple):
    deadline: float  # on the monotonic clock
    goes_on: Callable[[], bool]  # also shows the progress


def solve(fits: Fits, ends: Ends, clock: Clock) -> None:
    if clock.goes_on() and (problem := exemplar(fits)):
        for job, which in jobs(fits, problem, ends.open()):
            _in_lanes(fits, job, which, ends, clock, problem.cost.setting.threads)
        if not _is_confirmed(fits, problem, ends):
            ends.reopen(np.arange(fits.count))
    _in_turn(fits, ends, clock)


def _in_turn(fits: Fits, ends: Ends, clock: Clock) -> None:
    """Run the open fits by the full solver. Along a path, each starts from the last minimum."""
    changes: dict[str, Any] = {}
    refusal = None
    for fit in map(int, ends.open()):
        if not clock.goes_on():
            break
        try:
            left = max(clock.deadline - time.monotonic(), 0)
            result = fits.minimize(fit, max_time=left, **changes)
        except _REFUSALS as error:
            ends.refuse(fit, error)
            refusal = refusal or error
            continue
        ends.take(fit, result)
        if fits.is_path and result.converged:
            changes["start"] = result.params
    if refusal and ends.have(Status.INVALID).all():
        raise refusal


def _in_lanes(
    fits: Fits, job: Job, which: np.ndarray, ends: Ends, clock: Clock, cores: int
) -> None:
    budget = fits.options.get("max_iter")

    def collect(ended: np.ndarray, found: block.Ends) -> None:
        kept = found.is_clean & ~found.has_crossed
        kept &= budget is None or found.iterations <= budget
        ends.take_minima(ended[kept], *(values[kept] for values in found[:4]))

    pool.run(job, which, collect, clock.goes_on, cores)
    if len(left := np.intersect1d(which, ends.open(), assume_unique=True)) >= 2 * _FEWEST:
        pool.run(job.guarded(), left, collect, clock.goes_on, cores)


def exemplar(fits: Fits) -> Problem | None:
    """The problem of one fit, with every setting that any has, if lanes could take them."""
    options = {name: value for name, value in fits.options.items() if name not in _HARMLESS}
    usual = {"method": ("auto", "newton"), "gradient": ("exact",), "learning_rate": ("auto",)}
    is_usual = options.pop("tol", None) != 0 and all(
        value is None or (isinstance(value, str) and value in usual.get(name, ()))
        for name, value in options.items()
    )
    if not is_usual or fits.expected < _FEWEST or fits.parameters.size > MOST_PARAMETERS:
        return None
    budget = fits.options.get("max_iter") or _EXEMPLARY_STEPS
    for fit in np.linspace(0, fits.count - 1, _EXEMPLARS).astype(int).tolist():
        with suppress(*_REFUSALS):  # which also leaves bad options for the full solver to name
            problem = fits.minimize(fit, method="newton", max_iter=budget)._problem
            return _widened(fits, problem, fit) if problem and problem.is_exact else None
    return None


def _widened(fits: Fits, problem: Problem, fit: int) -> Problem:
    """Where `l1` varies, what is left of it here is the part that was written into the cost."""
    cost, zeros = problem.cost, np.zeros(problem.start.size)
    data = cost.setting.data
    if fits.stack.is_padded and data and data.weights is None:
        cost = cost.changed(data=Data(data.tables, np.ones(data.rows)))
    if "l2" in fits.varied:
        cost = cost.changed(l2=zeros)
    lower, upper = (
        problem.box if fits.varied & {"lower", "upper"} else (problem.lower, problem.upper)
    )
    l1 = problem.l1
    if l1 is not None or "l1" in fits.varied:
        given = fits.parameters.spread(fits.arguments(fit).get("l1"), 0.0, "l1")
        l1 = (zeros if l1 is None else l1) - given
    return replace(problem, cost=cost, lower=lower, upper=upper, l1=l1)


def jobs(fits: Fits, problem: Problem, which: np.ndarray) -> Iterator[tuple[Job, np.ndarray]]:
    """Jobs for some of these fits. Groups of very different sizes go to different ones."""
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


def _inputs(fits: Fits, problem: Problem, rows: int) -> Callable[[np.ndarray], block.Inputs]:
    """A fit whose settings `minimize` would refuse gets a start of NaN, and so goes to it."""
    named = fits.varied | {"start"} | ({"l1"} if problem.l1 is not None else set())
    vectors = {name: fits.vectors(name, _DEFAULTS[name]) for name in _DEFAULTS if name in named}
    data, is_mean = problem.cost.setting.data, fits.options.get("reduction", "mean") == "mean"
    usual = data.total_weight if data else 1.0

    def inputs(which: np.ndarray) -> block.Inputs:
        own: dict[Any, Any] = {name: values(which) for name, values in vectors.items()}
        own |= fits.stack.own(which, rows)
        signed = [own[name] for name in ("l1", "l2") if name in own]
        total: Any = usual
        if data and (weights := own.get(len(data.tables))) is not None:
            signed, total = [*signed, weights], weights.sum(axis=0, dtype=float)
            own["scale"] = 1 / total if is_mean else total / total
        is_valid = np.ones(len(which), bool)
        for values in signed:
            is_valid &= ((values >= 0) & (values < np.inf)).all(axis=0)
        if problem.l1 is not None:
            own["l1"] = own["l1"] + problem.l1[:, None] * (1 if is_mean else total / usual)
        if problem.lower is not None and problem.upper is not None:
            lower, upper = (
                own.get("lower", problem.lower[:, None]),
                own.get("upper", problem.upper[:, None]),
            )
            is_valid &= ((lower <= upper) & np.isfinite(own["start"])).all(axis=0)
            own["start"] = np.clip(own["start"], lower, upper)
        own["start"][:, ~is_valid] = np.nan
        return own

    return np.errstate(all="ignore")(inputs)


def _is_confirmed(fits: Fits, problem: Problem, ends: Ends) -> bool:
    """Whether the function agrees with its trace at the least usual of the lanes' minima: that
    with the highest cost, and where the trace has doubts, those with each extreme parameter."""
    if not ends.have(Status.CONVERGED).any():
        return True
    chosen = {np.nanargmax(ends.cost)}
    if not problem.is_smooth or getattr(problem.cost, "is_watched", False):
        chosen |= {*np.nanargmin(ends.x, axis=0), *np.nanargmax(ends.x, axis=0)}
    try:
        found = [fits.problem(int(fit), ends.x[fit]) for fit in sorted(chosen)]
    except _REFUSALS:
        return False
    return all(each and each.is_exact for each in found)
