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
_MOST_JOINT = 128  # parameters of all classes, beyond which L-BFGS is done sooner
_CHUNK, _LEAST_ROWS = 1 << 16, 512  # elements that stay in the cache, and rows that BLAS wants
_CONDITION = 1e7  # of the scaled matrix, up to which the solution keeps nine digits
_CANCELLATION = 100  # of the target's variance in the cost, beyond which that is summed anew
_ROUNDS = 30  # of guessing the signs under l1
_STEPS = 20  # of Newton's method
_SAMPLE, _SAMPLE_EACH = 2000, 150  # rows for its Hessian: at the least, and for each column
_LEAST_STRIDE = 4  # of those rows, from which a fit to them alone costs less than it saves
# Changes of a score: in a step that ends the run, for which a Hessian serves, and that is too much.
# A change of c multiplies a row's curvature by a factor of about exp(c) at most.
_SETTLED, _STALE, _WILD = 1e-5, 2, 100

Inverse = Callable[[np.ndarray], np.ndarray]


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
    elif model.loss.name == "softmax":
        found = (
            None if model.l1 or parameters.size > _MOST_JOINT else _softmax(model, parameters.start)
        )
    elif model.y.ndim == 1 and not model.l1 and parameters.size <= FEW:
        if model.loss.name == "huber":
            found = _huber(model)
        elif model.loss.slope and model.loss.curvature:
            loss = _OneScore(model.loss.slope, model.loss.curvature)
            found = _from_a_sample(model, parameters.start, loss)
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
    loss = _OneScore(
        lambda scores, y: np.clip(scores - y, -delta, delta),
        lambda scores, y: 1.0 * (abs(scores - y) < delta),
    )
    return _newton(model, first.x, loss, unit=min(delta, first.value**0.5))


def _softmax(model: Linear, start: np.ndarray) -> _End | None:
    """The steps keep the sum of all scores at zero. Without l2 the result holds the first there."""
    held, table = int(not model.l2), model.table(start)
    table = np.insert(table, [0] * held, 0, axis=1)
    end = _from_a_sample(model, (table - table.mean(axis=1, keepdims=True)).ravel(), _Softmax())
    if not (end and held):
        return end
    x, gradient = model.table(end.x), model.table(end.gradient)
    return end._replace(x=(x - x[:, :1])[:, 1:].ravel(), gradient=gradient[:, 1:].ravel())


class _OneScore(NamedTuple):
    """A loss as Newton's method sees it. Scores have a row for each of a model's outputs."""

    slope: Derivative
    curvature: Derivative

    def values(self, model: Linear, scores: np.ndarray) -> np.ndarray:
        return model.loss.function(scores[0], model.y)

    def inverse(self, model: Linear, scores: np.ndarray, stride: int) -> Inverse | None:
        """Of the Hessian from every `stride`-th row, for a table like the model's."""
        x, y, shares = model.x[::stride], model.y[::stride], model.shares[::stride]
        if not (curvatures := self.curvature(scores[0, ::stride], y) * shares).any():
            return None
        means, moments = _moments(x, x[:, :0], curvatures)
        total = curvatures.sum() / shares.sum()
        inverse = _inverse(total * moments + model.l2 * np.eye(len(means)))
        if not inverse or not (stride == 1 or moments.diagonal().all()):
            return None

        def solved(slopes: np.ndarray) -> np.ndarray:
            move = inverse(slopes[:-1] - means[:, None] * slopes[-1])
            return np.vstack([move, slopes[-1] / total - means @ move])

        return solved


