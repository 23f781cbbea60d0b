"""A last bit that a step magnifies is found, though only one row lies on the step."""

import math
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special, stats

import talweg as tw
from talweg import graph
from talweg.objective.verification.ties import margins
from talweg.trace import trace
from tests.objective.verification.test_comparison import MANY, assert_found, wrong_at


def with_rare_row(rare, rows, dtype=float):
    """Nothing else about row 67 is extreme."""
    generator = np.random.default_rng(1)
    x, y = generator.uniform(-3, 3, rows).astype(dtype), generator.normal(0, 30, rows)
    x[67], y[67] = rare, 0
    return x, y


def four(x):
    """By a library's sum, whose last bit a graph need not share."""
    return np.sum(x * np.ones(4))


STEPS = {
    "equal": lambda x: four(x) == 1,
    "less": lambda x: np.where(four(x) < 1, 0.0, 1.0),
    "if": lambda x: 1.0 if four(x) > 1 else 0.0,
    "truth": lambda x: 1.0 if four(x) - 1 else 0.0,
    "sign": lambda x: np.sign(four(x) - 1),
    "floor": lambda x: np.floor(four(x)),
    "ceil": lambda x: math.ceil(four(x)),
    "round": lambda x: np.round(four(x) / 2),
    "int": lambda x: int(four(x)),
    "floor division": lambda x: four(x) // 0.5,
    "remainder": lambda x: four(x) % 0.5,
    "array": lambda x: np.floor(four(x) * np.array([0.3, 1])).sum(),
    "index": lambda x: np.arange(30.0)[np.searchsorted([-1, 1, 2.0], four(x))],
    "argmax": lambda x: np.argmax([four(x), 1, -20]),
    "argmin": lambda x: np.argmin([[four(x), 1], [1, 2]], axis=1).sum(),
    "argsort": lambda x: np.argsort([1, 20, four(x)])[0],
    "support": lambda x: stats.uniform.pdf(four(x), 1, 30),
}


@pytest.mark.parametrize("rows", [300, MANY])
@pytest.mark.parametrize("step", STEPS)
def test_the_row_on_a_step_is_compared(step, rows):
    def cost(w, x, y):
        return (w - y) ** 2 + STEPS[step](x) + wrong_at(0.25, x)

    assert_found(cost, 0.5, with_rare_row(0.25, rows), 67)


@pytest.mark.parametrize("rows", [300, 30_000])
def test_a_step_that_depends_on_the_parameters_is_compared(rows):
    def cost(w, x, y):
        return (w - y) ** 2 + np.floor(four(x) + (w - w)) + wrong_at(0.25, x)

    assert_found(cost, 0.5, with_rare_row(0.25, rows), 67)


@given(st.integers(-29, 29), st.sampled_from([900, 70_000]), st.booleans())
@settings(derandomize=True, max_examples=15, deadline=None)
def test_each_distinct_tie_is_compared(tenths, rows, weighted):
    x, y = with_rare_row(0, rows)
    x = np.where(x.round(1) == tenths / 10, 3, x.round(1))
    x[67] = rare = tenths / 10
    weights = 1.0 * (np.arange(rows) > 5) if weighted else None

    def cost(w, x, y):
        return (w - y) ** 2 + np.floor(four(x) / 0.4) + wrong_at(rare, x)

    assert_found(cost, 0.5, (x, y), 67, sample_weight=weights)


def test_a_few_of_very_many_distinct_ties_are_compared_from_the_first_on():
    x, y = with_rare_row(1, 5000)
    calls = []

    def cost(w, x, y, wrong=None):
        calls.append(1)
        return (w - y) ** 2 + (np.minimum(four(x), 4) == 4) + wrong_at(wrong, x)

    tw.minimize(cost, 0.5, (x, y), gradient="exact")
    assert len(calls) <= 60
    assert_found(lambda w, x, y: cost(w, x, y, 1.0), 0.5, (x, y), 67)


@pytest.mark.parametrize(
    ("target", "rare", "dtype"),
    [
        (lambda x: math.fsum([x, 0.2, 0.3]) == 0.6, 0.1, float),
        (lambda x: 1 if math.fsum([x, 0.2, 0.3]) - 0.6 > 0 else 0, 0.1, float),
        (lambda x: np.floor(np.full(10, x).sum()), 0.1, float),
        (lambda x: np.floor(special.comb(abs(x) + 3, 2)), 2, float),
        (lambda x: np.floor(np.log10(abs(x))), 0.01, np.float32),
        (lambda x: special.expit(8 * x) == 1, 2.08, np.float32),
    ],
)
def test_a_last_bit_at_a_step_is_fitted_as_written(target, rare, dtype):
    x, y = with_rare_row(rare, 400, dtype)
    with warnings.catch_warnings(action="ignore"):
        result = tw.minimize(lambda w, x, y: (w - y) ** 2 - 2 * w * target(x), 0.5, (x, y))
    expected = np.mean([float(target(each)) for each in x] + y)
    assert result.params == pytest.approx(expected, abs=1e-5)


def test_a_step_on_sparse_rows_is_compared():
    x, y = with_rare_row(0.25, 3000)

    def cost(w, x, y):
        return (w - y) ** 2 + np.floor(x @ np.array([4.0, 1])) + wrong_at(0, y)

    assert_found(cost, 0.5, (sparse.csr_array(np.c_[x, 0 * x]), y), 67)


@pytest.mark.parametrize(
    "step",
    [
        lambda x: np.floor((x + 3) * 10),
        lambda x: x / 0.1 > 3,
        lambda x: np.exp(x) * x > 0,
        lambda x: stats.expon.pdf(x, 0.3, 2),
    ],
)
def test_arithmetic_that_is_spelled_out_needs_no_search(step):
    x = graph.leaf("x")
    traced = trace(lambda w, x: w * step(x), graph.leaf("w"), x)
    assert not margins([*traced.outputs, *traced.results], [x], single=False)
