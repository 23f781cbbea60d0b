"""The loop as users meet it: budgets, callbacks, starts, the result, and bad input."""

import pickle
import time

import numpy as np
import pytest

import talweg as tw
from talweg.data import shuffling
from talweg.driver import progress
from tests.regression import BEST, DATA, START, X, Y, squared
from tests.trace.checking import is_traced

pytestmark = pytest.mark.filterwarnings("error::talweg.ConvergenceWarning")


def square(w):
    return w**2


def test_results_have_the_form_of_the_start():
    def cost(w):
        return np.sum((w["a"] - 1) ** 2) + (w["b"] - 2) ** 2

    start = {"a": np.zeros((2, 3)), "b": 0}
    result = tw.minimize(cost, start, learning_rate=0.25, max_iter=2)
    assert result.params["a"] == pytest.approx(np.full((2, 3), 0.75))
    assert (result.params["b"], result.gradient["b"]) == (1.5, -1)
    assert result.history.params["a"].shape == (3, 2, 3)
    assert (result.status, result.converged, result.minima) == ("budget", False, [result])
    assert not start["a"].any()


def test_only_talwegs_own_budget_warns():
    assert tw.minimize(square, 5.0, learning_rate=1e-6, max_iter=0).params == 5
    with pytest.warns(tw.ConvergenceWarning, match="budget: max_iter=10000"):
        tw.minimize(square, 5.0, learning_rate=1e-6)


def test_tol_zero_runs_the_whole_budget_and_then_judges():
    for rate in (0.5, "auto", "backtrack"):
        result = tw.minimize(square, 5.0, method="gd", learning_rate=rate, max_iter=70, tol=0)
        assert result.converged and result.iterations == 70


def test_a_long_history_is_thinned_evenly():
    steps = 1_000_003
    history = tw.minimize(square, 5.0, learning_rate=1e-6, max_iter=steps, tol=0).history
    assert 5000 <= len(history) <= 10_002 and history.iteration[[0, -1]].tolist() == [0, steps]
    assert len(set(np.diff(history.iteration[:-1]))) == 1
    assert history.params == pytest.approx(5 * (1 - 2e-6) ** history.iteration, rel=1e-9)
    assert history.gradient_norm == pytest.approx(2 * history.params)


def test_the_callback_sees_every_iteration_and_changes_nothing():
    seen = []

    def callback(state):
        seen.append((state.iteration, state.cost, state.learning_rate, *state.params))
        state.params[:] = 99

    watched = tw.minimize(squared, START, DATA, learning_rate=0.005, callback=callback)
    h = tw.minimize(squared, START, DATA, learning_rate=0.005).history
    assert watched.converged and watched.iterations > 1000
    assert seen == pytest.approx(np.c_[h.iteration, h.cost, h.learning_rate, h.params][1:])


def test_the_callback_stops_the_run():
    result = tw.minimize(square, 5.0, learning_rate=0.1, callback=lambda state: state.cost < 11)
    assert (result.status, result.iterations, result.params) == ("stopped", 2, 3.2)


def test_an_interrupt_carries_the_result_so_far():
    def interrupt(state):
        if state.iteration == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        tw.minimize(square, 5.0, learning_rate=0.1, callback=interrupt)
    assert (caught.value.result.status, caught.value.result.params) == ("stopped", 3.2)


def test_max_time_ends_a_run_within_an_epoch(monkeypatch):
    clock = [0.0]

    def rate(count):
        clock[0] = count
        return 0.05

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr("talweg.methods.first_order.updater.MOST_STEPS", 5)
    result = tw.minimize(squared, START, DATA, method="sgd", learning_rate=rate, max_time=8)
    assert result.status == "budget" and "max_time=8" in result.message
    assert clock == [9] and result.cost < result.history.cost[0]


def test_the_seed_fixes_the_shuffling():
    def run(**options):
        options |= {"method": "sgd", "learning_rate": 0.01, "max_iter": 2}
        return tuple(tw.minimize(squared, START, DATA, **options).params)

    assert run() == run(seed=0) != run(seed=1) != run(seed=None)


