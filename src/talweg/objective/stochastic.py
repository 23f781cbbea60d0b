"""A cost that draws random numbers: afresh in every step, and the same ones wherever reported."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from talweg import graph
from talweg.data.sampling import spread_rows
from talweg.graph import Kind, Node
from talweg.graph.random import random_bits
from talweg.objective.cost import Cost, Rule, Setting, Stepper
from talweg.objective.programs.stepping import COUNT, TracedStepper
from talweg.objective.residuals import called
from talweg.objective.traced import TracedCost
from talweg.objective.verified import VerifiedCost, beside
from talweg.trace import Trace, Untraceable
from talweg.trace.chance import Chance
from talweg.trace.random import untraced_dropout
from talweg.trace.recording import RandomDraw

_SEED = graph.leaf("seed", (), Kind.INTEGER)
_REPORTED = -1  # the step whose draws all reported costs share
_REPEATS = 20  # of a call. A tossed coin falls alike in all of them once in a million times.


class RandomCost(TracedCost):
    """The key of a draw is made of the seed, the count of steps and the row's number.

    That number is a further table of the data, so it stays with its row in any batch or sample.
    """

    def __init__(
        self,
        setting: Setting,
        function: Callable[..., Any],
        retrace: Callable[[Chance], Trace],
        replayed: Trace,
        seen: Chance,
    ) -> None:
        """`replayed` is the trace that has `seen` draws or dropout, and `retrace` makes another."""

        @wraps(function, updated=())
        def rewound(*arguments: Any) -> Any:
            with seen.rewound():
                return function(*arguments)

        self._verified = (
            VerifiedCost(setting, replayed, rewound, True) if seen.is_replayed else None
        )
        data = setting.data.numbered() if setting.data else None
        setting = replace(setting, data=data)
        seed = np.random.SeedSequence(setting.seed).generate_state(1, np.uint64).view(np.int64)

        def keyed(step: Node | int, training: bool) -> Trace:
            key = random_bits(_SEED, step)
            key = random_bits(key, data.leaves()[-1]) if data else key
            traced = retrace(Chance(key, setting.dtype, training))
            return replace(traced, captured=traced.captured | {_SEED: seed.reshape(())})

        super().__init__(setting, keyed(_REPORTED, False) if seen.drawn_at else replayed)
        self._training = TracedCost(setting, keyed(COUNT, True))
        self.is_sampled = _SEED in graph.walk([self.formula.cost])
        if COUNT in graph.walk([self._training.formula.cost]):
            self.random_at = seen.drawn_at or seen.dropped_at

    def in_step(self, count: int) -> Cost:
        training = self._training
        return training.variant(training.formula.cost, {COUNT: count}).changed(**vars(self.setting))

    def sampled(self) -> Cost:
        training = self._training
        return self.variant(training.formula.cost, training.captured | {COUNT: _REPORTED})

    def stepper(
        self, rule: Rule, batch_size: int | None = None, steps: float = np.inf, normed: bool = False
    ) -> Stepper:
        """A traced loop has the count in its state, and any other takes it from `in_step`."""
        arguments = rule, batch_size, steps, normed
        stepper = self._training.changed(**vars(self.setting)).stepper(*arguments)
        return stepper if isinstance(stepper, TracedStepper) else Cost.stepper(self, *arguments)

    def fallback_at(self, x: np.ndarray, passing: bool = False) -> None:
        try:
            if self._verified:
                self._verified.verify(x, passing)
        except Untraceable as error:
            raise untraceable(error) from None


def is_noisy(function: Callable[..., Any], setting: Setting) -> bool:
    """Whether a function that is to be minimised differs between calls at one point.

    That point is not the start, whose zeros could hide the noise.
    """
    if setting.seed is None:
        return False
    cost, x = called(setting, function), beside(setting.parameters.start, setting)
    cost = cost.subset(spread_rows(setting.data, _REPEATS)) if setting.data else cost
    return _varies(lambda: cost.value(x))


def _varies(call: Callable[[], Any]) -> bool:
    first = call()
    return not all(np.array_equal(call(), first, equal_nan=True) for _ in range(_REPEATS))


def refuse_draws(name: str, reason: Untraceable, call: Callable[[], Any]) -> None:
    """Before differences of another function than the cost, which did not trace for a `reason`."""
    if isinstance(reason, RandomDraw) and _varies(call):
        raise ValueError(f"Differences of {name} would be noise: {reason}")


def untraceable(reason: object) -> ValueError:
    return ValueError(
        f"A cost with random draws or dropout must be traced, since differences of it would be "
        f"noise. But {reason}"
    )


@contextlib.contextmanager
def refusing_dropout(setting: Setting, reason: object) -> Iterator[None]:
    """Around a call of a function that is not traced, whose steps would be without its dropout."""
    rates: list[float] = []
    token = untraced_dropout.set(rates)
    try:
        yield
    finally:
        untraced_dropout.reset(token)
    if rates and setting.seed is not None:
        raise untraceable(reason)
