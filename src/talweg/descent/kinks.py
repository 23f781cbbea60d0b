"""Minimises a cost with kinks by following the minimum of a rounded one as the rounding shrinks."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from talweg.descent import sampling
from talweg.descent.krylov import equilibrate
from talweg.descent.lbfgs import LBFGS
from talweg.descent.method import Claim, State, Step
from talweg.descent.precision import TOLERANCE, precision, rounding, usable
from talweg.descent.problem import Point, Problem
from talweg.descent.quadratic import Quadratic, measure
from talweg.descent.wolfe import wolfe
from talweg.objective.rewrites.smoothing import Smoothing
from talweg.objective.rewrites.structure import is_piecewise_linear, split_l1

_CENTRED = 0.01  # a width is done with when less than this share of its gap is left to gain
_STAGE = 40, 400  # the most iterations at one width: of Newton's method, and of L-BFGS


class Certificate(NamedTuple):
    """The minimum `centre` of a rounded problem, which is within `gap` of the true cost at `x`."""

    x: np.ndarray
    gap: float
    problem: Problem
    centre: Point


def with_l1_apart(problem: Problem) -> Problem:
    """The same J, with an l1 term that was written into the cost moved to where zeros are exact."""
    if not (parts := split_l1(problem.cost)):
        return problem
    return replace(problem, cost=parts[0], l1=parts[1] + (0 if problem.l1 is None else problem.l1))


def is_dense(problem: Problem) -> bool:
    """Whether the rounded costs get Newton's method, rather than L-BFGS."""
    return len(problem.start) <= (2000 if is_piecewise_linear(problem.cost) else 500)


def attainable(problem: Problem, tolerance: float) -> float:
    """The tolerance on kinks, whose rounded width must stay well above the arithmetic's error."""
    return max(tolerance, 1e3 * precision(problem).value)


def smoothing(problem: Problem) -> Smoothing:
    if "smoothing" not in problem.cache:
        problem.cache["smoothing"] = Smoothing(problem.cost)
    return problem.cache["smoothing"]


@dataclass(frozen=True)
class Rounded:
    """Each iteration is one on the rounded cost, and reports the lowest true cost so far.

    This is a barrier method in disguise. For a convex cost, the amount by which the rounded cost
    exceeds the true one at the rounded minimum bounds the distance to the true minimum.
    """

    width: float = 0.5  # the first, as a share of the typical distance from each kink
    patient: bool = True  # whether the true cost is only looked at when the width changes

    def budget(self, problem: Problem) -> int:
        return 5000

    def begin(self, problem: Problem, point: Point, tolerance: float) -> State:
        state: State = {
            "aim": attainable(problem, tolerance or TOLERANCE),
            "distances": _distances(problem, point),
            "width": self.width,
            "former": point.x,  # the centre at the last width
        }
        while not usable(problem, centre := _rounded(problem, state).evaluate(point.x)):
            state["width"] *= 0.01
            if not state["width"]:
                break
        return _enter(problem, state, centre, abs(centre.value - point.value))

    def advance(self, problem: Problem, point: Point, state: State, limit: int) -> Step:
        rounded = _rounded(problem, state)
        centre = Point(*[state[f"centre_{name}"] for name in Point._fields])
        last = state["gap"] <= state["aim"] * point.magnitude
        enough = (0.1 if last else 1) * _CENTRED * state["gap"]
        dense = is_dense(problem)
        step = (_newton if dense else _quasi_newton)(rounded, centre, state, enough)
        state["stage"] += 1
        if step.iterations and state["stage"] < _STAGE[not dense]:
            _remember(state, step.point)
            if not self.patient:
                point = _lower(problem, point, problem.evaluate(step.point.x))
            return Step(point, step.rate)

        true = problem.evaluate(centre.x)
        point = _lower(problem, point, true)
        if not problem.slope(point).any():
            return Step(point, step.rate, Claim.STUCK)
        gap, aim = abs(centre.value - true.value), state["aim"] * true.magnitude
        exact_fit = state["width"] <= 1e3 * precision(problem).value and true.magnitude <= 100 * gap
        if gap <= 0.7 * aim or exact_fit or state["width"] <= (1e-20 if dense else 1e-9):
            end = _lower(problem, true, problem.evaluate(_predict(problem, centre, state, 0)))
            point = _snap(problem, state, centre, _lower(problem, point, end), gap + aim)
            slack = gap + max(state["decrease"], 0)
            # Narrower kinks are too stiff for L-BFGS to know how much it has left to gain.
            tight = slack <= max(aim, 3 * gap * exact_fit) and (dense or state["width"] >= 1e-3)
            if tight and true.value - point.value <= 4 * slack + aim:
                problem.cache["certificate"] = Certificate(point.x, slack, rounded, centre)
            return Step(point, step.rate, Claim.STUCK)

        factor = max(0.02 if state["stage"] <= 2 else 0.1, min(0.3 * aim / gap, 0.3))
        guess = _predict(problem, centre, state, factor)
        state["former"], state["width"] = centre.x, state["width"] * factor
        rounded = _rounded(problem, state)
        # Along the path the rounded cost falls with the width, so a higher guess is a bad one.
        predicted = rounded.evaluate(guess)
        if predicted.value < true.value + 2 * factor * gap and usable(problem, predicted):
            centre = predicted
        else:
            centre = _lower(problem, rounded.evaluate(centre.x), predicted)
        _enter(problem, state, centre, factor * gap)
        return Step(point, step.rate)


