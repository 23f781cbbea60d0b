"""A trace that differs from its function in one row, or only at the solution, is found out."""

import ctypes
import functools
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize, special, stats

import talweg as tw
from tests.trace.checking import is_traced

MANY = 300_000  # too many rows for every value to be searched in all of them


def assert_found(cost, start, data, row, **options):
    with pytest.raises(ValueError, match=f"in row {row} the function"):
        tw.minimize(cost, start, data, gradient="exact", **options)


def wrong_at(value, x):
    """1 in the function where x is this value, and 0 in its trace."""
    return 0 if is_traced() else int(x == value)


@given(st.integers(0, 119))
@settings(derandomize=True, max_examples=15, deadline=None)
def test_all_of_a_few_rows_are_compared_if_the_cost_branches(row):
    def cost(w, x):
        return (w - (0 if x < 0 else x) - wrong_at(row, x)) ** 2

    assert_found(cost, 0.0, np.arange(120.0), row)


@pytest.mark.parametrize(
    "term",
    [lambda x: np.where(x == 37, 40, x), lambda x: x + np.nan_to_num(0 / (x - 37))],
)
def test_of_a_few_rows_the_one_that_a_condition_singles_out_is_compared(term):
    assert_found(lambda w, x: (w - term(x) - wrong_at(37, x)) ** 2, 0.0, np.arange(120.0), 37)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("row", [11, 22, 33, 44])
def test_plain_arithmetic_on_few_rows_is_compared_at_its_extremes_alone(row, weighted):
    X, calls = np.random.default_rng(0).uniform(-1, 1, (100, 2)), []
    X[11, 0], X[22, 1], X[33] = -1.1, 1.1, (1.05, 1.05)
    X[[11, 22], [1, 0]] = 0
    y = X.sum(axis=1)
    y[44] -= 0.3 * np.sign(y[44])
    weights = 1.0 * (np.arange(100) > 2) if weighted else None

    def cost(w, x, y, wrong=None):
        calls.append(1)
        return (x @ w - y) ** 2 + wrong_at(wrong, y)

    tw.minimize(cost, np.zeros(2), (X, y), sample_weight=weights)
    assert len(calls) <= 10
    differing = functools.partial(cost, wrong=float(y[row]))
    assert_found(differing, np.zeros(2), (X, y), row, sample_weight=weights)


def test_a_density_that_underflows_in_one_of_many_rows_is_found():
    x = np.random.default_rng(0).uniform(-1000, 1000, MANY)
    y = x + np.random.default_rng(1).laplace(size=MANY)
    x[4321], y[4321] = -400, 400
    assert_found(lambda w, x, y: -stats.laplace.logpdf(y - x, 0, np.exp(w)), 3.0, (x, y), 4321)


def test_an_int_that_only_rounds_to_a_float_is_found():
    k = np.arange(MANY) % 7
    k[[3, 400]] = 2**60, 2**53 + 1
    assert_found(lambda w, k: (w - 900 * (int(k) == 2.0**53)) ** 2, 0.3, k, 400)


@pytest.mark.parametrize(
    "term",
    [
        lambda x: np.searchsorted(x, 0.0),
        lambda x: np.interp(0.0, x, [0, 10, 200, 30, 400, 5.0]),
    ],
)
def test_knots_out_of_order_are_left_to_numpy(term):
    x = np.sort(np.random.default_rng(1).uniform(-3, 3, (3000, 6)))
    result = tw.minimize(lambda w, x: (w - term(x)) ** 2, 0.0, x, gradient="exact")
    assert result.params == pytest.approx(np.mean([*map(term, x)]))
    x[1001] = -2, 1.5, 1, -1, -0.5, 2
    assert_found(lambda w, x: (w - term(x)) ** 2, 0.0, x, 1001)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-17, reason="long doubles are doubles here")
def test_long_double_rows_reach_the_function_as_they_are():
    third = np.longdouble(1) / 3
    x = np.array([third, 0, 0])
    assert tw.minimize(lambda w, x: (w - x) ** 2, 1.0, x, gradient="exact").converged
    with pytest.warns(UserWarning, match="long double"):
        result = tw.minimize(lambda w, x: (w - 900.0 * (x == third)) ** 2, 1.0, x)
    assert result.params == pytest.approx(300)


