"""Writes the loops of a nest."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg import graph
from talweg.backends.native.access import COLUMN, Access, Lookup, Task, counters
from talweg.backends.native.ir import REALS, Code, Value
from talweg.backends.native.memory import Buffer, Point, element_type, entry, register, strides
from talweg.backends.native.operations import INSTRUCTIONS, convert
from talweg.backends.native.schedule import (
    C_ORDER,
    COPY,
    Nest,
    copy,
    deposits,
    multiplies_matrices,
)
from talweg.backends.native.tiling import Machine, Tiling, is_scattered, tile
from talweg.backends.native.elementary import sigmoid
from talweg.graph import Kind, Node, elementwise
from talweg.graph.sparse import SparseProduct

Body = Callable[[list[Point], list[Value]], Sequence[Value]]


class Writer:
    """Writes nests one after the other. `arrays` says where each finished node can be read."""

    def __init__(self, code: Code, machine: Machine, real: np.dtype, scratch: Value) -> None:
        self.code, self.machine, self.real = code, machine, real
        self.arrays: dict[Node, Any] = {}
        self.scratch_size = 0
        self._scratch = scratch
        self._filled: set[Node] = set()
        self._spare: dict[int, list[Value]] = {}  # scratch memory that is free again, by its size
        self._taken: dict[Node, int] = {}

    def element(self, kind: Kind) -> str:
        return "i1" if kind is Kind.BOOL else element_type(kind.dtype(self.real))

    def buffer(
        self, node: Node, pointer: Value, innermost: int = -1, fixed: bool = False
    ) -> Buffer:
        dtype = node.kind.dtype(self.real)
        steps = strides(node.shape, dtype.itemsize, innermost)
        return Buffer(pointer, steps, dtype, self.element(node.kind), fixed)

    def _allocate(self, task: Task, axis: int | None) -> None:
        """Scratch memory for a task's node, contiguous along the vector's axis."""
        node = task.node
        size = self._taken[node] = -(-node.size * node.kind.dtype(self.real).itemsize // 64) * 64
        if not self._spare.get(size):
            self._spare[size] = [self._scratch.offset(self.scratch_size)]
            self.scratch_size += size
        along = [k for k, position in enumerate(task.target) if axis in position]
        innermost = along[0] if along and node.detail is not C_ORDER else -1
        self.arrays[node] = self.buffer(node, self._spare[size].pop(), innermost)

    def release(self, node: Node) -> None:
        """No later nest reads `node`."""
        if node in self._taken:
            self._spare.setdefault(self._taken.pop(node), []).append(self.arrays.pop(node).pointer)

    def adds_in_place(self, node: Node) -> None:
        self._filled.add(node)

    def write(self, nest: Nest) -> None:
        first, tiling = nest.tasks[0], tile(nest, self.machine, self.arrays)
        packed = self._pack(first, tiling.axis) if multiplies_matrices(first) else []
        for task in nest.tasks:
            in_memory = task.node.size > 1 or deposits(task.node)
            if task.node in nest.stored and task.node not in self.arrays and in_memory:
                self._allocate(task, tiling.axis)
        if deposits(first.node) and first.node not in self._filled:
            self._fill(first.node)
        self.code.settle()
        kept = [axis for axis in range(len(nest.domain)) if axis not in nest.reduced]
        kept.sort(key=lambda axis: axis == tiling.axis)
        if multiplies_matrices(first) and tiling.axis in kept:
            kept = [tiling.axis, *kept[:-1]]  # the vectors' panel is the one to keep in the cache
        if isinstance(first.node.operation, SparseProduct):
            body = self._sparse_body(first)
        else:
            body = self._reducing_body(nest, tiling) if nest.reduced else self._plain_body(nest)
        self._sweep(kept, nest.domain, tiling, [Point({})], [], body)
        for node in packed:
            self.release(node)

    def _pack(self, task: Task, axis: int | None) -> list[Node]:
        """Copy the operands of a matrix product that are not contiguous along `axis`."""
        packed = []
        for k, operand in enumerate(task.operands):
            if is_scattered(task, operand, axis, self.arrays):
                own = sorted(
                    filter(operand.follows, range(len(task.domain))), key=lambda a: a == axis
                )
                shape = tuple(task.domain[a] for a in own)
                node = copy(graph.leaf(("packed", k), shape), C_ORDER)
                renamed = [
                    {own.index(t) if t in own else t: c for t, c in p.items()}
                    for p in operand.index
                ]
                source = Access(operand.node, renamed)
                self.write(Nest([Task(node, shape, [source], counters(shape))], {node}))
                task.operands[k] = Access(node, [{a: 1} for a in own])
                packed.append(node)
        return packed

    def _fill(self, node: Node) -> None:
        buffer, code = self.arrays[node], self.code
        code.declarations.add("declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)")
        size = node.size * buffer.dtype.itemsize
        code.do(f"call void @llvm.memset.p0.i64({buffer.pointer}, i8 0, i64 {size}, i1 false)")
        self._filled.add(node)

    def _sweep(
        self,
        axes: Sequence[int],
        domain: Sequence[int],
        tiling: Tiling,
        points: list[Point],
        carried: Sequence[Value],
        body: Body,
    ) -> Sequence[Value]:
        """Loops over `axes`. Each iteration hands `body` the block of points that it covers."""
        if not axes:
            return body(points, list(carried))
        axis, length = axes[0], domain[axes[0]]
        lanes = tiling.lanes if axis == tiling.axis else 1
        step = lanes * tiling.blocks.get(axis, 1)

        def block(counter: Value | None, start: int, stop: int, carried: Any) -> Sequence[Value]:
            inner = [
                point.at(axis, counter, at, min(lanes, stop - at) if axis == tiling.axis else 0)
                for point in points
                for at in range(start, stop, lanes)
            ]
            return self._sweep(axes[1:], domain, tiling, inner, carried, body)

        done = length // step * step
        if done > step:
            carried = self.code.loop(0, done, step, lambda i, old: block(i, 0, step, old), carried)
        elif done:
            carried = block(None, 0, done, carried)
        return block(None, done, length, carried) if done < length else carried

    def _operands(
        self, task: Task, point: Point, values: dict[Node, Value]
    ) -> tuple[list[Value], Point]:
        """A task's operands at a point, and that point with the indices among them."""
        operands: list[Value] = []
        for access in (*task.operands, Access(task.node, task.target)):
            for term in [t for position in access.index for t in position if isinstance(t, Lookup)]:
                index = self.code.intrinsic(
                    "umin", self.code.intrinsic("smax", operands[term.operand], 0), term.length - 1
                )
                point = point.at(term, index)
            if len(operands) < len(task.operands):
                known = values.get(access.node)
                operands.append(known or self.arrays[access.node].load(access.index, point))
        return operands, point

    def _apply(self, node: Node, operands: list[Value], values: dict[Node, Value]) -> Value:
        operation = node.operation
        if operation is elementwise.cast:
            return convert(operands[0], self.element(node.kind))
        if operation is graph.contract:
            return INSTRUCTIONS["chain" if node.detail.guarded else "multiply"](*operands)
        if operation is COPY or not isinstance(operation, elementwise.Elementwise):
            return operands[-1]
        source = node.inputs[0]
        if operation is elementwise.sigmoid and source.operation is elementwise.negative:
            if source.inputs[0] in values:
                return sigmoid(values[source.inputs[0]], negated=True)
        if operation.name not in INSTRUCTIONS:
            raise NotImplementedError(operation.name)
        return INSTRUCTIONS[operation.name](*operands, *[node.detail][: node.detail is not None])

    def _compute(self, nest: Nest, point: Point) -> dict[Node, Value]:
        """Every task's value at a point. All is read before anything is written."""
        values: dict[Node, Value] = {}
        places = []
        for task in nest.tasks:
            operands, place = self._operands(task, point, values)
            values[task.node] = self._apply(task.node, operands, values)
            places.append(place)
        for task, place in zip(nest.tasks, places, strict=True):
            if task.node in nest.stored and not task.reduced:
                self._store(task, place, values[task.node])
        return values

    def _store(self, task: Task, point: Point, value: Value) -> None:
        if task.node not in self.arrays:
            self.arrays[task.node] = register(value)
            return
        buffer = self.arrays[task.node]
        if deposits(task.node):
            old = buffer.load(task.target, point, again=True)
            value = old | value if value.element == "i1" else old + value
        buffer.store(task.target, point, value)

    def _plain_body(self, nest: Nest) -> Body:
        def body(points: list[Point], carried: list[Value]) -> list[Value]:
            for point in points:
                self._compute(nest, point)
            return carried

        return body

    def _reducing_body(self, nest: Nest, tiling: Tiling) -> Body:
        """For a block of results: loops over the reduced axes, with the partial results carried."""
        tasks = [task for task in nest.tasks if task.reduced]
        axes = sorted(nest.reduced, key=lambda axis: axis == tiling.axis)
        across = tiling.axis in nest.reduced  # whether the lanes themselves are combined
        ways = tiling.blocks.get(tiling.axis, 1) if across and tiling.axis is not None else 1
        combiners = [self._combiner(task.node) for task in tasks]

        def body(results: list[Point], carried: list[Value]) -> list[Value]:
            def inner(points: list[Point], partial: list[Value]) -> list[Value]:
                each = len(points) // len(results)
                for k, point in enumerate(points):
                    values = self._compute(nest, point)
                    for j, (task, (combine, neutral)) in enumerate(
                        zip(tasks, combiners, strict=True)
                    ):
                        slot = ((k // each) * len(tasks) + j) * ways + k % each
                        value = _pad(
                            values[task.node].spread(point.lanes), partial[slot].lanes, neutral
                        )
                        partial[slot] = combine(partial[slot], value)
                return partial

            initial = [
                neutral.spread(tiling.lanes if across else point.lanes)
                for point in results
                for _, neutral in combiners
                for _ in range(ways)
            ]
            final = iter(self._sweep(axes, nest.domain, tiling, results, initial, inner))
            for point in results:
                for task, (combine, neutral) in zip(tasks, combiners, strict=True):
                    parts = [next(final) for _ in range(ways)]
                    while len(parts) > 1:
                        parts = [*parts[2:], combine(parts[0], parts[1])]
                    self._store(
                        task, point, _fold(parts[0], combine, neutral) if across else parts[0]
                    )
            return carried

        return body

    def _combiner(self, node: Node) -> tuple[Callable[[Value, Value], Value], Value]:
        """How a reduction joins two values, and the value that changes nothing."""
        element = self.element(node.kind)
        if node.operation is not graph.max_:
            return INSTRUCTIONS["add"], self.code.constant(-0.0, element)
        lowest = -math.inf if element in REALS else 0 if element == "i1" else -(2**63)
        return INSTRUCTIONS["maximum"], self.code.constant(lowest, element)

    def _sparse_body(self, task: Task) -> Body:
        """For one row, and a vector of the other axes: a loop over the row's entries."""
        code, rows = self.code, self.arrays[task.node.inputs[0]]
        (dense,), transposed = task.operands, COLUMN in task.target[0]

        def body(points: list[Point], carried: list[Value]) -> list[Value]:
            (point,) = points
            counter, offset = point.terms[0]
            row = rows.row(counter + offset if counter else code.constant(offset, "i64"))

            def visit(position: Value, total: list[Value]) -> list[Value]:
                column = code.intrinsic("umin", entry(rows.columns, position), rows.width - 1)
                place = point.at(COLUMN, column)
                term = entry(rows.values, position) * self.arrays[dense.node].load(
                    dense.index, place
                )
                if transposed:
                    self._store(task, place, term)
                return [so_far + term for so_far in total]

            zero = code.constant(0, self.element(Kind.REAL)).spread(point.lanes)
            bounds = entry(rows.starts, row), entry(rows.starts, row, 1)
            for total in code.loop(*bounds, 1, visit, [] if transposed else [zero]):
                self._store(task, point, total)
            return carried

        return body


def _pad(value: Value, lanes: int, neutral: Value) -> Value:
    """`value` in the first of more `lanes`."""
    if value.lanes == lanes:
        return value
    if value.lanes == 1:
        return value.code.vector([value] + [neutral] * (lanes - 1))
    picks = [min(lane, value.lanes) for lane in range(lanes)]
    return value.shuffle(picks, neutral.spread(value.lanes))


def _fold(value: Value, combine: Callable[[Value, Value], Value], neutral: Value) -> Value:
    """All lanes combined into one, by halves."""
    value = _pad(value, 1 << (value.lanes - 1).bit_length(), neutral)
    while (half := value.lanes // 2) > 0:
        value = combine(value.shuffle(range(half)), value.shuffle(range(half, 2 * half)))
    return value
