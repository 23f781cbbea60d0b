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

from talweg.graph import Kind, Node, concatenate, constant, full, reshape, slice_
from talweg.graph import elementwise as e
from talweg.graph.special import (
    gamma_log_density,
    gammainc,
    gammaincc,
    log_rising,
    ndtri,
    stdtr,
    student_log_density,
)
from talweg.trace.functions.algebra import cholesky, inverse
from talweg.trace.functions.products import matmul
from talweg.trace.functions.reductions import all_, sum_
from talweg.trace.functions.shapes import swapaxes
from talweg.trace.functions.special import betaln, is_whole, log_i0, xlog1py, xlogy
from talweg.trace.rules import Rule

Formula = Callable[..., Node]
_LOG_ROOT_TAU = 0.5 * math.log(math.tau)


def _positive(*shapes: Node) -> Node:
    tests = [(x > 0) & (x < math.inf) for x in shapes]
    return functools.reduce(e.logical_and, tests, constant(True))


class Power(NamedTuple):
    """A factor of a probability, whose base is zero at an end of a parameter's range."""

    exponent: Node  # whole
    base: Node
    logarithm: Node  # of the base


class Family(NamedTuple):
    """Each formula takes x and then the shape parameters; `valid` takes only those."""

    shapes: tuple[str, ...]
    log_density: Formula
    support: Formula = lambda x, *_: constant(True)
    log_cdf: Formula | None = None  # these two hold within the support, which is then x > 0 or all
    log_sf: Formula | None = None
    valid: Formula = _positive
    powers: Callable[..., list[Power]] = lambda *_: []  # factors that `log_density` leaves out
    form: str = "continuous"  # or "discrete", which has no scale, or "joint", nor a location
    cdf: Formula | None = None  # these two, where they are not best found from their logarithms
    sf: Formula | None = None
    ppf: Formula | None = None  # these two take a probability for x
    isf: Formula | None = None


def _normal(x: Node) -> Node:
    return -0.5 * e.square(x) - _LOG_ROOT_TAU


def _complement(logarithm: Node) -> Node:
    """log(1 - p), from log p."""
    return e.select(logarithm > -0.5, e.log(-e.expm1(logarithm)), e.log1p(-e.exp(logarithm)))


def _from_sf(log_sf: Formula) -> dict[str, Any]:
    return {"log_sf": log_sf, "log_cdf": lambda *given: _complement(log_sf(*given))}


def _symmetric(log_cdf: Formula) -> dict[str, Any]:
    return {"log_cdf": log_cdf, "log_sf": lambda x: log_cdf(-x)}


def _from_tails(cdf: Formula, sf: Formula) -> dict[str, Any]:
    def logarithm(tail: Formula, other: Formula) -> Formula:
        return lambda *x: e.select(tail(*x) < 0.5, e.log(tail(*x)), e.log1p(-other(*x)))

    return {"cdf": cdf, "sf": sf, "log_cdf": logarithm(cdf, sf), "log_sf": logarithm(sf, cdf)}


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
    return e.select(e.equal(c * x, 1) & ~e.equal(c, 1), -math.inf, e.absorb(c - 1, y) - e.exp(-y))


def _multivariate_normal(x: Node, mean: Node | None = None, cov: Node | None = None) -> Node:
    cov = cov or constant(1.0)
    size = cov.shape[0] if cov.ndim == 2 else 1
    size = mean.size if mean else size
    identity = constant(np.eye(size, dtype=bool))
    factor = cholesky(cov if cov.ndim == 2 else e.select(identity, cov, 0))
    x = reshape(x, (x.size, 1)) if size == 1 and x.ndim < 2 else x
    x, whitening = x - (mean or full((size,), 0)), inverse(factor)
    white = matmul(whitening, x) if x.ndim == 1 else matmul(x, swapaxes(whitening, 0, 1))
    diagonal = slice_(reshape(factor, (size * size,)), (range(0, size * size, size + 1),))
    result = -0.5 * sum_(e.square(white), -1) - sum_(e.log(diagonal)) - size * _LOG_ROOT_TAU
    return reshape(result, tuple(length for length in result.shape if length != 1))


def _dirichlet(x: Node, alpha: Node) -> Node:
    if x.shape[0] == alpha.size - 1:
        x = concatenate([x, 1 - sum_(x, 0, keepdims=True)])
    column = reshape(alpha, alpha.shape + (1,) * (x.ndim - 1))
    value = sum_(xlogy(column - 1, x), 0) + e.gammaln(sum_(alpha)) - sum_(e.gammaln(alpha))
    valid = all_(_on_simplex(x, 0, 1e-9)) & all_(alpha > 0) & all_((x > 0) | (column >= 1))
    return e.select(valid, value, math.nan)


