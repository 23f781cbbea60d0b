"""The check on kinks, where the gradient never becomes small."""

import math

import numpy as np

from talweg.methods.smoothing import Certificate, Smoothing, attainable
from talweg.numerics import work
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import negligible, rounding
from talweg.optimality import verdict
from talweg.optimality.doubts import Inquiry
from talweg.optimality.stationarity import curvature_at
from talweg.optimality.verdict import Status, Verdict


def on_kinks(problem: Problem, point: Point) -> Verdict:
    """A minimum is a point from which the kinks, rounded ever more finely, lead nowhere lower."""
    certificate, tol = problem.recall(Certificate), attainable(problem)
    allowed = max(tol * point.magnitude, negligible(problem, point, scale=0.0))
    decrease = 0.0
    if not (certificate and certificate.x is point.x):
        # If the whole way is affordable, a method that is stuck on a kink can go on from its end.
        patient = problem.tally.limit - problem.tally.work >= 500 and work.affords_matrix(problem)
        method = Smoothing(max(math.sqrt(tol), 1e-3), patient)
        state, reached = method.begin(problem, point), point
        while True:
            step = method.advance(problem, reached, state, 1)
            reached = step.point
            if (
                step.halt
                or point.value - reached.value > (1e6 * point.magnitude if patient else allowed) > 0
            ):
                break
        decrease, certificate = point.value - reached.value, problem.recall(Certificate)
        found = Inquiry(problem, reached).runaway(reached.x - point.x) if patient else None
        if found and found.status is Status.UNBOUNDED:
            return found
        certified = certificate is not None and certificate.x is reached.x
        is_near = (np.abs(reached.x - point.x) <= math.sqrt(tol) * np.abs(point.x)).all()
        if certificate and certified:
            # Far from the end, only as much may be left as the gap itself shows to be negligible.
            allowed = max(allowed if is_near else 0, 4 * certificate.gap)
        hidden = not is_near and certified and rounding(problem, point) > allowed
        if (
            decrease > allowed
            or hidden
            or (reached is not point and not problem.slope(reached).any())
        ):
            evidence = (
                f"a point along the cost's kinks is lower by {decrease:.2g}, above {allowed:.2g}"
            )
            return verdict.no_minimum(evidence, reached)
        if not (certificate and certified):
            return verdict.undecided("no lower point was found, but kinks or noise could hide one")

    curvature = curvature_at(certificate.rounded, certificate.centre)
    inquiry = Inquiry(problem, point, curvature, certificate.gap + max(decrease, 0.0))
    evidence = f"with its kinks rounded the cost can fall by another {certificate.gap:.2g}"
    if certificate.gap <= tol * point.magnitude:
        evidence += f", within {tol * point.magnitude:.2g} (tol={tol:.2g} times the cost's size)"
    else:
        evidence += ", which is the rounding error of an exact fit"
    with problem.probing(problem.tally.reserve):
        return inquiry.settle(curvature, curvature.inertia(), []) or verdict.minimum(
            evidence, inquiry.notes()
        )
