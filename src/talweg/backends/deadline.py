"""The deadline of running a cost, beside that of building its graphs."""

from talweg.graph.deadline import Deadline, OutOfTime, Until, building

__all__ = ["OutOfTime", "building", "check", "running", "until"]

running = Deadline("running")
check = running.check


def until(moment: float) -> Until:
    """Give up all long work after `moment`, which is on the monotonic clock."""
    return Until(moment, building, running)
