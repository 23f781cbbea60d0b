"""The default method. It picks among the others by the problem's size and by how the run goes."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass

import numpy as np

from talweg.backends.threads import rehearsing
from talweg.descent import sampling
from talweg.descent.kinks import Rounded, smoothing
from talweg.descent.lbfgs import LBFGS
from talweg.descent.method import Claim, Method, State, Step
from talweg.descent.newton import MOST_PARAMETERS, Newton, solve
from talweg.descent.precision import TOLERANCE, usable, work
from talweg.descent.problem import Point, Problem
from talweg.descent.quadratic import free_parameters, measure
from talweg.descent.retries import retry
from talweg.descent.survey import affords_matrix
from talweg.objective.rewrites.structure import is_piecewise_linear, is_quadratic

_FEW = 100  # parameters, up to which every iteration can afford a Hessian
_MOST = 2000  # free parameters, up to which a slow run turns to Newton's method


class Phase(enum.IntEnum):
    SAMPLE = 0  # solve a sample of the rows
    REFINE = 1  # L-BFGS on all rows, from the sample's curvature
    NEWTON = 2
    QUASI = 3  # L-BFGS from the diagonal
    KINKS = 4


@dataclass(frozen=True)
class Auto:
    """Newton's method for few parameters, L-BFGS for many, and a sample first for many rows."""

    def budget(self, problem: Problem) -> int:
        return 10_000

    def begin(self, problem: Problem, point: Point, tolerance: float) -> State:
        state: State = {"goal": tolerance, "patience": 0, "retried": False, "preconditioned": 0}
        if is_piecewise_linear(problem.cost) and smoothing(problem):
            return _turn(problem, point, state, Phase.KINKS)
        if _starts_with_sample(problem) and np.array_equal(point.x, problem.start):
            return state | {"phase": int(Phase.SAMPLE)}
        return _turn(problem, point, state, _main_phase(problem, point))

    def advance(self, problem: Problem, point: Point, state: State, limit: int) -> Step:
        phase = Phase(state["phase"])
        if phase is Phase.SAMPLE:
            step = _solve_sample(problem, point, state)
        else:
            step = _METHODS[phase].advance(problem, point, state, limit)
            if phase is Phase.NEWTON and (other := retry(problem, step, state)):
                _turn(problem, other, state, phase)
                return Step(other, step.rate)
            following = _next_phase(problem, step, state, phase)
            if following is phase:
                if phase is Phase.QUASI and step.iterations and not step.claim:
                    _precondition(problem, step.point, state)
                return step
            _turn(problem, step.point, state, following)
            if phase is Phase.REFINE:  # this near the minimum, Gauss-Newton is only one more kernel
                state["exact_in"] = 0
        if not step.iterations:
            return self.advance(problem, point, state, limit)
        return step._replace(claim=None)


_METHODS: dict[Phase, Method] = {
    Phase.REFINE: LBFGS(),
    Phase.NEWTON: Newton(),
    Phase.QUASI: LBFGS(),
    Phase.KINKS: Rounded(),
}


def _turn(problem: Problem, point: Point, state: State, phase: Phase) -> State:
    state.update(_METHODS[phase].begin(problem, point, state["goal"]), phase=int(phase))
    return state


def _main_phase(problem: Problem, point: Point) -> Phase:
    # A quadratic needs one Hessian, which the check would measure anyway.
    few = len(problem.start) <= _FEW or (is_quadratic(problem.cost) and affords_matrix(problem))
    cheap = not few and problem.cost.rows and problem.smooth and _price(problem, point) <= 20
    return Phase.NEWTON if few or cheap else Phase.QUASI