class _Softmax:
    """The same for several classes. A row's Hessian is (diag p − p·pᵀ) ⊗ x·xᵀ."""

    def slope(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _chances(scores) - (np.arange(len(scores))[:, None] == y)

    def values(self, model: Linear, scores: np.ndarray) -> np.ndarray:
        scores = scores - scores.max(axis=0)
        return np.log(np.exp(scores).sum(axis=0)) - scores[model.y, np.arange(len(model.y))]

    def inverse(self, model: Linear, scores: np.ndarray, stride: int) -> Inverse | None:
        x, shares = model.x[::stride], model.shares[::stride] / model.shares[::stride].sum()
        means, chances = shares @ x, _chances(scores[:, ::stride])
        columns = np.vstack([(x - means).T, np.ones(len(x))]) * np.sqrt(shares)
        (classes, size), squares = (len(scores), len(columns)), np.sum(columns**2, axis=1)
        if stride > 1 and not (x[:1] != x).any(axis=0).all():
            return None
        matrix, length = np.zeros((classes, size, classes, size)), _LEAST_ROWS
        for low in range(0, len(x), length):
            part = columns[:, low : low + length]
            block = (chances[:, None, low : low + length] * part).reshape(classes * size, -1)
            matrix -= (block @ block.T).reshape(matrix.shape)
        own = np.arange(classes)
        matrix[own, :, own] -= matrix.sum(axis=2)  # since the chances add up to one
        matrix[own, :-1, own, :-1] += model.l2 * np.eye(size - 1)
        # No step shifts all scores alike, so any curvature will do along that.
        matrix += np.diag(squares / classes**2)[:, None]
        if not (inverse := _inverse(matrix.reshape(classes * size, -1))):
            return None

        def solved(slopes: np.ndarray) -> np.ndarray:
            centred = slopes - np.append(means, 0)[:, None] * slopes[-1]
            move = inverse(centred.T.reshape(-1, 1)).reshape(classes, size).T
            return np.vstack([move[:-1], move[-1] - means @ move[:-1]])

        return solved


def _chances(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)


def _from_a_sample(model: Linear, start: np.ndarray, loss: _OneScore | _Softmax) -> _End | None:
    """The first steps are taken on the rows that the Hessian comes from, if those are few."""
    if (stride := _stride(model.x)) >= _LEAST_STRIDE:
        arrays = {name: getattr(model, name) for name in ("x", "y", "weight", "offset")}
        few = {name: each[::stride].copy() for name, each in arrays.items() if each is not None}
        if first := _newton(replace(model, **few), start, loss):
            start = first.x
    return _newton(model, start, loss)


def _stride(x: np.ndarray) -> int:
    return max(1, len(x) // max(_SAMPLE, _SAMPLE_EACH * x.shape[1]))


def _newton(
    model: Linear, start: np.ndarray, loss: _OneScore | _Softmax, unit: float = 1.0, stride: int = 0
) -> _End | None:
    """Whole steps, until one changes no row's score. Where there is no minimum, some always do.

    For as long as the steps shrink quickly, the Hessian comes from evenly spaced rows, and BFGS
    keeps it up to date. Changes of a score are measured in `unit`.
    """
    if model.x.dtype != np.float64:  # a product would convert all of it anew
        return None
    table, inverse = model.table(start), None
    scores = np.zeros((table.shape[1], len(model.y))) + (
        0 if model.offset is None else model.offset
    )
    _, slopes = _sweep(model, loss, scores, table, table)
    stride, change, before, drift = stride or _stride(model.x), np.inf, np.inf, 0.0
    for iteration in range(1, _STEPS):
        is_slow = before / 3 < change and iteration > 4
        if not inverse or drift > _STALE or is_slow:
            drift, inverse = (
                0.0,
                None if is_slow or stride == 1 else loss.inverse(model, scores, stride),
            )
            if not inverse:
                stride, inverse = 1, loss.inverse(model, scores, 1)
            if not inverse:
                break
        move, last, earlier, before = -inverse(slopes), table, slopes, change
        table = last + move
        greatest, slopes = _sweep(model, loss, scores, move, table)
        if (change := greatest / unit) <= _SETTLED:
            penalty = model.l2 / 2 * np.vdot(table[:-1], table[:-1])
            value = float(model.shares @ loss.values(model, scores) + penalty)
            evidence = f"the last Newton step changed no score by more than {greatest:.1g}"
            return _End(table.ravel(), value, slopes.ravel(), iteration, evidence)
        if stride > 1 and not (change < _WILD and np.vdot(move, slopes + earlier) < 0):
            # Uphill: the sample has misled. With several classes, all rows would cost too much.
            return _newton(model, last, loss, unit, stride=1) if len(scores) == 1 else None
        if not change < _WILD:
            break
        drift, inverse = drift + change, _updated(inverse, move, slopes - earlier)
    return None


def _sweep(
    model: Linear, loss: _OneScore | _Softmax, scores: np.ndarray, move: np.ndarray, to: np.ndarray
) -> tuple[float, np.ndarray]:
    """Add a `move` to the `scores`, reading each row once. Gives the greatest change of a score,
    and the gradient at the table that it leads `to`."""
    length, changes, slopes = max(2 * _CHUNK // len(move), _LEAST_ROWS), [], model.l2 * to
    slopes[-1] = 0
    for part in (slice(low, low + length) for low in range(0, len(model.y), length)):
        moved = move[:-1].T @ model.x[part].T + move[-1:].T
        scores[:, part] += moved
        pulls = model.shares[part] * loss.slope(scores[:, part], model.y[part])
        slopes[:-1] += (pulls @ model.x[part]).T
        slopes[-1] += pulls.sum(axis=1)
        changes.append(abs(moved).max())
    return np.max(changes), slopes


def _updated(inverse: Inverse, step: np.ndarray, change: np.ndarray) -> Inverse:
    """By BFGS, for a step that brought this change of the gradient."""
    if not (bend := np.vdot(step, change)) > 0:
        return inverse

    def solved(slopes: np.ndarray) -> np.ndarray:
        along = np.vdot(step, slopes) / bend
        move = inverse(slopes - along * change)
        return move + (along - np.vdot(change, move) / bend) * step

    return solved


def _inverse(matrix: np.ndarray) -> Inverse | None:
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
    # NumPy is several times faster on whole blocks that lie alike than on their short rows.
    room, origins = np.empty_like(x[:length], float), np.empty_like(x[:length], float)
    origins[:], products = origin[:size], np.zeros((len(origin) + 1,) * 2)
    others = np.vstack([y.T - origin[size:, None], np.ones(rows)])
    others = others if weight is None else others * np.sqrt(weight)
    for low in range(0, rows, length):
        part, count = others[:, low : low + length], min(length, rows - low)
        block = np.subtract(x[low : low + length], origins[:count], out=room[:count])
        if weight is not None:
            block *= part[-1, :, None]
        products[:size, :size] += block.T @ block
        products[size:, :size] += part @ block
    products[size:, size:], products[:size, size:] = others @ others.T, products[size:, :size].T
    moments = products / products[-1, -1]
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
