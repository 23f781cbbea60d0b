"""Noticing early that a stated rate is blowing up, and naming one that would not."""

from __future__ import annotations

import math

import numpy as np

from talweg.descent.method import State
from talweg.descent.problem import Point, Problem
from talweg.descent.walker import Walker

_HOPELESS = 1e12  # growth of the cost, relative to its size at the start
_TRIAL_STEPS, _TRIAL_ROWS = 50, 20_000


def begin(point: Point) -> State:
    return {
        "first_value": point.value,
        "first_magnitude": point.magnitude,
        "rises": 0,
        "last_rise": 0.0,
        "last_curvature": 0.0,
    }


def ceiling(state: State) -> float:
    """A cost from which there is no coming back."""
    return state["first_value"] + _HOPELESS * (state["first_magnitude"] or math.inf)


def growing(walker: Walker, state: State, before: Point, after: Point, rate: float | None) -> bool:
    """Whether the run has blown up. `rate` is None if it is not constant, and so may yet fall.

    Three rises in a row, each larger than the last, are enough if the curvature explains them and
    is not easing: a loss that flattens, as the logistic does, recovers from too large a rate.
    """
    rise = after.value - before.value
    if rise <= 0:
        state["rises"], state["last_rise"] = 0, 0.0
        return False
    if (stability := walker.rule.stability()) is None:
        return False
    state["rises"] = state["rises"] + 1 if rise > state["last_rise"] else 1
    moved = after.x - before.x
    curvature = float(moved.dot(after.gradient - before.gradient) / moved.dot(moved))
    easing = curvature < 0.9 * state["last_curvature"]
    state["last_rise"], state["last_curvature"] = rise, curvature
    if after.value > ceiling(state):
        return True
    if rate is None or state["rises"] < 3:
        return False
    growth = after.value - state["first_value"]
    if walker.batch:
        return growth > 1e4 * state["first_magnitude"] > 0
    return growth > 3 * state["first_magnitude"] and rate * curvature > stability and not easing


def explain(walker: Walker, state: State, reached: Point, rate: float) -> str:
    """What happened, and a rate that was seen to be stable in a short trial from the start."""
    problem, count = walker.problem, state["iteration"]
    unit = "epoch" if walker.batch else "step"
    if reached.finite:
        what = f"the cost grew from {state['first_value']:.3g} to {reached.value:.3g} in {count} "
        what += unit + "s" * (count > 1)
    else:
        culprit = "gradient" if math.isfinite(reached.value) else "cost"
        what = f"the {culprit} stopped being finite in {unit} {count}"
    start = problem.evaluate(problem.start)
    curvature = _greatest_curvature(problem, start)
    limit = (walker.rule.stability() or math.inf) / curvature if curvature > 0 else math.inf
    if not walker.batch and limit <= rate and _stable(walker, start, 0.9 * limit):
        return (
            f"{what}. The curvature at the start is {curvature:.3g}, so a learning rate below "
            f"{_rounded_down(limit, 3):g} is stable; this one is {rate:g}."
        )
    trial = min(limit, rate) / 2
    for _ in range(40):
        if _stable(walker, start, trial):
            advice = f"A learning rate of {_rounded_down(trial / 2, 1):g} is stable in a trial"
            return f'{what}. {advice}; this one is {rate:g}. Or use learning_rate="auto".'
        trial /= 4
    return f'{what}, and no lower rate was stable. Set bounds, or use method="auto".'


def _greatest_curvature(problem: Problem, point: Point) -> float:
    """The Hessian's largest eigenvalue, by Rayleigh-Ritz on a few rounds of a block of vectors."""
    size = point.x.size
    basis = np.random.default_rng(0).standard_normal((size, min(size, 4)))
    for _ in range(1 if size <= 4 else 12):
        basis = np.linalg.qr(basis)[0]
        product = problem.curvature(point.x, basis)
        if not np.isfinite(product).all():
            return 0.0
        basis, matrix = product, basis.T @ product
    return float(np.linalg.eigvalsh(matrix)[-1])


def _stable(walker: Walker, start: Point, rate: float) -> bool:
    problem, state = walker.problem, walker.fresh()
    if walker.batch:
        rows = problem.cost.rows
        order = np.random.default_rng(0).choice(
            rows, min(rows, max(_TRIAL_ROWS, walker.batch)), False
        )
        rates = np.full(max(len(order) // walker.batch, _TRIAL_STEPS), rate)
        x, _ = walker.run(start.x, state, rates, order, expected=walker.expected(0))
        return problem.value(x) <= start.value + start.magnitude
    point = start
    for _ in range(_TRIAL_STEPS):
        point = problem.evaluate(walker.once(point, state, rate))
        if not point.finite:
            return False
    return point.value <= start.value


def _rounded_down(value: float, digits: int) -> float:
    unit = 10.0 ** (math.floor(math.log10(value * (1 + 1e-9))) - digits + 1)
    return math.floor(value / unit * (1 + 1e-9)) * unit
