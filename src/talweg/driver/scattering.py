"""Many points that fill the space of the parameters, for starts."""

from __future__ import annotations

import numpy as np

from talweg.numerics.problem import Problem
from talweg.objective import TracedCost

_DECADES = 4  # on each side of a start's size. Nearer ones are drawn more often.
_SAME_SIGN = 0.7  # the share of points that keep the sign of a start
_MOST_COLUMNS = 8


def _latin_hypercube(count: int, dimensions: int, random: np.random.Generator) -> np.ndarray:
    """Each coordinate has one point in each of `count` equal intervals."""
    ranks = random.permuted(np.tile(np.arange(count), (dimensions, 1)), axis=1).T
    return (ranks + random.random(ranks.shape)) / count


def filling(problem: Problem, count: int, random: np.random.Generator) -> np.ndarray:
    """Evenly between two bounds, and otherwise over orders of magnitude and both signs."""
    start, (lower, upper) = problem.start, problem.box
    places, sides = (_latin_hypercube(count, start.size, random) for _ in range(2))
    powers = np.sign(places - 0.5) * _DECADES * (1 - np.sqrt(1 - np.abs(2 * places - 1)))
    origin = np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper, 0.0))
    signs = np.where(sides < _SAME_SIGN, 1, -1) * np.where(start < 0, -1, 1)
    signs = np.where(np.isfinite(lower), 1, np.where(np.isfinite(upper), -1, signs))
    sizes = np.where(start != origin, np.abs(start - origin), 1.0)
    with np.errstate(all="ignore"):
        between = lower + (upper - lower) * places
        return np.where(np.isfinite(between), between, origin + signs * sizes * 10**powers)


def informed(problem: Problem, count: int, random: np.random.Generator) -> np.ndarray:
    """`filling`, with most coordinates in the units of the data instead.

    A parameter is often a value of a column (a centre, a plateau), a part of its range (a width, a
    height), the inverse of that (a rate), or a ratio of two (a slope).
    """
    points, shape = filling(problem, count, random), (count, problem.start.size)
    if not (columns := _columns(problem)):
        return points

    def values() -> np.ndarray:
        picks = np.array([random.choice(column, shape) for column in columns])
        return np.take_along_axis(picks, random.integers(len(columns), size=(1, *shape)), 0)[0]

    def parts() -> np.ndarray:
        return random.choice([*map(np.ptp, columns)], shape) * 10 ** random.uniform(-2, 0.3, shape)

    signs = np.where(random.random(shape) < _SAME_SIGN, 1, -1)
    kinds = [points, values(), signs * parts(), signs / parts(), signs * parts() / parts()]
    drawn = np.choose(random.choice(len(kinds), shape, p=[0.3, 0.25, 0.2, 0.17, 0.08]), kinds)
    lower, upper = problem.box
    return np.where((lower <= drawn) & (drawn <= upper) & np.isfinite(drawn), drawn, points)


def _columns(problem: Problem) -> list[np.ndarray]:
    """Those of the rows that count, or else the arrays that the cost captures."""
    cost, data = problem.cost, problem.cost.setting.data
    if data:
        counts = slice(None) if data.weights is None else data.weights > 0
        tables = [table[counts] for table in data.tables if isinstance(table, np.ndarray)]
        arrays = [line for table in tables for line in table.reshape(len(table), -1).T]
    else:
        arrays = [*map(np.ravel, cost.captured.values())] if isinstance(cost, TracedCost) else []
    reals = [np.real(array).astype(float) for array in arrays[:_MOST_COLUMNS] if array.size > 2]
    return [array for array in reals if 0 < np.ptp(array) < np.inf]