@pytest.mark.parametrize(
    "cost",
    [
        lambda w: (w + 1) ** 2 + 0.1 * ((pd.Series([0.0, 1, 2]) + w) ** 2.5).sum(),
        lambda w: abs(float(w) ** 2.5) + (w + 1) ** 2,
    ],
)
def test_a_fit_does_not_end_against_a_nan_that_only_the_trace_has(cost):
    with pytest.warns(UserWarning, match="where its trace gives nan"):
        result = tw.minimize(cost, 1.0)
    with np.errstate(invalid="ignore"):
        least = optimize.minimize_scalar(cost, bounds=(-2, -0.1))
    assert result.cost == pytest.approx(least.fun)


def test_at_a_guard_the_slope_is_that_of_the_branch_taken():
    objective = tw.compile(lambda w: 1.0 if w == 0 else np.expm1(w) / w, 1.0)
    assert objective.value_and_gradient(0.0) == (1, 0)
    assert tw.compile(lambda w: special.exprel(w), 1.0).value_and_gradient(0.0) == (1, 0.5)


@pytest.mark.parametrize("rows", [3000, MANY])
@pytest.mark.parametrize("kind", ["column", "branch", "nested branch", "moving branch", "index"])
def test_a_rare_row_among_many_is_compared(kind, rows):
    x, k = np.sin(np.arange(rows)), np.arange(rows) % 2 * 2
    x[1234], k[1234] = (5 if kind == "column" else 0.5), 1

    def cost(w, x, k):
        value = (w - x) ** 2
        if kind == "branch" and x == 0.5:
            value = value + 1
        if kind == "nested branch" and x >= 0.5 and x <= 0.5:
            value = value + 1
        if kind == "moving branch" and abs(x + 0 * w - 0.5) < 1e-14:
            value = value + 1
        return value + (np.ones(3)[k] if kind == "index" else 0) + wrong_at(1, k)

    assert_found(cost, 1.0, (x, k), 1234)


def test_the_extremes_of_wide_columns_and_of_the_cost_are_compared():
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 4))
    y = X.sum(axis=1)
    X[77, 2], y[77], y[99] = 1.5, y[77] + 1.5 - X[77, 2], y[99] + 0.5
    assert_found(lambda w, x, y: (x @ w - y) ** 2 + wrong_at(1.5, x[2]), np.zeros(4), (X, y), 77)
    outlier = float(y[99])
    assert_found(lambda w, x, y: (x @ w - y) ** 2 + wrong_at(outlier, y), np.zeros(4), (X, y), 99)


@pytest.mark.parametrize("rows", [100, MANY])
@pytest.mark.parametrize(
    ("term", "rare"),
    [
        (lambda x: min(1 / float(x - 3), 1), 3.0),
        (lambda x: max(0, math.log(abs(x - 3))), 3.0),
        (lambda x: int(1e9 / (abs(x - 3) + 1e-3)) ** 2 % 7, 3.0),
        (lambda x: abs(float(abs(x - 3) - 0.5) ** 0.5) > -1, 3.0),
    ],
)
def test_where_python_raises_or_outgrows_int64_is_compared(term, rare, rows):
    x = np.where(np.arange(rows) % 2, 1.0, 5.0)
    x[42] = rare
    assert_found(lambda w, x: (w - term(x)) ** 2, 0.5, x, 42)


@pytest.mark.parametrize("rows", [100, 3000])
def test_rows_of_weight_zero_are_not_compared(rows):
    x, weights = np.linspace(1, 2, rows), np.ones(rows)
    x[[0, 50]], weights[[0, 50]] = (0, math.nan), 0
    result = tw.minimize(
        lambda w, x: (w - min(1 / float(x), 5)) ** 2,
        0.0,
        x,
        sample_weight=weights,
        gradient="exact",
    )
    assert result.params == pytest.approx(np.mean(1 / x[weights > 0]))


