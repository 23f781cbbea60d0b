"""Solutions and determinants are as accurate as NumPy's."""

import numpy as np
import pytest
import scipy.linalg

import talweg as tw
from talweg.objective.programs.hessian import channels
from talweg.objective.programs.quantities import GRADIENT, flat_cost
from tests.trace.checking import assert_traces, traced

RANDOM = np.random.default_rng(0)
GRID = np.linspace(0, 1, 10)
MATRICES = {
    "Hilbert": scipy.linalg.hilbert(10),
    "Vandermonde": np.vander(5 * GRID),
    "kernel": np.exp(-(np.subtract.outer(GRID, GRID) ** 2)),
    "scaled": RANDOM.normal(size=(10, 10)) * np.outer(1e-40**GRID, 1e30**GRID),
    "triangle": np.linalg.cholesky(scipy.linalg.hilbert(10)),
}


def backward_error(a, x, b):
    return np.max(abs(a @ x - b) / (abs(a) @ abs(x)))


@pytest.mark.parametrize("columns", [(), (3,), (40,)])
@pytest.mark.parametrize("name", MATRICES)
def test_solve_is_backward_stable(name, columns):
    a = MATRICES[name]
    b = a @ ((1 + RANDOM.random((*columns, 10))) / abs(a).max(0) ** (name == "scaled")).T
    x, _ = traced(lambda w: np.linalg.solve(w * a, b), ())(1.0)
    assert backward_error(a, x, b) < 1e-13


@pytest.mark.parametrize("rows", [30, 50_000])
def test_so_is_a_solve_in_every_row(rows):
    a = MATRICES["Hilbert"]
    b = (1 + RANDOM.random((rows, 10))) @ a

    def cost(w, b):
        return 1 + 1e14 * np.sum((w * a @ np.linalg.solve(w * a, b) - b) ** 2)

    assert tw.compile(cost, 1.0, b, gradient="exact").value_and_gradient(1.0)[0] < 1 + 1e-12


def test_a_shared_solve_is_differentiated_by_one_matrix():
    b = RANDOM.normal(size=(500, 3))
    cost = tw.compile(lambda w, b: np.sum(np.linalg.solve(np.diag(w), b) ** 2), np.ones(3), b).cost
    found = channels(cost.formula, flat_cost(cost.formula, False))
    assert [each.shared.shape for each in found] == [(3, 3)]
    w = np.array([1.0, 2.0, 3.0])
    np.testing.assert_allclose(cost.hessian(w), np.diag(6 * np.mean(b**2, 0) / w**4), atol=1e-12)


def test_a_matrix_that_rows_share_leaves_the_pass_compiled():
    b = RANDOM.normal(size=(50_000, 3))
    objective = tw.compile(lambda w, b: b @ np.linalg.solve(np.diag(w), b), np.ones(3), b)
    assert objective.cost._plan(GRADIENT)[0].native
    np.testing.assert_allclose(objective.value_and_gradient([1, 1, 1])[1], -np.mean(b**2, 0))


@pytest.mark.parametrize("columns", [1, 3])
def test_a_singular_system_is_nan(columns):
    run = traced(lambda w: np.linalg.solve([[w, 1], [0, 0]], np.ones((2, columns))), ())
    assert np.isnan(run(1.0)[0]).all()


def test_batches_of_systems():
    a, b = RANDOM.normal(size=(4, 3, 3)), RANDOM.normal(size=(4, 3, 2))
    assert_traces(lambda w: np.linalg.solve(a + w, b * w) + np.linalg.solve(a[0] + w, b), 0.3)
    assert_traces(lambda w: np.linalg.solve(a + w, b[0, :, 0] * w), 0.3)


@pytest.mark.parametrize("degree", [4, 8, 11])
def test_lstsq_does_not_square_the_condition_number(degree):
    x = np.linspace(0, 10, 200)
    a, y = np.vander(x, degree), np.sin(x)
    found, _ = traced(lambda w: np.linalg.lstsq(w * a, y)[0], ())(1.0)
    np.testing.assert_allclose(a @ found, a @ np.linalg.lstsq(a, y)[0], atol=1e-5)


@pytest.mark.parametrize(("height", "rank", "width"), [(7, 3, 3), (7, 2, 4), (3, 3, 6), (3, 2, 5)])
def test_lstsq_gives_the_shortest_solution_at_any_rank(height, rank, width):
    left, right = RANDOM.normal(size=(2, height, rank)), RANDOM.normal(size=(2, rank, width))
    y = RANDOM.normal(size=height)

    def solution(w):
        a = (left[0] + w * left[1]) @ (right[0] + w * right[1])
        x, _, found, _ = np.linalg.lstsq(a, y * w, rcond=1e-13)
        return x * found

    def cost(w):
        return np.sum(np.sin(solution(w)))

    assert_traces(solution, 0.3)
    second = (cost(0.3001) - 2 * cost(0.3) + cost(0.2999)) / 1e-8
    assert tw.compile(cost, 0.3, gradient="exact").hessian(0.3) == pytest.approx(second, 1e-4)


@pytest.mark.parametrize("size", [3, 4])
def test_a_small_determinant_does_not_cancel(size):
    found, _ = traced(lambda w: np.linalg.det(1 + w * np.eye(size)), ())(2.0**-27)
    assert found == pytest.approx((size + 2.0**-27) * 2.0 ** (-27 * (size - 1)), rel=1e-6, abs=0)


def test_a_small_determinant_has_slopes_where_it_is_singular():
    assert_traces(lambda w: np.linalg.det(np.diag(w) + np.eye(3, k=1)), [0, 2, 3], [1, 2, 0.0])


@pytest.mark.parametrize("rank", [5, 4, 3])
def test_the_slopes_of_a_large_determinant_are_its_cofactors(rank):
    a = np.random.default_rng(0).integers(-4, 5, (5, 5)).astype(float)
    a[rank:] = a[0]
    minors = [np.delete(np.delete(a, i, 0), j, 1) for i, j in np.ndindex(5, 5)]
    signs = (-1) ** np.add.outer(range(5), range(5))
    objective = tw.compile(lambda w: np.linalg.det(w), a, gradient="exact")
    expected = signs * np.linalg.det(minors).reshape(5, 5)
    assert objective.value_and_gradient(a)[1] == pytest.approx(expected, abs=1e-9)


def test_the_curvature_of_a_large_determinant():
    a, b = np.random.default_rng(0).normal(size=(2, 5, 5))
    at = np.arange(-3.0, 3)
    polynomial = np.polynomial.Polynomial.fit(at, [np.linalg.det(a + t * b) for t in at], 5)
    objective = tw.compile(lambda t: np.linalg.det(a + t * b), 0.3, gradient="exact")
    assert objective.cost.hessian(np.array([0.3])) == pytest.approx(polynomial.deriv(2)(0.3))
