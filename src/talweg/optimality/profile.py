"""The profile of the cost: move one parameter by factors, and minimise over the rest.

Raue and others, "Structural and practical identifiability analysis of partially observed dynamical
models by exploiting the profile likelihood" (2009). A profile rises at a true minimum, stays level
where that is not unique, and falls where there is none.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.methods.newton import steps
from talweg.numerics.poles import crosses_pole
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import VISIBLE, measured, rounding

# Each is about the square of the last. A cost that still falls at the end has no minimum.
_FACTORS = 2.0, 4.0, 16.0, 256.0, 6e4, 4e9, 2e19, 3e38
_SHORT = 0.25  # of the parameter's size: stations within it are 16 times apart
_CORRECTIONS = 10  # Newton steps on the other parameters, at one station
_BISECTIONS = 10  # in search of a dip before a wall
TINY = 1e-290  # nearer to underflow, values have lost their digits


class Tail(enum.IntEnum):
    NONE = 0  # it gets there, as a hinge does
    EXPONENTIAL = 1
    POWER = 2


@dataclass
class Branch:
    """One side of a profile. Within the margin, no point of `path` is above an earlier one."""

    path: list[Point]  # from the centre on
    wall: Point | None = None  # where it rose
    open: bool = False  # whether it goes on for ever, or until the parameter is all but zero
    endless: bool = False  # whether it then still falls, and no more slowly

    @property
    def lowest(self) -> Point:
        return min(self.path, key=lambda point: point.value)


class Profile(NamedTuple):
    problem: Problem
    centre: Point
    direction: np.ndarray  # in which the parameters set out as `lead` grows by one
    lead: int
    size: float  # of `lead`
    margin: float  # a smaller change of the cost counts as none
    minimises: bool  # if not, the other parameters just follow the direction

    def follow(self, sign: float, first: float, reach: float) -> Branch:
        """Go one way from the distance `first`, until the cost rises or is level beyond `reach`."""
        branch, origin = Branch([self.centre]), self.centre.x[self.lead]
        low, high = (side[self.lead] for side in self.problem.box)
        falls, is_open = [0.0] * 3, math.isinf(high if sign > 0 else low)
        for station in self._stations(sign, first):
            last, lowest, position = branch.path[-1], branch.lowest, min(max(station, low), high)
            if position == last.x[self.lead]:
                continue
            point = self.at(position, branch.path, lowest)
            change, margin = point.value - lowest.value, self._margin(lowest)
            if change == -math.inf:
                return Branch(branch.path, open=True, endless=True)
            is_distant = is_open and abs(position - origin) > 2 * self.size
            if is_distant and not abs(change) <= margin and self._is_noise(point, change, falls):
                return Branch(branch.path, open=True, endless=self.keeps_falling(falls))
            has_vanished = position == 0 and abs(last.x[self.lead] * _FACTORS[5]) < abs(origin)
            if has_vanished and not math.isfinite(change):  # so that zero is only a limit
                return Branch(branch.path, point, open=True, endless=self.keeps_falling(falls))
            if not change <= margin or crosses_pole(self.problem, last, point):
                return Branch(branch.path, point)
            branch.path.append(point)
            falls.append(-change)
            if abs(position - origin) >= reach and -change <= margin:
                break
        return Branch(branch.path, open=is_open, endless=is_open and self.keeps_falling(falls))

    def at(self, position: float, path: list[Point], level: Point) -> Point:
        """The profile at a `position`. Its height above or below `level` is right to about 1%."""
        problem, margin, tried = self.problem, self._margin(level), []
        for x in self._guesses(position, path):
            tried.append(point := problem.evaluate(x))
            if abs(point.value - level.value) <= margin:
                return point
        best = min(tried, key=lambda point: (math.isnan(point.value), point.value))
        if not self.minimises:
            return best
        held = problem.holding(np.arange(len(best.x)) == self.lead, best.x)
        for step in steps(held, best, _CORRECTIONS):
            gain, best = best.value - step.point.value, step.point
            change = abs(best.value - level.value)
            if change <= margin or (step.rate == 1 and gain <= 0.01 * change):
                break
        return best

    def search(self, branch: Branch, gain: float) -> None:
        """Extend the path towards its wall, since a dip deeper than `gain` may lie between them."""
        wall, lead = branch.wall, self.lead
        for _ in range(1 if self.minimises else _BISECTIONS):
            near, lowest = branch.path[-1], branch.lowest
            if wall is None or 0 < wall.value - lowest.value <= VISIBLE**2 * self.margin:
                return
            if lowest.value < self.centre.value - gain:
                return
            middle = self._between(near, wall)
            if near is self.centre:
                middle = near.x[lead] + (wall.x - near.x)[lead] / 16
            point = self.at(middle, branch.path, lowest)
            is_low = point.value <= lowest.value + self._margin(lowest)
            if is_low and not crosses_pole(self.problem, near, point):
                branch.path.append(point)
            else:
                wall = point

    def dip(self, *sides: Branch) -> Branch:
        """The way to the lowest point of the parabola through the centre and two walls."""
        branch, centre = Branch([self.centre]), self.centre
        walls = [side.wall for side in sides if side.wall and math.isfinite(side.wall.value)]
        if len(walls) == 2:
            a, b = ((wall.x - centre.x)[self.lead] for wall in walls)
            p, q = (wall.value - centre.value for wall in walls)
            offset = 0.5 * (p * b * b - q * a * a) / (p * b - q * a)
            if min(a, b) < offset < max(a, b):
                branch.path.append(self.at(centre.x[self.lead] + offset, [centre], centre))
        return branch

    def tail(self, ahead: Branch, behind: Branch, grain: float = 0.0) -> Tail:
        """How the profile comes down to the level at which it goes on `ahead`.

        From a point with excess e and slope s, a hinge to the power k is level after k·e/s. After
        3·e/s an exponential has 5% of e left, and a power 10% or more.
        """
        if behind.open or not ahead.open or self.problem.is_piecewise_linear:
            return Tail.NONE
        limit, level = ahead.lowest, list[Point]()
        if behind.lowest.value < limit.value - self._margin(limit):
            return Tail.NONE
        # The limit may be lower still, by about the last fall.
        unseen = abs(ahead.path[-1].value - ahead.path[-2:][0].value)
        for high in self._way_back(ahead, behind):
            least = VISIBLE * (self._margin(limit) + grain) + unseen
            if least < high.value - limit.value < math.inf:
                least = max(least, VISIBLE * rounding(self.problem, measured(self.problem, high)))
            if level and not high.value - limit.value <= least:
                break
            level.append(high)
        else:
            return Tail.NONE
        # The test is one of the tail's shape, so go well down into that.
        for _ in range(4 * _BISECTIONS):
            if (excess := high.value - limit.value) < math.inf:
                least = max(least, 1e-9 * excess)
                if excess <= VISIBLE**2 * least:
                    break
            point = self.at(self._between(level[-1], high), level, limit)
            is_level = point.value - limit.value <= least
            level, high = ([*level, point], high) if is_level else (level, point)
        start, way = high.x[self.lead], (level[-1].x - high.x)[self.lead]

        def left(distance: float) -> float:
            return (
                self.at(start + distance, [level[-1], high], limit).value - limit.value
            ) / excess

        if VISIBLE**2 * least < excess < math.inf and not (grain or self.minimises):
            # The jump may be the grain of terms that cancel, at the end of a power's long tail.
            return Tail.POWER if self.tail(ahead, behind, excess) is Tail.POWER else Tail.NONE
        # The level stretch may be a mere speck, at the bottom of a bowl as wide as this tail.
        end, origin = ahead.path[-1].x[self.lead], self.centre.x[self.lead]
        if (
            not ahead.wall
            and abs(start - origin) > abs(end - origin)
            and left(4 * (end - start)) > 1
        ):
            return Tail.NONE
        # A point may be high only for want of more corrections.
        if not 0 < excess <= VISIBLE**2 * least or (self.minimises and left(0.0) < 0.9):
            return Tail.NONE
        # The slope comes from values, since the gradient may have cancelled where they have not.
        distance = way / 2**10
        while (share := left(distance)) > 0.8 and abs(distance) < abs(way):
            distance *= 2
        share = left(-3 * distance / math.log(share)) if 0 < share < 1 else 0.0
        return (
            Tail.POWER if 0.08 < share < 1 else Tail.EXPONENTIAL if 0.01 < share < 1 else Tail.NONE
        )

    def _margin(self, level: Point) -> float:
        """It shrinks with the cost, as rounding errors do."""
        shrinks = level.magnitude < self.centre.magnitude
        return max(self.margin * (level.magnitude / self.centre.magnitude if shrinks else 1), TINY)

    def keeps_falling(self, falls: list[float]) -> bool:
        """Whether the last falls double, as a logarithm's do, or grow to dwarf the cost."""
        first, second, third = falls[-3:]
        if not self.margin < 1.5 * first < second < third / 1.5:
            return False
        return third < 6 * first or third > 10 * self.centre.magnitude

    def _is_noise(self, point: Point, change: float, falls: list[float]) -> bool:
        """Far out, terms that cancel leave the cost few digits, and others overflow."""
        if not math.isfinite(change):
            return falls[-1] <= self.margin or abs(point.x[self.lead]) > _FACTORS[5] * self.size
        if falls[-1] > max(falls[-2], self.margin):
            return False
        # Rounding the parameters alone takes a point up the side of a narrow valley.
        climb = self.problem.precision.gradient * (np.abs(point.gradient) @ np.abs(point.x))
        if abs(change) <= climb:
            return True
        return abs(change) <= 2 * rounding(self.problem, measured(self.problem, point))

    def _stations(self, sign: float, first: float) -> Iterator[float]:
        origin, distance = float(self.centre.x[self.lead]), max(first, 1e-14 * self.size, TINY)
        while distance < _SHORT * self.size:
            yield origin + sign * distance
            distance *= 16
        yield origin + sign * _SHORT * self.size
        if sign * origin < 0 and self.size <= abs(origin):
            yield from (origin / factor for factor in _FACTORS)
            yield (origin := 0.0)
        yield from (origin + sign * self.size * (factor - 1) for factor in _FACTORS)

    def _way_back(self, ahead: Branch, behind: Branch) -> Iterator[Point]:
        """The profile from the far end of `ahead`, on past the wall of `behind`."""
        path = [*ahead.path[::-1], *behind.path[1:], *filter(None, [behind.wall])]
        yield from path
        origin = self.centre.x[self.lead]
        for _ in range(_BISECTIONS if behind.wall else 0):
            position = path[-1].x[self.lead]
            doubled = 2 * position - origin
            position = position / 4 if position * origin > 0 >= doubled * origin else doubled
            path.append(self.at(position, path, ahead.lowest))
            yield path[-1]

    def _guesses(self, position: float, path: list[Point]) -> Iterator[np.ndarray]:
        """Extrapolate the path as a straight line, and then as powers of the lead."""
        x, lead, way = path[-1].x, self.lead, self.direction
        if not self.minimises:
            x = self.centre.x
        powers = way / x * x[lead]
        if self.minimises and len(path) > 1 and (before := path[-2].x)[lead] != x[lead]:
            way = (x - before) / (x - before)[lead]
            powers = np.log(x / before) / np.log(x / before)[lead]
        guesses = [x + (position - x[lead]) * way]
        if self.minimises and position * x[lead] > 0 and np.count_nonzero(way) > 1:
            guesses.append(x * (position / x[lead]) ** np.nan_to_num(powers).clip(-4, 4))
        for guess in guesses:
            guess[lead] = position
            yield self.problem.project(guess)

    def _between(self, near: Point, far: Point) -> float:
        """Halfway, by factors where the two are far apart."""
        origin = self.centre.x[self.lead]
        for base in (0.0, origin):
            a, b = near.x[self.lead] - base, far.x[self.lead] - base
            if a * b > 0 and not 0.25 < a / b < 4:
                return base + math.copysign(math.sqrt(abs(a)) * math.sqrt(abs(b)), a)
        return (near.x[self.lead] + far.x[self.lead]) / 2
