"""Samples of the rows. Each follows from the data and a seed alone, and covers the rows evenly."""

import numpy as np

from talweg.backends.threads import each
from talweg.data.table import Data

_ENOUGH = 50  # rows of a sample in which a column should be other than zero
_PIECE = 1 << 13  # rows looked through at a time


def positions(rows: int, count: int, seed: int = 0) -> np.ndarray:
    """One row from each of `count` equal stretches, in order; or all, if there are no more."""
    if rows <= count:
        return np.arange(rows)
    offsets = np.random.default_rng(seed).random(count)
    return ((np.arange(count) + offsets) * (rows / count)).astype(int)


def counted_rows(data: Data) -> np.ndarray | None:
    """Those that have weight, or None if there are no weights."""
    return None if data.weights is None else np.flatnonzero(data.weights)


def spread_rows(data: Data, count: int) -> np.ndarray:
    """At most `count` rows, evenly spaced from the first to the last of those that count."""
    total = data.rows if (rows := counted_rows(data)) is None else len(rows)
    count = min(count, total)
    places = np.arange(count) * (total - 1) // max(count - 1, 1)
    return places if rows is None else rows[places]


def even_chances(data: Data, count: int, threads: int) -> np.ndarray:
    """Each row's chance to be among about `count`. It is higher for rows of a rare category."""
    rows, pilot = data.rows, data.take(positions(data.rows, count))
    boosts = []
    for table in pilot.tables:
        if isinstance(table, np.ndarray):
            seen = np.count_nonzero(table.reshape(pilot.rows, -1), axis=0)
            boosts.append(np.where(seen < _ENOUGH / 2, _ENOUGH / np.maximum(seen, 0.1), 0))
        else:
            boosts.append(np.zeros(1))
    if not any(boost.any() for boost in boosts):
        return np.broadcast_to(min(count / rows, 1), rows)
    chances, start = np.full(rows, count / rows), 0
    for length, found, factors in data.map(_rare_rows, boosts, threads if data.is_local else 1):
        chances[start + found] *= factors
        start += length
    return np.minimum(chances, 1, out=chances)


def _rare_rows(
    data: Data, boosts: list[np.ndarray], threads: int
) -> tuple[int, np.ndarray, np.ndarray]:
    """The number of rows, those that are not zero in a boosted column, and their total boosts."""

    def search(start: int) -> tuple[np.ndarray, np.ndarray]:
        factors = np.zeros(min(_PIECE, data.rows - start))
        for table, boost in zip(data.tables, boosts, strict=True):
            if len(rare := np.flatnonzero(boost)):
                piece = table[start : start + _PIECE].reshape(len(factors), -1)
                factors += (piece[:, rare] != 0) @ boost[rare]
        found = np.flatnonzero(factors)
        return start + found, factors[found]

    found, factors = zip(*each(search, range(0, data.rows, _PIECE), threads), strict=True)
    return data.rows, np.concatenate(found), np.concatenate(factors)


def draw(chances: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows drawn with these chances, and the weights that make up for them.

    One is drawn from each stretch whose chances add up to one.
    """
    if chances.strides == (0,):  # one chance for all, which needs no array of all rows
        rows = positions(len(chances), round(chances[0] * len(chances)), seed)
        return rows, 1 / chances[rows]
    certain = chances >= 1
    ends = np.where(certain, 0, chances)
    offsets = np.random.default_rng(seed).random(int(np.cumsum(ends, out=ends)[-1]))
    drawn = np.searchsorted(ends, np.arange(len(offsets)) + offsets)
    rows = np.sort(np.concatenate([drawn, np.flatnonzero(certain)]))
    return rows, 1 / chances[rows]


def weighted(data: Data, rows: np.ndarray, weights: np.ndarray) -> Data:
    """A copy of some rows, each of which stands for `weights` rows."""
    # A program is built for each number of rows, so fill up to one of few with rows of no weight.
    spare = -len(rows) % (1 << max(len(rows).bit_length() - 3, 0))
    taken, weights = data.take(np.pad(rows, (0, spare), "edge")), np.pad(weights, (0, spare))
    return Data(taken.tables, weights if taken.weights is None else weights * taken.weights)
