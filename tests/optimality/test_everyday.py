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


def test_a_parameter_with_faint_negative_curvature_is_followed_back():
    t = np.arange(1, 11) / 10

    def box(w):  # Box's three-dimensional function, whose least cost is zero
        both = np.exp(-t * w[0]) - np.exp(-t * w[1])
        return np.sum((both - w[2] * (np.exp(-t) - np.exp(-10 * t))) ** 2)

    result = tw.minimize(box, [0.0, 1000.0, 2000.0])
    assert result.converged and result.cost < 1e-20, result


@pytest.mark.parametrize(
    ("cost", "start", "best"),
    [(optimize.rosen, [-1.2, 1.0], 1), (lambda w: (w**2 - 4) ** 2, 3.0, 2)],
)
def test_differences_pass_a_minimum_of_cost_zero(cost, start, best):
    result = tw.minimize(cost, start, gradient="finite differences")
    assert result.converged and np.allclose(result.params, best, rtol=1e-7), result


def test_a_function_that_refuses_nan_keeps_its_result():
    x = np.linspace(0, 10, 30)

    def cost(w):
        return np.sum(
            (np.asarray_chkfinite(np.exp(-((x - w) ** 2))) - np.exp(-((x - 5) ** 2))) ** 2
        )

    result = tw.minimize(cost, 80.0, gradient="finite differences", method="newton")
    assert result.status == "stalled" and "underflowed" in result.message


def test_a_saddle_of_high_order_is_left_at_once():
    result = tw.minimize(lambda w: np.sum(np.cos(w)), np.zeros(300), max_iter=30)
    assert result.converged and result.cost == pytest.approx(-300)


@pytest.mark.parametrize("start", [1e-200, 1e-315])
def test_a_start_whose_square_underflows_is_judged_as_zero_is(start):
    assert tw.minimize(lambda w: -np.sum(w**2), [start, 2 * start]).status == "unbounded"
    quartic = tw.minimize(lambda w: np.sum(w**4), [start, 2 * start])
    assert quartic.converged and "nan" not in quartic.message


def test_lbfgs_outlasts_underflow():
    def cost(w):
        return np.sum(np.exp(-w * [1, 2, 3]))

    assert tw.minimize(cost, np.ones(3), method="lbfgs", tol=0).status == "unbounded"


def test_counts_with_too_little_spread_have_no_negative_binomial():
    counts = np.repeat([1, 2, 3, 4, 5], [10, 20, 30, 20, 10])  # the variance is below the mean

    def cost(w):
        return -stats.nbinom.logpmf(counts, np.exp(w[0]), special.expit(w[1])).sum()

    assert tw.minimize(cost, np.ones(2), gradient="exact").status == "unbounded"


def test_a_far_bound_ends_an_endless_slope():
    result = tw.minimize(lambda w: np.logaddexp(0, -w), 0.0, upper=200)
    assert result.converged and result.params == 200


def test_a_bend_at_an_offset_is_not_taken_for_noise():
    y = np.random.default_rng(0).normal(size=30)
    best = optimize.brentq(lambda w: np.sum((w - y) / np.hypot(1, w - y)), -1, 1)
    result = tw.minimize(
        lambda w, y: np.hypot(1, w - y), 1.7e9 + 20, 1.7e9 + y, gradient="finite differences"
    )
    assert result.converged and result.params - 1.7e9 == pytest.approx(best, abs=1e-4)


def test_a_sharp_minimum_beside_a_constant_is_unique():
    result = tw.minimize(lambda w: 1e11 + abs(w[0] - 1) + abs(w[1] - w[0] - 2), [9.0, -4.0])
    assert result.converged and np.allclose(result.params, [1, 3]) and not result.notes


@pytest.mark.parametrize("seed", range(4))
def test_factors_that_can_trade_scales_pass(seed):
    random = np.random.default_rng(seed)
    table = random.normal(size=(10, 2)) @ random.normal(size=(2, 10)) + random.random((10, 10))
    start = {"u": random.normal(size=(10, 2)), "v": random.normal(size=(2, 10))}
    result = tw.minimize(lambda w: np.sum((w["u"] @ w["v"] - table) ** 2), start)
    assert result.converged and "not unique" in result.notes[0]
    assert result.cost == pytest.approx(np.sum(np.linalg.svd(table)[1][2:] ** 2))


