from collections import namedtuple

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import talweg as tw
from talweg.backends import cost_model
from talweg.objective import prediction
from talweg.objective.programs import quantities

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(203, 3)) * (RANDOM.random((203, 3)) < 0.7)
LAYERS = [{"W": RANDOM.normal(size=shape), "b": 0.1} for shape in [(3, 5), (5, 4)]]


def network(layers, x):
    hidden = tw.dropout(np.tanh(x @ layers[0]["W"] + layers[0]["b"]), 0.5)
    return hidden @ layers[1]["W"] + layers[1]["b"]


@pytest.fixture(params=["interpreted", "compiled"])
def _back_end(request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr(quantities, "plan", lambda *_: quantities.Plan(True, 16))
        monkeypatch.setattr(prediction, "_PIECE", 400)
        monkeypatch.setattr(cost_model.Loop, "interpret", None)


@pytest.mark.usefixtures("_back_end")
@pytest.mark.parametrize("table", [np.array, sparse.csr_array, lambda x: da.from_array(x, (99, 3))])
def test_every_row_gets_the_functions_results(table):
    def classify(layers, x):
        scores = network(layers, x)
        return scores.reshape(2, 2), scores.argmax(), scores[0] > 0, layers[0]["b"]

    found, scores = tw.apply(classify, LAYERS, table(X)), network(LAYERS, X)
    expected = scores.reshape(-1, 2, 2), scores.argmax(1), scores[:, 0] > 0, np.full(len(X), 0.1)
    for a, b in zip(found, expected, strict=True):
        assert a.dtype == b.dtype and a == pytest.approx(b)


def test_several_arrays_give_several_arguments():
    found = tw.apply(lambda w, x, k: w[k] * x if x > 0 else 0.0, [2, 3], ([1, -1, 4], [0, 1, 1]))
    assert found.tolist() == [2, 0, 12]


def test_a_function_that_does_not_trace_is_called():
    with pytest.warns(UserWarning, match="row by row"):
        found = tw.apply(lambda w, x: "yes" if w * x > 1 else "no", 2, [0, 1])
    assert found.tolist() == ["no", "yes"]


def test_errors_name_their_row():
    def checked(w, x):
        if x < 0:
            raise ValueError("negative")
        return w * x

    with pytest.raises(ValueError, match=r"(?s)negative.*row 2"):
        tw.apply(checked, 1, [1, 2, -3])
    with pytest.raises(IndexError, match=r"index 5.*row 1"):
        tw.apply(lambda w, k: w[k], [1, 2], [0, 5])
    with pytest.raises(ValueError, match=r"shape \(1,\) in row 0, but \(2,\) in row 1"):
        tw.apply(lambda w, x: x[x > w], 0, [[1, -1], [1, 2]])
    with pytest.raises(TypeError, match="params must be a number"):
        tw.apply(checked, None, [1, 2])


Normal = namedtuple("Normal", "mean deviation")


@pytest.mark.usefixtures("_back_end")
def test_results_keep_their_containers_and_share_no_memory_with_the_rows():
    found = tw.apply(
        lambda w, x: {"law": Normal(w * x, abs(x[0])), "pair": [w, x[1]], "x": x}, 2, X
    )
    assert np.array_equal(found["law"].mean, 2 * X)
    assert np.array_equal(found["law"].deviation, abs(X[:, 0]))
    assert np.array_equal(found["pair"], np.c_[np.full(len(X), 2), X[:, 1]])
    assert np.array_equal(found["x"], X) and not np.shares_memory(found["x"], X)
