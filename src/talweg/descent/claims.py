"""When a first-order run is worth checking, judged from its own iterates at no further cost."""

from __future__ import annotations

import numpy as np

from talweg.descent.method import Claim, State, Step
from talweg.descent.precision import precision
from talweg.descent.problem import Point, Problem


def budget(problem: Problem, batch: int) -> int:
    """The iterations of a run without `max_iter`. Few rows are allowed more epochs."""
    return min(max(10**7 // problem.cost.rows, 100), 1000) if batch else 10_000


def patience(batch: int) -> int:
    """The iterations without a new lowest cost, at the least, after which a run is stuck."""
    return 20 if batch else 50


def rounding(problem: Problem, point: Point) -> float:
    """A change of the cost that could be rounding error alone."""
    return 4 * precision(problem).value * point.magnitude


def begin(point: Point, tolerance: float) -> State:
    counts = dict.fromkeys(["iteration", "lowest_at", "claimed_at"], 0)
    return counts | {"tolerance": tolerance, "lowest": point.value}


def review(point: Point, state: State, near: bool, patience: float) -> Claim | None:
    """The claim to make at `point`, which the caller thinks is `near` a minimum or not."""
    iteration = state["iteration"]
    if point.value < state["lowest"]:
        state["lowest"], state["lowest_at"] = point.value, iteration
    if not state["tolerance"]:
        return None
    if iteration - state["lowest_at"] >= patience + state["lowest_at"] // 2:
        return Claim.STUCK
    # Refused claims are spaced out geometrically, so they stay a small part of any run. A rare
    # one is made without cause, since only the check can see a kink or an unbounded cost.
    last = state["claimed_at"]
    if iteration >= (last + max(state["refusals"], last // 4) if near else max(4 * last, 128)):
        state["claimed_at"] = iteration
        return Claim.DONE
    return None


def near(
    problem: Problem, point: Point, moved: np.ndarray, turned: np.ndarray, tolerance: float
) -> bool:
    """Whether the check would pass if the curvature everywhere were that along the last move.

    Over `moved`, the gradient changed by `turned`.
    """
    slope = problem.slope(point)
    steepness, bend = float(slope.dot(slope)), float(moved.dot(turned))
    if bend <= 0:
        return steepness == 0
    reach = float(moved.dot(moved)) / bend  # the inverse of the curvature
    if steepness * reach <= 2 * tolerance * point.magnitude:
        return True
    size = max(point.x.dot(point.x), problem.start.dot(problem.start))
    return bool(steepness * reach * reach <= tolerance * tolerance * size)


def halted(point: Point, state: State, rate: float, remark: str) -> Step:
    """The step of a method that cannot move. A run of the whole budget stays where it is."""
    if state["tolerance"]:
        return Step(point, rate, Claim.STUCK, 0, remark=remark)
    return Step(point, rate)
