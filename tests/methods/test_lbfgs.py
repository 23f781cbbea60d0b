import numpy as np
import pytest

import talweg as tw
from talweg.methods.lbfgs import LBFGS
from talweg.numerics.line_search import wolfe
from talweg.numerics.problem import Problem


def rosenbrock(w):
    return np.sum(100 * (w[1:] - w[:-1] ** 2) ** 2 + (1 - w[:-1]) ** 2)


def problem_of(cost, start):
    objective = tw.compile(cost, start)
    return Problem(objective.cost, np.array(start, float))


def test_directions_match_the_dense_update():
    problem, method = problem_of(rosenbrock, [-1.2, 1, 0.5, 2]), LBFGS(memory=3)
    points = [problem.evaluate(problem.start)]
    state = method.begin(problem, points[0])
    state.preconditioner = np.eye(4)
    for _ in range(10):
        inverse = np.eye(4)
        for slot in np.arange(state.pairs)[-3:] % 3:
            move, change = state.moves[slot], state.changes[slot]
            turn = np.eye(4) - np.outer(move, change) / (move @ change)
            inverse = turn @ inverse @ turn.T + np.outer(move, move) / (move @ change)
        step = method.advance(problem, points[-1], state, 1)
        expected = points[-1].x - step.rate * inverse @ points[-1].gradient
        np.testing.assert_allclose(step.point.x, expected, rtol=1e-8)
        points.append(step.point)


@pytest.mark.parametrize("rate", [1e-8, 1e-3, 1, 1e6])
@pytest.mark.parametrize("cost", [rosenbrock, lambda w: np.sum(w - np.log(w))])
def test_the_search_meets_both_wolfe_rules(cost, rate):
    problem = problem_of(cost, [3.0, 2.0])
    point = problem.evaluate(problem.start)
    with np.errstate(all="ignore"):
        reached, found = wolfe(problem, point, -point.gradient, rate, 0.1)
    steepness = point.gradient @ point.gradient
    assert reached.value <= point.value - 1e-4 * found * steepness
    assert abs(reached.gradient @ point.gradient) <= 0.1 * steepness


def test_it_solves_rosenbrock():
    result = tw.minimize(rosenbrock, np.zeros(10), method="lbfgs")
    assert result.converged
    np.testing.assert_allclose(result.params, 1, atol=1e-7)


def test_memory_must_be_positive():
    with pytest.raises(ValueError, match="memory"):
        LBFGS(memory=0)


def test_a_quadratic_takes_as_many_steps_as_conjugate_gradients():
    """A chain of n springs, which passes the pull on its end along by one in each step."""

    def energy(w):
        return 0.5 * (np.sum(np.diff(w) ** 2) + w[0] ** 2) - w[-1]

    result = tw.minimize(energy, np.zeros(150), method="lbfgs")
    assert result.converged
    assert result.iterations <= 155
    np.testing.assert_allclose(result.params, np.arange(1, 151), rtol=1e-6)


def test_no_pair_loses_its_curvature_to_rounding():
    problem, random = problem_of(rosenbrock, [0.0, 0.0, 0.0]), np.random.default_rng(0)
    origin = problem.evaluate(problem.start)._replace(gradient=np.zeros(3))
    state = LBFGS().begin(problem, origin)
    for _ in range(300):  # far along a saddle's level line, where the huge terms cancel
        move = np.array([*(1e8 + random.normal(0, 1e-8, 2)), random.normal()])
        state.learn(origin, origin._replace(x=move, gradient=move * [1, -1, 1]))
        assert all(state.moves[k] @ state.changes[k] > 0 for k in range(min(state.pairs, 10)))
