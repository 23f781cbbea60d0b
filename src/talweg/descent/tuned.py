"""`learning_rate="auto"`: a rate that is found from the cost, and rises as well as falls."""

from __future__ import annotations

import math

import numpy as np

from talweg.descent import scaling
from talweg.descent.halving import Halving, Move
from talweg.descent.method import State
from talweg.descent.problem import Point, Problem
from talweg.descent.walker import Frame, Walker

_LEAST_DAMPING = 1e-9
_LONG = 10_000  # steps in an epoch from which a single one without progress is telling
_TRIAL_STEPS, _TRIAL_ROWS = 100, 1000


class Tuned(Halving):
    """For many parameters: one rate, from short trials, with outlying curvatures scaled down."""

    def refit(self, problem: Problem, point: Point, state: State) -> None:
        if math.isnan(state["rate"]):
            plain = Walker(problem, self.rule, self.batch, Frame.plain(problem))
            state.update(scaling.diagonal_frame(plain, point)._asdict())
            state["rate"] = self._try_rates(self.walker(problem, state), point)

    def allowance(self, problem: Problem, point: Point) -> float:
        return point.magnitude if self.batch else super().allowance(problem, point)

    def retreat(self, move: Move, state: State) -> float:
        return _retreat(move)

    def adapt(self, problem: Problem, move: Move, state: State) -> float:
        if not self.batch or 0 <= 2 * move.bend < min(move.promised, 4 * move.fall):
            return _growth(move, self.carried)
        # Weak directions need a rate at which the strong ones are noisy. Heeding every epoch's
        # noise would lower the rate long before they have moved.
        iteration = state["iteration"]
        idle = iteration - max(state["lowest_at"], state["halved_at"])
        patience = (2 + math.sqrt(iteration) / 4) * (problem.cost.rows < _LONG * self.batch)
        if move.after.value < state["lowest"] - 1e-4 * move.after.magnitude or idle < patience:
            return 1.0
        state["halved_at"] = iteration
        return 0.5

    def _try_rates(self, walker: Walker, point: Point) -> float:
        """Start where one step promises a tenth of the cost, and better that by short trials."""
        problem, rows = walker.problem, walker.problem.cost.rows
        slope = float(point.gradient @ (point.x - walker.once(point, walker.fresh(), 1.0)))
        rate = 0.1 * self.rule.pace(1) * point.magnitude / slope if slope > 0 else 1.0
        rate = rate if 0 < rate < math.inf else 1.0
        if not self.batch:
            return rate
        random = np.random.default_rng([problem.seed, 0, 2])
        steps = max(_TRIAL_STEPS, _TRIAL_ROWS // self.batch)
        order = random.choice(rows, min(rows, steps * self.batch), replace=False)
        # Judge by rows of the trial itself: of sparse rows, others would show nothing but noise.
        sample = problem.cost.subset(np.sort(order[:: max(len(order) // _TRIAL_ROWS, 1)]))

        def outcome(rate: float) -> float:
            rates = np.full(min(steps, 4 * walker.steps), rate)
            x, _ = walker.run(point.x, walker.fresh(), rates, order, expected=walker.expected(0))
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
    """For few parameters: the rule works in a frame where the curvature is about ½ every way.

    After earlier rows, the metric is that of all rows so far and the rate follows the new ones'
    share: recursive least squares, at twice its gain so that early errors are soon forgotten.
    """

    def begin(self, problem: Problem, point: Point, tolerance: float) -> State:
        state = super().begin(problem, point, tolerance)
        rows = state.get("rows", 0) + (problem.cost.rows or 1)
        return state | {"rows": rows, "rate": math.nan, "stale": True, "damping": 0.0, "due": 0}

    def refit(self, problem: Problem, point: Point, state: State) -> None:
        iteration, share = state["iteration"], (problem.cost.rows or 1) / state["rows"]
        if iteration >= state["due"]:
            # A measurement takes up to a pass for each parameter, so they are spaced out.
            state["due"] = iteration + 1 + min(iteration, point.x.size)
            earlier = self.carried.get("metric", 0.0) if self.carried else 0.0
            state["metric"] = share * scaling.metric(problem, point) + (1 - share) * earlier
        frame = scaling.mixed_frame(problem, point, state["metric"], state["damping"], self.batch)
        state.update(frame._asdict())
        # No one row has more than all of the curvature, so this rate is stable for every batch.
        steps = math.ceil(problem.cost.rows / self.batch) if self.batch else 1
        reach = 4 * share if self.carried else 2 if self.batch else 1
        natural = self.rule.pace(steps) * reach / steps
        if math.isnan(state["rate"]):
            state["rate"] = natural
        elif self.batch and 0 < state["rate"] < natural / 8:
            # Dividing by the size of a few gradients biases where a rule comes to rest (Reddi et
            # al. 2018). A growing ε takes that bias away as the rate falls.
            state["epsilon"] = math.log2(natural / 4 / state["rate"]) ** 2

    def retreat(self, move: Move, state: State) -> float:
        # Where the cost bent far more than the metric said, trust its weak directions less.
        if not abs(move.bend) < 4 * _expected_bend(move, state):
            state["damping"] = min(max(30 * state["damping"], _LEAST_DAMPING), 1.0)
        return _retreat(move)

    def adapt(self, problem: Problem, move: Move, state: State) -> float:
        if (damping := state["damping"]) and move.bend < _expected_bend(move, state):
            state["damping"] = damping / 3 if damping > _LEAST_DAMPING else 0.0
        frame = self.walker(problem, state).frame
        due = state["iteration"] + 1 >= state["due"]
        state["stale"] = due or scaling.left_piece(problem, move.before, move.after, frame)
        return _growth(move, self.carried)

    def near(self, problem: Problem, move: Move, state: State) -> bool:
        frame = self.walker(problem, state).frame
        return scaling.near(problem, move.after, frame, state["tolerance"] / 4)


def _retreat(move: Move) -> float:
    return 1 / 2 if -move.fall < 10 * move.before.magnitude else 1 / 8


def _growth(move: Move, carried: State | None) -> float:
    """The rate does not rise on a chunk of a stream, which would fit that chunk alone."""
    return 0.5 if move.slow else 1.0 if carried else move.shortfall


def _expected_bend(move: Move, state: State) -> float:
    moved, metric = move.after.x - move.before.x, state["metric"]
    return moved @ metric @ moved + state["damping"] * (metric.diagonal() @ moved**2)
