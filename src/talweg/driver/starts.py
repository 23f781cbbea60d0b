"""Several starts: where to begin, and which of the ends are the same minimum."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from talweg.driver.lanes.starts import descents
from talweg.driver.loop import Run
from talweg.driver.scattering import filling
from talweg.methods.interior_point.form import interior
from talweg.methods.method import State
from talweg.numerics.arguments import whole
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import rounding
from talweg.objective import Parameters
from talweg.optimality.feasibility import is_feasible
from talweg.optimality.verdict import Status

_MOST_STARTS = 100_000
_RETREATS = 30  # halvings of a drawn start's distance from the given one
_MOST_MINIMA, _FEW = 1000, 10  # of the lanes' minima, and of their other ends, that are taken up
_MOVED = "A start lay outside the bounds, and was moved to the nearest point inside."


class NotFinite(ValueError):
    """The cost or its gradient, at a start that the user gave."""


class Starts(NamedTuple):
    given: list[np.ndarray]  # within the bounds
    total: int  # with those that are to be drawn
    notes: list[str]


def read_starts(parameters: Parameters, starts: Any, lower: Any, upper: Any) -> Starts:
    """From the user's `starts`. The start of the `parameters` is moved within the bounds too."""
    given, count = [parameters.start], 1
    if starts is not None and isinstance(starts, Number):
        count = whole("starts", starts, 1)
    elif starts is not None:
        if isinstance(starts, Mapping | str) or not np.iterable(starts):
            raise TypeError(f"starts must be a number or a list of starts, not {starts!r:.80}.")
        given += [parameters.flatten(each, f"starts[{k}]") for k, each in enumerate(starts)]
        count = len(given)
    if count > _MOST_STARTS:
        raise ValueError(f"starts is limited to {_MOST_STARTS:,}, and there are {count:,}.")
    if lower is None:
        return Starts(given, count, [])
    inside = [np.clip(x, lower, upper) for x in given]
    parameters.start = inside[0]
    return Starts(inside, count, [] if np.array_equal(inside, given) else [_MOVED])


def first_point(problem: Problem, x: np.ndarray, index: int) -> Point:
    """Evaluate the `index`-th of the starts that the user gave, or say what is wrong with it."""
    point = problem.evaluate(x)
    if math.isfinite(point.value + point.gradient.sum()) or problem.usable(point):
        return _with_constraints(problem, point)
    if problem.constraints and problem.usable(within := problem.evaluate(interior(problem, x))):
        return _with_constraints(problem, within)
    if math.isfinite(point.value):
        position = int(np.argmin(np.isfinite(problem.slope(point))))
        error = ValueError(
            f"The gradient is not finite at the start: it is {point.gradient[position]} for "
            f"{problem.cost.setting.parameters.name(position)}{_row(problem, x, position)}. Start "
            "where the cost has a slope, away from the zero of a root or a log."
        )
    else:
        error = problem.cost.explain_non_finite(x)
    raise NotFinite(f"starts[{index - 1}]: {error}" if index else str(error))


def _with_constraints(problem: Problem, point: Point) -> Point:
    """`point`, if the constraints are finite where the method begins."""
    if constraints := problem.constraints:
        wild = ~np.isfinite(constraints.values(interior(problem, point.x)))
        if wild.any():
            raise NotFinite(
                f"The value of {constraints.names(wild)} is not finite at the start. It need not "
                "hold there, but must be defined: choose another start, or set bounds."
            )
    return point


def _row(problem: Problem, x: np.ndarray, position: int) -> str:
    """Where the slope in one parameter is not finite, if rows are to blame."""
    done = 0
    for scores in problem.cost.scores(x) if problem.cost.rows else ():
        if (wild := ~np.isfinite(scores[:, position])).any():
            return f", first in row {done + int(np.argmax(wild))}"
        done += len(scores)
    return ""


