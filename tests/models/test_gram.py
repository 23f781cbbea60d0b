"""Least squares in one pass gives what the general solver and the peers give."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

from talweg.estimators import Regressor


def table(seed, noise=1.0):
    random = np.random.RandomState(seed)
    x = random.randn(60, 4) @ random.randn(4, 4) * [1, 100, 0.01, 1] + [0, 2000, 5, 0]
    return x, x @ [1, 0.01, 100, 0] + noise * random.randn(60), random.rand(60)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([0, 0.1]), st.sampled_from([0, 0.3]), st.booleans())
def test_it_agrees_with_the_general_solver(seed, l1, l2, weighted):
    x, y, weight = table(seed)
    quick, usual = (
        Regressor(l1=l1, l2=l2, tol=tol).fit(x, y, weight if weighted else None)
        for tol in (None, 1e-13)
    )
    assert quick.predict(x) == pytest.approx(usual.predict(x), rel=1e-7)
    assert quick.result_.cost == pytest.approx(usual.result_.cost, rel=1e-9)
    assert ((quick.coef_ == 0) == (usual.coef_ == 0)).all()


@pytest.mark.parametrize("noise", [1, 1e-6])
def test_its_result_has_errors_and_pickles(noise):
    x, y, _ = table(0, noise)
    result = Regressor().fit(x, y).result_
    assert result.evaluations == 1 and pickle.loads(pickle.dumps(result)).converged
    peer = sm.OLS(y, sm.add_constant(x)).fit()
    assert result.standard_errors()["weights"] == pytest.approx(peer.HC0_se[1:], rel=1e-4)


@pytest.mark.parametrize("column", [lambda x: x[:, 0] + x[:, 3], lambda x: np.full(60, 0.1)])
def test_dependent_columns_get_the_general_verdict(column):
    x, y, _ = table(0)
    result = Regressor().fit(np.c_[x, column(x)], y).result_
    assert result.converged and "not unique" in result.notes[0]
