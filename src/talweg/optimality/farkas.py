"""Whether multipliers prove a conflict however far the parameters go in which it is linear.

With the right signs, Σ yᵢ·(cᵢ − sideᵢ) is not positive at any feasible point. The faintest slope
takes that sum down to zero in the end, unless a bound comes first. So each slope Σ yᵢ·∂cᵢ must
cancel to the rounding of its own terms. The rows then conflict as they stand, or with their last
digits changed. A method's multipliers are less accurate than that, and are refined first.
"""

import numpy as np

from talweg.numerics.kkt import KKT
from talweg.objective import matrices
from talweg.optimality.kkt_model import FAINT, KKTModel

_ROUNDS = 30  # of refinement, each of which may drop multipliers that were only noise


def is_proof(model: KKTModel, accuracy: float) -> bool:
    """`model` is that of the sum, and `accuracy` the relative error of the rows' slopes."""
    y = model.multipliers
    # A barrier leaves idle rows faint multipliers, which may be too faint for refinement to remove.
    is_faint = np.abs(y) < FAINT * np.abs(y).max()
    choices = (y, np.where(is_faint, 0, y)) if y[is_faint].any() else (y,)
    return any(_cancels(model, each, accuracy) for each in choices)


def _cancels(model: KKTModel, y: np.ndarray, accuracy: float) -> bool:
    site, scaled = model.site, model.site.lagrangian
    needed, kkt = 0.5 * model.multipliers.dot(model.gaps), KKT()
    is_level, ones = model.bends <= FAINT * model.terms, np.ones(len(y))
    must_cancel = is_level & np.isinf(scaled.lower) & np.isinf(scaled.upper)
    for _ in range(_ROUNDS):
        slope = site.slope(y, 0.0)
        terms = matrices.combination(np.abs(y), matrices.absolute(site.jacobian))
        room = np.where(slope > 0, site.x - scaled.lower, scaled.upper - site.x)
        is_real = (np.abs(slope) > accuracy * terms) & is_level
        falls = np.where(is_real, np.abs(slope) * room, 0)
        if y.dot(model.gaps) - falls.sum() > needed:
            return True
        if not y.dot(model.gaps) > needed:
            return False
        # The least relative changes of the multipliers that cancel those slopes.
        must_cancel |= falls > 0.5 * needed / len(falls)
        units = 1 / np.where(terms > 0, terms, 1)
        parts = matrices.scaled(site.jacobian, y, units).T
        if not kkt.factorise(
            matrices.diagonal(ones), parts, 0 * y, np.where(must_cancel, 0, np.inf)
        ):
            return False
        factors = 1 + kkt.solve(0 * y, -slope * units)[0]
        y = np.where(factors > FAINT, y * factors, 0)
    return False
