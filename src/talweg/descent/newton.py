"""Newton's method in a trust region that is measured in the parameters' own sizes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from talweg.descent.bowl import Bowl
from talweg.descent.method import Claim, State, Step
from talweg.descent.precision import precision, rounding, usable
from talweg.descent.problem import Point, Problem
from talweg.descent.quadratic import Quadratic, measure
from talweg.objective.structure import is_quadratic

MOST_PARAMETERS = 5000  # the matrices then take about a gigabyte
_TRIALS = 40
_NATURAL = 30  # a parameter without a size may move until its curvature alone costs this squared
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
        return {
            "tolerance": tolerance and max(tolerance, precision(problem).tolerance),
            "radius": 1e30 if is_quadratic(problem.cost) else 1.0,
            "largest": np.where(problem.start == 0, np.inf, problem.sizes(point.x)),
            "ceiling": point.value,
            "first_magnitude": point.magnitude,
            "decrease": math.inf,  # what the last model promised
            "exact_in": int(_has_gauss_newton(problem)),  # slow Gauss-Newton steps to go
            "steps": 0,
            "milestone": point.value,  # the cost up to a hundred steps ago
            "extra": 0,  # steps taken within the tolerance
        }

    def advance(self, problem: Problem, point: Point, state: State, limit: int) -> Step:
        quadratic = _curvature(problem, point, state)
        bowl = quadratic.bowl(problem, point)
        if not bowl.decrease > 0:
            state["decrease"] = 0.0
            return Step(point, 0.0, Claim.STUCK, 0)
        x = np.abs(point.x[quadratic.free])
        scaled = quadratic.scale * x
        noise = rounding(problem, point, scaled @ scaled)
        settled = _settled(problem, point, state, bowl, x, noise)
        state["decrease"] = bowl.decrease
        reached, rate = _search(problem, point, state, bowl, x, noise, 1 if settled else _TRIALS)
        if reached is point:
            if state["exact_in"] and not settled:
                state["exact_in"], state["radius"] = -1, 1.0
                return self.advance(problem, point, state, limit)
            return Step(point, 0.0, Claim.STUCK, 0)
        if state["exact_in"] > 0 and point.value - reached.value < _SLOW * point.magnitude:
            state["exact_in"] -= 1
        steps = state["steps"] = state["steps"] + 1
        # Only the check can tell that there is no minimum, so a long run asks it now and then.
        asks = steps >= 16 and not steps & (steps - 1) and _far(problem, point, state, bowl)
        asks |= (
            reached.value < state["ceiling"] - 1e15 * state["first_magnitude"] < state["ceiling"]
        )
        if not steps % 100:
            if state["milestone"] - reached.value <= 1e-8 * reached.magnitude:
                return Step(reached, rate, Claim.STUCK)
            state["milestone"] = reached.value
        return Step(reached, rate, Claim.DONE if state["tolerance"] and (settled or asks) else None)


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
    return measure(problem, point, gauss_newton=True)


def _far(problem: Problem, point: Point, state: State, bowl: Bowl) -> bool:
    """Whether the check would not yet take the point for a minimum."""
    wide, sizes = 1e3 * state["tolerance"], problem.sizes(point.x)[bowl.quadratic.free]
    return bowl.decrease > wide * point.magnitude and bool(
        (np.abs(bowl.newton) > wide * sizes).any()
    )


def _settled(
    problem: Problem, point: Point, state: State, bowl: Bowl, x: np.ndarray, noise: float
) -> bool:
    """Whether the next step is the last that is worth taking."""
    tolerance, decrease = state["tolerance"], bowl.decrease
    moves = np.abs(bowl.newton)
    if decrease <= tolerance * point.magnitude or decrease <= noise:
        # Past the tolerance, go on only while each step brings new digits.
        state["extra"] += 1
        return bool(
            state["extra"] > 6
            or decrease > 0.2 * state["decrease"]
            and state["extra"] > 1
            or decrease <= tolerance**2 * point.magnitude
            or (moves <= (tolerance if state["exact_in"] else tolerance**0.6) * x).all()
        )
    start = np.abs(problem.start[bowl.quadratic.free])
    return bool((moves <= tolerance * np.maximum(x, 1e-8 * start)).all())


def _search(
    problem: Problem,
    point: Point,
    state: State,
    bowl: Bowl,
    x: np.ndarray,
    noise: float,
    trials: int,
) -> tuple[Point, float]:
    """A lower point, or `point`, and the share of the Newton step that led there."""
    free = bowl.quadratic.free
    # A parameter may change by about its own size. One near zero may change by what the cost's
    # curvature suggests, but no more than it has ever been: on a plateau that would be anything.
    largest = state["largest"] = np.maximum(state["largest"], np.abs(point.x))
    natural = (
        _NATURAL
        * math.sqrt(point.magnitude + bowl.decrease * (not point.magnitude))
        / bowl.quadratic.scale
    )
    sizes = np.maximum(x, np.minimum(natural, largest[free]))
    radius, best, taken, shortened = state["radius"], point, 0.0, False
    for _ in range(trials):
        step = bowl.within(radius, sizes)
        whole = step is bowl.newton
        predicted = bowl.decrease if whole else bowl.gain(step)
        trial = problem.evaluate(bowl.reach(step))
        length = _norm(step / sizes)
        actual = point.value - trial.value if usable(problem, trial) else -math.inf
        if predicted < 30 * noise and actual > -3 * noise and trial.value <= state["ceiling"]:
            # The values cannot resolve so small a change, but the slopes at both ends can.
            slopes = problem.slope(point) + problem.slope(trial)
            actual = -0.5 * float(slopes[free] @ step) if (trial.x != point.x).any() else 0.0
        ratio = actual / predicted if predicted > 0 else -math.inf
        if -1e6 < ratio < 0.6 and predicted > 30 * noise and len(x) > 1 and best is point:
            bent = bowl.bend(step, problem.slope(trial)[free], predicted - actual, sizes)
            if _norm((bent - step) / sizes) < 0.5 * length:
                other = problem.evaluate(bowl.reach(bent))
                if other.value < trial.value and usable(problem, other):
                    trial, ratio, whole = other, (point.value - other.value) / predicted, False
                    ratio = min(ratio, 0.98)
        if best is not point and not (ratio > 0.5 and trial.value < best.value):
            radius = taken
            break
        if ratio > 1e-3:
            best, taken = trial, length
            error = abs(ratio - 1)
            if ratio < 0.25:
                radius = 0.5 * length
            elif error < 0.01 and not shortened:
                radius = max(radius, length * min(0.04 / (error + 1e-300), 1e6))
                if not whole:
                    continue
            elif ratio > 0.6:
                radius = max(radius, 2 * length)
            break
        if not length > 0 or (predicted < noise and (shortened or whole)):
            break
        shortened = True
        radius = length * min(max(0.5 / (1 - ratio), 0.2), 0.5)
    state["radius"] = radius
    if best is point or not whole:
        return best, taken / _norm(bowl.newton / sizes)
    if ratio > 1.15 and predicted > 1e3 * noise and trials > 1 and not state["exact_in"]:
        # Curvature that fades along the step, as in an exponential's tail, makes it too short.
        further = problem.evaluate(bowl.reach(2 * step))
        if further.value < best.value and usable(problem, further):
            return further, 2.0
    return best, 1.0


def _norm(vector: np.ndarray) -> float:
    return math.sqrt(vector @ vector)
