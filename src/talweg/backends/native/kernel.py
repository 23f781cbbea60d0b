"""Writes the function that runs a `Loop`, and lays out its one argument, an array of integers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.backends.loop import RATE, ROW_COUNT, Loop, Span, aligned, live
from talweg.backends.native.ir import Code, Value
from talweg.backends.native.memory import (
    Buffer,
    Computed,
    Point,
    SparseRows,
    entry,
    positions,
    register,
    strides,
)
from talweg.backends.native.nests import Writer
from talweg.backends.native.operations import convert
from talweg.backends.native.schedule import deposits, schedule
from talweg.backends.native.tiling import Machine
from talweg.graph import Kind, Node

_LINE = 64  # bytes of a cache line
_AHEAD = 8  # shuffled rows are fetched at least this many rows before their turn
_MOST_FETCHED = 4096  # bytes of a row; after that the processor sees for itself where it goes


class Layout(NamedTuple):
    """What the code knows of an array. A stride of None is an argument instead."""

    dtype: np.dtype
    strides: tuple[int | None, ...]


def _arrays(table: Any) -> list[np.ndarray]:
    return [table] if isinstance(table, np.ndarray) else [table.indptr, table.indices, table.data]


def layouts(tables: Sequence[Any]) -> tuple[tuple[Layout, ...], ...]:
    """Strides that do not change with the number of rows become part of the code."""

    def layout(array: np.ndarray) -> Layout:
        usual = strides(array.shape, array.itemsize)
        pairs = zip(array.strides, usual, strict=True)
        return Layout(array.dtype, tuple(s if s in (u, array.itemsize) else None for s, u in pairs))

    return tuple(tuple(map(layout, _arrays(table))) for table in tables)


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
        arrays = [rates, scratch, scratch if order is None else order, *given, *records]
        numbers += [array.ctypes.data for array in (*arrays, *self.constants)]
        for table in tables:
            for array in _arrays(table):
                numbers += [array.ctypes.data, *array.strides]
        arguments = np.array(numbers, np.int64)
        assert self.function
        self.function(arguments.ctypes.data)
        return [record[:-1] for record in records]


def write(
    loop: Loop, tables: Sequence[Sequence[Layout]], ordered: bool, machine: Machine
) -> Kernel:
    """Raises NotImplementedError for a loop that only the interpreter can run."""
    return _Function(loop, tables, ordered, machine).kernel


class _Function:
    """Reads the arguments in the order in which `Kernel` lays them out."""

    def __init__(
        self, loop: Loop, tables: Sequence[Sequence[Layout]], ordered: bool, machine: Machine
    ) -> None:
        self.loop, self.ordered = loop, ordered
        code = self.code = Code()
        self.plan = schedule(
            dict(zip(loop.state, loop.updates, strict=True)), loop.records, loop.rows
        )
        self.slots: Iterator[int] = iter(range(0, 1 << 62, 8))
        steps, self.start, self.stop, low, self.length, self.every, self.rate_stride = (
            self._argument("i64") for _ in range(7)
        )
        self.rates, scratch, self.order = (self._argument("ptr") for _ in range(3))
        writer = self.writer = Writer(code, machine, loop.real, scratch)
        for node in loop.fixed:
            writer.arrays[node] = writer.buffer(node, self._argument("ptr"), fixed=True)
        self.state = {node: writer.buffer(node, self._argument("ptr")) for node in loop.state}
        self.records = [self._argument("ptr") for _ in loop.records]
        constants = self._constants()
        self.tables = [
            [self._table(layout, node) for layout in own]
            for own, node in zip(tables, loop.rows, strict=True)
        ]
        # State of one number is carried in a register.
        self.numbers = [node for node in loop.state if node.size == 1]
        places = [(self.state.pop(node), [{}] * node.ndim) for node in self.numbers]
        writer.arrays.update(self.state)
        zero = code.constant(0, "i64")
        initial = [low, zero, zero] + [buffer.load(index, Point({})) for buffer, index in places]
        final = code.loop(0, steps, 1, self._step, initial)
        for (buffer, index), value in zip(places, final[3:], strict=True):
            buffer.store(index, Point({}), value)
        declarations = "\n".join(sorted(code.declarations))
        self.kernel = Kernel(loop, code.text(), declarations, constants, writer.scratch_size)

    def _argument(self, element: str) -> Value:
        pointer = Value(self.code, "%arguments", "ptr").offset(next(self.slots))
        return self.code.load(pointer, element, fixed=True)

    def _constants(self) -> list[np.ndarray]:
        writer, arrays = self.writer, []
        read = [x.node for nest in self.plan.nests for task in nest.tasks for x in task.operands]
        for node in dict.fromkeys(node for node in read if node.operation is graph.constant):
            if node.size == 1:
                number = self.code.constant(node.detail.item(), writer.element(node.kind))
                writer.arrays[node] = register(number)
            else:
                arrays.append(node.operation.function(node, self.loop.real)())
                writer.arrays[node] = writer.buffer(node, self._argument("ptr"), fixed=True)
        return arrays

    def _table(self, layout: Layout, node: Node) -> Buffer:
        """The whole table, with its rows along the last axis."""
        pointer, given = self._argument("ptr"), [self._argument("i64") for _ in layout.strides]
        steps = [
            x if known is None else known for x, known in zip(given, layout.strides, strict=True)
        ]
        return Buffer(
            pointer, [*steps[1:], steps[0]], layout.dtype, self.writer.element(node.kind), True
        )

    def _row(self, position: Value) -> Value:
        if not self.ordered:
            return position
        return self.code.load(self.order.offset(position * 8), "i64", fixed=True)

    def _step(self, step: Value, carried: list[Value]) -> list[Value]:
        code, loop, writer = self.code, self.loop, self.writer
        low, slot, wait, *numbers = carried
        arrays, real = writer.arrays, writer.element(Kind.REAL)
        arrays.update(zip(self.numbers, map(register, numbers), strict=True))
        rate = code.load(self.rates.offset(step * self.rate_stride), "double", fixed=True)
        arrays[RATE] = register(convert(rate, real))
        self._open_tile(low)
        for node, target in self.plan.targets.items():
            if isinstance(target, int):
                size = node.size * loop.real.itemsize
                arrays[node] = writer.buffer(node, self.records[target].offset(slot * size))
            elif target in self.state:
                arrays[node] = self.state[target]
                if deposits(node):
                    writer.adds_in_place(node)
        last = {
            x.node: nest for nest in self.plan.nests for task in nest.tasks for x in task.operands
        }
        for nest in self.plan.nests:
            writer.write(nest)
            for node in [x.node for task in nest.tasks for x in task.operands]:
                if last.get(node) is nest:
                    writer.release(node)
        new = {target: node for node, target in self.plan.targets.items()}
        numbers = [arrays[new.get(node, node)].load([], Point({})) for node in self.numbers]
        # After a recorded step, the next slot is overwritten until its own step has come.
        recorded, following = wait.equals(0), low + loop.tile
        return [
            code.select(following < self.stop, following, self.start),
            slot + recorded.convert("zext", "i64"),
            code.select(recorded, self.every, wait) - 1,
            *numbers,
        ]

    def _open_tile(self, low: Value) -> None:
        """Say where this step's rows are. The last tile reaches back rather than past the end."""
        code, loop, arrays = self.code, self.loop, self.writer.arrays
        high = code.intrinsic("smin", low + loop.tile, self.stop)
        base = code.intrinsic("smin", low, self.length - loop.tile)

        def is_live(index: Any, point: Point) -> Value:
            position = positions(code, index[0], point)
            return (position >= low - base) & (position < high - base)

        arrays[live(loop.tile)] = Computed(is_live)
        arrays[ROW_COUNT] = register(convert(high - low, self.writer.element(Kind.REAL)))
        for node, (table, *sparse) in zip(loop.rows, self.tables, strict=True):
            if sparse:
                table.element = sparse[0].element = "i64"
                arrays[node] = SparseRows(
                    table, *sparse, lambda at: self._row(base + at), node.shape[0]
                )
            elif self.ordered:
                arrays[node] = Buffer(**{**vars(table), "row": lambda at: self._row(base + at)})
            else:
                pointer = table.pointer.offset(base * table.strides[-1])
                arrays[node] = Buffer(**{**vars(table), "pointer": pointer})
        if self.ordered:
            code.loop(0, loop.tile, 1, lambda k, _: self._fetch(low + k + max(loop.tile, _AHEAD)))

    def _fetch(self, position: Value) -> list[Value]:
        """Start loading the row at a later position in the order."""
        code = self.code
        row = self._row(code.intrinsic("smin", position, self.length - 1))
        for node, (table, *sparse) in zip(self.loop.rows, self.tables, strict=True):
            if sparse:
                later = self._row(code.intrinsic("smin", position + _AHEAD, self.length - 1))
                code.prefetch(table.pointer.offset(later * table.strides[0]))
                start, stop = entry(table, row), entry(table, row, 1)
                for array in sparse:
                    stride = array.strides[0]
                    self._fetch_bytes(array.pointer.offset(start * stride), (stop - start) * stride)
            else:
                packed = strides(node.shape[:-1], table.dtype.itemsize) == table.strides[:-1]
                size = (node.size // self.loop.tile if packed else 1) * table.dtype.itemsize
                self._fetch_bytes(table.pointer.offset(row * table.strides[-1]), size)
        return []

    def _fetch_bytes(self, pointer: Value, size: Value | int) -> None:
        code = self.code

        def fetch(at: Value, _: Any) -> list[Value]:
            code.prefetch(pointer.offset(at))
            return []

        if isinstance(size, Value):
            code.loop(0, code.intrinsic("smin", size, _MOST_FETCHED) + (_LINE - 1), _LINE, fetch)
            return
        size = min(size, _MOST_FETCHED)
        for at in {*range(0, size, _LINE), size - 1 if size > 8 else 0}:
            code.prefetch(pointer.offset(at))
