"""Tells the user where integer rows, which reach the cost as int64, would have wrapped."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from talweg.data.table import Data
from talweg.graph import Kind
from talweg.trace import Trace


def _narrow_types(data: Data) -> set[str]:
    types = {table.dtype for table in data.tables if isinstance(table, np.ndarray)}
    return {each.name for each in types if each.kind in "iu" and each != np.int64}


def may_wrap(traced: Trace, data: Data) -> bool:
    counts = [w for w in traced.watched if w.node.kind is Kind.INTEGER and not w.outcomes]
    return bool(counts and data.is_local and _narrow_types(data))


def wrapping_notes(
    data: Data, rows: Sequence[int], wide: Sequence[Any], narrow: Sequence[Any]
) -> list[str]:
    """From the function's numbers or exceptions for `rows`, as int64 and in their own types."""
    for row, a, b in zip(rows, wide, narrow, strict=True):
        if isinstance(a, Exception) or not math.isfinite(a):
            continue
        if isinstance(b, Exception) or not math.isclose(a, b, rel_tol=1e-3):
            return [
                "Integer rows reach the cost as int64, so its arithmetic does not wrap as it would "
                f"for {' or '.join(sorted(_narrow_types(data)))} in row {row}. If that is what you "
                "want, convert the data with .astype(int); if not, write the wrapping with %."
            ]
    return []
