"""Elementwise functions and distributions against the real ones, over their whole domains."""

import itertools
import math
import os
import zlib

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import talweg as tw
from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.graph import Kind
from talweg.trace import trace
from talweg.trace.functions.distributions import DISTRIBUTIONS
from talweg.trace.rules import RULES

pytestmark = pytest.mark.filterwarnings("ignore")
SEED = int(os.environ.get("SEED", 0))
EDGES = [0.0, 1, -1, 2, -2, 0.5, -0.5, 3, 7, 2.5, np.nan, np.inf, -np.inf]
EXTREMES = [-0.0, 1e-300, -1e-300, 1e300, -1e300, 1e-170, 1e170, 1e17, -1e17, 40, -40, 720, -720]


def points(name, arity, extremes, decades):
    """Every combination of the edges, and random numbers of all sizes mixed with them."""
    random, shape = np.random.default_rng([SEED, zlib.crc32(name.encode())]), (arity, 1500)
    signs = random.choice([1, 1, 1, -1], shape)
    pools = [
        signs * random.uniform(0, 1, shape),
        signs * random.uniform(0, 10, shape),
        signs * random.integers(0, 30, shape),
        signs * 10 ** random.uniform(-decades, decades, shape),
        random.choice(EDGES + extremes, shape),
    ]
    edges = EDGES + extremes if arity < 3 else EDGES
    grid = np.transpose(list(itertools.product(edges, repeat=min(arity, 3))))
    grid = np.vstack([grid, random.choice(edges, (arity - len(grid), grid.shape[1]))])
    return np.hstack([grid, np.choose(random.integers(len(pools), size=shape), pools)])


def traced(function, x):
    """The values at the columns of x, and the slopes by each argument."""
    many = graph.leaf("many", x.shape)
    result = trace(lambda x: function(*x), one := graph.leaf("one", x.shape[:1]))
    value = graph.elementwise.cast(result.outputs[0], Kind.REAL)
    nodes = graph.batch([value, *graph.gradient(value, [one])], {one: many}, x.shape[1])
    return evaluate(nodes, {many: x} | result.captured)


