"""Constrained problems whose answers are known by construction.

A solution and its multipliers are drawn first, and the cost's linear term is then chosen to make
them stationary (Rosen and Suzuki 1965). The cost and the inequalities are convex, and curved
equalities are outweighed by the cost's own curvature, so that the solution is the global one.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint


class Planted(NamedTuple):
    cost: object
    start: np.ndarray
    options: dict  # the bounds and the constraints
    solution: np.ndarray = None
    units: np.ndarray = None
    culprits: tuple = ()  # the constraints that conflict


def solvable(seed):
    """With odd units, redundant rows, and active constraints that have no multiplier."""
    rng = np.random.default_rng([seed, 16])
    n = int(rng.integers(2, 25))
    units = 10.0 ** (rng.uniform(-4, 4, n) * (seed % 2))
    cost_unit, row_unit = 10.0 ** (rng.uniform(-6, 6, 2) * (seed % 2))
    best, slope, constraints = rng.normal(size=n), np.zeros(n), []

    def multipliers(count):
        return rng.exponential(size=count) * (rng.random(count) < 0.7)

    a = rng.normal(size=(int(rng.integers(0, n // 2 + 1)), n))
    if len(a):
        a = np.vstack([a, a[0] - 2 * a[-1]]) if seed % 3 == 0 else a
        slope += rng.normal(size=len(a)) @ a
        sides = row_unit * (a @ best)
        constraints.append(LinearConstraint(row_unit * a / units, sides, sides))

    centres = best + rng.normal(size=(int(rng.integers(1, n + 2)), n))
    centres -= np.maximum((centres - best).sum(axis=1, keepdims=True), 0) * 2 / n  # an interior
    active = rng.random(len(centres)) < 0.5
    radii = ((best - centres) ** 2).sum(axis=1) + ~active * rng.exponential(size=len(centres))
    slope -= (multipliers(len(centres)) * active) @ (2 * (best - centres))

    def balls(w):
        return row_unit * (radii - ((w / units - centres) ** 2).sum(axis=1))

    constraints.append({"type": "ineq", "fun": balls})
    if seed % 4 < 2:
        b = rng.normal(size=n) / np.sqrt(n)
        level = b @ best + 0.2 * np.sin(best).sum() / n
        slope += rng.uniform(-1, 1) * (b + 0.2 * np.cos(best) / n)

        def wave(w):
            return b @ (w / units) + 0.2 * np.sin(w / units).sum() / n

        constraints.append(NonlinearConstraint(wave, level, level))

    on = rng.random(n) < 0.2
    upper = np.where(
        on, best, np.where(rng.random(n) < 0.3, best + rng.exponential(size=n), np.inf)
    )
    slope -= multipliers(n) * on
    root = rng.normal(size=(n, n)) / np.sqrt(n)

    def cost(w):
        d = w / units - best
        return cost_unit * (1 + slope @ d + np.sum((root @ d) ** 2 + d**2 + 0.1 * d**4))

    start = np.minimum(best + 3 * rng.normal(size=n), upper) * units
    options = {"upper": upper * units, "constraints": constraints}
    return Planted(cost, start, options, best * units, units)


def infeasible(seed):
    """Some constraints conflict, and others that come first hold almost anywhere."""
    rng = np.random.default_rng([seed, 17])
    n = int(rng.integers(2, 15))
    units = 10.0 ** (rng.uniform(-3, 3, n) * (seed % 2))
    gap, centre, way = 10.0 ** rng.uniform(-3, 1), rng.normal(size=n), rng.normal(size=n)
    way /= np.linalg.norm(way)
    options = {}

    def ball(middle):
        return {"type": "ineq", "fun": lambda w: 1 - np.sum((w / units - middle) ** 2)}

    if seed % 5 == 0:  # half-spaces that add up to 0 ≥ gap
        a = rng.normal(size=(int(rng.integers(1, n + 1)), n))
        last = LinearConstraint(a.sum(axis=0) / units, ub=(a @ centre).sum() - gap)
        conflict = [LinearConstraint(a / units, a @ centre), last]
    elif seed % 5 == 1:
        conflict = [ball(centre), ball(centre + (2 + gap) * way)]
    elif seed % 5 == 2:
        side = way @ centre + 1 + gap
        conflict = [ball(centre), LinearConstraint(way / units, side, side)]
    elif seed % 5 == 3:
        options["upper"] = centre * units
        conflict = [{"type": "eq", "fun": lambda w: np.sum(w / units - centre) - gap}]
    else:
        conflict = [{"type": "eq", "fun": lambda w: np.sum((w / units - centre) ** 2) + gap}]
    options["constraints"] = [LinearConstraint(np.eye(n) / units, -1e3, 1e3), *conflict]
    start = (centre - rng.exponential(size=n)) * units
    culprits = tuple(f"constraints[{k + 1}]" for k in range(len(conflict)))
    return Planted(lambda w: np.sum((w / units) ** 2), start, options, culprits=culprits)
