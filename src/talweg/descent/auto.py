"""The default method. It picks among the others by the problem's size and by how the run goes."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass, replace

import numpy as np

from talweg.descent.kinks import Rounded, smoothing
from talweg.descent.lbfgs import LBFGS
from talweg.descent.method import Claim, Method, State, Step
from talweg.descent.newton import MOST_PARAMETERS, Newton, solve
from talweg.descent.precision import COSTLY, TOLERANCE, usable, work
from talweg.descent.problem import Point, Problem
from talweg.descent.quadratic import free_parameters, measure
from talweg.objective.structure import is_piecewise_linear, is_quadratic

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
        state: State = {"goal": tolerance, "patience": 0, "retried": False}
        if is_piecewise_linear(problem.cost) and smoothing(problem):
            return _turn(problem, point, state, Phase.KINKS)
        if _sample_size(problem) and np.array_equal(point.x, problem.start):
            return state | {"phase": int(Phase.SAMPLE)}
        return _turn(problem, point, state, _main_phase(problem))

    def advance(self, problem: Problem, point: Point, state: State, limit: int) -> Step:
        phase = Phase(state["phase"])
        if phase is Phase.SAMPLE:
            return _solve_sample(problem, point, state) or self.advance(
                problem, point, state, limit
            )
        step = _METHODS[phase].advance(problem, point, state, limit)
        if phase is Phase.NEWTON and (step.claim or state["steps"] == 100) and not state["retried"]:
            state["retried"] = bool(step.claim)
            if other := _retry(problem, step.point):
                _turn(problem, other, state, phase)
                return Step(other, step.rate)
        following = _next_phase(problem, step, state, phase)
        if following is phase:
            return step
        _turn(problem, step.point, state, following)
        if phase is Phase.REFINE:
            state["exact_in"] = 0  # this near the minimum, Gauss-Newton would be one more kernel
        return (
            step._replace(claim=None)
            if step.iterations
            else self.advance(problem, point, state, limit)
        )


_METHODS: dict[Phase, Method] = {
    Phase.REFINE: LBFGS(),
    Phase.NEWTON: Newton(),
    Phase.QUASI: LBFGS(),
    Phase.KINKS: Rounded(),
}


def _turn(problem: Problem, point: Point, state: State, phase: Phase) -> State:
    state.update(_METHODS[phase].begin(problem, point, state["goal"]), phase=int(phase))
    return state


def _main_phase(problem: Problem) -> Phase:
    return Phase.NEWTON if len(problem.start) <= _FEW else Phase.QUASI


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
    if (
        stuck
        or refused
        or (not state["steps"] % 10 and state["steps"] >= turn * _price(problem, point) / 2)
    ):
        if _price(problem, point) < math.inf and not (stuck and settled):
            state["patience"] = turn
            return Phase.NEWTON
    return Phase.KINKS if stuck and not settled and smoothing(problem) else phase


def _retry(problem: Problem, point: Point) -> Point | None:
    """A lower point from the start again, with shorter steps, if this run has lost a parameter.

    One long step can carry a parameter to where it no longer matters, or to where it only
    matters together with another. The cost then falls for ever, slowly, away from the minimum.
    """
    start, last = np.abs(problem.start), problem.cache.get("hessian")
    lost = np.abs(point.x) > 300 * start
    if last is not None:
        faint = last.scale * problem.sizes(point.x)[last.free] <= 1e-3 * math.sqrt(point.magnitude)
        lost[last.free] |= faint & (point.x != problem.start)[last.free]
    if not (lost & (start > 0)).any() or is_quadratic(problem.cost) or work(problem) > COSTLY:
        return None
    first = problem.evaluate(problem.start)
    for widest in (0.3, 0.1):
        other = solve(problem, first, 300, widest=widest)
        if other.value < point.value - 1e-3 * point.magnitude:
            return other
    return None


def _price(problem: Problem, point: Point) -> float:
    """About how many iterations of L-BFGS take as long as one of Newton's method."""
    free = len(free_parameters(problem, point))
    if problem.cost.differentiation != "exact":
        return free if len(point.x) <= 300 else math.inf
    if free > _MOST or len(point.x) > MOST_PARAMETERS:
        return math.inf
    one_pass = 3 * work(problem)
    return 3 + (free * one_pass / 6 + free**3 / 2) / (one_pass + 100 * len(point.x) + 3e5)


def _sample_size(problem: Problem) -> int:
    """How many rows to solve first, or 0 if that would save little."""
    size, rows = len(problem.start), problem.cost.rows
    count = max(2000, 100 * size)
    worthwhile = rows >= 8 * count and size <= 5 * _FEW
    return count if worthwhile and not is_quadratic(problem.cost) else 0


def _solve_sample(problem: Problem, point: Point, state: State) -> Step | None:
    """Go to the minimum of a sample, if that is lower on all rows too, and choose what follows."""
    count, rows = _sample_size(problem), problem.cost.rows
    # One row from each of `count` equal stretches: sorted rows are covered, and no period is met.
    offsets = np.random.default_rng(problem.seed).random(count)
    cost = problem.cost.subset(((np.arange(count) + offsets) * (rows / count)).astype(int))
    sample = replace(problem, cost=cost, share=problem.share * count / rows)
    # Closer than its own noise a sample says nothing, and its rare rows would run away.
    reached = solve(sample, sample.evaluate(point.x), 200, 0.5 / count)
    whole = problem.evaluate(reached.x)
    if not (whole.value < point.value and usable(problem, whole)):
        _turn(problem, point, state, _main_phase(problem))
        return None
    if problem.smooth and len(point.x) > 4:
        quadratic = measure(sample, reached)
        basis, values = quadratic.basis, np.abs(quadratic.values)
        known = (values > 1e-14) & ~quadratic.inert
        inverse = (basis[:, known] / values[known]) @ basis[:, known].T
        state.update(
            LBFGS().begin_with(problem, whole, state["goal"], inverse), phase=int(Phase.REFINE)
        )
    else:
        _turn(problem, whole, state, Phase.NEWTON)
    return Step(whole, 1.0)
