"""How far a cost's numbers can be trusted, and which decrease is too small to matter."""

import math

import numpy as np

from talweg.numerics.problem import Point, Problem
from talweg.objective.extent import sizes_of
from talweg.objective.noise import noise
from talweg.trace.unrolled import branching

TOLERANCE = 1e-10  # the default for steps on all rows
BATCHED_TOLERANCE = 1e-3
VISIBLE = 30  # a change this many times the rounding error has a digit or two that can be trusted
_LEEWAY = 1e-6
_FLOOR = 1e-2  # of the cost


@branching
def rounding(problem: Problem, point: Point, spread: float = 0.0) -> float:
    """A change of the cost that could be noise alone. `spread` is Σ Hᵢᵢ·xᵢ².

    Rounding the parameters moves a model's predictions by ε·√spread, and the cost feels that
    through residuals of about √magnitude. That is the least noise there is. Where more has been
    measured, that counts.
    """
    epsilon, root = problem.precision.value, point.magnitude**0.5
    shift = epsilon * spread**0.5
    return 4 * max(epsilon * point.magnitude + shift * (root + 16 * shift), point.noise)


def measured(problem: Problem, point: Point) -> Point:
    """`point`, with the noise in the cost's values measured."""
    if point.noise:
        return point
    least = 100 * problem.precision.value * point.magnitude
    spacing = (problem.precision.value / 2.2e-16) ** 0.3  # float32 needs wider stations

    def value(x: np.ndarray) -> float:
        return problem.value(problem.project(x))

    way = -spacing * point.x
    slope = point.gradient.dot(way) if problem.is_smooth and problem.is_free else math.nan
    return point._replace(noise=noise(value, point.x, way, least, slope))


def leeway(problem: Problem, point: Point) -> float:
    """A gain so small that exact slopes judge it better than values (Hager and Zhang 2005)."""
    return _LEEWAY * point.magnitude if problem.is_smooth else 0.0


@branching
def negligible(
    problem: Problem, point: Point, spread: float = 0.0, scale: float = math.inf
) -> float:
    """The greatest decrease that a minimum may leave. This is the one stopping rule.

    It is `tol` times the cost's size, or the cost's noise. The cost of an exact fit has no size,
    so it is held to tol² of how far it has fallen, or of `scale` if that is less: its residuals
    have then lost `tol` of theirs.
    """
    tol, fall = problem.tolerance, max(problem.first_value - point.value, 0.0)
    return tol * (point.magnitude + tol * min(fall, scale)) + rounding(problem, point, spread)


def is_exact_fit(point: Point, left: float) -> bool:
    """Whether the cost is on its way to zero, where what is `left` to gain is predicted or noise.

    Newton's decrement then stays above a sixth of the cost. On any floor it soon becomes nothing.
    """
    return left >= _FLOOR * point.magnitude


def zeroed(
    problem: Problem,
    point: Point,
    which: np.ndarray,
    step: np.ndarray | float = 0.0,
    spread: float = 0.0,
) -> Point | None:
    """With exact zeros for vanished parameters and a `step` for the rest, unless that is higher."""
    if not point.x[which].any():
        return None
    end = problem.evaluate(problem.project(np.where(which, 0.0, point.x + step)))
    is_low = end.value <= point.value + rounding(problem, point, spread)
    return end if is_low and problem.usable(end) else None


def attainable(problem: Problem) -> float:
    """The tolerance on kinks, whose rounded width must stay well above the arithmetic's error."""
    return max(problem.tolerance, 1e3 * problem.precision.value)


def sizes(problem: Problem, x: np.ndarray) -> np.ndarray:
    """A guess at the parameters' scales where nothing better is known. It sets how far we look."""
    return sizes_of(x, problem.start)
