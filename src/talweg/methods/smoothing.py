"""Minimises a cost with kinks by following the minimum of a rounded one as the rounding shrinks.

This is a barrier method in disguise (Chen and Mangasarian 1996). For a convex cost, the *gap* by
which the rounded cost exceeds the true one at the rounded minimum bounds the decrease that is left.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from talweg.data import sampling
from talweg.methods.lbfgs import LBFGS, LBFGSState
from talweg.methods.method import Halt, Method, Step
from talweg.numerics import work
from talweg.numerics.curvature import Curvature
from talweg.numerics.dense import Dense
from talweg.numerics.krylov import equilibrate
from talweg.numerics.line_search import wolfe
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import attainable, rounding, sizes, zeroed
from talweg.numerics.trust_region import Model
from talweg.objective.rewrites.smoothing import Kinks

_CENTRED = 0.01  # a width is done with when less than this share of its gap is left to gain
_NEWTON_STEPS, _LBFGS_STEPS = 40, 400  # the most at one width
_NARROWEST = 1e-40  # of the first width: room for a start that is 1e25 times too far
_NARROWEST_LBFGS = 1e-9
_SURE_LBFGS = 1e-3  # narrower kinks are too stiff for L-BFGS to know how much it has left to gain
_NEAR = 3  # widths from a kink, within which a row has most of its curvature


class Certificate(NamedTuple):
    """The minimum `centre` of a `rounded` problem, which shows that `x` is within `gap` of one."""

    x: np.ndarray
    gap: float
    rounded: Problem
    centre: Point

    @staticmethod
    def of(problem: Problem, point: Point) -> Certificate | None:
        known = problem.recall(Certificate)
        return known if known and known.x is point.x else None


@dataclass
class SmoothingState:
    distances: np.ndarray  # from each kink, as was typical at the start
    width: float  # as a share of those
    centre: Point  # the iterate on the rounded cost
    former: np.ndarray  # the centre at the last width
    gap: float = 0.0
    decrement: float = math.inf
    steps: int = 0  # at this width
    rows: np.ndarray | None = None  # that stand in for all in the Hessian
    weights: np.ndarray | None = None
    lbfgs: LBFGSState | None = None


@dataclass
class _Rounded:
    """The problem at one width, and its sample."""

    widths: np.ndarray
    problem: Problem
    sample: Problem | None = None


class _Chances(NamedTuple):
    even: np.ndarray


def kinks(problem: Problem) -> Kinks:
    known = problem.recall(Kinks)
    return problem.keep(Kinks(problem.cost)) if known is None else known


def is_dense(problem: Problem) -> bool:
    """Whether the rounded costs get Newton's method, rather than L-BFGS."""
    return len(problem.start) <= (work.MOST_DENSE if problem.is_piecewise_linear else 500)


@dataclass(frozen=True)
class Smoothing(Method[SmoothingState]):
    """Each iteration is one on the rounded cost, and reports the lowest true cost so far."""

    width: float = 0.5  # the first
    patient: bool = True  # whether the true cost is only looked at when the width changes

    def patience(self) -> float:
        return math.inf

    def begin(self, problem: Problem, point: Point) -> SmoothingState:
        state = SmoothingState(_distances(problem, point), self.width, point, point.x)
        while not problem.usable(centre := _rounded(problem, state).problem.evaluate(point.x)):
            state.width *= 0.01  # the rounding has taken the point out of the cost's domain
            if state.width < _NARROWEST:
                break
        _enter(problem, state, centre, _gap(problem, centre, point))
        return state

    def advance(self, problem: Problem, point: Point, state: SmoothingState, limit: int) -> Step:
        last = state.gap <= attainable(problem) * point.magnitude
        enough = (0.1 if last else 1) * _CENTRED * state.gap
        state.steps += 1
        if step := _centring_step(problem, state, enough):
            state.centre = step.point
            if not self.patient:
                point = _lower(problem, point, problem.evaluate(step.point.x))
            return Step(point, step.rate, math.inf)

        true = problem.evaluate(state.centre.x)
        point, gap = _lower(problem, point, true), _gap(problem, state.centre, true)
        if not problem.slope(point).any():
            return Step(point, halt=Halt.STUCK)
        aim = _aim(problem, state, true)
        narrowest = _NARROWEST if state.lbfgs is None else _NARROWEST_LBFGS
        if (gap <= 0.7 * aim and _has_settled(problem, state)) or state.width <= narrowest:
            return Step(_finish(problem, state, point, true, aim), halt=Halt.STUCK)
        factor = max(
            0.02 if state.steps <= 2 else 0.1, min(0.3 * aim / gap, 0.3) if gap > aim else 0
        )
        _narrow(problem, state, factor, true.value, gap)
        return Step(point, 1.0, math.inf)


