"""Where each array of a kernel lives, and the instructions that read and write it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.backends.native.access import ONE, Lookup, Position, access, counters
from talweg.backends.native.ir import Code, Value
from talweg.backends.native.operations import convert
from talweg.graph import Node, Shape

LINE = 64  # bytes of a cache line
_ALIASED = 16 * LINE


def element_type(dtype: np.dtype) -> str:
    if not dtype.isnative or (dtype.kind == "f" and dtype.itemsize not in (4, 8)):
        raise NotImplementedError(str(dtype))
    if dtype.kind == "f":
        return "double" if dtype.itemsize == 8 else "float"
    return f"i{8 * dtype.itemsize}"


def strides(shape: Shape, itemsize: int, innermost: int = -1, padded: bool = False) -> list[int]:
    """C order, but for one axis that is moved to the end.

    Addresses a large power of two apart compete for one set of the cache, unless they are `padded`.
    """
    innermost %= max(len(shape), 1)
    steps, step = [0] * len(shape), itemsize
    for axis in sorted(range(len(shape)), key=lambda axis: axis == innermost)[::-1]:
        steps[axis] = step = step + (LINE if padded and not step % _ALIASED else 0)
        step *= shape[axis]
    return steps


@dataclass
class Point:
    """One iteration of a nest, which covers `lanes` consecutive values of the counter `axis`."""

    terms: dict[Any, tuple[Value | None, int]]  # each term's value, as a register plus a number
    axis: int | None = None
    lanes: int = 1

    def at(self, term: Any, value: Value | None, offset: int = 0, lanes: int = 0) -> "Point":
        """This point with one more term, which is the vector's counter if `lanes` are given."""
        terms = {**self.terms, term: (value, offset)}
        return Point(terms, term, lanes) if lanes else Point(terms, self.axis, self.lanes)


@dataclass
class Buffer:
    """An array in memory, whose elements are read as the type `element`."""

    pointer: Value
    strides: Sequence[Any]  # in bytes: numbers, or registers if they are not part of the code
    dtype: np.dtype
    element: str
    fixed: bool = False  # whether it stays the same while the kernel runs
    row: Callable[[Value], Value] | None = (
        None  # for shuffled rows: the row at a last-axis position
    )
    later: "Buffer | None" = None  # rows still to come: each vector load prefetches its twin there
    prefetched: bool = False  # whether any load has done so

    def step(self, index: Sequence[Position], axis: int | None) -> int | None:
        """The bytes from one lane's element to the next, or None if that is not a constant."""
        step = 0
        for k, (position, stride) in enumerate(zip(index, self.strides, strict=True)):
            if axis in position:
                if isinstance(stride, Value) or (self.row and k == len(index) - 1):
                    return None
                step += position[axis] * stride
        return step

    def address(self, index: Sequence[Position], point: Point, lane: int = 0) -> Value:
        """Outer loops' terms are added first, so that their sum is computed out there."""
        code, parts, offset = self.pointer.code, [], 0
        for k, (position, stride) in enumerate(zip(index, self.strides, strict=True)):
            registers, number = [], 0
            for term, factor in position.items():
                register, shift = (None, 1) if term == ONE else point.terms[term]
                number += factor * (shift + (lane if term == point.axis else 0))
                if register:
                    registers.append((register.lane(lane), factor))
            if self.row and k == len(index) - 1:
                place = sum((x * factor for x, factor in registers), code.constant(number, "i64"))
                parts.append(self.row(place) * stride)
            elif isinstance(stride, Value):
                parts += [x * (stride * factor) for x, factor in registers]
                parts += [stride * number] if number else []
            else:
                parts += [x * (stride * factor) for x, factor in registers]
                offset += stride * number
        pointer = self.pointer
        for part in sorted(parts, key=lambda part: part.depth):
            pointer = pointer.offset(part)
        return pointer.offset(offset)

    def _pieces(self, index: Sequence[Position], point: Point) -> list[tuple[Value, int]]:
        """The addresses of a point's elements, each with the number of lanes that lie there."""
        looked_up = any(
            isinstance(term, Lookup) and (register := point.terms[term][0]) and register.lanes > 1
            for position in index
            for term in position
        )
        step = None if looked_up else self.step(index, point.axis)
        if step in (0, self.dtype.itemsize):
            return [(self.address(index, point), point.lanes if step else 1)]
        return [(self.address(index, point, lane), 1) for lane in range(point.lanes)]

    def load(self, index: Sequence[Position], point: Point, again: bool = False) -> Value:
        """A vector, or a scalar if all lanes read one element. `again` sees this nest's stores."""
        code, stored = self.pointer.code, element_type(self.dtype)
        pieces = self._pieces(index, point)
        parts = [
            code.reload(pointer, stored, lanes)
            if again
            else code.load(pointer, stored, lanes, self.fixed)
            for pointer, lanes in pieces
        ]
        if self.later and pieces[0][1] > 1:
            code.prefetch(self.later.address(index, point))
            self.prefetched = True
        return convert(code.vector(parts), self.element, self.dtype.kind == "u")

    def store(self, index: Sequence[Position], point: Point, value: Value) -> None:
        value, pieces = convert(value, element_type(self.dtype)), self._pieces(index, point)
        for lane, (pointer, lanes) in enumerate(pieces):
            self.pointer.code.store(
                value.lane(lane) if lanes == 1 else value.spread(lanes), pointer
            )


@dataclass
class Computed:
    """An array that takes no memory: a number in a register, or a function of the position."""

    value: Callable[[Sequence[Position], Point], Value]

    def step(self, index: Sequence[Position], axis: int | None) -> int:
        return 0

    def load(self, index: Sequence[Position], point: Point) -> Value:
        return self.value(index, point)


class Viewed:
    """A node that may be a view, or its item at the position `turn`, as an array of its own."""

    def __init__(self, node: Node, arrays: Mapping[Node, Any], turn: Value | None = None) -> None:
        self._node, self._turn = node, turn
        self._base = arrays[access(node, counters(node.shape)).node]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._base, name)

    def _index(self, index: Sequence[Position]) -> list[Position]:
        return access(self._node, [{self: 1}, *index] if self._turn else [*index]).index

    def step(self, index: Sequence[Position], axis: int | None) -> int | None:
        return self._base.step(self._index(index), axis)

    def load(self, index: Sequence[Position], point: Point) -> Value:
        return self._base.load(self._index(index), point.at(self, self._turn))

    def store(self, index: Sequence[Position], point: Point, value: Value) -> None:
        self._base.store(self._index(index), point.at(self, self._turn), value)


def register(value: Value) -> Computed:
    return Computed(lambda index, point: value)


def positions(code: Code, position: Position, point: Point) -> Value:
    """The value of a position in each lane."""
    result = code.constant(position.get(ONE, 0), "i64")
    for term, factor in position.items():
        if term != ONE:
            value, shift = point.terms[term]
            lanes = range(point.lanes if term == point.axis else 1)
            steps = code.vector([code.constant(factor * (shift + lane), "i64") for lane in lanes])
            result = result + steps + value * factor if value else result + steps
    return result


@dataclass
class SparseRows:
    """A tile of CSR rows."""

    starts: Buffer
    columns: Buffer
    values: Buffer
    row: Callable[[Value], Value]  # the matrix's row at a position in the tile
    width: int


def entry(buffer: Buffer, position: Value, offset: int = 0) -> Value:
    """One element of a vector."""
    return buffer.load([{0: 1}], Point({0: (position, offset)}))
