"""The phases of the interior-point method, and when it goes from one to another.

    rigid ── huge multipliers, or tiny steps ──→ elastic: rows may be broken at a rising price
    rigid ── no step is accepted ──→ restoration ── the filter accepts a point ──→ rigid
    elastic ── rows are broken at the last price ──→ restoration, to its end
    restoration ── the violation has a minimum ──→ rigid, from another start

Once the barrier is small, each of its falls is followed by a crossover, which may end the run.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from talweg.methods.interior_point.barrier import FIRST_BARRIER, Iterate, Iteration
from talweg.methods.interior_point.crossover import cross_over
from talweg.methods.interior_point.form import PUSH, STEEPEST, Form, interior, sizes, units_at
from talweg.methods.method import Halt, Method, Step, stuck
from talweg.numerics.kkt import KKT
from talweg.numerics.lagrangian import (
    Lagrangian,
    Site,
    Units,
    is_feasible_near_start,
    site_of,
    sizes_at,
)
from talweg.numerics.lifting import lifting
from talweg.numerics.problem import Point, Problem, finite

_CROSSOVER = 1e-5  # the barrier from which the active set is guessed
_LEAST_BARRIER = 1e-30
_WARM = 1e-6  # the barrier and the push from the bounds, after the check has found a lower point
_RESTORED = 0.9  # of the violation, at which the search for a feasible point ends
_RESTORATION_PRICE = 1e3  # ρ: of a violation, beside the barrier
_INFEASIBLE = 1e-11  # the barrier at which that search gives up
_LARGEST_MULTIPLIER = 1e3  # a larger first estimate is not believed
_DEGENERATE = 1e8  # a multiplier beyond which rows become elastic
_CRAWL = 15  # successive steps of under a hundredth, after which they do too
_FIRST_PRICE, _LAST_PRICE = 1e2, 1e8  # of an elastic row. Beyond the last, the cost is left out.
_CROWD = 4  # bounds for each parameter, beyond which the first barrier is lowered
_CHANGES = 100  # of the state without a step, after which no step will come
_HELD = 1e-9  # a smaller breach is left to the crossover
_RESTARTS = 0.1, 2.0, -2.0  # how far from the start, in its units; the last two are opposite
_OUTGROWN = 1e4  # the factor between sizes and their units, at which a stuck run takes new ones
_RENEWALS = 2  # of the units
_FLED = 1e20  # times the largest unit, beyond which a parameter is not followed

_Last = Callable[[], Point]  # the run's point, which is seldom needed and takes a pass to lift


@dataclass
class InteriorState:
    units: Units
    main: Iterate
    restoring: Iterate | None = None  # during the search for a feasible point
    price: float = math.inf  # of breaking a row
    short: int = 0  # successive short steps
    restarts: int = 0
    renewals: int = 0

    @property
    def is_elastic(self) -> bool:
        return self.price < math.inf

    def start_at(self, space: _Workspace, x: np.ndarray) -> None:
        self.main, self.restoring = _first(space, x, math.inf), None
        self.price, self.short = math.inf, 0


class _Workspace:
    """What follows from the units, and is not worth saving."""

    def __init__(self, problem: Problem, units: Units) -> None:
        assert problem.constraints
        self.units, self.kkt = units, problem.recall(KKT) or problem.keep(KKT())
        self.form = cache(partial(Form, problem, units))
        self.lagrangian = Lagrangian(problem, problem.constraints, units)
        self.last: Site | None = None

    def site(self, form: Form, iterate: Iterate) -> Site:
        x = iterate.variables[: form.size]
        if self.last is None or not np.array_equal(self.last.x, x):
            self.last = form.lagrangian.at(x)
        return self.last

    def iteration(self, form: Form, iterate: Iterate) -> Iteration:
        return Iteration(form, self.kkt, iterate, self.site(form, iterate))

    def point(self, site: Site, iterate: Iterate) -> Point:
        self.last = site
        return self.lagrangian.point(site, iterate.multipliers[: len(self.units.rows)])


def _workspace(problem: Problem, units: Units) -> _Workspace:
    known = problem.recall(_Workspace)
    return known if known and known.units is units else problem.keep(_Workspace(problem, units))


@dataclass(frozen=True)
class InteriorPoint(Method[InteriorState]):
    """Follows the minima of a barrier problem to the boundary, and then meets that exactly."""

    takes_shortcuts = True

    def budget(self, problem: Problem) -> int:
        return 3000

    def patience(self) -> float:
        return math.inf  # the cost may rise all the way, from an infeasible start

    def begin(self, problem: Problem, point: Point) -> InteriorState:
        if lifted := lifting(problem):
            return self.begin(lifted.problem, lifted.up(point))
        is_warm = point.multipliers is not None
        x = _usable_interior(problem, point, _WARM if is_warm else PUSH)
        size = sizes(problem, point)
        units = units_at(problem, x, _grown(problem, point, size) if is_warm else size)
        space = _workspace(problem, units)
        return InteriorState(units, _first(space, x, math.inf, is_warm))

    def advance(self, problem: Problem, point: Point, state: InteriorState, limit: int) -> Step:
        if not (lifted := lifting(problem)):
            return _advance(problem, lambda: point, state)
        step = _advance(lifted.problem, partial(lifted.up, point), state)
        return step._replace(point=lifted.down(step.point))


def _advance(problem: Problem, last: _Last, state: InteriorState) -> Step:
    for _ in range(_CHANGES):
        space = _workspace(problem, state.units)
        if state.restoring:
            step = _restore(problem, state, space)
        else:
            step = _descend(problem, last, state, space)
        if step and not (step.halt and _renew(problem, step.point, state)):
            return step
    return stuck(last())


def _grown(problem: Problem, point: Point, units: np.ndarray) -> np.ndarray:
    """`units`, with the sizes at `point` in place of those that are far from them."""
    size = sizes_at(problem, point)
    is_far = (size > _OUTGROWN * units) | (_OUTGROWN * size < units)
    return np.where(is_far, size, units)


def _renew(problem: Problem, point: Point, state: InteriorState) -> bool:
    """Begin again at `point`, if the run may be stuck only because its units are too coarse."""
    if state.renewals == _RENEWALS or np.abs(point.x).max() > _FLED * state.units.x.max():
        return False
    if not ((size := _grown(problem, point, state.units.x)) < state.units.x).any():
        return False
    x = _usable_interior(problem, point, _WARM * min((size / state.units.x).min(), 1))
    state.units, state.renewals = units_at(problem, x, size), state.renewals + 1
    state.start_at(_workspace(problem, state.units), x)
    return True


def _usable_interior(problem: Problem, point: Point, push: float) -> np.ndarray:
    """The push from the bounds must not lead out of the cost's domain."""
    plain = Lagrangian.plain(problem)
    for share in (1, 1e-3, 1e-6):
        pushed = interior(problem, point.x, share * push, point)
        if np.array_equal(pushed, point.x) or plain.at(pushed).is_usable:
            break
    return pushed


