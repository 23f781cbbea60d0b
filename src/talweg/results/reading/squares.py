"""The residuals of a sum of squares: how many count, and how large they are."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from talweg.objective.residuals import ResidualCost
from talweg.results.reading.terms import NUDGE
from talweg.results.reading.written import Written

_ZERO, _BINS = 1100, 2200  # the bin of the exponent 0, and their count. Zero itself has the first.
GAP = 2.0**20  # between the squares that count and those that a large σ has masked
_CHANCE = 1e-8  # that noise alone leaves such a gap, or a square so far below the rest


class Squares(NamedTuple):
    """A cost that is Σ weight·(factor·r)², apart from constants and penalties."""

    residuals: int  # that are not masked
    total: float  # their share of the cost
    weight: float | None = None  # if all have the same
    is_scaled: bool = True  # whether any factor is neither 0 nor ±1, as 1/σ is
    inert: tuple[int, float] = 0, 0.0  # the count and the share of those that no parameter moves
    floor: float = 0.0  # of the `sizes` of those that count


def of_graph(written: Written) -> Squares | None:
    if not (written.sum.is_linear and written.terms and all(t.is_square for t in written.terms)):
        return None
    return _counted(_tables(written), written.cost.setting.scale)


def of_residuals(cost: ResidualCost, x: np.ndarray) -> Squares | None:
    """These may hold any factor."""
    residuals = cost.residuals(x)
    nudged, ones = residuals + NUDGE * (1 + x) @ cost.jacobian(x), np.ones(len(residuals))
    found = _counted([(np.array([ones, ones, residuals**2, nudged**2]), 1.0)], 1.0)
    return found and found._replace(is_scaled=True)


def sizes(table: np.ndarray) -> np.ndarray:
    """A square that is small by chance, or because it fixes a parameter, is not so elsewhere."""
    weight, _, value, nudged = table
    return weight * np.fmax(value, nudged)


def _tables(written: Written) -> Iterator[tuple[np.ndarray, np.ndarray | float]]:
    """The columns of `Sum.table` that no mask takes out, each with its row's weight."""
    data, done = written.cost.setting.data, 0
    for piece in written.in_pieces(written.sum.tables):
        table, own = np.moveaxis(piece, 1, 0).reshape(4, -1).astype(float, copy=False), None
        live = table[0] != 0
        if data and data.weights is not None:
            own = np.repeat(data.weights[done : (done := done + len(piece))], piece.shape[2])
            live &= own > 0
        yield table if live.all() else table[:, live], 1.0 if own is None else own[live]


def _counted(
    tables: Iterable[tuple[np.ndarray, np.ndarray | float]], scale: float
) -> Squares | None:
    """In one pass, by a histogram of the binary exponents of the sizes."""
    histogram, least, most, is_scaled = np.zeros((4, _BINS)), math.inf, -math.inf, False
    for table, own in tables:
        weight, factor, value, nudged = table
        least, most = weight.min(initial=least), weight.max(initial=most)
        is_scaled |= bool((abs(factor) != 1).any())
        size, share, stays = own * sizes(table), own * weight * value, value == nudged
        bins = np.where(size > 0, np.frexp(np.minimum(size, 1e308))[1] + _ZERO, 0)
        histogram[:2] += [np.bincount(bins, each, _BINS) for each in (None, share)]
        histogram[2:] += [np.bincount(bins[stays], each, _BINS) for each in (None, share[stays])]
    if least < 0:
        return None
    first = _first_unmasked(*histogram[:2])
    histogram[:, 1:first] = 0
    count, total, inert, inert_total = histogram.sum(axis=1).tolist()
    floor = 2.0 ** (first - _ZERO - 1) if first else 0.0
    common = float(most) if most == least else None
    return Squares(
        int(count), total * scale, common, is_scaled, (int(inert), inert_total * scale), floor
    )


def _first_unmasked(counts: np.ndarray, totals: np.ndarray) -> int:
    """A huge σ leaves squares that add nothing, and lie far below all others.

    Near zero, a square is below a share t of its mean with a chance of about √t. So noise leaves
    k squares under a gap of the factor g with the chance g^(−k/2). The tail of a peak, where both
    the model and the data fade, has gaps too, but above them are squares that are already too
    small for noise.
    """
    bins = np.flatnonzero(counts[1:]) + 1
    for k in np.flatnonzero(np.diff(bins) >= math.log2(GAP))[::-1]:
        low, high = int(bins[k]), int(bins[k + 1])
        masked, kept = counts[1:high].sum(), counts[high:].sum()
        mean = totals[high:].sum() / kept
        is_beyond_chance = masked / 2 * (high - low) > -math.log2(_CHANCE)
        is_edge = kept**2 * 2.0 ** (high - _ZERO) > _CHANCE * mean
        if is_beyond_chance and is_edge and GAP * totals[1:high].sum() < masked * mean:
            return high
    return 0
