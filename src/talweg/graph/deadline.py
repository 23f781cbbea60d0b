"""A time after which graphs are no longer traced, transformed or compiled.

Every new node and every walk looks at it, and so every transformation does. Nothing half built
stays behind, since a cache takes only what a function returns.
"""

import math
import time
from contextlib import ContextDecorator
from contextvars import ContextVar


class OutOfTime(BaseException):
    """Like Ctrl-C, this passes through the handlers of ordinary errors."""


class Deadline:
    """A time after which one kind of work is given up. It belongs to the thread that sets it."""

    def __init__(self, work: str) -> None:
        self.moment = ContextVar(work, default=math.inf)

    def until(self, moment: float) -> "Until":
        return Until(moment, self)

    def check(self) -> None:
        moment = self.moment.get()
        if moment < math.inf and time.monotonic() > moment:
            raise OutOfTime


class Until(ContextDecorator):
    """Sets deadlines to `moment`, which is on the monotonic clock."""

    def __init__(self, moment: float, *deadlines: Deadline) -> None:
        self._moment, self._deadlines = moment, deadlines

    def __enter__(self) -> None:
        self._tokens = []
        for deadline in self._deadlines:
            self._tokens.append(deadline.moment.set(self._moment))

    def __exit__(self, *error: object) -> None:
        for token in self._tokens:
            token.var.reset(token)


building = Deadline("building")
