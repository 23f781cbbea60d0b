"""Fits from a Gram matrix give what the general solver and the peers give."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from talweg.estimators import Classifier, Regressor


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


@pytest.mark.parametrize("rows", [300, 20_000])
@pytest.mark.parametrize("loss", ["poisson", "gamma", "logistic"])
def test_newton_s_method_agrees_with_the_general_solver(loss, rows):
    random = np.random.RandomState(0)
    rare = np.isin(np.arange(rows), 1 + 10 * np.arange(25))  # which evenly spaced rows miss
    x, weight = np.c_[random.randn(rows, 2) * [1, 50] + [0, 2000], rare], random.rand(rows)
    y = random.poisson(np.exp(x[:, 0] / 2)) + (loss == "gamma")
    kind, y = (Classifier, y > 0) if loss == "logistic" else (Regressor, y)
    quick, usual = (kind(loss, tol=tol).fit(x, y, weight) for tol in (None, 1e-13))
    assert "Newton step" in quick.result_.message
    assert quick.coef_ == pytest.approx(usual.coef_, rel=1e-5, abs=1e-8)
    errors = (model.result_.standard_errors()["weights"] for model in (quick, usual))
    assert next(errors) == pytest.approx(next(errors), rel=1e-4)


def test_a_group_without_counts_has_no_minimum():
    x, y = (np.arange(5000) == 7)[:, None] * 1.0, np.arange(5000) % 7
    with pytest.warns(UserWarning, match="unbounded"):
        Regressor("poisson").fit(x, y)


@pytest.mark.filterwarnings("error")
@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from([200, 9000]), st.integers(-9, 6), st.sampled_from([0.01, 1, 1e9]))
def test_huber_s_equations_hold_in_any_units(rows, power, delta):
    random, unit = np.random.RandomState(rows), 10.0**power
    x, weight, offset = random.randn(rows, 3), random.rand(rows), random.rand(rows) * unit
    y = (x @ [1, 2, 3] + 50 + random.standard_t(2, rows)) * unit
    model = Regressor("huber", delta=delta * unit).fit(x, y, weight, offset=offset)
    pulls = weight * np.clip(model.predict(x, offset=offset) - y, -delta * unit, delta * unit)
    assert abs(pulls @ sm.add_constant(x)).max() < 1e-5 * abs(pulls).sum()
    assert delta < 1 or "Newton step" in model.result_.message


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson"])
def test_errors_do_not_mistake_the_rounding_of_a_far_column_for_changed_data(loss):
    day, y = np.arange(9.0)[:, None], np.array([2.0, 3, 3, 6, 5, 8, 9, 9, 13])
    near, far = (Regressor(loss).fit(x, y).result_ for x in (day, day + 45_000))
    assert far.standard_errors()["weights"] == pytest.approx(
        near.standard_errors()["weights"], rel=1e-4
    )
    changed = Regressor(loss).fit(x := day + 45_000, y).result_
    x[3] += 0.01
    with pytest.raises(ValueError, match="has changed"):
        changed.standard_errors()


def test_its_result_has_profiles():
    x, y, _ = table(0)
    low, high = Regressor().fit(x, y).result_.intervals("least_squares", method="profile")
    expected = sm.OLS(y, sm.add_constant(x)).fit().conf_int()[1:]
    assert np.c_[low["weights"], high["weights"]] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("rows", [300, 9000])
@pytest.mark.parametrize("l2", [0, 0.01])
def test_softmax_agrees_with_scikit_learn(rows, l2):
    random = np.random.RandomState(0)
    x, weight = random.randn(rows, 3) * [1, 30, 1] + [0, 200, 0], random.rand(rows)
    y = np.argmax(x[:, :1] * [0, 1, -1, 2] + random.gumbel(size=(rows, 4)), axis=1)
    model = Classifier(l2=l2).fit(x, y, weight)
    strength = 1 / (l2 * weight.sum()) if l2 else np.inf
    peer = LogisticRegression(C=strength, solver="newton-cholesky", tol=1e-12).fit(x, y, weight)
    assert "Newton step" in model.result_.message
    assert model.predict_proba(x) == pytest.approx(peer.predict_proba(x), abs=1e-5)
    usual = Classifier(l2=l2, tol=1e-13).fit(x, y, weight)
    assert model.intercept_ == pytest.approx(usual.intercept_, abs=1e-4)
    assert model.result_.cost == pytest.approx(usual.result_.cost, rel=1e-9)


@pytest.mark.parametrize("rows", [90, 9000])
def test_a_class_that_can_be_separated_has_no_minimum(rows):
    x = np.linspace(-1, 1, rows)[:, None]
    with pytest.warns(UserWarning, match="unbounded"):
        Classifier(l2=0).fit(x, np.where(x[:, 0] > 0.5, 2, np.arange(rows) % 2))


def test_a_sample_that_misleads_gives_way_to_all_rows():
    random = np.random.default_rng(0)
    x = random.standard_t(3, (20_000, 8))
    y = random.poisson(np.exp(2 * np.tanh(x[:, 0])))
    model = Regressor("poisson").fit(x, y)
    peer = sm.GLM(y, sm.add_constant(x), sm.families.Poisson()).fit(tol=1e-12)
    assert "Newton step" in model.result_.message
    assert model.coef_ == pytest.approx(peer.params[1:], abs=1e-6)
