"""Expected values are the closed forms of a Gaussian likelihood's derivatives, or differences."""

import numpy as np
import pytest
from scipy import linalg, stats

import talweg as tw
from talweg.objective.rewrites.cholesky import without_factors

RNG = np.random.default_rng(0)
W = np.array([0.7, 1.3, 0.4])


def problem(count):
    roots = RNG.normal(size=(3, count, count))
    return roots @ roots.swapaxes(1, 2) / count, RNG.normal(size=count)


def by_whitening(A, y):
    L = np.linalg.cholesky(np.tril(A))  # the upper triangle is never read
    z = linalg.solve_triangular(L, y, lower=True)
    return z @ z / 2 + np.log(np.diag(L)).sum()


def by_cho_solve(A, y):
    factor = linalg.cho_factor(A)
    return y @ linalg.cho_solve(factor, y) / 2 + np.log(np.diag(factor[0])).sum()


def by_two_solves(A, y):
    L = np.linalg.cholesky(A)
    return y @ np.linalg.solve(L.T, np.linalg.solve(L, y)) / 2 + np.sum(np.log(L.diagonal()))


def by_density(A, y):
    return -stats.multivariate_normal.logpdf(y, cov=A)


def loses_its_factors(objective):
    cost = objective.cost.formula.cost
    return without_factors(cost) is not cost


@pytest.mark.parametrize("count", [12, 150])  # the larger takes its directions one by one
@pytest.mark.parametrize("style", [by_whitening, by_cho_solve, by_two_solves, by_density])
def test_the_derivatives_of_a_gaussian_likelihood(style, count):
    parts, y = problem(count)
    objective = tw.compile(lambda w: style(np.tensordot(w, parts, 1), y), W, gradient="exact")
    inverse = np.linalg.inv(np.tensordot(W, parts, 1))
    shares, pulls = inverse @ parts, parts @ inverse @ y
    gradient = (np.einsum("kii->k", shares) - pulls @ inverse @ y) / 2
    hessian = pulls @ inverse @ pulls.T - np.einsum("kij,lji->kl", shares, shares) / 2
    assert loses_its_factors(objective)
    assert objective.value_and_gradient(W)[1] == pytest.approx(gradient, rel=1e-9)
    assert objective.hessian(W) == pytest.approx(hessian, rel=1e-9)
    assert np.isnan(objective.value_and_gradient(-W)[0])


@pytest.mark.parametrize(
    "other",
    [
        lambda L, y: np.sum(np.linalg.solve(L.T, y) ** 2),
        lambda L, y: np.sum(np.linalg.solve(L, y)[1:] ** 2),
        lambda L, y: np.sum(linalg.solve_triangular(L, y) ** 2),
        lambda L, y: y @ np.linalg.solve(L, np.linalg.solve(L, y)),
        lambda L, y: y @ np.linalg.solve(L.T, np.linalg.solve(L, y)[::-1]),
        lambda L, y: np.log(np.diag(L)[1:]).sum(),
        lambda L, y: np.log(np.diag(L)).sum() + L[3, 1],
    ],
)
def test_other_uses_of_a_factor_keep_it(other):
    parts, y = problem(12)

    def cost(w):
        return other(np.linalg.cholesky(np.tensordot(w, parts, 1)), y)

    objective = tw.compile(cost, W, gradient="exact")
    differences = [(cost(W + step) - cost(W - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    assert not loses_its_factors(objective)
    assert objective.value_and_gradient(W)[1] == pytest.approx(differences, rel=1e-6)


def test_a_guard_against_nan_keeps_its_own_slope():
    matrices, y = problem(12)

    def cost(w):
        value = by_density(w[0] * matrices[0] + w[1] * np.eye(12), y)
        return np.where(np.isnan(value), np.sum((w - 1) ** 2), value)

    objective = tw.compile(cost, [1.0, 1], gradient="exact")
    assert objective.value_and_gradient(np.array([1, -0.5]))[1] == pytest.approx([0, -3])
