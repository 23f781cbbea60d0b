import numpy as np
import pytest
from scipy import optimize

import talweg as tw


def valley(x, a=1.0):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (a - x[0]) ** 2


def slope(x, a):
    return np.array([-400 * x[0] * (x[1] - x[0] ** 2) - 2 * (a - x[0]), 200 * (x[1] - x[0] ** 2)])


def minimize(function=valley, **options):
    return optimize.minimize(function, [-1.2, 1], method=tw.scipy_method, **options)


@pytest.mark.parametrize(
    ("function", "jac"),
    [
        (valley, None),
        (valley, "2-point"),
        (valley, slope),
        (lambda x, a: (valley(x, a), slope(x, a)), True),
        (lambda x, a: np.array([valley(x, a)]), None),
    ],
)
def test_args_and_every_form_of_jac(function, jac):
    result = minimize(function, args=(2.0,), jac=jac)
    assert isinstance(result, optimize.OptimizeResult)
    assert (result.success, result.status) == (True, 0) and result.nfev > result.nit > 0
    assert result.x == pytest.approx([2, 4], rel=1e-7)


def test_scipys_own_test_function():
    assert minimize(optimize.rosen).x == pytest.approx([1, 1], rel=1e-6)


@pytest.mark.parametrize("bounds", [[(None, 0.5), (-2, None)], optimize.Bounds(-2, 0.5)])
def test_bounds(bounds):
    assert minimize(bounds=bounds).x == pytest.approx([0.5, 0.25], rel=1e-6)


def test_maxiter_and_tol():
    result = minimize(options={"maxiter": 2})
    assert (result.success, result.status, result.nit) == (False, 1, 2)
    options = {"learning_rate": "backtrack"}
    loose, tight = (
        minimize(lambda x: x @ ([1, 3] * x), tol=t, options=options) for t in (0.1, 1e-9)
    )
    assert loose.nit < tight.nit


def test_both_forms_of_callback():
    points, costs = [], []

    def stopper(intermediate_result):
        costs.append(intermediate_result.fun)
        if len(costs) == 3:
            raise StopIteration

    assert minimize(callback=points.append).nit == len(points)
    assert minimize(callback=stopper).status == 99
    assert costs == pytest.approx([valley(x) for x in points[:3]])


def test_what_it_cannot_use_is_named():
    with pytest.raises(ValueError, match="no general constraints"):
        minimize(constraints={"type": "eq", "fun": sum})
    with pytest.raises(ValueError, match="3 bounds for 2"):
        minimize(bounds=[(0, 1)] * 3)
    with pytest.warns(optimize.OptimizeWarning, match="gtol"):
        minimize(options={"gtol": 1e-3})


def test_inside_basinhopping():
    def wells(x):
        return (x[0] ** 2 - 1) ** 2 + 0.3 * x[0]

    options = {"minimizer_kwargs": {"method": tw.scipy_method}, "niter": 10, "stepsize": 2}
    result = optimize.basinhopping(wells, [1.0], seed=0, **options)
    assert result.x == pytest.approx(np.roots([4, 0, -4, 0.3]).min(), rel=1e-4)