def report(wrong, what, x, found, expected):
    cases = np.vstack([x, found, expected]).T[wrong].tolist()
    some = cases[:: len(cases) // 6 + 1]
    assert not cases, f"{what} differ at {len(cases)} points (arguments, found, expected): {some}"


def assert_slopes(function, x, slopes, noise):
    """Against difference quotients, wherever those of both sides and two widths agree. At a zero
    where the domain ends, against those of the one side, which may grow without bound."""
    value = function(*x)
    for k, found in enumerate(slopes):

        def quotient(step, k=k):
            moved = x.copy()
            moved[k] += step
            return (function(*moved) - value) / (moved[k] - x[k])

        step = 1e-6 * np.where(x[k], abs(x[k]), 1)
        quotients = np.array([quotient(step * factor) for factor in (1, -1, 0.1, -0.1)])
        expected, spread = quotients[:2].mean(0), np.ptp(quotients, axis=0)
        rounding = (noise + 1e-13 * abs(value)) / step
        smooth = (spread + rounding < 1e-3 * abs(expected)) & (abs(expected) < 1e150)
        wrong = smooth & ~(abs(found - expected) <= 1e-3 * abs(expected) + 1e-15 / (step * 1e6))
        report(wrong, f"slopes by argument {k}", x, found, expected)

        wide, narrow = quotient(1e-30), quotient(1e-90)
        edge = (x[k] == 0) & (value == 0) & ~np.isfinite(quotients[1]) & np.isfinite(narrow)
        steep = edge & (abs(narrow) > 2 * abs(wide)) & (abs(quotient(1e-90) * 1e-90) < 1e-20)
        expected = np.sign(narrow) * np.inf
        report(steep & (found != expected), f"edges by argument {k}", x, found, expected)


def check(function, x, real=None, noise=1e-300, rtol=1e-9, lenient=False):
    """Where SciPy has no finite value, or meets an infinity, a `lenient` rule may give NaN."""
    real = real or (lambda *x: np.asarray(function(*x), float))
    (found, slopes), expected = traced(function, x), real(*x)
    wrong = ~np.isclose(found, expected, rtol, noise, equal_nan=True)
    if lenient:
        wild = ~np.isfinite(expected) | np.isinf(x).any(0)
        wrong &= ~(wild & np.isnan(found)) & ~(np.isnan(expected) & np.isinf(found))
    report(wrong, "values", x, found, expected)
    if getattr(function, "__name__", "") in RIPPLED:
        near = ((abs(x) < 100) & (abs(x) > 0.01) | (x == 0)).all(0)
        x, slopes = x[:, near], slopes[:, near]
    assert_slopes(real, x, slopes, noise)


def test_the_checks_catch_a_wrong_value_and_a_wrong_slope():
    x = points("exp", 1, EXTREMES, 20)
    with pytest.raises(AssertionError, match="values differ"):
        check(np.expm1, x, real=lambda x: np.expm1(x) * (1 + 1e-7))
    with pytest.raises(AssertionError, match=r"slopes by argument 0 differ at \d{3,} points"):
        assert_slopes(np.exp, x, 1.01 * np.exp(x), 1e-300)
    with pytest.raises(AssertionError, match="edges by argument 0"):
        x = np.zeros((1, 1))
        assert_slopes(lambda p: special.xlogy(p, p), x, x, 1e-300)


STEPS = {"round", "around", "rint", "floor", "ceil", "trunc", "fix", "floor_divide"}
# Far out, these ripple too finely for differences.
RIPPLED = {*STEPS, "remainder", "fmod", "gammaln", "lgamma", "psi", "digamma", "j0", "j1"}
ARITIES = {"clip": 3, "where": 3, "isclose": 2, "comb": 2}
FUNCTIONS = [
    (module, name)
    for module in (np, special)
    for name, rules in RULES.items()
    if getattr(rules.get(module.__name__), "form", "") == "elementwise"
    and hasattr(module, name)
    and not name.startswith(("bitwise", "invert"))
] + [(np, "where")]
# SciPy's own values cancel or overflow beyond so many decades. `test_huge_arguments` goes further.
DECADES = dict.fromkeys(["betaln", "beta", "binom", "comb", "voigt_profile"], 3)
DECADES |= dict.fromkeys(["rel_entr", "kl_div", "pseudo_huber", "boxcox", "kv"], 20)


def pole(x):
    return (x < 0) & (x % 1 == 0)


# Points at which only one of the two takes a limit, or which mean nothing.
LIMITS = {
    "beta": lambda a, b: pole(a) | pole(b),
    "betaln": lambda a, b: pole(a) | pole(b),
    "binom": lambda n, k: pole(k) & pole(n),
    "gamma": lambda x: (x == 0) & np.signbit(x),  # its sign depends on SciPy's version
    "voigt_profile": lambda x, sigma, gamma: sigma * gamma < 0,
    "pseudo_huber": lambda delta, r: ~(delta < np.inf),
}


@pytest.mark.parametrize(("module", "name"), FUNCTIONS, ids=[name for _, name in FUNCTIONS])
def test_function(module, name):
    function = getattr(module, name)
    arity = getattr(function, "nin", ARITIES.get(name, 1))
    x = points(name, arity, [] if name in DECADES else EXTREMES, DECADES.get(name, 20))
    check(
        function,
        x[:, ~LIMITS[name](*x)] if name in LIMITS else x,
        lenient=name in DECADES or name in ("gamma", "i0"),
    )


def whole_points(function, name, dtype):
    arity = getattr(function, "nin", ARITIES.get(name, 1))
    numbers = [0, 1] if dtype is bool else [1, 2, 7, 12] + [0, -1, -3] * (name not in DECADES)
    x = np.array(list(itertools.product(numbers, repeat=arity)), dtype).T
    return abs(x) if name == "power" else x[:, x[0] != 0] if name == "reciprocal" else x


def takes(function, name, dtype):
    try:
        with np.errstate(all="ignore"):
            function(*whole_points(function, name, dtype))
    except (TypeError, ValueError):  # as the first call of the cost would
        return False
    return True


@pytest.mark.parametrize(
    ("function", "name", "dtype"),
    [
        pytest.param(getattr(module, name), name, dtype, id=f"{name}-{dtype.__name__}")
        for module, name in FUNCTIONS
        for dtype in (int, bool)
        if takes(getattr(module, name), name, dtype)
    ],
)
def test_integers_and_booleans(function, name, dtype):
    x = whole_points(function, name, dtype)
    expected = np.asarray(function(*x))
    result = trace(lambda x: function(*x), leaf := graph.leaf("x", x.shape, Kind.of(x.dtype)))
    (found,) = evaluate(result.outputs, {leaf: x} | result.captured)
    rtol = max(1e-9, 4 * np.spacing(expected.dtype.type(1))) if expected.dtype.kind == "f" else 0
    known = np.isfinite(expected)
    np.testing.assert_allclose(found[known], expected[known], rtol)
    assert not np.isfinite(found[~known]).any()
    assert (found.dtype == bool) == (expected.dtype == bool) or name in STEPS  # NumPy's have varied


def student(x, df):
    peak = mpmath.loggamma((df + 1) / 2) - mpmath.loggamma(df / 2) - mpmath.log(mpmath.pi * df) / 2
    return peak - (df + 1) / 2 * mpmath.log1p(x * x / df)


@pytest.mark.parametrize("size", [10.0, 9e3, 2e4, 1e8, 1e13, 1e40])
@pytest.mark.parametrize(
    ("function", "exact"),
    [
        (special.betaln, lambda a, b: mpmath.log(mpmath.beta(a, b))),
        (lambda a, b: special.beta(b, a), mpmath.beta),
        (special.binom, mpmath.binomial),
        (special.comb, mpmath.binomial),
        (lambda df, x: stats.t.logpdf(x, df), lambda df, x: student(x, df)),
        (
            lambda a, b: stats.betabinom.logpmf(1, 1, b, a),
            lambda a, b: mpmath.log(b / (a + b)),
        ),
        (
            lambda a, b: special.voigt_profile(a * 1e6, 1, b),
            lambda a, b: b / mpmath.pi / (a * 1e6) ** 2,
        ),
    ],
)
def test_huge_arguments(function, exact, size):
    x = np.array([[size], [1.5]])
    (value,), slopes = traced(function, x)
    with mpmath.workdps(250):
        point = [mpmath.mpf(size), mpmath.mpf(1.5)]
        expected = [float(mpmath.diff(exact, point, order)) for order in ((0, 0), (1, 0), (0, 1))]
    scales = np.array([1, size, 1.5])
    found = np.array([value, *slopes[:, 0]]) * scales
    np.testing.assert_allclose(found, expected * scales, 1e-9, 1e-10 * abs(expected[0]))


@pytest.mark.parametrize(
    ("function", "at", "value", "slope"),
    [
        (lambda p: special.xlogy(p, p), 0, 0, -np.inf),
        (lambda p: special.rel_entr(p, 0.3), 0, 0, -np.inf),
        (lambda p: special.kl_div(0, p), 0, 0, 1),
        (lambda p: stats.bernoulli.pmf(1, p), 0, 0, 1),
        (lambda p: stats.binom.pmf(4, 5, p), 1, 0, -5),
        (lambda p: stats.poisson.pmf(1, p), 0, 0, 1),
        (lambda p: stats.poisson.pmf(0, p), 0, 1, -1),
        (lambda p: stats.geom.pmf(2, p), 1, 0, -1),
        (lambda p: stats.nbinom.pmf(1, 3, p), 1, 0, -3),
        (lambda d: special.binom(d, 3), 1, 0, -1 / 6),
        (lambda x: special.boxcox(x, 1.0), 0, -1, 1),
        (lambda s: stats.norm.cdf(np.inf, 0, s) + stats.norm.cdf(-np.inf, 0, s), 1, 1, 0),
        (lambda k: math.log(math.factorial(int(k))), 200, math.lgamma(201), 0),
        (lambda k: math.log10(math.comb(int(k), 1000)), 2000, math.log10(math.comb(2000, 1000)), 0),
        (lambda k: math.factorial(int(k)) == 5040, 7, 1, 0),
        (lambda y: np.arctan2(0 - y, -1), 0, math.pi, 1),
        (lambda y: np.arctan(1 / (-y + 0)), 0, math.pi / 2, 0),
        (lambda y: np.copysign(1, sum(k * y for k in (-1, -2))), 0, 1, 0),
    ],
)
def test_at_an_edge(function, at, value, slope):
    found = traced(function, np.array([[at]], float))
    np.testing.assert_allclose([found[0][0], found[1][0, 0]], [value, slope], 1e-11)


@pytest.mark.parametrize("order", range(4))
def test_polygamma(order):
    def function(x):
        return special.polygamma(order, x)

    check(function, points("polygamma", 1, [], 3), lenient=True)


@pytest.mark.parametrize("order", range(2))
def test_iv(order):
    check(lambda x: special.iv(order, x), points("iv", 1, EXTREMES, 20), noise=1e-150)


MATH = [name for name, rules in RULES.items() if "math" in rules and name != "dist"]


@pytest.mark.parametrize("name", MATH)
def test_math(name):
    """Where Python raises, the trace must not be finite."""
    function = getattr(math, name)
    arity = 2 if name in ("atan2", "copysign", "fmod", "hypot", "pow", "comb") else 1
    whole = name in ("factorial", "comb")
    call = (lambda *x: function(*map(int, x))) if whole else function

    @np.vectorize
    def real(*x):
        try:
            return float(call(*x))
        except (ValueError, OverflowError):
            return np.nan

    x = points(name, arity, *(([], 2) if whole else (EXTREMES, 20)))
    x = x[:, (abs(x) < 2**63).all(0)] if whole or name in STEPS else x
    check(call, x[:, (x != -np.inf).all(0)] if name == "lgamma" else x, real, lenient=True)


def methods(family):
    density = ["pmf"] if family.form == "discrete" else ["pdf"]
    plain = density + ["cdf", "sf"] * bool(family.log_cdf)
    return plain + [f"log{name}" for name in plain] + ["ppf", "isf"] * bool(family.ppf)


METHODS = [
    (name, method)
    for name, family in DISTRIBUTIONS.items()
    if family.form != "joint"
    for method in methods(family)
]


@pytest.mark.parametrize(("name", "method"), METHODS)
def test_distribution(name, method):
    family, function = DISTRIBUTIONS[name], getattr(getattr(stats, name), method)
    count = 1 + len(family.shapes)
    x = points(name, count, [], 4)
    if name not in ("t", "truncnorm"):  # to which an infinite shape means something
        x = x[:, ~np.isinf(x[1:]).any(0)]
    if name in ("laplace", "pareto", "fisk", "weibull_min"):  # SciPy's formulas leave the range
        x = x[:, ~(abs(np.log(x[0]) * x[1]) > 15) if count > 1 else ~(abs(x[0]) > 700)]
    if name.startswith("gumbel"):  # where exp(-|x|) is subnormal
        x = x[:, ~(abs(abs(x[0]) - 727) < 20)]
    if (name, method) == ("poisson", "logcdf"):  # at infinity, SciPy's does not look at mu
        x = x[:, x[0] != np.inf]
    check(function, x, noise=1e-12, lenient=method.endswith(("pdf", "pmf")))
    random = np.random.default_rng(SEED)
    place = random.choice([-1, 0, 1, 2, 0.5, np.nan], (1 + (family.form != "discrete"), 300))
    x = np.vstack([random.choice([0, 1, 2, 3, 0.25, 0.5], (count, 300)), place])
    check(function, x, noise=1e-12, lenient=True)


@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("beta", (0.5, -0.5)),
        ("beta", (-1.25, -0.75)),
        ("binom", (-2.5, -1.0)),
        ("binom", (-4.5, -2)),
    ],
)
def test_the_slopes_at_a_zero_that_a_pole_of_gamma_makes(name, point):
    function, point = getattr(special, name), np.array(point)
    expected = [(function(*(point + h)) - function(*(point - h))) / 2e-6 for h in 1e-6 * np.eye(2)]
    objective = tw.compile(lambda w: function(w[0], w[1]), point, gradient="exact")
    assert np.any(expected)
    assert objective.value_and_gradient(point)[1] == pytest.approx(expected, rel=1e-6, abs=1e-8)
