"""Standard errors, from the curvature at a minimum and the spread of the rows' gradients."""

from __future__ import annotations

import dataclasses

import numpy as np

from talweg.numerics.dense import Dense
from talweg.numerics.problem import Point, Problem, Tally
from talweg.numerics.tolerances import rounding
from talweg.objective import TracedCost
from talweg.objective.residuals import ResidualCost
from talweg.objective.rewrites.squares import count_residuals
from talweg.optimality.verdict import Status

KINDS = ("sandwich", "likelihood", "least_squares", "chi_square")
SQUARES = ("least_squares", "chi_square")
MOST_PARAMETERS = 5000


def covariance(
    problem: Problem, point: Point, status: Status, kind: str
) -> tuple[np.ndarray, list[str]]:
    """The covariance of the flat parameters, and notes on those whose rows are NaN."""
    if reason := _obstacle(problem, status, kind):
        return unknown(point.x.size), [f"Standard errors ({kind}) are not defined: {reason}."]
    problem = dataclasses.replace(problem, tally=Tally())
    with np.errstate(all="ignore"):
        _require_unchanged(problem, point, "standard errors")
        held = np.zeros(point.x.size, bool)
        if problem.lower is not None:
            held |= (point.x <= problem.lower) | (point.x >= problem.upper)
        if problem.l1 is not None:
            held |= (point.x == 0) & (problem.l1 > 0)
        smooth = dataclasses.replace(problem, l1=None, lower=None, upper=None)
        pressed = point._replace(gradient=np.where(held, 1.0, point.gradient))
        hessian = Dense(smooth.holding(held, point.x), pressed, kind in SQUARES)
        hessian.refine()

        # The inverse Hessian, over the directions that the cost determines, is root·rootᵀ.
        firm = hessian.values > _least_curvature(problem, kind)
        root = hessian.basis[:, firm] / np.sqrt(hessian.values[firm])
        loose = np.linalg.norm(hessian.vectors[:, ~firm], axis=1) > 1e-5
        if kind == "sandwich":
            matrix = _sandwich(problem, point, root)
        else:
            matrix = root @ root.T * _dispersion(problem, point, kind, root)
        matrix[held | loose] = matrix[:, held | loose] = np.nan

    notes = [
        f"No standard error for {problem.names(which)}: {reason}."
        for which, reason in (
            (held, "held at a bound, or at zero by l1"),
            (loose, "not determined by the cost"),
            (
                np.isnan(matrix.diagonal()) & ~held & ~loose,
                "there are no more observations than parameters",
            ),
        )
        if which.any()
    ]
    if kind in SQUARES and not problem.cost.is_least_squares:
        notes.append("The cost is not seen to be a sum of squares, so its full Hessian was used.")
    if kind == "likelihood" and not problem.cost.rows:
        notes.append("The cost is taken as the whole negative log-likelihood: a sum, not a mean.")
    return matrix, notes


def unknown(size: int) -> np.ndarray:
    return np.broadcast_to(np.nan, (size, size))


def inverse_hessian(problem: Problem, point: Point) -> np.ndarray:
    """Zero for parameters that equal bounds fix, and NaN for the rest if there is no inverse."""
    size, (lower, upper) = point.x.size, problem.box
    if size > MOST_PARAMETERS:
        raise ValueError(f"An inverse Hessian is limited to {MOST_PARAMETERS:,} parameters.")
    problem = dataclasses.replace(problem, tally=Tally())
    inverse, free = np.zeros((size, size)), np.ix_(lower < upper, lower < upper)
    with np.errstate(all="ignore"):
        _require_unchanged(problem, point, "the inverse Hessian")
        hessian = problem.cost.hessian(point.x)[free]
    try:
        inverse[free] = np.linalg.inv((hessian + hessian.T) / 2)
    except np.linalg.LinAlgError:
        inverse[free] = np.nan
    return inverse


def _require_unchanged(problem: Problem, point: Point, wanted: str) -> None:
    if not abs(problem.evaluate(point.x).value - point.value) <= 1e3 * rounding(problem, point):
        raise ValueError(
            f"The data or the cost has changed since the fit, so {wanted} would be wrong. "
            "Ask before changing it, or fit again."
        )


def _obstacle(problem: Problem, status: Status, kind: str) -> str | None:
    cost = problem.cost
    if status is not Status.CONVERGED:
        return f"the run ended as {status}, not at a minimum"
    if problem.start.size > MOST_PARAMETERS:
        return f"they are limited to {MOST_PARAMETERS:,} parameters"
    if problem.is_piecewise_linear:
        return "the cost is linear between its kinks, so it has no curvature"
    if kind == "sandwich" and not cost.rows:
        return 'they need rows in data=. Try kind="likelihood" or "least_squares"'
    if kind in ("likelihood", "chi_square") and cost.setting.averaged:
        return "the cost looks like a mean over rows. Write it with np.sum, or pass data="
    if kind == "least_squares" and not (cost.rows or cost.is_least_squares):
        return "the cost is not seen to be a sum of squares, and has no rows in data="
    return None


def _least_curvature(problem: Problem, kind: str) -> float:
    """Below this a scaled curvature is zero. One that is exactly zero at an exact minimum is not
    quite so at a point that only passed the check, except in the Gauss-Newton form."""
    noise = problem.precision
    exact = problem.is_quadratic or (kind in SQUARES and problem.cost.is_least_squares)
    return 100 * noise.resolution if exact else noise.curvature


def _sandwich(problem: Problem, point: Point, root: np.ndarray) -> np.ndarray:
    """H⁻¹·Σ sₘsₘᵀ·H⁻¹, where sₘ is row m's share of the gradient (White's HC0)."""
    rank = root.shape[1]
    if _observations(problem) <= rank:
        return unknown(len(root)).copy()
    meat, mean = np.zeros((rank, rank)), np.zeros(rank)
    for scores in problem.cost.weighted_scores(point.x, 1):
        shares = scores @ root * problem.cost.setting.scale
        meat += shares.T @ shares
        mean += shares.sum(axis=0)
    meat -= np.outer(mean, mean) / _observations(problem)  # under a penalty the mean is not zero
    return root @ meat @ root.T


def _observations(problem: Problem) -> int:
    data = problem.cost.setting.data
    if data is None:
        return 1
    return data.rows if data.weights is None else int(np.count_nonzero(data.weights))


def _dispersion(problem: Problem, point: Point, kind: str, root: np.ndarray) -> float:
    """The covariance as a multiple of the inverse Hessian of J."""
    cost = problem.cost
    if kind == "likelihood":
        return cost.setting.scale
    if kind == "chi_square":
        return 2 * cost.setting.scale
    marked = cost.formula.marked if isinstance(cost, TracedCost) and cost.is_least_squares else None
    residuals = count_residuals(marked) if marked else 1
    freedom = residuals * _observations(problem) - root.shape[1]
    if isinstance(cost, ResidualCost):
        freedom = len(cost.residuals(point.x)) - root.shape[1]
    squares = cost.changed(l2=None).value(point.x)
    return 2 * squares / freedom if freedom > 0 else np.nan
