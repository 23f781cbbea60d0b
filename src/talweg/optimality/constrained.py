"""The check under constraints. It belongs to no method and depends on no units.

A point brings its multipliers, which are only a claim to be verified. It must be *feasible*. It
must be *stationary*: with multipliers of the right signs, Newton's step on the Lagrangian must gain
nothing that matters. And its *curvature* along the active constraints must be positive, or else
the cost itself must not fall along the direction in doubt.
"""

from __future__ import annotations

import math

import numpy as np

from talweg.numerics.kkt import KKT
from talweg.numerics.lagrangian import Site, is_feasible_near_start, site_of
from talweg.numerics.lifting import lifting
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import negligible
from talweg.objective import matrices
from talweg.objective.constraints import Constraints
from talweg.objective.finite_differences import EPSILON
from talweg.optimality import verdict
from talweg.optimality.arcs import Arc, by_arcs
from talweg.optimality.constrained_profiles import by_profiles, runaway_along
from talweg.optimality.feasibility import SLOPPY, breach, broken_rows, conflict
from talweg.optimality.kkt_model import KKTModel
from talweg.optimality.verdict import Status, Verdict
from talweg.optimality.vicinity import FAR

_OUTWARD = 0.01  # of a parameter's size, in a step that may be on the way to infinity
_STILL_FALLS = 0.01  # of the cost, which the slope says that doubling the parameters gains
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
    found = _by_kkt(problem, point, is_last, own)
    if found.status is Status.UNBOUNDED and _is_feasible_by_rounding(problem, point):
        return verdict.undecided("the constraints may hold only by rounding, so far out")
    return found


def _by_kkt(problem: Problem, point: Point, is_last: bool, own: Constraints) -> Verdict:
    assert problem.constraints
    site = site_of(problem, point)
    if not site.is_usable:
        return verdict.undecided("the cost, its slope or a constraint is not finite")
    if (broken := broken_rows(site)).any():
        found = conflict(problem, site) if is_last else _flight_from_outside(problem, site)
        return found or breach(problem, site, broken)

    model = KKTModel(site)
    allowed = _allowed(problem, model)
    step, decrement = model.newton(allowed)
    predicted = (
        f"the curvature along the constraints predicts a further decrease of {decrement:.2g}"
    )
    if not decrement <= allowed:
        if found := _flight(model, step, allowed):
            return found
        if is_last and step.any() and not model.is_convex:  # a saddle may be why it is stuck
            doubt = _doubts(model, step, allowed)
            if isinstance(doubt, Verdict):
                return doubt
        return verdict.no_minimum(f"{predicted}, above {allowed:.2g}")
    # Far out on an endless slope, the cost's size dwarfs any decrease that curvature predicts.
    if _is_far(problem, point) and model.slope.dot(site.x) < _STILL_FALLS * point.value < 0:
        return verdict.no_minimum("the cost still falls as the parameters grow")
    if EPSILON * np.abs(model.multipliers).sum() > allowed:
        names = problem.constraints.names(
            EPSILON * np.abs(model.multipliers) > allowed / len(site.values)
        )
        return verdict.undecided(
            f"the rounding of {names} alone changes the cost by more than {allowed:.2g}, as where "
            "constraints or bounds only touch each other"
        )
    doubt = _doubts(model, step, allowed)
    if isinstance(doubt, Verdict):
        return doubt
    if wrong := _wrong_jacobian(problem, point, model.multipliers != 0):
        return wrong
    evidence = f"the constraints hold, and {predicted}, within {allowed:.2g}"
    is_active = ~np.isnan(model.sides) & (site.lagrangian.low < site.lagrangian.high)
    is_active = is_active[: own.size]
    active = [f"Active: {own.names(is_active)}."] if is_active.any() else []
    return verdict.minimum(evidence, (*active, *doubt))


def _doubts(model: KKTModel, step: np.ndarray, allowed: float) -> Verdict | tuple[str, ...]:
    """An objection to a stationary point, or else the notes on it."""
    problem, weakest = model.site.lagrangian.problem, model.weakest()
    directions = [] if weakest is None else [weakest]
    if step.any() and (directions or np.abs(step).max() > math.sqrt(problem.tolerance)):
        directions.append(step)
    found = None
    is_constant = problem.is_quadratic and not (model.own or model.own_bends.any())
    if not (is_constant or _is_quadratic_programme(problem)):
        found = by_profiles(model, weakest, step, allowed, bool(directions))
    if found and found.status is Status.UNBOUNDED:
        return found
    # Arcs are longer than a profile's first steps, and go round constraints that bar a saddle.
    doubt = by_arcs(problem, model, directions, allowed)
    return doubt if isinstance(doubt, Verdict) else found or doubt


def _flight(model: KKTModel, step: np.ndarray, allowed: float) -> Verdict | None:
    """The verdict if a point that is not stationary is on its way to infinity."""
    problem = model.site.lagrangian.problem
    is_outward = np.abs(step).max() > _OUTWARD and step.dot(model.site.x) > 0
    if (
        is_outward
        and problem.is_quadratic
        and (found := Arc.along(model, step, allowed).endless(problem))
    ):
        return found
    return (
        None
        if _is_quadratic_programme(problem)
        else runaway_along(model, step, allowed, is_outward)
    )


def _is_quadratic_programme(problem: Problem) -> bool:
    """Whether arcs are straight and the cost is a parabola along them, so that they tell all."""
    assert problem.constraints
    return problem.is_quadratic and bool(problem.constraints.is_linear.all())


def _flight_from_outside(problem: Problem, site: Site) -> Verdict | None:
    """Iterates that flee along curved rows always break them."""
    if not (_is_far(problem, site.point) and site.point.value < problem.first_value):
        return None
    if not (end := site.projected(problem.recall(KKT) or KKT())):
        return None
    model = KKTModel(site_of(problem, end.point._replace(multipliers=site.point.multipliers)))
    allowed = negligible(problem, end.point)
    return _flight(model, model.newton(allowed)[0], allowed)


def _is_feasible_by_rounding(problem: Problem, point: Point) -> bool:
    """Far out, rounding alone may seem to meet constraints that conflict."""
    if not _is_far(problem, point):
        return False
    kkt = problem.recall(KKT) or KKT()
    return not (site_of(problem, point).has_room(kkt) or is_feasible_near_start(problem, kkt))


def _is_far(problem: Problem, point: Point) -> bool:
    return np.abs(point.x).max() > FAR * (np.abs(problem.start).max() or 1.0)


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
        may_fit_exactly = point.value >= -abs(problem.first_value)  # unlike one that has plunged
        return (
            usual + (problem.tolerance**2 * spread if may_fit_exactly else 0) + 10 * error * terms
        )

    x, most = np.abs(model.site.x), problem.tolerance * abs(problem.first_value) or math.inf
    return min(for_sizes(np.ones(len(x))), for_sizes(x) + most)
