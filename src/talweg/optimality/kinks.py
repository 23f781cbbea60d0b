"""The check on kinks, where the gradient never becomes small."""

import math

import numpy as np

from talweg.methods.smoothing import Certificate, Smoothing
from talweg.numerics import work
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import attainable, measured, negligible, rounding
from talweg.optimality import verdict
from talweg.optimality.profiling import ProfileTest
from talweg.optimality.runaway import runaway
from talweg.optimality.stationarity import curvature_at
from talweg.optimality.verdict import Status, Verdict
from talweg.optimality.vicinity import Vicinity

_WHOLE_WAY = 500  # passes, in which the rounding can usually be followed to its end
_PLUNGE = 1e6  # times the cost's size: after such a fall there may be no end


def on_kinks(problem: Problem, point: Point) -> Verdict:
    """A minimum is a point from which the kinks, rounded ever more finely, lead nowhere lower."""
    if certificate := Certificate.of(problem, point):
        return _confirm(problem, point, certificate, 0.0)
    # If the whole way is affordable, a method that is stuck on a kink can go on from its end.
    tally, tol = problem.tally, attainable(problem)
    patient = tally.limit - tally.work >= _WHOLE_WAY and work.affords_matrix(problem)
    allowed = max(tol * point.magnitude, negligible(problem, point, scale=0.0))
    method = Smoothing(max(math.sqrt(tol), 1e-3), patient)
    end = _follow(problem, point, method, _PLUNGE * point.magnitude if patient else allowed)
    decrease, certificate = point.value - end.value, Certificate.of(problem, end)
    found = runaway(Vicinity(problem, end), end.x - point.x) if patient else None
    if found and found.status is Status.UNBOUNDED:
        return found

    is_hidden = False
    if certificate:
        # Far from the end, only as much may be left as the gap itself shows to be negligible.
        is_near = (np.abs(end.x - point.x) <= math.sqrt(tol) * np.abs(point.x)).all()
        allowed = max(allowed if is_near else 0, 4 * certificate.gap)
        is_hidden = not is_near and rounding(problem, point) > allowed
    if decrease > allowed or is_hidden or (end is not point and not problem.slope(end).any()):
        evidence = f"a point along the cost's kinks is lower by {decrease:.2g}, above {allowed:.2g}"
        return verdict.no_minimum(evidence, end)
    if not (certificate and math.isfinite(certificate.gap)):
        return verdict.undecided("no lower point was found, but kinks or noise could hide one")
    return _confirm(problem, point, certificate, max(decrease, 0.0))


def _follow(problem: Problem, point: Point, method: Smoothing, enough: float) -> Point:
    """The end of the method's way, or the first point on it that is lower by `enough`."""
    state, end = method.begin(problem, point), point
    while True:
        end = (step := method.advance(problem, end, state, 1)).point
        if step.halt or point.value - end.value > enough > 0:
            return end


def _confirm(problem: Problem, point: Point, certificate: Certificate, excess: float) -> Verdict:
    """For a point that is an `excess` above the certified one."""
    gap, tol = certificate.gap, attainable(problem)
    evidence = f"with its kinks rounded the cost can fall by another {gap:.2g}"
    if gap <= tol * point.magnitude:
        evidence += f", within {tol * point.magnitude:.2g} (tol={tol:.2g} times the cost's size)"
    else:
        evidence += ", which is the rounding error of an exact fit"
    curvature = curvature_at(certificate.rounded, certificate.centre)
    if not problem.is_piecewise_linear:  # where terms cancel, noise alone makes a pit
        point = measured(problem, point)
    test = ProfileTest(Vicinity(problem, point, curvature, gap + excess))
    with problem.probing(problem.tally.reserve):
        found = test.objection(curvature, curvature.inertia(), [])
    return found or verdict.minimum(evidence, test.notes())
