"""Piecewise polynomials against SciPy's."""

import numpy as np
import pytest
from scipy import interpolate
from scipy.interpolate import CubicSpline, PchipInterpolator

import talweg as tw
from talweg.trace import Untraceable
from tests.trace.checking import assert_traces, traced

KNOTS = np.array([0, 0.7, 1, 2.5, 3, 4.2])
W = np.array([0.31, 0.83, 0.17, 0.64, 0.42, 0.95])
POINTS = np.linspace(-1, 5, 12).reshape(3, 4)


@pytest.mark.parametrize("nu", range(5))
@pytest.mark.parametrize("ends", ["not-a-knot", "natural", "periodic", ("clamped", "natural")])
def test_computed_values_and_points(ends, nu):
    def function(w):
        spline = CubicSpline(KNOTS, np.append(w[:5], w[0]), bc_type=ends)
        return spline(POINTS + w[5], nu) + spline.derivative()(POINTS)

    assert_traces(function, W)


def test_several_curves_along_another_axis():
    assert_traces(lambda w: CubicSpline(KNOTS, np.outer(w[:2], w), axis=1)(POINTS + w[0]), W)
    assert_traces(lambda w: CubicSpline(KNOTS, np.outer(W[:2], W), axis=1)(POINTS + w[0]), W)


def test_no_extrapolation():
    assert_traces(lambda w: np.nan_to_num(CubicSpline(KNOTS, w, extrapolate=False)(POINTS)), W)


@pytest.mark.parametrize("nu", range(3))
@pytest.mark.parametrize("ends", [None, "natural", "periodic"])
def test_an_interpolating_b_spline(ends, nu):
    def function(w):
        values = np.outer([1, -2], np.append(w[:5], w[0]))
        spline = interpolate.make_interp_spline(KNOTS, values, bc_type=ends, axis=1)
        return spline(POINTS + w[5], nu)

    assert_traces(function, W)


@pytest.mark.parametrize("extrapolate", [True, False, "periodic"])
def test_b_splines_with_repeated_knots(extrapolate):
    knots = np.array([0, 0, 0, 1, 1, 2.5, 4, 4, 4])
    known = interpolate.BSpline(knots, np.outer(W[:2], W), 2, extrapolate, axis=1)
    assert_traces(lambda w: np.nan_to_num(known(POINTS + w[0]) * known.k), W)
    assert_traces(lambda w: np.nan_to_num(interpolate.BSpline(knots, w, 2, extrapolate)(POINTS)), W)


def test_the_splines_of_fitpack():
    smooth, tck = interpolate.UnivariateSpline(KNOTS, W, k=2, s=0.1), interpolate.splrep(KNOTS, W)
    assert_traces(lambda w: smooth(POINTS + w[0]) + smooth.derivative(n=1)(w[1]), W)
    assert_traces(lambda w: interpolate.splev(POINTS + w[0], tck, 1), W)


@pytest.mark.parametrize(
    "kind",
    [
        CubicSpline,
        PchipInterpolator,
        interpolate.Akima1DInterpolator,
        interpolate.make_interp_spline,
    ],
)
def test_a_captured_template_is_shifted(kind):
    grid, t = np.linspace(-6, 6, 200), np.linspace(-3, 3, 300)
    template = kind(grid, np.exp(-(grid**2)))

    def cost(w, t, y):
        return (w[0] * template(t - w[1]) - y + 0 * template.integrate(0, 1)) ** 2

    result = tw.minimize(cost, [1.0, 0.0], (t, 2 * template(t - 0.4)), gradient="exact")
    assert result.params == pytest.approx([2, 0.4])


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda w: CubicSpline(np.sort(w), W)(0.5), "knots"),
        (lambda w: interpolate.make_interp_spline(KNOTS, w, bc_type=([(1, 2)],) * 2)(1), "unnamed"),
        (lambda w: interpolate.make_interp_spline(KNOTS, w, 0)(1), "piece is empty"),
        (lambda w: CubicSpline(KNOTS, w).integrate(0, 1), "can only be called"),
        (lambda w: CubicSpline(KNOTS, w, bc_type=((1, 2.0), (1, 0.0)))(0.5), "deriv_value"),
    ],
)
def test_what_is_not_modelled_is_refused(function, cause):
    with pytest.raises(Untraceable, match=cause):
        traced(function, (6,))
