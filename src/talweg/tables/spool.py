"""Arrays that stay in memory while they are small, and go to a temporary file when they are not."""

import errno
import math
import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

MEMORY_BYTES = 128 << 20


def _no_room(error: OSError) -> OSError:
    return OSError(
        f"Cannot keep working data in {tempfile.gettempdir()} ({error.strerror or error}). "
        "Set TMPDIR to a folder with more room."
    )


def spooled(parts: Iterable[bytes]) -> mmap.mmap | bytes:
    """The parts joined in a temporary file, from which they can be read again and again."""
    with tempfile.TemporaryFile() as file:
        try:
            file.writelines(parts)
            file.flush()
        except OSError as error:
            raise _no_room(error) if error.errno == errno.ENOSPC else error from None
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b""


class Spool:
    """A sequence of arrays, written once and then read any number of times, one at a time."""

    def __init__(self) -> None:
        self.last = np.empty(0)
        self._kept: list[np.ndarray] = []
        self._bytes = 0
        self._file: IO[bytes] | None = None
        self._offsets: list[int] = []

    @property
    def in_memory(self) -> bool:
        return not self._offsets

    def append(self, block: np.ndarray) -> None:
        self.last = block
        self._bytes += block.nbytes
        if self._bytes <= MEMORY_BYTES:
            self._kept.append(block)
            return
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._offsets.append(self._file.tell())
            np.save(self._file, block)
        except OSError as error:
            raise _no_room(error) from None

    def __iter__(self) -> Iterator[np.ndarray]:
        yield from self._kept
        for offset in self._offsets:
            assert self._file is not None
            self._file.seek(offset)
            yield np.load(self._file)


class Rows:
    """An array whose shape is known ahead, filled from the top; a memmap if it is large."""

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self._shape, self._dtype, self._filled = shape, np.dtype(dtype), 0
        small = math.prod(shape) * self._dtype.itemsize <= MEMORY_BYTES
        self._store = np.empty(shape, dtype) if small else tempfile.TemporaryFile()  # noqa: SIM115

    def extend(self, rows: np.ndarray) -> None:
        if isinstance(self._store, np.ndarray):
            self._store[self._filled : self._filled + len(rows)] = rows
        else:
            try:  # Written, not mapped: on a full disk a mapped page would kill the process.
                self._store.write(np.ascontiguousarray(rows, self._dtype).data)
                self._store.flush()
            except OSError as error:
                raise _no_room(error) from None
        self._filled += len(rows)

    def finish(self) -> np.ndarray:
        assert self._filled == self._shape[0]
        if isinstance(self._store, np.ndarray):
            return self._store
        with self._store as file:
            return np.memmap(file, self._dtype, "r", shape=self._shape)
