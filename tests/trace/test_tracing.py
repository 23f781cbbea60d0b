"""What a trace holds, and how it fails."""

import concurrent.futures
import math
import random

import numpy as np
import pytest
from numpy.random import normal
from scipy import special

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.trace import Untraceable, trace

W, INDEX = graph.leaf("w", (3,)), graph.leaf("index", (), graph.Kind.INTEGER)
GENERATOR = np.random.default_rng(0)
calls = 0


def penalised(strength, target):
    return lambda w: np.sum((w - target) ** 2) + (strength if w[0] > 0.5 else 2 * strength) * w @ w


def test_other_captured_values_give_the_same_graph():
    first = trace(penalised(float("1"), np.zeros(3)), W)
    second = trace(penalised(0.5 + float("0"), np.ones(3)), W)
    assert first.outputs == second.outputs
    assert evaluate(second.outputs, {W: [2, 0, 0]} | second.captured) == [3 + 0.5 * 4]


def test_an_index_is_checked_only_on_the_path_taken():
    result = trace(lambda w, k: w[k] if k < 2 else 0.0, W, INDEX)
    ((bad, index, size),) = result.checks
    assert (index, size) == (INDEX, 3)
    flags = [evaluate([bad], {INDEX: k} | result.captured)[0] for k in (-4, -3, 1, 7)]
    assert flags == [True, False, False, False]


@pytest.mark.parametrize("extreme", [max, min])
@pytest.mark.parametrize("point", [[0.5, math.nan, 2], [math.nan, 0.5, 2], [2, 0.5, math.nan]])
def test_the_builtin_extremes_treat_nan_as_python_does(extreme, point):
    result = trace(lambda w: (extreme(*w), extreme(0.0, w[1])), W)
    found = evaluate(result.outputs, {W: point} | result.captured)
    np.testing.assert_equal(found, [extreme(*point), extreme(0.0, point[1])])


def test_a_column_against_a_vector_is_noted():
    (note,) = trace(lambda w: np.sum(w - np.ones((3, 1))), W).notes
    assert "(3,) and (3, 1)" in note
    assert not trace(lambda w: np.sum(w[:, None] - w[None, :]), W).notes


def halving(w):
    while w[0] > 1:
        w = np.append(w / 2, 1)
    return w[0]


def long_loop(w):
    for _ in iter(range(10**7)):
        w = np.sin(w)
    return w[0]


def swallowing(w):
    try:
        return special.zeta(w[0], 2)
    except Exception:
        return 0.0


@pytest.mark.parametrize(
    ("function", "source", "cause"),
    [
        (halving, "while w[0] > 1", "a loop tests a computed value"),
        (long_loop, "w = np.sin(w)", "too long to unroll"),
        (swallowing, "special.zeta", "cannot differentiate"),
        (lambda w: math.nextafter(w[0], 1), "nextafter", "cannot differentiate nextafter"),
        (lambda w: w[0] + np.random.rand(), "rand()", "random draw"),
        (lambda w: w[0] + normal(), "normal()", "random draw"),
        (lambda w: w[0] + GENERATOR.normal(), "GENERATOR", "random draw"),
        (lambda w: w[0] + np.random.default_rng().normal(), "default_rng", "random draw"),
        (lambda w: w[0] + random.random(), "random()", "random draw"),
        (
            lambda w: abs(np.linalg.eigvals(np.diag(w))).max(),
            "eigvals",
            "cannot differentiate eigvals",
        ),
        (lambda w: w[w > 0][0], "w[w > 0][0]", "computed mask"),
        (lambda w: (100 * w).astype(np.uint8).sum(), "astype", "uint8 may wrap"),
        (lambda w: np.int16(w[0]), "np.int16", "int16 may wrap"),
    ],
)
def test_failure_names_the_line_and_the_cause(function, source, cause):
    with pytest.raises(Untraceable, match=r"test_tracing\.py, line \d+") as caught:
        trace(function, W)
    assert source in str(caught.value)
    assert cause in str(caught.value)


@pytest.mark.parametrize("last", [np.sum, special.zeta])
def test_tracing_has_no_side_effects(last, capsys):
    history, buffer, settings, count = [], np.zeros(3), {"best": None}, 0
    log, state = history.append, GENERATOR.bit_generator.state

    def cost(w):
        global calls
        nonlocal count
        calls, count = calls + 1, count + 1
        print(f"at {w[0]:.2f}")
        history.append(w)
        log(w)
        buffer[0], settings["best"] = 1.0, w
        buffer[1:] = w[1:]
        return last(buffer) if last is np.sum or count else GENERATOR.normal()

    try:
        trace(cost, W)
    except Untraceable:
        assert last is not np.sum
    assert (history, settings, calls, count) == ([], {"best": None}, 0, 0)
    assert not buffer.any()
    assert GENERATOR.bit_generator.state == state
    assert not capsys.readouterr().out


def test_threads_do_not_disturb_each_other():
    def value(k):
        result = trace(penalised(k + 2.0, np.full(3, float(k))), W)
        return evaluate(result.outputs, {W: [1, 0, 0]} | result.captured)[0]

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        values = list(pool.map(value, range(300)))
    assert values == [(1 - k) ** 2 + 2 * k * k + k + 2 for k in range(300)]
