"""Fits in lanes have the answers of the full solver, and of closed forms."""

import dask.array as da
import numpy as np
import pytest
from scipy.integrate import odeint
from scipy.optimize import curve_fit

import talweg as tw
from benchmarks import agreement
from talweg.driver.many import jobs, solving

X = np.linspace(0, 3, 12)
COUNT = 60
RANDOM = np.random.default_rng(0)
Y = RANDOM.uniform(1, 2, (COUNT, 1)) * np.exp(-X) + RANDOM.normal(0, 0.05, (COUNT, len(X)))


@pytest.fixture(autouse=True)
def few_fits_take_lanes(monkeypatch):
    price = jobs.least_fits
    monkeypatch.setattr(jobs, "least_fits", lambda *problem: price(*problem) / 1e4)


def in_lanes(fits):
    return len(fits) - len(fits._ends.verdicts)


def decay(w, x, y):
    return (w[0] * np.exp(-w[1] * x) - y) ** 2


@pytest.mark.parametrize(
    "name", ["decay", "Hill", "bounded", "lasso", "Huber", "Student", "logistic"]
)
def test_each_lane_agrees_with_minimize(name, monkeypatch):
    monkeypatch.setattr(solving, "FEWEST", 10)
    fits, outcomes = agreement.compared(agreement.FAMILIES[name], 40)
    assert set(outcomes) == {"same"} and in_lanes(fits) >= 30


def test_each_setting_reaches_its_own_lane():
    """The minimum of Σ a·(w − y)² + l1·|w| + ½·l2·w² within bounds has a closed form."""
    random = np.random.default_rng(1)
    weights, (l1, l2, upper) = random.random(Y.shape), random.uniform(0.1, 4, (3, COUNT))
    weights[:, 0], y = 0, np.where(X == 0, np.nan, 4 * Y)
    settings = {"l1": {"a": tw.each(l1)}, "l2": tw.each(l2), "upper": {"a": tw.each(upper / 2)}}
    fits = tw.minimize_each(
        lambda w, y: (w["a"] - y) ** 2 + 0.1 * abs(w["a"]) + (w["b"] - 1) ** 2,
        {"b": 0.0, "a": tw.each(-l1)},
        tw.each(y),
        sample_weight=tw.each(weights),
        reduction="sum",
        **settings,
    )
    total, pull = weights.sum(axis=1), 2 * np.nansum(weights * y, axis=1)
    expected = np.clip((pull - l1 - 0.1 * total) / (2 * total + l2), 0, upper / 2)
    np.testing.assert_allclose(fits.params["a"], expected, atol=1e-12)
    np.testing.assert_allclose(fits.params["b"], 2 * total / (2 * total + l2))
    assert in_lanes(fits) == COUNT
    assert fits[np.argmax(expected == upper / 2)].notes == ["On its upper bound: a."]


def test_what_minimize_refuses_is_invalid():
    y, weights, starts = Y.copy(), np.ones(Y.shape), np.ones((COUNT, 2))
    y[3, 4], weights[5, 1], weights[7], starts[9, 0] = np.nan, -1, 0, np.inf
    with pytest.warns(tw.ConvergenceWarning, match="4 invalid"):
        fits = tw.minimize_each(
            lambda w, x, y: decay(w, x, np.where(y > 0, y, 0)),
            tw.each(starts),
            (X, tw.each(y)),
            sample_weight=tw.each(weights),
        )
    assert list(np.flatnonzero(fits.status == "invalid")) == [3, 5, 7, 9]
    assert in_lanes(fits) == COUNT - 4


def test_neither_threads_nor_neighbours_change_a_bit(tmp_path):
    np.save(tmp_path / "y.npy", np.tile(Y, (50, 1)))
    data = X, tw.each(np.load(tmp_path / "y.npy", mmap_mode="r"))
    one, two = (tw.minimize_each(decay, [3.0, 3.0], data, threads=n).params for n in (1, 2))
    assert (one == two).all() and (one.reshape(50, COUNT, 2) == one[:COUNT]).all()


def test_exact_fits_and_integer_rows():
    level = np.arange(12) % 2
    sizes = RANDOM.integers(1, 9, (COUNT, 2))
    y = tw.each(sizes[:, level] * 2 ** np.arange(12))
    fits = tw.minimize_each(
        lambda w, k, level, y: (w[level] * w[2] ** k - y) ** 2,
        [3, 3, 2.1],
        (np.arange(12), level, y),
    )
    np.testing.assert_allclose(fits.params, np.c_[sizes, np.full(COUNT, 2)], rtol=1e-9)
    assert in_lanes(fits) == COUNT


def test_a_cost_that_only_the_interpreter_runs():
    series = Y.reshape(COUNT, 1, -1)
    fits = tw.minimize_each(lambda w, y: np.cosh(np.sort(y) - w * X).sum(), 0.0, tw.each(series))
    alone = tw.minimize(lambda w: np.cosh(np.sort(Y[7]) - w * X).sum(), 0.0)
    assert fits.params[7] == pytest.approx(alone.params) and in_lanes(fits) == COUNT


