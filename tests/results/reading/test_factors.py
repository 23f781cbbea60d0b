"""A constant factor that does not fit the kind gives NaN, and a distribution's own does not."""

import numpy as np
import pytest
from scipy import special, stats
from statsmodels.tools.numdiff import approx_hess

import talweg as tw

random = np.random.RandomState(0)
X = np.c_[np.ones(200), random.randn(200)]
COUNTS, YES = random.poisson(np.exp(X @ [1, 0.4])), random.rand(200) < special.expit(X[:, 1])
NORMAL, HEAVY, SKEWED = random.randn(200), random.standard_t(3, 200), random.gamma(5, 1 / 5, 200)
BURSTS = random.poisson(np.exp(X @ [1, 0.4]) / 2) * 2
PRECISION = np.linalg.inv(0.5 ** abs(np.subtract.outer(np.arange(200), np.arange(200))))


def poisson(w, counts=COUNTS):
    return np.exp(X @ w) - counts * (X @ w)


def chances(w):
    return special.expit(np.where(YES, 1, -1) * (X @ w))


def form(w):
    return (r := X @ w - NORMAL) @ PRECISION @ r


@pytest.mark.parametrize(
    ("cost", "kind", "words"),
    [
        (lambda w: 2 * np.sum(poisson(w)), "likelihood", "2 times"),
        (lambda w: np.sum(2 * poisson(w)[:8]), "likelihood", "2 times"),
        (lambda w: 3 * np.sum(poisson(w)[:20]), "likelihood", "3 times"),
        (lambda w: 1.5 * np.sum(poisson(w)), "likelihood", "1.5 times"),
        (lambda w: np.mean((r := X @ w - NORMAL) * np.tanh(r)), "likelihood", "mean"),
        (lambda w: 0.01 * np.sum(poisson(w)), "likelihood", "0.01 times"),
        (lambda w: np.sum(poisson(w)), "chi_square", "0.5 times"),
        (lambda w: -2 * stats.norm.logpdf(NORMAL, *w).sum(), "likelihood", "2 times"),
        (lambda w: -stats.norm.logpdf(NORMAL, *w).sum(), "chi_square", "0.5 times"),
        (lambda w: -2 * stats.t.logpdf(HEAVY, 3, X @ w).sum(), "likelihood", "2 times"),
        (lambda w: -np.sum(np.log2(chances(w))), "likelihood", "1.44 times"),
        (lambda w: -1e60 * np.prod(chances(w)), "likelihood", "a product"),
        (form, "likelihood", "lacks the factor"),
        (lambda w: form(w) / 2, "chi_square", "has the factor"),
        (lambda w: 0.5 * (r := X @ w - NORMAL) @ PRECISION @ r, "chi_square", "has the factor"),
    ],
)
def test_a_factor_that_does_not_fit_the_kind(cost, kind, words):
    result = tw.minimize(cost, [0.1, 1.0])
    assert np.isnan(result.standard_errors(kind)).all() and words in result.notes[-1]


def test_the_factor_of_a_row():
    result = tw.minimize(lambda w, x, y: 2 * (np.exp(x @ w) - y * (x @ w)), [0, 0], (X, COUNTS))
    assert np.isnan(result.standard_errors("likelihood")).all() and "chi_square" in result.notes[-1]


@pytest.mark.parametrize(
    ("cost", "kind"),
    [
        (lambda w: 2 * np.sum(np.log1p((X @ w - HEAVY) ** 2 / 3)), "likelihood"),
        (lambda w: 2 * np.sum(np.log1p((X @ w - HEAVY)[:20] ** 2 / 3)), "likelihood"),
        (lambda w: 5 * np.sum(SKEWED * np.exp(-X @ w) + X @ w), "likelihood"),
        (lambda w: 2 * np.sum((SKEWED * np.exp(-X @ w) + X @ w)[:12]), "likelihood"),
        (lambda w: np.sum(poisson(w, BURSTS)), "likelihood"),
        (lambda w: np.sum(np.log(v := np.exp(X @ w)) + np.sign(NORMAL) ** 2 / v) / 2, "likelihood"),
        (lambda w: form(w) / 2, "likelihood"),
        (lambda w: 2 * np.sum(poisson(w)), "chi_square"),
        (lambda w: np.sum((COUNTS - (m := np.exp(X @ w))) ** 2 / m), "chi_square"),
        (form, "chi_square"),
    ],
)
def test_small_or_misspecified_likelihoods_keep_their_errors(cost, kind):
    result = tw.minimize(cost, [0.1, 1.0])
    expected = np.linalg.inv(approx_hess(result.params, cost)) * (1 if kind == "likelihood" else 2)
    assert result.standard_errors(kind) == pytest.approx(np.sqrt(expected.diagonal()), rel=1e-3)


def test_a_factor_that_the_data_leave_in_doubt_has_a_note():
    counts = np.random.RandomState(1).poisson(3, (30, 12))
    for each in counts:
        result = tw.minimize(lambda w, y=each: 3 * np.sum(w - y * np.log(w)), 1.0)
        words = "3 times" if np.isnan(result.standard_errors("likelihood")) else "the factor 3"
        assert words in result.notes[-1]
    result = tw.minimize(lambda w: 5 * np.sum(SKEWED / w + np.log(w)), 2.0)
    assert result.standard_errors("likelihood") > 0 and not result.notes


def test_the_logarithm_of_a_parameter_is_not_that_of_a_sum():
    result = tw.minimize(lambda w: 40 * np.log(w), 5.0, lower=3.0)  # of 40 draws from U(0, w)
    ends = result.intervals("likelihood", method="profile")
    assert ends == pytest.approx((3, 3 * np.exp(stats.chi2.ppf(0.95, 1) / 80)), rel=1e-4)


def test_residuals_that_do_not_trace_are_no_likelihood():
    result = tw.least_squares(lambda w: X @ w - NORMAL, [0, 0], gradient="finite differences")
    assert np.isnan(result.standard_errors("likelihood")).all() and "lacks" in result.notes[-1]


def test_a_half_that_the_graph_cannot_see_leaves_a_note():
    variances = np.full(200, 1.0) + X[:, 1] ** 2 / 100
    result = tw.minimize(lambda w: np.sum(((X @ w - NORMAL) ** 2 / (2 * variances))[:80]), [0, 0])
    assert (result.standard_errors("chi_square") > 0).all() and "σ is right" in result.notes[-1]


@pytest.mark.parametrize("variance", [2.0, 200.0])
def test_a_variance_that_looks_like_a_half_or_a_count(variance):
    result = tw.minimize(lambda w: np.sum((w - variance**0.5 * NORMAL) ** 2) / variance, 0.0)
    assert result.standard_errors("chi_square") == pytest.approx((variance / 200) ** 0.5)
