"""The check: whether a point is a minimum. It belongs to no method and depends on no units."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from talweg.descent import kinks
from talweg.descent.doubts import Findings, collapses, drifts, investigate, names, runaway
from talweg.descent.lbfgs import LBFGS
from talweg.descent.method import Claim
from talweg.descent.newton import solve
from talweg.descent.precision import COSTLY, TOLERANCE, blurred, precision, rounding, usable, work
from talweg.descent.probes import Prober
from talweg.descent.problem import Point, Problem, Status, Verdict
from talweg.descent.survey import Survey, affords_matrix, survey
from talweg.objective.rewrites.structure import is_piecewise_linear, is_quadratic

__all__ = ["TOLERANCE", "judge"]

_KINK_WORK = 5e7  # that the search along kinks may take


def judge(problem: Problem, point: Point, tolerance: float) -> Verdict:
    """CONVERGED, UNBOUNDED, or STALLED for "not a minimum", with the reason and the notes."""
    tolerance = max(tolerance, precision(problem).tolerance)
    if not usable(problem, point):
        wild = ~np.isfinite(problem.slope(point))
        what = f"the slope in {names(problem, wild)}" if wild.any() else "the cost"
        return Verdict(Status.STALLED, f"{what} is not finite here, so no minimum can be shown.")
    certificate = problem.cache.get("certificate")
    if certificate and certificate.x is point.x:
        return _certified(problem, point, tolerance, certificate)
    costly = work(problem) >= COSTLY or not affords_matrix(problem)
    if (
        costly
        and "hessian" not in problem.cache
        and (verdict := _slides(problem, point, tolerance))
    ):
        return verdict
    if (
        is_piecewise_linear(problem.cost)
        and problem.slope(point).any()
        and kinks.smoothing(problem)
    ):
        return _at_kinks(problem, point, tolerance)

    local = survey(problem, point, tolerance)
    passes, reason = _rule(problem, point, tolerance, local)
    if (
        passes
        and problem.cost.differentiation == "user"
        and _belied(problem, point, tolerance, local)
    ):
        return Verdict(
            Status.STALLED,
            "the given gradient vanishes here, but the cost still falls.",
        )
    if not passes and (verdict := collapses(problem, point)):
        return verdict
    findings = investigate(problem, point, tolerance, local, passes)
    if not findings.verdict and (verdict := drifts(problem, point, local, passes)):
        return verdict
    if passes and tolerance > 1e-5 and (verdict := _unbounded_beyond(problem, point, local)):
        return verdict
    if passes or findings.verdict:
        return _conclude(problem, point, findings, reason)
    if not kinks.smoothing(problem):
        return Verdict(Status.STALLED, reason, _bound_notes(problem, point))
    trial = problem.evaluate(problem.project(point.x + local.step))
    if point.value - trial.value > max(0.1 * local.decrease, tolerance * point.magnitude):
        return Verdict(Status.STALLED, reason, escape=trial if usable(problem, trial) else None)
    return _at_kinks(problem, point, tolerance)


def _threshold(point: Point, tolerance: float) -> str:
    return f"{tolerance * point.magnitude:.2g} (tol={tolerance:.2g} times the cost's size)"


def _rule(problem: Problem, point: Point, tolerance: float, local: Survey) -> tuple[bool, str]:
    """Whether the Newton step is negligible, and the sentence that says so."""
    threshold = tolerance * point.magnitude
    if math.isnan(local.decrease):
        return False, "the cost's curvature overflows here, as when a scale collapses to zero."
    predicted = f"the curvature predicts a further decrease of {local.decrease:.2g}"
    limit = _threshold(point, tolerance)
    if local.decrease <= threshold:
        return True, f"{predicted}, within {limit}."
    concave = local.is_concave(problem)
    sizes = np.abs(point.x) if concave else problem.sizes(point.x)
    if local.whole:
        relative = float(np.max(np.abs(local.step) / sizes, where=local.step != 0, initial=0))
    else:
        scale = np.where(np.isfinite(local.scale) & ~local.inert, local.scale, 0.0)
        moved = max(float(np.linalg.norm(scale * local.step)), math.sqrt(2 * local.decrease))
        relative = float(np.divide(moved, np.linalg.norm(scale * sizes)))
    if relative <= tolerance:
        return True, (
            f"the Newton step changes the parameters by {relative:.2g} of their size, "
            f"within tol={tolerance:.2g}."
        )
    if concave:
        return False, f"{predicted}, above {limit}."
    noise = rounding(problem, point, local.spread)
    if point.magnitude <= (vanished := (10 * precision(problem).gradient) ** 2 * local.spread):
        noise += vanished  # an exact fit, as far as the gradient's error lets anyone tell
    if local.decrease <= noise:
        return True, f"{predicted}, within the cost's rounding error of {noise:.2g}."
    if blurred(problem, point, local.step, slice(None)):
        return True, f"{predicted}, which is less than finite differences can resolve."
    if _drowned(problem, point, local):
        return True, f"{predicted}, which is lost in the rounding of terms that cancel."
    return False, f"{predicted}, above {limit}."


def _drowned(problem: Problem, point: Point, local: Survey) -> bool:
    """Whether a smooth cost that has all but vanished is too coarse to show the decrease."""
    if problem.cost.differentiation != "exact" or not local.decrease <= 1e-5 * point.magnitude:
        return False
    coarse = precision(problem).value * abs(problem.evaluate(problem.start).value)
    if local.decrease > coarse or kinks.smoothing(problem):
        return False
    return local.miss(problem, point) > 0.5 * local.decrease


def _unbounded_beyond(problem: Problem, point: Point, local: Survey) -> Verdict | None:
    """A loose tolerance is met on the way to infinity, too. Where it is cheap, go on and see."""
    cheap = work(problem) <= COSTLY and len(point.x) <= 100
    if not cheap or is_quadratic(problem.cost) or not (local.step / point.x > 0.02).any():
        return None
    problem = replace(problem)  # with a cache of its own
    verdict = judge(problem, solve(problem, point, 50), TOLERANCE)
    return verdict if verdict.status is Status.UNBOUNDED else None


def _belied(problem: Problem, point: Point, tolerance: float, local: Survey) -> bool:
    """Whether a short move, one way or the other, gains far more than the curvature allows."""
    random = np.random.default_rng(problem.seed).standard_normal(len(point.x))
    move = 1e-3 * math.sqrt(point.magnitude / len(random)) * random / local.scale * ~local.inert
    lowest = min(problem.value(problem.project(point.x + each)) for each in (move, -move))
    allowed = max(tolerance, 1e-5) * point.magnitude + rounding(problem, point, local.spread)
    return bool(point.value - lowest > allowed + 4 * local.decrease)


def _slides(problem: Problem, point: Point, tolerance: float) -> Verdict | None:
    """The verdict if a step or a few down the gradient show that this is no minimum."""
    slope, threshold = problem.slope(point), max(tolerance, 1e-7) * point.magnitude
    steepness = float(slope @ slope)
    if not steepness or not threshold:
        return None
    sizes = problem.sizes(point.x)
    # The step must be too long for the rule on steps, too.
    rate = max(
        2.5 * threshold / steepness,
        2 * tolerance / float((np.abs(slope) / (sizes + sizes.mean())).max()),
    )
    prober = Prober(problem, point, np.where(sizes > 0, sizes, 1.0), 1e-10 * point.magnitude, 0)
    decrease = point.value - prober.value(slope, -rate)
    if not decrease > threshold:
        # The stiffest direction can hide the others from one step, but not from a few.
        method, reached = LBFGS(), point
        state = method.begin_with(problem, point, 0.0, np.full(len(slope), rate))
        for _ in range(4 if tolerance > 1e-7 else 0):
            reached = method.advance(problem, reached, state, 1).point
            if (decrease := point.value - reached.value) > threshold:
                break
        if (
            decrease <= threshold
            or (np.abs(reached.x - point.x) <= tolerance * (sizes + sizes.mean())).all()
        ):
            return None
    return runaway(prober, [point.x, -slope][: 1 + (not problem.cost.rows)]) or Verdict(
        Status.STALLED,
        f"going down the gradient lowers the cost by {decrease:.2g}, "
        f"above {_threshold(point, tolerance)}.",
    )


def _at_kinks(problem: Problem, point: Point, tolerance: float) -> Verdict:
    """The subgradient form: no lower point is found with the kinks rounded ever more finely."""
    dense, tolerance = kinks.is_dense(problem), kinks.attainable(problem, tolerance)
    iterations = _KINK_WORK / (work(problem) * (len(point.x) if dense else 1))
    # If the whole way is affordable, a method that is stuck on a kink can go on from its end.
    patient = iterations >= 100
    method = kinks.Rounded(max(math.sqrt(tolerance), 1e-3), patient)
    state, reached = method.begin(problem, point, tolerance), point
    threshold, least = tolerance * point.magnitude, 60 if is_piecewise_linear(problem.cost) else 5
    for _ in range(int(min(max(iterations, least), 400))):
        step = method.advance(problem, reached, state, 1)
        reached = step.point
        if step.claim is Claim.STUCK or (not patient and point.value - reached.value > threshold):
            break
    decrease, certificate = point.value - reached.value, problem.cache.get("certificate")
    near = (np.abs(reached.x - point.x) <= tolerance * problem.sizes(point.x)).all()
    sizes = problem.sizes(reached.x)
    prober = Prober(
        problem, reached, np.where(sizes > 0, sizes, 1.0), TOLERANCE * point.magnitude, 0
    )
    if patient and (verdict := runaway(prober, [reached.x, reached.x - point.x])):
        return verdict
    if decrease > threshold and not near:
        return Verdict(
            Status.STALLED,
            f"a point along the cost's kinks is lower by {decrease:.2g}, "
            f"above {_threshold(point, tolerance)}.",
            escape=reached,
        )
    if reached is not point and not problem.slope(reached).any():
        return judge(problem, reached, tolerance)
    if certificate and certificate.x is reached.x:
        return _certified(problem, point, tolerance, certificate)
    # At the tip of a cone, as in an exact fit, rounding the parameters is all that is left.
    noise = 100 * precision(problem).value * float(np.abs(point.gradient) @ np.abs(point.x))
    if max(point.magnitude, decrease) <= noise:
        reason = f"the cost is zero within its rounding error of {noise:.2g}, and falls no further."
        return _conclude(problem, point, Findings(None), reason)
    return Verdict(
        Status.STALLED,
        "no lower point was found, but kinks or noise in the cost hide whether this is a minimum.",
    )


def _certified(
    problem: Problem, point: Point, tolerance: float, certificate: kinks.Certificate
) -> Verdict:
    local = survey(certificate.problem, certificate.centre, tolerance)
    local = local._replace(step=np.zeros(len(point.x)), decrease=certificate.gap, spread=0.0)
    tolerance = kinks.attainable(problem, tolerance)
    threshold, limit = tolerance * point.magnitude, _threshold(point, tolerance)
    reason = (
        f"with its kinks rounded the cost can fall by another {certificate.gap:.2g}, within "
        f"{limit if certificate.gap <= threshold else 'its rounding error'}."
    )
    return _conclude(problem, point, investigate(problem, point, tolerance, local, True), reason)


def _conclude(problem: Problem, point: Point, findings: Findings, reason: str) -> Verdict:
    verdict = findings.verdict or Verdict(Status.CONVERGED, reason)
    return verdict._replace(notes=(*findings.notes, *_bound_notes(problem, point)))


def _bound_notes(problem: Problem, point: Point) -> tuple[str, ...]:
    if problem.lower is None or problem.upper is None:
        return ()
    loose = problem.lower < problem.upper
    return tuple(
        f"On {'its' if on.sum() == 1 else 'their'} {side} bound: {names(problem, on)}."
        for side, bound in (("lower", problem.lower), ("upper", problem.upper))
        if (on := loose & (point.x == bound)).any()
    )
