import os

import numpy as np
import pytest

import talweg as tw
from talweg.trace import tracing

TARGET = 2.0


def shifted(w):
    return np.sum((w - TARGET) ** 2)


@pytest.fixture
def traces(monkeypatch):
    seen, record = [], tracing._record
    monkeypatch.setattr(tracing, "_record", lambda *each: seen.append(1) or record(*each))
    return seen


def test_a_function_is_traced_again_only_if_it_or_its_arguments_differ(traces, monkeypatch):
    first, again = (tw.minimize(shifted, 0.0) for _ in range(2))
    assert len(traces) == 1 and first.params == again.params == pytest.approx(2)
    assert tw.minimize(shifted, [0.0, 0.0]).params == pytest.approx([2, 2])
    monkeypatch.setitem(globals(), "TARGET", 3.0)
    assert tw.minimize(shifted, 0.0, gradient="exact").params == pytest.approx(3)
    assert len(traces) == 3


def test_the_keys_of_a_dict_and_the_types_of_data_count():
    def cost(w, y):
        return (w["a"] - y * y) ** 2 + w["b"] ** 2

    for start in ({"a": 0.0, "b": 1.0}, {"b": 1.0, "a": 0.0}):
        for y in (np.array([3]), np.array([1.5]), np.array([True])):
            found = tw.minimize(cost, start, y, gradient="exact").params
            assert found == pytest.approx({"a": float(y[0]) ** 2, "b": 0})


def test_a_captured_array_counts_by_what_it_holds_and_by_which_it_is(traces):
    def fitted(y):
        return tw.minimize(lambda w: np.sum((w - y) ** 2), 0.0, gradient="exact").params

    first = np.array([1.0, 2.0, 6.0])
    twin = first.copy()
    assert fitted(first) == fitted(first) == pytest.approx(3) and len(traces) == 1
    first += 1
    assert (fitted(twin), fitted(first)) == pytest.approx((3, 4))


def test_a_function_that_fills_a_captured_array_is_run_again():
    scratch = np.zeros(2)

    def cost(w):
        scratch[:] = 1, 3
        return np.sum((w - scratch) ** 2)

    for _ in range(2):
        scratch[:] = 0
        assert tw.minimize(cost, 0.0, gradient="exact").params == pytest.approx(2)


def test_what_is_read_from_outside_is_read_again(tmp_path, monkeypatch):
    path, read = str(tmp_path / "target.txt"), np.loadtxt
    costs = (
        lambda w: (w - np.loadtxt(path)) ** 2,
        lambda w: (w - read(path)) ** 2,
        lambda w: (w - float(os.environ["TARGET"])) ** 2,
    )
    for target in (2, 3):
        np.savetxt(path, [target])
        monkeypatch.setenv("TARGET", str(target))
        for cost in costs:
            assert tw.minimize(cost, 0.0, gradient="exact").params == pytest.approx(target)
