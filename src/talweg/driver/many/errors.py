"""The standard errors of many fits at once, where nothing about them needs a closer look."""

import itertools
from collections.abc import Iterator

import numpy as np

from talweg.driver.lanes import pool
from talweg.driver.lanes.block import Inputs
from talweg.driver.lanes.jobs import Job
from talweg.driver.lanes.tracing import count_found, found_rows, symmetric
from talweg.driver.many.fits import Fits
from talweg.driver.many.jobs import FEWEST, jobs, may_take_lanes
from talweg.numerics.cholesky import firm_inverse
from talweg.results.many import Ends, Results

_WITNESSES = 3


def errors_in_lanes(
    fits: Fits, results: Results, which: np.ndarray, kind: str
) -> tuple[np.ndarray, np.ndarray]:
    """The errors, and for which of the fits they are known. Any other is left to its own `Result`,
    which also says what errors mean: they are given only if they agree with those of a few."""
    ends = results._ends
    errors, is_known = np.full(ends.x.shape, np.nan), np.zeros(len(results), bool)
    for some, found, is_plain in _measured(fits, ends, which, kind):
        errors[some], is_known[some] = found, is_plain
    known = np.flatnonzero(is_known)
    with_held = known[np.isnan(errors[known]).any(axis=1)]
    for fit in (*known[:: len(known) // _WITNESSES + 1], *with_held[:1]):
        expected = fits.parameters.flatten(results[fit].standard_errors(kind))
        if not np.allclose(errors[fit], expected, rtol=1e-7, atol=0, equal_nan=True):
            is_known[:] = False
    return errors[which], is_known[which]


def _measured(
    fits: Fits, ends: Ends, which: np.ndarray, kind: str
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    clean = which[~np.isnan(ends.decrement[which])]
    if len(clean) <= FEWEST or not may_take_lanes(fits) or not fits.stack.columns:
        return
    problem = fits.problem(first := int(clean[0]), ends.x[first])
    if not (problem and problem.is_smooth):
        return
    if kind == "likelihood" and problem.cost.is_least_squares:  # each fit's misfit has a say
        return
    for job, taken in jobs(fits, problem, first, clean):
        summands = job.design.summands._replace(guarded=True, scores=True)
        job = job._replace(design=job.design._replace(summands=summands))
        for some, inputs, found in pool.measured(job, taken, ends.x):
            yield some, *_errors(job, kind, inputs, found, ends.cost[some])


@np.errstate(all="ignore")
def _errors(
    job: Job, kind: str, inputs: Inputs, found: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A parameter on a bound, or at zero under l1, counts as known in the others' errors."""
    size, has_outer = job.design.variant.size, job.design.variant.gauss_newton
    rows, first = found_rows(size, has_outer), count_found(size, has_outer)
    value, (counted, costly), scale = found[rows.value], found[first : first + 2], inputs["scale"]
    is_squares = has_outer and kind in ("least_squares", "chi_square")
    x, l1 = inputs["start"].T, np.transpose(inputs.get("l1", 0.0))
    lower, upper = inputs.get("lower", -np.inf), inputs.get("upper", np.inf)
    lower, upper = np.transpose(lower), np.transpose(upper)
    free = (lower < x) & (x < upper) & ((x != 0) | (l1 == 0))
    rank = free.sum(axis=1)
    inverse = _inverse(found.T[:, rows.gauss_newton if is_squares else rows.hessian], free)
    # A row without a cost may be masked, and another cost means that the data has changed.
    is_same = np.isclose(value + (l1 * np.abs(x)).sum(axis=1), costs, 1e-9, 0)
    is_plain = (counted == costly) & (counted > rank) & is_same
    if kind == "sandwich":
        meat = found.T[:, symmetric(size, itertools.count(first + 2))]
        is_plain &= ~np.isnan(_inverse(meat, free)).any(axis=(1, 2))
        variances = np.einsum("fij,fjk,fik->fi", inverse, meat, inverse)
    else:
        factors = {"least_squares": 2 * value / (counted - rank), "chi_square": 2 * scale}
        variances = (inverse.diagonal(axis1=1, axis2=2).T * factors.get(kind, scale)).T
    errors = np.sqrt(variances)
    is_plain &= np.isfinite(errors).all(axis=1)
    return np.where(free | (lower == upper), errors, np.nan), is_plain


def _inverse(matrices: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Over the `free` parameters of each, and zero elsewhere."""
    kept = free[:, :, None] & free[:, None]
    return firm_inverse(np.where(kept, matrices, np.eye(free.shape[1]))) * kept
