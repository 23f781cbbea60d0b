"""Elementwise functions of NumPy and math."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph import Kind, Node, constant, full, reshape, uniform
from talweg.graph import elementwise as e
from talweg.graph.elementwise import isinf, isnan
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Exponent, Rule, Selection, define, lift, rule

BOOL, INTEGER, REAL = Kind


def truth(x: Node) -> Node:
    return e.cast(x, BOOL)


def real(x: Node) -> Node:
    return e.cast(x, REAL)


def _or_logical(arithmetic: Callable[..., Node], logical: Callable[..., Node]) -> Any:
    """On two booleans, NumPy's sums and products are logical."""
    return lambda a, b: (logical if a.kind is b.kind is BOOL else arithmetic)(a, b)


maximum = _or_logical(e.maximum, e.logical_or)
minimum = _or_logical(e.minimum, e.logical_and)


def absolute(x: Node) -> Node:
    return x if x.kind is BOOL else e.absolute(x)


def _bitwise(logical: Callable[..., Node]) -> Callable[..., Node]:
    def function(*operands: Node) -> Node:
        if any(each.kind is not BOOL for each in operands):
            raise TypeError("bitwise operations trace only on booleans")
        return logical(*operands)

    return function


def _is_zero(x: Node, sign: int) -> bool:
    return uniform(x) == 0 and math.copysign(1, uniform(x)) == sign


def add(a: Node, b: Node) -> Node:
    """The graph drops a zero term, but 0 + -0 is 0, and that sign shows in an angle."""
    return _signed(a + b, _is_zero(a, 1) or _is_zero(b, 1))


def subtract(a: Node, b: Node) -> Node:
    return _signed(a - b, _is_zero(a, 1) or _is_zero(b, -1))


def _signed(x: Node, plus_zero: bool) -> Node:
    return e.plus_zero(x) if plus_zero and x.kind is REAL else x


def _multiply(a: Node, b: Node) -> Node:
    return e.square(a) if a is b else a * b


def power(x: Node, y: Exponent) -> Node:
    if uniform(x) == math.e:
        return e.exp(y)
    if REAL not in (x.kind, y.kind) and (exponent := uniform(y)) is not None and exponent > 0:
        return functools.reduce(_multiply, [x] * exponent)
    return e.power(x, y)


def _float_power(x: Node, y: Exponent) -> Node:
    return e.power(x, y)


def logaddexp(a: Node, b: Node) -> Node:
    """Smooth at a tie: each side of the choice is the whole function, in its stable form."""
    for x, other in ((a, b), (b, a)):
        if uniform(other) == 0:
            return e.softplus(x)
    high, low = e.select(a < b, b, a), e.select(a < b, a, b)
    return high + e.softplus(e.select(e.equal(a, b) & isinf(a), 0.0, low - high))


def floor(x: Node) -> Node:
    """Integers stay as they are, since a real cannot hold a large one."""
    return e.floor(x) if x.kind is REAL else x


def ceil(x: Node) -> Node:
    return -floor(-x) if x.kind is REAL else x


def trunc(x: Node) -> Node:
    return e.select(x < 0, ceil(x), floor(x))


def _fmod(a: Node, b: Node) -> Node:
    rest = e.remainder(e.select(a < 0, -a, a), e.absolute(b))
    return e.select(a < 0, -rest, rest)


def _sinc(x: Node) -> Node:
    t = e.square(math.pi * x)
    series = 1 - t / 6 * (1 - t / 20 * (1 - t / 42 * (1 - t / 72)))
    return e.select(t < 1e-2, series, e.sin(math.pi * x) / (math.pi * x))


@rule("clip", form="elementwise")
def clip(
    a: Node,
    a_min: Node | None = None,
    a_max: Node | None = None,
    *,
    min: Node | None = None,
    max: Node | None = None,
    lower: Node | None = None,
    upper: Node | None = None,
) -> Node:
    low, high = a_min or min or lower, a_max or max or upper
    a = maximum(a, low) if low else a
    return minimum(a, high) if high else a


