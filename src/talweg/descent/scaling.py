"""The frame of `learning_rate="auto"`: coordinates in which one rate suits every direction."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from talweg.descent.precision import precision
from talweg.descent.problem import Point, Problem
from talweg.descent.walker import Frame, Walker

MOST_MIXED = 256  # parameters; mixing them takes two products with a square matrix a step
_SAMPLE_WORK = 1 << 26  # rows × parameters² in measuring the metric
_OUTLYING = 100  # a curvature this many times the median is scaled down to it


def metric(problem: Problem, point: Point) -> np.ndarray:
    """|H| + F/(2·magnitude): about twice the Hessian H of a typical smooth loss.

    F is the sum of the rows' squared gradients. It has H's units once divided by the cost, and
    stands in where H says nothing: for an absolute error, or at a point of inflection.
    """
    cost, size = problem.cost, point.x.size
    sample = _sample(problem, max(_SAMPLE_WORK // size**2, 50 * size))
    while True:
        hessian = sample.curvature(point.x, np.eye(size))
        problem.tally.evaluations += 2 * sample.rows / cost.rows if cost.rows else 1
        hessian, spread = (
            np.where(np.isfinite(part), part, 0.0)
            for part in (hessian, _spread(sample, point, True))
        )
        scale = np.sqrt(np.abs(hessian.diagonal()) + spread.diagonal())
        penalty = 0 if cost.setting.l2 is None else cost.setting.l2
        if (
            sample is cost
            or not ((spread.diagonal() == 0) & (point.gradient != penalty * point.x)).any()
        ):
            break
        sample = cost  # the sample missed a rare category
    scale = np.where(scale > 0, scale, 1 / np.maximum(np.abs(point.x), 1))
    values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
    vectors = vectors * scale[:, None]
    matrix = (vectors * np.abs(values)) @ vectors.T + spread
    np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), scale * scale))
    return matrix


def _sample(problem: Problem, rows: int) -> Any:
    cost = problem.cost
    if cost.rows <= 2 * rows:
        return cost
    random = np.random.default_rng([problem.seed, 0, 3])
    return cost.subset(np.sort(random.choice(cost.rows, rows, replace=False)))


def _spread(cost: Any, point: Point, square: bool) -> np.ndarray:
    """F/(2·magnitude), as a matrix or only its diagonal."""
    data, total, done = cost.setting.data, 0.0, 0
    for scores in cost.scores(point.x) if data else [point.gradient[None]]:
        if data and data.weights is not None:
            scores = scores * np.sqrt(data.weights[done : done + len(scores), None])
        total = total + (scores.T @ scores if square else np.einsum("ij,ij->j", scores, scores))
        done += len(scores)
    factor = cost.setting.scale**2 * data.total_weight if data else 1.0
    return np.asarray(total * (factor / (2 * point.magnitude) if point.magnitude else 0.0))


def mixed_frame(
    problem: Problem, point: Point, matrix: np.ndarray, damping: float, batch: int
) -> Frame:
    """Coordinates in which `matrix` is the identity, as far as bounds and l1 allow.

    Each parameter is made orthogonal to the free ones before it; on raw columns that is centring
    and decorrelating them. A parameter that is held at a bound or at zero, or about to be, keeps
    an axis of its own, along which the projection and the proximal step are exact.
    """
    size, slope = point.x.size, problem.slope(point)
    scale = np.sqrt(matrix.diagonal())
    unit = matrix / scale / scale[:, None]
    unit = unit + (damping + 100 * precision(problem).value) * np.eye(size)
    while np.linalg.eigvalsh(unit)[0] < 10 * math.sqrt(size) * precision(problem).value:
        unit = unit + 100 * size * precision(problem).value * np.eye(size)
    frame, held = Frame.plain(problem), np.zeros(size, bool)
    if batch and np.linalg.eigvalsh(unit)[0] > 0.1:  # mixing would cost more than it gains
        variances = unit.diagonal()
    else:
        if (piece := problem.piece(point)) is not None:
            held = _held(unit, slope / scale, *((side - point.x) * scale for side in piece))
            frame = _split(problem, point, piece, held)
        order, free = np.argsort(held, kind="stable"), size - int(held.sum())
        root = np.linalg.cholesky(unit[np.ix_(order, order)])
        triangle = np.eye(size)
        triangle[:free] = (root[:, :free] / root.diagonal()[:free]).T
        variances, mix = np.empty(size), np.empty((size, size))
        variances[order] = np.append(root.diagonal()[:free] ** 2, (root[free:, free:] ** 2).sum(1))
        mix[np.ix_(order, order)] = np.linalg.solve(triangle, np.eye(size)) - np.eye(size)
        mix[held] = 0
        frame = frame._replace(mix=mix * scale / scale[:, None])
        slope = np.where(held, slope, slope + np.where(held, 0, slope) @ frame.mix)
    reach = 1 / (scale * np.sqrt(variances))
    # Adaptive rules take steps of unit size, so the gradient is scaled to that size and back.
    noise = point.magnitude / batch if batch else 0.0
    typical = math.sqrt(np.mean((slope * reach) ** 2) + noise) or 1.0
    return frame._replace(inward=reach / typical, outward=reach * typical)


def _held(unit: np.ndarray, slope: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The parameters that have no room for Newton's step on the others. Room is low ≤ 0 ≤ high."""
    held = low == high
    while not held.all():
        step = np.zeros(len(slope))
        step[~held] = -2 * np.linalg.solve(unit[np.ix_(~held, ~held)], slope[~held])
        crossing = (step < low) | (step > high)
        if not crossing.any():
            break
        held = held | crossing
    return held


