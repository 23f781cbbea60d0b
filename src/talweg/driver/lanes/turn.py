"""One fit in a lane: Newton's step and the check's first two tests, joined into a pure function.

In each turn a lane is told the cost at the point that it asked for, and asks for the next. It ends
*clean* where the Hessian is positive definite, the point stationary and the probe passed. Whatever
else may be true of a point is for the full check to say.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from talweg.methods import newton_step
from talweg.methods.newton_step import FAILED, PLAIN, TAKEN, Search, Site
from talweg.numerics.cholesky import Cholesky, is_definite
from talweg.numerics.curvature import stand_in_scale
from talweg.numerics.dense import equilibrated
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import negligible, rounding
from talweg.numerics.trust_region import Model
from talweg.optimality.probe import model_holds, probed_point, visible_change
from talweg.optimality.stationarity import Local, long_parts
from talweg.trace.unrolled import branching

# The stages of a lane that is not searching. One that is WAITING needs its matrix made CONVEX.
BEGIN, RESTART, CONVEX, PROBED, OTHER_SIDE, WAITING, CLEAN, UNCLEAN = range(FAILED + 1, FAILED + 9)
MOST_TURNS = 300
_FAINT = 1e-7  # of its scale: below this, the least curvature of the model hides a parameter's own


class Found(NamedTuple):
    """A `Point`, and what else a lane measures with it."""

    x: Any
    value: Any
    gradient: Any
    magnitude: Any
    own_signs: Any  # how many divisors are negative, of those that differ between rows
    shared_signs: Any
    hessian: Any = 0.0
    gauss_newton: Any = 0.0
    noise: Any = 0.0


class Lane(NamedTuple):
    search: Search
    point: Any  # a `Found`, without its matrices
    matrix: Any  # of the model there
    natural: Any
    remembered: Any
    scale: Any
    gauss_newton: Any  # whether the model's matrix is that
    is_definite: Any  # whether it is the Hessian, and positive definite
    has_crossed: Any  # a zero of a shared divisor, which may or may not be a pole
    first_value: Any
    iterations: Any
    turns: Any


def turn(problem: Problem, lane: Lane, found: Found) -> Lane:
    lane = _noted(problem, lane, found)
    lane = _renewed(problem, lane)
    return _rescued(_asking(problem, lane, found))


def _at(lane: Lane, stage: Any, **changes: Any) -> Lane:
    return lane._replace(search=lane.search._replace(stage=stage, **changes))


def _site(problem: Problem, lane: Lane) -> Site:
    """A row's divisor that changes sign is taken for a pole."""
    point = lane.point
    curvature = Cholesky(lane.matrix, problem.free(point), lane.natural, lane.scale)
    spread = curvature.spread(point.x)

    def crosses_pole(end: Any) -> bool:
        return end.own_signs != point.own_signs

    model, noise = Model(problem, point, curvature), rounding(problem, point, spread)
    return Site(problem, point, model, spread, noise, crosses_pole)


@branching
def _noted(problem: Problem, lane: Lane, found: Any) -> Lane:
    stage = lane.search.stage
    if stage < TAKEN:
        return _moved(lane, newton_step.review(_site(problem, lane), lane.search, found))
    if stage == BEGIN:
        lane = lane._replace(
            gauss_newton=np.ndim(found.gauss_newton) > 0,
            has_crossed=False,
            first_value=found.value,
            iterations=0,
            turns=0,
        )
    elif stage != RESTART:
        return _at(lane, PLAIN if stage == CONVEX else stage)
    if not problem.usable(found):
        return _at(lane, UNCLEAN)._replace(point=lane.point._replace(value=math.nan))
    return _at(lane, TAKEN, radius=math.nan, end=found)._replace(remembered=0.0)


@branching
def _moved(lane: Lane, search: Any) -> Lane:
    if search.stage != TAKEN:
        return lane._replace(search=search)
    return lane._replace(
        search=search,
        gauss_newton=lane.gauss_newton & newton_step.falls_quickly(lane.point, search.end),
        has_crossed=lane.has_crossed | (search.end.shared_signs != lane.point.shared_signs),
        iterations=lane.iterations + 1,
    )


