import numpy as np
import pytest
from scipy import special
from scipy.optimize import LinearConstraint

import talweg as tw
from benchmarks import planted
from talweg.optimality.active import active_constraints
from talweg.optimality.constrained import judge

pytestmark = pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")

CIRCLE = {"type": "eq", "fun": lambda w: w @ w - 1}


def verdict_at(cost, x, multipliers, constraints, **options):
    problem = tw.minimize(cost, x, constraints=constraints, max_iter=0, **options)._problem
    point = problem.evaluate(np.array(x, float))._replace(multipliers=np.array(multipliers, float))
    with np.errstate(all="ignore"):
        return judge(problem, point, True)


def test_only_the_minimum_on_a_circle_passes():
    assert verdict_at(lambda w: w[0], [-1, 0], [0.5], CIRCLE).status == "converged"
    top = verdict_at(lambda w: w[0], [1, 0], [-0.5], CIRCLE)
    assert "saddle" in top.message and top.escape.value < 0.99
    assert "predicts" in verdict_at(lambda w: w[0], [-0.8, 0.6], [0.4], CIRCLE).message
    assert "breaks constraints[0]" in verdict_at(lambda w: w[0], [-1.001, 0], [0.5], CIRCLE).message


def test_a_multiplier_of_the_wrong_sign_proves_nothing():
    row = {"type": "ineq", "fun": lambda w: w[0] - 1}
    assert verdict_at(lambda w: (w[0] - 2) ** 2, [1], [2], row).status == "stalled"
    assert verdict_at(lambda w: w[0] ** 2, [1], [-2], row).status == "converged"
    assert verdict_at(lambda w: w[0] ** 2, [1.1], [-2.2], row).status == "stalled"


def test_a_parameter_that_has_vanished_excuses_no_breach():
    row = {"type": "eq", "fun": lambda w: w[0] / w[1] - 1}
    problem = tw.minimize(lambda w: 0 * w[0], [1.0, 1], constraints=row, max_iter=0)._problem
    with np.errstate(all="ignore"):
        assert "breaks" in judge(problem, problem.evaluate(np.array([2e-20, 1e-20])), False).message


def test_an_inflection_is_no_minimum():
    row = {"type": "eq", "fun": lambda w: w[0] - w[1]}
    found = verdict_at(lambda w: 1 + (w[0] - 1) ** 3, [1, 1], [0], row, lower=-5)
    assert found.status == "stalled" and found.escape.value < 1


def test_curvature_counts_only_where_the_bounds_allow_a_move():
    row, start = {"type": "eq", "fun": lambda w: w[2] - 1}, [0, 0, 1]
    assert verdict_at(lambda w: w[0] * w[1], start, [0], row, lower=0).status == "converged"
    assert verdict_at(lambda w: -w[0] * w[1], start, [0], row, lower=0, upper=1).escape


@pytest.mark.parametrize(
    "cost",
    [lambda w: -w[0], lambda w: -np.log(w[0]), lambda w: 1 + 1 / w[0], lambda w: np.exp(-w[0])],
)
def test_no_minimum(cost):
    row = {"type": "eq", "fun": lambda w: w[0] - 2 * w[1]}
    assert tw.minimize(cost, [1.0, 1], lower=0.1, constraints=row).status == "unbounded"


def test_a_level_face_is_noted():
    result = tw.minimize(np.sum, [3.0, 1], lower=0, constraints=LinearConstraint([1, 1], 1))
    assert result.converged and result.cost == pytest.approx(1)
    assert any("not unique" in note for note in result.notes)


@pytest.mark.parametrize("seed", range(10))
def test_conflicts_are_named(seed):
    problem = planted.infeasible(seed)
    result = tw.minimize(problem.cost, problem.start, **problem.options)
    assert result.status == "infeasible" and result.violation > 0
    assert all(name in result.message for name in problem.culprits)
    assert "constraints[0]" not in result.message


def test_a_conflict_names_rows_and_bounds():
    rows = LinearConstraint([[1, 0, 1], [0, 1, 0]], [-np.inf, 3], [9, np.inf])
    with pytest.warns(tw.ConvergenceWarning):
        result = tw.minimize(lambda w: w @ w, np.zeros(3), upper=2, constraints=rows)
    assert "no point meets constraints[0] (row 1) within the bounds of w[1]." in result.message
    assert result.violation == pytest.approx(1)


def test_what_standard_errors_are_told():
    rows = [CIRCLE, {"type": "ineq", "fun": lambda w: w[1] + 5}]
    result = tw.minimize(lambda w: w[0], [0.3, 0.5], constraints=rows)
    active = active_constraints(result._problem, result._point)
    assert active.jacobian == pytest.approx(np.array([[-2, 0]]), abs=1e-9)
    assert active.curvature == pytest.approx(np.eye(2))


