"""What a result tells of its constraints, and what its standard errors need to know of them."""

from typing import NamedTuple

import numpy as np

from talweg.numerics.lagrangian import site_of
from talweg.numerics.problem import Point, Problem
from talweg.objective import matrices
from talweg.optimality.feasibility import FEASIBLE


class Active(NamedTuple):
    """The rows that hold as equalities. Estimates can only vary in the null space of `jacobian`,
    where the Hessian of J plus `curvature` is that of the Lagrangian."""

    jacobian: np.ndarray  # (active rows, parameters), in the user's units; they may be dependent
    curvature: np.ndarray  # Σ yᵢ·∇²cᵢ


def active_constraints(problem: Problem, point: Point) -> Active | None:
    """None if there are none. Bounds and fixed parameters are in `problem.box`, and not here."""
    if not (constraints := problem.constraints):
        return None
    with np.errstate(all="ignore"):
        site = site_of(problem, point)
        scaled, y = site.lagrangian, point.multipliers
        rows = np.minimum(site.values - scaled.low, scaled.high - site.values) <= FEASIBLE
        if not rows.any():
            return None
        terms = [] if y is None else constraints.hessians(point.x, y[: len(rows)] * rows)
        curvature = sum(map(matrices.dense, terms), np.zeros((point.x.size,) * 2))
        jacobian = constraints.jacobian(point.x)
        return Active(
            jacobian[rows] if matrices.is_dense(jacobian) else jacobian.tocsr()[rows].toarray(),
            curvature,
        )


def multipliers_and_violation(
    problem: Problem | None, point: Point
) -> tuple[list[np.ndarray], float]:
    """For each constraint, how fast the least cost rises with its sides; and the largest breach."""
    if not (problem and (constraints := problem.constraints)):
        return [], 0.0
    y = np.full(constraints.size, np.nan) if point.multipliers is None else point.multipliers
    breaches = constraints.breaches(constraints.values(point.x))
    return constraints.split(0.0 - y[: constraints.size]), float(np.abs(breaches).max())
