"""Sends the fits of `minimize_each` to where Dask holds their rows."""

import time
from functools import partial
from typing import Any

import numpy as np

from talweg.data.stacks import Each, Stack, map_each
from talweg.driver.many.fits import Fits
from talweg.driver.many.solving import Clock, solve
from talweg.results.many import Ends

_WAVE = 64  # tasks that Dask is given at a time, after which their results are safe


def solve_by_partitions(fits: Fits, ends: Ends, clock: Clock) -> None:
    from dask.base import compute
    from dask.delayed import delayed

    parts = fits.stack.partitions()
    by = time.time() + clock.left()  # other machines have other monotonic clocks
    shared = {"threads": 1} | {k: v for k, v in fits.options.items() if v is not None}

    def task(part: range) -> Any:
        options = shared | {
            name: map_each(lambda values: Each(values[part.start : part.stop]), value)
            for name, value in fits.options.items()
            if name in fits.varied
        }
        columns, groups = fits.stack.part(part)
        stacked = {name for name, column in columns.items() if isinstance(column, Each)}
        run = partial(_solve_part, fits.cost, options, stacked, groups, fits.count, by)
        return delayed(run)(map_each(lambda values: values, columns))

    for first in range(0, len(parts), _WAVE):
        if clock.goes_on():
            wave = parts[first : first + _WAVE]
            for part, found in zip(wave, compute(*map(task, wave)), strict=True):
                ends.paste(part.start, found)


def _solve_part(
    cost: Any,
    options: dict[str, Any],
    stacked: set[str],
    groups: np.ndarray | None,
    expected: int,
    by: float,
    columns: dict[str, Any],
) -> Ends:
    marked = {name: Each(values) if name in stacked else values for name, values in columns.items()}
    weights = marked.pop("sample_weight", None)
    fits = Fits(cost, Stack.read(tuple(marked.values()), weights, groups), options)
    fits.expected, ends = expected, Ends(fits.count, fits.parameters.size)
    deadline = time.monotonic() + by - time.time()
    solve(fits, ends, Clock(deadline, lambda: time.monotonic() < deadline))
    return ends
