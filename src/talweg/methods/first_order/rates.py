"""Learning rates: the rules that adapt a rate to the run, and schedules fixed in advance."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from talweg.numerics.arguments import require_fraction, require_number, whole


@dataclass(frozen=True)
class Shrink:
    """Run at a constant rate; if that fails, start again at `factor` times the rate.

    >>> result = tw.minimize(np.square, 5.0, learning_rate=tw.rates.Shrink(initial=1.6))
    >>> print(result.history.learning_rate[-1].round(3))
    0.8
    """

    initial: float = 1.0
    factor: float = 0.5

    def __post_init__(self) -> None:
        require_number("initial", self.initial)
        require_fraction("factor", self.factor)


@dataclass(frozen=True)
class Halve:
    """Halve the rate whenever progress slows. A step that raises the cost is taken back.

    >>> result = tw.minimize(np.square, 5.0, learning_rate=tw.rates.Halve(initial=1.6))
    >>> print(result.history.learning_rate[1].round(3))
    0.8
    """

    initial: float = 1.0

    def __post_init__(self) -> None:
        require_number("initial", self.initial)


@dataclass(frozen=True)
class Steepest:
    """At every step, the rate that lowers the cost most: an exact line search.

    >>> result = tw.minimize(np.square, 5.0, learning_rate=tw.rates.Steepest())
    >>> print(result.history.learning_rate[1].round(3))
    0.5
    """


@dataclass(frozen=True)
class Backtrack:
    """At every step, shorten the rate until the cost falls by `sufficient`·rate·|g|² (Armijo).

    >>> result = tw.minimize(np.square, 5.0, learning_rate=tw.rates.Backtrack(factor=0.1))
    >>> print(result.history.learning_rate[1].round(3))
    0.1
    """

    initial: float = 1.0
    factor: float = 0.5
    sufficient: float = 1e-4

    def __post_init__(self) -> None:
        require_number("initial", self.initial)
        require_fraction("factor", self.factor)
        require_fraction("sufficient", self.sufficient)


class Schedule:
    """A rate for every update, known in advance."""

    def rates(self, first: int, number: int, epoch: int) -> np.ndarray:
        """The rates of `number` updates from the 0-based `first`, at `epoch` updates an epoch."""
        raise NotImplementedError

    def __call__(self, count: int, steps_per_epoch: int = 1) -> float:
        return float(self.rates(count, 1, steps_per_epoch)[0])


@dataclass(frozen=True)
class Constant(Schedule):
    """The same rate throughout, as when `learning_rate` is a number.

    >>> result = tw.minimize(np.square, 5.0, learning_rate=tw.rates.Constant(0.1))
    >>> print(result.history.learning_rate[-1].round(3))
    0.1
    """

    rate: float

    def __post_init__(self) -> None:
        require_number("learning_rate", self.rate)

    def rates(self, first: int, number: int, epoch: int) -> np.ndarray:
        return np.broadcast_to(float(self.rate), number)

    def __call__(self, count: int, steps_per_epoch: int = 1) -> float:
        return float(self.rate)


@dataclass(frozen=True, repr=False)
class Function(Schedule):
    """The user's function of the update count."""

    function: Callable[[int], float]

    def rates(self, first: int, number: int, epoch: int) -> np.ndarray:
        rates = np.fromiter(map(self.function, range(first, first + number)), float, number)
        for index in np.flatnonzero(~(np.isfinite(rates) & (rates >= 0)))[:1]:
            raise ValueError(
                f"learning_rate({first + index}) returned {rates[index]}. "
                "A rate must be a finite number, and not negative."
            )
        return rates

    def __repr__(self) -> str:
        return "a function"


