"""The preconditioners of `learning_rate="auto"`, under which one rate suits every direction."""

from __future__ import annotations

import math

import numpy as np

from talweg.data.sampling import positions
from talweg.methods.first_order.halving import Metric, Move
from talweg.methods.first_order.updater import Preconditioner, Updater
from talweg.numerics import work
from talweg.numerics.problem import Point, Problem, finite
from talweg.numerics.tolerances import rounding
from talweg.objective import Cost
from talweg.objective.extent import Box

_OUTLYING = 100  # a curvature this many times the median is scaled down to it


def metric(problem: Problem, point: Point) -> np.ndarray:
    """|H| + F/(2·magnitude): about twice the Hessian H of a typical smooth loss.

    F is the sum of the rows' squared gradients. It has H's units once divided by the cost, and
    stands in where H says nothing: for an absolute error, or at a point of inflection.
    """
    l2 = problem.cost.setting.l2
    is_felt = point.gradient != (0 if l2 is None else l2 * point.x)  # by some row
    for sample in problem.sample(work.metric_rows(problem, square=True)), problem:
        hessian, spread = sample.hessian(point.x), finite(_spread(sample.cost, point, square=True))
        problem.tally.passes += sample.share if problem.cost.rows else 0  # for the scores
        if sample is problem or spread.diagonal()[is_felt].all():  # or it missed a rare category
            break
    scale = np.sqrt(np.abs(hessian.diagonal()) + spread.diagonal())
    # A parameter has saturated if neither its own size nor Newton's step changes the cost.
    # Scaling it up would let rounding errors throw it about.
    size, noise = np.maximum(np.abs(point.x), 1), math.sqrt(rounding(problem, point))
    matters = (scale * size > noise) | (np.abs(point.gradient) > scale * noise)
    scale = np.where(matters & (scale > 0), scale, math.sqrt(point.magnitude or 1.0) / size)
    values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
    vectors = vectors * scale[:, None]
    matrix = (vectors * np.abs(values)) @ vectors.T + spread
    np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), scale * scale))
    return matrix


def _spread(cost: Cost, point: Point, square: bool) -> np.ndarray:
    """F/(2·magnitude), as a matrix or only its diagonal."""
    data, total = cost.setting.data, 0.0
    for scores in cost.weighted_scores(point.x, 0.5) if data else [point.gradient[None]]:
        total = total + (scores.T @ scores if square else np.einsum("ij,ij->j", scores, scores))
    factor = cost.setting.scale**2 * data.total_weight if data else 1.0
    return np.asarray(total * (factor / (2 * point.magnitude) if point.magnitude else 0.0))


def mixing(problem: Problem, point: Point, metric: Metric, batch: int) -> Preconditioner:
    """Coordinates in which `metric` is the identity, as far as bounds and l1 allow.

    Each parameter is made orthogonal to the free ones before it; on raw columns that is centring
    and decorrelating them. A parameter that is held at a bound or at zero, or about to be, keeps
    an axis of its own, along which the projection and the proximal step are exact.
    """
    matrix, damping = metric.matrix, metric.damping
    assert matrix is not None
    size, slope, piece = point.x.size, problem.slope(point), problem.piece(point)
    scale = np.sqrt(matrix.diagonal())
    unit = matrix / scale / scale[:, None]
    unit = unit + (damping + 100 * problem.precision.value) * np.eye(size)
    while np.linalg.eigvalsh(unit)[0] < 10 * math.sqrt(size) * problem.precision.value:
        unit = unit + 100 * size * problem.precision.value * np.eye(size)
    noise = point.magnitude / batch if batch else 0.0  # the variance of a batch's scaled gradient
    around, held = Preconditioner.plain(problem), np.zeros(size, bool)
    if batch and np.linalg.eigvalsh(unit)[0] > 0.1:  # mixing would cost more than it gains
        variances = unit.diagonal()
    else:
        if piece is not None:
            held = _held(unit, slope / scale, noise, *((side - point.x) * scale for side in piece))
            around = _split(problem, point, piece, held)
        order, free = np.argsort(held, kind="stable"), size - int(held.sum())
        root = np.linalg.cholesky(unit[np.ix_(order, order)])
        triangle = np.eye(size)
        triangle[:free] = (root[:, :free] / root.diagonal()[:free]).T
        variances, mix = np.empty(size), np.empty((size, size))
        variances[order] = np.append(root.diagonal()[:free] ** 2, (root[free:, free:] ** 2).sum(1))
        mix[np.ix_(order, order)] = np.linalg.solve(triangle, np.eye(size)) - np.eye(size)
        mix[held] = 0
        around = around._replace(mix=mix * scale / scale[:, None])
        slope = np.where(held, slope, slope + np.where(held, 0, slope) @ around.mix)
    # Along a redundant direction slope and curvature are rounding errors, and nothing may move.
    error = 1e3 * problem.precision.value
    redundant = (variances < 10 * error) & (np.abs(slope) / scale < error * point.magnitude**0.5)
    # Nor may the noise of batches lift a parameter off a bound, or zero, that it presses against.
    pinned = piece is not None and piece[0] == piece[1]
    reach = np.where(redundant | pinned, 0, 1 / (scale * np.sqrt(variances)))
    # Adaptive rules take steps of unit size, so the gradient is scaled to that size and back.
    typical = math.sqrt(np.mean((slope * reach) ** 2) + noise) or 1.0
    return around._replace(inward=reach / typical, outward=reach * typical)


