"""Newton's method for one fit: it measures the curvature and the cost where its step asks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from talweg.methods.method import Method, Step, stuck
from talweg.methods.newton_step import (
    FAILED,
    PLAIN,
    REFUSED,
    TAKEN,
    Search,
    Site,
    aim,
    falls_quickly,
    gain_ratio,
    region,
    review,
)
from talweg.numerics import sparse, work
from talweg.numerics.curvature import NEARBY, Curvature
from talweg.numerics.dense import Dense
from talweg.numerics.krylov import Krylov
from talweg.numerics.poles import crosses_pole
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import is_exact_fit, negligible, rounding
from talweg.numerics.trust_region import Model

_FORCING = 1e-4  # of a search by conjugate gradients
_KRYLOV = 300  # iterations of L-BFGS, which such a search may well take
_CONTRACTION = 1e-3  # of the decrement in a step, at the least, if convergence is quadratic
_DIGITS = 1.3  # cheap fits go on to a decrement of ε to this power: ten digits of the parameters
_LINGERING = 4  # steps with a negligible gain, after which slow convergence is left to the check


@dataclass
class NewtonState:
    gauss_newton: bool  # whether the next step takes that matrix
    radius: float | None = None  # Δ, which the first step finds
    scale: np.ndarray | None = None  # D
    lingering: int = 0
    convex: bool = True  # whether the last Hessian was
    sparse: bool = False  # whether its Hessians are
    iterative: bool = False  # whether it takes products, even if a dense matrix would fit
    watches: bool = True  # until two whole steps have once done worse than a short one

    def has_collapsed(self, point: Point) -> bool:
        """Whether the trust region has shrunk to a thousandth of the parameters' own length."""
        if self.radius is None or self.scale is None:
            return False
        return bool(self.radius < 1e-3 * np.linalg.norm(self.scale * point.x))


@dataclass(frozen=True)
class Newton(Method[NewtonState]):
    """Steps to the lowest point of the local quadratic model, as far as that model holds.

    >>> print(tw.minimize(lambda w: (w - 3) ** 2, 2.0, method=tw.methods.Newton()).params.round(6))
    3.0
    """

    takes_shortcuts = True

    def begin(self, problem: Problem, point: Point) -> NewtonState:
        is_large = not work.affords_newton(problem)
        is_sparse = is_large and sparse.price(problem, _KRYLOV) < min(
            _KRYLOV, work.newton_at(problem, point)
        )
        return NewtonState(has_gauss_newton(problem), sparse=is_sparse)

    def advance(self, problem: Problem, point: Point, state: NewtonState, limit: int) -> Step:
        curvature = _curvature(problem, point, state)
        site = _site(problem, point, curvature, float(curvature.spread(point.x)))
        search, spread = _search(site, _radius(site, state.radius or math.inf)), site.spread
        if search.stage == FAILED:
            if not state.gauss_newton:
                return stuck(point)
            state.gauss_newton, state.radius, state.scale = False, None, None
            return self.advance(problem, point, state, limit)

        if state.sparse and state.gauss_newton and search.refusals and state.watches:
            if end := _watchdog(site, search.end):
                state.radius = max(float(search.radius), curvature.length(end.x - point.x))
                return Step(end, 1.0, math.inf)
            state.watches = False
        trial, reached, is_exact = search.trial, search.end, not state.gauss_newton
        state.radius = float(search.radius)
        state.gauss_newton &= falls_quickly(point, reached)
        if (
            problem.cost.is_least_squares
            and 0 <= reached.value <= problem.precision.gradient**2 * spread
        ):
            return Step(reached, trial.share, reached.value)  # an exact fit can gain no more
        if trial.share < 1:
            return Step(reached, trial.share, math.inf)
        may_hold = problem.is_quadratic or trial.decrease <= NEARBY * point.magnitude
        if is_exact and may_hold and curvature.holds_at(problem, reached):
            reached, left = _polish(problem, reached, curvature, trial.decrease)
            if left < math.inf:
                return Step(reached, 1.0, left)
        if trial.decrease > negligible(problem, point, spread):
            state.lingering = 0
            return Step(reached, 1.0, math.inf)
        state.lingering += 1
        is_done = is_exact_fit(point, trial.decrease) or state.lingering >= _LINGERING
        return Step(reached, 1.0, trial.decrease if is_done else math.inf)


