"""Starts and units that say little of the solution, and slopes that cannot be trusted."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import NonlinearConstraint

import talweg as tw

pytestmark = pytest.mark.filterwarnings("ignore")

TARGET = np.array([1.0, 2])
NEAREST, MULTIPLIER = TARGET / 5**0.5, 5**0.5 - 1  # in the unit disc


def distance(w):
    return np.sum((w - TARGET) ** 2)


def disc(w):
    return 1 - w @ w


def at_least(function, **more):
    return {"type": "ineq", "fun": function, **more}


def untraceable(function):
    return lambda w: function(np.frombuffer(np.asarray(w, float).tobytes()))


def assert_nearest(cost, row, unit, start):
    units = np.array([unit, 1])
    inside = at_least(lambda w: row * disc(w / units))
    result = tw.minimize(lambda w: cost * distance(w / units), [start] * 2, constraints=inside)
    assert result.converged
    assert np.allclose(result.params / units, NEAREST, rtol=1e-6, atol=0)
    assert result.multipliers[0] * row / cost == pytest.approx(MULTIPLIER, rel=1e-5)


@pytest.mark.parametrize(
    "case",
    [(1, 1, 1, 1e12), (1, 1e-12, 1, 0), (1, 1, 1e-9, 1), (1e-20, 1e20, 1e-15, 0),
     (1e-20, 1e20, 1e-15, 1)],
)  # fmt: skip
def test_a_start_that_says_nothing_of_the_units(case):
    assert_nearest(*case)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(-10, 10), st.integers(-10, 10), st.integers(-8, 8), st.sampled_from([0.0, 1.0]))
def test_any_units(cost, row, unit, start):
    assert_nearest(10.0**cost, 10.0**row, 10.0**unit, start)


def test_differences_from_the_centre_of_a_ball():
    result = tw.minimize(distance, [0, 0], constraints=at_least(untraceable(disc)))
    assert result.converged and np.allclose(result.params, NEAREST)


def test_a_far_start_hides_no_conflict():
    rows = [at_least(lambda w: w[0] - 2), at_least(lambda w: 1.99 - w[0])]
    assert tw.minimize(distance, [1e12, -1e12], constraints=rows).status == "infeasible"


def test_a_faint_slope_proves_no_conflict():
    result = tw.minimize(distance, [0, 0], constraints=at_least(lambda w: 1e-12 * w[0] - 1))
    assert result.converged and result.params[0] == pytest.approx(1e12)


def test_a_row_that_has_underflowed_proves_no_conflict():
    row = at_least(lambda w: np.exp(-w @ w) - 0.5)
    result = tw.minimize(distance, [50, 50], constraints=row)
    assert result.status == "stalled" and "no parameter has any effect" in result.message


def test_the_pole_of_a_slope_excuses_nothing():
    result = tw.minimize(distance, [5, 5], constraints=at_least(lambda w: 0.1 - np.sqrt(w[0])))
    assert result.converged and np.allclose(result.params, [0.01, 2])


def test_a_symmetric_start_leaves_its_saddle():
    row = at_least(lambda w: 1 - w.sum())
    result = tw.minimize(lambda w: -w @ w, [0, 0], lower=0, constraints=row)
    assert result.converged and sorted(result.params) == pytest.approx([0, 1])


@pytest.mark.parametrize("kind", ["eq", "ineq"])
def test_a_cost_that_falls_along_a_parabola(kind):
    row = {"type": kind, "fun": lambda w: w[1] - w[0] ** 2}
    assert tw.minimize(lambda w: -w[0], [0, 0], constraints=row).status == "unbounded"
    capped = tw.minimize(
        lambda w: -w[0], [0, 0], upper=[np.inf, 1e30], constraints=row, max_iter=70
    )
    assert capped.status != "unbounded"


@pytest.mark.parametrize("kind", ["eq", "ineq"])
@pytest.mark.parametrize("gap", [1, 1e-3])
def test_rounding_far_out_hides_no_conflict(kind, gap):
    rows = {"type": kind, "fun": lambda w: [w[1] - w[0] - gap, w[0] - w[1]]}
    status = tw.minimize(lambda w: -w[0], [0, 0], constraints=rows).status
    assert status == "infeasible" or (kind == "eq" and status == "stalled")
    rows = {"type": kind, "fun": lambda w: [w[1] - w[0] - gap, w[0] - w[1] + gap]}
    assert tw.minimize(lambda w: -w[0], [0, 0], constraints=rows).status == "unbounded"
    rows = {"type": kind, "fun": lambda w: [w[1] - w[0] ** 2 - gap, w[0] ** 2 - w[1]]}
    assert tw.minimize(lambda w: -w[0], [0, 0], constraints=rows, max_iter=70).status != "unbounded"


def test_a_true_jac_passes_where_differences_are_too_long():
    row = at_least(untraceable(lambda w: -np.log(w[0]) - 12), jac=lambda w: [-1 / w[0], 0])
    result = tw.minimize(distance, [5, 5], lower=0, constraints=row)
    assert result.converged and result.params == pytest.approx([np.exp(-12), 2])


def test_a_degenerate_minimum_at_zero():
    row = {"type": "eq", "fun": lambda w: w[0] - np.sin(w[1]) + w[2]}
    result = tw.minimize(lambda w: np.sum(w**4), [1, 2, 3], constraints=row)
    assert result.converged and np.abs(result.params).max() < 1e-5


@pytest.mark.parametrize(("factor", "status"), [(1, "converged"), (1.1, "stalled")])
def test_given_slopes_are_compared_with_differences(factor, status):
    row = at_least(untraceable(disc), jac=lambda w: -2 * w * [1, factor])
    result = tw.minimize(distance, [0, 0], constraints=row)
    assert result.status == status and (factor == 1 or "jac of constraints[0]" in result.message)
    result = tw.minimize(
        untraceable(distance),
        [0, 0],
        gradient=lambda w: 2 * (w - TARGET) * [1, factor],
        constraints=at_least(disc),
    )
    assert result.status == status and (factor == 1 or "`gradient` gives" in result.message)


@pytest.mark.parametrize(
    ("sides", "point", "multiplier"),
    [((5, 6), [2, 3], 2), ((1, 2), [0.5, 1.5], -1), ((0, 0.5), [0, 0.5], -3), ((1, 4), [1, 2], 0)],
)
def test_both_sides_of_a_row_with_kinks(sides, point, multiplier):
    row = NonlinearConstraint(lambda w: np.abs(w).sum(), *sides)
    result = tw.minimize(distance, [0, 0], constraints=row)
    assert result.converged and np.allclose(result.params, point)
    assert result.multipliers[0] == pytest.approx(multiplier, abs=1e-8)


@pytest.mark.parametrize(("links", "length", "t"), [(500, 1.2, 1.0648685), (2000, 2, 2.177319)])
def test_a_chain_that_starts_straight(links, length, t):
    """Its rows are dependent there. A catenary over a span of one has sinh(t) = length·t."""
    rows = [
        {"type": "eq", "fun": lambda w: (np.diff(w, axis=0) ** 2).sum(1) - (length / links) ** 2},
        {"type": "eq", "fun": lambda w: w[[0, -1]] - np.array([[0, 0], [1, 0]])},
    ]
    start = np.linspace([0, 0], [1, 0], links + 1)
    result = tw.minimize(lambda w: w[:, 1].mean(), start, constraints=rows, max_iter=200)
    assert result.converged
    assert result.params[:, 1].min() == pytest.approx((1 - np.cosh(t)) / (2 * t), rel=1e-4)
