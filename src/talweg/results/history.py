"""The iterates of a run: every one of a short run, and an even selection of a long one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.methods.method import Trail, capacity, stride
from talweg.objective import Parameters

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

    @classmethod
    def of(cls, trail: Trail, parameters: Parameters) -> History:
        rates = trail.learning_rate
        if len(rates) > 1:
            rates[0] = rates[1]
        params = parameters.unflatten(trail.params)
        return cls(trail.iteration, trail.cost, params, rates, trail.gradient_norm)

    def __len__(self) -> int:
        return len(self.iteration)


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
