"""Further fits of a problem that has been solved: for its profiles and its bootstrap."""

import math
from dataclasses import replace

import numpy as np

from talweg.driver.loop import Terms
from talweg.driver.multistart import Multistart
from talweg.driver.options import plan
from talweg.driver.progress import Bar
from talweg.driver.starts import NotFinite
from talweg.numerics.problem import Point, Problem, Tally
from talweg.numerics.tolerances import TOLERANCE
from talweg.optimality.verdict import Status
from talweg.results.inference import Minimum
from talweg.results.result import Result

_TERMS = Terms(None, None, math.inf, math.inf, False, None, False)


def _solved(problem: Problem) -> Result:
    fresh = replace(problem, tolerance=TOLERANCE, first_value=-math.inf, tally=Tally())
    default, bar = plan("auto", "auto", None, True, False), Bar(_TERMS, 1, "step", False)
    return Multistart(fresh, default, _TERMS, [problem.start], 1, [], bar, None).run()


def refit(problem: Problem) -> Point:
    """Where the default method ends, from the problem's start."""
    return _solved(problem)._point


def reweighted(minimum: Minimum, weights: np.ndarray) -> np.ndarray:
    """The estimates for each row of weights on the observations, or NaN where there are none.

    A fit that runs off to infinity keeps its end, which lies in the tail where it belongs.
    """
    fits = np.full((len(weights), minimum.point.x.size), np.nan)
    for k, row in enumerate(weights):
        cost = minimum.observations.reweighted(row)
        try:
            result = _solved(replace(minimum.problem, cost=cost, start=minimum.point.x))
        except NotFinite:
            continue
        if result.status in (Status.CONVERGED, Status.UNBOUNDED):
            fits[k] = result._point.x
    return fits
