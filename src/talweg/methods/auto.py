"""The default method. It only chooses among the others, by their prices and by how the run goes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from talweg.backends.threads import rehearsing
from talweg.methods import working_set
from talweg.methods.lbfgs import LBFGS, LBFGSState
from talweg.methods.method import Method, Step
from talweg.methods.newton import Newton, NewtonState, has_gauss_newton
from talweg.methods.smoothing import Smoothing, SmoothingState, kinks
from talweg.methods.working_set import WorkingSetState
from talweg.numerics import sparse, work
from talweg.numerics.dense import Dense
from talweg.numerics.problem import Point, Problem
from talweg.numerics.subproblem import is_wide
from talweg.numerics.tolerances import negligible

_CHEAP = 20  # iterations of L-BFGS: Newton's method runs throughout if its own take no longer
_AFTER_SAMPLE = 15  # the most iterations of L-BFGS between a sample's minimum and Newton's method
_SAMPLE_STEPS = 200  # of Newton's method, at most
_FIRST_TURN = 6  # iterations of Newton's method, where it takes turns with L-BFGS
_GLANCE = 2  # iterations of L-BFGS between looks at how fast it converges
_FAR = 32  # times the iterations so far, that such a look may foresee
_REVIEW = 10  # iterations of L-BFGS between looks at the prices


@dataclass
class AutoState:
    """`inner` is None before a sample is solved."""

    inner: NewtonState | LBFGSState | SmoothingState | WorkingSetState | None
    steps: int = 0  # of the inner method
    turn: int = 0  # the steps of Newton's last turn, or 0 if it takes no turns
    resting: LBFGSState | None = None  # during such a turn
    marks: tuple[float, ...] = ()  # the cost at the last three glances at L-BFGS
    sampled_at: int = 0  # the step at which a sample's Hessian last preconditioned L-BFGS
    has_opening: bool = False  # whether L-BFGS leads, or has led, Newton's method from the start


@dataclass(frozen=True)
class Auto(Method[AutoState]):
    """Newton's method for few parameters, L-BFGS for many, and a sample first for many rows.

    >>> tw.minimize(np.cosh, 1.0, method=tw.methods.Auto()).converged
    True
    """

    takes_shortcuts = True

    def patience(self) -> float:
        return 200  # on rounded kinks the true cost is only looked at now and then

    def begin(self, problem: Problem, point: Point) -> AutoState:
        if problem.is_piecewise_linear and kinks(problem):
            return AutoState(Smoothing().begin(problem, point))
        if is_wide(problem):
            return AutoState(WorkingSetState())
        sampled = len(point.x) <= 5 * work.FEW and work.sample_size(problem, 8)
        if sampled and not problem.is_quadratic and np.array_equal(point.x, problem.start):
            return AutoState(None)
        return AutoState(_first_method(problem, point))

    def advance(self, problem: Problem, point: Point, state: AutoState, limit: int) -> Step:
        inner = state.inner
        if isinstance(inner, SmoothingState):
            return Smoothing().advance(problem, point, inner, limit)
        state.steps += 1
        following: NewtonState | LBFGSState | SmoothingState | None
        if isinstance(inner, NewtonState):
            step = Newton().advance(problem, point, inner, limit)
            following = _after_newton(problem, step, state, inner)
            may_open = not (inner.convex or state.turn or state.has_opening)
            if may_open and _needs_opening(problem, point):
                step, following = Step(point, iterations=0), LBFGS().begin(problem, point)
                state.has_opening = True
        elif isinstance(inner, WorkingSetState):
            step = working_set.advance(problem, point, inner)
            following = _first_method(problem, step.point) if inner.is_over else None
        elif inner:
            step = LBFGS().advance(problem, point, inner, limit)
            following = _after_lbfgs(problem, step, state, inner)
        else:
            step, following = _solve_sample(problem, point)
        if following is None:
            return step
        state.inner, state.steps = following, 0
        if not step.iterations:
            return self.advance(problem, point, state, limit)
        return step._replace(decrement=math.inf)


def _prefers_newton(problem: Problem, point: Point) -> bool:
    # A quadratic needs one Hessian, which the check would measure anyway.
    if work.affords_newton(problem) or (problem.is_quadratic and work.affords_matrix(problem)):
        return True
    return bool(problem.cost.rows) and problem.is_free and work.newton_at(problem, point) <= _CHEAP


def _first_method(problem: Problem, point: Point) -> NewtonState | LBFGSState:
    if _prefers_newton(problem, point):
        return NewtonState(has_gauss_newton(problem))
    return LBFGS().begin(problem, point)


def _needs_opening(problem: Problem, point: Point) -> bool:
    """Whether L-BFGS should take the first steps, given that the Hessian is not convex.

    Newton's steps are then longest in the parameters that matter least so far, and they leave a
    mixture's components without rows. Steps down the gradient move those least. Smaller problems
    need no such care, since the search for starts mends their bad ends.
    """
    is_start = len(point.x) > work.SEARCHED and np.array_equal(point.x, problem.start)
    return is_start and problem.is_exact and not problem.cost.is_least_squares


def _exact_newton() -> NewtonState:
    """After L-BFGS the quick falls are over, and Gauss-Newton would only be one more program."""
    return NewtonState(gauss_newton=False)


def _is_done(problem: Problem, step: Step) -> bool:
    return step.decrement is not None and step.decrement <= negligible(problem, step.point)


def _after_newton(
    problem: Problem, step: Step, state: AutoState, inner: NewtonState
) -> LBFGSState | SmoothingState | None:
    # At a kink the model fails however short the step, so the trust region collapses.
    if (
        step.rate < 0.1
        and inner.has_collapsed(step.point)
        and not problem.is_smooth
        and kinks(problem)
    ):
        return Smoothing().begin(problem, step.point)
    # Its turn lasts for as long as it takes most of each step.
    over = not (inner.convex or inner.gauss_newton) or (
        state.steps >= state.turn and step.rate < 0.5
    )
    if state.turn and over and not (step.halt or _is_done(problem, step)):
        return state.resting
    return None


def _after_lbfgs(
    problem: Problem, step: Step, state: AutoState, inner: LBFGSState
) -> NewtonState | None:
    point = step.point
    if state.has_opening or (inner.has_matrix and not state.sampled_at):  # or it follows a sample
        near = step.halt or (step.decrement or 0) <= 1e4 * negligible(problem, point)
        most = len(point.x) if state.has_opening else _AFTER_SAMPLE
        return _exact_newton() if near or state.steps >= most else None
    is_due = step.halt or state.steps % _GLANCE == 0
    if is_due and (following := _sparse_newton(problem, step, state)):
        state.turn, state.resting = max(2 * state.turn, _FIRST_TURN), inner
        return following
    if not (step.halt or state.steps % _REVIEW == 0):
        return None
    # The two methods take turns, each with about the same work, which doubles.
    turn, price = max(2 * state.turn, _FIRST_TURN), work.newton_at(problem, point)
    if price < math.inf and (step.halt or state.steps >= turn * price / 2):
        state.turn, state.resting = turn, inner
        if step.halt:
            return _exact_newton()
        if Dense(problem, point).is_convex:  # so try the whole step, which no scales distort
            return replace(_exact_newton(), radius=math.inf)
    elif not step.halt:
        _precondition(problem, point, state, inner)
    return None


def _sparse_newton(problem: Problem, step: Step, state: AutoState) -> NewtonState | None:
    """Its turn comes once L-BFGS has taken as long as that would, or is seen to be going to."""
    point, turn = step.point, max(2 * state.turn, _FIRST_TURN)
    state.marks = (*state.marks[-2:], point.value)
    outlook = float(state.steps)
    # Only a sum of squares or a quadratic is sure to need few of Newton's steps. A slow start on
    # rows is mostly due to their uneven counts, which L-BFGS's own preconditioner mends.
    is_sure = problem.cost.is_least_squares or problem.is_quadratic
    if is_sure and not (state.turn or problem.cost.rows):
        outlook = max(
            outlook, min(_remaining(state.marks, negligible(problem, point)), _FAR * outlook)
        )
    if outlook < 2 * _CHEAP or work.affords_newton(problem):
        return None
    price = sparse.price(problem, 2 ** math.floor(math.log2(outlook)))
    if not (price < work.newton_at(problem, point) and (step.halt or outlook >= turn * price / 2)):
        return None
    return NewtonState(has_gauss_newton(problem) and not state.turn, sparse=True)


def _remaining(marks: tuple[float, ...], negligible: float) -> float:
    """The iterations until the gains are negligible, if they go on shrinking as they last did."""
    if len(marks) < 3 or not (gains := -np.diff(marks)).min() > negligible > 0:
        return 0.0
    rate = math.log(gains[0] / gains[1]) / _GLANCE
    return math.log(gains[1] / negligible) / rate if rate > 0 else math.inf


def _solve_sample(problem: Problem, point: Point) -> tuple[Step, NewtonState | LBFGSState]:
    """Go to the minimum of a sample, if that is lower on all rows too, and choose what follows."""
    cost, count = problem.cost, work.sample_size(problem, 1)
    sample, data = problem.sample(count), cost.setting.data
    sample.tolerance = 0.5 / count  # closer than its own noise, a sample says nothing of the whole
    spare = cost.setting.threads > 1 and bool(data and data.is_local) and problem.is_exact
    with rehearsing(lambda: cost.changed(threads=1).hessian(point.x), spare):
        reached = _sample_minimum(sample, sample.evaluate(point.x))
    whole = problem.evaluate(reached.x)
    if not (whole.value < point.value and problem.usable(whole)):
        return Step(point, iterations=0), _first_method(problem, point)
    if not problem.is_free or len(point.x) <= 4:
        return Step(whole), NewtonState(has_gauss_newton(problem))
    following = LBFGS().begin(problem, whole)
    following.preconditioner = Dense(sample, reached).inverse()
    return Step(whole), following


def _sample_minimum(sample: Problem, point: Point) -> Point:
    """Closer than its tolerance is of no use, so the last digits are not polished."""
    method = Auto()
    state = AutoState(NewtonState(has_gauss_newton(sample)))
    for _ in range(_SAMPLE_STEPS + len(point.x) if sample.usable(point) else 0):
        step = method.advance(sample, point, state, 1)
        gain, point = point.value - step.point.value, step.point
        is_whole = step.rate == 1 and isinstance(state.inner, NewtonState)
        if step.halt or _is_done(sample, step) or (is_whole and gain <= negligible(sample, point)):
            break
    return point


def _precondition(problem: Problem, point: Point, state: AutoState, inner: LBFGSState) -> None:
    """Give a slow L-BFGS run a sample's Hessian, once it has spent what that takes."""
    count = max(2000, 6 * len(point.x))
    if problem.cost.rows <= 2 * count or not problem.is_free:
        return
    price = work.newton_at(problem, point, count / problem.cost.rows)
    if state.steps >= max(price / 2, 3 * state.sampled_at):
        sample, state.sampled_at = problem.sample(count), state.steps
        if (curvature := Dense(sample, sample.evaluate(point.x))).is_convex:
            inner.preconditioner, inner.pairs = curvature.inverse(), 0
