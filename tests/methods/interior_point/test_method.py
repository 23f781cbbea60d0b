"""Expected values are closed forms, planted solutions, or those of Hock and Schittkowski (1981)."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse, special
from scipy.optimize import LinearConstraint, NonlinearConstraint

import talweg as tw
from benchmarks import planted


def equal(function):
    return {"type": "eq", "fun": function}


def at_least_zero(function):
    return {"type": "ineq", "fun": function}


def hs71(w):
    return w[0] * w[3] * (w[0] + w[1] + w[2]) + w[2]


HS71 = {
    "lower": 1,
    "upper": 5,
    "constraints": [at_least_zero(lambda w: np.prod(w) - 25), equal(lambda w: w @ w - 40)],
}
HS71_START, HS71_BEST = [1.0, 5, 5, 1], [1, 4.7429996, 3.8211500, 1.3794083]


def test_a_published_problem_with_its_multipliers():
    result = tw.minimize(hs71, HS71_START, **HS71)
    assert result.converged
    assert result.params == pytest.approx(HS71_BEST, abs=1e-6)
    assert result.params[0] == 1
    assert np.concatenate(result.multipliers) == pytest.approx([0.5522937, -0.1614686], abs=1e-6)
    assert result.violation < 1e-13
    assert "Active: constraints[0]." in result.notes


def test_no_evaluation_crosses_a_bound():
    seen = []

    def cost(w):
        seen.append(w.copy())
        return hs71(w)

    result = tw.minimize(cost, HS71_START, gradient="finite differences", **HS71)
    assert result.converged
    assert np.min(seen) >= 1 and np.max(seen) <= 5


@pytest.mark.parametrize("seed", range(12))
def test_planted_solutions(seed):
    problem = planted.solvable(seed)
    result = tw.minimize(problem.cost, problem.start, **problem.options)
    assert result.converged
    assert result.params / problem.units == pytest.approx(
        problem.solution / problem.units, abs=1e-6
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.floats(-3, 3).map(lambda x: round(x, 2)), min_size=6, max_size=6))
def test_projection_on_the_simplex_has_exact_zeros(values):
    target = np.array(values)
    level = ((np.cumsum(np.sort(target)[::-1]) - 1) / np.arange(1, 7)).max()
    total = equal(lambda w: w.sum() - 1)
    result = tw.minimize(
        lambda w: np.sum((w - target) ** 2), np.ones(6), lower=0, constraints=total
    )
    assert result.converged
    assert result.params == pytest.approx(np.maximum(target - level, 0), abs=1e-9)
    assert not result.params[target < level - 1e-6].any()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("cost_unit", [1e-12, 1e12])
def test_units_do_not_matter(unit, cost_unit):
    circle = equal(lambda w: w @ w - 2 * unit**2)
    result = tw.minimize(lambda w: cost_unit * w.sum(), [3 * unit, unit], constraints=circle)
    assert result.converged
    assert result.params == pytest.approx([-unit, -unit], rel=1e-9, abs=0)
    assert result.multipliers[0] == pytest.approx(-cost_unit / unit / 2, rel=1e-8, abs=0)


def test_a_start_of_zeros_tells_nothing_of_the_units():
    units = np.array([1e-9, 1e7])
    disc = at_least_zero(lambda w: 2.5 - np.sum((w / units) ** 2))
    result = tw.minimize(lambda w: np.sum((w / units - [3, 1]) ** 2), [0.0, 0], constraints=disc)
    assert result.converged
    assert result.params / units == pytest.approx([1.5, 0.5])


def test_the_start_that_defeats_a_plain_line_search():
    """Wächter and Biegler's example (2000), which needs the search for a feasible point."""
    rows = equal(lambda w: [w[0] ** 2 - w[1] - 1, w[0] - w[2] - 0.5])
    result = tw.minimize(lambda w: w[0], [-2.0, 1, 1], lower=[None, 0, 0], constraints=rows)
    assert result.converged
    assert result.params == pytest.approx([1, 0, 0.5])


