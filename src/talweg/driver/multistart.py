"""The runs of one call, in order: each start, and each attempt of a shrinking rate."""

from __future__ import annotations

import dataclasses
import math
import time
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING

import numpy as np

from talweg.backends.deadline import building
from talweg.backends.threads import serial_blas
from talweg.driver import search, starts
from talweg.driver.lanes.jobs import least_fits
from talweg.driver.limits import Limits
from talweg.driver.loop import INTERRUPTED, Run, descend
from talweg.driver.options import Plan
from talweg.driver.progress import Bar
from talweg.driver.stopping import Alert
from talweg.driver.validation import Patience
from talweg.methods import Auto, Newton
from talweg.methods.deferred import completed, evaluated
from talweg.methods.first_order.rates import Shrink
from talweg.methods.first_order.scheduled import Scheduled
from talweg.methods.history import History, Recorder
from talweg.methods.method import Method
from talweg.numerics import work
from talweg.numerics.problem import Point, Problem
from talweg.optimality.verdict import Status
from talweg.results.intervals import Refits
from talweg.results.result import Result

if TYPE_CHECKING:
    from talweg.driver.checkpoint import Checkpoint

_FEWEST_IN_LANES = 100  # starts


@dataclasses.dataclass
class Multistart:
    """`given` are the starts that the user gave; the rest of the `count` are drawn."""

    problem: Problem
    plan: Plan
    limits: Limits
    given: list[np.ndarray]
    count: int
    notes: list[str]
    bar: Bar
    checkpoint: Checkpoint | None
    refits: Refits | None = None  # for the results
    runs: list[Run[object]] = dataclasses.field(default_factory=list)

    def run(self) -> Result:
        """Run from every start, or until the callback or the clock ends the call."""
        problem = self.problem
        # BLAS's threads spin on after a call, and would take the cores from our own passes.
        blas = serial_blas() if problem.is_exact and work.is_threaded(problem) else nullcontext()
        with np.errstate(all="ignore"), blas, closing(self.bar):
            try:
                self._run_all()
            except KeyboardInterrupt as interrupt:
                vars(interrupt)["result"] = self._result() if self.runs else None
                raise
            return self._result()

    def _run_all(self) -> None:
        runs, method = self.runs, self._method(self.problem, 0)
        steps = method.precompiling(self.problem) if isinstance(method, Scheduled) else None
        with building.until(self.limits.ready_by), steps or nullcontext():
            points = [starts.first_point(self.problem, x, k) for k, x in enumerate(self.given)]
        ends: list[Point] = []
        if self._suits_lanes():
            points, ends = self._screen(points[0])
        if self.checkpoint:
            runs += self.checkpoint.load(self.problem, self._resume)
        for index in range(self.count):
            if index == len(runs):
                given = index < len(points)
                point = points[index] if given else starts.draw(self.problem, index)
                with building.until(math.inf if runs else self.limits.ready_by):
                    runs.append(self._begin(point, 0))
                if ends and index >= len(points) - len(ends):
                    # An end at zero says nothing of the parameters' sizes.
                    runs[-1].alert, runs[-1].problem.start = Alert.NEAR, self.given[0]
            self._finish(index)
            stopped = runs[index].status is Status.STOPPED  # which patience does to one start only
            stopped = stopped and not runs[index].validation.stop(self._patience)
            if stopped or time.monotonic() >= self.limits.deadline:
                break
        # A run that is within an epoch was saved at the deadline.
        if self.checkpoint and not any(run.underway for run in runs):
            self.checkpoint.save(runs)

    def _suits_lanes(self) -> bool:
        """Whether there are many starts, and nobody follows or limits their steps."""
        limits = self.limits
        if self.count < _FEWEST_IN_LANES or not isinstance(self.plan.method, Auto | Newton):
            return False
        is_followed = self.checkpoint or limits.callback or limits.validation or limits.exhaustive
        return (
            not is_followed and limits.max_iter is None and self.count >= least_fits(self.problem)
        )

    def _screen(self, first: Point) -> tuple[list[Point], list[Point]]:
        """The points that take the starts' place, and those among them where a lane has ended."""
        deadline = self.limits.deadline
        best, ends, ended = starts.screened(self.problem, self.given, self.count, deadline)
        if ended < self.count:
            self.notes = [*self.notes, f"Only {ended} of the {self.count} starts were run."]
        points = ends[:1] if ends and time.monotonic() >= deadline else [first, *best, *ends]
        self.count = len(points)
        return points, ends

    def _result(self) -> Result:
        """The best end so far, with the others as its `minima`."""
        notes = [*self.notes, *self.problem.cost.notes]
        notes += self.problem.constraints.notes if self.problem.constraints else []
        if len(self.runs) < self.count:
            notes.append(f"Only {len(self.runs)} of the {self.count} starts were run.")
        if any(run.searched for run in self.runs):
            notes.append(search.NOTE)
        parameters, results = self.problem.cost.setting.parameters, []
        for first, *others in starts.group(self.runs) if self.count > 1 else [self.runs]:
            results.append(result := self._end(first, notes))
            result._arrivals = [
                completed(run.history(), run.problem).shaped(parameters) for run in others
            ]
            if isinstance(self.plan.rate, Shrink) and result.converged and first.iteration:
                result.message += f" The learning rate found is {first.rate:g}."
        if self._patience:
            results.sort(key=lambda each: np.fmin.reduce(np.asarray(each._validation)))
        results[0]._others = results[1:]
        return results[0]

    def _end(self, run: Run[object], notes: list[str]) -> Result:
        point, verdict, record = run.point, run.verdict, run.validation
        best = None
        if self._patience and record.best and record.best_at < run.iteration:
            point, verdict, best = record.best, record.at_best(verdict), record.best_at
        costs = np.array(record.up_to(run.iteration)) if self.limits.validation else None
        parameters, history = run.problem.cost.setting.parameters, run.history()
        if self.count > 1:  # or each of the minima would keep a copy of the rows
            history = completed(history, run.problem)
        result = Result(
            parameters, run.problem, evaluated(point), verdict, history, notes, self.refits, costs
        )
        result._best = best
        return result

    @property
    def _patience(self) -> Patience | None:
        return self.limits.validation.patience if self.limits.validation else None

    def _method(self, problem: Problem, attempt: int) -> Method[object]:
        return self.plan.realise(problem, attempt, self.limits.exhaustive)

    def _begin(self, point: Point, attempt: int) -> Run[object]:
        problem = dataclasses.replace(self.problem, start=point.x) if self.runs else self.problem
        return Run.begin(problem, self._method(problem, attempt), point, attempt)

    def _resume(self, point: Point, attempt: int, history: History) -> Run[object]:
        """A run that has come to `point`, with a fresh state for the checkpoint to replace."""
        problem = dataclasses.replace(self.problem, start=history.params[0].copy())
        run = Run.begin(problem, self._method(problem, attempt), point, attempt)
        problem.first_value, run.recorder = float(history.cost[0]), Recorder(point.x.size, history)
        return run

    def _finish(self, index: int) -> None:
        # One search is enough, and none is needed once a start has led to a minimum.
        is_last_hope = index == self.count - 1 and not any(
            run.status is Status.CONVERGED for run in self.runs[:index]
        )
        limits = self.limits._replace(searches=is_last_hope)
        while True:
            run = self.runs[index]
            method = self._method(run.problem, run.attempt)
            budget = limits.budget(method, run.problem)
            if run.cut_short and budget > run.cut_short[1]:  # resumed, with time for that attempt
                self._begin_again(index, run.cut_short[0])
                continue
            if budget > run.final_up_to:  # or else a resumed run keeps its verdict
                run.verdict, run.final_up_to = INTERRUPTED, -1
                run.verdict = descend(run, method, limits, self._watch)
                if run.status is not Status.STOPPED and time.monotonic() < limits.deadline:
                    run.final_up_to = math.inf if run.iteration < budget else budget
            if not self._shrinks(run):
                break
            spent = (run.attempt, budget) if run.status is Status.BUDGET else None
            self._begin_again(index, run.attempt + 1).cut_short = run.cut_short or spent
        run.problem.forget()

    def _begin_again(self, index: int, attempt: int) -> Run[object]:
        problem = self.runs[index].problem
        run = self.runs[index] = self._begin(problem.evaluate(problem.start), attempt)
        return run

    def _shrinks(self, run: Run[object]) -> bool:
        """Whether a shrinking rate has failed in a way that a lower one could mend."""
        rate = self.plan.rate
        if not isinstance(rate, Shrink) or time.monotonic() >= self.limits.deadline:
            return False
        if rate.initial * rate.factor**run.attempt < 1e-100:
            return False
        if run.status in (Status.STALLED, Status.BUDGET):
            history = run.history()
            # Batches at too high a rate can end every epoch in the same corner of the bounds.
            before = 0 if self.plan.rows_per_step(run.problem.cost.rows) else -2
            if len(history) < 2 or (history.params[-1] == history.params[before]).all():
                return False
            return run.status is Status.STALLED or history.cost[-1] >= history.cost[0]
        return run.status is Status.DIVERGED

    def _watch(self, run: Run[object], now: float) -> None:
        # Not between a step and its check, which draws on findings that no checkpoint holds.
        store = None if run.alert else self.checkpoint
        if store and now >= min(store.due, self.limits.deadline):
            store.save(self.runs)
        if now >= self.bar.due:
            self.bar.draw(run, len(self.runs) - 1, now)
