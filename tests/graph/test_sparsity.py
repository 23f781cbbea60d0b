"""Sparse Jacobians are compared with central differences of the NumPy functions themselves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from talweg import graph
from talweg.graph.sparsity import NotSparse
from talweg.objective.programs.jacobian import SparseJacobian
from talweg.trace import trace

RNG = np.random.default_rng(0)
PLACES, BAND = RNG.integers(0, 12, 12), np.eye(12) - 2 * np.eye(12, k=1)
MATRIX = sparse.random_array((12, 12), density=0.2, rng=RNG)
PIECES = [
    np.sin,
    lambda v: v[::-1] * v,
    lambda v: v[PLACES] - v,
    lambda v: np.append(np.diff(v), v[0] ** 2),
    lambda v: v * v[3],
    lambda v: np.append(v[1:], np.sum(np.cos(v))),
    lambda v: BAND @ v,
    lambda v: MATRIX @ v + v,
    lambda v: (v.reshape(3, 4).T * v[:3]).ravel(),
    lambda v: (v.reshape(4, 3) @ v[:9].reshape(3, 3)).ravel() / 3,
    lambda v: np.repeat(v.reshape(6, 2).max(axis=1), 2),
    lambda v: np.where(v > 0.1234, v**2, -v),
    lambda v: np.bincount(PLACES, v, 12),
]


def analysed(function, size, limit=np.inf, order=1):
    x = graph.leaf(("parameter", 0), (size,))
    traced = trace(function, x)
    output = traced.outputs[0] if order == 1 else graph.gradient(traced.outputs[0], [x])[0]
    return SparseJacobian(output, (x,), traced.captured, limit)


def differences(function, x, step):
    return np.array([function(x + h) - function(x - h) for h in step * np.eye(len(x))]).T / 2 / step


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=3))
def test_first_and_second_derivatives(pieces):
    def function(v):
        for piece in pieces:
            v = piece(v)
        return v

    def cost(v):
        return np.sum(np.sin(function(v)))

    x = np.random.default_rng(1).uniform(-1, 1, 12)
    assert analysed(function, 12)(x).toarray() == pytest.approx(
        differences(function, x, 1e-6), abs=1e-6
    )
    expected = differences(lambda x: differences(cost, x, 1e-5), x, 1e-5)
    assert analysed(cost, 12, order=2)(x).toarray() == pytest.approx(expected, abs=1e-3, rel=1e-4)


def test_a_dense_row_and_column_cost_only_their_length():
    hessian = analysed(lambda v: np.sum((np.diff(v[1:]) - v[0]) ** 4), 10_001, order=2)
    assert hessian(np.ones(10_001)).nnz == 3 * 10_000 - 2 + 2 * 10_000 + 1
    assert hessian.work < 100 * 10_000


@pytest.mark.parametrize("function", [np.cumsum, np.sort, lambda v: v * v.sum()])
def test_dense_graphs_are_refused_early(function):
    with pytest.raises(NotSparse):
        analysed(function, 100_000, limit=1e7)
