"""The default method on generated problems whose minima are known from outside it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special

import talweg as tw

pytestmark = pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")


def squared(w, x, y):
    return (x @ w - y) ** 2


def logistic(w, x, y):
    z = x @ w
    return np.logaddexp(0, z) - y * z


def poisson(w, x, y):
    z = x @ w
    return np.exp(z) - y * z


def absolute(w, x, y):
    return np.abs(x @ w - y)


def columns(random, rows, count):
    mixed = random.normal(size=(rows, count)) @ (
        np.eye(count) + 0.4 * random.normal(size=(count,) * 2)
    )
    mixed[:, 0] = 1
    return mixed


def planted(seed):
    """A cost, its data, further arguments, and the minimiser, which holds by construction.

    The targets are chosen so that the optimality conditions are met exactly at a chosen point.
    """
    random = np.random.default_rng(seed)
    rows, count = 60, (2, 5)[seed % 2]
    x = columns(random, rows, count)
    w = random.choice([-1, 1], count) * random.uniform(0.1, 0.6, count) / count
    cost = (squared, logistic, poisson, absolute)[seed // 2 % 4]
    arguments, pull = {}, np.zeros(count)  # `pull` is the gradient of the data's term
    if seed // 8 % 3 == 1:
        w[1::2] = 0
        arguments["l1"] = np.full(count, 0.002)
        pull = -0.002 * np.where(w == 0, random.uniform(-0.8, 0.8, count), np.sign(w))
    elif seed // 8 % 3 == 2:
        held = np.arange(count) % 2 == 1
        arguments["lower"] = np.where(held, w, -np.inf)
        pull = held * random.uniform(0.001, 0.003, count)
    if cost is absolute:
        # A row and its copy on the other side cancel, which leaves a few rows on their kinks.
        x = np.vstack([x[:count] + 3 * np.eye(count), x[count:], x[count:]])
        off = random.uniform(0.1, 2, (2, rows - count)) * [[1], [-1]]
        x[:count] *= max(1, 2 * np.abs(np.linalg.solve(x[:count].T, len(x) * pull)).max())
        return cost, (x, x @ w + np.r_[np.zeros(count), off.ravel()]), arguments, w
    noise = 0.1 * random.normal(size=rows)
    slopes = noise + np.linalg.lstsq(x.T, rows * pull - x.T @ noise)[0]
    y = {
        squared: x @ w - slopes / 2,
        logistic: special.expit(x @ w) - slopes,
        poisson: np.exp(x @ w) - slopes,
    }
    return cost, (x, y[cost]), arguments, w


def test_planted_minima_are_found_and_called_converged():
    for seed in range(240):
        cost, data, arguments, w = planted(seed)
        result = tw.minimize(cost, np.zeros(len(w)), data, **arguments)
        assert result.converged, (seed, result.message)
        np.testing.assert_allclose(result.params, w, atol=1e-7, err_msg=str(seed))
        assert not result.params[w == 0].any(), seed


def test_the_check_passes_planted_minima_and_no_point_beside_them():
    for seed in range(120):
        cost, data, arguments, w = planted(seed)
        assert tw.minimize(cost, w, data, max_iter=0, **arguments).converged, seed
        beside = w + 1e-3 * np.random.default_rng(seed).uniform(0.1, 1, len(w))
        assert not tw.minimize(cost, beside, data, max_iter=0, **arguments).converged, seed


exponents = st.sampled_from([-8, -4, 0, 4, 8])


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), exponents, st.lists(exponents, min_size=10, max_size=10))
def test_units_change_neither_the_answer_nor_the_verdict(seed, power, powers):
    cost, (x, y), arguments, w = planted(seed)
    factor, (of_columns, of_parameters) = (
        10.0**power,
        10.0 ** np.reshape(powers, (2, 5))[:, : len(w)],
    )
    unit = of_columns * of_parameters
    if "l1" in arguments:
        arguments["l1"] = arguments["l1"] * factor * unit
    if "lower" in arguments:
        arguments["lower"] = arguments["lower"] / unit
    result = tw.minimize(
        lambda w, x, y: factor * cost(w * of_parameters, x, y),
        np.zeros(len(w)),
        (x * of_columns, y),
        **arguments,
    )
    assert result.converged, result.message
    np.testing.assert_allclose(result.params * unit, w, atol=1e-7)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(exponents, exponents, exponents)
def test_units_do_not_change_a_curve_fit_or_a_separation(of_cost, of_time, of_height):
    factor, time, height = 10.0**of_cost, 10.0**of_time, 10.0**of_height
    t = np.linspace(45, 90, 19)
    result = tw.minimize(
        lambda w, t, y: factor * (w[0] * np.exp(-w[1] * t) + w[2] - y) ** 2,
        [height, 1 / time, height],
        (t * time, height * (800 * np.exp(-0.04 * t) + 15)),
    )
    assert result.converged
    np.testing.assert_allclose(result.params, [800 * height, 0.04 / time, 15 * height], rtol=1e-7)
    data = np.c_[np.full(19, height), t * time], t > 66
    result = tw.minimize(lambda w, x, y: factor * logistic(w, x, y), [0, 0], data)
    assert result.status == "unbounded"


CURVES = {  # the model, its true parameters, a far start, and the range of x
    "saturation": (lambda b, x: b[0] * (1 - np.exp(-b[1] * x)), [210, 0.55], [1, 1], (1, 10)),
    "power": (lambda b, x: b[0] * x ** b[1], [0.8, 3.9], [10, 0.5], (1.3, 1.7)),
    "peak": (
        lambda b, x: b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
        [1.5, 4, 450],
        [1, 10, 490],
        (400, 500),
    ),
    "growth": (
        lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3]),
        [700, 5, 0.75, 1.3],
        [100, 10, 1, 1],
        (1, 15),
    ),
    "rational": (
        lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
        [0.2, 0.2, 0.12, 0.14],
        [25, 39, 41, 39],
        (0.06, 4),
    ),
    "thermistor": (
        lambda b, x: b[0] * np.exp(b[1] / (x + b[2])),
        [0.0056, 6000, 345],
        [2, 4e5, 25000],
        (50, 125),
    ),
}


@pytest.mark.parametrize("name", CURVES)
def test_curves_from_far_starts(name):
    model, truth, start, span = CURVES[name]
    x = np.linspace(*span, 30)
    y = model(truth, x) * (1 + 1e-4 * np.random.default_rng(0).normal(size=30))
    tight = dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15)
    expected = optimize.least_squares(
        lambda b: model(b, x) - y, truth, "cs", x_scale="jac", **tight
    ).x
    result = tw.minimize(lambda b, x, y: (model(b, x) - y) ** 2, start, (x, y))
    assert result.converged
    np.testing.assert_allclose(result.params, expected, rtol=1e-7)
    assert (np.diff(result.history.cost) <= 1e-9 * result.history.cost[1:]).all()


@pytest.mark.parametrize("spacing", [60, 1])
def test_timestamps(spacing):
    k = np.arange(30.0)
    result = tw.minimize(squared, [0, 0], (np.c_[np.ones(30), 1.6e9 + spacing * k], 12 + k / 4))
    assert result.converged and not result.notes
    np.testing.assert_allclose(result.params, [12 - 4e8 / spacing, 0.25 / spacing], rtol=1e-6)


@pytest.mark.parametrize("coded", [False, True])
def test_many_rows_with_a_category_that_a_sample_misses(coded):
    random = np.random.default_rng(0)
    group = random.integers(0, 5, 60_000)
    y = random.random(60_000) < (group + 1) / 7
    group[[11, 12, 13]], y[[11, 12, 13]] = 5, [True, False, False]
    if coded:
        result = tw.minimize(
            lambda w, k, y: np.logaddexp(0, w[k]) - y * w[k], np.zeros(6), (group, y)
        )
    else:
        result = tw.minimize(logistic, np.zeros(6), (np.eye(6)[group], y))
    assert result.converged and result.evaluations < 40
    expected = special.logit(np.bincount(group, y) / np.bincount(group))
    np.testing.assert_allclose(result.params, expected, atol=1e-4)


def test_many_parameters_in_very_different_units():
    random = np.random.default_rng(0)
    unit, target = 10 ** random.uniform(-6, 6, 20_000), random.normal(size=20_000)

    def cost(w):
        error = w * unit - target
        return 1 + np.sum(np.cosh(error)) + np.sum((error[1:] - error[:-1]) ** 2)

    result = tw.minimize(cost, np.zeros(20_000))
    assert result.converged and result.evaluations < 300
    np.testing.assert_allclose(result.params * unit, target, atol=1e-3)


def test_a_timestamp_among_many_columns():
    random = np.random.default_rng(0)
    clean = np.c_[np.ones(1500), np.arange(1500), random.normal(size=(1500, 550))]
    y = clean[:, 1] / 1500 + random.normal(size=1500)
    result = tw.minimize(squared, np.zeros(552), (clean + 1.6e9 * (np.arange(552) == 1), y))
    assert result.converged
    assert result.cost == pytest.approx(np.linalg.lstsq(clean, y)[1][0] / 1500, rel=1e-7)


def test_hundreds_of_raw_columns():
    random = np.random.default_rng(0)
    clean = np.c_[np.ones(600), random.normal(size=(600, 149)) + 10 ** random.uniform(0, 3, 149)]
    unit, y = 10 ** random.uniform(-4, 4, 150), random.normal(size=600)
    result = tw.minimize(squared, np.zeros(150), (clean * unit, y))
    assert result.converged
    assert result.cost == pytest.approx(np.linalg.lstsq(clean, y)[1][0] / 600, rel=1e-9)


@pytest.mark.parametrize("inside", [False, True])
def test_a_wide_lasso_meets_its_optimality_conditions(inside):
    random = np.random.default_rng(0)
    x = random.normal(size=(80, 600))
    y = x[:, :5].sum(axis=1) + 0.3 * random.normal(size=80)
    if inside:
        result = tw.minimize(
            lambda w, x, y: squared(w, x, y) + 0.2 * np.abs(w).sum(), np.zeros(600), (x, y)
        )
    else:
        result = tw.minimize(squared, np.zeros(600), (x, y), l1=0.2)
    w = result.params
    gradient = 2 * x.T @ (x @ w - y) / 80
    assert result.converged and 5 <= np.count_nonzero(w) < 80
    np.testing.assert_allclose(gradient[w != 0], -0.2 * np.sign(w[w != 0]), atol=1e-5)
    assert np.abs(gradient[w == 0]).max() <= 0.2


@pytest.mark.parametrize("method", ["auto", "newton", "lbfgs"])
def test_the_cost_is_never_called_outside_its_bounds(method):
    seen = []

    def cost(w):
        seen.append(w.copy())
        return w[0] ** 1.5 + 5 * w[0] + (w[1] - 2) ** 2 + (1 - w[1]) ** 1.5 + (w[2] - 0.5) ** 2

    result = tw.minimize(
        cost, [0.01, 0.99, 0.9], lower=0, upper=1, method=method, gradient="finite differences"
    )
    assert result.converged and np.min(seen) >= 0 and np.max(seen) <= 1
    np.testing.assert_allclose(result.params, [0, 1, 0.5], atol=1e-5)


def test_many_correlated_parameters_take_few_passes():
    random = np.random.default_rng(0)
    X = random.normal(size=(8000, 20)).cumsum(axis=1) + 3
    labels = np.argmax(X @ random.normal(size=(20, 25)) / 10 + random.gumbel(size=(8000, 25)), 1)

    def cost(w, x, label):
        return np.logaddexp.reduce(x @ w) - (x @ w)[label]

    result = tw.minimize(cost, np.zeros((20, 25)), (X, labels), l2=1e-4)
    chances = np.exp(X @ result.params)
    errors = chances / chances.sum(axis=1, keepdims=True) - np.eye(25)[labels]
    assert result.converged and result.iterations < 100
    np.testing.assert_allclose(X.T @ errors / 8000 + 1e-4 * result.params, 0, atol=1e-5)


@pytest.mark.parametrize("rows", [100, 100_000])
@pytest.mark.parametrize("seed", range(4))
def test_a_noisy_decay_from_a_rate_that_is_far_too_high(seed, rows):
    random = np.random.default_rng(seed)
    t = random.uniform(40, 80, rows)
    y = 900 * np.exp(-0.05 * t) + 300 + random.normal(0, 8, rows)
    expected, _ = optimize.curve_fit(
        lambda t, a, b, c: a * np.exp(-b * t) + c, t, y, [900, 0.05, 300]
    )
    result = tw.minimize(
        lambda w, t, y: (w[0] * np.exp(-w[1] * t) + w[2] - y) ** 2, [1, 1, 1], (t, y)
    )
    assert result.converged
    np.testing.assert_allclose(result.params, expected, rtol=1e-3)


def mixture(seed, rows):
    """Five normal components in four dimensions, which start on five of the rows."""
    random = np.random.default_rng(seed)
    X = (
        random.normal(size=(rows, 4))
        + 3 * random.normal(size=(5, 4))[random.integers(5, size=rows)]
    )

    def scores(w):
        means, logs = w[:40].reshape(2, 5, 4)
        z = (X[:, None] - means) / np.exp(logs)
        return special.log_softmax(w[40:]) - (z**2 / 2 + logs).sum(axis=2)

    return X, scores, np.r_[X[:5].ravel(), np.zeros(25)]


@pytest.mark.parametrize("seed", [4, 6])
@pytest.mark.parametrize("method", ["auto", "lbfgs"])
def test_a_mixture_keeps_its_components_and_ends_promptly(seed, method):
    X, scores, start = mixture(seed, 5000)
    result = tw.minimize(lambda w: -special.logsumexp(scores(w), 1).sum(), start, method=method)
    shares = special.softmax(scores(result.params), axis=1)
    assert result.converged and shares.sum(axis=0).min() > 50
    # A minimum is a fixed point of expectation-maximisation.
    means = shares.T @ X / shares.sum(axis=0)[:, None]
    assert result.params[:20] == pytest.approx(means.ravel(), abs=1e-5)
    assert np.sum(result.history.cost < result.cost + 1e-9) < 30


def test_many_parameters_leave_a_start_without_slope():
    result = tw.minimize(lambda w: np.sum(w**4 - w**2), np.zeros(21))
    assert result.converged and result.cost == pytest.approx(-21 / 4)
