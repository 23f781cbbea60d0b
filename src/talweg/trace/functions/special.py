"""The special functions of likelihoods."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from talweg.graph import Node, constant, reshape
from talweg.graph import elementwise as e
from talweg.trace.functions.arithmetic import on_numbers
from talweg.trace.functions.reductions import Axis, shift_of, sum_
from talweg.trace.rules import define, rule


def ndtr(x: Node) -> Node:
    return 0.5 * e.erfc(-x / math.sqrt(2))


def betaln(a: Node, b: Node) -> Node:
    return e.gammaln(a) + e.gammaln(b) - e.gammaln(a + b)


def log_choose(n: Node, k: Node) -> Node:
    return e.gammaln(n + 1) - e.gammaln(k + 1) - e.gammaln(n - k + 1)


def xlogy(x: Node, y: Node) -> Node:
    return _times_logarithm(x, e.log(y))


def xlog1py(x: Node, y: Node) -> Node:
    return _times_logarithm(x, e.log1p(y))


def _times_logarithm(x: Node, logarithm: Node) -> Node:
    """Zero where x is. Where the logarithm is finite the plain product has the right slope."""
    return e.select(e.equal(x, 0) & ~(e.absolute(logarithm) < math.inf), 0.0, x * logarithm)


def _gamma_sign(x: Node) -> Node:
    return e.select((x < 0) & e.equal(e.remainder(e.floor(x), 2), 1), -1.0, 1.0)


def _beta(a: Node, b: Node) -> Node:
    return _gamma_sign(a) * _gamma_sign(b) * _gamma_sign(a + b) * e.exp(betaln(a, b))


def _gamma(x: Node) -> Node:
    return _gamma_sign(x) * e.exp(e.gammaln(x))


def _factorial(n: Node, exact: bool = False) -> Node:
    return e.select(n < 0, 0.0, e.exp(e.gammaln(n + 1)))


def _comb(n: Node, k: Node, exact: bool = False) -> Node:
    return e.select((k < 0) | (k > n), 0.0, e.exp(log_choose(n, k)))


def _huber(delta: Node, r: Node) -> Node:
    size = e.absolute(r)
    loss = e.select(size <= delta, 0.5 * e.square(r), delta * (size - 0.5 * delta))
    return e.select(delta < 0, math.inf, loss)


def _rel_entr(x: Node, y: Node) -> Node:
    edge = e.select(e.equal(x, 0) & (y >= 0), 0.0, math.inf)
    return e.select((x > 0) & (y > 0), x * e.log(x / y), edge)


def _exprel(x: Node) -> Node:
    """(eˣ - 1) / x, by its series where the quotient's derivatives would cancel."""
    series = 1 + x / 11
    for k in range(10, 1, -1):
        series = 1 + x / k * series
    return e.select(e.absolute(x) < 0.1, series, e.expm1(x) / x)


def _bessel(order: int, x: Node, scaled: bool = False) -> Node:
    """I₀ or I₁, times exp(-|x|) if `scaled`.

    Below 40 by the midpoint rule on Poisson's integral, which is exact to rounding as the
    integrand is periodic; beyond by the asymptotic series.
    """
    if order not in (0, 1):
        raise ValueError("only the Bessel functions of orders 0 and 1 trace")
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
def _iv(v: int, z: Node) -> Node:
    return _bessel(int(v) if v in (0, 1) else v, z)


_FUNCTIONS: dict[str, Callable[..., Node]] = {
    "expit": e.sigmoid,
    "log_expit": lambda x: -e.softplus(-x),
    "softplus": e.softplus,
    "logit": lambda p: e.log(p / (1 - p)),
    "gammaln": e.gammaln,
    "loggamma": lambda x: e.select(x < 0, math.nan, e.gammaln(x)),
    "gamma": _gamma,
    "factorial": _factorial,
    "comb": _comb,
    "binom": lambda n, k: 1 / ((n + 1) * _beta(k + 1, n - k + 1)),
    "betaln": betaln,
    "beta": _beta,
    "psi digamma": lambda x: e.polygamma(x, 0),
    "erf": e.erf,
    "erfc": e.erfc,
    "ndtr": ndtr,
    "log_ndtr": e.log_ndtr,
    "xlogy": xlogy,
    "xlog1py": xlog1py,
    "entr": lambda x: e.select(x < 0, -math.inf, -xlogy(x, x)),
    "rel_entr": _rel_entr,
    "kl_div": lambda x, y: _rel_entr(x, y) - x + y,
    "huber": _huber,
    "pseudo_huber": lambda delta, r: e.square(r) / (e.sqrt(1 + e.square(r / delta)) + 1),
    "boxcox": lambda x, power: e.log(x) * _exprel(power * e.log(x)),
    "i0": lambda x: _bessel(0, x),
    "i1": lambda x: _bessel(1, x),
    "i0e": lambda x: _bessel(0, x, scaled=True),
    "i1e": lambda x: _bessel(1, x, scaled=True),
    "exprel": _exprel,
    "log1p": e.log1p,
    "expm1": e.expm1,
    "cbrt": e.cbrt,
}
for _names, _function in _FUNCTIONS.items():
    define("scipy.special", _names, _function, "elementwise")
for _names in ("erf", "erfc", "gamma", "factorial"):
    define("math", _names, on_numbers(_FUNCTIONS[_names]))
define("numpy", "i0", _FUNCTIONS["i0"], "elementwise")
define("math", "lgamma", on_numbers(e.gammaln))
define("math", "comb", on_numbers(_comb))


@rule("polygamma", "scipy.special")
def _polygamma(n: int, x: Node) -> Node:
    return e.polygamma(x, int(n))


@rule("log_softmax", "scipy.special")
def _log_softmax(x: Node, axis: Axis = None) -> Node:
    shifted = x - shift_of(x, axis)
    return shifted - e.log(sum_(e.exp(shifted), axis, keepdims=True))


@rule("softmax", "scipy.special")
def _softmax(x: Node, axis: Axis = None) -> Node:
    weights = e.exp(x - shift_of(x, axis))
    return weights / sum_(weights, axis, keepdims=True)


@rule("entropy", "scipy.stats")
def _entropy(pk: Node, qk: Node | None = None, base: float = math.e, axis: int = 0) -> Node:
    p = pk / sum_(pk, axis, keepdims=True)
    terms = _rel_entr(p, qk / sum_(qk, axis, keepdims=True)) if qk else _FUNCTIONS["entr"](p)
    return sum_(terms, axis) / math.log(base)
