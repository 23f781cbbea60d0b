"""`learning_rate="auto"`: a rate that is found from the cost, and rises as well as falls."""

from __future__ import annotations

import math

import numpy as np

from talweg.data.sampling import positions
from talweg.methods.first_order import preconditioning
from talweg.methods.first_order.halving import Halving, HalvingState, Metric, Move
from talweg.methods.first_order.updater import Updater
from talweg.numerics.problem import Point, Problem

_LEAST_DAMPING = 1e-9
_LONG = 10_000  # steps in an epoch from which a single one without progress is telling
_TRIAL_STEPS, _TRIAL_ROWS = 100, 1000


class Tuned(Halving):
    """For many parameters: one rate, from short trials, with outlying curvatures scaled down."""

    may_jump = True

    def refit(self, problem: Problem, point: Point, state: HalvingState) -> None:
        if math.isnan(state.rate):
            state.preconditioner = preconditioning.diagonal(self.updater(problem, state), point)
            state.rate = self._try_rates(self.updater(problem, state), point)

    def allowance(self, problem: Problem, point: Point) -> float:
        return point.magnitude if self.batch else super().allowance(problem, point)

    def retreat(self, move: Move, state: HalvingState) -> float:
        return _retreat(move)

    def adapt(self, problem: Problem, move: Move, state: HalvingState) -> float:
        if not self.batch or 0 <= 2 * move.bend < min(move.promised, 4 * move.fall):
            return _growth(move, self.carried)
        # Weak directions need a rate at which the strong ones are noisy. Heeding every epoch's
        # noise would lower the rate long before they have moved.
        idle = state.iteration - state.progress_at
        is_long = problem.cost.rows >= _LONG * self.batch
        patience = 0 if is_long else 2 + math.sqrt(state.iteration) / 4
        if move.after.value < state.lowest - 1e-4 * move.after.magnitude or idle < patience:
            return 1.0
        state.progress_at = state.iteration
        return 0.5

    def _try_rates(self, updater: Updater, point: Point) -> float:
        """Start where one step promises a tenth of the cost, and better that by short trials."""
        problem, rows = updater.problem, updater.problem.cost.rows
        slope = float(point.gradient @ (point.x - updater.once(point, updater.fresh(), 1.0)))
        rate = 0.1 * self.rule.pace(1) * point.magnitude / slope if slope > 0 else 1.0
        rate = rate if 0 < rate < math.inf else 1.0
        if not self.batch:
            return rate
        random = np.random.default_rng([problem.seed, 0, 2])
        steps = max(_TRIAL_STEPS, _TRIAL_ROWS // self.batch)
        order = random.permutation(positions(rows, steps * self.batch, problem.seed))
        # Judge by rows of the trial itself: of sparse rows, others would show nothing but noise.
        sample = problem.cost.subset(np.sort(order[:: max(len(order) // _TRIAL_ROWS, 1)]))

        def outcome(rate: float) -> float:
            rates = np.full(min(steps, 4 * updater.steps), rate)
            x, _ = updater.run(point.x, updater.fresh(), rates, order, expected=updater.expected(0))
            value = sample.value(x) + problem.penalty(x)
            return value if math.isfinite(value) else math.inf

        best, lower = outcome(rate), outcome(rate / 3)
        factor = 3.0 if best < lower else 1 / 3
        if factor < 1:
            rate, best = rate / 3, lower
        for _ in range(60):
            value = outcome(rate * factor)
            if value >= best < math.inf:
                break
            rate, best = rate * factor, value
        return rate / 2  # what is best over a few steps is too noisy over many


class Mixed(Halving):
    """For few parameters: the rule works in coordinates where the curvature is about ½ every way.

    After earlier rows, the metric is that of all rows so far and the rate follows the new ones'
    share: recursive least squares, at twice its gain so that early errors are soon forgotten.
    """

    may_jump = True

    def begin(self, problem: Problem, point: Point) -> HalvingState:
        state = super().begin(problem, point)
        state.metric = Metric(rows=state.metric.rows + (problem.cost.rows or 1))
        state.rate, state.stale = math.nan, True
        return state

    def refit(self, problem: Problem, point: Point, state: HalvingState) -> None:
        iteration, share = state.iteration, (problem.cost.rows or 1) / state.metric.rows
        if iteration >= state.metric.due:
            # A measurement takes up to a pass for each parameter, so they are spaced out.
            state.metric.due = iteration + 1 + min(iteration, point.x.size)
            known = self.carried.metric.matrix if self.carried else None
            earlier = 0.0 if known is None else (1 - share) * known
            state.metric.matrix = share * preconditioning.metric(problem, point) + earlier
        state.preconditioner = preconditioning.mixing(problem, point, state.metric, self.batch)
        # No one row has more than all of the curvature, so this rate is stable for every batch.
        steps = math.ceil(problem.cost.rows / self.batch) if self.batch else 1
        reach = 4 * share if self.carried else 2 if self.batch else 1
        natural = self.rule.pace(steps) * reach / steps
        if math.isnan(state.rate):
            state.rate = natural
        elif self.batch and 0 < state.rate < natural / 8:
            # Dividing by the size of a few gradients biases where a rule comes to rest (Reddi et
            # al. 2018). A growing ε takes that bias away as the rate falls.
            state.epsilon = math.log2(natural / 4 / state.rate) ** 2

    def retreat(self, move: Move, state: HalvingState) -> float:
        # Where the cost bent far more than the metric said, trust its weak directions less.
        if not abs(move.bend) < 4 * _expected_bend(move, state):
            state.metric.damping = min(max(30 * state.metric.damping, _LEAST_DAMPING), 1.0)
        return _retreat(move)

    def adapt(self, problem: Problem, move: Move, state: HalvingState) -> float:
        if (damping := state.metric.damping) and move.bend < _expected_bend(move, state):
            state.metric.damping = damping / 3 if damping > _LEAST_DAMPING else 0.0
        due = state.iteration + 1 >= state.metric.due
        state.stale = due or preconditioning.left_piece(problem, move, state.preconditioner)
        return _growth(move, self.carried)

    def decrement(self, problem: Problem, move: Move, state: HalvingState) -> float:
        """Four times what it is if the curvature is half the metric, as it is meant to be."""
        around, slope = state.preconditioner, problem.slope(move.after)
        mixed = slope if around.mix is None else slope + slope @ around.mix
        return 4 * float(mixed @ (mixed * around.inward * around.outward))


def _retreat(move: Move) -> float:
    return 1 / 8 if move.blew_up else 1 / 2


def _growth(move: Move, carried: HalvingState | None) -> float:
    """The rate does not rise on a chunk of a stream, which would fit that chunk alone."""
    return 0.5 if move.slow else 1.0 if carried else move.shortfall


def _expected_bend(move: Move, state: HalvingState) -> float:
    moved, metric = move.after.x - move.before.x, state.metric.matrix
    assert metric is not None
    return moved @ metric @ moved + state.metric.damping * (metric.diagonal() @ moved**2)