def _gap(problem: Problem, centre: Point, true: Point) -> float:
    """Zero if rounding errors hide it."""
    gap = abs(centre.value - true.value)
    return gap if gap > rounding(problem, true) else 0.0


def _aim(problem: Problem, state: SmoothingState, true: Point) -> float:
    """The gap that is negligible. An exact fit is the tip of a cone, and has no size: what is left
    of it is compared with how far the cost has fallen, and with its height at the origin."""
    aim = attainable(problem) * true.magnitude
    fall = problem.precision.value**0.8 * (problem.first_value - true.value)
    if true.magnitude <= fall or not true.magnitude:
        with problem.probing():
            height = problem.value(problem.project(0 * true.x)) - true.value
        aim += min(fall, attainable(problem) * abs(height) or math.inf)
    return aim + 100 * problem.precision.value * float(np.abs(true.gradient) @ np.abs(true.x))


def _has_settled(problem: Problem, state: SmoothingState) -> bool:
    """Whether the parameters are as near as the gap suggests. A large constant can hide the gap."""
    root = math.sqrt(attainable(problem))
    if state.width <= root or state.lbfgs:
        return True
    return state.gap > 0 and bool(
        (np.abs(state.centre.x - state.former) <= root * np.abs(state.former)).all()
    )


def _centring_step(problem: Problem, state: SmoothingState, enough: float) -> Step | None:
    """A step towards the rounded minimum, unless less than `enough` is left to gain."""
    rounded, centre = _rounded(problem, state).problem, state.centre
    if state.lbfgs:
        if state.decrement <= enough or state.steps > _LBFGS_STEPS:
            return None
        step = LBFGS().advance(rounded, centre, state.lbfgs, 1)
        state.decrement = (step.decrement or 0.0) / 100
        return None if step.halt else step
    model = Model(rounded, centre, _curvature(problem, state))
    trial = model.step()
    state.decrement = trial.decrease
    tiny = (np.abs(trial.step) <= 1e-3 * state.width * np.abs(centre.x)).all() and not enough
    if not trial.decrease > enough or tiny or state.steps > _NEWTON_STEPS:
        return None
    # The model knows nothing of the next kink. A short first trial and a close search stop there.
    rate = min(1.0, 30 * state.gap / trial.decrease) or 1.0
    reached, rate = wolfe(rounded, centre, model.end(trial.step) - centre.x, rate, 0.4)
    return None if reached is centre else Step(reached, rate)


def _narrow(
    problem: Problem, state: SmoothingState, factor: float, floor: float, gap: float
) -> None:
    """Go on to `factor` times the width, from a centre whose true cost is `floor`."""
    guess, centre = _predict(problem, state, factor), state.centre
    state.former, state.width = centre.x, state.width * factor
    rounded = _rounded(problem, state).problem
    # Along the path the rounded cost falls with the width, so a higher guess is a bad one.
    predicted = rounded.evaluate(guess)
    if not (predicted.value < floor + 2 * factor * gap and problem.usable(predicted)):
        predicted = _lower(problem, rounded.evaluate(centre.x), predicted)
    _enter(problem, state, predicted, factor * gap)


def _finish(
    problem: Problem, state: SmoothingState, point: Point, true: Point, aim: float
) -> Point:
    """The end of the path, at the width zero. It gets a certificate if the gap is small enough."""
    gap = abs(state.centre.value - true.value)
    end = _lower(problem, true, problem.evaluate(_predict(problem, state, 0)))
    point = _snap(
        problem, state, _lower(problem, point, end), 2 * _gap(problem, state.centre, true)
    )
    slack = gap + max(state.decrement, 0)
    sure = state.lbfgs is None or state.width >= _SURE_LBFGS
    if sure and slack <= aim and true.value - point.value <= 4 * slack + aim:
        problem.keep(Certificate(point.x, slack, _rounded(problem, state).problem, state.centre))
    return point


