"""Whether the Newton step from a point is too short to matter.

It must be so by two measures. Its *decrement* ½·gᵀH⁻¹g must be negligible beside the cost, which an
offset in the parameters cannot change. And it must be short beside each parameter, which a constant
in the cost cannot change.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from talweg.data.sampling import positions
from talweg.numerics import work
from talweg.numerics.curvature import Curvature
from talweg.numerics.dense import Dense
from talweg.numerics.krylov import Krylov
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import (
    is_exact_fit,
    leeway,
    measured,
    negligible,
    rounding,
    sizes,
    zeroed,
)
from talweg.numerics.trust_region import Model
from talweg.objective.noise import STATIONS, scatter
from talweg.trace.unrolled import branching

_MOST_PIECES = 30  # that the step is followed across
_ROWS = 2000  # whose slopes are compared
_SIGMAS = 13  # within which a step is noise: Student's t at 0.1%, for three degrees of freedom
_VAGUEST = 1e-2  # of the parameters' sizes: noise that hides more excuses nothing


class Local(NamedTuple):
    """The quadratic model at a point."""

    point: Point
    curvature: Curvature
    step: np.ndarray  # Newton's
    decrement: float
    spread: float

    def end(self, problem: Problem) -> np.ndarray:
        """Of the step, within the bounds."""
        return problem.project(self.point.x + self.step)


class Finding(NamedTuple):
    stationary: bool
    evidence: str
    point: Point  # with its noise, if that was measured
    lower: Point | None = None


def model_at(problem: Problem, point: Point, forcing: float = 1.0) -> Local:
    """Where the step frees parameters from a bound or from zero, it is followed on with those."""
    curvature = curvature_at(problem, point, forcing)
    model = Model(problem, point, curvature)
    step, decrement, *_ = last = model.step()
    spread = float(curvature.spread(point.x))
    for _ in range(_MOST_PIECES):
        if model.piece is None or not 0 < last.decrease <= decrement <= negligible(
            problem, point, spread
        ):
            break
        reached = problem.evaluate(model.end(last.step))
        at_face = (reached.x == model.piece[0]) | (reached.x == model.piece[1])
        if not (problem.usable(reached) and problem.slope(reached)[at_face].any()):
            break
        model = Model(problem, reached, curvature_at(problem, reached))
        last = model.step()
        step, decrement = reached.x - point.x + last.step, decrement + last.decrease
    return Local(point, curvature, step, max(decrement, 0.0), spread)


def stepped(problem: Problem, local: Local) -> Local:
    """The same model, at the end of its Newton step."""
    end = problem.evaluate(local.end(problem))
    step, decrement, *_ = Model(problem, end, local.curvature).step()
    return local._replace(point=end, step=step, decrement=max(decrement, 0.0))


def curvature_at(problem: Problem, point: Point, forcing: float = 1.0) -> Curvature:
    """The one that was last measured, if it still holds."""
    known = problem.recall(Curvature)
    if known and known.holds_at(problem, point):
        known.restore_scale()
        return known
    if work.affords_matrix(problem):
        return problem.keep(Dense(problem, point), Curvature)
    renewed = known.renewed(problem, point) if known else None
    return problem.keep(renewed or Krylov(problem, point, forcing), Curvature)


def examine(problem: Problem, local: Local, zeros: bool = True) -> Finding:
    point, decrement, tol = local.point, local.decrement, problem.tolerance
    if math.isnan(decrement):
        return Finding(False, "the cost's curvature overflows, as when a scale collapses", point)
    predicted = f"the curvature predicts a further decrease of {decrement:.2g}"
    allowed = threshold(problem, local)
    if decrement > allowed and not point.noise and _may_be_noise(problem, local):
        local = local._replace(point=(point := measured(problem, point)))
        allowed = threshold(problem, local)
        moving = local.step != 0
        if allowed < decrement <= leeway(problem, point) and (
            found := _by_noise(problem, local, moving, predicted)
        ):
            return found
    if decrement > allowed:
        failure = Finding(False, f"{predicted}, above {describe(problem, point, allowed)}", point)
        return (zeros and _near_zeros(problem, local, local.curvature.free)) or failure

    evidence = f"{predicted}, within {describe(problem, point, allowed)}"
    long = long_parts(problem, local)
    if not long.any() or _rows_disagree(problem, local, long):
        return Finding(True, evidence, point)
    for which in (local.curvature.free, long) if zeros else ():
        if finding := _near_zeros(problem, local, which):
            return finding
    if finding := _by_noise(problem, local, long, evidence):
        return finding
    worst = int(np.argmax(np.where(long, np.abs(local.step / point.x), 0)))
    name = problem.names(np.arange(len(long)) == worst)
    change = (
        f"{name} by {local.step[worst]:.2g}, which is more than √tol={math.sqrt(tol):.2g} of it"
    )
    return Finding(False, f"the Newton step would change {change}", point)


@branching
def long_parts(problem: Problem, local: Local) -> np.ndarray:
    """The parameters that the step moves by more than √tol of their size."""
    point, curvature = local.point, local.curvature
    length, tol = np.abs(local.step), problem.tolerance
    if not (long := length > math.sqrt(tol) * np.abs(point.x)).any():
        return long
    if is_exact_fit(
        point, min(rounding(problem, point, local.spread), tol**2 * problem.first_value)
    ):
        return long & False  # nothing is left of an exact fit but rounding
    # The solution of the Newton equations spreads its own rounding over all parameters.
    rounded = problem.precision.gradient * min(point.magnitude, local.spread) ** 0.5
    long &= curvature.natural * length > rounded
    return long & (length > math.sqrt(tol) * curvature.reach(point.x)) if long.any() else long


def threshold(problem: Problem, local: Local) -> float:
    """What is negligible. A far start cannot widen it: an exact fit is also held to its own scale,
    which is the spread or, where curvature vanishes, the cost's height at the origin."""
    point, spread = local.point, local.spread
    usual = negligible(problem, point, spread, 0.0)
    if not usual < local.decrement <= negligible(problem, point, spread):
        return usual
    after = stepped(problem, local)
    is_real = math.isclose(point.value - after.point.value, local.decrement, rel_tol=0.01)
    left = max(after.decrement, rounding(problem, point, spread))
    if is_real and not is_exact_fit(after.point, left):
        return usual  # the step has come down on a floor, so the fit is not exact
    allowed = negligible(problem, point, spread, spread)
    if allowed < local.decrement:
        height = problem.value(problem.project(0 * point.x)) - point.value
        if spread < height < math.inf:
            return negligible(problem, point, spread, height)
    return allowed


