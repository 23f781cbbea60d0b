"""An update rule at the rates that the user stated. The iterates are exactly the textbook's."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from talweg.descent import claims, divergence, history
from talweg.descent.method import Claim, State, Step, Trail
from talweg.descent.precision import usable
from talweg.descent.problem import Point, Problem
from talweg.descent.rates import Constant, Schedule
from talweg.descent.rules import Rule
from talweg.descent.walker import Frame, Walker

# Full-batch steps are taken from Python until this many, by tolerance: with one, and with none.
# From then on, those on a cheap cost are taken in compiled stretches.
BY_HAND, BY_HAND_EXHAUSTIVE = 512, 8
CHEAP = 1 << 18  # operations in a step


@dataclass(frozen=True)
class Stated:
    """`batch` is 0 for steps on all rows. `carried` is the state in which an earlier run ended."""

    rule: Rule
    schedule: Schedule
    batch: int
    shuffle: bool
    carried: State | None = None

    def budget(self, problem: Problem) -> int:
        return claims.budget(problem, self.batch)

    def begin(self, problem: Problem, point: Point, tolerance: float) -> State:
        state = self._walker(problem).fresh() | {"count": 0, "epoch": 0}
        if self.carried:
            state = {name: self.carried.get(name, value) for name, value in state.items()}
        anchor = {"anchor": point.x, "anchor_gradient": point.gradient, "stretch": math.inf}
        return state | anchor | claims.begin(point, tolerance) | divergence.begin(point)

    def advance(self, problem: Problem, point: Point, state: State, limit: int) -> Step:
        walker, iteration = self._walker(problem), state["iteration"]
        if self.batch:
            x = walker.epoch(point.x, state, self.schedule, self.shuffle)
            if x is None:
                return Step(point, state["rate"], iterations=0)
            if limit > 1:
                reached = walker.evaluate_and_go_on(x, state, self.schedule, self.shuffle)
            else:
                reached = problem.evaluate(x)
            step = Step(reached, state["rate"])
        elif iteration < (BY_HAND if state["tolerance"] else BY_HAND_EXHAUSTIVE) or (
            walker.work > CHEAP
        ):
            rate = self.schedule(state["count"])
            state["count"] += 1
            step = Step(problem.evaluate(walker.once(point, state, rate)), rate)
        else:
            step = self._stretch(walker, point, state, limit)
            if not step.iterations:
                return step

        reached = step.point
        state["iteration"] = iteration = iteration + step.iterations
        if not (math.isfinite(reached.value + reached.gradient.sum()) or usable(problem, reached)):
            remark = divergence.explain(walker, state, reached, step.rate)
            return Step(point, step.rate, Claim.DIVERGED, 0, remark=remark)
        steady = isinstance(self.schedule, Constant)
        if divergence.growing(walker, state, point, reached, step.rate if steady else None):
            remark = divergence.explain(walker, state, reached, step.rate)
            return step._replace(claim=Claim.DIVERGED, remark=remark)
        if not state["tolerance"] or (not self.batch and iteration % _spacing(iteration)):
            return step
        moved, turned = reached.x - state["anchor"], reached.gradient - state["anchor_gradient"]
        state["anchor"], state["anchor_gradient"] = reached.x, reached.gradient
        near = claims.near(problem, reached, moved, turned, state["tolerance"])
        # A schedule may yet lower the rate, so its run is stuck only when it no longer moves.
        patience = claims.patience(self.batch) if steady or not moved.any() else math.inf
        claim = claims.review(reached, state, near, patience)
        if claim is Claim.STUCK:
            moving = bool((np.abs(moved) > 1e-12 * problem.sizes(reached.x)).any())
            return step._replace(claim=claim, remark=self._stuck(state, step.rate, moving))
        return step if claim is None else step._replace(claim=claim)

    def _walker(self, problem: Problem) -> Walker:
        if "walker" not in problem.cache:
            problem.cache["walker"] = Walker(problem, self.rule, self.batch, Frame.plain(problem))
        return problem.cache["walker"]

    def _stretch(self, walker: Walker, point: Point, state: State, limit: int) -> Step:
        """Many full-batch steps in one call. If they blow up, they are taken back for fewer."""
        problem, iteration = walker.problem, state["iteration"]
        number = int(min(limit, state["stretch"], walker.most_steps))
        if state["tolerance"]:
            number = min(number, -iteration % _spacing(iteration + 1) or _spacing(iteration + 1))
        every = history.stride(iteration + number, point.x.size)
        if iteration % every:  # first reach an iterate that the history keeps
            number, every = min(number, -iteration % every), 0
        rates, trial = self.schedule.rates(state["count"], number, 1), dict(state)
        x, records = walker.run(point.x, trial, rates, every=every if number > every else 0)
        reached = problem.evaluate(x)
        if number > 1 and not (reached.finite and reached.value < divergence.ceiling(state)):
            state["stretch"] = max(number // 8, 1)
            return Step(point, math.nan, iterations=0)
        state.update(trial, count=state["count"] + number, stretch=state["stretch"] * 2.0)
        trail = None
        if records is not None:
            taken, cost = np.arange(0, number, every), records.value
            if problem.l1 is not None:
                cost = cost + np.abs(records.x) @ problem.l1
            slopes = problem.slope(Point(records.x, math.nan, records.gradient, math.nan))
            norms = np.sqrt(np.einsum("ij,ij->i", slopes, slopes))
            columns = iteration + taken, cost, records.x, rates[taken - 1], norms
            trail = Trail(*columns).select(slice(1, None))
        return Step(reached, float(rates[-1]), None, number, trail)

    def _stuck(self, state: State, rate: float, moving: bool) -> str:
        unit = "epochs" if self.batch else "steps"
        idle = f"the cost has not fallen in {state['iteration'] - state['lowest_at']} {unit}"
        if self.batch and moving:
            return (
                f"{idle}: the noise of the batches outweighs the descent. "
                f'Lower the rate, which is {rate:.3g}, or use learning_rate="auto".'
            )
        if moving:
            return f'{idle}. Lower the rate, which is {rate:.3g}, or use learning_rate="auto".'
        return f'at a rate of {rate:.3g} the iterates no longer move. Try method="auto".'


def _spacing(iteration: int) -> int:
    """Full-batch iterates are reviewed at multiples of this, however the steps were grouped."""
    return 1 if iteration <= BY_HAND else 1 << ((iteration - 1).bit_length() - 3)
