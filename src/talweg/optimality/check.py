"""The check: whether a point is a minimum. It belongs to no method and depends on no units.

A point must be *stationary*. Then either one *probe* shows that its quadratic model holds, or
*profiles* of the cost settle the doubts. On *kinks*, a rounded cost takes the model's place.
"""

from __future__ import annotations

import enum
import math
import warnings
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from talweg.methods.lbfgs import LBFGS
from talweg.methods.newton import solve
from talweg.methods.smoothing import Certificate, kinks
from talweg.numerics import work
from talweg.numerics.curvature import Curvature, Direction
from talweg.numerics.dense import Dense
from talweg.numerics.problem import OutOfPasses, Point, Problem
from talweg.numerics.subproblem import Subproblem, is_wide
from talweg.numerics.tolerances import (
    TOLERANCE,
    VISIBLE,
    measured,
    negligible,
    rounding,
)
from talweg.objective.black_box import UserCost
from talweg.objective.rewrites.structure import has_treads
from talweg.optimality import constrained, digits, verdict
from talweg.optimality.dwarfed import in_parts
from talweg.optimality.edges import is_steep, on_edges
from talweg.optimality.kinks import on_kinks
from talweg.optimality.poll import lower_tread
from talweg.optimality.probe import failed_moves, freeing_moves
from talweg.optimality.profiling import ProfileTest
from talweg.optimality.runaway import out_of_range, runaway
from talweg.optimality.stationarity import (
    Local,
    describe,
    examine,
    long_parts,
    model_at,
    shortcut,
    stepped,
)
from talweg.optimality.verdict import Status, Verdict
from talweg.optimality.vicinity import SLIGHT, Vicinity

_SLIDING = 1 / 6  # of a Hessian's price, that steps downhill may take in the hope of sparing it
_LEAP = 8  # Newton steps at once, which in a true bowl lead far up its other side
_POLISH = 15  # Newton steps from a point that meets only a loose tolerance


class Effort(enum.IntEnum):
    QUICK = 0  # a step down the gradient is tried first, which may spare the curvature
    ROUTINE = 1  # the run is under way, and the question is whether it is on its way to infinity
    THOROUGH = 2  # the method has reached its own end, so that giving up would save nothing
    LAST = 3  # and it is stuck, so that any lower point is worth finding


def check(problem: Problem, point: Point, effort: Effort) -> Verdict:
    tally = problem.tally
    tally.reserve = tally.work + work.allowance(problem, decisive=True)
    limit = tally.work + work.allowance(problem, decisive=effort >= Effort.THOROUGH)
    quiet = nullcontext() if problem.is_exact else warnings.catch_warnings(action="ignore")
    try:
        with problem.probing(limit), problem.remembering(), quiet:
            found = _judge_in_parts(problem, point, effort)
            if found.status is Status.CONVERGED and has_treads(problem.cost):
                found = lower_tread(problem, found.escape or point) or found
            if found.status is Status.CONVERGED and problem.constraints:
                with problem.probing(tally.reserve):  # multipliers can balance any gradient
                    found = _wrong_gradient(problem, point) or found
            elif found.status is Status.CONVERGED and is_steep(problem, found.escape or point):
                with problem.probing(tally.reserve):
                    found = on_edges(problem, point) or found
            elif found.status is Status.STALLED and effort is Effort.LAST:
                found = _wrong_gradient(problem, point) or on_edges(problem, point) or found
    except OutOfPasses:
        found = verdict.undecided("the passes that the check may take did not decide")
    end = found.escape if found.escape and found.status is Status.CONVERGED else point
    return found._replace(notes=(*found.notes, *verdict.bound_notes(problem, end)))


def _judge_in_parts(problem: Problem, point: Point, effort: Effort) -> Verdict:
    """A doubt that would end the run may come only from terms that dwarf the others."""
    found = _judge(problem, point, effort)
    is_stuck = found.status is Status.STALLED and effort is Effort.LAST and not found.escape
    if problem.constraints or not (is_stuck or found.notes or found.lost is not None):
        return found
    with suppress(OutOfPasses), problem.probing(problem.tally.reserve):
        judge = partial(_judge_in_parts, effort=Effort.LAST)
        found = in_parts(problem, point, found, judge) or found
    return found


