"""The problem as methods and the check see it: flat vectors, bounds, l1, and a count of passes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from talweg.backends import deadline
from talweg.data import sampling
from talweg.numerics.precision import Precision
from talweg.objective import Cost
from talweg.objective.constraints import Constraints
from talweg.objective.extent import Box, box_of
from talweg.objective.rewrites import structure

T = TypeVar("T")

_MOST_NAMES = 8
_REMEMBERED = 1 << 14  # elements in the points that a check keeps, beside the last two


class Point(NamedTuple):
    """An evaluated iterate. Its arrays are never changed in place.

    >>> tw.methods.Point(np.ones(1), value=np.inf, gradient=np.ones(1), magnitude=1.0).finite
    False
    """

    x: np.ndarray
    value: float  # J, with the l1 term
    gradient: np.ndarray  # of the smooth part of J: without the l1 term
    magnitude: float  # the size of the terms that were summed into `value`
    noise: float = 0.0  # the standard deviation of `value`, where that was measured
    multipliers: np.ndarray | None = None  # of the constraints' rows, as `lagrangian` defines them

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.value) and np.isfinite(self.gradient).all())


class OutOfPasses(Exception):
    """Probing has used up what it was allowed."""


@dataclass
class Tally:
    """Passes for the cost or its derivatives. One over a share of the rows counts that share."""

    passes: float = 0.0
    values: float = 0.0  # those among them that gave no derivative
    extra: float = 0.0  # what the Hessians among them took besides, in passes for a gradient
    limit: float = math.inf  # of `work`
    reserve: float = math.inf  # the limit, once a verdict is in sight
    probing: bool = False  # whether the points are of our choosing, so that errors are NaN

    @property
    def work(self) -> float:
        return self.passes + self.extra

    def grant(self, work: float) -> None:
        """Allow this much on top of the limits."""
        self.limit, self.reserve = self.limit + work, self.reserve + work


@dataclass
class Problem:
    """Minimise J(x) = cost(x) + Σ l1·|x| over lower ≤ x ≤ upper, to a relative `tolerance`.

    `l1` is None when there is no such term. `lower` and `upper` are both None, or both arrays
    with infinities where a side is open. `start` lies within them. Methods and the check run
    with NumPy's floating-point warnings off.

    >>> problem = tw.methods.Problem(tw.compile(lambda w: w @ w, [0, 0]).cost, np.zeros(2))
    >>> problem.evaluate(np.array([1.0, 2.0])).gradient
    array([2., 4.])
    """

    cost: Cost
    start: np.ndarray
    l1: np.ndarray | None = None
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    tolerance: float = 0.0
    seed: int = 0
    first_value: float = -math.inf  # J at the start, once that is known
    constraints: Constraints | None = None
    named: int | None = None  # how many of the variables are the user's, if others follow
    share: float = 1.0  # of the user's rows that `cost` covers
    tally: Tally = field(default_factory=Tally)
    # At most one object of each type, that saves work. `dataclasses.replace` starts with none.
    _memo: dict[object, Any] = field(default_factory=dict, init=False, repr=False)
    _seen: dict[bytes, Point] | None = field(default=None, init=False, repr=False)
    # Those of the last point that was asked about, since a step asks many times.
    _slope: tuple[Any, Any] = field(default=(None, None), init=False, repr=False)
    _piece: tuple[Any, Any] = field(default=(None, None), init=False, repr=False)

    def __post_init__(self) -> None:
        self.precision = Precision.of(self.cost)
        self.tolerance = max(self.tolerance, self.precision.tolerance)
        self.is_exact = self.cost.differentiation == "exact"  # so that it has a graph, which shows:
        self.is_quadratic, self.is_piecewise_linear, self.is_smooth = structure.form(self.cost)

    def recall(self, kind: Callable[..., T]) -> T | None:
        return self._memo.get(kind)

    def keep(self, item: T, kind: type | None = None) -> T:
        self._memo[kind or type(item)] = item
        return item

    def forget(self, *kinds: type) -> None:
        """These, or else everything."""
        for kind in kinds or list(self._memo):
            self._memo.pop(kind, None)

    @property
    def is_free(self) -> bool:
        """Whether there are neither bounds nor an l1 term."""
        return self.l1 is None and self.lower is None

    @cached_property
    def pass_work(self) -> float:
        """Of a pass for the value and the gradient, in the back ends' unit of work."""
        return structure.pass_work(self.cost)

    @property
    def box(self) -> Box:
        return box_of(self.lower, self.upper, self.start.size)

    def names(self, which: np.ndarray) -> str:
        """The marked parameters, as in `w[0], w[2] and 5 more`."""
        positions = np.flatnonzero(which[: self.named] if which[: self.named].any() else which)
        listed = [self.cost.setting.parameters.name(k) for k in positions[:_MOST_NAMES]]
        if len(positions) > _MOST_NAMES:
            listed.append(f"{len(positions) - _MOST_NAMES:,} more")
        return " and ".join(filter(None, [", ".join(listed[:-1]), listed[-1]]))

    def penalty(self, x: np.ndarray) -> float:
        return 0.0 if self.l1 is None else float(self.l1 @ np.abs(x))

    def value(self, x: np.ndarray) -> float:
        if self.is_exact:  # the gradient's program gives it sooner than a new one could be built
            return self.evaluate(x).value
        value = self.attempt(self.cost.value, x)
        self.tally.values += self.share
        return math.nan if value is None else float(value) + self.penalty(x)

    def evaluate(self, x: np.ndarray) -> Point:
        if (seen := self._seen) is None:
            return self._evaluate(x)
        if (key := x.tobytes()) not in seen:
            if len(seen) > _REMEMBERED / x.size + 1:
                del seen[next(iter(seen))]
            seen[key] = self._evaluate(x)
        return seen[key]

    def _evaluate(self, x: np.ndarray) -> Point:
        if not (found := self.attempt(self.cost.evaluate, x)):
            return Point(x, math.nan, x * math.nan, math.nan)
        (value, gradient, magnitude, noise), penalty = found, self.penalty(x)
        return Point(x, value + penalty, gradient, magnitude + penalty, noise)

    def curvature(
        self, x: np.ndarray, directions: np.ndarray, gauss_newton: bool = False
    ) -> np.ndarray:
        """The Hessian of the smooth part times `directions`, with zeros where it is not finite."""
        product = self.attempt(self.cost.curvature, x, directions, gauss_newton)
        return np.zeros(directions.shape) if product is None else finite(product)

    def hessian(self, x: np.ndarray, gauss_newton: bool = False) -> np.ndarray:
        matrix = self.attempt(self.cost.hessian, x, gauss_newton)
        return np.zeros((x.size, x.size)) if matrix is None else finite(matrix)

    def attempt(self, function: Callable[..., T], *arguments: object) -> T | None:
        """Make one pass and count it. None stands for an exception while probing."""
        deadline.check()
        tally = self.tally
        if tally.passes + tally.extra + self.share > tally.limit:
            raise OutOfPasses
        tally.passes += self.share
        try:
            return function(*arguments)
        except Exception:
            if not tally.probing:
                raise
            return None

    @contextmanager
    def probing(self, limit: float | None = None) -> Iterator[None]:
        """Count an exception as no value, and set another `limit` to the work if one is given."""
        tally = self.tally
        before = tally.limit, tally.probing
        tally.limit, tally.probing = limit or tally.limit, True
        try:
            yield
        finally:
            tally.limit, tally.probing = before

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Give the points that were last evaluated again, without a pass."""
        before, self._seen = self._seen, {}
        try:
            yield
        finally:
            self._seen = before

    def project(self, x: np.ndarray) -> np.ndarray:
        """The nearest point within the bounds."""
        return x if self.lower is None else np.clip(x, self.lower, self.upper)

    def slope(self, point: Point) -> np.ndarray:
        """The shortest subgradient of J, zero where a bound blocks the way down.

        It vanishes exactly at the stationary points, and is the gradient of a smooth problem.
        """
        if self.l1 is None and self.lower is None:
            return point.gradient
        if self._slope[0] is not point:
            self._slope = point, self._subgradient(point)
        return self._slope[1]

    def _subgradient(self, point: Point) -> np.ndarray:
        x, slope = point.x, point.gradient
        if self.l1 is not None:
            slope = np.where(x == 0, shrink(slope, self.l1), slope + self.l1 * np.sign(x))
        if self.lower is not None:
            blocked = ((x <= self.lower) & (slope > 0)) | ((x >= self.upper) & (slope < 0))
            slope = np.where(blocked, 0.0, slope)
        return slope

    def usable(self, point: Point) -> bool:
        """Whether a method can go on from `point`. An infinite slope may press against a bound."""
        return math.isfinite(point.value) and _has_finite_sum(self.slope(point))

    def piece(self, point: Point) -> Box | None:
        """The box around `point` in which J is smooth, or None for all of space.

        It has no width in the parameters that a bound or the l1 term holds in place.
        """
        if self.is_free:
            return None
        if self._piece[0] is not point:
            self._piece = point, self._smooth_box(point)
        return self._piece[1]

    def _smooth_box(self, point: Point) -> Box:
        x, slope, (low, high) = point.x, self.slope(point), self.box
        held = (slope == 0) & (point.gradient != 0) & ((x <= low) | (x >= high))
        if self.l1 is not None:
            side = np.where(self.l1 > 0, np.where(x == 0, -slope, x), np.nan)
            low = np.where(side > 0, np.maximum(low, 0), low)
            high = np.where(side < 0, np.minimum(high, 0), high)
            held |= side == 0
        return np.where(held, x, low), np.where(held, x, high)

    def free(self, point: Point) -> np.ndarray:
        """Which parameters neither a bound nor the l1 term holds in place."""
        piece = self.piece(point)
        return _all(point.x.size) if piece is None else piece[0] < piece[1]

    def holding(self, which: np.ndarray, x: np.ndarray) -> Problem:
        """The problem in the other parameters, with the marked ones fixed at their `x`."""
        lower, upper = self.box
        lower, upper = np.where(which, x, lower), np.where(which, x, upper)
        return replace(self, lower=lower, upper=upper, tolerance=0.0, first_value=-math.inf)

    def chances(self, count: int) -> np.ndarray:
        """Each row's chance to be in a sample of about `count`."""
        assert self.cost.setting.data
        return sampling.even_chances(self.cost.setting.data, count, self.cost.setting.threads)

    def on_rows(self, rows: np.ndarray, weights: np.ndarray) -> Problem:
        """The problem on a copy of some rows, each of which stands for `weights` rows."""
        assert self.cost.setting.data
        data = sampling.weighted(self.cost.setting.data, rows, weights)
        share = self.share * data.rows / self.cost.rows
        return replace(self, cost=self.cost.changed(data=data), share=share)

    def sample(self, count: int) -> Problem:
        """The problem on about `count` of its rows, if it has twice as many."""
        if self.cost.rows <= 2 * count:
            return self
        return self.on_rows(*sampling.draw(self.chances(count), self.seed))


def shrink(x: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """Move `x` towards zero by `amount` and stop there: the proximal step of amount·|x|."""
    return x - np.minimum(np.maximum(x, -amount), amount)


def move(x: np.ndarray, step: np.ndarray, piece: Box | None) -> np.ndarray:
    """x + step, within `piece`. A step that goes to a bound or to zero ends exactly there."""
    if piece is None:
        return x + step
    low, high = piece
    inside = np.clip(x + step, low, high)
    return np.where(step <= low - x, low, np.where(step >= high - x, high, inside))


@lru_cache(maxsize=8)
def _all(size: int) -> np.ndarray:
    mask = np.ones(size, bool)
    mask.flags.writeable = False
    return mask


def _has_finite_sum(array: np.ndarray) -> bool:
    """Python adds a few numbers in less time than NumPy takes to begin."""
    return math.isfinite(sum(array.ravel().tolist()) if array.size < 32 else array.sum())


def finite(array: np.ndarray) -> np.ndarray:
    """`array` with zeros where it is not finite."""
    return array if _has_finite_sum(array) else np.where(np.isfinite(array), array, 0)
