"""Calls to the functions of the C library and of SciPy, one lane at a time."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache, wraps

from talweg.backends.native.ir import Value


@cache
def _address(name: str) -> int:
    """A function of doubles in the C library, or failing that in SciPy's."""
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    if hasattr(library, name):
        return int(ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0)
    from scipy.special import cython_special

    label = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    for key, capsule in cython_special.__pyx_capi__.items():
        signature = label(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
        if key.removeprefix("__pyx_fuse_").lstrip("0123456789") == name and signature.startswith(
            b"double (double, int"
        ):
            return int(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature))
    raise NotImplementedError(name)


def in_double(function: Callable[..., Value]) -> Callable[..., Value]:
    @wraps(function)
    def converted(*operands: Value) -> Value:
        wide = [x.convert("fpext", "double") for x in operands[0].code.match(*operands)]
        return function(*wide).convert("fptrunc", operands[0].element)

    return converted


def library(name: str) -> Callable[..., Value]:
    """One call for each lane. SciPy's functions take a last integer, which C's never read."""

    @in_double
    def call(*operands: Value) -> Value:
        code, target = operands[0].code, f"inttoptr (i64 {_address(name)} to ptr)"
        results = []
        for lane in range(operands[0].lanes):
            scalars = [x.lane(lane) for x in operands]
            text = f"call double {target}({', '.join(map(str, scalars))}, i32 0)"
            results.append(code.write(text, "double", 1, *scalars))
        return code.vector(results)

    return call


def or_library(name: str, rare: Value, usual: Value, *operands: Value) -> Value:
    """`usual`, but the library's result in the lanes where `rare` holds."""
    code = usual.code
    return code.unless(rare, usual, lambda: library(name)(*map(code.pinned, operands)))
