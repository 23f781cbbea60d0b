"""Newton's method in a trust region that is measured in the parameters' own sizes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from talweg.descent import region
from talweg.descent.bowl import Bowl
from talweg.descent.method import Claim, State, Step
from talweg.descent.precision import COSTLY, TOLERANCE, blurred, precision, rounding, usable, work
from talweg.descent.problem import Point, Problem
from talweg.descent.quadratic import Quadratic, measure
from talweg.objective.rewrites.structure import is_piecewise_linear, is_quadratic

MOST_PARAMETERS = 5000  # the matrices then take about a gigabyte
_TRIALS = 40
_SLOW = 0.01  # a step that gains less of the cost's size leaves Gauss-Newton for the Hessian


@dataclass(frozen=True)
class Newton:
    """Steps to the lowest point of the local quadratic model, as far as that model holds.

    Negative curvature counts as positive. A sum of squares uses the Gauss-Newton matrix while the
    cost falls quickly or the Hessian is indefinite.
    """

    def budget(self, problem: Problem) -> int:
        return 5000

    def begin(self, problem: Problem, point: Point, tolerance: float) -> State:
        if len(point.x) > MOST_PARAMETERS:
            raise ValueError(
                f'method="newton" is limited to {MOST_PARAMETERS:,} parameters, and there are '
                f'{len(point.x):,}. Use "auto" or "lbfgs".'
            )
        return region.begin(problem, point, 1e30 if is_quadratic(problem.cost) else 1.0) | {
            "tolerance": tolerance and max(tolerance, precision(problem).tolerance),
            "first_magnitude": point.magnitude,
            "decrease": math.inf,  # what the last model promised
            "exact_in": int(_has_gauss_newton(problem)),  # slow Gauss-Newton steps to go
            "steps": 0,
            "milestone": point.value,  # the cost up to a hundred steps ago
            "extra": 0,  # steps taken within the tolerance
        }

    def advance(self, problem: Problem, point: Point, state: State, limit: int) -> Step:
        quadratic = _curvature(problem, point, state)
        state.update(free=quadratic.free, scale=quadratic.scale, values=quadratic.values)
        bowl = quadratic.bowl(problem, point)
        if not bowl.decrease > 0:
            state["decrease"] = 0.0
            return Step(point, 0.0, Claim.STUCK, 0)
        x = point.x[quadratic.free]
        scaled = quadratic.scale * x
        noise = rounding(problem, point, scaled.dot(scaled))
        settled = _settled(problem, point, state, bowl, noise)
        state["decrease"] = bowl.decrease
        trials = 1 if settled else _TRIALS
        reached, rate, ratio = region.search(problem, point, state, bowl, noise, trials)
        if reached is point:
            if state["exact_in"] and not settled:
                state["exact_in"], state["radius"] = -1, 1.0
                return self.advance(problem, point, state, limit)
            return Step(point, 0.0, Claim.STUCK, 0)
        if state["exact_in"] > 0:
            state["exact_in"] -= point.value - reached.value < _SLOW * point.magnitude
        elif rate == 1 and ratio > 1.15 and bowl.decrease > 1e3 * noise and not settled:
            # Curvature that fades along the step, as in an exponential's tail, makes it too short.
            further = problem.evaluate(bowl.reach(2 * bowl.newton))
            if further.value < reached.value and usable(problem, further):
                reached, rate = further, 2.0
        steps = state["steps"] = state["steps"] + 1
        if not steps % 100:
            idle = state["milestone"] - reached.value <= 1e-8 * reached.magnitude
            if idle or is_piecewise_linear(problem.cost):  # the check goes on along the kinks
                return Step(reached, rate, Claim.STUCK)
            state["milestone"] = reached.value
        done = settled or (may_run_away(reached, state) and _far(problem, point, state, bowl))
        return Step(reached, rate, Claim.DONE if done and state["tolerance"] else None)


def solve(
    problem: Problem,
    point: Point,
    iterations: int,
    tolerance: float = TOLERANCE,
    widest: float = math.inf,
) -> Point:
    """Where Newton's method gets to on a side problem. `widest` limits the trust region."""
    if not usable(problem, point):
        return point
    newton = Newton()
    state = newton.begin(problem, point, tolerance) | {"widest": widest}
    for _ in range(iterations):
        step = newton.advance(problem, point, state, 1)
        point = step.point
        if step.claim is Claim.STUCK or state["extra"]:
            break
    return point


def may_run_away(point: Point, state: State) -> bool:
    """Whether to ask the check if there is a minimum at all. Only it can tell.

    That is now and then once the cost has lost its whole size, and always if far more.
    """
    steps, fall = state["steps"], state["ceiling"] - point.value
    state["first_magnitude"] = state["first_magnitude"] or point.magnitude
    if steps >= 16 and not steps & (steps - 1):
        return bool(fall >= 0.999 * state["first_magnitude"])
    return bool(fall > 1e15 * state["first_magnitude"] > 0)


def _has_gauss_newton(problem: Problem) -> bool:
    return problem.cost.is_least_squares and not is_quadratic(problem.cost)


def _curvature(problem: Problem, point: Point, state: State) -> Quadratic:
    if state["exact_in"] <= 0:
        quadratic = measure(problem, point)
        if state["exact_in"] or not _has_gauss_newton(problem):
            state["exact_in"] = 0
            return quadratic
        if not quadratic.values.size or quadratic.values.min() > -1e-13:
            return quadratic
        state["exact_in"] = 4
    quadratic = measure(problem, point, gauss_newton=True)
    if quadratic.values.min(initial=0) < -1e-3:  # from terms beside the squares, such as a log σ
        state["exact_in"] = -1
        return measure(problem, point)
    return quadratic


def _far(problem: Problem, point: Point, state: State, bowl: Bowl) -> bool:
    """Whether the check would not yet take the point for a minimum."""
    wide, sizes = 1e3 * state["tolerance"], problem.sizes(point.x)[bowl.quadratic.free]
    return bowl.decrease > 1e-3 * point.magnitude and bool(
        (np.abs(bowl.newton) > wide * sizes).any()
    )


def _settled(problem: Problem, point: Point, state: State, bowl: Bowl, noise: float) -> bool:
    """Whether the next step is the last that is worth taking."""
    tolerance, decrease, free = state["tolerance"], bowl.decrease, bowl.quadratic.free
    if decrease <= tolerance * point.magnitude or decrease <= noise:
        # Past the tolerance, go on only while each step brings new digits.
        state["extra"] += 1
        slows = state["extra"] > 3 and decrease > 0.2 * state["decrease"]
        most = 6 if work(problem) < 10 * COSTLY else state["exact_in"] > 0
        if slows or state["extra"] > most or decrease <= tolerance**2 * point.magnitude:
            return True
        # A Newton step doubles the digits. Gauss-Newton's does so only if the fit is exact.
        share = tolerance if state["exact_in"] else tolerance**0.6
        return bool((np.abs(bowl.newton) <= share * np.abs(point.x[free])).all())
    if blurred(problem, point, bowl.newton, free):
        return True
    if decrease < 0.01 * point.magnitude:
        return False
    sizes = np.maximum(np.abs(point.x), 1e-8 * np.abs(problem.start))
    return bool((np.abs(bowl.newton) <= tolerance * sizes[free]).all())
