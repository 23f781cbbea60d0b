"""A masked or missing value is never fitted, through any interface."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import talweg as tw
from talweg.estimators import Classifier, Regressor

X = np.arange(12.0)
HIDDEN = X == 3
Y = np.ma.masked_array(np.where(HIDDEN, -999, 2 * X + 1), HIDDEN)
TABLE = np.ma.column_stack([X, Y])


class Column(np.ma.MaskedArray):
    """As in Astropy's tables."""


def line(w, x, y):
    return np.sum((w[0] * x + w[1] - y) ** 2)


def lazy(array):
    return da.from_array(array, chunks=5, asarray=False)


MASKED = {
    "array": Y,
    "integers": Y.astype(int),
    "complex": Y.astype(complex),
    "objects": Y.astype(object),
    "subclass": Y.view(Column),
    "table": TABLE,
    "list of rows": list(TABLE),
    "list of numbers": list(Y),
    "dask": lazy(Y),
}
NULLS = {
    "Float64": pd.Series(Y.tolist(), dtype="Float64"),
    "Int64": pd.Series(Y.astype(int).tolist(), dtype="Int64"),
    "boolean": pd.Series((Y > 5).tolist(), dtype="boolean"),
    "category": pd.Series(Y.astype(int).tolist(), dtype="category"),
    "pandas on Arrow": pd.Series(Y.astype(int).tolist(), dtype="int64[pyarrow]"),
    "frame": pd.DataFrame({"x": X, "y": pd.array(Y.tolist(), "Float64")}),
    "polars": pl.Series(Y.astype(int).tolist()),
    "Arrow": pa.array((Y > 5).tolist()),
}
pytestmark = pytest.mark.filterwarnings("ignore:Warning. converting a masked element")


@pytest.mark.parametrize("entry", [tw.minimize, tw.compile])
@pytest.mark.parametrize("name", MASKED | NULLS)
def test_in_data(entry, name):
    state = "masked or NaN" if name in MASKED else "NaN"
    with pytest.raises(ValueError, match=rf"data\[1\] is {state} in row 3 \(1 row"):
        entry(line, [1.0, 1.0], (X, (MASKED | NULLS)[name]))


@pytest.mark.parametrize("y", [Y, lazy(Y), NULLS["Int64"]])
def test_a_row_of_weight_zero_may_be_missing(y):
    result = tw.minimize(line, [1.0, 1.0], (X, y), sample_weight=~HIDDEN)
    np.testing.assert_allclose(result.params, [2, 1])


@pytest.mark.parametrize("x", [X, lazy(X)])
@pytest.mark.parametrize("weights", [abs(Y), lazy(abs(Y)), NULLS["Int64"], NULLS["boolean"]])
def test_in_the_weights(x, weights):
    with pytest.raises((ValueError, TypeError), match="sample_weight"):
        tw.minimize(line, [1.0, 1.0], (x, X), sample_weight=weights)


@pytest.mark.parametrize("name", ["start", "lower", "upper", "l1", "l2"])
def test_in_a_setting(name):
    options = {"start": np.ones(12), name: abs(Y)}
    with pytest.raises(ValueError, match=f"{name} is masked in row 3"):
        tw.minimize(lambda w: w @ w, **options)


@pytest.mark.filterwarnings("ignore:Finite differences")
@pytest.mark.parametrize("y", [Y, Y.view(Column), NULLS["Float64"], NULLS["Int64"]])
@pytest.mark.parametrize("total", [np.sum, np.mean, lambda terms: terms.sum()])
def test_a_captured_array_keeps_its_own_arithmetic(y, total):
    result = tw.minimize(lambda w: total((y - w[0] * X - w[1]) ** 2), [1.0, 1.0])
    np.testing.assert_allclose(result.params, [2, 1], atol=1e-6)


@pytest.mark.filterwarnings("ignore:Finite differences")
@pytest.mark.parametrize(
    "cost", [lambda w, k: (w - Y[k]) ** 2, lambda w, k: np.ma.log(w - 5 * k) ** 2]
)
def test_a_masked_cost_is_no_number(cost):
    with pytest.raises(ValueError, match=r"not finite.*row 3"):
        tw.minimize(cost, 12.0, np.arange(12))


@pytest.mark.parametrize("wrap", [np.asanyarray, lazy])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
def test_in_an_estimator(wrap, method, name):
    given = {"X": X[:, None], "y": X % 2, "sample_weight": X + 1}
    given[name] = np.ma.masked_array(given[name], HIDDEN)
    given = {key: wrap(value) for key, value in given.items()}
    classes = {"classes": [0, 1]} if method == "partial_fit" else {}
    for estimator, options in ((Regressor(), {}), (Classifier(), classes)):
        with pytest.raises(ValueError, match=f"{name} is masked in row 3"):
            getattr(estimator, method)(**given, **options)


def test_in_a_prediction():
    model = Regressor().fit(X[:, None], X)
    with pytest.raises(ValueError, match="X is masked in row 3"):
        model.predict(Y[:, None])


def test_a_mask_that_hides_nothing_changes_nothing():
    y = np.ma.masked_array(2 * X + 1)
    np.testing.assert_allclose(tw.minimize(line, [1.0, 1.0], (X, y)).params, [2, 1])
    np.testing.assert_allclose(Regressor().fit(y[:, None], y).coef_, [1])
