"""What every method minimises: the smooth part of J, as a function of one flat vector."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from talweg.data.table import Data
from talweg.objective.parameters import Parameters

_MOST_DIRECTIONS = 128  # columns of a Hessian that one pass gives
_MILESTONES = 25, 100, 400  # passes, after each of which a run expects four times as many
LONG_RUN = 4 * _MILESTONES[-1]

Rule = Callable[..., Any]  # rule(w, gradient, rate, count, *state) -> (w, *state), elementwise


class Evaluation(NamedTuple):
    value: float
    gradient: np.ndarray
    magnitude: float  # the value with every row's cost made positive: the scale of its rounding
    noise: float = 0.0  # the value's standard deviation, if that was measured


class Records(NamedTuple):
    """The state before some steps. With batches, the cost and the gradient are the batch's."""

    x: np.ndarray
    value: np.ndarray
    gradient: np.ndarray


class Stepper(Protocol):
    def __call__(
        self,
        state: Sequence[np.ndarray],
        count: int,
        rates: np.ndarray,
        order: np.ndarray | None = None,
        first_batch: int = 0,
        every: int = 0,
    ) -> Records | None:
        """Take one step for each of `rates`, which may be a broadcast number.

        `state` is the float64 arrays `[x, *the rule's state]`, updated in place. If they are all
        vectors, the rule must be elementwise; with a matrix among them it sees them whole.
        `count` is the number of updates so far. Steps take the batches of `order` (by default the
        rows as they stand) from `first_batch` on, and begin again after the last. If `every` is
        given, steps 0, every, 2·every, ... of this call are recorded.
        """


class Spent(Protocol):
    @property
    def work(self) -> float:
        """What a run has taken so far, in passes for a gradient."""


@dataclass(frozen=True, eq=False)
class Setting:
    """All that defines a cost besides the user's function."""

    parameters: Parameters
    data: Data | None
    scale: float  # 1/D
    l2: np.ndarray | None  # None if it is all zero
    dtype: np.dtype
    threads: int
    lower: np.ndarray | None = None  # finite differences stay within the bounds
    upper: np.ndarray | None = None
    calls: int = 20  # the evaluations to expect, which decides what is worth compiling
    snapshot: bool = False  # whether captured arrays are copied even where they serve as rows
    seed: int | None = None  # of random draws in the cost, which do not trace without one
    spent: Spent | None = None

    @property
    def expected_calls(self) -> int:
        """A run that has lasted will last longer. Few steps, since each builds programs anew."""
        if self.spent is None or not self.calls or (work := self.spent.work) < _MILESTONES[0]:
            return self.calls
        return max(self.calls, *[4 * passes for passes in _MILESTONES if work >= passes])

    @property
    def free(self) -> np.ndarray | None:
        """Which parameters are not fixed by equal bounds. None if all are free."""
        if self.lower is None or (free := self.lower < self.upper).all():
            return None
        return free

    def length(self, gradient: np.ndarray) -> float:
        """Of a gradient, for clipping. What cannot move takes no share of it."""
        gradient = gradient if (free := self.free) is None else gradient[free]
        length = float(np.linalg.norm(gradient))
        return length if length < np.inf else float(np.hypot.reduce(gradient))  # slow, but safe


