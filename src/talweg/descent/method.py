"""What the loop asks of a method."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple, Protocol

import numpy as np

from talweg.descent.problem import Point, Problem

# All that a method remembers between steps, as arrays, numbers and booleans under names. A run
# that is resumed from a copy of its state and its point must go on with the same bits, so
# whatever is kept elsewhere (a sample of the rows, say) must follow from the problem alone.
State = dict[str, Any]

UNDERWAY = "underway"  # the state's entry for the iterate within an unfinished epoch


class Claim(enum.Enum):
    """A method's own view of its point. The loop pays for the check only after a claim."""

    DONE = enum.auto()  # probably a minimum; if the check disagrees, the run goes on
    STUCK = enum.auto()  # no way on from here; the run ends unless the check finds an escape
    DIVERGED = enum.auto()  # the iterates blew up; the run ends


class Trail(NamedTuple):
    """Iterates in columns, one row for each."""

    iteration: np.ndarray
    cost: np.ndarray
    params: np.ndarray
    learning_rate: np.ndarray
    gradient_norm: np.ndarray

    def select(self, rows: np.ndarray | slice) -> Trail:
        return Trail(*(column[rows] for column in self))


class Step(NamedTuple):
    """Where a method got to. With `iterations=0` it stays at the same point, to claim or pause."""

    point: Point
    rate: float  # the learning rate, or the share of a full step that was taken
    claim: Claim | None = None
    iterations: int = 1
    trail: Trail | None = None  # the iterates before `point`, when there were several
    remark: str = ""  # what the user should know if the claim ends the run badly


class Method(Protocol):
    """A way downhill. The object holds settings only: it is a frozen dataclass, fit for reuse."""

    def budget(self, problem: Problem) -> int:
        """The iterations allowed when the user names no `max_iter`."""

    def begin(self, problem: Problem, point: Point, tolerance: float) -> State:
        """The state at the start, and after an escape. A tolerance of 0 asks for no DONE claim."""

    def advance(self, problem: Problem, point: Point, state: State, limit: int) -> Step:
        """Take at most `limit` iterations (one is always right), updating `state` in place.

        The loop counts in `state["refusals"]` the DONE claims that the check has turned down.
        """
