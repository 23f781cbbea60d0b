"""Intervals from fits to observations, or clusters, that are drawn again with replacement."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from talweg.results.covariance import Undefined
from talweg.results.inference import Minimum
from talweg.results.sandwich import require_independent
from talweg.results.student import quantile

MOST_RESAMPLES = 1_000_000
_BLOCK = 1 << 22  # weights that are held at a time
_LOST = 0.02  # the share of resamples that may have no minimum


def intervals(
    minimum: Minimum,
    level: float,
    clusters: Any,
    resamples: int,
    seed: int,
    refits: Callable[[Minimum, np.ndarray], np.ndarray],
) -> tuple[np.ndarray, list[str]]:
    """Percentiles, taken further out by as much as Student's t and n − p make up for in a small
    sample (Hesterberg's expanded interval). `refits` gives NaN where it finds no minimum."""
    observations = minimum.observations
    minimum.require_interior()
    codes = None if clusters is None else observations.codes(clusters)
    information, rank, loose = None, minimum.point.x.size, np.array(False)
    with suppress(Undefined):  # as on kinks that have too few neighbours
        information = minimum.information
        rank, loose = information.rank, information.is_loose()
    freedom = observations.freedom(rank, codes)
    require_independent(observations, information)
    notes = observations.check_unmixed() if codes is None else []
    codes = np.cumsum(observations.live) - 1 if codes is None else codes
    units = int(codes.max()) + 1
    blocks = _draws(units, resamples, max(1, _BLOCK // len(codes)), seed)
    fits = np.concatenate([refits(minimum, each[:, codes] * observations.live) for each in blocks])
    kept = fits[np.isfinite(fits).all(axis=1)]
    lost = f"{resamples - len(kept):,} of {resamples:,} resamples have no minimum"
    if len(kept) < (1 - _LOST) * resamples:
        raise Undefined(lost)
    reach = math.sqrt(units / freedom) * quantile((1 + level) / 2, freedom)
    tail = math.erfc(reach / math.sqrt(2)) / 2
    ends = np.where(loose, np.nan, np.quantile(kept, [tail, 1 - tail], axis=0))
    if len(kept) < resamples:
        notes.append(f"{lost}, and are left out.")
    return ends, notes


def _draws(units: int, resamples: int, most: int, seed: int) -> Iterator[np.ndarray]:
    """How often each unit is drawn in each resample, for `most` resamples at a time."""
    random = np.random.default_rng(seed)
    for done in range(0, resamples, most):
        count = min(most, resamples - done)
        drawn = random.integers(units, size=(count, units)) + units * np.arange(count)[:, None]
        yield np.bincount(drawn.ravel(), minlength=count * units).reshape(count, units) * 1.0
