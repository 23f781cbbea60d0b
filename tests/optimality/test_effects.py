"""Among many effects, one or a few have no finite best value, as for a group without an event."""

import numpy as np
import pytest
from scipy import signal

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
    expected = np.exp(result.params[group] + result.params[-1] * x)
    np.testing.assert_allclose(np.bincount(group, expected), np.bincount(group, y), atol=0.05)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_an_automatic_rate_does_not_throw_it_about(unit):
    start = -100.0 * (np.arange(41) == 1)
    result = tw.minimize(lambda *row: unit * poisson(*row), start, table(40, 0), method="adam")
    assert -1e4 < result.params[1] < -20, result


@pytest.mark.parametrize("method", ["auto", "lbfgs", "adam"])
@pytest.mark.parametrize("cost", [poisson, logistic])
@pytest.mark.parametrize("is_costly", [False, True])
def test_the_others_do_not_hide_that_it_has_saturated(method, cost, is_costly, monkeypatch):
    data = table(40, 0)
    starts = saturated_starts(cost, data, 8)
    monkeypatch.setattr(work, "is_costly", lambda problem: is_costly)
    for start in starts:
        assert not tw.minimize(cost, start, data, method=method, max_iter=300).converged


def test_it_is_seen_among_more_than_a_matrix_would_hold():
    data = table(1500, 1)
    for start in saturated_starts(logistic, data, 4):
        start[1] = -24
        assert not tw.minimize(logistic, start, data).converged


def test_it_is_seen_in_vectorised_fits():
    data = table(8, 0)
    starts = saturated_starts(poisson, data, 300)
    assert not tw.minimize_each(poisson, tw.each(starts), data, max_iter=30).converged.any()


@pytest.mark.parametrize("seed", range(3))
def test_it_is_seen_under_a_constraint(seed):
    data, limit = table(150, seed), {"type": "ineq", "fun": lambda w: 0.5 - w[0] - w[2]}
    start = saturated_starts(logistic, data, 2)[1]
    assert not tw.minimize(logistic, start, data, constraints=limit).converged


def bradley_terry(w, winner, loser):
    return np.logaddexp(0, w[loser] - w[winner])


def games(players, unbeaten):
    """The first few players lose only to each other, in a ring."""
    winner, loser = np.random.default_rng(0).integers(players, size=(2, 30 * players))
    kept, ring = (winner != loser) & (loser >= unbeaten), np.arange(unbeaten)
    return np.append(winner[kept], ring), np.append(loser[kept], np.roll(ring, 1))


@pytest.mark.parametrize(("players", "unbeaten"), [(30, 1), (100, 1), (100, 2)])
def test_unbeaten_players_run_off_though_the_strengths_sum_to_zero(players, unbeaten):
    centred = {"type": "eq", "fun": lambda w: w.sum()}
    data = games(players, unbeaten)
    result = tw.minimize(bradley_terry, np.zeros(players), data, constraints=centred)
    assert result.status == "unbounded", result


@pytest.mark.parametrize(("unbeaten", "status"), [(0, "converged"), (3, "unbounded")])
def test_players_run_off_together_among_more_than_a_matrix_would_hold(unbeaten, status):
    assert tw.minimize(bradley_terry, np.zeros(600), games(600, unbeaten)).status == status


@pytest.mark.parametrize("seed", range(5))
def test_an_intercept_and_a_dummy_run_off_together_under_a_constraint(seed):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(5000, 10)), 1.0 * (random.random(5000) < 0.5)
    x[:, :2], x[:6, 1], y[:6] = 1, 0, 0

    def cost(w, x, y):
        return np.logaddexp(0, x @ w) - y * (x @ w)

    tied = {"type": "eq", "fun": lambda w: w[2] - w[3]}
    result = tw.minimize(cost, np.zeros(10), (x, y), constraints=tied)
    assert result.status == "unbounded" and np.abs(result.params).max() < 1000, result


