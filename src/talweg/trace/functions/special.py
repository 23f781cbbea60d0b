"""The special functions of likelihoods."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from talweg.graph import Kind, Node, broadcast, constant, reshape, special
from talweg.graph import elementwise as e
from talweg.graph.elementwise import isnan
from talweg.graph.special import log_rising
from talweg.trace.functions.arithmetic import on_numbers, primitive, whole_from_logarithm
from talweg.trace.functions.reductions import Axis, max_, shift_of, sum_
from talweg.trace.rules import define, lift, rule


def ndtr(x: Node) -> Node:
    return 0.5 * e.erfc(-x / math.sqrt(2))


def betaln(a: Node, b: Node) -> Node:
    small, large = e.select(a < b, a, b), e.select(a < b, b, a)
    return e.gammaln(small) - log_rising(large, small)


def log_choose(n: Node, k: Node) -> Node:
    fewer = e.select(2 * k < n, k, n - k)
    return log_rising(n - fewer + 1, fewer) - e.gammaln(fewer + 1)


def xlogy(x: Node, y: Node) -> Node:
    return e.absorb(x, e.log(y))


def xlog1py(x: Node, y: Node) -> Node:
    return e.absorb(x, e.log1p(y))


def _keeping_nan(function: Callable[[Node, Node], Node]) -> Callable[[Node, Node], Node]:
    return lambda x, y: e.select(isnan(x) | isnan(y), math.nan, function(x, y))


def is_whole(x: Node) -> Node:
    return e.equal(e.floor(x), x) if x.kind is Kind.REAL else constant(True)


def _parity(whole: Node) -> Node:
    return 1 - 2 * (whole - 2 * e.floor(whole / 2))


def _sin_pi(x: Node) -> Node:
    """sin(πx), which is exactly zero at whole numbers."""
    return _parity(e.rint(x)) * e.sin(math.pi * (x - e.rint(x)))


def _gamma_sign(x: Node) -> Node:
    return e.select(x < 0, e.select(is_whole(x), math.nan, _parity(e.floor(x))), 1.0)


def _beta(a: Node, b: Node) -> Node:
    """Where a + b is negative, by the reflection formula, which has the slopes at its zeros."""
    total = a + b
    reflected = _sin_pi(total) / math.pi * e.exp(e.gammaln(a) + e.gammaln(b) + e.gammaln(1 - total))
    return _gamma_sign(a) * _gamma_sign(b) * e.select(total <= 0, reflected, e.exp(betaln(a, b)))


def _gamma(x: Node) -> Node:
    return e.select(e.equal(x, 0), 1 / x, _gamma_sign(x) * e.exp(e.gammaln(x)))


def _binom(n: Node, k: Node) -> Node:
    """Beyond 0 ≤ k ≤ n by the reflection formula, which has the right slopes at its zeros."""
    low, high = e.select(2 * k < n, k, n - k), e.select(2 * k < n, n - k, k)
    sine = -_sin_pi(low) / math.pi
    within = low > -0.5
    beta = _beta(e.select(within, high, n) + 1, e.select(within, low + 1, -low))
    return e.select(within, 1 / ((n + 1) * beta), sine * beta)


def _from_logarithm(logarithm: Node, *operands: Node) -> Node:
    return (
        e.exp(logarithm)
        if any(x.kind is Kind.REAL for x in operands)
        else whole_from_logarithm(logarithm)
    )


def _factorial(n: Node, exact: bool = False) -> Node:
    return e.select(n < 0, 0.0, _from_logarithm(e.gammaln(n + 1), n))


def _comb(N: Node, k: Node, *, exact: bool = False) -> Node:
    return e.select((k >= 0) & (k <= N), _from_logarithm(log_choose(N, k), N, k), 0.0)


def _math_factorial(n: Node) -> Node:
    return whole_from_logarithm(e.select(n < 0, math.nan, e.gammaln(n + 1)))


def _math_comb(n: Node, k: Node) -> Node:
    logarithm = e.select(k > n, -math.inf, log_choose(n, k))
    return whole_from_logarithm(e.select((n < 0) | (k < 0), math.nan, logarithm))


def _huber(delta: Node, r: Node) -> Node:
    size = e.absolute(r)
    loss = e.select(size <= delta, 0.5 * e.square(r), delta * (size - 0.5 * delta))
    return e.select(delta < 0, math.inf, loss)


def _pseudo_huber(delta: Node, r: Node) -> Node:
    loss = e.select(e.equal(delta, 0), 0.0, r * (r / (e.hypot(1, r / delta) + 1)))
    return e.select(delta < 0, math.inf, loss)


@_keeping_nan
def _rel_entr(x: Node, y: Node) -> Node:
    return e.select((x < 0) | (y < 0), math.inf, xlogy(x, x / y))


@_keeping_nan
def _kl_div(x: Node, y: Node) -> Node:
    return e.select((x < 0) | (y < 0), math.inf, _rel_entr(x, y) - x + y)


def _exprel(x: Node) -> Node:
    """(eˣ - 1) / x, by its series where the quotient's derivatives would cancel."""
    series = 1 + x / 11
    for k in range(10, 1, -1):
        series = 1 + x / k * series
    return e.select(e.square(x) < 0.01, series, e.select(x < math.inf, e.expm1(x) / x, x))


def _boxcox(x: Node, power: Node) -> Node:
    logarithm = e.log(x)
    exponent = e.absorb(power, logarithm)
    far = (e.power(x, power) - 1) / power  # which has the right slope at x = 0
    return e.select((e.square(exponent) > 1) & (x >= 0), far, logarithm * _exprel(exponent))


