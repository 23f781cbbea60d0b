"""The gamma and error functions and their relatives, as straight vector code."""

import math
from functools import cache

import numpy as np

from talweg.backends.native.elementary import absolute, exp, log1p, log_of_normal, polynomial
from talweg.backends.native.ir import Value
from talweg.backends.native.library import in_double, or_library
from talweg.graph.elementwise import ASYMPTOTIC, BERNOULLI


def _shift(x: Value) -> tuple[Value, Value, Value]:
    """z ≥ 10 and, with P = x(x + 1)···(z − 1) so that Γ(z) = P·Γ(x), P and its derivative."""
    code, small = x.code, x < ASYMPTOTIC
    # (x + j)(x + 9 − j) = t + j(9 − j), for t = x(x + 9)
    t = x * (x + (ASYMPTOTIC - 1))
    product, slope = t, code.match(x, 1.0)[1]
    for j in range(1, ASYMPTOTIC // 2):
        factor = t + j * (ASYMPTOTIC - 1 - j)
        product, slope = product * factor, slope * factor + product
    slope = slope * (x * 2 + (ASYMPTOTIC - 1))
    z = code.select(small, x + ASYMPTOTIC, x)
    return z, code.select(small, product, 1), code.select(small, slope, 0)


def _outside_series(x: Value) -> Value:
    return (x < 1e-300) | (x > 1e300)


@in_double
def gammaln(x: Value) -> Value:
    """Stirling's series. Near the zeros at 1 and 2 the error is absolute: about 1e-14."""
    z, product, _ = _shift(x)
    inverse = 1 / z
    terms = [b / ((2 * n + 2) * (2 * n + 1)) for n, b in enumerate(BERNOULLI)]
    series = inverse * polynomial(inverse * inverse, terms) + 0.5 * math.log(2 * math.pi)
    usual = (z - 0.5) * log_of_normal(z) - z - log_of_normal(product) + series
    return or_library("gammaln", _outside_series(x), usual, x)


@in_double
def _digamma(x: Value) -> Value:
    z, product, slope = _shift(x)
    inverse = 1 / z
    terms = [b / (2 * n + 2) for n, b in enumerate(BERNOULLI)]
    series = inverse * inverse * polynomial(inverse * inverse, terms) + inverse * 0.5
    usual = log_of_normal(z) - series - slope / product
    return or_library("psi", _outside_series(x), usual, x)


def polygamma(x: Value, order: int) -> Value:
    if order:
        raise NotImplementedError("polygamma")
    return _digamma(x)


@cache
def _tail_coefficients() -> list[float]:
    """(1 + 2x)·exp(x²)·erfc(x) is nearly constant, and smooth in t = (x − 4) / (x + 4)."""
    from scipy.special import erfcx

    t = np.cos(np.pi * (np.arange(200) + 0.5) / 200)
    x = 4 * (1 + t) / (1 - t)
    chebyshev, values = np.polynomial.chebyshev, (1 + 2 * x) * erfcx(x)
    series = chebyshev.chebfit(t, values, 24)
    series += chebyshev.chebfit(t, values - chebyshev.chebval(t, series), 24)
    return chebyshev.cheb2poly(series).tolist()


def _tail(x: Value, scale: float) -> tuple[Value, Value]:
    """exp(z²)·erfc(z) and erfc(z), for z = |x|·√scale. The square is carried in two parts."""
    code = x.code
    size = code.select(absolute(x) > 1e150, 1e150, absolute(x))
    z = size * math.sqrt(scale)
    scaled = polynomial((z - 4) / (z + 4), _tail_coefficients()) / (z * 2 + 1)
    square = code.intrinsic("fma", size, size, 0.0)
    error = code.intrinsic("fma", size, size, -square) * scale
    return scaled, (scaled - scaled * error) * exp(square * -scale, nonpositive=True)


@in_double
def erfc(x: Value) -> Value:
    tail = _tail(x, 1.0)[1]
    return x.code.select(x < 0, 2 - tail, tail)


@in_double
def erf(x: Value) -> Value:
    terms = [
        2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(16)
    ]
    far = x.code.intrinsic("copysign", 1 - _tail(x, 1.0)[1], x)
    return x.code.select(absolute(x) < 0.75, x * polynomial(x * x, terms), far)


@in_double
def log_ndtr(x: Value) -> Value:
    scaled, tail = _tail(x, 0.5)
    left = log_of_normal(scaled * 0.5) - x * 0.5 * x
    return x.code.select(x < 0, left, log1p(tail * -0.5))
