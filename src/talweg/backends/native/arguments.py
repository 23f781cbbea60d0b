"""Calls a kernel, and lays out its one argument, an array of integers."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg.backends.loop import Loop, Span, aligned, arrays
from talweg.backends.threads import helped

BOARD = 192  # bytes at the start of the scratch memory, which `splitting` describes
CLOSED = 128  # where in those a word of 1 sends the helpers away
_WORTH_HELP = 1e6  # instructions in a call
_FOR_EACH_THREAD = 40_000  # instructions in a step


class Layout(NamedTuple):
    """What the code knows of an array. A stride of None is an argument instead."""

    dtype: np.dtype
    strides: tuple[int | None, ...]


def layouts(tables: Sequence[Any]) -> tuple[tuple[Layout, ...], ...]:
    """Strides that do not change with the number of rows become part of the code."""

    def layout(array: np.ndarray) -> Layout:
        usual = [array.itemsize * math.prod(array.shape[k + 1 :]) for k in range(array.ndim)]
        pairs = zip(array.strides, usual, strict=True)
        return Layout(array.dtype, tuple(s if s in (u, array.itemsize) else None for s, u in pairs))

    return tuple(tuple(map(layout, arrays(table))) for table in tables)


class Kernel(NamedTuple):
    """The `Runner` of a loop's machine code."""

    loop: Loop
    constants: list[np.ndarray]
    scratch: int  # bytes
    shared: float  # the instructions of a step that other threads can help with
    function: Callable[[int], None]

    def __call__(
        self, fixed: Sequence[Any], tables: Sequence[Any], state: Sequence[np.ndarray], span: Span
    ) -> list[np.ndarray]:
        records = self.loop.blank_records(span)
        self.bound(fixed, tables, state, span, records)(span.steps)
        return [record[:-1] for record in records]

    def bound(
        self,
        fixed: Sequence[Any],
        tables: Sequence[Any],
        state: Sequence[np.ndarray],
        span: Span,
        records: Sequence[np.ndarray],
    ) -> Callable[[int], None]:
        """A function that takes some of the span's steps, on what these arrays then hold."""
        loop, order, rates = self.loop, span.order, span.rates
        length = len(order) if order is not None else tables[0].shape[0] if tables else 1
        rates = np.broadcast_to(0.0, span.steps) if rates is None else rates
        tiles = -((span.start - span.stop) // loop.tile)
        low = span.start + span.first % tiles * loop.tile
        scratch = aligned((self.scratch,), np.dtype(np.uint8))
        given = [np.asarray(value) for value in (*fixed, *state)]
        for node, array in zip((*loop.fixed, *loop.state), given, strict=True):
            # The code trusts these, so a mistake here would corrupt memory.
            assert (array.shape, array.dtype) == (node.shape, node.kind.dtype(loop.real)), node
            assert array.flags.c_contiguous, node
        assert max(span.stop, loop.tile) <= length and len(rates) >= span.steps
        numbers = [span.steps, span.start, span.stop, low, length, span.every, rates.strides[0]]
        memory = [rates, scratch, scratch if order is None else order, *given, *records]
        numbers += [array.ctypes.data for array in (*memory, *self.constants)]
        for table in tables:
            for array in arrays(table):
                numbers += [array.ctypes.data, *array.strides]
        arguments = np.array(numbers, np.int64)
        address, board = arguments.ctypes.data, scratch[:BOARD].view(np.int64)
        helpers = min(span.threads - 1, int(self.shared // _FOR_EACH_THREAD))
        board[:] = 0

        def run(steps: int, _alive: object = (memory, tables)) -> None:
            arguments[0] = min(steps, span.steps)
            if helpers and self.shared * steps > _WORTH_HELP:
                self._lead(address, board, helpers)
            else:
                self.function(address)

        return run

    def _lead(self, arguments: int, board: np.ndarray, helpers: int) -> None:
        def stint() -> None:
            own = np.array([-1, board.ctypes.data], np.int64)
            self.function(own.ctypes.data)

        board[CLOSED // 8] = 0
        try:
            with helped(stint, helpers):
                self.function(arguments)
        finally:
            board[CLOSED // 8] = 1
