"""Settles what the Lagrangian leaves in doubt, by the cost itself along arcs of feasible points."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from talweg.numerics.kkt import KKT
from talweg.numerics.lagrangian import Site, is_feasible_near_start, site_of
from talweg.numerics.problem import Problem, finite
from talweg.numerics.tolerances import negligible, rounding
from talweg.optimality import verdict
from talweg.optimality.kkt_model import FAINT, KKTModel
from talweg.optimality.verdict import Verdict
from talweg.optimality.vicinity import SLIGHT

_DISTANCES = 1e-3 * 4.0 ** np.arange(21)  # along a direction, in the parameters' own sizes
_LOPSIDED = 10  # how much longer the level stretch ahead is than the way back to a rise
_SHRINKINGS = 20  # by ten until the cost rises, and then by bisection, since a dip may lie before
_FAR = 1e3  # times the start's size, from which a parameter may be on its way to infinity
_QUADRUPLINGS = 64  # along a curve: a factor of 1e38, as far as a profile goes
_MOST_AXES = 4  # of a level direction, tried alone: unused parameters may be flatter still
_STEADY = 0.99  # of one fall of the cost, that the next must reach if there is to be no limit


def runaway(problem: Problem, site: Site) -> Verdict | None:
    """Iterates that flee along curved rows always break them. Their way is that from the start."""
    x, start = site.point.x, np.abs(problem.start)
    has_fled = np.abs(x) > _FAR * (start.max() or 1.0)
    if not (has_fled.any() and site.point.value < problem.first_value):
        return None
    if not (end := site.projected(problem.recall(KKT) or KKT())):
        return None
    return along_powers(problem, end, end.x * has_fled, negligible(problem, end.point))


def along_powers(problem: Problem, site: Site, step: np.ndarray, allowed: float) -> Verdict | None:
    """The verdict if the cost falls without limit along curved rows.

    Far out, such a curve is a power law. So this arc is straight in the parameters' logarithms.
    """
    origin, kkt = site, problem.recall(KKT) or KKT()
    powers, falls = np.where(np.abs(site.x) > 0.5, step / site.x, 0), [allowed]
    for _ in range(_QUADRUPLINGS):
        if not powers.max() > 0:
            return None
        aim = problem.project(site.point.x * 4 ** (powers / np.abs(powers).max()))
        if not problem.usable(point := problem.evaluate(aim)):
            return None
        end = (ahead := site_of(problem, point)).projected(kkt)
        if not (end and site.cost - end.cost > _STEADY * falls[-1]):
            return None
        falls.append(site.cost - end.cost)
        site, powers = end, finite(np.log(end.point.x / site.point.x)) * (np.abs(ahead.x) > 0.5)
    if _ignores_scale(origin, site) or not site_of(problem, site.point).has_room(kkt):
        return None
    growing = np.abs(site.point.x) > 100 * origin.lagrangian.units.x
    return verdict.unbounded(problem, growing, True, -math.inf) if growing.any() else None


def _ignores_scale(near: Site, far: Site) -> bool:
    """Whether `far`, shrunk to the size of `near`, is feasible and has the same cost.

    Such a cost falls for ever along a line that misses zero, and yet has its limit nearby.
    """
    scaled = near.lagrangian
    x = far.point.x / scaled.units.x
    x *= (share := np.linalg.norm(near.x) / np.linalg.norm(x))
    end = scaled.at(np.clip(x, scaled.lower, scaled.upper))
    noise = rounding(scaled.problem, far.point)
    is_same = abs(end.cost - far.cost) < SLIGHT * abs(near.cost - far.cost) + noise
    return is_same and np.abs(end.breaches).max(initial=0) <= FAINT * abs(1 - share)


def doubts(
    problem: Problem, model: KKTModel, step: np.ndarray, allowed: float
) -> Verdict | tuple[str, ...]:
    """An objection to a stationary point, or else the notes on it."""
    weakest, is_convex = model.weakest(), model.is_convex
    notes: tuple[str, ...] = ()
    directions = [] if weakest is None else [weakest]
    if step.any() and (directions or np.abs(step).max() > math.sqrt(problem.tolerance)):
        directions.append(step)
    for direction in directions:  # the list grows
        arcs = [Arc.along(model, side * direction, allowed) for side in (1, -1)]
        for arc in arcs:
            if found := arc.endless(problem) or arc.descent(is_convex):
                return found
            # The way down may be barred by a constraint without a multiplier. Then another may not.
            if not is_convex and len(directions) < 8 and (other := _beside(model, arc, allowed)):
                directions += other
        if any(arc.is_level for arc in arcs) and not notes:
            moving = np.abs(direction) > 1e-3 * np.abs(direction).max()
            notes = verdict.notes(problem, np.zeros_like(moving), moving)
            if found := _saturated(problem, model, moving, allowed):
                return found
    return notes


def _saturated(
    problem: Problem, model: KKTModel, moving: np.ndarray, allowed: float
) -> Verdict | None:
    """A mixed direction ends at the others' walls, and so hides a parameter that has fled alone."""
    if problem.is_quadratic or not problem.is_smooth:
        return None
    x, flattest = model.site.x, np.argsort(model.terms + model.bends)
    for k in flattest[moving[flattest] & (x[flattest] != 0)][:_MOST_AXES]:
        if found := Arc.along(model, x * (np.arange(len(x)) == k), allowed).endless(problem):
            return found
    return None


