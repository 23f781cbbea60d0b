"""Epochs that a run does not evaluate: what is saved, and that nobody can tell."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import talweg as tw
from talweg.driver.progress import Bar
from talweg.objective.traced import TracedCost
from tests.regression import DATA, START, X, Y, squared

ADAM = {"method": "adam", "batch_size": 4, "learning_rate": 0.01, "max_iter": 20}


@pytest.fixture(autouse=True)
def passes(monkeypatch):
    """The points of all passes, with every pass thought worth deferring."""
    monkeypatch.setattr("talweg.numerics.work._COSTLY", 0)
    points, evaluate = [], TracedCost._evaluate
    monkeypatch.setattr(TracedCost, "_evaluate", lambda *a: points.append(a[1]) or evaluate(*a))
    return points


def fit(data=DATA, start=START + 3, **options):
    return tw.minimize(squared, start, data, **ADAM | options)


def assert_true_to_its_params(history):
    errors = history.params @ X.T - Y
    assert history.cost == pytest.approx(np.mean(errors**2, axis=1))
    assert history.gradient_norm == pytest.approx(np.linalg.norm(2 * errors @ X / len(Y), axis=1))


@pytest.mark.parametrize(("tol", "epochs"), [(0, [0, 20]), (None, [0, 1, 2, 4, 8, 16, 20])])
def test_the_history_is_whole_although_few_epochs_were_evaluated(passes, tol, epochs):
    result = fit(tol=tol)
    seen = {x.tobytes() for x in passes}
    assert [k for k, x in enumerate(result.history.params) if x.tobytes() in seen] == epochs
    assert_true_to_its_params(result.history)


def test_a_pickle_has_the_whole_history():
    assert_true_to_its_params(pickle.loads(pickle.dumps(fit())).history)


def test_a_callback_changes_neither_the_end_nor_a_bit():
    options = {
        "method": "sgd",
        "learning_rate": tw.rates.InverseTime(0.1, steps=9),
        "max_iter": 999,
    }
    alone, watched = fit(**options), fit(**options, callback=lambda state: None)
    assert alone.converged and np.array_equal(alone.history.cost, watched.history.cost)
    assert alone.evaluations == watched.evaluations


def test_what_the_bar_has_shown_is_not_counted_or_evaluated_again(monkeypatch, passes):
    unseen = fit(tol=0).evaluations
    monkeypatch.setattr("talweg.driver.progress.DELAY", 0)
    monkeypatch.setattr(Bar, "show", lambda *_: None)
    result = fit(tol=0)
    passes.clear()
    assert_true_to_its_params(result.history)
    assert result.evaluations == unseen and not passes


def test_a_resumed_run_has_the_same_history(tmp_path):
    fit(max_iter=7, checkpoint=tmp_path / "run.npz")
    resumed = fit(checkpoint=tmp_path / "run.npz")
    assert np.array_equal(resumed.history.cost, fit().history.cost)


def test_the_best_iterate_has_its_own_cost():
    result = fit(validation=(X, X @ (START + 2.6)), patience=3)
    assert result.status == "stopped"
    assert result.cost == pytest.approx(np.mean((X @ result.params - Y) ** 2))
    assert_true_to_its_params(result.history)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("starts", [1, 2])
def test_the_data_may_be_overwritten_after_the_run(form, starts):
    rows, targets, weights = form(X), Y.copy(), np.ones(len(Y))
    result = fit((rows, targets), sample_weight=weights, starts=starts, tol=0)
    rows *= 2
    targets[0], weights[1] = 9, 9
    for minimum in result.minima:
        assert_true_to_its_params(minimum.history)


def test_rows_that_are_too_large_to_keep_are_evaluated_at_once(monkeypatch, passes):
    monkeypatch.setattr("talweg.methods.deferred._MOST_BYTES", X.nbytes)
    result = fit(tol=0)
    passes.clear()
    assert_true_to_its_params(result.history)
    assert not passes


def test_a_rate_that_blows_up_still_ends_the_run_early():
    with pytest.warns(tw.ConvergenceWarning, match="diverged"):
        result = fit(method="sgd", learning_rate=2.0, max_iter=1000, tol=0)
    assert result.iterations < 6 and np.isfinite(result.cost)


def test_a_run_that_leaves_the_domain_unseen_ends_at_its_last_iterate_inside():
    options = {"batch_size": 2, "learning_rate": 0.1, "max_iter": 9, "tol": 0}
    with pytest.warns(tw.ConvergenceWarning, match="diverged"):
        result = tw.minimize(lambda w, x: x * np.log(w - 10) / 1e4 + w, 10.5, np.ones(4), **options)
    assert result.history.params == pytest.approx([10.5, 10.3, 10.1], abs=1e-3)
    assert result.iterations == 2 and result.cost == result.history.cost[-1]
