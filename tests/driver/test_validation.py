import math
import sys

import numpy as np
import pandas as pd
import pytest

import talweg as tw
from talweg.driver import progress
from talweg.methods import history

# Descent from 0 towards the mean of the training rows, 10, is w = 10·(1 − 0.8ᵗ). It passes the
# held-out rows' mean, 5, nearest at step 3.
TRAIN, HELD = np.array([9.0, 11.0]), np.array([4.0, 6.0])
PATH = 10 * (1 - 0.8 ** np.arange(200))


def squared(w, y):
    return (w - y) ** 2


def fit(**options):
    return tw.minimize(squared, 0.0, TRAIN, **{"validation": HELD, "learning_rate": 0.1} | options)


@pytest.mark.parametrize("gradient", [None, "finite differences", lambda w, y: 2 * (w - y)])
def test_the_history_follows_the_held_out_rows(gradient):
    result = fit(max_iter=9, gradient=gradient)
    assert result.history.validation_cost == pytest.approx((PATH[:10] - 5) ** 2 + 1)
    assert result.params == pytest.approx(PATH[9])
    assert fit(validation=None).history.validation_cost is None


def test_the_validation_cost_has_weights_and_no_penalty():
    result = fit(sample_weight=[1, 1], validation=(HELD, [3, 1]), l1=1, l2=1, max_iter=2)
    w = result.history.params
    assert result.history.validation_cost == pytest.approx((3 * (w - 4) ** 2 + (w - 6) ** 2) / 4)


def test_patience_stops_the_run_and_gives_the_best_iterate():
    result = fit(patience=4)
    assert (result.status, result.iterations) == ("stopped", 7)
    assert result.params == pytest.approx(PATH[3])
    assert result.cost == pytest.approx((PATH[3] - 10) ** 2 + 1)
    assert "4 iterations. The result is iteration 3" in result.message


def test_a_minimum_that_was_passed_over_is_not_claimed():
    result = fit(patience=500)
    assert (result.status, result.params) == ("stopped", pytest.approx(PATH[3]))
    assert fit(patience=500, max_iter=6).status == "budget"
    assert fit(patience=5, validation=TRAIN, learning_rate="auto").converged


def test_a_thinned_history_keeps_its_costs_in_line(monkeypatch):
    monkeypatch.setattr(history, "MOST_ENTRIES", 4)
    found = fit(max_iter=21).history
    assert len(found) < 8
    assert found.validation_cost == pytest.approx((PATH[found.iteration] - 5) ** 2 + 1)


def test_every_start_is_run_and_the_best_on_held_out_rows_wins():
    result = fit(patience=2, starts=[8.0, 5.0])
    assert [float(each.params) for each in result.minima] == pytest.approx([5, PATH[3], 8])


def test_a_checkpoint_keeps_the_best_iterate(tmp_path):
    path = tmp_path / "run.npz"
    fit(patience=4, max_iter=5, checkpoint=path)
    resumed, whole = fit(patience=4, checkpoint=path), fit(patience=4)
    assert (resumed.params, resumed.message) == (whole.params, whole.message)
    assert np.array_equal(resumed.history.validation_cost, whole.history.validation_cost)
    assert fit(patience=6, checkpoint=path).iterations == 9
    for other in (HELD + 1, None):
        with pytest.raises(ValueError, match="another validation"):
            fit(validation=other, checkpoint=path)


def test_held_out_rows_may_have_another_shape():
    options = {"validation": np.ones((3, 5)), "max_iter": 0}
    result = tw.minimize(lambda w, x: np.sum((w - x) ** 2), 0.0, np.ones((3, 2)), **options)
    assert (result.cost, *result.history.validation_cost) == (2, 5)


def test_the_bar_shows_the_validation_cost(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    fit(max_iter=1)
    assert "cost 101  validation 26" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validation": None, "patience": 3}, "Give them as validation"),
        ({"patience": 0}, "patience"),
        (
            {"patience": 1, "learning_rate": "auto", "constraints": {"type": "eq", "fun": np.sin}},
            "break",
        ),
        ({"validation": (HELD, HELD)}, "as many arrays as data has, 1, but is one of 2"),
        ({"validation": [1, math.nan]}, "validation as data: .*NaN in row 1"),
        ({"validation": [1, math.inf]}, "validation as data: .*not finite.* row 1"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)


SEPARATED = np.array([-2.0, -1.0, 1.0, 3.0])


def logistic(w, x):
    return np.logaddexp(0, -w * abs(x))


@pytest.mark.parametrize("batch_size", [None, 2])
@pytest.mark.parametrize("rate", [0.1, "auto"])
def test_training_on_separated_classes_does_not_warn(batch_size, rate):
    options = {"method": "adam", "learning_rate": rate, "batch_size": batch_size}
    result = tw.minimize(logistic, 0.0, SEPARATED, max_iter=150, **options)
    assert result.status in ("unbounded", "budget")
    assert result.iterations == 150 or result.cost < 1e-100
    with pytest.warns(tw.ConvergenceWarning, match="unbounded"):
        tw.minimize(logistic, 0.0, SEPARATED, **options)


@pytest.mark.parametrize("size", [1, 120])
def test_the_default_method_ends_early_on_separated_classes_and_says_so(size):
    rows = np.random.default_rng(0).normal(size=(20, size)) + 5 / size
    with pytest.warns(tw.ConvergenceWarning, match="unbounded"):
        fit = tw.minimize(lambda w, x: np.logaddexp(0, -w @ x), np.zeros(size), rows, max_iter=300)
    assert fit.iterations < 300


def test_a_cost_that_falls_without_limit_still_warns():
    with pytest.warns(tw.ConvergenceWarning, match="without limit"):
        tw.minimize(lambda w, y: -w * y, 0.0, TRAIN, method="sgd", learning_rate=0.1, max_iter=99)


def test_noisy_epochs_are_all_taken_and_the_noise_is_named():
    result = fit(method="sgd", learning_rate=0.4, max_iter=150, validation=None)
    assert (result.status, result.iterations) == ("budget", 150)
    assert "Lower the rate" in result.message


def test_frames_whose_columns_differ_are_refused():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [5.0, 3.0]})

    def cost(w, x):
        return (w * x[0] - x[1]) ** 2

    history = tw.minimize(cost, 0.0, frame, validation=frame.copy()).history
    assert history.validation_cost == pytest.approx(history.cost)
    with pytest.raises(ValueError, match="Column 0 of data is 'a', but in validation it is 'b'"):
        tw.minimize(cost, 0.0, frame, validation=frame[["b", "a"]])


def test_a_callback_sees_the_validation_cost_and_an_interrupt_keeps_it():
    def interrupt(state):
        if state.validation_cost < 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        fit(callback=interrupt, patience=9)
    assert caught.value.result.history.validation_cost == pytest.approx((PATH[:4] - 5) ** 2 + 1)


def test_patience_does_not_hide_a_rate_that_blows_up():
    result = fit(learning_rate=1.5, patience=2)
    assert result.params == 0 and "risen from 101 to 1.6e+03: lower the rate" in result.message
