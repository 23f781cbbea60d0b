"""Chooses how the user's function is differentiated: traced and verified, or else called."""

import contextlib
import functools
import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.graph.sparse import is_sparse
from talweg.objective.black_box import CalledCost, UserCost, as_number, row_of
from talweg.objective.cost import Cost, Evaluation, Setting
from talweg.objective.coverage import spread_rows
from talweg.objective.rewrites.rows import find_rows
from talweg.objective.traced import TracedCost
from talweg.objective.verification import RowComparison, WholeComparison, call_work
from talweg.trace import Trace, Untraceable, trace

_GRADIENTS = 30  # that a short fit takes, with its check
_NEAR = 0.01  # of a parameter's size
_WORK_PER_HOUR = 3600 * 2e6  # NumPy calls on numbers


def choose(function: Callable[..., Any], gradient: Any, setting: Setting) -> Cost:
    """`gradient` is the user's argument, not yet checked."""
    named = isinstance(gradient, str) and gradient in ("exact", "finite differences")
    if not (gradient is None or named or callable(gradient)):
        raise (ValueError if isinstance(gradient, str) else TypeError)(
            f'gradient must be a function, "exact" or "finite differences", not {gradient!r:.80}.'
        )
    if callable(gradient) or gradient == "finite differences":
        _try_out(function, setting)
        return UserCost(setting, function, gradient) if not named else CalledCost(setting, function)
    parameters, data = setting.parameters, setting.data
    rows = data.leaves() if data else ()
    tables = zip(rows, data.tables, strict=True) if data else ()
    dtypes = {leaf: table.dtype for leaf, table in tables if not is_sparse(leaf)}
    try:
        traced = trace(function, parameters.arrange(parameters.leaves()), *rows, dtypes=dtypes)
        if len(traced.outputs) != 1 or traced.outputs[0].size != 1:
            raise Untraceable("the traced cost is not one number.")
        return VerifiedCost(setting, traced, function, exact=named)
    except Untraceable as error:
        reason = error.with_traceback(None)
    _try_out(function, setting)
    return _fall_back(function, setting, reason, exact=named)


def _fall_back(
    function: Callable[..., Any], setting: Setting, reason: Untraceable, exact: bool
) -> Cost:
    if exact:
        raise ValueError(f'gradient="exact", but the cost cannot be traced: {reason}')
    _refuse_if_hopeless(setting, reason)
    note = f"Finite differences are used, since the cost cannot be traced: {reason}"
    _warn(note)
    return CalledCost(setting, function, (note,))


def _refuse_if_hopeless(setting: Setting, reason: Untraceable) -> None:
    """The count is a lower bound, since the trace may have ended early in the function."""
    size, data = setting.parameters.size, setting.data
    calls = 2 * size * (data.rows if data else 1)
    hours = _GRADIENTS * calls * call_work(setting, reason.work) / _WORK_PER_HOUR
    if hours > 1:
        rows = f" and {data.rows:,} rows" if data else ""
        raise ValueError(
            f"The cost cannot be traced: {reason} Finite differences on {size:,} parameters{rows} "
            f"would call it {calls:,} times for each gradient, and a fit would take about "
            f"{hours:,.0f} hour{'s' if hours >= 1.5 else ''} or more. Change that line, or give "
            'your own gradient=. To go ahead all the same, pass gradient="finite differences".'
        )


def _warn(note: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("talweg."):
        frame, level = frame.f_back, level + 1
    warnings.warn(note, stacklevel=level)


def _bounded(x: np.ndarray, setting: Setting) -> np.ndarray:
    x = x if setting.lower is None else np.maximum(x, setting.lower)
    return x if setting.upper is None else np.minimum(x, setting.upper)


@functools.lru_cache(maxsize=8)
def _nudges(size: int) -> np.ndarray:
    return _NEAR * (1 + np.sin(np.arange(1.0, size + 1)) / 2)


def _sizes(x: np.ndarray) -> np.ndarray:
    return np.where(x, x, 1)


def _try_out(function: Callable[..., Any], setting: Setting) -> None:
    """Call the function at the start, so that what is wrong with it shows at once."""
    data, x = setting.data, _bounded(setting.parameters.start, setting)
    row = row_of(data, spread_rows(data, 1)[0]) if data else ()
    with np.errstate(all="ignore"):
        try:
            result = function(setting.parameters.unflatten(x.copy()), *row)
        except (IndexError, TypeError, ValueError, AttributeError) as error:
            if _takes_batches(function, setting, x):
                raise ValueError(
                    f"The cost seems to be written for a batch of rows: on one row it raises "
                    f'"{error}". With data=, it gets one row of each array, here of shapes '
                    f"{', '.join(str(part.shape) for part in row)}, and returns that row's cost. "
                    "Write it for one row, or let it capture the arrays and leave out data=."
                ) from error
            raise
    as_number(result)


def _takes_batches(function: Callable[..., Any], setting: Setting, x: np.ndarray) -> bool:
    if setting.data:
        batch = [table.copy() for table in setting.data.take(slice(1000)).tables]
        with contextlib.suppress(Exception):
            return np.size(function(setting.parameters.unflatten(x.copy()), *batch)) > 0
    return False


class VerifiedCost(TracedCost):
    """A graph that agrees with the user's function. Raises `Untraceable` if it does not."""

    def __init__(
        self, setting: Setting, traced: Trace, function: Callable[..., Any], exact: bool
    ) -> None:
        found = find_rows(setting, traced) or (setting, traced)
        super().__init__(*found)
        self._function, self._exact, self._traced = function, exact, traced
        self._as_called = setting  # without the rows that were found in captured arrays
        self._doubt: np.ndarray | None = None  # a point where only the trace raised
        self._outside: np.ndarray | None = None  # the last point where the trace was NaN
        unpenalised = found[0] if setting.l2 is None else replace(found[0], l2=None)
        plain = TracedCost(unpenalised, found[1], self.captured)
        kind = RowComparison if setting.data else WholeComparison
        self._comparison = kind(function, traced, setting, plain)
        start = _bounded(setting.parameters.start, setting)
        near = _bounded(start + _nudges(start.size) * _sizes(start), setting)
        try:
            self._comparison.before(start, near, last=setting.snapshot)
        except IndexError:
            self.check_indices(start)
            raise
        for note in self._comparison.notes:
            self.notes += (note,)
            _warn(note)

    def fallback_at(self, x: np.ndarray) -> Cost | None:
        try:
            for point in (x, self._doubt, self._wall_beside(x)):
                if point is not None:
                    self._comparison.check(point)
        except Untraceable as error:
            return _fall_back(self._function, self._as_called, error, self._exact)
        return None

    def _wall_beside(self, x: np.ndarray) -> np.ndarray | None:
        """A point near x where the trace is NaN, if the fit met one that way. Such a wall may have
        ended the fit, so it must be the function's too."""
        if self._outside is None:
            return None
        step, sizes = (
            self._outside - x,
            np.maximum(abs(x), abs(_sizes(self.setting.parameters.start))),
        )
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
            self._outside = x.copy()
        called = self._comparison.raises_at(x) if self._traced.raises.inputs else None
        if called and math.isfinite(called.value(x)):
            self._doubt = x.copy()
