"""Newton's method in a trust region.

A step s minimises the model gᵀs + ½·sᵀHs subject to ‖D·s‖ ≤ Δ. The scales D and the rules for Δ
follow Moré, "The Levenberg-Marquardt algorithm: implementation and theory" (1978). A sum of squares
takes the Gauss-Newton matrix for H while it falls quickly, as in Fletcher and Xu (1987).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from talweg.methods.method import Method, Step, stuck
from talweg.numerics import work
from talweg.numerics.curvature import NEARBY, Curvature, Trial
from talweg.numerics.dense import Dense
from talweg.numerics.krylov import Krylov
from talweg.numerics.poles import crosses_pole
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import VISIBLE, is_exact_fit, leeway, negligible, rounding
from talweg.numerics.trust_region import Model

# Of the gain over the predicted one: below which a step is refused, is poor, and above which good.
_REFUSED, _POOR, _GOOD = 1e-3, 0.25, 0.6
_FADING = 1.15  # the ratio that shows fading curvature: it is 1.2 on w⁴ and 1.26 on exp(−w)
_MEMORY = 0.5  # of the last scales, which keeps a parameter from fleeing as its curvature fades
_STRIDE = 3.0  # times its own size, that a parameter may move in a step however flat the cost is
_REACH = 1e3  # times the scaled slope: the most of the residuals that a first step aims at
_SLOW = 0.01  # a step that gains less of the cost's size leaves Gauss-Newton for the Hessian
_FORCING = 1e-4  # of a search by conjugate gradients
_TRIALS = 30
_HOPELESS = 3  # refused steps whose gain would be lost in noise anyway
_CONTRACTION = 1e-3  # of the decrement in a step, at the least, if convergence is quadratic
_DIGITS = 1.3  # cheap fits go on to a decrement of ε to this power: ten digits of the parameters
_LINGERING = 4  # steps with a negligible gain, after which slow convergence is left to the check


@dataclass
class NewtonState:
    sizes: np.ndarray  # the least for each parameter: its start's, or infinite if that is zero
    gauss_newton: bool  # whether the next step takes that matrix
    caution: float = 1.0  # by which the first radius is divided
    radius: float | None = None  # Δ, which the first step finds
    scale: np.ndarray | None = None  # D
    lingering: int = 0
    convex: bool = True  # whether the last Hessian was

    def has_collapsed(self, point: Point) -> bool:
        """Whether the trust region has shrunk to a thousandth of the parameters' own length."""
        if self.radius is None or self.scale is None:
            return False
        return bool(self.radius < 1e-3 * np.linalg.norm(self.scale * point.x))


class _Attempt(NamedTuple):
    trial: Trial
    end: Point
    ratio: float


@dataclass(frozen=True)
class Newton(Method[NewtonState]):
    """Steps to the lowest point of the local quadratic model, as far as that model holds."""

    takes_shortcuts = True

    def begin(self, problem: Problem, point: Point) -> NewtonState:
        sizes = np.where(problem.start, np.abs(problem.start), np.inf)
        return NewtonState(sizes, _has_gauss_newton(problem))

    def advance(self, problem: Problem, point: Point, state: NewtonState, limit: int) -> Step:
        curvature = _curvature(problem, point, state)
        model, spread = Model(problem, point, curvature), curvature.spread(point.x)
        taken = _search(problem, point, state, model, spread)
        if taken is None:
            if not state.gauss_newton:
                return stuck(point)
            state.gauss_newton, state.radius, state.scale = False, None, None
            return self.advance(problem, point, state, limit)

        (trial, reached, _), is_exact = taken, not state.gauss_newton
        state.gauss_newton &= point.value - reached.value > _SLOW * point.magnitude
        if (
            problem.cost.is_least_squares
            and 0 <= reached.value <= problem.precision.gradient**2 * spread
        ):
            return Step(reached, trial.share, reached.value)  # an exact fit can gain no more
        if trial.share < 1:
            return Step(reached, trial.share, math.inf)
        may_hold = problem.is_quadratic or trial.decrease <= NEARBY * point.magnitude
        if is_exact and may_hold and curvature.holds_at(problem, reached):
            reached, left = _polish(problem, reached, curvature, trial.decrease)
            if left < math.inf:
                return Step(reached, 1.0, left)
        if trial.decrease > negligible(problem, point, spread):
            state.lingering = 0
            return Step(reached, 1.0, math.inf)
        state.lingering += 1
        is_done = is_exact_fit(point, trial.decrease) or state.lingering >= _LINGERING
        return Step(reached, 1.0, trial.decrease if is_done else math.inf)


