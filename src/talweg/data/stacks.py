"""The rows of many fits: shared by all, stacked along a first axis, or groups of a long table."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from talweg.data.validation import as_table, common_rows, computed, in_memory, is_lazy, named_tables
from talweg.graph.pairs import paired


@dataclass(frozen=True, eq=False)
class Each:
    """An array, or a list, whose first axis runs over the fits."""

    values: Any

    def __repr__(self) -> str:
        return "each(...), which is for minimize_each"

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        raise TypeError(
            "each() is for minimize_each, where it may wrap the start, an array of data, "
            "sample_weight, l1, l2 or a bound, once."
        )


def each(values: Any) -> Any:
    """Mark the first axis of `values` as one that runs over the fits of `minimize_each`.

    It may wrap the start, an array of data, `sample_weight`, `l1`, `l2` or a bound, or one value
    within a dict of those. The fits of a dict are along the first axis of each of its arrays.

    >>> tw.minimize_each(lambda w, y: (w - y) ** 2, 0.0, tw.each([[1, 3], [5, 9]])).params
    array([2., 7.])
    """
    if isinstance(values, list | tuple) and values and all(isinstance(v, Mapping) for v in values):
        if any(value.keys() != values[0].keys() for value in values):
            raise ValueError("The dicts in each([...]) must all have the same keys.")
        values = {key: [value[key] for value in values] for key in values[0]}
    if isinstance(values, Mapping):
        return {key: each(value) for key, value in values.items()}
    if not (isinstance(values, list | tuple | range) or np.ndim(values)):
        raise TypeError(
            f"each() takes an array or a list, with an entry for each fit, not {values!r:.80}."
        )
    return Each(values)


def map_each(function: Callable[[Any], Any], nest: Any) -> Any:
    """Dicts, lists and tuples, with `function(values)` in the place of every `Each`."""
    if isinstance(nest, Each):
        return function(nest.values)
    if isinstance(nest, Mapping):
        return {key: map_each(function, value) for key, value in nest.items()}
    if type(nest) in (list, tuple):
        return type(nest)(map_each(function, value) for value in nest)
    return nest


@dataclass(frozen=True, eq=False)
class Groups:
    """Group k has the label `labels[k]` and the rows `order[bounds[k]:bounds[k + 1]]`."""

    labels: np.ndarray
    order: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, groups: Any, rows: int) -> "Groups":
        given = np.asarray(in_memory(groups, "groups"))
        if given.shape != (rows,):
            raise ValueError(
                f"groups must have one label for each of the {rows} rows, "
                f"but has shape {given.shape}."
            )
        labels, codes = _factorised(given) if given.dtype.kind == "O" else (None, given)
        for row in np.flatnonzero(codes != codes)[:1]:
            raise _unlabelled(row)
        order = np.argsort(codes, kind="stable")
        ranked = codes[order]
        bounds = np.flatnonzero(np.r_[True, ranked[1:] != ranked[:-1], True])
        return cls(ranked[bounds[:-1]] if labels is None else labels, order, bounds)

    def rows(self, group: int) -> np.ndarray:
        return self.order[self.bounds[group] : self.bounds[group + 1]]


def _factorised(objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each row's place among them. Only distinct ones are compared."""
    listed = objects.tolist()
    distinct = dict.fromkeys(listed)
    for label in distinct:
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise _unlabelled(next(row for row, other in enumerate(listed) if other is label))
    try:
        places = {label: place for place, label in enumerate(sorted(distinct))}
    except TypeError as error:
        raise TypeError(f"The labels in groups must be of one kind, but {error}.") from None
    return np.fromiter(places, object), np.fromiter(map(places.get, listed), np.intp)


def _unlabelled(row: int) -> ValueError:
    return ValueError(f"groups has no label in row {row}. Drop or label such rows.")


