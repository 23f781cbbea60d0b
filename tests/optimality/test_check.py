"""Verdicts and notes on small costs whose shapes are known."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import talweg as tw
from talweg.objective import TracedCost

pytestmark = pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")

random = np.random.default_rng(0)
X = np.c_[np.ones(120), random.normal(size=(120, 2))]
SEPARATED = X @ [0.3, 1, -1] > 0
MIXED = random.logistic(size=120) < X @ [0.3, 1, -1]
RARE = np.arange(120) < 4


def logistic(w, x, y):
    return np.logaddexp(0, x @ w) - y * (x @ w)


def hinge(w, x, y):
    return np.maximum(0, 1 - (2 * y - 1) * (x @ w))


@pytest.mark.parametrize("method", ["auto", "newton", "lbfgs"])
@pytest.mark.parametrize(
    ("cost", "start", "words"),
    [
        (lambda w: w, 1.0, "without limit as w grows"),
        (lambda w: -(w**2), 0.0, "without limit"),
        (lambda w: w**3, 1.0, "without limit"),
        (lambda w: -np.log(w), 1.0, "without limit"),
        (np.log, 1.0, "without limit"),
        (lambda w: w[0] + w[1] ** 2, [0, 1], "without limit as w[0] grows"),
        (lambda w: (w[0] - w[1]) ** 2 - w[0] - w[1], [0, 1], "w[0] and w[1] grow"),
        (lambda w: w[0] + abs(w[1] - 1), [0, 0], "without limit as w[0] grows"),
        (lambda w: np.exp(-w), 0.0, "towards 0 as w grows"),
        (lambda w: 1 + 1 / w, 1.0, "towards 1 as w grows"),
    ],
)
def test_costs_without_a_minimum(cost, start, words, method):
    result = tw.minimize(cost, start, method=method)
    assert result.status == "unbounded" and words in result.message


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
@pytest.mark.parametrize(
    ("column", "words"), [(RARE, "as w[3] grows"), (~RARE, "as w[0] and w[3] grow")]
)
def test_a_separated_category_is_named(column, words, method):
    result = tw.minimize(logistic, np.zeros(4), (np.c_[X, column], MIXED | RARE), method=method)
    assert result.status == "unbounded" and words in result.message


@pytest.mark.parametrize("remedy", [{"l2": 1e-8}, {"l1": 1e-4}, {"lower": -10, "upper": 10}])
def test_separation_has_a_minimum_with_a_penalty_or_bounds(remedy):
    assert tw.minimize(logistic, np.zeros(3), (X, SEPARATED)).status == "unbounded"
    assert tw.minimize(logistic, np.zeros(3), (X, SEPARATED), **remedy).converged


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
def test_separation_is_found_exactly_when_a_linear_programme_finds_it(method):
    def cancelling(w, x, y):  # ends as rounding error, since its two terms are summed apart
        return np.logaddexp(0, x @ w) - (y * x) @ w

    for seed in range(60):
        random = np.random.default_rng(seed)
        x = np.c_[np.ones(15), random.normal(size=(15, 2)).round(seed % 3) + 50 * (seed % 2)]
        y = 3 * (x[:, 1] - x[:, 2]) > random.logistic(size=15)
        signed = x * (2 * y - 1)[:, None]
        best = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(15), bounds=(-1, 1))
        result = tw.minimize(cancelling, np.zeros(3), (x, y), method=method)
        assert result.status == ("unbounded" if best.fun < -1e-9 else "converged"), seed


@pytest.mark.parametrize("power", [1, 2])
def test_a_hinge_that_reaches_zero_is_a_minimum(power):
    result = tw.minimize(lambda w, x, y: hinge(w, x, y) ** power, np.zeros(3), (X, SEPARATED))
    assert result.converged and result.cost < 1e-20


@pytest.mark.parametrize(
    ("cost", "start", "lowest"),
    [
        (np.cos, 0.0, -1),
        (lambda w: (w[0] * w[1] - 1) ** 2, [0, 0], 0),
        (lambda w: (w[0] * w[1] * w[2] - 1) ** 2, [0, 0, 0], 0),
        (lambda w: 1 - np.exp(-(w**2)), 7.0, 0),
        (lambda w: np.sum(w**2) - 2 * w[0] ** 2 + w[0] ** 4 + 1, np.zeros(1000), 0.75),
    ],
)
def test_saddles_and_plateaus_are_named_and_left(cost, start, lowest):
    still = tw.minimize(cost, start, max_iter=0)
    assert not still.converged and ("saddle" in still.message or "plateau" in still.message)
    result = tw.minimize(cost, start)
    assert result.converged and result.cost == pytest.approx(lowest, abs=1e-9)


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
@pytest.mark.parametrize(
    ("cost", "start", "minimiser"),
    [
        (lambda w: w**4, 1.0, 0),
        (lambda w: 1 - np.cos(w), 1.0, 0),
        (lambda w: np.sqrt(1 + (w - 1e9) ** 2), 0.0, 1e9),
        (lambda w: np.cosh(w - 3), 300.0, 3),
    ],
)
def test_awkward_minima_are_not_failures(cost, start, minimiser, method):
    result = tw.minimize(cost, start, method=method)
    assert result.converged and result.params == pytest.approx(minimiser, abs=1e-4, rel=1e-9)


def test_infinite_curvature_does_not_hide_a_slope():
    result = tw.minimize(lambda w: np.sum(w * np.log(w)), [5, 1e-30], lower=1e-30)
    np.testing.assert_allclose(result.params, np.exp(-1), rtol=1e-7)


def test_a_curved_valley_to_infinity_is_not_a_minimum():
    result = tw.minimize(
        lambda w: 1 + (w[0] * w[1] - 1) ** 2 + w[1], [1, 1], lower=[-np.inf, 1e-300]
    )
    assert result.status == "unbounded" and "w[0]" in result.message


def test_a_bound_next_to_the_point_does_not_hide_a_decrease():
    def cost(w):
        return 1 + 1e4 * (w[0] - w[1] + 1e-5) ** 2 + 1e-2 * (w[0] - 5) ** 2

    assert not tw.minimize(cost, [0.0, 0.0], lower=0, max_iter=0, tol=1e-3).converged


@pytest.mark.parametrize(
    ("cost", "start", "arguments", "note"),
    [
        (
            lambda w: (w[0] - 1) ** 2,
            [0, 0, 5],
            {},
            "Without effect on the cost here: w[1] and w[2].",
        ),
        (
            lambda w: (w[0] + w[2] - 1) ** 2 + w[1] ** 2 + 1,
            [0, 1, 0],
            {},
            "w[0] and w[2] can change",
        ),
        (lambda w: (w[0] * w[1] - 2) ** 2 + 1, [1, 3], {}, "not unique"),
        (lambda w: -(w @ [1, 2, 3]) / np.sqrt(w**2 @ [1, 5, 2]), [3, 1, 2], {}, "not unique"),
        (lambda w: (w["a"] + 1) ** 2, {"a": 3}, {"lower": 0}, "On its lower bound: a."),
        (lambda w: -w[0] - w[1], [0, 0], {"upper": 2}, "On their upper bound: w[0] and w[1]."),
    ],
)
def test_notes(cost, start, arguments, note):
    result = tw.minimize(cost, start, **arguments)
    assert result.converged and len(result.notes) == 1 and note in result.notes[0]


def test_a_wrong_gradient_is_not_believed():
    right = tw.minimize(lambda w: (w - 1) ** 2 + 1, 5.0, gradient=lambda w: 2 * w - 2)
    wrong = tw.minimize(lambda w: (w - 1) ** 2 + 1, 5.0, gradient=lambda w: 2 * w)
    assert right.converged and wrong.status == "stalled" and "`gradient`" in wrong.message


def test_a_plain_minimum_has_no_notes():
    assert not tw.minimize(logistic, np.zeros(3), (X, MIXED)).notes


def test_a_large_problem_that_is_plainly_unsolved_is_judged_in_two_passes():
    target = np.random.default_rng(1).normal(size=5000)
    result = tw.minimize(
        lambda w, k, y: (w[k] - y) ** 2,
        np.ones(5000),
        (np.arange(5000), target),
        max_iter=0,
        method="sgd",
        learning_rate=0.1,
    )
    assert result.status == "budget" and result.evaluations <= 3


@pytest.mark.parametrize("cost", [lambda w: 3 * np.sum(w), lambda w: w[0] + w[1] ** 2])
def test_an_endless_fall_from_a_cost_of_zero(cost):
    assert tw.minimize(cost, [0, 0]).status == "unbounded"


def test_one_column_in_two_units_is_not_unique_rather_than_unbounded():
    for seed in range(40):
        random = np.random.default_rng(seed)
        column = random.normal(size=60)
        x = np.c_[np.ones(60), 1e-2 * column, 1e-4 * column]
        result = tw.minimize(logistic, np.zeros(3), (x, column > random.logistic(size=60)))
        assert result.converged and "not unique" in result.notes[0], seed


@pytest.mark.parametrize(
    "loss", [lambda z: np.linalg.norm(z - 1), lambda z: np.sum(np.maximum(0, 1 - z) ** 2)]
)
def test_an_exact_fit_with_parameters_to_spare_is_a_minimum(loss):
    for seed in range(30):
        random = np.random.default_rng(seed)
        x = (random.normal(size=(8, 12)) + 100 * (seed % 2)) * 10.0 ** random.integers(-4, 5, 12)
        result = tw.minimize(lambda w, x=x: loss(x @ w), np.zeros(12))
        assert result.converged and result.cost < 1e-9, seed


@pytest.mark.parametrize("remedy", [{"l2": 1e-14}, {"lower": -100, "upper": 100}])
def test_a_minimum_far_below_the_terms_that_cancel(remedy):
    for seed in range(15):
        x = np.random.default_rng(seed).normal(size=(20, 3))
        assert tw.minimize(logistic, np.zeros(3), (x, x.sum(axis=1) > 0), **remedy).converged, seed


@pytest.mark.parametrize("gradient", ["finite differences", lambda w: 4 * (w - 3) ** 3])
def test_a_flat_minimum_without_exact_curvature(gradient):
    result = tw.minimize(lambda w: (w - 3) ** 4, 0.0, gradient=gradient, max_iter=100)
    assert result.converged and result.params == pytest.approx(3, abs=1e-4)


@pytest.mark.parametrize("options", [{"method": "sgd"}, {"method": "adam", "batch_size": 8}])
def test_a_loose_tolerance_does_not_hide_a_separated_category(options):
    result = tw.minimize(logistic, np.zeros(4), (np.c_[X, RARE], MIXED | RARE), **options)
    assert result.status == "unbounded" and "w[3]" in result.message


def test_a_collapsing_scale_is_not_a_minimum():
    def normal(w, x):
        return np.log(w[1]) + 0.5 * ((x - w[0]) / w[1]) ** 2

    result = tw.minimize(normal, [0, 1], np.full(9, 2.0))
    assert result.status == "unbounded" and "w[1] goes to zero" in result.message


@pytest.mark.parametrize("rows", [200, 333])
@pytest.mark.parametrize("start", [1.0, 3.0, 7.0])
def test_degrees_of_freedom_that_grow_until_the_cost_loses_its_digits(start, rows):
    def student(w, x):
        scale = special.gammaln(w / 2) - special.gammaln((w + 1) / 2) + np.log(w) / 2
        return scale + (w + 1) / 2 * np.log1p(x * x / w)

    assert tw.minimize(student, start, np.linspace(-1, 1, rows)).status == "unbounded"


def test_a_peak_that_leaves_for_infinity_is_not_a_minimum():
    def peak(w, x):
        return w[0] / (1 + ((x - w[1]) / w[2]) ** 2)

    x = np.linspace(0.2, 10, 200)
    data = x, peak([4, 5, 1], x)
    result = tw.minimize(lambda w, x, y: (peak(w, x) - y) ** 2, [2.4, 10.5, 0.8], data)
    assert not result.converged or result.cost < 1e-20


@pytest.mark.parametrize("options", [{"method": "newton"}, {"dtype": np.float32}])
def test_hinge_losses_reach_the_minimum_of_their_linear_programme(options):
    for seed in range(12):
        random = np.random.default_rng(seed)
        x = np.c_[np.ones(40), random.normal(size=(40, 3))]
        y = x[:, 1] > random.logistic(size=40)
        sides = -np.c_[x * (2 * y - 1)[:, None], np.eye(40)]
        bounds = [(None, None)] * 4 + [(0, None)] * 40
        best = optimize.linprog([0] * 4 + [1 / 40] * 40, sides, -np.ones(40), bounds=bounds)
        result = tw.minimize(hinge, np.zeros(4), (x, y), max_iter=500, **options)
        assert result.converged and result.cost == pytest.approx(best.fun, rel=2e-4), seed


@pytest.mark.parametrize("unit", [1e-6, 1e3, 1e5, 1e9])
@pytest.mark.parametrize(
    ("cost", "family"),
    [
        (lambda w, y: np.log(w[1]) + 0.5 * ((y - w[0]) / w[1]) ** 2, stats.norm),
        (lambda w, y: w[1] + 0.5 * ((y - w[0]) * np.exp(-w[1])) ** 2, stats.norm),
        (lambda w, y: -stats.logistic.logpdf(y, w[0], w[1]), stats.logistic),
    ],
)
def test_location_and_scale_are_found_from_a_start_in_other_units(cost, family, unit):
    for spread in (0.01, 0.1, 1):
        y = np.exp(spread * X[:, 1])
        result = tw.minimize(cost, [1, 1], unit * y, max_iter=300)
        assert result.converged, spread
        assert result.params[0] == pytest.approx(unit * family.fit(y)[0], rel=1e-4)


def passes_of(monkeypatch, name):
    """The points at which a method of every traced cost is called, from now on."""
    method, points = getattr(TracedCost, name), []

    def recorded(self, x, *rest):
        points.append(x.tobytes())
        return method(self, x, *rest)

    monkeypatch.setattr(TracedCost, name, recorded)
    return points


def test_a_check_evaluates_no_point_twice(monkeypatch):
    points = passes_of(monkeypatch, "_evaluate")
    result = tw.minimize(lambda w: (w - 3) ** 4, 3.0, max_iter=0)
    assert len(points) > 10, result
    assert len(set(points[1:])) == len(points[1:])


def test_a_plainly_redundant_parameter_needs_no_second_hessian(monkeypatch):
    y = np.random.default_rng(0).choice(3, 200_000, p=[0.2, 0.5, 0.3])
    points = passes_of(monkeypatch, "_hessian")
    result = tw.minimize(
        lambda w, y: special.logsumexp(w[:3]) - w[:3] @ y + (w[3:] - y) @ (w[3:] - y),
        np.zeros(6),
        np.eye(3)[y],
        callback=lambda _: points.clear(),
    )
    assert result.converged and "not unique" in result.notes[0]
    assert not points


def test_a_training_run_that_is_not_done_is_refused_without_a_hessian(monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=(20_000, 120)) + 3 * random.normal(size=(20_000, 1))
    y = x[:, 0] - x[:, 1] + 10 * random.normal(size=20_000)
    points = passes_of(monkeypatch, "_hessian")
    options = {"batch_size": 100, "learning_rate": 5e-4, "max_iter": 3}
    result = tw.minimize(lambda w, x, y: (x @ w - y) ** 2, np.zeros(120), (x, y), **options)
    assert result.status == "budget" and not points
