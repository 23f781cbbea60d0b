"""An update rule whose rate follows the run: `learning_rate="auto"` and `"halve"`."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from talweg.descent import claims, scaling
from talweg.descent.method import UNDERWAY, Claim, State, Step
from talweg.descent.precision import usable
from talweg.descent.problem import Point, Problem
from talweg.descent.rates import Halve, Schedule
from talweg.descent.rules import Rule
from talweg.descent.walker import Frame, Walker

SLOW = 0.1  # progress is slow below this share of the fall that the slope promised
LEAST_DAMPING = 1e-9
_TRIAL_STEPS, _TRIAL_ROWS = 100, 1000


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
class Tuned:
    """After each iteration the rate is halved if progress was slow, and a rise is taken back.

    Without `halve`, the rule works in a frame fitted to the curvature, starts at a rate found
    from the cost, and raises it when an iteration fell short. `batch` is 0 for steps on all rows,
    and `carried` is the state in which a run on earlier rows ended.
    """

    rule: Rule
    halve: Halve | None
    batch: int
    shuffle: bool
    carried: State | None = None

    def budget(self, problem: Problem) -> int:
        return claims.budget(problem, self.batch)

    def begin(self, problem: Problem, point: Point, tolerance: float) -> State:
        state = claims.begin(point, tolerance) | {
            "count": 0,
            "epoch": 0,
            "measure_at": 0,
            "halved_at": 0,
        }
        state |= {"damping": 0.0, "stale": True, "rows": problem.cost.rows}
        state["rate"] = self.halve.initial if self.halve else math.nan
        if self.carried and "rows" in self.carried:
            state["rows"] += self.carried["rows"]
            if "metric" not in self.carried:  # then the frame and the slots fit any rows
                kept = self.carried.keys() - state.keys() - {"refusals"} | {"rate", "stale"}
                state |= {name: self.carried[name] for name in kept}
            state["epoch"] = self.carried["epoch"]
        return state

    def advance(self, problem: Problem, point: Point, state: State, limit: int) -> Step:
        if state["stale"] and UNDERWAY not in state:
            self._refit(problem, point, state)
        walker, rate = self._walker(problem, state), state["rate"]
        if not self.batch:
            x = walker.once(point, state, rate)
        else:
            state["count"] = state.get("batches", 0)  # the rates start again in every epoch
            last = 1.0 if self.halve else problem.cost.rows / self.batch % 1 or 1.0
            reached_x = walker.epoch(point.x, state, _Even(rate, last), self.shuffle)
            if reached_x is None:
                return Step(point, rate, iterations=0)
            x, state["rate"] = reached_x, rate
        moved = x - point.x
        if rate < 1e-300 or not (moved.any() or (walker.rule.slots and state["age"] > 1)):
            return claims.halted(point, state, rate, "no rate lowers the cost from here.")

        reached = problem.evaluate(x)
        fall, turned = point.value - reached.value, reached.gradient - point.gradient
        promised = problem.penalty(point.x) - problem.penalty(x) - float(point.gradient @ moved)
        bend = float(moved @ turned)
        # Without a metric, weak directions need a rate at which the strong ones are noisy. Heeding
        # every epoch's noise would lower the rate long before they have moved.
        patient = self.batch and not self.halve and "metric" not in state
        allowed = point.magnitude if patient else claims.rounding(problem, point)
        accepted = usable(problem, reached) and fall >= -allowed
        if "metric" in state:
            self._damp(state, moved, bend, accepted)
        if not accepted:
            blown = not -fall < 10 * point.magnitude
            state.update(rate=rate / (8 if blown and not self.halve else 2), stale=True)
            if blown or not self.batch:
                return Step(point, rate, iterations=0)
            reached = point  # the epoch is spent all the same
        elif patient and not 0 <= 2 * bend < min(promised, 4 * fall):
            idle = state["iteration"] - max(state["lowest_at"], state["halved_at"])
            if reached.value >= state["lowest"] and idle >= 2 + math.sqrt(state["iteration"]) / 4:
                state.update(rate=rate / 2, halved_at=state["iteration"])
        elif fall < SLOW * promised or promised <= 0:
            state["rate"] = rate / 2
        elif not (self.halve or self.carried):
            # Along this move the lowest point lies at promised/bend times its length.
            state["rate"] = min(rate * (min(max(promised / bend, 1), 2) if bend > 0 else 2), 1e300)

        state["iteration"] += 1
        if "metric" in state:
            near = scaling.near(problem, reached, walker.frame, state["tolerance"] / 4)
            state["stale"] |= state["iteration"] >= state["measure_at"]
            state["stale"] |= scaling.left_piece(problem, point, reached, walker.frame)
        else:
            near = accepted and claims.near(problem, reached, moved, turned, state["tolerance"])
        near |= accepted and fall <= SLOW * state["tolerance"] * point.magnitude  # as at a kink
        claim = claims.review(reached, state, near, claims.patience(self.batch))
        remark = 'no rate lowers the cost any further. Try method="auto".'
        return Step(reached, rate, claim, remark=remark if claim is Claim.STUCK else "")

    def _walker(self, problem: Problem, state: State) -> Walker:
        frame = Frame(*map(state.get, Frame._fields))
        walker = problem.cache.get("walker")
        if walker is None or any(a is not b for a, b in zip(walker.frame, frame, strict=True)):
            rule = replace(self.rule, epsilon=state["epsilon"]) if "epsilon" in state else self.rule
            walker = problem.cache["walker"] = Walker(problem, rule, self.batch, frame)
        return walker

    def _refit(self, problem: Problem, point: Point, state: State) -> None:
        """Choose the frame and, the first time, the rate. The rule then starts afresh."""
        first = math.isnan(state["rate"])
        if self.halve:
            state.update(Frame.plain(problem)._asdict())
        elif not scaling.affords_mixing(problem, self.batch):
            if first:
                plain = Walker(problem, self.rule, self.batch, Frame.plain(problem))
                state.update(scaling.diagonal_frame(plain, point)._asdict())
                state["rate"] = self._try_rates(self._walker(problem, state), point)
        else:
            share = problem.cost.rows / state["rows"] if state["rows"] else 1.0
            if state["iteration"] >= state["measure_at"]:
                # A measurement takes up to a pass for each parameter, so they are spaced out.
                state["measure_at"] = state["iteration"] + 1 + min(state["iteration"], point.x.size)
                state["metric"] = scaling.metric(problem, point)
                if self.carried and "metric" in self.carried:
                    state["metric"] = share * state["metric"] + (1 - share) * self.carried["metric"]
            frame = scaling.mixed_frame(
                problem, point, state["metric"], state["damping"], self.batch
            )
            state.update(frame._asdict())
            # In this frame the curvature is about ½, and no one row has more than all of it.
            steps = math.ceil(problem.cost.rows / self.batch) if self.batch else 1
            natural = share * self.rule.pace(steps) * (2 / steps if self.batch else 1)
            if first:
                state["rate"] = natural
            elif self.batch and hasattr(self.rule, "epsilon") and state["rate"] < natural / 8:
                # Dividing by the size of a few gradients biases where a rule comes to rest (Reddi
                # et al. 2018). A growing ε takes that bias away as the rate falls.
                state["epsilon"] = math.log2(natural / 4 / state["rate"]) ** 2
        walker = self._walker(problem, state)
        state.update(walker.fresh(), stale=False)
        if self.batch and self.rule.slots and not self.shuffle:
            # Empty averages would favour an epoch's first rows over its last, which are unlike them
            # if the rows are sorted. So fill them as the end of an earlier epoch would have.
            number = min(walker.most_steps, _TRIAL_STEPS)
            first_batch, expected = -number % walker.steps, walker.expected(state["epoch"])
            walker.run(point.x, state, np.zeros(number), None, first_batch, expected=expected)

    def _damp(self, state: State, moved: np.ndarray, bend: float, accepted: bool) -> None:
        """Trust the metric's weak directions less where the cost bent far more than it said."""
        damping, metric = state["damping"], state["metric"]
        expected = moved @ metric @ moved + damping * (metric.diagonal() @ moved**2)
        if not accepted and not abs(bend) < 4 * expected:
            state["damping"] = min(max(30 * damping, LEAST_DAMPING), 1.0)
        elif accepted and damping and bend < expected:
            state["damping"] = damping / 3 if damping > LEAST_DAMPING else 0.0

    def _try_rates(self, walker: Walker, point: Point) -> float:
        """Start where one step promises a tenth of the cost, and improve on that by short trials."""
        problem, rows = walker.problem, walker.problem.cost.rows
        slope = float(point.gradient @ (point.x - walker.once(point, walker.fresh(), 1.0)))
        rate = 0.1 * self.rule.pace(1) * point.magnitude / slope if slope > 0 else 1.0
        rate = rate if 0 < rate < math.inf else 1.0
        if not self.batch:
            return rate
        random = np.random.default_rng([problem.seed, 0, 2])
        order = random.choice(rows, min(rows, _TRIAL_STEPS * self.batch), replace=False)
        sample = problem.cost.subset(np.sort(random.choice(rows, min(rows, _TRIAL_ROWS), False)))

        def outcome(rate: float) -> float:
            rates = np.full(min(_TRIAL_STEPS, 4 * walker.steps), rate)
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
