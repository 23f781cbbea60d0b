"""Runs the fits of `minimize_each`: in lanes where that pays, and the rest by the full solver."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from talweg.driver.lanes import block, pool
from talweg.driver.lanes.jobs import Job
from talweg.driver.many.fits import Fits
from talweg.driver.many.jobs import FEWEST, jobs, may_take_lanes
from talweg.driver.many.refusals import REFUSALS, refuse, refuse_gaps, spread_first
from talweg.numerics.problem import Problem
from talweg.optimality.verdict import Status
from talweg.results.many import Ends

_EXEMPLARY_STEPS = 30


class Clock(NamedTuple):
    deadline: float  # on the monotonic clock
    goes_on: Callable[[], bool]  # also shows the progress

    def left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)


def solve(fits: Fits, ends: Ends, clock: Clock) -> None:
    if may_take_lanes(fits) and (found := _exemplar(fits, ends, clock)):
        fit, problem = found
        for job, which in jobs(fits, problem, fit, ends.open()):
            _in_lanes(fits, job, which, ends, clock, problem.cost.setting.threads)
        if not _is_confirmed(fits, problem, ends):
            ends.reopen(np.flatnonzero(ends.have(Status.CONVERGED)))
    _in_turn(fits, ends, clock)


def _exemplar(fits: Fits, ends: Ends, clock: Clock) -> tuple[int, Problem] | None:
    """A fit that `minimize` takes, and its problem, which has been traced and verified."""
    budget = fits.options.get("max_iter") or _EXEMPLARY_STEPS
    for fit in spread_first(fits.count):
        if not clock.goes_on():
            break
        try:
            changes = {"method": "newton", "max_iter": budget, "max_time": clock.left()}
            problem = fits.minimize(fit, **changes)._problem
        except REFUSALS as error:
            refuse(fits, fit, error, ends)
        else:
            return (fit, problem) if problem and problem.is_exact else None
    return None


def _in_turn(fits: Fits, ends: Ends, clock: Clock) -> None:
    """Run the open fits by the full solver. Along a path, each starts from the last minimum."""
    changes: dict[str, Any] = {}
    for fit in map(int, ends.open()):
        if not clock.goes_on():
            break
        try:
            result = fits.minimize(fit, max_time=clock.left(), **changes)
        except REFUSALS as error:
            refuse(fits, fit, error, ends)
            continue
        ends.take(fit, result)
        if fits.is_path and result.converged:
            changes["start"] = result.params


def _in_lanes(
    fits: Fits, job: Job, which: np.ndarray, ends: Ends, clock: Clock, cores: int
) -> None:
    budget = fits.options.get("max_iter")

    def collect(ended: np.ndarray, found: block.LaneEnds) -> None:
        kept = found.is_clean & ~found.has_crossed
        kept &= budget is None or found.iterations <= budget
        ends.take_minima(ended[kept], *(values[kept] for values in found[:4]))

    pool.run(job, which, collect, clock.goes_on, cores)
    refuse_gaps(fits, job, ends.open(which), ends, clock.goes_on)
    if len(left := ends.open(which)) >= 2 * FEWEST:
        pool.run(job.guarded(), left, collect, clock.goes_on, cores)


def _is_confirmed(fits: Fits, problem: Problem, ends: Ends) -> bool:
    """Whether a function with branches, or with values that the trace watches, agrees with that
    at the least usual of the lanes' minima: those with an extreme cost or parameter."""
    is_plain = problem.is_smooth and not getattr(problem.cost, "is_watched", False)
    if is_plain or not ends.have(Status.CONVERGED).any():
        return True
    chosen = {np.nanargmax(ends.cost), *np.nanargmin(ends.x, 0), *np.nanargmax(ends.x, 0)}
    try:
        found = [fits.problem(int(fit), ends.x[fit]) for fit in sorted(chosen)]
    except REFUSALS:
        return False
    return all(each and each.is_exact for each in found)
