"""Models that fit only in a limit, by formulas that lose their digits on the way to it."""

import numpy as np
import pytest
from scipy import optimize, special

import talweg as tw

pytestmark = pytest.mark.filterwarnings("ignore")
MODELS = {  # each is strictly concave in x, and tends to a line
    "rise": lambda w, x: w[0] - w[0] * np.exp(-x / w[1]),
    "logarithm": lambda w, x: w[0] * np.log(1 + w[1] * x),
    "root": lambda w, x: w[0] * (np.sqrt(1 + w[1] * x) - 1),
}


@pytest.mark.parametrize("width", [1, 5, 40])
@pytest.mark.parametrize("name", MODELS)
def test_the_rounding_floor_on_the_way_to_a_line_is_no_minimum(name, width):
    x, model = np.linspace(0, width, 10), MODELS[name]
    result = tw.minimize(lambda w: np.sum((model(w, x) - 3 * x) ** 2), [1.0, 1.0], method="newton")
    assert result.status == "unbounded" and result.iterations < 200, result


@pytest.mark.parametrize("name", MODELS)
def test_a_distant_minimum_on_that_way_is_one(name):
    x, model = np.linspace(0, 5, 10), MODELS[name]
    best = [3e4, 1e4 if name == "rise" else 1e-4]
    y = model(best, x)
    result = tw.minimize(lambda w: np.sum((model(w, x) - y) ** 2), [1.0, 1.0], method="newton")
    assert result.converged and result.params == pytest.approx(best, rel=1e-3), result


def test_a_steep_wall_beyond_a_long_tail_is_not_rounding():
    result = tw.minimize(lambda w: 1 / w + np.exp(w / 1e5 - 60), 1.0)
    best = optimize.brentq(lambda w: w / 1e5 - 60 + np.log(w * w / 1e5), 1e5, 1e7)
    assert result.converged and result.params == pytest.approx(best), result


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        (lambda w, x: w[0] / (1 + np.exp(w[1] * (w[2] - x))), np.exp),
        (lambda w, x: w[0] * x ** w[1] / (w[2] ** w[1] + x ** w[1]), lambda x: x**1.5),
    ],
)
def test_a_growth_curve_has_no_ceiling_if_the_data_never_slow(model, limit):
    x = np.linspace(0.1, 3, 30)
    result = tw.minimize(lambda w: np.sum((model(w, x) - limit(x)) ** 2), [10.0, 1, 1])
    assert result.status == "unbounded" and result.iterations < 100, result


@pytest.mark.parametrize("seed", range(9))
def test_a_rise_that_is_over_before_the_first_point_has_no_rate(seed):
    random = np.random.default_rng(seed)
    x, level = np.linspace(0.5, random.uniform(1, 20), 25), 10 ** random.uniform(-1, 2)
    result = tw.minimize(lambda w: np.sum((w[0] * (1 - np.exp(-w[1] * x)) - level) ** 2), [1.0, 1])
    assert result.status == "unbounded" and "w[1] grows" in result.message, result


def test_a_pit_of_noise_in_a_cost_with_kinks_is_no_minimum():
    """Counts that vary less than Poisson's have no negative binomial fit."""

    def cost(w, y):
        size, total = np.exp(w[0]), np.logaddexp(w[0], w[1])
        ways = special.gammaln(y + size) - special.gammaln(size)
        return -(ways + size * (w[0] - total) + y * (w[1] - total))

    counts = np.random.default_rng(0).binomial(12, 0.4, 60)
    assert not tw.minimize(cost, [0.0, 0.0], counts).converged
    result = tw.minimize(lambda w, y: cost(w[::-1], y), [0.0, 0.0], np.tile([3.0, 4, 5, 4], 10))
    assert not result.converged and "w[1]" in result.message


@pytest.mark.parametrize("seed", range(8))
def test_slopes_that_are_smooth_only_between_roundings_show_no_minimum(seed):
    def cost(w, y):
        mean, size = np.exp(w)
        ways = special.gammaln(y + size) - special.gammaln(size)
        return -(ways + size * np.log(size / (size + mean)) + y * np.log(mean / (size + mean)))

    random = np.random.default_rng(seed)
    assert not tw.minimize(cost, random.normal(size=2), random.binomial(20, 0.6, 80)).converged


def test_a_term_that_exact_data_do_not_need_leaves_a_minimum():
    x = np.linspace(0, 3, 30)
    result = tw.minimize(
        lambda w: np.sum((w[0] * x + w[1] * np.exp(-w[2] * x) - 2 * x) ** 2), [1.0, 1, 1]
    )
    assert result.converged and result.params[:2] == pytest.approx([2, 0], abs=1e-8)


@pytest.mark.parametrize("start", [np.full(4, 7.640768989396776e-11), np.full(20, 1e-12)])
def test_waves_that_rounding_blurs_far_out_are_no_tail(start):
    result = tw.minimize(lambda w: np.sum(np.cos(w)), start)
    assert result.converged and result.cost == pytest.approx(-len(start))


@pytest.mark.parametrize("start", [-25.0, -8.0, -4.5, -1.0])
@pytest.mark.parametrize("rate", [2.0, 15.0, 35.0])
def test_a_decay_that_starts_as_a_growth_has_a_minimum_before_its_plateau(rate, start):
    x = np.linspace(1, 5, 8)
    result = tw.minimize(lambda w, x, y: (np.exp(-w * x) - y) ** 2, start, (x, np.exp(-rate * x)))
    assert result.converged and result.params == pytest.approx(rate, rel=1e-4)


