"""Errors under constraints are those of the same model without any, and rounded kinks are kinks."""

import numpy as np
import pytest
from scipy import optimize, special

import talweg as tw
from tests.regression import DATA, START, X, Y, squared

SIMPLEX = {"type": "eq", "fun": lambda w: w.sum() - 1}
random = np.random.RandomState(0)
POINTS = random.randn(80, 2) * [0.5, 1] + [2, 1]


@pytest.mark.parametrize("kind", ["likelihood", "sandwich"])
def test_shares_that_add_up_to_one(kind):
    labels, shares = np.repeat([0, 1, 2], [10, 30, 60]), np.array([0.1, 0.3, 0.6])
    start = np.full(3, 1 / 3)
    result = tw.minimize(lambda w, y: -np.log(w[y]), start, labels, constraints=[SIMPLEX] * 2)
    expected = (np.diag(shares) - np.outer(shares, shares)) / 100
    assert result.covariance(kind) == pytest.approx(expected, rel=1e-6)


def test_the_profile_of_a_share_is_the_binomial_s():
    counts = np.array([2, 7, 11])
    result = tw.minimize(lambda w: -counts @ np.log(w), np.full(3, 1 / 3), constraints=SIMPLEX)

    def rise(p):
        return 4 * np.log(0.1 / p) + 36 * np.log(0.9 / (1 - p)) - 3.841459

    low, high = result.intervals("likelihood", method="profile")
    expected = optimize.brentq(rise, 1e-6, 0.1), optimize.brentq(rise, 0.1, 0.9)
    assert (low[0], high[0]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", ["sandwich", "least_squares"])
@pytest.mark.parametrize("outer", [lambda total: total, np.sqrt])
def test_a_point_on_a_circle_has_the_errors_of_its_angle(kind, outer):
    def point(angle):
        return np.array([np.cos(angle), np.sin(angle)])

    circle = {"type": "eq", "fun": lambda w: w @ w - 1}
    held = tw.minimize(lambda w: outer(np.sum((w - POINTS) ** 2)), [1.0, 0], constraints=circle)
    free = tw.minimize(lambda a, p: np.sum((point(a) - p) ** 2), 0.0, POINTS)
    assert held.standard_errors(kind) == pytest.approx(free.derived(point, kind)[1], rel=1e-5)


def test_an_inequality_that_pins_a_parameter_acts_as_a_bound():
    bounded = tw.minimize(squared, START, DATA, lower=[None, 0, None])
    held = tw.minimize(squared, START, DATA, constraints={"type": "ineq", "fun": lambda w: w[1]})
    expected = bounded.standard_errors("least_squares")
    assert held.standard_errors("least_squares") == pytest.approx(expected, nan_ok=True)


def test_resamples_keep_to_the_constraints():
    tie = {"type": "eq", "fun": lambda w: w[0] + w[1]}
    low, high = tw.minimize(squared, START, DATA, constraints=tie).intervals(
        method="bootstrap", resamples=20
    )
    assert low[0] == pytest.approx(-high[1]) and low[0] < high[0]


def test_a_fixed_parameter_is_known():
    result = tw.minimize(squared, START, DATA, fixed=["w[1]"])
    rest = tw.minimize(squared, np.zeros(2), (X[:, ::2], Y - 0.5 * X[:, 1]))
    for method in ("wald", "profile"):
        expected = np.insert(rest.intervals("least_squares", method=method), 1, 0.5, axis=1)
        assert result.intervals("least_squares", method=method) == pytest.approx(expected)


DESIGN, NOISE = np.c_[np.ones(2000), random.randn(2000)], random.randn(2000)


@pytest.mark.parametrize(
    "loss",
    [
        lambda r: np.sqrt(r**2 + 1e-8),
        lambda r: special.huber(1e-4, r) / 1e-4,
        lambda r: np.logaddexp(1e4 * r, -1e4 * r) / 1e4,
    ],
)
def test_a_rounded_absolute_loss_has_the_errors_of_a_median(loss):
    result = tw.minimize(lambda w: np.sum(loss(DESIGN @ w - NOISE)), [0.0, 0.0])
    expected = np.sqrt(np.pi / 2 * np.linalg.inv(DESIGN.T @ DESIGN).diagonal())
    assert result.standard_errors() == pytest.approx(expected, rel=0.2)
    assert "Secants" in result.notes[-1]
    result.standard_errors("likelihood")
    assert "unreliable" in result.notes[-1]


def test_a_cost_that_raises_within_an_error_of_its_minimum():
    y = NOISE[:50] - np.mean(NOISE[:50])

    def cost(w):
        if w < -0.01:
            raise ValueError("too low")
        return np.sum(np.exp(w) - np.exp(y) * w / np.mean(np.exp(y)))

    assert tw.minimize(cost, 0.0).standard_errors("likelihood") == pytest.approx(50**-0.5)
