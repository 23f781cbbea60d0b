"""The check under constraints. It belongs to no method and depends on no units.

A point brings its multipliers, which are only a claim to be verified. It must be *feasible*. It
must be *stationary*: with multipliers of the right signs, Newton's step on the Lagrangian must gain
nothing that matters. And its *curvature* along the active constraints must be positive, or else
the cost itself must not fall along the direction in doubt.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from talweg.numerics.kkt import KKT
from talweg.numerics.lagrangian import Site, is_feasible_near_start, site_of
from talweg.numerics.lifting import lifting
from talweg.numerics.problem import Point, Problem, finite
from talweg.numerics.tolerances import negligible
from talweg.objective import matrices
from talweg.objective.constraints import Constraints
from talweg.objective.finite_differences import EPSILON
from talweg.optimality import farkas, verdict
from talweg.optimality.kkt_model import FAINT, KKTModel
from talweg.optimality.verdict import Status, Verdict, sentences

FEASIBLE = 1e-10  # of a row's terms, whatever `tol` is
_ROUNDED = 1e-14  # of them, which even the best point may be out by
_CERTAIN = 1e-6  # of a violation: the most that a step may be able to gain of it
_DISTANCES = 1e-3 * 4.0 ** np.arange(21)  # along a direction, in the parameters' own sizes
_CANCELLATION = 1e3  # times the cost's own slope, up to which the rows' slopes count as its terms
_FAR = 1e3  # times the start's size, from which a parameter may be on its way to infinity
_QUADRUPLINGS = 64  # along a curve: a factor of 1e38, as far as a profile goes
_STEADY = 0.99  # of one fall of the cost, that the next must reach if there is to be no limit
_SLOPPY = 1e-9  # the relative error of a slope by differences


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
    if (broken := _broken_rows(site)).any():
        found = _conflict(problem, site) if is_last else _runaway(problem, site)
        return found or _broken(problem, site, broken)

    model = KKTModel(site, 1.0, np.zeros(len(site.values), bool))
    allowed = _allowed(problem, model)
    step, decrement = model.newton(allowed)
    predicted = (
        f"the curvature along the constraints predicts a further decrease of {decrement:.2g}"
    )
    if not decrement <= allowed:
        is_outward = np.abs(step).max() > 0.01 and step.dot(site.x) > 0
        if is_outward and (
            found := _Walk.along(model, step, allowed).endless(problem)
            or _along_powers(problem, site, step, allowed)
        ):
            return found
        if is_last and step.any() and not model.is_convex:  # a saddle may be why it is stuck
            doubts = _doubts(problem, model, step, allowed)
            if isinstance(doubts, Verdict):
                return doubts
        return verdict.no_minimum(f"{predicted}, above {allowed:.2g}")
    if EPSILON * np.abs(model.multipliers).sum() > allowed:
        names = problem.constraints.names(
            EPSILON * np.abs(model.multipliers) > allowed / len(site.values)
        )
        return verdict.undecided(
            f"the rounding of {names} alone changes the cost by more than {allowed:.2g}, as where "
            "constraints or bounds only touch each other"
        )
    doubts = _doubts(problem, model, step, allowed)
    if isinstance(doubts, Verdict):
        return doubts
    if wrong := _wrong_jacobian(problem, point, model.multipliers != 0):
        return wrong
    evidence = f"the constraints hold, and {predicted}, within {allowed:.2g}"
    is_active = ~np.isnan(model.sides) & (site.lagrangian.low < site.lagrangian.high)
    is_active = is_active[: own.size]
    active = [f"Active: {own.names(is_active)}."] if is_active.any() else []
    return verdict.minimum(evidence, (*active, *doubts))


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
    error = problem.precision.gradient if problem.constraints.is_exact else _SLOPPY

    def for_sizes(sizes: np.ndarray) -> float:
        spread = float(sizes.dot(matrices.absolute(model.hessian) @ sizes)) * (share or 1.0)
        terms = share * float(model.terms.dot(sizes))
        # Only a cost that has vanished beside its terms is measured by how far it has fallen.
        has_vanished = point.magnitude <= math.sqrt(problem.tolerance) * (spread + terms)
        usual = negligible(problem, point, spread, math.inf if has_vanished else 0.0)
        return usual + problem.tolerance**2 * spread + 10 * error * terms

    x, most = np.abs(model.site.x), problem.tolerance * abs(problem.first_value) or math.inf
    return min(for_sizes(np.ones(len(x))), for_sizes(x) + most)


def _runaway(problem: Problem, site: Site) -> Verdict | None:
    """Iterates that flee along curved rows always break them. Their way is that from the start."""
    x, start = site.point.x, np.abs(problem.start)
    has_fled = np.abs(x) > _FAR * (start.max() or 1.0)
    if not (has_fled.any() and site.point.value < problem.first_value):
        return None
    if not (end := site.projected(problem.recall(KKT) or KKT())):
        return None
    return _along_powers(problem, end, end.x * has_fled, negligible(problem, end.point))


def _along_powers(problem: Problem, site: Site, step: np.ndarray, allowed: float) -> Verdict | None:
    """The verdict if the cost falls without limit along curved rows.

    Far out, such a curve is a power law. So this walk is straight in the parameters' logarithms.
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
    if not site_of(problem, site.point).has_room(kkt):
        return None
    growing = np.abs(site.point.x) > 100 * origin.lagrangian.units.x
    return verdict.unbounded(problem, growing, True, -math.inf) if growing.any() else None


