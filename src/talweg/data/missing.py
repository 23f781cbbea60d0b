"""Missing values, and above all masked ones, which `np.asarray` would bring back."""

import sys
from typing import Any

import numpy as np


def mask_of(value: Any) -> np.ndarray | None:
    """Where an array, or a nesting of lists of arrays, is masked. None if it is nowhere."""
    if "numpy.ma" not in sys.modules:
        return None
    if isinstance(value, list | tuple):
        if not any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, value))):
            return None
        masks = [mask_of(each) for each in value]
        found = next((mask for mask in masks if mask is not None), None)
        if found is None:
            return None
        return np.array([np.zeros_like(found) if mask is None else mask for mask in masks])
    masked = isinstance(value, np.ndarray) and np.ma.is_masked(value)
    return np.ma.getmaskarray(value) if masked else None


def unmasked(value: Any, what: str) -> Any:
    """`value`, or an error that names its first masked row."""
    if (mask := mask_of(value)) is None:
        return value
    if not mask.ndim:
        raise ValueError(f"{what} is masked. Give it a value.")
    rows = np.flatnonzero(mask.reshape(len(mask), -1).any(axis=1))
    raise refusal(what, "masked", int(rows[0]), len(rows))


def refusal(what: str, state: str, first: int, rows: int) -> ValueError:
    count = "1 row" if rows == 1 else f"{rows} rows"
    return ValueError(
        f"{what} is {state} in row {first} ({count} in all). Drop or fill those rows."
    )
