"""Whether a point meets the constraints, and whether its multipliers show that none near can."""

from __future__ import annotations

import numpy as np

from talweg.numerics.lagrangian import Site, site_of
from talweg.numerics.problem import Problem
from talweg.objective import matrices
from talweg.objective.finite_differences import EPSILON
from talweg.optimality import farkas, verdict
from talweg.optimality.kkt_model import FAINT, KKTModel
from talweg.optimality.verdict import Status, Verdict, sentences

FEASIBLE = 1e-10  # of a row's terms, whatever `tol` is
_ROUNDED = 1e-14  # of them, which even the best point may be out by
_CERTAIN = 1e-6  # of a violation: the most that a step may be able to gain of it
SLOPPY = 1e-9  # the relative error of a slope by differences


def is_feasible(problem: Problem, x: np.ndarray) -> bool:
    if not problem.constraints:
        return True
    return not broken_rows(site_of(problem, problem.evaluate(x))).any()


def broken_rows(site: Site) -> np.ndarray:
    """Terms that have grown a thousandfold since the start excuse no more than their rounding."""
    scaled, sizes = site.lagrangian, np.abs(site.breaches)
    broken, is_real = ~(sizes <= FEASIBLE), sizes > _ROUNDED * (site.terms + np.abs(site.values))
    if broken.any() or not is_real.any():
        return broken
    start = scaled.problem.start / scaled.units.x
    terms = matrices.absolute(scaled.jacobian(start)) @ np.where(start, np.abs(start), 1)
    return is_real & (sizes > 1e3 * FEASIBLE * (terms + np.abs(scaled.values(start))))


def breach(problem: Problem, site: Site, broken: np.ndarray) -> Verdict:
    assert problem.constraints
    sizes = np.abs(site.breaches) * broken
    worst = np.arange(len(sizes)) == np.argmax(sizes)
    amount = float((sizes * site.lagrangian.units.rows)[worst][0])
    return verdict.no_minimum(f"it breaks {problem.constraints.names(worst)} by {amount:.2g}")


def conflict(problem: Problem, site: Site) -> Verdict | None:
    """The verdict, if the multipliers prove that no point near this one is feasible.

    With the right signs, Σ yᵢ·(cᵢ − sideᵢ) is not positive at any feasible point. So there is none
    where that sum has a positive minimum. For linear rows this is Farkas's lemma.
    """
    assert problem.constraints
    model = KKTModel(site, 0.0, np.abs(site.breaches) > FAINT)
    y, terms = model.multipliers, model.terms.max()
    excess = float(y.dot(model.gaps))
    if not excess > 10 * FEASIBLE * np.abs(y).sum():
        return None
    if not model.newton(_CERTAIN * excess)[1] <= _CERTAIN * excess + 2 * FEASIBLE * np.abs(y).sum():
        return None
    rows = np.abs(y) > _CERTAIN * np.abs(y).max()
    is_linear = problem.constraints.is_linear[rows].all()
    # A slope that is faint in these units may still lead to a feasible point, far away.
    if (end := site.projected(model.kkt)) and is_feasible(problem, end.point.x):
        return verdict.no_minimum(
            f"it breaks {problem.constraints.names(rows)}, which can be met far from here",
            end.point._replace(multipliers=np.zeros(len(y))),
        )
    if not (is_linear or terms + model.bends.max() > EPSILON * excess):
        return verdict.undecided(
            f"it breaks {problem.constraints.names(rows)}, and no parameter has any effect there"
        )
    if not farkas.is_proof(model, _ROUNDED if problem.constraints.is_exact else SLOPPY):
        return verdict.undecided(
            f"it breaks {problem.constraints.names(rows)}, whose slopes nearly cancel, so that a "
            "feasible point may lie very far from here"
        )
    bounds = (np.abs(model.pressure) > _CERTAIN * terms) & (model.primal > terms)
    what = problem.constraints.names(rows)
    what += f" within the bounds of {problem.names(bounds)}" if bounds.any() else ""
    amount = np.abs(site.breaches * site.lagrangian.units.rows).max()
    if is_linear:
        claim, advice = f"no point meets {what}.", "relax or remove one of them."
    else:
        claim = f"no point near this one meets {what}, and none was found from other starts."
        advice = "relax or remove one of them, or start at a point that meets them."
    least = f"this point is as near as any, and is out by {amount:.2g}."
    return Verdict(Status.INFEASIBLE, sentences(claim, least, advice))
