"""`compile` against closed forms, on data small enough for NumPy and large enough for LLVM."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from scipy.special import expit

import talweg as tw
from talweg.backends.native import jit


def logistic(w, x, y):
    z = x @ w["weights"] + w["bias"]
    return np.logaddexp(0, z) - y * z


def problem(rows, columns=5):
    random = np.random.default_rng(0)
    X = random.integers(0, 4, (rows, columns)).astype(float)
    return {"weights": random.normal(size=columns), "bias": 0.3}, X, random.random(rows) < 0.4


def assert_logistic(objective, w, X, y, weights=None, scale=None, tolerance=1e-11):
    weights = np.ones(len(y)) if weights is None else weights
    weights = weights * (scale or 1 / weights.sum())
    design = np.c_[X, np.ones(len(y))]
    z = design @ np.r_[w["weights"], w["bias"]]
    value, gradient = objective.value_and_gradient(w)
    expected = weights @ (np.logaddexp(0, z) - y * z)
    assert [value, objective.value(w)] == pytest.approx([expected] * 2, rel=tolerance)
    found = np.r_[gradient["weights"], gradient["bias"]]
    np.testing.assert_allclose(found, weights * (expit(z) - y) @ design, tolerance, tolerance)
    hessian = design.T * (weights * expit(z) * expit(-z)) @ design
    np.testing.assert_allclose(objective.hessian(w), hessian, tolerance, tolerance)


FORMS = {
    "C order": np.asarray,
    "Fortran order": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "uint8": lambda X: X.astype(np.uint8),
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "big-endian": lambda X: X.astype(">f8"),
    "pandas": lambda X: pd.DataFrame(X).astype({0: "Int64"}),
    "polars": pl.DataFrame,
    "CSR": scipy.sparse.csr_matrix,
    "COO": scipy.sparse.coo_array,
}


@pytest.mark.parametrize("rows", [1, 37, 30_011])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_data(form, rows):
    w, X, y = problem(rows)
    assert_logistic(tw.compile(logistic, w, (FORMS[form](X), y)), w, X, y)


@pytest.mark.parametrize("rows", [20, 30_011])
def test_weights_sums_and_float32(rows):
    w, X, y = problem(rows)
    weights = np.arange(rows) % 3.0
    spoiled = np.where(weights[:, None] > 0, X, np.nan)  # rows of weight zero are skipped
    objective = tw.compile(logistic, w, (spoiled, y), sample_weight=weights, reduction="sum")
    assert_logistic(objective, w, X, y, weights, scale=1)
    assert_logistic(tw.compile(logistic, w, (X, y), dtype=np.float32), w, X, y, tolerance=2e-5)


def test_penalties():
    start = {"a": [1.0, -2.0], "b": 3.0}
    objective = tw.compile(lambda w: w["b"], start, l1={"a": [1, 2]}, l2={"b": 4})
    value, gradient = objective.value_and_gradient(start)
    assert (value, gradient["a"].tolist(), gradient["b"]) == (3 + 5 + 18, [1, -2], 13)
    np.testing.assert_array_equal(objective.hessian(start), np.diag([0, 0, 4]))


def test_threads_change_no_bit():
    w, X, y = problem(400_000)
    one, three = (tw.compile(logistic, w, (X, y), threads=n) for n in (1, 3))
    np.testing.assert_equal(one.value_and_gradient(w), three.value_and_gradient(w))
    np.testing.assert_array_equal(one.hessian(w), three.hessian(w))


def test_a_refit_compiles_nothing_and_a_compiled_cost_keeps_its_captured_values():
    def objective(rows):
        return tw.compile(lambda w, x: np.exp(rate * w * x), 1.0, np.ones(rows))

    rate = 0.3
    first = objective(50_000)
    first.value_and_gradient(1.0)
    compiled, rate = jit.compiled.cache_info().misses, 0.7
    assert objective(70_001).value_and_gradient(1.0)[1] == pytest.approx(0.7 * np.exp(0.7))
    assert first.value_and_gradient(1.0)[1] == pytest.approx(0.3 * np.exp(0.3))
    assert jit.compiled.cache_info().misses == compiled > 0


@pytest.mark.parametrize("rows", [6, 60_000])
def test_indexed_rows_and_a_branch_that_is_nan(rows):
    def cost(w, group, x):
        return np.where(x > 0, w[group] * np.log(w[-1] * x), 0.0)

    group, x = np.resize([0, 1, -3], rows), np.resize([np.e, 0.0, np.e], rows)
    value, gradient = tw.compile(cost, np.ones(3), (group, x)).value_and_gradient([2, 5, 1])
    assert [value, *gradient] == pytest.approx([4 / 3, 2 / 3, 0, 4 / 3])


@pytest.mark.parametrize("rows", [10, 60_000])
def test_an_index_out_of_range_names_its_row(rows):
    group = np.zeros(rows, int)
    group[rows - 2] = 3
    with pytest.raises(IndexError, match=f"index 3 .* size 3, first in row {rows - 2}"):
        tw.compile(lambda w, k: w[k] ** 2, np.ones(3), group).value(np.ones(3))


def test_gauss_newton_leaves_out_the_residuals_curvature():
    t, w = np.linspace(0, 1, 9), np.array([2.0, -1.0])
    cost = tw.compile(lambda w, t: 0.5 * (w[0] * np.exp(w[1] * t) - 7) ** 2, w, t).cost
    jacobian = np.c_[np.exp(-t), 2 * t * np.exp(-t)]
    found = cost.curvature(w, np.eye(2), gauss_newton=True)
    np.testing.assert_allclose(found, jacobian.T @ jacobian / 9)
    assert not tw.compile(lambda w, t: np.log((w[0] - t) ** 2 + 1), w, t).cost.is_least_squares


@pytest.mark.parametrize("steps", [1, np.inf], ids=["interpreted", "compiled"])
@pytest.mark.parametrize("batch", [1, 4])
def test_lazy_l2_gives_the_textbook_iterates(batch, steps):
    w, X, y = problem(30, 40)
    X *= X == 3
    objective = tw.compile(logistic, w, (scipy.sparse.csr_array(X), y), l2={"weights": 3.0})
    found, expected = objective.parameters.flatten(w), objective.parameters.flatten(w)
    stepper = objective.cost.stepper(
        lambda w, gradient, rate, count: w - rate * gradient, batch, steps
    )
    stepper([found], 0, np.full(1200, 0.05))
    design, l2 = np.c_[X, np.ones(30)], np.r_[np.full(40, 3.0), 0]
    for start in np.resize(np.arange(0, 30, batch), 1200):
        rows, labels = design[start : start + batch], y[start : start + batch]
        expected -= 0.05 * ((expit(rows @ expected) - labels) @ rows / len(rows) + l2 * expected)
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"data": (np.ones(3), np.ones(4))}, ValueError, r"data\[0\] has 3, data\[1\] has 4"),
        ({"data": (np.ones(0), np.ones(0))}, ValueError, "no rows"),
        (
            {"data": ([1, 2, 3], [1, np.nan, None])},
            ValueError,
            r"data\[1\] is NaN in row 1 \(2 rows",
        ),
        ({"data": (pd.DataFrame({"a": [1, "x"]}), [1, 2])}, TypeError, "'x' in row 1, column 'a'"),
        ({"data": [np.ones(3), np.ones(3)]}, TypeError, "Pass a tuple"),
        ({"data": (np.ones(2, "m8[s]"), [1, 2])}, TypeError, "must hold numbers"),
        ({"sample_weight": [1, -1]}, ValueError, "-1.0 in row 1"),
        ({"sample_weight": [0, 0]}, ValueError, "weight .* zero"),
        ({"sample_weight": [1]}, ValueError, "each of the 2 rows"),
        ({"start": [1, np.inf]}, ValueError, r"w\[1\] is inf"),
        ({"start": "one"}, TypeError, "start must be a number"),
        ({"start": {"a": 1}, "l2": {"b": 1}}, ValueError, "has the key 'b'"),
        ({"l1": -1}, ValueError, "l1 must be finite and not negative"),
        ({"l2": [1, 2]}, ValueError, r"l2 has shape \(2,\)"),
        ({"reduction": "max"}, ValueError, '"mean" or "sum"'),
        ({"dtype": int}, ValueError, "float64 or np.float32"),
        ({"threads": 0}, ValueError, "at least 1"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        tw.compile(
            lambda w, x, y: w * x * y, **{"start": 1.0, "data": ([1, 2], [3, 4]), **arguments}
        )


def two_predictors(w, x, y):
    scale, table = np.exp(w[0]), w[1:13].reshape(3, 4)
    scores = table @ x[:4] + w[13:16] * scale
    return np.log(np.sum(np.exp(scores))) * np.tanh(np.sin(x) @ w[16:]) + np.sum(w**4) * y


def one_layer(w, x, y):
    hidden = np.tanh(x[:3] @ w[:12].reshape(3, 4) + w[12:16])
    return (hidden @ np.cos(w[16:20]) - y) ** 2 + w[20] ** 4


@pytest.mark.parametrize("gauss_newton", [False, True])
@pytest.mark.parametrize("rows", [300, 20_011])
@pytest.mark.parametrize("cost", [two_predictors, one_layer])
def test_the_hessian_by_channels_is_that_by_directions(cost, rows, gauss_newton):
    _, X, y = problem(rows)
    w = np.random.default_rng(1).normal(size=21)
    flat = tw.compile(cost, w, (X, y), sample_weight=np.arange(rows) % 3).cost
    expected = flat.changed(calls=0).curvature(w, np.eye(21), gauss_newton)
    np.testing.assert_allclose(flat.hessian(w, gauss_newton), expected, atol=1e-10)


@pytest.mark.parametrize("calls", [0, 1000], ids=["interpreted", "compiled"])
def test_the_hessian_of_least_squares_is_the_gram_matrix(calls):
    _, X, y = problem(50_003)
    w = np.ones((5, 2))
    flat = tw.compile(lambda w, x, y: np.sum([1, 3] * (x @ w - y) ** 2), w, (X, y)).cost
    expected = np.kron(X.T @ X / len(X), np.diag([2, 6]))
    np.testing.assert_allclose(flat.changed(calls=calls).hessian(w.ravel()), expected, atol=1e-12)


COPIES = [copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))]


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copy_keeps_the_captured_values_the_penalties_and_the_checks_of_indices(duplicate):
    rate = np.array([2.0, 3.0])
    original = tw.compile(lambda w, x: rate[0] * (w - x) ** 2, 0.0, [1, 3], l1=1, l2=4)
    rate[0] = 7
    objective = duplicate(original)
    assert objective.value_and_gradient(1.0) == (4 + 1 + 2, -4 + 1 + 4)
    assert objective.hessian(1.0) == 4 + 4
    indexed = duplicate(tw.compile(lambda w: w[np.floor(w[0]).astype(int)], [0.5, 4]))
    assert indexed.value([1.5, 4]) == 4
    with pytest.raises(IndexError, match="index 2 on an axis of size 2"):
        indexed.value([2.5, 4])


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_cost_that_is_not_traced_is_copied_as_a_function(duplicate):
    objective = duplicate(tw.compile(np.cosh, 1.0, gradient=np.sinh))
    assert objective.value_and_gradient(2.0) == pytest.approx((np.cosh(2), np.sinh(2)))


def test_a_deep_copy_has_rows_of_its_own():
    rows = np.array([1.0, 3.0])
    objective = copy.deepcopy(tw.compile(lambda w, x: w * x, 0.0, rows))
    rows[:] = 0
    assert objective.value(1.0) == 2


def test_rows_on_dask_are_not_pickled():
    rows = pytest.importorskip("dask.array").ones(4, chunks=2)
    with pytest.raises(TypeError, match=r"cannot be pickled .* rows are Dask"):
        pickle.dumps(tw.compile(lambda w, x: w * x, 0.0, rows))