def _newton(rounded: Problem, centre: Point, state: State, enough: float) -> Step:
    """No step if little is to gain. A close search makes the others stop at the next kink."""
    bowl = _curvature(rounded, centre, state).bowl(rounded, centre)
    state["decrease"] = bowl.decrease
    if not bowl.decrease > enough:
        return Step(centre, 1.0, iterations=0)
    rate = min(1.0, 30 * (state["gap"] + enough) / bowl.decrease)
    direction = bowl.reach(bowl.newton) - centre.x
    noise = rounding(rounded, centre, 0.0)
    reached, rate = wolfe(rounded, centre, direction, rate, bowl.piece, math.inf, noise, 0.4)
    return Step(reached, rate, iterations=int(reached is not centre))


def _curvature(rounded: Problem, centre: Point, state: State) -> Quadratic:
    """The Hessian, from the rows that were drawn for this width if there are any."""
    if not len(state["rows"]):
        return measure(rounded, centre)
    if "sample" not in rounded.cache:
        rounded.cache["sample"] = sampling.restricted(rounded, state["rows"], state["weights"])
    quadratic = rounded.cache["hessian"] = measure(rounded.cache["sample"], centre)
    return quadratic


def _draw_near_kinks(problem: Problem, state: State, x: np.ndarray) -> None:
    """Choose rows for the Hessian. If a cost is linear between kinks, only near ones count."""
    state["rows"] = state["weights"] = np.empty(0, int)
    count = sampling.sample_size(problem, 3)
    if not (count and is_piecewise_linear(problem.cost) and problem.cost.setting.data.is_local):
        return
    remoteness = smoothing(problem).remoteness(x, state["width"] * state["distances"])
    if remoteness is None:
        return
    if "chances" not in problem.cache:
        problem.cache["chances"] = sampling.even_chances(problem, count)
    even = problem.cache["chances"]
    # The nearest rows are certain, unless so many lie within 3 widths that a share will do.
    reach = max(np.partition(remoteness, count // 2)[count // 2], 1e-300)
    chances = np.nan_to_num(np.square(max(reach, 3) / remoteness).clip(max=1), nan=1)
    chances *= np.minimum(even * (len(even) / chances.sum()), 1) if reach < 3 else 1
    state["rows"], state["weights"] = sampling.draw(problem, np.maximum(chances, 0.3 * even))


def _quasi_newton(rounded: Problem, centre: Point, state: State, enough: float) -> Step:
    if state["decrease"] <= 0.01 * enough:
        return Step(centre, 1.0, iterations=0)
    return LBFGS().advance(rounded, centre, state, 1)


def _rounded(problem: Problem, state: State) -> Problem:
    widths = state["width"] * state["distances"]
    known, rounded = problem.cache.get("rounded", (None, None))
    if rounded is None or not np.array_equal(known, widths):
        rounded = replace(problem, cost=smoothing(problem).at(widths))
        problem.cache["rounded"] = widths, rounded
    return rounded


def _enter(problem: Problem, state: State, centre: Point, gap: float) -> State:
    """Begin the search at the state's width, where rounding adds about `gap` to the cost."""
    if not is_dense(problem):
        state.update(LBFGS().begin(_rounded(problem, state), centre, 0.0))
    else:
        _draw_near_kinks(problem, state, centre.x)
    state["stage"], state["gap"] = 0, gap
    _remember(state, centre)
    return state


def _remember(state: State, centre: Point) -> None:
    state.update({f"centre_{name}": value for name, value in centre._asdict().items()})


def _lower(problem: Problem, known: Point, other: Point) -> Point:
    return other if other.value < known.value and usable(problem, other) else known


def _distances(problem: Problem, point: Point) -> np.ndarray:
    """A scale for each kink's argument, even if the point and the start both lie on the kink."""
    kinks = smoothing(problem)
    elsewhere = kinks.distances(problem.start)
    if not elsewhere.all():
        reach = point.magnitude / np.abs(point.gradient)
        reach = np.where(np.isfinite(reach) & (reach > 0), reach, problem.sizes(point.x))
        moved = kinks.distances(problem.project(point.x + np.where(reach > 0, reach, 1.0)))
        elsewhere = np.where(elsewhere > 0, elsewhere, np.where(moved > 0, moved, 1.0))
    return np.maximum(kinks.distances(point.x), 0.01 * elsewhere)


def _predict(problem: Problem, centre: Point, state: State, factor: float) -> np.ndarray:
    """Where the centre will be when the width is `factor` times as large, to first order."""
    if not is_dense(problem):  # by the secant: the last width was about ten times this one
        return problem.project(centre.x + 0.11 * (1 - factor) * (centre.x - state["former"]))
    rounded, nudge = _rounded(problem, state), precision(problem).value ** 0.2
    cost = smoothing(problem).at((1 - nudge) * state["width"] * state["distances"])
    change = replace(problem, cost=cost).evaluate(centre.x).gradient - centre.gradient
    slope = factor * rounded.slope(centre) + (1 - factor) / nudge * change
    bowl = _curvature(rounded, centre, state).bowl(rounded, centre, slope)
    return bowl.reach(bowl.newton)


def _snap(problem: Problem, state: State, centre: Point, point: Point, slack: float) -> Point:
    """`point` with exact zeros where the rounding alone kept a parameter from zero."""
    rounded = _rounded(problem, state)
    if is_dense(problem):
        quadratic = _curvature(rounded, centre, state)
        scale = np.full(len(point.x), np.inf)
        scale[quadratic.free] = np.where(quadratic.inert, np.inf, quadratic.scale)
    else:
        scale = equilibrate(rounded, centre)[0]
    near = np.square(scale * point.x) <= 4 * slack
    if not near.any():
        return point
    snapped = problem.evaluate(problem.project(np.where(near, 0.0, point.x)))
    noise = 4 * precision(problem).value * point.magnitude
    return snapped if -math.inf < snapped.value <= point.value + noise else point
