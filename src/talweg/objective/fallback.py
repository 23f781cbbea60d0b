"""Finite differences for a cost whose trace cannot be used, unless they would take hours."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

from talweg.objective.cost import Cost, Setting
from talweg.objective.residuals import called
from talweg.objective.verification.comparison import call_work
from talweg.trace import Untraceable

_GRADIENTS = 30  # that a short fit takes, with its check
_WORK_PER_HOUR = 3600 * 2e6  # NumPy calls on numbers


def fall_back(
    function: Callable[..., Any], setting: Setting, reason: Untraceable, exact: bool
) -> Cost:
    if exact:
        raise ValueError(f'gradient="exact", but the cost cannot be traced: {reason}')
    _refuse_if_hopeless(setting, reason)
    note = f"Finite differences are used, since the cost cannot be traced: {reason}"
    warn(note)
    return called(setting, function, (note,))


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


def warn(note: str, category: type[Warning] = UserWarning) -> None:
    """At the user's line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("talweg."):
        frame, level = frame.f_back, level + 1
    warnings.warn(note, category, stacklevel=level)
