"""`interp1d` against SciPy's."""

import numpy as np
import pytest
from scipy.integrate import odeint
from scipy.interpolate import interp1d

import talweg as tw
from tests.trace.checking import assert_traces

KNOTS = np.array([0, 1, 0.75, 2.5, 3, 4.25])  # not in order
W = np.array([0.31, 0.83, 0.17, 0.64, 0.42, 0.95])
POINTS = np.linspace(-1, 5, 12).reshape(3, 4)
KINDS = ["linear", "previous", "next", "nearest", "nearest-up", "zero", "slinear", "cubic", 2]


@pytest.mark.parametrize("fill", ["extrapolate", np.nan, (1.5, -2)])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_within_and_beyond_its_knots(kind, fill):
    options = {"kind": kind, "bounds_error": False, "fill_value": fill}
    known = interp1d(KNOTS, np.outer(W[:2], W), **options)
    ties = np.array([*KNOTS, 0.375, 2.75])
    assert_traces(lambda w: np.nan_to_num(known(POINTS + w[0])) * known.x[1], W)
    assert_traces(lambda w: np.nan_to_num(interp1d(KNOTS, w, **options)(w[0] * 9)), W)
    assert_traces(lambda w: interp1d(KNOTS, np.outer(w, w[:2]), axis=0, **options)(ties), W)


def test_computed_knots_and_fills():
    def function(w):
        f = interp1d(np.sort(KNOTS) + w[0], w, bounds_error=False, fill_value=(w[0], w[-1]))
        return f(POINTS)

    assert_traces(function, W)


def test_a_start_out_of_bounds_raises_as_in_scipy():
    known = interp1d(KNOTS, W)
    with pytest.raises(ValueError, match="interpolation range"):
        tw.minimize(lambda w: known(w) ** 2, 7.0)
    with pytest.raises(ValueError, match="interpolation range"):
        tw.minimize(lambda w: interp1d(KNOTS, w)(7.0) ** 2, W)


@pytest.mark.parametrize("kind", ["linear", "previous", "cubic"])
def test_as_the_input_of_an_equation(kind):
    t = np.linspace(0, 5, 21)
    heating = interp1d(t, np.cos(t), kind, fill_value="extrapolate")

    def temperature(w):
        return odeint(lambda u, t: w[1] * heating(t) - w[0] * u, 0, t, rtol=1e-10, atol=1e-10)

    y = temperature([0.8, 2])
    result = tw.minimize(lambda w: np.sum((temperature(w) - y) ** 2), [1, 1], gradient="exact")
    assert result.params == pytest.approx([0.8, 2])