def _first(space: _Workspace, x: np.ndarray, price: float, is_warm: bool = False) -> Iterate:
    form = space.form(1.0, price)
    # Far more bounds than parameters would together outweigh the cost.
    share = min(_CROWD * form.size / max(len(form.bounded), 1), 1)
    barrier = _WARM if is_warm else share * FIRST_BARRIER
    site = space.last = form.lagrangian.at(x / space.units.x)
    v = form.variables(site, barrier, _WARM if is_warm else PUSH)
    if price < math.inf:
        return _central(form, site, v, barrier)
    pressures = barrier / form.distances(v) if is_warm else np.full(len(form.bounded), share)
    violation = max(float(np.abs(form.residuals(site, v)).sum()), 1.0)
    multipliers = _multipliers(form, space.kkt, site, pressures)
    return Iterate(v, multipliers, pressures, barrier, violation)


def _central(form: Form, site: Site, v: np.ndarray, barrier: float) -> Iterate:
    """The start of an elastic form, at which all its rows hold."""
    v = form.stretched(site, v, barrier)
    pressures = np.minimum(barrier / form.distances(v), max(10 * form.price, 1e3))
    return Iterate(v, np.zeros(len(site.values)), pressures, barrier, 1.0)


def _multipliers(form: Form, kkt: KKT, site: Site, pressures: np.ndarray) -> np.ndarray:
    """Those that leave the least slope, by least squares."""
    size, zeros = form.size, np.zeros(len(site.values))
    slope = form.slope(site, zeros) - form.by_variable(form.sides * pressures)
    hessian = form.lagrangian.hessian(site.x, zeros, 0.0)
    primal = np.where(form.is_fixed[:size], np.inf, 1.0)
    dual = np.where(form.is_idle, np.inf, form.by_row(np.ones(len(form.rows))))
    if not kkt.factorise(hessian, site.jacobian, primal, dual):
        return zeros
    found = kkt.solve(-slope[:size], form.by_row(form.signs * slope[size:]))[1]
    return found if np.abs(found).max(initial=0) <= _LARGEST_MULTIPLIER else zeros


