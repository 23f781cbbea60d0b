"""Kinks under constraints. Expected values are from SciPy's linear programs, or closed forms."""

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import NonlinearConstraint

import talweg as tw

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 4))
Y = X @ [1, -2, 0, 0.5] + RNG.normal(size=80)
BALANCED = {"type": "eq", "fun": lambda w: w.sum()}


@pytest.mark.parametrize("by_rows", [False, True])
def test_a_quantile_fit(by_rows):
    def cost(w, x=X, y=Y):
        return np.mean(np.maximum(0.8 * (y - x @ w), 0.2 * (x @ w - y)))

    result = tw.minimize(cost, np.zeros(4), (X, Y) if by_rows else None, constraints=BALANCED)
    rows = np.block([[X, np.eye(80), -np.eye(80)], [np.ones(4), np.zeros(160)]])
    prices, bounds = np.repeat([0, 0.8, 0.2], [4, 80, 80]) / 80, [(None, None)] * 4
    peer = optimize.linprog(prices, A_eq=rows, b_eq=[*Y, 0], bounds=bounds + [(0, None)] * 160)
    assert result.converged
    assert result.params == pytest.approx(peer.x[:4], abs=1e-9)
    assert result.multipliers[0] == pytest.approx(peer.eqlin.marginals[-1:], abs=1e-9)


def test_a_kink_within_a_kink():
    result = tw.minimize(lambda w: np.abs(X @ w - Y).max(), np.zeros(4), constraints=BALANCED)
    rows = np.column_stack([np.vstack([X, -X]), -np.ones(160)])
    peer = optimize.linprog(np.eye(5)[4], rows, [*Y, *-Y], [[1, 1, 1, 1, 0]], 0, (None, None))
    assert result.converged
    assert result.params == pytest.approx(peer.x[:4], abs=1e-9)


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ({"type": "ineq", "fun": lambda w: 1 - np.abs(w).sum()}, [0.75, -0.25, 0]),
        (NonlinearConstraint(lambda w: np.abs(w).max(), 0, 0.3), [0.3, -0.3, 0.1]),
        ({"type": "ineq", "fun": lambda w: np.minimum(w[1], w[2]) - 0.2}, [1, 0.2, 0.2]),
    ],
)
def test_kinks_in_constraints(constraint, expected):
    result = tw.minimize(
        lambda w: np.sum((w - [1, -0.5, 0.1]) ** 2), np.zeros(3), constraints=constraint
    )
    assert result.converged and result.multipliers[0].shape == (1,)
    assert result.params == pytest.approx(expected, abs=1e-9)
    assert np.isnan(result.standard_errors("chi_square")).all()


def test_a_kink_that_helps_is_left_in():
    outside = {"type": "ineq", "fun": lambda w: np.abs(w).sum() - 1}
    result = tw.minimize(lambda w: w @ w, [2.0, -1], constraints=outside)
    assert result.converged
    assert result.params == pytest.approx([0.5, -0.5])


def test_a_conflict_through_kinks():
    rows = [
        {"type": "ineq", "fun": lambda w: 1 - np.abs(w).sum()},
        {"type": "eq", "fun": lambda w: w.sum() - 2},
    ]
    with pytest.warns(tw.ConvergenceWarning, match=r"no point meets constraints\[0\], constr"):
        tw.minimize(lambda w: w @ w, np.zeros(3), constraints=rows)


def test_a_run_that_ends_without_multipliers_has_a_result():
    origin = NonlinearConstraint(lambda w: w @ w, -np.inf, 0)
    with pytest.warns(tw.ConvergenceWarning):
        result = tw.minimize(lambda w: abs(w[0] - 1) + abs(w[1]), [1.0, 2], constraints=origin)
    assert result.params == pytest.approx([0, 0], abs=1e-4)


def test_a_verdict_names_no_kink_among_the_parameters():
    apart = NonlinearConstraint(lambda w: w[0] - w[1], 1, 1)
    with pytest.warns(tw.ConvergenceWarning, match=r"as w\[0\] and w\[1\] grow"):
        tw.minimize(lambda w: np.maximum(w[0], w[1]), [1.0, 2], constraints=apart)


@pytest.mark.parametrize("seed", range(6))
def test_idle_sides_of_kinks_do_not_hide_a_conflict(seed):
    rows = [
        {"type": "eq", "fun": lambda w: w.sum() - 1},
        {"type": "ineq", "fun": lambda w: 0.9 - np.abs(w).sum()},
    ]
    x = np.random.default_rng(seed).normal(size=(20, 3))
    with pytest.warns(tw.ConvergenceWarning, match="no point meets"):
        tw.minimize(lambda w, x: np.sum((w - x) ** 2), np.zeros(3), x, constraints=rows)
