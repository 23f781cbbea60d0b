"""The order of the rows in an epoch. It follows from the seed and the epoch's number alone."""

from __future__ import annotations

import numpy as np

from talweg.data.table import Data

BLOCK = 1 << 18  # bytes of consecutive rows that are read from a file together
WINDOW = 256  # blocks whose rows are mixed with each other
_PIECE = 1 << 16


def row_order(data: Data, seed: int, epoch: int) -> np.ndarray:
    random = np.random.default_rng([seed, epoch])
    if not data.is_local:
        return data.shuffled(random)  # type: ignore[attr-defined]
    rows, tables = data.rows, data.tables
    mapped = sum(table.nbytes for table in tables if is_mapped(table))
    if mapped <= BLOCK * WINDOW:
        return _permutation(random, rows)
    return block_order(random, rows, max(1, BLOCK * rows // mapped))


def _permutation(random: np.random.Generator, rows: int) -> np.ndarray:
    """Sorts random keys whose low bits are the row numbers: vectorised, unlike swapping rows."""
    keys, low = random.bit_generator.random_raw(rows).view(np.int64), (1 << rows.bit_length()) - 1
    keys &= ~low
    for start in range(0, rows, _PIECE):
        keys[start : start + _PIECE] |= np.arange(start, min(start + _PIECE, rows))
    keys.sort()
    keys &= low
    return keys


def block_order(random: np.random.Generator, rows: int, length: int) -> np.ndarray:
    """Blocks of `length` rows in random order, with the rows of each window of blocks shuffled.

    Only one window need be in memory, and each is a fair sample even of rows sorted by label.
    """
    starts = random.permutation(np.arange(0, rows, length))
    order, filled = np.empty(rows, np.int64), 0
    for window in np.array_split(starts, -(-len(starts) // WINDOW)):
        members = (window[:, None] + np.arange(length)).ravel()
        members = random.permutation(members[members < rows])
        order[filled : filled + len(members)] = members
        filled += len(members)
    return order


def is_mapped(table: object) -> bool:
    """Whether `table` is a memory-mapped file, or a view of one."""
    while isinstance(table, np.ndarray) and not isinstance(table, np.memmap):
        table = table.base
    return isinstance(table, np.memmap)