def steps(problem: Problem, point: Point, count: int, caution: float = 1.0) -> Iterator[Step]:
    """Newton's steps on a side problem, until it is solved. `caution` divides the first radius."""
    method = Newton()
    state = replace(method.begin(problem, point), caution=caution)
    for _ in range(count if problem.usable(point) else 0):
        yield (step := method.advance(problem, point, state, 1))
        point = step.point
        if step.halt or (step.decrement or 0.0) <= negligible(problem, point):
            return


def solve(problem: Problem, point: Point, count: int, caution: float = 1.0) -> Point:
    for step in steps(problem, point, count, caution):
        point = step.point
    return point


def _has_gauss_newton(problem: Problem) -> bool:
    return problem.cost.is_least_squares and not problem.is_quadratic


def _curvature(problem: Problem, point: Point, state: NewtonState) -> Curvature:
    last, is_first = state.scale, state.radius is None

    def scaling(natural: np.ndarray) -> np.ndarray:
        if problem.is_quadratic and state.radius in (None, math.inf):
            state.radius = math.inf
            return natural
        scale = state.scale = natural if last is None else np.maximum(natural, _MEMORY * last)
        if state.radius is None:  # the parameters' length or the residuals'; none from zeros
            own = float(np.linalg.norm(scale * point.x * problem.free(point)))
            # Those that the parameters cannot reach, such as a constant's, say nothing of it.
            reached = _REACH * float(np.linalg.norm(problem.slope(point) / natural))
            residuals = min(math.sqrt(point.magnitude), reached)
            state.radius = max(own, residuals) / state.caution if own else math.inf
        if state.radius == math.inf:
            return scale
        sizes = np.maximum(np.abs(point.x), state.sizes)
        return np.maximum(scale, state.radius / _STRIDE / sizes)

    if not work.affords_newton(problem) and work.newton_at(problem, point) == math.inf:
        state.gauss_newton = False
        return Krylov(problem, point, _FORCING, scaling)
    curvature = Dense(problem, point, state.gauss_newton, scaling)
    state.convex = curvature.is_convex
    if state.gauss_newton:
        return curvature
    problem.keep(curvature, Curvature)
    # Far from a fit the residuals' own curvature misleads, and Gauss-Newton leaves it out.
    state.gauss_newton = not (state.convex or is_first) and _has_gauss_newton(problem)
    return Dense(problem, point, True, scaling) if state.gauss_newton else curvature


