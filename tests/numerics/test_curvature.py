"""Both ways to hold a Hessian answer the same questions alike."""

import numpy as np
import pytest

from talweg.numerics.dense import Dense
from talweg.numerics.krylov import Krylov
from tests.methods.test_lbfgs import problem_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # as `minimize` does
KINDS = pytest.mark.parametrize("kind", [Dense, lambda *where: Krylov(*where, forcing=0.0)])


@KINDS
def test_the_newton_step_solves_the_linear_system(kind):
    root = np.random.default_rng(0).normal(size=(8, 5)) * np.logspace(-3, 3, 5)
    problem = problem_of(lambda w: np.sum((root @ w - 1) ** 2), np.ones(5))
    point = problem.evaluate(problem.start)
    trial = kind(problem, point).solve(point.gradient)
    best, (least,), *_ = np.linalg.lstsq(root, np.ones(8))
    np.testing.assert_allclose(point.x + trial.step, best, rtol=1e-4)
    assert trial.decrease == pytest.approx(point.value - least)


@KINDS
def test_a_saddle_shows_a_way_down_and_does_not_hold_far_away(kind):
    problem = problem_of(lambda w: np.sum(np.cos(w)), np.array([0.0, np.pi, 0.0]))
    curvature = kind(problem, problem.evaluate(problem.start))
    down = curvature.inertia().negative[0]
    assert down.curvature == pytest.approx(down.vector**2 @ [-1, 1, -1]) and down.curvature < 0
    assert not curvature.holds_at(problem, problem.evaluate(np.array([3.0, np.pi, 3.0])))