@pytest.mark.parametrize("last", [0.3, -0.3])
@pytest.mark.parametrize(
    ("size", "constraints"), [(600, ()), (10, {"type": "ineq", "fun": lambda w: 100 - w[1]})]
)
def test_a_positive_coefficient_leaves_its_plateau_if_the_data_ask(size, constraints, last):
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, size))
    y = x @ np.append(np.ones(size - 1), last) + random.normal(size=2000)

    def cost(w, x, u, y):
        return (x @ w[:-1] + np.exp(w[-1]) * u - y) ** 2

    start = np.append(np.linalg.lstsq(x[:, :-1], y)[0], -35)
    result = tw.minimize(cost, start, (x[:, :-1], x[:, -1], y), constraints=constraints)
    assert result.converged == (last > 0), result
    best = max(np.linalg.lstsq(x, y)[0][-1], 0)
    assert np.exp(result.params[-1]) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(("events", "status"), [(1, "converged"), (0, "unbounded")])
@pytest.mark.parametrize(("size", "correlation"), [(520, 0), (800, 0.8)])
def test_an_intercept_and_a_dummy_run_off_together_among_many(size, correlation, events, status):
    random = np.random.default_rng(0)
    x = signal.lfilter([1], [1, -correlation], random.normal(size=(25 * size, size)))
    y = 1.0 * (random.random(len(x)) < 0.5)
    x[:, :2], x[:6, 1], y[:6], y[0] = 1, 0, 0, events
    result = tw.minimize(lambda w, x, y: np.exp(x @ w) - y * (x @ w), np.zeros(size), (x, y))
    assert result.status == status, result


@pytest.mark.parametrize(("players", "band"), [(700, 6), (1200, 6), (800, 800)])
@pytest.mark.parametrize("lead", [0, 20])
def test_a_common_shift_does_not_hide_players_who_run_off(players, band, lead):
    random = np.random.default_rng(0)
    winner = random.integers(players, size=40 * players)
    loser = abs(winner + random.integers(-band, band + 1, size=len(winner))) % players
    kept = (winner != loser) & ((loser >= 3) | (winner < 3))
    data = np.append(winner[kept], [0, 1, 2]), np.append(loser[kept], [1, 2, 0])
    start = random.normal(0, 0.1, players) + lead * (np.arange(players) < 3)
    assert not tw.minimize(bradley_terry, start, data).converged


def test_an_unbeaten_player_has_a_minimum_within_wide_bounds():
    limits = {"constraints": {"type": "eq", "fun": lambda w: w.sum()}, "lower": -1e3, "upper": 1e3}
    assert tw.minimize(bradley_terry, np.zeros(30), games(30, 1), **limits).converged


@pytest.mark.parametrize("first", [-3, -5, -10])
@pytest.mark.parametrize("groups", [5, 40])
def test_mending_the_sum_of_the_effects_does_not_blow_up_the_cost(groups, first):
    group = np.repeat(np.arange(groups), 8)
    y = 1.0 + np.random.default_rng(0).poisson(3, len(group))
    centred = {"type": "eq", "fun": lambda w: w[:-1].sum()}
    start = first * np.eye(groups + 1)[0]
    result = tw.minimize(poisson, start, (group, np.ones(len(y)), y), constraints=centred)
    assert result.converged, result
    means = np.exp(result.params[:-1] + result.params[-1])
    np.testing.assert_allclose(means, y.reshape(groups, 8).mean(axis=1), rtol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_players_who_start_far_ahead_are_seen_to_go_on(seed):
    random, everyone = np.random.default_rng(seed), np.arange(800)
    winner, loser = random.permuted([np.tile(everyone, 14)] * 2, axis=1)
    winner, loser = np.where(loser < 3, [loser, winner], [winner, loser])
    winner = np.concatenate([winner, everyone[3:], np.roll(everyone[3:], 1), [0, 1, 2]])
    loser = np.concatenate([loser, np.roll(everyone[3:], 1), everyone[3:], [1, 2, 0]])
    start = random.normal(0, 0.1, 800) + 24 * (everyone < 3)
    assert not tw.minimize(bradley_terry, start, (winner, loser)).converged


@pytest.mark.parametrize("start", [0, -25, -60])
@pytest.mark.parametrize("classes", [30, 200])
def test_a_class_that_is_never_seen_runs_off_though_the_logits_sum_to_zero(classes, start):
    counts = np.random.default_rng(0).integers(1, 500, classes) * (np.arange(classes) != 2)
    start = start * ((counts == 0) - 1 / classes)
    result = tw.minimize(
        lambda w: counts.sum() * np.log(np.exp(w).sum()) - counts @ w,
        start,
        constraints={"type": "eq", "fun": lambda w: w.sum()},
    )
    assert result.status == "unbounded", result
