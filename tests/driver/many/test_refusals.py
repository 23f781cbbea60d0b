import math

import numpy as np
import pytest

import talweg as tw
from talweg.driver.many.fits import Fits

Y = np.random.default_rng(0).normal(0.5, 0.05, (2000, 6))


@pytest.fixture
def calls(monkeypatch):
    """The fits that are given to the full solver."""
    seen, minimize = [], Fits.minimize

    def counted(self, fit, **changes):
        seen.append(fit)
        return minimize(self, fit, **changes)

    monkeypatch.setattr(Fits, "minimize", counted)
    return seen


def mean(w, y):
    return (w - y) ** 2


@pytest.mark.parametrize("grouped", [False, True])
def test_a_masked_half_is_refused_in_bulk_with_each_fit_s_own_message(grouped, calls):
    y, weights = Y.copy(), np.ones(Y.shape)
    y[:1000], y[1500, 4], y[1501, 2:4], y[1502, 0] = np.nan, np.nan, np.nan, np.nan
    weights[1502, 0], weights[7, 0], weights[8, 1] = 0, 0, -1
    data, given = (np.ravel if grouped else tw.each)(y), (np.ravel if grouped else tw.each)(weights)
    groups = np.arange(y.size) // 6 if grouped else None
    with pytest.warns(tw.ConvergenceWarning, match="1,002 invalid"):
        fits = tw.minimize_each(mean, 0.0, data, sample_weight=given, groups=groups)
    assert len(calls) < 60 and fits.params[1502] == pytest.approx(Y[1502, 1:].mean())
    for fit in (0, 7, 8, 9, 999, 1500, 1501):
        with pytest.raises(ValueError, match=r"NaN|sample_weight") as raised:
            tw.minimize(mean, 0.0, y[fit], sample_weight=weights[fit])
        assert fits[fit].message.startswith(f"invalid: {raised.value}")


@pytest.mark.parametrize(
    ("cost", "options", "message"),
    [(lambda w, y: w[5] - y, {}, "index 5"), (mean, {"tol": -1}, "tol")],
)
def test_an_error_that_all_share_is_raised_before_all_are_tried(cost, options, message, calls):
    with pytest.raises((IndexError, ValueError), match=message):
        tw.minimize_each(cost, [0.0], tw.each(Y), **options)
    assert len(calls) < 40


def test_one_sound_fit_among_many_that_fail_alike_is_found():
    y = -Y[:100]
    y[1] = math.e
    with pytest.warns(tw.ConvergenceWarning, match="99 invalid"):
        fits = tw.minimize_each(lambda w, y: (w - math.log(y)) ** 2, 0.0, tw.each(y))
    assert fits.params[1] == pytest.approx(1)


def test_a_message_says_how_it_counts_the_rows_of_a_group():
    with pytest.warns(tw.ConvergenceWarning):
        fits = tw.minimize_each(
            lambda w, y: (w - y) ** 2, 0.0, [1, 2, 3, 4, np.nan, 6], groups=list("aaabbb")
        )
    assert "in row 1 " in fits[1].message and "within the group" in fits[1].message
