"""A time after which long work is given up. It belongs to the thread that sets it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline = ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """Like Ctrl-C, this passes through the handlers of ordinary errors."""


@contextmanager
def until(moment: float) -> Iterator[None]:
    """`moment` is on the monotonic clock."""
    token = _deadline.set(moment)
    try:
        yield
    finally:
        _deadline.reset(token)


def check() -> None:
    if time.monotonic() > _deadline.get():
        raise OutOfTime
