import functools
import random

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import talweg as tw
from talweg.objective import traced
from tests.regression import DATA, START, X, Y

RANDOM = np.random.default_rng(0)


def dropped(w, x, y):
    return (tw.dropout(x, 0.5) @ w - y) ** 2


def masked(w, x, y):
    return ((2 * x * RANDOM.binomial(1, 0.5, x.shape)) @ w - y) ** 2


def train(cost=dropped, data=DATA, **options):
    settings = {"method": "adam", "learning_rate": 0.05, "batch_size": 4, "max_iter": 6}
    return tw.minimize(cost, START, data, **settings | options)


@pytest.mark.parametrize("cost", [dropped, masked])
@pytest.mark.parametrize("batch_size", [4, None])
def test_dropout_on_a_regression_is_a_ridge_penalty(cost, batch_size):
    """Wager, Wang and Liang 2013."""
    ridge = np.linalg.solve(X.T @ X + np.diag((X**2).sum(0)), X.T @ Y)
    rate = tw.rates.Cosine(0.02, epochs=1500)
    result = train(cost, method="gd", learning_rate=rate, batch_size=batch_size, max_iter=1500)
    assert result.params == pytest.approx(ridge, abs=0.1)


def test_a_tuned_rate_follows_what_the_steps_minimise(tmp_path):
    x = np.random.default_rng(1).normal(size=(2000, len(START)))
    y, options = x.sum(1), {"learning_rate": "auto", "batch_size": 20}
    ridge = np.linalg.solve(x.T @ x + np.diag((x**2).sum(0)), x.T @ y)
    whole = train(data=(x, y), max_iter=60, **options)
    assert whole.params == pytest.approx(ridge, abs=0.03)
    for epochs in 7, 60:
        resumed = train(data=(x, y), max_iter=epochs, checkpoint=tmp_path / "run.npz", **options)
    assert np.array_equal(resumed.params, whole.params)


def draws(rows=50, epochs=40, **options):
    """Each row moves its own parameter by its draw."""
    options = {"method": "gd", "batch_size": 10, "learning_rate": 1, "max_iter": epochs} | options

    def cost(w, row):
        return -w[row] * np.random.normal() * options["batch_size"]

    history = tw.minimize(cost, np.zeros(rows), np.arange(rows), **options).history
    return np.diff(history.params, axis=0)


@pytest.mark.parametrize("batch_size", [1, 10, 50])
def test_every_row_and_step_has_a_draw_of_its_own(batch_size):
    found = draws(batch_size=batch_size)
    assert len(np.unique(found.round(10))) == found.size == 2000
    assert (found.mean(), found.var()) == pytest.approx((0, 1), abs=0.1)


def test_steps_from_python_draw_what_traced_ones_do(monkeypatch):
    expected = draws(epochs=3)
    monkeypatch.setattr(traced, "_LARGEST_BATCH", 0)
    assert draws(epochs=3) == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_compiled_steps_draw_what_interpreted_ones_do(monkeypatch, dtype):
    expected = train(dtype=dtype).params
    monkeypatch.setattr("talweg.objective.programs.stepping._compiles", lambda *_: True)
    assert train(dtype=dtype).params == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("cost", [dropped, masked])
def test_a_run_repeats_from_its_seed_and_leaves_the_generator_alone(cost, tmp_path):
    state, whole = RANDOM.bit_generator.state, train(cost, shuffle=False)
    assert RANDOM.bit_generator.state == state
    RANDOM.random()
    train(cost, shuffle=False, max_iter=2, threads=1, checkpoint=tmp_path / "run.npz")
    resumed = train(cost, shuffle=False, threads=2, checkpoint=tmp_path / "run.npz")
    assert np.array_equal(resumed.history.params, whole.history.params)
    assert np.array_equal(resumed.history.cost, whole.history.cost)
    assert not np.allclose(train(cost, shuffle=False, seed=1).params, whole.params)


def test_partitioned_rows_draw_what_local_ones_do():
    parts = da.from_array(X, chunks=(9, -1)), Y
    found, expected = train(masked, parts, shuffle=False), train(masked, shuffle=False)
    assert found.history.cost == pytest.approx(expected.history.cost)


@pytest.mark.parametrize("rate", [0.05, "auto"])
def test_reported_costs_are_without_dropout(rate):
    result = train(validation=(X[:5], Y[:5]), learning_rate=rate)
    squares = (result.history.params @ X.T - Y) ** 2
    assert result.history.cost == pytest.approx(squares.mean(1))
    assert result.history.validation_cost == pytest.approx(squares[:, :5].mean(1))
    assert tw.compile(dropped, START, DATA).value(START) == pytest.approx(squares[0].mean())


