"""Checks what the user gave as `data` and `sample_weight`, and makes `Data` of it."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from talweg.data.missing import mask_of, refusal, unmasked
from talweg.data.table import Data, Gaps, merged_gaps


def numbers(value: Any, what: str) -> np.ndarray:
    """`value` as float64, or an error that names it."""
    value = in_memory(value, what)
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biuf" or (array.dtype.kind == "O" and None not in array.flat):
            return array.astype(float, copy=False)
    except (TypeError, ValueError):
        pass
    raise TypeError(f"{what} must be a number or an array of real numbers, not {value!r:.80}.")


def is_lazy(item: Any) -> bool:
    return hasattr(item, "__dask_graph__")


def computed(value: Any) -> Any:
    return value.compute() if is_lazy(value) else value


def in_memory(value: Any, what: str) -> Any:
    """`value`, computed if it is Dask's. A masked element is an error."""
    return unmasked(computed(value), what)


def named_tables(data: Any) -> dict[str, Any]:
    """The items of `data`, by the names that messages use."""
    if isinstance(data, Mapping):
        raise TypeError("data must be an array or a tuple of arrays, not a dict.")
    if isinstance(data, list) and any(hasattr(item, "shape") and item.shape for item in data):
        raise TypeError(
            "data is a list of arrays, which could be rows or columns. Pass a tuple, as in "
            "data=(X, y), or one array of rows, as in data=np.array(rows)."
        )
    several = isinstance(data, tuple)
    given = {f"data[{k}]": item for k, item in enumerate(data)} if several else {"data": data}
    if not given:
        raise ValueError("data is an empty tuple. Leave it out if the cost needs no data.")
    return given


def read(data: Any, sample_weight: Any, threads: int) -> Data:
    given = named_tables(data)
    if any(map(is_lazy, given.values())):
        from talweg.data.dask.loading import load

        return load(given, sample_weight)
    tables = {name: as_table(item, name) for name, item in given.items()}
    rows = common_rows(tables)
    weights = None if sample_weight is None else as_weights(sample_weight, rows)
    whole = Data(tuple(tables.values()), weights)
    for name, gaps in zip(tables, whole.gaps(threads), strict=True):
        refuse_gaps(name, given[name], [(0, gaps)])
    return whole


def common_rows(tables: Mapping[str, Any]) -> int:
    counts = {name: table.shape[0] for name, table in tables.items()}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise ValueError(f"The arrays in data must have equal numbers of rows, but {listed}.")
    if not (rows := max(counts.values())):
        raise ValueError("data has no rows.")
    return rows


def as_table(item: Any, name: str) -> Any:
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(item):
        return _sparse_table(sparse.csr_array(item), name)
    if hasattr(item, "iloc") and item.ndim == 2 and _is_mixed(list(item.dtypes)):
        return item.to_numpy(float, na_value=np.nan)  # NumPy would make an object of each number
    try:
        table, mask = np.asarray(item), mask_of(item)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths.") from error
    if mask is not None:  # as gaps, which rows of weight zero may have
        table = table if table.dtype.kind in "biufc" else table.astype(object)
        table = np.where(mask, np.nan, table)
    if table.dtype.kind in "OUS" and table.ndim:
        table = _convert(item, table, name)
    if table.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, not {table.dtype}.")
    if not table.ndim:
        raise ValueError(
            f"{name} is a single number, with no rows. Let the cost capture it from outside."
        )
    return table


def _is_mixed(dtypes: Sequence[Any]) -> bool:
    """Whether a frame's columns are all numbers, but have no common type in pandas' eyes."""
    kinds = {dtype.kind for dtype in dtypes}
    nullable = not all(isinstance(dtype, np.dtype) for dtype in dtypes)
    return kinds <= set("biuf") and (nullable or kinds > {"b"})


def _convert(item: Any, table: np.ndarray, name: str) -> np.ndarray:
    """Objects as floats: what a data frame with mixed or nullable columns gives."""
    kinds = {type(value) for value in table.flat}
    missing = {kind for kind in kinds if kind.__name__ in ("NoneType", "NAType")}
    wrong = tuple(
        kind
        for kind in kinds - missing
        if issubclass(kind, str | bytes) or not (hasattr(kind, "__float__") or _is_complex(kind))
    )
    if wrong:
        place = next(k for k, value in enumerate(table.flat) if isinstance(value, wrong))
        row, *column = np.unravel_index(place, table.shape)
        columns = getattr(item, "columns", range(table.size))
        where = f", column {columns[column[0]]!r}" if column else ""
        raise TypeError(
            f"{name} must hold numbers, but has {table.item(place)!r:.40} in row {row}{where}. "
            "Encode categories as numbers first."
        )
    if missing:
        table = np.where(np.vectorize(lambda value: type(value) in missing)(table), np.nan, table)
    return table.astype(complex if any(map(_is_complex, kinds)) else float)


def _is_complex(kind: type) -> bool:
    return issubclass(kind, complex | np.complexfloating)


def _sparse_table(table: Any, name: str) -> Any:
    if table.ndim != 2 or table.dtype.kind not in "biuf":
        raise TypeError(f"{name} is sparse, so it must be a matrix of real numbers.")
    try:
        table.check_format(full_check=True)  # native code trusts the positions
    except ValueError as error:
        raise ValueError(f"{name} is a damaged sparse matrix: {error}.") from error
    return table


def as_weights(sample_weight: Any, rows: int) -> np.ndarray:
    weights = numbers(sample_weight, "sample_weight")
    if weights.shape != (rows,):
        raise ValueError(
            f"sample_weight must have one number for each of the {rows} rows, "
            f"but has shape {weights.shape}."
        )
    valid = (weights >= 0) & (weights < np.inf)
    if not valid.all():
        row = int(np.argmin(valid))
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[row]} in row {row}."
        )
    if not weights.any():
        raise ValueError("Every weight in sample_weight is zero, so no row counts.")
    return weights


def refuse_gaps(name: str, item: Any, parts: Iterable[tuple[int, Gaps]]) -> None:
    """`parts` are the gaps in stretches of the table `item`, each with the row where it starts."""
    rows, first = merged_gaps(parts)
    if rows:
        sample = getattr(item, "_meta", item)  # Dask's has the type of its partitions
        masked = isinstance(sample, np.ma.MaskedArray) or mask_of(sample) is not None
        raise refusal(name, "masked or NaN" if masked else "NaN", first, rows)
