"""The form that the barrier method solves: equalities and bounds alone.

    minimise  weight·cost(x) + pricesᵀa   where   c(x) + Σ ±a = targets,   lower ≤ (x, a) ≤ upper.

Each *auxiliary* variable a enters one row, so Newton's equations lose it by a division. An
inequality has a slack. A row that may be broken at a price has two *elastic* variables, one for
each side. That gives the search for a feasible point, and also l1·|x|: the price of breaking x = 0.
"""

from __future__ import annotations

import numpy as np

from talweg.numerics.lagrangian import Lagrangian, Site, Units, start_sizes
from talweg.numerics.problem import Point, Problem
from talweg.objective import matrices
from talweg.objective.constraints import Constraint, Constraints
from talweg.objective.constraints.functions import Linear

STEEPEST = 100.0  # the largest slope of the cost and of each row, in their units; the least is 1
PUSH = 1e-2  # of a variable's size or range, by which it starts inside its bounds
_LEVEL = 1e-6  # of a curved row's clearance, below which its slope says nothing of its unit
_RELAXED = 1e-10  # by which the sides of inequalities are widened, so that there is an interior


def with_l1_rows(problem: Problem) -> Constraints:
    """The constraints, and after them a row x = 0 for each parameter with an l1 term."""
    assert problem.constraints
    if problem.l1 is None:
        return problem.constraints
    columns = np.flatnonzero(problem.l1)
    ones, shape = np.ones(len(columns)), (len(columns), len(problem.l1))
    picks = Linear(matrices.from_entries(ones, np.arange(len(columns)), columns, shape))
    return Constraints([*problem.constraints.members, Constraint("l1", picks, 0 * ones, 0 * ones)])


def sizes(problem: Problem, point: Point | None = None) -> np.ndarray:
    """The parameters' units. Without a `point`, zeros are taken to be like the other starts."""
    (lower, upper), own = problem.box, np.abs(problem.start)
    usual = float(np.median(own[own > 0])) if own.any() else 1.0
    own = start_sizes(problem, point, usual) if point else np.where(own > 0, own, usual)
    return np.minimum(own, np.where(lower < upper, upper - lower, np.inf))


def units_at(problem: Problem, x: np.ndarray, size: np.ndarray) -> Units:
    """Those in which the slopes at `x` lie between 1 and 100. Curvature stands in for a slope."""
    plain = Lagrangian.plain(problem)
    site, size = plain.at(x), size * (plain.lower < plain.upper)
    bend = matrices.on_diagonal(plain.hessian(x, 0 * site.values)) * size * size
    slope = np.abs(np.nan_to_num(site.gradient * size, posinf=0, neginf=0)) + plain.l1 * size
    cost = max(slope.max(), min(np.abs(bend).max(), 1.0))
    rows = matrices.largest_in_rows(matrices.scaled(site.jacobian, np.ones(len(site.values)), size))
    rows = np.maximum(rows, np.minimum(np.abs(site.breaches), 1.0))
    # At the centre of a ball the slope is zero or noise, and only the clearance tells the unit.
    clearances = np.minimum(site.values - plain.low, plain.high - site.values)
    is_level = (rows < _LEVEL * clearances) & (clearances < np.inf) & ~plain.constraints.is_linear
    rows = np.where(is_level, clearances, rows)
    cost, rows = (each / np.clip(each, 1, STEEPEST) for each in (cost, rows))
    return Units.near(size, cost, rows)


def inside(v: np.ndarray, lower: np.ndarray, upper: np.ndarray, push: float = PUSH) -> np.ndarray:
    """`v`, moved away from its bounds."""
    below, above = (
        np.where(
            np.isfinite(side), push * np.minimum(np.maximum(np.abs(side), 1), upper - lower), 0
        )
        for side in (lower, upper)
    )
    return np.clip(v, lower + below, upper - above)


def interior(
    problem: Problem, x: np.ndarray, push: float = PUSH, point: Point | None = None
) -> np.ndarray:
    """The same for the parameters, in the user's units."""
    size, (lower, upper) = sizes(problem, point), problem.box
    return problem.project(inside(x / size, lower / size, upper / size, push) * size)


