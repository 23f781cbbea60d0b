"""Parameters that the cost eliminates by itself use up degrees of freedom like any others."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import curve_fit

import talweg as tw

random = np.random.RandomState(0)
X, Y = random.randn(2, 30, 2)
Y += 2 * X + random.randn(30, 1)
GROUP = np.repeat(np.arange(30), 2)
PANEL = sm.OLS(Y.ravel(), np.c_[X.ravel(), np.eye(30)[GROUP]]).fit()
T, SIGMA = np.linspace(0, 5, 12), random.uniform(1, 2, 12)
DECAY = 3 * np.exp(-T) + 1 + 0.002 * SIGMA * random.randn(12)


def within(r):
    return r - r.mean(axis=-1, keepdims=True)


def by_labels(w):
    r = (Y - w * X).ravel()
    return r - np.bincount(GROUP, r)[GROUP] / 2


@pytest.mark.parametrize(
    ("residuals", "data"),
    [
        (lambda w: within(Y - w * X), None),
        (lambda w: np.concatenate([within(Y[k::2] - w * X[k::2]) / 3 for k in (0, 1)]), None),
        (by_labels, None),
        (lambda w, x, y: within(y - w * x), (X, Y)),
    ],
)
def test_the_means_of_groups(residuals, data):
    result = tw.least_squares(residuals, 0.0, data)
    assert result.standard_errors() == pytest.approx(PANEL.bse[0])
    assert result.intervals() == pytest.approx(PANEL.conf_int()[0])


def test_the_sandwich_s_intervals_allow_for_the_means():
    robust = PANEL.get_robustcov_results("HC1", use_t=True).conf_int()[0]
    assert tw.least_squares(by_labels, 0.0).intervals("sandwich") == pytest.approx(robust)


def test_weighted_means_and_rows_without_weight():
    weights = 1 + abs(X[::-1])

    def cost(w, x, y, weights):
        r = y - w * x
        return np.sum(weights * (r - np.sum(weights * r) / weights.sum()) ** 2)

    result = tw.minimize(cost, 0.0, (X, Y, weights), sample_weight=np.arange(30) < 20)
    design = np.c_[X.ravel(), np.eye(30)[GROUP]][:40, :21]
    peer = sm.WLS(Y.ravel()[:40], design, weights.ravel()[:40]).fit()
    assert result.standard_errors("least_squares") == pytest.approx(peer.bse[0])


def test_a_large_panel():
    x, y = np.random.RandomState(1).randn(2, 5000, 3)
    result = tw.least_squares(lambda w: within(y - w * x), 0.0)
    expected = np.sqrt(result.cost / (10_000 - 1) / np.sum(within(x) ** 2))
    assert result.standard_errors() == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("sigma", [np.ones(12), SIGMA])
def test_variable_projection(sigma):
    def residuals(rate):
        basis = np.column_stack([np.exp(-rate * T), np.ones(12)])
        linear = np.linalg.lstsq(basis / sigma[:, None], DECAY / sigma, rcond=None)[0]
        return (basis @ linear - DECAY) / sigma

    _, whole = curve_fit(lambda t, k, a, b: a * np.exp(-k * t) + b, T, DECAY, sigma=sigma)
    assert tw.least_squares(residuals, 0.5).covariance() == pytest.approx(whole[0, 0], rel=1e-3)


def test_a_centred_model_with_its_own_intercept_loses_nothing():
    x, y = X[:, 0], Y[:, 0]
    result = tw.least_squares(lambda w: w[0] + within(w[1] * x) - y, [0.0, 0.0])
    peer = sm.OLS(y, sm.add_constant(within(x))).fit()
    assert result.standard_errors() == pytest.approx(peer.bse)


@pytest.mark.parametrize("kind", ["least_squares", "sandwich"])
def test_residuals_projected_on_a_few_instruments_are_moments(kind):
    instruments = np.c_[X, np.ones(30)]
    hat = instruments @ np.linalg.pinv(instruments)
    result = tw.least_squares(lambda w: hat @ (Y[:, 0] - w * X[:, 0]), 0.0)
    assert np.isnan(result.standard_errors(kind)) and "moment" in result.notes[-1]
