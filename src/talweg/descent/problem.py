"""What the loop, the methods and the check share: a problem on flat vectors, and its verdict."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from talweg.backends import deadline

if TYPE_CHECKING:
    from talweg.objective import Objective


class Point(NamedTuple):
    """An evaluated iterate. Its arrays are never changed in place."""

    x: np.ndarray
    value: float  # J, with the l1 term
    gradient: np.ndarray  # of the smooth part of J: without the l1 term
    magnitude: float  # the size of the terms that were summed into `value`

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.value) and np.isfinite(self.gradient).all())


class Status(enum.StrEnum):
    """How a run ended."""

    CONVERGED = "converged"
    BUDGET = "budget"
    DIVERGED = "diverged"
    UNBOUNDED = "unbounded"
    STALLED = "stalled"
    STOPPED = "stopped"


class Verdict(NamedTuple):
    """What the check found at a point.

    `status` is CONVERGED, UNBOUNDED, or STALLED for "not a minimum". `message` gives the rule,
    the measured value and the threshold, in sentences that start in lower case and without the
    status. `escape` is a lower point that the check came across, from which a run may go on.
    """

    status: Status
    message: str
    notes: tuple[str, ...] = ()
    escape: Point | None = None


@dataclass
class Tally:
    """Evaluations of the cost or its derivatives. One on a share of the rows counts that share."""

    evaluations: float = 0.0

    def count(self, share: float) -> None:
        deadline.check()
        self.evaluations += share


@dataclass
class Problem:
    """Minimise cost(x) + Σ l1·|x| over lower ≤ x ≤ upper.

    `l1` is None when there is no such term. `lower` and `upper` are both None, or both arrays
    with infinities where a side is open. `start` lies within them. Methods and the check run
    with NumPy's floating-point warnings off.
    """

    objective: Objective
    cost: Any  # the smooth part of J, on flat vectors
    start: np.ndarray
    l1: np.ndarray | None
    lower: np.ndarray | None
    upper: np.ndarray | None
    tally: Tally
    seed: int = 0
    share: float = 1.0  # of the objective's rows that `cost` covers
    # Work that a later call may reuse. `dataclasses.replace` starts with none.
    cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def smooth(self) -> bool:
        """Whether there are neither bounds nor an l1 term."""
        return self.l1 is None and self.lower is None

    def penalty(self, x: np.ndarray) -> float:
        return 0.0 if self.l1 is None else float(self.l1 @ np.abs(x))

    def value(self, x: np.ndarray) -> float:
        self.tally.count(self.share)
        return float(self.cost.value(x)) + self.penalty(x)

    def evaluate(self, x: np.ndarray) -> Point:
        self.tally.count(self.share)
        value, gradient, magnitude = self.cost.evaluate(x)
        penalty = self.penalty(x)
        return Point(x, float(value) + penalty, gradient, float(magnitude) + penalty)

    def curvature(
        self, x: np.ndarray, directions: np.ndarray, gauss_newton: bool = False
    ) -> np.ndarray:
        """The Hessian of the smooth part, times `directions`."""
        self.tally.count(self.share)
        return self.cost.curvature(x, directions, gauss_newton)

    def hessian(self, x: np.ndarray, gauss_newton: bool = False) -> np.ndarray:
        self.tally.count(self.share)
        return self.cost.hessian(x, gauss_newton)

    def project(self, x: np.ndarray) -> np.ndarray:
        """The nearest point within the bounds."""
        return x if self.lower is None else np.clip(x, self.lower, self.upper)

    def slope(self, point: Point) -> np.ndarray:
        """The shortest subgradient of J, zero where a bound blocks the way down.

        It vanishes exactly at the stationary points, and is the gradient of a smooth problem.
        """
        x, slope = point.x, point.gradient
        if self.l1 is not None:
            slope = np.where(x == 0, shrink(slope, self.l1), slope + self.l1 * np.sign(x))
        if self.lower is not None:
            blocked = ((x <= self.lower) & (slope > 0)) | ((x >= self.upper) & (slope < 0))
            slope = np.where(blocked, 0.0, slope)
        return slope

    def sizes(self, x: np.ndarray) -> np.ndarray:
        """Each parameter's own size, or that of its start if that is larger."""
        return np.maximum(np.abs(x), np.abs(self.start))

    def piece(self, point: Point) -> tuple[np.ndarray, np.ndarray] | None:
        """The corners of the box around `point` in which J is smooth, or None for all of space.

        It has no width in the parameters that a bound or the l1 term holds in place.
        """
        if self.smooth:
            return None
        x, slope = point.x, self.slope(point)
        low: float | np.ndarray = -np.inf if self.lower is None else self.lower
        high: float | np.ndarray = np.inf if self.upper is None else self.upper
        held = (slope == 0) & (point.gradient != 0) & ((x <= low) | (x >= high))
        if self.l1 is not None:
            side = np.where(self.l1 > 0, np.where(x == 0, -slope, x), np.nan)
            low = np.where(side > 0, np.maximum(low, 0), low)
            high = np.where(side < 0, np.minimum(high, 0), high)
            held |= side == 0
        return np.where(held, x, low), np.where(held, x, high)


def shrink(x: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """Move `x` towards zero by `amount` and stop there: the proximal step of amount·|x|."""
    return x - np.minimum(np.maximum(x, -amount), amount)