@pytest.mark.parametrize("data", [None, np.ones(3)])
@pytest.mark.parametrize("outcome", [math.nan, math.inf, None])
def test_a_function_that_is_not_finite_at_the_solution_differs(outcome, data):
    def cost(w, *row):
        return (w - 3) ** 2 if is_traced() or w < 2 else outcome or 1 / 0

    with pytest.raises(ValueError, match=r"function (gives (nan|inf)|raises ZeroDiv)"):
        tw.minimize(cost, 0.0, data, gradient="exact")


def test_a_trace_that_is_not_finite_differs_too():
    y = pd.Series([1.0, math.nan, 3.0])
    with pytest.warns(UserWarning, match="where its trace gives nan"):
        assert tw.minimize(lambda w: ((y - w) ** 2).sum(), 0.0).params == pytest.approx(2)


def test_a_stable_form_may_be_finite_where_the_function_overflows():
    x, y = np.array([-1, -1, 1, 1, 1, -1, 5000.0]), np.array([0, 0, 1, 1, 0, 1, 1.0])

    def cost(w, x, y):
        p = 1 / (1 + np.exp(-w * x))
        return -y * np.log(p) - (1 - y) * np.log(1 - p)

    assert tw.minimize(cost, 0.0, (x, y), gradient="exact").params == pytest.approx(math.log(2))


def test_a_stable_form_must_not_change_a_finite_value():
    def cost(w, x):
        value = np.log(1 + np.exp(x))
        return (w - (0 if np.isinf(value) else value)) ** 2

    assert_found(cost, 0.0, np.array([1.0, 800, 2]), 1)


def test_the_traces_own_rounding_is_no_excuse():
    with pytest.raises(ValueError, match="where its trace gives"):
        tw.compile(lambda w: math.fsum([1e17, w, -1e17]) ** 2, 3.0, gradient="exact")


@pytest.mark.parametrize("front", [tw.minimize, tw.compile])
@pytest.mark.parametrize("rows", [1, 50, 200_000])
def test_a_function_of_whole_arrays_is_called_twice_at_most(front, rows):
    x, calls = np.linspace(0, 1, rows), []

    def cost(w):
        calls.append(1)
        if w < -5:
            raise ValueError
        return np.sum((w - x) ** 2)

    front(cost, 1.0, gradient="exact")
    assert 1 <= len(calls) <= 2


@pytest.mark.parametrize(("slow", "rows", "most"), [(False, 100_000, 30), (True, 200, 40)])
def test_a_function_of_rows_is_called_for_few_of_them(slow, rows, most):
    calls = []

    def cost(w, x):
        calls.append(1)
        return -stats.norm.logpdf(x, w) if slow else (w - x) ** 2

    tw.minimize(cost, 0.0, np.sin(np.arange(rows)), gradient="exact")
    assert len(calls) <= most


@pytest.mark.parametrize("rows", [50, 3000])
def test_integers_that_would_wrap_in_their_own_type_are_told(rows):
    x = np.full(rows, 9, np.uint8)
    assert not tw.minimize(lambda w, x: (w - (x - 5)) ** 2, 0.0, x).notes
    x[7] = 1
    with pytest.warns(UserWarning, match="for uint8 in row 7"):
        result = tw.minimize(lambda w, x: (w - (x - 5)) ** 2, 0.0, x)
    assert result.params == pytest.approx(4 - 8 / rows) and result.notes


@pytest.mark.parametrize("gradient", ["exact", "finite differences"])
def test_float32_rows_reach_the_function_as_they_are(gradient):
    x = np.array([1, 1e20, 3], np.float32)
    result = tw.minimize(lambda w, x: 0.0 if x == 1e20 else (w - x) ** 2, 0.0, x, gradient=gradient)
    assert result.params == pytest.approx(2)


def test_float32_arithmetic_is_rounded_in_machine_code_too():
    x = (np.arange(1000) / 10).astype(np.float32)
    cost = tw.compile(lambda w, x: w * np.floor(x * 10), 1.0, x, reduction="sum").cost
    assert cost.changed(calls=10**12).evaluate(np.ones(1)).value == np.floor(x * 10).sum()


