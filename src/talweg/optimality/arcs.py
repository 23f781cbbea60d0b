"""Settles what the Lagrangian leaves in doubt, by the cost itself along arcs of feasible points."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from talweg.numerics.lagrangian import Site
from talweg.numerics.problem import Problem
from talweg.numerics.tolerances import rounding
from talweg.optimality import verdict
from talweg.optimality.kkt_model import FAINT, KKTModel
from talweg.optimality.verdict import Verdict

_DISTANCES = 1e-3 * 4.0 ** np.arange(21)  # along a direction, in the parameters' own sizes


def by_arcs(
    problem: Problem, model: KKTModel, directions: list[np.ndarray], allowed: float
) -> Verdict | tuple[str, ...]:
    """An objection to a stationary point, or else the notes on it."""
    is_convex, directions = model.is_convex, directions.copy()
    notes: tuple[str, ...] = ()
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
    return notes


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
        """The verdict if a quadratic falls all the way, and without slowing."""
        if not (problem.is_quadratic and self._is_complete):
            return None
        if math.inf not in self.gains and not self.gains[-1] > 2 * self.gains[-2] > 0:
            return None
        growing = (
            np.abs(self.sites[-1].x - self.model.site.x) > 1e-4 * _DISTANCES[len(self.sites) - 1]
        )
        return verdict.unbounded(problem, growing, True, -math.inf)
