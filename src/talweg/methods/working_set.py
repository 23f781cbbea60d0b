"""Wide problems with l1, by working sets.

Most parameters end at zero. Each iteration takes those that are not zero and as many again of those
that the slope pulls hardest, minimises over them alone, and then takes one gradient of all. The set
grows as in Bertrand and others, "Beyond L1: faster and better sparse models with skglm" (2022).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from talweg.methods.lbfgs import LBFGS
from talweg.methods.method import Step
from talweg.numerics.problem import Point, Problem
from talweg.numerics.subproblem import Subproblem, urges
from talweg.numerics.tolerances import negligible

_FIRST = 256  # parameters in the first set, besides those that are not at zero
_ENOUGH = 0.02  # of a round's gain: a step that gains less ends it, if the set is still growing
_LEFT = 0.03  # of what is negligible: a step that gains less ends it in any case
_STEPS = 300  # in a round. A problem that needs more is left to the other methods.


@dataclass
class WorkingSetState:
    is_over: bool = False  # whether another method should go on


def advance(problem: Problem, point: Point, state: WorkingSetState) -> Step:
    pulls = urges(problem, point)
    kept, eager = int(np.count_nonzero(pulls == np.inf)), int(np.count_nonzero(pulls > 1))
    count = min(2 * kept + _FIRST, eager + eager // 4 + 1)
    if not (part := Subproblem.of(problem, pulls, count)):
        state.is_over = True
        return Step(point, iterations=0)
    is_growing = eager > 1.1 * kept
    end, is_solved = _solve(part, part.cut(point), _ENOUGH if is_growing else 0.0)
    if not end.value < point.value:
        state.is_over = True
        return Step(point, iterations=0)
    reached = problem.evaluate(part.spread(end.x))
    state.is_over = not (is_solved or is_growing)
    outside = np.delete(urges(problem, reached), part.chosen)
    return Step(reached, 1.0, 0.0 if is_solved and (outside <= 1).all() else math.inf)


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
