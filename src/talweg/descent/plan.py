"""From the user's `method`, `learning_rate` and `batch_size` to a method for the loop."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from talweg.descent.arguments import whole
from talweg.descent.auto import Auto
from talweg.descent.halving import Halving
from talweg.descent.lbfgs import LBFGS
from talweg.descent.method import Method, State
from talweg.descent.newton import Newton
from talweg.descent.problem import Problem
from talweg.descent.rates import Backtrack, Constant, Halve, Shrink, Steepest, schedule
from talweg.descent.rules import GD, SGD, Adagrad, Adam, Momentum, Nesterov, RMSprop, Rule
from talweg.descent.scaling import affords_mixing
from talweg.descent.searches import Searched
from talweg.descent.stated import Stated
from talweg.descent.tuned import Mixed, Tuned

METHODS = {
    kind.__name__.lower(): kind
    for kind in (Auto, GD, SGD, Momentum, Nesterov, Adagrad, RMSprop, Adam, LBFGS, Newton)
}
RATES = {kind.__name__.lower(): kind for kind in (Shrink, Halve, Steepest, Backtrack)}


@dataclass
class Continued:
    """An update rule that remembers, from one call of `minimize` to the next, where it was.

    Given as `method`, it goes on with its averages, its place in the schedule and what
    `learning_rate="auto"` has learnt: all that learning from a stream of data needs.
    """

    method: Any = "sgd"
    state: State | None = None


class Plan(NamedTuple):
    """`rate` is None for "auto", and `batch` is None where the user's data is not cut."""

    method: Any
    rate: Any
    batch: int | None
    shuffle: bool
    carried: State | None

    def rows_per_step(self, rows: int) -> int:
        """The batch size, or 0 if every step takes all rows."""
        return self.batch if self.batch and self.batch < rows else 0

    def evaluations(self) -> int:
        """How many passes to expect, which decides whether they are compiled."""
        return 200 if isinstance(self.method, Rule) and not self.batch else 20

    def realise(self, problem: Problem, attempt: int) -> Method:
        """The method for the loop. Each `attempt` after the first has a shrunken rate."""
        rate, batch = self.rate, self.rows_per_step(problem.cost.rows)
        if not isinstance(self.method, Rule):
            return self.method
        if isinstance(rate, Steepest | Backtrack):
            return Searched(rate)
        if rate is None:
            kind = Mixed if affords_mixing(problem, batch) else Tuned
            return kind(self.method, batch, self.shuffle, self.carried)
        if isinstance(rate, Halve):
            return Halving(self.method, batch, self.shuffle, self.carried, rate.initial)
        if isinstance(rate, Shrink):
            rate = Constant(rate.initial * rate.factor**attempt)
        return Stated(self.method, rate, batch, self.shuffle, self.carried)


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
    return Plan(method, rate, batch, bool(shuffle), carried)


def _method(method: Any) -> Any:
    if isinstance(method, str):
        if method.lower() not in METHODS:
            raise ValueError(f"Unknown method {method!r}. Choose from {', '.join(METHODS)}.")
        return METHODS[method.lower()]()
    if not isinstance(method, Rule | Auto | LBFGS | Newton):
        raise TypeError(
            f"method must be a name or an object such as tw.methods.Adam(), not {method!r}."
        )
    return method


def _rate(rate: Any) -> Any:
    if isinstance(rate, str):
        if rate != "auto" and rate not in RATES:
            raise ValueError(
                f"Unknown learning_rate {rate!r}. Give a number, a function of the update count, "
                f"an object from tw.rates, or one of auto, {', '.join(RATES)}."
            )
        return None if rate == "auto" else RATES[rate]()
    return rate if isinstance(rate, Shrink | Halve | Steepest | Backtrack) else schedule(rate)
