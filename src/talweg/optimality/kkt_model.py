"""The quadratic model of the Lagrangian at a point, in units that the point itself gives.

Each parameter is measured by its own size, and each row by the size of its terms. A bound or an
inequality acts as a spring of stiffness |multiplier| / distance (Coleman and Li 1996). That allows
a step up to it and no further, so nobody has to decide which constraints are active.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from talweg.numerics.kkt import KKT
from talweg.numerics.lagrangian import Site
from talweg.numerics.problem import finite
from talweg.objective import matrices

FAINT = 1e-7  # of its terms, below which a slope or a multiplier may be zero
_SHIFTS = 1e-12, *np.logspace(-8, 0.5, 18)  # of the curvature's terms
_WEAK = 1e4  # times the least shift, below which a curvature is in doubt
_ROUNDS = 6  # of inverse iteration; five times as many where the shift has to be large


class KKTModel:
    """Of weight·J + yᵀc, for the point's own multipliers y. The `broken` rows hold nothing."""

    def __init__(self, site: Site, weight: float = 1.0, broken: np.ndarray | None = None) -> None:
        scaled, x = site.lagrangian, site.x
        broken = np.zeros(len(site.values), bool) if broken is None else broken
        self.site, self.kkt = site, scaled.problem.recall(KKT) or scaled.problem.keep(KKT())
        y = scaled.multipliers(site.point)
        sides = np.where(y > 0, scaled.high, scaled.low)
        self.multipliers = y = np.where(np.isfinite(sides), y, 0)  # so that no sign is wrong
        self.gaps = np.where(y != 0, site.values - sides, 0)
        self.hessian = scaled.hessian(x, y, weight)

        slope, l1 = site.slope(y, weight), weight * scaled.l1
        self.bends = matrices.absolute(self.hessian) @ np.ones(len(x))
        self.terms = weight * np.abs(finite(site.gradient)) + l1
        self.own = float(self.terms.sum())
        self.terms += matrices.combination(np.abs(y), matrices.absolute(site.jacobian))
        # The slope on the side that leads down, and how far that side reaches.
        right, left = slope + np.where(x >= 0, l1, -l1), slope + np.where(x > 0, l1, -l1)
        self.pressure = slope = np.where(right < 0, right, np.maximum(left, 0))
        room = np.where(slope > 0, x - scaled.lower, scaled.upper - x)
        room = np.where((l1 > 0) & (slope * x > 0), np.minimum(room, np.abs(x)), room)
        faint = FAINT * (self.terms + self.bends)
        is_held = ((room == 0) & (np.abs(slope) > faint)) | ((left < -faint) & (right > faint))
        is_held |= scaled.lower == scaled.upper
        self.slope = np.where(is_held | (room == 0), 0, slope)
        self.primal = np.where(is_held, np.inf, np.where(self.slope, np.abs(slope) / room, 0))

        is_pressed = (np.abs(y) > FAINT * self.terms.max()) & ~broken
        dual = np.where(is_pressed, np.abs(self.gaps / y), np.inf)
        self.dual = np.where((scaled.low == scaled.high) & ~broken, 0, dual)
        self.sides = np.where(self.dual * np.abs(y) <= FAINT, sides, np.nan)
        self.sides = np.where(scaled.low == scaled.high, scaled.low, self.sides)
        self.gap = float(np.abs(y * self.gaps)[~broken].sum())
        self.is_convex = False

    @cached_property
    def own_bends(self) -> np.ndarray:
        """`bends` of the cost alone."""
        hessian = self.site.lagrangian.hessian(self.site.x, 0 * self.multipliers)
        return matrices.absolute(hessian) @ np.ones(len(self.slope))

    def newton(self, least: float) -> tuple[np.ndarray, float]:
        """The step, and the decrease that it and the gaps leave. A move of a parameter by its
        own size costs at `least` this much, and so does little along a level direction."""
        if not self.factorise(least):
            return np.zeros(len(self.slope)), math.inf
        step = self._solve(-self.slope)
        return step, abs(float(self.slope.dot(step))) + self.gap

    def predictor(self) -> tuple[np.ndarray, np.ndarray]:
        """The step that also closes the gaps, and its multipliers, by the last factorisation."""
        step, change = self.kkt.solve(-self.slope / self._unit, -self.gaps)
        return step, self.multipliers + self._unit * change

    def factorise(self, least: float) -> bool:
        """With the smallest shift of the diagonal that makes the model convex along the rows."""
        self._unit = unit = float(max(self.terms.max(), self.bends.max(), least)) or 1.0
        ones, least = np.ones(len(self.slope)), least or 1e-30 * unit
        hessian = matrices.scaled(self.hessian, ones / unit, ones)
        for share in _SHIFTS:
            self._shift, self.is_convex = least + share * self.bends, share == _SHIFTS[0]
            primal = (self.primal + self._shift) / unit
            if self.kkt.factorise(hessian, self.site.jacobian, primal, self.dual * unit):
                return True
        return False

    def weakest(self) -> np.ndarray | None:
        """A direction of about the least curvature along the active constraints, unless that is
        clearly positive. Inverse iteration finds it, with the last factorisation."""
        random = np.random.default_rng(self.site.lagrangian.problem.seed)
        direction = random.standard_normal(len(self.slope)) / np.sqrt(self._shift)
        for count in range(_ROUNDS if self.is_convex else 5 * _ROUNDS):
            direction /= math.sqrt(direction.dot(self._shift * direction))
            direction = self._solve(self._shift * direction)
            gain = math.sqrt(direction.dot(self._shift * direction))
            if not gain > (1 / _WEAK if count else 0):
                return None
        bend = (1 / gain - 1) * direction.dot(self._shift * direction)
        is_clear = gain < 0.5 and bend > _WEAK * _SHIFTS[0] * direction.dot(self.bends * direction)
        return None if self.is_convex and is_clear else direction

    def _solve(self, force: np.ndarray) -> np.ndarray:
        return self.kkt.solve(force / self._unit, np.zeros(len(self.dual)))[0]