def _split(problem: Problem, point: Point, piece: tuple[Any, Any], held: np.ndarray) -> Frame:
    """Leave bounds and l1 to the held parameters, and confine the rest to the smooth `piece`."""
    lower, upper = (-np.inf, np.inf) if problem.lower is None else (problem.lower, problem.upper)
    frame = Frame(
        lower=np.where(held, lower, -np.inf),
        upper=np.where(held, upper, np.inf),
        floor=np.where(held, -np.inf, piece[0]),
        ceiling=np.where(held, np.inf, piece[1]),
    )
    if problem.l1 is None:
        return frame
    side = np.sign(np.where(point.x == 0, -point.gradient, point.x))
    return frame._replace(l1=problem.l1 * held, pull=problem.l1 * side * ~held)


def left_piece(problem: Problem, before: np.ndarray, after: np.ndarray, frame: Frame) -> bool:
    """Whether a parameter has met or left a bound or zero, so that the frame no longer fits."""
    if frame.floor is None:
        return False
    edges = [frame.floor, frame.ceiling, frame.lower, frame.upper]
    if problem.l1 is not None:
        edges.append(np.where(problem.l1 > 0, 0, np.nan))
    touching = (after == frame.floor) | (after == frame.ceiling)
    return bool(touching.any() or any(((before == e) != (after == e)).any() for e in edges))


def near(problem: Problem, point: Point, frame: Frame, tolerance: float) -> bool:
    """Whether the check would pass if the curvature were half of the frame's metric."""
    slope = problem.slope(point)
    mixed = slope if frame.mix is None else slope + slope @ frame.mix
    step = mixed * frame.inward * frame.outward
    if mixed @ step <= tolerance * point.magnitude:
        return True
    step = step if frame.mix is None else step + frame.mix @ step
    return bool((np.abs(step) <= tolerance * problem.sizes(point.x)).all())


def diagonal_frame(walker: Walker, point: Point) -> Frame:
    """For many parameters: slow down the few whose curvature dwarfs the rest's."""
    problem, size = walker.problem, point.x.size
    if not problem.cost.rows or (walker.batch and walker.work < size):
        return walker.frame  # steps touch few parameters, and scaling them would touch all
    curvature = _spread(_sample(problem, max(_SAMPLE_WORK // 8 // size, 32)), point, False)
    if not (np.isfinite(curvature).all() and curvature.any()):
        return walker.frame
    ceiling = _OUTLYING * np.median(curvature[curvature > 0])
    if curvature.max() <= 10 * ceiling:
        return walker.frame
    reach = np.sqrt(ceiling / np.maximum(curvature, ceiling))
    return walker.frame._replace(inward=reach, outward=reach)
