"""The profile of the cost: move one parameter by factors, and minimise over the rest.

Raue and others, "Structural and practical identifiability analysis of partially observed dynamical
models by exploiting the profile likelihood" (2009). A profile rises at a true minimum, stays level
where that is not unique, and falls where there is none.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from talweg.methods.method import Step
from talweg.methods.newton import steps
from talweg.numerics import work
from talweg.numerics.poles import crosses_pole
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import VISIBLE, measured, rounding
from talweg.objective.noise import STATIONS
from talweg.objective.rewrites.structure import is_sum_of_squares
from talweg.optimality.sections import Sections

# Each is about the square of the last. A cost that still falls at the end has no minimum.
_FACTORS = 2.0, 4.0, 16.0, 256.0, 6e4, 4e9, 2e19, 3e38
_POWERS = np.arange(-6, 7) / 2  # of the lead, by which the other parameters may follow it
_GROWN = 16  # times the largest parameter at the centre
_SHORT = 0.25  # of the parameter's size: stations within it are 16 times apart
_CORRECTIONS = 10  # Newton steps on the other parameters, at one station
_MANY_CORRECTIONS = 100  # among many, since some may crawl along valleys of their own
BISECTIONS = 10  # in search of a dip before a wall
_TAPER = 10  # by which the last fall must have shrunk, if the rise after it may be rounding
_STEEPEST = 4  # the slope at the end of a fall like −t⁴, over its mean slope
_STEEPEST_VALLEY = 4e3  # the same, with the slope that unfinished corrections leave across it
TINY = 1e-290  # nearer to underflow, values have lost their digits


@dataclass
class Branch:
    """One side of a profile. Within the margin, no point of `path` is above an earlier one."""

    path: list[Point]  # from the centre on
    wall: Point | None = None  # where it rose
    open: bool = False  # whether it goes on for ever, or until the parameter is all but zero
    endless: bool = False  # whether it then still falls, and no more slowly
    is_drowned: bool = False  # whether it ends in noise that grows from the centre on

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
    floor: float = TINY  # of the margin, however small the cost becomes
    sections: Sections | None = None  # if it keeps to constraints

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
            change, margin = point.value - lowest.value, self.margin_at(lowest)
            if change == -math.inf:
                return Branch(branch.path, open=True, endless=True)
            is_distant = is_open and abs(position - origin) > 2 * self.size
            if is_distant and not abs(change) <= margin and self._is_noise(point, branch, falls):
                return Branch(branch.path, open=True, endless=self.keeps_falling(falls))
            # The other parameters may make up for any lead but zero, as a factor does for another.
            is_cliff = not (change <= margin if self.minimises else math.isfinite(change))
            if is_cliff and self._has_vanished(position, last):  # so that zero is only a limit
                return Branch(branch.path, point, open=True, endless=self.keeps_falling(falls))
            if abs(change) > margin and self._has_lost_digits(point, abs(change)):
                return Branch(branch.path, open=is_open, is_drowned=True)
            if not change <= margin or crosses_pole(self.problem, last, point):
                return Branch(branch.path, point)
            branch.path.append(point)
            falls.append(-change)
            if abs(position - origin) >= reach and -change <= margin:
                is_open = is_open and self._stays_feasible(sign, branch.path)
                break
        return Branch(branch.path, open=is_open, endless=is_open and self.keeps_falling(falls))

    def at(self, position: float, path: list[Point], level: Point) -> Point:
        """The profile at a `position`. Its height above or below `level` is right to about 1%."""
        problem, margin, tried = self.problem, self.margin_at(level), []
        for x in self._guesses(position, path):
            tried.append(point := self._feasible(problem.evaluate(x), path[-1]))
            if abs(point.value - level.value) <= margin:
                return point
        best = min(tried, key=lambda point: (math.isnan(point.value), point.value))
        if not self.minimises or self._has_vanished(position, path[-1]):
            return best
        for step in self._corrections(best):
            gain, best = best.value - step.point.value, step.point
            change = abs(best.value - level.value)
            if change <= margin or (step.rate == 1 and gain <= 0.01 * change):
                break
        return best

    def _feasible(self, point: Point, last: Point) -> Point:
        """The nearest such point. Constraints are closed, so the limit of a path is one already."""
        if not self.sections:
            return point
        has_grown = np.abs(last.x).max() > _GROWN * np.abs(self.centre.x).max()
        if has_grown or not self._has_vanished(point.x[self.lead], last):
            return self.sections.nearest(point)
        return last if point.finite else point._replace(value=math.nan)

    def _stays_feasible(self, sign: float, path: list[Point]) -> bool:
        """Whether no constraint ends the path far ahead, as a bound would."""
        far = self.centre.x[self.lead] + sign * _FACTORS[5] * self.size
        sections = self.sections
        return not sections or any(map(sections.is_feasible_near, self._guesses(far, path)))

    def _corrections(self, point: Point) -> Iterator[Step]:
        if self.sections:
            return self.sections.steps(point, _CORRECTIONS)
        held = self.problem.holding(np.arange(len(point.x)) == self.lead, point.x)
        most = _CORRECTIONS if work.affords_newton(held) else _MANY_CORRECTIONS
        return steps(held, point, most, frugal=True)

    def search(self, branch: Branch, gain: float) -> None:
        """Extend the path towards its wall, since a dip deeper than `gain` may lie between them."""
        wall, lead = branch.wall, self.lead
        for _ in range(1 if self.minimises else BISECTIONS):
            near, lowest = branch.path[-1], branch.lowest
            if wall is None or 0 < wall.value - lowest.value <= VISIBLE**2 * self.margin:
                return
            is_barred = self.sections and math.isnan(wall.value)
            if is_barred or lowest.value < self.centre.value - gain:
                return
            middle = self.between(near, wall)
            if near is self.centre:
                middle = near.x[lead] + (wall.x - near.x)[lead] / 16
            point = self.at(middle, branch.path, lowest)
            is_low = point.value <= lowest.value + self.margin_at(lowest)
            if is_low and not crosses_pole(self.problem, near, point):
                branch.path.append(point)
            else:
                wall = point

    def way_down(self, branch: Branch) -> Point:
        """Of the points that are about as low, the nearest: it has least likely lost a parameter.

        Stations that are far apart may lie in different valleys, as those of a periodic cost do.
        """
        top, lowest = self.centre.value, branch.lowest.value
        for near, far in pairwise(branch.path):
            if top - far.value > VISIBLE * self.margin and self._leaps_hills(near, far):
                return self._first_valley(near, far)
            if top - far.value >= 0.9 * (top - lowest):
                return far
        return self.centre

    def _leaps_hills(self, near: Point, far: Point) -> bool:
        """Whether the slope at `far` is too steep for one fall all the way from the centre."""
        steepness = abs(self.problem.slope(far) @ (far.x - near.x))
        most = _STEEPEST_VALLEY if self.minimises else _STEEPEST
        return steepness > most * (self.centre.value - far.value)

    def _first_valley(self, near: Point, far: Point) -> Point:
        for _ in range(BISECTIONS):
            middle = self.at(self.between(near, far), [near], self.centre)
            if not self.centre.value - middle.value > VISIBLE * self.margin:
                near = middle
            elif not self._leaps_hills(near, far := middle):
                break
        return far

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

    def margin_at(self, level: Point) -> float:
        """It shrinks with the cost, as rounding errors do."""
        shrinks = level.magnitude < self.centre.magnitude
        share = level.magnitude / self.centre.magnitude if shrinks else 1
        return max(share * self.margin, self.floor)

    def keeps_falling(self, falls: list[float]) -> bool:
        """Whether the last falls double, as a logarithm's do, or grow to dwarf the cost."""
        first, second, third = falls[-3:]
        if not self.margin < 1.5 * first < second < third / 1.5:
            return False
        is_steady = third < 6 * first or third > 10 * self.centre.magnitude
        return is_steady and not is_sum_of_squares(self.problem.cost)

    def _has_vanished(self, position: float, last: Point) -> bool:
        """Whether the lead goes to zero from where it was all but zero."""
        origin = self.centre.x[self.lead]
        return position == 0 and abs(last.x[self.lead] * _FACTORS[5]) < abs(origin)

    def _has_lost_digits(self, point: Point, change: float) -> bool:
        """Where terms cancel, noise grows with the parameters, and could pass for a wall."""
        problem, centre = self.problem, self.centre
        if centre.noise <= VISIBLE * problem.precision.value * centre.magnitude:
            return False
        if abs(point.x[self.lead]) < abs(centre.x[self.lead]) + _SHORT * self.size:
            return False
        noise = measured(problem, point).noise
        return noise > 4 * centre.noise and change <= VISIBLE * noise

    def _is_noise(self, point: Point, branch: Branch, falls: list[float]) -> bool:
        """Far out, terms that cancel leave the cost few digits, and others leave their range."""
        change = point.value - branch.lowest.value
        pull = np.abs(point.gradient) @ np.abs(point.x)
        has_underflowed = self.minimises and pull < self.problem.precision.value * change
        if has_underflowed or not math.isfinite(change):
            is_level = falls[-1] <= self.margin
            is_far = abs(point.x[self.lead]) > _FACTORS[5] * self.size
            # A point may also have no value because the constraints end the path there.
            return (is_level and is_far) if self.sections else (is_level or is_far)
        if falls[-1] > max(falls[-2], self.margin):
            return False
        # Rounding the parameters alone takes a point up the side of a narrow valley.
        climb = self.problem.precision.gradient * pull
        if abs(change) <= climb:
            return True
        if abs(change) <= 2 * rounding(self.problem, measured(self.problem, point)):
            return True
        has_tapered = change > 0 and _TAPER * falls[-1] < falls[-2]
        return has_tapered and change <= VISIBLE * self._roughness([*branch.path, point])

    def _roughness(self, path: list[Point]) -> float:
        """How far the profile goes both up and down, within a few percent of its end.

        What is left of 1 + k·x for a tiny k is a staircase, and from closer by a tread is smooth.
        """
        guesses = (self._guesses(path[-1].x[self.lead] * (1 + k / 100), path) for k in STATIONS)
        changes = np.diff([self.problem.value(x) for *_, x in guesses])
        return float(min(changes.max(), -changes.min()))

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

    def _guesses(self, position: float, path: list[Point]) -> Iterator[np.ndarray]:
        """Extrapolate the path as a straight line, and then as plain and shifted powers."""
        x, lead, way = path[-1].x, self.lead, self.direction
        if not self.minimises:
            x = self.centre.x
        powers = way / x * x[lead]
        if self.minimises and len(path) > 1 and (before := path[-2].x)[lead] != x[lead]:
            way = (x - before) / (x - before)[lead]
            powers = np.log(x / before) / np.log(x / before)[lead]
        # A line through the origin must not miss it by rounding.
        is_ray = np.abs(x - x[lead] * way) < 4 * self.problem.precision.value * np.abs(x)
        guesses = [np.where(is_ray, position * way, x + (position - x[lead]) * way)]
        if self.minimises and position * x[lead] > 0 and np.count_nonzero(way) > 1:
            guesses.append(x * (position / x[lead]) ** np.nan_to_num(powers).clip(-4, 4))
        if self.minimises and len(path) > 2:
            guesses += _by_shifted_powers([point.x for point in path[-3:]], lead, position)
        for guess in guesses:
            guess[lead] = position
            yield self.problem.project(guess)

    def between(self, near: Point, far: Point) -> float:
        """Halfway, by factors where the two are far apart."""
        origin = self.centre.x[self.lead]
        for base in (0.0, origin):
            a, b = near.x[self.lead] - base, far.x[self.lead] - base
            if a * b > 0 and not 0.25 < a / b < 4:
                return base + math.copysign(math.sqrt(abs(a)) * math.sqrt(abs(b)), a)
        return (near.x[self.lead] + far.x[self.lead]) / 2


def _by_shifted_powers(last: list[np.ndarray], lead: int, position: float) -> list[np.ndarray]:
    """Each parameter as a + b·leadᵖ through three points, which includes a logarithm at p = 0.

    That is how a valley runs to infinity, to leading order.
    """
    first, second, third = last
    logs = np.log(np.array([first[lead], second[lead], position]) / third[lead])
    if not np.isfinite(logs).all():
        return []
    shapes = np.where(_POWERS, np.expm1(_POWERS * logs[:, None]) / _POWERS, logs[:, None])
    ratios = (first - third) / (second - third)
    best = np.abs(np.log(shapes[0] / shapes[1] / ratios[:, None])).argmin(axis=1)
    return [third + (second - third) * (shapes[2] / shapes[1])[best]]