def draw(problem: Problem, index: int) -> Point:
    """The `index`-th random start: uniform between finite bounds, else normal around the start.

    Where the cost is not finite, or raises, the point retreats towards the start.
    """
    random = np.random.default_rng([problem.seed, index, 1])
    start, lower, upper = problem.start, problem.lower, problem.upper
    size = np.abs(start)
    # A small start may be in small units, or just near zero. Draws take turns to assume each.
    spread = np.maximum(size, 1) if index % 2 else np.where(size > 0, size, 1)
    x = start + 2 * spread * random.standard_normal(start.size)
    if lower is not None and upper is not None:
        x = np.where(x < lower, 2 * lower - x, np.where(x > upper, 2 * upper - x, x))
        width = upper - lower
        x = np.where(np.isfinite(width), lower + width * random.random(start.size), x)
    with problem.probing():
        for _ in range(_RETREATS):
            if (point := problem.evaluate(problem.project(x))).finite:
                return point
            x = (x + start) / 2
    return problem.evaluate(start)


def screened(
    problem: Problem, given: list[np.ndarray], count: int, deadline: float
) -> tuple[list[Point], list[Point], int]:
    """Run `count` starts in lanes, and return what the full solver is to take up.

    That is the starts of the best few, for their histories; each distinct minimum and a few other
    ends, lowest first; and how many lanes have ended in time.
    """
    drawn = filling(problem, count - len(given), np.random.default_rng([problem.seed, 1]))
    begun, ends = descents(problem, np.concatenate([given, drawn]), deadline)
    problem.tally.passes += ends.turns.sum()
    unit = 1e-3 * np.where(problem.start, np.abs(problem.start), 1)
    places = np.round(np.arcsinh(ends.x / unit), 4) + 0.0

    def distinct(marked: np.ndarray) -> np.ndarray:
        firsts = np.unique(places[marked], axis=0, return_index=True)[1]
        return np.flatnonzero(marked)[np.sort(firsts)]

    def usable(xs: np.ndarray) -> list[Point]:
        with problem.probing():
            return [*filter(problem.usable, map(problem.evaluate, xs))]

    minima = distinct(ends.is_clean)[:_MOST_MINIMA]
    lowest = np.union1d(distinct(~ends.is_clean & np.isfinite(ends.cost))[:_FEW], minima)
    return usable(begun[lowest[:_FEW]]), usable(ends.x[lowest]), len(begun)


def group(runs: list[Run[State]]) -> list[list[Run[State]]]:
    """The runs, grouped by where they ended. Minima come first, and among them the lowest."""

    def rank(run: Run[State]) -> tuple[bool, bool, float]:
        is_open = run.status is not Status.CONVERGED
        return is_open, is_open and not is_feasible(run.problem, run.point.x), run.point.value

    ranked = sorted(runs, key=rank)
    spread = np.max([np.abs(run.problem.start) for run in runs], axis=0)
    spread = np.where(spread > 0, spread, 1)
    groups: list[list[Run[State]]] = []
    places, statuses = np.empty((len(runs), len(spread))), np.empty(len(runs), "U10")
    for run in ranked:
        alike = np.flatnonzero(statuses[: len(groups)] == run.status)
        distances = np.linalg.norm((places[alike] - run.point.x) / spread, axis=1)
        nearest = groups[alike[np.argmin(distances)]] if len(alike) else None
        if nearest and (distances.min() < 1e-8 or _joined(nearest[0].point, run)):
            nearest.append(run)
        else:
            places[len(groups)], statuses[len(groups)] = run.point.x, run.status
            groups.append([run])
    return groups


def _joined(lower: Point, run: Run[State]) -> bool:
    """Whether `run` found a minimum that no ridge parts from a lower one."""
    problem, higher = run.problem, run.point
    margin = max(problem.tolerance * higher.magnitude, 4 * rounding(problem, higher))
    between = (higher.x + share * (lower.x - higher.x) for share in (0.382, 0.1, 0.01, 0.8))
    with problem.probing():
        return run.status is Status.CONVERGED and all(
            problem.value(problem.project(x)) <= higher.value + margin and is_feasible(problem, x)
            for x in between
        )
