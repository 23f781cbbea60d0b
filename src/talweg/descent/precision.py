"""How far a cost's numbers can be trusted, and what a pass over it takes."""

import math
from typing import NamedTuple

import numpy as np

from talweg.descent.problem import Point, Problem
from talweg.objective.rewrites.structure import effort

TOLERANCE = 1e-10  # of the check, for full-batch methods
COSTLY = 300_000  # work in a pass, from which the check spares passes


class Precision(NamedTuple):
    """Relative errors. Those of curvature are for a Hessian scaled to a unit diagonal."""

    value: float
    gradient: float
    curvature: float
    weakness: float  # a smaller eigenvalue has few digits, and is measured again on its own
    resolution: float  # a smaller one cannot be told from zero even then
    tolerance: float  # the tightest that the check can decide


_DOUBLE = {
    "exact": Precision(2.2e-16, 1e-14, 1e-14, 1e-7, 1e-21, 1e-15),
    "user": Precision(2.2e-16, 1e-14, 1e-9, 1e-6, 1e-14, 1e-13),
    "finite differences": Precision(2.2e-16, 1e-10, 1e-7, 1e-5, 1e-14, 1e-10),
}
_SINGLE = Precision(1.2e-7, 1e-7, 1e-7, 1e-3, 1e-11, 1e-6)


def precision(problem: Problem) -> Precision:
    cost = problem.cost
    return _SINGLE if cost.setting.dtype.itemsize < 8 else _DOUBLE[cost.differentiation]


def rounding(problem: Problem, point: Point, spread: float) -> float:
    """A change of the cost that could be rounding alone. `spread` is Σ Hᵢᵢ·xᵢ².

    Rounding the parameters moves a model's predictions by ε·√spread, and the cost feels that
    through residuals of about √magnitude.
    """
    epsilon, magnitude = precision(problem).value, point.magnitude
    return (
        4 * epsilon * (magnitude + math.sqrt(magnitude) * math.sqrt(spread) + 16 * epsilon * spread)
    )


def blurred(problem: Problem, point: Point, step: np.ndarray, free: np.ndarray | slice) -> bool:
    """Whether the cost has vanished, and `step` is shorter than its differences can resolve.

    Near a minimum like that of w⁴, their own length is all the curvature that they see.
    """
    if problem.cost.differentiation == "exact":
        return False
    sizes = problem.sizes(point.x)
    short = np.abs(step) <= 1e-6 * np.where(problem.start == 0, sizes.max(), sizes)[free]
    return bool(short.all() and point.magnitude <= 1e-20 * abs(problem.value(problem.start)))


def stand_in_scale(problem: Problem, point: Point) -> np.ndarray:
    """√curvature for parameters that have none: that at which their size spans the cost's."""
    magnitude = point.magnitude or 1.0
    size = problem.sizes(point.x)
    size = np.where(size > 0, size, magnitude / np.abs(point.gradient))
    return math.sqrt(magnitude) / np.where(np.isfinite(size), size, 1.0)


def usable(problem: Problem, point: Point) -> bool:
    """Whether a method can go on from `point`. An infinite slope may press against a bound."""
    return math.isfinite(point.value) and math.isfinite(np.add.reduce(problem.slope(point)))


def work(problem: Problem) -> float:
    """About how many elements a pass for the value touches."""
    cost = problem.cost
    if cost.differentiation != "exact":
        return 1e4 * max(cost.rows, 10)
    data = cost.setting.data
    stored = sum(table.size for table in data.tables) if data else 0
    each_row, once = effort(cost)
    return stored + cost.rows * each_row + once + len(problem.start)
