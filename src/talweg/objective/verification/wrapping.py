"""Tells the user where integer rows, which reach the cost as int64, would have wrapped."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from talweg import graph
from talweg.data.table import Data
from talweg.graph import Kind, Node
from talweg.graph import elementwise as e
from talweg.trace import Trace

WRAPPING = (e.add, e.subtract, e.negative, e.multiply, e.square, graph.sum_)

# NumPy also gives the square root of a byte in float16. So a small difference is taken for
# wrapping only in a row where some integer is out of range.
_ROUNDING, _ROUNDING_OF_HALVES = 1e-13, 1e-3


def _narrow_types(data: Data) -> set[str]:
    types = {table.dtype for table in data.tables if isinstance(table, np.ndarray)}
    return {each.name for each in types if each.kind in "iu" and each != np.int64}


def may_wrap(traced: Trace, data: Data) -> list[Node]:
    """The integers that are computed from narrow rows, also inside a library's function."""
    if not (data.is_local and (types := _narrow_types(data))):
        return []
    tables = zip(data.leaves(), data.tables, strict=True)
    counts = [w.node for w in traced.watched if w.node.kind is Kind.INTEGER and not w.outcomes]
    order = graph.walk([*traced.literal, *counts])
    counts += [
        node for node in order if node.operation is e.power and all(map(_is_whole, node.inputs))
    ]
    converted = [node.inputs[0] for node in order if node.operation is e.cast]
    counts += [n for n in converted if n.kind is Kind.INTEGER and n.operation in WRAPPING]
    reached = graph.dependents(order, [leaf for leaf, table in tables if table.dtype.name in types])
    return [node for node in dict.fromkeys(counts) if node in reached and node.size]


def _is_whole(operand: Node) -> bool:
    """A power of integers is real in the graph."""
    known = graph.uniform(operand)
    return operand.operation is e.cast if known is None else known % 1 == 0


def wrapping_notes(
    data: Data,
    rows: Sequence[int],
    integers: Sequence[np.ndarray],
    wide: Sequence[Any],
    narrow: Sequence[Any],
) -> list[str]:
    """For `rows`, from the values of `may_wrap`, and the function's numbers or exceptions when it
    gets them as int64 and in their own types."""
    types = sorted(_narrow_types(data))
    low, high = max(np.iinfo(each).min for each in types), min(np.iinfo(each).max for each in types)
    values = np.hstack([each.reshape(len(rows), -1) for each in integers], dtype=float)
    outside = (values.min(1) < low) | (values.max(1) > high)
    for row, wraps, a, b in zip(rows, outside, wide, narrow, strict=True):
        if isinstance(a, Exception) or not math.isfinite(a):
            continue
        tolerance = _ROUNDING if wraps else _ROUNDING_OF_HALVES
        if isinstance(b, Exception) or not math.isclose(a, b, rel_tol=tolerance):
            return [
                "Integer rows reach the cost as int64, so its arithmetic does not wrap as it would "
                f"for {' or '.join(types)} in row {row}. If that is what you "
                "want, convert the data with .astype(int); if not, write the wrapping with %."
            ]
    return []
