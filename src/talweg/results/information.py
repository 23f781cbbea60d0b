"""The inverse of the Hessian at a minimum, over the moves that the problem allows and feels."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from talweg.numerics.curvature import stand_in_scale
from talweg.numerics.dense import Dense
from talweg.numerics.problem import Point, Problem, Tally
from talweg.numerics.tolerances import rounding
from talweg.optimality.active import Active, active_constraints
from talweg.results.covariance import DenseCovariance, Undefined

MOST_PARAMETERS = 5000  # of a dense inverse
_FAINT = 1e-5  # of a gradient's length: more of it along the level directions leaves no error
_TOUCH = 1e-6  # of the move that changes the cost by its size: how near a kink is at the minimum
_WINDOW = 1.5  # Hall and Sheather's bandwidth, in deviations of the gradient, is about this · ⁶√n
_STRIDE = 0.5  # standard errors, over which a smooth sum's curvature changes by the order of 1/n
_ROUGH = 0.2  # the relative change from which intervals fall clearly short
_RESCALINGS = 12
_DEPENDENT = 1e-9  # the sine of an angle between constraints, below which it is rounding
_ON_CONSTRAINTS = 1e3  # by which the multipliers add to the error of a curvature
_ROWS, _ROWS_EACH = 50_000, 1000  # that suffice for the secants: in all, and for each parameter
_MOST_SECANTS = 300


class Information(NamedTuple):
    """H⁻¹ = root·rootᵀ. The cost is level along the columns of `level` / `scale`."""

    root: np.ndarray
    level: np.ndarray  # orthonormal
    scale: np.ndarray  # which takes the parameters' units out, and is infinite for held ones

    @classmethod
    def of(cls, values: np.ndarray, vectors: np.ndarray, scale: np.ndarray, least: float) -> Self:
        """From eigenpairs of the scaled matrix. Values up to `least` count as zero."""
        firm = values > least
        root = vectors[:, firm] / scale[:, None] / np.sqrt(values[firm])
        return cls(root, vectors[:, ~firm], scale)

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    def is_loose(self, gradients: np.ndarray | None = None) -> np.ndarray:
        if gradients is None:
            return np.linalg.norm(self.level, axis=1) > _FAINT
        scaled = gradients / self.scale
        return np.linalg.norm(scaled @ self.level, axis=1) > _FAINT * np.linalg.norm(scaled, axis=1)


def held_at(problem: Problem, x: np.ndarray) -> np.ndarray:
    """The parameters that are on a bound, or at zero under l1."""
    lower, upper = problem.box
    held = (x <= lower) | (x >= upper)
    return held if problem.l1 is None else held | (x == 0) & (problem.l1 > 0)


def tangents_of(active: Active | None, scale: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the scaled moves that keep to the constraints and the bounds."""
    axes = np.eye(len(scale))[:, np.isfinite(scale)]
    if not active:
        return axes
    normals = active.jacobian / scale @ axes
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    _, sizes, vectors = np.linalg.svd(normals / np.where(lengths > 0, lengths, 1))
    tangents = axes @ vectors[np.count_nonzero(sizes > _DEPENDENT) :].T
    return tangents * (np.linalg.norm(tangents, axis=1, keepdims=True) > _DEPENDENT)


def by_hessian(problem: Problem, point: Point, gauss_newton: bool) -> Information:
    held = held_at(problem, point.x)
    smooth = dataclasses.replace(problem, l1=None, lower=None, upper=None)
    pressed = point._replace(gradient=np.where(held, 1.0, point.gradient))
    hessian = Dense(smooth.holding(held, point.x), pressed, gauss_newton)
    scale, noise = np.where(held, np.inf, hessian.scale), problem.precision
    if active := active_constraints(problem, point):
        # The constraints' curvature is in proportion to the residuals, so Gauss-Newton drops it.
        is_gauss_newton = gauss_newton and problem.cost.is_least_squares
        matrix = hessian.matrix + (0 if is_gauss_newton else active.curvature)
        tangents = tangents_of(active, scale)
        values, turn = np.linalg.eigh(tangents.T @ (matrix / scale / scale[:, None]) @ tangents)
        return Information.of(values, tangents @ turn, scale, _ON_CONSTRAINTS * noise.curvature)
    hessian.refine()
    # A curvature that is zero at an exact minimum is not quite so at a point that only passed the
    # check, except in the Gauss-Newton form.
    is_exact = problem.is_quadratic or (gauss_newton and problem.cost.is_least_squares)
    least = 100 * noise.resolution if is_exact else noise.curvature
    return Information.of(hessian.values, hessian.vectors, scale, least)


def is_on_kinks(problem: Problem, point: Point) -> bool:
    """Whether the gradient jumps at the minimum, so that the Hessian is not its rate of change."""
    if problem.is_smooth or not problem.is_exact or problem.is_piecewise_linear:
        return problem.is_piecewise_linear
    x, scale = point.x, stand_in_scale(problem, point)
    mixture = np.sin(np.arange(1.0, x.size + 1)) * ~held_at(problem, x)
    touch = _TOUCH * (problem.precision.value / 2.2e-16) ** 0.4
    step = touch * math.sqrt(point.magnitude or 1) * mixture / scale
    expected = problem.curvature(x, step[:, None])[:, 0]
    missed = _response(problem, x, step) - expected
    noise = 1e3 * problem.precision.gradient * math.sqrt(point.magnitude)
    return bool(np.linalg.norm(missed / scale) > np.linalg.norm(expected / scale) + noise)