@rule("round around", form="elementwise")
def _round(a: Node, decimals: int = 0) -> Node:
    if a.kind is INTEGER and decimals >= 0:
        return a
    unit = 10.0 ** abs(decimals)
    rounded = e.rint(a / unit) * unit if decimals < 0 else e.rint(a * unit) / unit
    return e.cast(rounded, INTEGER if a.kind is INTEGER else REAL)


@rule("nan_to_num", form="elementwise")
def _nan_to_num(
    x: Node, *, nan: Node | None = None, posinf: Node | None = None, neginf: Node | None = None
) -> Node:
    if x.kind is not REAL:
        return x
    largest = np.finfo(float).max
    extreme = e.select(x > 0, posinf or largest, neginf or -largest)
    return e.select(isnan(x), nan or 0.0, e.select(isinf(x), extreme, x))


@rule("isclose", form="elementwise")
def isclose(
    a: Node, b: Node, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Node:
    close = (e.absolute(a - b) <= atol + rtol * e.absolute(b)) & ~isinf(b) | e.equal(a, b)
    return close | isnan(a) & isnan(b) if equal_nan else close


@rule("nonzero")
def _nonzero(a: Node) -> tuple[Selection]:
    if a.ndim != 1:
        raise ValueError("computed positions trace only along one axis")
    return (Selection(constant(np.arange(a.size)), truth(a)),)


_choose = Rule(e.select, "elementwise")


@rule("where")
def _where(condition: Any, *sides: Any) -> Any:
    return _choose(condition, *sides) if sides else _nonzero(lift(condition))


@rule("select")
def _select(condlist: list[Node], choicelist: list[Node], default: Node | None = None) -> Node:
    result = default or constant(0)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = e.select(condition, choice, result)
    return result


@rule("astype")
def astype(x: Node, dtype: np.dtype, copy: bool = True) -> Node:
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufO":
        raise TypeError(f"only real numbers are traced, not {dtype}")
    if x.kind is not BOOL and (dtype.kind == "u" or dtype in (np.int8, np.int16, np.float16)):
        refuse(f"a conversion to {dtype} may wrap or round", "Convert to int or float")
    active.get().single |= dtype == np.float32
    return e.cast(x, Kind.of(dtype))


def primitive(operation: Callable[..., Node], arity: int = 1) -> Callable[..., Node]:
    """A ufunc's next argument is `out`, which the operation would take for an operand."""
    return (lambda x: operation(x)) if arity == 1 else lambda a, b: operation(a, b)


_SAME_NAME = """negative hypot divide floor_divide remainder square sqrt cbrt exp expm1
    log log1p sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh
    rint less less_equal equal"""
_NUMPY: dict[str, Callable[..., Node]] = {
    **{name: primitive(getattr(e, name), getattr(np, name).nin) for name in _SAME_NAME.split()},
    "add": _or_logical(add, e.logical_or),
    "subtract": subtract,
    "multiply": _or_logical(_multiply, e.logical_and),
    "maximum": maximum,
    "minimum": minimum,
    "absolute": absolute,
    "fmax": lambda a, b: e.select(isnan(a), b, e.select(isnan(b), a, maximum(a, b))),
    "fmin": lambda a, b: e.select(isnan(a), b, e.select(isnan(b), a, minimum(a, b))),
    "power": power,
    "float_power": _float_power,
    "positive real": lambda x: x,
    "conjugate conj": lambda x: e.cast(x, max(x.kind, INTEGER)),
    "imag": lambda x: full(x.shape, 0, x.kind),
    "fabs": lambda x: e.absolute(real(x)),
    "sign": lambda x: e.cast(e.sign(x), x.kind),
    "copysign": lambda x, y: e.select((y < 0) | (1 / y < 0), -1.0, 1.0) * e.absolute(x),
    "heaviside": lambda x, at_zero: e.select(e.equal(x, 0), at_zero, e.maximum(e.sign(x), 0)),
    "reciprocal": lambda x: 1 / x if x.kind is REAL else e.cast(1 / x, INTEGER),
    "floor": floor,
    "ceil": ceil,
    "trunc fix": trunc,
    "fmod": _fmod,
    "exp2": lambda x: e.power(2.0, x),
    "log2": lambda x: e.log(x) / math.log(2),
    "log10": lambda x: e.log(x) / math.log(10),
    "logaddexp": logaddexp,
    "sinc": _sinc,
    "deg2rad radians": lambda x: x * (math.pi / 180),
    "rad2deg degrees": lambda x: x * (180 / math.pi),
    "greater": lambda a, b: a > b,
    "greater_equal": lambda a, b: a >= b,
    "not_equal": lambda a, b: ~e.equal(a, b),
    "logical_and": lambda a, b: truth(a) & truth(b),
    "logical_or": lambda a, b: truth(a) | truth(b),
    "logical_xor": lambda a, b: ~e.equal(truth(a), truth(b)),
    "logical_not": lambda x: ~truth(x),
    "bitwise_and": _bitwise(e.logical_and),
    "bitwise_or": _bitwise(e.logical_or),
    "bitwise_xor": _bitwise(lambda a, b: ~e.equal(a, b)),
    "invert": _bitwise(e.logical_not),
    "isnan": primitive(isnan),
    "isinf": primitive(isinf),
    "isfinite": primitive(e.isfinite),
}
for _names, _function in _NUMPY.items():
    define("numpy", _names, _function, "elementwise")
define("attribute", "imag", _NUMPY["imag"])
define("method", "abs", absolute, "elementwise")
define("method", "pow", power, "elementwise")


def on_numbers(function: Callable[..., Node], kind: Kind | None = None) -> Callable[..., Node]:
    """The math module takes arrays of one element, and returns numbers."""

    def converted(*operands: Node) -> Node:
        result = function(*[real(reshape(each, ())) for each in operands])
        return result if kind is None else e.cast(result, kind)

    return converted


def whole_from_logarithm(logarithm: Node) -> Node:
    """A whole number from its logarithm. From e³⁶ on, every float is whole."""
    return e.select(logarithm < 36, e.rint(e.exp(logarithm)), e.exp(logarithm))


def _log_of_count(x: Node) -> Node:
    """Python's counts never overflow, so the logarithm of a factorial is finite."""
    logarithm = x.inputs[0].inputs[:1] if x.operation is e.select else ()
    return logarithm[0] if logarithm and x is whole_from_logarithm(logarithm[0]) else e.log(x)


def _math_log(x: Node, base: Node | None = None) -> Node:
    return _log_of_count(x) / _log_of_count(base) if base else _log_of_count(x)


def length(*sides: Node) -> Node:
    return functools.reduce(e.hypot, sides) if len(sides) > 1 else e.absolute(sides[0])


_AS_IN_NUMPY = """sqrt cbrt exp exp2 expm1 log1p sin cos tan sinh cosh tanh fabs copysign fmod
    isnan isinf isfinite degrees radians"""
_INVERTED = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
_BY_NAME = {name: function for names, function in _NUMPY.items() for name in names.split()}
_MATH = {name: _BY_NAME[name] for name in _AS_IN_NUMPY.split()} | {
    **{f"a{name}": _BY_NAME[f"arc{name}"] for name in _INVERTED},
    "log": _math_log,
    "log2": lambda x: _log_of_count(x) / math.log(2),
    "log10": lambda x: _log_of_count(x) / math.log(10),
    "hypot": length,
}
for _names, _function in _MATH.items():
    define("math", _names, on_numbers(_function))
for _names in ("floor", "ceil", "trunc"):
    define("math", _names, on_numbers(_BY_NAME[_names], INTEGER))
define("math", "pow", _float_power)