def test_errors_never_ignore_an_active_constraint():
    y = np.random.default_rng(0).normal(size=(50, 2))

    def errors(side):
        row = LinearConstraint([1, 1], side)
        result = tw.minimize(lambda w, y: np.sum((w - y) ** 2), [1.0, 1], y, constraints=row)
        return result.standard_errors()

    assert errors(-9) == pytest.approx(y.std(axis=0) / 50**0.5)
    expected, found = (y[:, 0] - y[:, 1]).std() / 2 / 50**0.5, errors(1)
    assert found == pytest.approx([expected] * 2)


@pytest.mark.parametrize("seed", [0, 5, 8, 13, 18])
def test_a_cost_that_ignores_a_common_scale_does_not_run_off(seed):
    random = np.random.default_rng(seed)
    matrix = (root := random.normal(size=(6, 6))) @ root.T
    outside = {"type": "ineq", "fun": lambda w: w @ w - 1}
    start = random.normal(size=6)
    result = tw.minimize(lambda w: w @ matrix @ w / (w @ w), start, constraints=outside)
    assert result.converged and result.cost == pytest.approx(np.linalg.eigvalsh(matrix)[0])


@pytest.mark.parametrize("seed", range(20))
def test_the_spare_terms_of_an_exact_fit_do_not_run_off(seed):
    start = np.random.default_rng(seed).uniform(0.2, 3, 6)
    t, total = np.linspace(0, 5, 30)[:, None], {"type": "eq", "fun": lambda w: w[::2].sum() - 2}

    def cost(w):
        return np.sum((np.exp(-w[1::2] * t) @ w[::2] - 2 * np.exp(-0.7 * t[:, 0])) ** 2)

    result = tw.minimize(cost, start, lower=0, constraints=total)
    assert result.converged and result.cost < 1e-15, result


def test_a_ratio_runs_off_where_a_constraint_fixes_its_scale():
    total = {"type": "eq", "fun": lambda w: w.sum() - 1}
    start = np.random.default_rng(0).uniform(1, 2, 3) * [1e3, -2e3, 1e3]
    result = tw.minimize(lambda w: -(w @ [1, -3, 1]) / np.sqrt(w @ w), start, constraints=total)
    assert result.status == "unbounded", result


@pytest.mark.parametrize("seed", range(6))
def test_a_ratio_has_its_minimum_in_a_subspace(seed):
    random = np.random.default_rng(seed)
    normal, start = random.normal(size=(2, 5))
    matrix, basis = np.diag([1.0, 2, 3, 5, 8]), np.linalg.svd(normal[None])[2][1:]
    across = {"type": "eq", "fun": lambda w: w @ normal}
    result = tw.minimize(lambda w: w @ matrix @ w / (w @ w), start, constraints=across)
    assert result.converged, result
    assert result.cost == pytest.approx(np.linalg.eigvalsh(basis @ matrix @ basis.T)[0])


@pytest.mark.parametrize(("term", "total"), [(np.square, 3e8), (np.square, 1e12), (np.exp, 150)])
def test_the_cost_rises_as_far_as_the_constraints_need(term, total):
    fixed = {"type": "eq", "fun": lambda w: w.sum() - total}
    result = tw.minimize(lambda w: term(w).sum(), np.zeros(3), constraints=fixed)
    assert result.converged and result.params == pytest.approx([total / 3] * 3), result


def beside_a_constraint(cost, start, data=None, kind="ineq"):
    """The fit of `cost`, with two more parameters that a circle keeps from their best values."""
    circle = {"type": kind, "fun": lambda w: 1 - w[-2:] @ w[-2:]}

    def padded(w, *row):
        return cost(w[:-2], *row) + 0.01 * np.sum((w[-2:] - 1) ** 2)

    return tw.minimize(padded, np.append(start, [0.1, 0.2]), data, constraints=circle)


@pytest.mark.parametrize("kind", ["eq", "ineq"])
@pytest.mark.parametrize(
    ("curve", "truth"),
    [
        (lambda w, t: w[0] * np.tanh(0.3 * w[1] * t), lambda t: 0.3 * t + 0.002 * t**3),
        (lambda w, t: w[0] / (1 + np.exp(w[1] - 0.3 * t)), lambda t: 0.2 * np.exp(0.35 * t)),
    ],
)
def test_a_curve_that_fits_only_in_a_limit_runs_off(curve, truth, kind):
    t = np.linspace(0.1, 10, 40)
    result = beside_a_constraint(
        lambda w, t, y: (curve(w, t) - y) ** 2, [1, 1], (t, truth(t)), kind
    )
    assert result.status == "unbounded" and "w[0]" in result.message, result


