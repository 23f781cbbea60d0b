"""The fits for which `minimize` raises: whose fault that is, and how to settle many at once."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from talweg.driver.lanes.jobs import Job
from talweg.driver.many.fits import NO_STEPS, Fits
from talweg.results.many import Ends

REFUSALS = ValueError, ArithmeticError, IndexError  # that one fit's numbers can cause
_SPREAD = 30  # fits that stand for all
_ELEMENTS = 1 << 18  # that are searched for NaN at a time


def spread_first(count: int) -> Iterator[int]:
    """Every fit once, since bad ones come in runs, as the masked border of an image does."""
    stride = -(-count // _SPREAD)
    return itertools.chain.from_iterable(range(first, count, stride) for first in range(stride))


def refuse(fits: Fits, fit: int, error: Exception, ends: Ends) -> None:
    """Mark the fit invalid. An error in what all fits share is raised before they are all tried."""
    if fit == 0 and fits.count > _SPREAD and _is_shared(fits, error):
        raise error
    ends.refuse([fit], _reason(fits, error))


def _reason(fits: Fits, error: Exception) -> str:
    reason = str(error) or repr(error)
    is_relative = fits.stack.groups and " in row " in reason
    return f"{reason} Rows are counted within the group." if is_relative else reason


def _is_shared(fits: Fits, error: Exception) -> bool:
    """Whether fits from all over have it too, and so has one whose own numbers are all ones."""
    ones = fits.arguments(0, lambda own: np.ones(own.shape, own.dtype))
    others = itertools.islice(spread_first(fits.count), 1, _SPREAD)
    for fit, changes in [(0, ones), *[(fit, {}) for fit in others]]:
        if repr(_error_of(fits, fit, changes)) != repr(error):
            return False
    return True


def _error_of(fits: Fits, fit: int, changes: dict[str, Any]) -> Exception | None:
    try:
        fits.minimize(fit, **changes | NO_STEPS)
    except Exception as error:
        return error
    return None


def refuse_gaps(
    fits: Fits, job: Job, which: np.ndarray, ends: Ends, goes_on: Callable[[], bool]
) -> None:
    """Fits with NaN in the same rows have the same error, so `minimize` is asked for one."""
    tables = len(job.design.summands.formula.data)
    if not (len(which) and job.design.own):
        return
    length = max(_ELEMENTS // sum(map(np.size, job.own(which[:1]).values())), 1)
    for some in np.split(which, range(length, len(which), length)):
        if not goes_on():
            return
        inputs = job.own(some)
        weights = inputs.get(tables, np.asarray(job.shared.get(tables, 1.0))[..., None])
        gaps = [
            np.isnan(inputs[k]).reshape(-1, job.design.rows, len(some)).any(axis=0) & (weights > 0)
            for k in sorted(job.design.own - {tables})
        ]
        if not gaps:
            return
        # An error names the first row and counts the rest. A start of NaN marks another fault.
        places = np.array([[gap.argmax(axis=0), gap.sum(axis=0)] for gap in gaps])
        gappy = places[:, 1].any(axis=0) & ~np.isnan(inputs["start"]).any(axis=0)
        alike: dict[tuple[int, ...], list[int]] = {}
        keys = places.reshape(-1, len(some)).T[gappy].tolist()
        for fit, key in zip(some[gappy].tolist(), keys, strict=True):
            alike.setdefault(tuple(key), []).append(fit)
        for group in alike.values():
            if isinstance(error := _error_of(fits, group[0], {}), REFUSALS):
                ends.refuse(group, _reason(fits, error))
