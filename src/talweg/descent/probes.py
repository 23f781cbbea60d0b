"""Looks along rays from a point for what curvature cannot tell: plateaus and endless falls."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass, replace

import numpy as np

from talweg.descent.problem import Point, Problem
from talweg.objective.rewrites.structure import is_piecewise_linear

_REACH = 16  # a ray is level if nothing has changed within this many of the parameters' sizes
_HORIZON = 1e24  # a cost that still falls this far beyond the start has no minimum


class Shape(enum.Enum):
    """What the cost does along a line through the point."""

    FIRM = enum.auto()  # it rises as the curvature predicts
    WALLED = enum.auto()  # it rises both ways, but not as predicted
    LEDGE = enum.auto()  # it is exactly level one way, and rises the other
    LEVEL = enum.auto()  # it never changes
    LOWER = enum.auto()  # it has a lower point
    ENDLESS = enum.auto()  # it falls for ever, without limit or towards one


@dataclass
class Ray:
    """The cost at x + t·direction for growing t, until it rises or has stopped changing."""

    direction: np.ndarray
    lowest: float
    lowest_at: float = 0.0
    last: float = 0.0  # the furthest t before any rise
    wall: float | None = None  # the t at which it rose
    height: float = math.nan  # the cost there
    falling: bool = False  # still, at the horizon


@dataclass
class Prober:
    """Changes of the cost within `margin` count as none. A point must be `gain` lower to matter."""

    problem: Problem
    point: Point
    sizes: np.ndarray
    margin: float
    gain: float
    found: Ray | None = None  # the ray that the last LOWER or ENDLESS was about

    @property
    def limit(self) -> float:
        """What the cost tends to along the last ENDLESS ray."""
        assert self.found
        return -math.inf if self.found.falling else self.found.lowest

    def escape(self) -> Point:
        """The lowest point on the last LOWER ray."""
        assert self.found
        return self.problem.evaluate(self.place(self.found.direction, self.found.lowest_at))

    def place(self, direction: np.ndarray, length: float) -> np.ndarray:
        return self.problem.project(self.point.x + length * direction)

    def value(self, direction: np.ndarray, length: float) -> float:
        problem, x = self.problem, self.place(direction, length)
        # An exact gradient is cheaper than building another program, for the value alone.
        exact = problem.cost.differentiation == "exact"
        return problem.evaluate(x).value if exact else problem.value(x)

    def unit(self, direction: np.ndarray) -> float:
        """The length of `direction`, in the size of the parameter that it moves most."""
        return float(np.max(np.abs(direction) / self.sizes))

    def shape(self, direction: np.ndarray, curvature: float) -> Shape:
        """Look both ways along `direction`, in which the second derivative is `curvature`."""
        unit = self.unit(direction)
        if not 0 < unit < math.inf:
            return Shape.FIRM
        direction, curvature = direction / unit, curvature / unit / unit
        first = math.sqrt(200 * self.margin / abs(curvature)) if curvature else math.inf
        if curvature > 0 and 0 < first < math.inf:
            slope = float(self.problem.slope(self.point) @ direction)
            rise = self.value(direction, first) - self.point.value - slope * first
            if 60 * self.margin < rise < 150 * self.margin:
                return Shape.FIRM
        # Along one parameter no rounding of the direction builds up, so a ray can go further.
        reach = max(_REACH, min(first, 1e15) * (np.count_nonzero(direction) == 1 and curvature > 0))
        rays = []
        for side in (direction, -direction):
            rays.append(ray := self.follow(side, min(max(first, 1e-14), 0.25), reach))
            if ray.wall is not None and ray.last + (first >= 0.25) >= 0.25 and not self._lower(ray):
                self._bisect(ray, ray.lowest + self.margin, 8)  # a dip may lie before the wall
            if ray.falling or self._lower(ray):
                self.found = ray
                return Shape.ENDLESS if ray.falling else Shape.LOWER
        level = [ray for ray in rays if ray.wall is None]
        if len(level) != 1:
            return Shape.LEVEL if level else Shape.WALLED
        self.found = level[0]
        walled = rays[level[0] is rays[0]]
        if walled.last >= 4 and walled.height <= self.point.value + 10 * self.margin:
            return Shape.LEVEL  # rounding errors grow along a ray
        if not self._open(level[0].direction):
            return Shape.WALLED
        tapers = not self._ignores_scale(direction) and self._tapers(walled, level[0].lowest)
        return Shape.ENDLESS if tapers else Shape.LEDGE

    def runs_away(self, direction: np.ndarray) -> bool:
        """Whether the cost falls along `direction` without limit, or tapers to nothing."""
        unit, point = self.unit(direction), self.point
        if not (0 < unit < math.inf and self._open(direction)):
            return False
        direction = direction / unit
        if not self.value(direction, _REACH) < point.value - 0.5 * point.magnitude - self.margin:
            return False
        ray = self.found = self.follow(direction, 0.25)
        if ray.falling or ray.wall is not None:
            return ray.falling
        if not 0 <= self.value(direction, 1e3 * ray.last) <= 0.5 * ray.lowest:
            return False
        ray.lowest = 0.0
        back = Ray(direction, ray.lowest, last=ray.last, wall=0.0, height=point.value)
        return self._tapers(back, ray.lowest)

    def has_vanished(self) -> bool:
        """Whether the cost tapers to nothing on the way out from the origin through the point.

        What is left of such a cost is rounding error, so only the origin can give it a scale.
        """
        x = self.point.x
        if not (x.any() and self._open(x)):
            return False
        origin = self.value(x, -1)
        if not self.point.magnitude <= 1e-11 * origin < math.inf or not origin:
            return False
        if not all(abs(self.value(x, length)) <= 1e-9 * origin for length in (1, 7)):
            return False
        far = self.problem.evaluate(self.place(x, 7))
        rise = far.value - self.value(x, 6.9)
        if abs(0.1 * float(far.gradient @ x) - rise) < 0.05 * rise:  # no rounding is that smooth
            return False
        self.found = Ray(x, 0.0)
        inward = replace(self, point=self.point._replace(x=0 * x), margin=1e-8 * origin)
        return inward._tapers(Ray(x, 0.0, last=1.0, wall=0.0, height=origin), 0.0)

    def follow(self, direction: np.ndarray, length: float, reach: float = _REACH) -> Ray:
        ray, growth = Ray(direction, self.point.value), 4.0
        horizon = _HORIZON * max(1.0, float(np.abs(self.problem.start).max()))
        horizon /= float(np.abs(direction).max())
        while True:
            value = self.value(direction, length)
            if math.isnan(value) and ray.last >= _REACH:
                return ray
            if not value <= ray.lowest + self.margin:
                ray.wall, ray.height = length, value
                return ray
            fell, ray.last = value < ray.lowest - self.margin, length
            if value == -math.inf or (fell and length >= max(horizon, _REACH)):
                ray.falling = True
                return ray
            if value < ray.lowest:
                ray.lowest, ray.lowest_at = value, length
            if length >= reach and not fell:
                return ray
            growth *= 4 if length >= _REACH else 1
            length *= 16 if length < 1e-3 else growth

    def _lower(self, ray: Ray) -> bool:
        return ray.lowest < self.point.value - self.gain

    def _ignores_scale(self, direction: np.ndarray) -> bool:
        """Whether the parameters that `direction` moves can shrink together at no cost.

        A line that just misses their origin then climbs near it, as if from an asymptote.
        """
        x = self.point.x
        lead = np.argmax(np.abs(direction) / self.sizes)
        moved = np.abs(direction * x[lead]) > 0.5 * np.abs(direction[lead] * x)
        if not x[lead] or moved.sum() < 2:
            return False
        factor = min(1e-3, abs(self.problem.start[lead] / x[lead]) or 1e-9)
        return (
            self.problem.evaluate(self.problem.project(np.where(moved, factor * x, x))).value
            <= self.point.value + self.margin
        )

    def _open(self, direction: np.ndarray) -> bool:
        """Whether some parameter that `direction` moves much can go on for ever."""
        problem = self.problem
        if problem.lower is None or problem.upper is None:
            return True
        endless = np.isinf(np.where(direction > 0, problem.upper, problem.lower))
        return self.unit(direction * endless) > 0.01 * self.unit(direction)

    def _bisect(self, ray: Ray, level: float, count: int) -> None:
        """Move the ray's wall and its last level point together, noting any dip between."""
        for _ in range(count):
            assert ray.wall is not None
            middle = (ray.last + ray.wall) / 2
            value = self.value(ray.direction, middle)
            if value <= level:
                ray.last = middle
            else:
                ray.wall, ray.height = middle, value
            if -math.inf < value < ray.lowest:
                ray.lowest, ray.lowest_at = value, middle

    def _tapers(self, ray: Ray, limit: float) -> bool:
        """Whether the wall comes down to `limit` as an asymptote does, and not as a hinge does.

        From a point with excess e and slope s, a hinge to the power k is level after k·e/s. An
        exponential has only fallen by a factor of exp(k) there.
        """
        if is_piecewise_linear(self.problem.cost):
            return False
        rise = ray.height - limit
        low = max(self.margin * (rise > 100 * self.margin), 1e-9 * rise if rise < math.inf else 0)
        low = min(low, 1e-6 * self.problem.evaluate(self.problem.start).magnitude) or low
        for _ in range(100):
            if ray.height - limit <= 100 * low:
                break
            self._bisect(ray, limit + low, 1)
        assert ray.wall is not None
        edge = self.problem.evaluate(self.place(ray.direction, ray.wall))
        excess, slope = edge.value - limit, float(edge.gradient @ ray.direction)
        if not (excess > 0 and slope):
            return False
        return self.value(ray.direction, ray.wall - 3 * excess / slope) - limit > 3e-3 * excess
