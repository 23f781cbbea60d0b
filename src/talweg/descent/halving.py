"""An update rule whose rate follows the run. The plainest is `learning_rate="halve"`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.descent import claims
from talweg.descent.method import UNDERWAY, Claim, State, Step
from talweg.descent.precision import usable
from talweg.descent.problem import Point, Problem
from talweg.descent.rates import Schedule
from talweg.descent.rules import Rule
from talweg.descent.walker import Frame, Walker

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


@dataclass(frozen=True)
class Halving:
    """After each iteration the rate is halved if progress was slow, and a rise is taken back.

    `batch` is 0 for steps on all rows. `carried` is the state in which a run on other rows ended.
    """

    rule: Rule
    batch: int
    shuffle: bool
    carried: State | None
    initial: float = math.nan  # the first rate, unless `refit` finds it

    def budget(self, problem: Problem) -> int:
        return claims.budget(problem, self.batch)

    def begin(self, problem: Problem, point: Point, tolerance: float) -> State:
        state = {"epoch": 0, "stale": True, "rate": self.initial}
        state |= self.carried if self.carried and "stale" in self.carried else {}
        return state | claims.begin(point, tolerance) | {"refusals": 0, "halved_at": 0}

    def advance(self, problem: Problem, point: Point, state: State, limit: int) -> Step:
        if state["stale"] and UNDERWAY not in state:
            self.refit(problem, point, state)
            self._restart(self.walker(problem, state), point, state)
        rate = state["rate"]
        if (x := self._walk(self.walker(problem, state), point, state)) is None:
            return Step(point, rate, iterations=0)
        moved = x - point.x
        # An epoch can end where it began by chance, and a rule's averages may yet move it on.
        resting = not (moved.any() or (self.rule.slots and state["age"] > 1))
        if rate < 1e-300 or (resting and not (self.batch and problem.slope(point).any())):
            return claims.halted(point, state, rate, "no rate lowers the cost from here.")

        reached = problem.evaluate(x)
        promised = problem.penalty(point.x) - problem.penalty(x) - float(point.gradient @ moved)
        move = Move(point, reached, promised, float(moved @ (reached.gradient - point.gradient)))
        if not (usable(problem, reached) and move.fall >= -self.allowance(problem, point)):
            state.update(rate=rate * self.retreat(move, state), stale=True)
            if not (self.batch and -move.fall < 10 * point.magnitude):
                return Step(point, rate, iterations=0)
            reached, near = point, False  # an epoch that did not blow up is spent all the same
        else:
            state["rate"] = min(rate * self.adapt(problem, move, state), 1e300)
            near = move.fall <= SLOW * state["tolerance"] * point.magnitude  # as at a kink
            near = near or self.near(problem, move, state)
        state["iteration"] += 1
        claim = claims.review(reached, state, near, claims.patience(self.batch))
        remark = 'no rate lowers the cost any further. Try method="auto".'
        return Step(reached, rate, claim, remark=remark if claim is Claim.STUCK else "")

    def refit(self, problem: Problem, point: Point, state: State) -> None:
        """Put the frame into `state`, whenever that is marked stale."""
        state.update(Frame.plain(problem)._asdict())

    def allowance(self, problem: Problem, point: Point) -> float:
        """The greatest rise of the cost that is not taken back."""
        return claims.rounding(problem, point)

    def retreat(self, move: Move, state: State) -> float:
        """The factor for the rate after a move that is taken back."""
        return 0.5

    def adapt(self, problem: Problem, move: Move, state: State) -> float:
        """The factor for the rate after a move that stands."""
        return 0.5 if move.slow else 1.0

    def near(self, problem: Problem, move: Move, state: State) -> bool:
        before, after = move.before, move.after
        moved, turned = after.x - before.x, after.gradient - before.gradient
        return claims.near(problem, after, moved, turned, state["tolerance"])

    def walker(self, problem: Problem, state: State) -> Walker:
        frame = Frame(*map(state.get, Frame._fields))
        walker = problem.cache.get("walker")
        if walker is None or any(a is not b for a, b in zip(walker.frame, frame, strict=True)):
            rule = self.rule.softened(state["epsilon"]) if "epsilon" in state else self.rule
            walker = problem.cache["walker"] = Walker(problem, rule, self.batch, frame)
        return walker

    def _restart(self, walker: Walker, point: Point, state: State) -> None:
        state.update(walker.fresh(), stale=False)
        if self.batch and self.rule.slots and not self.shuffle:
            # Empty averages would favour an epoch's first rows over its last, which are unlike
            # them if the rows are sorted. So fill them as the end of an earlier epoch would have.
            number = min(walker.most_steps, _LEAD_IN)
            first_batch, expected = -number % walker.steps, walker.expected(state["epoch"])
            walker.run(point.x, state, np.zeros(number), None, first_batch, expected=expected)

    def _walk(self, walker: Walker, point: Point, state: State) -> np.ndarray | None:
        rate = state["rate"]
        if not self.batch:
            return walker.once(point, state, rate)
        state["count"] = state.get("batches", 0)  # the rates start again in every epoch
        stated = not math.isnan(self.initial)
        last = 1.0 if stated else walker.problem.cost.rows / self.batch % 1 or 1.0
        x = walker.epoch(point.x, state, _Even(rate, last), self.shuffle)
        state["rate"] = rate
        return x
