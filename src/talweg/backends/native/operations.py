"""The instructions for each elementwise operation of the graph."""

import math
import operator
from collections.abc import Callable
from typing import Any

from talweg.backends.native import elementary, special
from talweg.backends.native.ir import REALS, Value
from talweg.backends.native.library import library
from talweg.graph.random import GAMMA, LAST_SHIFT, ROUNDS


def convert(x: Value, element: str, unsigned: bool = False) -> Value:
    """As `astype`. A real that no integer can hold becomes an arbitrary one."""
    unsigned = unsigned or x.element == "i1"
    if x.element == element:
        return x
    if element == "i1":
        return x.differs(0)
    if x.element in REALS:
        if element in REALS:
            return x.convert("fpext" if element == "double" else "fptrunc", element)
        whole = x.convert("fptosi", element)
        return x.code.write(f"freeze {whole}", element, x.lanes, whole)
    if element in REALS:
        return x.convert("uitofp" if unsigned else "sitofp", element)
    return x.convert("zext" if unsigned else "sext", element)


def _extreme(beats: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """NaN wins, as in NumPy."""

    def extreme(a: Value, b: Value) -> Value:
        if a.element == "i1":
            return a | b
        a, b = (b, a) if a.literal is not None else (a, b)
        replace = beats(b, a)
        if a.element in REALS and (b.literal is None or math.isnan(b.literal)):
            replace = replace | b.differs(b)
        return a.code.select(replace, b, a)

    return extreme


def _absolute(x: Value) -> Value:
    return elementary.absolute(x) if x.element in REALS else x.code.select(x < 0, -x, x)


def _divide_down(a: Value, b: Value) -> tuple[Value, Value]:
    """NumPy's quotient and remainder, which round down and survive a zero divisor."""
    code = a.code
    if a.element in REALS:
        rest = library("fmod")(a, b)
        quotient = code.select(b.equals(0), a / b, code.intrinsic("roundeven", (a - rest) / b))
    else:
        divisor = code.select(b.equals(0) | b.equals(-1), 1, b)  # those two can trap
        rest = code.binary("srem", a, divisor)
        quotient = code.select(b.equals(divisor), a / divisor, a * b)
    wrong_side = ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))
    return code.select(wrong_side, quotient - 1, quotient), code.select(wrong_side, rest + b, rest)


def _random_bits(key: Value, counter: Value, digits: int) -> Value:
    binary = key.code.binary

    def times(z: Value, factor: int) -> Value:
        return binary("mul", z, factor - (1 << 64))  # all three have their highest bit set

    z = binary("add", key, times(binary("add", counter, 1), GAMMA))
    for shift, factor in ROUNDS:
        z = times(binary("xor", z, binary("lshr", z, shift)), factor)
    return binary("lshr", binary("xor", z, binary("lshr", z, LAST_SHIFT)), 64 - digits)


def _intrinsic(name: str) -> Callable[[Value], Value]:
    return lambda x: x.code.intrinsic(name, x)


# Each takes its operands' values, and then the node's detail if it has one.
INSTRUCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "chain": lambda a, b: a.code.select(a.equals(0) | b.equals(0), 0, a * b),
    "absorb": lambda a, b: a.code.select(a.equals(0), 0, a * b),
    "held": lambda x: x,
    "worst": lambda x: x,
    "tangent_error": lambda x, *_: x.code.constant(0, x.element),
    "plus_zero": lambda x: x + 0.0,
    "hypot": elementary.hypot,
    "square": lambda x: x * x,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": Value.equals,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.invert,
    "select": lambda condition, yes, no: condition.code.select(condition, yes, no),
    "maximum": _extreme(operator.gt),
    "minimum": _extreme(operator.lt),
    "absolute": _absolute,
    "sign": lambda x: x.code.select(x > 0, 1, x.code.select(x < 0, -1, x)),
    "floor_divide": lambda a, b: _divide_down(a, b)[0],
    "remainder": lambda a, b: _divide_down(a, b)[1],
    "random_bits": _random_bits,
    "floor": _intrinsic("floor"),
    "rint": _intrinsic("roundeven"),
    "to_single": lambda x: convert(convert(x, "float"), x.element),
    "roundoff": lambda x: x * 2.0 ** (-52 if x.element == "double" else -23),
    "sqrt": _intrinsic("sqrt"),
    **{name: getattr(elementary, name) for name in ("exp", "expm1", "log", "log1p", "power")},
    **{name: getattr(elementary, name) for name in ("softplus", "sigmoid", "tanh", "sin", "cos")},
    **{
        name: getattr(special, name) for name in ("gammaln", "polygamma", "erf", "erfc", "log_ndtr")
    },
    **{name: library(name) for name in ("tan", "sinh", "cosh", "cbrt", "j0", "j1", "ndtri")},
    **{
        f"arc{name}": library(f"a{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
}
