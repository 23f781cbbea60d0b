"""Costs in the styles of tutorials and Q&A answers: all are right, and nearly all exact."""

import contextlib

import numpy as np
import pytest

import talweg as tw
from tests.trace.costs import CASES

FALL_BACK = {"beta_from_quantiles", "frame_weighted_fit"}


@pytest.mark.parametrize(("name", "cost", "start", "data"), CASES, ids=[case[0] for case in CASES])
def test_value_and_gradient(name, cost, start, data):
    falls_back = name in FALL_BACK
    with pytest.warns(match=r"costs\.py, line") if falls_back else contextlib.nullcontext():
        objective = tw.compile(cost, start, data)
    assert objective.differentiation == ("finite differences" if falls_back else "exact")
    parameters = objective.parameters

    def mean(x):
        rows = zip(*data, strict=True) if data else [()]
        return np.mean([cost(parameters.unflatten(x.copy()), *row) for row in rows])

    x = parameters.start * (1 + 0.05 * np.cos(np.arange(parameters.size))) + 0.003
    value, gradient, *_ = objective.cost.changed(calls=1).evaluate(x)
    slopes = np.array([mean(x + h) - mean(x - h) for h in 1e-6 * np.eye(x.size)]) / 2e-6
    assert value == pytest.approx(mean(x), rel=1e-10)
    np.testing.assert_allclose(gradient, slopes, atol=1e-6 * abs(slopes).max())