def test_a_rare_separated_category_is_found_promptly():
    random = np.random.default_rng(0)
    x, rare = random.normal(size=100_000), np.arange(100_000) < 3
    y = (random.random(100_000) < special.expit(x)) & ~rare
    data = np.c_[np.ones(100_000), x, rare], y
    result = tw.minimize(lambda w, x, y: np.logaddexp(0, x @ w) - y * (x @ w), np.zeros(3), data)
    assert result.status == "unbounded" and result.evaluations < 300


def test_a_wrong_gradient_is_blamed_and_raises_no_cost():
    result = tw.minimize(lambda w: (w - 1) ** 2, 2.0, gradient=lambda w: -2 * w, max_iter=20)
    assert result.status == "stalled" and "`gradient`" in result.message and result.cost <= 1


def test_a_users_gradient_spares_the_cost():
    calls = []

    def cost(w):
        calls.append(w)
        return optimize.rosen(w)

    result = tw.minimize(cost, -np.ones(5), gradient=optimize.rosen_der)
    assert result.converged and len(calls) < 6 * result.iterations


def test_a_users_gradient_at_an_offset_has_its_curvature():
    result = tw.minimize(
        lambda w: np.hypot(1, w - 1.7e9),
        1.7e9 + 20,
        gradient=lambda w: np.sin(np.arctan(w - 1.7e9)),
    )
    assert result.converged and result.params - 1.7e9 == pytest.approx(0, abs=1e-4)


def test_the_rounding_of_a_huge_row_does_not_cost_the_trace():
    random = np.random.default_rng(1)
    x, y = np.c_[random.normal(size=(60, 3)), np.arange(60) == 0], random.normal(size=60)
    y[0] = 1e12
    result = tw.minimize(lambda w, x, y: (x @ w - y) ** 2, np.zeros(4), (x, y), gradient="exact")
    np.testing.assert_allclose(result.params[:3], np.linalg.lstsq(x[1:, :3], y[1:])[0], atol=1e-4)


def test_a_tail_that_cancels_to_zero_has_no_minimum():
    assert tw.minimize(lambda w: np.sqrt(1 + w * w) - w, 1.0).status == "unbounded"


@pytest.mark.parametrize("seed", range(8))
def test_poisson_regression_recovers_from_a_wild_start(seed):
    random = np.random.default_rng(seed)
    x = np.c_[np.ones(200), random.normal(size=(200, 4))[:, 1:]]
    y = random.poisson(np.exp(2 + 0.3 * x[:, 1]))
    start = 15 * random.normal(size=4)
    result = tw.minimize(lambda w, x, y: np.exp(x @ w) - y * (x @ w), start, (x, y))
    assert result.converged, result
    np.testing.assert_allclose(x.T @ np.exp(x @ result.params), x.T @ y, rtol=1e-6)


def test_a_peak_that_never_felt_the_data_is_on_a_plateau():
    t = np.linspace(0, 10, 60)

    def cost(w):
        return np.mean((w[0] * np.exp(-((t - w[1]) ** 2)) - 4 * np.exp(-((t - 5) ** 2))) ** 2)

    result = tw.minimize(cost, [1.0, 18.0], gradient="finite differences")
    assert result.cost < 1e-12 or (result.status == "stalled" and "plateau" in result.message)


@pytest.mark.parametrize("start", [1e13, 1e20, 1e30])
@pytest.mark.parametrize("cost", [lambda w: (w - 3) ** 2, lambda w: np.log1p((w - 3) ** 2)])
def test_a_minimum_that_is_zero_on_the_starts_scale_is_no_limit(cost, start):
    result = tw.minimize(cost, start, learning_rate=0.1, max_iter=600)
    assert result.status != "unbounded"
    assert not result.converged or result.params == pytest.approx(3)


@pytest.mark.parametrize("rate", np.geomspace(0.003, 0.3, 12))
def test_a_swing_that_dies_down_is_not_stuck(rate):
    result = tw.minimize(lambda w: (w - 3) ** 2, 10.0, method="momentum", learning_rate=rate)
    assert result.converged and result.params == pytest.approx(3, rel=1e-4)


