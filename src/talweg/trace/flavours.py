"""What a computed value would be in the real function, if not a NumPy array or scalar of 64 bits.

A node knows only its shape and kind. But `True + True`, `x == 0.1` and `x[0]` each mean something
else to Python, to float32 and to pandas.
"""

import enum
from typing import Any

import numpy as np

from talweg.trace.recording import is_sparse


class Flavour(enum.Enum):
    PYTHON = enum.auto()  # a bool, an int, a float or a complex
    EITHER = enum.auto()  # one of those on some paths, and NumPy's scalar on others
    BOXED = enum.auto()  # an array without axes
    MATRIX = enum.auto()
    PANDAS = enum.auto()
    SINGLE = enum.auto()  # float32, or complex64
    HALF = enum.auto()


PYTHON, EITHER, BOXED, MATRIX, PANDAS, SINGLE, HALF = Flavour
NARROW = (SINGLE, HALF)
SCALARS: dict[Flavour | None, type] = {SINGLE: np.float32, HALF: np.float16}
_BY_TYPE = dict.fromkeys([bool, int, float, complex], PYTHON) | {np.float64: None}
_BY_DTYPE = {"f": SINGLE, "F": SINGLE, "e": HALF}
_BY_NAME = {"Series": PANDAS, "DataFrame": PANDAS, "Frame": PANDAS, "matrix": MATRIX}


def of_dtype(dtype: np.dtype) -> Flavour | None:
    return _BY_DTYPE.get(dtype.char)


def of_known(value: Any) -> Flavour | None:
    kind = type(value)
    if kind in _BY_TYPE:
        return _BY_TYPE[kind]
    if kind is np.ndarray:
        return of_dtype(value.dtype) or (None if value.shape else BOXED)
    if issubclass(kind, np.generic):
        return of_dtype(value.dtype)
    if kind.__name__.endswith("_matrix") and is_sparse(value):
        return MATRIX
    if kind.__name__ in _BY_NAME and kind.__module__.startswith(("pandas", "numpy", "talweg")):
        return _BY_NAME[kind.__name__]
    return None


def of_operation(operands: list[Flavour | None]) -> Flavour | None:
    """An operator gives a Python number only if it is given nothing else."""
    if all(each is PYTHON or each is EITHER for each in operands):
        return EITHER if EITHER in operands else PYTHON
    return None


def of_choice(candidates: list[Flavour | None]) -> Flavour | None:
    """For a value that is one of several."""
    if len(set(candidates)) == 1:
        return candidates[0]
    return EITHER if PYTHON in candidates or EITHER in candidates else None