@branching
def _renewed(problem: Problem, lane: Lane) -> Lane:
    """With the model at the end of a step that has been taken."""
    if lane.search.stage != TAKEN:
        return lane
    end: Any = lane.search.end
    radius, matrix = lane.search.radius, end.hessian
    definite, gauss_newton = is_definite(matrix, problem.free(end)), False
    if np.ndim(end.gauss_newton):
        gauss_newton = lane.gauss_newton | (~definite & (radius == radius))
        matrix = np.where(gauss_newton, end.gauss_newton, matrix)
        # A sum of squares seldom has a model with negative curvature, which needs more care.
        natural = np.sqrt(np.abs(matrix.diagonal()))
        natural = np.where(natural, natural, stand_in_scale(problem, end))
    else:
        natural = _natural(problem, end, matrix)
    radius, remembered, scale = newton_step.region(problem, end, natural, radius, lane.remembered)
    stage = np.where(definite | gauss_newton, PLAIN, WAITING)
    return _at(lane, stage, radius=radius, refusals=0, hopeless=0, tightening=1.0)._replace(
        point=end._replace(hessian=0.0, gauss_newton=0.0),
        matrix=matrix,
        natural=natural,
        remembered=remembered,
        scale=scale,
        gauss_newton=gauss_newton,
        is_definite=np.where(gauss_newton, False, definite),
    )


@branching
def _natural(problem: Problem, point: Point, matrix: np.ndarray) -> np.ndarray:
    return equilibrated(problem, point, matrix)[0]


@branching
def _asking(problem: Problem, lane: Lane, found: Any) -> Lane:
    """With the next point at which the cost is wanted."""
    stage, site = lane.search.stage, _site(problem, lane)
    if stage < TAKEN:
        is_first = (stage == PLAIN) & (lane.search.refusals == 0)
        return _checked(site, lane._replace(search=newton_step.aim(site, lane.search)), is_first)
    if (stage == PROBED) | (stage == OTHER_SIDE):
        local = _local(site, lane)
        return _probed(site, lane, model_holds(problem, local, _least(problem, local), found))
    return lane


def _local(site: Site, lane: Lane) -> Local:
    step, decrease, *_ = lane.search.trial
    return Local(site.point, site.model.curvature, step, np.maximum(decrease, 0), site.spread)


def _least(problem: Problem, local: Local) -> float:
    return visible_change(problem, local) / (len(local.step) if problem.is_smooth else 1)


@branching
def _checked(site: Site, lane: Lane, is_first: bool) -> Lane:
    """On to the probe, if Newton's step is too short to matter."""
    problem, point, search, local = site.problem, site.point, lane.search, _local(site, lane)
    problem.first_value, free = lane.first_value, local.curvature.free
    is_small = search.trial.decrease <= negligible(problem, point, site.spread, 0.0)
    is_stationary: Any = is_first & (search.trial.share == 1) & is_small
    is_stationary &= ~long_parts(problem, local).any()
    if piece := site.model.piece:  # at a bound that the step meets, another model begins
        is_stationary &= ~(free & ((search.x == piece[0]) | (search.x == piece[1]))).any()
    if not is_stationary:
        return lane
    is_felt = ((lane.natural > _FAINT * lane.scale) | ~free).all()
    # Beside a bound, a branch may have another slope than on it.
    if not (lane.is_definite & is_felt & (free.all() | problem.is_smooth)):
        return _at(lane, FAILED)
    if problem.is_quadratic:
        return _ended(site, lane)
    return _at(lane, PROBED, x=probed_point(problem, local, _least(problem, local), 1))


@branching
def _probed(site: Site, lane: Lane, holds: bool) -> Lane:
    problem, local = site.problem, _local(site, lane)
    if not holds:
        return _at(lane, UNCLEAN)
    if problem.is_smooth or lane.search.stage == OTHER_SIDE:
        return _ended(site, lane)
    return _at(lane, OTHER_SIDE, x=probed_point(problem, local, _least(problem, local), -1))


@branching
def _ended(site: Site, lane: Lane) -> Lane:
    """The model holds, so its step doubles the digits for nothing, unless the fit is exact."""
    point, (step, decrease, *_) = lane.point, lane.search.trial
    if decrease < newton_step.SLOW * point.magnitude:
        point = point._replace(x=site.model.end(step), value=point.value - decrease)
    return _at(lane, CLEAN)._replace(point=point)


@branching
def _rescued(lane: Lane) -> Lane:
    """Where Gauss-Newton's matrix has led as far as it can, the Hessian takes over."""
    stage, lane = lane.search.stage, lane._replace(turns=lane.turns + 1)
    if stage >= CLEAN:
        return lane
    if (lane.turns >= MOST_TURNS) | ((stage == FAILED) & ~lane.gauss_newton):
        return _at(lane, UNCLEAN)
    if stage == FAILED:
        return _at(lane, RESTART, x=lane.point.x)._replace(gauss_newton=False)
    return lane