def test_a_start_where_the_constraint_has_no_slope():
    result = tw.minimize(
        lambda w: w @ (w * [1, 2]), [0.0, 0], constraints=equal(lambda w: w @ w - 1)
    )
    assert result.converged
    assert np.abs(result.params) == pytest.approx([1, 0], abs=1e-8)


def test_problems_in_which_everything_vanishes():
    side = at_least_zero(lambda w: w[0] - 2 * w[1])
    result = tw.minimize(lambda w: w @ w, [0.0, 0], constraints=side)
    assert result.converged and not result.params.any()
    rows = [equal(lambda w: w @ w - 1), at_least_zero(lambda w: w[1] - 0.5)]
    result = tw.minimize(lambda w: 0 * w[0], [3.0, 1], constraints=rows)
    assert result.converged and result.violation < 1e-14


def test_a_start_far_out_on_a_tail():
    line = equal(lambda w: w[0] - w[1] - 1)
    result = tw.minimize(lambda w: -np.exp(-(w @ w)), [5.0, 4], lower=-9, upper=9, constraints=line)
    assert result.converged
    assert result.params == pytest.approx([0.5, -0.5])


def test_constraints_that_leave_no_interior():
    sides = [at_least_zero(lambda w: w[0] + w[1] - 1), at_least_zero(lambda w: 1 - w[0] - w[1])]
    rows = [*sides, equal(lambda w: w[2]), equal(lambda w: 2 * w[2])]
    result = tw.minimize(
        lambda w: np.sum((w - [2, 1, 1]) ** 2), np.ones(3), lower=0, constraints=rows
    )
    assert result.converged
    assert result.params == pytest.approx([1, 0, 0], abs=1e-9)


def test_a_linear_program_ends_on_its_vertex():
    rng = np.random.default_rng(0)
    a, prices = rng.random((12, 8)), -rng.random(8)
    rows = LinearConstraint(a, ub=1)
    result = tw.minimize(lambda w: prices @ w, np.zeros(8), lower=0, constraints=rows)
    peer = optimize.linprog(prices, a, np.ones(12))
    assert result.converged
    assert result.params == pytest.approx(peer.x, abs=1e-12)
    assert result.multipliers[0] == pytest.approx(peer.ineqlin.marginals, abs=1e-10)


def test_a_start_on_a_bound_where_the_slope_is_infinite():
    result = tw.minimize(
        lambda p: special.xlogy(p, p).sum(),
        [1.0, 0, 0, 0],
        lower=0,
        constraints=equal(lambda p: p.sum() - 1),
    )
    assert result.converged
    assert result.params == pytest.approx(np.full(4, 0.25))


def test_data_named_parameters_and_fixed_ones():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(300, 2))
    y = x @ [0.5, 0.8] + 3 + rng.normal(size=300)
    result = tw.minimize(
        lambda w, x, y: (x @ w["mix"] + w["offset"] - y) ** 2,
        {"mix": np.zeros(2), "offset": 3.0},
        (x, y),
        fixed=["offset"],
        constraints=equal(lambda w: w["mix"].sum() - 1),
    )
    contrast = x[:, 0] - x[:, 1]
    first = contrast @ (y - 3 - x[:, 1]) / (contrast @ contrast)
    assert result.converged and result.params["offset"] == 3
    assert result.params["mix"] == pytest.approx([first, 1 - first])


def test_l1_gives_exact_zeros():
    target = np.array([3.0, 0.2, -0.3, -2])
    result = tw.minimize(
        lambda w: 0.5 * np.sum((w - target) ** 2),
        np.ones(4),
        l1=1,
        constraints=equal(lambda w: w.sum()),
    )
    assert result.converged
    assert result.params.tolist() == [pytest.approx(1.5), 0, 0, pytest.approx(-1.5)]


