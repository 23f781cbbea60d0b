import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

import talweg as tw


def fit(constraints, **options):
    return tw.minimize(lambda w: np.sum((w - 2) ** 2), [0.5, 0], constraints=constraints, **options)


def opaque(w):
    return 2 - sum(float.fromhex(float(each).hex()) ** 2 for each in w)


@pytest.mark.parametrize(
    "constraints",
    [
        {"type": "ineq", "fun": lambda w, r: r - w @ w, "args": (2,)},
        ({"type": "EQ", "fun": lambda w: (w[0] - 1, w[1] - 1)},),
        iter([NonlinearConstraint(lambda w: np.outer(w, w), -1, 1)]),
        LinearConstraint([1, 1], 0, 2),
        [LinearConstraint(np.eye(2), ub=[1, np.inf]), LinearConstraint([[0, 1]], 1, 1)],
        {"type": "ineq", "fun": opaque, "jac": lambda w: -2 * w},
    ],
)
@pytest.mark.filterwarnings("error")
def test_forms(constraints):
    result = fit(constraints)
    assert result.converged
    assert result.params == pytest.approx([1, 1])


@pytest.mark.parametrize("none", [None, (), [], {"type": "eq", "fun": lambda w: w[:0]}])
def test_no_constraints(none):
    result = fit(none, method="lbfgs")
    assert result.params == pytest.approx([2, 2])
    assert (result.multipliers, result.violation) == ([], 0)


def test_differences_are_announced():
    with pytest.warns(UserWarning, match=r"Finite differences are used for constraints\[0\]"):
        result = fit({"type": "ineq", "fun": opaque})
    assert result.converged and "constraints[0]" in result.notes[0]
    assert result.params == pytest.approx([1, 1])


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (lambda w: w[0], "must be a dict"),
        (Bounds(0, 1), "Bounds go in lower="),
        ({"type": ">=", "fun": np.sum}, 'must be "eq"'),
        ({"type": "eq", "func": np.sum}, "has the key 'func'"),
        ({"type": "eq", "fun": 1}, "must be a function"),
        ({"type": "ineq", "fun": lambda w: w[0] >= 1}, "True or False"),
        ({"type": "eq", "fun": lambda w: None}, "return statement"),
        ({"type": "eq", "fun": lambda w: np.log(w - 1)}, "not finite at the start"),
        ({"type": "eq", "fun": opaque, "jac": lambda w: np.eye(2)}, r"shape \(1, 2\)"),
        (LinearConstraint([1, 1, 1], 0), "each of the 2 parameters"),
        (LinearConstraint([1, np.nan], 0), "must be finite"),
        (NonlinearConstraint(lambda w: w, [0, 0, 0], 1), "has 2 values"),
        (NonlinearConstraint(lambda w: w, [0, 2], 1), r"constraints\[0\] in row 1"),
    ],
)
def test_mistakes(constraints, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(constraints)


@pytest.mark.parametrize("method", ["adam", "gd", "lbfgs"])
def test_other_methods_refuse_by_name(method):
    with pytest.raises(ValueError, match=f'method="{method}" takes bounds, but no constraints'):
        fit(LinearConstraint([1, 1], 0), method=method)
