"""Telling a row that was switched off, as in `#B,5,400`, from a category such as `#fff`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.tables import arrays
from talweg.tables.layout import Layout
from talweg.tables.readings import MISSING, MISSING_NUMBER, PADDING
from talweg.tables.shapes import VALUE


def marked_rows(layout: Layout, columns: list[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """Which rows start with a comment's mark, and which of them are comments.

    In a column of words the mark may be part of a name. There, the row must show that it is not:
    a space follows the mark, other rows have the name without it, or words stand for its values.
    """
    if not any(arrays.holds(columns[0], mark).any() for mark in layout.marks):
        return np.zeros(len(columns[0]), bool), np.zeros(len(columns[0]), bool)
    first = pc.utf8_trim(columns[0], PADDING)
    mark = f"^(?:{'|'.join(layout.marks)})+"
    marked = arrays.matches(first, mark) & ~_among(first, MISSING)  # Such as #N/A.
    if layout.shape[0] == VALUE or not marked.any():
        return marked, marked
    names = pc.replace_substring_regex(first, r"\d+", "0")  # S9 is named as S10 is.
    bare = pc.replace_substring_regex(names, mark, "")
    comments = arrays.flags(pc.is_in(bare, arrays.select(names, ~marked)))
    comments = comments | arrays.matches(first, rf"{mark}\s")
    for cells, letter in zip(columns, layout.shape, strict=False):
        if letter == VALUE:
            comments |= arrays.matches(cells, r"^\D*\pL\D*$") & ~_among(cells, MISSING_NUMBER)
    return marked, marked & comments


def _among(cells: pa.Array, texts: frozenset[str]) -> np.ndarray:
    lower = pc.ascii_lower(pc.utf8_trim(cells, PADDING))
    return arrays.flags(pc.is_in(lower, arrays.texts(list(texts))))
