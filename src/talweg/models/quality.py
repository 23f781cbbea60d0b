"""Weighted measures of how well a model predicts some rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from talweg.models.dataset import Sample
from talweg.models.model import Model
from talweg.models.predictors import PROBABILISTIC, chunks, log_probabilities

_MOST_RANKED = 4_000_000  # Scores kept for the AUC. More rows are sampled, to bound the memory.


def quality(model: Model, sample: Sample) -> dict[str, Any]:
    with np.errstate(all="ignore"):
        return (_classification if model.classes else _regression)(model, sample)


def _scored(model: Model, sample: Sample) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Scores, targets and weights, some rows at a time."""
    for part in chunks(sample.x, 16 + len(model.classes)):
        y = sample.y[part]
        weight = np.ones(len(y)) if sample.weight is None else sample.weight[part]
        yield model.predictor.scores(sample.x[part]), y, weight


def _regression(model: Model, sample: Sample) -> dict[str, Any]:
    sums, origin = np.zeros(5), float(sample.y[0])
    for scores, y, weight in _scored(model, sample):
        error, y = model.predictions(scores) - y, y - origin
        sums += [(weight * each).sum() for each in (1, error**2, np.abs(error), y, y**2)]
    squared, absolute, mean, mean_square = (sums[1:] / sums[0]).tolist()
    variance = mean_square - mean**2
    r2 = 1 - squared / variance if variance > 0 else np.nan
    return {"r2": r2, "rmse": squared**0.5, "mae": absolute}


def _classification(model: Model, sample: Sample) -> dict[str, Any]:
    count, probabilistic = len(model.classes), model.loss in PROBABILISTIC
    totals, hits, log_loss, ranked = np.zeros(count), np.zeros(count), 0.0, []
    share, random = _MOST_RANKED / (len(sample.y) * (count - 1)), np.random.default_rng(0)
    for scores, y, weight in _scored(model, sample):
        totals += np.bincount(y, weight, count)
        hits += np.bincount(y, weight * (model.predictions(scores) == y), count)
        if probabilistic and count == 2:  # The logistic loss, without the slow logaddexp.
            log_loss += weight @ (np.log1p(np.exp(-abs(scores))) + scores.clip(0) - y * scores)
        elif probabilistic:
            scores = log_probabilities(scores)
            log_loss -= weight @ scores[np.arange(len(y)), y]
        kept = slice(None) if share >= 1 else random.random(len(y)) < share
        ranked.append((scores[kept], y[kept], weight[kept]))
    scores, y, weight = map(np.concatenate, zip(*ranked, strict=True))
    rankings = [(scores, 1)] if count == 2 else [(scores[:, at], at) for at in np.unique(y)]
    total = totals.sum()
    return {
        "accuracy": float(hits.sum() / total),
        "majority_share": float(totals.max() / total),
        "auc": float(np.mean([_auc(each, y == at, weight) for each, at in rankings])),
        **({"log_loss": float(log_loss / total)} if probabilistic else {}),
        "recall": dict(zip(map(str, model.classes), (hits / totals).tolist(), strict=True)),
    }


def _auc(scores: np.ndarray, positive: np.ndarray, weight: np.ndarray) -> float:
    """The chance that a positive row scores above a negative one, with half for a tie."""
    sides = np.flatnonzero(positive), np.flatnonzero(~positive)
    (high, high_weight), (low, low_weight) = (_sorted(scores[at], weight[at]) for at in sides)
    cumulative = np.concatenate([[0], np.cumsum(low_weight)])
    below = low.searchsorted(high)
    beaten = cumulative[below]
    tied = np.flatnonzero(np.append(low, np.nan)[below] == high)
    beaten[tied] = (beaten[tied] + cumulative[low.searchsorted(high[tied], "right")]) / 2
    return high_weight @ beaten / (high_weight.sum() * cumulative[-1])


def _sorted(scores: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if (weight == weight[:1]).all():  # Sorting the scores alone is several times quicker.
        return np.sort(scores), weight
    order = scores.argsort()
    return scores[order], weight[order]
