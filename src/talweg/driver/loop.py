"""The one loop. It owns stopping, the history and the callback, for every method."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Generic

import numpy as np

from talweg.backends.deadline import OutOfTime, building
from talweg.driver.limits import Iterate, Limits
from talweg.driver.search import leaves_hope, sample_to_search, search
from talweg.driver.stopping import Alert, Monitor, spacing
from talweg.driver.validation import Record, Validation
from talweg.methods import Auto, deferred
from talweg.methods.history import Entry, History, Recorder
from talweg.methods.method import Halt, Method, State, Step, Underway
from talweg.numerics import work
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import negligible
from talweg.optimality.check import Effort, check
from talweg.optimality.verdict import Status, Verdict, sentences, undecided

INTERRUPTED = Verdict(Status.STOPPED, "by a keyboard interrupt.")
_DROPPED = "steps with dropout do not lead to a minimum of the cost without it: give max_iter."
_SUSPECTS = {
    "exact": "try another start or bounds, or raise tol if the cost loses digits here.",
    "user": "compare `gradient` with the cost's own, or leave it out.",
    "finite differences": "finite differences cannot pass a kink or a jump in the cost.",
}


@dataclass
class Run(Generic[State]):
    """One descent from one start: everything that a checkpoint has to hold."""

    problem: Problem
    point: Point
    state: State
    monitor: Monitor
    recorder: Recorder
    iteration: int = 0
    rate: float = math.nan
    alert: Alert | None = None  # not yet looked into
    diverged: bool = False
    remark: str = ""  # for the user, if the run ends stuck or diverged
    underway: Underway | None = None
    attempt: int = 0  # how many times a shrinking rate has started again
    # The first of those attempts that was given up only as its budget ran out, and that budget.
    cut_short: tuple[int, int] | None = None
    searched: bool = False  # for a lower minimum, from other starts
    verdict: Verdict = INTERRUPTED  # until the run has ended
    final_up_to: float = -1  # the largest budget that would end the run with the same verdict
    validation: Record = field(default_factory=Record)

    @classmethod
    def begin(
        cls, problem: Problem, method: Method[State], point: Point, attempt: int
    ) -> Run[State]:
        problem.first_value = point.value
        monitor, recorder = Monitor.begin(point), Recorder(point.x.size)
        run = cls(problem, point, method.begin(problem, point), monitor, recorder, attempt=attempt)
        recorder.add(run.entry())
        return run

    @property
    def status(self) -> Status:
        return self.verdict.status

    def history(self) -> History:
        """Its figures are NaN at deferred points, except the last."""
        self.settle()
        return self.recorder.history(self.entry())

    def settle(self) -> None:
        """Evaluate the point if it was deferred."""
        self.point = deferred.evaluated(self.point)

    def rewind(self) -> None:
        """Go back to the last iterate before the cost stopped being finite, if that went unseen."""
        self.settle()
        if self.problem.usable(self.point):
            return
        history = deferred.completed(self.history(), self.problem)
        is_finite = np.isfinite(history.cost) & ~np.isnan(history.gradient_norm)
        history = history.select(np.logical_and.accumulate(is_finite))
        self.point, self.iteration = (
            self.problem.evaluate(history.params[-1]),
            int(history.iteration[-1]),
        )
        self.recorder = Recorder(self.point.x.size, history)

    def entry(self) -> Entry:
        if not (point := deferred.known(self.point)):
            return self.iteration, math.nan, self.point.x, self.rate, math.nan
        slope = self.problem.slope(point)
        return self.iteration, point.value, point.x, self.rate, math.sqrt(slope.dot(slope))

    def validate(self, validation: Validation | None) -> float | None:
        """The cost of this iterate on the held-out rows, which is taken once."""
        if validation is None:
            return None
        self.validation.follow(validation, self.iteration, self.point)
        return self.validation.costs[self.iteration]

    def take(self, step: Step) -> None:
        if deferred.is_deferred(self.point):  # the bar may have asked for it since
            self.recorder.amend(self.entry())
        self.point, self.remark, self.underway = step.point, step.remark, step.underway
        self.alert = Alert.STUCK if step.halt is Halt.STUCK else None
        self.diverged = step.halt is Halt.DIVERGED
        if step.iterations or step.underway:
            self.rate = step.rate
        if step.iterations:
            self.iteration += step.iterations
            self.recorder.add(self.entry(), step.trail)


def descend(
    run: Run[State],
    method: Method[State],
    limits: Limits,
    watch: Callable[[Run[State], float], None],
) -> Verdict:
    """Advance `run` to its end. `watch(run, now)` is called wherever the run could be resumed."""
    verdict = _descend(run, method, limits, watch)
    run.settle()
    run.validate(limits.validation)
    return verdict


def _descend(
    run: Run[State],
    method: Method[State],
    limits: Limits,
    watch: Callable[[Run[State], float], None],
) -> Verdict:
    problem, callback, validation = run.problem, limits.callback, limits.validation
    budget = limits.budget(method, problem)
    patience = math.inf if limits.noisy else method.patience()
    defers = method.defers(problem)
    while True:
        run.validate(validation)
        now = time.monotonic()
        watch(run, now)
        if run.diverged:
            return _diverged(run, limits)
        if validation and (stop := run.validation.stop(validation.patience)):
            return Verdict(stop.status, sentences(stop.message, _advice_on_a_rise(run)))
        if run.alert:
            outcome = _respond(run, run.alert, method, limits, budget)
        elif run.iteration >= budget or now >= limits.deadline:
            outcome = _out_of_budget(run, method, limits, budget)
        else:
            outcome = _advance(run, method, limits, budget, defers)
        is_due = not defers or run.monitor.gap(run.iteration, defers) == 1
        if isinstance(outcome, Verdict):
            return outcome
        run.take(outcome)
        if not outcome.iterations:
            continue
        if is_due and not (outcome.halt or limits.exhaustive):
            run.alert = run.monitor.review(problem, run.iteration, outcome, patience)
            if run.alert is Alert.STUCK:
                idle = run.iteration - run.monitor.progress_at
                run.remark = method.advice(run.rate, idle, run.monitor.moving)
        if callback is not None:
            params = problem.cost.setting.parameters.unflatten(run.point.x.copy())
            held_out = run.validate(validation)
            answer = callback(Iterate(run.iteration, params, run.point.value, run.rate, held_out))
            if answer is True or answer is np.True_:  # not what a `write` or a `plot` returns
                return Verdict(Status.STOPPED, f"by the callback, at iteration {run.iteration}.")


def _advance(
    run: Run[State], method: Method[State], limits: Limits, budget: int, defers: bool
) -> Step | Verdict:
    limit = 1 if limits.callback or (limits.validation and not defers) else budget - run.iteration
    if not limits.exhaustive and (defers or spacing(run.iteration + 1) > 1):
        limit = min(limit, run.monitor.gap(run.iteration, defers))
    try:
        with nullcontext() if limits.resumable else limits.in_time():
            step = method.advance(run.problem, run.point, run.state, limit)
    except OutOfTime:  # a check would take as long again
        return _out_of_budget(run, method, limits, budget) if run.underway else _unchecked(limits)
    if limits.exhaustive and step.halt is Halt.STUCK and method.is_first_order:
        return Step(step.point, step.rate)  # it stays where it is for the rest of the budget
    return step


def _respond(
    run: Run[State], alert: Alert, method: Method[State], limits: Limits, budget: int
) -> Step | Verdict:
    """Check the point. The run then ends, or goes on from there or from a lower one."""
    problem, is_stuck = run.problem, alert is Alert.STUCK
    passes = problem.tally.work
    verdict = _check(run, limits, _effort(run, method))
    may_jump = run.iteration < budget and (method.takes_shortcuts or (is_stuck and method.may_jump))
    may_jump = may_jump and not problem.cost.random_at  # the check knows only the reported cost
    lower = verdict.escape if may_jump else None
    if lower is not None and is_stuck and method.takes_shortcuts and _has_been_lower(run, lower):
        lower = None
    is_end = verdict.status is not Status.STALLED or (is_stuck and lower is None)
    may_search = may_jump and isinstance(method, Auto) and limits.searches and not run.searched
    if is_end and may_search and (found := _search(run, verdict, limits)):
        lower = found
    elif verdict.status is Status.CONVERGED:
        if lower is not None:  # its exact zeros, which the check has passed as well
            run.take(Step(lower))
        return verdict
    if lower is not None:
        run.state = method.begin(problem, lower)
        gain = run.point.value - lower.value  # if it is slight, the next check may follow at once
        left = gain if gain <= negligible(problem, lower, scale=0.0) else math.inf
        return Step(lower, 1.0 if math.isnan(run.rate) else run.rate, left)
    goes_on = limits.training and verdict.limit is not None and not is_stuck
    if verdict.status is not Status.STALLED and not goes_on:
        return verdict
    if is_stuck:
        advice = run.remark or _SUSPECTS[problem.cost.differentiation]
        if problem.cost.random_at and not problem.cost.is_sampled:
            advice = _DROPPED
        elif verdict.lost is not None:
            advice = ""
        return Verdict(Status.STALLED, sentences(verdict.message, advice), verdict.notes)
    run.monitor.refuse(run.iteration, problem.tally.work - passes, alert)
    return Step(run.point, iterations=0)


def _has_been_lower(run: Run[State], point: Point) -> bool:
    """Beside a singularity, rounding lets steps climb back, and escapes would go round for ever."""
    slight = negligible(run.problem, point)
    return not run.problem.constraints and run.monitor.lowest < point.value - slight


def _search(run: Run[State], verdict: Verdict, limits: Limits) -> Point | None:
    if not leaves_hope(run.problem, run.point, verdict):
        return None
    with suppress(OutOfTime), limits.in_time(), building.until(limits.deadline):
        if small := sample_to_search(run.problem, run.point, verdict):
            found = search(run.problem, small, run.point, verdict, limits.deadline)
            run.searched = bool(found) or verdict.status is not Status.CONVERGED
            return found
    return None


def _effort(run: Run[State], method: Method[State]) -> Effort:
    """A rule's passes are the user's budget, so a close look at its point must be cheap."""
    is_cheap = work.affords_newton(run.problem) and not work.is_costly(run.problem)
    if run.alert is Alert.STUCK or not run.iteration:
        is_warranted = run.alert and not method.is_first_order
        return Effort.LAST if is_cheap or is_warranted else Effort.QUICK
    if method.is_first_order or run.alert in (None, Alert.OVERDUE):
        return Effort.QUICK
    return Effort.THOROUGH if run.alert is Alert.NEAR else Effort.ROUTINE


def _check(run: Run[State], limits: Limits, effort: Effort = Effort.QUICK) -> Verdict:
    if run.problem.cost.is_sampled:
        return undecided("the cost is random, and is reported for one fixed set of draws")
    try:
        with limits.in_time():
            return check(run.problem, run.point, effort)
    except OutOfTime:
        return _unchecked(limits)


def _unchecked(limits: Limits) -> Verdict:
    message = f"max_time={limits.max_time:g} ran out before the point could be checked."
    return Verdict(Status.BUDGET, sentences(message, "raise max_time."))


def _diverged(run: Run[State], limits: Limits) -> Verdict:
    run.rewind()
    # An overflow on the way down may be the cost's doing and not the rate's.
    costs = run.history().cost
    if len(costs) > 1 and costs[-1] < np.nanmin(costs[:-1]):
        verdict = _check(run, limits)
        if verdict.status is Status.UNBOUNDED:
            return verdict
    return Verdict(Status.DIVERGED, run.remark)


def _out_of_budget(run: Run[State], method: Method[State], limits: Limits, budget: int) -> Verdict:
    if run.iteration < budget:
        spent, advice = f"max_time={limits.max_time:g}", "raise max_time."
    else:
        spent, advice = f"max_iter={budget}", "raise max_iter."
    run.settle()
    if underway := run.underway:  # time ran out within an epoch, whose steps so far still count
        point = run.problem.evaluate(underway.x)
        if point.value < run.point.value:
            run.take(Step(point, run.rate, underway=underway))
    verdict = _check(run, limits, _effort(run, method))
    if verdict.status is not Status.STALLED:
        return verdict
    idle = 0 if limits.exhaustive else run.iteration - run.monitor.progress_at  # none is reviewed
    if limits.noisy and idle >= method.patience():
        advice = method.advice(run.rate, idle, run.monitor.moving)
    advice = _advice_on_a_rise(run) or advice
    message = sentences(f"{spent} ran out before a minimum was found.", verdict.message, advice)
    return Verdict(Status.BUDGET, message, verdict.notes)


def _advice_on_a_rise(run: Run[State]) -> str:
    """Advice for a run that the user's settings end above its start."""
    first, last = run.problem.first_value, run.point.value
    if first < last - 1e-9 * run.point.magnitude and not run.problem.constraints:
        return f"the cost has risen from {first:.3g} to {last:.3g}: lower the rate."
    return ""