def describe(problem: Problem, point: Point, allowed: float) -> str:
    tol = problem.tolerance
    if allowed <= 2 * tol * point.magnitude:
        return f"{allowed:.2g} (tol={tol:.2g} times the cost's size)"
    # What exceeds all that is negligible by the cost's values comes from rounding the parameters.
    if not 2 * rounding(problem, point) < allowed <= 2 * negligible(problem, point):
        return f"{allowed:.2g} (the noise in the cost's values)"
    return f"{allowed:.2g} (what tol={tol:.2g} leaves of an exact fit)"


def _may_be_noise(problem: Problem, local: Local) -> bool:
    """Whether the Newton step is short, and yet does not gain what it should."""
    if local.curvature.length(local.step) > _VAGUEST * math.sqrt(local.spread):
        return False
    gain = local.point.value - problem.value(local.end(problem))
    return not 0.5 < gain / local.decrement < 2


def _rows_disagree(problem: Problem, local: Local, long: np.ndarray) -> bool:
    """Whether the rows' slopes along the step cancel to √tol of their own size.

    This is Bates and Watts's relative offset (1981). For the usual losses it repeats the test of
    the decrement, but it is blind to constants.
    """
    cost, x, step = problem.cost, local.point.x, local.step * long
    if not cost.rows:
        return False
    if cost.rows > 2 * _ROWS:
        cost = cost.subset(positions(cost.rows, _ROWS, problem.seed))
    data = cost.setting.data
    assert data
    ends = [problem.project(x + each) for each in (0, step, -step)]
    try:
        here, ahead, behind = (np.concatenate([*cost.row_costs(end)]) for end in ends)
    except Exception:  # at points that only the check chose
        return False
    squares = np.nan_to_num(np.fmin(np.abs(ahead - here), np.abs(behind - here)) ** 2, posinf=0)
    total = squares.sum() if data.weights is None else squares @ data.weights
    mean_square = cost.setting.scale**2 * data.total_weight * total
    return bool((problem.slope(local.point) @ step) ** 2 <= problem.tolerance * mean_square)


