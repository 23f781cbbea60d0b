import pickle
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import optimize

import talweg as tw


def valley(x, a=1.0):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (a - x[0]) ** 2


def slope(x, a=1.0):
    return np.array([-400 * x[0] * (x[1] - x[0] ** 2) - 2 * (a - x[0]), 200 * (x[1] - x[0] ** 2)])


def minimize(function=valley, **options):
    return optimize.minimize(function, [-1.2, 1], method=tw.scipy_method, **options)


@pytest.mark.parametrize(
    ("function", "jac"),
    [
        (valley, None),
        (valley, "2-point"),
        (valley, slope),
        (valley, lambda x, a: slope(x, a)[:, None]),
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


@pytest.mark.parametrize(
    "bounds",
    [
        [(None, 0.5), (-2, None)],
        optimize.Bounds(-2, 0.5),
        [(np.full(1, -2), np.full(1, 0.5)), (0, None)],
    ],
)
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
    with pytest.raises(ValueError, match="3 bounds for 2"):
        minimize(bounds=[(0, 1)] * 3)
    with pytest.warns(optimize.OptimizeWarning, match="use: xatol"):
        minimize(options={"xatol": 1e-3})


def test_inside_basinhopping():
    def wells(x):
        return (x[0] ** 2 - 1) ** 2 + 0.3 * x[0]

    options = {"minimizer_kwargs": {"method": tw.scipy_method}, "niter": 10, "stepsize": 2}
    result = optimize.basinhopping(wells, [1.0], seed=0, **options)
    assert result.x == pytest.approx(np.roots([4, 0, -4, 0.3]).min(), rel=1e-4)


def barrier(x):
    return np.inf if x[0] <= 0 else x[0] - np.log(x[0])


def test_basinhopping_survives_a_step_outside_the_domain():
    options = {"method": tw.scipy_method}
    result = optimize.basinhopping(barrier, [1.0], 10, stepsize=2, seed=0, minimizer_kwargs=options)
    assert result.x == pytest.approx([1], abs=1e-4) and result.minimization_failures > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gradient", [None, "finite differences", np.ones_like])
@pytest.mark.parametrize(
    ("function", "value"), [(barrier, np.inf), (lambda x: np.log(x[0]), np.nan)]
)
def test_a_start_outside_the_domain_is_a_failure_and_no_error(function, value, gradient):
    options = {"gradient": gradient, "return_all": True}
    result = minimize(function, bounds=[(-1, 1)] * 2, options=options)
    assert (result.success, result.status, result.nit) == (False, 2, 0)
    np.testing.assert_equal([result.x, result.fun, result.allvecs], [[-1, 1], value, [[-1, 1]]])
    assert "not finite at the start" in result.message and not result.talweg.converged


def test_so_is_a_start_without_a_slope():
    result = minimize(lambda x: np.cbrt(x[1] - 1) + x[0])
    assert (result.success, result.fun) == (False, -1.2)
    assert "gradient is not finite" in result.message


def test_a_bad_further_start_is_still_an_error():
    with pytest.raises(ValueError, match=r"starts\[0\]"):
        minimize(lambda x: barrier(-x), options={"starts": [[1, 1]]})


@pytest.mark.parametrize("form", ["differences", "apart", "joint"])
def test_nfev_and_njev_count_the_calls(form):
    points, gradient = [], Mock(side_effect=slope)

    def cost(x):
        points.append(tuple(x))
        return (valley(x), slope(x)) if form == "joint" else valley(x)

    jac = {"differences": None, "apart": gradient, "joint": True}[form]
    result = minimize(cost, jac=jac, options={"gradient": "finite differences"})
    assert result.x == pytest.approx([1, 1], rel=1e-6) and result.nfev == len(points)
    assert np.diff(points, axis=0).any(axis=1).all()  # never twice in a row at one point
    if form == "apart":
        assert result.njev == gradient.call_count
    if form == "differences":
        assert result.nit < result.njev < result.nfev / 4


def test_a_counted_cost_is_traced_and_its_passes_count():
    calls = []

    def cost(x, a):
        calls.append(1)
        return valley(x, a)

    result = minimize(cost, args=(2.0,), options={"gradient": "exact"})
    assert result.njev == result.talweg.evaluations
    assert result.nfev == result.njev + len(calls)


def test_a_difference_from_the_trace_names_the_users_function():
    calls = []

    def cost(x, a):
        calls.append(1)
        return valley(x, a) + len(calls)

    with pytest.raises(ValueError, match=r"test_scipy_front\.py.*where its trace gives"):
        minimize(cost, args=(2.0,), options={"gradient": "exact"})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [
        {"maxiter": np.inf, "maxfun": np.inf},
        {"maxiter": 100.1},
        {"gtol": 0, "ftol": 0},
        {"gtol": 1e3, "norm": 2, "xrtol": 0.1, "c1": 0.1, "c2": 0.5, "hess_inv0": np.eye(2)},
        {"eps": 1e-3, "finite_diff_rel_step": 1e-3, "workers": map},
        {"maxcor": 3, "maxls": 1, "maxfun": 15000, "iprint": -1, "disp": None},
    ],
)
def test_the_options_of_bfgs_and_lbfgsb(options):
    result = minimize(options=options)
    assert result.success and result.x == pytest.approx([1, 1], rel=1e-7)


def test_a_tol_of_one():
    result = minimize(tol=1.0)
    assert result.success and result.fun < 0.01 * valley([-1.2, 1])


def test_ftol_is_relative_and_gtol_tightens():
    def run(**options):
        options |= {"learning_rate": "backtrack"}
        return minimize(lambda x: 1 + x @ ([1, 3] * x), options=options)

    loose, usual, tight = run(ftol=1e-2), run(), run(gtol=1e-7)
    assert loose.nit < usual.nit < tight.nit
    assert loose.fun < 1.01 and abs(tight.jac).max() < 1e-6 < abs(usual.jac).max()


def test_a_gtol_that_is_out_of_reach_is_told():
    result = minimize(lambda x: 1e20 * np.sum((x**2 - 2) ** 2), options={"gtol": 1e-5})
    assert result.success and "above gtol" in result.message
    assert "gtol" not in minimize(options={"gtol": 1e-5}).message


@pytest.mark.parametrize(("gradient", "most"), [("exact", 15), ("finite differences", 200)])
def test_maxfun_ends_the_iteration_that_passes_it(gradient, most):
    def run(**options):
        return minimize(options={"gradient": gradient, **options})

    result = run(maxfun=most)
    assert (result.success, result.status) == (False, 1) and "maxfun" in result.message
    left = iter(range(result.nit - 2))
    sooner = minimize(options={"gradient": gradient}, callback=lambda x: next(left))
    assert sooner.nit == result.nit - 1 and sooner.nfev - 1 <= most < result.nfev


def test_maxcor_is_the_memory_of_lbfgs():
    result = minimize(options={"method": "lbfgs", "maxcor": 1})
    short = tw.minimize(valley, [-1.2, 1], method=tw.methods.LBFGS(1))
    assert result.nit == short.iterations != minimize(options={"method": "lbfgs"}).nit


def test_return_all_and_disp(capsys):
    points = []
    result = minimize(callback=points.append, options={"return_all": True, "disp": True})
    np.testing.assert_equal(result.allvecs, [[-1.2, 1], *points])
    assert capsys.readouterr().out.startswith("converged")


def test_differences_do_not_know_the_slope_of_a_fixed_parameter():
    bounds = [(2, 2), (None, None)]
    assert minimize(bounds=bounds).jac == pytest.approx([2, 0], abs=1e-6)
    result = minimize(bounds=bounds, options={"gradient": "finite differences"})
    assert result.jac == pytest.approx([np.nan, 0], abs=1e-4, nan_ok=True)
    assert result.hess_inv == pytest.approx(np.diag([0, 1 / 200]), rel=1e-5)


@pytest.mark.parametrize("gradient", ["exact", "finite differences", slope])
def test_hess_inv_is_an_array_and_an_operator(gradient):
    result = minimize(options={"gradient": gradient})
    expected = np.linalg.inv(optimize.rosen_hess(np.ones(2)))
    assert np.diag(result.hess_inv) == pytest.approx(np.diag(expected), rel=1e-4)
    assert result["hess_inv"].todense() == pytest.approx(expected, rel=1e-4)
    assert result.hess_inv.matvec([1, 2]) == pytest.approx(expected @ [1, 2], rel=1e-4)
    assert pickle.loads(pickle.dumps(result)).hess_inv == pytest.approx(expected, rel=1e-4)


def test_hess_inv_where_there_is_none():
    assert np.isnan(minimize(lambda x: x[0] ** 2).hess_inv).all()
    assert not hasattr(pickle.loads(pickle.dumps(minimize())), "hess_inv")
    centre = np.zeros(2)
    result = minimize(lambda x: np.sum((x - centre) ** 2), jac=lambda x: 2 * (x - centre))
    centre += 1
    with pytest.raises(ValueError, match="has changed since the fit"):
        result["hess_inv"]


def test_hess_inv_keeps_to_the_active_constraints():
    """On the unit circle, −5·cos(angle) has the curvature 5 along the tangent (0.8, −0.6)."""
    circle = {"type": "eq", "fun": lambda x: x @ x - 1}
    result = minimize(lambda x: -3 * x[0] - 4 * x[1], constraints=circle)
    assert result.hess_inv == pytest.approx(np.outer([0.8, -0.6], [0.8, -0.6]) / 5, rel=1e-5)
    slack = minimize(constraints={"type": "ineq", "fun": lambda x: 9 - x @ x})
    assert slack.hess_inv == pytest.approx(np.linalg.inv(optimize.rosen_hess([1, 1])), rel=1e-4)
