"""Runs many fits through blocks of lanes, and gives a lane that has ended the next fit."""

from __future__ import annotations

import threading
from collections.abc import Callable

import numpy as np

from talweg.backends import threads
from talweg.driver.lanes.block import TILE, Block, Ends
from talweg.driver.lanes.jobs import Job
from talweg.driver.lanes.turn import CLEAN, WAITING

_WIDEST = 65 * TILE  # An odd multiple, so that the rows of an array fall on different cache sets.
_ELEMENTS = 1 << 17  # of a block's own columns, which stay in the cache
_REFILL = 0.4  # of the lanes, that end before any is refilled


def run(
    job: Job,
    fits: np.ndarray,
    collect: Callable[[np.ndarray, Ends], None],
    goes_on: Callable[[], bool],
    cores: int = 1,
) -> None:
    """`collect` is given the ends of some fits at a time, on any thread. A lane's arithmetic is
    its own, so neither its neighbours nor `cores` change a bit."""
    elements = sum(np.size(value) for value in job.own(fits[:1]).values())
    tiles = -(-min(len(fits), _WIDEST, _ELEMENTS // max(elements, 1)) // TILE)
    width, lock, taken = TILE * (tiles | 1), threading.Lock(), 0

    def take(count: int) -> np.ndarray:
        nonlocal taken
        with lock:
            return fits[taken : (taken := taken + count)]

    def work(block: Block) -> None:
        nonlocal taken
        try:
            with np.errstate(all="ignore"):
                block.share(job.shared)
                _drain(block, job, take, collect, goes_on)
        except BaseException:
            taken = len(fits)  # the other threads end with the lanes that they have
            raise

    blocks = [Block(job.design, width) for _ in range(max(1, min(cores, len(fits) // (2 * width))))]
    threads.each(work, blocks, len(blocks))


def _drain(
    block: Block,
    job: Job,
    take: Callable[[int], np.ndarray],
    collect: Callable[[np.ndarray, Ends], None],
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
        while True:
            block.turn()
            if block.stages.max() >= WAITING:
                block.convexify()
                if len(idle := np.flatnonzero(block.stages >= CLEAN)) >= _REFILL * block.used:
                    break
        collect(running[idle], block.ends(idle))