@dataclass(frozen=True, eq=False)
class Stack:
    """`columns` are the tables of `data` and then the weights, by the names that messages use.

    One that is an `Each` has the axes (fits, rows, ...). With `groups`, none is.
    """

    columns: dict[str, Any]
    groups: Groups | None = None

    @classmethod
    def read(cls, data: Any, sample_weight: Any, groups: Any) -> "Stack":
        if data is None:
            if groups is not None or sample_weight is not None:
                name = "sample_weight" if groups is None else "groups"
                raise ValueError(f"{name} is for the rows of data, but no data was given.")
            return cls({})
        given = named_tables(data)
        if sample_weight is not None:
            given["sample_weight"] = sample_weight
        if groups is None:
            return cls({name: _stacked(item, name) for name, item in given.items()})
        for name in (name for name, item in given.items() if isinstance(item, Each)):
            raise ValueError(f"With groups, {name} is one long table, so it takes no each().")
        tables = {name: _indexable(item, name) for name, item in given.items()}
        return cls(tables, Groups.of(groups, common_rows(tables)))

    @property
    def counts(self) -> dict[str, int]:
        """The number of fits, by each argument that tells it."""
        if self.groups:
            return {"groups": len(self.groups.labels)}
        stacked = {name: c.values for name, c in self.columns.items() if isinstance(c, Each)}
        return {name: values.shape[0] for name, values in stacked.items()}

    def own(self, fits: np.ndarray, rows: int) -> dict[int, np.ndarray]:
        """By their positions, the columns that differ between these fits: (..., rows, fits).

        A group of fewer `rows` is filled up with its last, at a weight of zero.
        """
        columns = dict(enumerate(self.columns.values()))
        if not self.groups:
            return {
                k: _fits_last(computed(c.values[fits]))
                for k, c in columns.items()
                if isinstance(c, Each)
            }
        first, stop = (self.groups.bounds[fits + side, None] for side in (0, 1))
        places = first + np.arange(rows)
        picked = self.groups.order[np.minimum(places, stop - 1)]
        own = {
            k: _fits_last(computed(table[picked.ravel()]).reshape(*picked.shape, *table.shape[1:]))
            for k, table in columns.items()
        }
        if self.is_padded:
            weights = len(columns) - ("sample_weight" in self.columns)
            own[weights] = np.where((places < stop).T, own.get(weights, 1.0), 0.0)
        return own

    def partitions(self) -> list[range]:
        """Runs of fits with about a partition's rows each, if Dask holds rows that differ."""
        columns = self.columns.values()
        own = columns if self.groups else [c.values for c in columns if isinstance(c, Each)]
        if (lazy := next(filter(is_lazy, own), None)) is None:
            return []
        edges = np.cumsum([0, *lazy.chunks[0]])
        edges = np.unique(np.searchsorted(self.groups.bounds, edges) if self.groups else edges)
        return [range(*pair) for pair in itertools.pairwise(edges.tolist())]

    def part(self, fits: range) -> tuple[dict[str, Any], np.ndarray | None]:
        """The columns of a run of fits, not yet computed, and their rows' groups."""
        if not self.groups:
            return map_each(lambda values: Each(values[fits.start : fits.stop]), self.columns), None
        bounds = self.groups.bounds[fits.start : fits.stop + 1]
        rows, codes = self.groups.order[bounds[0] : bounds[-1]], np.repeat(fits, np.diff(bounds))
        order = np.argsort(rows)
        return {name: table[rows[order]] for name, table in self.columns.items()}, codes[order]

    @cached_property
    def is_padded(self) -> bool:
        return self.groups is not None and bool(np.ptp(np.diff(self.groups.bounds)))

    def arguments(self, fit: int, change: Callable[[Any], Any]) -> dict[str, Any]:
        """One fit's `data` and `sample_weight`, after a `change` of those that are its own."""
        if self.groups:
            rows = self.groups.rows(fit)
            own = {name: change(computed(table[rows])) for name, table in self.columns.items()}
        else:
            own = map_each(lambda values: change(computed(values[fit])), self.columns)
        weights = own.pop("sample_weight", None)
        return {"data": own.get("data", tuple(own.values()) or None), "sample_weight": weights}


def _fits_last(values: np.ndarray) -> np.ndarray:
    pairs = paired(values)
    return pairs.transpose(*range(2, pairs.ndim), 1, 0)


def _indexable(item: Any, name: str) -> Any:
    """A table from which rows can be picked, without a copy of it."""
    if not is_lazy(item):
        return as_table(item, name)
    return item.to_dask_array(lengths=True) if hasattr(item, "to_dask_array") else item


def _stacked(item: Any, name: str) -> Any:
    if not isinstance(item, Each):
        return item if is_lazy(item) else as_table(item, name)
    if isinstance(item.values, list | tuple) and len(set(map(np.shape, item.values))) > 1:
        raise ValueError(
            f"The fits in {name} differ in shape. Join their rows into one long table, and "
            "give each row's fit in groups."
        )
    values = _indexable(item.values, name)
    if not (isinstance(values, np.ndarray) or is_lazy(values)):
        raise TypeError(f"{name} is sparse, so it cannot be stacked. Use groups for it.")
    if values.ndim < 2:
        raise ValueError(
            f"each() in {name} needs the axes (fits, rows, ...), but has shape {values.shape}. "
            "Repeat a number for every row of its fit, as np.broadcast_to does."
        )
    return Each(values)
