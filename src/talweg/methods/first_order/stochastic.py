"""`learning_rate="auto"` for a cost with random draws."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from talweg.methods.first_order.halving import HalvingState
from talweg.methods.first_order.tuned import Tuned
from talweg.methods.method import Step
from talweg.numerics.problem import Point, Problem


@dataclass
class _Sample:
    problem: Problem
    point: Point


class TunedOnSample(Tuned):
    """Judges its epochs by what the steps minimise, with one fixed set of draws.

    The reported cost is without dropout, so a rate that followed it would hold the run back.
    """

    def advice(self, rate: float, idle: int, moving: bool) -> str:
        return (
            "steps with random draws do not settle, so give max_iter, or validation and patience."
        )

    def begin(self, problem: Problem, point: Point) -> HalvingState:
        sample = _sample(problem, point)
        return super().begin(sample.problem, sample.point)

    def advance(self, problem: Problem, point: Point, state: HalvingState, limit: int) -> Step:
        sample = _sample(problem, point)
        step = super().advance(sample.problem, sample.point, state, limit)
        sample.point = step.point
        reached = point if step.point.x is point.x else problem.evaluate(step.point.x)
        return step._replace(point=reached, decrement=math.inf)


def _sample(problem: Problem, point: Point) -> _Sample:
    known = problem.recall(_Sample)
    if known and known.point.x is point.x:
        return known
    sampled = known.problem if known else replace(problem, cost=problem.cost.sampled())
    return problem.keep(_Sample(sampled, sampled.evaluate(point.x)))
