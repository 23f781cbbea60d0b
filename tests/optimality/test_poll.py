"""A cost with steps in its parameters is not called converged beside a lower tread."""

import numpy as np
import pytest
from scipy import special

import talweg as tw
from talweg import graph
from talweg.objective.rewrites.structure import _has_treads
from talweg.trace import trace

X = np.random.default_rng(0).uniform(0.1, 3, 30)
Y = 1.5 * X + 0.7 + np.random.default_rng(1).normal(0, 0.2, 30)


def residuals(w):
    return w[0] * X + w[1] - Y


def squares(w):
    return np.sum(residuals(w) ** 2)


@pytest.mark.parametrize("rounding", [np.round, np.ceil, int])
def test_a_rounded_cost_is_followed_to_its_lowest_tread(rounding):
    result = tw.minimize(lambda w: rounding(100 * squares(w)) / 100, [1.0, 1.0])
    assert result.converged
    assert result.cost == rounding(100 * squares(np.polyfit(X, Y, 1))) / 100


@pytest.mark.filterwarnings("ignore:stalled", "ignore:budget")
@pytest.mark.parametrize(
    "cost",
    [
        lambda w: squares(w) + np.floor(40 * w[0]) / 10,
        lambda w: squares(w) + np.mean((np.argsort(np.argsort(residuals(w))) - np.arange(30)) ** 2),
    ],
)
def test_no_neighbour_of_a_converged_fit_is_lower(cost):
    result = tw.minimize(cost, [1.0, 1.0])
    moves = np.vstack([np.eye(2), -np.eye(2)]) * np.maximum(abs(result.params), 1)
    lowest = min(cost(result.params + share * move) for move in moves for share in (0.1, 0.01))
    assert not result.converged or lowest >= result.cost - 1e-9


@pytest.mark.filterwarnings("ignore:stalled")
@pytest.mark.parametrize("start", [[0.0, 0.0], [5.0, 5.0]])
def test_a_run_ends_at_the_foot_of_a_step_that_it_would_have_to_climb(start):
    result = tw.minimize(lambda w: np.sum((w - [1, 2]) ** 2) + np.floor(40 * w[0]) / 10, start)
    assert result.status == "stalled" and result.iterations < 500
    assert result.cost < -0.05  # the infimum is -0.1, just below w[0] = -1


def test_a_rounded_parameter_at_its_best_value_is_a_minimum():
    result = tw.minimize(lambda w: (np.round(w[0], 1) - 0.42) ** 2 + (w[1] - 2) ** 2, [0.4, 1.0])
    assert result.converged
    assert result.cost == pytest.approx(0.02**2)


@pytest.mark.parametrize(
    "smooth", [special.logsumexp, np.median, special.gamma, lambda w: np.interp(w, [0, 1], [2, 3])]
)
def test_the_roundings_inside_a_rule_are_no_treads(smooth):
    w = graph.leaf("w", (3,))
    assert not _has_treads(trace(smooth, w).results, (w,))