def is_feasible(problem: Problem, x: np.ndarray) -> bool:
    if not problem.constraints:
        return True
    return not _broken_rows(site_of(problem, problem.evaluate(x))).any()


def _broken_rows(site: Site) -> np.ndarray:
    """Terms that have grown a thousandfold since the start excuse no more than their rounding."""
    scaled, sizes = site.lagrangian, np.abs(site.breaches)
    broken, is_real = ~(sizes <= FEASIBLE), sizes > _ROUNDED * (site.terms + np.abs(site.values))
    if broken.any() or not is_real.any():
        return broken
    start = scaled.problem.start / scaled.units.x
    terms = matrices.absolute(scaled.jacobian(start)) @ np.where(start, np.abs(start), 1)
    return is_real & (sizes > 1e3 * FEASIBLE * (terms + np.abs(scaled.values(start))))


def _broken(problem: Problem, site: Site, broken: np.ndarray) -> Verdict:
    assert problem.constraints
    sizes = np.abs(site.breaches) * broken
    worst = np.arange(len(sizes)) == np.argmax(sizes)
    amount = float((sizes * site.lagrangian.units.rows)[worst][0])
    return verdict.no_minimum(f"it breaks {problem.constraints.names(worst)} by {amount:.2g}")


def _conflict(problem: Problem, site: Site) -> Verdict | None:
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
    if not farkas.is_proof(model, _ROUNDED if problem.constraints.is_exact else _SLOPPY):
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


def _doubts(
    problem: Problem, model: KKTModel, step: np.ndarray, allowed: float
) -> Verdict | tuple[str, ...]:
    """An objection to a stationary point, or else the notes on it."""
    weakest, is_convex = model.weakest(), model.is_convex
    notes: tuple[str, ...] = ()
    directions = [] if weakest is None else [weakest]
    if step.any() and (directions or np.abs(step).max() > math.sqrt(problem.tolerance)):
        directions.append(step)
    for direction in directions:  # the list grows
        walks = [_Walk.along(model, side * direction, allowed) for side in (1, -1)]
        for walk in walks:
            if found := walk.endless(problem) or walk.descent(is_convex):
                return found
            # The way down may be barred by a constraint without a multiplier. Then another may not.
            if not is_convex and len(directions) < 8 and (other := _beside(model, walk, allowed)):
                directions += other
        if any(walk.is_level for walk in walks) and not notes:
            moving = np.abs(direction) > 1e-3 * np.abs(direction).max()
            notes = verdict.notes(problem, np.zeros_like(moving), moving)
    return notes