def _search(
    problem: Problem, point: Point, state: NewtonState, model: Model, spread: float
) -> _Attempt | None:
    """A step that gains, if there is one. The radius follows how well the model predicts."""
    radius, refused = state.radius or math.inf, 0
    noise = rounding(problem, point, spread)
    # Under a large constant the values hide a gain that the slopes would still show.
    least = min(noise, max(problem.precision.value * spread, point.noise))
    for count in range(_TRIALS):
        trial = model.step(radius)
        moves = trial.decrease > noise or (model.end(trial.step) != point.x).any()
        if not (trial.decrease > 0 and moves):
            return None
        attempt = _attempt(problem, point, model, trial, noise)
        length = model.curvature.length(trial.step)
        if attempt.ratio < _GOOD and trial.decrease > VISIBLE * noise:
            attempt = _bent(problem, point, model, attempt, noise)
        if attempt.ratio > _REFUSED and not crosses_pole(problem, point, attempt.end):
            break
        if trial.decrease < least and (refused := refused + 1) == _HOPELESS:
            return None
        # The minimum of the parabola through both values, within limits that tighten with failures.
        radius = length * min(max(0.5 / (1 - min(attempt.ratio, 0)), 0.2), 0.5) / 2 ** (count // 3)
    else:
        return None
    if attempt.ratio < _POOR:
        radius = 0.5 * length
    elif attempt.ratio > _GOOD:
        radius = max(radius, 2 * length)
    if trial.share == 1:
        if attempt.ratio > _FADING and trial.decrease > VISIBLE * noise:
            attempt = _extended(problem, point, model, attempt)
        radius = min(radius, 4 * length) if not problem.is_quadratic else radius
    state.radius = radius
    return attempt


def _attempt(problem: Problem, point: Point, model: Model, trial: Trial, noise: float) -> _Attempt:
    end = problem.evaluate(model.end(trial.step))
    if not problem.usable(end):
        return _Attempt(trial, end, -math.inf)
    gain = point.value - end.value
    is_hidden = max(trial.decrease, abs(gain)) < VISIBLE * noise or gain == 0 == point.value
    is_hidden &= problem.is_exact or trial.share == 1  # other slopes may be why the step is short
    if is_hidden or trial.decrease < leeway(problem, point):
        # The values may not resolve so small a change, but the slopes at both ends do.
        by_slopes = -0.5 * float((model.slope + problem.slope(end)) @ (end.x - point.x))
        if is_hidden or abs(by_slopes / trial.decrease - 1) < 0.1:
            gain = by_slopes
    return _Attempt(trial, end, gain / trial.decrease)


def _bent(
    problem: Problem, point: Point, model: Model, attempt: _Attempt, noise: float
) -> _Attempt:
    """The step, bent back to the floor of a curved valley if that is lower."""
    trial, curvature = attempt.trial, model.curvature
    if len(trial.step) == 1 or not attempt.ratio > -1e6:
        return attempt
    surprise = problem.slope(attempt.end) - model.slope - curvature.times(trial.step)
    turn = curvature.bend(trial.step, surprise, trial.damping)
    if turn is None or not curvature.length(turn) < curvature.length(trial.step):
        return attempt
    other = _attempt(problem, point, model, trial._replace(step=trial.step + turn), noise)
    return other._replace(ratio=min(other.ratio, 1.0)) if other.ratio > attempt.ratio else attempt


def _extended(problem: Problem, point: Point, model: Model, attempt: _Attempt) -> _Attempt:
    """Curvature that fades along the step makes it too short. So double it while that gains."""
    for factor in (2, 4, 8)[: 1 if work.is_costly(problem) else 3]:
        x = model.end(factor * attempt.trial.step)
        if model.curvature.length(x) > 1.1 * model.curvature.length(point.x):
            break  # on the way to infinity, the cost would lose its digits before it is checked
        end = problem.evaluate(x)
        if not (end.value < attempt.end.value and problem.usable(end)):
            break
        if crosses_pole(problem, point, end):
            break
        attempt = attempt._replace(end=end)
    return attempt


def _polish(
    problem: Problem, point: Point, curvature: Curvature, last: float
) -> tuple[Point, float]:
    """Near the minimum, further steps on the same Hessian bring digits for one gradient each.

    Also returns the decrement that is left, or infinity if they do not converge as they should.
    """
    spread, epsilon = curvature.spread(point.x), problem.precision.value
    size = min(point.magnitude, spread)
    aim = size * (problem.tolerance if work.is_costly(problem) else epsilon**_DIGITS)
    while (trial := (model := Model(problem, point, curvature)).step()).decrease > aim:
        if trial.decrease > _CONTRACTION * last:  # from noise, or since the model fails
            return point, trial.decrease if last <= epsilon * size else math.inf
        attempt = _attempt(problem, point, model, trial, rounding(problem, point, spread))
        if not attempt.ratio > _REFUSED:
            break
        point, last = attempt.end, trial.decrease
    return point, trial.decrease