def test_a_variational_fit_needs_no_data_and_claims_no_minimum():
    def divergence(w):
        z = RANDOM.normal(w["mean"], np.exp(w["log sd"]), size=16)
        return np.mean((z - 3) ** 2) / 8 - w["log sd"]

    options = {"method": "adam", "learning_rate": tw.rates.Cosine(0.1, epochs=600), "max_iter": 600}
    result = tw.minimize(divergence, {"mean": 0, "log sd": 0}, **options)
    assert [*result.params.values()] == pytest.approx([3, np.log(2)], abs=0.15)
    assert result.status == "budget" and "one fixed set of draws" in result.message


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, 'method="auto"'),
        ({"method": "lbfgs"}, 'method="lbfgs"'),
        ({"method": "adam"}, 'learning_rate="auto" without batches'),
        ({"learning_rate": "backtrack"}, 'learning_rate="backtrack"'),
    ],
)
@pytest.mark.parametrize("cost", [dropped, masked])
def test_methods_that_need_a_fixed_cost_refuse_by_name(cost, options, name):
    with pytest.raises(ValueError, match=f"{name} needs a fixed cost.*test_stochastic.py, line"):
        tw.minimize(cost, START, DATA, **options)


def test_draws_that_are_constant_or_unused_leave_a_fixed_cost():
    def seeded(w):
        RANDOM.normal()
        return (w - np.random.default_rng(3).normal()) ** 2

    result = tw.minimize(seeded, 0.0, gradient="exact")
    assert result.converged and result.params == pytest.approx(np.random.default_rng(3).normal())


def test_dropout_is_never_left_out_in_silence():
    with pytest.raises(ValueError, match=r"must be traced.*gradient= rules"):
        train(gradient="finite differences")
    with pytest.raises(ValueError, match="must be traced"):
        train(lambda w, x, y: float(repr(float(w[0]))) + dropped(w, x, y))


def test_a_random_cost_is_compared_with_its_function():
    def stateful(w, x, y):
        return masked(w, x, y) + count.pop()

    count = [1.0, 2.0] * 500
    with pytest.raises(
        ValueError, match=r"must be traced.*test_stochastic.py.*where its trace gives"
    ):
        train(stateful)


@pytest.mark.parametrize("rate", [0, 0.2])
def test_a_checkpoint_is_not_resumed_with_another_dropout(rate, tmp_path):
    train(max_iter=2, checkpoint=tmp_path / "run.npz")
    with pytest.raises(ValueError, match="another cost"):
        train(lambda w, x, y: (tw.dropout(x, rate) @ w - y) ** 2, checkpoint=tmp_path / "run.npz")


def test_a_run_that_dropout_keeps_from_the_minimum_is_told_so():
    with pytest.warns(tw.ConvergenceWarning, match="with dropout.*give max_iter"):
        train(max_iter=None)


class Projection:
    def __init__(self):
        self.generator, self.kept = np.random.default_rng(3), None
        self.state = self.generator.bit_generator.state
        self.cached = functools.cache(lambda: self.generator.normal())

    @functools.cached_property
    def stored(self):
        return self.generator.normal()

    def lazy(self):
        if self.kept is None:
            self.kept = self.generator.normal()
        return self.kept

    def restored(self):
        self.generator.bit_generator.state = self.state
        return self.generator.normal()


@pytest.mark.filterwarnings("ignore:Finite differences")
@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.25}])
@pytest.mark.parametrize(
    "draw", [lambda p: p.stored, Projection.lazy, Projection.restored, lambda p: p.cached()]
)
def test_a_draw_that_the_function_keeps_or_repeats_is_a_constant(draw, options):
    projection = Projection()
    result = tw.minimize(lambda w: (w - draw(projection)) ** 2, 0.0, **options)
    assert result.converged
    assert result.params == pytest.approx(np.random.default_rng(3).normal(), abs=1e-4)


def test_a_restored_global_state_leaves_a_fixed_cost():
    def cost(w):
        np.random.set_state(state)
        return (w - np.random.normal()) ** 2

    state = np.random.RandomState(3).get_state()
    with pytest.warns(UserWarning, match="Finite differences"):
        assert tw.minimize(cost, 0.0).params == pytest.approx(np.random.RandomState(3).normal())


@pytest.mark.parametrize(
    "noise",
    [
        lambda: random.random(),
        lambda: stats.norm.rvs(),
        lambda: np.random.default_rng().normal(),
        lambda: RANDOM.poisson(1),
        lambda: stats.norm.rvs(random_state=RANDOM),
        lambda: np.random.default_rng(seed=None).normal(),
        lambda: pd.Series([-1.0, 1.0]).sample(1).iloc[0],
    ],
)
def test_noise_that_does_not_trace_is_refused_although_the_start_hides_it(noise):
    with pytest.raises(ValueError, match="must be traced"):
        tw.minimize(lambda w, x, y: (w * (x[0] + noise()) - y) ** 2, 0.0, DATA, max_time=1)


def test_an_image_is_rolled_by_a_draw():
    def cost(w, image):
        shifted = np.roll(image, RANDOM.integers(-1, 1, size=2), axis=(0, 1))
        return np.sum((w - shifted) ** 2) / 2

    images = np.zeros((4000, 3, 3))
    images[:, 0, 1] = 1
    mean = tw.minimize(cost, np.zeros((3, 3)), images, learning_rate=1, max_iter=1).params
    assert mean == pytest.approx(np.outer([1, 0, 1], [1, 1, 0]) / 4, abs=0.03)
