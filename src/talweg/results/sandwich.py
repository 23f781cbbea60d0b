"""The sandwich covariance, from the spread of the observations' scores."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from talweg.results.covariance import Covariance, DenseCovariance, Inverse, Undefined
from talweg.results.information import Information
from talweg.results.observations import Observations
from talweg.results.reading.factors import Shares
from talweg.results.sparse import Scores, SparseCovariance, SparseInverse

# Observations, in all and for each parameter, at which the sandwich's errors are a tenth short.
_FEW, _FEW_EACH = 20, 5
_CHANCE = 1e-4  # that independent samples are taken for pieces of one
_SILENT = 1e-13  # of the scores' largest variance: a smaller one is rounding
_ROUNDED_SHARE = 1e-3  # of a curvature, which rounding may leave to the rows beside a faint penalty
_NOT_FINITE = "the slope of some observation is not finite"


def sandwich(
    observations: Observations, known: Information | SparseInverse, clusters: np.ndarray | None
) -> Covariance:
    """H⁻¹·meat·H⁻¹. With clusters it has the usual factor for small samples, CR1. Without, only
    its intervals have one: that of MacKinnon and White's HC1, with Student's t."""
    count, freedom = int(observations.live.sum()), observations.freedom(known.rank, clusters)
    fitted = count - freedom if clusters is None else known.rank
    notes = []
    if are_few(observations, fitted):
        few = f"{count:,} observations for {fitted:,} parameters"
        notes.append(f"With {few}, the sandwich's errors tend to be too small.")
    if clusters is None:
        correction, widening = 1.0, math.sqrt(count / freedom)
        notes += observations.check_unmixed() + observations.notes
    else:
        correction, widening = (freedom + 1) / freedom * (count - 1) / (count - fitted), 1.0
    found: Covariance
    if isinstance(known, SparseInverse):
        scores = _sparse_scores(observations, clusters)
        found = SparseCovariance(information=known, scores=scores, correction=correction)
    else:
        axes, variances = _factored(observations, known.root, clusters)
        found = DenseCovariance(information=known, axes=axes, variances=correction * variances)
    return replace(found, notes=notes, freedom=freedom, widening=widening)


def are_few(observations: Observations, parameters: int) -> bool:
    return bool(observations.live.sum() < max(_FEW, _FEW_EACH * parameters))


def shares(observations: Observations, known: Information) -> Shares | None:
    """None if the scores cannot show what multiple of a log-likelihood the cost is."""
    if not known.rank:
        return None
    try:
        require_independent(observations, known)
        lengths = [np.sum(scores**2, axis=1) for scores in observations.scores(known.root)]
    except Undefined:
        return None
    live, setting = observations.live, observations.cost.setting
    each = np.concatenate(lengths)[live] / setting.scale / known.rank
    if observations.has_rows and setting.data and setting.data.weights is not None:
        each /= setting.data.weights[live]
    freedom = len(each) - known.rank
    return Shares(each, freedom) if freedom > 0 and each.sum() > 0 else None


def _factored(
    observations: Observations, root: np.ndarray, clusters: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The axes and the variances of H⁻¹·meat·H⁻¹, where H⁻¹ = root·rootᵀ.

    Along an axis where the scores have no spread, too few observations show it, and the variance is
    NaN. But where all the curvature is a penalty's, as along a shift of a softmax's scores, no
    other rows could move the minimum. That variance is truly zero, unless it is the whole of a
    parameter's, which no row has then met.
    """
    spread = meat(observations, root, clusters)
    if not np.isfinite(spread).all():
        raise Undefined(_NOT_FINITE)
    variances, vectors = np.linalg.eigh(spread)
    axes, is_silent = root @ vectors, variances < _SILENT * variances.max(initial=0)
    if is_silent.any():
        is_met = axes**2 @ ~is_silent > _SILENT * np.sum(axes**2, axis=1)
        silent = axes[:, is_silent]
        shares, turn = np.linalg.eigh(observations.penalty_curvature(silent * is_met[:, None]))
        axes[:, is_silent] = silent @ turn
        variances[is_silent] = np.where(shares > 1 - _ROUNDED_SHARE, 0, np.nan)
    return axes, np.maximum(variances, 0)


def require_independent(observations: Observations, information: Inverse | None) -> None:
    """Where the graph leaves it open whether the sums are separate samples, the scores tell."""
    is_open = observations.unpaired or not observations.is_one_sample
    if isinstance(information, Information) and (is_open or observations.is_stray is not None):
        meat(observations, information.root)
    elif is_open:
        raise Undefined("the cost has several sums, so it needs its rows in data=")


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
        total += np.ones(len(scores)) @ scores
        if clusters is None:
            products += scores.T @ scores
        else:
            np.add.at(sums, clusters[done : done + len(scores)], scores)
            done += len(scores)
    if clusters is None:
        return products - np.outer(total, total) / live.sum()
    sums -= np.outer(np.bincount(clusters, live), total / live.sum())
    return sums.T @ sums


def _sparse_scores(observations: Observations, clusters: np.ndarray | None) -> Scores:
    from scipy.sparse import csr_array

    require_independent(observations, None)
    scores, counts = csr_array(observations.sparse_scores()), observations.live * 1.0
    if not np.isfinite(scores.data).all():
        raise Undefined(_NOT_FINITE)
    mean = counts @ scores / counts.sum()
    if clusters is not None:
        members = csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
        scores, counts = members @ scores, members @ counts
    return Scores(scores, counts, mean)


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
        raise Undefined(
            "the cost has several sums, and it is unclear which terms belong together. Add up one "
            "array with an element for each observation"
        )


def _require_outweighed(singles: np.ndarray, spread: np.ndarray) -> None:
    if (_squared_lengths(singles, spread) > len(spread)).any():
        raise Undefined("a term outside the cost's sums belongs to none of the observations")


def _ridge(scores: np.ndarray) -> np.ndarray:
    """Far above rounding and far below any real spread, so that a singular one can be inverted."""
    return (1e-10 * np.sum(scores**2) or 1) * np.eye(scores.shape[1])


def _squared_lengths(slopes: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ji->i", slopes, np.linalg.solve(spread, slopes.T))
