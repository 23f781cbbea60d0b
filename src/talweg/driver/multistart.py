"""The runs of one call, in order: each start, and each attempt of a shrinking rate."""

from __future__ import annotations

import dataclasses
import math
import time
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from talweg.backends.deadline import building
from talweg.backends.threads import serial_blas
from talweg.driver import starts
from talweg.driver.loop import Run, Terms, descend
from talweg.driver.options import Plan
from talweg.driver.progress import Bar
from talweg.methods.first_order.rates import Shrink
from talweg.methods.method import Method
from talweg.numerics import work
from talweg.numerics.problem import Point, Problem
from talweg.optimality.verdict import Status
from talweg.results.history import History
from talweg.results.result import Result

if TYPE_CHECKING:
    from talweg.driver.checkpoint import Checkpoint


@dataclasses.dataclass
class Multistart:
    """`given` are the starts that the user gave; the rest of the `count` are drawn."""

    problem: Problem
    plan: Plan
    terms: Terms
    given: list[np.ndarray]
    count: int
    notes: list[str]
    bar: Bar
    checkpoint: Checkpoint | None
    runs: list[Run[Any]] = dataclasses.field(default_factory=list)

    def run(self) -> Result:
        """Run from every start, or until the callback or the clock ends the call."""
        problem = self.problem
        # BLAS's threads spin on after a call, and would take the cores from our own passes.
        large = (
            problem.start.size >= work.FEW or problem.cost.rows > 10_000 or work.is_costly(problem)
        )
        blas = serial_blas() if large and problem.is_exact else nullcontext()
        with np.errstate(all="ignore"), blas, closing(self.bar):
            try:
                self._run_all()
            except KeyboardInterrupt as interrupt:
                vars(interrupt)["result"] = self._result() if self.runs else None
                raise
            return self._result()

    def _run_all(self) -> None:
        runs = self.runs
        with building.until(self.terms.ready_by):
            points = [starts.first_point(self.problem, x, k) for k, x in enumerate(self.given)]
        if self.checkpoint:
            runs += self.checkpoint.load(self.problem, points[0], self._begin)
        for index in range(max(len(runs) - 1, 0), self.count):
            if index == len(runs):
                given = index < len(points)
                point = points[index] if given else starts.draw(self.problem, index)
                with building.until(math.inf if runs else self.terms.ready_by):
                    runs.append(self._begin(point, 0))
            self._finish()
            if runs[-1].status is Status.STOPPED or time.monotonic() >= self.terms.deadline:
                break
        if self.checkpoint and not runs[-1].underway:  # that was saved at the deadline
            self.checkpoint.save(runs)

    def _result(self) -> Result:
        """The best end so far, with the others as its `minima`."""
        notes = [*self.notes, *self.problem.cost.notes]
        if len(self.runs) < self.count:
            notes.append(f"Only {len(self.runs)} of the {self.count} starts were run.")
        parameters, results = self.problem.cost.setting.parameters, []
        for first, *others in starts.group(self.runs) if self.count > 1 else [self.runs]:
            results.append(
                result := Result.of(first.problem, first.point, first.verdict, first.trail(), notes)
            )
            result._arrivals = [History.of(run.trail(), parameters) for run in others]
            if isinstance(self.plan.rate, Shrink) and result.converged and first.iteration:
                result.message += f" The learning rate found is {first.rate:g}."
        results[0]._others = results[1:]
        return results[0]

    def _method(self, problem: Problem, attempt: int) -> Method[Any]:
        return self.plan.realise(problem, attempt, self.terms.exhaustive)

    def _begin(self, point: Point, attempt: int, start: np.ndarray | None = None) -> Run[Any]:
        problem = dataclasses.replace(self.problem, start=point.x if start is None else start)
        return Run.begin(problem, self._method(problem, attempt), point, attempt)

    def _finish(self) -> None:
        while True:
            run = self.runs[-1]
            run.verdict = descend(
                run, self._method(run.problem, run.attempt), self.terms, self._watch
            )
            if not self._shrinks(run):
                break
            self.runs[-1] = self._begin(run.problem.evaluate(run.problem.start), run.attempt + 1)
        run.problem.forget()

    def _shrinks(self, run: Run[Any]) -> bool:
        """Whether a shrinking rate has failed in a way that a lower one could mend."""
        rate = self.plan.rate
        if not isinstance(rate, Shrink) or time.monotonic() >= self.terms.deadline:
            return False
        if rate.initial * rate.factor**run.attempt < 1e-100:
            return False
        if run.status in (Status.STALLED, Status.BUDGET):
            trail = run.trail()
            # Batches at too high a rate can end every epoch in the same corner of the bounds.
            before = 0 if self.plan.rows_per_step(run.problem.cost.rows) else -2
            if len(trail.cost) < 2 or (trail.params[-1] == trail.params[before]).all():
                return False
            return run.status is Status.STALLED or trail.cost[-1] >= trail.cost[0]
        return run.status is Status.DIVERGED

    def _watch(self, run: Run[Any], now: float) -> None:
        if self.checkpoint and now >= min(self.checkpoint.due, self.terms.deadline):
            self.checkpoint.save(self.runs)
        if now >= self.bar.due:
            self.bar.draw(run, len(self.runs) - 1, now)
