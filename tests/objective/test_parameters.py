import pickle
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import talweg as tw
from talweg.objective import Parameters
from talweg.trace.nesting import leaves, mapped

Layer = namedtuple("Layer", "W b")
TARGET = [{"W": np.array([[1.0, -2.0], [3.0, 4.0]]), "b": -5.0}, (np.array([6.0, 7.0]), 8.0)]
START = mapped(np.zeros_like, TARGET)


def distance(w):
    first, (vector, last) = w
    parts = first["W"], first["b"], vector, last
    return sum(np.sum((a - b) ** 2) for a, b in zip(parts, leaves(TARGET), strict=True)) / 2


def flat(nest):
    return np.concatenate([np.ravel(each) for each in leaves(nest)])


arrays = st.lists(st.integers(1, 3), max_size=2).map(np.ones)
nests = st.recursive(
    arrays,
    lambda inner: (
        st.dictionaries(st.sampled_from("abc"), inner, min_size=1)
        | st.lists(inner, min_size=1, max_size=3)
        | st.tuples(inner, inner)
    ),
    max_leaves=8,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(nests)
def test_every_element_has_its_place_and_its_name(start):
    parameters = Parameters(start)
    x = np.arange(float(flat(start).size))
    assert np.array_equal(flat(parameters.unflatten(x)), x)
    assert np.array_equal(parameters.flatten(parameters.unflatten(x)), x)
    for position in range(x.size):
        assert parameters.positions(parameters.name(position)).tolist() == [position]


def test_names():
    parameters = Parameters({"net": [Layer(np.ones((1, 2)), 0.0), {"b": [1, 2]}], "scale": 1})
    assert [*map(parameters.name, range(6))] == [
        "net[0].W[0, 0]", "net[0].W[0, 1]", "net[0].b", "net[1].b[0]", "net[1].b[1]", "scale",
    ]  # fmt: skip
    found = {"net[1]": [3, 4], "net[0].W[0,1]": [1], "scale": [5], "net[1].b[2]": [], "c": []}
    assert {name: parameters.positions(name).tolist() for name in found} == found
    assert Parameters([{"b": 1, "c": 2}, {"b": [3, 4]}]).positions("b").tolist() == [0, 2, 3]
    assert Parameters({"b": 1, "inner": {"b": 2}}).positions("b").tolist() == [0]


def test_what_numpy_makes_one_array_of_is_one():
    assert Parameters([np.ones(3), (1, 2, 3)]).unflatten(np.zeros(6)).shape == (2, 3)
    assert Parameters({"a": (1, 2)}).unflatten(np.zeros(2))["a"].shape == (2,)
    strengths = Parameters([np.ones(2), np.ones(2)]).spread([1, [2, 3]], 0, "l2")
    assert strengths.tolist() == [1, 1, 2, 3]


@pytest.mark.parametrize("gradient", ["exact", "finite differences"])
def test_a_result_has_the_form_of_the_start(gradient):
    result = tw.minimize(distance, START, gradient=gradient)
    for nest in result.params, result.gradient, result.history.params:
        assert mapped(lambda _: 0, nest) == [{"W": 0, "b": 0}, (0, 0)]
    assert flat(result.params) == pytest.approx(flat(TARGET))
    assert result.history.params[0]["W"].shape == (len(result.history), 2, 2)
    assert "w[0].W[1, 0]" in pickle.loads(pickle.dumps(result)).summary()


def test_a_named_tuple_keeps_its_fields():
    def cost(w):
        return np.sum((w.W - 2) ** 2) + (w.b - 3) ** 2

    assert tw.minimize(cost, Layer(np.zeros(2), 0), gradient="exact").params.b == pytest.approx(3)


def test_a_gradient_of_the_users_is_nested_too():
    def gradient(w):
        return [{key: w[0][key] - TARGET[0][key] for key in "Wb"}, [w[1][0] - [6, 7], w[1][1] - 8]]

    result = tw.minimize(distance, START, gradient=gradient, starts=[mapped(np.ones_like, START)])
    assert flat(result.params) == pytest.approx(flat(TARGET))


def test_penalties_and_bounds_follow_the_nesting():
    result = tw.minimize(
        distance,
        START,
        l2=[{"W": 1}, 0],
        l1=[0, (2, None)],
        lower=[{"b": -1}, None],
        upper=[9, 4.5],
    )
    assert flat(result.params) == pytest.approx([0.5, -1, 1.5, 2, -1, 4, 4.5, 4.5])


def test_a_checkpoint_knows_the_nesting(tmp_path):
    options = {"method": "adam", "learning_rate": 0.1, "checkpoint": tmp_path / "run.npz"}
    tw.minimize(distance, START, max_iter=3, **options)
    resumed = tw.minimize(distance, START, max_iter=6, **options)
    whole = tw.minimize(distance, START, max_iter=6, method="adam", learning_rate=0.1)
    assert np.array_equal(flat(resumed.params), flat(whole.params))
    with pytest.raises(ValueError, match="another set of parameters"):
        tw.minimize(lambda w: distance(w["all"]), {"all": START}, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l2": [1, 2, 3]}, r"l2 has 3 items, but start has 2"),
        ({"l2": {"W": 1}}, r"l2 must be a list, as start is"),
        ({"l1": [{"V": 1}, 0]}, r"l1\[0\] has the key 'V', but start\[0\] has \['W', 'b'\]"),
        ({"lower": [{"W": [0, 0]}, 0]}, r"lower\[0\]\['W'\] has shape \(2,\)"),
        ({"l2": [0, (0, -1)]}, r"is -1.0 for w\[1\]\[1\]"),
        ({"starts": [[{"b": 0}, START[1]]]}, r"starts\[0\]\[0\] lacks the key 'W'"),
        ({"start": [{"W": "a"}]}, r"start\[0\]\['W'\] must be a number"),
        ({"start": [{}, {}]}, "no numbers"),
    ],
)
def test_a_mismatch_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tw.minimize(distance, **{"start": START} | options)


def test_a_start_that_contains_itself_is_refused():
    start = {"a": 1.0}
    start["b"] = start
    with pytest.raises(ValueError, match="32 deep"):
        Parameters(start)


def test_the_labels_of_pandas_name_the_parameters():
    start = pd.Series([0.0, 1.0], ["offset", "slope"])
    result = tw.minimize(lambda w: np.sum((w - 3) ** 2), start, fixed=["slope"])
    assert result.names == ["offset", "slope"] and result.params == pytest.approx([3, 1])
    assert "slope " in result.summary(None)
    table = pd.DataFrame(0.0, range(2), ["a", "b"])
    nested = Parameters({"beta": start, "W": table, "v": pd.Series([0.0, 0.0], [1, 0])})
    names = [nested.name(k) for k in (1, 3, 4, 6)]
    assert names == ["beta[slope]", "W[0, b]", "W[1, a]", "v[0]"]
    assert [nested.positions(name).item() for name in (*names, "beta[1]")] == [1, 3, 4, 6, 1]
