"""The search for a lower point in a trust region, measured in the parameters' own sizes."""

from __future__ import annotations

import math

import numpy as np

from talweg.descent.bowl import Bowl
from talweg.descent.method import State
from talweg.descent.precision import usable
from talweg.descent.problem import Point, Problem

_NATURAL = 30  # a parameter without a size may move until its curvature costs this², in magnitudes


def begin(problem: Problem, point: Point, radius: float) -> State:
    return {
        "radius": radius,
        "widest": math.inf,
        "unsized": not problem.start.all(),
        "limits": np.where(problem.start == 0, np.inf, problem.sizes(point.x)),
        "ceiling": point.value,
    }


def search(
    problem: Problem, point: Point, state: State, bowl: Bowl, noise: float, trials: int
) -> tuple[Point, float, float]:
    """A lower point, or `point`; the share of the Newton step that led there; and the ratio of
    the decrease to the predicted one. `noise` is the cost's rounding error."""
    sizes = _sizes(problem, point, state, bowl)
    reach = _norm(bowl.newton / sizes)
    radius, shortened = min(state["radius"], state["widest"]), False
    best, best_length, best_predicted, best_ratio = point, 0.0, 0.0, 0.0
    for _ in range(trials):
        if whole := reach <= 1.1 * radius:
            step, length, predicted = bowl.newton, reach, bowl.decrease
        else:
            step = bowl.damped(radius, sizes)
            length, predicted = _norm(step / sizes), bowl.gain(step)
        trial = problem.evaluate(bowl.reach(step))
        ratio = _gain(problem, point, trial, predicted, noise, state["ceiling"])
        ratio = ratio / predicted if predicted > 0 else -math.inf
        if (
            best is not point
            and not 0.5 < (best.value - trial.value) / (predicted - best_predicted + 1e-300) < 2
        ):
            radius = best_length
            break
        if -1e6 < ratio < 0.6 and predicted > 30 * noise and len(sizes) > 1 and best is point:
            slope = problem.slope(trial)[bowl.quadratic.free]
            bent = bowl.bend(step, slope, predicted * (1 - ratio), sizes)
            if _norm((bent - step) / sizes) < 0.5 * length:
                other = problem.evaluate(bowl.reach(bent))
                if other.value < trial.value and usable(problem, other):
                    trial, ratio = other, min((point.value - other.value) / predicted, 0.98)
        if ratio > 1e-3:
            best, best_length, best_predicted, best_ratio = trial, length, predicted, ratio
            error = abs(ratio - 1)
            if (
                error < 0.01
                and not shortened
                and state["widest"] == math.inf
                and bowl.decrease > 1.1 * predicted
            ):
                radius = length * min(0.04 / (error + 1e-300), 1e6)  # and try again, further out
                continue
            if ratio < 0.25:
                radius = 0.5 * length
            elif ratio > 0.6:
                # Sizes grow with the parameters, so a region need not outgrow them for good.
                radius = min(max(radius, 2 * length), max(state["radius"], 2 * len(sizes) ** 0.5))
            break
        if not length > 0 or (predicted < noise and (shortened or whole)):
            break
        radius, shortened = length * min(max(0.5 / (1 - ratio), 0.2), 0.5), True
    state["radius"] = radius
    return best, best_length / reach if reach else 0.0, best_ratio


def _sizes(problem: Problem, point: Point, state: State, bowl: Bowl) -> np.ndarray:
    """The move of each free parameter that counts as a whole one.

    That is its own size. One near zero may change by what the cost's curvature suggests. On a
    plateau that would be anything, so it is limited: to the largest that the parameter has been,
    or, if it began at zero, to the least that curvature has suggested.
    """
    own, free = np.abs(point.x), bowl.quadratic.free
    natural = _NATURAL * math.sqrt(point.magnitude or bowl.decrease) / bowl.quadratic.scale
    limits = state["limits"] = np.maximum(state["limits"], own)
    sizes = np.maximum(own[free], np.minimum(natural, limits[free]))
    if state["unsized"]:
        limits[free] = np.where(problem.start[free] == 0, sizes, limits[free])
    return sizes


def _gain(
    problem: Problem, point: Point, trial: Point, predicted: float, noise: float, ceiling: float
) -> float:
    """How much lower `trial` is."""
    if not usable(problem, trial):
        return -math.inf
    gain = point.value - trial.value
    hidden = (predicted < 30 * noise and gain > -3 * noise) or gain == 0 == point.value
    if hidden and trial.value <= ceiling:
        # The values cannot resolve so small a change, but the slopes at both ends can.
        slopes = problem.slope(point) + problem.slope(trial)
        return -0.5 * float(slopes @ (trial.x - point.x))
    return gain


def _norm(vector: np.ndarray) -> float:
    return math.sqrt(vector.dot(vector))