def test_finite_differences_that_would_take_hours_are_refused_unless_asked_for():
    def cost(w, x):
        return ctypes.c_double(float(np.sum(w.reshape(-1, 20) @ x))).value

    start, data = np.zeros(20_000), np.ones((1000, 20))
    words = r"line \d+ \(`return ctypes.*40,000,000 times for each gradient.* hours"
    with pytest.raises(ValueError, match=words):
        tw.minimize(cost, start, data)
    assert tw.compile(cost, start, data, gradient="finite differences").value(start) == 0
    with pytest.warns(UserWarning, match="Finite differences"):
        tw.compile(cost, start[:20], data)


def test_a_path_on_which_only_the_trace_raises_is_found():
    def cost(w):
        if is_traced() and w > 2:
            raise ValueError
        return (w - 3) ** 2

    with pytest.warns(UserWarning, match="where its trace gives nan"):
        assert tw.minimize(cost, 0.0).params == pytest.approx(3)


def test_the_log_of_a_large_factorial_is_finite():
    counts = np.where(np.arange(400) == 7, 200, 3)

    def cost(w, k):
        return w - k * np.log(w) + math.log(math.factorial(k))

    with warnings.catch_warnings(action="ignore"):
        assert tw.minimize(cost, 1.0, counts).params == pytest.approx(counts.mean())


BYTES = np.array([1, 200, 3], np.uint8)


@pytest.mark.parametrize("rows", [200, MANY])
@pytest.mark.parametrize(
    ("target", "usual", "rare"),
    [
        (lambda k: float(BYTES[k] - BYTES[2] > 0), [1, 2], 0),
        (lambda k: math.factorial(k) == 24, [1, 6], 4),
        (lambda k: k > 5, np.array([1, 2], np.uint64), 2**63 + 5),
        (lambda x: max(np.log(np.exp(-800 + 399 * abs(x - 3))), -900), [1.0, 5], 3),
        (lambda x: np.nan_to_num(x[x > 2].std(ddof=1), nan=7), [[3.0, 4, 1], [5, 3, 1]], 2),
        (lambda x: np.isclose(x, 0.1, rtol=0, atol=0), np.array([0, 1], np.float32), 0.1),
    ],
)
def test_a_rare_row_is_fitted_as_written_or_named(target, usual, rare, rows):
    data = np.resize(usual, (rows, *np.shape(usual)[1:]))
    data[67] = rare
    with warnings.catch_warnings(action="ignore"):
        even, odd, other = [float(target(data[row])) for row in (0, 1, 67)]
        try:
            result = tw.minimize(lambda w, x: (w - target(x)) ** 2, 0.3, data, gradient="exact")
        except ValueError as error:
            assert "in row 67 the function" in str(error)
        else:
            total = (even + odd) * rows / 2 - odd + other
            assert result.params * rows == pytest.approx(total, abs=1e-3)


def test_a_cost_that_is_all_rounding_is_no_difference():
    def cost(w):
        matrix = w / (1 + np.add.outer(np.arange(10), np.arange(10)))
        right = matrix.sum(1)
        return np.sum((matrix @ np.linalg.solve(matrix, right) - right) ** 2)

    assert tw.compile(cost, 1.0, gradient="exact").value(1.0) < 1e-25


def test_a_convex_cost_leaves_a_bound_where_it_is_infinitely_steep():
    result = tw.minimize(lambda p: special.xlogy(p, p) + 5 * p, 1.0, lower=0)
    assert result.converged and result.params == pytest.approx(math.exp(-6))


def test_a_fit_through_an_ill_conditioned_lstsq_reports_the_functions_own_cost():
    x = np.linspace(0, 10, 60)

    def cost(w):
        a = np.vander(x - w, 10)
        return np.sum((a @ np.linalg.lstsq(a, np.sin(x))[0] - np.sin(x)) ** 2) + (w + 3) ** 2

    with warnings.catch_warnings(action="ignore"):
        result = tw.minimize(cost, 5.0)
    assert result.cost == pytest.approx(cost(result.params), rel=1e-4)


