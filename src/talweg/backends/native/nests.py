"""Writes the loops of a nest."""

import math
from collections.abc import Callable

from talweg import graph
from talweg.backends.native.access import COLUMN, Access, Task
from talweg.backends.native.elementary import sigmoid
from talweg.backends.native.ir import REALS, Value
from talweg.backends.native.memory import Point, entry, register
from talweg.backends.native.operations import INSTRUCTIONS, convert
from talweg.backends.native.packing import pack
from talweg.backends.native.schedule import (
    C_ORDER,
    COPY,
    Nest,
    adds_into_zeros,
    deposits,
    multiplies_matrices,
)
from talweg.backends.native.storage import Storage
from talweg.backends.native.tiling import Machine, Tiling, sweep, tile
from talweg.graph import Kind, Node, elementwise
from talweg.graph.sparse import SparseProduct

Combine = Callable[[Value, Value], Value]


def write_nest(nest: Nest, machine: Machine, storage: Storage) -> None:
    """Afterwards `storage` has the nest's stored nodes. Those that it had are written in place."""
    first, tiling = nest.tasks[0], tile(nest, machine, storage)
    copies = pack(nest, tiling, storage)
    for task in nest.tasks:
        node = task.node
        if node in nest.stored and node not in storage and (node.size > 1 or deposits(node)):
            along = [k for k, position in enumerate(task.target) if tiling.axis in position]
            is_free = node.detail is not C_ORDER  # to lie as suits the vectors and the cache
            storage.allocate(
                node, along[0] if along and is_free else -1, is_free, zeroed=adds_into_zeros(node)
            )
    storage.code.settle()
    kept = [axis for axis in range(len(nest.domain)) if axis not in nest.reduced]
    # In a matrix product the vectors' panel is the one to keep in the cache, so it changes last.
    kept.sort(key=lambda axis: (axis == tiling.axis) != multiplies_matrices(first))
    body = _Body(nest, tiling, storage)
    sparse = isinstance(first.node.operation, SparseProduct)
    write = body.sparse if sparse else body.reducing if nest.reduced else body.plain
    storage.splitter.write(
        nest,
        tiling,
        storage,
        lambda x: sweep(storage.code, kept, nest.domain, x, [Point({})], [], write),
    )
    for node in copies:
        storage.release(node)