def _judge(problem: Problem, point: Point, effort: Effort) -> Verdict:
    if problem.constraints:
        return constrained.judge(problem, point, effort is Effort.LAST)
    if not problem.usable(point):
        wild = ~np.isfinite(problem.slope(point))
        what = f"the slope in {problem.names(wild)}" if wild.any() else "the cost"
        return verdict.undecided(f"{what} is not finite")
    if (proof := problem.recall(verdict.Proof)) and proof.x is point.x:
        return proof.verdict
    if is_wide(problem) and (found := _on_few(problem, point, effort)):
        return found
    if Certificate.of(problem, point):
        return on_kinks(problem, point)
    is_linear = problem.is_piecewise_linear
    if effort is Effort.ROUTINE and (is_linear or not work.affords_newton(problem)):
        failure = verdict.no_minimum("the run is still under way", shortcut(problem, point))
        return _falls_outwards(problem, point, 0.5) or failure
    if _spares_curvature(problem, effort) and (found := _slides(problem, point)):
        return found
    if is_linear and problem.slope(point).any() and kinks(problem):
        return on_kinks(problem, point)

    local = model_at(problem, point, forcing=1.0 if effort < Effort.THOROUGH else 0.0)
    finding = examine(problem, local)
    local = local._replace(point=finding.point)
    if finding.stationary:
        with problem.probing(problem.tally.reserve):
            found = _confirm(problem, model_at(problem, finding.lower) if finding.lower else local)
        if found.status is not Status.CONVERGED:
            return found
        return verdict.minimum(finding.evidence, found.notes)._replace(escape=finding.lower)
    failure = verdict.no_minimum(finding.evidence, finding.lower)
    if finding.lower:
        return failure
    try:
        return _look_further(problem, local, effort, failure)
    except OutOfPasses:
        return failure


def _wrong_gradient(problem: Problem, point: Point) -> Verdict | None:
    """With such a gradient, a lower point to go on from would only put off the same end."""
    cost = problem.cost
    found = problem.attempt(cost.mismatch, point.x) if isinstance(cost, UserCost) else None
    if not found:
        return None
    name, (given, measured) = cost.setting.parameters.name(found[0]), found[1:]
    return verdict.undecided(
        f"`gradient` gives {given:.3g} for {name}, but the cost's own slope is {measured:.3g}"
    )


def _on_few(problem: Problem, point: Point, effort: Effort) -> Verdict | None:
    """The verdict without the parameters that l1 holds firmly at zero, if that leaves few."""
    if not (part := Subproblem.around(problem, point)):
        return None
    with part.problem.remembering():
        found = _judge(part.problem, part.cut(point), effort)
    escape = found.escape and problem.evaluate(part.spread(found.escape.x))
    return found._replace(
        escape=escape, lost=None if found.lost is None else part.spread(found.lost)
    )


def _spares_curvature(problem: Problem, effort: Effort) -> bool:
    if work.is_costly(problem):
        return effort < Effort.THOROUGH and not problem.recall(Curvature)
    return effort is Effort.QUICK and not work.affords_newton(problem)


def _slides(problem: Problem, point: Point) -> Verdict | None:
    """The verdict if a few steps downhill, for a part of a Hessian's price, show no minimum."""
    slope, allowed = problem.slope(point), negligible(problem, point)
    if not (steepness := float(slope @ slope)):
        return None
    aim = max(allowed, math.sqrt(problem.precision.value) * point.magnitude)
    x = problem.project(point.x - 2.5 * aim / steepness * slope)
    gain = point.value - problem.value(x)
    if gain <= allowed and problem.is_exact and work.affords_matrix(problem):
        further = int(_SLIDING * work.newton_at(problem, point)) - 1
        state, end = (method := LBFGS()).begin(problem, point), point
        state.learn(point, problem.evaluate(x))
        for _ in range(further if state.pairs else 0):
            end = method.advance(problem, end, state, 1).point
            if (gain := point.value - end.value) > allowed:
                break
    if not gain > allowed:
        return None
    above = describe(problem, point, allowed)
    failure = verdict.no_minimum(f"going down the gradient gains {gain:.2g}, above {above}")
    return _falls_outwards(problem, point, 0.5) or failure


def _falls_outwards(problem: Problem, point: Point, share: float) -> Verdict | None:
    """The verdict if the slope says that doubling the parameters gains this `share` of the cost,
    and the cost then falls for ever."""
    pulls = problem.slope(point) * point.x
    if not pulls.sum() < -share * point.magnitude:
        return None
    is_pulled = pulls < SLIGHT * pulls.min()  # the others may have a minimum
    found = runaway(Vicinity(problem, point), None if is_pulled.all() else point.x * is_pulled)
    return found if found and found.status is Status.UNBOUNDED else None