def test_a_stationary_point_that_is_no_minimum_is_left():
    starts = np.zeros(COUNT)
    for cost in (lambda w: w**4 - w**2, lambda w: w**2 - abs(np.sin(w)), lambda w: w**4 + w**3):
        assert (tw.minimize_each(cost, tw.each(starts)).cost < -0.1).all()


def test_the_budget_holds_in_lanes():
    fits = tw.minimize_each(decay, [3.0, 3.0], (X, tw.each(Y)), max_iter=1)
    assert (fits.status == "budget").all() and (fits.iterations == 1).all()


def test_fixed_parameters_stay_at_each_start():
    rates = np.linspace(0.5, 2, COUNT)
    fits = tw.minimize_each(
        lambda w, x, y: decay([w["size"], w["rate"]], x, y),
        {"size": 1.0, "rate": tw.each(rates)},
        (X, tw.each(Y)),
        fixed="rate",
    )
    shapes = np.exp(-rates[:, None] * X)
    np.testing.assert_allclose(fits.params["size"], (shapes * Y).sum(1) / (shapes**2).sum(1))
    assert (fits.params["rate"] == rates).all() and in_lanes(fits) == COUNT


def test_lanes_are_used_though_most_fits_are_empty():
    y = np.r_[np.full((100, len(X)), np.nan), Y]
    with pytest.warns(tw.ConvergenceWarning, match="100 invalid"):
        assert in_lanes(tw.minimize_each(decay, [3.0, 3.0], (X, tw.each(y)))) == COUNT


@pytest.mark.parametrize("grouped", [False, True])
def test_dask_runs_the_fits_by_partitions(grouped):
    y, starts = np.where(np.arange(COUNT)[:, None] < 25, np.nan, Y), tw.each(Y[:, :2])
    order = np.random.default_rng(2).permutation(Y.size)
    groups, places = np.divmod(order, len(X))

    def fitted(wrap):
        data = (wrap(X[places]), wrap(y.ravel()[order])) if grouped else (X, tw.each(wrap(y)))
        with pytest.warns(tw.ConvergenceWarning, match="25 invalid"):
            return tw.minimize_each(decay, starts, data, groups=groups if grouped else None)

    here, there = (
        fitted(np.asarray),
        fitted(lambda a: da.from_array(a, (len(a) // 3, -1)[: a.ndim])),
    )
    np.testing.assert_array_equal(there.params, here.params)
    np.testing.assert_array_equal(there.standard_errors(), here.standard_errors())
    assert in_lanes(there) == COUNT - 25 and "NaN" in there[24].message


def poisson(w, x, y):
    return np.exp(w[0] - w[1] * x) - y**2 * (w[0] - w[1] * x)


@pytest.mark.parametrize(
    ("cost", "kind", "options"),
    [
        (decay, "least_squares", {}),
        (decay, "sandwich", {"l2": 0.01, "upper": [1.8, 9]}),
        (decay, "chi_square", {"sample_weight": X, "reduction": "sum"}),
        (decay, "least_squares", {"fixed": ["w[1]"]}),
        (decay, "least_squares", {"lower": [1.5, 1]}),
        (decay, "sandwich", {"l1": tw.each(np.c_[np.zeros(COUNT), np.geomspace(0.01, 2, COUNT)])}),
        (poisson, "likelihood", {}),
        (lambda w, x, y: decay(w, x, y) + 1, "least_squares", {}),
    ],
)
def test_errors_in_lanes_are_those_of_each_result(cost, kind, options):
    fits = tw.minimize_each(cost, [1.0, 1.0], (X, tw.each(Y)), **options)
    expected = [result.standard_errors(kind) for result in fits]
    np.testing.assert_allclose(fits.standard_errors(kind), expected, rtol=1e-7)
    _, is_quick = fits._source.errors(fits, np.arange(COUNT), kind)
    assert cost.__name__ == "<lambda>" or is_quick.all()


def test_a_rate_that_runs_off_has_no_minimum():
    """The first row alone lies above the curve, so a second decay fits it by vanishing at once."""
    y = np.exp(-X) + 0.5 * (X == 0) - 0.02 * (X[1] == X)
    starts = np.c_[np.ones((COUNT, 3)), np.geomspace(5, 500, COUNT)]
    with pytest.warns(tw.ConvergenceWarning):
        fits = tw.minimize_each(
            agreement.squared(agreement.two_decays), tw.each(starts), (X, y), method="newton"
        )
    assert in_lanes(fits) == 0


def recurrence(w, x, y):
    level = w[0]
    for _ in range(500):
        level = level * (1 - w[1] * x / 500)
    return (level - y) ** 2


def integrated(w, y):
    return np.sum((odeint(lambda u, t: -w[1] * u, [w[0]], X)[:, 0] - y) ** 2)


def test_long_loops_and_integrators_run_in_lanes():
    def closed(x, size, rate):
        return size * (1 - rate * x / 500) ** 500

    for cost, data, model in (
        (recurrence, (X, tw.each(Y)), closed),
        (integrated, tw.each(Y[:, None]), lambda x, size, rate: size * np.exp(-rate * x)),
    ):
        fits = tw.minimize_each(cost, [1.0, 1.0], data)
        expected = [curve_fit(model, X, y)[0] for y in Y[:5]]
        np.testing.assert_allclose(fits.params[:5], expected, rtol=1e-4)
        assert in_lanes(fits) == COUNT
