"""A traced cost that is compared with its function before a fit and after it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.objective.black_box import CalledCost
from talweg.objective.cost import Cost, Evaluation, Setting
from talweg.objective.fallback import fall_back, warn
from talweg.objective.rewrites.rows import find_rows
from talweg.objective.traced import TracedCost
from talweg.objective.verification.comparison import RowComparison, WholeComparison
from talweg.objective.verification.slopes import check_slope
from talweg.trace import Trace, Untraceable

_NEAR = 0.01  # of a parameter's size


def bounded(x: np.ndarray, setting: Setting) -> np.ndarray:
    x = x if setting.lower is None else np.maximum(x, setting.lower)
    return x if setting.upper is None else np.minimum(x, setting.upper)


def beside(x: np.ndarray, setting: Setting) -> np.ndarray:
    """A point near x, without its zeros and symmetries."""
    nudges = _NEAR + _NEAR / 2 * np.sin(np.arange(1.0, x.size + 1))
    return bounded(x + nudges * np.where(x, x, 1), setting)


@dataclass
class _Doubts:
    """Points that the fit met. The changed copies of a cost share them."""

    raising: np.ndarray | None = None  # only the trace raised here
    outside: np.ndarray | None = None  # the last where the trace was NaN


class VerifiedCost(TracedCost):
    """A graph that agrees with the user's function. Raises `Untraceable` if it does not."""

    def __init__(
        self, setting: Setting, traced: Trace, function: Callable[..., Any], exact: bool
    ) -> None:
        by_rows, row_trace = find_rows(setting, traced) or (setting, traced)
        super().__init__(by_rows, row_trace)
        self._function, self._exact, self._traced = function, exact, traced
        self._as_called = setting  # without the rows that were found in captured arrays
        self._doubts = _Doubts()
        unpenalised = by_rows if setting.l2 is None else replace(by_rows, l2=None)
        self._plain = TracedCost(unpenalised, row_trace, self.captured)
        kind = RowComparison if setting.data else WholeComparison
        self._comparison = kind(function, traced, setting, self._plain)
        start = bounded(setting.parameters.start, setting)
        near = beside(start, setting)
        try:
            self._comparison.before(start, near, last=setting.snapshot)
        except IndexError:
            self.check_indices(start)
            raise
        self._check_slope(near)
        for note in self._comparison.notes:
            self.notes += (note,)
            warn(note)

    @property
    def is_watched(self) -> bool:
        """Whether unusual rows could make the function differ from its trace."""
        return bool(self._traced.watched)

    def verify(self, x: np.ndarray, passing: bool) -> None:
        """The check where a fit has ended: at a solution, or else `passing`."""
        for point in (x, self._doubts.raising, self._wall_beside(x)):
            if point is not None:
                self._comparison.check(point, passing)
        self._check_slope(x)

    @np.errstate(all="ignore")
    def _check_slope(self, x: np.ndarray) -> None:
        if self._traced.stepped_at and self.setting.dtype == np.float64:
            check_slope(self._plain, x, self._traced.stepped_at)

    def called(self) -> CalledCost:
        """The same cost, from calls of the user's function."""
        return CalledCost(self._as_called, self._function)

    def fallback_at(self, x: np.ndarray, passing: bool = False) -> Cost | None:
        try:
            self.verify(x, passing)
        except Untraceable as error:
            return fall_back(self._function, self._as_called, error, self._exact)
        return None

    def _wall_beside(self, x: np.ndarray) -> np.ndarray | None:
        """A point near x where the trace is NaN, if the fit met one that way. Such a wall may have
        ended the fit, so it must be the function's too."""
        if self._doubts.outside is None:
            return None
        step, start = self._doubts.outside - x, self.setting.parameters.start
        sizes = np.maximum(abs(x), np.where(start, abs(start), 1))
        point = x + step / max(np.max(abs(step) / (_NEAR * sizes)), 1)
        return point if math.isnan(super()._value(point)) else None

    def _value(self, x: np.ndarray) -> float:
        value = super()._value(x)
        if value != value:
            self._note_nan(x)
        return value

    def _evaluate(self, x: np.ndarray) -> Evaluation:
        result = super()._evaluate(x)
        if result.value != result.value:
            self._note_nan(x)
        return result

    def _note_nan(self, x: np.ndarray) -> None:
        """Where the graph's NaN stands for a `raise`, the user's function raises for itself."""
        if not np.isfinite(x).all():
            return
        if self._traced.watched:  # otherwise NaN is NaN to the function too
            self._doubts.outside = x.copy()
        called = self._comparison.raises_at(x) if self._traced.raises.inputs else None
        if called and math.isfinite(called.value(x)):
            self._doubts.raising = x.copy()
