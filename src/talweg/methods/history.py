"""The iterates of a run: every one of a short run, and an even selection of a long one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.objective import Parameters

MOST_ENTRIES = 10_000
MOST_NUMBERS = 4_000_000  # in the parameters of all entries together

Entry = tuple[int, float, np.ndarray, float, float]  # one row of a History


@dataclass(frozen=True, eq=False)
class History:
    """Arrays with one entry for each recorded iterate. Entry 0 is the start, the last the end.

    In a result `params` has the form of the start, with the entries along a new first axis; until
    then they are flat. `learning_rate` led to each iterate, and its entry 0 repeats the next one.
    `validation_cost` is None, except in the result of a run with held-out rows.
    """

    iteration: np.ndarray
    cost: np.ndarray
    params: Any
    learning_rate: np.ndarray
    gradient_norm: np.ndarray
    validation_cost: np.ndarray | None = None

    @classmethod
    def of(cls, *entries: Entry) -> History:
        return cls(*map(np.array, zip(*entries, strict=True)))

    def select(self, rows: np.ndarray | slice) -> History:
        return History(*(column[rows] for column in self.columns()))

    def columns(self) -> list[np.ndarray]:
        return [column for column in vars(self).values() if column is not None]

    def shaped(self, parameters: Parameters, validation: np.ndarray | None = None) -> History:
        """As a result shows it. `validation` has a cost for every iteration."""
        rates, params = self.learning_rate, parameters.unflatten(self.params)
        if len(rates) > 1:
            rates[0] = rates[1]
        held_out = None if validation is None else validation[self.iteration]
        return History(self.iteration, self.cost, params, rates, self.gradient_norm, held_out)

    def __len__(self) -> int:
        return len(self.iteration)


def stride(iterations: int, size: int) -> int:
    """The power of two at whose multiples the history of a run of this length keeps iterates."""
    return 1 << (max(iterations - 1, 0) // _capacity(size)).bit_length()


def _capacity(size: int) -> int:
    """How many iterates of `size` parameters are kept, besides the start and the end."""
    return max(2, min(MOST_ENTRIES, MOST_NUMBERS // size))


class Recorder:
    """Collects iterates of `size` parameters after `blocks`, and thins them as the run grows."""

    def __init__(self, size: int, *blocks: History) -> None:
        self._size, self._blocks = size, list(blocks)
        self._entries: list[Entry] = []  # these come after the blocks
        self._stride, self._full_at = 1, _capacity(size)

    def add(self, entry: Entry, before: History | None = None) -> None:
        """Take note of an iterate, and of those `before` it."""
        iteration = entry[0]
        if before is not None:
            self._gather()
            self._blocks.append(before)
        if iteration > self._full_at:
            self._stride = stride(iteration, self._size)
            self._full_at = self._stride * _capacity(self._size)
            history = self.history()
            self._blocks = [history.select(history.iteration % self._stride == 0)]
        if iteration % self._stride == 0:
            self._entries.append(entry)

    def amend(self, entry: Entry) -> None:
        """Give the figures of the latest iterate, if that is still at hand."""
        if self._entries and self._entries[-1][0] == entry[0]:
            self._entries[-1] = entry

    def history(self, last: Entry | None = None) -> History:
        """All that is recorded, ending in `last` if that is given."""
        self._gather()
        if len(self._blocks) > 1:
            self._blocks = [_join(*self._blocks)]
        (history,) = self._blocks
        if last is None:
            return history
        if history.iteration[-1] >= last[0] and not np.isnan(history.cost[-1]):
            return history
        return _join(history.select(history.iteration < last[0]), History.of(last))

    def _gather(self) -> None:
        if self._entries:
            self._blocks.append(History.of(*self._entries))
            self._entries = []


def _join(*parts: History) -> History:
    return History(*map(np.concatenate, zip(*(part.columns() for part in parts), strict=True)))