def _descend(problem: Problem, last: _Last, state: InteriorState, space: _Workspace) -> Step | None:
    """An iteration on the cost, or None if only the state has changed."""
    form, main = space.form(1.0, state.price), state.main
    iteration = space.iteration(form, main)
    site, largest = iteration.site, np.abs(main.multipliers[: form.own_rows]).max()
    is_broken = np.abs(site.breaches[: form.own_rows]).max() > _HELD
    if np.abs(site.point.x).max() > _FLED * space.units.x.max():
        is_false = is_broken and state.is_elastic  # a way down that only a breach allows
        if is_false:
            return _start_again(problem, last(), state, space)
        return _look_for_conflict(problem, last(), state, space)
    is_troubled = largest > _DEGENERATE or state.short >= _CRAWL
    if is_troubled and not state.is_elastic and not state.restarts % 2:
        _make_elastic(problem, state, site)
        return None
    while iteration.is_solved():
        if largest > 0.99 * state.price and is_broken and main.barrier <= FIRST_BARRIER:
            if state.price >= _LAST_PRICE:
                _begin_restoration(state, space, iteration)
            else:
                state.price *= 100
                main.scale(100)
            return None
        if (barrier := main.barrier) < _LEAST_BARRIER:
            return _last_step(problem, last(), space)
        main.lower_barrier()
        if barrier < _CROSSOVER and (step := _cross_over(main, space, site)):
            return step
    if found := iteration.step():
        end, share = found
        if iteration.was_cut and not state.is_elastic:  # so its multipliers are not believed
            main.multipliers = _multipliers(form, space.kkt, end, main.pressures)
        state.short = state.short + 1 if share < 0.01 else 0
        return Step(space.point(end, main), share, math.inf)
    if iteration.holds():
        main.damp_or_give_up()
    elif state.is_elastic:
        state.main = _central(form, site, main.variables, main.barrier)
    else:
        _begin_restoration(state, space, iteration)
    return None


def _look_for_conflict(
    problem: Problem, point: Point, state: InteriorState, space: _Workspace
) -> Step | None:
    """The run has fled to where rounding would hide one. So it is looked for from the start."""
    if site_of(problem, point).has_room(space.kkt) or is_feasible_near_start(problem, space.kkt):
        return stuck(point)
    state.start_at(space, _usable_interior(problem, problem.evaluate(problem.start), PUSH))
    _begin_restoration(state, space, space.iteration(space.form(1.0, math.inf), state.main))
    state.price = _LAST_PRICE
    return None