@pytest.mark.parametrize("start", [[1.0, 1.0], [0.0, 0.0], [3.0, 0.5]])
def test_a_circle_of_minima_is_noted_from_every_start(start):
    result = tw.minimize(lambda w: (w @ w - 4) ** 2, start)
    assert result.converged and "not unique" in result.notes[0]


def test_a_saturating_curve_has_no_best_fit_to_a_line():
    x = np.linspace(0.1, 5, 20)
    result = tw.minimize(lambda w, x: (w[0] * x / (w[1] + x) - 2 * x) ** 2, [1.0, 1.0], x)
    assert result.status == "unbounded"


@pytest.mark.parametrize("scale", [1e-4, 1e-8, 1e-12])
def test_a_scale_that_starts_far_too_small_has_a_minimum(scale):
    y = np.random.default_rng(0).normal(5, 3, 50)
    result = tw.minimize(lambda w, y: np.log(w[1]) + 0.5 * ((y - w[0]) / w[1]) ** 2, [0, scale], y)
    assert result.converged and np.allclose(result.params, [y.mean(), y.std()]), result


@pytest.mark.parametrize("gradient", ["exact", "finite differences"])
@pytest.mark.parametrize(
    ("gain", "lower"),
    [
        (lambda u: u if u > 0 else 0.0, None),
        (lambda u: -u * (u < 0), None),
        (abs, 0.0),
        (stats.expon.cdf, 0.0),
        (lambda u: stats.gamma.pdf(u, 2), 0.0),
    ],
)
def test_a_start_on_a_branch_looks_at_both_sides(gain, lower, gradient):
    best = min(u * u - 0.3 * gain(u) for u in (-0.15, *np.linspace(0.1, 0.15, 51))[lower == 0 :])
    result = tw.minimize(lambda w: w @ w - 0.3 * gain(w[0]), [0, 0], lower=lower, gradient=gradient)
    assert result.converged and result.cost == pytest.approx(best, abs=1e-6), result


def test_the_side_of_a_pole_is_no_minimum():
    def cost(w):
        return (w[0] - 1) ** 2 + w[1] ** 2 + 0.3 * (w[0] + 3 * w[1]) / (w[0] + w[1])

    assert not tw.minimize(cost, [1.0, 0.0]).converged
    assert not tw.minimize(lambda w: w @ w + 0.3 * np.average([1, 3], weights=w), [1, 0]).converged


@pytest.mark.parametrize("columns", [5, 48])
def test_the_check_of_a_training_run_takes_a_few_passes(columns):
    random = np.random.default_rng(0)
    x = random.normal(size=(100_000, columns))
    y = random.logistic(size=100_000) < x @ random.normal(size=columns) / columns**0.5
    options = {"batch_size": 32, "learning_rate": 4e-3, "max_iter": 10, "tol": 0}
    result = tw.minimize(
        lambda w, x, y: np.logaddexp(0, x @ w) - y * (x @ w), np.zeros(columns), (x, y), **options
    )
    assert result.converged and result.evaluations < 30, result


def test_scatter_at_a_huge_offset_is_no_exact_fit():
    times = 1.7e12 + 50 * np.random.default_rng(0).normal(size=30)
    result = tw.minimize(lambda w, t: (w - t) ** 2, 0.0, times, learning_rate=0.2)
    assert result.converged and result.params == pytest.approx(times.mean(), abs=0.5, rel=0)


def test_an_exact_fit_with_a_term_to_spare_is_a_minimum():
    x = np.linspace(0, 10, 40)

    def cost(w, x):
        return (w[0] * np.exp(-w[1] * x) + w[2] * np.exp(-w[3] * x) - 3 * np.exp(-0.5 * x)) ** 2

    for start in ([1, 0.2, 1, 1], [2, 0.1, 1, 2], [1, 0.4, 1, 0.7]):
        result = tw.minimize(cost, start, x)
        assert result.converged and result.cost < 1e-20, result


