"""Expected values are from SciPy's sparse solvers, or closed forms."""

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.sparse.linalg import splu, spsolve

import talweg as tw
from benchmarks import structured
from talweg.numerics.ldl import multiplications
from talweg.numerics.sparse import Sparse

N = 3000
Y = np.sin(np.linspace(0, 9, N)) + np.random.default_rng(0).normal(0, 0.3, N)


def steps(order):
    weights = [[-1.0, 1], [1.0, -2, 1]][order - 1]
    return sparse.diags_array(weights, offsets=range(order + 1), shape=(N - order, N))


def test_a_pose_graph_takes_few_steps():
    guess, i, j, measured = structured.laps(600)

    def residuals(w):
        pose = np.vstack([guess[0], w.reshape(-1, 3)])
        return ((structured.relative(pose, i, j) - measured) / structured.SIGMA).ravel()

    result = tw.minimize(lambda w: np.sum(residuals(w) ** 2), guess[1:].ravel())
    assert result.converged and result.iterations < 40
    # Its own residuals have the variance of one, less the parameters that were fitted.
    assert result.cost == pytest.approx(3 * len(i) - guess[1:].size, rel=0.2)


def test_a_whole_step_may_raise_the_cost_on_the_way(monkeypatch):
    """With this drift, steps that must each lower the cost take eight iterations."""
    monkeypatch.setattr(structured, "SIGMA", np.array([0.05, 0.05, 0.02]))
    guess, i, j, measured = structured.laps(3001)

    def cost(w):
        errors = structured.relative(np.vstack([guess[0], w]), i, j) - measured
        return np.sum((errors / structured.SIGMA) ** 2)

    result = tw.minimize(cost, guess[1:], method="newton")
    assert result.converged and result.iterations <= 6
    assert (np.diff(result.history.cost) <= 1e-9).all()


def test_a_stiff_smoother():
    result = tw.minimize(lambda w: np.sum((w - Y) ** 2) + 1e8 * np.sum(np.diff(w, 2) ** 2), 0 * Y)
    matrix = sparse.eye_array(N) + 1e8 * steps(2).T @ steps(2)
    assert result.converged and result.iterations < 60
    assert result.params == pytest.approx(spsolve(matrix.tocsc(), Y), abs=1e-6)


def test_effects_and_an_intercept_that_are_not_unique():
    rng = np.random.default_rng(1)
    first = rng.integers(0, 1200, 9000)
    second = np.minimum(first + rng.integers(0, 9, 9000), 1199)
    truth = rng.normal(size=(2, 1200))
    y = truth[0, first] + truth[1, second] + rng.normal(size=9000)
    start = {"a": np.zeros(1200), "b": np.zeros(1200), "c": 0.0}
    result = tw.minimize(
        lambda w, i, j, y: (w["a"][i] + w["b"][j] + w["c"] - y) ** 2,
        start,
        (first, second, y),
        method="newton",
    )
    design = sparse.hstack([sparse.eye_array(1200).tocsr()[k] for k in (first, second)])
    best = spsolve((design.T @ design + 1e-10 * sparse.eye_array(2400)).tocsc(), design.T @ y)
    assert result.converged and result.iterations < 5
    assert result.cost == pytest.approx(np.mean((design @ best - y) ** 2), rel=1e-9)
    assert any("not unique" in note for note in result.notes)


def test_a_saddle_is_seen_and_left():
    def cost(w):
        return np.sum(1e6 * np.diff(w) ** 2) + np.sum((w**2 - 1) ** 2)

    at_start = tw.minimize(cost, np.zeros(N), max_iter=0)
    curvature = Sparse(at_start._problem, at_start._point)
    (way,) = curvature.inertia().negative
    assert not curvature.is_convex and cost(0.01 * way.vector) < N
    result = tw.minimize(cost, np.zeros(N), method="newton", max_iter=300)
    assert result.converged and result.cost < N / 4


def test_bounds():
    size = 400
    y = Y[:: N // size][:size]
    result = tw.minimize(
        lambda w: np.sum((w - y) ** 2) + 900 * np.sum(np.diff(w, 2) ** 2),
        np.ones(size),
        lower=0,
        method="newton",
    )
    matrix = np.vstack([np.eye(size), 30 * np.diff(np.eye(size), 2, axis=0)])
    assert result.converged
    assert result.params == pytest.approx(
        optimize.nnls(matrix, np.pad(y, (0, size - 2)))[0], abs=1e-7
    )


def test_a_refit_with_other_indices_finds_their_pattern():
    for seed in (0, 1):
        order = np.random.default_rng(seed).permutation(N)

        def cost(w, order=order):
            return np.sum((w - Y) ** 2) + 1e4 * np.sum(np.diff(w[order]) ** 2)

        matrix = (sparse.eye_array(N) + 1e4 * steps(1).T @ steps(1)).tocsc()
        result = tw.minimize(cost, 0 * Y, method="newton")
        assert result.iterations <= 2
        assert result.params[order] == pytest.approx(spsolve(matrix, Y[order]), abs=1e-9)


@pytest.mark.parametrize("kind", ["grid", "random", "arrow"])
def test_the_work_of_a_factorisation_is_foreseen(kind):
    line = sparse.diags_array([1.0, 1, 1], offsets=[-1, 0, 1], shape=(40, 40))
    pattern = {
        "grid": sparse.kronsum(line, line),
        "random": sparse.random_array((1600, 1600), density=0.003, rng=0),
        "arrow": sparse.vstack([np.ones((3, 1600)), sparse.eye_array(1597, 1600)]),
    }[kind]
    matrix = (pattern + pattern.T + 1e4 * sparse.eye_array(1600)).tocsc()
    options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    counts = np.diff(splu(matrix, "MMD_AT_PLUS_A", **options).L.indptr).astype(float)
    assert 0.3 < multiplications(matrix.tocoo()) / (counts @ counts / 2 + 10 * matrix.nnz) < 4


def test_factors_that_fill_in_are_left_to_other_methods(monkeypatch):
    monkeypatch.setattr(Sparse, "__init__", lambda *_: pytest.fail("it took a sparse step"))
    random = np.random.default_rng(1)
    V = random.random((100, 5)) @ random.random((5, 80)) + 0.05 * random.random((100, 80))

    def cost(w):
        return np.sum((w[:500].reshape(100, 5) @ w[500:].reshape(5, 80) - V) ** 2)

    result = tw.minimize(cost, random.random(900), lower=0)
    assert result.cost == pytest.approx(np.sum(np.linalg.svdvals(V)[5:] ** 2))  # Eckart and Young
