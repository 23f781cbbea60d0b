"""Data frames with text, category or date columns, encoded as `talweg fit` encodes a file's."""

from __future__ import annotations

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np

from talweg.models.encoding import Design, Encoding, Feature
from talweg.models.terms import plain
from talweg.tables.readings import EPOCH

_CATEGORIES = "category", "Categorical", "Enum"  # as the dtypes of pandas and Polars begin
_DAY = np.timedelta64(1, "D")
_NOUNS = {"number": "numbers", "date": "dates", "time": "durations"}


def encoding_of(frame: Any) -> Encoding | None:
    """None for anything but a frame in memory that has a column of something else than numbers."""
    if isinstance(frame, np.ndarray) and frame.dtype.kind in "mM":
        raise TypeError(
            f"X is an array of {frame.dtype}. Give dates and durations in a data frame."
        )
    if not hasattr(frame, "columns") or hasattr(frame, "to_dask_array"):
        return None
    if all(getattr(dtype, "kind", "O") in "biuf" for dtype in frame.dtypes):
        return None
    features = [_feature(str(name), frame[name]) for name in frame.columns]
    if all(feature.kind == "number" for feature in features):
        return None
    return Encoding(features, [plain(feature.name) for feature in features])


def kind_of(column: Any) -> str:
    """The kind of its `Feature`, in which a duration or a time of day is a "time"."""
    if str(getattr(column, "dtype", "")).startswith(_CATEGORIES):
        return "category"
    values = np.asarray(column)
    first = next(iter(values.flat), None)
    if isinstance(first, np.datetime64 | date) or hasattr(first, "start_time"):  # as a Period has
        return "date"
    if isinstance(first, np.timedelta64 | timedelta | time):
        return "time"
    with suppress(TypeError, ValueError):
        values.astype(float, copy=False)
        return "number"
    return "category"


def numbers(column: Any, kind: str) -> np.ndarray:
    """The values of a column that is no category. Dates and durations are counted in days."""
    if kind == "number":
        return np.asarray(column, float)
    if kind == "time":
        spans = np.asarray(column)
        if spans.dtype == object:
            spans = np.vectorize(_since_midnight, [object])(spans)
        return spans.astype("timedelta64[us]") / _DAY
    starts = getattr(getattr(column, "array", None), "start_time", column)
    return (np.asarray(starts, "datetime64[us]") - np.datetime64(EPOCH)) / _DAY


def _since_midnight(item: Any) -> Any:
    return datetime.combine(date.min, item, None) - datetime.min if isinstance(item, time) else item


def restored(values: np.ndarray, kind: str) -> np.ndarray:
    """The inverse of `numbers`."""
    if kind == "number":
        return values
    spans = values * _DAY.astype("timedelta64[us]")
    return spans if kind == "time" else np.datetime64(EPOCH) + spans


def _feature(name: str, column: Any) -> Feature:
    """The levels are sorted, unless a pandas category lists its own."""
    if (kind := kind_of(column)) != "category":
        return Feature(name, kind)
    seen = sorted(set(_labels(name, np.asarray(column))))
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
        raise ValueError(
            "This model was fitted on a data frame with text or dates, so X must be one."
        )
    columns = zip(encoding.features, frame.columns, strict=True)
    design = Design(encoding, len(frame))
    design.extend([_line(feature, frame[name]) for feature, name in columns])
    return design.finish()


def _line(feature: Feature, column: Any) -> np.ndarray:
    if feature.kind != "category":
        if (kind := kind_of(column)) not in (feature.kind, "category"):  # Text may spell them.
            now, before = _NOUNS[kind], _NOUNS[feature.kind]
            raise ValueError(f"X[{feature.name!r}] holds {now}, and held {before} in the fit.")
        return numbers(column, feature.kind)
    labels = _labels(feature.name, np.asarray(column))
    positions = {level: position for position, level in enumerate(feature.levels)}
    try:
        return np.array([positions[label] for label in labels], float)
    except KeyError as error:
        raise ValueError(
            f"X[{feature.name!r}] is {error.args[0]!r} in row {labels.index(error.args[0])}, which "
            "is not among the categories of the fit. A pandas category lists them all beforehand."
        ) from None