@dataclass(frozen=True)
class _Timed(Schedule):
    """A schedule that depends on u, the updates so far divided by a length in steps or epochs."""

    rate: Any
    _: KW_ONLY
    steps: int | None = None
    epochs: float | None = None

    def __post_init__(self) -> None:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError(f"{type(self).__name__} needs its length: either steps= or epochs=.")
        if self.steps is None:
            require_number("epochs", self.epochs)
        else:
            whole("steps", self.steps, 1)
        self._validate()

    def _validate(self) -> None:
        require_number("rate", self.rate)

    def _elapsed(self, first: int, number: int, epoch: int) -> np.ndarray:
        length = self.epochs * epoch if self.epochs else self.steps or 1
        return np.arange(first, first + number, dtype=float) / length


@dataclass(frozen=True)
class Exponential(_Timed):
    """rate·factor^u: a smooth fall by `factor` over each length.

    >>> schedule = tw.rates.Exponential(1.0, steps=2)
    >>> [round(schedule(count), 2) for count in range(5)]
    [1.0, 0.71, 0.5, 0.35, 0.25]
    """

    factor: float = 0.5

    def _validate(self) -> None:
        super()._validate()
        require_fraction("factor", self.factor)

    def rates(self, first: int, number: int, epoch: int) -> np.ndarray:
        return self.rate * self.factor ** self._elapsed(first, number, epoch)


@dataclass(frozen=True)
class Step(Exponential):
    """rate·factor^⌊u⌋: a drop by `factor` after each length.

    >>> schedule = tw.rates.Step(1.0, steps=2)
    >>> [round(schedule(count), 2) for count in range(5)]
    [1.0, 1.0, 0.5, 0.5, 0.25]
    """

    def _elapsed(self, first: int, number: int, epoch: int) -> np.ndarray:
        return np.floor(super()._elapsed(first, number, epoch))


@dataclass(frozen=True)
class InverseTime(_Timed):
    """rate / (1 + u): half the rate after one length, a third after two.

    >>> schedule = tw.rates.InverseTime(1.0, steps=1)
    >>> [round(schedule(count), 2) for count in range(5)]
    [1.0, 0.5, 0.33, 0.25, 0.2]
    """

    def rates(self, first: int, number: int, epoch: int) -> np.ndarray:
        return self.rate / (1 + self._elapsed(first, number, epoch))


@dataclass(frozen=True)
class Cosine(_Timed):
    """Half a cosine wave from `rate` down to `final` over the length, and `final` from then on.

    >>> schedule = tw.rates.Cosine(1.0, steps=3)
    >>> [round(schedule(count), 2) for count in range(5)]
    [1.0, 0.75, 0.25, 0.0, 0.0]
    """

    final: float = 0.0

    def _validate(self) -> None:
        super()._validate()
        require_number("final", self.final, zero=True)

    def rates(self, first: int, number: int, epoch: int) -> np.ndarray:
        wave = np.cos(np.pi * np.minimum(self._elapsed(first, number, epoch), 1))
        return self.final + (self.rate - self.final) * (1 + wave) / 2


@dataclass(frozen=True)
class Warmup(_Timed):
    """`rate` (a number or a schedule), times a ramp that reaches 1 at the length's last update.

    >>> schedule = tw.rates.Warmup(1.0, steps=4)
    >>> [round(schedule(count), 2) for count in range(5)]
    [0.25, 0.5, 0.75, 1.0, 1.0]
    """

    def _validate(self) -> None:
        object.__setattr__(self, "rate", schedule(self.rate))

    def rates(self, first: int, number: int, epoch: int) -> np.ndarray:
        ramp = np.minimum(self._elapsed(first + 1, number, epoch), 1)
        return ramp * self.rate.rates(first, number, epoch)


def schedule(rate: Any) -> Schedule:
    """A number, a function of the update count or a schedule, as a schedule."""
    if isinstance(rate, Schedule):
        return rate
    if isinstance(rate, type):
        raise TypeError(f"learning_rate is the class {rate.__name__}: call it, with its settings.")
    return Function(rate) if callable(rate) else Constant(rate)
