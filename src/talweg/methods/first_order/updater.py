"""Applies an update rule: by hand for one step, or through the cost's stepper for many."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from talweg.data.shuffling import row_order
from talweg.methods.first_order.rates import Schedule
from talweg.methods.first_order.rules import Rule
from talweg.methods.method import Step, Underway
from talweg.numerics import work
from talweg.numerics.problem import Point, Problem, shrink
from talweg.objective import Records, Stepper
from talweg.objective.programs.stepping import TracedStepper

CALL_WORK = 3e9  # operations in one compiled call: under a second, so that Ctrl-C is heard
MOST_STEPS = 1 << 20  # in one call, which takes an array of rates
PYTHON_STEPS = 32  # in one call of a stepper that is not traced

Vector = np.ndarray | None


class Preconditioner(NamedTuple):
    """What surrounds a rule. A textbook run has the first three at most.

    The rule works on z, where a move of z is a move of w by `outward`·(I + mix)·move, and sees
    the gradient in z times `inward`/`outward`. `l1`, `lower` and `upper` act before the mixing,
    on parameters whose rows of `mix` are zero. The others stay between `floor` and `ceiling`,
    where their l1 term has the constant slope `pull`.
    """

    l1: Vector = None
    lower: Vector = None
    upper: Vector = None
    inward: Vector = None
    outward: Vector = None
    pull: Vector = None
    floor: Vector = None
    ceiling: Vector = None
    mix: Vector = None

    @classmethod
    def plain(cls, problem: Problem) -> Preconditioner:
        return cls(problem.l1, problem.lower, problem.upper)


@dataclass
class Memory:
    """What a rule remembers, and where it is in the rows. No array is changed in place."""

    slots: list[np.ndarray]
    age: int = 0  # the updates that the slots have seen
    count: int = 0  # the updates that the schedule has seen
    epoch: int = 0  # finished so far
    batches: int = 0  # of the epoch that is underway
    underway: Vector = None  # the iterate after those
    rate: float = math.nan  # of the last update


def epoch_budget(problem: Problem, batch: int) -> int:
    """The iterations of a run without `max_iter`. Few rows are allowed more epochs."""
    return min(max(10**7 // problem.cost.rows, 100), 1000) if batch else 10_000


def update(
    rule: Rule,
    around: Preconditioner,
    w: Any,
    gradient: Any,
    rate: Any,
    count: Any,
    *slots: Any,
    norm: Any = None,
) -> Any:
    """One update, as (w, *slots). A rule that clips needs the `norm` of the whole gradient."""
    if around.pull is not None:
        gradient = gradient + around.pull
    if rule.clip_norm:  # l1 shrinks with the gradient, or the rule would rest at another point
        factor = rule.clip_norm / np.maximum(norm, rule.clip_norm)
        gradient = factor * gradient
        around = around if around.l1 is None else around._replace(l1=factor * around.l1)
    if around.mix is not None:
        gradient = gradient + gradient @ around.mix
    if around.inward is not None:
        gradient, rate = gradient * around.inward, rate * around.outward
    direction, gain, *remembered = rule.update(w, gradient, count, *slots)
    new = w - rate * direction
    if around.l1 is not None:
        l1 = around.l1 if around.inward is None else around.l1 * around.inward
        new = shrink(new, rate * gain * l1)
    if around.lower is not None and around.upper is not None:
        new = np.minimum(np.maximum(new, around.lower), around.upper)
    if around.mix is not None:
        new = new + around.mix @ (new - w)
    if around.floor is not None and around.ceiling is not None:
        new = np.minimum(np.maximum(new, around.floor), around.ceiling)
    return new, *remembered


class Updater:
    """A rule on a problem, with a preconditioner. `batch` is 0 for steps on all rows."""

    def __init__(self, problem: Problem, rule: Rule, batch: int, around: Preconditioner) -> None:
        self.problem, self.rule, self.batch, self.preconditioner = problem, rule, batch, around
        self.steps = math.ceil(problem.cost.rows / batch) if batch else 1  # in an epoch
        self._vectors = {name: each for name, each in around._asdict().items() if each is not None}
        self._steppers: dict[float, Stepper] = {}
        self._order: tuple[int, np.ndarray] | None = None

    def fresh(self) -> Memory:
        return Memory([np.zeros(self.problem.start.size) for _ in range(self.rule.slots)])

    def once(self, point: Point, memory: Memory, rate: float) -> np.ndarray:
        """The next iterate. The gradient is that of `point`, unless the cost is random."""
        rule, around, gradient = self.rule, self.preconditioner, point.gradient
        if (cost := self.problem.cost).random_at:
            self.problem.tally.passes += 1
            gradient = cost.in_step(memory.age).evaluate(point.x).gradient
        norm = cost.setting.length(gradient) if rule.clip_norm else None
        x, *memory.slots = update(
            rule, around, point.x, gradient, rate, memory.age, *memory.slots, norm=norm
        )
        memory.age += 1
        return x

    def run(
        self,
        x: np.ndarray,
        memory: Memory,
        rates: np.ndarray,
        order: Vector = None,
        first_batch: int = 0,
        every: int = 0,
        expected: float = math.inf,
    ) -> tuple[np.ndarray, Records | None]:
        """One step for each of `rates`."""
        vectors = [vector.copy() for vector in (x, *memory.slots, *self._vectors.values())]
        records = self._stepper(expected)(vectors, memory.age, rates, order, first_batch, every)
        memory.slots, memory.age = vectors[1 : 1 + self.rule.slots], memory.age + len(rates)
        self.problem.tally.passes += len(rates) / self.steps
        return self.problem.project(vectors[0]), records  # float32 may round across a bound

    def epoch(self, x: np.ndarray, memory: Memory, schedule: Schedule, shuffle: bool) -> Vector:
        """Go on through the rows. Return the iterate at their end, or None after only a part."""
        done = memory.batches
        number = min(self.steps - done, self.most_steps)
        number += self.steps - done - number == 1  # a stepper cannot begin with a short batch
        rates = schedule.rates(memory.count, number, self.steps)
        order, first = None, done
        if shuffle:
            rows = self._shuffled(memory.epoch)
            order, first = rows[done * self.batch : (done + number) * self.batch], 0
        x = x if memory.underway is None else memory.underway
        x, _ = self.run(x, memory, rates, order, first, 0, self.expected(memory.epoch))
        memory.count, memory.rate = memory.count + number, float(rates[-1])
        if done + number < self.steps and np.isfinite(x).all():
            memory.underway, memory.batches = x, done + number
            return None
        memory.underway, memory.batches, memory.epoch = None, 0, memory.epoch + 1
        return x

    def pause(self, point: Point, memory: Memory) -> Step:
        """The step of an epoch that is not finished."""
        assert memory.underway is not None
        underway = Underway(memory.underway, memory.batches / self.steps)
        return Step(point, memory.rate, iterations=0, underway=underway)

    def expected(self, epoch: int) -> float:
        """The steps to expect, which decides whether they are compiled.

        It does not depend on the budget, so that a longer run repeats a shorter one's bits.
        """
        quadruplings = epoch.bit_length() // 2
        return 16 * self.steps * 4**quadruplings

    @cached_property
    def work(self) -> float:
        """Of one compiled step; infinite if steps return to Python."""
        stepper, size = self._stepper(math.inf), self.problem.start.size
        if not isinstance(stepper, TracedStepper):
            return math.inf
        shapes = [(size,)] * (1 + self.rule.slots) + [x.shape for x in self._vectors.values()]
        each_parameter = 2 + 6 * self.rule.slots + len(self._vectors)
        if self.preconditioner.mix is not None:
            each_parameter += size
        return work.compiled_step(
            self.problem, self.batch, stepper.updated(shapes) * each_parameter
        )

    @property
    def most_steps(self) -> int:
        if self.work == math.inf:
            return PYTHON_STEPS
        return int(min(max(CALL_WORK / self.work, 2), MOST_STEPS))

    def _shuffled(self, epoch: int) -> np.ndarray:
        if self._order is None or self._order[0] != epoch:
            assert self.problem.cost.setting.data
            self._order = None  # only one order is held at a time
            self._order = epoch, row_order(self.problem.cost.setting.data, self.problem.seed, epoch)
        return self._order[1]

    def _stepper(self, expected: float) -> Stepper:
        if expected not in self._steppers:
            rule, names, normed = self.rule, list(self._vectors), bool(self.rule.clip_norm)

            def traced(w: Any, gradient: Any, rate: Any, count: Any, *arrays: Any) -> Any:
                norm, arrays = (arrays[0], arrays[1:]) if normed else (None, arrays)
                slots, fixed = arrays[: rule.slots], arrays[rule.slots :]
                around = Preconditioner(**dict(zip(names, fixed, strict=True)))
                return *update(rule, around, w, gradient, rate, count, *slots, norm=norm), *fixed

            cost = self.problem.cost
            self._steppers[expected] = cost.stepper(traced, self.batch, expected, normed)
        return self._steppers[expected]
