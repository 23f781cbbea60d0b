"""Data frames with text, category or date columns, encoded as `talweg fit` encodes a file's."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from talweg.models.encoding import Design, Encoding, Feature
from talweg.models.terms import plain
from talweg.tables.readings import EPOCH

_CATEGORIES = "category", "Categorical", "Enum"  # as the dtypes of pandas and Polars begin


def encoding_of(frame: Any) -> Encoding | None:
    """None for anything but a frame in memory that has a column of something else than numbers."""
    if not hasattr(frame, "columns") or hasattr(frame, "to_dask_array"):
        return None
    if all(getattr(dtype, "kind", "O") in "biuf" for dtype in frame.dtypes):
        return None
    features = [_feature(str(name), frame[name]) for name in frame.columns]
    if all(feature.kind == "number" for feature in features):
        return None
    return Encoding(features, [plain(feature.name) for feature in features])


def _feature(name: str, column: Any) -> Feature:
    """The levels are sorted, unless a pandas category lists its own."""
    values = np.asarray(column)
    if values.dtype.kind == "M" or hasattr(column.dtype, "tz"):
        return Feature(name, "date")
    if not str(column.dtype).startswith(_CATEGORIES):
        with suppress(TypeError, ValueError):
            values.astype(float)
            return Feature(name, "number")
    seen = sorted(set(_labels(name, values)))
    levels = map(str, column.dtype.categories) if str(column.dtype) == "category" else seen
    return Feature(name, "category", tuple(levels))


def _labels(name: str, values: np.ndarray) -> list[str]:
    items = values.tolist()
    if any(map(_is_missing, set(items))):
        row = [*map(_is_missing, items)].index(True)
        raise ValueError(f"X[{name!r}] has no value in row {row}. Drop or fill such rows.")
    return [*map(str, items)]


def _is_missing(item: Any) -> bool:
    """pandas' NA is neither equal to itself nor unequal."""
    return item is None or not isinstance(same := item == item, bool | np.bool_) or not same


def encoded(frame: Any, encoding: Encoding) -> Any:
    """The matrix of a frame's rows: an array, or with many levels a sparse one."""
    if not hasattr(frame, "columns"):
        raise ValueError("This model was fitted on a data frame with categories, so X must be one.")
    columns = zip(encoding.features, frame.columns, strict=True)
    design = Design(encoding, len(frame))
    design.extend([_line(feature, frame[name]) for feature, name in columns])
    return design.finish()


def _line(feature: Feature, column: Any) -> np.ndarray:
    if feature.kind == "date":
        moments = np.asarray(column, "datetime64[us]")
        return (moments - np.datetime64(EPOCH)) / np.timedelta64(1, "D")
    if feature.kind == "number":
        return np.asarray(column, float)
    labels = _labels(feature.name, np.asarray(column))
    positions = {level: position for position, level in enumerate(feature.levels)}
    try:
        return np.array([positions[label] for label in labels], float)
    except KeyError as error:
        raise ValueError(
            f"X[{feature.name!r}] is {error.args[0]!r} in row {labels.index(error.args[0])}, which "
            "is not among the categories of the fit. A pandas category lists them all beforehand."
        ) from None
