"""Further fits of a problem that has been solved: for its profiles and its bootstrap."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from talweg.driver.lanes import pool
from talweg.driver.lanes.block import Inputs, LaneEnds
from talweg.driver.lanes.jobs import Job, least_fits
from talweg.driver.limits import Limits
from talweg.driver.multistart import Multistart
from talweg.driver.options import plan
from talweg.driver.progress import Bar
from talweg.driver.starts import NotFinite
from talweg.numerics.problem import Point, Problem, Tally
from talweg.numerics.tolerances import TOLERANCE
from talweg.optimality.feasibility import is_feasible
from talweg.optimality.verdict import Status
from talweg.results.inference import Minimum
from talweg.results.intervals import Refits
from talweg.results.result import Result


def _solved(problem: Problem) -> Result:
    fresh = replace(problem, tolerance=TOLERANCE, first_value=-math.inf, tally=Tally())
    default, bar = plan("auto", "auto", None, True, False), Bar(Limits(), 1, "step", False)
    return Multistart(fresh, default, Limits(), [problem.start], 1, [], bar, None).run()


def refit(problem: Problem) -> Point | None:
    """Where the default method ends from the problem's start, if that meets the constraints."""
    with suppress(NotFinite):
        if is_feasible(problem, (end := _solved(problem)._point).x):
            return end
    return None


def reweighted(minimum: Minimum, weights: np.ndarray) -> np.ndarray:
    """The estimates for each row of weights on the observations, or NaN where there are none.

    A fit that runs off to infinity keeps its end, which lies in the tail where it belongs.
    """
    x = minimum.point.x
    fits = np.full((len(weights), x.size), np.nan)

    def problem_of(weights: np.ndarray) -> Problem:
        return replace(minimum.problem, cost=minimum.observations.reweighted(weights), start=x)

    even = problem_of(np.ones(weights.shape[1]))
    if not even.constraints and len(weights) >= least_fits(even):
        _in_lanes(even, weights, fits)
    for k in np.flatnonzero(np.isnan(fits[:, 0])):
        with suppress(NotFinite):
            result = _solved(problem_of(weights[k]))
            if result.status in (Status.CONVERGED, Status.UNBOUNDED):
                fits[k] = result._point.x
    return fits


def _in_lanes(problem: Problem, weights: np.ndarray, fits: np.ndarray) -> None:
    """Fill in the `fits` that end cleanly. Their `weights` multiply the last column of the data."""
    assert problem.cost.setting.data
    *others, last = problem.cost.setting.data.columns

    def own(which: np.ndarray) -> Inputs:
        column = (weights[which] * last.ravel()).T.reshape(*last.shape[::-1], -1)
        return {len(others): column}

    def collect(which: np.ndarray, ends: LaneEnds) -> None:
        kept = ends.is_clean & ~ends.has_crossed
        fits[which[kept]] = ends.x[kept]

    job, cores = Job.of(problem, own, [len(others)]), problem.cost.setting.threads
    for attempt in (job, job.guarded()):
        if len(left := np.flatnonzero(np.isnan(fits[:, 0]))) >= least_fits(problem) / 8:
            pool.run(attempt, left, collect, lambda: True, cores)


REFITS = Refits(refit, reweighted)
