"""Complex arithmetic inside a cost, on pairs of real nodes."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph import Node, broadcast, constant, special
from talweg.graph import elementwise as e
from talweg.trace.functions import algebra, sequences, shapes  # noqa: F401 (their rules are extended)
from talweg.trace.functions.arithmetic import add, real
from talweg.trace.functions.products import dot, matmul, vdot
from talweg.trace.functions.reductions import sum_
from talweg.trace.rules import RULES, Complex, Rule, define, is_complex, lift, rule


def pair(value: Any) -> Complex:
    if type(value) is Complex:
        return value
    if not is_complex(value):
        return _joined(real(lift(value)), constant(0.0))
    if type(value) in (list, tuple):
        return Complex(*[lift(list(parts)) for parts in zip(*map(pair, value), strict=True)])
    return Complex(real(lift(np.real(value))), real(lift(np.imag(value))))


def _joined(x: Node, y: Node) -> Complex:
    shape = np.broadcast_shapes(x.shape, y.shape)
    return Complex(broadcast(x, shape), broadcast(y, shape))


def _add(a: Complex, b: Complex) -> Complex:
    return _joined(add(a.real, b.real), add(a.imag, b.imag))


def _negative(z: Complex) -> Complex:
    return Complex(-z.real, -z.imag)


def _multiply(a: Complex, b: Complex, times: Callable[[Node, Node], Node] = e.multiply) -> Complex:
    return _joined(
        times(a.real, b.real) - times(a.imag, b.imag), times(a.real, b.imag) + times(a.imag, b.real)
    )


def _reciprocal(z: Complex) -> Complex:
    inverse = 1 / e.hypot(*z)
    return Complex(z.real * inverse * inverse, -z.imag * inverse * inverse)


def _exp(z: Complex) -> Complex:
    return Complex(e.exp(z.real) * e.cos(z.imag), e.exp(z.real) * e.sin(z.imag))


def _log(z: Complex) -> Complex:
    return Complex(e.log(e.hypot(*z)), e.arctan2(z.imag, z.real))


def _tanh(z: Complex) -> Complex:
    """By the addition theorem, in which nothing overflows."""
    t, u = e.tanh(z.real), e.tan(z.imag)
    return _multiply(Complex(t, u), _reciprocal(_joined(constant(1.0), t * u)))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Node:
    if ord not in (None, "fro"):
        raise ValueError("only the Euclidean norm of complex numbers traces")
    z = pair(x)
    return e.sqrt(sum_(e.square(z.real) + e.square(z.imag), axis, keepdims=keepdims))


def _polar(size: Node, angle: Node) -> Complex:
    return _joined(e.absorb(size, e.cos(angle)), e.absorb(size, e.sin(angle)))


def _power(base: Any, exponent: Any) -> Complex:
    z = pair(base)
    if isinstance(exponent, int | float) and exponent in range(1, 9):
        return functools.reduce(_multiply, [z] * int(exponent))
    if is_complex(exponent):
        logarithm = _multiply(pair(exponent), _log(z), e.absorb)
        return _polar(e.exp(logarithm.real), logarithm.imag)
    return _real_power(z, lift(exponent))


def _real_power(z: Complex, exponent: Node) -> Complex:
    return _polar(e.power(e.hypot(*z), exponent), exponent * e.arctan2(z.imag, z.real))


def _number(x: float, y: float = 0.0) -> Complex:
    return Complex(constant(float(x)), constant(float(y)))


def _faddeeva_above(z: Complex) -> Complex:
    """w(z) for Im z ≥ 0, by Weideman's expansion in powers of (L + iz) / (L - iz).

    Its coefficients are the Fourier coefficients of (L² + t²)·exp(-t²), with t = L·tan(θ/2).
    """
    terms = 40
    length = math.sqrt(terms / math.sqrt(2))
    angles = (np.arange(2 * terms) + 0.5) * math.pi / (2 * terms)
    t = length * np.tan(angles / 2)
    samples = (length**2 + t**2) * np.exp(-(t**2))
    inverse = _reciprocal(Complex(length + z.imag, -z.real))
    ratio, series = _multiply(Complex(length - z.imag, z.real), inverse), _number(0)
    for n in range(terms, 0, -1):
        series = _add(_multiply(series, ratio), _number(2 * np.mean(samples * np.cos(n * angles))))
    return _multiply(_add(_multiply(series, inverse), _number(math.pi**-0.5)), inverse)


def _faddeeva(z: Complex) -> Complex:
    below = z.imag < 0
    above = _faddeeva_above(Complex(*[e.select(below, -part, part) for part in z]))
    gaussian = _exp(_negative(_multiply(z, z)))
    w = Complex(*[e.select(below, 2 * g - w, w) for g, w in zip(gaussian, above, strict=True)])
    # On the real axis, Re w is a Gaussian whose tails are far below the expansion's rounding. The
    # terms in y vanish there, and give it its derivatives, by w′ = 2i/√π - 2zw.
    x, y = z
    on_axis = gaussian.real * (1 + e.square(2 * x * y)) + 2 * y * (x * w.imag - math.pi**-0.5)
    return Complex(e.select(e.equal(y, 0), on_axis, w.real), w.imag)


@rule("voigt_profile", "scipy.special", "elementwise")
def _voigt_profile(x: Node, sigma: Node, gamma: Node) -> Node:
    width = math.sqrt(2) * sigma
    profile = _faddeeva(_joined(x / width, gamma / width)).real / (math.sqrt(math.pi) * width)
    distance = e.hypot(x, gamma)
    cauchy = e.select(e.equal(distance, 0), math.inf, gamma / distance / distance / math.pi)
    return e.select(e.equal(sigma, 0), cauchy, profile)


@rule("lambertw", "scipy.special")
def _lambertw(z: Any, k: int = 0) -> Complex:
    return Complex(special.lambertw_real(*pair(z), k), special.lambertw_imag(*pair(z), k))


def _of_pairs(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: function(*map(pair, arguments))


def _linear(on_reals: Rule) -> Callable[..., Complex]:
    def function(a: Any, *arguments: Any, **options: Any) -> Complex:
        given = inspect.signature(on_reals.function).bind(a, *arguments, **options).arguments
        if any(given.get(name) is not None for name in ("dtype", "initial", "prepend", "append")):
            raise TypeError("this option traces only on real numbers")
        return Complex(*[on_reals(part, *arguments, **options) for part in pair(a)])

    return function


define("numpy", "angle", lambda x: e.arctan2(0.0, x), "elementwise")
define("scipy.special", "wofz", lambda x: _faddeeva(pair(x)))
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": _add,
    "subtract": lambda a, b: _add(a, _negative(b)),
    "negative": _negative,
    "multiply": _multiply,
    "divide": lambda a, b: _multiply(a, _reciprocal(b)),
    "matmul": lambda a, b: _multiply(a, b, matmul),
    "dot": lambda a, b: _multiply(a, b, dot),
    "vdot": lambda a, b: _multiply(Complex(a.real, -a.imag), b, vdot),
    "reciprocal": _reciprocal,
    "square": lambda z: _multiply(z, z),
    "sqrt": lambda z: _real_power(z, constant(0.5)),
    "exp": _exp,
    "log": _log,
    "sin": lambda z: Complex(e.sin(z.real) * e.cosh(z.imag), e.cos(z.real) * e.sinh(z.imag)),
    "cos": lambda z: Complex(e.cos(z.real) * e.cosh(z.imag), -e.sin(z.real) * e.sinh(z.imag)),
    "sinh": lambda z: Complex(e.sinh(z.real) * e.cos(z.imag), e.cosh(z.real) * e.sin(z.imag)),
    "cosh": lambda z: Complex(e.cosh(z.real) * e.cos(z.imag), e.sinh(z.real) * e.sin(z.imag)),
    "tanh": _tanh,
    "absolute": lambda z: e.hypot(*z),
    "angle": lambda z: e.arctan2(z.imag, z.real),
    "conjugate conj": lambda z: Complex(z.real, -z.imag),
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "wofz": _faddeeva,
}
for _names, _function in _FUNCTIONS.items():
    for _name in _names.split():
        for _rule in RULES[_name].values():
            _rule.on_complex = _of_pairs(_function)
RULES["power"]["numpy"].on_complex = _power
RULES["norm"]["numpy.linalg"].on_complex = _norm
_LINEAR = "array asarray copy sum mean cumsum diff reshape ravel T transpose roll flip"
for _name in _LINEAR.split():
    for _rule in RULES[_name].values():
        _rule.on_complex = _linear(_rule)
