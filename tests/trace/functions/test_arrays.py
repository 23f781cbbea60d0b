"""Functions of arrays against the real ones: at awkward values, and with each of their options."""

import contextlib
import inspect
import os
import sys

import numpy as np
import pytest
from scipy import linalg, special, stats

from talweg.trace import Untraceable
from talweg.trace.rules import RULES
from tests.trace.checking import assert_traces, traced
from tests.trace.functions.calls import CASES, W, attribute, box

pytestmark = pytest.mark.filterwarnings("ignore")
SEED = int(os.environ.get("SEED", 0))
EACH = pytest.mark.parametrize(("module", "name", "call"), CASES, ids=[k for _, k, _ in CASES])


def points(pool, count=25):
    """Random points, in which some elements come from the pool."""
    random = np.random.default_rng(SEED)
    for share in np.linspace(0.15, 1, count):
        yield np.where(random.random(6) < share, random.choice(pool, 6), random.normal(0.5, 1, 6))


def assert_agrees(function, pool, lenient=False):
    """Where the function is not finite, nor is the trace. A `lenient` one may be NaN elsewhere."""
    run = traced(function, (6,))
    for w in points(pool):
        try:
            expected = np.asarray(function(w.copy()), float)
        except (ValueError, ArithmeticError, IndexError):  # verification's business
            continue
        found, finite = run(w)[0], np.isfinite(expected)
        assert found.shape == expected.shape
        close = np.isclose(found, expected, 1e-7, 1e-9 * abs(expected[finite]).max(initial=1))
        good = np.where(finite, close, ~np.isfinite(found)) | lenient & np.isnan(found)
        assert good.all(), f"at {w.tolist()}: {found[~good][:4]}, not {expected[~good][:4]}"


# These may be NaN at an infinity, a NaN or a pole, where the real function finds a way round.
LENIENT = """convolve correlate linspace interp chebyshev expm beta betaln binom voigt_profile
    convolve2d correlate2d BSpline splev"""
POOLS = {
    "ties": [0, 1, -1, 0.5, 2],
    "wild": [np.nan, np.inf, -np.inf],
    "large": [1e4, -1e4, 1e-6, 800],
}


def is_meaningful(name, call, pool):
    if pool == "wild" and name in ("fftconvolve", "oaconvolve"):  # whose transforms spread NaN
        return False
    if pool == "wild":  # complex infinities have rules of their own; SciPy's limit in delta is NaN
        return name != "pseudo_huber" and "parts" not in call.__code__.co_names
    return pool != "large" or "positive" not in call.__code__.co_names  # singular to rounding


@pytest.mark.parametrize(
    ("module", "name", "call", "pool"),
    [
        pytest.param(module, name, call, pool, id=f"{pool}-{name}")
        for module, name, call in CASES
        for pool in POOLS
        if is_meaningful(name, call, pool)
    ],
)
def test_at_awkward_values(module, name, call, pool):
    lenient = name in LENIENT.split()
    assert_agrees(lambda w: np.array(call(attribute(module, name), w)), POOLS[pool], lenient)


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize(
    "function",
    [
        lambda w: stats.multinomial.logpmf([3, 2, 0], 5, [w[0], w[1], 1 - w[0] - w[1]]),
        lambda w: stats.multinomial.pmf([w[0], w[1], 1], w[2] + 1, [0.2, 0.8, 0]),
        lambda w: stats.dirichlet.logpdf(w[:2] / 3, abs(w[3:])),
        lambda w: stats.multivariate_normal.logpdf(w[:3], w[3:]),
        lambda w: stats.multivariate_normal(cov=[[2, 0], [np.tanh(w[0]), 1]]).pdf(
            w[1:5].reshape(2, 2)
        ),
        lambda w: stats.multivariate_normal.logpdf(w, cov=3.0),
        lambda w: special.logsumexp(w[:3], b=w[3:] ** 2),
        lambda w: np.quantile(box(w), [0, 0.25, 1], (1, 0), keepdims=True),
        lambda w: np.searchsorted(np.sort(w[:4]), w[3:]),
        lambda w: np.interp(np.tanh(w), [-1, 0, 0, 1, 1], np.arange(5.0)),
    ],
)
def test_with_further_arguments(function, pool):
    assert_agrees(function, POOLS[pool], lenient=pool == "wild")


@pytest.mark.parametrize("w", [[0.7, 0.7, 1], [-0.1, 0.5, 1], [0.2, 0.3, -1], [0, 0.3, 0.5]])
def test_nan_where_dirichlet_raises(w):
    def function(w):
        return stats.dirichlet.logpdf(w[:2], [w[2], 1, 1])

    with pytest.raises(ValueError, match=r"entry|parameters"):
        function(np.array(w))
    assert np.isnan(traced(function, (3,))(w)[0])


UNLISTED = [
    name
    for name, value in vars(np).items()
    if hasattr(value, "_implementation") and name not in RULES
    if not name.startswith(("save", "empty", "array2", "array_repr", "array_str"))
]


def test_a_numpy_function_without_a_rule_is_refused_or_agrees():
    assert sum(forms_that_trace(getattr(np, name)) > 0 for name in UNLISTED) >= 20


def forms_that_trace(real):
    count = 0
    for call in (
        lambda w: real(w),
        lambda w: real(box(w)),
        lambda w: real(w[:3], w[3:]),
        lambda w: real(w, 1),
        lambda w: (real(w, w > 0.5, 7), w)[1],
    ):
        try:
            np.asarray(call(W.copy()), float)
        except Exception:
            continue
        with contextlib.suppress(Untraceable):
            function = lambda w, call=call: np.array(call(w))  # noqa: E731
            assert_agrees(function, [np.nan, 0, 1], lenient=True)
            count += 1
    return count


