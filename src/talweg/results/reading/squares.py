"""The residuals of a sum of squares: how many count, and how large they are."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from talweg import graph
from talweg.graph import Shape
from talweg.objective.residuals import ResidualCost
from talweg.results.reading.normal_form import proportional
from talweg.results.reading.terms import Table, Term, nudged
from talweg.results.reading.written import Written

_ZERO, _BINS = 1022, 2048  # float64's exponent field for sizes just below 1, and its range
_CHUNK = 1 << 15  # squares at a time, which stay in the processor's cache
_LARGEST_FORM = 4096  # residuals in a quadratic form whose rank is computed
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
    """Of residuals that are not traced, and so may hold any factor."""
    residuals = cost.residuals(x)
    others, ones = residuals + (nudged(x) - x) @ cost.jacobian(x), np.ones(len(residuals))
    found = _counted([(Table(ones, ones, residuals**2, others**2), 1.0)], 1.0)
    return found and found._replace(is_scaled=True)


def of_form(written: Written) -> Squares | None:
    """`r @ A @ r` with a fixed positive definite A is a sum of as many squares as r has."""
    if written.has_rows or not written.sum.is_linear or len(written.terms) != 1:
        return None
    (term,) = written.terms
    base = written.sum.quadratic_base(term.node)
    if base is None or term.size > 1 or base.size > min(_LARGEST_FORM, written.stored**0.5):
        return None
    if not proportional(graph.walk([term.node]), [base]).issuperset(term.node.inputs):
        return None
    share = written.sum.weights[term] * term.node
    axes = graph.leaf("axes", (*base.shape, base.size))
    (slope,) = graph.gradient(graph.sum_(share), [base])
    nodes = [share, *graph.batch([slope], {base: axes}, base.size)]
    total, matrix = next(written.pieces(nodes, given={axes: np.eye(base.size).reshape(axes.shape)}))
    matrix = matrix.reshape(base.size, base.size)
    try:
        shares = np.linalg.cholesky(matrix).diagonal() ** 2 / matrix.diagonal()
    except np.linalg.LinAlgError:
        return None
    return Squares(base.size, total.item()) if GAP * shares.min() > 1 else None


def sizes(table: Table) -> np.ndarray:
    """A square that is small by chance, or because it fixes a parameter, is not so elsewhere."""
    return table.weight * np.fmax(table.value, table.nudged)


def flat_tables(written: Written, terms: Sequence[Term]) -> Iterator[tuple[Table, int]]:
    """Those of the `terms` side by side, for so many rows at a time."""
    nodes = [node for term in terms for node in written.sum.table(term)]
    for values in written.pieces(nodes):
        rows, columns = len(values[0]), []
        for k in range(len(Table._fields)):
            pairs = zip(terms, values[k :: len(Table._fields)], strict=True)
            parts = [_spread(value, term.shape) for term, value in pairs]
            columns.append((np.hstack(parts) if len(parts) > 1 else parts[0]).reshape(-1))
        yield Table(*(column.astype(float, copy=False) for column in columns)), rows


def _spread(values: np.ndarray, shape: Shape) -> np.ndarray:
    """Each row's values, broadcast to `shape` and flattened."""
    rows, *own = values.shape
    aligned = values.reshape(rows, *[1] * (len(shape) - len(own)), *own)
    return np.broadcast_to(aligned, (rows, *shape)).reshape(rows, -1)


def _tables(written: Written) -> Iterator[tuple[Table, np.ndarray | float]]:
    """The squares that no mask takes out, some at a time, each with its row's weight."""
    data, done = written.cost.setting.data, 0
    for whole, rows in flat_tables(written, written.terms):
        weights, count = None, len(whole.value)
        if data and data.weights is not None:
            weights = np.repeat(data.weights[done : done + rows], count // rows)
            done += rows
        for chunk in (np.s_[start : start + _CHUNK] for start in range(0, count, _CHUNK)):
            live = whole.weight[chunk] != 0
            if weights is not None:
                live &= weights[chunk] > 0
            kept = np.s_[:] if live.all() else live
            own = 1.0 if weights is None else weights[chunk][kept]
            yield Table(*(column[chunk][kept] for column in whole)), own


def _counted(tables: Iterable[tuple[Table, np.ndarray | float]], scale: float) -> Squares | None:
    """In one pass, by a histogram of the binary exponents of the sizes."""
    histogram, least, most, is_scaled = np.zeros((4, _BINS)), math.inf, -math.inf, False
    for table, own in tables:
        least, most = table.weight.min(initial=least), table.weight.max(initial=most)
        if least < 0:
            return None
        is_scaled = is_scaled or bool((abs(table.factor) != 1).any())
        table = table._replace(weight=own * table.weight)
        bins = sizes(table).view(np.int64) >> 52 & _BINS - 1
        share, stays = table.weight * table.value, table.value == table.nudged
        histogram[:2] += [np.bincount(bins, each, _BINS) for each in (None, share)]
        if stays.any():
            histogram[2:] += [np.bincount(bins[stays], x, _BINS) for x in (None, share[stays])]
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
