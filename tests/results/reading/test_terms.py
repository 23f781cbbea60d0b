"""Loops and differential equations are sums of terms like any others."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import integrate
from statsmodels.tools import numdiff

import talweg as tw

random = np.random.RandomState(0)
SERIES = np.zeros(300)
for k, shock in enumerate(random.randn(299)):
    SERIES[k + 1] = 0.5 + 0.6 * SERIES[k] + shock
PEER = sm.OLS(SERIES[1:], sm.add_constant(SERIES[:-1])).fit()


def added_up(w):
    total = 0.0
    for k in range(1, 300):
        total += (SERIES[k] - w[0] - w[1] * SERIES[k - 1]) ** 2
    return total


def carried(w):
    total, guess = 0, w[0]
    for value in SERIES[1:]:
        total = total + (value - guess) ** 2
        guess = w[0] + w[1] * value
    return total / 299


def stored(w):
    guesses = np.zeros(300)
    for k in range(1, 300):
        guesses[k] = w[0] + w[1] * SERIES[k - 1]
    return np.sum((SERIES - guesses) ** 2)


def generated(w):
    return sum((b - w[0] - w[1] * a) ** 2 for a, b in np.c_[SERIES[:-1], SERIES[1:]])


@pytest.mark.parametrize("cost", [added_up, carried, stored, generated])
def test_an_autoregression_in_a_loop(cost):
    result = tw.minimize(cost, [0.0, 0.0], gradient="exact")
    assert result.standard_errors("least_squares") == pytest.approx(PEER.bse, rel=1e-5)
    assert result.standard_errors() == pytest.approx(PEER.HC0_se, rel=1e-5)


def test_the_sandwich_of_a_volatility_model():
    def terms(w):
        variance, found = 1.0, []
        for value in PEER.resid * (1 + np.sin(np.arange(299) / 9) / 2):
            found.append((np.log(variance) + value**2 / variance) / 2)
            variance = w[0] + w[1] * value**2 + 0.7 * variance
        return np.array(found)

    def cost(w):
        variance, total = 1.0, 0.0
        for value in PEER.resid * (1 + np.sin(np.arange(299) / 9) / 2):
            total += (np.log(variance) + value**2 / variance) / 2
            variance = w[0] + w[1] * value**2 + 0.7 * variance
        return total

    result = tw.minimize(cost, [0.1, 0.1], gradient="exact")
    scores = numdiff.approx_fprime(result.params, terms, centered=True)
    inverse = np.linalg.inv(numdiff.approx_hess(result.params, cost))
    assert result.covariance("likelihood") == pytest.approx(inverse, rel=1e-3)
    assert result.covariance() == pytest.approx(inverse @ scores.T @ scores @ inverse, rel=1e-3)


def test_a_differential_equation_has_the_errors_of_its_solution():
    t = np.linspace(0, 4, 30)
    y = 3 * np.exp(-0.7 * t) + 0.1 * np.random.RandomState(1).randn(30)

    def residuals(w):
        return integrate.odeint(lambda y, t: -w[1] * y, [w[0]], t)[:, 0] - y

    found = tw.least_squares(residuals, [1.0, 1.0], gradient="exact")
    closed = tw.least_squares(lambda w: w[0] * np.exp(-w[1] * t) - y, [1.0, 1.0])
    for kind in ("least_squares", "sandwich"):
        assert found.covariance(kind) == pytest.approx(closed.covariance(kind), rel=1e-4)
    for options in ({"method": "profile"}, {"method": "bootstrap", "resamples": 10}):
        expected = np.array(closed.intervals(**options))
        assert found.intervals(**options) == pytest.approx(expected, rel=1e-4)
