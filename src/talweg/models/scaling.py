"""Centring and scaling, for networks: random starting weights suit only numbers near 1."""

from typing import Any, NamedTuple

import numpy as np

from talweg.models.predictors import chunks

_TAIL = 0.01  # of the rows at each end. A wider one cuts off rare values that can be predicted.


class Scaling(NamedTuple):
    """A row x becomes (x - centre) * factor."""

    centre: np.ndarray
    factor: np.ndarray

    def fold(self, weights: Any, bias: Any) -> tuple[Any, Any]:
        """The layer that does to raw rows what this one does to scaled rows."""
        weights = weights * self.factor[:, None]
        return weights, bias - self.centre @ weights


def moments(x: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's weighted mean, standard deviation and range. Rows of weight 0 take no part."""
    sparse = hasattr(x, "tocsr")
    row = 0 if sample_weight is None else int(np.argmax(sample_weight))
    origin = 0.0 if sparse else np.asarray(x[row], float)  # Near the mean, so squares keep digits.
    total, sums, squares = 0.0, 0.0, 0.0
    low, high = np.full(x.shape[1], np.inf), np.full(x.shape[1], -np.inf)
    for part in chunks(x):
        rows = x[part].astype(float) if sparse else np.asarray(x[part]) - origin
        weights = np.ones(rows.shape[0]) if sample_weight is None else sample_weight[part]
        if not weights.any():
            continue
        rows, weights = rows[weights > 0], weights[weights > 0]
        total += weights.sum()
        sums += weights @ rows
        squares += weights @ (rows.power(2) if sparse else rows**2)
        ends = rows.min(axis=0), rows.max(axis=0)
        least, most = (end.toarray().ravel() for end in ends) if sparse else ends
        low, high = np.minimum(low, least), np.maximum(high, most)
    mean = np.divide(sums, total)
    return origin + mean, np.sqrt(np.maximum(squares / total - mean**2, 0)), high - low


def winsorised(y: np.ndarray, sample_weight: Any) -> np.ndarray:
    """The targets with their extremes pulled in, unless nothing else varies."""
    counted = y if sample_weight is None else y[sample_weight > 0]
    low = np.quantile(counted, _TAIL, axis=0, method="higher")
    high = np.quantile(counted, 1 - _TAIL, axis=0, method="lower")
    return np.where(low < high, np.clip(y, low, high), y)


def scaling(x: Any, sample_weight: Any, complete: bool) -> Scaling:
    """A constant column is switched off if these rows are `complete`; later ones may vary."""
    centre, deviation, extent = moments(x, sample_weight)
    # By its deviation alone, a column that is rarely non-zero would drown the others.
    spread = np.maximum(deviation, extent / 4)
    unknown = np.inf if complete else np.maximum(np.abs(centre), 1)
    return Scaling(centre, 1 / np.where(extent > 0, spread, unknown))