@pytest.mark.parametrize("gradient", ["exact", "finite differences"])
@pytest.mark.parametrize("dtype", ["?", "e", "f", "g", "F", "D"])
def test_rows_reach_the_function_in_their_own_type(dtype, gradient):
    def cost(w, x):
        return (w - (x.dtype == dtype or is_traced())) ** 2

    assert tw.minimize(cost, 0.0, np.ones(3, dtype), gradient=gradient).params == pytest.approx(1)


@pytest.mark.parametrize(
    "target",
    [
        lambda z: z[0].real == 0.1,
        lambda z: np.imag(z)[1] > 0.1,
        lambda z: 1 if abs(z[0]) <= 0.1 else 0,
        lambda z: (z[0] + 0.7j).imag == np.float32(0.7),
        lambda z: (3 * z.conj()).sum().real > 0.3,
        lambda z: (z[0] * np.float64(1)).real == 0.1,
        lambda z: (z[0] - np.complex64(0.1)).real == 0,
        lambda z: (1j * z[0].real).imag == 0.1,
        lambda z: complex(z[0]).real == 0.1,
        lambda z: complex(z[0].real, 0.1).imag == np.float64(0.1),
        lambda z: isinstance(z[0], complex) + 2 * (z.dtype == np.complex64),
    ],
)
def test_complex64_rows_mean_what_they_do_in_numpy(target):
    z = np.array([[0.1, 0.1j]] * 2, np.complex64)
    result = tw.minimize(lambda w, z: (w - target(z)) ** 2, 0.3, z, gradient="exact")
    assert result.params == pytest.approx(float(target(z[0])), abs=1e-9)


def test_a_smooth_cost_of_complex64_rows_traces():
    t = np.linspace(0, 3, 2000, dtype=np.float32)
    z = 2 * np.exp(0.7j * t)

    def cost(w, t, z):
        return abs(w[0] * np.exp(1j * w[1] * t) - z * z / z) ** 2

    result = tw.minimize(cost, [1.0, 0.5], (t, z), gradient="exact")
    assert z.dtype == np.complex64 and result.params == pytest.approx([2, 0.7], rel=1e-5)


def test_float16_rows_are_compared_as_in_numpy_and_their_arithmetic_is_left_to_it():
    x = np.full(3, 0.1, np.float16)
    result = tw.minimize(lambda w, x: (w - x - (x == 0.1)) ** 2, 0.0, x, gradient="exact")
    assert result.params == pytest.approx(1 + float(x[0]))
    with pytest.warns(UserWarning, match="float16"):
        result = tw.minimize(lambda w, x: (w - 3 * x) ** 2, 0.0, x)
    assert result.params == pytest.approx(float(3 * x[0]))


@pytest.mark.parametrize("rows", [600, MANY])
@pytest.mark.parametrize(
    ("term", "usual", "rare"),
    [
        (lambda z: np.tanh(stats.laplace.logpdf(z) / 1000), [-1e5, 1, 1e5], 800),
        (lambda z: np.tanh(np.nan_to_num(np.convolve([1.0, 2, 3], [1 / z, 1])[-1])), [-2, 2], 0),
        (lambda z: np.tanh(linalg.norm(np.array([z, z])) / 1e200), [-1e250, 1, 1e250], 1e200),
        (lambda z: math.fsum([1e20, z, -1e20]), [-(2**20), 0, 2**20], 7000),
    ],
)
def test_a_listed_difference_is_found_in_a_row_that_is_not_extreme(term, usual, rare, rows):
    random = np.random.default_rng(0)
    z, y = random.choice(np.array(usual, float), rows), random.normal(size=rows)
    z[67], y[67] = rare, 0
    assert_found(lambda w, z, y: (w - y) ** 2 + term(z), 0.5, (z, y), 67)


@pytest.mark.parametrize("cdf", [stats.norm.cdf, lambda z: special.expit(9 * z)])
def test_a_stable_form_does_not_excuse_a_term_that_the_function_loses_whole(cdf):
    z, y = np.zeros(300), np.random.default_rng(0).normal(size=300)
    z[67] = 12

    def cost(w, z, y):
        return (w - y) ** 2 - np.log(1 - cdf(z - w) + 1e-300) / 100

    assert_found(cost, 0.5, (z, y), 67)
