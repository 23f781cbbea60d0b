"""The one loop. It owns stopping, the history and the callback, for every method."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from talweg.backends.deadline import OutOfTime, until
from talweg.descent.check import judge
from talweg.descent.history import Entry, Recorder
from talweg.descent.method import UNDERWAY, Claim, Method, State, Step
from talweg.descent.precision import precision
from talweg.descent.problem import Point, Problem, Status, Verdict

INTERRUPTED = Verdict(Status.STOPPED, "by a keyboard interrupt.")
_SUSPECTS = {
    "exact": "try another start or bounds, or raise tol if the cost loses digits here.",
    "user": "compare `gradient` with the cost's own, or leave it out.",
    "finite differences": "finite differences cannot pass a kink, a jump or noise in the cost.",
}


class Iterate(NamedTuple):
    """What a callback is given after each iteration. `params` is its own copy."""

    iteration: int
    params: Any
    cost: float
    learning_rate: float


class Terms(NamedTuple):
    """When a run ends, and who is told on the way."""

    max_iter: int | None
    max_time: float | None
    deadline: float  # on the monotonic clock
    tolerance: float  # of the check
    exhaustive: bool  # run the whole budget, as with tol=0
    escapes: bool  # whether the run may jump to a lower point that the check found
    callback: Callable[[Iterate], object] | None
    resumable: bool = False  # whether the state is saved, so that no step may be cut short

    def last_moment(self) -> float:
        """When work that begins now is given up."""
        return max(self.deadline, time.monotonic()) + grace(self.max_time)


def grace(max_time: float | None) -> float:
    """How late work may end: a tenth of `max_time`, or half a second."""
    return max((max_time or 0) / 10, 0.5)


@dataclass
class Run:
    """One descent from one start: everything that a checkpoint has to hold."""

    problem: Problem
    point: Point
    state: State
    recorder: Recorder
    iteration: int = 0
    rate: float = math.nan
    claim: Claim | None = None  # not yet looked into
    remark: str = ""
    attempt: int = 0  # how many times a shrinking rate has started again
    verdict: Verdict = INTERRUPTED  # until the run has ended

    @property
    def status(self) -> Status:
        return self.verdict.status

    def entry(self) -> Entry:
        point = self.point
        slope = self.problem.slope(point)
        return self.iteration, point.value, point.x, self.rate, math.sqrt(slope.dot(slope))

    def take(self, step: Step) -> None:
        self.point, self.claim, self.remark = step.point, step.claim, step.remark
        if step.iterations:
            self.iteration += step.iterations
            self.rate = step.rate
            self.recorder.add(self.entry(), step.trail)


def begin(problem: Problem, method: Method, point: Point, terms: Terms, attempt: int) -> Run:
    state = _fresh(problem, method, point, terms)
    run = Run(problem, point, state, Recorder(point.x.size), attempt=attempt)
    run.recorder.add(run.entry())
    return run


def descend(run: Run, method: Method, terms: Terms, watch: Callable[[Run, float], None]) -> Verdict:
    """Advance `run` to its end. `watch(run, now)` is called wherever the run could be resumed."""
    problem, callback = run.problem, terms.callback
    budget = method.budget(problem) if terms.max_iter is None else terms.max_iter
    while True:
        now = time.monotonic()
        watch(run, now)
        if run.claim is Claim.DIVERGED:
            return _diverged(run, terms)
        if run.claim is not None:
            verdict = _check(run, terms)
            if verdict.status is not Status.STALLED:
                return verdict
            if verdict.escape is not None and terms.escapes and run.iteration < budget:
                run.state = _fresh(problem, method, verdict.escape, terms)
                step = Step(verdict.escape, 1.0 if math.isnan(run.rate) else run.rate)
            elif run.claim is Claim.STUCK:
                advice = run.remark or _SUSPECTS[problem.cost.differentiation]
                return Verdict(Status.STALLED, sentences(verdict.message, advice), verdict.notes)
            else:
                run.state["refusals"] += 1
                run.claim = None
                continue
        elif run.iteration >= budget or now >= terms.deadline:
            return _out_of_budget(run, terms, budget)
        else:
            limit = budget - run.iteration if callback is None else 1
            try:
                with until(math.inf if terms.resumable else terms.last_moment()):
                    step = method.advance(problem, run.point, run.state, limit)
            except OutOfTime:
                return _out_of_budget(run, terms, budget)
        run.take(step)
        if callback is not None and step.iterations:
            params = problem.objective.parameters.unflatten(run.point.x.copy())
            answer = callback(Iterate(run.iteration, params, run.point.value, run.rate))
            if answer is True or answer is np.True_:  # not what a `write` or a `plot` returns
                return Verdict(Status.STOPPED, f"by the callback, at iteration {run.iteration}.")


def sentences(*parts: str) -> str:
    """Join sentences that each start in lower case."""
    first, *rest = filter(None, parts)
    return " ".join([first, *(part[0].upper() + part[1:] for part in rest)])


def _check(run: Run, terms: Terms) -> Verdict:
    try:
        with until(terms.last_moment()):
            return judge(run.problem, run.point, terms.tolerance)
    except OutOfTime:
        message = f"max_time={terms.max_time:g} ran out before the point could be checked."
        return Verdict(Status.BUDGET, sentences(message, "raise max_time."))


def _fresh(problem: Problem, method: Method, point: Point, terms: Terms) -> State:
    tolerance = 0.0 if terms.exhaustive else max(terms.tolerance, precision(problem).tolerance)
    return {"refusals": 0} | method.begin(problem, point, tolerance)


def _diverged(run: Run, terms: Terms) -> Verdict:
    # An overflow on the way down may be the cost's doing and not the rate's.
    costs = run.recorder.trail(run.entry()).cost
    if len(costs) > 1 and costs[-1] < costs[:-1].min():
        verdict = _check(run, terms)
        if verdict.status is Status.UNBOUNDED:
            return verdict
    return Verdict(Status.DIVERGED, run.remark)


def _out_of_budget(run: Run, terms: Terms, budget: int) -> Verdict:
    if run.iteration < budget:
        spent, advice = f"max_time={terms.max_time:g}", "raise max_time."
    else:
        spent, advice = f"max_iter={budget}", "raise max_iter."
    if UNDERWAY in run.state:  # time ran out within an epoch, whose steps so far still count
        point = run.problem.evaluate(run.state[UNDERWAY])
        if point.value < run.point.value:
            run.take(Step(point, run.state["rate"]))
    verdict = _check(run, terms)
    if verdict.status is not Status.STALLED:
        return verdict
    if (first := run.recorder.trail().cost[0]) < run.point.value:
        advice = f"the cost has risen from {first:.3g} to {run.point.value:.3g}: lower the rate."
    message = sentences(f"{spent} ran out before a minimum was found.", verdict.message, advice)
    return Verdict(Status.BUDGET, message, verdict.notes)