def _multinomial(x: Node, n: Node, p: Node) -> Node:
    n = e.cast(n, Kind.INTEGER)
    value = e.gammaln(n + 1) + sum_(xlogy(x, p) - e.gammaln(x + 1), -1)
    value = e.select(e.equal(sum_(x, -1), n) & all_(_trials(x), -1), value, -math.inf)
    return e.select(_on_simplex(p, -1, 1e-12) & (n >= 0), value, math.nan)


def _on_simplex(p: Node, axis: int, tolerance: float) -> Node:
    return all_(_unit(p), axis) & (e.square(sum_(p, axis) - 1) <= tolerance**2)


def _half_line(x: Node, *shapes: Node) -> Node:
    return x >= 0


def _open_half_line(x: Node, *shapes: Node) -> Node:
    return x > 0


def _unit(x: Node, *shapes: Node) -> Node:
    return (x >= 0) & (x <= 1)


def _trials(n: Node) -> Node:
    return (n >= 0) & is_whole(n)


def _log_arrangements(k: Node, n: Node) -> Node:
    """As in SciPy's `logpmf`. It is quicker than `log_choose`, and its rounding is a constant."""
    return e.gammaln(n + 1) - e.gammaln(k + 1) - e.gammaln(n - k + 1)


def _up_to(k: Node, n: Node, *shapes: Node) -> Node:
    return (k >= 0) & (k <= n)


def _binomial(k: Node, n: Node, p: Node) -> list[Power]:
    return [Power(k, p, e.log(p)), _failures(n - k, p)]


def _failures(k: Node, p: Node) -> Power:
    return Power(k, 1 - p, e.log1p(-p))


# fmt: off
DISTRIBUTIONS: dict[str, Family] = {
    "norm": Family((), _normal, **_symmetric(e.log_ndtr), ppf=ndtri, isf=lambda p: -ndtri(p)),
    "t": Family(("df",), student_log_density, valid=lambda df: df > 0,
                **_from_tails(lambda x, df: stdtr(df, x), lambda x, df: stdtr(df, -x))),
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
                       valid=e.isfinite),
    "truncnorm": Family(("a", "b"), _truncated_normal, lambda x, a, b: (x >= a) & (x <= b),
                        valid=e.less),
    "genextreme": Family(("c",), _extreme_value, lambda x, c: c * x <= 1, valid=e.isfinite),
    "genpareto": Family(("c",), lambda x, c: -e.absorb(c + 1, _shape_logarithm(x, c)),
                        lambda x, c: (x >= 0) & (c * x >= -1), valid=e.isfinite),
    "vonmises": Family(("kappa",), lambda x, k: k * e.cos(x) - log_i0(k) - math.log(math.tau),
                       valid=_half_line),
    "uniform": Family((), lambda x: constant(0.0), _unit),
    "beta": Family(("a", "b"), lambda x, a, b: xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b),
                   _unit),
    "expon": Family((), e.negative, _half_line, **_from_sf(e.negative)),
    "halfnorm": Family((), lambda x: _normal(x) + math.log(2), _half_line),
    "halfcauchy": Family((), lambda x: math.log(2 / math.pi) - e.log1p(e.square(x)), _half_line),
    "gamma": Family(("a",), gamma_log_density, _half_line,
                    **_from_tails(lambda x, a: gammainc(a, x), lambda x, a: gammaincc(a, x))),
    "invgamma": Family(("a",), lambda x, a: gamma_log_density(1 / x, a) - 2 * e.log(x),
                       _open_half_line),
    "chi2": Family(("df",), lambda x, df: gamma_log_density(x / 2, df / 2) - math.log(2),
                   _half_line, **_from_tails(lambda x, df: gammainc(df / 2, x / 2),
                                             lambda x, df: gammaincc(df / 2, x / 2))),
    "lognorm": Family(("s",), lambda x, s: _normal(e.log(x) / s) - e.log(s * x), _open_half_line,
                      lambda x, s: e.log_ndtr(e.log(x) / s),
                      lambda x, s: e.log_ndtr(-e.log(x) / s)),
    "weibull_min": Family(("c",), lambda x, c: e.log(c) + xlogy(c - 1, x) - e.power(x, c),
                          _half_line, **_from_sf(lambda x, c: -e.power(x, c))),
    "rayleigh": Family((), lambda x: e.log(x) - e.square(x) / 2, _half_line,
                       **_from_sf(lambda x: -e.square(x) / 2)),
    "fisk": Family(("c",), lambda x, c: e.log(c) + xlogy(c - 1, x) - 2 * e.softplus(c * e.log(x)),
                   _half_line, **_from_sf(lambda x, c: -e.log1p(e.power(x, c)))),
    "invgauss": Family(("mu",), lambda x, mu: _normal((x - mu) / mu / e.sqrt(x)) - 1.5 * e.log(x),
                       _open_half_line),
    "pareto": Family(("b",), lambda x, b: e.log(b) - (b + 1) * e.log(x), lambda x, b: x >= 1),
    "poisson": Family(("mu",), lambda k, mu: -e.gammaln(k + 1) - mu, _half_line, valid=_half_line,
                      powers=lambda k, mu: [Power(k, mu, e.log(mu))], form="discrete",
                      **_from_tails(lambda k, mu: gammaincc(e.floor(k) + 1, mu),
                                    lambda k, mu: gammainc(e.floor(k) + 1, mu))),
    "bernoulli": Family(("p",), lambda k, p: constant(0.0), _unit, valid=_unit,
                        powers=lambda k, p: _binomial(k, constant(1), p), form="discrete"),
    "binom": Family(("n", "p"), lambda k, n, p: _log_arrangements(k, n), _up_to, powers=_binomial,
                    valid=lambda n, p: _trials(n) & _unit(p), form="discrete"),
    "nbinom": Family(("n", "p"), lambda k, n, p: log_rising(n, k) - e.gammaln(k + 1) + n * e.log(p),
                     _half_line, valid=lambda n, p: _positive(n, p) & (p <= 1),
                     powers=lambda k, n, p: [_failures(k, p)], form="discrete"),
    "geom": Family(("p",), lambda k, p: e.log(p), _open_half_line,
                   valid=lambda p: (p > 0) & (p <= 1), powers=lambda k, p: [_failures(k - 1, p)],
                   form="discrete"),
    "betabinom": Family(("n", "a", "b"),
                        lambda k, n, a, b: (_log_arrangements(k, n) + betaln(k + a, n - k + b)
                                            - betaln(a, b)),
                        _up_to, valid=lambda n, a, b: _trials(n) & _positive(a, b),
                        form="discrete"),
    "multivariate_normal": Family(("mean", "cov"), _multivariate_normal, form="joint"),
    "dirichlet": Family(("alpha",), _dirichlet, form="joint"),
    "multinomial": Family(("n", "p"), _multinomial, form="joint"),
}
# fmt: on


