"""The profiles of the check, through feasible points. Only their directions come from the rows."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from talweg.numerics.curvature import Direction, Inertia, stand_in_scale
from talweg.numerics.problem import OutOfPasses, Point
from talweg.numerics.tolerances import VISIBLE, measured
from talweg.objective import matrices
from talweg.optimality import digits
from talweg.optimality.kkt_model import KKTModel
from talweg.optimality.profiling import ProfileTest
from talweg.optimality.runaway import out_of_range, runaway
from talweg.optimality.verdict import Status, Verdict
from talweg.optimality.vicinity import SLIGHT, Vicinity


class _Hessian:
    """The Lagrangian's Hessian in the user's units."""

    def __init__(self, model: KKTModel, allowed: float) -> None:
        site, diagonal = model.site, np.abs(matrices.on_diagonal(model.hessian))
        self._hessian, self._units = model.hessian, site.lagrangian.units.x
        # A parameter that the cost and the rows pull both ways is held as firmly as by a curvature.
        firmness = diagonal + model.terms
        is_loose = (model.primal < np.inf) & (firmness * SLIGHT**2 < allowed)
        self.inert = is_loose & (model.bends + model.terms == 0)
        self.free = self.inert | (is_loose & (np.abs(site.x) > 0.5))  # and has not vanished
        self.felt, self.spread = diagonal**0.5 / self._units, float(diagonal @ site.x**2)
        stand_in = stand_in_scale(site.lagrangian.problem, site.point)
        self.natural = self.scale = np.where(firmness > 0, firmness**0.5 / self._units, stand_in)

    def times(self, vector: np.ndarray) -> np.ndarray:
        return self._hessian @ (vector / self._units) / self._units


def by_profiles(
    model: KKTModel, weakest: np.ndarray | None, step: np.ndarray, allowed: float, is_doubtful: bool
) -> Verdict | None:
    """The verdict against a stationary point, if any."""
    problem, units = model.site.lagrangian.problem, model.site.lagrangian.units.x
    point = measured(problem, model.site.point)
    if not (is_doubtful or VISIBLE * point.noise > allowed):  # noise makes pits of any curvature
        return None
    bends = _Hessian(model, allowed)
    if found := digits.by_rounding(problem, point, bends.felt) or digits.by_noise(problem, point):
        return found
    null = [] if weakest is None else [Direction(weakest * units, 0.0)]
    test = ProfileTest(_vicinity(model, point, bends, allowed))
    found = test.objection(bends, Inertia([], null, []), [step * units])
    if found and found.escape:
        return found._replace(escape=found.escape._replace(multipliers=point.multipliers))
    return found


def runaway_along(
    model: KKTModel, step: np.ndarray, allowed: float, is_outward: bool
) -> Verdict | None:
    """The verdict if a point that is not stationary is on its way to infinity."""
    near = _vicinity(model, model.site.point, _Hessian(model, allowed), allowed)
    step = step * model.site.lagrangian.units.x
    with suppress(OutOfPasses):
        if is_outward or near.has_come_far(step):
            found = runaway(near, step)
            if found and found.status is Status.UNBOUNDED:
                return found
            return out_of_range(near.problem, near.point)
    return None


def _vicinity(model: KKTModel, point: Point, bends: _Hessian, allowed: float) -> Vicinity:
    excess = allowed / 4 + np.abs(model.multipliers) @ np.abs(model.site.breaches)
    return Vicinity(model.site.lagrangian.problem, point, bends, excess, bends.spread)
