import numpy as np
import pytest
from scipy import optimize

import talweg as tw

T = np.linspace(0, 4, 30)
Y = 2.5 * np.exp(-1.3 * T) + np.random.default_rng(0).normal(0, 0.05, len(T))
WEIGHTS = np.r_[0, np.linspace(1, 3, len(T) - 1)]


def whole(w):
    return w[0] * np.exp(-w[1] * T) - Y


def by_row(w, t, y):
    return w[0] * np.exp(-w[1] * t) - y


def expected(residuals, start):
    fit = optimize.least_squares(residuals, start, "3-point", xtol=1e-15, ftol=1e-15, gtol=1e-15)
    variance = 2 * fit.cost / (len(fit.fun) - len(start))
    return fit.x, 2 * fit.cost, np.sqrt(variance * np.linalg.inv(fit.jac.T @ fit.jac).diagonal())


@pytest.mark.parametrize("gradient", [None, "finite differences"])
@pytest.mark.parametrize(
    ("residuals", "options", "reference"),
    [
        (whole, {}, whole),
        (by_row, {"data": (T, Y)}, whole),
        (by_row, {"data": (T.reshape(-1, 3), Y.reshape(-1, 3))}, whole),
        (lambda w: [*whole(w)], {}, whole),
        (lambda w: whole(w)[::2] + 1j * whole(w)[1::2], {}, whole),
        (
            by_row,
            {"data": (T, Y), "sample_weight": WEIGHTS},
            lambda w: (whole(w) * WEIGHTS**0.5)[1:],
        ),
    ],
)
def test_estimates_and_errors_are_scipys(residuals, options, reference, gradient):
    result = tw.least_squares(residuals, [1.0, 1.0], gradient=gradient, **options)
    params, cost, errors = expected(reference, [1.0, 1.0])
    assert result.converged and result.cost == pytest.approx(cost)
    np.testing.assert_allclose(result.params, params, rtol=1e-6)
    np.testing.assert_allclose(result.standard_errors(), errors, rtol=1e-5)
    assert "std. error (least_squares)" in result.summary()


def test_a_narrow_peak_far_from_zero_has_true_errors_without_a_trace():
    x = np.linspace(574.1, 574.2, 40)
    y = 900 * np.exp(-(((x - 574.15) / 0.01) ** 2)) + np.random.default_rng(1).normal(0, 9, 40)

    def residuals(w):
        return w[0] * np.exp(-(((x - w[1]) / w[2]) ** 2)) - y

    exact, called = (
        tw.least_squares(residuals, [800, 574.145, 0.02], gradient=how)
        for how in ("exact", "finite differences")
    )
    np.testing.assert_allclose(called.standard_errors(), exact.standard_errors(), rtol=1e-5)


def test_residuals_take_fewer_calls_than_their_sum():
    calls, rates = [], np.linspace(0.5, 2, 12)

    def residuals(w):
        calls.append(1)
        return np.exp(np.r_[w, w] * 0.5) - np.r_[rates, 1.1 * rates]

    options = {"start": np.ones(12), "gradient": "finite differences"}
    assert tw.least_squares(residuals, **options).converged
    fewer = len(calls)
    assert tw.minimize(lambda w: np.sum(residuals(w) ** 2), **options).converged
    assert fewer < len(calls) - fewer


def test_warnings_name_the_users_line():
    with pytest.warns(tw.ConvergenceWarning) as caught:
        tw.least_squares(lambda w: np.exp(-w), 0.0)
    assert caught[0].filename == __file__


def test_no_residuals_are_no_perfect_fit():
    x = np.arange(3.0)
    with pytest.raises(ValueError, match="no residuals"):
        tw.least_squares(lambda w: w * x[x > 5], 1.0)