def _rounded(problem: Problem, state: SmoothingState) -> _Rounded:
    widths, known = state.width * state.distances, problem.recall(_Rounded)
    if known and np.array_equal(known.widths, widths):
        return known
    return problem.keep(_Rounded(widths, replace(problem, cost=kinks(problem).at(widths))))


def _curvature(problem: Problem, state: SmoothingState) -> Dense:
    """The Hessian at the centre, from the rows that were drawn for this width if there are any."""
    rounded = _rounded(problem, state)
    known = rounded.problem.recall(Curvature)
    if isinstance(known, Dense) and known.x is state.centre.x:
        return known
    if state.rows is not None and state.weights is not None and rounded.sample is None:
        rounded.sample = rounded.problem.on_rows(state.rows, state.weights)
    return rounded.problem.keep(Dense(rounded.sample or rounded.problem, state.centre), Curvature)


def _enter(problem: Problem, state: SmoothingState, centre: Point, gap: float) -> None:
    """Begin the search at the state's width, where rounding adds about `gap` to the cost."""
    state.centre, state.gap, state.steps, state.decrement = centre, gap, 0, math.inf
    if is_dense(problem):
        _draw_near_kinks(problem, state)
    else:
        state.lbfgs = LBFGS().begin(_rounded(problem, state).problem, centre)


def _draw_near_kinks(problem: Problem, state: SmoothingState) -> None:
    """Choose rows for the Hessian. If a cost is linear between kinks, only near ones count."""
    count, data = work.sample_size(problem, 3), problem.cost.setting.data
    if not (count and data and data.is_local and problem.is_piecewise_linear):
        return
    remoteness = kinks(problem).remoteness(state.centre.x, state.width * state.distances)
    if remoteness is None:
        return
    even = (problem.recall(_Chances) or problem.keep(_Chances(problem.chances(count)))).even
    # The nearest rows are certain, unless so many are near that a share of them will do.
    reach = max(np.partition(remoteness, count // 2)[count // 2], 1e-300)
    chances = np.nan_to_num(np.square(max(reach, _NEAR) / remoteness).clip(max=1), nan=1)
    chances *= np.minimum(even * (len(even) / chances.sum()), 1) if reach < _NEAR else 1
    state.rows, state.weights = sampling.draw(np.maximum(chances, 0.3 * even), problem.seed)


def _lower(problem: Problem, known: Point, other: Point) -> Point:
    """Of two that are equal the later is nearer, as where a large constant hides the difference."""
    is_lower = other.value <= known.value + rounding(problem, known)
    return other if is_lower and problem.usable(other) else known


def _distances(problem: Problem, point: Point) -> np.ndarray:
    """A scale for each kink's argument, even if the point and the start both lie on the kink."""
    found = kinks(problem)
    elsewhere = found.distances(problem.start)
    if not elsewhere.all():
        reach = point.magnitude / np.abs(point.gradient)
        reach = np.where(np.isfinite(reach) & (reach > 0), reach, sizes(problem, point.x))
        moved = found.distances(problem.project(point.x + reach))
        elsewhere = np.where(elsewhere > 0, elsewhere, np.where(moved > 0, moved, 1.0))
    return np.maximum(found.distances(point.x), 0.01 * elsewhere)


def _predict(problem: Problem, state: SmoothingState, factor: float) -> np.ndarray:
    """Where the centre will be when the width is `factor` times as large, to first order."""
    centre = state.centre
    if state.lbfgs:  # by the secant: the last width was about ten times this one
        return problem.project(centre.x + (1 - factor) / 9 * (centre.x - state.former))
    rounded, nudge = _rounded(problem, state).problem, problem.precision.value**0.2
    cost = kinks(problem).at((1 - nudge) * state.width * state.distances)
    change = replace(problem, cost=cost).evaluate(centre.x).gradient - centre.gradient
    model = Model(rounded, centre, _curvature(problem, state))
    model.slope = factor * model.slope + (1 - factor) / nudge * change
    return model.end(model.step().step)


def _snap(problem: Problem, state: SmoothingState, point: Point, slack: float) -> Point:
    """`point` with exact zeros where the rounding alone kept a parameter from zero."""
    if state.lbfgs:
        scale, inert = equilibrate(_rounded(problem, state).problem, state.centre)
    else:
        curvature = _curvature(problem, state)
        scale, inert = curvature.natural, curvature.inert | ~curvature.free
    near = (np.square(scale * point.x) <= 4 * slack) & ~inert
    return zeroed(problem, point, near) or point
