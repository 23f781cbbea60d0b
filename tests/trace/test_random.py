"""Each kind of draw against its distribution, and against NumPy where it is replayed."""

import numpy as np
import pytest
from scipy import stats

import talweg as tw
from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.graph import Kind
from talweg.trace import Untraceable, trace
from talweg.trace.chance import Chance

W, KEY = graph.leaf("w"), graph.leaf("key", (), Kind.INTEGER)
RANDOM, N = np.random.default_rng(0), 20_000
ODDS = np.array([0.0, 0.1, 0.25, 0.0, 0.6, 0.05, 0.0])


def sample(function, w=2.0, keys=None):
    """The function's outputs for one key, or with a last axis for many."""
    traced = trace(function, W, chance=Chance(KEY, training=True))
    outputs, values = traced.outputs, traced.captured | {W: w, KEY: 7}
    if keys:
        many = graph.leaf("keys", (keys,), Kind.INTEGER)
        outputs, values[many] = graph.batch(outputs, {KEY: many}, keys), np.arange(keys)
    return np.array(evaluate(outputs, values))


CONTINUOUS = [
    (lambda w: RANDOM.random(N), stats.uniform()),
    (lambda w: np.random.rand(N // 4, 4), stats.uniform()),
    (lambda w: np.random.random_sample((N,)), stats.uniform()),
    (lambda w: RANDOM.uniform(-1, w, N), stats.uniform(-1, 3)),
    (lambda w: RANDOM.standard_normal(N, dtype=np.float32), stats.norm()),
    (lambda w: np.random.randn(N), stats.norm()),
    (lambda w: RANDOM.normal(np.ones(N), w), stats.norm(1, 2)),
    (lambda w: np.random.normal(scale=w, size=N), stats.norm(0, 2)),
    (lambda w: RANDOM.lognormal(1, w, N), stats.lognorm(2, scale=np.e)),
    (lambda w: RANDOM.exponential(w, N), stats.expon(scale=2)),
    (lambda w: np.random.exponential(w, N), stats.expon(scale=2)),
    (lambda w: RANDOM.standard_exponential(N), stats.expon()),
    (lambda w: RANDOM.laplace(1, w, N), stats.laplace(1, 2)),
    (lambda w: RANDOM.logistic(1, w, N), stats.logistic(1, 2)),
    (lambda w: RANDOM.gumbel(1, w, N), stats.gumbel_r(1, 2)),
]
DISCRETE = [
    (lambda w: RANDOM.integers(3), [1 / 3] * 3),
    (lambda w: RANDOM.integers(1, 4, endpoint=True), [0] + [1 / 4] * 4),
    (lambda w: np.random.randint(1, 3, size=2), [0, 0.5, 0.5]),
    (lambda w: RANDOM.integers(np.int64(w) + 1), [1 / 3] * 3),
    (lambda w: RANDOM.choice(7, p=ODDS), ODDS),
    (lambda w: np.random.choice([1, 3], (2, 2)), [0, 0.5, 0, 0.5]),
    (lambda w: RANDOM.choice(2, p=np.array([w, 3]) / 5), [0.4, 0.6]),
    (lambda w: RANDOM.choice(7, 3, replace=False, p=ODDS)[0], ODDS),
    (lambda w: RANDOM.permutation(4)[2], [1 / 4] * 4),
    (lambda w: RANDOM.binomial(1, 0.3, 2), [0.7, 0.3]),
    (lambda w: np.random.binomial(5, w / 5), stats.binom(5, 0.4).pmf(range(6))),
    (lambda w: RANDOM.binomial([6, 2], 0.5)[1], [0.25, 0.5, 0.25]),
]


@pytest.mark.parametrize(("function", "law"), CONTINUOUS)
def test_continuous_draws_follow_their_laws(function, law):
    (found,) = sample(function)
    assert found.shape == function(2.0).shape
    assert stats.kstest(found.ravel(), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(("function", "odds"), DISCRETE)
def test_discrete_draws_follow_their_laws(function, odds):
    (found,), odds = sample(function, keys=N), np.array(odds)
    assert found.shape[:-1] == np.shape(function(2.0))
    counts = np.bincount(found.ravel(), minlength=len(odds))
    assert not counts[odds == 0].any()
    assert stats.chisquare(counts[odds > 0], odds[odds > 0] * found.size).pvalue > 1e-3


@pytest.mark.parametrize("function", [each for each, _ in CONTINUOUS + DISCRETE[4:7]])
def test_a_replay_draws_what_the_function_would(function):
    traced = trace(function, W, chance=(chance := Chance()))
    (found,) = evaluate(traced.outputs, traced.captured | {W: 2.0})
    assert chance.is_replayed and found == pytest.approx(function(2.0), rel=1e-12)


def test_a_draw_without_replacement_repeats_nothing():
    (found,) = sample(lambda w: RANDOM.permutation(w * np.arange(5)), keys=50)
    assert (2 * np.arange(5) == np.sort(found, axis=0).T).all()


def test_every_turn_of_a_long_loop_draws_afresh():
    def walk(w):
        position = w * np.zeros(2)
        for _ in range(100):
            position = position + RANDOM.normal(size=2) + tw.dropout(np.ones(2), 0.5)
        return position

    assert sample(walk, keys=2000).var() == pytest.approx(200, rel=0.1)


def test_draws_in_branches_are_independent_of_all_others():
    def branching(w):
        total = 0.0
        for _ in range(8):  # more paths than can be followed one by one
            if RANDOM.random() < 0.5:
                total = total + RANDOM.normal()
        return total, RANDOM.normal()

    found = sample(branching, keys=N)
    assert np.cov(found) == pytest.approx(np.diag([4, 1]), abs=0.15)


def test_dropout_keeps_the_mean():
    (found,) = sample(lambda w: tw.dropout(w * np.ones(N), 0.2))
    assert set(found) == {0, 2.5} and found.mean() == pytest.approx(2, abs=0.03)
    assert tw.dropout(ODDS, 0.5) is ODDS


@pytest.mark.parametrize("rate", [1, -0.1, np.nan, "half"])
def test_a_bad_rate_is_refused(rate):
    with pytest.raises(ValueError, match="rate of dropout"):
        tw.dropout(ODDS, rate)


def test_another_distribution_is_refused_with_those_that_there_are():
    with pytest.raises(Untraceable, match=r"RANDOM.beta.*beta is no draw.*normal"):
        sample(lambda w: RANDOM.beta(1, 2))


@pytest.mark.parametrize("draw", [lambda: RANDOM.normal(), lambda: tw.dropout(1.0, 0.5) - 1])
def test_each_turn_of_a_long_loop_has_its_own_draws(draw):
    def walk(w):
        total = 0.0
        for _ in range(200):
            for _ in range(100):
                total += w * draw() - w * draw()
        return total

    ends = sample(walk, w=1.0, keys=100).ravel()
    assert stats.kstest(ends, stats.norm(0, 200).cdf).pvalue > 1e-3


def test_a_long_loop_with_draws_is_compared_with_its_function():
    def cost(w):
        level = total = 0.0
        for _ in range(10_000):
            level = 0.5 * level + RANDOM.normal(w)
            total += (level - 3) ** 2
        return total / 10_000

    before = RANDOM.bit_generator.state
    result = tw.minimize(cost, 0.0, method="gd", learning_rate=0.1, max_iter=20)
    assert result.params == pytest.approx(1.5, abs=0.05) and RANDOM.bit_generator.state == before


@pytest.mark.parametrize("seeded", [np.random.default_rng, np.random.RandomState])
def test_a_seeded_shuffle_of_computed_rows(seeded):
    def cost(w):
        rows = w * np.arange(12.0).reshape(6, 2)
        seeded(1).shuffle(rows)
        return rows[:, 0] @ np.arange(6)

    assert sample(cost)[0] == cost(2.0)


def test_a_seed_holds_whatever_name_its_function_was_imported_by():
    from numpy.random import default_rng, randn, seed

    def cost(w):
        seed(2)
        return (w - default_rng(1).normal() - randn()) ** 2

    expected = np.random.default_rng(1).normal() + np.random.RandomState(2).randn()
    assert tw.minimize(cost, 0.0, gradient="exact").params == pytest.approx(expected)