def steps(problem: Problem, point: Point, count: int, frugal: bool = False) -> Iterator[Step]:
    """Newton's steps on a side problem, until it is solved. `frugal` ones take no dear matrix."""
    method = Newton()
    state = method.begin(problem, point)
    state.iterative = frugal and not (state.sparse or work.affords_matrix(problem))
    for _ in range(count if problem.usable(point) else 0):
        yield (step := method.advance(problem, point, state, 1))
        point = step.point
        if step.halt or (step.decrement or 0.0) <= negligible(problem, point):
            return


def solve(problem: Problem, point: Point, count: int) -> Point:
    for step in steps(problem, point, count):
        point = step.point
    return point


def has_gauss_newton(problem: Problem) -> bool:
    return problem.cost.is_least_squares and not problem.is_quadratic


def _curvature(problem: Problem, point: Point, state: NewtonState) -> Curvature:
    last, is_first = state.scale, state.radius is None

    def scaling(natural: np.ndarray) -> np.ndarray:
        radius = math.nan if state.radius is None else state.radius
        remembered = np.zeros(len(natural)) if last is None else last
        found = region(problem, point, natural, radius, remembered)
        state.radius, state.scale = float(found.radius), found.remembered
        # Of thousands of parameters some are always near zero, so their strides are not limited.
        return np.maximum(natural, found.remembered) if state.sparse else found.scale

    if state.iterative or not (
        state.sparse or work.affords_newton(problem) or work.newton_at(problem, point) < math.inf
    ):
        state.gauss_newton = False
        return Krylov(problem, point, _FORCING, scaling)
    kind = sparse.Sparse if state.sparse else Dense
    curvature = kind(problem, point, state.gauss_newton, scaling)
    state.convex = curvature.is_convex
    if state.gauss_newton:
        return curvature
    problem.keep(curvature, Curvature)
    # Far from a fit the residuals' own curvature misleads, and Gauss-Newton leaves it out.
    state.gauss_newton = not (state.convex or is_first) and has_gauss_newton(problem)
    return kind(problem, point, True, scaling) if state.gauss_newton else curvature


def _site(problem: Problem, point: Point, curvature: Curvature, spread: float) -> Site:
    model, noise = Model(problem, point, curvature), rounding(problem, point, spread)
    site = Site(problem, point, model, spread, noise, partial(crosses_pole, problem, point))
    return site._replace(longest=2) if work.is_costly(problem) else site


def _radius(site: Site, radius: float) -> float:
    """Zeros set no first radius. Where a slope has no curvature to end it, the cost's size does."""
    curvature, slope = site.model.curvature, site.problem.slope(site.point)
    if radius < math.inf or site.problem.is_quadratic or not slope[curvature.inert].any():
        return radius
    return float(np.linalg.norm(slope / curvature.scale))


def _search(site: Site, radius: float) -> Search:
    search = Search(PLAIN, radius, site.point.x, site.point)
    while search.stage < TAKEN and (search := aim(site, search)).stage != FAILED:
        is_new = search.x is not search.end.x
        search = review(site, search, site.problem.evaluate(search.x) if is_new else search.end)
    return search


def _watchdog(site: Site, rival: Point) -> Point | None:
    """The end of two whole Gauss-Newton steps, if below `rival` (Chamberlain and others 1982).

    The first may set the shape of a long chain right and yet raise the cost. The second mends that.
    """
    problem = site.problem
    with problem.probing():
        middle = problem.evaluate(site.model.end(site.model.step().step))
        if not problem.usable(middle):
            return None
        model = Model(problem, middle, sparse.Sparse(problem, middle, True))
        end = problem.evaluate(model.end(model.step().step))
    return (
        end
        if end.value < rival.value and problem.usable(end) and not site.crosses_pole(end)
        else None
    )


def _polish(
    problem: Problem, point: Point, curvature: Curvature, last: float
) -> tuple[Point, float]:
    """Near the minimum, further steps on the same Hessian bring digits for one gradient each.

    Also returns the decrement that is left, or infinity if they do not converge as they should.
    """
    spread, epsilon = float(curvature.spread(point.x)), problem.precision.value
    size = min(point.magnitude, spread)
    goal = size * (problem.tolerance if work.is_costly(problem) else epsilon**_DIGITS)
    while True:
        site = _site(problem, point, curvature, spread)
        if not (trial := site.model.step()).decrease > goal:
            break
        if trial.decrease > _CONTRACTION * last:  # from noise, or since the model fails
            return point, trial.decrease if last <= epsilon * size else math.inf
        end = problem.evaluate(site.model.end(trial.step))
        if not gain_ratio(site, trial, end) > REFUSED:
            break
        point, last = end, trial.decrease
    return point, trial.decrease
