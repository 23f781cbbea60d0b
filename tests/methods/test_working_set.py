"""Expected values are scikit-learn's, or the optimality conditions as NumPy computes them."""

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.linear_model import ElasticNet, Lasso

import talweg as tw

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 1500)) * (RNG.random((150, 1500)) < 0.3) * RNG.uniform(0.3, 3, 1500)
Y = X[:, :8] @ RNG.normal(size=8) + 2 + 0.1 * RNG.normal(size=150)
START = {"w": np.zeros(1500), "b": 0.0}


def squared(p, x, y):
    return 0.5 * (x @ p["w"] + p["b"] - y) ** 2


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("positive", [False, True])
def test_the_lasso_with_an_intercept(form, positive):
    lower = {"w": 0} if positive else None
    result = tw.minimize(squared, START, (form(X), Y), l1={"w": 0.1}, lower=lower)
    peer = Lasso(0.1, tol=1e-13, positive=positive, max_iter=10**5).fit(X, Y)
    assert result.converged and result.iterations < 10
    assert result.params["w"] == pytest.approx(peer.coef_, abs=1e-5)
    assert np.array_equal(result.params["w"] != 0, peer.coef_ != 0)
    assert result.params["b"] == pytest.approx(peer.intercept_, abs=1e-5)


def test_weights_l2_and_a_flat_vector():
    weights = np.random.default_rng(1).integers(0, 3, 150)
    penalised = np.arange(1501) > 0
    result = tw.minimize(
        lambda w, x, y: 0.5 * (w[0] + w[1:] @ x - y) ** 2,
        np.zeros(1501),
        (X, Y),
        sample_weight=weights,
        l1=0.1 * penalised,
        l2=0.1 * penalised,
    )
    peer = ElasticNet(0.2, tol=1e-13).fit(X, Y, sample_weight=weights)
    assert result.converged and result.iterations < 10
    assert result.params[1:] == pytest.approx(peer.coef_, abs=1e-5)


def test_a_captured_matrix_and_a_penalty_in_the_cost():
    result = tw.minimize(
        lambda w: np.mean((X @ w - Y) ** 2) / 2 + 0.2 * np.abs(w).sum(), START["w"]
    )
    peer = Lasso(0.2, tol=1e-13, fit_intercept=False, max_iter=10**5).fit(X, Y)
    assert result.converged and result.iterations < 10
    assert result.params == pytest.approx(peer.coef_, abs=1e-4)


def test_several_classes():
    labels = np.digitize(Y, np.quantile(Y, [1 / 3, 2 / 3]))

    def cost(w, x, y):
        return special.logsumexp(x @ w) - (x @ w)[y]

    result = tw.minimize(cost, np.zeros((1500, 3)), (sparse.csr_array(X), labels), l1=0.05)
    w = result.params
    slopes = X.T @ (special.softmax(X @ w, axis=1) - np.eye(3)[labels]) / 150
    assert result.converged and result.iterations < 12 and w.any()
    assert slopes[w != 0] == pytest.approx(-0.05 * np.sign(w[w != 0]), abs=1e-5)
    assert np.abs(slopes).max() < 0.05 + 1e-5


def test_notes_name_the_parameters_of_the_whole():
    x = X.copy()
    x[:, 1400] = x[:, 3]
    result = tw.minimize(squared, START, (x, Y), l1={"w": 0.02})
    assert result.converged
    assert any("w[3] and w[1400]" in note for note in result.notes)


def test_a_resumed_run_has_the_same_bits(tmp_path):
    whole = tw.minimize(squared, START, (X, Y), l1=0.1)
    for budget in (1, None):
        part = tw.minimize(
            squared, START, (X, Y), l1=0.1, max_iter=budget, checkpoint=tmp_path / "c"
        )
    assert np.array_equal(part.params["w"], whole.params["w"])
