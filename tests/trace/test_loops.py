"""Long loops are traced by one turn, and mean what Python makes of them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import talweg as tw
from talweg import graph
from talweg.trace import Untraceable, recording, trace
from talweg.trace.control_flow import source
from tests.trace import loop_costs
from tests.trace.loop_costs import COSTS, START, N, Y

W = graph.leaf("w", (4,))
WAY = np.array([0.5, -0.3, 0.2, 0.7])


def size(traced):
    order = graph.walk(traced.outputs)
    return len(order) + len([*graph.loops.within(order)])


def assert_agrees(cost, data=None, calls=0):
    def value(w):
        return (
            cost(w) if data is None else np.mean([cost(w, *row) for row in zip(*data, strict=True)])
        )

    def change(function):
        return (function(START + 1e-6 * WAY) - function(START - 1e-6 * WAY)) / 2e-6

    made = tw.compile(cost, START, data, gradient="exact").cost.changed(calls=calls)
    found = made.evaluate(START)
    assert found.value == pytest.approx(value(START), rel=1e-10)
    assert found.gradient @ WAY == pytest.approx(change(value), rel=1e-5, abs=1e-6)
    bend = change(lambda w: made.evaluate(w).gradient)
    assert made.hessian(START) @ WAY == pytest.approx(bend, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("name", COSTS)
def test_each_style_is_lifted_and_right(name, monkeypatch):
    monkeypatch.setattr(recording, "_FAST_PATH", 0)  # the lightest of these are sooner unrolled
    traced = trace(COSTS[name], W)
    assert traced.has_lifted and size(traced) < 200
    assert_agrees(COSTS[name])


@pytest.mark.parametrize("name", ["kalman", "ratings_by_index", "newton_in_a_helper", "renewal"])
def test_in_machine_code(name):
    assert_agrees(COSTS[name], calls=10**9)


def test_short_loops_need_no_source(monkeypatch):
    monkeypatch.setattr(source, "_text", None)
    assert not trace(lambda w: sum(w[k] ** 2 for k in range(4)), W).has_lifted


def test_the_graph_does_not_grow_with_the_turns(monkeypatch):
    short = size(trace(loop_costs.garch, W))
    monkeypatch.setattr(loop_costs, "N", 100 * N)
    monkeypatch.setattr(loop_costs, "Y", np.tile(Y, 100))
    assert size(trace(loop_costs.garch, W)) == short


@pytest.mark.parametrize("name", ["total_over_range", "risk_sets", "groups_by_mask"])
def test_a_total_is_a_sum_over_rows(name):
    assert tw.compile(COSTS[name], START).cost.rows > 4


def test_squares_are_seen_through_a_loop():
    assert tw.compile(loop_costs.seasons_by_remainder, START).cost.is_least_squares


def test_a_minimum_on_a_kink_inside_a_loop():
    def cost(w):
        level = 0.0
        for y in Y:
            level = 0.5 * level + abs(w[0] - 0.5 * level * w[1] - y)
        return level + (w[1] - 0.1) ** 2

    result = tw.minimize(cost, [1.0, 0.0], gradient="exact")
    peer = optimize.minimize(cost, result.params, method="Nelder-Mead", tol=1e-12)
    assert result.converged and result.cost == pytest.approx(peer.fun, rel=1e-8)


def smoothed_row(w, row, count):
    level = total = 0.0
    for t in range(count):
        level += w[0] * (row[t] - level)
        total += level**2
    for y in row:
        level = np.tanh(w[1] * level + y)
    return total + level + np.sum(row[:count]) * w[2] ** 2


@pytest.mark.parametrize("calls", [0, 10**9])
def test_loops_in_the_cost_of_a_row(calls):
    assert_agrees(smoothed_row, (Y.reshape(6, 20), np.array([3, 20, 0, 7, 1, 12])), calls)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    lags=st.lists(st.integers(-2, 14), min_size=1, max_size=3),
    written=st.lists(st.integers(-1, 2), min_size=1, max_size=2),
    step=st.sampled_from([1, 1, 2, 3, -1]),
    period=st.sampled_from([5, 40, 1000]),
    skips=st.booleans(),
)
def test_any_pattern_of_reads_and_writes(lags, written, step, period, skips):
    def cost(w):
        a = Y * w[3]
        for t in range(15, N - 3)[::step]:
            for offset in written:
                if skips and Y[t + offset] > w[2]:
                    continue
                a[(t + offset) % period] = np.sin(
                    w[0] * sum(a[(t - lag) % period] for lag in lags) + w[1]
                )
        return a @ Y

    assert trace(cost, W).has_lifted
    assert_agrees(cost)


def holds_another_name(w):
    x, kept = np.ones(2) * w[0], []
    for y in Y:
        x += y
        kept.append(x)  # the same array each time
    return np.sum(np.array(kept) ** 2)


def keeps_objects(w):
    kept = []
    for y in Y:
        kept.append({"value": w[0] * y, "label": "a"})
    return sum(each["value"] ** 2 for each in kept)


def draws_in_some_turns(w):
    random, level = np.random.default_rng(1), 0.0
    for y in Y:
        level = w[0] * level + (random.normal() if y > 0 else y)
    return level**2


def counts_its_dict(w):
    level = {0: w[1]}
    for t in range(1, N):
        level[t] = w[0] * level[t - 1] + Y[t]
    return sum(level.values()) / len(level)


def advances_an_iterator(w):
    values, level = iter(Y), 0.0
    for _ in range(50):
        level = w[0] * level + next(values)
    return level**2


def fills_a_list_of_its_caller(w):
    def fill(kept):
        for y in Y:
            kept.append(w[0] * y)

    fill(kept := [])
    return kept[5] ** 2 + len(kept)


def computes_only_with_data(w):
    names = []
    for k in range(40):
        names.append(str(k))
    return w[0] ** 2 * len("".join(names))


@pytest.mark.parametrize(
    "cost",
    [
        holds_another_name,
        keeps_objects,
        draws_in_some_turns,
        counts_its_dict,
        advances_an_iterator,
        fills_a_list_of_its_caller,
        computes_only_with_data,
    ],
)
def test_what_one_turn_cannot_stand_for_is_unrolled(cost):
    assert_agrees(cost)


def test_a_refusal_names_what_kept_the_loop_from_compiling():
    def cost(w):
        level = 0.0
        for t in range(100_000):
            level = w[0] * level + len(str(t))
        return level

    with pytest.raises(Untraceable, match=r"too long to unroll.*len\(str\(t\)\).*text"):
        trace(cost, W)


def test_a_while_that_never_ends_is_outside_the_domain():
    def cost(w):
        x = 1.0
        while abs(x) > 1e-9:
            x = x * np.tanh(w) * 1.1
        return x + w**2

    made = tw.compile(cost, 0.5, gradient="exact").cost
    assert np.isnan(made.value(np.array([np.arctanh(1 / 1.1)])))


def test_a_return_and_a_raise_in_a_loop():
    objective = tw.compile(loop_costs.returns_early, START, gradient="exact")
    assert objective.value(np.array([-5.0, 0.2, 0.4, 0])) == np.inf
    with pytest.raises(ValueError, match="too large"):
        objective.value(np.array([1.0, 2.0, 0.4, 0]))


def test_pythons_integers_do_not_wrap_in_a_turn():
    def series(w):
        factorial, total = 1, 0.0
        for n in range(1, 40):
            factorial *= n
            total += w**n / factorial
        return total

    assert tw.compile(series, 0.1, gradient="exact").value(9.0) == pytest.approx(np.expm1(9))


def test_groups_with_other_labels_are_not_paired_by_position():
    pairs = [(x.y, x.y[::-1]) for _, x in loop_costs.FRAME.groupby(loop_costs.GROUP)]

    def cost(w):
        return sum(((w[0] * a - b) ** 2).sum() for a, b in pairs)

    with pytest.raises(Untraceable, match="different labels"):
        trace(cost, W)