def is_rough(problem: Problem, point: Point, covariance: DenseCovariance) -> bool:
    """Whether the Hessian fails to predict the gradient over a move that other data would make.

    If kinks are rounded over less than that, the few observations in them have all the curvature.
    """
    x, (lower, upper) = point.x, problem.box
    move = np.sqrt(np.nan_to_num(covariance.variances))
    step = covariance.axes @ move
    room = np.minimum(x - lower, upper - x)[step != 0] / np.abs(step[step != 0])
    stride = _STRIDE * room.min(initial=1)
    expected = problem.curvature(x, step[:, None])[:, 0]
    missed = _response(problem, x, stride * step) / stride - expected
    return bool(np.linalg.norm(missed @ covariance.axes) > _ROUGH * np.linalg.norm(move))


def by_secants(
    problem: Problem, point: Point, spread: Callable[[np.ndarray], np.ndarray], count: int
) -> Information:
    """The curvature of a sum of `count` kinked terms, over a window that spans many kinks.

    `spread(directions)` is the covariance of the slopes along those. Each window is so wide that
    the slope changes by a fixed number of its standard deviations. For a quantile of one sample
    this is the usual sparsity estimate: Siddiqui's difference quotient.
    """
    x, held = point.x, held_at(problem, point.x)
    if np.count_nonzero(~held) > _MOST_SECANTS:
        raise Undefined(f"on kinks they are limited to {_MOST_SECANTS} parameters")
    axes, scale = np.eye(x.size)[:, ~held], np.full(x.size, np.inf)
    meat, active = spread(axes), active_constraints(problem, point)
    scale[~held] = units = np.where(meat.diagonal() > 0, np.sqrt(meat.diagonal()), 1)
    tangents = tangents_of(active, scale)
    moves = tangents[~held] / units[:, None]
    values, turn = np.linalg.eigh(moves.T @ meat @ moves)
    whitened = Information.of(values, tangents @ turn, scale, 100 * problem.precision.curvature)
    basis = whitened.root
    sample = problem.sample(max(_ROWS, _ROWS_EACH * x.size))
    share = sample.share / problem.share
    aim, columns = _WINDOW * (share * count) ** (1 / 6) / math.sqrt(share), []
    width = aim * (point.magnitude or 1) / count
    for k, direction in enumerate(basis.T):
        short, long = 0.0, math.inf
        for _ in range(_RESCALINGS):
            response = _response(sample, x, width * direction) @ basis
            if abs((ratio := response[k] / aim) - 1) < 0.1:
                break
            short, long = (width, long) if ratio < 1 else (short, width)
            guess = width / np.clip(ratio, 0.1, 10)
            width = guess if short < guess < long else math.sqrt(short * long) or width / 10
        else:
            raise Undefined("too few observations lie near the kinks of the cost")
        columns.append(response / width)
    secants = np.reshape(columns, (len(columns), len(columns)))
    secants += basis.T @ active.curvature @ basis if active else 0
    curvatures, turn = np.linalg.eigh((secants + secants.T) / 2)
    if not (curvatures > 0).all():
        raise Undefined("too few observations lie near the kinks of the cost")
    return whitened._replace(root=basis @ turn / np.sqrt(curvatures))


def _response(problem: Problem, x: np.ndarray, step: np.ndarray) -> np.ndarray:
    try:
        return (problem.evaluate(x + step).gradient - problem.evaluate(x - step).gradient) / 2
    except Exception:  # The cost may refuse points to which the fit never went.
        return np.full(x.size, np.nan)


def inverse_hessian(problem: Problem, point: Point) -> np.ndarray:
    """Zero for parameters that equal bounds fix, and NaN for the rest if there is no inverse.

    Under active constraints it is Z(ZᵀHZ)⁻¹Zᵀ, for the Lagrangian's H and the moves Z that keep to
    them.
    """
    size, (lower, upper) = point.x.size, problem.box
    if size > MOST_PARAMETERS:
        raise ValueError(f"An inverse Hessian is limited to {MOST_PARAMETERS:,} parameters.")
    problem = dataclasses.replace(problem, tally=Tally())
    inverse, free = np.zeros((size, size)), np.ix_(lower < upper, lower < upper)
    with np.errstate(all="ignore"):
        require_unchanged(problem, point, "the inverse Hessian")
        hessian = problem.cost.hessian(point.x)
        hessian = (hessian + hessian.T) / 2
        try:
            if not (active := active_constraints(problem, point)):
                inverse[free] = np.linalg.inv(hessian[free])
                return inverse
            moves = tangents_of(active, np.where(lower < upper, 1, np.inf))
            return moves @ np.linalg.solve(moves.T @ (hessian + active.curvature) @ moves, moves.T)
        except np.linalg.LinAlgError:
            inverse[free] = np.nan
            return inverse


def require_unchanged(problem: Problem, point: Point, wanted: str) -> None:
    if not abs(problem.evaluate(point.x).value - point.value) <= 1e3 * rounding(problem, point):
        raise ValueError(
            f"The data or the cost has changed since the fit, so {wanted} would be wrong. "
            "Ask before changing it, or fit again."
        )
