"""The covariance of the gradient, from the spread of the observations' scores."""

from __future__ import annotations

from typing import Any

import numpy as np

from talweg.results.covariance import Undefined
from talweg.results.observations import Observations

_CHANCE = 1e-4  # that independent samples are taken for pieces of one


def meat(
    observations: Observations, directions: np.ndarray, clusters: np.ndarray | None = None
) -> np.ndarray:
    """Σ sₘsₘᵀ over the scores along `directions` (White's HC0), or over their sums in clusters.

    The scores are centred, since under a penalty their mean is not zero.
    """
    if unpaired := observations.unpaired:  # Which reading is right matters if the sums pull.
        _require_balance(next(unpaired.scores(directions)), unpaired)
    live, width = observations.live, directions.shape[1]
    products, total, done = np.zeros((width, width)), np.zeros(width), 0
    sums = np.zeros((0 if clusters is None else clusters.max() + 1, width))
    for scores in observations.scores(directions):
        _require_balance(scores, observations)
        total += scores.sum(axis=0)
        if clusters is None:
            products += scores.T @ scores
        else:
            np.add.at(sums, clusters[done : (done := done + len(scores))], scores)
    if clusters is None:
        return products - np.outer(total, total) / live.sum()
    sums -= np.outer(np.bincount(clusters, live), total / live.sum())
    return sums.T @ sums


def sparse_scores(observations: Observations, clusters: np.ndarray | None) -> Any:
    """A row for each observation, or for each cluster."""
    from scipy.sparse import csr_array

    if observations.unpaired or not observations.is_one_sample:
        raise Undefined("a sparse cost with several sums needs its rows in data=")
    scores = csr_array(observations.sparse_scores())
    if not np.isfinite(scores.data).all():
        raise Undefined("the slope of some observation is not finite")
    if clusters is None:
        return scores
    return csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters))))) @ scores


def _require_balance(scores: np.ndarray, observations: Observations) -> None:
    """Where the cost has several sums, each must have a slope of zero, up to chance.

    Otherwise they pull against each other, and so are pieces of the same observations in an order
    that the graph does not tell. A lone term may be an observation if the others outweigh it.
    """
    if (is_stray := observations.is_stray) is not None:
        main = scores[~is_stray & observations.live]
        centred = main - main.mean(axis=0)
        _require_outweighed(scores[is_stray], centred.T @ centred + _ridge(scores))
    if observations.is_one_sample:
        return
    from scipy.special import chdtri

    sizes = observations.sizes
    *samples, singles = np.split(scores, np.cumsum(sizes))
    counts = [max(part.sum(), 1) for part in np.split(observations.live, np.cumsum(sizes))]
    totals = np.array([part.sum(axis=0) for part in (*samples, singles)])
    parts = zip(samples, totals, counts, strict=False)
    spread = sum(part.T @ part - np.outer(total, total) / count for part, total, count in parts)
    spread = spread + _ridge(scores)
    _require_outweighed(singles, spread)
    pulls = totals - np.outer(np.divide(counts, sum(counts)), totals.sum(axis=0))  # of a penalty
    if _squared_lengths(pulls, spread).max() > chdtri(len(spread), _CHANCE / len(sizes)):
        raise Undefined("the cost has several sums, and it is unclear which terms belong together")


def _require_outweighed(singles: np.ndarray, spread: np.ndarray) -> None:
    if (_squared_lengths(singles, spread) > len(spread)).any():
        raise Undefined("a term outside the cost's sums belongs to none of the observations")


def _ridge(scores: np.ndarray) -> np.ndarray:
    return (1e-10 * np.sum(scores**2) or 1) * np.eye(scores.shape[1])


def _squared_lengths(slopes: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ji->i", slopes, np.linalg.solve(spread, slopes.T))
