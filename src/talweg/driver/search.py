"""Looks for a lower minimum from other starts, when a small fit has ended without one.

A start can lie where the model has underflowed, as a peak at 1 does for data near 850. One long
step can also carry a parameter to where it no longer matters.
"""

from __future__ import annotations

import numpy as np

from talweg.driver import scattering
from talweg.driver.lanes.jobs import least_fits
from talweg.driver.lanes.starts import descents
from talweg.methods.newton import solve
from talweg.numerics import work
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import VISIBLE, rounding, sizes
from talweg.optimality.verdict import Status, Verdict, bound_notes

NOTE = 'The run from the start found no strict minimum, so "auto" also searched from other starts.'
_ROWS = 500  # that stand in for twice as many or more
_ROUNDS, _STARTS = 4, 250  # in each round
_AGREEING = 3  # lanes at the lowest end, after which a round that finds none lower is the last
_SAME = 1e-6  # the relative difference of their costs
_FEW, _ITERATIONS = 8, 100  # without lanes: the best of the starts that are run, and for how long
_FARTHEST = 100  # times the start's size, for a function that is called
_PROBES = 20  # points, among which a cost that is not convex should show it
_CLEARLY = 1e-3  # of the cost's size, by which another end must be lower


def leaves_hope(problem: Problem, point: Point, verdict: Verdict) -> bool:
    """Whether the run has ended flat, stalled, or on its way to a limit that could be undercut.

    Only a sum of squares is doubted for being flat: likelihoods often have parameters to spare.
    """
    if verdict.status is Status.CONVERGED:
        is_flat = bool(verdict.notes) and len(verdict.notes) > len(bound_notes(problem, point))
        is_exact = abs(point.value) <= problem.tolerance * abs(problem.first_value)
        return is_flat and problem.is_exact and problem.cost.is_least_squares and not is_exact
    if not problem.is_exact and verdict.lost is None:  # its slopes are the likelier cause
        return False
    return verdict.status is Status.STALLED or verdict.limit is not None


def sample_to_search(problem: Problem, point: Point, verdict: Verdict) -> Problem | None:
    """The problem on few rows, if it is small and does not seem convex."""
    if point.x.size > work.SEARCHED or problem.is_quadratic or problem.cost.random_at:
        return None
    small = problem.sample(_ROWS)
    data, is_plateau = small.cost.setting.data, verdict.lost is not None and verdict.limit is None
    if work.is_costly(small) or (data and not data.is_local):
        return None
    with problem.probing():
        is_convex = problem.is_exact and not is_plateau and _seems_convex(small, point)
    return None if is_convex else small


def _seems_convex(problem: Problem, point: Point) -> bool:
    """Whether the cost lies above its tangent planes, at points that are far apart."""
    drawn = scattering.filling(problem, _PROBES, np.random.default_rng(problem.seed))
    points = [problem.evaluate(x) for x in (problem.start, point.x, *drawn)]
    points = [each for each in points if each.finite]
    x, slopes = np.array([each.x for each in points]), np.array([p.gradient for p in points])
    values = np.array([each.value - problem.penalty(each.x) for each in points])
    noise = np.array([rounding(problem, each) for each in points])
    if len(points) < _PROBES / 2 or not np.ptp(values):
        return False
    terms = (x - x[:, None]) * slopes[:, None]
    error = VISIBLE * (noise + noise[:, None] + problem.precision.gradient * abs(terms).sum(axis=2))
    return bool((values - values[:, None] - terms.sum(axis=2) >= -error).all())


def search(
    problem: Problem, small: Problem, point: Point, verdict: Verdict, deadline: float
) -> Point | None:
    """A point that is clearly below `point`, and below the limit that its own way leads to."""
    random = np.random.default_rng([problem.seed, 2])
    reached = point.value if verdict.limit is None else verdict.limit
    target = reached - _CLEARLY * point.magnitude
    with problem.probing():
        if least_fits(small) <= _ROUNDS * _STARTS:
            x = _in_lanes(small, target, random, deadline)
        else:
            x = _in_turn(small, random)
        other = problem.evaluate(x)
    return other if other.value < target and problem.usable(other) else None


def _crossover(best: np.ndarray, drawn: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Starts that keep none, or up to most, of the parameters of the `best` point so far."""
    is_kept = random.random(drawn.shape) < random.uniform(-0.4, 0.8, (len(drawn), 1))
    return np.where(is_kept, best, drawn)


def _in_lanes(
    problem: Problem, target: float, random: np.random.Generator, deadline: float
) -> np.ndarray:
    """A sum of squares cannot collapse, so any of its ends will do. Others must be minima."""
    best, costs = problem.start, np.zeros(0)
    for _ in range(_ROUNDS):
        starts = _crossover(best, scattering.informed(problem, _STARTS, random), random)
        ends = descents(problem, starts, deadline)[1]
        kept = np.flatnonzero(ends.is_clean | (ends.cost < np.inf) & problem.cost.is_least_squares)
        if not len(kept):
            continue
        lowest = costs.min(initial=np.inf)
        if ends.cost[kept[0]] < lowest:
            best = ends.x[kept[0]]
        costs = np.append(costs, ends.cost[kept])
        is_level = np.isclose(costs, costs.min(), rtol=_SAME, atol=0)
        if lowest < target and is_level[costs == lowest].all() and is_level.sum() >= _AGREEING:
            break
    return best


def _in_turn(problem: Problem, random: np.random.Generator) -> np.ndarray:
    starts = _crossover(problem.start, scattering.informed(problem, _STARTS, random), random)
    if not problem.is_exact:  # far out a call may never return, as when an equation turns stiff
        reach = _FARTHEST * sizes(problem, problem.start)
        starts = problem.project(np.clip(starts, -reach, reach))
    values = np.array([*map(problem.value, starts)])
    chosen = starts[np.argsort(values)[:_FEW]]
    ends = [solve(problem, problem.evaluate(x), _ITERATIONS) for x in chosen]
    return min(ends, key=lambda end: (not problem.usable(end), end.value)).x
