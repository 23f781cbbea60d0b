import numpy as np
import pytest

import talweg as tw

START = {"a": 1.0, "b": np.array([2.0, 3.0]), "layer": {"a": 4.0, "c": 5.0}}


def cost(w):
    return w["a"] ** 2 + w["b"] @ w["b"] + w["layer"]["a"] ** 2 + w["layer"]["c"] ** 2


@pytest.mark.parametrize(
    ("fixed", "left"),
    [([], 0), ("b", 13), (["b[1]"], 9), ({"layer"}, 41), (("layer.c", "b[0]"), 29)],
)
@pytest.mark.parametrize("method", ["auto", "gd"])
def test_fixed_parameters_stay_at_their_start(fixed, left, method):
    result = tw.minimize(cost, START, fixed=fixed, method=method)
    assert result.converged
    assert result.cost == pytest.approx(left, abs=1e-8)


def test_further_starts_leave_them_too():
    result = tw.minimize(lambda w: w @ w, [1.0, 2], fixed="w[1]", starts=[[3.0, 4]])
    assert result.params == pytest.approx([0, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": ["d"]}, r"no parameter has that name. The names are a, b\[0\]"),
        ({"fixed": {"a": 2}}, "list of names"),
        ({"fixed": "b", "upper": 2.5}, r"b\[1\] is fixed at its start, 3, which lies outside"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tw.minimize(cost, START, **options)
