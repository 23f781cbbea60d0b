"""Follows a curved valley, where every straight line climbs the side however the floor goes on."""

from dataclasses import replace

import numpy as np

from talweg.descent.newton import solve
from talweg.descent.problem import Point, Problem

_ITERATIONS = 30


def floor(problem: Problem, point: Point, direction: np.ndarray, lead: int, factor: float) -> Point:
    """The lowest point nearby with parameter `lead` held at `factor` times its value.

    The others set out as the powers of it that `direction` implies.
    """
    powers = np.nan_to_num(
        direction / point.x * (point.x[lead] / direction[lead]), posinf=0, neginf=0
    )
    powers[lead] = 1
    x = problem.project(point.x * factor ** np.clip(powers, -4, 4))
    lower = np.full(len(x), -np.inf) if problem.lower is None else problem.lower.copy()
    upper = np.full(len(x), np.inf) if problem.upper is None else problem.upper.copy()
    lower[lead] = upper[lead] = x[lead]
    held = replace(problem, lower=lower, upper=upper)
    return solve(held, held.evaluate(x), _ITERATIONS)
