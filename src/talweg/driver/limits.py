"""When a run ends, and who is told on the way."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from talweg.backends.deadline import until
from talweg.driver.validation import Validation
from talweg.methods.method import Method, State
from talweg.numerics.arguments import require_fraction, require_number, whole
from talweg.numerics.problem import Problem


class Iterate(NamedTuple):
    """What a callback is given after each iteration. `params` is its own copy."""

    iteration: int
    params: Any
    cost: float
    learning_rate: float
    validation_cost: float | None = None


class Limits(NamedTuple):
    """Moments are on the monotonic clock."""

    max_iter: int | None = None
    max_time: float | None = None
    deadline: float = math.inf
    ready_by: float = math.inf  # when building the first derivatives is given up
    exhaustive: bool = False  # run the whole budget, as with tol=0
    callback: Callable[[Iterate], object] | None = None
    resumable: bool = False  # whether the state is saved, so that no step may be cut short
    validation: Validation | None = None
    training: bool = False  # whether an update rule is to go on although there is no minimum
    noisy: bool = False  # and although its cost has long stopped falling
    searches: bool = True  # whether "auto" may try other starts before it gives up

    @classmethod
    def from_now(
        cls,
        max_time: Any,
        max_iter: Any = None,
        tol: Any = None,
        callback: Any = None,
        resumable: bool = False,
    ) -> Limits:
        """Check the user's arguments, and start the clock."""
        max_iter = None if max_iter is None else whole("max_iter", max_iter, 0)
        max_time = None if max_time == math.inf else max_time
        deadline = ready_by = math.inf
        if max_time is not None:
            require_number("max_time", max_time, zero=True)
            deadline = time.monotonic() + max_time
            # A call that gave up before it reached its checkpoint would never get any further.
            ready_by = math.inf if resumable else deadline + _grace(max_time)
        if tol is not None:
            require_fraction("tol", tol, zero=True)
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function, not {callback!r:.80}.")
        return cls(max_iter, max_time, deadline, ready_by, tol == 0, callback, resumable)

    def budget(self, method: Method[State], problem: Problem) -> int:
        """The iterations that one run may take."""
        return method.budget(problem) if self.max_iter is None else self.max_iter

    def in_time(self) -> AbstractContextManager[None]:
        """Gives up work that begins now, once it is late by more than the grace."""
        if self.max_time is None:
            return nullcontext()
        return until(max(self.deadline, time.monotonic()) + _grace(self.max_time))


def _grace(max_time: float) -> float:
    """How late work may end: a tenth of `max_time`, or half a second."""
    return max(max_time / 10, 0.5)
