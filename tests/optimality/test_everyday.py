"""Everyday inputs on which a verdict is easily wrong."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import talweg as tw
from talweg.estimators import Regressor

pytestmark = pytest.mark.filterwarnings("ignore")


def test_a_far_start_does_not_widen_the_tolerance():
    result = tw.minimize(lambda w: (w - 3) ** 2, 1e12, method="gd", learning_rate=0.1)
    assert result.converged and abs(result.params - 3) < 1e-6, result


def test_an_offset_does_not_widen_the_tolerance():
    t = 1.7e9 + np.linspace(0, 1, 200)
    y = np.exp(-0.5 * ((t - 1.7e9 - 0.6) / 0.1) ** 2)
    result = tw.minimize(
        lambda w, t, y: (np.exp(-0.5 * ((t - w) / 0.1) ** 2) - y) ** 2, 1.7e9 + 0.45, (t, y)
    )
    assert result.converged and abs(result.params - 1.7e9 - 0.6) < 1e-3, result


def test_one_huge_row_does_not_widen_the_tolerance():
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    y = 2 + 3 * x + random.normal(size=200)
    y[7] = 1e20

    def slope(w):  # the estimating equations, which the outlier's size does not enter
        return np.array([np.ones(200), x]) @ np.clip(w[0] + w[1] * x - y, -1, 1)

    best = optimize.fsolve(slope, [2, 3])
    result = tw.minimize(lambda w, x, y: special.huber(1.0, w[0] + w[1] * x - y), [0, 0], (x, y))
    assert result.converged and np.allclose(result.params, best, atol=0.01), result


def test_tied_centres_are_split():
    random = np.random.default_rng(0)
    x = np.r_[random.normal(-5, 1, 100), random.normal(6, 1, 100)]
    result = tw.minimize(lambda w, x: np.min((w - x) ** 2), np.zeros(2), x)
    best = [x[:100].mean(), x[100:].mean()]
    assert result.converged and np.allclose(np.sort(result.params), best), result


def test_a_slight_saddle_of_600_parameters_does_not_pass():
    n = 600
    least = 4 * np.sin(np.pi / (2 * (n + 1))) ** 2  # the Hessian's lowest eigenvalue is -6 of this

    def cost(w):
        return np.sum(np.diff(np.r_[0, w, 0]) ** 2) - 4 * least * np.sum(w**2) + np.sum(w**4)

    assert cost(0.001 * np.sin(np.pi * np.arange(1, n + 1) / (n + 1))) < 0
    result = tw.minimize(cost, np.zeros(n))
    assert result.converged and result.cost < 0, result.message


def test_an_amplitude_that_differences_cannot_see_is_found():
    t = np.linspace(1, 5, 10)
    y = 6e23 * special.jv(0, t)
    result = tw.minimize(lambda w: np.sum((w[0] * special.jv(0, w[1] * t) - y) ** 2), [1.0, 1.0])
    assert result.converged and math.isclose(result.params[0], 6e23, rel_tol=1e-3), result


def test_a_peak_that_has_underflowed_does_not_pass():
    x = np.linspace(840, 870, 60)
    y = 1300 * np.exp(-((x - 855) ** 2) / 12.5) + np.random.default_rng(0).normal(0, 10, 60)

    def cost(w, x, y):
        return (w[0] * np.exp(-((x - w[1]) ** 2) / (2 * w[2] ** 2)) - y) ** 2

    result = tw.minimize(cost, [1.0, 1.0, 1.0], (x, y))
    assert not result.converged or abs(result.params[1] - 855) < 0.1, (result.status, result.params)


def test_a_curve_that_becomes_a_step_does_not_pass():
    x = np.random.default_rng(1).uniform(-5, -2, 16)
    y = special.expit(x) + np.random.default_rng(2).normal(0, 0.05, 16)

    def cost(w, x, y):
        return (w[0] / (1 + np.exp(-w[1] * (x - w[2]))) - y) ** 2

    result = tw.minimize(cost, [1.0, 1.0, 1.0], (x, y))
    assert not result.converged or result.notes or abs(result.params[1]) < 50, result.params


def test_notes_do_not_depend_on_the_start():
    x = np.linspace(1, 2, 20)
    y = 1.9 * x + np.random.default_rng(0).normal(0, 0.1, 20)
    for start in (1.0, 1e-3, 1e-5):
        result = tw.minimize(lambda w, x, y: (w[0] * w[1] * x - y) ** 2, [start, start], (x, y))
        assert any("not unique" in note for note in result.notes), (start, result.notes)


def test_lasso_on_both_indicators_is_bounded():
    for seed in range(100):
        random = np.random.default_rng(seed)
        member = random.random(100) < 0.3
        X = np.c_[random.normal(size=100), member, ~member]
        y = 12 + X[:, 0] + 0.3 * member + 0.1 * random.normal(size=100)
        result = Regressor(l1=0.01).fit(X, y).result_
        assert result.converged, (seed, result.message)


def test_a_beta_likelihood_keeps_clear_of_its_pole():
    x = np.random.default_rng(0).beta(0.2, 0.3, 300).clip(1e-12, 1 - 1e-12)

    def cost(w, x):
        return special.betaln(w[0], w[1]) - (w[0] - 1) * np.log(x) - (w[1] - 1) * np.log1p(-x)

    result = tw.minimize(cost, [1.0, 1.0], x)
    best = stats.beta.fit(x, floc=0, fscale=1)[:2]
    assert result.converged and np.allclose(result.params, best, rtol=1e-4), result


def test_a_zero_minimum_with_singular_curvature_ends():
    def cost(w):
        a, b, c, d = w.reshape(-1, 4).T
        return np.sum((a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4)

    result = tw.minimize(cost, np.tile([3.0, -1, 0, 1], 250))
    assert result.converged and result.cost < 1e-10 and result.iterations < 500, result.message


def test_an_ode_solvers_noise_does_not_hide_its_minimum():
    sick = np.array([1, 3, 8, 28, 75, 221, 291, 255, 235, 190, 126, 70, 28, 12, 5.0])

    def cost(w):
        def rates(y, t):
            return [-w[0] * y[0] * y[1], w[0] * y[0] * y[1] - w[1] * y[1]]

        return np.sum((integrate.odeint(rates, [762, 1], np.arange(15.0))[:, 1] - sick) ** 2)

    result = tw.minimize(cost, [0.001, 1.0], lower=0)
    assert np.allclose(result.params, [0.002182, 0.447352], rtol=1e-3)
    assert result.converged, result.message


def test_the_check_is_a_small_part_of_training():
    random = np.random.default_rng(7)
    shapes = {"A": (24, 56), "a": (56,), "B": (56, 48), "b": (48,), "c": (48,)}
    start = {
        name: (random.normal(size=shape) / 7).astype(np.float32) for name, shape in shapes.items()
    }
    X = random.normal(size=(64_000, 24)).astype(np.float32)

    def cost(w, x, y):
        return (
            np.maximum(np.maximum(x @ w["A"] + w["a"], 0) @ w["B"] + w["b"], 0) @ w["c"] - y
        ) ** 2

    settings = {
        "method": "adam",
        "batch_size": 32,
        "learning_rate": 1e-3,
        "max_iter": 10,
        "tol": 0,
        "dtype": np.float32,
    }
    result = tw.minimize(cost, start, (X, np.sin(X[:, 0]) * X[:, 1]), **settings)
    assert result.evaluations <= 25, result.evaluations


def test_an_exception_at_a_point_of_the_checks_choosing_loses_nothing():
    def cost(w):
        if abs(w[1]) > 20:
            raise RuntimeError("the solver gave up")
        return (w[0] - 1) ** 2 + 1

    result = tw.minimize(cost, [0.0, 3.0], gradient="finite differences")
    assert result.converged and result.params == pytest.approx([1, 3])


@pytest.mark.parametrize(
    ("cost", "start", "options", "minimiser"),
    [
        (lambda p: (p * np.log(p) if p > 0 else 0.0) + 3 * p, 0.0, {"lower": 0}, np.exp(-4)),
        (lambda w: ((1.0 if w == 0 else np.expm1(w) / w) - 2) ** 2, 0.0, {"l1": 1e-9}, 1.256431),
    ],
)
def test_a_guard_exactly_on_a_bound_or_a_zero_does_not_hold_the_point(
    cost, start, options, minimiser
):
    result = tw.minimize(cost, start, **options)
    assert result.converged and result.params == pytest.approx(minimiser, rel=1e-5)


def test_a_gradient_that_is_not_finite_names_its_row():
    with pytest.raises(ValueError, match=r"gradient is not finite.*first in row 2"):
        tw.minimize(lambda w, x: np.sqrt(w * x - 1), 1.0, np.array([3.0, 2.0, 1.0, 4.0]))
