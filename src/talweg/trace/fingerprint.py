"""Tells that a function would be traced as before, without tracing it."""

import types
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np

from talweg.trace.control_flow.bytecode import globals_of, has_instruction, within

_MOST_BYTES = 1 << 18  # of an array, which are compared in less time than a trace takes
_DEEPEST = 8  # functions that call each other
_FUNCTIONS = types.FunctionType, types.BuiltinFunctionType, type(np.sum)
_NUMBERS = int, float, complex, np.number, np.bool_
# Libraries whose functions depend on their arguments alone, and the names that lead further.
_PURE = {"numpy", "scipy", "math", "cmath", "operator", "_operator", "functools", "itertools"}
_OUTWARD = {
    "globals", "eval", "exec", "__import__", "open", "input", "random", "io", "npyio", "datasets",
    "load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap",
}  # fmt: skip


class _Changeable(Exception):
    """The function reaches something that could change unseen, such as a list."""


class _Same:
    """Equal for one array only: a trace borrows those that it captures, and is right only while
    they hold what they did."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __hash__(self) -> int:
        return id(self.array)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.array is other.array


def fingerprint(function: Any) -> Hashable | None:
    """Its code and the values that it reaches, if those are all numbers, small arrays, text,
    parts of mathematical libraries and other such functions. Otherwise None."""
    try:
        return _key(function, _DEEPEST)
    except (_Changeable, ValueError):  # the latter is an empty cell's
        return None


def _key(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind is types.ModuleType and _is_pure(value.__name__):
        return value
    if kind in _FUNCTIONS and _is_pure(f"{value.__module__}.{value.__name__}"):
        if not getattr(value, "__closure__", None):
            return value
    elif kind is types.FunctionType and depth:
        space, code = value.__globals__, value.__code__
        if not (value.__dict__ or value.__kwdefaults__):
            reached = [space[name] for name in _names(code) if name in space]
            reached += [cell.cell_contents for cell in value.__closure__ or ()]
            reached.append(value.__defaults__)
            return code, code.co_filename, *[_key(each, depth - 1) for each in reached]
    if kind is tuple:
        return tuple([_key(each, depth) for each in value])
    if value is None or kind is str or kind is np.ufunc:
        return value
    if isinstance(value, _NUMBERS) and kind.__module__ in ("builtins", "numpy"):
        return kind, value.hex() if isinstance(value, float) else value  # -0.0 equals 0.0
    if kind is np.ndarray and value.dtype.kind in "biufc":
        owner = value if value.base is None else value.base  # which the key keeps alive
        if type(owner) is np.ndarray and max(owner.nbytes, value.nbytes) <= _MOST_BYTES:
            return _Same(value), value.shape, value.strides, value.dtype, value.tobytes()
    raise _Changeable


@lru_cache(maxsize=256)
def _is_pure(name: str) -> bool:
    parts = name.split(".")
    return parts[0] in _PURE and not _OUTWARD.intersection(parts)


@lru_cache(maxsize=256)
def _names(code: types.CodeType) -> tuple[str, ...]:
    """All that may be globals. Code that imports, reads or looks names up could reach anything."""
    names, _ = globals_of(code)
    imports = any(has_instruction(each, "IMPORT_NAME") for each in within(code))
    if imports or _OUTWARD.intersection(names):
        raise _Changeable
    return names
