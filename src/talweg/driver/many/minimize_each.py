"""`minimize_each`: one cost, and a fit for each group of rows, start or penalty."""

import threading
import time
import warnings
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from talweg.data.stacks import Stack
from talweg.driver.limits import Limits
from talweg.driver.loop import INTERRUPTED
from talweg.driver.many.errors import errors_in_lanes
from talweg.driver.many.fits import Fits
from talweg.driver.many.partitions import solve_by_partitions
from talweg.driver.many.solving import Clock, solve
from talweg.driver.progress import Bar
from talweg.driver.refits import REFITS
from talweg.optimality.verdict import Status, Verdict
from talweg.results.many import Ends, Results, Source
from talweg.results.result import ConvergenceWarning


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

    >>> fits = tw.minimize_each(lambda w, y: (w - y) ** 2, 0.0, [1, 7, 3], groups=["a", "b", "a"])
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
    deadline = (limits := Limits.from_now(max_time)).deadline
    if options.get("checkpoint") is not None:
        raise ValueError("A checkpoint holds one fit, so minimize_each takes none.")
    fits = Fits(cost, Stack.read(data, sample_weight, groups), options | {"start": start})
    ends, caller = Ends(fits.count, fits.parameters.size), threading.get_ident()
    labels = fits.stack.groups.labels if fits.stack.groups else None
    source = Source(fits.problem, partial(errors_in_lanes, fits), REFITS)
    with closing(Bar(limits, fits.count, "fit", progress)) as bar:

        def goes_on() -> bool:
            now = time.monotonic()
            if now >= bar.due and threading.get_ident() == caller:
                done = fits.count - len(ends.open())
                bar.show(done, f"fit {done:,}/{fits.count:,}", "", now)
            return now < deadline

        solver = solve_by_partitions if fits.stack.partitions() else solve
        try:
            solver(fits, ends, Clock(deadline, goes_on))
        except KeyboardInterrupt as interrupt:
            ends.close(INTERRUPTED)
            vars(interrupt)["result"] = Results(fits.parameters, ends, labels, source)
            raise
    if ends.have(Status.INVALID).all():
        fits.minimize(0)
    ends.close(Verdict(Status.BUDGET, f"max_time={max_time} ran out before this fit's turn."))
    results = Results(fits.parameters, ends, labels, source)
    asked = [Status.CONVERGED, Status.STOPPED]
    if options.get("max_iter") is not None or time.monotonic() >= deadline:
        asked.append(Status.BUDGET)
    if (bad := ~ends.have(*asked)).any():
        warnings.warn(results._complaint(bad), ConvergenceWarning, stacklevel=2)
    return results
