"""Least squares in one pass, by the normal equations."""

from __future__ import annotations

import numpy as np

from talweg.models.gram.matrices import End, inverse_of, moments_of
from talweg.models.linear import Linear
from talweg.numerics.problem import shrink

_CANCELLATION = 100  # of the target's variance in the cost, beyond which that is summed anew
_ROUNDS = 30  # of guessing the signs under l1


def least_squares(model: Linear) -> End | None:
    x, weight, l1, l2, size = model.x, model.weight, model.l1, model.l2, model.x.shape[1]
    y = (model.y if model.offset is None else model.y - model.offset).reshape(len(x), -1)
    means, moments = moments_of(x, y, weight)
    matrix, pulls = moments[:size, :size] + l2 * np.eye(size), moments[:size, size:]
    if not (np.isfinite(moments).all() and (inverse := inverse_of(matrix))):
        return None
    weights = inverse(pulls)
    for column, pull in zip(weights.T, pulls.T, strict=True) if l1 else ():
        if not _lasso(matrix, pull, l1, column):
            return None
    bias, slopes = means[size:] - means[:size] @ weights, matrix @ weights - pulls
    penalty, variance = l1 * abs(weights).sum(), np.trace(moments[size:, size:])
    value = (variance + np.vdot(weights, slopes - pulls)) / 2
    if _CANCELLATION * value < variance:
        squares = np.average(np.sum((x @ weights + bias - y) ** 2, axis=1), weights=weight)
        value = (squares + l2 * np.vdot(weights, weights)) / 2
    slopes = np.where(weights, slopes + l1 * np.sign(weights), shrink(slopes, np.array(l1)))
    end, gradient = np.append(weights, bias), np.append(slopes, 0 * bias)
    return End(end, float(value + penalty), gradient, 1, "this solves its normal equations")


def _lasso(matrix: np.ndarray, pull: np.ndarray, l1: float, w: np.ndarray) -> bool:
    """Move `w` to the minimum under l1 by the primal-dual active set method, if that ends."""
    signs = np.full(len(w), np.nan)
    for _ in range(_ROUNDS):
        guess = np.sign(shrink(matrix.diagonal() * w + pull - matrix @ w, np.array(l1)))
        if np.array_equal(guess, signs):
            return True
        signs, on = guess, guess != 0
        w[:] = 0
        w[on] = np.linalg.solve(matrix[on][:, on], (pull - l1 * signs)[on])
    return False
