"""Keeps track of where each node can be read, and hands out the kernel's scratch memory."""

from typing import Any

import numpy as np

from talweg.backends.native.arguments import BOARD
from talweg.backends.native.ir import Value
from talweg.backends.native.memory import LINE, Buffer, element_type, strides
from talweg.backends.native.splitting import Splitter
from talweg.graph import Kind, Node, constant


class Storage(dict[Node, Any]):
    """A `Buffer`, `Computed` or `SparseRows` for every node that has been written so far."""

    def __init__(self, real: np.dtype, scratch: Value, splitter: Splitter) -> None:
        self.real, self.code = real, scratch.code
        self.splitter = splitter
        self.scratch_size = BOARD  # bytes
        self._scratch, self._outermost = scratch, self
        self._taken: dict[Node, int] = {}
        self._spare: dict[int, list[Value]] = {}  # memory that is free again, by its size

    def nested(self) -> "Storage":
        """For the body of a loop, which has nodes of its own, but shares constants and memory."""
        inner = Storage(self.real, self._scratch, self.splitter)
        inner._outermost, inner._spare = self._outermost, self._spare
        inner.update({x: array for x, array in self.items() if x.operation is constant})
        return inner

    def element(self, kind: Kind) -> str:
        return "i1" if kind is Kind.BOOL else element_type(kind.dtype(self.real))

    def buffer(self, node: Node, pointer: Value, fixed: bool = False) -> Buffer:
        dtype = node.kind.dtype(self.real)
        return Buffer(
            pointer, strides(node.shape, dtype.itemsize), dtype, self.element(node.kind), fixed
        )

    def allocate(
        self, node: Node, innermost: int = -1, padded: bool = True, zeroed: bool = False
    ) -> Buffer:
        """Scratch memory for `node`, contiguous along the axis `innermost`."""
        dtype = node.kind.dtype(self.real)
        steps = strides(node.shape, dtype.itemsize, innermost, padded)
        end = dtype.itemsize + sum(
            (n - 1) * step for n, step in zip(node.shape, steps, strict=True)
        )
        size = self._taken[node] = -(-end // LINE) * LINE
        if not self._spare.get(size):
            self._spare[size] = [self._scratch.offset(self._outermost.scratch_size)]
            self._outermost.scratch_size += size
        buffer = self[node] = Buffer(self._spare[size].pop(), steps, dtype, self.element(node.kind))
        if zeroed:
            self.code.zero(buffer.pointer, size)
        return buffer

    def release(self, node: Node) -> None:
        """No later nest reads `node`."""
        if node in self._taken:
            self._spare.setdefault(self._taken.pop(node), []).append(self.pop(node).pointer)
