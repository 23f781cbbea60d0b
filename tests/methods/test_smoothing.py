"""Costs with kinks, against linear programmes and closed forms."""

import numpy as np
import pytest
from scipy import optimize, sparse, special

import talweg as tw
from talweg.objective.rewrites.smoothing import Kinks


def table(rows):
    random = np.random.default_rng(rows)
    x = np.c_[np.ones(rows), 2000 + 10 * random.random(rows), random.integers(0, 3, rows)]
    return x, np.round(x @ [-900, 0.5, 2] + random.standard_t(3, rows), 1)


def lowest_pinball(x, y, tau):
    """By the dual programme: maximise yᵀd over τ − 1 ≤ d ≤ τ with Xᵀd = 0."""
    zeros = np.zeros(x.shape[1])
    return -optimize.linprog(
        -y, A_eq=sparse.csr_array(x.T), b_eq=zeros, bounds=(tau - 1, tau)
    ).fun / len(y)


SPELLINGS = {
    "maximum": lambda r: np.maximum(0.9 * r, -0.1 * r),
    "builtin": lambda r: max(0.9 * r, -0.1 * r),
    "absolute": lambda r: 0.5 * abs(r) + 0.4 * r,
    "where": lambda r: np.where(r >= 0, 0.9 * r, -0.1 * r),
    "if": lambda r: -0.1 * r if r < 0 else 0.9 * r,
    "indicator": lambda r: r * (0.9 - (r < 0)),
    "sign": lambda r: r * (0.4 + 0.5 * np.sign(r)),
    "clip": lambda r: np.clip(r, 0, np.inf) - 0.1 * r,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_quantile_however_it_is_written(spelling):
    x, y = table(200)
    result = tw.minimize(lambda w, x, y: SPELLINGS[spelling](y - x @ w), np.zeros(3), (x, y))
    assert result.converged
    assert result.cost == pytest.approx(lowest_pinball(x, y, 0.9), rel=1e-9)


@pytest.mark.parametrize(("method", "rows"), [("newton", 200), ("lbfgs", 200), ("auto", 8000)])
def test_absolute_error(method, rows):
    x, y = table(rows)
    result = tw.minimize(lambda w, x, y: abs(y - x @ w), np.zeros(3), (x, y), method=method)
    assert result.converged
    assert result.cost == pytest.approx(2 * lowest_pinball(x, y, 0.5), rel=1e-9)


@pytest.mark.parametrize(
    ("cost", "start", "minimiser"),
    [
        (lambda w: abs(w - 1) + 2, 3.0, 1),
        (lambda w: np.max(np.abs(w - np.array([1.0, 2, 9]))), 0.0, 5),
        (lambda w: 2 * abs(w[1] - w[0] ** 2) + (1 - w[0]) ** 2 + 1, [-1.2, 1], [1, 1]),
        (lambda w: np.sum((w - [1, 0.5]) ** 2) + 3 * np.linalg.norm(w), [1, 1], [0, 0]),
        (lambda w: np.sum((w - [1, 0.5]) ** 2) + 3 * np.hypot(*w), [1, 1], [0, 0]),
        (lambda w: np.sum((w - [1, 2]) ** 2) + 3 * abs(w[0] - w[1]), [0, 5], [1.5, 1.5]),
    ],
)
def test_minima_on_kinks(cost, start, minimiser):
    result = tw.minimize(cost, start)
    assert result.converged
    np.testing.assert_allclose(result.params, minimiser, atol=1e-6)


def test_a_kink_that_is_not_the_minimum_fails_the_check():
    result = tw.minimize(lambda w: 9 * abs(w[0] - w[1]) + abs(w[0] + w[1] - 2), [3, 3], max_iter=0)
    assert not result.converged


def test_the_shift_of_a_softmax_is_no_kink():
    assert not Kinks(tw.compile(special.logsumexp, np.zeros(3)).cost)
    assert Kinks(tw.compile(lambda w: special.logsumexp(w) + w.max(), np.zeros(3)).cost)
