"""Calls to the functions of the C library and of SciPy, one lane at a time."""

from collections.abc import Callable
from functools import wraps

from talweg.backends.native.ir import Value
from talweg.backends.native.linking import PREFIX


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
        code, target = operands[0].code, f"@{PREFIX}{name}"
        code.declarations.add(f"declare double {target}({'double, ' * len(operands)}i32)")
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
