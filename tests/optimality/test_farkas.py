"""`infeasible` needs slopes that cancel to their last digits."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, linprog

import talweg as tw

pytestmark = pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")


def squares(w):
    return np.sum((w - 1) ** 2)


@pytest.mark.parametrize("bend", [lambda v: v, lambda v: np.sqrt(1 + v**2)])
@pytest.mark.parametrize("kind", ["eq", "ineq"])
@pytest.mark.parametrize("angle", [1e-9, 1e-10, 1e-12])
def test_nearly_parallel_rows_meet_far_away(angle, kind, bend):
    rows = [
        {"type": kind, "fun": lambda w: 1 - w.sum()},
        {"type": kind, "fun": lambda w: w.sum() + angle * bend(w[1]) - 2},
    ]
    assert tw.minimize(squares, [0, 0], constraints=rows).status != "infeasible"


def test_a_bound_keeps_nearly_parallel_rows_apart():
    rows = LinearConstraint([[1, 1], [1, 1 + 1e-10]], [1, 2], [1, 2])
    assert tw.minimize(squares, [0, 0], upper=1e3, constraints=rows).status == "infeasible"


@pytest.mark.parametrize("seed", range(6))
def test_conflicts_agree_with_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    matrix, sides = rng.normal(size=(20, 8)), rng.normal(size=20) - seed / 3
    is_feasible = linprog(np.zeros(8), -matrix, -sides, bounds=(None, None)).success
    result = tw.minimize(squares, np.zeros(8), constraints=LinearConstraint(matrix, sides))
    assert result.status == ("converged" if is_feasible else "infeasible")