@pytest.mark.parametrize("power", [0.5, 1, 2])
@pytest.mark.parametrize("mass", [1e12, 2e30, 1e36])
def test_a_minimum_that_lies_many_orders_away_is_not_leapt_over(mass, power):
    x = np.linspace(1, 5, 8)
    result = tw.minimize(lambda w, x, y: (x / w**power - y) ** 2, 1.0, (x, x / mass**power))
    assert result.converged and abs(result.params) == pytest.approx(mass)


@pytest.mark.parametrize("seed", range(12))
def test_a_cost_that_ignores_its_scale_does_not_fall_outwards(seed):
    matrix = np.random.default_rng(seed).normal(size=(5, 5))
    matrix += matrix.T
    result = tw.minimize(lambda w: w @ matrix @ w / (w @ w), np.ones(5))
    assert result.converged and result.cost == pytest.approx(np.linalg.eigvalsh(matrix)[0])
    assert "not unique" in result.notes[0]


@pytest.mark.parametrize("start", [[10 * k, 0.2 * k] for k in np.geomspace(0.5, 2, 12)])
def test_a_rate_that_vanishes_on_its_bound_is_only_a_limit(start):
    x = np.linspace(1, 10, 15)  # the data bend upwards, and the model can only bend down
    result = tw.minimize(
        lambda w, x, y: (w[0] * (1 - np.exp(-w[1] * x)) - y) ** 2, start, (x, x**1.1), lower=0
    )
    assert result.status == "unbounded", result


@pytest.mark.parametrize("seed", range(6))
def test_a_component_that_collapses_on_one_row_has_no_minimum(seed):
    rows = np.append(np.random.default_rng(seed).normal(size=60), 9.0)

    def cost(w, x):
        first, second = (np.exp(-0.5 * ((x - m) / np.exp(s)) ** 2 - s) for m, s in (w[1:3], w[3:]))
        return -np.log(special.expit(w[0]) * first + special.expit(-w[0]) * second)

    result = tw.minimize(cost, [4, 0, 0, 8.9, -1.5], rows, method="newton")
    assert result.status == "unbounded" and result.iterations < 1000, result


@pytest.mark.parametrize("method", ["auto", "lbfgs", "adam"])
@pytest.mark.parametrize("seed", range(4))
def test_one_effect_among_many_runs_off_with_its_empty_group(method, seed):
    random = np.random.default_rng(seed)
    group, x = np.arange(900) % 150, random.normal(size=900)
    counts = (1.0 + random.poisson(np.exp(2 + 0.3 * x))) * (group != 7)

    def cost(w, group, x, y):
        return np.exp(w[group] + w[150] * x) - y * (w[group] + w[150] * x)

    result = tw.minimize(cost, np.zeros(151), (group, x, counts), method=method)
    assert not result.converged and "w[7]" in result.message, result


def test_a_spike_through_one_row_is_a_plateau_and_no_minimum():
    x = np.linspace(0, 20, 41)
    y = 6 * np.exp(-(((x - 12) / 2) ** 2)) + 0.1 * (-1) ** np.arange(41)
    result = tw.minimize(
        lambda w, x, y: (w[0] * np.exp(-(((x - w[1]) / w[2]) ** 2)) - y) ** 2,
        [0.1 * np.e, 1.02, 0.02],
        (x, y),
        method="newton",
    )
    assert result.status == "stalled" and "underflowed" in result.message, result


@pytest.mark.parametrize("factor", [lambda b, z: b * np.exp(z), lambda b, z: np.exp(b + z)])
def test_a_product_of_amplitudes_is_not_unique_though_the_peak_underflows(factor):
    x = np.linspace(0, 40, 81)
    y = 6 * np.exp(-((x - 12) ** 2)) + 0.01 * np.sin(7 * x)
    result = tw.minimize(
        lambda w, x, y: (w[0] * factor(w[1], -((x - w[2]) ** 2)) - y) ** 2, [1, 2, 11.5], (x, y)
    )
    assert result.converged and "not unique" in result.notes[0], result


@pytest.mark.parametrize("seed", range(30))
def test_a_spare_exponential_whose_rate_merges_with_the_other_leaves_a_minimum(seed):
    t, random = np.linspace(0, 5, 30), np.random.default_rng(seed)
    result = tw.minimize(
        lambda w, t, y: (w[0] * np.exp(-w[1] * t) + w[2] * np.exp(-w[3] * t) - y) ** 2,
        [2.4, 0.27, 0.37, 0.51] * np.exp(random.normal(0, 0.02, 4)),
        (t, 3 * np.exp(-0.8 * t)),
    )
    assert result.converged and result.cost < 1e-20, result


def test_the_end_of_the_floats_is_no_minimum():
    """A Gompertz curve tends to an exponential as its ceiling grows."""
    t = np.linspace(0.5, 10, 40)
    result = tw.minimize(
        lambda w, t, y: (w[0] * np.exp(-w[1] * np.exp(-w[2] * t)) - y) ** 2,
        [6.879111379383063e301, 695.0131554129346, 0.0005780998171972181],
        (t, np.exp(0.4 * t)),
        max_iter=1000,
    )
    assert not result.converged, result


@pytest.mark.parametrize("gradient", ["exact", "finite differences"])
def test_waves_in_unix_time_are_not_noise_beside_a_large_constant(gradient):
    def cost(w):
        return 2e6 - np.cos(2 * np.pi * (w[0] - 1.7e9) / 7) + (w[1] - 1) ** 2

    result = tw.minimize(cost, [1.7e9 + 2.8, 0], gradient=gradient)
    assert result.cost - (2e6 - 1) < 0.01, result