def _beside(model: KKTModel, arc: Arc, allowed: float) -> list[np.ndarray]:
    """The most negative curvature that is left if what bars this arc is held, if there is any."""
    site, scaled, way = model.site, model.site.lagrangian, arc.direction
    bounds = ((site.x <= scaled.lower) & (way < -FAINT)) | (
        (site.x >= scaled.upper) & (way > FAINT)
    )
    rows = np.abs(scaled.breaches(site.values + _DISTANCES[0] * (site.jacobian @ way))) > FAINT
    if not (bounds.any() or rows.any()):
        return []
    before = model.primal, model.dual
    model.primal, model.dual = np.where(bounds, np.inf, before[0]), np.where(rows, 0, before[1])
    found = model.weakest() if model.factorise(allowed) and not model.is_convex else None
    model.primal, model.dual = before
    return [] if found is None else [found]


class Arc(NamedTuple):
    """The cost at ever farther feasible points along a direction, until it rises."""

    model: KKTModel
    allowed: float
    direction: np.ndarray
    sites: list[Site]
    gains: list[float]  # zero where they are too small to be sure of

    @classmethod
    def along(cls, model: KKTModel, direction: np.ndarray, allowed: float) -> Arc:
        origin, scaled = model.site, model.site.lagrangian
        direction = direction / np.abs(direction).max()
        # Far out, the mere traces of other directions would count.
        main = np.where(np.abs(direction) > 1e-4, direction, 0)
        arc, x, done = cls(model, allowed, direction, [], []), origin.x, 0.0
        for distance in _DISTANCES:
            aim = x + (distance - done) * (direction if distance < 1 else main)
            end = arc._project(aim)
            if end is None or np.abs(end - x).max() < 0.01 * (distance - done):
                break
            site, x, done = scaled.at(end), end, distance
            doubt = allowed + FAINT * abs(origin.cost - site.cost)
            doubt += 1e3 * scaled.problem.precision.value * np.abs(site.gradient * site.x).sum()
            doubt += np.abs(model.multipliers).dot(np.abs(origin.breaches) + np.abs(site.breaches))
            # Far out, the parameters' rounding can make up a first gain, or hide an earlier one.
            blur = rounding(scaled.problem, origin.point, model.own_bends.dot(x * x))
            gain, best = origin.cost - site.cost, max(arc.gains, default=0)
            if not (gain == math.inf or gain >= best - doubt - blur):
                break
            arc.sites.append(site)
            is_sure = gain > doubt + (0.0 if best else blur) or gain == math.inf
            arc.gains.append(gain if is_sure else 0.0)
            if gain == math.inf:
                break
        return arc

    def _project(self, x: np.ndarray) -> np.ndarray | None:
        model = self.model
        return model.site.lagrangian.project(x, model.kkt, model.hessian, model.sides)

    def _behind(self, problem: Problem) -> Site | None:
        """Where the cost first leaves its level, as the parameters shrink along this line."""
        origin, reach = self.model.site, _DISTANCES[len(self.sites) - 1]
        # Further back than a part of the level stretch, a rise may be the direction's own error.
        ways = origin.x / self.direction
        back = self.direction * ways.max(initial=0, where=ways <= reach / _LOPSIDED)
        # A spare term of an exact fit rises too, but by nothing beside the terms that fit.
        terms = min(float(self.model.own_bends.sum()), abs(problem.first_value))
        least = self.allowed + problem.tolerance * terms
        level, high, found = 1.0, 0.0, None
        for _ in range(_SHRINKINGS if back.any() else 0):
            left = math.sqrt(level * high) if high else level / 10
            end = self._project(aim := origin.x - (1 - left) * back)
            if end is None or np.abs(end - aim).max() > 0.1 * left + FAINT**2:
                break
            if (site := origin.lagrangian.at(end)).cost < origin.cost - least:
                return site
            if site.cost > origin.cost + least:
                high, found = left, site
            else:
                level = left
        return found

    def _is_open(self) -> bool:
        """Whether the feasible points go on for ever, also past a wall of the cost."""
        if self._is_complete:
            return True
        end = self._project(aim := self.model.site.x + _DISTANCES[-1] * self.direction)
        return end is not None and np.abs(end - aim).max() <= SLIGHT * _DISTANCES[-1]

    @property
    def _is_complete(self) -> bool:
        """Whether nothing stopped it short of the last distance, or of a cost of minus infinity."""
        return len(self.sites) == len(_DISTANCES) or math.inf in self.gains

    @property
    def is_level(self) -> bool:
        return len(self.sites) >= 4

    def descent(self, is_convex: bool) -> Verdict | None:
        gains = [gain if gain < math.inf else 0.0 for gain in self.gains]
        if not any(gains):
            return None
        nearest = np.argmax(np.array(gains) >= max(gains) - min(self.allowed, max(gains) / 2))
        return self._lower(self.sites[nearest], "" if is_convex else "a saddle")

    def _lower(self, site: Site, place: str) -> Verdict:
        origin = self.model.site
        evidence = f"a move along the constraints gains {origin.cost - site.cost:.2g}"
        escape = site.point._replace(multipliers=origin.point.multipliers)
        return verdict.no_minimum(evidence, escape, place)

    def endless(self, problem: Problem) -> Verdict | None:
        """The verdict if the cost falls all the way. A smooth cost that is level on one side and
        rises on the other falls too, by less than can be seen. A dip there is a way on."""
        gains, site, kkt = self.gains, self.model.site, self.model.kkt
        if gains and gains[-1]:
            if not self._is_complete or _ignores_scale(site, self.sites[-1]):
                return None
        else:
            behind = self._behind(problem) if self.is_level and problem.is_smooth else None
            if behind and behind.cost < site.cost:
                return self._lower(behind, "a plateau")
            if not (behind and self._is_open()) or _ignores_scale(behind, site):
                return None
        is_near = np.abs(site.point.x).max() <= _FAR * (np.abs(problem.start).max() or 1.0)
        if not (is_near or site.has_room(kkt) or is_feasible_near_start(problem, kkt)):
            return None
        settles = gains[-1] < math.inf and (
            gains[-1] - gains[-2] <= 0.5 * (gains[-2] - gains[-3]) + self.allowed
        )
        limit = self.sites[-1].point.value if settles else -math.inf
        growing = np.abs(self.sites[-1].x - self.model.site.x) > 1e-4 * _DISTANCES[len(gains) - 1]
        return verdict.unbounded(problem, growing, True, limit)
