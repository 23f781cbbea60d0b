"""Writes the function that runs a `Loop`."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.backends.loop import RATE, Loop
from talweg.backends.native.arguments import Layout
from talweg.backends.native.ir import Code, Value
from talweg.backends.native.memory import Buffer, Point, register
from talweg.backends.native.operations import convert
from talweg.backends.native.rows import Rows
from talweg.backends.native.schedule import schedule
from talweg.backends.native.splitting import Splitter
from talweg.backends.native.steps import write_step
from talweg.backends.native.storage import Storage
from talweg.backends.native.tiling import Machine
from talweg.graph import Kind, Node


class Source(NamedTuple):
    """The IR of a loop, and the memory that it needs."""

    text: str
    declarations: str
    constants: list[np.ndarray]
    scratch: int  # bytes
    shared: float  # the instructions of a step that other threads can help with


class Writer:
    """Writes `source`, reading the arguments in the order in which `Kernel` lays them out.

    Raises NotImplementedError for a loop that only the interpreter can run.
    """

    def __init__(
        self, loop: Loop, layouts: Sequence[Sequence[Layout]], ordered: bool, machine: Machine
    ) -> None:
        self.loop, self.machine, self.slots = loop, machine, itertools.count(0, 8)
        self.plan = schedule(loop.state, loop.updates + loop.records, loop.rows)
        code = self.code = Code()
        steps, self.start, self.stop, low, length, self.every, self.rate_stride = (
            self._argument("i64") for _ in range(7)
        )
        self.rates, scratch, order = (self._argument("ptr") for _ in range(3))
        splitter = Splitter(code, machine, scratch if loop.splits else None)
        storage = self.storage = Storage(loop.real, scratch, splitter)
        storage.update({x: storage.buffer(x, self._argument("ptr"), True) for x in loop.fixed})
        storage.update({x: storage.buffer(x, self._argument("ptr")) for x in loop.state})
        self.records = [self._argument("ptr") for _ in loop.records]
        constants = self._constants()
        tables = [self._table(node, own) for node, own in zip(loop.rows, layouts, strict=True)]
        self.rows = Rows(loop, tables, order if ordered else None, self.stop, length)
        # State of one number is carried in a register.
        self.numbers = [node for node in loop.state if node.size == 1]
        places: list[tuple[Buffer, Any]] = [
            (storage[node], [{}] * node.ndim) for node in self.numbers
        ]
        zero = code.constant(0, "i64")
        initial = [low, zero, zero] + [buffer.load(index, Point({})) for buffer, index in places]
        final = code.loop(0, steps, 1, self._step, initial)
        for (buffer, index), value in zip(places, final[3:], strict=True):
            buffer.store(index, Point({}), value)
        declarations = "\n".join(sorted(code.declarations))
        self.source = Source(
            splitter.prologue() + code.text(),
            declarations,
            constants,
            storage.scratch_size,
            splitter.shared,
        )

    def _argument(self, element: str) -> Value:
        pointer = Value(self.code, "%arguments", "ptr").offset(next(self.slots))
        return self.code.load(pointer, element, fixed=True)

    def _constants(self) -> list[np.ndarray]:
        """Numbers become literals. Arrays become arguments, and are returned."""
        storage, values = self.storage, []
        for node in dict.fromkeys(self.plan.reads()):
            if node.operation is graph.constant and node.size == 1:
                number = self.code.constant(node.detail.item(), storage.element(node.kind))
                storage[node] = register(number)
            elif node.operation is graph.constant:
                values.append(node.operation.function(node, self.loop.real)())
                storage[node] = storage.buffer(node, self._argument("ptr"), fixed=True)
        return values

    def _table(self, node: Node, layouts: Sequence[Layout]) -> list[Buffer]:
        """A table's values, after its row starts and columns if it is sparse."""
        buffers = []
        for position, (dtype, known) in enumerate(layouts, 1):
            pointer, given = self._argument("ptr"), [self._argument("i64") for _ in known]
            first, *rest = (x if k is None else k for x, k in zip(given, known, strict=True))
            element = self.storage.element(node.kind) if position == len(layouts) else "i64"
            buffers.append(Buffer(pointer, [*rest, first], dtype, element, fixed=True))
        return buffers

    def _step(self, step: Value, carried: list[Value]) -> list[Value]:
        code, loop, storage = self.code, self.loop, self.storage
        low, slot, wait, *numbers = carried
        storage.update(zip(self.numbers, map(register, numbers), strict=True))
        rate = code.load(self.rates.offset(step * self.rate_stride), "double", fixed=True)
        storage[RATE] = register(convert(rate, storage.element(Kind.REAL)))
        self.rows.open(low, storage)
        for node, target in self.plan.targets.items():
            if isinstance(target, int):
                size = node.size * loop.real.itemsize
                storage[node] = storage.buffer(node, self.records[target].offset(slot * size))
        numbers = write_step(self.plan, self.machine, storage, self.numbers)
        self.rows.close(low, storage)
        # After a recorded step, the next slot is overwritten until its own step has come.
        recorded, following = wait.equals(0), low + loop.tile
        return [
            code.select(following < self.stop, following, self.start),
            slot + recorded.convert("zext", "i64"),
            code.select(recorded, self.every, wait) - 1,
            *numbers,
        ]
