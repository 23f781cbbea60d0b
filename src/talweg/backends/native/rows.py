"""Where a step finds its tile of rows, and how it fetches the next ones ahead of time."""

from dataclasses import dataclass, replace
from typing import Any

from talweg.backends.loop import ROW_COUNT, Loop, live
from talweg.backends.native.ir import Value
from talweg.backends.native.memory import (
    LINE,
    Buffer,
    Computed,
    Point,
    SparseRows,
    entry,
    positions,
    register,
    strides,
)
from talweg.backends.native.operations import convert
from talweg.backends.native.storage import Storage
from talweg.graph import Kind

_AHEAD = 8  # shuffled rows are fetched at least this many rows before their turn
_SPREAD = 32  # from this batch size on, loads prefetch the shuffled row that is so far ahead
_MOST_STREAMED = 1 << 16  # bytes of a tile; larger ones would push themselves out of the cache
_MOST_FETCHED = 4096  # bytes of a row; after that the processor sees for itself where it goes


@dataclass
class Rows:
    loop: Loop
    tables: list[list[Buffer]]  # the `arrays` of each table, with the rows along the last axis
    order: Value | None
    stop: Value
    length: Value  # of the order, or else of the tables

    def _row(self, position: Value) -> Value:
        if not self.order:
            return position
        return position.code.load(self.order.offset(position * 8), "i64", fixed=True)

    def open(self, low: Value, storage: Storage) -> None:
        """The tile that begins at `low`. The last one reaches back rather than past the end."""
        code, tile = low.code, self.loop.tile
        high = code.intrinsic("smin", low + tile, self.stop)
        base = code.intrinsic("smin", low, self.length - tile)

        def row(position: Value) -> Value:
            return self._row(base + position)

        def is_live(index: Any, point: Point) -> Value:
            position = positions(code, index[0], point)
            return (position >= low - base) & (position < high - base)

        storage[live(tile)] = Computed(is_live)
        storage[ROW_COUNT] = register(convert(high - low, storage.element(Kind.REAL)))
        for node, (table, *sparse) in zip(self.loop.rows, self.tables, strict=True):
            if sparse:
                storage[node] = SparseRows(table, sparse[0], sparse[1], row, node.shape[0])
                continue
            # Prefetching keeps the memory busy while a tile is computed on.
            if self.order:
                storage[node] = replace(table, row=row)
                if tile >= _SPREAD:
                    storage[node].later = replace(
                        table, row=lambda at: self._later(base + at + _SPREAD)
                    )
            else:
                stride = table.strides[-1]
                here = storage[node] = replace(table, pointer=table.pointer.offset(base * stride))
                if node.size * table.dtype.itemsize <= _MOST_STREAMED:
                    here.later = replace(here, pointer=here.pointer.offset(stride * (2 * tile)))

    def close(self, low: Value, storage: Storage) -> None:
        """Start loading the shuffled rows of a later step, unless the nests have done so."""
        if self.order:
            tile, ahead = self.loop.tile, max(self.loop.tile, _AHEAD)
            low.code.loop(0, tile, 1, lambda k, _: self._fetch(low + k + ahead, storage))

    def _later(self, position: Value) -> Value:
        return self._row(position.code.intrinsic("smin", position, self.length - 1))

    def _fetch(self, position: Value, storage: Storage) -> list[Value]:
        code = position.code
        row = self._later(position)
        for node, (table, *sparse) in zip(self.loop.rows, self.tables, strict=True):
            if sparse:
                later = self._later(position + _AHEAD)
                code.prefetch(table.pointer.offset(later * table.strides[0]))
                start, stop = entry(table, row), entry(table, row, 1)
                for array in sparse:
                    stride = array.strides[0]
                    _fetch_bytes(array.pointer.offset(start * stride), (stop - start) * stride)
            elif not storage[node].prefetched:
                packed = strides(node.shape[:-1], table.dtype.itemsize) == table.strides[:-1]
                size = (node.size // self.loop.tile if packed else 1) * table.dtype.itemsize
                _fetch_bytes(table.pointer.offset(row * table.strides[-1]), size)
        return []


def _fetch_bytes(pointer: Value, size: Value | int) -> None:
    code = pointer.code

    def fetch(at: Value, _: Any) -> list[Value]:
        code.prefetch(pointer.offset(at))
        return []

    if isinstance(size, Value):
        code.loop(0, code.intrinsic("smin", size, _MOST_FETCHED) + (LINE - 1), LINE, fetch)
        return
    size = min(size, _MOST_FETCHED)
    for at in {*range(0, size, LINE), size - 1 if size > 8 else 0}:
        code.prefetch(pointer.offset(at))
