"""From the user's `method`, `learning_rate` and `batch_size` to a method for the loop."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from talweg.methods import GD, LBFGS, SGD, Auto, Method, Newton, Rule
from talweg.methods.first_order import rates, rules
from talweg.methods.first_order.halving import Halving, HalvingState
from talweg.methods.first_order.rates import Backtrack, Halve, Schedule, Shrink, Steepest
from talweg.methods.first_order.scheduled import Scheduled, ScheduledState
from talweg.methods.first_order.searches import Searched
from talweg.methods.first_order.stochastic import TunedOnSample
from talweg.methods.first_order.tuned import Mixed, Tuned
from talweg.methods.interior_point import InteriorPoint
from talweg.numerics import work
from talweg.numerics.arguments import whole
from talweg.numerics.problem import Problem
from talweg.objective import Cost

Rate = Schedule | Shrink | Halve | Steepest | Backtrack | None  # None stands for "auto"
Carried = ScheduledState | HalvingState | None

# Steps on all rows that are taken from Python before compiling: few if all are sure to be taken.
_BY_HAND, _BY_HAND_EXHAUSTIVE = 512, 8

_UNCLIPPED = re.compile(r'(clip_norm=None|"clip_norm": null)(, )?')  # which stored files leave out

_RULES = GD, SGD, rules.Momentum, rules.Nesterov, rules.Adagrad, rules.RMSprop, rules.Adam
METHODS = {kind.__name__.lower(): kind for kind in (Auto, *_RULES, LBFGS, Newton)}
_ADAPTIVE = Shrink, Halve, Steepest, Backtrack
RATES: dict[str, Callable[[], Rate]] = {kind.__name__.lower(): kind for kind in _ADAPTIVE}


@dataclass
class Continued:
    """An update rule that remembers, from one call of `minimize` to the next, where it was.

    Given as `method`, it goes on with its averages, its place in the schedule and what
    `learning_rate="auto"` has learnt: all that learning from a stream of data needs.
    """

    method: str | Rule = "sgd"
    state: Carried = None


class Plan(NamedTuple):
    """`batch` is None where the user's data is not cut."""

    method: Method[object] | Rule
    rate: Rate
    batch: int | None
    shuffle: bool
    carried: Carried

    def rows_per_step(self, rows: int) -> int:
        """The batch size, or 0 if every step takes all rows."""
        return self.batch if self.batch and self.batch < rows else 0

    def evaluations(self) -> int:
        """How many passes to expect, which decides whether they are compiled."""
        return 200 if isinstance(self.method, Rule) and not self.batch else 20

    def is_noisy(self, cost: Cost) -> bool:
        """Whether the cost may long stop falling, with nothing that the run could do about it."""
        if cost.random_at:
            return not isinstance(self.rate, Shrink)
        return isinstance(self.rate, Schedule) and bool(self.rows_per_step(cost.rows))

    def check_random(self, cost: Cost) -> None:
        """Refuse a cost that differs from step to step, if the steps compare its values."""
        is_tuned = self.rate is None and self.rows_per_step(cost.rows)
        if not cost.random_at or is_tuned or isinstance(self.rate, Schedule | Shrink):
            return
        if not isinstance(self.method, Rule):
            culprit = f'method="{type(self.method).__name__.lower()}"'
        elif self.rate is None:
            culprit = 'learning_rate="auto" without batches'
        else:
            culprit = f'learning_rate="{type(self.rate).__name__.lower()}"'
        raise ValueError(
            f"{culprit} needs a fixed cost, but this one draws random numbers: {cost.random_at}. "
            'Use an update rule with a stated rate, as in method="adam", learning_rate=1e-3, or '
            "draw once, outside the cost."
        )

    def check_constraints(self) -> None:
        """Refuse a method that the interior-point method cannot stand for."""
        if not isinstance(self.method, Auto | Newton):
            name = f'method="{type(self.method).__name__.lower()}"'
            given = ", and no learning_rate or batch_size" if isinstance(self.method, Rule) else ""
            raise ValueError(
                f'{name} takes bounds, but no constraints. They need method="auto"{given}.'
            )

    def identity(self) -> dict[str, str]:
        """What a resumed call must share with the saved one. A function is known by some values."""
        rate = self.rate
        probes = [rate(count) for count in (*range(10), 50, 500)] if callable(rate) else []
        method = self.method if is_dataclass(self.method) else type(self.method).__name__
        settings = json.dumps(self.method.__getstate__(), skipkeys=True, default=_describe)
        return {
            "method": _UNCLIPPED.sub("", repr((method, self.batch, self.shuffle))),
            "setting of the method": _UNCLIPPED.sub("", settings),
            "learning rate": f"{rate!r} {probes}",
        }

    def realise(self, problem: Problem, attempt: int, exhaustive: bool) -> Method[object]:
        """The method for the loop. Each `attempt` after the first has a shrunken rate."""
        if problem.constraints:
            return cast("Method[object]", InteriorPoint())
        if not isinstance(self.method, Rule):
            return self.method
        # The loop hands a method only the state that it made, whatever the type of that is.
        return cast("Method[object]", self._apply(self.method, problem, attempt, exhaustive))

    def _apply(
        self, rule: Rule, problem: Problem, attempt: int, exhaustive: bool
    ) -> Searched | Halving | Scheduled:
        rate, batch = self.rate, self.rows_per_step(problem.cost.rows)
        if isinstance(rate, Steepest | Backtrack):
            return Searched(rate)
        state = self.carried if isinstance(self.carried, HalvingState) else None
        if rate is None:
            kind = Mixed if work.affords_mixing(problem, batch) else Tuned
            kind = TunedOnSample if problem.cost.random_at else kind
            return kind(rule, batch, self.shuffle, state)
        if isinstance(rate, Halve):
            return Halving(rule, batch, self.shuffle, state, rate.initial)
        if isinstance(rate, Shrink):
            rate = rates.Constant(rate.initial * rate.factor**attempt)
        by_hand = _BY_HAND_EXHAUSTIVE if exhaustive else _BY_HAND
        memory = self.carried.memory if self.carried else None
        return Scheduled(rule, rate, batch, self.shuffle, by_hand, memory)