def _beside(model: KKTModel, walk: _Walk, allowed: float) -> list[np.ndarray]:
    """The most negative curvature that is left if what bars this walk is held, if there is any."""
    site, scaled, way = model.site, model.site.lagrangian, walk.direction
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


class _Walk(NamedTuple):
    """The cost at ever farther feasible points along a direction, until it rises."""

    model: KKTModel
    allowed: float
    direction: np.ndarray
    sites: list[Site]
    gains: list[float]  # zero where they are too small to be sure of

    @classmethod
    def along(cls, model: KKTModel, direction: np.ndarray, allowed: float) -> _Walk:
        origin, scaled = model.site, model.site.lagrangian
        direction = direction / np.abs(direction).max()
        # Far out, the mere traces of other directions would count.
        main = np.where(np.abs(direction) > 1e-4, direction, 0)
        walk, x, done = cls(model, allowed, direction, [], []), origin.x, 0.0
        for distance in _DISTANCES:
            aim = x + (distance - done) * (direction if distance < 1 else main)
            end = walk._project(aim)
            if end is None or np.abs(end - x).max() < 0.01 * (distance - done):
                break
            site, x, done = scaled.at(end), end, distance
            doubt = allowed + FAINT * abs(origin.cost - site.cost)
            doubt += 1e3 * scaled.problem.precision.value * np.abs(site.gradient * site.x).sum()
            doubt += np.abs(model.multipliers).dot(np.abs(origin.breaches) + np.abs(site.breaches))
            gain = origin.cost - site.cost
            if not (gain == math.inf or gain >= max(walk.gains, default=0) - doubt):
                break
            walk.sites.append(site)
            walk.gains.append(gain if gain > doubt or gain == math.inf else 0.0)
            if gain == math.inf:
                break
        return walk

    def _project(self, x: np.ndarray) -> np.ndarray | None:
        model = self.model
        return model.site.lagrangian.project(x, model.kkt, model.hessian, model.sides)

    def _rises_behind(self) -> bool:
        """Whether the cost rises as the parameters shrink along this line, by factors of ten."""
        origin, lead = self.model.site, np.argmax(np.abs(self.direction))
        back = self.direction * max(origin.x[lead] / self.direction[lead], 0)
        for left in np.logspace(-1, -15, 15) if back.any() else ():
            end = self._project(aim := origin.x - (1 - left) * back)
            if end is None or np.abs(end - aim).max() > 0.1 * left + FAINT**2:
                break
            if origin.lagrangian.at(end).cost > origin.cost + self.allowed:
                return True
        return False

    @property
    def is_level(self) -> bool:
        return len(self.sites) >= 4

    def descent(self, is_convex: bool) -> Verdict | None:
        gains = [gain if gain < math.inf else 0.0 for gain in self.gains]
        if not any(gains):
            return None
        lowest = self.sites[int(np.argmax(gains))].point
        lowest = lowest._replace(multipliers=self.model.site.point.multipliers)
        evidence = f"a move along the constraints gains {max(gains):.2g}"
        return verdict.no_minimum(evidence, lowest, "" if is_convex else "a saddle")

    def endless(self, problem: Problem) -> Verdict | None:
        """The verdict if the cost falls all the way. A smooth cost that is level on one side and
        rises on the other falls too, by less than can be seen."""
        gains = self.gains
        if not (len(gains) == len(_DISTANCES) or math.inf in gains):
            return None
        if not (gains[-1] or (problem.is_smooth and self._rises_behind())):
            return None
        site, kkt = self.model.site, self.model.kkt
        is_near = np.abs(site.point.x).max() <= _FAR * (np.abs(problem.start).max() or 1.0)
        if not (is_near or site.has_room(kkt) or is_feasible_near_start(problem, kkt)):
            return None
        settles = gains[-1] < math.inf and gains[-1] - gains[-2] <= 0.5 * (gains[-2] - gains[-3])
        limit = self.sites[-1].point.value if settles else -math.inf
        growing = np.abs(self.sites[-1].x - self.model.site.x) > 1e-4 * _DISTANCES[len(gains) - 1]
        return verdict.unbounded(problem, growing, True, limit)
