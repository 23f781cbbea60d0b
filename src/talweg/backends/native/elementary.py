"""Elementary functions as straight vector code, within a few ulp over the whole range.

LLVM would turn its own into one library call for each lane. Here the argument is reduced to a
short interval, on which a Taylor polynomial is exact to rounding. Arguments that are both rare
and hard go to the C library after all.
"""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

from talweg.backends.native.ir import Operand, Value
from talweg.backends.native.library import in_double, or_library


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


def hypot(a: Value, b: Value) -> Value:
    """Where the squares would leave the range, both sides are first scaled by a power of two."""
    code, form = a.code, _FORMATS[a.element]
    limit, factor = 2.0 ** (form.bias // 3), 2.0 ** (form.bias * 3 // 4)
    size, one = absolute(a) + absolute(b), code.constant(1.0, a.element)
    large, small = size > limit, size < 1 / limit
    scale = code.select(large, 1 / factor, code.select(small, factor, one))
    undo = code.select(large, factor, code.select(small, 1 / factor, one))
    x, y = a * scale, b * scale
    infinite = absolute(a).equals(math.inf) | absolute(b).equals(math.inf)  # even beside NaN
    return code.select(infinite, math.inf, code.intrinsic("sqrt", x * x + y * y) * undo)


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


def _log_deficit(f: Value) -> Value:
    """f − log(1 + f), for 1 + f between √½ and √2.

    With s = f / (2 + f), log(1 + f) = 2·artanh(s) = f − s·(f − 2s²/3 − 2s⁴/5 − ...).
    """
    s, terms = f / (f + 2), range(_FORMATS[f.element].log_terms)
    return s * (f - s * s * polynomial(s * s, [2 / (2 * n + 3) for n in terms]))


def _split_log(x: Value) -> tuple[Value, Value, Value]:
    """k, f and a small c with x = 2ᵏ(1 + f) and log(x) = k·ln 2 + f − c, for a normal x > 0."""
    form = _FORMATS[x.element]
    bits = x.convert("bitcast", form.bits)
    lowest = x.code.constant(math.sqrt(0.5), x.element).convert("bitcast", form.bits)
    k = (bits - lowest) >> form.fraction
    f = (bits - (k << form.fraction)).convert("bitcast", x.element) - 1
    return k.convert("trunc", "i32").convert("sitofp", x.element), f, _log_deficit(f)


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


def log_of_normal(x: Value) -> Value:
    """For an x that is known to be positive, finite and not subnormal."""
    return _join_log(*_split_log(x))


def log1p(x: Value) -> Value:
    u = x + 1
    k, f, c = _split_log(u)
    return _log_at_the_ends(u, _join_log(k, f, c - (x - (u - 1)) / u))  # what 1 + x rounded off


def softplus(x: Value) -> Value:
    """max(x, 0) + log(1 + e) for e = exp(−|x|) in [0, 1], which needs no bit tricks."""
    code = x.code
    e = exp(-absolute(x), nonpositive=True)
    halved = e > math.sqrt(2) - 1
    f = code.select(halved, e * 0.5 - 0.5, e)
    part = f - _log_deficit(f)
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
    return or_library(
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
    return or_library("pow", ~(ordinary | vanishes), usual, x, y)
