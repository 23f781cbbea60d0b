"""Linear least squares in one pass over the rows, from their Gram matrix, where that is safe."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from talweg.methods.history import History
from talweg.numerics.problem import Point, Problem, shrink
from talweg.objective import Parameters
from talweg.optimality import verdict
from talweg.results.result import Result

MOST_COLUMNS = 4000
_CHUNK, _LEAST_ROWS = 1 << 15, 512  # elements that stay in the cache, and rows that BLAS wants
_CONDITION = 1e7  # of the scaled matrix, up to which the solution keeps nine digits
_CANCELLATION = 100  # of the target's variance in the cost, beyond which that is summed anew
_ROUNDS = 30  # of guessing the signs under l1


class Solved(Result):
    """A result whose problem is only built if its errors or its pictures are asked for."""

    _build: Callable[[], Problem | None] | None

    @cached_property
    def _problem(self) -> Problem | None:  # type: ignore[override]
        return self._build() if self._build else None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_build": None}


def solve(
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray | None,
    penalties: tuple[float, float],
    start: dict[str, Any],
    problem: Callable[[Any], Problem | None],
) -> Result | None:
    """The minimum of the mean of ½·(x·W + b − y)² with the penalties l1 and l2 on W.

    None where the columns are too nearly dependent for the normal equations.
    """
    from scipy.linalg import lapack

    (l1, l2), size, y = penalties, x.shape[1], y.reshape(len(y), -1)
    with np.errstate(all="ignore"):
        means, moments = _moments(x, y, weight)
        matrix, pulls = moments[:size, :size] + l2 * np.eye(size), moments[:size, size:]
        units = np.sqrt(matrix.diagonal())[:, None]
        scaled = matrix / units / units.T
    if not (np.isfinite(scaled).all() and np.isfinite(moments).all()):
        return None
    factor, failed = lapack.dpotrf(scaled)
    if failed or lapack.dpocon(factor, abs(scaled).sum(axis=0).max())[0] * _CONDITION < 1:
        return None
    weights = lapack.dpotrs(factor, pulls / units)[0] / units
    for column, pull in zip(weights.T, pulls.T, strict=True) if l1 else ():
        if not _shrunk(matrix, pull, l1, column):
            return None
    bias, slopes = means[size:] - means[:size] @ weights, matrix @ weights - pulls
    penalty, variance = l1 * abs(weights).sum(), np.trace(moments[size:, size:])
    value = (variance + np.vdot(weights, slopes - pulls)) / 2
    if _CANCELLATION * value < variance:
        squares = np.average(np.sum((x @ weights + bias - y) ** 2, axis=1), weights=weight)
        value = (squares + l2 * np.vdot(weights, weights)) / 2
    slopes = np.where(weights, slopes + l1 * np.sign(weights), shrink(slopes, np.array(l1)))
    end, gradient, value = np.append(weights, bias), np.append(slopes, 0 * bias), value + penalty
    history = History.of((1, float(value), end, 1.0, float(np.linalg.norm(gradient))))
    found = verdict.minimum("the cost is strictly convex, and this solves its normal equations")
    parameters, point = Parameters(start), Point(end, float(value), gradient, float(value))
    result = Solved(parameters, None, point, found, history, [])
    result._build, result.evaluations = lambda: problem(parameters.unflatten(end.copy())), 1
    del result._problem
    return result


def _moments(x: np.ndarray, y: np.ndarray, weight: Any) -> tuple[np.ndarray, np.ndarray]:
    """The means and the covariances of all columns. They are summed from near the means."""
    rows, size = x.shape
    first = slice(64) if weight is None else np.flatnonzero(weight)[:64]
    origin = np.append(x[first].mean(axis=0, dtype=float), y[first].mean(axis=0))
    length = min(rows, max(_CHUNK // len(origin), _LEAST_ROWS, 2 * size))
    room, products = np.empty((length, len(origin) + 1)), 0.0
    for part in (slice(low, low + length) for low in range(0, rows, length)):
        block = room[: len(y[part])]
        np.subtract(x[part], origin[:size], out=block[:, :size])
        block[:, size:-1], block[:, -1] = y[part] - origin[size:], 1
        if weight is not None:
            block *= np.sqrt(weight[part, None])
        products += block.T @ block
    moments = np.asarray(products) / np.asarray(products)[-1, -1]
    means = moments[-1, :-1]
    covariances = moments[:-1, :-1] - np.outer(means, means)
    # A variance that is lost in the subtraction is none.
    covariances[covariances.diagonal() < 1e-3 * means**2] = np.nan
    return origin + means, covariances


def _shrunk(matrix: np.ndarray, pull: np.ndarray, l1: float, w: np.ndarray) -> bool:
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
