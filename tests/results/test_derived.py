"""The delta method, against statsmodels and closed forms."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special

import talweg as tw
from tests.regression import DATA, START, X, Y, squared


def untraced(function):
    return lambda w: function(np.frombuffer(w.tobytes()))


@pytest.mark.parametrize("wrap", [lambda function: function, untraced])
@pytest.mark.parametrize("rows", [2, 23])
def test_a_band_is_that_of_statsmodels(wrap, rows):
    value, error = tw.minimize(squared, START, DATA).derived(
        wrap(lambda w: X[:rows] @ w), "least_squares"
    )
    peer = sm.OLS(Y, X).fit().get_prediction(X[:rows])
    assert value == pytest.approx(peer.predicted_mean) and error == pytest.approx(peer.se_mean)


def test_the_form_of_the_quantity_is_kept():
    result = tw.minimize(lambda w, y: (w["rate"] - y) ** 2, {"rate": 1.0}, np.arange(10.0))
    value, error = result.derived(lambda w: {"half": np.log(2) / w["rate"], "fixed": 3})
    assert value == pytest.approx({"half": np.log(2) / 4.5, "fixed": 3})
    expected = np.log(2) / 4.5**2 * result.standard_errors()["rate"]
    assert error == pytest.approx({"half": expected, "fixed": 0})


@pytest.mark.parametrize("kind", ["likelihood", "sandwich"])
def test_the_shares_of_a_softmax_have_errors_and_its_scores_none(kind):
    labels, shares = np.repeat([0, 1, 2], [10, 30, 60]), np.array([0.1, 0.3, 0.6])
    result = tw.minimize(lambda w, y: special.logsumexp(w) - w[y], np.zeros(3), labels)
    assert np.isnan(result.standard_errors(kind)).all()
    assert result.derived(special.softmax, kind)[1] == pytest.approx(
        np.sqrt(shares * (1 - shares) / 100), rel=1e-5
    )
    assert np.isnan(result.derived(lambda w: w[0] + w[1], kind)[1])


def test_a_quantity_on_a_bound_has_no_error():
    result = tw.minimize(squared, START, DATA, lower=[None, 0, None])
    _, (alone, added) = result.derived(lambda w: [w[1], w[0] + w[1]])
    assert np.isnan(alone) and added == pytest.approx(result.standard_errors()[0])