def test_each_distinct_minimum_is_listed_once_best_first():
    result = tw.minimize(lambda w: np.cos(w) + w / 100, 3.0, lower=-11, upper=11, starts=40)
    expected = np.pi * np.array([-3, -1, 1, 3]) + np.arcsin(-0.01)
    assert [each.params for each in result.minima] == pytest.approx(expected)
    assert result.minima[0] is result


def test_a_minimum_outranks_a_lower_run_that_failed():
    result = tw.minimize(lambda w: w**3 - 3 * w, -3.0, starts=[0.5, 2.0])
    assert [each.status for each in result.minima] == ["converged", "unbounded"]
    assert result.params == pytest.approx(1) and result.history.params[0] in (0.5, 2)


def test_drawn_starts_avoid_where_the_cost_is_undefined():
    result = tw.minimize(lambda w: w - np.log(w), 0.2, starts=12)
    assert len(result.minima) == 1 and result.params == pytest.approx(1, rel=1e-4)


def test_a_start_outside_the_bounds_is_moved_inside():
    result = tw.minimize(lambda w: np.sum(w - np.log(w)), [-1, 5], lower=[0.1, 2], upper=[None, 9])
    assert result.params == pytest.approx([1, 2], rel=1e-4)
    assert "outside the bounds" in result.notes[0]


def test_a_result_pickles_without_its_cost_and_data():
    data = np.tile(X, (1000, 1)), np.tile(Y, 1000)
    result = tw.minimize(lambda w, x, y: (x @ w - y) ** 2, START, data)
    errors = result.standard_errors()
    stored = pickle.dumps(result)
    loaded = pickle.loads(stored)
    assert len(stored) < 5000 and loaded.params == pytest.approx(BEST)
    assert (loaded.standard_errors() == errors).all() and loaded.summary() == result.summary()
    assert "std. error" not in loaded.summary("likelihood")
    with pytest.raises(ValueError, match="pickled or copied"):
        loaded.standard_errors("likelihood")


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"method": "bfgs"}, ValueError, "Unknown method 'bfgs'.*lbfgs"),
        ({"method": tw.methods.Adam}, TypeError, "Adam\\(\\)"),
        ({"learning_rate": 0}, ValueError, "learning_rate must be positive"),
        ({"learning_rate": np.nan}, ValueError, "learning_rate must be positive"),
        ({"learning_rate": "fast"}, ValueError, "Unknown learning_rate"),
        ({"learning_rate": [0.1]}, TypeError, "learning_rate must be a number"),
        ({"learning_rate": lambda t: 0.1 - t}, ValueError, r"learning_rate\(1\) returned -0.9"),
        ({"method": "lbfgs", "batch_size": 4}, ValueError, "lbfgs.*batches"),
        ({"method": "newton", "learning_rate": 1}, ValueError, "newton.*learning_rate"),
        ({"method": "sgd", "learning_rate": "steepest"}, ValueError, "steepest.*batch_size"),
        ({"method": "sgd", "data": None}, ValueError, "no data"),
        ({"batch_size": 0}, ValueError, "batch_size"),
        ({"max_iter": 2.5}, ValueError, "max_iter"),
        ({"max_time": -1}, ValueError, "max_time"),
        ({"tol": -1}, ValueError, "tol"),
        ({"seed": "a"}, TypeError, "seed"),
        ({"callback": 3}, TypeError, "callback"),
        ({"starts": 0}, ValueError, "starts"),
        ({"starts": [[1, 2]]}, ValueError, r"starts\[0\] has shape"),
        ({"starts": [[1, 2, np.inf]]}, ValueError, r"starts\[0\].*not finite"),
        ({"lower": [0, 2, 0], "upper": 1}, ValueError, r"w\[1\].*lower bound, 2"),
        ({"lower": np.nan}, ValueError, "lower bound, nan"),
    ],
)
def test_bad_settings_are_named(options, error, words):
    with pytest.raises(error, match=words):
        tw.minimize(squared, START, **{"data": DATA} | options)