def _describe(setting: object) -> object:
    """A setting that JSON lacks, in a form that is the same in every process."""
    if isinstance(setting, np.ndarray | np.generic):
        return setting.tolist()
    return re.sub(r" at 0x\w+", "", repr(setting))


def plan(method: Any, learning_rate: Any, batch_size: Any, shuffle: Any, has_data: bool) -> Plan:
    """Check the settings, alone and together."""
    continued = isinstance(method, Continued)
    carried = method.state if continued else None
    method, rate = _method(method.method if continued else method), _rate(learning_rate)
    batch = None if batch_size is None else whole("batch_size", batch_size, 1)
    if shuffle not in (True, False):
        raise TypeError(f"shuffle must be True or False, not {shuffle!r}.")
    if isinstance(method, Auto) and (rate is not None or batch or continued):
        method = GD()
    if isinstance(method, SGD):
        batch = batch or 1
    name = f'method="{type(method).__name__.lower()}"'
    if not isinstance(method, Rule) and (rate is not None or batch or continued):
        raise ValueError(
            f"{name} uses all rows at once and finds its own steps, so it takes no "
            f'{"batches" if rate is None else "learning_rate"}. Use "gd" or "adam" for that.'
        )
    if batch and not has_data:
        raise ValueError(
            f"{name if batch_size is None else 'batch_size'} takes a few rows of data at a time, "
            'but no data was given. Pass data=, or use method="gd" without batch_size.'
        )
    if isinstance(rate, Steepest | Backtrack) and (batch or not isinstance(method, GD)):
        raise ValueError(
            f'learning_rate="{type(rate).__name__.lower()}" searches along the gradient of all '
            f'rows, so it needs method="gd" without batch_size.'
        )
    if isinstance(rate, Steepest | Backtrack) and getattr(method, "clip_norm", None):
        raise ValueError("A line search sets the length of each step, so it takes no clip_norm.")
    return Plan(method, rate, batch, bool(shuffle), carried)


def _method(method: object) -> Method[object] | Rule:
    if isinstance(method, str):
        if method.lower() not in METHODS:
            raise ValueError(f"Unknown method {method!r}. Choose from {', '.join(METHODS)}.")
        method = METHODS[method.lower()]()
    if not isinstance(method, Rule | Method):
        raise TypeError(
            f"method must be a name or an object such as tw.methods.Adam(), not {method!r}."
        )
    return method


def _rate(rate: object) -> Rate:
    if isinstance(rate, str):
        if rate != "auto" and rate not in RATES:
            raise ValueError(
                f"Unknown learning_rate {rate!r}. Give a number, a function of the update count, "
                f"an object from tw.rates, or one of auto, {', '.join(RATES)}."
            )
        return None if rate == "auto" else RATES[rate]()
    return rate if isinstance(rate, _ADAPTIVE) else rates.schedule(rate)
