"""A constrained problem in units of its own, and its Lagrangian L = J + yᵀc.

A multiplier y is positive where a row presses on its upper side, and negative on its lower.
"""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from talweg.numerics import work
from talweg.numerics.kkt import KKT
from talweg.numerics.problem import Point, Problem, finite
from talweg.objective import matrices
from talweg.objective.constraints import Constraints
from talweg.objective.matrices import Matrix
from talweg.objective.programs.jacobian import MOST_DENSE
from talweg.objective.programs.sparse_hessian import sparse_hessian

_OTHERWISE = 1e3  # the factor by which the problem must differ from the usual size of a parameter
_VANISHED = 1e-3  # of its start: the least size of a parameter
_MARGIN = 1e-9  # of a row's terms: far more than their rounding
_PROJECTIONS = 12  # Gauss-Newton steps back to the constraints
_SLACK = 1e-13  # the breach that they may leave, for parameters within their units


class Units(NamedTuple):
    """Powers of two, so that no conversion rounds and a bound stays exact."""

    x: np.ndarray
    cost: float
    rows: np.ndarray

    @classmethod
    def near(cls, x: np.ndarray, cost: float, rows: np.ndarray) -> Units:
        return cls(_power_of_two(x), float(_power_of_two(np.asarray(cost))), _power_of_two(rows))


def _power_of_two(sizes: np.ndarray) -> np.ndarray:
    usable = (sizes > 1e-150) & (sizes < 1e150)
    return np.exp2(np.rint(np.log2(np.where(usable, sizes, 1.0))))


@dataclass(eq=False)
class Site:
    """A point with its constraints' values. All but `point` is in the Lagrangian's units."""

    lagrangian: Lagrangian
    x: np.ndarray
    point: Point
    cost: float
    gradient: np.ndarray
    values: np.ndarray

    @cached_property
    def jacobian(self) -> Matrix:
        return self.lagrangian.jacobian(self.x)

    @cached_property
    def terms(self) -> np.ndarray:
        """The size of what each row adds up."""
        return matrices.absolute(self.jacobian) @ np.abs(self.x)

    @property
    def is_usable(self) -> bool:
        return math.isfinite(self.values.sum()) and self.lagrangian.problem.usable(self.point)

    @property
    def breaches(self) -> np.ndarray:
        return self.lagrangian.breaches(self.values)

    def projected(self, kkt: KKT) -> Site | None:
        """A feasible point near this one, if `Lagrangian.project` finds one."""
        scaled, free = self.lagrangian, np.full(len(self.values), np.nan)
        with scaled.problem.probing():
            like = scaled.hessian(self.x, 0 * self.values, 0.0)
            x = scaled.project(self.x, kkt, like, free)
            end = None if x is None else scaled.at(x)
        return end if end and end.is_usable else None

    def has_room(self, kkt: KKT) -> bool:
        """Whether all rows can be met with a margin, so that rounding hides no conflict."""
        scaled = copy.copy(self.lagrangian)
        margins = _MARGIN * np.random.default_rng(0).uniform(1, 2, len(self.values))
        margins *= self.terms > 0
        scaled.high = scaled.high + np.where(scaled.low == scaled.high, margins, -margins)
        scaled.low = scaled.low + margins
        end = scaled.site(self.point).projected(kkt) if (scaled.low <= scaled.high).all() else None
        return bool(end and np.abs(end.x - self.x).max() < 1)

    def slope(self, multipliers: np.ndarray, weight: float = 1.0) -> np.ndarray:
        """The gradient of weight·cost + yᵀc, without the l1 term."""
        pull = matrices.combination(multipliers, self.jacobian)
        return weight * self.gradient + pull if weight else pull


