"""Copies an operand that lies the wrong way for a nest's vectors, so that it can be read whole."""

from typing import Any

from talweg import graph
from talweg.backends.native.access import Access, Task
from talweg.backends.native.ir import Value
from talweg.backends.native.memory import Buffer, Point
from talweg.backends.native.schedule import Nest, multiplies_matrices
from talweg.backends.native.storage import Storage
from talweg.backends.native.tiling import Tiling, is_scattered, sweep
from talweg.graph import Node, Shape

_SIDES = (8, 4)  # of the squares that are transposed in registers


def pack(nest: Nest, tiling: Tiling, storage: Storage) -> list[Node]:
    """Point the nest's tasks at copies where that pays, and return the copies' nodes."""
    copies: dict[str, Access] = {}
    for task in nest.tasks:
        for k, operand in enumerate(task.operands):
            if operand.lookups or not is_scattered(task, operand, tiling.axis, storage):
                continue
            key = f"{id(operand.node)} {operand.index}"
            if copy := copies.get(key) or _copy(task, operand, tiling, storage, len(copies)):
                task.operands[k] = copies[key] = copy
    return [copy.node for copy in copies.values()]


def _copy(
    task: Task, operand: Access, tiling: Tiling, storage: Storage, name: int
) -> Access | None:
    source, domain, along = storage[operand.node], task.domain, tiling.axis
    assert along is not None
    others = [axis for axis in range(len(domain)) if operand.follows(axis) and axis != along]
    squares = [
        (across, side)
        for side in _SIDES
        for across in others
        if source.step(operand.index, across) == source.dtype.itemsize
        and side <= min(domain[across], domain[along])
    ]
    if not squares and not multiplies_matrices(task):
        return None
    axes = [*others, along]
    node = graph.leaf(("packed", name), tuple(domain[axis] for axis in axes), operand.node.kind)
    copy, target = Access(node, [{axis: 1} for axis in axes]), storage.allocate(node)
    storage.code.settle()

    def body(points: list[Point], carried: list[Value]) -> list[Value]:
        for point in points:
            if squares:
                _transpose(source, operand, target, copy, point, domain, along, *squares[0])
            else:
                target.store(copy.index, point, source.load(operand.index, point))
        return carried

    outer = [axis for axis in others if axis != squares[0][0]] if squares else axes
    sweep(storage.code, outer, domain, Tiling(None, 1, {}), [Point({})], [], body)
    return copy


def _transpose(
    source: Buffer,
    read: Access,
    target: Buffer,
    written: Access,
    point: Point,
    domain: Shape,
    along: int,
    across: int,
    side: int,
) -> None:
    """Square by square. The last squares overlap their neighbours rather than the edge."""
    code = source.pointer.code

    def square(i: Value, j: Value) -> list[Value]:
        i, j = (code.intrinsic("smin", x, domain[k] - side) for x, k in ((i, across), (j, along)))
        lines = [
            source.load(read.index, point.at(along, j, k).at(across, i, 0, side))
            for k in range(side)
        ]
        half = side // 2
        for _ in range(side.bit_length() - 1):  # so many perfect shuffles are a transposition
            lines = [
                a.shuffle([start + k // 2 + k % 2 * side for k in range(side)], b)
                for a, b in zip(lines[:half], lines[half:], strict=True)
                for start in (0, half)
            ]
        for k, line in enumerate(lines):
            target.store(written.index, point.at(across, i, k).at(along, j, 0, side), line)
        return []

    def strip(j: Value, _: Any) -> list[Value]:
        return code.loop(0, domain[across], side, lambda i, _: square(i, j))

    code.loop(0, domain[along], side, strip)
