"""Residuals that the cost makes dependent give NaN, and those that it whitens keep their errors."""

import numpy as np
import pytest
import statsmodels.api as sm

import talweg as tw

random = np.random.RandomState(0)
T = np.linspace(0, 1, 90)
X, NOISE = np.c_[T, random.randn(90)], random.randn(90)
FIRST, SECOND = np.triu_indices(90, 1)


@pytest.mark.parametrize("kind", ["least_squares", "sandwich"])
@pytest.mark.parametrize(
    "loss",
    [
        lambda r: np.sum(np.cumsum(r) ** 2),
        lambda r: np.sum(np.convolve(r, np.ones(5) / 5, "valid") ** 2),
        lambda r: np.sum(np.interp(np.linspace(0, 1, 500), T, r) ** 2),
        lambda r: np.sum(np.abs(np.fft.fft(r)) ** 2),
        lambda r: np.sum(r**2) + np.sum(np.diff(r) ** 2),
        lambda r: np.sum(r**2) + 3 * np.sum(r[:40] ** 2),
        lambda r: np.sum((r[FIRST] - r[SECOND]) ** 2),
    ],
)
def test_residuals_that_share_their_noise(loss, kind):
    result = tw.minimize(lambda w: loss(X @ w - NOISE), [0.0, 0.0])
    assert np.isnan(result.standard_errors(kind)).all() and "mixes" in result.notes[-1]


def test_a_rank_regression_has_no_bootstrap_of_its_pairs():
    result = tw.minimize(lambda w: np.abs((r := X @ w - NOISE)[FIRST] - r[SECOND]).sum(), [0, 0])
    assert np.isnan(result.intervals(method="bootstrap")).all() and "mixes" in result.notes[-1]


def test_differences_whiten_a_random_walk():
    result = tw.least_squares(lambda w: np.diff(X @ w - NOISE.cumsum()), [0.0, 0.0])
    assert result.standard_errors() == pytest.approx(sm.OLS(NOISE[1:], np.diff(X.T).T).fit().bse)
    assert "only if" in result.notes[-1]


def test_clusters_allow_for_the_differences_within_them():
    x, y = X[:, 1].reshape(30, 3), NOISE.reshape(30, 3)
    result = tw.least_squares(lambda w: np.diff(w * x - y), 0.0)
    groups = {"groups": np.repeat(np.arange(30), 2)}
    peer = sm.OLS(np.diff(y).ravel(), np.diff(x).ravel()).fit(cov_type="cluster", cov_kwds=groups)
    assert result.standard_errors(clusters=np.arange(30)[:, None]) == pytest.approx(peer.bse[0])


@pytest.mark.parametrize(
    "residuals",
    [
        lambda w: (X @ w - NOISE).reshape(30, 3).mean(axis=1),
        lambda w: (X @ w - NOISE)[::-1] / (1 + T),
        lambda w: (NOISE.reshape(3, 30) - w[0]) - (T[:30] - w[1] * X[:30, 1]),
        lambda w: NOISE.reshape(3, 30) * (w[0] + T[:30]) - w[1] * X[:30, 1],
    ],
)
def test_bins_and_replicates_have_noise_of_their_own(residuals):
    result = tw.least_squares(lambda w: residuals(w).ravel(), [0.0, 0.0])
    assert (result.standard_errors() > 0).all() and not result.notes
