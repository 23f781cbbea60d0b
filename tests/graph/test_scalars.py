import numpy as np
import pytest

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.graph.scalars import in_scalars
from talweg.trace import trace

TABLE, LONG = np.arange(6.0).reshape(3, 2), np.linspace(0, 1, 100)


@pytest.mark.parametrize(
    "function",
    [
        lambda w: np.exp(w @ TABLE).sum(axis=0) * w[1, 1:],
        lambda w: np.concatenate([w.T.ravel(), np.broadcast_to(w[0, 0], 2)])[::-2],
        lambda w: np.einsum("ij,ik->kji", w, w) + np.concatenate([w > 0, w < 1]).sum(),
        lambda w: np.cumsum(w[0]) + np.sin(LONG * w.max()).sum() * w[1],
    ],
)
def test_the_values_stay_the_same(function):
    w, value = graph.leaf("w", (2, 3)), np.random.default_rng(0).normal(size=(2, 3))
    numbers, traced = [graph.leaf(k) for k in range(6)], trace(function, w)
    given = dict(zip(numbers, value.flat, strict=True)) | traced.captured
    (found,) = evaluate(in_scalars(traced.outputs, {w: numbers}), given)
    np.testing.assert_allclose(found, function(value))
