"""An update rule at the rates that the user stated. The iterates are exactly the textbook's."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np

from talweg.backends.threads import rehearsing
from talweg.methods import deferred
from talweg.methods.first_order.divergence import Growth, explain, stability_of
from talweg.methods.first_order.rates import Constant, Schedule
from talweg.methods.first_order.rules import Rule
from talweg.methods.first_order.updater import Memory, Preconditioner, Updater, epoch_budget
from talweg.methods.history import History, stride
from talweg.methods.method import Halt, Method, Step
from talweg.numerics import work
from talweg.numerics.problem import Point, Problem, Tally

CHEAP = 1 << 18  # operations in a step on all rows, up to which many are taken in one call
# A swing that passes within e⁻ᵏ of the minimum by chance takes k horizons to die down as far.
_HORIZONS = 25


@dataclass
class ScheduledState:
    memory: Memory
    growth: Growth
    iteration: int = 0
    stretch: float = math.inf  # the most steps in one call
    evaluated: Point | None = None  # the last such point, if the run is at a deferred one


@dataclass(frozen=True)
class Scheduled(Method[ScheduledState]):
    rule: Rule
    schedule: Schedule
    batch: int  # 0 for steps on all rows
    shuffle: bool
    by_hand: int  # such steps that are taken from Python, before compiling is thought worth it
    carried: Memory | None = None  # from an earlier run

    is_first_order, may_jump = True, False

    def budget(self, problem: Problem) -> int:
        return epoch_budget(problem, self.batch)

    def defers(self, problem: Problem) -> bool:
        return bool(self.batch) and deferred.pays(problem)

    def patience(self) -> float:
        """A schedule may yet lower the rate, and a swing takes its time to die down."""
        if not isinstance(self.schedule, Constant):
            return math.inf
        return 20 if self.batch else max(50, _HORIZONS * self.rule.horizon())

    def advice(self, rate: float, idle: int, moving: bool) -> str:
        if not moving:
            return f'at a rate of {rate:.3g} the iterates no longer move. Try method="auto".'
        why = "epochs: the noise of the batches outweighs the descent" if self.batch else "steps"
        return (
            f"the cost has not fallen in {idle} {why}. "
            f'Lower the rate, which is {rate:.3g}, or use learning_rate="auto".'
        )

    def precompiling(self, problem: Problem) -> AbstractContextManager[None]:
        """While the block compiles a pass, a spare thread compiles the steps, by taking one."""

        def step() -> None:
            alone = replace(problem, cost=problem.cost.changed(threads=1), tally=Tally())
            if (updater := self._updater(alone)).work < math.inf:
                order, rates = np.arange(self.batch) if self.shuffle else None, np.full(1, 1e-30)
                updater.run(alone.start, updater.fresh(), rates, order, 0, 0, updater.expected(0))

        setting = problem.cost.setting
        is_local = self.batch and problem.is_exact and setting.data and setting.data.is_local
        return rehearsing(step, bool(is_local) and setting.threads > 1 and work.is_costly(problem))

    def begin(self, problem: Problem, point: Point) -> ScheduledState:
        memory = replace(self.carried) if self.carried else self._updater(problem).fresh()
        return ScheduledState(memory, Growth(point.value, point.magnitude))

    def advance(self, problem: Problem, point: Point, state: ScheduledState, limit: int) -> Step:
        updater, memory = self._updater(problem), state.memory
        if self.batch:
            x = updater.epoch(point.x, memory, self.schedule, self.shuffle)
            if x is None:
                return updater.pause(point, memory)
            evaluated = state.evaluated = state.evaluated or point
            if limit > 1 and self.defers(problem) and self._seems_stable(evaluated.x, x):
                state.iteration += 1
                return Step(deferred.defer(problem, x), memory.rate)
            step = Step(problem.evaluate(x), memory.rate)
        elif state.iteration < self.by_hand or updater.work > CHEAP or problem.cost.random_at:
            rate = self.schedule(memory.count)
            memory.count += 1
            step = Step(problem.evaluate(updater.once(point, memory, rate)), rate)
        elif not (step := self._stretch(updater, point, state, limit)).iterations:
            return step

        reached, evaluated, state.evaluated = step.point, state.evaluated or point, None
        state.iteration += step.iterations
        if not problem.usable(reached):
            step = Step(point, step.rate, iterations=0)
        else:
            steady = step.rate if isinstance(self.schedule, Constant) else None
            if not state.growth.has_blown_up(updater, evaluated, reached, steady):
                return step
        remark = explain(updater, state.growth.first_value, state.iteration, reached, step.rate)
        return step._replace(halt=Halt.DIVERGED, remark=remark)

    def _seems_stable(self, before: np.ndarray, x: np.ndarray) -> bool:
        """A rate that is too high lengthens the iterate, unless the rule's steps are bounded."""
        if stability_of(self.rule) is None:
            return math.isfinite(x @ x)
        return bool(np.linalg.norm(x) <= 2 * np.linalg.norm(before))

    def _updater(self, problem: Problem) -> Updater:
        return problem.recall(Updater) or problem.keep(
            Updater(problem, self.rule, self.batch, Preconditioner.plain(problem))
        )

    def _stretch(self, updater: Updater, point: Point, state: ScheduledState, limit: int) -> Step:
        """Many full-batch steps in one call. If they blow up, they are taken back for fewer."""
        problem, iteration = updater.problem, state.iteration
        number = int(min(limit, state.stretch, updater.most_steps))
        every = stride(iteration + number, point.x.size)
        if iteration % every:  # first reach an iterate that the history keeps
            number, every = min(number, -iteration % every), 0
        rates, memory = self.schedule.rates(state.memory.count, number, 1), replace(state.memory)
        x, records = updater.run(point.x, memory, rates, every=every if number > every else 0)
        reached = problem.evaluate(x)
        if number > 1 and not (reached.finite and reached.value < state.growth.ceiling):
            state.stretch = max(number // 8, 1)
            return Step(point, math.nan, iterations=0)
        memory.count += number
        state.memory, state.stretch = memory, state.stretch * 2.0
        trail = None
        if records is not None:
            taken, cost = np.arange(0, number, every), records.value
            if problem.l1 is not None:
                cost = cost + np.abs(records.x) @ problem.l1
            slopes = problem.slope(Point(records.x, math.nan, records.gradient, math.nan))
            norms = np.sqrt(np.einsum("ij,ij->i", slopes, slopes))
            columns = iteration + taken, cost, records.x, rates[taken - 1], norms
            trail = History(*columns).select(slice(1, None))
        return Step(reached, float(rates[-1]), iterations=number, trail=trail)
