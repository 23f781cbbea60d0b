"""The check under constraints. It belongs to no method and depends on no units.

A point brings its multipliers, which are only a claim to be verified. It must be *feasible*. It
must be *stationary*: with multipliers of the right signs, Newton's step on the Lagrangian must gain
nothing that matters. And its *curvature* along the active constraints must be positive, or else
the cost itself must not fall along the direction in doubt.
"""

from __future__ import annotations

import math

import numpy as np

from talweg.numerics.lagrangian import site_of
from talweg.numerics.lifting import lifting
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import negligible
from talweg.objective import matrices
from talweg.objective.constraints import Constraints
from talweg.objective.finite_differences import EPSILON
from talweg.optimality import verdict
from talweg.optimality.arcs import Arc, along_powers, doubts, runaway
from talweg.optimality.feasibility import SLOPPY, breach, broken_rows, conflict
from talweg.optimality.kkt_model import KKTModel
from talweg.optimality.verdict import Verdict

_CANCELLATION = 1e3  # times the cost's own slope, up to which the rows' slopes count as its terms


def judge(problem: Problem, point: Point, is_last: bool) -> Verdict:
    """`is_last` says that the method has nothing more to try."""
    assert problem.constraints
    if not (lifted := lifting(problem)):
        return _judge(problem, point, is_last, problem.constraints)
    lifted.problem.first_value = problem.first_value
    found = _judge(lifted.problem, lifted.up(point), is_last, problem.constraints)
    lost = None if found.lost is None else found.lost[: point.x.size]
    return found._replace(escape=found.escape and lifted.down(found.escape), lost=lost)


def _judge(problem: Problem, point: Point, is_last: bool, own: Constraints) -> Verdict:
    """The user's `own` constraints are the first of the problem's."""
    assert problem.constraints
    site = site_of(problem, point)
    if not site.is_usable:
        return verdict.undecided("the cost, its slope or a constraint is not finite")
    if (broken := broken_rows(site)).any():
        found = conflict(problem, site) if is_last else runaway(problem, site)
        return found or breach(problem, site, broken)

    model = KKTModel(site, 1.0, np.zeros(len(site.values), bool))
    allowed = _allowed(problem, model)
    step, decrement = model.newton(allowed)
    predicted = (
        f"the curvature along the constraints predicts a further decrease of {decrement:.2g}"
    )
    if not decrement <= allowed:
        is_outward = np.abs(step).max() > 0.01 and step.dot(site.x) > 0
        if is_outward and (
            found := Arc.along(model, step, allowed).endless(problem)
            or along_powers(problem, site, step, allowed)
        ):
            return found
        if is_last and step.any() and not model.is_convex:  # a saddle may be why it is stuck
            doubt = doubts(problem, model, step, allowed)
            if isinstance(doubt, Verdict):
                return doubt
        return verdict.no_minimum(f"{predicted}, above {allowed:.2g}")
    if EPSILON * np.abs(model.multipliers).sum() > allowed:
        names = problem.constraints.names(
            EPSILON * np.abs(model.multipliers) > allowed / len(site.values)
        )
        return verdict.undecided(
            f"the rounding of {names} alone changes the cost by more than {allowed:.2g}, as where "
            "constraints or bounds only touch each other"
        )
    doubt = doubts(problem, model, step, allowed)
    if isinstance(doubt, Verdict):
        return doubt
    if wrong := _wrong_jacobian(problem, point, model.multipliers != 0):
        return wrong
    evidence = f"the constraints hold, and {predicted}, within {allowed:.2g}"
    is_active = ~np.isnan(model.sides) & (site.lagrangian.low < site.lagrangian.high)
    is_active = is_active[: own.size]
    active = [f"Active: {own.names(is_active)}."] if is_active.any() else []
    return verdict.minimum(evidence, (*active, *doubt))


def _wrong_jacobian(problem: Problem, point: Point, rows: np.ndarray) -> Verdict | None:
    """Multipliers can balance a wrong slope as well as a true one."""
    assert problem.constraints
    if not (found := problem.constraints.mismatch(point.x, rows)):
        return None
    name, column, given, measured = found
    return verdict.undecided(
        f"the jac of {name} gives {given:.3g} for {problem.cost.setting.parameters.name(column)}, "
        f"but the function's own slope is {measured:.3g}"
    )


def _allowed(problem: Problem, model: KKTModel) -> float:
    """What is negligible, with the errors of the slopes. Huge multipliers excuse nothing.

    Nor does a vanished parameter whose slope is near a pole, as that of a root is near zero.
    """
    assert problem.constraints
    point, total = model.site.point, float(model.terms.sum())
    share = min(_CANCELLATION * model.own / total, 1.0) if total else 1.0
    error = problem.precision.gradient if problem.constraints.is_exact else SLOPPY

    def for_sizes(sizes: np.ndarray) -> float:
        spread = float(sizes.dot(matrices.absolute(model.hessian) @ sizes)) * (share or 1.0)
        terms = share * float(model.terms.dot(sizes))
        # Only a cost that has vanished beside its terms is measured by how far it has fallen.
        has_vanished = point.magnitude <= math.sqrt(problem.tolerance) * (spread + terms)
        usual = negligible(problem, point, spread, math.inf if has_vanished else 0.0)
        return usual + problem.tolerance**2 * spread + 10 * error * terms

    x, most = np.abs(model.site.x), problem.tolerance * abs(problem.first_value) or math.inf
    return min(for_sizes(np.ones(len(x))), for_sizes(x) + most)
