"""Newton's steps from one feasible point to the next, by which a profile keeps to constraints."""

import math
from collections.abc import Iterator

import numpy as np

from talweg.methods.method import Step
from talweg.numerics.kkt import KKT
from talweg.numerics.lagrangian import Site, site_of
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import negligible
from talweg.optimality.kkt_model import KKTModel

_SHARES = 4.0 ** -np.arange(4)  # of a step, that are tried in turn


def nearest(problem: Problem, point: Point) -> Point:
    """A feasible point near this one, or else one without a value."""
    if not problem.usable(point):
        return point._replace(value=math.nan)
    end = site_of(problem, point).projected(KKT())
    return end.point if end else point._replace(value=math.nan)


def is_near_feasible(problem: Problem, point: Point) -> bool:
    """Whatever the cost is there."""
    return site_of(problem, point).projection(KKT()) is not None


def feasible_steps(problem: Problem, point: Point, count: int) -> Iterator[Step]:
    """From a point whose multipliers say roughly which constraints press."""
    for _ in range(count if problem.usable(point) else 0):
        site, least = site_of(problem, point), negligible(problem, point)
        model = KKTModel(site, 1.0, np.zeros(len(site.values), bool))
        if not least < model.newton(least)[1] < math.inf:
            return
        step, multipliers = model.predictor()
        for share in _SHARES:
            if (end := _end(model, share * step)) and end.cost < site.cost:
                yield Step(point := site.lagrangian.point(end, multipliers), share)
                break
        else:
            return


def _end(model: KKTModel, step: np.ndarray) -> Site | None:
    scaled = model.site.lagrangian
    x = scaled.project(model.site.x + step, model.kkt, model.hessian, model.sides)
    return None if x is None else scaled.at(x)
