import numpy as np
import pytest

import talweg as tw
from benchmarks import instruments
from talweg.driver.scattering import filling
from talweg.driver.search import NOTE
from talweg.numerics.problem import Problem

X = np.linspace(85_440, 85_470, 60)
Y = 1300 * np.exp(-((X - 85_455) ** 2) / 12.5) + np.random.default_rng(0).normal(0, 10, 60)
FAR = [1, -1, 0.1]  # no multiple of this start comes near the data


def peak(w, x, y):
    return (w[0] * np.exp(-((x - w[1]) ** 2) / (2 * w[2] ** 2)) - y) ** 2


@pytest.mark.parametrize("copies", [1, 100])
def test_a_peak_far_from_the_start_is_found(copies):
    result = tw.minimize(peak, FAR, (np.tile(X, copies), np.tile(Y, copies)))
    assert result.converged and result.notes == [NOTE]
    np.testing.assert_allclose(abs(result.params), [1300, 85_455, 2.5], rtol=0.01)
    assert (result.history.params[0] == FAR).all()


def test_the_search_keeps_within_bounds_and_repeats():
    bounds = {"lower": [0, -np.inf, 0.5], "upper": [1000, np.inf, np.inf]}
    one, two = (tw.minimize(peak, np.ones(3), (X, Y), threads=n, **bounds) for n in (1, 2))
    assert one.params[0] == 1000 and abs(one.params[1] - 85_455) < 0.1
    assert (one.params == two.params).all()


@pytest.mark.parametrize("name", ["radioactive decay", "Arrhenius", "charging", "low pass"])
def test_curves_in_the_units_of_instruments(name):
    for _, model, x, y, true in instruments.problems({name: instruments.CURVES[name]}, 0):
        lowest = np.sum((model(x, *true) - y) ** 2)
        assert instruments.outcome(tw.curve_fit, model, x, y, lowest) == "right"


def test_what_is_left_alone():
    assert tw.minimize(peak, [1000, 85_454, 2], (X, Y)).notes == []
    with pytest.warns(tw.ConvergenceWarning):
        named = tw.minimize(peak, FAR, (X, Y), method="newton")
        separated = tw.minimize(lambda w, x: np.logaddexp(0, -w * x), 0.0, X)
    assert (named.converged, named.notes) == (False, [])
    assert (separated.status, separated.notes) == ("unbounded", [])


def test_a_search_that_finds_nothing_keeps_the_verdict():
    with pytest.warns(tw.ConvergenceWarning):
        result = tw.minimize(lambda w: 1 / (1 + w**2), 1.0)
    assert (result.status, result.notes) == ("unbounded", [NOTE])


def test_many_starts_find_every_minimum():
    def ripples(w):
        return np.sum(0.1 * w**2 - np.cos(2 * np.pi * w))

    result = tw.minimize(ripples, [2.0, 2.0], lower=-2.4, upper=2.4, starts=2000)
    found = sorted(tuple(np.round(each.params)) for each in result.minima if each.converged)
    assert found == [(a, b) for a in range(-2, 3) for b in range(-2, 3)]
    assert result.cost == pytest.approx(-2) and result.evaluations > 2000


def test_starts_fill_the_space():
    cost = tw.compile(lambda w: w @ w, np.zeros(3)).cost
    lower, upper = np.array([2, 5, -np.inf]), np.array([3, np.inf, np.inf])
    problem = Problem(cost, np.array([2.5, 6, 10]), lower=lower, upper=upper)
    between, above, free = filling(problem, 1000, np.random.default_rng(0)).T
    assert (np.histogram(between, 10, (2, 3))[0] == 100).all()
    for sizes in (above - 5, free[free > 0] / 10, -free[free < 0] / 10):
        assert np.histogram(np.log10(sizes), range(-3, 4))[0].all()
