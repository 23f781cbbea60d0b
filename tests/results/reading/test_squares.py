"""Which residuals count in the degrees of freedom."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import curve_fit

import talweg as tw

random = np.random.RandomState(0)
X = np.c_[np.ones(60), random.randn(60)]
NOISE, USED = random.randn(60), random.rand(60) < 0.4
Y = X @ [1, 2] + NOISE


@pytest.mark.parametrize("huge", [1e6, 1e30])
@pytest.mark.parametrize("style", ["rows", "weights", "divided before", "not traced"])
def test_a_huge_sigma_is_a_mask(style, huge):
    sigma, start = np.where(USED, 0.5, huge), [0.0, 0.0]
    if style == "rows":
        result = tw.least_squares(lambda w, x, y, s: (x @ w - y) / s, start, (X, Y, sigma))
    elif style == "weights":
        result = tw.least_squares(lambda w, x, y: x @ w - y, start, (X, Y), sample_weight=sigma**-2)
    else:
        x, y = X / sigma[:, None], Y / sigma
        gradient = "finite differences" if style == "not traced" else "exact"
        result = tw.least_squares(lambda w: x @ w - y, start, gradient=gradient)
    assert result.standard_errors() == pytest.approx(sm.OLS(Y[USED], X[USED]).fit().bse, rel=1e-4)


@pytest.mark.parametrize("sigma", [np.where(USED, 1, 1e9), np.r_[1e-5, np.ones(59)]])
def test_rows_that_are_as_noisy_as_their_sigma_count(sigma):
    y = X @ [1, 2] + sigma * NOISE
    result = tw.least_squares(lambda w: (X @ w - y) / sigma, [0.0, 0.0])
    assert result.standard_errors() == pytest.approx(sm.WLS(y, X, sigma**-2).fit().bse, rel=1e-3)


def test_the_empty_tails_of_a_peak_count():
    def peak(x, height, width):
        return height * np.exp(-((x / width) ** 2))

    x = np.arange(-15.0, 16)
    y = np.random.RandomState(0).poisson(peak(x, 100, 1.5))
    result = tw.least_squares(lambda w: peak(x, *w) - y, [90.0, 1.0])
    assert result.covariance() == pytest.approx(curve_fit(peak, x, y, [90, 1])[1], rel=1e-3)