def _probability(logarithm: Node, powers: list[Power]) -> Node:
    """A vanishing power stays outside the exponential, which would lose its derivatives."""
    product = constant(1.0)
    for k, base, log_base in powers:
        vanishes = e.equal(log_base, -math.inf) & (k > 0)
        logarithm += e.select(vanishes, 0.0, e.absorb(k, log_base))
        small = e.select(e.equal(k, 1), base, e.select(e.equal(k, 2), e.square(base), 0.0))
        product *= e.select(vanishes, small, 1.0)
    return product * e.exp(logarithm)


def _univariate(
    family: Family, formula: Formula, method: str, x: Node, shapes: list[Node], scale: Node
) -> Node:
    """A method's value at the standardised x."""
    inside, valid = family.support(x, *shapes), family.valid(*shapes) & (scale > 0)
    if method.endswith("pmf"):
        inside &= is_whole(x)
    if inside is not constant(True) and x.kind is Kind.REAL:
        valid &= e.equal(x, x)
    value = formula(x, *shapes)
    powers = family.powers(x, *shapes) if method.endswith("pmf") else []
    value -= e.log(scale) if method.endswith("pdf") else 0
    outside = 0.0 if method.endswith("sf") else -math.inf
    if method.startswith("log"):
        value = sum((e.absorb(k, logarithm) for k, _, logarithm in powers), value)
    else:
        value = value if formula in (family.cdf, family.sf) else _probability(value, powers)
        outside = math.exp(outside)
    return e.select(valid, e.select(inside, value, outside), math.nan)


@functools.cache
def distribution_rule(name: str, method: str) -> Rule | None:
    family, plain = DISTRIBUTIONS[name], method.removeprefix("log")
    density = family.log_density
    formulas = {"pdf": density, "pmf": density, "cdf": family.log_cdf, "sf": family.log_sf}
    direct = {"cdf": family.cdf, "sf": family.sf, "ppf": family.ppf, "isf": family.isf}
    formula = direct.get(method) or formulas.get(plain)
    if formula is None:
        return None

    def joint(*arguments: Node | None, **options: Node | None) -> Node:
        value = formula(*arguments, **options)
        return value if plain != method else e.exp(value)

    def evaluate(*arguments: Node, **options: Node) -> Node:
        point = "k" if family.form == "discrete" else "x"
        names = (point, *family.shapes, "loc", "scale")
        given = dict(zip(names, arguments, strict=False)) | options
        x, shapes = given.pop(point), [given.pop(name) for name in family.shapes]
        loc, scale = given.pop("loc", constant(0)), given.pop("scale", constant(1))
        if given:
            raise TypeError(f"the options {list(given)} do not trace")
        if method in ("ppf", "isf"):
            valid = family.valid(*shapes) & (scale > 0)
            return e.select(valid, formula(x, *shapes) * scale + loc, math.nan)
        x = (x - loc) / scale if scale is not constant(1) else x - loc
        return _univariate(family, formula, method, x, shapes, scale)

    return Rule(joint) if family.form == "joint" else Rule(evaluate, "elementwise")