def _last_step(problem: Problem, point: Point, space: _Workspace) -> Step:
    """Without a crossover, as at a saddle, the widened sides are still to be taken back."""
    site = site_of(problem, point)
    end = site.projected(space.kkt) if site.breaches.any() else None
    if not end or np.abs(end.x - site.x).max() > _WARM:  # rows that only touch ask for more
        return stuck(point)
    return Step(end.point._replace(multipliers=point.multipliers), 1.0, halt=Halt.STUCK)


def _make_elastic(problem: Problem, state: InteriorState, site: Site) -> None:
    """Rows that may be broken always leave an interior, and their multipliers stay below the price.

    This is SNOPT's elastic mode (Gill, Murray and Saunders 2005).
    """
    # A cost that has grown steeper than its start showed gets a new unit, so that prices tell.
    growth = max(float(np.abs(finite(site.gradient)).max()) / STEEPEST, 1)
    state.units = Units.near(state.units.x, growth * state.units.cost, state.units.rows)
    state.price, space = _FIRST_PRICE, _workspace(problem, state.units)
    state.main = _first(space, interior(problem, site.point.x, PUSH**2, site.point), state.price)


def _cross_over(main: Iterate, space: _Workspace, site: Site) -> Step | None:
    count = len(space.units.rows)
    own = site if count == len(site.values) else space.lagrangian.site(site.point)
    if not (found := cross_over(own, main.multipliers[:count], space.kkt)):
        return None
    return Step(space.lagrangian.point(found.site, found.multipliers), 1.0, 0.0)


def _begin_restoration(state: InteriorState, space: _Workspace, iteration: Iteration) -> None:
    site, main = iteration.site, state.main
    iteration.remember(iteration.trial(site, main.variables))
    barrier = max(main.barrier, np.abs(iteration.residuals).max()) / _RESTORATION_PRICE
    state.restoring = _central(space.form(0.0, 1.0), site, main.variables, barrier)
    state.restoring.centre = site.x


def _restore(problem: Problem, state: InteriorState, space: _Workspace) -> Step | None:
    """An iteration on the violation alone, which goes on until the main filter accepts a point."""
    form, iterate = space.form(0.0, 1.0), state.restoring
    assert iterate
    iteration = space.iteration(form, iterate)
    while iteration.is_solved():
        if iterate.barrier < _INFEASIBLE:
            return _start_again(problem, space.point(iteration.site, iterate), state, space)
        iterate.lower_barrier()
    if not (found := iteration.step()):
        iterate.variables = form.stretched(iteration.site, iterate.variables, iterate.barrier)
        iterate.is_centred = iteration.holds()
        return None
    (site, share), main, rigid = found, state.main, space.form(1.0, math.inf)
    if not state.is_elastic:
        v = rigid.stretched(site, iterate.variables, main.barrier)
        judge = Iteration(rigid, space.kkt, main, site)
        end = judge.trial(site, v)
        if end.theta <= _RESTORED * main.filter[-1, 0] and judge.is_new(end):
            main.variables, state.restoring = v, None
            main.pressures = np.minimum(main.barrier / rigid.distances(v), _LARGEST_MULTIPLIER)
            main.multipliers = _multipliers(rigid, space.kkt, site, main.pressures)
    return Step(space.point(site, iterate), share, math.inf)


def _start_again(
    problem: Problem, end: Point, state: InteriorState, space: _Workspace
) -> Step | None:
    """This attempt has found no feasible point. Another start may, and every other one is rigid."""
    assert problem.constraints
    is_final = state.restoring and problem.constraints.is_linear.all()
    if state.restarts == len(_RESTARTS) or is_final:
        return Step(end, 1.0, halt=Halt.STUCK)
    state.restarts += 1
    way = np.random.default_rng([problem.seed, state.restarts // 2, 2]).uniform(
        -1, 1, problem.start.size
    )
    way += 0.5 * np.sign(way)
    x = interior(problem, problem.start + _RESTARTS[state.restarts - 1] * state.units.x * way)
    with problem.probing():
        if space.lagrangian.at(x / state.units.x).is_usable:
            state.start_at(space, x)
    return None
