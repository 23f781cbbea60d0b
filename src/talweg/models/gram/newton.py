"""Newton's method for a generalised linear model, softmax or Huber's loss, at a pass a step."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from talweg.models.gram.matrices import CHUNK, LEAST_ROWS, End, Inverse, inverse_of, moments_of
from talweg.models.gram.quadratic import least_squares
from talweg.models.linear import Linear
from talweg.models.losses import Derivative, probabilities

_STEPS = 20  # of Newton's method
_SAMPLE, _SAMPLE_EACH = 2000, 150  # rows for its Hessian: at the least, and for each column
_LEAST_STRIDE = 4  # of those rows, from which a fit to them alone costs less than it saves
# Changes of a score: in a step that ends the run, for which a Hessian serves, and that is too much.
# A change of c multiplies a row's curvature by a factor of about exp(c) at most.
_SETTLED, _STALE, _WILD = 1e-5, 2, 100
# After the first steps, one that is over this share of the last calls for the exact Hessian.
_FIRST_STEPS, _SLOW = 4, 1 / 3


def one_score(model: Linear, start: np.ndarray) -> End | None:
    assert model.loss.slope and model.loss.curvature
    return _from_a_sample(model, start, _OneScore(model.loss.slope, model.loss.curvature))


def huber(model: Linear) -> End | None:
    """From least squares, with the curvature of the rows within delta (Huber's own iteration)."""
    delta = model.loss.delta
    if not (first := least_squares(model)) or first.value <= 0:
        return None
    loss = _OneScore(
        lambda scores, y: np.clip(scores - y, -delta, delta),
        lambda scores, y: 1.0 * (abs(scores - y) < delta),
    )
    return _newton(model, first.x, loss, unit=min(delta, first.value**0.5))


def softmax(model: Linear, start: np.ndarray) -> End | None:
    """The steps keep the sum of all scores at zero. Without l2 the result holds the first there."""
    table = model.table(start) if model.l2 else np.insert(model.table(start), 0, 0, axis=1)
    end = _from_a_sample(model, (table - table.mean(axis=1, keepdims=True)).ravel(), _Softmax())
    if not end:
        return None
    x, gradient = model.table(end.x), model.table(end.gradient)
    if model.l2:  # Rounding lets the sum drift, and the cost counts that.
        return end._replace(x=(x - x.mean(axis=1, keepdims=True)).ravel())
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
        means, moments = moments_of(x, x[:, :0], curvatures)
        total = curvatures.sum() / shares.sum()
        inverse = inverse_of(total * moments + model.l2 * np.eye(len(means)))
        if not inverse or not (stride == 1 or moments.diagonal().all()):
            return None

        def solved(slopes: np.ndarray) -> np.ndarray:
            move = inverse(slopes[:-1] - means[:, None] * slopes[-1])
            return np.vstack([move, slopes[-1] / total - means @ move])

        return solved


class _Softmax:
    """The same for several classes. A row's Hessian is (diag p − p·pᵀ) ⊗ x·xᵀ."""

    def slope(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return probabilities(scores, 0) - (np.arange(len(scores))[:, None] == y)

    def values(self, model: Linear, scores: np.ndarray) -> np.ndarray:
        scores = scores - scores.max(axis=0)
        return np.log(np.exp(scores).sum(axis=0)) - scores[model.y, np.arange(len(model.y))]

    def inverse(self, model: Linear, scores: np.ndarray, stride: int) -> Inverse | None:
        x, shares = model.x[::stride], model.shares[::stride] / model.shares[::stride].sum()
        means, p = shares @ x, probabilities(scores[:, ::stride], 0)
        columns = np.vstack([(x - means).T, np.ones(len(x))]) * np.sqrt(shares)
        (classes, size), squares = (len(scores), len(columns)), np.sum(columns**2, axis=1)
        if stride > 1 and not (x[:1] != x).any(axis=0).all():
            return None
        matrix, length = np.zeros((classes, size, classes, size)), LEAST_ROWS
        for low in range(0, len(x), length):
            part = columns[:, low : low + length]
            block = (p[:, None, low : low + length] * part).reshape(classes * size, -1)
            matrix -= (block @ block.T).reshape(matrix.shape)
        own = np.arange(classes)
        matrix[own, :, own] -= matrix.sum(axis=2)  # since the probabilities add up to one
        matrix[own, :-1, own, :-1] += model.l2 * np.eye(size - 1)
        # No step shifts all scores alike, so any curvature will do along that.
        matrix += np.diag(squares / classes**2)[:, None]
        if not (inverse := inverse_of(matrix.reshape(classes * size, -1))):
            return None

        def solved(slopes: np.ndarray) -> np.ndarray:
            centred = slopes - np.append(means, 0)[:, None] * slopes[-1]
            move = inverse(centred.T.reshape(-1, 1)).reshape(classes, size).T
            return np.vstack([move[:-1], move[-1] - means @ move[:-1]])

        return solved


def _from_a_sample(model: Linear, start: np.ndarray, loss: _OneScore | _Softmax) -> End | None:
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
) -> End | None:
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
    for iteration in range(1, _STEPS + 1):
        is_slow = change > _SLOW * before and iteration > _FIRST_STEPS
        if not inverse or drift > _STALE or is_slow:
            drift = 0.0
            inverse = None if is_slow or stride == 1 else loss.inverse(model, scores, stride)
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
            return End(table.ravel(), value, slopes.ravel(), iteration, evidence)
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
    length, changes, slopes = max(2 * CHUNK // len(move), LEAST_ROWS), [], model.l2 * to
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
    if not (curvature := np.vdot(step, change)) > 0:
        return inverse

    def solved(slopes: np.ndarray) -> np.ndarray:
        along = np.vdot(step, slopes) / curvature
        move = inverse(slopes - along * change)
        return move + (along - np.vdot(change, move) / curvature) * step

    return solved
