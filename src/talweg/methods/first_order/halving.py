"""An update rule whose rate follows the run. The plainest is `learning_rate="halve"`."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from talweg.methods.first_order.rates import Schedule
from talweg.methods.first_order.rules import Rule
from talweg.methods.first_order.updater import Memory, Preconditioner, Updater, Vector, epoch_budget
from talweg.methods.method import Method, Step, secant_decrement, stuck
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import rounding

SLOW = 0.1  # progress is slow below this share of the fall that the slope promised
_LEAD_IN = 100  # batches


class Move(NamedTuple):
    """One iteration, as a step along a line."""

    before: Point
    after: Point
    promised: float  # the fall of the cost if its slope had stayed as it was
    bend: float  # the change of that slope over the move

    @property
    def fall(self) -> float:
        return self.before.value - self.after.value

    @property
    def slow(self) -> bool:
        return self.fall < SLOW * self.promised or self.promised <= 0

    @property
    def blew_up(self) -> bool:
        return not -self.fall < 10 * self.before.magnitude

    @property
    def shortfall(self) -> float:
        """How many times as far, from 1 to 2, the lowest point of the line is."""
        return min(max(self.promised / self.bend, 1), 2) if self.bend > 0 else 2


@dataclass(frozen=True)
class _Even(Schedule):
    """A constant rate, times `last` for the last batch: a short one's rows weigh no more."""

    rate: float
    last: float

    def rates(self, first: int, number: int, epoch: int) -> np.ndarray:
        rates = np.full(number, self.rate)
        rates[(-first - 1) % epoch :: epoch] *= self.last
        return rates


@dataclass
class Metric:
    """The curvature from which a mixing preconditioner is made."""

    matrix: Vector = None
    rows: int = 0  # seen so far, in this run and those that it carries on
    damping: float = 0.0
    due: int = 0  # the iteration at which it is measured again


@dataclass
class HalvingState:
    memory: Memory
    preconditioner: Preconditioner
    metric: Metric
    rate: float
    lowest: float
    stale: bool = True  # whether the preconditioner is to be made anew
    epsilon: float | None = None  # in place of the rule's
    iteration: int = 0
    progress_at: int = 0  # the last iteration with a new lowest cost, or with a halving


@dataclass(frozen=True)
class Halving(Method[HalvingState]):
    """After each iteration the rate is halved if progress was slow, and a rise is taken back."""

    rule: Rule
    batch: int  # 0 for steps on all rows
    shuffle: bool
    carried: HalvingState | None  # in which a run on other rows ended
    initial: float = math.nan  # the first rate, unless `refit` finds it

    is_first_order, may_jump = True, False

    def budget(self, problem: Problem) -> int:
        return epoch_budget(problem, self.batch)

    def patience(self) -> float:
        return 20 if self.batch else 50

    def advice(self, rate: float, idle: int, moving: bool) -> str:
        return 'no rate lowers the cost any further. Try method="auto".'

    def begin(self, problem: Problem, point: Point) -> HalvingState:
        if old := self.carried:
            state = replace(old, lowest=point.value, iteration=0, progress_at=0)
            return replace(state, memory=replace(old.memory), metric=replace(old.metric))
        plain = Preconditioner.plain(problem)
        return HalvingState(Memory([]), plain, Metric(), self.initial, point.value)

    def advance(self, problem: Problem, point: Point, state: HalvingState, limit: int) -> Step:
        if state.stale and state.memory.underway is None:
            self.refit(problem, point, state)
            self._restart(self.updater(problem, state), point, state)
        rate, updater = state.rate, self.updater(problem, state)
        if (x := self._iterate(updater, point, state)) is None:
            return updater.pause(point, state.memory)._replace(rate=rate)
        moved = x - point.x
        # An epoch can end where it began by chance, and a rule's averages may yet move it on.
        resting = not (moved.any() or (self.rule.slots and state.memory.age > 1))
        if rate < 1e-300 or (resting and not (self.batch and problem.slope(point).any())):
            return stuck(point, "no rate lowers the cost from here.")._replace(rate=rate)

        reached = problem.evaluate(x)
        promised = problem.penalty(point.x) - problem.penalty(x) - float(point.gradient @ moved)
        move = Move(point, reached, promised, float(moved @ (reached.gradient - point.gradient)))
        if not (problem.usable(reached) and move.fall >= -self.allowance(problem, point)):
            state.rate, state.stale = rate * self.retreat(move, state), True
            if move.blew_up or not self.batch:
                return Step(point, rate, iterations=0)
            reached, decrement = point, math.inf  # an epoch that did not blow up is spent
        else:
            state.rate = min(rate * self.adapt(problem, move, state), 1e300)
            # At a kink only the falls show that the end is near.
            decrement = min(self.decrement(problem, move, state), abs(move.fall) / SLOW)
        state.iteration += 1
        if reached.value < state.lowest:
            state.lowest, state.progress_at = reached.value, state.iteration
        return Step(reached, rate, decrement)

    def refit(self, problem: Problem, point: Point, state: HalvingState) -> None:
        """Make the preconditioner, whenever it is stale."""

    def allowance(self, problem: Problem, point: Point) -> float:
        """The greatest rise of the cost that is not taken back."""
        return rounding(problem, point)

    def retreat(self, move: Move, state: HalvingState) -> float:
        """The factor for the rate after a move that is taken back."""
        return 0.5

    def adapt(self, problem: Problem, move: Move, state: HalvingState) -> float:
        """The factor for the rate after a move that stands."""
        return 0.5 if move.slow else 1.0

    def decrement(self, problem: Problem, move: Move, state: HalvingState) -> float:
        return secant_decrement(problem, move.before, move.after)

    def updater(self, problem: Problem, state: HalvingState) -> Updater:
        known = problem.recall(Updater)
        if known and known.preconditioner is state.preconditioner:
            return known
        rule = self.rule if state.epsilon is None else self.rule.softened(state.epsilon)
        return problem.keep(Updater(problem, rule, self.batch, state.preconditioner))

    def _restart(self, updater: Updater, point: Point, state: HalvingState) -> None:
        memory = state.memory = replace(updater.fresh(), epoch=state.memory.epoch)
        state.stale = False
        if self.batch and self.rule.slots and not self.shuffle:
            # Empty averages would favour an epoch's first rows over its last, which are unlike
            # them if the rows are sorted. So fill them as the end of an earlier epoch would have.
            number = min(updater.most_steps, _LEAD_IN)
            first_batch, expected = -number % updater.steps, updater.expected(memory.epoch)
            updater.run(point.x, memory, np.zeros(number), None, first_batch, expected=expected)

    def _iterate(self, updater: Updater, point: Point, state: HalvingState) -> Vector:
        if not self.batch:
            return updater.once(point, state.memory, state.rate)
        state.memory.count = state.memory.batches  # the rates start again in every epoch
        stated = not math.isnan(self.initial)
        last = 1.0 if stated else updater.problem.cost.rows / self.batch % 1 or 1.0
        return updater.epoch(point.x, state.memory, _Even(state.rate, last), self.shuffle)
