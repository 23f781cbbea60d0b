"""`max_time` ends the building of graphs, wherever it has got to. The clock counts its readings."""

import itertools
import time

import numpy as np
import pytest

import talweg as tw
from talweg import graph
from talweg.backends.interpreter import Interpreter
from talweg.backends.loop import Loop
from talweg.backends.native import jit
from talweg.graph import elementwise as e
from talweg.graph.deadline import OutOfTime, building
from talweg.objective.rewrites import rows

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def clock(monkeypatch):
    """Each reading takes 10 ms."""
    readings = itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: next(readings) / 100)


def chain(length):
    x = y = graph.leaf("x of a chain", (length,))
    for _ in range(length):
        y = e.sin(y) * x
    return x, graph.sum_(y)


@pytest.mark.parametrize(
    "work",
    [
        lambda x, y: graph.gradient(y, [x]),
        lambda x, y: graph.batch([y], {x: graph.leaf("many", (*x.shape, 2))}, 2),
        lambda x, y: Interpreter([x], [y], np.dtype(float)),
        lambda x, y: jit.compiled(Loop(np.dtype(float), (x,), (graph.leaf(0),), (y,)), (), False),
    ],
)
def test_work_on_a_graph_stops_midway(clock, work):
    x, y = chain(100)
    with pytest.raises(OutOfTime), building.until(0.5):
        work(x, y)
    assert time.monotonic() < 0.6


@pytest.mark.parametrize("with_data", [False, True])
def test_a_call_cut_short_anywhere_leaves_the_next_one_whole(clock, with_data):
    t, statuses = np.linspace(0, 1, 7), set()
    for length, max_time in enumerate(np.geomspace(0.1, 200, 20), 21 + 20 * with_data):
        best = np.linspace(1, 2, length)  # a new length is a graph that no cache holds

        def cost(w, t=1.0, best=best):
            value = np.sum((w - best) ** 2) * (1 + t)
            for _ in range(20):
                value = value + 0.01 * np.tanh(value)
            return value

        arguments = cost, np.zeros(length), t if with_data else None
        began = time.monotonic()
        short = tw.minimize(*arguments, max_time=max_time)
        assert time.monotonic() - began < 1.3 * max_time + 1.8
        assert short.status in ("budget", "converged")
        statuses.add("being traced" in short.message)
        np.testing.assert_allclose(tw.minimize(*arguments).params, best)
    assert statuses == {True, False}


def long_loop(w, t=0.0):
    value = w["a"] + t
    for _ in range(200):
        value = value + np.cos(w["b"])
    return value


def test_the_result_is_the_start(clock):
    result = tw.minimize(long_loop, {"a": -1.0, "b": 0.0}, lower={"a": 2}, l2=1, max_time=0)
    assert (result.status, result.iterations) == ("budget", 0)
    assert result.params == {"a": 2, "b": 0} and result.cost == 204
    assert result.history.params["a"].tolist() == [2] and result.history.cost.tolist() == [204]
    assert np.isnan([result.gradient["a"], result.standard_errors()["a"]]).all()
    assert "max_time=0 ran out" in result.summary()


def test_a_cost_that_catches_everything_is_cut_short_too(clock):
    def cost(w):
        try:
            return long_loop(w, w["a"])
        except BaseException:
            return 1e10

    result = tw.minimize(cost, {"a": 1.0, "b": 0.0}, max_time=0)
    assert result.status == "budget" and result.cost == 202


def test_a_call_with_a_checkpoint_always_reaches_it(clock, tmp_path):
    start, path = {"a": 1.0, "b": 0.0}, tmp_path / "run.npz"
    result = tw.minimize(long_loop, start, np.arange(3.0), max_time=0, checkpoint=path)
    assert result.cost == 202 and path.exists()


def test_ragged_groups_do_not_each_take_a_search_for_rows():
    groups = [np.arange(float(length)) for length in range(2, 60)]
    before = rows._split.cache_info().misses
    objective = tw.compile(lambda w: sum(np.log(np.exp(w * x).sum()) for x in groups), 0.0)
    assert objective.value(0.0) == pytest.approx(np.log(np.arange(2, 60)).sum())
    assert rows._split.cache_info().misses - before < 10
