"""The worked examples of gradient descent, number by number."""

import re

import numpy as np
import pytest

import talweg as tw


def square(w):
    return w**2


@pytest.mark.parametrize(
    ("rate", "iterates"), [(0.1, [4, 3.2, 2.56]), (0.6, [-1, 0.2, -0.04]), (1.2, [-7, 9.8, -13.72])]
)
@pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")
def test_first_iterates(rate, iterates):
    history = tw.minimize(square, 5.0, learning_rate=rate, max_iter=3).history
    assert history.params == pytest.approx([5, *iterates], rel=1e-14)
    assert history.cost == pytest.approx(history.params**2)
    assert history.gradient_norm == pytest.approx(2 * abs(history.params))
    assert list(history.iteration) == [0, 1, 2, 3]
    assert list(history.learning_rate) == [rate] * 4


def test_a_larger_stable_rate_converges_sooner():
    slow, fast = (tw.minimize(square, 5.0, learning_rate=rate) for rate in (0.1, 0.6))
    assert slow.converged and fast.converged
    assert abs(slow.params) < 1e-9 and abs(fast.params) < 1e-9
    assert fast.iterations < slow.iterations
    assert (np.diff(slow.history.cost) < 0).all()


def test_divergence_is_caught_at_once_and_names_the_stable_rates():
    with pytest.warns(tw.ConvergenceWarning) as caught:
        result = tw.minimize(square, 5.0, learning_rate=1.2)
    assert (len(caught), caught[0].filename) == (1, __file__)
    assert result.message == (
        "diverged: the cost grew from 25 to 188 in 3 steps. The curvature at the start is 2, "
        "so a learning rate below 1 is stable; this one is 1.2."
    )


def test_the_long_table():
    history = tw.minimize(square, 100.0, learning_rate=0.05, max_iter=201, tol=0).history
    w = [90, 10.94190, 1.33028, 0.16173, 0.01966, 0.00239, 0.00029, 0.00004, 0, 0, 0]
    cost = [8100, 119.72514, 1.76964, 0.02616, 0.00039, 0.00001, 0, 0, 0, 0, 0]
    assert list(history.iteration) == list(range(202))
    assert history.params[1::20] == pytest.approx(w, abs=2e-5)
    assert history.cost[1::20] == pytest.approx(cost, abs=2e-5, rel=2e-5)


def test_a_rate_of_one_cycles():
    with pytest.warns(tw.ConvergenceWarning, match="stalled.*Lower the rate"):
        result = tw.minimize(square, 5.0, learning_rate=1)
    assert set(result.history.params) == {5, -5}


@pytest.mark.parametrize(("steepness", "found"), [(1, 0.5), (1000, 2**-10)])
@pytest.mark.parametrize("max_iter", [None, 1000])
def test_shrink_reports_the_first_constant_that_converges(steepness, found, max_iter):
    result = tw.minimize(lambda w: steepness * w**2, 5.0, learning_rate="shrink", max_iter=max_iter)
    assert result.converged and result.history.params[0] == 5
    assert set(result.history.learning_rate) == {found}
    assert f"found is {found:g}" in result.message


def test_halve_only_ever_halves():
    result = tw.minimize(lambda w: 8 * w[0] ** 2 + w[1] ** 2, [1, 1], learning_rate="halve")
    powers = np.log2(result.history.learning_rate)
    assert result.converged and (powers % 1 == 0).all()
    assert (np.diff(powers) <= 0).all() and powers[-1] < powers[0]


def test_steepest_is_exact_on_a_quadratic():
    a = np.array([[3.0, 1.0], [1.0, 8.0]])
    result = tw.minimize(lambda w: w @ a @ w / 2, [4.0, 1.0], learning_rate="steepest")
    g = result.history.params[:8] @ a
    assert result.converged
    assert result.history.learning_rate[1:9] == pytest.approx((g * g).sum(1) / (g @ a * g).sum(1))
    g /= np.linalg.norm(g, axis=1)[:, None]
    assert (g[1:] * g[:-1]).sum(1) == pytest.approx(0, abs=1e-9)


def test_steepest_finds_a_line_minimum_that_is_not_quadratic():
    result = tw.minimize(lambda w: np.exp(w) - 2 * w, -6.0, learning_rate="steepest", max_iter=1)
    assert result.params == pytest.approx(np.log(2), rel=1e-9)


def test_steepest_follows_the_proximal_path_through_zero():
    result = tw.minimize(lambda w: (w - 3) ** 2, -6.0, l1=1, learning_rate="steepest", max_iter=1)
    assert result.params == pytest.approx(2.5)


def test_backtrack_takes_the_first_rate_that_lowers_the_cost_enough():
    def cost(w):
        return w**4 + w**2

    rule = tw.rates.Backtrack(initial=2, factor=0.7, sufficient=0.3)
    w, expected = 3.0, []
    for _ in range(6):
        g, rate = 4 * w**3 + 2 * w, 2
        while cost(w - rate * g) > cost(w) - 0.3 * rate * g**2:
            rate *= 0.7
        expected.append(w := w - rate * g)
    result = tw.minimize(cost, 3.0, learning_rate=rule, max_iter=6)
    assert result.history.params[1:] == pytest.approx(expected)


@pytest.mark.parametrize("rate", ["steepest", "backtrack", "halve", "shrink", 0.1])
def test_every_rate_rule_respects_bounds_and_l1(rate):
    target = np.array([3.0, 0.1, -2.0])
    result = tw.minimize(
        lambda w: np.sum([1, 2, 3] * (w - target) ** 2),
        [1, 1, 1],
        l1=1,
        upper=2,
        learning_rate=rate,
    )
    assert result.converged and result.params[1] == 0
    assert result.params == pytest.approx([2, 0, -2 + 1 / 6], abs=1e-4)


@pytest.mark.parametrize(
    ("cost", "start", "options"),
    [
        (lambda w: w**4, 5.0, {}),
        (lambda w: w - np.log(w), 5.0, {}),
        (lambda w: np.cosh(w), 0.1, {"method": "nesterov"}),
        (lambda w: np.sum(np.arange(1, 21) * w**2), np.ones(20), {"method": "momentum"}),
        (lambda w, x: (w * x - 1) ** 2, 0.0, {"method": "sgd", "data": np.arange(30.0)}),
    ],
)
def test_the_rate_that_divergence_names_is_stable(cost, start, options):
    with pytest.warns(tw.ConvergenceWarning, match="diverged"):
        result = tw.minimize(cost, start, learning_rate=7, **options)
    assert result.iterations < 10 and np.isfinite(result.params).all()
    rate = 0.9 * float(re.search(r"rate (?:below|of) (\S+) is stable", result.message)[1])
    again = tw.minimize(cost, start, learning_rate=rate, max_iter=100, tol=0, **options)
    assert again.iterations == 100 and again.cost < again.history.cost[0]


def test_a_late_blow_up_within_a_compiled_stretch_ends_on_a_finite_iterate():
    with pytest.warns(tw.ConvergenceWarning, match="diverged"):
        result = tw.minimize(square, 5.0, learning_rate=1.001, max_iter=10**6, tol=0)
    assert result.iterations < 10_000
    assert result.params == pytest.approx(5 * (-1.002) ** result.iterations)


def test_a_rate_that_falls_in_time_is_not_called_divergent():
    result = tw.minimize(square, 5.0, learning_rate=lambda count: 1.5 if count < 8 else 0.3)
    assert result.converged and result.history.cost.max() == 25 * 4**8
