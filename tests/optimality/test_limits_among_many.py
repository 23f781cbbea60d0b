"""A curve that fits only in a limit, in a model of too many parameters for Newton's method."""

import re

import numpy as np
import pytest
from scipy import optimize, special

import talweg as tw

pytestmark = pytest.mark.filterwarnings("ignore")

# Each curve bends less than these data do, and more than its limit: a line, or an exponential.
CURVES = {
    "michaelis-menten": (lambda a, b, t: a * t / (b + t), lambda t: 0.3 * t + 0.01 * t**2),
    "tanh": (lambda a, b, t: a * np.tanh(0.3 * b * t), lambda t: 0.3 * t + 0.002 * t**3),
    "logistic": (lambda a, b, t: a * special.expit(0.3 * t - b), lambda t: 0.2 * np.exp(0.35 * t)),
}


def design(groups):
    random, group = np.random.default_rng(0), np.arange(12 * groups) % groups
    return group, random.uniform(0.1, 10, len(group)), random.normal(size=len(group)), random


def with_offsets(curve, truth, groups):
    group, t, noise, random = design(groups)

    def cost(w, group, t, y):
        return (w[2 + group] + curve(w[0], w[1], t) - y) ** 2

    y = random.normal(size=groups)[group] + truth(t) + 0.1 * noise
    return cost, np.append([1.0, 1.0], np.zeros(groups)), (group, t, y)


def with_amplitudes(curve, truth, groups):
    group, t, noise, random = design(groups)

    def cost(w, group, t, y):
        return (curve(w[1 + group], w[0], t) - y) ** 2

    y = random.uniform(0.5, 2, groups)[group] * truth(t) + 0.1 * noise
    return cost, np.ones(groups + 1), (group, t, y)


@pytest.mark.parametrize("groups", [130, 520])
@pytest.mark.parametrize("model", [with_offsets, with_amplitudes])
@pytest.mark.parametrize("name", CURVES)
def test_it_is_unbounded_and_stays_so_when_started_again(name, model, groups):
    cost, start, data = model(*CURVES[name], groups)
    result = tw.minimize(cost, start, data)
    assert result.status == "unbounded", result
    assert not tw.minimize(cost, result.params, data, max_iter=300).converged


@pytest.mark.parametrize("model", [with_offsets, with_amplitudes])
@pytest.mark.parametrize("name", CURVES)
def test_data_on_the_curve_leave_a_minimum(name, model):
    curve = CURVES[name][0]
    cost, start, data = model(curve, lambda t: curve(3, 1.5, t), 520)
    result = tw.minimize(cost, start, data)
    assert result.converged and not result.notes, result
    assert result.params[int(model is with_offsets)] == pytest.approx(1.5, rel=0.1)


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
def test_some_of_many_curves_have_no_minimum(method):
    group, t = np.repeat(np.arange(260), 12), np.tile(np.linspace(0.5, 10, 12), 260)
    curve, convex = CURVES["michaelis-menten"]
    y = np.where(group % 40 == 7, convex(t), curve(3, 2, t))
    y += 0.02 * np.random.default_rng(0).normal(size=len(y))

    def cost(w, group, t, y):
        return (curve(*w[group], t) - y) ** 2

    result = tw.minimize(cost, np.ones((260, 2)), (group, t, y), method=method)
    assert result.status == "unbounded", result


def test_a_symmetry_is_not_followed_at_length():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(200, 3)) @ random.normal(size=(3, 200))
    matrix += 0.3 * random.normal(size=matrix.shape)
    result = tw.minimize(
        lambda w: ((w[0] @ w[1].T - matrix) ** 2).sum(), random.normal(size=(2, 200, 3))
    )
    assert result.converged and result._problem.tally.work < 500, result
    assert result.cost == pytest.approx((np.linalg.svd(matrix)[1][3:] ** 2).sum())


def test_digits_that_the_function_loses_far_out_do_not_discard_its_trace():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(300, 6)), random.poisson(1.0, 300)
    x[:, :2], x[:12, 1], y[:12] = 1, 0, 0
    start = np.array([-6e11, 6e11, 0.1, 0.1, 0.1, 0.1])
    result = tw.minimize(lambda w, x, y: np.exp(x @ w) - y * (x @ w), start, (x, y))
    assert not result.converged and "Finite differences" not in str(result.notes), result


def among(others, cost, start, data=None, **options):
    """The fit of `cost`, with more parameters that each have a bowl of their own."""
    size, centres = len(start), np.random.default_rng(others).normal(size=others)
    widths = np.linspace(1, 3, others) / others

    def padded(w, *row):
        return cost(w[:size], *row) + widths @ (w[size:] - centres) ** 2

    return tw.minimize(padded, np.append(start, 0.9 * centres), data, **options)


