"""The iterates of a run: every one of a short run, and an even selection of a long one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.descent.method import Trail

MOST_ENTRIES = 10_000
MOST_NUMBERS = 4_000_000  # in the parameters of all entries together

Entry = tuple[int, float, np.ndarray, float, float]  # the fields of a Trail, for one iterate


@dataclass(frozen=True, eq=False)
class History:
    """Arrays with one entry for each recorded iterate. Entry 0 is the start, the last the end.

    `params` has the form of the start, with the entries along a new first axis. `learning_rate`
    is the rate that led to each iterate; entry 0 repeats the next one.
    """

    iteration: np.ndarray
    cost: np.ndarray
    params: Any
    learning_rate: np.ndarray
    gradient_norm: np.ndarray

    def __len__(self) -> int:
        return len(self.iteration)


def capacity(size: int) -> int:
    """How many iterates of `size` parameters are kept, besides the start and the end."""
    return max(2, min(MOST_ENTRIES, MOST_NUMBERS // size))


def stride(iterations: int, size: int) -> int:
    """The power of two at whose multiples a run of this length keeps its iterates."""
    return 1 << (max(iterations - 1, 0) // capacity(size)).bit_length()


class Recorder:
    """Collects iterates in order, and thins them as the run grows."""

    def __init__(self, size: int, trail: Trail | None = None, iteration: int = 0) -> None:
        """Begin empty, or with the `trail` of a run that has reached `iteration`."""
        self._size = size
        self._blocks = [] if trail is None else [trail]
        self._entries: list[Entry] = []  # these come after the blocks
        self._stride = stride(iteration, size)
        self._full_at = self._stride * capacity(size)

    def add(self, entry: Entry, before: Trail | None = None) -> None:
        """Take note of an iterate, and of those `before` it."""
        iteration = entry[0]
        if before is not None:
            self._gather()
            self._blocks.append(before)
        if iteration > self._full_at:
            self._stride = stride(iteration, self._size)
            self._full_at = self._stride * capacity(self._size)
            trail = self._joined()
            self._blocks = [trail.select(trail.iteration % self._stride == 0)]
        if iteration % self._stride == 0:
            self._entries.append(entry)

    def trail(self, last: Entry | None = None) -> Trail:
        """All that is recorded, ending in `last` if that is given."""
        trail = self._joined()
        if last is None or trail.iteration[-1] >= last[0]:
            return trail
        return _join([trail, _columns([last])])

    def _gather(self) -> None:
        if self._entries:
            self._blocks.append(_columns(self._entries))
            self._entries = []

    def _joined(self) -> Trail:
        self._gather()
        if len(self._blocks) > 1:
            self._blocks = [_join(self._blocks)]
        return self._blocks[0]


def _columns(entries: list[Entry]) -> Trail:
    return Trail(*map(np.array, zip(*entries, strict=True)))


def _join(trails: list[Trail]) -> Trail:
    return Trail(*map(np.concatenate, zip(*trails, strict=True)))
