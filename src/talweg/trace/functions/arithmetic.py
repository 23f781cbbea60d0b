"""Elementwise functions of NumPy and math."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph import Kind, Node, constant, full, reshape, uniform
from talweg.graph import elementwise as e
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


def _bitwise(logical: Callable[..., Node]) -> Callable[..., Node]:
    def function(*operands: Node) -> Node:
        if any(each.kind is not BOOL for each in operands):
            raise TypeError("bitwise operations trace only on booleans")
        return logical(*operands)

    return function


def _multiply(a: Node, b: Node) -> Node:
    return e.square(a) if a is b else a * b


def power(x: Node, y: Exponent) -> Node:
    if uniform(x) == math.e:
        return e.exp(y)
    if REAL in (x.kind, y.kind):
        return e.power(x, y)
    if (exponent := uniform(y)) is not None and exponent > 0:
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
    return e.select(isinf(high), high, high + e.softplus(low - high))


def isnan(x: Node) -> Node:
    return ~e.equal(x, x)


def isinf(x: Node) -> Node:
    return e.equal(e.absolute(x), math.inf)


def floor(x: Node) -> Node:
    """Integers stay as they are, since a real cannot hold a large one."""
    return e.floor(x) if x.kind is REAL else x


def ceil(x: Node) -> Node:
    return -floor(-x)


def trunc(x: Node) -> Node:
    return e.select(x < 0, ceil(x), floor(x))


def _fmod(a: Node, b: Node) -> Node:
    rest = e.remainder(e.absolute(a), e.absolute(b))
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
    a = e.maximum(a, low) if low else a
    return e.minimum(a, high) if high else a


@rule("round around", form="elementwise")
def _round(a: Node, decimals: int = 0) -> Node:
    if a.kind is not REAL and decimals >= 0:
        return a
    return e.cast(e.rint(a * 10.0**decimals) / 10.0**decimals, a.kind)


@rule("nan_to_num", form="elementwise")
def _nan_to_num(
    x: Node, *, nan: Node | None = None, posinf: Node | None = None, neginf: Node | None = None
) -> Node:
    largest = np.finfo(float).max
    extreme = e.select(x > 0, posinf or largest, neginf or -largest)
    return e.select(isnan(x), nan or 0.0, e.select(isinf(x), extreme, x))


@rule("isclose", form="elementwise")
def isclose(a: Node, b: Node, rtol: float = 1e-5, atol: float = 1e-8) -> Node:
    return (e.absolute(a - b) <= atol + rtol * e.absolute(b)) & ~isinf(b) | e.equal(a, b)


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


_SAME_NAME = """subtract negative divide floor_divide remainder absolute square sqrt cbrt exp expm1
    log log1p sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh
    rint less less_equal equal"""
_NUMPY: dict[str, Callable[..., Node]] = {name: getattr(e, name) for name in _SAME_NAME.split()} | {
    "add": _or_logical(e.add, e.logical_or),
    "multiply": _or_logical(_multiply, e.logical_and),
    "maximum": _or_logical(e.maximum, e.logical_or),
    "minimum": _or_logical(e.minimum, e.logical_and),
    "fmax": lambda a, b: e.select(isnan(a), b, e.select(isnan(b), a, e.maximum(a, b))),
    "fmin": lambda a, b: e.select(isnan(a), b, e.select(isnan(b), a, e.minimum(a, b))),
    "power": power,
    "float_power": _float_power,
    "positive conjugate conj real": lambda x: x,
    "imag": lambda x: full(x.shape, 0),
    "fabs": lambda x: e.absolute(real(x)),
    "sign": lambda x: e.cast(e.sign(x), x.kind),
    "copysign": lambda x, y: e.select((y < 0) | (1 / y < 0), -1.0, 1.0) * e.absolute(x),
    "heaviside": lambda x, at_zero: e.select(e.equal(x, 0), at_zero, real(x > 0)),
    "reciprocal": lambda x: 1 / x,
    "floor": floor,
    "ceil": ceil,
    "trunc fix": trunc,
    "fmod": _fmod,
    "exp2": lambda x: e.power(2.0, x),
    "log2": lambda x: e.log(x) / math.log(2),
    "log10": lambda x: e.log(x) / math.log(10),
    "logaddexp": logaddexp,
    "hypot": lambda a, b: e.sqrt(e.square(real(a)) + e.square(real(b))),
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
    "isnan": isnan,
    "isinf": isinf,
    "isfinite": lambda x: e.absolute(x) < math.inf,
}
for _names, _function in _NUMPY.items():
    define("numpy", _names, _function, "elementwise")
define("attribute", "imag", _NUMPY["imag"])
define("method", "abs", e.absolute, "elementwise")
define("method", "pow", power, "elementwise")


def on_numbers(function: Callable[..., Node], kind: Kind | None = None) -> Callable[..., Node]:
    """The math module takes arrays of one element, and returns numbers."""

    def converted(*operands: Node) -> Node:
        result = function(*[real(reshape(each, ())) for each in operands])
        return result if kind is None else e.cast(result, kind)

    return converted


_AS_IN_NUMPY = """sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh fabs copysign
    fmod isnan isinf isfinite degrees radians"""
_INVERTED = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
_BY_NAME = {name: function for names, function in _NUMPY.items() for name in names.split()}
_MATH = {name: _BY_NAME[name] for name in _AS_IN_NUMPY.split()} | {
    **{f"a{name}": _BY_NAME[f"arc{name}"] for name in _INVERTED},
    "log": lambda x, base=None: e.log(x) / e.log(base) if base else e.log(x),
    "hypot": lambda *sides: e.sqrt(functools.reduce(e.add, map(e.square, sides))),
}
for _names, _function in _MATH.items():
    define("math", _names, on_numbers(_function))
for _names in ("floor", "ceil", "trunc"):
    define("math", _names, on_numbers(_BY_NAME[_names], INTEGER))
define("math", "pow", _float_power)
