import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import talweg as tw

RANDOM = np.random.default_rng(0)
X = np.linspace(0, 4, 25)
Y = 2.5 * np.exp(-1.3 * X) + 0.5 + RANDOM.normal(0, 0.05, len(X))
SIGMA = np.linspace(0.02, 0.1, len(X))
TIGHT = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def hill(x, top, half, n):
    return top * half**n / (half**n + x**n)


def untraceable(x, a, b, c):
    return np.frombuffer(decay(x, a, b, c).tobytes())


@pytest.mark.filterwarnings("ignore:Finite differences")
@pytest.mark.parametrize(
    ("f", "x", "y", "options"),
    [
        (decay, X, Y, {}),
        (hill, X, Y, {"bounds": (1e-3, 10)}),
        (decay, list(X), pd.Series(Y), {"p0": [2, 1, 0]}),
        (decay, pd.Series(X), Y, {"sigma": 0.1, "absolute_sigma": True}),
        (decay, X, Y, {"sigma": SIGMA}),
        (decay, X, Y, {"sigma": np.diag(SIGMA**2) + 1e-3, "absolute_sigma": True}),
        (decay, X, Y, {"bounds": ([0, 0, 0], [2, np.inf, 1])}),
        (decay, X, np.where(X == 2, np.nan, Y), {"nan_policy": "omit", "sigma": SIGMA}),
        (lambda x, a, b: a * np.exp(-b * x[0]) + x[1], [X, 0 * X + 0.5], Y, {}),
        (lambda x, a, b, c: decay(x - x.mean(), a, b, c), X, Y, {}),
        (lambda x, *p: decay(x["t"], *p), {"t": X}, Y, {"p0": [1, 1, 1]}),
        (untraceable, X, Y, {}),
    ],
)
def test_the_answers_are_scipys(f, x, y, options):
    found, expected = (
        fit(f, x, y, **options, **TIGHT) for fit in (tw.curve_fit, optimize.curve_fit)
    )
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-6)
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-4)


@pytest.mark.parametrize("loss", ["soft_l1", "huber", "cauchy", "arctan"])
def test_robust_losses(loss):
    given = decay, X, np.where(X == 2, 3, Y), [2, 1, 0.5]
    options = {"loss": loss, "f_scale": 0.1, "method": "trf"} | TIGHT
    expected = optimize.curve_fit(*given, **options)[0]
    np.testing.assert_allclose(tw.curve_fit(*given, **options)[0], expected, rtol=1e-6)


def test_full_output():
    params, covariance, information, message, flag = tw.curve_fit(decay, X, Y, full_output=True)
    np.testing.assert_allclose(information["fvec"], decay(X, *params) - Y)
    root = information["fjac"][:, :3].T[:, np.argsort(information["ipvt"])]
    variance = np.sum(information["fvec"] ** 2) / (len(X) - 3)
    np.testing.assert_allclose(variance * np.linalg.inv(root.T @ root), covariance, rtol=1e-6)
    assert flag == 1 and message.startswith("converged")


def test_no_minimum_is_an_error_with_the_verdict():
    with pytest.raises(RuntimeError, match="Optimal parameters not found: unbounded"):
        tw.curve_fit(lambda x, a: np.exp(-a) + 0 * x, X, -Y)


