"""The weighted Gram matrix of some columns, and solving with it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

CHUNK, LEAST_ROWS = 1 << 16, 512  # elements that stay in the cache, and rows that BLAS wants
_CONDITION = 1e7  # of the scaled matrix, up to which the solution keeps nine digits
_ORIGIN_ROWS = 64  # whose mean is the origin of the sums
_LOST = 1e-3  # of the squared mean from there: a smaller variance has lost three digits

Inverse = Callable[[np.ndarray], np.ndarray]


class End(NamedTuple):
    x: np.ndarray
    value: float
    gradient: np.ndarray
    iterations: int
    evidence: str


def moments_of(x: np.ndarray, y: np.ndarray, weight: Any) -> tuple[np.ndarray, np.ndarray]:
    """The means and the covariances of all columns. They are summed from near the means."""
    rows, size = x.shape
    first = slice(_ORIGIN_ROWS) if weight is None else np.flatnonzero(weight)[:_ORIGIN_ROWS]
    origin = np.append(x[first].mean(axis=0, dtype=float), y[first].mean(axis=0))
    length = min(rows, max(CHUNK // len(origin), LEAST_ROWS, 2 * size))
    # NumPy is several times faster on whole blocks that lie alike than on their short rows.
    room, origins = np.empty_like(x[:length], float), np.empty_like(x[:length], float)
    origins[:], products = origin[:size], np.zeros((len(origin) + 1,) * 2)
    others = np.ones((y.shape[1] + 1, length))  # the targets, and a column of ones
    for low in range(0, rows, length):
        chunk, count = slice(low, low + length), min(length, rows - low)
        block, part = np.subtract(x[chunk], origins[:count], out=room[:count]), others[:, :count]
        np.subtract(y[chunk].T, origin[size:, None], out=part[:-1])
        if weight is not None:
            part[-1] = np.sqrt(weight[chunk])
            part[:-1] *= part[-1]
            block *= part[-1, :, None]
        products[:size, :size] += block.T @ block
        products[size:, :size] += part @ block
        products[size:, size:] += part @ part.T
    products[:size, size:] = products[size:, :size].T
    moments = products / products[-1, -1]
    means = moments[-1, :-1]
    covariances = moments[:-1, :-1] - np.outer(means, means)
    # A variance that is lost in the subtraction is none.
    covariances[covariances.diagonal() < _LOST * means**2] = np.nan
    return origin + means, covariances


def inverse_of(matrix: np.ndarray) -> Inverse | None:
    """What solves for some columns, if the matrix is well conditioned."""
    from scipy.linalg import lapack

    units = np.sqrt(matrix.diagonal())[:, None]
    if not np.isfinite(length := abs(scaled := matrix / units / units.T).sum(axis=0).max()):
        return None
    factor, failed = lapack.dpotrf(scaled)
    if failed or lapack.dpocon(factor, length)[0] * _CONDITION < 1:
        return None
    return lambda columns: lapack.dpotrs(factor, columns / units)[0] / units
