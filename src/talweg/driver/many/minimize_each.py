"""`minimize_each`: one cost, and a fit for each group of rows, start or penalty."""

import math
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

import numpy as np

from talweg.data.stacks import Stack
from talweg.driver.loop import INTERRUPTED, Terms
from talweg.driver.many.fits import Fits
from talweg.driver.progress import Bar
from talweg.numerics.arguments import require_number
from talweg.optimality.verdict import Status, Verdict
from talweg.results.many import Ends, Results
from talweg.results.result import ConvergenceWarning

_REFUSALS = ValueError, ArithmeticError, IndexError  # that one fit's numbers can cause


def minimize_each(
    cost: Callable[..., Any],
    start: Any,
    data: Any = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    max_time: float | None = None,
    progress: bool | None = True,
    **options: Any,
) -> Results:
    """`minimize`, once for each label in `groups` or for each entry of what `each` wraps.

    >>> fits = minimize_each(lambda w, y: (w - y) ** 2, 0.0, [1, 7, 3], groups=["a", "b", "a"])
    >>> fits.groups, fits.params
    (array(['a', 'b'], dtype='<U1'), array([2., 7.]))

    Args:
        groups: A label for each row of `data`. The fits are in the order of the sorted labels.
        max_time: The most seconds for all fits together.
        options: Those of `minimize`, without `checkpoint`. `each` may wrap the start, an array of
            `data`, `sample_weight`, `l1`, `l2` or a bound. All else is shared.

    A fit for which `minimize` would raise, as for NaN in its rows, has the status `invalid` and
    parameters of NaN. If that holds for all, the first error is raised. One `ConvergenceWarning`
    counts the bad fits. A `KeyboardInterrupt` carries the results so far as its attribute `result`.
    """
    began = time.monotonic()
    if max_time is not None and max_time != math.inf:
        require_number("max_time", max_time, zero=True)
    if options.get("checkpoint") is not None:
        raise ValueError("A checkpoint holds one fit, so minimize_each takes none.")
    fits = Fits(cost, Stack.read(data, sample_weight, groups), options | {"start": start})
    deadline = began + (math.inf if max_time is None else max_time)
    terms = Terms(None, max_time, deadline, deadline, False, None, False)
    ends = Ends(fits.count, fits.parameters.size)
    labels = fits.stack.groups.labels if fits.stack.groups else None
    with closing(Bar(terms, fits.count, "fit", progress is None or bool(progress))) as bar:
        try:
            _in_turn(fits, range(fits.count), ends, deadline, bar)
        except KeyboardInterrupt as interrupt:
            ends.close(INTERRUPTED)
            vars(interrupt)["result"] = Results(fits.parameters, ends, labels, fits.problem)
            raise
    ends.close(Verdict(Status.BUDGET, f"max_time={max_time} ran out before this fit's turn."))
    results = Results(fits.parameters, ends, labels, fits.problem)
    asked = [Status.CONVERGED, Status.STOPPED]
    if options.get("max_iter") is not None or time.monotonic() >= deadline:
        asked.append(Status.BUDGET)
    if (bad := ~ends.have(*asked)).any():
        warnings.warn(results._complaint(bad), ConvergenceWarning, stacklevel=2)
    return results


def _in_turn(fits: Fits, which: Iterable[int], ends: Ends, deadline: float, bar: Bar) -> None:
    """Run these fits by the full solver. Along a path, each starts from the last minimum."""
    changes: dict[str, Any] = {}
    refusal = None
    for fit in which:
        if (now := time.monotonic()) >= deadline:
            break
        if now >= bar.due:
            bar.show(ends.done, f"fit {ends.done:,}/{fits.count:,}", "", now)
        try:
            result = fits.minimize(fit, max_time=deadline - now, **changes)
        except _REFUSALS as error:
            ends.refuse(fit, error)
            refusal = refusal or error
            continue
        ends.take(fit, result)
        if fits.is_path and result.converged:
            changes["start"] = result.params
    if refusal and np.all(ends.have(Status.INVALID)):
        raise refusal
