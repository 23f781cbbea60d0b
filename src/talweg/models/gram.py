"""Linear models of few columns, solved from the Gram matrix of their rows where that is safe.

Least squares takes one pass. A generalised linear model, or Huber's, takes one for each step of
Newton's method. Nothing is traced, which on a thousand rows would outlast the fit.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from talweg.driver.refits import REFITS
from talweg.methods.history import History
from talweg.models.linear import Linear
from talweg.models.losses import Derivative
from talweg.numerics.problem import Point, Problem, shrink
from talweg.numerics.work import FEW
from talweg.objective import Parameters
from talweg.optimality import verdict
from talweg.results.result import Result

_MOST_COLUMNS = 4000
_CHUNK, _LEAST_ROWS = 1 << 15, 512  # elements that stay in the cache, and rows that BLAS wants
_CONDITION = 1e7  # of the scaled matrix, up to which the solution keeps nine digits
_CANCELLATION = 100  # of the target's variance in the cost, beyond which that is summed anew
_ROUNDS = 30  # of guessing the signs under l1
_STEPS = 20  # of Newton's method
_SAMPLE, _SAMPLE_EACH = 2000, 150  # rows for its Hessian: at the least, and for each column
_LEAST_STRIDE = 4  # of those rows, from which a fit to them alone costs less than it saves
# Changes of a score in a step: that ends the run, that leaves the Hessian as it was, and too much.
_SETTLED, _STALE, _WILD = 1e-5, 0.01, 100


class Solved(Result):
    """A result whose problem is only built if its errors or its pictures are asked for."""

    _build: Callable[[], Problem | None] | None

    @cached_property
    def _problem(self) -> Problem | None:  # type: ignore[override]
        return self._build() if self._build else None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_build": None}


class _End(NamedTuple):
    x: np.ndarray
    value: float
    gradient: np.ndarray
    iterations: int
    evidence: str


@np.errstate(all="ignore")
def solve(
    model: Linear, start: dict[str, Any], problem: Callable[[Any], Problem | None]
) -> Result | None:
    """None for a model that needs the general solver, as where its columns are nearly dependent
    or it has no minimum. `problem` builds the problem from a start."""
    parameters, found = Parameters(start), None
    if not isinstance(model.x, np.ndarray) or model.x.shape[1] > min(len(model.x), _MOST_COLUMNS):
        return None
    if model.loss.name == "squared":
        found = _least_squares(model)
    elif model.y.ndim == 1 and not model.l1 and parameters.size <= FEW:
        if model.loss.name == "huber":
            found = _huber(model)
        elif model.loss.slope and model.loss.curvature:
            found = _from_a_sample(model, parameters.start, model.loss.slope, model.loss.curvature)
    if not found:
        return None
    x, value, gradient, iterations, evidence = found
    history = History.of((iterations, value, x, 1.0, float(np.linalg.norm(gradient))))
    ending = verdict.minimum(f"the cost is convex, strictly so here, and {evidence}")
    point = Point(x, value, gradient, abs(value))
    result = Solved(parameters, None, point, ending, history, [], REFITS)
    result._build, result.evaluations = lambda: problem(parameters.unflatten(x.copy())), iterations
    del result._problem
    return result


def _least_squares(model: Linear) -> _End | None:
    x, weight, l1, l2, size = model.x, model.weight, model.l1, model.l2, model.x.shape[1]
    y = (model.y if model.offset is None else model.y - model.offset).reshape(len(x), -1)
    means, moments = _moments(x, y, weight)
    matrix, pulls = moments[:size, :size] + l2 * np.eye(size), moments[:size, size:]
    if not (np.isfinite(moments).all() and (inverse := _inverse(matrix))):
        return None
    weights = inverse(pulls)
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
    end, gradient = np.append(weights, bias), np.append(slopes, 0 * bias)
    return _End(end, float(value + penalty), gradient, 1, "this solves its normal equations")


def _huber(model: Linear) -> _End | None:
    """From least squares, with the curvature of the rows within delta (Huber's own iteration)."""
    delta = model.loss.delta
    if not (first := _least_squares(model)) or first.value <= 0:
        return None
    return _newton(
        model,
        first.x,
        lambda scores, y: np.clip(scores - y, -delta, delta),
        lambda scores, y: 1.0 * (abs(scores - y) < delta),
        unit=min(delta, first.value**0.5),
    )


def _from_a_sample(
    model: Linear, start: np.ndarray, slope: Derivative, curvature: Derivative
) -> _End | None:
    """The first steps are taken on the rows that the Hessian comes from, if those are few."""
    if (stride := _stride(model.x)) >= _LEAST_STRIDE:
        arrays = {name: getattr(model, name) for name in ("x", "y", "weight", "offset")}
        few = {name: each[::stride].copy() for name, each in arrays.items() if each is not None}
        if first := _newton(replace(model, **few), start, slope, curvature):
            start = first.x
    return _newton(model, start, slope, curvature)


def _stride(x: np.ndarray) -> int:
    return max(1, len(x) // max(_SAMPLE, _SAMPLE_EACH * x.shape[1]))


def _newton(
    model: Linear, start: np.ndarray, slope: Derivative, curvature: Derivative, unit: float = 1.0
) -> _End | None:
    """Whole steps, until one changes no row's score. Where there is no minimum, some always do.

    The Hessian comes from evenly spaced rows for as long as the steps shrink quickly.
    Changes of a score are measured in `unit`.
    """
    x, y, shares, l2, loss = model.x, model.y, model.shares, model.l2, model.loss
    if x.dtype != np.float64:  # a product would convert all of it anew
        return None
    weights, bias, size = start[:-1].copy(), start[-1], x.shape[1]
    scores = x @ weights + bias + (0 if model.offset is None else model.offset)
    stride, change, before = _stride(x), np.inf, np.inf
    for iteration in range(_STEPS):
        pulls = shares * slope(scores, y)
        slopes, tilt = pulls @ x + l2 * weights, pulls.sum()
        if change <= _SETTLED:
            value = shares @ loss.function(scores, y) + l2 / 2 * weights @ weights
            evidence = f"the last Newton step changed no score by more than {change * unit:.1g}"
            ends = np.append(weights, bias), float(value), np.append(slopes, tilt)
            return _End(*ends, iteration, evidence)
        is_slow = before / 3 < change and iteration > 3
        while change > _STALE or is_slow:
            stride = 1 if is_slow else stride
            curvatures = curvature(scores[::stride], y[::stride]) * shares[::stride]
            if not curvatures.any():
                return None
            means, moments = _moments(x[::stride], x[::stride, :0], curvatures)
            total = curvatures.sum() / shares[::stride].sum()
            inverse = _inverse(total * moments + l2 * np.eye(size))
            if inverse and (stride == 1 or moments.diagonal().all()):
                break
            if stride == 1:
                return None
            is_slow = True
        assert inverse
        move = inverse((tilt * means - slopes)[:, None])[:, 0]
        shift = -tilt / total - means @ move
        moved = x @ move + shift
        weights, bias, scores = weights + move, bias + shift, scores + moved
        before, change = change, max(moved.max(), -moved.min()) / unit
        if not change < _WILD:
            break
    return None


def _inverse(matrix: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
    """What solves for some columns, if the matrix is well conditioned."""
    from scipy.linalg import lapack

    units = np.sqrt(matrix.diagonal())[:, None]
    if not np.isfinite(length := abs(scaled := matrix / units / units.T).sum(axis=0).max()):
        return None
    factor, failed = lapack.dpotrf(scaled)
    if failed or lapack.dpocon(factor, length)[0] * _CONDITION < 1:
        return None
    return lambda columns: lapack.dpotrs(factor, columns / units)[0] / units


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
