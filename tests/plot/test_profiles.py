import numpy as np
import pytest

import talweg as tw
from talweg import plot
from tests.plot.reading import words

WAITS = np.random.RandomState(3).exponential(2, 12)


def fit():
    return tw.minimize(lambda w, t: np.log(w["mean"]) + t / w["mean"], {"mean": 1.0}, WAITS)


def test_the_curve_is_the_likelihood_ratio_and_the_span_its_interval():
    result = fit()
    ax = plot.profile(result, "mean", kind="likelihood")
    x, rise = ax.lines[0].get_data()
    ratio = WAITS.mean() / x
    assert rise == pytest.approx(24 * (ratio - np.log(ratio) - 1), abs=1e-6)
    span, (low, high) = ax.patches[0], result.intervals("likelihood", method="profile")
    ends = span.get_patch_transform().transform(span.get_path().vertices)[:, 0]
    assert (ends.min(), ends.max()) == pytest.approx((low["mean"], high["mean"]))
    assert "95% interval" in words(ax)


def test_an_unknown_name_and_an_unfit_kind_are_refused():
    with pytest.raises(ValueError, match="The names are mean"):
        plot.profile(fit(), "rate")
    with pytest.raises(ValueError, match="not seen to be a sum of squares"):
        plot.profile(fit(), kind="least_squares")