@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_long_chain_is_sparse(as_matrix):
    y = np.linspace(0, 1, 3000) + np.random.default_rng(2).normal(0, 0.1, 3000)
    steps = sparse.eye_array(2999, 3000, k=1) - sparse.eye_array(2999, 3000)
    rising = LinearConstraint(steps, 0) if as_matrix else NonlinearConstraint(np.diff, 0, np.inf)
    result = tw.minimize(lambda w: np.sum((w - y) ** 2), y, constraints=rising)
    assert result.converged
    assert result.params == pytest.approx(optimize.isotonic_regression(y).x, abs=1e-7)


def test_a_resumed_run_has_the_same_bits(tmp_path):
    whole = tw.minimize(hs71, HS71_START, **HS71)
    for budget in (3, 5, None):
        part = tw.minimize(hs71, HS71_START, max_iter=budget, checkpoint=tmp_path / "c", **HS71)
        assert part.status == ("budget" if budget else "converged")
    assert np.array_equal(part.history.params, whole.history.params)
    for others in (HS71["constraints"][:1], [], [HS71["constraints"][0], equal(lambda w: w @ w)]):
        with pytest.raises(ValueError, match="from a run with another"):
            options = HS71 | {"constraints": others}
            tw.minimize(hs71, HS71_START, checkpoint=tmp_path / "c", **options)


def test_the_callback_stops_it():
    result = tw.minimize(hs71, HS71_START, callback=lambda state: state.iteration == 2, **HS71)
    assert (result.status, result.iterations, len(result.history)) == ("stopped", 2, 3)
    assert result.violation > 0


def test_several_starts_tell_minima_apart():
    outside = at_least_zero(lambda w: w**2 - 1)
    result = tw.minimize(lambda w: (w - 0.1) ** 2, 3.0, starts=[-3.0, 2.0], constraints=outside)
    assert [each.params for each in result.minima] == pytest.approx([1, -1])


def test_many_fits_and_least_squares_keep_the_constraints():
    options = {"constraints": equal(lambda w: w.sum() - 1), "fixed": "w[2]"}
    rows = np.random.default_rng(3).normal(size=(40, 5, 3))
    many = tw.minimize_each(
        lambda w, y: np.sum((w - y) ** 2), np.zeros(3), tw.each(rows), **options
    )
    means = rows.mean(axis=1)
    assert many.params[:, 0] == pytest.approx((1 + means[:, 0] - means[:, 1]) / 2)
    one = tw.least_squares(lambda w: w - means[0], np.zeros(3), **options)
    assert one.params == pytest.approx(many.params[0])


def test_as_a_method_of_scipy():
    options = {"bounds": [(1, 5)] * 4, "constraints": HS71["constraints"]}
    ours = optimize.minimize(hs71, HS71_START, method=tw.scipy_method, **options)
    assert ours.success and ours.maxcv < 1e-12
    assert ours.x == pytest.approx(HS71_BEST, abs=1e-6)
    assert ours.multipliers == pytest.approx([-0.1614686, 0.5522937], abs=1e-6)


def test_a_step_does_not_cross_a_pole_to_a_lower_branch():
    def cost(w):
        return 1 / (w[0] - 1) + 10 * w[0] + w[1] ** 2

    result = tw.minimize(cost, [30.0, 2], constraints=equal(lambda w: w[1] - 1))
    assert result.converged
    assert result.params == pytest.approx([1 + 0.1**0.5, 1])


@pytest.mark.parametrize("seed", range(4))
def test_the_filter_is_not_emptied_for_ever(seed):
    """From afar the distances are nearly linear, so that steps overshoot and come round again."""
    random = np.random.default_rng(seed)
    points = np.r_[random.uniform(-0.6, 0.6, (30, 2)), [[1, 0], [-1, 0]]]
    points += random.normal(size=2) * 10 ** random.uniform(0, 4)
    inside = {"type": "ineq", "fun": lambda w: w[2] - np.linalg.norm(points - w[:2], axis=1)}
    result = tw.minimize(lambda w: w[2], [0.0, 0, 1], lower=[None, None, 0], constraints=inside)
    assert result.converged and result.cost == pytest.approx(1)
