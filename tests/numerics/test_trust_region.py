import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import talweg as tw
from talweg.numerics.dense import Dense
from talweg.numerics.krylov import Krylov
from talweg.numerics.problem import Problem
from talweg.numerics.trust_region import Model, dense_step

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
seeded = settings(max_examples=40, derandomize=True, deadline=None)


@seeded
@given(st.integers(0, 10**6), st.floats(-6, 6))
def test_the_step_meets_the_conditions_of_more_and_sorensen(seed, power):
    random, radius = np.random.default_rng(seed), 10**power
    slopes, values = random.normal(size=6), 10 ** random.uniform(-12, 3, 6)
    step, damping = dense_step(slopes, values, radius)
    np.testing.assert_allclose((values + damping) * step, -slopes)
    assert np.linalg.norm(step) <= 1.05 * radius
    assert damping == 0 or np.linalg.norm(step) >= radius * (1 - 1e-9)


def least_squares(seed, **bounds):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(30, 8)) * 10 ** random.uniform(-3, 3, 8), random.normal(size=30)
    cost = tw.compile(lambda w, x, y: (x @ w - y) ** 2, np.zeros(8), (x, y)).cost
    problem = Problem(cost, np.zeros(8), **bounds)
    return x, y, problem, problem.evaluate(problem.start)


@seeded
@given(st.integers(0, 10**6), st.sampled_from([Dense, lambda *at: Krylov(*at, forcing=0)]))
def test_either_curvature_gives_the_newton_step(seed, curvature):
    x, y, problem, point = least_squares(seed)
    trial = Model(problem, point, curvature(problem, point)).step()
    best, (residual,), *_ = np.linalg.lstsq(x, y)
    np.testing.assert_allclose(x @ trial.step, x @ best, atol=1e-7)
    assert trial.decrease == pytest.approx(point.value - residual / 30)


@seeded
@given(st.integers(0, 10**6))
def test_a_step_within_bounds_gains_what_it_predicts_and_no_more_than_is_there(seed):
    lower, upper = np.full(8, -0.01), np.full(8, 0.01)
    x, y, problem, point = least_squares(seed, lower=lower, upper=upper)
    model = Model(problem, point, Dense(problem, point))
    trial = model.step()
    end = model.end(trial.step)
    best = optimize.lsq_linear(x, y, (lower, upper), method="bvls")
    assert (abs(end) <= 0.01).all()
    assert trial.decrease == pytest.approx(point.value - np.mean((x @ end - y) ** 2))
    assert 0 < trial.decrease <= (point.value - best.cost / 15) * (1 + 1e-9)
