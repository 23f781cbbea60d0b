import numpy as np
import pytest

import talweg as tw
from talweg.objective.rewrites.smoothing import Kinks
from talweg.objective.rewrites.structure import form, split_l1

X = np.array([0.3, -1.2, 2.0])


def cost_of(function):
    return tw.compile(function, X).cost


@pytest.mark.parametrize(
    ("function", "quadratic", "piecewise_linear"),
    [
        (lambda w: np.sum((w / 3 - X) ** 2) + w[0] * w[1], True, False),
        (lambda w: (w[0] * w[1]) ** 2, False, False),
        (lambda w: np.exp(w[0]), False, False),
        (lambda w: np.abs(w - 1).max(), False, True),
        (lambda w: np.maximum(w[0], 0) ** 2, False, False),
        (lambda w: np.where(w[0] > 1, w[1] ** 2, w[2]), False, False),
    ],
)
def test_degree(function, quadratic, piecewise_linear):
    cost = cost_of(function)
    assert form(cost)[:2] == (quadratic, piecewise_linear)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda w: np.sum(np.sin(w) ** 2), True),
        (lambda w: -np.sum(-0.5 * np.sin(w) ** 2), True),
        (lambda w: np.sum((np.sin(w) ** 2)[[0, 0, 2]]), True),
        (lambda w: np.sin(w[0]) ** 2 - w[1] ** 2, False),
        (lambda w: X @ np.sin(w) ** 2, False),
        (lambda w: 1 / np.sum(w**2), False),
    ],
)
def test_least_squares_adds_its_squares(function, expected):
    assert cost_of(function).is_least_squares is expected


def test_a_valley_with_a_subtracted_square_is_crossed():
    def hat(w):
        a, b = (w[0] - 1) ** 2, (w[1] - w[0] ** 2) ** 2
        return -2 * a + 1e5 * (a + 1e4 * b - 0.02) ** 2

    result = tw.minimize(hat, [0.86, 0.72])
    assert result.converged and result.cost == pytest.approx(-0.04001)  # b = 0, a = 0.02001


def test_an_l1_term_is_taken_out():
    data, weights = np.arange(4.0), np.array([1, 2, 0, 2])
    cost = tw.compile(
        lambda w, y: (w[0] - y) ** 2 + 0.5 * np.sum([1, 3] * np.abs(w[1:])),
        X,
        data,
        sample_weight=weights,
        reduction="sum",
    ).cost
    rest, l1 = split_l1(cost)
    np.testing.assert_allclose(l1, [0, 2.5, 7.5])
    assert rest.value(X) == pytest.approx(weights @ (X[0] - data) ** 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda w: np.abs(w).sum() ** 2,
        lambda w: w[0] * abs(w[1]),
        lambda w: w @ w - abs(w[0]),
        lambda w: abs(w[0]) + np.floor(abs(w[0])),
    ],
)
def test_other_uses_of_an_absolute_value_stay(function):
    assert split_l1(cost_of(function)) is None


def test_rounding_follows_its_formula_on_and_off_the_kink():
    rounded = Kinks(cost_of(lambda w: np.maximum(w, 2.0).sum())).at(np.array([0.5]))
    root = np.hypot(X - 2, 0.5)
    assert rounded.value(X) == pytest.approx(np.sum(X + 2 + root) / 2)
    np.testing.assert_allclose(rounded.curvature(X, np.eye(3)), np.diag(0.125 / root**3))


def test_a_smooth_branch_is_no_kink():
    assert not Kinks(cost_of(lambda w: np.where(w > 1, 2 * w - 1, w**2).sum()))
