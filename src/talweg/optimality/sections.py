"""The feasible points with one parameter held, among which a profile under constraints moves."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from talweg.methods.method import Step
from talweg.numerics.kkt import KKT
from talweg.numerics.lagrangian import Site, site_of, sizes_at
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import negligible
from talweg.objective import matrices
from talweg.optimality.kkt_model import KKTModel

Vector = np.ndarray | float

_SHARES = 4.0 ** -np.arange(4)  # of a step, that are tried in turn
_SHRUNK = 1e-4  # of a guess: a projection is only accurate beside what it started from


class Sections(NamedTuple):
    problem: Problem
    centre: Point
    lead: int
    sizes: np.ndarray  # of the parameters at the centre

    @classmethod
    def through(cls, problem: Problem, centre: Point, lead: int) -> Sections:
        return cls(problem, centre, lead, sizes_at(problem, centre))

    def nearest(self, point: Point) -> Point:
        """A feasible point near this one, or else one without a value."""
        for _ in range(2):
            if not (self.problem.usable(point) and (end := _end(self._site(point)))):
                return point._replace(value=math.nan)
            guess, point = point.x, end.point
            if not (point.x * (np.abs(point.x) < _SHRUNK * np.abs(guess))).any():
                break
        return point

    def is_feasible_near(self, x: np.ndarray) -> bool:
        """Whatever the cost is there."""
        return _projected(self._site(self.centre._replace(x=x))) is not None

    def steps(self, point: Point, count: int) -> Iterator[Step]:
        """Newton's, each projected. The centre's multipliers say roughly which rows press."""
        point = point._replace(multipliers=self.centre.multipliers)
        for _ in range(count if self.problem.usable(point) else 0):
            model = KKTModel(site := self._site(point))
            least = negligible(site.lagrangian.problem, point)
            if not least < model.newton(least)[1] < math.inf:
                return
            step, multipliers = model.predictor()
            for share in _SHARES:
                if (end := _end(site, share * step, model.sides)) and end.cost < site.cost:
                    yield Step(point := site.lagrangian.point(end, multipliers), share)
                    break
            else:
                return

    def _site(self, point: Point) -> Site:
        """A parameter's unit shrinks as it does, and the constraints' accuracy with it."""
        x, ratios = point.x, np.abs(point.x / self.centre.x)
        # One that has become zero may have shrunk as much as any other has changed.
        least = np.fmin(ratios, 1 / ratios).min(initial=1, where=(ratios > 0) & (ratios < np.inf))
        shares = np.where(ratios == 0, least, np.fmin(ratios, 1))
        held = self.problem.holding(np.arange(len(x)) == self.lead, x)
        return site_of(held, point, np.maximum(np.abs(x), shares * self.sizes))


def _projected(site: Site, step: Vector = 0.0, sides: Vector = math.nan) -> np.ndarray | None:
    """The rows stay on those `sides` that are not NaN."""
    like, sides = matrices.diagonal(0 * site.x), np.full(len(site.values), sides)
    return site.lagrangian.project(site.x + step, KKT(), like, sides)


def _end(site: Site, step: Vector = 0.0, sides: Vector = math.nan) -> Site | None:
    end = None if (x := _projected(site, step, sides)) is None else site.lagrangian.at(x)
    return end if end and end.is_usable else None
