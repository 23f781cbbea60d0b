import dataclasses
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import talweg as tw
from talweg.backends.native import arguments, jit, splitting
from tests.backends.test_native import random_descent

pytestmark = pytest.mark.skipif(not hasattr(os, "sched_yield"), reason="no step is split")


@given(st.integers(0, 2**32))
@settings(derandomize=True, max_examples=25, deadline=None)
def test_a_step_in_the_smallest_parts_is_the_interpreters(seed):
    loop, fixed, tables, state, span = random_descent(np.random.default_rng(seed))
    loop = dataclasses.replace(loop, splits=True)

    def outcome(run, threads):
        arrays = [np.array(array, order="C") for array in state]
        records = run(fixed, tables, arrays, span._replace(threads=threads))
        return np.concatenate([array.ravel() for array in (*arrays, *records)])

    with pytest.MonkeyPatch.context() as patch:
        for name in ("_LEAST", "_LEAST_PART"):
            patch.setattr(splitting, name, 1)
        for name in ("_WORTH_HELP", "_FOR_EACH_THREAD"):
            patch.setattr(arguments, name, 1)
        kernel = jit.compiled.__wrapped__(loop, arguments.layouts(tables), span.order is not None)
        alone, helped, expected = outcome(kernel, 1), outcome(kernel, 3), outcome(loop.interpret, 1)
    assert alone.tobytes() == helped.tobytes()
    np.testing.assert_allclose(alone, expected, rtol=0, atol=1e-10 * max(1, abs(expected).max()))


def test_threads_change_no_bit_of_a_network(monkeypatch):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(3000, 150)), random.normal(size=3000)
    start = [random.normal(size=(150, 141)) / 12, random.normal(size=141) / 12]
    asked, helped = [], arguments.helped
    monkeypatch.setattr(
        arguments, "helped", lambda f, count: asked.append(count) or helped(f, count)
    )

    def cost(w, x, y):
        return (np.tanh(x @ w[0]) @ w[1] - y) ** 2

    options = {"method": "adam", "learning_rate": 1e-3, "batch_size": 77, "max_iter": 3}
    fits = [tw.minimize(cost, start, (X, y), threads=count, **options) for count in (1, 2, 4)]
    assert set(asked) == {1, 3}
    assert len({fit.params[0].tobytes() + fit.history.cost.tobytes() for fit in fits}) == 1
    assert fits[0].cost == pytest.approx(np.mean(cost(fits[0].params, X, y)))
    assert fits[0].cost < 0.8 * fits[0].history.cost[0]
