"""A time after which graphs are no longer traced, transformed or compiled.

Every new node and every walk looks at it, and so every transformation does. Nothing half built
stays behind, since a cache takes only what a function returns.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class OutOfTime(BaseException):
    """Like Ctrl-C, this passes through the handlers of ordinary errors."""


class Deadline:
    """A time after which one kind of work is given up. It belongs to the thread that sets it."""

    def __init__(self, work: str) -> None:
        self._moment = ContextVar(work, default=math.inf)

    @contextmanager
    def until(self, moment: float) -> Iterator[None]:
        """`moment` is on the monotonic clock."""
        token = self._moment.set(moment)
        try:
            yield
        finally:
            self._moment.reset(token)

    def check(self) -> None:
        moment = self._moment.get()
        if moment < math.inf and time.monotonic() > moment:
            raise OutOfTime


building = Deadline("building")
