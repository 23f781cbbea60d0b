"""Chooses how the user's function is differentiated: traced and verified, or else called."""

import contextlib
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.objective.black_box import CalledCost, UserCost, as_number, row_of
from talweg.objective.cost import Cost, Evaluation, Setting
from talweg.objective.rewrites.rows import find_rows
from talweg.objective.traced import TracedCost
from talweg.objective.verification import Comparison, sample_rows
from talweg.trace import Trace, Untraceable, trace

_HEAVY = 100_000  # captured numbers above which one comparison is enough before a fit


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
    try:
        traced = trace(
            function, parameters.arrange(parameters.leaves()), *(data.leaves() if data else ())
        )
        if len(traced.outputs) != 1 or traced.outputs[0].size != 1:
            raise Untraceable("the traced cost is not one number.")
        return VerifiedCost(setting, traced, function, exact=named)
    except Untraceable as error:
        reason = str(error)
    _try_out(function, setting)
    return _fall_back(function, setting, reason, exact=named)


def _fall_back(function: Callable[..., Any], setting: Setting, reason: str, exact: bool) -> Cost:
    if exact:
        raise ValueError(f'gradient="exact", but the cost cannot be traced: {reason}')
    note = f"Finite differences are used, since the cost cannot be traced: {reason}"
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("talweg."):
        frame, level = frame.f_back, level + 1
    warnings.warn(note, stacklevel=level)
    return CalledCost(setting, function, (note,))


def _bounded(x: np.ndarray, setting: Setting) -> np.ndarray:
    x = x if setting.lower is None else np.maximum(x, setting.lower)
    return x if setting.upper is None else np.minimum(x, setting.upper)


def _try_out(function: Callable[..., Any], setting: Setting) -> None:
    """Call the function at the start, so that what is wrong with it shows at once."""
    data, x = setting.data, _bounded(setting.parameters.start, setting)
    row = row_of(data, sample_rows(data, (0.0,))[0]) if data else ()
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
        found = find_rows(setting, traced)
        super().__init__(*found or (setting, traced))
        self._takes_rows = setting.data is not None
        self._function, self._exact, self._raises = function, exact, traced.raises
        heavy = sum(value.size for value in traced.captured.values()) > _HEAVY
        by_rows = TracedCost(*found).changed(l2=None) if found and heavy else None
        self._comparison = Comparison(
            function, traced, setting, None if found else self.captured, by_rows
        )
        # A start is often all zeros, which hides most terms: so also compare at a point near it.
        start = _bounded(setting.parameters.start, setting)
        nudge = np.sin(np.arange(1.0, start.size + 1)) * 0.005 + 0.01
        near = _bounded(start + nudge * np.where(start, start, 1), setting)
        if not (self._comparison.check(near, (0.5, 1.0)) and heavy):
            try:
                self._comparison.check(start, (0.0,), strict=True)
            except IndexError:
                self.check_indices(start)
                raise

    def _as_called(self) -> Setting:
        """The setting without the rows that were found in captured arrays."""
        return self.setting if self._takes_rows else replace(self.setting, data=None, scale=1.0)

    def fallback_at(self, x: np.ndarray) -> Cost | None:
        try:
            self._comparison.check(x, (0.25, 0.75))
        except Untraceable as error:
            return _fall_back(self._function, self._as_called(), str(error), self._exact)
        return None

    def _value(self, x: np.ndarray) -> float:
        value = super()._value(x)
        if value != value:
            self._let_it_raise(x)
        return value

    def _evaluate(self, x: np.ndarray) -> Evaluation:
        result = super()._evaluate(x)
        if result.value != result.value:
            self._let_it_raise(x)
        return result

    def _let_it_raise(self, x: np.ndarray) -> None:
        """Where the graph's NaN stands for a `raise`, the user's function raises for itself."""
        if not self._raises.inputs or not np.isfinite(x).all():
            return
        called: Cost = CalledCost(self._as_called(), self._function)
        if data := called.setting.data:
            flags = np.concatenate([flags for (flags,) in self.by_row(x, [self._raises])])
            rows = np.flatnonzero(flags if data.weights is None else flags & (data.weights > 0))
            if not rows.size:
                return
            called = called.subset(rows[:1])
        called.value(x)
