"""A run as seen through one or two of its parameters: its paths, and the cost around them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from talweg.methods.history import History
from talweg.objective import Parameters
from talweg.objective.cost import Cost
from talweg.plot.style import COLOURS, GREY, LARGEST, colour, plain
from talweg.results.result import Result
from talweg.trace import nesting

Names = Mapping[str, str] | None  # labels for parameters, by what `Result.summary` calls them
Runs = Mapping[Any, Result] | Sequence[Result]

_WORK = 1e8  # elements that the cost may go through for one picture
_PYTHON_CALL = 1000  # the work of calling a cost that is not traced
_PASS = 5000  # the work of setting up a pass over rows
_FEWEST_ROWS, _FEWEST_CALLED_ROWS = 1000, 200
_MOST_PATHS, _MOST_NAMES = 200, 8


class Path(NamedTuple):
    """The iterates from one start. The first `near` of them should be in view."""

    points: np.ndarray  # a row for each iterate
    cost: np.ndarray
    iteration: np.ndarray
    near: int
    colour: str
    converged: bool
    best: int | None = None  # the iteration that is the result, if patience chose an earlier one


class Section:
    """The cost as a function of the chosen parameters, with the others at their final values.

    Several runs of one cost race on it, each with the path to its best end.
    """

    def __init__(self, results: Result | Runs, chosen: Sequence[int | str], names: Names) -> None:
        result = leader(results)
        self.race = {} if isinstance(results, Result) else labelled(results)
        if result._problem is None:
            raise ValueError(
                "This result was pickled or copied, so it no longer has the cost to draw. "
                "talweg.plot.history still works."
            )
        self.result, self._problem, parameters = result, result._problem, result._parameters
        self._positions = [_position(parameters, one, names) for one in chosen]
        if len(set(self._positions)) < len(chosen):
            raise ValueError(f"A map needs two different parameters, not {tuple(chosen)}.")
        called = map(parameters.name, self._positions)
        self.labels = [plain((names or {}).get(name, name)) for name in called]
        self.whole = len(chosen) == parameters.size
        # The point that the section goes through. The end of a diverged run is of no interest.
        stage = "final" if result._best is None else "best"
        stage = "starting" if result.status == "diverged" else stage
        self._anchor = self._problem.start if stage == "starting" else result._point.x
        self.centre = self._anchor[self._positions]
        self.lower, self.upper = (side[self._positions] for side in self._problem.box)
        self.remarks = [] if self.whole else [f"the other parameters are at their {stage} values"]
        # Every end gets a path before any end gets a second one.
        ends = list(enumerate(result.minima))
        histories = [(rank, end, end.history) for rank, end in ends]
        histories += [(rank, end, history) for rank, end in ends for history in end._arrivals]
        self.paths = [self._path(*each) for each in histories[:_MOST_PATHS]]
        if self.race:
            self.paths = [self._rival(k, *pair) for k, pair in enumerate(self.race.items())]
        elif len(histories) > _MOST_PATHS:
            self.remarks.append(f"{_MOST_PATHS} of {len(histories):,} starts")
        self._cost, self._offset, self._tilt = self._problem.cost, 0.0, np.zeros(len(chosen))

    @property
    def in_one_array(self) -> bool:
        blocks = self.result._parameters.blocks
        return any(all(b.start <= at < b.stop for at in self._positions) for b in blocks)

    def _rival(self, index: int, label: str, run: Result) -> Path:
        cost, first = self._problem.cost, run.history.cost[0]
        same = _form(run) == _form(self.result)
        if same and not cost.is_sampled:
            x = run._parameters.flatten(nesting.mapped(lambda each: each[0], run.history.params))
            with np.errstate(all="ignore"):
                value = cost.value(x) + self._problem.penalty(x)
                same = np.isclose(value, first, rtol=1e-4, atol=1e-12)
        if not same:
            raise ValueError(
                f"Runs in one picture need the same cost and parameters, but {label} differs from "
                "the lowest. talweg.plot.compare gives each a picture."
            )
        return self._path(0, run, run.history)._replace(colour=colour(index))

    def _path(self, rank: int, end: Result, history: History) -> Path:
        parameters = end._parameters
        points = np.column_stack([_column(parameters, history, at) for at in self._positions])
        drawable = np.abs(np.column_stack([points, history.cost])).max(axis=1) < LARGEST
        if not drawable[0]:
            raise ValueError(f"The start or its cost is beyond {LARGEST:g}, too large to draw.")
        points, cost = points[drawable], history.cost[drawable]
        near = len(points)
        if end.status in ("diverged", "unbounded") and near > 2:
            distance = np.linalg.norm(points - points[0], axis=1)
            if end.status == "diverged":
                reach = 2.5 * max(distance[1], distance[cost.argmin()])
            else:
                reach = 50 * distance[1]
            near = int(np.argmax(np.append(distance, np.inf) > reach))
        # Where there are more ends than colours, the best still has a colour to itself.
        tint = colour(rank and 1 + (rank - 1) % (len(COLOURS) - 1))
        tint = GREY if self.result.converged and not end.converged else tint
        best = end._best if history is end.history else None
        return Path(points, cost, history.iteration[drawable], near, tint, end.converged, best)

    def afford(self, most: int, fewest: int) -> int:
        """How many values of the cost a picture may ask for.

        Of many rows it takes a sample, tilted so that its value and slope at the anchor are
        those of all rows: the map's minimum then lies where the path ends.
        """
        cost, x = self._problem.cost, self._anchor
        formula = getattr(cost, "formula", None)
        width = max(formula.width, 1) if formula else _PYTHON_CALL
        rows = max(int(_WORK / (most * width)), _FEWEST_ROWS if formula else _FEWEST_CALLED_ROWS)
        if cost.rows > rows:
            self._cost = _sampled(cost, rows)
            true, estimate = cost.evaluate(x), self._cost.evaluate(x)
            self._offset = true.value - estimate.value
            self._tilt = np.nan_to_num((true.gradient - estimate.gradient)[self._positions])
            self.remarks.append(f"cost estimated from {rows:,} of {cost.rows:,} rows")
        elif cost.setting.data and not cost.setting.data.is_local:
            self._cost = cost.subset(slice(None))  # or each value would be a round on the cluster
        work = width * self._cost.rows + _PASS if cost.rows else width
        count = int(np.clip(_WORK / work, fewest, most))
        if not formula:  # Nothing tells what one call takes.
            count = min(count, 4 * fewest)
        self._cost = self._cost.changed(calls=4 * count)
        return count

    def values(self, points: np.ndarray) -> np.ndarray:
        """J at points within the bounds, and NaN where it is undefined."""
        x, values = self._anchor.copy(), np.full(len(points), np.nan)
        with np.errstate(all="ignore"):
            for row, point in enumerate(points):
                x[self._positions] = point
                try:
                    values[row] = self._cost.value(x) + self._problem.penalty(x)
                except (ArithmeticError, AssertionError, IndexError, ValueError):
                    continue  # A picture visits points that the run never did.
            values += self._offset + (points - self.centre) @ self._tilt
        return np.where(np.isfinite(values), np.clip(values, -LARGEST, LARGEST), np.nan)

    def frame(self) -> np.ndarray:
        """A low and a high corner around the paths, with room on all sides of the lowest point."""
        points = np.concatenate([path.points[: path.near] for path in self.paths])
        rivals = self.paths if self.race else self.paths[:1]
        first = min(rivals, key=lambda path: path.cost[: path.near].min())
        low, high = points.min(axis=0), points.max(axis=0)
        lowest = first.points[first.cost[: first.near].argmin()]
        moved = high - low > 1e-9 * np.abs(lowest)
        span = np.where(moved, high - low, np.abs(lowest))
        span = np.where(span > 0, span, span.max() or 1.0)
        room = 0.4 if len(self.paths) == 1 else 0.15
        low = np.minimum(low - 0.12 * span, lowest - room * span)
        high = np.maximum(high + 0.12 * span, lowest + room * span)
        margin = 0.08 * span
        return np.array([np.fmax(low, self.lower - margin), np.fmin(high, self.upper + margin)])

    def grid(self, axis: int, low: float, high: float, count: int) -> np.ndarray:
        """Evenly spaced values of one parameter, within its bounds."""
        low, high = np.clip([low, high], self.lower[axis], self.upper[axis])
        return np.linspace(low, high, count)


def only(result: Any) -> Result:
    if not isinstance(result, Result):
        raise TypeError(
            f"This takes one result of talweg.minimize, not {result!r:.80}. For several, use "
            "compare, or choose one by its position."
        )
    return result


def labelled(results: Runs) -> dict[str, Result]:
    if not isinstance(results, Mapping):
        results = {f"run {number}": run for number, run in enumerate(results, 1)}
    if not results or not all(isinstance(run, Result) for run in results.values()):
        raise TypeError("results must be a list or a dict of what talweg.minimize returns.")
    labels = [plain(f"{key:g}" if isinstance(key, float) else key) for key in results]
    if len(set(labels)) < len(labels):
        labels = [f"{number}: {label}" for number, label in enumerate(labels, 1)]
    return dict(zip(labels, results.values(), strict=True))


def leader(results: Result | Runs) -> Result:
    """The run whose cost is drawn: the lowest of those that still have theirs."""
    if isinstance(results, Result):
        return results
    runs = labelled(results).values()
    return min(runs, key=lambda run: (run._problem is None, np.nan_to_num(run.cost, nan=np.inf)))


def moved_most(result: Result) -> list[int]:
    """The positions of the two free parameters that travelled farthest, or of the only one."""
    problem, free = result._problem, np.arange(result._parameters.size)
    if problem and problem.lower is not None and (loose := problem.lower < problem.upper).any():
        free = free[loose]
    travel = np.abs(result._point.x - result._parameters.start)[free]
    return sorted(free[np.argsort(-travel, kind="stable")[:2]].tolist())


def _form(result: Result) -> list[tuple[str, tuple[int, ...]]]:
    return [(block.name, block.shape) for block in result._parameters.blocks]


def _sampled(cost: Cost, count: int) -> Cost:
    """The estimate of a cost from `count` rows, drawn in proportion to their weights."""
    data, random = cost.setting.data, np.random.default_rng(0)
    assert data is not None
    if data.weights is None:
        return cost.subset(np.sort(random.choice(data.rows, count, replace=False)))
    rows = np.sort(random.choice(data.rows, count, p=data.weights / data.total_weight))
    scale = cost.setting.scale * data.total_weight / count
    return cost.changed(data=replace(data.take(rows), weights=None), scale=scale)


def _position(parameters: Parameters, chosen: int | str, names: Names = None) -> int:
    """Of the one parameter that has this position, name or label."""
    if isinstance(chosen, Integral) and -parameters.size <= int(chosen) < parameters.size:
        return int(chosen) % parameters.size
    if isinstance(chosen, str):
        for name in (chosen, *(name for name, label in (names or {}).items() if label == chosen)):
            if len(found := parameters.positions(name)) == 1:
                return int(found[0])
    known = ", ".join(map(parameters.name, range(min(parameters.size, _MOST_NAMES))))
    raise ValueError(
        f"There is no parameter {chosen!r}. Give a position below {parameters.size:,}, "
        f"or a name: {known}{', ...' if parameters.size > _MOST_NAMES else ''}."
    )


def _column(parameters: Parameters, history: History, position: int) -> np.ndarray:
    blocks = zip(parameters.blocks, nesting.leaves(history.params), strict=True)
    block, values = next(pair for pair in blocks if position < pair[0].stop)
    return values.reshape(len(history), -1)[:, position - block.start]
