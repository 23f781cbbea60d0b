"""Every elementwise operation in native code against NumPy and SciPy, over the whole range."""

import mpmath
import numpy as np
import pytest
from scipy import special

from talweg import graph
from talweg.backends.loop import Loop, Span
from talweg.backends.native import jit
from talweg.graph import Kind
from talweg.graph import elementwise as e
from talweg.graph.node import OPERATORS

BINARY = "power maximum minimum remainder arctan2 chain absorb hypot"
UNARY = """exp expm1 log log1p tanh sin cos tan sinh cosh arcsin arccos arctan arcsinh arccosh
arctanh sqrt cbrt softplus absolute sign floor rint square negative"""


def arguments(real):
    """Every magnitude and both signs, the edges of the range, and points near multiples of π/2."""
    random, limits = np.random.default_rng(0), np.finfo(real)
    edges = [limits.smallest_subnormal, limits.tiny, limits.max]
    exponents = np.log(np.array(edges, float))
    sizes = [
        np.exp(random.uniform(exponents[0], exponents[-1], 20_000)),
        random.uniform(0, 4, 20_000),
        random.uniform(0, -exponents[0] + 5, 20_000),
        1 + random.normal(size=2000) * 1e-5,
        np.pi / 2 * random.integers(1, 600_000, 2000),
        np.add.outer(abs(exponents), np.linspace(-1, 1, 201)).ravel(),
        [0, 0.5, 1, 2, np.inf, np.nan, *edges],
    ]
    values = np.concatenate(sizes).astype(real)
    return np.concatenate([values, -values])


def native(operation, *values):
    real = np.dtype(float) if values[0].dtype.kind == "i" else values[0].dtype
    inputs = [graph.leaf(k, x.shape, Kind.of(x.dtype)) for k, x in enumerate(values)]
    output = operation(*inputs)
    loop = Loop(real, tuple(inputs), (graph.leaf("y", output.shape, output.kind),), (output,))
    result = np.empty(output.shape, output.kind.dtype(real))
    jit.compiled(loop, (), False)(values, (), [result], Span())
    return result


def assert_within_ulps(found, function, values, ulps, floor=0.0):
    with np.errstate(all="ignore"):
        expected = function(*[x.astype(float) for x in values]).astype(found.dtype)
        close = abs(found - expected) <= ulps * np.spacing(np.maximum(abs(expected), floor))
    good = close | (found == expected) | (np.isnan(found) & np.isnan(expected))
    assert good.all(), [each[~good][:5] for each in (*values, found, expected)]


@pytest.mark.parametrize("real", [np.float64, np.float32])
@pytest.mark.parametrize("name", UNARY.split())
def test_functions_of_one_argument(name, real):
    x, operation = arguments(real), getattr(e, name)
    assert_within_ulps(native(operation, x), operation.meaning, [x], 4)


@pytest.mark.parametrize("real", [np.float64, np.float32])
def test_sigmoid(real):
    x = arguments(real)

    def exact(x):
        return np.where(x > 0, 1, np.exp(x)) / (1 + np.exp(-abs(x)))

    assert_within_ulps(native(e.sigmoid, x), exact, [x], 4)


@pytest.mark.parametrize("name", ["j0", "j1", "ndtri"])
def test_functions_of_a_library(name):
    x = np.r_[np.linspace(-30, 30, 961), np.nan]
    assert_within_ulps(native(OPERATORS[name], x), getattr(special, name), [x], 8, floor=1.0)


def test_gamma_functions():
    x = arguments(np.float64)
    assert_within_ulps(native(e.gammaln, x), special.gammaln, [x], 8, floor=8.0)
    assert_within_ulps(native(lambda x: e.polygamma(x, 0), x), special.psi, [x], 8, floor=1.0)
    x = x[~(x < -50)]
    x = x[~(x < 0) | (abs(np.modf(x)[0] + 0.5) < 0.4)]  # away from the poles
    trigamma = native(lambda x: e.polygamma(x, 1), x[x != 0])
    assert_within_ulps(trigamma, lambda x: special.polygamma(1, x), [x[x != 0]], 32)


@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("erf", mpmath.erf),
        ("erfc", mpmath.erfc),
        (
            "log_ndtr",
            lambda x: mpmath.log1p(-mpmath.ncdf(-x)) if x > 0 else mpmath.log(mpmath.ncdf(x)),
        ),
    ],
)
def test_error_functions(name, exact):
    x, operation = arguments(np.float64)[::97], getattr(e, name)
    x = x[abs(x) < 1e9]
    with mpmath.workdps(40):
        assert_within_ulps(native(operation, x), np.vectorize(lambda x: float(exact(x))), [x], 8)
    ends = np.array([np.inf, -np.inf, np.nan, 1e200, -1e200, 0])
    assert_within_ulps(native(operation, ends), operation.meaning, [ends], 8)


@pytest.mark.parametrize("real", [np.float64, np.float32])
@pytest.mark.parametrize("name", BINARY.split())
def test_functions_of_two_arguments(name, real):
    random, operation = np.random.default_rng(1), getattr(e, name)
    edges = np.array([0, 1, -1, 2, -3, 0.5, np.inf, -np.inf, np.nan], real)
    x = np.r_[arguments(real), np.repeat(edges, len(edges))]
    y = np.r_[random.normal(size=len(x) - 81).astype(real) * 5, np.tile(edges, len(edges))]
    assert_within_ulps(native(operation, x, y), operation.meaning, [x, y], 6)


@pytest.mark.parametrize("real", [np.float64, np.float32])
def test_hypot_of_two_huge_or_tiny_sides(real):
    x = arguments(real)
    assert_within_ulps(native(e.hypot, x, x / 3), np.hypot, [x, x / 3], 2)


@pytest.mark.parametrize("operation", [e.floor_divide, e.remainder])
def test_integer_division_rounds_down_and_never_traps(operation):
    numbers = np.array([0, 1, -1, 7, -7, 3, -3, -(2**63)])
    a, b = np.repeat(numbers, 8), np.tile(numbers, 8)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(native(operation, a, b), operation.meaning(a, b))
