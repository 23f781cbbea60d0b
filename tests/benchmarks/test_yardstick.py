"""The yardstick's problems are the published ones, and its judge tells the outcomes apart."""

import numpy as np
import pytest
from scipy import optimize

from benchmarks.mgh import PROBLEMS
from benchmarks.yardstick.published import mgh_outcome
from benchmarks.yardstick.scores import Outcome


def scipy_end(problem):
    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 20_000}
    near = optimize.least_squares(problem.residuals, problem.start, method="lm", **tight).x
    return optimize.least_squares(problem.residuals, near, "3-point", **tight).x


@pytest.mark.parametrize("name", [name for name in PROBLEMS if name != "trigonometric"])
def test_scipy_reaches_a_minimum_of_the_paper(name):
    problem = PROBLEMS[name]
    with np.errstate(all="ignore"):
        cost = problem.cost(scipy_end(problem))
    assert np.isclose(cost, problem.minima, rtol=1e-5, atol=1e-20).any()


def test_broyden_banded_has_five_neighbours_below_and_one_above():
    x = np.linspace(0.1, 1, 10)
    near = [[j for j in range(10) if i - 5 <= j <= i + 1 and j != i] for i in range(10)]
    expected = x * (2 + 5 * x**2) + 1 - [np.sum(x[j] * (1 + x[j])) for j in near]
    np.testing.assert_allclose(PROBLEMS["broyden_banded"].residuals(x), expected)


def test_a_local_minimum_that_the_paper_lacks_counts():
    problem = PROBLEMS["trigonometric"]
    x = scipy_end(problem)
    assert problem.cost(x) == pytest.approx(2.79506e-5, rel=1e-5)
    assert mgh_outcome(problem, x, "converged") is Outcome.SOLVED
    assert mgh_outcome(problem, x, "stalled") is Outcome.FALSE_FAILURE
    assert mgh_outcome(problem, 1.01 * x, "converged") is Outcome.FALSE_SUCCESS
    assert mgh_outcome(problem, 1.01 * x, "budget") is Outcome.FAILED


def test_neither_a_plateau_nor_an_infimum_is_a_minimum():
    gulf, bard = PROBLEMS["gulf"], PROBLEMS["bard"]
    assert mgh_outcome(gulf, gulf.scaled_start(100), "converged") is Outcome.FALSE_SUCCESS
    far = np.array([0.8406, -1e9, -1e9])
    assert mgh_outcome(bard, far, "converged") is Outcome.FALSE_SUCCESS
    assert mgh_outcome(bard, far, "unbounded") is Outcome.SOLVED
