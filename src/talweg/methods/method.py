"""What the loop asks of a method."""

from __future__ import annotations

import enum
import math
from abc import ABC, abstractmethod
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from talweg.methods.history import History
from talweg.numerics.problem import Point, Problem

State = TypeVar("State")


class Halt(enum.Enum):
    """Why a method cannot go on.

    >>> class Stuck(tw.methods.Method):
    ...     may_jump = False
    ...
    ...     def begin(self, problem, point):
    ...         return None
    ...
    ...     def advance(self, problem, point, state, limit):
    ...         return tw.methods.Step(point, halt=tw.methods.Halt.STUCK, iterations=0)
    >>> print(tw.minimize(lambda w: w**2, 5.0, method=Stuck()).status)
    stalled
    """

    STUCK = enum.auto()  # the run ends, unless the check finds a lower point to go on from
    DIVERGED = enum.auto()


class Underway(NamedTuple):
    """An iteration that is not finished, such as a long epoch."""

    x: np.ndarray
    share: float  # that is done


class Step(NamedTuple):
    """Where a method got to. With `iterations=0` it stays at the same point, to halt or pause.

    >>> point = tw.methods.Point(np.ones(1), value=1.0, gradient=np.ones(1), magnitude=1.0)
    >>> tw.methods.Step(point, rate=0.1).iterations
    1
    """

    point: Point
    rate: float = 1.0  # the learning rate, or the share of a full step that was taken
    decrement: float | None = None  # its guess at the decrease that is left; by default the loop's
    halt: Halt | None = None
    iterations: int = 1
    trail: History | None = None  # the iterates before `point`, when there were several
    remark: str = ""  # what the user should know if the halt ends the run
    underway: Underway | None = None


def stuck(point: Point, remark: str = "") -> Step:
    return Step(point, math.nan, halt=Halt.STUCK, iterations=0, remark=remark)


def secant_decrement(problem: Problem, before: Point, after: Point) -> float:
    """The decrease that is left if the curvature everywhere is that between these points."""
    moved, slope = after.x - before.x, problem.slope(after)
    steepness, bend = float(slope.dot(slope)), float(moved.dot(after.gradient - before.gradient))
    if not bend > 0:
        return math.inf if steepness else 0.0
    return 0.5 * steepness * (float(moved.dot(moved)) / bend)


class Method(ABC, Generic[State]):
    """A way downhill. The loop does the stopping, the history, the checkpoints and the verdict.

    The object holds settings only. All that it remembers between steps is in its state: a
    dataclass of numbers, arrays and other such dataclasses, with type annotations. A run that is
    resumed from a copy of its state and its point must go on with the same bits.

    >>> class Descent(tw.methods.Method):
    ...     def begin(self, problem, point):
    ...         return None
    ...
    ...     def advance(self, problem, point, state, limit):
    ...         return tw.methods.Step(problem.evaluate(point.x - 0.1 * point.gradient), 0.1)
    >>> tw.minimize(lambda w: w**2, 5.0, method=Descent(), max_iter=2).history.params
    array([5. , 4. , 3.2])
    """

    is_first_order: ClassVar[bool] = False  # so that its end is gradual, and checks must be cheap
    may_jump: ClassVar[bool] = True  # once it is stuck, to a lower point that the check has found
    takes_shortcuts: ClassVar[bool] = False  # to such a point, although it has steps of its own

    @abstractmethod
    def begin(self, problem: Problem, point: Point) -> State:
        """The state at the start, and after the loop has moved the run to a lower point."""

    @abstractmethod
    def advance(self, problem: Problem, point: Point, state: State, limit: int) -> Step:
        """Take at most `limit` iterations (one is always right), updating `state` in place."""

    def budget(self, problem: Problem) -> int:
        """The iterations allowed when the user names no `max_iter`."""
        return 10_000

    def defers(self, problem: Problem) -> bool:
        """Whether `advance` takes one iteration, and may defer its point if `limit` is above 1."""
        return False

    def patience(self) -> float:
        """The iterations without progress, at the least, after which a run is stuck."""
        return 50

    def advice(self, rate: float, idle: int, moving: bool) -> str:
        """What to tell the user then. `moving` says whether the iterates still change."""
        return ""