def test_a_black_box_that_feels_no_parameter_is_on_a_plateau():
    def bell(w):
        return math.exp(-((w - 50) ** 2))

    result = tw.minimize(
        lambda w: -bell(w), 0.0, gradient=lambda w: 2 * (w - 50) * bell(w), method="newton"
    )
    assert result.status == "stalled" and "plateau" in result.message


def test_the_check_of_many_single_precision_parameters_takes_a_few_passes():
    random = np.random.default_rng(0)
    x = random.normal(size=(20_000, 100)) + 0.5 * random.normal(size=(20_000, 1))
    y = random.logistic(size=20_000) < x @ random.normal(size=100) / 10
    result = tw.minimize(
        lambda w, x, y: np.logaddexp(0, x @ w) - y * (x @ w), np.zeros(100), (x, y), dtype="float32"
    )
    assert result.converged and result.evaluations < 40, result


def test_a_fit_with_an_offset_is_not_described_as_exact():
    t = 1.7e9 + np.linspace(-1, 1, 50)
    y = np.exp(-((t - 1.7e9) ** 2)) + np.random.default_rng(0).normal(0, 0.1, 50)
    result = tw.minimize(lambda w, t, y: (np.exp(-((t - w) ** 2)) - y) ** 2, 1.7e9 + 0.3, (t, y))
    assert result.converged and "noise" in result.message, result


@pytest.mark.parametrize("power", range(2, 30, 3))
def test_a_periodic_cost_leaves_its_summit_for_a_valley_nearby(power):
    result = tw.minimize(lambda w: np.cos(w).sum(), np.array([1.0, -0.7, 0.3]) / 10.0**power)
    assert result.converged and result.cost == pytest.approx(-3)
    assert tw.minimize(np.cos, 10.0**-power).params == pytest.approx(np.pi)


@pytest.mark.parametrize("start", [1e18, 3e22, -7e30])
def test_a_periodic_cost_of_a_huge_parameter_is_all_rounding(start):
    result = tw.minimize(lambda w: np.cos(w[0]) + (w[1] - 1e6) ** 2, [start, 2e6])
    assert result.status == "stalled" and "rounding" in result.message


def test_a_level_cost_on_its_bound_is_not_hidden_by_rounding():
    assert tw.minimize(lambda w: np.maximum(w - 1, 0) ** 2, 1.0, upper=1).converged


def test_a_term_beside_the_squares_may_fall_without_limit():
    x = np.linspace(0, 1, 20)
    result = tw.minimize(lambda w, x: (w[0] * x - 1) ** 2 + 1e3 - np.log(w[1]) / 1e3, [1, 1], x)
    assert "without limit as w[1] grows" in result.message


@pytest.mark.parametrize("start", [2.5, 3.0, 4.0, 5.5])
def test_the_idle_weight_of_equal_components_does_not_hide_their_saddle(start):
    random = np.random.default_rng(0)
    counts = np.r_[random.poisson(1.5, 90), random.poisson(9, 60)]

    def cost(w, y):
        return -np.log(w[0] * stats.poisson.pmf(y, w[1]) + (1 - w[0]) * stats.poisson.pmf(y, w[2]))

    result = tw.minimize(cost, [0.5, start, start], counts, lower=1e-6, upper=[1, 99, 99])
    assert result.converged and np.sort(result.params[1:]) == pytest.approx([1.5, 9], abs=0.6)


def test_newtons_method_survives_a_failure_of_divide_and_conquer(monkeypatch):
    def fail(matrix):
        raise np.linalg.LinAlgError("Eigenvalues did not converge")

    monkeypatch.setattr(np.linalg, "eigh", fail)
    result = tw.minimize(optimize.rosen, [-1.2, 1.0])
    assert result.converged and result.params == pytest.approx([1, 1])


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
@pytest.mark.parametrize("unit", [1e-10, 1e-14])
def test_one_column_in_tiny_units_is_fitted_among_many(unit, method):
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 520))
    y = x[:, 0] + random.normal(0, 0.1, 2000)
    best = np.linalg.lstsq(x, y)[1][0] / len(y)
    x[:, 0] *= unit
    result = tw.minimize(lambda w, x, y: (x @ w - y) ** 2, np.zeros(520), (x, y), method=method)
    assert result.converged and result.cost == pytest.approx(best), result
