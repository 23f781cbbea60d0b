"""Tracing, verifying and falling back, through the calls that users make."""

import math

import numpy as np
import pytest

import talweg as tw
from tests.trace.checking import is_traced

X = np.random.RandomState(0).randn(20, 2)
Y = X @ [1.0, -2.0]


def two_faced(w):
    """Its trace is another function where w is above 1."""
    return (w - 3) ** 2 + (0 if is_traced() else max(w - 1, 0) ** 2)


@pytest.mark.parametrize("start", [2.0, 0.0])
def test_a_graph_that_differs_at_the_start_or_the_solution_is_not_used(start):
    with pytest.warns(UserWarning, match="where its trace gives") as caught:
        result = tw.minimize(two_faced, start)
    assert [warning.filename for warning in caught] == [__file__]
    assert result.params == pytest.approx(2)
    assert any("Finite differences" in note for note in result.notes)


def test_a_difference_that_a_zero_start_hides_is_found():
    with pytest.warns(UserWarning, match="where its trace gives"):
        objective = tw.compile(lambda w: w * (2 if is_traced() else 1), 0.0)
    assert objective.value_and_gradient(0.0)[1] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_rounding_at_a_perfect_fit_is_no_difference(seed):
    truth = np.random.RandomState(seed).randn(2) * 1e3

    def cost(w, x, y):
        return (math.fsum(x * w) ** 3 / (x @ w) ** 2 - y) ** 2

    objective = tw.compile(cost, truth, (X, X @ truth), gradient="exact")
    assert objective.cost.fallback_at(truth) is None


def test_single_precision_is_no_difference():
    objective = tw.compile(lambda w: np.sum(np.exp(w.astype(np.float32))), [0.3, 0.7])
    assert objective.differentiation == "exact"


def test_exact_raises_instead_of_falling_back():
    with pytest.raises(ValueError, match=r"cannot be traced: test_choice\.py, line"):
        tw.compile(lambda w: math.nextafter(w, 0), 1.0, gradient="exact")


@pytest.mark.parametrize(
    ("cost", "error", "words"),
    [
        (lambda w, x, y: (w * x - y) ** 2, ValueError, r"one number.*shape \(2,\)"),
        (lambda w, x, y: None, TypeError, "return statement"),
        (lambda w, x, y: (w @ x, x), TypeError, "tuple of 2"),
        (lambda w, x, y: w @ x + 1j, TypeError, "real number"),
        (lambda w, x, y: np.mean((w[0] * x[:, 0] - y) ** 2), ValueError, "for a batch"),
        (lambda w, x, y: np.sum((x @ w - y) ** 2) / len(y), ValueError, "for a batch"),
        (lambda w, x, y: w[5] * y, IndexError, "index 5 is out of bounds"),
        (lambda w, x: w @ x, TypeError, "positional arguments"),
    ],
)
def test_a_wrong_cost_is_named(cost, error, words):
    with pytest.raises(error, match=words):
        tw.compile(cost, [0.0, 0.0], (X, Y))


@pytest.mark.parametrize("gradient", ["central", True, np.zeros(2)])
def test_a_wrong_gradient_argument_is_named(gradient):
    with pytest.raises((TypeError, ValueError), match="gradient must be"):
        tw.compile(lambda w: w @ w, [1.0, 2.0], gradient=gradient)


@pytest.mark.parametrize("row", [0, 2])
def test_an_index_out_of_range_names_its_row(row):
    groups = np.where(np.arange(20) == row, 2, 0)
    with pytest.raises(IndexError, match=f"index 2 .* size 2, first in row {row}"):
        tw.minimize(lambda w, k: w[k] ** 2, [1.0, 1.0], groups)


@pytest.mark.parametrize("gradient", [None, "finite differences"])
@pytest.mark.parametrize(("start", "row"), [(5.0, 0), (5.0, 7), (0.0, 7)])
def test_the_users_exception_arrives_unchanged(gradient, start, row):
    error = LookupError("mine")

    def cost(w, k):
        if w > 3 and k == row:
            raise error
        return (w - 4) ** 2

    with pytest.raises(LookupError) as caught:
        tw.minimize(cost, start, np.arange(20), gradient=gradient)
    assert caught.value is error


def test_a_cost_that_changes_its_arguments_changes_no_data():
    def cost(w, x, y):
        x *= w
        w[:] = 0
        return (x.sum() - y) ** 2

    data = X.copy()
    for gradient in ("exact", "finite differences"):
        result = tw.minimize(cost, [0.0, 0.0], (data, Y), gradient=gradient)
        np.testing.assert_allclose(result.params, [1, -2], rtol=1e-6)
    np.testing.assert_array_equal(data, X)