class Form:
    """`price` is that of breaking one of the user's rows by one unit. It may be infinite."""

    def __init__(self, problem: Problem, units: Units, weight: float, price: float) -> None:
        assert problem.constraints
        self.size, self.own_rows = problem.start.size, problem.constraints.size
        self.weight, self.price = weight, price
        taxed = np.flatnonzero(0 if problem.l1 is None else problem.l1)
        units = units._replace(rows=np.append(units.rows, units.x[taxed]))
        self.lagrangian = scaled = Lagrangian(problem, with_l1_rows(problem), units)
        self.prices_of_rows = np.append(
            np.full(self.own_rows, price), self.weight * scaled.l1[taxed]
        )
        self.is_idle = (self.prices_of_rows == 0) | (np.isinf(scaled.low) & np.isinf(scaled.high))
        self.targets = np.where(scaled.low == scaled.high, scaled.low, 0.0)
        self.slacks = slacks = np.flatnonzero((scaled.low < scaled.high) & ~self.is_idle)
        self.elastic = elastic = np.flatnonzero(np.isfinite(self.prices_of_rows) & ~self.is_idle)
        self.rows = np.concatenate([slacks, elastic, elastic])
        self.signs = np.repeat([-1.0, -1.0, 1.0], [len(slacks), len(elastic), len(elastic)])
        self.prices = np.append(np.zeros(len(slacks)), np.tile(self.prices_of_rows[elastic], 2))
        low, high, zeros = scaled.low[slacks], scaled.high[slacks], np.zeros(2 * len(elastic))
        low, high = (a + k * _RELAXED * np.maximum(np.abs(a), 1) for k, a in ((-1, low), (1, high)))
        self.lower = np.concatenate([scaled.lower, low, zeros])
        self.upper = np.concatenate([scaled.upper, high, zeros + np.inf])
        self.is_fixed = self.lower == self.upper

        # The finite bounds, as sides·(v[bounded] − limits) ≥ 0.
        below = np.flatnonzero(np.isfinite(self.lower) & ~self.is_fixed)
        above = np.flatnonzero(np.isfinite(self.upper) & ~self.is_fixed)
        self.bounded = np.append(below, above)
        self.sides = np.repeat([1.0, -1.0], [len(below), len(above)])
        self.limits = np.append(self.lower[below], self.upper[above])
        self.is_one_sided = np.isinf(self.upper - self.lower)[self.bounded]
        self._nearest = 1e-16 * np.abs(self.limits) + 1e-100

    def variables(self, site: Site, barrier: float, push: float = PUSH) -> np.ndarray:
        """(x, a), with the slacks pushed inside their bounds."""
        slacks = slice(self.size, self.size + len(self.slacks))
        v = np.append(site.x, site.values[self.slacks])
        v[slacks] = inside(v[slacks], self.lower[slacks], self.upper[slacks], push)
        return self.stretched(site, v, barrier)

    def stretched(self, site: Site, v: np.ndarray, barrier: float) -> np.ndarray:
        """x and the slacks of `v`, with the best elastic variables. Their rows then hold."""
        first = self.size + len(self.slacks)
        v = np.append(v[:first], np.zeros(2 * len(self.elastic)))
        gaps, width = (
            self.residuals(site, v)[self.elastic],
            barrier / self.prices_of_rows[self.elastic],
        )
        smaller = 0.5 * width * (1 + width / (np.hypot(gaps, width) + np.abs(gaps)))
        v[first:] = np.append(smaller + np.maximum(gaps, 0), smaller - np.minimum(gaps, 0))
        return v

    def residuals(self, site: Site, v: np.ndarray) -> np.ndarray:
        gaps = site.values - self.targets + self.by_row(self.signs * v[self.size :])
        return np.where(self.is_idle, 0, gaps)

    def objective(self, site: Site, v: np.ndarray) -> float:
        smooth = site.cost - self.lagrangian.l1.dot(np.abs(site.x))
        return float(self.weight * smooth + self.prices.dot(v[self.size :]))

    def slope(self, site: Site, multipliers: np.ndarray) -> np.ndarray:
        """The gradient of the Lagrangian, without the bounds' multipliers."""
        others = self.prices + self.signs * multipliers.take(self.rows)
        return np.where(self.is_fixed, 0, np.append(site.slope(multipliers, self.weight), others))

    def distances(self, v: np.ndarray) -> np.ndarray:
        """From the bounds. Rounding may put a variable on one."""
        return np.maximum(self.sides * (v.take(self.bounded) - self.limits), self._nearest)

    def by_row(self, auxiliary: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows, auxiliary, len(self.targets)).astype(float, copy=False)

    def by_variable(self, of_bounds: np.ndarray) -> np.ndarray:
        return np.bincount(self.bounded, of_bounds, len(self.lower)).astype(float, copy=False)
