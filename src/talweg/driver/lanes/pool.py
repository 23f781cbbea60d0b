"""Runs many fits through blocks of lanes, and gives a lane that has ended the next fit."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator

import numpy as np

from talweg.backends import threads
from talweg.driver.lanes.block import TILE, Block, Inputs, LaneEnds, borrowed
from talweg.driver.lanes.jobs import Job
from talweg.driver.lanes.turn import CLEAN, WAITING

_WIDEST = 97 * TILE  # An odd multiple, so that the rows of an array fall on different cache sets.
_ELEMENTS = 1 << 17  # of a block's own columns, which stay in the cache
_REFILL = 0.3  # of the lanes, that end or wait before any is seen to


def run(
    job: Job,
    fits: np.ndarray,
    collect: Callable[[np.ndarray, LaneEnds], None],
    goes_on: Callable[[], bool],
    cores: int = 1,
) -> None:
    """`collect` is given the ends of some fits at a time, on any thread. A lane's arithmetic is
    its own, so neither its neighbours nor `cores` change a bit. NumPy promises no such thing, so
    the interpreter gets one thread."""
    width, lock, taken = _width(job, fits), threading.Lock(), 0

    def take(count: int) -> np.ndarray:
        nonlocal taken
        with lock:
            return fits[taken : (taken := taken + count)]

    def work(_: int) -> None:
        nonlocal taken
        try:
            with np.errstate(all="ignore"), borrowed(job.design, width) as block:
                block.share(job.shared)
                _drain(block, job, take, collect, goes_on)
        except BaseException:
            taken = len(fits)  # the other threads end with the lanes that they have
            raise

    with borrowed(job.design, width) as first:  # which compiles it once, and on this thread
        workers = max(1, min(cores, len(fits) // (2 * width))) if first.is_compiled else 1
    threads.each(work, range(workers), workers)


def measured(
    job: Job, fits: np.ndarray, x: np.ndarray
) -> Iterator[tuple[np.ndarray, Inputs, np.ndarray]]:
    """For some fits at a time: their numbers and inputs, and the outputs at their rows of `x`."""
    with borrowed(job.design, width := _width(job, fits)) as block:
        block.share(job.shared)
        for some in np.split(fits, range(width, len(fits), width)):
            own = {**job.own(some), "start": x[some].T}
            block.begin(slice(len(some)), own)
            yield some, {**job.shared, **own}, block.measure()[:, : len(some)]


def _width(job: Job, fits: np.ndarray) -> int:
    elements = sum(np.size(value) for value in job.own(fits[:1]).values())
    return TILE * (-(-min(len(fits), _WIDEST, _ELEMENTS // max(elements, 1)) // TILE) | 1)


def _drain(
    block: Block,
    job: Job,
    take: Callable[[int], np.ndarray],
    collect: Callable[[np.ndarray, LaneEnds], None],
    goes_on: Callable[[], bool],
) -> None:
    running, idle = np.zeros(block.width, np.intp), np.arange(block.width)
    while goes_on():
        if len(fits := take(len(idle))):
            running[idle[: len(fits)]] = fits
            block.begin(idle[: len(fits)], job.own(fits))
        if len(fits) < len(idle):
            block.keep(busy := np.flatnonzero(block.stages < CLEAN))
            running = running[busy]
        if not block.used:
            return
        block.turn()
        while np.count_nonzero(block.stages >= WAITING) < _REFILL * block.used:
            block.turn()
        block.convexify()
        idle = (block.stages >= CLEAN).nonzero()[0]
        collect(running[idle], block.ends(idle))
