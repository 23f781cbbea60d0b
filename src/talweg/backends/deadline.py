"""The deadline of running a cost, beside that of building its graphs."""

from collections.abc import Iterator
from contextlib import contextmanager

from talweg.graph.deadline import Deadline, OutOfTime, building

__all__ = ["OutOfTime", "building", "check", "running", "until"]

running = Deadline("running")
check = running.check


@contextmanager
def until(moment: float) -> Iterator[None]:
    """Give up all long work after `moment`, which is on the monotonic clock."""
    with building.until(moment), running.until(moment):
        yield
