"""The standard errors of many fits at once, where nothing about them needs a closer look."""

import itertools

import numpy as np

from talweg.driver.lanes import pool
from talweg.driver.lanes.block import Inputs
from talweg.driver.lanes.jobs import Job
from talweg.driver.lanes.tracing import count_found, found_rows, symmetric
from talweg.driver.many.fits import Fits
from talweg.driver.many.jobs import FEWEST, jobs, may_take_lanes
from talweg.numerics.cholesky import firm_inverse
from talweg.results.many import Results

_WITNESSES = 3


def errors_in_lanes(fits: Fits, results: Results, which: np.ndarray, kind: str) -> np.ndarray:
    """NaN for a fit that is left to its own `Result`, which also says what the errors mean: they
    are given only if they agree with those of a few."""
    ends = results._ends
    errors = np.full(ends.x.shape, np.nan)
    clean = which[~np.isnan(ends.decrement[which])]
    if len(clean) <= FEWEST or not may_take_lanes(fits) or not fits.stack.columns:
        return errors[which]
    problem = fits.problem(first := int(clean[0]), ends.x[first])
    if not (problem and problem.is_smooth):
        return errors[which]
    if kind == "likelihood" and problem.cost.is_least_squares:  # each fit's misfit has a say
        return errors[which]
    for job, taken in jobs(fits, problem, first, clean):
        summands = job.design.summands._replace(guarded=True, scores=True)
        job = job._replace(design=job.design._replace(summands=summands))
        with np.errstate(all="ignore"):
            for some, inputs, found in pool.measured(job, taken, ends.x):
                errors[some] = _errors(job, kind, inputs, found, ends.cost[some])
    known = np.flatnonzero(~np.isnan(errors[:, 0]))
    for fit in known[:: len(known) // _WITNESSES + 1]:
        expected = fits.parameters.flatten(results[fit].standard_errors(kind))
        if not np.allclose(errors[fit], expected, rtol=1e-7, atol=0):
            errors[:] = np.nan
    return errors[which]


def _errors(
    job: Job, kind: str, inputs: Inputs, found: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    size, has_outer = job.design.variant.size, job.design.variant.gauss_newton
    rows, first = found_rows(size, has_outer), count_found(size, has_outer)
    value, (counted, costly), scale = found[rows.value], found[first : first + 2], inputs["scale"]
    is_squares = has_outer and kind in ("least_squares", "chi_square")
    inverse = firm_inverse(found.T[:, rows.gauss_newton if is_squares else rows.hessian])
    # A row without a cost may be masked, and another cost means that the data has changed.
    is_plain = (counted == costly) & (counted > size) & np.isclose(value, costs, 1e-9, 0)
    if kind == "sandwich":
        meat = found.T[:, symmetric(size, itertools.count(first + 2))]
        is_plain &= ~np.isnan(firm_inverse(meat)[:, 0, 0])
        variances = np.einsum("fij,fjk,fik->fi", inverse, meat, inverse)
    else:
        factors = {"least_squares": 2 * value / (counted - size), "chi_square": 2 * scale}
        variances = (inverse.diagonal(axis1=1, axis2=2).T * factors.get(kind, scale)).T
    x = inputs["start"].T
    for name in ("lower", "upper"):
        is_plain &= (x != np.transpose(inputs.get(name, np.nan))).all(axis=1)
    is_plain &= "l1" not in inputs or x.all(axis=1)
    return np.where(is_plain[:, None], np.sqrt(variances), np.nan)
