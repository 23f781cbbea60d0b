"""Wide problems with l1, by working sets.

Most parameters end at zero. Each iteration takes those that are not zero and as many again of those
that the slope pulls hardest, minimises over them alone, and then takes one gradient of all. The set
stays while it holds all that want to move, and else grows as in Bertrand and others, "Beyond L1:
faster and better sparse models with skglm" (2022).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from talweg.methods.lbfgs import LBFGS
from talweg.methods.method import Step
from talweg.numerics.problem import Point, Problem
from talweg.numerics.subproblem import Subproblem, covers, most_urgent, urges
from talweg.numerics.tolerances import negligible

_FIRST = 512  # parameters in the first set, besides those that are not at zero, at most
_SPARE = 32  # beyond a quarter more than want to move, since others will as those do
_ENOUGH = 0.02  # of a round's gain: a step that gains less ends it, if the set is incomplete
_LEFT = 0.03  # of what is negligible: a step that gains less ends it in any case
_STEPS = 300  # in a round. A problem that needs more is left to the other methods.


@dataclass
class WorkingSetState:
    is_over: bool = False  # whether another method should go on
    chosen: np.ndarray | None = None


def advance(problem: Problem, point: Point, state: WorkingSetState) -> Step:
    pulls = urges(problem, point)
    if state.chosen is None or not covers(state.chosen, pulls > 1):
        state.chosen = _choose(pulls)
    if state.chosen is not None:
        part, is_complete = Subproblem.of(problem, state.chosen), covers(state.chosen, pulls > 1)
        end, is_solved = _solve(part, part.cut(point), 0.0 if is_complete else _ENOUGH)
        if end.value < point.value:
            reached = problem.evaluate(part.spread(end.x))
            state.is_over = is_complete and not is_solved
            is_done = is_solved and covers(state.chosen, urges(problem, reached) > 1)
            return Step(reached, 1.0, 0.0 if is_done else math.inf)
    state.is_over = True
    return Step(point, iterations=0)


def _choose(pulls: np.ndarray) -> np.ndarray | None:
    """Those in play and some to spare, or else at least all that want to be."""
    kept, eager = int(np.count_nonzero(pulls == np.inf)), int(np.count_nonzero(pulls > 1))
    first = min(_FIRST, len(pulls) // 8)
    for count in (min(2 * kept + first, eager + eager // 4 + _SPARE), eager):
        if (chosen := most_urgent(pulls, count)) is not None:
            return chosen
    return None


def _solve(part: Subproblem, point: Point, enough: float) -> tuple[Point, bool]:
    """By L-BFGS, scaled by the columns' lengths. Also says whether that came to its end."""
    problem, method, first = part.problem, LBFGS(), point.value
    state, squares = method.begin(problem, point), part.cost.squares
    others = problem.cost.rows or squares.max() or 1  # as an intercept's column would have
    state.preconditioner = 1 / np.where(squares > 0, squares, others) / problem.cost.setting.scale
    for _ in range(_STEPS):
        state.steps = 0  # so that it never measures a preconditioner of its own
        step = method.advance(problem, point, state, 1)
        gain, point = point.value - step.point.value, step.point
        if step.halt or gain <= _LEFT * negligible(problem, point):
            return point, True
        if gain < enough * (first - point.value):
            break
    return point, False
