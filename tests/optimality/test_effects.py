"""One effect among many has no finite best value, since its group has no event."""

import numpy as np
import pytest

import talweg as tw
from talweg.numerics import work

pytestmark = pytest.mark.filterwarnings("ignore")


def poisson(w, group, x, y):
    return np.exp(w[group] + w[-1] * x) - y * (w[group] + w[-1] * x)


def logistic(w, group, x, y):
    return np.logaddexp(0, w[group] + w[-1] * x) - y * (w[group] + w[-1] * x)


def table(groups, seed):
    """Every group but the second has both outcomes."""
    random = np.random.default_rng(seed)
    turn, group = np.divmod(np.arange(12 * groups), groups)
    y = np.where(turn < 2, turn, random.random(len(turn)) < 0.5) * (group != 1)
    return group, random.normal(size=len(turn)), y.astype(float)


def saturated_starts(cost, data, count):
    """Near the best values of the others, with the second effect from -20 to -800."""
    random = np.random.default_rng(0)
    best = tw.minimize(cost, np.zeros(data[0].max() + 2), data).params
    spreads = 10 ** random.uniform(-7, -1, (count, 1))
    starts = best + spreads * random.normal(size=(count, len(best)))
    starts[:, 1] = -np.geomspace(20, 800, count)
    return starts


@pytest.mark.parametrize("method", ["auto", "lbfgs", "adam", "rmsprop"])
@pytest.mark.parametrize("seed", range(4))
def test_it_runs_off_and_the_others_settle(method, seed):
    group, x, y = data = table(150, seed)
    result = tw.minimize(poisson, np.zeros(151), data, method=method)
    assert not result.converged and "w[1]" in result.message, result
    assert -1e20 < result.params[1] < -5
    expected = np.exp(result.params[group] + result.params[-1] * x)
    np.testing.assert_allclose(np.bincount(group, expected), np.bincount(group, y), atol=0.05)


@pytest.mark.parametrize("method", ["auto", "lbfgs", "adam"])
@pytest.mark.parametrize("cost", [poisson, logistic])
@pytest.mark.parametrize("is_costly", [False, True])
def test_the_others_do_not_hide_that_it_has_saturated(method, cost, is_costly, monkeypatch):
    data = table(40, 0)
    starts = saturated_starts(cost, data, 8)
    monkeypatch.setattr(work, "is_costly", lambda problem: is_costly)
    for start in starts:
        assert not tw.minimize(cost, start, data, method=method, max_iter=300).converged


def test_nor_do_more_than_a_matrix_would_hold():
    data = table(1500, 1)
    for start in saturated_starts(logistic, data, 4):
        start[1] = -24
        assert not tw.minimize(logistic, start, data).converged


def test_nor_do_they_in_vectorised_fits():
    data = table(8, 0)
    starts = saturated_starts(poisson, data, 300)
    assert not tw.minimize_each(poisson, tw.each(starts), data, max_iter=30).converged.any()


@pytest.mark.parametrize("seed", range(3))
def test_nor_do_they_under_a_constraint(seed):
    data, limit = table(150, seed), {"type": "ineq", "fun": lambda w: 0.5 - w[0] - w[2]}
    start = saturated_starts(logistic, data, 2)[1]
    assert not tw.minimize(logistic, start, data, constraints=limit).converged
