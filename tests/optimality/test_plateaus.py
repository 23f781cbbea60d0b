import numpy as np
import pytest
from scipy import stats

import talweg as tw

pytestmark = pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")


def peak(w, x):
    return w[0] * np.exp(-0.5 * ((x - w[1]) / w[2]) ** 2)


def noisy(y):
    return y + np.random.default_rng(0).normal(0, 0.05, len(y))


X = np.linspace(60, 80, 70)
Y = noisy(peak([4, 71, 2], X))


def test_the_hessian_of_a_plateau_does_not_judge_the_minimum_beyond_it():
    result = tw.least_squares(lambda w: peak(w, X) - Y, [1.0, 0, 2], method="lbfgs")
    assert result.converged
    assert np.abs(result.params) == pytest.approx([4, 71, 2], rel=0.01)


def test_an_exponent_that_has_overflowed_is_saturated():
    result = tw.least_squares(lambda w: peak(w, X) - Y, [1.0, 1e183, 2], method="newton")
    assert not result.converged or result.cost < 1


def test_a_baseline_that_was_fitted_does_not_make_a_plateau_unbounded():
    x = np.linspace(300, 340, 70)
    y = noisy(peak([9, 322, 2], x) + 5)
    result = tw.least_squares(lambda w: peak(w, x) + w[3] - y, [1.0, 100, 1, 0], method="newton")
    assert result.status == "stalled" and "plateau" in result.message


def test_a_product_of_densities_that_underflows_is_no_minimum():
    x = np.random.default_rng(7).normal(5, 1, 300)
    result = tw.minimize(lambda w: -np.prod(stats.norm.pdf(x, w)), 0.0)
    assert result.converged and result.params == pytest.approx(x.mean())