def test_parameters_that_cannot_be_told_apart():
    with pytest.warns(optimize.OptimizeWarning):
        params, covariance = tw.curve_fit(lambda x, a, b: (a + b) * x, X, 3 * X + Y - Y.mean())
    assert np.isinf(covariance).all() and np.isfinite(params).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ydata": np.where(X == 2, np.nan, Y)}, r"ydata\[12\] is nan"),
        ({"ydata": np.ma.masked_less(Y, 0.6)}, "ydata is masked"),
        ({"sigma": SIGMA[1:]}, "incorrect shape"),
        ({"sigma": X}, "sigma must not be zero"),
        ({"sigma": -np.eye(len(X))}, "positive definite"),
        ({"p0": [1, 1, 5], "bounds": (0, 2)}, r"p0\[2\] is 5"),
        ({"bounds": ([0, 0], 2)}, "each one number or 3"),
        ({"maxfevs": 3}, "takes no 'maxfevs'"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tw.curve_fit(**{"f": decay, "xdata": X, "ydata": Y} | options)


def test_a_small_curve_needs_no_full_solver(monkeypatch):
    monkeypatch.delattr("talweg.curve_fitting.quietly")
    first = tw.curve_fit(decay, X, Y)
    tw.curve_fit(decay, pd.Series(X[:9]), Y[:9], sigma=SIGMA[:9])
    for again, before in zip(tw.curve_fit(decay, X, Y), first, strict=True):
        assert (again == before).all()


def test_a_model_that_changes_is_traced_again():
    unit, table = 1.0, [1.0]

    def by_number(x, a, b, c):
        return decay(x, a * unit, b, c)

    def by_list(x, a, b, c):
        return decay(x, a * table[0], b, c)

    before = [tw.curve_fit(f, X, Y)[0][0] for f in (by_number, by_list)]
    unit = table[0] = 4.0
    after = [tw.curve_fit(f, X, Y)[0][0] for f in (by_number, by_list)]
    np.testing.assert_allclose(np.divide(before, after), 4)


def test_equal_bounds_fix_a_parameter():
    params, covariance = tw.curve_fit(decay, X, Y, bounds=([0, 0, 0.5], [9, 9, 0.5]))
    expected = optimize.curve_fit(lambda x, a, b: decay(x, a, b, 0.5), X, Y, **TIGHT)
    np.testing.assert_allclose(params, [*expected[0], 0.5], rtol=1e-6)
    np.testing.assert_allclose(covariance, np.pad(expected[1], (0, 1)), rtol=1e-4)


@pytest.mark.parametrize(
    ("f", "y", "options", "message"),
    [
        (decay, Y[:, None], {}, r"returns the shape \(25,\), but ydata has the shape \(25, 1\)"),
        (lambda x, a, b: decay(x, a, b, 0)[:, None], Y, {}, r"returns the shape \(25, 1\)"),
        (decay, Y[1:], {}, "one prediction for each point"),
        (lambda x, a: None, Y, {}, "return statement missing"),
        (lambda x, a, b: a + b, Y[:1], {}, "must not exceed the number of data points=1"),
        (decay, Y + 1j, {}, "ydata is complex"),
        (decay, Y, {"sigma": np.triu(np.eye(25) + 0.5)}, r"symmetric, but sigma\[0, 1\] is 0.5"),
    ],
)
def test_what_would_be_fitted_as_something_else_is_refused(f, y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tw.curve_fit(f, X, y, **options)


def test_columns_on_both_sides_are_one_curve():
    expected = optimize.curve_fit(decay, X, Y, **TIGHT)[0]
    np.testing.assert_allclose(tw.curve_fit(decay, X[:, None], Y[:, None])[0], expected, 1e-6)


def test_two_peaks_in_a_long_spectrum_need_no_full_solver(monkeypatch):
    def peaks(x, a, m, s, b, n, t, level):
        return a * np.exp(-(((x - m) / s) ** 2)) + b / (1 + ((x - n) / t) ** 2) + level

    x, truth = np.linspace(0, 10, 20_001), np.array([9, 3, 0.5, 5, 5, 0.4, 1])
    y = np.random.default_rng(0).normal(peaks(x, *truth), 0.1)
    monkeypatch.delattr("talweg.curve_fitting.quietly")
    found, expected = (fit(peaks, x, y, 1.05 * truth) for fit in (tw.curve_fit, optimize.curve_fit))
    assert found[0] == pytest.approx(expected[0], rel=1e-6)
    assert found[1] == pytest.approx(expected[1], rel=1e-3, abs=1e-12)
