"""Elementary functions as straight vector code, within a few ulp over the whole range.

LLVM would turn its own into one library call for each lane. Here the argument is reduced to a
short interval, on which a Taylor polynomial is exact to rounding. Arguments that are both rare
and hard go to the C library after all.
"""

import ctypes
import math
import sys
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import NamedTuple

from talweg.backends.native.ir import Operand, Value


class _Format(NamedTuple):
    bits: str  # the integer type of the same size
    fraction: int  # bits
    bias: int  # of the exponent
    exp_terms: int
    log_terms: int
    ln2_high: float  # ln 2 cut short, so that its product with an exponent is exact
    ln2_low: float


_FORMATS = {
    "double": _Format("i64", 52, 1023, 12, 9, 2977044471 / 2**32, 1.9082149292705877e-10),
    "float": _Format("i32", 23, 127, 6, 4, 45426 / 2**16, math.log(2) - 45426 / 2**16),
}
_HALF_PI = 0x1921FB54442D18469898CC51701B839A252049C1  # π/2 · 2¹⁵⁶
_HALF_PI_PARTS = [(_HALF_PI >> shift) % 2**33 * 2.0 ** (shift - 156) for shift in (124, 91, 58, 25)]
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B₂, B₄, ...
_ASYMPTOTIC = 10  # from here on, the series in those numbers are exact to rounding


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


def _or_library(name: str, rare: Value, usual: Value, *operands: Value) -> Value:
    code = usual.code
    return code.unless(rare, usual, lambda: library(name)(*map(code.pinned, operands)))


def polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Σ cₖxᵏ by Estrin's scheme, whose chain of dependent steps is short."""
    terms = list(coefficients)
    while len(terms) > 1:
        pairs = [x * high + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = [*pairs, *terms[2 * len(pairs) :]]
        x = x * x if len(terms) > 1 else x
    return x.code.match(x, terms[0])[1]


def absolute(x: Value) -> Value:
    return x.code.intrinsic("fabs", x)


def _clamp(x: Value, low: float | None, high: float | None) -> Value:
    """NaN stays NaN."""
    x = x if low is None else x.code.select(x < low, low, x)
    return x if high is None else x.code.select(x > high, high, x)


def _nearest(x: Value) -> tuple[Value, Value]:
    """The nearest whole number, as a real and as an integer: a huge addend rounds it off."""
    form = _FORMATS[x.element]
    huge = x.code.constant(1.5 * 2.0**form.fraction, x.element)
    shifted = x + huge
    return shifted - huge, shifted.convert("bitcast", form.bits) - huge.convert(
        "bitcast", form.bits
    )


def _power_of_two(k: Value, element: str) -> Value:
    form = _FORMATS[element]
    return ((k + form.bias) << form.fraction).convert("bitcast", element)


def _split_exp(x: Value) -> tuple[Value, Value]:
    """k and e with exp(x) = 2ᵏ·(1 + e)."""
    form = _FORMATS[x.element]
    k, whole = _nearest(x * (1 / math.log(2)))
    r = x - k * form.ln2_high - k * form.ln2_low
    tail = polynomial(r, [1 / math.factorial(n + 2) for n in range(form.exp_terms)])
    return whole, r * r * tail + r


def _exp_limits(x: Value) -> tuple[float, float]:
    """Just past where exp gives zero and infinity."""
    form = _FORMATS[x.element]
    return -(form.bias + form.fraction + 2) * math.log(2), (form.bias + 1.25) * math.log(2)


def exp(x: Value, nonpositive: bool = False) -> Value:
    low, high = _exp_limits(x)
    k, e = _split_exp(_clamp(x, low, None if nonpositive else high))
    half = k >> 1  # 2ᵏ in two factors, so that the last product rounds into the subnormals
    first = _power_of_two(half, x.element)
    return (e * first + first) * _power_of_two(k - half, x.element)


def expm1(x: Value) -> Value:
    k, e = _split_exp(_clamp(x, -40, _exp_limits(x)[1]))
    half = _power_of_two(k - 1, x.element)
    return x.code.select(k.equals(0), e, (e * half + (half - 0.5)) * 2)


def _split_log(x: Value) -> tuple[Value, Value, Value]:
    """k, f and a small c with log(x) = k·ln 2 + f − c, for a positive normal x.

    With x = 2ᵏ(1 + f) and s = f / (2 + f), log(1 + f) = 2·artanh(s) = f − s·(f − 2s²/3 − ...).
    """
    form = _FORMATS[x.element]
    bits = x.convert("bitcast", form.bits)
    lowest = x.code.constant(math.sqrt(0.5), x.element).convert("bitcast", form.bits)
    k = (bits - lowest) >> form.fraction
    f = (bits - (k << form.fraction)).convert("bitcast", x.element) - 1
    s = f / (f + 2)
    series = s * s * polynomial(s * s, [2 / (2 * n + 3) for n in range(form.log_terms)])
    return k.convert("trunc", "i32").convert("sitofp", x.element), f, s * (f - series)


def _join_log(k: Value, f: Value, c: Value) -> Value:
    form = _FORMATS[k.element]
    return k * form.ln2_high + (f - (c - k * form.ln2_low))


def _log_at_the_ends(x: Value, usual: Value) -> Value:
    code = x.code
    ends = code.select(x.equals(0), -math.inf, code.select(x < 0, math.nan, x))
    return code.select((x > 0) & (x < math.inf), usual, ends)


def log(x: Value) -> Value:
    form, code = _FORMATS[x.element], x.code
    subnormal = x < 2.0 ** (1 - form.bias)
    k, f, c = _split_log(code.select(subnormal, x * 2.0**form.fraction, x))
    return _log_at_the_ends(x, _join_log(code.select(subnormal, k - form.fraction, k), f, c))


def log1p(x: Value) -> Value:
    u = x + 1
    k, f, c = _split_log(u)
    return _log_at_the_ends(u, _join_log(k, f, c - (x - (u - 1)) / u))  # what 1 + x rounded off


def softplus(x: Value) -> Value:
    """max(x, 0) + log(1 + e) for e = exp(−|x|) in [0, 1], which needs no bit tricks."""
    form, code = _FORMATS[x.element], x.code
    e = exp(-absolute(x), nonpositive=True)
    halved = e > math.sqrt(2) - 1
    f = code.select(halved, e * 0.5 - 0.5, e)
    s = f / (f + 2)
    series = s * s * polynomial(s * s, [2 / (2 * n + 3) for n in range(form.log_terms)])
    part = f - s * (f - series)
    return _clamp(x, 0, None) + code.select(halved, part + math.log(2), part)


def sigmoid(x: Value, negated: bool = False) -> Value:
    """The sigmoid of x or of −x. Both share their exponential with `softplus`."""
    e = exp(-absolute(x), nonpositive=True)
    return x.code.select(x <= 0 if negated else x >= 0, 1, e) / (e + 1)


def tanh(x: Value) -> Value:
    t = expm1(_clamp(absolute(x), None, 20) * 2)
    return x.code.intrinsic("copysign", t / (t + 2), x)


def _sine(x: Value, quarter_turns: int, name: str) -> Value:
    code = x.code
    k, whole = _nearest(x * (2 / math.pi))
    r = x
    for part in _HALF_PI_PARTS:  # each has 33 bits, so its product with k < 2²⁰ is exact
        r = r - k * part
    z = r * r
    odd = r * z * polynomial(z, [(-1) ** (n + 1) / math.factorial(2 * n + 3) for n in range(8)]) + r
    even = z * polynomial(z, [(-1) ** (n + 1) / math.factorial(2 * n + 2) for n in range(8)]) + 1
    quadrant = whole + quarter_turns
    size = code.select((quadrant & 1).equals(0), odd, even)
    return _or_library(
        name, absolute(x) > 1e6, code.select((quadrant & 2).equals(0), size, -size), x
    )


@in_double
def sin(x: Value) -> Value:
    return _sine(x, 0, "sin")


@in_double
def cos(x: Value) -> Value:
    return _sine(x, 1, "cos")


@in_double
def power(x: Value, y: Value) -> Value:
    """exp(y·log x), with the logarithm and the product carried in two parts."""
    form, code = _FORMATS["double"], x.code
    k, f, c = _split_log(x)
    whole, small = k * form.ln2_high, k * form.ln2_low - c
    first = whole + f
    high = first + small
    low = (first - high) + small + ((whole - first) + f)
    product = code.intrinsic("fma", y, high, 0.0)
    error = code.intrinsic("fma", y, high, -product) + y * low
    result = exp(product)
    ordinary = (x >= sys.float_info.min) & (x < math.inf) & (absolute(y) < 16) & (product < 700)
    vanishes = x.equals(0) & (y > 0)
    usual = code.select(vanishes, 0, result * error + result)
    return _or_library("pow", ~(ordinary | vanishes), usual, x, y)


def _shift(x: Value) -> tuple[Value, Value, Value]:
    """z ≥ 10 and, with P = x(x + 1)···(z − 1) so that Γ(z) = P·Γ(x), P and its derivative."""
    code, small = x.code, x < _ASYMPTOTIC
    # (x + j)(x + 9 − j) = t + j(9 − j), for t = x(x + 9)
    t = x * (x + (_ASYMPTOTIC - 1))
    product, slope = t, code.match(x, 1.0)[1]
    for j in range(1, _ASYMPTOTIC // 2):
        factor = t + j * (_ASYMPTOTIC - 1 - j)
        product, slope = product * factor, slope * factor + product
    slope = slope * (x * 2 + (_ASYMPTOTIC - 1))
    z = code.select(small, x + _ASYMPTOTIC, x)
    return z, code.select(small, product, 1), code.select(small, slope, 0)


def _outside_series(x: Value) -> Value:
    return (x < 1e-300) | (x > 1e300)


@in_double
def gammaln(x: Value) -> Value:
    """Stirling's series. Near the zeros at 1 and 2 the error is absolute: about 1e-14."""
    z, product, _ = _shift(x)
    inverse = 1 / z
    terms = [b / ((2 * n + 2) * (2 * n + 1)) for n, b in enumerate(_BERNOULLI)]
    series = inverse * polynomial(inverse * inverse, terms) + 0.5 * math.log(2 * math.pi)
    usual = (z - 0.5) * _join_log(*_split_log(z)) - z - _join_log(*_split_log(product)) + series
    return _or_library("gammaln", _outside_series(x), usual, x)


@in_double
def digamma(x: Value) -> Value:
    z, product, slope = _shift(x)
    inverse = 1 / z
    terms = [b / (2 * n + 2) for n, b in enumerate(_BERNOULLI)]
    series = inverse * inverse * polynomial(inverse * inverse, terms) + inverse * 0.5
    usual = _join_log(*_split_log(z)) - series - slope / product
    return _or_library("psi", _outside_series(x), usual, x)
