"""Weighted samples of the rows, whose cost and curvature are near those of all rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from talweg.backends.threads import each
from talweg.descent.problem import Problem
from talweg.objective import Data

_ENOUGH = 50  # rows of a sample in which a column should be other than zero
_PIECE = 1 << 13  # rows looked through at a time


def sample_size(problem: Problem, saving: int) -> int:
    """How many rows determine the curvature well, or 0 unless all are `saving` times as many."""
    count = max(2000, 100 * len(problem.start))
    return count if problem.cost.rows >= saving * count else 0


def even_chances(problem: Problem, count: int) -> np.ndarray:
    """Each row's chance to be among about `count`. It is higher for rows of a rare category."""
    data, rows = problem.cost.setting.data, problem.cost.rows
    pilot = data.take(np.linspace(0, rows - 1, count).astype(int))
    boosts = []
    for table in pilot.tables:
        if isinstance(table, np.ndarray):
            seen = np.count_nonzero(table.reshape(count, -1), axis=0)
            boosts.append(np.where(seen < _ENOUGH / 2, _ENOUGH / np.maximum(seen, 0.1), 0))
        else:
            boosts.append(np.zeros(1))
    if not any(boost.any() for boost in boosts):
        return np.broadcast_to(min(count / rows, 1), rows)
    threads = problem.cost.setting.threads if data.is_local else 1
    chances, start = np.full(rows, count / rows), 0
    for length, positions, factors in data.map(_rare_rows, boosts, threads):
        chances[start + positions] *= factors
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
        positions = np.flatnonzero(factors)
        return start + positions, factors[positions]

    positions, factors = zip(*each(search, range(0, data.rows, _PIECE), threads), strict=True)
    return data.rows, np.concatenate(positions), np.concatenate(factors)


def draw(problem: Problem, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows drawn with these chances, and the weights that make up for them.

    One is drawn from each stretch whose chances add up to one, so sorted rows are covered evenly.
    """
    random = np.random.default_rng(problem.seed)
    if chances.strides == (0,):  # one chance for all, which needs no array of all rows
        count = round(chances[0] * len(chances))
        rows = ((np.arange(count) + random.random(count)) * (len(chances) / count)).astype(int)
        return rows, 1 / chances[rows]
    certain = chances >= 1
    ends = np.where(certain, 0, chances)
    offsets = random.random(int(np.cumsum(ends, out=ends)[-1]))
    drawn = np.searchsorted(ends, np.arange(len(offsets)) + offsets)
    rows = np.sort(np.concatenate([drawn, np.flatnonzero(certain)]))
    return rows, 1 / chances[rows]


def restricted(problem: Problem, rows: np.ndarray, weights: np.ndarray) -> Problem:
    """The problem on a copy of some rows, each of which stands for `weights` rows."""
    # A program is built for each number of rows, so fill up to one of few with rows of no weight.
    spare = -len(rows) % (1 << max(len(rows).bit_length() - 3, 0))
    rows, weights = np.pad(rows, (0, spare), "edge"), np.pad(weights, (0, spare))
    taken = problem.cost.setting.data.take(rows)
    data = Data(taken.tables, weights if taken.weights is None else weights * taken.weights)
    share = problem.share * len(rows) / problem.cost.rows
    return replace(problem, cost=problem.cost.changed(data=data), share=share)


def sample(problem: Problem, count: int) -> Problem:
    """The problem on about `count` of its rows."""
    return restricted(problem, *draw(problem, even_chances(problem, count)))
