"""Writes the function that runs a `Loop`, and lays out its one argument, an array of integers."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg import graph
from talweg.backends.loop import RATE, Loop, Span, aligned
from talweg.backends.native.ir import Code, Value
from talweg.backends.native.memory import Buffer, Point, register
from talweg.backends.native.nests import write_nest
from talweg.backends.native.operations import convert
from talweg.backends.native.rows import Layout, Rows, arrays
from talweg.backends.native.schedule import schedule
from talweg.backends.native.storage import Storage
from talweg.backends.native.tiling import Machine
from talweg.graph import Kind, Node


@dataclass
class Kernel:
    """The IR of a loop. Once `function` is its machine code, this is a `Runner`."""

    loop: Loop
    text: str
    declarations: str
    constants: list[np.ndarray]
    scratch: int  # bytes
    function: Callable[[int], None] | None = None

    def __call__(
        self, fixed: Sequence[Any], tables: Sequence[Any], state: Sequence[np.ndarray], span: Span
    ) -> list[np.ndarray]:
        loop, order, rates = self.loop, span.order, span.rates
        records = loop.blank_records(span)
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
        assert self.function
        self.function(arguments.ctypes.data)
        return [record[:-1] for record in records]


class Writer:
    """Writes `kernel`, reading the arguments in the order in which `Kernel` lays them out.

    Raises NotImplementedError for a loop that only the interpreter can run.
    """

    def __init__(
        self, loop: Loop, layouts: Sequence[Sequence[Layout]], ordered: bool, machine: Machine
    ) -> None:
        self.loop, self.machine, self.slots = loop, machine, itertools.count(0, 8)
        self.plan = schedule(loop)
        code = self.code = Code()
        steps, self.start, self.stop, low, length, self.every, self.rate_stride = (
            self._argument("i64") for _ in range(7)
        )
        self.rates, scratch, order = (self._argument("ptr") for _ in range(3))
        storage = self.storage = Storage(loop.real, scratch)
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
        self.kernel = Kernel(loop, code.text(), declarations, constants, storage.scratch_size)

    def _argument(self, element: str) -> Value:
        pointer = Value(self.code, "%arguments", "ptr").offset(next(self.slots))
        return self.code.load(pointer, element, fixed=True)

    def _constants(self) -> list[np.ndarray]:
        """Numbers become literals. Arrays become arguments, and are returned."""
        storage, values = self.storage, []
        for node in dict.fromkeys(node for nest in self.plan.nests for node in nest.reads):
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
        (low, slot, wait, *numbers), (nests, targets) = carried, self.plan
        storage.update(zip(self.numbers, map(register, numbers), strict=True))
        rate = code.load(self.rates.offset(step * self.rate_stride), "double", fixed=True)
        storage[RATE] = register(convert(rate, storage.element(Kind.REAL)))
        self.rows.open(low, storage)
        for node, target in targets.items():
            if isinstance(target, int):
                size = node.size * loop.real.itemsize
                storage[node] = storage.buffer(node, self.records[target].offset(slot * size))
            elif target.size > 1:
                storage[node] = storage[target]
        last_reader = {node: nest for nest in nests for node in nest.reads}
        for nest in nests:
            spent = [node for node in nest.reads if last_reader[node] is nest]
            write_nest(nest, self.machine, storage)
            for node in spent:
                storage.release(node)
        self.rows.close(low, storage)
        new = {target: node for node, target in targets.items()}
        numbers = [storage[new.get(node, node)].load([], Point({})) for node in self.numbers]
        # After a recorded step, the next slot is overwritten until its own step has come.
        recorded, following = wait.equals(0), low + loop.tile
        return [
            code.select(following < self.stop, following, self.start),
            slot + recorded.convert("zext", "i64"),
            code.select(recorded, self.every, wait) - 1,
            *numbers,
        ]