T = np.linspace(0.5, 10, 25)


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
@pytest.mark.parametrize("others", [150, 700])
@pytest.mark.parametrize(
    ("cost", "start", "words"),
    [
        (lambda w: w[0] + abs(w[1] - 1), [0, 0], "without limit as w[0] grows"),
        (lambda w: 1 + 1 / w[0], [5e6], "towards 1 as w[0] grows"),
        (lambda w: np.sum((w[0] * (1 - np.exp(-w[1] * T)) - 0.6) ** 2), [1, 1], "w[1] grows"),
    ],
)
def test_other_parameters_do_not_hide_that_there_is_no_minimum(cost, start, words, others, method):
    result = among(others, cost, start, method=method)
    assert result.status == "unbounded" and words in result.message, result
    assert result.iterations < 200


def test_a_pit_of_noise_is_no_minimum():
    """Uniform data have lighter tails than any t distribution."""

    def student(w, x):
        scale = special.gammaln(w[0] / 2) - special.gammaln((w[0] + 1) / 2) + np.log(w[0]) / 2
        return scale + (w[0] + 1) / 2 * np.log1p(x * x / w[0])

    for start in np.linspace(1, 9, 25):
        assert not among(150, student, [start], np.linspace(-1, 1, 333)).converged


@pytest.mark.parametrize("seed", range(4))
def test_an_intercept_beside_unix_time_does_not_widen_the_tolerance(seed):
    random = np.random.default_rng(seed)
    x = np.c_[np.ones(300), random.normal(size=(300, 2))]
    y = random.logistic(size=300) < x @ [0.3, 0.5, -0.5]

    def cost(w, x, y):
        return np.logaddexp(0, x @ w) - y * (x @ w)

    best = optimize.minimize(lambda w: cost(w, x, y).mean(), np.zeros(3), tol=1e-9).fun
    result = among(700, cost, np.zeros(3), (x * [1, 3600, 1] + [0, 1.7e9, 0], y), method="lbfgs")
    assert result.converged and result.cost == pytest.approx(best, abs=1e-8), result
    assert float(re.search(r"within (\S+)", result.message)[1]) < 1e-8


def test_a_small_term_is_minimised_beside_a_huge_one():
    result = among(150, lambda w: 1e20 * (1 + (w[0] - 1) ** 2) + np.exp(w[1]) - 3 * w[1], [0, 0])
    assert result.converged and result.params[1] == pytest.approx(np.log(3)), result


@pytest.mark.parametrize(
    ("rank", "unit", "noise", "options"), [(6, 1, 0, {"tol": 1e-4}), (3, 1e6, 0.3, {})]
)
def test_spare_factors_and_a_small_start_are_no_signs_of_flight(rank, unit, noise, options):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(150, 3)) @ random.normal(size=(3, 150))
    matrix = unit * (matrix + noise * random.normal(size=matrix.shape))
    start = 0.01 * random.normal(size=(2, 150, rank))
    result = tw.minimize(lambda w: ((w[0] @ w[1].T - matrix) ** 2).sum(), start, **options)
    assert result.converged and result._problem.tally.work < 1500, result


@pytest.mark.parametrize("seed", range(6))
def test_one_dispersion_of_many_runs_off_in_noise_that_the_sum_dwarfs(seed):
    random = np.random.default_rng(seed)
    counts = random.negative_binomial(2, 0.2, (100, 40))
    counts[5] = random.binomial(10, 0.6, 40)

    def cost(w):
        mean, size = np.exp(w)[:, :, None]
        ways = special.gammaln(counts + size) - special.gammaln(size)
        return np.sum(size * np.log1p(mean / size) + counts * np.log1p(size / mean) - ways)

    result = tw.minimize(cost, np.ones((2, 100)))
    assert not result.converged and "w[1, 5]" in result.message, result


@pytest.mark.parametrize("seed", range(8, 12))
def test_an_exact_fit_on_unix_time_keeps_its_trace(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(1000, 122))
    x[:, 0], x[:, 1] = 1, 1.75e9 + random.uniform(0, 1e5, 1000)
    best = np.append([-1.75e5, 1e-4], random.normal(size=120))
    result = tw.minimize(
        lambda w, x, y: (x @ w - y) ** 2, np.zeros(122), (x, x @ best), max_time=10
    )
    assert result.converged and not result.notes, result
    np.testing.assert_allclose(result.params, best, rtol=1e-5)