class Cost(ABC):
    """Σₘ aₘ·cost(w, rowₘ) / D + ½·l2·Σw². Vectors are float64, whatever the arithmetic's dtype.

    Outside the cost's domain the results are NaN or infinite; nothing is raised for that.
    """

    differentiation: str  # "exact", "finite differences" or "user"
    notes: tuple[str, ...] = ()
    is_least_squares = False  # whether `curvature` has a Gauss-Newton form
    random_at = ""  # the user's line that makes the cost differ from step to step, if one does
    is_sampled = False  # whether its values outside steps depend on random draws too

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    @property
    def rows(self) -> int:
        """The number of rows, or 0 without data."""
        return self.setting.data.rows if self.setting.data else 0

    @abstractmethod
    def _value(self, x: np.ndarray) -> float:
        """`value` without the penalty; `_evaluate` and `_curvature` likewise."""

    @abstractmethod
    def _evaluate(self, x: np.ndarray) -> Evaluation: ...

    @abstractmethod
    def _curvature(
        self, x: np.ndarray, directions: np.ndarray, gauss_newton: bool
    ) -> np.ndarray: ...

    @abstractmethod
    def row_costs(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """cost(w, rowₘ) for all rows in order, some at a time. Needs data."""

    @abstractmethod
    def scores(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """The gradients of cost(w, rowₘ) in order, as (some rows, parameters) arrays. Needs data.

        They are not weighted, except that a row of weight zero has zeros.
        """

    def weighted_scores(self, x: np.ndarray, power: float) -> Iterator[np.ndarray]:
        """`scores`, each times this `power` of its row's weight."""
        assert self.setting.data
        weights, done = self.setting.data.weights, 0
        for scores in self.scores(x):
            rows = slice(done, done := done + len(scores))
            yield scores if weights is None else scores * weights[rows, None] ** power

    def value(self, x: np.ndarray) -> float:
        return self._value(x) + self._penalty(x)

    def evaluate(self, x: np.ndarray) -> Evaluation:
        result, l2 = self._evaluate(x), self.setting.l2
        if l2 is None:
            return result
        penalty = self._penalty(x)
        with np.errstate(all="ignore"):
            gradient = result.gradient + l2 * x
        return Evaluation(
            result.value + penalty, gradient, result.magnitude + penalty, result.noise
        )

    def curvature(
        self, x: np.ndarray, directions: np.ndarray, gauss_newton: bool = False
    ) -> np.ndarray:
        """The Hessian times a (parameters, k) block of directions."""
        product, l2 = self._curvature(x, directions, gauss_newton), self.setting.l2
        return product if l2 is None else product + l2[:, None] * directions

    def hessian(self, x: np.ndarray, gauss_newton: bool = False) -> np.ndarray:
        """The whole matrix. Its rounding hides curvatures below ε, which `curvature` can show."""
        matrix, l2 = self._hessian(x, gauss_newton), self.setting.l2
        return matrix if l2 is None else matrix + np.diag(l2)

    def _hessian(self, x: np.ndarray, gauss_newton: bool) -> np.ndarray:
        size = len(x)
        if size <= _MOST_DIRECTIONS:
            return self._curvature(x, np.eye(size), gauss_newton)
        width = -(-size // -(-size // _MOST_DIRECTIONS))  # one width, and so one program
        blocks = [np.eye(size, width, -start) for start in range(0, size, width)]
        products = [self._curvature(x, block, gauss_newton) for block in blocks]
        return np.hstack(products)[:, :size]

    def _penalty(self, x: np.ndarray) -> float:
        l2 = self.setting.l2
        return 0.0 if l2 is None else 0.5 * float(np.einsum("i,i,i", l2, x, x))

    def changed(self, **changes: Any) -> Self:
        """The same function in another `Setting`."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), setting=Setting(**vars(self.setting) | changes))
        return other

    def in_step(self, count: int) -> "Cost":
        """The cost that a step sees after `count` updates."""
        return self

    def sampled(self) -> "Cost":
        """The same with one fixed set of draws. Its own steps still draw afresh."""
        return self

    def subset(self, rows: np.ndarray | slice) -> Self:
        """The estimate of this cost from some of its rows, which are copied."""
        assert self.setting.data
        data = self.setting.data.take(rows)
        return self.changed(data=data, scale=self.setting.scale * self.rows / data.rows)

    def stepper(
        self, rule: Rule, batch_size: int | None = None, steps: float = np.inf, normed: bool = False
    ) -> Stepper:
        """Repeated updates by `rule`, on batches or on all rows. About `steps` are expected.

        If `normed`, the rule gets the gradient's `Setting.length` after the count.
        """
        size = min(batch_size or self.rows, self.rows)

        def run(
            state: Sequence[np.ndarray],
            count: int,
            rates: np.ndarray,
            order: np.ndarray | None = None,
            first_batch: int = 0,
            every: int = 0,
        ) -> Records | None:
            records = []
            for step, rate in enumerate(rates):
                cost = self.in_step(count + step)
                if size < self.rows:
                    length = self.rows if order is None else len(order)
                    start = (first_batch + step) % -(-length // size) * size
                    rows = slice(start, start + size)
                    cost = cost.subset(rows if order is None else order[rows])
                value, gradient, *_ = cost.evaluate(state[0])
                with np.errstate(all="ignore"):
                    if every and step % every == 0:
                        records.append((state[0].copy(), value, gradient))
                    norm = [self.setting.length(gradient)] if normed else []
                    new = rule(state[0], gradient, rate, count + step, *norm, *state[1:])
                new = [np.array(each) for each in (new if isinstance(new, tuple) else [new])]
                for array, values in zip(state, new, strict=True):
                    array[:] = values
            return Records(*map(np.array, zip(*records, strict=True))) if records else None

        return run

    def fallback_at(self, x: np.ndarray, passing: bool = False) -> "Cost | None":
        """The cost to use instead, if this one's graph differs from the user's function at `x`.

        Where a run was only `passing`, as on its way to infinity, any rounding is excused.
        """
        return None

    def check_indices(self, x: np.ndarray) -> None:  # noqa: B027
        """Raise IndexError if an index out of range is why the value at `x` is NaN."""

    def explain_non_finite(self, x: np.ndarray) -> ValueError:
        """The error for a start where the value is not finite. May raise IndexError instead."""
        self.check_indices(x)
        value, where = self.value(x), ""
        if data := self.setting.data:
            costs = np.concatenate(list(self.row_costs(x)))
            bad = ~np.isfinite(costs) & (True if data.weights is None else data.weights > 0)
            if bad.any():
                row = int(np.argmax(bad))
                value, where = costs[row], f", first in row {row} ({bad.sum()} of {len(bad)} rows)"
        return ValueError(
            f"The cost is not finite at the start: it is {value}{where}. Choose a start where it "
            "is defined, and look for a division by zero, a log or root of a negative number, "
            "or an overflow."
        )
