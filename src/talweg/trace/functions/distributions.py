"""Densities and distribution functions of scipy.stats.

Each is written for loc = 0 and scale = 1. As in SciPy, a parameter out of range gives NaN, and a
point outside the support has density zero.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from talweg.graph import Kind, Node, constant, reshape
from talweg.graph import elementwise as e
from talweg.trace.functions.algebra import cholesky, inverse
from talweg.trace.functions.products import matmul
from talweg.trace.functions.reductions import sum_
from talweg.trace.functions.shapes import swapaxes
from talweg.trace.functions.special import betaln, log_choose, log_i0, xlog1py, xlogy
from talweg.trace.rules import Rule

Formula = Callable[..., Node]
_LOG_ROOT_TAU = 0.5 * math.log(math.tau)


def _positive(*shapes: Node) -> Node:
    return functools.reduce(e.logical_and, [each > 0 for each in shapes], constant(True))


class Family(NamedTuple):
    """Each formula takes x and then the shape parameters; `valid` takes only those."""

    shapes: tuple[str, ...]
    log_density: Formula
    support: Formula = lambda x, *_: constant(True)
    log_cdf: Formula | None = None  # these two hold within the support, which is then x > 0 or all
    log_sf: Formula | None = None
    valid: Formula = _positive
    form: str = "continuous"  # or "discrete", which has no scale, or "joint", nor a location


def _normal(x: Node) -> Node:
    return -0.5 * e.square(x) - _LOG_ROOT_TAU


def _complement(logarithm: Node) -> Node:
    """log(1 - p), from log p."""
    return e.select(logarithm > -0.5, e.log(-e.expm1(logarithm)), e.log1p(-e.exp(logarithm)))


def _from_sf(log_sf: Formula) -> dict[str, Any]:
    return {"log_sf": log_sf, "log_cdf": lambda *given: _complement(log_sf(*given))}


def _symmetric(log_cdf: Formula) -> dict[str, Any]:
    return {"log_cdf": log_cdf, "log_sf": lambda x: log_cdf(-x)}


def _student(x: Node, df: Node) -> Node:
    peak = e.gammaln((df + 1) / 2) - e.gammaln(df / 2) - 0.5 * e.log(math.pi * df)
    return peak - (df + 1) / 2 * e.log1p(e.square(x) / df)


def _gamma(x: Node, a: Node) -> Node:
    return xlogy(a - 1, x) - x - e.gammaln(a)


def _truncated_normal(x: Node, a: Node, b: Node) -> Node:
    low, high = e.select(a > 0, -b, a), e.select(a > 0, -a, b)  # in the tail that does not cancel
    return _normal(x) - e.log_ndtr(high) - _complement(e.log_ndtr(low) - e.log_ndtr(high))


def _shape_logarithm(x: Node, c: Node) -> Node:
    """log(1 + c·x) / c, with its limit and its derivatives right at c = 0."""
    t = c * x
    series = x * (1 - t * (1 / 2 - t * (1 / 3 - t * (1 / 4 - t * (1 / 5 - t / 6)))))
    return e.select(e.absolute(t) < 1e-3, series, e.log1p(t) / c)


def _extreme_value(x: Node, c: Node) -> Node:
    y = _shape_logarithm(x, -c)
    return (c - 1) * y - e.exp(-y)


def _multivariate_normal(x: Node, mean: Node, cov: Node) -> Node:
    identity = constant(np.eye(mean.size))
    factor = cholesky(cov if cov.ndim == 2 else cov * identity)
    x = reshape(x, (*x.shape, 1)) if mean.size == 1 and x.ndim < 2 else x
    white = matmul(x - mean, swapaxes(inverse(factor), 0, 1))
    result = sum_(_normal(white), -1) - sum_(e.log(sum_(factor * identity, 0)))
    return reshape(result, tuple(length for length in result.shape if length != 1))


def _dirichlet(x: Node, alpha: Node) -> Node:
    terms = xlogy(reshape(alpha, alpha.shape + (1,) * (x.ndim - 1)) - 1, x)
    return sum_(terms, 0) + e.gammaln(sum_(alpha)) - sum_(e.gammaln(alpha))


def _multinomial(x: Node, n: Node, p: Node) -> Node:
    value = e.gammaln(n + 1) + sum_(xlogy(x, p) - e.gammaln(x + 1), -1)
    return e.select(e.equal(sum_(x, -1), n), value, -math.inf)


def _half_line(x: Node, *shapes: Node) -> Node:
    return x >= 0


def _open_half_line(x: Node, *shapes: Node) -> Node:
    return x > 0


def _unit(x: Node, *shapes: Node) -> Node:
    return (x >= 0) & (x <= 1)


def _anything(*shapes: Node) -> Node:
    return constant(True)


# fmt: off
DISTRIBUTIONS: dict[str, Family] = {
    "norm": Family((), _normal, **_symmetric(e.log_ndtr)),
    "t": Family(("df",), _student),
    "cauchy": Family((), lambda x: -e.log1p(e.square(x)) - math.log(math.pi),
                     **_symmetric(lambda x: e.log(e.arctan2(1, -x) / math.pi))),
    "laplace": Family((), lambda x: -e.absolute(x) - math.log(2), **_symmetric(
        lambda x: e.select(x > 0, e.log1p(-0.5 * e.exp(-x)), x - math.log(2)))),
    "logistic": Family((), lambda x: -e.softplus(x) - e.softplus(-x),
                       **_symmetric(lambda x: -e.softplus(-x))),
    "gumbel_r": Family((), lambda x: -x - e.exp(-x), log_cdf=lambda x: -e.exp(-x),
                       log_sf=lambda x: _complement(-e.exp(-x))),
    "gumbel_l": Family((), lambda x: x - e.exp(x), **_from_sf(lambda x: -e.exp(x))),
    "skewnorm": Family(("a",), lambda x, a: _normal(x) + e.log_ndtr(a * x) + math.log(2),
                       valid=_anything),
    "truncnorm": Family(("a", "b"), _truncated_normal, lambda x, a, b: (x >= a) & (x <= b),
                        valid=e.less),
    "genextreme": Family(("c",), _extreme_value, lambda x, c: c * x < 1, valid=_anything),
    "genpareto": Family(("c",), lambda x, c: -(c + 1) * _shape_logarithm(x, c),
                        lambda x, c: (x >= 0) & (c * x > -1), valid=_anything),
    "vonmises": Family(("kappa",), lambda x, k: k * e.cos(x) - log_i0(k) - math.log(math.tau),
                       valid=_half_line),
    "uniform": Family((), lambda x: constant(0.0), _unit),
    "beta": Family(("a", "b"), lambda x, a, b: xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b),
                   _unit),
    "expon": Family((), e.negative, _half_line, **_from_sf(e.negative)),
    "halfnorm": Family((), lambda x: _normal(x) + math.log(2), _half_line),
    "halfcauchy": Family((), lambda x: math.log(2 / math.pi) - e.log1p(e.square(x)), _half_line),
    "gamma": Family(("a",), _gamma, _half_line),
    "invgamma": Family(("a",), lambda x, a: _gamma(1 / x, a) - 2 * e.log(x), _open_half_line),
    "chi2": Family(("df",), lambda x, df: _gamma(x / 2, df / 2) - math.log(2), _half_line),
    "lognorm": Family(("s",), lambda x, s: _normal(e.log(x) / s) - e.log(s * x), _open_half_line,
                      lambda x, s: e.log_ndtr(e.log(x) / s),
                      lambda x, s: e.log_ndtr(-e.log(x) / s)),
    "weibull_min": Family(("c",), lambda x, c: e.log(c) + xlogy(c - 1, x) - e.power(x, c),
                          _half_line, **_from_sf(lambda x, c: -e.power(x, c))),
    "rayleigh": Family((), lambda x: e.log(x) - e.square(x) / 2, _half_line,
                       **_from_sf(lambda x: -e.square(x) / 2)),
    "fisk": Family(("c",), lambda x, c: e.log(c) + xlogy(c - 1, x) - 2 * e.log1p(e.power(x, c)),
                   _half_line, **_from_sf(lambda x, c: -e.log1p(e.power(x, c)))),
    "invgauss": Family(("mu",), lambda x, mu: _normal((x - mu) / mu / e.sqrt(x)) - 1.5 * e.log(x),
                       _open_half_line),
    "pareto": Family(("b",), lambda x, b: e.log(b) - (b + 1) * e.log(x), lambda x, b: x >= 1),
    "poisson": Family(("mu",), lambda k, mu: xlogy(k, mu) - e.gammaln(k + 1) - mu, _half_line,
                      valid=_half_line, form="discrete"),
    "bernoulli": Family(("p",), lambda k, p: xlogy(k, p) + xlog1py(1 - k, -p), _unit,
                        valid=_unit, form="discrete"),
    "binom": Family(("n", "p"), lambda k, n, p: log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p),
                    lambda k, n, p: (k >= 0) & (k <= n),
                    valid=lambda n, p: (n >= 0) & _unit(p), form="discrete"),
    "nbinom": Family(("n", "p"),
                     lambda k, n, p: log_choose(n + k - 1, k) + n * e.log(p) + xlog1py(k, -p),
                     _half_line, valid=lambda n, p: _positive(n, p) & (p <= 1), form="discrete"),
    "geom": Family(("p",), lambda k, p: xlog1py(k - 1, -p) + e.log(p), _open_half_line,
                   valid=lambda p: (p > 0) & (p <= 1), form="discrete"),
    "betabinom": Family(("n", "a", "b"),
                        lambda k, n, a, b: (log_choose(n, k) + betaln(k + a, n - k + b)
                                            - betaln(a, b)),
                        lambda k, n, *_: (k >= 0) & (k <= n),
                        valid=lambda n, a, b: (n >= 0) & _positive(a, b), form="discrete"),
    "multivariate_normal": Family(("mean", "cov"), _multivariate_normal, form="joint"),
    "dirichlet": Family(("alpha",), _dirichlet, form="joint"),
    "multinomial": Family(("n", "p"), _multinomial, form="joint"),
}
# fmt: on


@functools.cache
def distribution_rule(name: str, method: str) -> Rule | None:
    family, plain = DISTRIBUTIONS[name], method.removeprefix("log")
    density = family.log_density
    formulas = {"pdf": density, "pmf": density, "cdf": family.log_cdf, "sf": family.log_sf}
    formula = formulas.get(plain)
    if formula is None:
        return None

    def evaluate(*arguments: Node, **options: Node) -> Node:
        point = "k" if family.form == "discrete" else "x"
        names = (point, *family.shapes, "loc", "scale")
        given = dict(zip(names, arguments, strict=False)) | options
        x, shapes = given.pop(point), [given.pop(name) for name in family.shapes]
        loc, scale = given.pop("loc", constant(0)), given.pop("scale", constant(1))
        if given:
            raise TypeError(f"the options {list(given)} do not trace")
        if family.form == "joint":
            value = formula(x, *shapes)
            return value if plain != method else e.exp(value)
        x = (x - loc) / scale if scale is not constant(1) else x - loc
        inside, valid = family.support(x, *shapes), family.valid(*shapes) & (scale > 0)
        if family.form == "discrete":
            inside &= e.equal(e.floor(x), x) if x.kind is Kind.REAL else constant(True)
        value = formula(x, *shapes) - (e.log(scale) if plain == "pdf" else 0)
        value = e.select(inside, value, 0.0 if plain == "sf" else -math.inf)
        value = e.select(valid, value, math.nan)
        return value if plain != method else e.exp(value)

    return Rule(evaluate, "" if family.form == "joint" else "elementwise")
