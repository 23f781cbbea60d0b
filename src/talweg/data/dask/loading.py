"""Loads Dask arrays and data frames once, checks them where they are, and aligns their rows."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dask
import numpy as np

from talweg.data import validation
from talweg.data.dask.partitions import Outline, Partitioned
from talweg.data.dask.workers import active_place
from talweg.data.table import Data, joined


class _Block(NamedTuple):
    shape: tuple[int, ...]
    size: int
    empty: Any  # a table of the same kind without rows


def load(given: Mapping[str, Any], sample_weight: Any) -> Partitioned:
    """`given` holds the tables by name. Those that are not Dask's are cut up and sent along."""
    place, lazy = active_place(), [name for name in given if validation.is_lazy(given[name])]
    *kept, sample_weight = persisted(*[given[name] for name in lazy], sample_weight)
    tasks = {name: _tasks(item, name) for name, item in zip(lazy, kept, strict=True)}
    handles = place.keep([task for own in tasks.values() for task in own])
    found = place.run(_describe, handles, dict.fromkeys(range(len(handles)), ()), 1)
    pairs = zip(handles, found, strict=True)
    blocks = {name: list(itertools.islice(pairs, len(own))) for name, own in tasks.items()}
    for name in given.keys() - lazy:
        table = validation.as_table(given[name], name)
        blocks[name] = [(table, _describe(table))]
    blocks = {name: blocks[name] for name in given}

    outlines = {name: _outline([block for _, block in own], name) for name, own in blocks.items()}
    rows = validation.common_rows(outlines)
    weights = None if sample_weight is None else validation.as_weights(sample_weight, rows)
    largest = max(lazy, key=lambda name: outlines[name].size)  # this one does not move
    bounds = np.unique(_bounds(blocks[largest]))
    empties = [joined([block.empty for _, block in own]) for own in blocks.values()]
    columns = [
        _cut(own, bounds, empty.dtype, name in lazy)
        for (name, own), empty in zip(blocks.items(), empties, strict=True)
    ]
    shares = [None] * (len(bounds) - 1) if weights is None else np.split(weights, bounds[1:-1])
    partitions = zip(*columns, shares, strict=True)
    data = Partitioned(
        tuple(outlines.values()),
        weights,
        place=place,
        handles=place.keep([dask.delayed(_partition)(*parts) for parts in partitions]),
        bounds=bounds,
        row_leaves=Data(tuple(empties)).leaves(),
    )
    for name, gaps in zip(given, zip(*data.map(Data.gaps), strict=True), strict=True):
        validation.refuse_gaps(name, given[name], zip(bounds, gaps, strict=False))
    return data


def persisted(*items: Any) -> list[Any]:
    """`items` with the Dask collections among them loaded.

    Arrays share one graph and frames another, so that those with a common source read it once.
    """
    kept = list(items)
    for arrays in (True, False):
        chosen = [
            k
            for k, item in enumerate(items)
            if validation.is_lazy(item) and hasattr(item, "numblocks") == arrays
        ]
        for k, item in zip(chosen, dask.persist(*[items[k] for k in chosen]), strict=True):
            kept[k] = item
    return kept


def _tasks(item: Any, name: str) -> list[Any]:
    """A task for each block of whole rows."""
    if not hasattr(item, "to_delayed") or not hasattr(item, "ndim"):
        raise TypeError(f"{name} must be a Dask array or data frame, not a {type(item).__name__}.")
    if not item.ndim:
        validation.as_table(0.0, name)  # raises
    if hasattr(item, "numblocks"):
        item = item.rechunk({axis: -1 for axis in range(1, item.ndim) if item.numblocks[axis] != 1})
    blocks = item.to_delayed(optimize_graph=False)
    blocks = blocks.ravel() if isinstance(blocks, np.ndarray) else blocks
    return [
        dask.delayed(validation.as_table)(block, f"Partition {k} of {name}")
        for k, block in enumerate(blocks)
    ]


def _describe(table: Any) -> _Block:
    return _Block(table.shape, table.size, table[:0].copy())


def _outline(blocks: Sequence[_Block], name: str) -> Outline:
    shapes = {block.shape[1:] for block in blocks}
    if len(shapes) > 1:
        raise ValueError(f"The partitions of {name} have rows of several shapes: {sorted(shapes)}.")
    rows = sum(block.shape[0] for block in blocks)
    dtype = np.result_type(*[block.empty.dtype for block in blocks])
    return Outline((rows, *shapes.pop()), sum(block.size for block in blocks), dtype)


def _bounds(blocks: Sequence[tuple[Any, _Block]]) -> np.ndarray:
    return np.cumsum([0] + [block.shape[0] for _, block in blocks])


def _cut(
    blocks: Sequence[tuple[Any, _Block]], bounds: np.ndarray, dtype: np.dtype, lazy: bool
) -> list[Any]:
    """One table's rows between each two `bounds`."""
    if not lazy:
        return [blocks[0][0][low:high] for low, high in itertools.pairwise(bounds)]
    own, cuts = _bounds(blocks), []
    for low, high in itertools.pairwise(bounds):
        sources = range(np.searchsorted(own, low, "right") - 1, np.searchsorted(own, high))
        windows = [(int(max(low - own[k], 0)), int(high - own[k])) for k in sources]
        cuts.append(dask.delayed(_join)(windows, dtype, *[blocks[k][0] for k in sources]))
    return cuts


def _join(windows: Sequence[tuple[int, int]], dtype: np.dtype, *tables: Any) -> Any:
    parts = [
        table if not low and high >= table.shape[0] else table[low:high]
        for table, (low, high) in zip(tables, windows, strict=True)
    ]
    return joined(parts).astype(dtype, copy=False)


def _partition(*parts: Any) -> tuple[Any, ...]:
    return parts