class Lagrangian:
    def __init__(self, problem: Problem, constraints: Constraints, units: Units) -> None:
        self.problem, self.constraints, self.units = problem, constraints, units
        self.lower, self.upper = (side / units.x for side in problem.box)
        self.low, self.high = constraints.lower / units.rows, constraints.upper / units.rows
        l1 = np.zeros(len(units.x)) if problem.l1 is None else problem.l1
        self.l1 = l1 * units.x / units.cost

    @classmethod
    def plain(cls, problem: Problem) -> Lagrangian:
        """In the user's units."""
        assert problem.constraints
        units = Units(np.ones(problem.start.size), 1.0, np.ones(problem.constraints.size))
        return cls(problem, problem.constraints, units)

    def at(self, x: np.ndarray) -> Site:
        return self.site(self.problem.evaluate(x * self.units.x))

    def site(self, point: Point) -> Site:
        x, cost = point.x / self.units.x, self.units.cost
        gradient = point.gradient * (self.units.x / cost)
        return Site(self, x, point, point.value / cost, gradient, self.values(x))

    def point(self, site: Site, multipliers: np.ndarray) -> Point:
        """In the user's units, with these multipliers."""
        return site.point._replace(multipliers=multipliers * self.units.cost / self.units.rows)

    def multipliers(self, point: Point) -> np.ndarray:
        if point.multipliers is None:
            return np.zeros(self.constraints.size)
        return point.multipliers * self.units.rows / self.units.cost

    def values(self, x: np.ndarray) -> np.ndarray:
        try:
            return self.constraints.values(x * self.units.x) / self.units.rows
        except Exception:
            if not self.problem.tally.probing:
                raise
            return np.full(self.constraints.size, np.nan)

    def breaches(self, values: np.ndarray) -> np.ndarray:
        return values - np.clip(values, self.low, self.high)

    def jacobian(self, x: np.ndarray) -> Matrix:
        """With zeros where it is not finite, as the Hessian."""
        matrix = self.constraints.jacobian(x * self.units.x)
        return _finite(matrices.scaled(matrix, 1 / self.units.rows, self.units.x))

    def hessian(self, x: np.ndarray, multipliers: np.ndarray, weight: float = 1.0) -> Matrix:
        """Of weight·cost + yᵀc."""
        units, problem = self.units, self.problem
        parts = self.constraints.hessians(x * units.x, multipliers * units.cost / units.rows)
        known = problem.recall(_CostHessian)  # with no weight any will do, to keep the pattern
        own = known.matrix if known and not weight else _hessian(problem, x * units.x)
        parts.append(
            own if weight == 1 else matrices.with_values(own, weight * matrices.stored(own))
        )
        matrix = matrices.added([*map(_finite, parts)])
        return matrices.scaled(matrix, units.x / units.cost, units.x)

    def project(
        self, x: np.ndarray, kkt: KKT, like: Matrix, sides: np.ndarray
    ) -> np.ndarray | None:
        """A point near `x` that is within the bounds and breaks no row by much more than rounding,
        if Gauss-Newton steps find one. Rows stay on those `sides` that are not NaN.

        `like` has the Hessian's pattern, so that `kkt` keeps its ordering.
        """
        flat = matrices.with_values(like, 0 * matrices.stored(like))
        x, sides, held = np.clip(x, self.lower, self.upper), sides.copy(), self.lower == self.upper
        last = np.inf
        for _ in range(_PROJECTIONS):
            values = self.values(x)
            broken = np.abs(self.breaches(values)) > _SLACK * max(np.abs(x).max(), 1)
            sides[broken] = np.clip(values, self.low, self.high)[broken]
            gaps = np.where(np.isnan(sides), 0, values - sides)
            if not np.isfinite(values).all():
                return None
            if not broken.any() and not 1e-15 < np.abs(gaps).max(initial=0) < last / 4:
                return x
            last, left_out = np.abs(gaps).max(), np.where(np.isnan(sides), np.inf, 0)
            if not kkt.factorise(flat, self.jacobian(x), np.where(held, np.inf, 1), left_out):
                return None
            aim = x + kkt.solve(0 * x, -gaps)[0]
            x = np.clip(aim, self.lower, self.upper)
            held = held | (x != aim)
        return None


