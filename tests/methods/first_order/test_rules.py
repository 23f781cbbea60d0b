"""Each update rule against a plain loop, and the schedules against their formulas."""

import numpy as np
import pytest

import talweg as tw
from talweg.driver.minimize import quietly
from talweg.driver.options import METHODS, Continued
from tests.regression import BEST, DATA, START, X, Y, squared

RULES = ["gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"]


def plain_loop(
    name, batch, epochs, rate, weights=1.0, l2=0.0, decay=0.0, after=lambda w: w, clip=np.inf
):
    w, v, s, t, iterates = START, 0, 0, 0, [START]
    weights = np.broadcast_to(weights, 23) / np.mean(weights)
    for _ in range(epochs):
        for first in range(0, 23, batch):
            x, y, a = (each[first : first + batch] for each in (X, Y, weights))
            g = 2 * (a * (x @ w - y)) @ x / len(y) + l2 * w
            g = g * min(1, clip / np.linalg.norm(g))
            step, t = g, t + 1
            if name in ("momentum", "nesterov"):
                v = 0.9 * v + g
                step = v if name == "momentum" else g + 0.9 * v
            elif name in ("adagrad", "rmsprop"):
                s = s + g**2 if name == "adagrad" else 0.9 * s + 0.1 * g**2
                step = g / (np.sqrt(s) + 1e-8)
            elif name == "adam":
                v, s = 0.9 * v + 0.1 * g, 0.999 * s + 0.001 * g**2
                step = v / (1 - 0.9**t) / (np.sqrt(s / (1 - 0.999**t)) + 1e-8) + decay * w
            w = after(w - rate(t - 1) * step)
        iterates.append(w)
    return np.array(iterates)


def iterates(**options):
    return tw.minimize(squared, START, DATA, shuffle=False, tol=0, **options).history.params


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("batch", [1, 5, 23])
def test_rules_match_a_plain_loop(name, batch):
    def rate(count):
        return 0.02 / (1 + count / 100)

    weights = np.arange(23.0)
    options = {"learning_rate": rate, "sample_weight": weights, "l2": 0.1, "max_iter": 20}
    expected = plain_loop(name, batch, 20, rate, weights, 0.1)
    assert iterates(method=name, batch_size=batch, **options) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(("batch", "gradient"), [(5, None), (23, None), (5, "finite differences")])
def test_a_long_gradient_is_clipped_as_a_whole(name, batch, gradient):
    def cost(w, x, y):
        return (x[0] * w["first"] + x[1:] @ w["rest"] - y) ** 2

    options = {"batch_size": batch, "learning_rate": 0.1, "l2": 0.1, "gradient": gradient}
    start, method = {"first": START[0], "rest": START[1:]}, METHODS[name](clip_norm=1.5)
    w = tw.minimize(cost, start, DATA, method=method, shuffle=False, max_iter=9, **options).params
    expected = plain_loop(name, batch, 9, lambda _: 0.1, l2=0.1, clip=1.5)[-1]
    assert [w["first"], *w["rest"]] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("batch", "gradient"), [(2, None), (4, None), (2, "finite differences")])
def test_fixed_parameters_take_no_share_of_the_clipped_length(batch, gradient):
    def cost(w, x):
        return x * (w["frozen"] ** 2 + w["partly"] @ w["partly"] + w["free"] ** 2)

    start = {"frozen": 900.0, "partly": [3.0, 700.0], "free": 4.0}
    w = tw.minimize(
        cost, start, np.ones(4), fixed=["frozen", "partly[1]"], gradient=gradient,
        method=tw.methods.GD(clip_norm=1), learning_rate=1, batch_size=batch, max_iter=batch // 2,
    ).params  # fmt: skip
    assert [*w["partly"], w["free"]] == pytest.approx([1.8, 700, 2.4], abs=1e-4)


def test_clipping_keeps_the_minimum_under_l1():
    method = tw.methods.GD(clip_norm=0.5)
    result = tw.minimize(lambda w: (w - 3) ** 2, 9.0, l1=2, method=method, learning_rate=0.2)
    assert result.converged and result.params == pytest.approx(2, abs=1e-4)


def test_clip_norm_is_checked():
    with pytest.raises(ValueError, match="clip_norm"):
        tw.methods.Nesterov(clip_norm=0)
    with pytest.raises(ValueError, match="no clip_norm"):
        iterates(method=tw.methods.GD(clip_norm=1), learning_rate="backtrack")


def test_weight_decay_is_decoupled():
    method = tw.methods.Adam(weight_decay=0.3)
    found = iterates(method=method, batch_size=5, learning_rate=0.05, max_iter=4)
    assert found == pytest.approx(plain_loop("adam", 5, 4, lambda _: 0.05, decay=0.3))