def _next_phase(problem: Problem, step: Step, state: State, phase: Phase) -> Phase:
    point, stuck = step.point, step.claim is Claim.STUCK
    if phase is Phase.KINKS:
        return phase
    settled = state["decrease"] <= (state["goal"] or TOLERANCE) * point.magnitude
    if phase is Phase.REFINE:
        return Phase.NEWTON if settled or stuck or state["steps"] >= 15 else phase
    if phase is Phase.NEWTON:
        # At a kink the model fails however short the step, so the trust region collapses.
        blocked = stuck or (state["radius"] < 1e-3 and step.rate < 0.1)
        if blocked and not settled and smoothing(problem):
            return Phase.KINKS
        over = 0 < state["patience"] <= state["steps"] and not (settled or stuck)
        return Phase.QUASI if over else phase
    # Newton's method and L-BFGS take turns, each with about the same work, which doubles.
    turn = max(2 * state["patience"], 6)
    refused = settled and state.get("refusals", 0) > 2 + state["patience"]
    if (stuck and not settled) or refused or not state["steps"] % 10:
        price = _price(problem, point)
        if price < math.inf and (stuck or refused or state["steps"] >= turn * price / 2):
            state["patience"] = turn
            return Phase.NEWTON
    return Phase.KINKS if stuck and not settled and smoothing(problem) else phase


def _price(problem: Problem, point: Point, share: float = 1.0) -> float:
    """About how many L-BFGS iterations take as long as one of Newton's on a `share` of the rows."""
    free = len(free_parameters(problem, point))
    if problem.cost.differentiation != "exact":
        return free if len(point.x) <= 300 else math.inf
    if free > _MOST or len(point.x) > MOST_PARAMETERS:
        return math.inf
    one_pass = 3 * work(problem)
    return 3 + (share * free * one_pass / 6 + free**3 / 2) / (one_pass + 100 * len(point.x) + 3e5)


def _starts_with_sample(problem: Problem) -> bool:
    few = len(problem.start) <= 5 * _FEW
    return few and sampling.sample_size(problem, 8) > 0 and not is_quadratic(problem.cost)


def _solve_sample(problem: Problem, point: Point, state: State) -> Step:
    """Go to the minimum of a sample, if that is lower on all rows too, and choose what follows."""
    count = sampling.sample_size(problem, 1)
    sample = sampling.sample(problem, count)
    cost, setting = problem.cost, problem.cost.setting
    spare = setting.threads > 1 and setting.data.is_local and cost.differentiation == "exact"
    # Closer than its own noise, a sample says nothing about the whole.
    with rehearsing(lambda: cost.changed(threads=1).hessian(point.x), spare):
        reached = solve(sample, sample.evaluate(point.x), 200, 0.5 / count)
    whole = problem.evaluate(reached.x)
    if not (whole.value < point.value and usable(problem, whole)):
        _turn(problem, point, state, _main_phase(problem, point))
        return Step(point, 0.0, iterations=0)
    if problem.smooth and len(point.x) > 4:
        state.update(LBFGS().begin_with(problem, whole, state["goal"], _inverse(sample, reached)))
        state["phase"] = int(Phase.REFINE)
    else:
        _turn(problem, whole, state, Phase.NEWTON)
    return Step(whole, 1.0)


def _inverse(problem: Problem, point: Point) -> np.ndarray:
    """Of the Hessian, with negative curvature taken as positive and level directions left out."""
    quadratic = measure(problem, point)
    basis, values = quadratic.basis, np.abs(quadratic.values)
    known = (values > 1e-14) & ~quadratic.inert
    return (basis[:, known] / values[known]) @ basis[:, known].T


def _precondition(problem: Problem, point: Point, state: State) -> None:
    """Give a slow L-BFGS run a sample's Hessian, once it has spent what that takes."""
    size, steps = len(point.x), state["steps"]
    count = max(2000, 6 * size)
    if steps % 10 or size > _MOST or problem.cost.rows < 2 * count or not problem.smooth:
        return
    share = count / problem.cost.rows
    if steps >= max(_price(problem, point, share) / 2, 3 * state["preconditioned"]):
        sample = sampling.sample(problem, count)
        inverse = _inverse(sample, sample.evaluate(point.x))
        state.update(inverse=inverse, pairs=0, preconditioned=steps)