def _start_sizes(problem: Problem, units: np.ndarray | float) -> np.ndarray:
    """A minimiser of exactly zero has no size. So there alone the start's size stands in for it."""
    start = np.abs(problem.start)
    return np.where(start > 0, start, np.linalg.norm(units * start) / units)


def shortcut(problem: Problem, point: Point) -> Point | None:
    """The point without its vanished parameters, if most of the cost goes with them."""
    end = zeroed(problem, point, np.abs(point.x) <= _VAGUEST * _start_sizes(problem, 1.0))
    return end if end and end.magnitude < _VAGUEST * point.magnitude else None


def _near_zeros(problem: Problem, local: Local, which: np.ndarray) -> Finding | None:
    """The finding if the point without its vanished parameters is stationary."""
    point, curvature = local.point, local.curvature
    start = _start_sizes(problem, curvature.natural)
    zeros = which & (np.abs(point.x) <= _VAGUEST * start)
    if not (end := zeroed(problem, point, zeros, local.step, local.spread)):
        return None
    excess, allowed = point.value - end.value, negligible(problem, point, local.spread)
    step, decrement, *_ = Model(problem, end, curvature).step()
    there = Local(end, curvature, step, decrement, curvature.spread(end.x))
    if not examine(problem, there, zeros=False).stationary:
        return None
    evidence = (
        f"with {problem.names(zeros)} at exactly zero the cost is lower by {max(excess, 0):.2g}"
    )
    is_near = np.where(
        zeros,
        np.abs(point.x) <= math.sqrt(problem.tolerance) * start,
        ~long_parts(problem, local),
    )
    if excess > allowed or not is_near.all():
        return Finding(False, evidence, point, end)
    return Finding(True, f"{evidence}, within {describe(problem, point, allowed)}", point, end)


def _by_noise(problem: Problem, local: Local, long: np.ndarray, evidence: str) -> Finding | None:
    """Whether the `long` parts of the step are no more than the noise in the gradient makes."""
    point, curvature = local.point, local.curvature
    spacing = 1e-2 * local.step * long
    limit = _VAGUEST * np.maximum(sizes(problem, point.x), curvature.reach(point.x))
    if (np.abs(local.step) > 5 * limit)[long].any():
        return None
    for _ in range(4):
        ends = [problem.evaluate(problem.project(point.x + each * spacing)) for each in STATIONS]
        gradients = np.array([end.gradient for end in ends])
        if (gradients != gradients[0]).any(axis=0)[long].all():
            break
        spacing = 30 * spacing
    errors = np.nan_to_num(scatter(gradients)) * curvature.free
    steps = [curvature.solve(error).step for error in errors[1:4]]
    error = np.sqrt(np.mean(np.square(steps), axis=0))
    if not (np.abs(local.step) <= _SIGMAS * error)[long].all():
        return None
    most = np.maximum(error, np.abs(local.step))[long].max()
    hidden = f"changes of {problem.names(long)} below about {most:.1g}"
    return Finding(True, f"{evidence}. Noise hides {hidden}", point)