def _bessel(order: int, x: Node, scaled: bool = False) -> Node:
    """I₀ or I₁, times exp(-|x|) if `scaled`.

    Below 40 by the midpoint rule on Poisson's integral, which is exact to rounding as the
    integrand is periodic; beyond by the asymptotic series.
    """
    size, angles = e.absolute(x), (np.arange(32) + 0.5) * math.pi / 32
    exponents = reshape(x, (*x.shape, 1)) * constant(np.cos(angles))
    near = sum_(e.exp(exponents) * constant(np.sin(angles) ** (2 * order) / 32), -1)
    near = x * near if order else near
    far = constant(1.0)
    for k in range(13, 0, -1):
        far = 1 + ((2 * k - 1) ** 2 - 4 * order) / (8 * k) / size * far
    far = (e.sign(x) if order else 1) * far / e.sqrt(math.tau * size)
    near, far = (near * e.exp(-size), far) if scaled else (near, far * e.exp(size))
    return e.select(size < 40, near, far)


def log_i0(x: Node) -> Node:
    return e.select(x < 40, e.log(_bessel(0, x)), x + e.log(_bessel(0, x, scaled=True)))


@rule("iv", "scipy.special")
def _iv(v: float, z: Node) -> Node:
    return _bessel(int(v), z) if np.ndim(v) == 0 and v in (0, 1) else special.iv(z, lift(v))


@rule("jv", "scipy.special")
def _jv(v: float, z: Node) -> Node:
    return special.jv(z, lift(v))


@rule("yv", "scipy.special")
def _yv(v: float, z: Node) -> Node:
    return special.yv(z, lift(v))


@rule("spherical_jn", "scipy.special")
def _spherical_jn(n: int, z: Node) -> Node:
    return special.spherical_jn(z, lift(n))


_FUNCTIONS: dict[str, Callable[..., Node]] = {
    "expit": primitive(e.sigmoid),
    "log_expit": lambda x: -e.softplus(-x),
    "softplus": primitive(e.softplus),
    "logit": lambda p: e.log(p / (1 - p)),
    "gammaln": primitive(e.gammaln),
    "loggamma": lambda x: e.select(x < 0, math.nan, e.gammaln(x)),
    "gamma": _gamma,
    "factorial": _factorial,
    "comb": _comb,
    "binom": _binom,
    "betaln": betaln,
    "beta": _beta,
    "psi digamma": lambda x: e.polygamma(x, 0),
    "erf": primitive(e.erf),
    "erfc": primitive(e.erfc),
    "ndtr": ndtr,
    "log_ndtr": primitive(e.log_ndtr),
    "xlogy": _keeping_nan(xlogy),
    "xlog1py": _keeping_nan(xlog1py),
    "entr": lambda x: e.select(x < 0, -math.inf, -xlogy(x, x)),
    "rel_entr": _rel_entr,
    "kl_div": _kl_div,
    "huber": _huber,
    "pseudo_huber": _pseudo_huber,
    "boxcox": _boxcox,
    "i0": lambda x: _bessel(0, x),
    "i1": lambda x: _bessel(1, x),
    "i0e": lambda x: _bessel(0, x, scaled=True),
    "i1e": lambda x: _bessel(1, x, scaled=True),
    "j0": primitive(special.j0),
    "j1": primitive(special.j1),
    "k0": lambda x: special.kv(0, x),
    "k1": lambda x: special.kv(1, x),
    "kv": primitive(special.kv, 2),
    "gammainc": primitive(special.gammainc, 2),
    "gammaincc": primitive(special.gammaincc, 2),
    "stdtr": primitive(special.stdtr, 2),
    "ndtri": primitive(special.ndtri),
    "erfinv": primitive(special.erfinv),
    "erfcinv": lambda y: -special.ndtri(y / 2) / math.sqrt(2),
    "erfcx": primitive(special.erfcx),
    "dawsn": primitive(special.dawsn),
    "exp1": primitive(special.exp1),
    "expi": primitive(special.expi),
    "exprel": _exprel,
    "log1p": primitive(e.log1p),
    "expm1": primitive(e.expm1),
    "cbrt": primitive(e.cbrt),
}
for _names, _function in _FUNCTIONS.items():
    define("scipy.special", _names, _function, "elementwise")
for _names in ("erf", "erfc", "gamma"):
    define("math", _names, on_numbers(_FUNCTIONS[_names]))
define("numpy", "i0", _FUNCTIONS["i0"], "elementwise")
define("math", "lgamma", on_numbers(e.gammaln))
define("math", "factorial", on_numbers(_math_factorial))
define("math", "comb", on_numbers(_math_comb))


@rule("polygamma", "scipy.special")
def _polygamma(n: int, x: Node) -> Node:
    if n not in range(100):
        raise ValueError(f"the order {n} does not trace")
    return e.polygamma(x, int(n))


@rule("log_softmax", "scipy.special")
def _log_softmax(x: Node, axis: Axis = None) -> Node:
    shifted = x - shift_of(x, axis)
    return shifted - e.log(sum_(e.exp(shifted), axis, keepdims=True))


@rule("softmax", "scipy.special")
def _softmax(x: Node, axis: Axis = None) -> Node:
    weights = e.exp(x - e.floor(max_(x, axis, keepdims=True)))  # whole, so with no derivative
    return weights / sum_(weights, axis, keepdims=True)


@rule("entropy", "scipy.stats")
def _entropy(pk: Node, qk: Node | None = None, base: float | None = None, axis: Axis = 0) -> Node:
    if qk:
        shape = np.broadcast_shapes(pk.shape, qk.shape)
        pk, qk = broadcast(pk, shape), broadcast(qk, shape)
    p = pk / sum_(pk, axis, keepdims=True)
    terms = _rel_entr(p, qk / sum_(qk, axis, keepdims=True)) if qk else _FUNCTIONS["entr"](p)
    return sum_(terms, axis) / math.log(base or math.e)