@pytest.mark.parametrize(
    "function",
    [
        lambda w: np.average(box(w), (1, 0), np.arange(1.0, 7).reshape(3, 2)),
        lambda w: np.linalg.norm(box(w), 1, axis=(1, 0), keepdims=True),
        lambda w: box(w).T.ravel("K"),
        lambda w: np.fromiter(iter(w), float, 3),
        lambda w: linalg.solve(w[:4].reshape(2, 2), w[4:], assume_a="sym"),
        lambda w: np.sum(w, where=w > 0.5) + np.mean(w, where=w < 0.5),
        lambda w: np.max(box(w), 0, initial=0.5) + np.min(w, where=w > 0.5, initial=9),
        lambda w: np.median(box(w), 1, keepdims=True),
        lambda w: np.linalg.eigh(w[:4].reshape(2, 2)).eigenvalues,
    ],
)
def test_usual_options_trace(function):
    assert_traces(function, W)


# fmt: off
OPTIONS = {
    "axis": [None, 0, 1, -1, (0,), (1, 0), (0, 1)], "axes": [None, (1, 0), (0, 1), 0, 1],
    "axis1": [1], "axis2": [0], "keepdims": [True], "dtype": [float, int, bool, None],
    "where": [np.array([True, False, True]), True], "initial": [0, 0.5, 2], "ddof": [1, 2, 9],
    "correction": [1], "weights": [np.array([1.0, 2, 4]), np.arange(1.0, 7).reshape(3, 2)],
    "returned": [True], "order": [*"CFAKf", None],
    "ord": [*range(-2, 4), np.inf, -np.inf, 0.5, "fro", "nuc"],
    "k": [-1, 1, 2], "offset": [-1, 1], "n": [0, 2, -1], "decimals": [-1, 2], "ndmin": [3],
    "mode": ["full", "same", "valid", "wrap", "clip", "reflect", "edge", "mirror", "nearest"],
    "norm": ["ortho", "forward"], "s": [(2, 5), (4, 4)], "boundary": ["wrap", "symm"],
    "fillvalue": [2.0], "truncate": [2.0], "radius": [2], "cval": [2.0],
    "method": ["linear", "lower", "hazen", "direct", "fft"],
    "side": ["right"], "right": [True, 7.0], "left": [7.0], "period": [0.4], "kind": ["stable"],
    "stable": [True], "copy": [True, False], "indexing": ["ij"], "sparse": [True],
    "endpoint": [False], "retstep": [True], "count": [2], "minlength": [9], "dx": [0.3],
    "prepend": [1.0], "append": [1.0], "to_end": [1.0], "to_begin": [1.0], "rowvar": [False],
    "bias": [True], "equal_nan": [True], "rtol": [0.9], "atol": [0.4], "nan": [3.0], "deg": [True],
    "lower": [True, False], "upper": [True], "UPLO": ["U"], "trans": [1, 2, "T", "C"],
    "unit_diagonal": [True], "transposed": [True], "check_finite": [False], "rcond": [-1, 0.5],
    "assume_a": ["gen", "sym", "pos", "her", "upper triangular", "diagonal"], "hermitian": [True],
    "return_sign": [True], "base": [10], "exact": [True], "repetition": [True], "wrap": [True],
    "metric": ["sqeuclidean", "cityblock", "chebyshev", "cosine"], "w": [np.array([1.0, 2, 4])],
    "multioutput": ["raw_values"], "sample_weight": [W], "tensor": [False], "r": [True],
    "nan_policy": ["omit"], "shape": [(2,)], "default": [2.0], "otypes": [[int]], "start": [2],
    "constant_values": [(1.0, 2.0)], "include_initial": [True], "casting": ["unsafe"],
}
# fmt: on


def parameters(function):
    try:
        return inspect.signature(function).parameters
    except ValueError:
        return None


@EACH
def test_an_option_is_refused_or_means_the_same(module, name, call):
    real, wrong = attribute(module, name), []
    known = parameters(real)
    for key in OPTIONS if known is None or "kwargs" in known else OPTIONS.keys() & known:
        if key == "where" and isinstance(real, np.ufunc):
            continue  # without `out` the result is undefined, and SciPy's corrupt the heap
        for value in OPTIONS[key]:

            def function(w, options={key: value}):  # noqa: B006
                f = attribute(module, name)
                return np.array(call(lambda *given, **own: f(*given, **own | options), w))

            try:
                expected = function(W.copy()).astype(float)
            except Exception:
                continue
            try:
                if np.isfinite(expected).all():
                    assert_traces(function, W)
                else:
                    np.testing.assert_allclose(traced(function, (6,))(W)[0], expected)
            except Untraceable:
                continue
            except AssertionError:
                wrong.append((key, value))
    assert not wrong


def test_positions_mean_what_they_do_in_the_real_function():
    """The names may differ only where the real function's have no default."""
    wrong = []
    for name, found in RULES.items():
        for module, rule in found.items():
            real = parameters(getattr(sys.modules.get(module), name, lambda *_: 0))
            if inspect.isfunction(rule.function) and real:
                own = rule.function.__code__.co_varnames[: rule.function.__code__.co_argcount]
                for mine, theirs in zip(own, real.values(), strict=False):
                    if theirs.default is not theirs.empty and mine != theirs.name:
                        wrong.append((module, name, mine, theirs.name))
    assert not wrong