class _Body:
    """What a nest does for a block of its results."""

    def __init__(self, nest: Nest, tiling: Tiling, storage: Storage) -> None:
        self.nest, self.tiling, self.storage, self.code = nest, tiling, storage, storage.code

    def plain(self, points: list[Point], carried: list[Value]) -> list[Value]:
        for point in points:
            self._compute(point)
        return carried

    def reducing(self, results: list[Point], carried: list[Value]) -> list[Value]:
        """Loops over the reduced axes, which carry the partial results in registers."""
        nest, (vector, lanes, blocks, *_) = self.nest, self.tiling
        across = vector in nest.reduced  # whether the lanes themselves are combined in the end
        ways = blocks.get(vector, 1) if across else 1  # partial results for each result
        tasks = [(task, *self._combiner(task.node)) for task in nest.tasks if task.reduced]
        # The block's long side changes last, so only the short side's operands wait in registers.
        sides = sorted(set(blocks) - set(nest.reduced), key=blocks.__getitem__, reverse=True)
        results = sorted(results, key=lambda point: [point.terms[axis][1] for axis in sides])

        def inner(points: list[Point], partial: list[Value]) -> list[Value]:
            for k, point in enumerate(points):
                values = self._compute(point)
                result, way = divmod(k, len(points) // len(results))
                for j, (task, combine, neutral) in enumerate(tasks):
                    slot = (result * len(tasks) + j) * ways + way
                    value = values[task.node].spread(point.lanes)
                    partial[slot] = combine(
                        partial[slot], _pad(value, partial[slot].lanes, neutral)
                    )
            return partial

        initial = [
            neutral.spread(lanes if across else point.lanes)
            for point in results
            for _, _, neutral in tasks
            for _ in range(ways)
        ]
        axes = sorted(nest.reduced, key=lambda axis: axis == vector)
        final = iter(sweep(self.code, axes, nest.domain, self.tiling, results, initial, inner))
        for point in results:
            for task, combine, neutral in tasks:
                parts = [next(final) for _ in range(ways)]
                while len(parts) > 1:
                    parts = [*parts[2:], combine(parts[0], parts[1])]
                self._store(task, point, _fold(parts[0], combine, neutral) if across else parts[0])
        return carried

    def sparse(self, points: list[Point], carried: list[Value]) -> list[Value]:
        """For one row, and a vector of the other axes: a loop over the row's entries."""
        (task,), (point,), code = self.nest.tasks, points, self.code
        (dense,), transposed = task.operands, COLUMN in task.target[0]
        rows, (counter, offset) = self.storage[task.node.inputs[0]], point.terms[0]
        row = rows.row(counter + offset if counter else code.constant(offset, "i64"))

        def visit(position: Value, total: list[Value]) -> list[Value]:
            column = code.intrinsic("umin", entry(rows.columns, position), rows.width - 1)
            place = point.at(COLUMN, column)
            term = entry(rows.values, position) * self.storage[dense.node].load(dense.index, place)
            if transposed:
                self._store(task, place, term)
            return [so_far + term for so_far in total]

        zero = code.constant(0, self.storage.element(Kind.REAL)).spread(point.lanes)
        bounds = entry(rows.starts, row), entry(rows.starts, row, 1)
        for total in code.loop(*bounds, 1, visit, [] if transposed else [zero]):
            self._store(task, point, total)
        return carried

    def _compute(self, point: Point) -> dict[Node, Value]:
        """Every task's value at a point. All is read before anything is written."""
        values: dict[Node, Value] = {}
        places = []
        for task in self.nest.tasks:
            operands: list[Value] = []
            for access in task.operands:
                place = self._look_up(access, operands, point)
                known = values.get(access.node)
                operands.append(known or self.storage[access.node].load(access.index, place))
            values[task.node] = self._apply(task.node, operands, values)
            places.append(self._look_up(Access(task.node, task.target), operands, point))
        for task, place in zip(self.nest.tasks, places, strict=True):
            if task.node in self.nest.stored and not task.reduced:
                self._store(task, place, values[task.node])
        return values

    def _look_up(self, access: Access, operands: list[Value], point: Point) -> Point:
        """`point` with the indices that `access` takes from a task's operands, kept in range."""
        for lookup in access.lookups:
            index = self.code.intrinsic("smax", operands[lookup.operand], 0)
            point = point.at(lookup, self.code.intrinsic("umin", index, lookup.length - 1))
        return point

    def _apply(self, node: Node, operands: list[Value], values: dict[Node, Value]) -> Value:
        operation, source = node.operation, node.inputs[0]
        if operation is elementwise.cast:
            return convert(operands[0], self.storage.element(node.kind))
        if node in self.nest.rounded:
            return self.code.binary("fmul", operands[0], operands[-1])
        if operation is graph.contract:
            return INSTRUCTIONS["chain" if node.detail.guarded else "multiply"](*operands)
        if operation is COPY or not isinstance(operation, elementwise.Elementwise):
            return operands[-1]
        negated = source.operation is elementwise.negative and source.inputs[0] in values
        if operation is elementwise.sigmoid and negated:
            return sigmoid(values[source.inputs[0]], negated=True)
        if operation.name not in INSTRUCTIONS:
            raise NotImplementedError(operation.name)
        details = [] if node.detail is None else [node.detail]
        return INSTRUCTIONS[operation.name](*operands, *details)

    def _store(self, task: Task, point: Point, value: Value) -> None:
        if task.node not in self.storage:
            self.storage[task.node] = register(value)
            return
        buffer = self.storage[task.node]
        if adds_into_zeros(task.node):
            old = buffer.load(task.target, point, again=True)
            value = old | value if value.element == "i1" else old + value
        buffer.store(task.target, point, value)

    def _combiner(self, node: Node) -> tuple[Combine, Value]:
        """How a reduction joins two values, and the value that changes nothing."""
        element = self.storage.element(node.kind)
        if node.operation is not graph.max_:
            return INSTRUCTIONS["add"], self.code.constant(0, element)
        lowest = -math.inf if element in REALS else 0 if element == "i1" else -(2**63)
        return INSTRUCTIONS["maximum"], self.code.constant(lowest, element)


def _pad(value: Value, lanes: int, neutral: Value) -> Value:
    """`value` in the first of more `lanes`."""
    if value.lanes == lanes:
        return value
    if value.lanes == 1:
        return value.code.vector([value] + [neutral] * (lanes - 1))
    picks = [min(lane, value.lanes) for lane in range(lanes)]
    return value.shuffle(picks, neutral.spread(value.lanes))


def _fold(value: Value, combine: Combine, neutral: Value) -> Value:
    """All lanes combined into one, by halves."""
    value = _pad(value, 1 << (value.lanes - 1).bit_length(), neutral)
    while (half := value.lanes // 2) > 0:
        value = combine(value.shuffle(range(half)), value.shuffle(range(half, 2 * half)))
    return value
