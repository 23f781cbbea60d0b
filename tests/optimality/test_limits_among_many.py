"""A curve that fits only in a limit, in a model of too many parameters for Newton's method."""

import numpy as np
import pytest
from scipy.special import expit

import talweg as tw

pytestmark = pytest.mark.filterwarnings("ignore")

# Each curve bends less than these data do, and more than its limit: a line, or an exponential.
CURVES = {
    "michaelis-menten": (lambda a, b, t: a * t / (b + t), lambda t: 0.3 * t + 0.01 * t**2),
    "tanh": (lambda a, b, t: a * np.tanh(0.3 * b * t), lambda t: 0.3 * t + 0.002 * t**3),
    "logistic": (lambda a, b, t: a * expit(0.3 * t - b), lambda t: 0.2 * np.exp(0.35 * t)),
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