def start_sizes(problem: Problem, point: Point, usual: float) -> np.ndarray:
    """The sizes of the start. For a zero that is `usual`, unless the problem says otherwise.

    It does if a far shorter move changes the cost by its own size, or mends a row that the start
    breaks; or if only a far longer one does the first.
    """
    start = problem.start
    if start.all():
        return np.abs(start)
    plain, by_cost = Lagrangian.plain(problem), _spans(problem, point)
    breaches = np.abs(plain.breaches(plain.values(start)))
    shares = np.where(breaches > 0, 1 / breaches, 0)
    slopes = matrices.scaled(plain.jacobian(point.x), shares, np.ones(start.size))
    long = np.where((by_cost < np.inf) & (start == 0), by_cost, 0)
    if long.max() > _OTHERWISE * usual:  # unless the cost has only saturated on the way
        with problem.probing():
            first = problem.evaluate(start)
        long = np.fmin(long, (first.magnitude or math.nan) / np.abs(first.gradient))
    sizes = np.fmax(usual, long / _OTHERWISE)
    sizes = np.fmin(sizes, _OTHERWISE * np.fmin(by_cost, 1 / matrices.largest_in_rows(slopes.T)))
    return np.where(start, np.abs(start), np.where(sizes > 0, sizes, usual))


def sizes_at(problem: Problem, point: Point) -> np.ndarray:
    """Each parameter's own size. A zero has none, so a share of the start's stands in.

    That would hide a solution which is far smaller than the start, but not zero. So unless zeros
    do as well as this point, the stand-in is limited by the cost's own spans.
    """
    own = np.abs(point.x)
    usual = max(np.abs(problem.start).max(), own.max()) or 1.0
    sizes = np.maximum(own, _VANISHED * start_sizes(problem, point, usual))
    if not (sizes > own).any():
        return sizes
    limited = np.maximum(own, np.fmin(sizes, _spans(problem, point) if point.magnitude else 0))
    limited = np.where(limited > 0, limited, sizes)
    if np.array_equal(limited, sizes):
        return sizes
    plain = Lagrangian.plain(problem)
    with problem.probing():
        here, zeros = plain.site(point), plain.at(problem.project(point.x * (limited == sizes)))
    slack = problem.tolerance * (here.terms + np.abs(here.values))
    is_as_good = zeros.cost <= here.cost + problem.tolerance * point.magnitude
    return sizes if is_as_good and (np.abs(zeros.breaches) <= slack).all() else limited


def _spans(problem: Problem, point: Point) -> np.ndarray:
    """How far each parameter must move to change the cost by its own size. NaN if that is zero."""
    size = point.magnitude or math.nan
    bends = np.abs(matrices.on_diagonal(_hessian(problem, point.x)))
    return np.fmin(size / np.abs(point.gradient), np.sqrt(size / bends))


def site_of(problem: Problem, point: Point, size: np.ndarray | None = None) -> Site:
    """In units that the point itself gives: the parameters' sizes, and the rows' terms."""
    assert problem.constraints
    site = Lagrangian.plain(problem).site(point)
    size = sizes_at(problem, point) if size is None else size
    terms = matrices.absolute(site.jacobian) @ size + np.abs(site.values)
    return Lagrangian(problem, problem.constraints, Units.near(size, 1.0, terms)).site(point)


def is_feasible_near_start(problem: Problem, kkt: KKT) -> bool:
    """Whether Gauss-Newton steps from there meet all rows. Far away, rounding alone may."""
    with problem.probing():
        return bool(site_of(problem, problem.evaluate(problem.start)).projected(kkt))


class _CostHessian(NamedTuple):
    x: np.ndarray
    matrix: Matrix


def _hessian(problem: Problem, x: np.ndarray) -> Matrix:
    known = problem.recall(_CostHessian)
    if not (known and (problem.is_quadratic or np.array_equal(known.x, x))):
        known = problem.keep(_CostHessian(x, _measured(problem, x)))
    return known.matrix


def _measured(problem: Problem, x: np.ndarray) -> Matrix:
    if x.size > work.FEW and (sparse := sparse_hessian(problem.cost, work.entries(problem))):
        matrix = problem.attempt(sparse, x)
        return matrices.diagonal(0 * x) if matrix is None else matrix
    if x.size**2 > MOST_DENSE:
        raise ValueError(
            f"Constraints need the cost's Hessian. This one is not sparse, and {x.size:,} "
            f"parameters are beyond the limit of {math.isqrt(MOST_DENSE):,} for a dense one."
        )
    return problem.hessian(x)


def _finite(matrix: Matrix) -> Matrix:
    return matrices.with_values(matrix, finite(matrices.stored(matrix)))
