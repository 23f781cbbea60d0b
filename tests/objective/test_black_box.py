"""Finite differences and the user's gradient, against closed forms."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import talweg as tw
from talweg.objective import Parameters, build

DIFFERENCES = "finite differences"
POWERS = st.integers(-9, 9).map(lambda k: 10.0**k)


@given(POWERS, POWERS, st.sampled_from([0.0, 0.4, -2.0]), st.sampled_from([0.0, 1e4]))
@settings(derandomize=True, max_examples=150, deadline=None)
def test_differences_follow_the_units(unit, size, at, offset):
    def cost(w):
        u = w[0] / unit - offset
        return size * (np.exp(u) + np.sin(u * w[1]) + w[1] ** 2)

    x = np.array([(at + offset) * unit, 0.7])
    objective = tw.compile(cost, x, gradient=DIFFERENCES)
    sine, cosine, units = math.sin(0.7 * at), math.cos(0.7 * at), np.array([unit, 1])
    gradient = [math.exp(at) + 0.7 * cosine, at * cosine + 1.4]
    mixed = cosine - 0.7 * at * sine
    hessian = [[math.exp(at) - 0.49 * sine, mixed], [mixed, 2 - at * at * sine]]
    found = objective.value_and_gradient(x)[1] * units / size
    np.testing.assert_allclose(found, gradient, atol=1e-5)
    if unit <= 1e4 or x[0]:  # steps from zero are limited, since they guess at the scale
        found = objective.hessian(x) * np.outer(units, units) / size
        np.testing.assert_allclose(found, hessian, atol=2e-3)


@pytest.mark.parametrize("gradient", [DIFFERENCES, lambda w: np.exp(w)])
@pytest.mark.parametrize("directions", [1, 5])
def test_no_call_leaves_the_bounds(gradient, directions):
    lower, upper = np.array([0, -1, 0.5, 0.2, -np.inf]), np.array([1, 0.3, 0.5, 0.200001, np.inf])
    x = np.array([0, 0.3, 0.5, 0.2, 1.0])

    def cost(w):
        assert (lower <= w).all()
        assert (w <= upper).all()
        return np.exp(w).sum()

    smooth = build(cost, Parameters(x), gradient=gradient, lower=lower, upper=upper).cost
    free = [0, 1, 3, 4]
    np.testing.assert_allclose(smooth.evaluate(x).gradient[free], np.exp(x[free]), rtol=1e-6)
    assert smooth.curvature(x, np.eye(5, directions))[0, 0] == pytest.approx(1, rel=1e-3)


def test_the_edge_of_the_domain_acts_as_a_bound():
    objective = tw.compile(lambda w: math.sqrt(w - 1) ** 4 + 3 * w, 2.0, gradient=DIFFERENCES)
    assert objective.value_and_gradient(1.0)[1] == pytest.approx(3)
    assert math.isnan(objective.value(0.0))


@pytest.mark.parametrize("gradient", [DIFFERENCES, lambda w, x, y: {"a": 2 * (x @ w["a"] - y) * x}])
def test_weighted_rows(gradient):
    random = np.random.RandomState(1)
    x, y, weights, w = random.randn(9, 2), random.randn(9), np.arange(9.0), np.array([0.3, -1])
    y[0] = np.nan
    objective = tw.compile(
        lambda w, x, y: (x @ w["a"] - y) ** 2,
        {"a": np.zeros(2)},
        (x, y),
        sample_weight=weights,
        gradient=gradient,
    )
    residuals, shares = np.nan_to_num(x @ w - y), weights / weights.sum()
    value, found = objective.value_and_gradient({"a": w})
    assert value == pytest.approx(shares @ residuals**2)
    np.testing.assert_allclose(found["a"], 2 * (shares * residuals) @ x, rtol=1e-8)
    np.testing.assert_allclose(objective.hessian({"a": w}), 2 * x.T * shares @ x, rtol=1e-5)
    scores = np.concatenate(list(objective.cost.scores(w)))
    np.testing.assert_allclose(scores, 2 * residuals[:, None] * x, rtol=1e-7)


def test_a_gradient_of_the_wrong_shape_is_named():
    objective = tw.compile(lambda w: w @ w, [1.0, 2.0], gradient=lambda w: np.zeros(3))
    with pytest.raises(ValueError, match=r"gradient has shape \(3,\)"):
        objective.value_and_gradient([1.0, 2.0])


@pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")  # noise may stall the check
def test_a_line_against_timestamps_is_found_by_differences():
    minutes = np.arange(30.0)
    data = 1.6e9 + 60 * minutes, 12 + minutes / 4
    result = tw.minimize(
        lambda w, x, y: (w[0] + w[1] * x - y) ** 2, [0.0, 0.0], data, gradient=DIFFERENCES
    )
    np.testing.assert_allclose(result.params, [12 - 1.6e9 / 240, 1 / 240], rtol=1e-5)


def test_a_plateau_has_no_curvature_from_beyond_its_edge():
    objective = tw.compile(lambda w: 1 + np.exp(-60 * w), 1.0, gradient=DIFFERENCES)
    assert objective.hessian(1.0) == pytest.approx(0, abs=1e-6)


def test_a_maximum_in_a_corner_is_not_held_there_by_rounding():
    options = {"lower": 0, "upper": 1, "gradient": "finite differences"}
    assert tw.minimize(lambda w: -np.sum(w**2), [0.0, 0.0], **options).cost == -2
