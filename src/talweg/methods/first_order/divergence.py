"""Noticing early that a stated rate is blowing up, and naming one that would not."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from talweg.data.sampling import positions
from talweg.methods.first_order.rules import Rule
from talweg.methods.first_order.updater import Updater
from talweg.numerics.problem import Point, Problem

_HOPELESS = 1e12  # growth of the cost, relative to its size at the start
_TRIAL_STEPS, _TRIAL_ROWS = 50, 20_000


def stability_of(rule: Rule) -> float | None:
    """None if its steps are bounded, by the rule itself or by clipping, and so cannot blow up."""
    return None if rule.clip_norm else rule.stability()


@dataclass
class Growth:
    """How the cost has been rising."""

    first_value: float
    first_magnitude: float
    rises: int = 0
    last_rise: float = 0.0
    last_curvature: float = 0.0

    @property
    def ceiling(self) -> float:
        """A cost from which there is no coming back."""
        return self.first_value + _HOPELESS * (self.first_magnitude or math.inf)

    def has_blown_up(
        self, updater: Updater, before: Point, after: Point, rate: float | None
    ) -> bool:
        """Take note of a step. `rate` is None if it is not constant, and so may yet fall.

        Three rises in a row, each larger than the last, are enough if the curvature explains them
        and is not easing: a loss that flattens, as the logistic does, recovers from a large rate.
        """
        rise = after.value - before.value
        if rise <= 0:
            self.rises, self.last_rise = 0, 0.0
            return False
        if (stability := stability_of(updater.rule)) is None:
            return False
        self.rises = self.rises + 1 if rise > self.last_rise else 1
        moved = after.x - before.x
        curvature = float(moved.dot(after.gradient - before.gradient) / moved.dot(moved))
        easing = curvature < 0.9 * self.last_curvature
        self.last_rise, self.last_curvature = rise, curvature
        if after.value > self.ceiling:
            return True
        if rate is None or self.rises < 3:
            return False
        growth = after.value - self.first_value
        if updater.batch:
            return growth > 1e4 * self.first_magnitude > 0
        return growth > 3 * self.first_magnitude and rate * curvature > stability and not easing


def explain(updater: Updater, first_value: float, count: int, reached: Point, rate: float) -> str:
    """What happened, and a rate that was seen to be stable in a short trial from the start."""
    problem = updater.problem
    unit = "epoch" if updater.batch else "step"
    if reached.finite:
        what = f"the cost grew from {first_value:.3g} to {reached.value:.3g} in {count} "
        what += unit + "s" * (count > 1)
    else:
        culprit = "gradient" if math.isfinite(reached.value) else "cost"
        what = f"the {culprit} stopped being finite by {unit} {count}"
    start = problem.evaluate(problem.start)
    curvature = _greatest_curvature(problem, start)
    limit = (updater.rule.stability() or math.inf) / curvature if curvature > 0 else math.inf
    if not updater.batch and limit <= rate and _stable(updater, start, 0.9 * limit):
        return (
            f"{what}. The curvature at the start is {curvature:.3g}, so a learning rate below "
            f"{_rounded_down(limit, 3):g} is stable; this one is {rate:g}."
        )
    trial = min(limit, rate) / 2
    for _ in range(40):
        if _stable(updater, start, trial):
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
        basis, matrix = product, basis.T @ product
    return float(np.linalg.eigvalsh(matrix)[-1])


def _stable(updater: Updater, start: Point, rate: float) -> bool:
    problem, memory = updater.problem, updater.fresh()
    if updater.batch:
        rows = positions(problem.cost.rows, max(_TRIAL_ROWS, updater.batch))
        order = np.random.default_rng(0).permutation(rows)
        rates = np.full(max(len(order) // updater.batch, _TRIAL_STEPS), rate)
        x, _ = updater.run(start.x, memory, rates, order, expected=updater.expected(0))
        return problem.value(x) <= start.value + start.magnitude
    point = start
    for _ in range(_TRIAL_STEPS):
        point = problem.evaluate(updater.once(point, memory, rate))
        if not point.finite:
            return False
    return point.value <= start.value


def _rounded_down(value: float, digits: int) -> float:
    unit = 10.0 ** (math.floor(math.log10(value * (1 + 1e-9))) - digits + 1)
    return math.floor(value / unit * (1 + 1e-9)) * unit
