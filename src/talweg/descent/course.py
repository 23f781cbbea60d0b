"""The runs of one call, in order: each start, and each attempt of a shrinking rate."""

from __future__ import annotations

import dataclasses
import os
import time
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING

import numpy as np

from talweg.backends.deadline import building
from talweg.backends.threads import serial_blas
from talweg.descent import starts
from talweg.descent.loop import Run, Terms, begin, descend
from talweg.descent.method import UNDERWAY
from talweg.descent.plan import Plan
from talweg.descent.precision import work
from talweg.descent.problem import Point, Problem, Status
from talweg.descent.progress import Bar
from talweg.descent.rates import Shrink
from talweg.descent.result import Result, history

if TYPE_CHECKING:
    from talweg.descent.checkpoint import Checkpoint


@dataclasses.dataclass
class Course:
    """`given` are the starts that the user gave; the rest of the `count` are drawn."""

    problem: Problem
    plan: Plan
    terms: Terms
    given: list[np.ndarray]
    count: int
    notes: list[str]
    bar: Bar
    ready_by: float  # when building the first derivatives is given up, with `OutOfTime`
    checkpoint: Checkpoint | None = None
    runs: list[Run] = dataclasses.field(default_factory=list)

    def follow(self, path: str | os.PathLike[str] | None) -> Result:
        """Run from every start, or until the callback or the clock ends the call."""
        problem = self.problem
        # BLAS's threads spin on after a call, and would take the cores from our own passes.
        large = problem.start.size >= 100 or problem.cost.rows > 10_000 or work(problem) >= 1e6
        blas = serial_blas() if large and problem.cost.differentiation == "exact" else nullcontext()
        with np.errstate(all="ignore"), blas, closing(self.bar):
            try:
                self._run_all(path)
            except KeyboardInterrupt as interrupt:
                vars(interrupt)["result"] = self._result() if self.runs else None
                raise
            return self._result()

    def _run_all(self, path: str | os.PathLike[str] | None) -> None:
        runs = self.runs
        with building.until(self.ready_by):
            points = [starts.first_point(self.problem, x, k) for k, x in enumerate(self.given)]
        if path is not None:
            from talweg.descent.checkpoint import Checkpoint, identify

            tolerance = 0 if self.terms.exhaustive else self.terms.tolerance
            rest = {"tolerance": tolerance, "number of starts": self.count}
            self.checkpoint = Checkpoint(path, identify(self.problem, self.plan, points, **rest))
            runs += self.checkpoint.load(self.problem)
        for index in range(max(len(runs) - 1, 0), self.count):
            if index == len(runs):
                given = index < len(points)
                point = points[index] if given else starts.draw(self.problem, index)
                runs.append(self._begin(point, 0))
            self._finish()
            if runs[-1].status is Status.STOPPED or time.monotonic() >= self.terms.deadline:
                break
        if self.checkpoint and UNDERWAY not in runs[-1].state:  # that was saved at the deadline
            self.checkpoint.save(runs)

    def _result(self) -> Result:
        """The best end so far, with the others as its `minima`."""
        notes = [*self.notes, *self.problem.cost.notes]
        if len(self.runs) < self.count:
            notes.append(f"Only {len(self.runs)} of the {self.count} starts were run.")
        groups = starts.group(self.runs, self.terms.tolerance) if self.count > 1 else [self.runs]
        results = []
        for first, *others in groups:
            results.append(result := Result.of(first, notes))
            result._arrivals = [history(run) for run in others]
            if isinstance(self.plan.rate, Shrink) and result.converged and first.iteration:
                result.message += f" The learning rate found is {first.rate:g}."
        results[0]._others = results[1:]
        return results[0]

    def _begin(self, point: Point, attempt: int) -> Run:
        problem = self.problem
        if point.x is not problem.start:
            problem = dataclasses.replace(problem, start=point.x)
        method = self.plan.realise(problem, attempt)
        return begin(problem, method, point, self.terms, attempt)

    def _finish(self) -> None:
        while True:
            run = self.runs[-1]
            method = self.plan.realise(run.problem, run.attempt)
            run.verdict = descend(run, method, self.terms, self._watch)
            if not self._shrinks(run):
                break
            self.runs[-1] = self._begin(run.problem.evaluate(run.problem.start), run.attempt + 1)
        run.problem.cache.clear()

    def _shrinks(self, run: Run) -> bool:
        """Whether a shrinking rate has failed in a way that a lower one could mend."""
        rate = self.plan.rate
        if not isinstance(rate, Shrink) or time.monotonic() >= self.terms.deadline:
            return False
        if rate.initial * rate.factor**run.attempt < 1e-100:
            return False
        if run.status in (Status.STALLED, Status.BUDGET):
            trail = run.recorder.trail(run.entry())
            # Batches at too high a rate can end every epoch in the same corner of the bounds.
            before = 0 if self.plan.rows_per_step(run.problem.cost.rows) else -2
            if len(trail.cost) < 2 or (trail.params[-1] == trail.params[before]).all():
                return False
            return run.status is Status.STALLED or trail.cost[-1] >= trail.cost[0]
        return run.status is Status.DIVERGED

    def _watch(self, run: Run, now: float) -> None:
        if self.checkpoint and now >= min(self.checkpoint.due, self.terms.deadline):
            self.checkpoint.save(self.runs)
        if now >= self.bar.due:
            self.bar.draw(run, len(self.runs) - 1, now)