def _confirm(problem: Problem, local: Local) -> Verdict:
    """A stationary point is a minimum, unless its profiles say otherwise."""
    point, curvature = local.point, local.curvature
    if found := digits.by_rounding(problem, point, curvature.felt):
        return found
    # Far out on an endless slope, the cost's size dwarfs any decrease that curvature predicts.
    if point.value < 0 and (found := _falls_outwards(problem, point, 0.01)):
        return found
    failed, inertia = freeing_moves(problem, point), curvature.inertia()
    if not isinstance(curvature, Dense) and (end := _leap(problem, local, inertia.null)):
        return verdict.no_minimum(f"a nearly level way gains {point.value - end.value:.2g}", end)
    # A loose tolerance leaves a step so long that a sound model may fail, but not from its end.
    tight = max(TOLERANCE, problem.precision.tolerance)
    least = tight * point.magnitude + rounding(problem, point, local.spread)
    is_loose = problem.tolerance > tight and local.decrement > least
    failed = failed or failed_moves(problem, stepped(problem, local) if is_loose else local)
    if not (failed or isinstance(curvature, Dense)):  # its probe is blind to weak directions
        near = Vicinity(problem, point, curvature, local.decrement, local.spread)
        failed = [way for way, _ in inertia.weak if near.slopes(way)]
    if not (failed or inertia.negative or inertia.null or curvature.inert.any()):
        return verdict.minimum("")
    if not (failed or is_loose):
        test = ProfileTest(Vicinity(problem, point, curvature, local.decrement, local.spread))
        if not test.has_suspects(curvature, inertia):
            return verdict.minimum("", test.notes())
    if curvature.x is not point.x and not problem.is_quadratic and work.affords_matrix(problem):
        problem.forget(Curvature)  # one from nearby is too rough for doubtful directions
        finding = examine(problem, local := model_at(problem, point))
        if not finding.stationary:
            return verdict.no_minimum(finding.evidence, finding.lower)
        return _confirm(problem, local)
    if is_loose and work.affords_matrix(problem):
        return _beyond_loose_tolerance(problem, local)
    point = measured(problem, point)
    if found := digits.by_noise(problem, point):
        return found
    test = ProfileTest(Vicinity(problem, point, curvature, local.decrement, local.spread))
    moves = [local.step, *failed] if failed else None
    return test.objection(curvature, inertia, moves) or verdict.minimum("", test.notes())


def _leap(problem: Problem, local: Local, lines: list[Direction]) -> Point | None:
    """A lower point, several Newton steps on: as a whole, or along one of the weak `lines`.

    On the way to a limit each is as long as the last. Without principal axes no probe sees that.
    """
    point, noise = local.point, rounding(problem, local.point, local.spread)
    along = [way * (-problem.slope(point).dot(way) / bend) for way, bend in lines if bend > 0]
    for step in (local.step, *along):
        if long_parts(problem, local._replace(step=step)).any():
            end = problem.evaluate(problem.project(point.x + _LEAP * step))
            if problem.usable(end) and end.value < point.value - noise:
                return end
    return None


def _beyond_loose_tolerance(problem: Problem, local: Local) -> Verdict:
    """That is met on the way to infinity too, and blurs every profile. So go on, and see."""
    point, tight = local.point, replace(problem, tolerance=TOLERANCE)
    end = solve(tight, point, _POLISH)
    found, gain = _judge(tight, end, Effort.LAST), point.value - end.value
    if found.status is not Status.UNBOUNDED and gain > 4 * negligible(problem, point, local.spread):
        return verdict.no_minimum(f"Newton steps gain another {gain:.2g}", end)
    return found


def _look_further(problem: Problem, local: Local, effort: Effort, failure: Verdict) -> Verdict:
    """A point that is not stationary may be on its way to infinity, or on a kink."""
    point, curvature = local.point, local.curvature
    if effort >= Effort.THOROUGH and (end := _newton_step(problem, local)):
        return failure._replace(escape=end)
    point = measured(problem, point) if effort is Effort.LAST else point
    near = Vicinity(problem, point, curvature, spread=local.spread)
    found = runaway(near, local.step)
    if not (found and found.status is Status.UNBOUNDED):
        with suppress(OutOfPasses):
            found = out_of_range(problem, point) or found
    if found:
        return found
    if effort is not Effort.ROUTINE and not problem.is_smooth and kinks(problem):
        end = problem.evaluate(local.end(problem))
        if point.value - end.value > max(0.1 * local.decrement, negligible(problem, point)):
            return failure._replace(escape=end if effort is Effort.LAST else None)
        found = on_kinks(problem, point)
        if found.escape or found.status is not Status.STALLED:
            return found
    if effort is not Effort.LAST:
        return failure
    found = digits.by_noise(problem, point)
    return (
        found
        or ProfileTest(near).objection(curvature, curvature.inertia(), [local.step])
        or failure
    )


def _newton_step(problem: Problem, local: Local) -> Point | None:
    """Its end, if it does what the model says. On the way to a limit it would gain a fifth more,
    and a third of the slope would be left. An iterative step stops early, so it is held to less."""
    point, curvature = local.point, local.curvature
    end = problem.evaluate(local.end(problem))
    before, after = (np.linalg.norm(curvature.whiten(problem.slope(each))) for each in (point, end))
    gain, noise = point.value - end.value, rounding(problem, point, local.spread)
    if gain <= VISIBLE * noise:  # so that only the slopes can tell
        is_better = after < 0.1 * before and gain > -noise
    else:
        is_better = math.isclose(gain, local.decrement, rel_tol=0.05)
    if curvature.is_iterative and gain > noise:
        is_better |= abs(gain - local.decrement) < 0.5 * local.decrement
    return end if is_better and problem.usable(end) else None
