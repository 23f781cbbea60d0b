"""Chooses how the user's function is differentiated: traced and verified, or else called."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from talweg.data.sampling import spread_rows
from talweg.graph.sparse import is_sparse
from talweg.objective.black_box import UserCost, as_number, row_of
from talweg.objective.cost import Cost, Setting
from talweg.objective.fallback import fall_back
from talweg.objective.residuals import called
from talweg.objective.stochastic import RandomCost, is_noisy, refusing_dropout, untraceable
from talweg.objective.verification.slopes import WrongSlope
from talweg.objective.verified import VerifiedCost, bounded
from talweg.trace import Trace, Untraceable, trace
from talweg.trace.chance import Chance, global_state


def choose(function: Callable[..., Any], gradient: Any, setting: Setting) -> Cost:
    """`gradient` is the user's argument, not yet checked."""
    named = isinstance(gradient, str) and gradient in ("exact", "finite differences")
    if not (gradient is None or named or callable(gradient)):
        raise (ValueError if isinstance(gradient, str) else TypeError)(
            f'gradient must be a function, "exact" or "finite differences", not {gradient!r:.80}.'
        )
    if callable(gradient) or gradient == "finite differences":
        with refusing_dropout(setting, "gradient= rules that out."):
            _try_out(function, setting)
        return called(setting, function) if named else UserCost(setting, function, gradient)
    seen = Chance()
    try:
        traced = trace_of(function, setting, None if setting.seed is None else seen)
        if seen.drawn_at:
            # A draw that the function keeps, or makes again from a state that it restores, is a
            # constant. Only its second call can show that, so that is the one to replay.
            with seen.rewound():
                _try_out(function, setting)
                traced = trace_of(function, setting, seen := Chance())
        if len(traced.outputs) != 1 or traced.outputs[0].size != 1:
            raise Untraceable("the traced cost is not one number.")
        return _verified(function, setting, traced, seen, exact=named)
    except Untraceable as error:
        reason = error.with_traceback(None)
    with seen.rewound(), refusing_dropout(setting, reason):
        before = global_state()
        _try_out(function, setting)
        may_draw = seen.drawn_at or seen.has_generator or global_state() != before
        if seen.dropped_at or (may_draw and is_noisy(function, setting)):
            raise untraceable(reason)
    return fall_back(function, setting, reason, exact=named)


def _verified(
    function: Callable[..., Any], setting: Setting, traced: Trace, seen: Chance, exact: bool
) -> Cost:
    """A loop that one turn cannot stand for, in a way that the trace missed, may yet unroll."""

    def cost_of(traced: Trace) -> Cost:
        if not (seen.drawn_at or seen.dropped_at):
            return VerifiedCost(setting, traced, function, exact)
        retrace = partial(trace_of, function, setting, lifts=traced.has_lifted)
        return RandomCost(setting, function, retrace, traced, seen)

    try:
        return cost_of(traced)
    except Untraceable as error:
        if traced.has_lifted and not isinstance(error, WrongSlope):
            with contextlib.suppress(Untraceable):
                return cost_of(trace_of(function, setting, seen, lifts=False))
        raise


def trace_of(
    function: Callable[..., Any], setting: Setting, chance: Chance | None = None, lifts: bool = True
) -> Trace:
    """On the parameters and one row. Without a `chance`, random draws are refused."""
    parameters, data = setting.parameters, setting.data
    rows = data.leaves() if data else ()
    tables = zip(rows, data.tables, strict=True) if data else ()
    dtypes = {leaf: table.dtype for leaf, table in tables if not is_sparse(leaf)}
    w = parameters.arrange(parameters.leaves())
    return trace(function, w, *rows, dtypes=dtypes, chance=chance, lifts=lifts)


def _try_out(function: Callable[..., Any], setting: Setting) -> None:
    """Call the function at the start, so that what is wrong with it shows at once."""
    data, x = setting.data, bounded(setting.parameters.start, setting)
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
