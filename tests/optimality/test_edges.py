"""Minima on the edge of a cost's own domain. The expected values are closed forms or SciPy's."""

import numpy as np
import pytest
from scipy import optimize, stats

import talweg as tw

pytestmark = pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")

X = stats.pareto.rvs(2.5, 0, 5, size=300, random_state=0)
EDGE = "The minimum lies on the edge of the cost's domain."


@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize("unit", [1e-6, 1])
def test_a_pareto_scale_is_the_smallest_value(by_rows, unit):
    def cost(w, x=X * unit):
        return -np.sum(stats.pareto.logpdf(x, w[0], 0, w[1]))

    result = tw.minimize(cost, [1.0, unit], X * unit if by_rows else None)
    assert result.converged and EDGE in result.notes
    assert result.params == pytest.approx(
        [1 / np.log(X / X.min()).mean(), X.min() * unit], rel=1e-7
    )
    assert np.isnan(result.standard_errors("likelihood")).all()


def test_both_ends_of_a_uniform_distribution():
    result = tw.minimize(lambda w: -stats.uniform.logpdf(X, w[0], w[1]).sum(), [1.0, 400])
    assert result.converged
    assert result.params == pytest.approx([X.min(), np.ptp(X)], rel=1e-9)


@pytest.mark.parametrize("outside", [np.inf, np.nan, 1e10])
def test_a_wall_that_the_user_wrote(outside):
    def cost(w):
        return outside if w @ w > 1 else (w[0] - 3) ** 2 + (w[1] - 4) ** 2

    result = tw.minimize(cost, [0.5, -0.5])
    assert result.converged and EDGE in result.notes
    assert result.params == pytest.approx([0.6, 0.8], abs=1e-6)


def test_a_frontier_under_all_rows_is_a_linear_program():
    rng = np.random.default_rng(1)
    design = np.column_stack([np.ones(2000), rng.normal(size=(2000, 2))])
    y = design @ [1, 2, -1] + rng.exponential(size=2000)
    result = tw.minimize(
        lambda w, x, y: -stats.expon.logpdf(y, x @ w[:3], w[3]),
        [-20.0, 0, 0, 9],
        (design, y),
        gradient="exact",
    )
    best = optimize.linprog(-design.mean(axis=0), design, y, bounds=(None, None)).x
    assert result.converged
    assert result.params == pytest.approx([*best, np.mean(y - design @ best)], rel=1e-6)


def test_a_density_that_is_infinite_at_its_threshold():
    x = 3 + stats.weibull_min.rvs(0.6, size=100, random_state=2)

    def cost(w):
        z = (x - w[0]) / w[2]
        return -np.sum(np.log(w[1] / w[2]) + (w[1] - 1) * np.log(z) - z ** w[1])

    result = tw.minimize(cost, [2.0, 1, 1])
    assert result.status == "unbounded" and "w[0]" in result.message


def test_an_extreme_value_fit_with_too_sharp_an_end():
    x = stats.genextreme.rvs(1.3, size=60, random_state=1)
    result = tw.minimize(lambda w: -stats.genextreme.logpdf(x, *w).sum(), [0.1, 0, 3])
    assert result.status == "unbounded"


def test_a_step_down_is_no_wall():
    def cost(w):
        return (w[0] - 3) ** 2 + (w[1] - 1) ** 2 - 5 * (w[0] + w[1] > 1)

    result = tw.minimize(cost, [0.0, 0])
    assert result.params == pytest.approx([3, 1]) and EDGE not in result.notes
