"""Intervals from the profile of the cost: where it has risen as far as the level allows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from talweg.methods import newton
from talweg.numerics.poles import crosses_pole
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import negligible, sizes
from talweg.optimality.profile import Profile
from talweg.results.covariance import Covariance
from talweg.results.inference import Minimum

_STEPS = 100  # of Newton's method at one station
# In half-widths of the Wald interval. A profile that is still low at the last one is open.
_STATIONS = 0.35, 0.7, 1.05, 1.5, 2.2, 4, 8, 16, 64, 1e3, 1e4, 1e6, 1e8
_TOWARDS_ZERO = 1 / 2, 1 / 4, 1 / 16, 1 / 256  # of the estimate
_TRIALS = 40  # between two stations
_ACCURACY = 1e-5  # of the root of the rise
_LOWER = 1e-3  # of the rise that one standard error makes: a smaller fall is no other minimum


class LowerPoint(Exception):
    """The profile fell below the minimum. The argument is the point."""


class Profiler:
    """The profile of one parameter. `refit` is the full solver, for kinks and constraints.

    Its `height` is in standard errors: on a parabola it is the distance from the estimate. Under a
    sandwich it is scaled to the parameter's own error (Stafford's robust adjustment).
    """

    def __init__(
        self,
        minimum: Minimum,
        covariance: Covariance,
        lead: int,
        refit: Callable[[Problem], Point | None],
    ) -> None:
        problem = replace(minimum.problem, cost=minimum.observations.branching_cost)
        centre = minimum.point
        self._problem, self._centre, self._lead, self._refit = problem, centre, lead, refit
        self._is_plain = not (minimum.is_on_kinks or problem.constraints)
        error, direction = covariance.errors[lead], np.zeros(centre.x.size)
        size, self.dispersion = sizes(problem, centre.x)[lead], covariance.dispersion
        direction[lead], self.unit = 1, size / 8
        if error > 0:
            column = covariance.column(lead)
            direction, self.unit = column / column[lead], error
            self.dispersion = error**2 / column[lead]
        self._margin = max(negligible(problem, centre), _LOWER * self.dispersion)
        self._profile = Profile(problem, centre, direction, lead, size, 0.0, self._is_plain)

    def height(self, point: Point) -> float:
        rise = point.value - self._centre.value
        return math.sqrt(2 * max(rise, 0) / self.dispersion) if rise == rise else math.inf

    def at(self, position: float, path: list[Point]) -> Point:
        """`path` leads there from the estimate."""
        point = self._profile.at(position, path, self._centre)
        held = self._problem.holding(np.arange(point.x.size) == self._lead, point.x)
        held.start = point.x
        if not self._is_plain:
            return self._refit(held) or point._replace(value=math.inf)
        return newton.solve(held, point, _STEPS) if (held.box[0] < held.box[1]).any() else point

    def walk(self, positions: np.ndarray) -> np.ndarray:
        """Pairs of a position and the rise there, in units of χ², from the estimate outwards."""
        path = [self._centre]
        for position in positions[1:]:
            path.append(self.at(position, [point for point in path if point.finite]))
        rises = [2 * (point.value - self._centre.value) / self.dispersion for point in path]
        return np.column_stack([positions, rises])

    def end(self, sign: int, target: float) -> float:
        """Where the height reaches `target`: or else a bound, or infinity."""
        path, bound = [self._centre], self._problem.box[sign > 0][self._lead]
        for position in self._stations(sign, target):
            point = self._checked(position if sign * (bound - position) > 0 else bound, path)
            if self.height(point) >= target:
                return self._crossing(path, point, target)
            if point.x[self._lead] == bound:
                break
            path.append(point)
        return bound

    def _stations(self, sign: int, target: float) -> Iterator[float]:
        """Short steps keep to the valley. Zero is approached by factors, since poles lie there."""
        origin, reach = self._centre.x[self._lead], target * self.unit
        distances = [reach * share for share in _STATIONS]
        if sign * origin < 0 and not self._problem.is_quadratic:
            distances += [abs(origin) * (1 - share) for share in _TOWARDS_ZERO]
        return (origin + sign * distance for distance in sorted(distances))

    def _checked(self, position: float, path: list[Point]) -> Point:
        point = self.at(position, path)
        if self._is_plain and crosses_pole(self._problem, path[-1], point):
            return point._replace(value=math.inf)
        if point.value < self._centre.value - self._margin:
            raise LowerPoint(point)
        return point

    def _crossing(self, path: list[Point], outside: Point, target: float) -> float:
        """By false position, which a wall or slow progress turns into bisection."""
        for trial in range(1, _TRIALS):
            near, far = path[-1].x[self._lead], outside.x[self._lead]
            below, above = self.height(path[-1]), self.height(outside)
            share = (target - below) / (above - below)
            point = self._checked(
                near + (share if share and trial % 4 else 0.5) * (far - near), path
            )
            if abs((height := self.height(point)) - target) <= _ACCURACY * target:
                return point.x[self._lead]
            if abs(far - near) <= _ACCURACY * self.unit:
                break
            path, outside = ([*path, point], outside) if height < target else (path, point)
        return path[-1].x[self._lead]
