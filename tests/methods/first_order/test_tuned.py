"""`learning_rate="auto"`: every rule reaches the minimum, whatever the columns look like."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

import talweg as tw
from talweg.driver.options import Continued

RULES = ["gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"]
random = np.random.RandomState(1)
RAW = np.c_[
    np.ones(120),
    random.uniform(1990, 2020, 120),
    random.lognormal(10, 0.5, 120),
    np.arange(120) < 3,
    1.6e9 + 1e4 * random.rand(120),
]
TARGET = RAW @ [-600, 0.3, 1e-4, -2, 0] + random.randn(120)


def squared(w, x, y):
    return (x @ w - y) ** 2


def least(x, y, weights=None, **bounds):
    root = np.sqrt(np.ones(len(y)) if weights is None else weights)
    x = x * root[:, None] / abs(x).max(0)
    return 2 * lsq_linear(x, y * root, method="bvls", **bounds).cost / (root @ root)


@pytest.mark.parametrize("method", RULES)
@pytest.mark.parametrize(("batch", "gap"), [(None, 1e-8), (8, 2e-3)])
def test_raw_columns_and_large_weights(method, batch, gap):
    weights = np.random.RandomState(2).randint(200, 5000, 120)
    options = {"method": method, "batch_size": batch, "sample_weight": weights}
    result = tw.minimize(squared, np.zeros(5), (RAW, TARGET), **options)
    assert result.converged
    assert result.cost == pytest.approx(least(RAW, TARGET, weights), rel=gap)


@pytest.mark.parametrize("method", ["gd", "momentum", "adam"])
@pytest.mark.parametrize(("batch", "gap"), [(None, 1e-8), (8, 2e-3)])
def test_raw_columns_with_bounds(method, batch, gap):
    lower, x = [-np.inf, 0, 0, 0], RAW[:, :4]
    options = {"method": method, "batch_size": batch, "lower": lower}
    result = tw.minimize(squared, np.zeros(4), (x, TARGET), **options)
    assert result.converged and result.params[3] == 0
    assert result.cost == pytest.approx(least(x, TARGET, bounds=(lower, np.inf)), rel=gap)


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("options", [{"method": "sgd"}, {"method": "adam", "batch_size": 10}])
def test_rows_sorted_by_label(options, shuffle):
    x, y = np.repeat([-1.0, 1.0, -1.0, 1.0], [80, 20, 20, 80]), np.repeat([0.0, 1.0], 100)

    def cost(w, x, y):
        return np.logaddexp(0, w[0] + w[1] * x) - y * (w[0] + w[1] * x)

    result = tw.minimize(cost, [0, 0], (x, y), shuffle=shuffle, **options)
    assert result.converged
    assert result.params == pytest.approx([0, np.log(4)], abs=0.1)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.sampled_from(RULES), st.lists(st.integers(-8, 8), min_size=4, max_size=4))
def test_units_do_not_matter(method, powers):
    x, y = RAW[:, :3] * 10.0 ** np.array(powers[:3]), TARGET * 10.0 ** powers[3]
    result = tw.minimize(squared, np.zeros(3), (x, y), method=method)
    assert result.converged and result.iterations < 200
    assert result.cost / 100.0 ** powers[3] == pytest.approx(least(RAW[:, :3], TARGET), rel=1e-8)


@pytest.mark.parametrize("as_column", [True, False])
def test_a_sampled_metric_sees_a_rare_category(as_column, monkeypatch):
    monkeypatch.setattr("talweg.numerics.work._METRIC", 0)
    random = np.random.RandomState(4)
    x, rare = random.uniform(1990, 2020, 5000), np.isin(np.arange(5000), [17, 4001])
    y, weights = 0.3 * x + 50 * rare + random.randn(5000), random.randint(1, 9, 5000)

    def cost(w, x, mark, y):
        return (w[0] + w[1] * x + w[2] * (mark if as_column else mark - 1) - y) ** 2

    data = x, rare + (0.0 if as_column else 1.0), y
    result = tw.minimize(cost, np.zeros(3), data, sample_weight=weights, method="gd", max_iter=100)
    assert result.converged
    assert result.cost == pytest.approx(least(np.c_[x**0, x, rare], y, weights), rel=1e-8)


def test_redundant_parameters_do_not_drift():
    x = np.c_[np.ones(30), np.eye(3)[np.arange(30) % 3]]
    result = tw.minimize(squared, np.zeros(4), (x, np.arange(30.0)), method="adam", batch_size=5)
    assert result.converged and abs(result.params).max() < 20


@pytest.mark.parametrize("method", RULES)
def test_a_curved_valley(method):
    def rosenbrock(w):
        return 100 * (w[1] - w[0] ** 2) ** 2 + (1 - w[0]) ** 2

    result = tw.minimize(rosenbrock, [-1.2, 1], method=method)
    assert result.converged and result.params == pytest.approx([1, 1], abs=1e-8)
    assert (np.diff(result.history.cost) <= 1e-14).all()


@pytest.mark.parametrize("method", ["gd", "adam"])
def test_many_parameters_with_a_few_huge_columns(method):
    random = np.random.RandomState(3)
    x = random.randn(1200, 300) * np.r_[[1e4] * 3, [1] * 297]
    y = x @ (random.randn(300) / x.std(0)) + random.randn(1200)
    result = tw.minimize(squared, np.zeros(300), (x, y), method=method, batch_size=1)
    assert result.converged
    assert result.cost == pytest.approx(least(x, y), rel=3e-3)


@pytest.mark.parametrize("size", [1, 10, 40])
def test_a_stream_of_chunks_ends_near_the_fit_to_all_of_them(size):
    memory, w, x = Continued("sgd"), np.zeros(3), RAW[:, :3]
    for first in list(range(0, 120, size)) * 3:
        chunk = x[first : first + size], TARGET[first : first + size]
        w = tw.minimize(squared, w, chunk, method=memory, max_iter=1, tol=0).params
    assert np.mean((x @ w - TARGET) ** 2) < 1.1 * least(x, TARGET)