@pytest.mark.parametrize(("cost", "words"), [(np.log, "cost"), (np.sqrt, "gradient")])
def test_a_start_that_is_not_finite_is_named(cost, words):
    with pytest.raises(ValueError, match=f"The {words} is not finite at the start"):
        tw.minimize(lambda w: cost(w), 0.0)


def test_a_memmap_is_shuffled_in_blocks_and_still_converges(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffling, "BLOCK", 80)
    monkeypatch.setattr(shuffling, "WINDOW", 20)
    np.save(tmp_path / "sorted.npy", np.arange(1003.0))
    rows = np.load(tmp_path / "sorted.npy", mmap_mode="r")
    result = tw.minimize(lambda w, y: (w - y) ** 2, 0.0, rows, batch_size=10)
    assert result.converged and result.params == pytest.approx(501, abs=10)
    order = shuffling.row_order(result._problem.cost.setting.data, 0, 0)
    assert sorted(order) == list(range(1003))
    assert len(set(order[:150] // 10)) <= 20 and np.ptp(order[:20]) > 500


@pytest.mark.parametrize(("terminal", "wanted"), [(True, True), (False, True), (True, False)])
def test_the_bar_shows_only_on_a_terminal(terminal, wanted, capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    tw.minimize(square, 5.0, learning_rate=0.1, max_iter=3, progress=wanted)
    out, err = capsys.readouterr()
    assert not out and ("cost 25" in err if terminal and wanted else not err)


def test_a_trace_that_is_wrong_at_the_solution_is_not_believed():
    def cost(w):
        hidden = not is_traced() and w > 2
        return (w - 4) ** 2 - 7 if hidden else (w - 3) ** 2

    with pytest.warns(UserWarning, match="Finite differences"):
        result = tw.minimize(cost, 0.0)
    assert result.params == pytest.approx(4, rel=1e-4)


def test_max_time_also_ends_a_slow_check(monkeypatch):
    clock = [0.0]

    def slow(w):
        clock[0] += 1
        return np.sum(np.cosh(w))

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    result = tw.minimize(slow, np.zeros(3), gradient=np.sinh, max_time=0)
    assert result.status == "budget" and "before the point could be checked" in result.message


def test_time_that_runs_out_with_a_wrong_trace_is_not_blamed_on_tracing(monkeypatch):
    clock = [0.0]

    def cost(w):
        return (w - 3) ** 2 + (0 if is_traced() else np.maximum(w - 2, 0) ** 3)

    def slow(state):
        clock[0] += 100

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    with pytest.warns(UserWarning, match="Finite differences"):
        result = tw.minimize(cost, 0.0, max_time=1, callback=slow)
    assert result.status == "budget" and "being traced" not in result.message
    assert result.cost == cost(result.params) and "Finite differences" in result.notes[0]


@pytest.mark.parametrize("starts", [[-3.0], 8])
def test_a_cost_may_raise_between_its_minima_and_at_drawn_starts(starts):
    def cost(w):
        if abs(w) < 1:
            raise ArithmeticError
        return (abs(w) - 2) ** 2

    options = {"gradient": "finite differences", "learning_rate": 0.25}
    result = tw.minimize(cost, 1.5, starts=starts, **options)
    assert sorted(each.params for each in result.minima) == pytest.approx([-2, 2], abs=1e-4)


def test_a_shrinking_rate_leaves_a_corner_that_batches_keep_landing_in():
    options = {"learning_rate": "shrink", "batch_size": 1, "shuffle": False, "upper": 2}
    result = tw.minimize(lambda w, y: (w - y) ** 2, 0.0, np.array([-1.0, 3.0]), **options)
    assert result.converged and result.params == pytest.approx(1, abs=0.1)