@pytest.mark.parametrize("kind", ["eq", "ineq"])
@pytest.mark.parametrize("seed", range(10))
def test_a_ratio_of_some_of_the_parameters_has_a_minimum(seed, kind):
    matrix = np.random.default_rng(seed).normal(size=(5, 5))
    matrix += matrix.T
    result = beside_a_constraint(lambda w: w @ matrix @ w / (w @ w), np.ones(5), kind=kind)
    best = np.linalg.eigvalsh(matrix)[0] + 0.01 * (np.sqrt(2) - 1) ** 2
    assert result.converged and result.cost == pytest.approx(best), result


@pytest.mark.parametrize("start", [1.0, 3.0, 7.0])
def test_noise_makes_no_minimum_of_degrees_of_freedom_that_run_off(start):
    def student(w, x):
        scale = special.gammaln(w[0] / 2) - special.gammaln((w[0] + 1) / 2) + np.log(w[0]) / 2
        return scale + (w[0] + 1) / 2 * np.log1p(x * x / w[0])

    assert not beside_a_constraint(student, [start], np.linspace(-1, 1, 333)).converged


@pytest.mark.parametrize(
    ("cost", "row", "kind"),
    [
        (lambda w: np.exp(-w[0]), lambda w: w[1] - w[0] ** 2, "ineq"),
        (lambda w: np.exp(-w[0]), lambda w: w[1] - w[0] ** 2, "eq"),
        (lambda w: 1 + np.exp(-w[0]), lambda w: w[1] - w[0] ** 2, "ineq"),
        (lambda w: w[0] ** 2, lambda w: w[0] * w[1] - 1, "eq"),
    ],
)
def test_a_cost_tends_to_its_limit_along_a_curved_constraint(cost, row, kind):
    result = tw.minimize(cost, [0.5, 1.0], constraints={"type": kind, "fun": row})
    assert result.status == "unbounded", result


def test_a_constraint_far_ahead_ends_the_way_to_a_limit():
    wall = {"type": "ineq", "fun": lambda w: 1000 - w[0] - w[1] ** 2}
    result = tw.minimize(lambda w: 1 + np.exp(-w[0]), [0.0, 1.0], constraints=wall)
    assert result.status != "unbounded" and result.cost == pytest.approx(1), result


def test_a_cone_is_followed_to_its_tip():
    below = {"type": "ineq", "fun": lambda w: w[-1] - w[:-1] ** 2}
    start = np.append(np.arange(1, 21) * np.repeat([1, -1], 10), 0.0)
    result = tw.minimize(lambda w: w[-1], start, constraints=below)
    assert result.converged and result.cost == pytest.approx(0, abs=1e-8), result


@pytest.mark.parametrize("options", [{}, {"dtype": np.float32}, {"tol": 1e-4}])
@pytest.mark.parametrize("seed", range(8))
def test_a_market_neutral_sharpe_ratio_has_a_maximum(seed, options):
    random = np.random.default_rng(seed)
    risk = (root := random.normal(size=(6, 6))) @ root.T / 150 + 0.01 * np.eye(6)
    returns, neutral = random.uniform(0.02, 0.1, 6), {"type": "eq", "fun": lambda w: w.sum()}
    result = tw.minimize(
        lambda w: -(returns @ w) / np.sqrt(w @ risk @ w),
        random.normal(size=6),
        constraints=neutral,
        **options,
    )
    basis = np.eye(6)[:, 1:] - np.eye(6)[:, :1]
    best = np.sqrt(returns @ basis @ np.linalg.solve(basis.T @ risk @ basis, basis.T @ returns))
    assert result.converged and result.cost == pytest.approx(-best, rel=1e-3), result


@pytest.mark.parametrize("kind", ["eq", "ineq"])
def test_an_arbitrage_does_not_pass_once_its_gain_dwarfs_the_curvature(kind):
    risks, gains = np.array([[1.0, 0.5], [1.0, 0.5], [0.25, 2.0]]), np.array([0.05, 0.06, 0.04])
    result = beside_a_constraint(lambda w: np.sum((w @ risks) ** 2) - gains @ w, [0] * 3, kind=kind)
    assert not result.converged, result


@pytest.mark.parametrize("kind", ["eq", "ineq"])
@pytest.mark.parametrize("reading", [2.0, 3.0, 5.0])
def test_a_scale_that_collapses_on_equal_readings_is_no_minimum(reading, kind):
    def normal(w, x):
        return np.log(w[1]) + 0.5 * ((x - w[0]) / w[1]) ** 2

    assert not beside_a_constraint(normal, [0, 1], np.full(9, reading), kind).converged