def test_a_sum_is_estimated_by_scaling_the_batch():
    found = iterates(method="sgd", reduction="sum", learning_rate=0.001, max_iter=2)
    assert found == pytest.approx(plain_loop("gd", 1, 2, lambda _: 0.023))


@pytest.mark.parametrize("batch", [4, 23])
def test_l1_is_a_proximal_step_and_bounds_are_a_projection(batch):
    def after(w):
        return np.clip(np.sign(w) * np.maximum(abs(w) - 0.05 * 0.4, 0), -1, 0.6)

    found = iterates(batch_size=batch, learning_rate=0.05, l1=0.4, lower=-1, upper=0.6, max_iter=30)
    assert found == pytest.approx(plain_loop("gd", batch, 30, lambda _: 0.05, after=after))


@pytest.mark.parametrize("name", ["gd", "momentum", "nesterov", "adagrad", "adam"])
def test_rules_rest_at_the_minimum_under_l1(name):
    target = np.array([2.0, -1.0, 0.2])
    result = tw.minimize(
        lambda w: np.sum((w - target) ** 2) / 2, [1, 1, 1], l1=0.3, method=name, learning_rate=0.2
    )
    assert result.converged and result.params[2] == 0
    assert result.params == pytest.approx([1.7, -0.7, 0], abs=1e-4)


def test_an_epoch_that_is_cut_into_calls_is_the_same_epoch(monkeypatch):
    options = {"method": "adam", "batch_size": 2, "learning_rate": 0.05, "max_iter": 3}
    whole = tw.minimize(squared, START, DATA, **options)
    monkeypatch.setattr("talweg.methods.first_order.updater.MOST_STEPS", 11)
    assert np.array_equal(tw.minimize(squared, START, DATA, **options).params, whole.params)


def test_the_users_gradient_gives_the_same_iterates():
    options = {"method": "momentum", "batch_size": 5, "learning_rate": 0.02, "max_iter": 3}
    found = iterates(gradient=lambda w, x, y: 2 * (x @ w - y) * x, **options)
    assert found == pytest.approx(plain_loop("momentum", 5, 3, lambda _: 0.02))


def test_sgd_at_its_noise_floor_says_to_lower_the_rate():
    with pytest.warns(tw.ConvergenceWarning, match="stalled.*Lower the rate"):
        result = tw.minimize(squared, START, DATA, method="sgd", learning_rate=0.1)
    assert result.params == pytest.approx(BEST, abs=0.5)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (tw.rates.Step(0.08, 0.5, steps=3), [0.08, 0.08, 0.04, 0.02]),
        (tw.rates.Exponential(0.08, 0.25, epochs=2), [0.08, 0.04, 0.02, 0.01]),
        (tw.rates.InverseTime(0.06, epochs=1), [0.06, 0.03, 0.02, 0.015]),
        (tw.rates.Cosine(0.05, 0.01, steps=4), [0.05, 0.03, 0.01, 0.01]),
        (tw.rates.Warmup(0.05, steps=5), [0.01, 0.03, 0.05, 0.05]),
        (tw.rates.Warmup(lambda t: 0.06 / (1 + t), epochs=1), [0.03, 0.02, 0.012, 0.06 / 7]),
    ],
)
def test_schedules(schedule, expected):
    assert [schedule(count, 2) for count in (0, 2, 4, 6)] == pytest.approx(expected)
    found = iterates(batch_size=12, learning_rate=schedule, max_iter=4)
    assert found == pytest.approx(plain_loop("gd", 12, 4, lambda count: schedule(count, 2)))


def test_a_continued_rule_goes_on_where_it_stopped():
    memory, w = Continued("adam"), START
    options = {"batch_size": 5, "shuffle": False, "max_iter": 1, "tol": 0}
    for _ in range(3):
        rate = tw.rates.InverseTime(0.1, steps=4)
        w = tw.minimize(squared, w, DATA, method=memory, learning_rate=rate, **options).params
    assert w == pytest.approx(plain_loop("adam", 5, 3, rate)[-1])


@pytest.mark.parametrize("batch", [None, 2])
@pytest.mark.parametrize(("dtype", "slope"), [(np.float32, 1e30), (np.float64, 1e200)])
def test_a_gradient_whose_square_overflows_is_clipped_to_length(batch, dtype, slope):
    rows = np.tile([3 * slope, 4 * slope], (4, 1))
    options = {"method": tw.methods.GD(clip_norm=1), "learning_rate": 1.0, "max_iter": 1, "tol": 0}
    result = quietly(
        lambda w, x: w @ x, np.zeros(2), rows, batch_size=batch, dtype=dtype, **options
    )
    assert result.params == pytest.approx(np.array([-0.6, -0.8]) * (2 if batch else 1))