def _held(
    unit: np.ndarray, slope: np.ndarray, noise: float, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The parameters whose room, low ≤ 0 ≤ high, is too little to move freely with the others.

    A free one needs room for twice Newton's step, and on both sides for a share of any step as
    long. Without that margin a run jams against a bound (Bertsekas 1982).
    """
    held = (low == 0) | (high == 0)
    free, inverse = np.ix_(~held, ~held), np.zeros_like(unit)
    inverse[free] = np.linalg.inv(unit[free])
    while not held.all():
        step = -2 * inverse @ slope
        margin = 0.05 * np.sqrt(np.abs((noise - step @ slope) * inverse.diagonal()))
        need = np.maximum(np.minimum(step, -margin) / low, np.maximum(step, margin) / high)
        worst = np.argmax(np.where(held, -np.inf, need))
        if not need[worst] > 1:
            break
        held[worst] = True  # one at a time, since holding one leaves the others less to do
        inverse = inverse - np.outer(inverse[worst], inverse[worst] / inverse[worst, worst])
    return held


def _split(problem: Problem, point: Point, piece: Box, held: np.ndarray) -> Preconditioner:
    """Leave bounds and l1 to the held parameters, and confine the rest to the smooth `piece`."""
    lower, upper = problem.box
    around = Preconditioner(
        lower=np.where(held, lower, -np.inf),
        upper=np.where(held, upper, np.inf),
        floor=np.where(held, -np.inf, piece[0]),
        ceiling=np.where(held, np.inf, piece[1]),
    )
    if problem.l1 is None:
        return around
    return around._replace(l1=problem.l1 * held, pull=problem.l1 * np.sign(point.x) * ~held)


def left_piece(problem: Problem, move: Move, around: Preconditioner) -> bool:
    """Whether a bound or the l1 term has caught or freed a parameter, so `around` is outdated."""
    before, after = move.before, move.after
    if around.floor is not None and ((after.x == around.floor) | (after.x == around.ceiling)).any():
        return True
    old, new = problem.piece(before), problem.piece(after)
    return old is not None and new is not None and not np.array_equal(old, new)


def diagonal(updater: Updater, point: Point) -> Preconditioner:
    """For many parameters: slow down the few whose curvature dwarfs the rest's."""
    problem, around = updater.problem, updater.preconditioner
    if not problem.cost.rows or (updater.batch and updater.work < point.x.size):
        return around  # steps touch few parameters, and scaling them would touch all
    # Only the largest curvatures matter, so this sample seeks out no rare categories.
    cost, count = problem.cost, work.metric_rows(problem, square=False)
    if cost.rows > 2 * count:
        cost = cost.subset(positions(cost.rows, count, problem.seed))
    curvature = _spread(cost, point, square=False)
    if not (np.isfinite(curvature).all() and curvature.any()):
        return around
    ceiling = _OUTLYING * np.median(curvature[curvature > 0])
    if curvature.max() <= 10 * ceiling:
        return around
    reach = np.sqrt(ceiling / np.maximum(curvature, ceiling))
    return around._replace(inward=reach, outward=reach)
