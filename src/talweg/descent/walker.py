"""Applies an update rule: by hand for one step, or through the cost's stepper for many."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from talweg.backends.cost_model import multiplications, work, worth_compiling
from talweg.backends.threads import each
from talweg.descent.method import UNDERWAY, State
from talweg.descent.problem import Point, Problem, Tally, shrink
from talweg.descent.rates import Schedule
from talweg.descent.rules import GD, Rule
from talweg.descent.shuffling import row_order
from talweg.graph import contract, walk
from talweg.objective import Records, Stepper
from talweg.objective.programs.formula import sparse_products
from talweg.objective.programs.pieces import split
from talweg.objective.programs.stepping import TracedStepper

CALL_WORK = 3e9  # operations in one compiled call: under a second, so that Ctrl-C is heard
OVERLAP_WORK = 3e6  # in an epoch, from which it is worth a thread
MOST_STEPS = 1 << 20  # in one call, which takes an array of rates
PYTHON_STEPS = 32  # in one call of a stepper that is not traced


class Frame(NamedTuple):
    """What surrounds a rule. A textbook run has the first three at most.

    The rule works on z, where a move of z is a move of w by `outward`·(I + mix)·move, and sees
    the gradient in z times `inward`/`outward`. `l1`, `lower` and `upper` act before the mixing,
    on parameters whose rows of `mix` are zero. The others stay between `floor` and `ceiling`,
    where their l1 term has the constant slope `pull`.
    """

    l1: Any = None
    lower: Any = None
    upper: Any = None
    inward: Any = None
    outward: Any = None
    pull: Any = None
    floor: Any = None
    ceiling: Any = None
    mix: Any = None

    @classmethod
    def plain(cls, problem: Problem) -> Frame:
        return cls(problem.l1, problem.lower, problem.upper)


def step(
    rule: Rule, frame: Frame, w: Any, gradient: Any, rate: Any, count: Any, *slots: Any
) -> Any:
    """One update, as (w, *slots)."""
    if frame.pull is not None:
        gradient = gradient + frame.pull
    if frame.mix is not None:
        gradient = gradient + gradient @ frame.mix
    if frame.inward is not None:
        gradient, rate = gradient * frame.inward, rate * frame.outward
    direction, gain, *remembered = rule.update(w, gradient, count, *slots)
    new = w - rate * direction
    if frame.l1 is not None:
        new = shrink(
            new, rate * gain * (frame.l1 if frame.inward is None else frame.l1 * frame.inward)
        )
    if frame.lower is not None:
        new = np.minimum(np.maximum(new, frame.lower), frame.upper)
    if frame.mix is not None:
        new = new + frame.mix @ (new - w)
    if frame.floor is not None:
        new = np.minimum(np.maximum(new, frame.floor), frame.ceiling)
    return new, *remembered


class Walker:
    """A rule on a problem, in a frame. `batch` is 0 for steps on all rows.

    In a run's state it keeps the rule's slots, and under "age" the updates that they have seen.
    """

    def __init__(self, problem: Problem, rule: Rule, batch: int, frame: Frame) -> None:
        self.problem, self.rule, self.batch, self.frame = problem, rule, batch, frame
        self.steps = math.ceil(problem.cost.rows / batch) if batch else 1  # in an epoch
        self._slots = [f"slot {index}" for index in range(rule.slots)]
        self._vectors = [name for name in Frame._fields if getattr(frame, name) is not None]
        self._steppers: dict[float, Stepper] = {}
        self._order: tuple[int, Any] = (-1, None)
        self._ahead: tuple[np.ndarray, np.ndarray | None, State] | None = None

    def fresh(self) -> State:
        return {"age": 0} | {name: np.zeros(self.problem.start.size) for name in self._slots}

    def once(self, point: Point, state: State, rate: float) -> np.ndarray:
        """The next iterate, from the gradient that `point` already has."""
        slots = map(state.get, self._slots)
        x, *new = step(self.rule, self.frame, point.x, point.gradient, rate, state["age"], *slots)
        state.update(zip(self._slots, new, strict=True), age=state["age"] + 1)
        return x

    def run(
        self,
        x: np.ndarray,
        state: State,
        rates: np.ndarray,
        order: np.ndarray | None = None,
        first_batch: int = 0,
        every: int = 0,
        expected: float = math.inf,
    ) -> tuple[np.ndarray, Records | None]:
        """One step for each of `rates`. No array is changed: `state` gets new slots."""
        vectors = [x, *(state[name] for name in self._slots)]
        vectors += [getattr(self.frame, name) for name in self._vectors]
        vectors = [vector.copy() for vector in vectors]
        records = self._stepper(expected)(vectors, state["age"], rates, order, first_batch, every)
        state.update(zip(self._slots, vectors[1:], strict=False), age=state["age"] + len(rates))
        self.problem.tally.evaluations += len(rates) / self.steps
        return self.problem.project(vectors[0]), records  # float32 may round across a bound

    def epoch(
        self, x: np.ndarray, state: State, schedule: Schedule, shuffle: bool
    ) -> np.ndarray | None:
        """Go on through the rows. Return the iterate at their end, or None after only a part.

        `state["count"]` is the run's updates so far, and `state["epoch"]` its finished epochs.
        """
        if self._ahead and self._ahead[0] is x:
            (_, reached, ahead), self._ahead = self._ahead, None
            state.update(ahead)
            return reached
        epoch, done = state["epoch"], state.get("batches", 0)
        expected = self.expected(epoch)
        number = min(self.steps - done, self.most_steps)
        number += self.steps - done - number == 1  # a stepper cannot begin with a short batch
        rates = schedule.rates(state["count"], number, self.steps)
        order, first = None, done
        if shuffle:
            if self._order[0] != epoch:
                self._order = (-1, None)  # only one order is held at a time
                self._order = epoch, row_order(self.problem, epoch)
            order, first = self._order[1][done * self.batch :][: number * self.batch], 0
        x, _ = self.run(state.pop(UNDERWAY, x), state, rates, order, first, 0, expected)
        state.update(count=state["count"] + number, rate=float(rates[-1]))
        if done + number < self.steps and np.isfinite(x).all():
            state.update({UNDERWAY: x, "batches": done + number, "steps": self.steps})
            return None
        state.update(epoch=epoch + 1, batches=0)
        return x

    def evaluate_and_go_on(self, x: np.ndarray, state: State, *how: Any) -> Point:
        """Evaluate `x`, and on a spare core take the next epoch, for `epoch` to hand out later."""
        problem, cost = self.problem, self.problem.cost
        threads = cost.setting.threads
        if threads < 2 or not OVERLAP_WORK < self.steps * (self.work + 100) <= CALL_WORK:
            return problem.evaluate(x)
        rest = replace(problem, cost=cost.changed(threads=threads - 1), tally=Tally())
        ahead = {name: state[name] for name in ("age", "count", "epoch", *self._slots)}
        jobs: list[Any] = [partial(self.epoch, x, ahead, *how), partial(rest.evaluate, x)]
        reached, point = each(lambda job: job(), jobs, 2)
        problem.tally.evaluations += 1
        self._ahead = x, reached, ahead
        return point

    def expected(self, epoch: int) -> float:
        """The steps to expect, which decides whether they are compiled.

        It does not depend on the budget, so that a longer run repeats a shorter one's bits.
        """
        return self.steps * 16 << 2 * (epoch.bit_length() // 2)

    @cached_property
    def work(self) -> float:
        """The operations in one compiled step, roughly; infinite if steps return to Python."""
        cost, size = self.problem.cost, self.problem.start.size
        if not isinstance(self._stepper(math.inf), TracedStepper):
            return math.inf
        formula, data, l2 = cost.formula, cost.setting.data, cost.setting.l2
        nodes = formula.per_row if data else walk([formula.cost])
        if not worth_compiling(nodes, 1, math.inf, overhead=20):
            return math.inf
        row = work([node for node in nodes if node.operation is not contract])
        sparse = sparse_products([formula.cost], formula.data)
        for node in nodes:
            if node.operation is contract:
                row += multiplications(node) * (10 * data.density if node in sparse else 1 / 8)
        if isinstance(self.rule, GD) and not self._vectors:  # only what a row touches is updated
            size = sum(
                piece.leaf.size
                for piece in split(formula)[1]
                if not piece.readers or (l2 is not None and np.ptp(piece.of(l2)))
            )
        update = size * (2 + 6 * self.rule.slots + len(self._vectors))
        mixing = 0 if self.frame.mix is None else size * size
        return 3 * row * (self.batch or cost.rows or 1) + update + mixing

    @property
    def most_steps(self) -> int:
        if self.work == math.inf:
            return PYTHON_STEPS
        return int(min(max(CALL_WORK / (self.work + 100), 2), MOST_STEPS))

    def _stepper(self, expected: float) -> Stepper:
        if expected not in self._steppers:
            rule, names = self.rule, self._vectors

            def traced(w: Any, gradient: Any, rate: Any, count: Any, *arrays: Any) -> Any:
                slots, fixed = arrays[: rule.slots], arrays[rule.slots :]
                frame = Frame(**dict(zip(names, fixed, strict=True)))
                return *step(rule, frame, w, gradient, rate, count, *slots), *fixed

            self._steppers[expected] = self.problem.cost.stepper(traced, self.batch, expected)
        return self._steppers[expected]
