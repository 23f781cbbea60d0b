import numpy as np
import pytest
from scipy import special, stats

import talweg as tw

METHODS = pytest.mark.parametrize("method", ["auto", "lbfgs"])


@METHODS
@pytest.mark.parametrize("unit", [1e-3, 1, 3e4])
def test_a_shape_stays_on_its_side_of_zero(unit, method):
    def cost(w, y):
        return special.gammaln(w[0]) + w[0] * np.log(w[1]) - (w[0] - 1) * np.log(y) + y / w[1]

    y = unit * np.random.default_rng(4).gamma(3, size=100)
    shape, _, scale = stats.gamma.fit(y, floc=0)
    result = tw.minimize(cost, [1, 1], y, method=method)
    np.testing.assert_allclose(result.params, [shape, scale], rtol=1e-4)


@METHODS
@pytest.mark.parametrize("gradient", ["exact", "finite differences"])
@pytest.mark.parametrize("start", [50.0, 1e3, 1e6])
def test_the_lower_branch_beyond_a_division_is_not_reached(start, gradient, method):
    result = tw.minimize(lambda w: 9 / w + 4 * w, start, method=method, gradient=gradient)
    assert result.converged and result.params == pytest.approx(1.5, rel=1e-4)


@METHODS
def test_a_harmless_zero_is_crossed(method):
    t = np.linspace(0.1, 2, 20)
    data = t, (np.exp(-0.7 * t) - 1) / -0.7
    result = tw.minimize(
        lambda k, t, y: ((np.exp(k * t) - 1) / k - y) ** 2, 1.0, data, method=method
    )
    assert result.converged and result.params == pytest.approx(-0.7)


@METHODS
def test_a_negative_power_is_a_division(method):
    result = tw.minimize(lambda r: r**-12 - 2 * r**-6, 3.5, method=method)
    assert result.converged and result.params == pytest.approx(1)


@METHODS
@pytest.mark.parametrize("branch", [0, 40])
def test_an_even_number_of_periodic_poles_is_not_crossed(branch, method):
    result = tw.minimize(lambda w: np.tan(w) - 50 * w, branch * np.pi, method=method)
    assert result.converged
    assert result.params == pytest.approx(branch * np.pi + np.arccos(50**-0.5))
