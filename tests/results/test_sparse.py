"""Errors of many parameters, against the dense formulas."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import splu

import talweg as tw
from talweg.results.sparse import inverse_diagonal

SIZE = 6000
random = np.random.RandomState(0)
GROUP = np.repeat(np.arange(SIZE), 5)
X = random.randn(len(GROUP))
Y = random.randn(SIZE)[GROUP] + 2 * X + random.randn(len(GROUP)) * (1 + abs(X))
DESIGN = sparse.hstack([sparse.eye_array(SIZE, format="csr")[GROUP], X[:, None]], "csc")
SOME = [0, 1, 4000, SIZE]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.floats(0, 0.3), st.integers(0, 99))
def test_the_diagonal_of_an_inverse(size, density, seed):
    root = sparse.random_array((size, size), density=density, rng=seed)
    matrix = root @ root.T + sparse.eye_array(size)
    assert inverse_diagonal(matrix) == pytest.approx(np.linalg.inv(matrix.toarray()).diagonal())


def residual(w, group, x, y):
    return w[group] + w[-1] * x - y


@pytest.mark.parametrize("style", ["rows", "whole", "halves"])
def test_an_intercept_for_each_of_thousands_of_groups(style):
    def halves(w):
        return sum(np.sum(residual(w, GROUP[k::2], X[k::2], Y[k::2]) ** 2) for k in (0, 1))

    cost, data = {
        "rows": (lambda *arguments: residual(*arguments) ** 2, (GROUP, X, Y)),
        "whole": (lambda w: np.sum(residual(w, GROUP, X, Y) ** 2), None),
        "halves": (halves, None),
    }[style]
    result = tw.minimize(cost, np.zeros(SIZE + 1), data)
    columns = splu((DESIGN.T @ DESIGN).tocsc()).solve(
        sparse.eye_array(SIZE + 1, format="csc")[:, SOME].toarray()
    )
    residuals = DESIGN @ result.params - Y
    plain = columns[SOME] * (residuals @ residuals) / (len(Y) - SIZE - 1)
    shares = DESIGN @ columns * residuals[:, None]
    for kind, expected in (("least_squares", plain), ("sandwich", shares.T @ shares)):
        errors = result.standard_errors(kind)
        assert errors[SOME] == pytest.approx(np.sqrt(expected.diagonal()), rel=1e-3)
        gap = expected[0, 0] + expected[3, 3] - 2 * expected[0, 3]
        copy = pickle.loads(pickle.dumps(result))
        assert copy.derived(lambda w: w[0] - w[-1], kind)[1] == pytest.approx(gap**0.5, rel=1e-5)
    if style == "rows":
        sums = np.bincount(GROUP // 3, shares[:, 3])
        factor = 2000 / 1999 * (len(Y) - 1) / (len(Y) - SIZE - 1)
        errors = result.standard_errors(clusters=GROUP // 3)
        assert errors[-1] == pytest.approx(np.sqrt(factor * sums @ sums), rel=1e-3)
        assert "w[199]" in result.summary("least_squares")


def test_a_chain_without_an_anchor_has_errors_only_for_its_differences():
    steps = random.randn(SIZE - 1)

    def cost(w):
        return np.sum(((np.diff(w) - steps) / 0.5) ** 2)

    free = tw.minimize(cost, np.zeros(SIZE))
    assert np.isnan(free.standard_errors("chi_square")).all()
    assert free.derived(lambda w: w[100] - w[0], "chi_square")[1] == pytest.approx(5, rel=1e-4)
    anchored = tw.minimize(cost, np.zeros(SIZE), fixed=["w[0]"])
    expected = 0.5 * np.sqrt(np.arange(SIZE))
    assert anchored.standard_errors("chi_square") == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("size", [1, 3])
def test_the_scores_are_centred_under_a_penalty(size):
    strengths, labels = np.r_[np.zeros(SIZE), 1e5], np.arange(len(Y)) // size
    result = tw.least_squares(residual, np.zeros(SIZE + 1), (GROUP, X, Y), l2=2 * strengths)
    matrix = (DESIGN.T @ DESIGN + sparse.diags_array(strengths)).tocsc()
    column = splu(matrix).solve(np.eye(1, SIZE + 1, SIZE)[0])
    shares = DESIGN @ column * (DESIGN @ result.params - Y)
    sums = np.bincount(labels, shares - shares.mean())
    factor = 1 if size == 1 else len(sums) / (len(sums) - 1) * (len(Y) - 1) / (len(Y) - SIZE - 1)
    expected, clusters = np.sqrt(factor * sums @ sums), None if size == 1 else labels
    errors = result.standard_errors("sandwich", clusters=clusters)
    _, error = result.derived(lambda w: w[-1], "sandwich", clusters=clusters)
    assert [errors[-1], error] == pytest.approx([expected, expected], rel=1e-3)
