"""Standard errors against statsmodels and SciPy, and the summary."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import curve_fit

import talweg as tw
from tests.regression import DATA, START, X, Y, squared

random = np.random.RandomState(4)
RAW = np.c_[np.ones(200), random.uniform(1990, 2020, 200), random.lognormal(10, 1, 200)]
WEIGHTS = random.randint(1, 9, 200)
TARGET = RAW @ [-100, 0.05, 1e-6] + random.randn(200) * random.rand(200)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_weighted_least_squares(reduction):
    options = {"sample_weight": WEIGHTS, "reduction": reduction}
    result = tw.minimize(squared, np.zeros(3), (RAW, TARGET), **options)
    peer = sm.WLS(TARGET, RAW, WEIGHTS).fit()
    assert result.standard_errors() == pytest.approx(peer.HC0_se, rel=1e-6)
    assert result.standard_errors("least_squares") == pytest.approx(peer.bse, rel=1e-6)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_logistic_likelihood(reduction):
    def cost(w, x, y):
        z = w["bias"] + x @ w["weights"]
        return np.logaddexp(0, z) - y * z

    y, start = 1.0 * (TARGET > 0.3), {"bias": 0.0, "weights": np.zeros(2)}
    result = tw.minimize(cost, start, (RAW[:, 1:], y), reduction=reduction)
    for kind, covariance in (("likelihood", "nonrobust"), ("sandwich", "HC0")):
        errors, peer = (
            result.standard_errors(kind),
            sm.Logit(y, RAW).fit(disp=0, cov_type=covariance),
        )
        assert [errors["bias"], *errors["weights"]] == pytest.approx(peer.bse, rel=1e-4)


def test_a_curve_uses_the_gauss_newton_matrix_with_or_without_data():
    def curve(t, a, b):
        return a * np.exp(-b * t)

    t = np.linspace(0, 4, 12)
    y = curve(t, 3, 0.7) + 0.3 * np.random.RandomState(5).randn(12)
    expected = np.sqrt(np.diag(curve_fit(curve, t, y, [1, 1], xtol=1e-12, ftol=1e-12)[1]))
    by_row = tw.minimize(lambda w, t, y: (curve(t, w[0], w[1]) - y) ** 2, [1, 1], (t, y))
    whole = tw.minimize(lambda w: np.mean((curve(t, w[0], w[1]) - y) ** 2), [1, 1])
    for result in (by_row, whole):
        assert result.standard_errors("least_squares") == pytest.approx(expected, rel=1e-4)


def test_only_the_undetermined_parameters_get_nan():
    result = tw.minimize(squared, np.zeros(4), (np.c_[X, 2 * X[:, 2]], Y))
    errors = result.standard_errors("least_squares")
    assert errors[:2] == pytest.approx(sm.OLS(Y, X).fit().bse[:2])
    assert np.isnan(errors[2:]).all() and "w[2] and w[3]: not determined" in result.notes[-1]


def test_a_parameter_on_a_bound_is_taken_as_known():
    result = tw.minimize(squared, START, DATA, lower=[None, 0, None])
    errors = result.standard_errors()
    assert errors[::2] == pytest.approx(sm.OLS(Y, X[:, ::2]).fit().HC0_se)
    assert np.isnan(errors[1]) and "w[1]: held at a bound" in result.notes[-1]


@pytest.mark.parametrize(
    ("cost", "options", "words"),
    [
        (squared, {"data": DATA, "max_iter": 0}, "not at a minimum"),
        (lambda w, x, y: abs(x @ w - y), {"data": DATA}, "no curvature"),
        (lambda w: np.sum(np.cosh(w)), {}, "need rows"),
        (squared, {"data": (X[:3], Y[:3])}, "no more observations"),
    ],
)
def test_undefined_errors_are_nan_with_a_note(cost, options, words):
    result = tw.minimize(cost, START, **options)
    assert np.isnan(result.standard_errors()).all() and words in result.notes[-1]


def test_changed_data_and_unknown_kinds_are_refused():
    y = Y.copy()
    result = tw.minimize(squared, START, (X, y))
    with pytest.raises(ValueError, match="Unknown kind 'robust'"):
        result.standard_errors("robust")
    y[0] += 1
    with pytest.raises(ValueError, match="changed since the fit"):
        result.standard_errors()


def test_the_summary_rounds_to_the_error_and_escapes_names():
    result = tw.minimize(lambda w, y: (w["<b>"] - y) ** 2, {"<b>": 0.0}, np.arange(10.0))
    summary = result.summary("least_squares")
    assert summary.splitlines()[-1].split() == ["<b>", "4.500", "0.957"]
    assert "<td>&lt;b&gt;</td><td>4.500</td><td>0.957</td>" in summary._repr_html_()


@pytest.mark.parametrize(
    ("total", "whole"),
    [
        (lambda r: np.sum(r) / 2, True),
        (lambda r: len(r) / 2 * np.mean(r), True),
        (lambda r: np.mean(r / 2), False),
        (lambda r: np.sum(r) / (2 * len(r)), False),
        (lambda r: 1 / len(r) * np.sum(r), False),
    ],
)
def test_a_mean_without_data_is_not_taken_for_a_likelihood(total, whole):
    result = tw.minimize(lambda w: total((X @ w - Y) ** 2), START)
    errors = result.standard_errors("likelihood")
    if whole:
        assert errors == pytest.approx(np.sqrt(np.diag(np.linalg.inv(X.T @ X))))
    else:
        assert np.isnan(errors).all() and "np.sum" in result.notes[-1]


@pytest.mark.parametrize(("kind", "known"), [("least_squares", False), ("chi_square", True)])
def test_the_covariance_is_that_of_curve_fit(kind, known):
    t, sigma = np.linspace(0, 4, 12), np.linspace(0.1, 0.4, 12)
    y = 3 * np.exp(-0.7 * t) + sigma * np.random.RandomState(5).randn(12)
    peer = curve_fit(lambda t, a, b: a * np.exp(-b * t), t, y, [1, 1], sigma, known, ftol=1e-14)

    def cost(w, t, y, sigma):
        return ((w["a"] * np.exp(-w["b"] * t) - y) / sigma) ** 2

    result = tw.minimize(cost, {"a": 1, "b": 1}, (t, y, sigma))
    assert result.covariance(kind) == pytest.approx(peer[1], rel=1e-4)
    assert result.names == ["a", "b"]
