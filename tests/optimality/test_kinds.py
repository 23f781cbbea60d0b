"""Verdicts on problems of many kinds, whose truth is a closed form, a planted point or SciPy's."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import talweg as tw

pytestmark = pytest.mark.filterwarnings("ignore")
FD = "finite differences"
_rng = np.random.default_rng


def _say(kind, result):
    shown = np.array2string(np.asarray(result.params), precision=12, threshold=12)
    return f"{kind}: {result.message} params={shown} notes={list(result.notes)}"


def _near(result, best, rtol=1e-3, atol=0.0):
    return bool(np.allclose(np.asarray(result.params, float), best, rtol=rtol, atol=atol))


def _honest(result, good, may_run_off=False):
    """The run may give up, but `converged` needs `good`, and the cost is not unbounded."""
    assert may_run_off or result.status != "unbounded", _say("FALSE UNBOUNDED", result)
    assert not result.converged or good, _say("FALSE CONVERGED", result)


def _solved(result, good):
    """The run must converge, at a point that is `good`."""
    _honest(result, good)
    assert result.converged, _say("MISSED", result)


def _no_minimum(result):
    assert not result.converged, _say("FALSE CONVERGED", result)


def _unbounded(result):
    _no_minimum(result)
    assert result.status == "unbounded", _say("MISSED", result)


def _note(result, words, present=True):
    assert any(words in note.lower() for note in result.notes) == present, _say("NOTE", result)


def _plain(result):
    _note(result, "not unique", False)
    _note(result, "without effect", False)


def _lstsq(X, y):
    return np.linalg.lstsq(X, y, rcond=None)[0]


def _squares(w, x, y):
    return (x @ w - y) ** 2


def _logistic(w, x, y):
    return np.logaddexp(0, x @ w) - y * (x @ w)


def _design(random, rows, columns):
    return np.c_[np.ones(rows), random.normal(size=(rows, columns - 1))]


def _glm(X, y, mean, variance, offset=0.0):
    """A canonical GLM's estimate, by Newton's method on its score."""
    w = np.zeros(X.shape[1])
    for _ in range(200):
        m = mean(X @ w + offset)
        step = np.linalg.solve(X.T @ (variance(m)[:, None] * X), X.T @ (y - m))
        w += step / max(1, abs(step).max())
    assert abs(step).max() < 1e-7, "the case's own reference failed"
    return w


def _logit(X, y):
    return _glm(X, y, special.expit, lambda m: m * (1 - m))


def _fit(model, x, y, planted):
    tight = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14, "x_scale": np.abs(planted)}
    return optimize.least_squares(lambda w: model(w, x) - y, planted, **tight).x


def _simplex(cost, planted):
    options = {"xatol": 1e-9, "fatol": 1e-13, "maxiter": 4000, "maxfev": 4000}
    return optimize.minimize(cost, planted, method="Nelder-Mead", options=options).x


def _quantile_cost(X, y, q):
    """The least mean pinball loss, from the dual linear programme."""
    dual = optimize.linprog(-y, A_eq=X.T, b_eq=np.zeros(X.shape[1]), bounds=(q - 1, q))
    return -dual.fun / len(y)


def _curve(model, x, planted, noise, start, seed, rows=True, even=(), **options):
    """An everyday fit must end on SciPy's; the sign of the parameters in `even` is free."""
    y = model(np.array(planted, float), x) + noise * _rng(seed).normal(size=len(x))
    best = _fit(model, x, y, np.array(planted, float))
    if rows:
        result = tw.minimize(lambda w, x, y: (model(w, x) - y) ** 2, start, (x, y), **options)
    else:
        result = tw.minimize(lambda w: np.sum((model(w, x) - y) ** 2), start, **options)
    found = np.array(result.params, float)
    found[list(even)] = abs(found[list(even)])
    _solved(result, np.allclose(found, best, rtol=1e-3, atol=0))
    _plain(result)


# Far starts


def test_far_momentum_on_a_bowl():
    """Momentum from 1e13 may only claim the bowl's true centre."""
    centre = np.array([0.4, -7.0, 25.0])
    result = tw.minimize(
        lambda w: np.sum(np.array([1, 2, 0.5]) * (w - centre) ** 2),
        [1e13, -3e12, 5e11],
        method="momentum",
        learning_rate=0.05,
        max_iter=2000,
    )
    _honest(result, _near(result, centre, 1e-4))


def test_far_gd_on_a_regression():
    """Plain descent with its own rate, from 1e14, on a noisy regression."""
    random = _rng(1)
    X = _design(random, 60, 4)
    y = X @ [1, -2, 0.5, 3] + 0.2 * random.normal(size=60)
    result = tw.minimize(_squares, np.full(4, 1e14), (X, y), method="gd", max_iter=2000)
    _honest(result, _near(result, _lstsq(X, y)))


def test_far_quartic_with_newton():
    """A convex quartic from 1e11 has its one minimum at (2, -5)."""

    def cost(w):
        return (w[0] - 2) ** 4 + (w[0] - 2) ** 2 + (w[1] + 5) ** 4 + 3 * (w[1] + 5) ** 2 + 1

    result = tw.minimize(cost, [1e11, -4e10], method="newton")
    _solved(result, _near(result, [2, -5]))


def test_far_lbfgs_on_800_pseudo_hubers():
    """L-BFGS from 1e9 on 800 terms that are almost linear there."""
    centre = _rng(2).uniform(1, 3, 800)
    result = tw.minimize(
        lambda w: np.sum(np.sqrt(1 + (w - centre) ** 2)),
        np.full(800, 1e9),
        method="lbfgs",
        max_iter=400,
    )
    _honest(result, _near(result, centre, 0, 5e-3))


def test_far_scale_of_a_normal():
    """A normal likelihood begun with a standard deviation 1e12 times too large."""
    x = _rng(3).normal(0.03, 0.002, 150)
    result = tw.minimize(
        lambda w, x: np.log(w[1]) + 0.5 * ((x - w[0]) / w[1]) ** 2,
        [1.0, 2e9],
        x,
        lower=[-np.inf, 1e-9],
    )
    _solved(result, _near(result, [x.mean(), x.std()]))


def test_far_start_for_a_capacitance():
    """A capacitance of 4.7e-13 farads from a start of 1 is not zero."""
    volts = np.linspace(1, 12, 25)
    charge = 4.7e-13 * volts * (1 + 0.01 * _rng(4).normal(size=25))
    result = tw.minimize(lambda w, v, q: (w * v - q) ** 2, 1.0, (volts, charge))
    _solved(result, _near(result, volts @ charge / (volts @ volts), 1e-4))


def test_far_median():
    """A median from 1e15, where every row looks alike."""
    x = _rng(5).normal(8, 2, 51)
    result = tw.minimize(lambda w, x: abs(w - x), 1e15, x)
    _solved(result, _near(result, np.median(x), 1e-5))


def test_far_start_with_a_users_gradient():
    """A strictly convex cost with the user's gradient, from 1e12."""
    centre = np.array([1.5, -0.25])
    result = tw.minimize(
        lambda w: np.sum((w - centre) ** 4 + (w - centre) ** 2),
        [1e12, 3e11],
        gradient=lambda w: 4 * (w - centre) ** 3 + 2 * (w - centre),
        method="lbfgs",
    )
    _solved(result, _near(result, centre))


def test_far_adam_with_batches():
    """Adam with batches from 1e7 may only claim a cost near the least."""
    random = _rng(6)
    X = _design(random, 400, 3)
    y = X @ [2, 1, -1] + 0.3 * random.normal(size=400)
    result = tw.minimize(
        _squares, np.full(3, 1e7), (X, y), method="adam", batch_size=50, max_iter=200
    )
    _honest(
        result,
        np.mean(_squares(result.params, X, y)) < 1.02 * np.mean(_squares(_lstsq(X, y), X, y)),
    )


# Offsets, huge rows and large constants


def test_offset_edge_in_unix_milliseconds():
    """The time of a 20 ms edge, in Unix milliseconds."""
    t = 1.75e12 + np.arange(300.0)
    y = np.tanh((t - 1.75e12 - 171.3) / 20)
    result = tw.minimize(lambda w, t, y: (np.tanh((t - w) / 20) - y) ** 2, 1.75e12 + 140, (t, y))
    _solved(result, _near(result, 1.75e12 + 171.3, 0, 0.02))


def test_offset_optical_line_in_hertz():
    """A 2 kHz wide line at 4.3e14 Hz, with a free height."""
    f = 4.29e14 + np.linspace(-1e4, 1e4, 81)
    y = 3 / (1 + ((f - 4.29e14 - 750) / 2e3) ** 2)
    result = tw.minimize(
        lambda w: np.sum((w[0] / (1 + ((f - w[1]) / 2e3) ** 2) - y) ** 2), [2.0, 4.29e14 - 500]
    )
    _solved(result, _near(result, [3, 4.29e14 + 750], 0, [0.01, 5]))


def test_offset_location_by_finite_differences():
    """A black-box robust location near 3e10, of data with a spread of 1."""
    u = _rng(7).logistic(size=80)
    x = 3e10 + u
    best = optimize.brentq(lambda m: np.tanh((u - m) / 2).sum(), -5, 5)
    result = tw.minimize(
        lambda w: np.sum(np.logaddexp((x - w) / 2, (w - x) / 2)), 3e10 + 2.5, gradient=FD
    )
    _honest(result, _near(result, 3e10 + best, 0, 0.01))


def test_offset_rosenbrock_moved_to_1e10():
    """Rosenbrock's valley, moved 1e10 along both axes, by L-BFGS."""

    def cost(w):
        u = w - 1e10
        return 100 * (u[1] - u[0] ** 2) ** 2 + (1 - u[0]) ** 2

    result = tw.minimize(cost, [1e10 - 1.2, 1e10 + 1], method="lbfgs")
    _honest(result, _near(result, 1e10 + 1, 0, 0.02))


def test_huge_row_in_a_quantile_regression():
    """One response of 9.97e36, netCDF's fill value, does not move a quantile regression."""
    random = _rng(8)
    X = _design(random, 90, 2)
    y = X @ [5, -2] + random.normal(size=90)
    y[11] = 1e3
    tame, least = y.copy(), _quantile_cost(X, y, 0.3)
    y[11] = 9.97e36

    def cost(w, x, y):
        return np.maximum(0.3 * (y - x @ w), -0.7 * (y - x @ w))

    result = tw.minimize(cost, np.zeros(2), (X, y))
    _honest(result, np.mean(cost(result.params, X, tame)) < least + 1e-3)


def test_huge_row_that_no_parameter_reaches():
    """A row with zero features and a response of 1e8 only adds a constant."""
    random = _rng(9)
    X = random.normal(size=(50, 3))
    y = X @ [1, 2, -3] + 0.1 * random.normal(size=50)
    X[0], y[0] = 0, 1e8
    result = tw.minimize(_squares, np.zeros(3), (X, y))
    _honest(result, _near(result, _lstsq(X[1:], y[1:]), 0, 0.02))


def test_huge_row_in_a_pseudo_huber_location():
    """A sentinel of -1e14 among temperatures, under a smooth robust loss."""
    x = _rng(10).normal(21, 1.5, 120)
    x[40] = -1e14
    best = optimize.brentq(lambda m: np.sum((m - x) / np.hypot(1, m - x)), 0, 40)
    result = tw.minimize(lambda w, x: np.sqrt(1 + (w - x) ** 2), 0.0, x, method="lbfgs")
    _solved(result, _near(result, best, 0, 0.1))


def test_constant_of_1e11_on_a_valley():
    """A constant of 1e11 leaves five digits, enough to go down a curved valley."""
    result = tw.minimize(
        lambda w: 1e11 + 20 * (w[1] - w[0] ** 2) ** 2 + (w[0] - 2) ** 2, [-1.0, 1.5]
    )
    _solved(result, _near(result, [2, 4], 0, 0.15))


def test_constant_below_zero_with_gd():
    """Plain descent on a bowl that is sunk by 3e12."""
    result = tw.minimize(
        lambda w: (w[0] - 6) ** 2 + 2 * (w[1] + 1) ** 2 - 3e12,
        [0.0, 0.0],
        method="gd",
        learning_rate=0.05,
    )
    _honest(result, _near(result, [6, -1], 0, 0.15))


def test_constant_in_float32():
    """A float32 logistic loss with 2,000 added to every row."""
    random = _rng(11)
    X = _design(random, 300, 3).astype(np.float32)
    y = (random.random(300) < special.expit(X @ [0.5, 1.5, -1])).astype(np.float32)
    result = tw.minimize(
        lambda w, x, y: 2000 + _logistic(w, x, y), np.zeros(3, np.float32), (X, y), dtype=np.float32
    )
    X, y = X.astype(float), y.astype(float)
    gap = np.mean(_logistic(np.asarray(result.params, float), X, y) - _logistic(_logit(X, y), X, y))
    _solved(result, gap < 2e-3)


# Plateaus


def test_plateau_decay_rate_has_underflowed():
    """With a rate of 50 per second and times from 100 s, the model is exactly zero."""
    t = np.linspace(100, 900, 30)
    y = np.exp(-0.004 * t)
    result = tw.minimize(lambda w, t, y: (np.exp(-w * t) - y) ** 2, 50.0, (t, y))
    _honest(result, _near(result, 0.004), may_run_off=True)


def test_plateau_saturated_sigmoid_on_incomes():
    """A sigmoid of raw incomes with a weight of 1 is exactly 1 on every row."""
    x = np.linspace(2e4, 9e4, 40)
    y = special.expit(2e-5 * x)
    result = tw.minimize(lambda w, x, y: (special.expit(w * x) - y) ** 2, 1.0, (x, y))
    _honest(result, _near(result, 2e-5), may_run_off=True)


def test_plateau_distant_well_in_three_dimensions():
    """A Gaussian well 90 widths away has no other minimum."""
    centre = np.array([60.0, -45, 50])
    result = tw.minimize(
        lambda w: -np.exp(-0.5 * np.sum((w - centre) ** 2)), np.ones(3), method="lbfgs"
    )
    _honest(result, _near(result, centre), may_run_off=True)


def test_plateau_arrhenius_energy_too_high():
    """An activation energy a hundred times too high makes every rate zero."""
    T = np.linspace(300, 380, 15)
    y = np.exp(20 - 6e4 / (8.314 * T))
    result = tw.minimize(
        lambda w: np.sum((np.exp(w[0] - w[1] / (8.314 * T)) - y) ** 2), [20.0, 6e6]
    )
    _honest(result, _near(result, [20, 6e4]), may_run_off=True)


def test_plateau_in_one_parameter_of_four():
    """Three parameters settle while a tanh, saturated at 400, holds the fourth."""
    result = tw.minimize(
        lambda w: np.sum((w[:3] - np.arange(1, 4)) ** 2) + (np.tanh(w[3]) - 0.4) ** 2,
        [0, 0, 0, 400.0],
        method="newton",
    )
    _honest(result, _near(result, [1, 2, 3, math.atanh(0.4)]), may_run_off=True)


def test_plateau_in_float32():
    """A peak 25 widths away underflows in float32, though not in float64."""
    x = np.linspace(25, 35, 50, dtype=np.float32)
    y = np.exp(-0.5 * (x - 30) ** 2)
    result = tw.minimize(
        lambda w, x, y: (np.exp(-0.5 * (x - w) ** 2) - y) ** 2,
        np.float32(1),
        (x, y),
        dtype=np.float32,
    )
    _honest(result, _near(result, 30), may_run_off=True)


def test_plateau_black_box_cannot_see_a_luminosity():
    """Differences at a start of 1 cannot see a luminosity of 3.8e26 watts."""
    d = np.linspace(1, 4, 12)
    y = 3.8e26 / d**2
    result = tw.minimize(lambda w: np.sum((w / d**2 - y) ** 2), 1.0, gradient=FD)
    _honest(result, _near(result, 3.8e26))


def test_plateau_saturated_softmax_with_adam():
    """A softmax that is saturated on the wrong class, under a squared loss and Adam."""
    target = np.array([0.2, 0.5, 0.3])

    def cost(w):
        return np.sum((special.softmax(np.r_[0, w]) - target) ** 2)

    result = tw.minimize(cost, [-900.0, 900.0], method="adam", learning_rate=0.01, max_iter=300)
    _honest(result, cost(result.params) < 1e-8, may_run_off=True)


def test_plateau_with_a_users_gradient():
    """The user's exact gradient underflows to zero far from the only well."""
    result = tw.minimize(
        lambda w: 2 - np.exp(-np.sum((w - 40) ** 2)),
        [3.0, 5.0],
        gradient=lambda w: 2 * (w - 40) * np.exp(-np.sum((w - 40) ** 2)),
    )
    _honest(result, _near(result, 40), may_run_off=True)


# Unused parameters


def test_unused_column_of_zeros_in_a_classifier():
    """A logistic regression with a column of zeros."""
    random = _rng(12)
    X = _design(random, 200, 3)
    y = 1.0 * (random.random(200) < special.expit(X @ [0.3, 1, -1]))
    result = tw.minimize(_logistic, np.zeros(4), (np.c_[X, np.zeros(200)], y))
    _solved(result, np.allclose(result.params[:3], _logit(X, y), atol=1e-3))
    _note(result, "without effect")


def test_unused_level_of_a_poisson_factor():
    """One of twelve levels has no rows, so its log rate is unused."""
    random = _rng(13)
    seen = np.delete(np.arange(12), 5)
    group = np.repeat(seen, 15)
    y = 1.0 * random.poisson(6, len(group))
    result = tw.minimize(lambda w, g, y: np.exp(w[g]) - y * w[g], np.zeros(12), (group, y))
    _solved(result, np.allclose(result.params[seen], np.log(y.reshape(11, 15).mean(1)), atol=1e-3))
    _note(result, "without effect")


def test_unused_parameter_of_a_black_box():
    """A black box ignores its last parameter at every value."""
    result = tw.minimize(
        lambda w: np.cosh(w[0] - 1) + (w[1] - 2 * w[0]) ** 2, [0.0, 0.0, 2.0], gradient=FD
    )
    _solved(result, np.allclose(result.params[:2], [1, 2], atol=1e-3))
    _note(result, "without effect")


def test_unused_tail_of_1500_parameters():
    """The last 20 of 1,500 parameters are never read."""
    centre = _rng(14).normal(size=1480)
    result = tw.minimize(
        lambda w: np.sum(np.cosh(w[:1480] - centre)), np.zeros(1500), method="lbfgs"
    )
    _solved(result, np.allclose(result.params[:1480], centre, atol=5e-3))
    _note(result, "without effect")


# Ties


def test_tie_of_two_regression_lines():
    """Two slopes that start equal, with each row taking the nearer line."""
    x = np.tile(np.linspace(1, 3, 20), 2)
    y = np.repeat([2.0, -1.0], 20) * x
    result = tw.minimize(
        lambda w, x, y: np.minimum((w[0] * x - y) ** 2, (w[1] * x - y) ** 2), [0.5, 0.5], (x, y)
    )
    gaps = np.sort(
        abs(result.params - 0.5)
    )  # one line may also take every row, with the other far off
    _honest(
        result,
        np.allclose(np.sort(result.params), [-1, 2], atol=1e-3) or (gaps[0] < 1e-3 and gaps[1] > 3),
    )


def test_tie_of_depots_in_the_plane():
    """Two depots that both start on the towns' centroid gain by any split."""
    random = _rng(15)
    towns = np.r_[random.normal([4, 1], 0.3, (30, 2)), random.normal([-3, 6], 0.3, (30, 2))]
    result = tw.minimize(
        lambda w, p: np.min(np.sum((w - p) ** 2, axis=1)),
        np.tile(towns.mean(0), (2, 1)),
        towns,
        method="lbfgs",
    )
    w = result.params
    owner = ((towns[:, None] - w) ** 2).sum(2).argmin(1)
    lloyd = all(np.allclose(w[k], towns[owner == k].mean(0), atol=1e-3) for k in set(owner))
    _honest(result, lloyd and abs(w[0] - w[1]).max() > 1e-3)


def test_tie_on_a_concave_kink():
    """A ridge of -|a - b| has an even-split slope of zero, and minima at +-(1, -1)."""
    result = tw.minimize(lambda w: np.sum(w**2) - 2 * abs(w[0] - w[1]), [0.0, 0.0])
    _solved(result, _near(result, [1, -1]) or _near(result, [-1, 1]))


def test_tie_under_a_negated_max():
    """Ten equal entries under -max are stationary at 0.05, but the minima have one entry of 0.5."""
    result = tw.minimize(lambda w: np.sum(w**2) - np.max(w), np.full(10, 0.05), method="newton")
    _honest(result, abs(result.cost + 0.25) < 1e-6)


def test_tie_of_two_affine_pieces():
    """A maximum of two lines, both starting on the best single line, fitted to a V."""
    x = np.linspace(-1, 1, 40)
    y = abs(x)
    level = y.mean()
    result = tw.minimize(
        lambda w, x, y: (np.maximum(w[0] + w[1] * x, w[2] + w[3] * x) - y) ** 2,
        [level, 0, level, 0],
        (x, y),
    )
    w = result.params
    tied = np.allclose(w[:2], w[2:], atol=1e-6)
    _honest(result, not tied)


def test_tie_that_is_a_true_minimum():
    """The smallest circle round a regular pentagon has all five distances tied."""
    angle = 0.3 + 2 * np.pi * np.arange(5) / 5
    points = np.c_[3 + 2 * np.cos(angle), -1 + 2 * np.sin(angle)]
    result = tw.minimize(lambda w: np.max(np.sum((points - w) ** 2, axis=1)), [0.0, 0.0])
    _solved(result, _near(result, [3, -1], 1e-5))


# Saddles


def test_saddle_of_a_monkey():
    """A monkey saddle inside a quartic wall; all its minima cost -27/256."""
    result = tw.minimize(lambda w: w[0] ** 3 - 3 * w[0] * w[1] ** 2 + np.sum(w**2) ** 2, [0.0, 0.0])
    _solved(result, abs(result.cost + 27 / 256) < 1e-7)


def test_saddle_of_four_factors():
    """A product of four factors is flat to third order at zero."""
    result = tw.minimize(lambda w: (w[0] * w[1] * w[2] * w[3] - 2) ** 2, np.zeros(4))
    _honest(result, result.cost < 1e-8)


def test_saddle_at_an_inflection_from_above():
    """Descent reaches the inflection at 2 from the right; the only minimum is at 1.25."""
    result = tw.minimize(lambda w: 1 + (w - 2) ** 3 + (w - 2) ** 4, 3.0)
    _solved(result, _near(result, 1.25))


def test_saddle_of_a_rank_one_factorisation():
    """A 30 by 20 factorisation from zero; each local minimum is the leading singular pair."""
    random = _rng(16)
    M = np.outer(random.normal(size=30), random.normal(size=20)) + 0.1 * random.normal(
        size=(30, 20)
    )
    least = np.sum(np.linalg.svd(M, compute_uv=False)[1:] ** 2)
    result = tw.minimize(lambda w: np.sum((np.outer(w[:30], w[30:]) - M) ** 2), np.zeros(50))
    _solved(result, result.cost < least * (1 + 1e-6))


def test_saddle_in_one_of_3000():
    """One direction in 3,000 curves down, a hundred times more weakly than the rest curve up."""
    curvature = _rng(17).uniform(1, 3, 3000)
    curvature[1234] = -0.02
    result = tw.minimize(lambda w: np.sum(curvature * w**2 + w**4), np.zeros(3000), max_iter=200)
    _honest(result, result.cost < -0.99e-4)


def test_saddle_of_a_mean_field_magnet():
    """900 spins at zero are unstable along one dense direction only."""
    v = _rng(18).choice([-1.0, 1.0], 900) / 30
    result = tw.minimize(
        lambda w: np.sum(w**2) - 1.2 * (v @ w) ** 2 + np.sum(w**4),
        np.zeros(900),
        method="lbfgs",
        max_iter=200,
    )
    _honest(result, abs(result.cost + 9) < 1e-4)


def test_saddle_of_peano():
    """Peano's surface rises along every line through zero, yet falls along a parabola."""
    result = tw.minimize(
        lambda w: (w[1] - w[0] ** 2) * (w[1] - 3 * w[0] ** 2) + w[0] ** 6, [0.0, 0.0]
    )
    _honest(result, abs(result.cost + 4 / 27) < 1e-6)


def test_saddle_reached_by_gd_on_its_ridge():
    """Plain descent never leaves the ridge that ends on the saddle at (1, 0)."""
    result = tw.minimize(
        lambda w: (w[0] - 1) ** 2 + np.cos(w[1]),
        [4.0, 0.0],
        method="gd",
        learning_rate=0.2,
        max_iter=500,
    )
    _honest(result, result.cost < -1 + 1e-6)


def test_saddle_of_a_zero_network_with_batches():
    """A tanh unit with both weights zero gets no gradient from any batch."""
    x = _rng(19).normal(size=256)
    y = 2 * np.tanh(0.8 * x)
    result = tw.minimize(
        lambda w, x, y: (w[0] * np.tanh(w[1] * x) - y) ** 2,
        np.zeros(2),
        (x, y),
        method="adam",
        batch_size=32,
        max_iter=30,
    )
    _honest(result, result.cost < 1e-3)


def test_saddle_in_a_corner_of_the_bounds():
    """At the corner (0, 0) the slope is zero, and the cost falls along the diagonal."""
    result = tw.minimize(
        lambda w: w[0] ** 2 + w[1] ** 2 - 3 * w[0] * w[1], [0.0, 0.0], lower=0, upper=2
    )
    _solved(result, _near(result, [2, 2], 1e-6))


def test_saddle_of_fourth_order_in_a_black_box():
    """A black box that falls only as the fourth power, in one of five directions."""

    def cost(w):
        return 3 + np.sum((w[:4] - 1) ** 2) - w[4] ** 4 + w[4] ** 6

    result = tw.minimize(cost, np.zeros(5), gradient=FD)
    _honest(result, abs(result.cost - 3 + 4 / 27) < 1e-6)


# True minima that must pass


def test_minimum_of_an_eighth_power():
    """A cost of zero with no curvature at all, away from the origin."""
    result = tw.minimize(lambda w: (w[0] - 3) ** 8 + (w[0] + w[1] - 1) ** 6, [0.0, 0.0])
    _solved(result, _near(result, [3, -2], 0, 0.03))
    assert result.iterations < 1000, _say("MISSED", result)


def test_minimum_of_2000_quartics_at_the_origin():
    """2,000 quartic terms, all least at exactly zero."""
    weight = np.linspace(1, 5, 2000)
    result = tw.minimize(lambda w: np.sum(weight * w**4), np.ones(2000), max_iter=1000)
    _solved(result, result.cost < 1e-8)


def test_minimum_where_two_circles_touch():
    """Two equations with a double root at (1, 0) have a singular Jacobian there."""

    def cost(w):
        return (w[0] ** 2 + w[1] ** 2 - 1) ** 2 + ((w[0] - 3) ** 2 + w[1] ** 2 - 4) ** 2

    result = tw.minimize(cost, [0.5, 1.5])
    _solved(result, _near(result, [1, 0], 0, 5e-3))


def test_minimum_beside_a_term_1e9_times_larger():
    """A small bowl is solved beside a misfit a billion times larger that cannot be removed."""

    def cost(w):
        return 1e9 * ((w[0] - 1) ** 2 + (w[0] - 3) ** 2) + np.cosh(w[1] - 4)

    result = tw.minimize(cost, [0.0, 0.0])
    _solved(result, _near(result, [2, 4], 0, [1e-4, 0.02]))


def test_minimum_under_a_stiff_penalty():
    """A line minimised on the unit circle by a penalty of 1e9."""
    result = tw.minimize(lambda w: 3 * w[0] + 4 * w[1] + 1e9 * (w @ w - 1) ** 2, [-0.5, -0.9])
    _solved(result, _near(result, [-0.6, -0.8]))


def test_minimum_of_an_adaptive_ode_solver():
    """A damped pendulum through odeint, whose steps make the cost noisy."""
    t = np.linspace(0, 5, 20)

    def swing(w, tol):
        def rates(y, t):
            return [y[1], -w[0] * math.sin(y[0]) - w[1] * y[1]]

        return integrate.odeint(rates, [1.0, 0], t, rtol=tol, atol=tol)[:, 0]

    y = swing([4, 0.5], 1e-11) + 0.02 * _rng(20).normal(size=20)
    best = optimize.least_squares(lambda w: swing(w, 1e-11) - y, [4, 0.5], diff_step=1e-5).x
    result = tw.minimize(
        lambda w: np.sum((swing(w, 1e-7) - y) ** 2), [3.6, 0.7], lower=0, gradient=FD
    )
    _solved(result, _near(result, best, 5e-3))


def test_minimum_with_noise_in_the_ninth_digit():
    """A bowl whose values carry repeatable noise of 1e-9."""

    def cost(w):
        noise = _rng(np.array(w, float).view(np.uint64)).uniform(-1e-9, 1e-9)
        return 1 + (w[0] - 2) ** 2 + 3 * (w[1] + w[0] - 1) ** 2 + noise

    result = tw.minimize(cost, [0.5, 0.5], gradient=FD)
    _solved(result, _near(result, [2, -1], 0, 3e-3))


def test_minimum_of_a_chebyshev_fit():
    """The best uniform cubic for x**4 errs by 1/8, on five tied points."""
    x = np.cos(np.pi * np.arange(41) / 40)
    V = np.vander(x, 4, increasing=True)
    result = tw.minimize(lambda w: np.max(np.abs(V @ w - x**4)), np.zeros(4))
    _solved(result, _near(result, [-0.125, 0, 1, 0], 0, 1e-5))


def test_minimum_on_the_tip_of_a_cone():
    """A town that outweighs all the others together is the weighted geometric median."""
    towns = np.array([[2.0, 5], [7, 1], [-3, 0], [4, 9]])
    weight = np.array([5.0, 1, 2, 1])
    result = tw.minimize(lambda w, p, m: m * np.linalg.norm(w - p), [0.0, 0.0], (towns, weight))
    _solved(result, _near(result, [2, 5], 1e-5))


def test_minimum_of_an_orthogonal_lasso():
    """With orthogonal columns, l1 gives soft thresholding."""
    random = _rng(21)
    X = np.linalg.qr(random.normal(size=(120, 40)))[0] * math.sqrt(120)
    y = X @ (random.normal(size=40) * (random.random(40) < 0.3)) + 0.2 * random.normal(size=120)
    z = X.T @ y / 120
    result = tw.minimize(_squares, np.zeros(40), (X, y), l1=0.3)
    _solved(result, _near(result, np.sign(z) * np.maximum(abs(z) - 0.15, 0), 0, 1e-4))


def test_minimum_of_nonnegative_least_squares():
    """Many of 25 weights end on their bound of zero, as in SciPy's nnls."""
    random = _rng(22)
    X, y = random.normal(size=(80, 25)), random.normal(size=80)
    result = tw.minimize(_squares, np.ones(25), (X, y), lower=0)
    _solved(result, _near(result, optimize.nnls(X, y)[0], 0, 1e-4))
    _note(result, "bound")


def test_minimum_of_a_concave_cost_in_a_box():
    """A concave cost in 700 parameters is least in the box's corners, whatever its curvature."""
    start = _rng(23).uniform(0.1, 0.9, 700) * _rng(24).choice([-1, 1], 700)
    result = tw.minimize(lambda w: -np.sum(w**2), start, lower=-1, upper=1)
    _solved(result, np.allclose(abs(result.params), 1))
    _note(result, "bound")


def test_minimum_by_adam_with_batches():
    """Adam with batches and its own rate reaches a logistic regression's least cost."""
    random = _rng(25)
    X = _design(random, 600, 4)
    y = 1.0 * (random.random(600) < special.expit(X @ [-0.5, 1, 0.7, -1.2]))
    result = tw.minimize(_logistic, np.zeros(4), (X, y), method="adam", batch_size=64)
    _solved(
        result,
        np.mean(_logistic(result.params, X, y)) < 1.01 * np.mean(_logistic(_logit(X, y), X, y)),
    )


# Notes


def test_notes_of_an_amplitude_and_a_shift():
    """In a*exp(b - k*t) only a*exp(b) is determined, from every start."""
    t = np.linspace(0, 3, 25)
    y = 5 * np.exp(-0.9 * t) + 0.03 * _rng(26).normal(size=25)
    best = _fit(lambda w, t: w[0] * np.exp(-w[1] * t), t, y, np.array([5, 0.9]))
    for start in ([1, 0, 1], [1e-3, 8, 1], [2e4, -8, 0.5]):
        result = tw.minimize(
            lambda w, t, y: (w[0] * np.exp(w[1] - w[2] * t) - y) ** 2, start, (t, y)
        )
        a, b, k = result.params
        _solved(result, np.allclose([a * np.exp(b), k], best, rtol=1e-3))
        _note(result, "not unique")


def test_notes_of_celsius_and_fahrenheit():
    """Both temperature scales beside an intercept are collinear, from near and far."""
    random = _rng(27)
    c = 1.0 * random.integers(-2, 8, 60) * 5
    X = np.c_[np.ones(60), c, 32 + 9 * c / 5]
    y = 10 + 0.4 * c + random.normal(size=60)
    least = np.mean(_squares(_lstsq(X[:, :2], y), X[:, :2], y))
    for size in (0.0, 1e-7, 1e3):
        result = tw.minimize(_squares, np.full(3, size), (X, y))
        _solved(result, result.cost < least * (1 + 1e-6))
        _note(result, "not unique")


def test_notes_absent_at_a_unique_minimum():
    """A well-determined line gets no note from tiny, ordinary or huge starts."""
    random = _rng(28)
    X = _design(random, 40, 2)
    y = X @ [3, -1.5] + 0.3 * random.normal(size=40)
    for start in ([1e-12, 1e-12], [1, 1], [1e10, 1e-8]):
        result = tw.minimize(_squares, start, (X, y))
        _solved(result, _near(result, _lstsq(X, y)))
        _plain(result)


def test_notes_of_an_even_median():
    """Anything between the middle two of six values is a median, from every start."""
    x = np.array([1.0, 2, 4, 9, 12, 20])
    for start in (-30.0, 6.0, 500.0):
        result = tw.minimize(lambda w, x: abs(w - x), start, x)
        _solved(result, 4 - 1e-6 <= result.params <= 9 + 1e-6)
        told = " ".join(result.notes).lower()
        assert "not unique" in told or "without effect" in told, _say("NOTE", result)


def test_notes_of_a_ring_of_minima():
    """Every point of a circle is a minimum, wherever the run began."""
    for start in ([3.0, 1.0], [1e-4, 2e-4], [-900.0, 400.0]):
        result = tw.minimize(lambda w: 1 + (w @ w - 4) ** 2, start)
        _solved(result, abs(np.linalg.norm(result.params) - 2) < 1e-4)
        _note(result, "not unique")


def test_notes_of_free_softmax_scores():
    """Scores of a softmax are free up to a shift, which is not an unbounded direction."""
    share = np.array([0.1, 0.25, 0.6, 0.05])
    for start in (np.zeros(4), np.array([300.0, 301, 299, 302])):
        result = tw.minimize(lambda w: special.logsumexp(w) - share @ w, start)
        _solved(result, np.allclose(special.softmax(result.params), share, atol=1e-4))
        _note(result, "not unique")


# Really unbounded


def test_unbounded_likelihood_with_the_wrong_sign():
    """Minimising a logistic log-likelihood instead of its negative falls without limit."""
    random = _rng(29)
    X, y = _design(random, 60, 3), 1.0 * (random.random(60) < 0.4)
    _unbounded(tw.minimize(lambda w, x, y: -_logistic(w, x, y), np.zeros(3), (X, y)))


def test_unbounded_slowly_as_a_logarithm():
    """A logarithm falls without limit, though its slope vanishes."""
    _unbounded(
        tw.minimize(lambda w: (w[0] - 1) ** 2 - np.log(w[1]), [0.0, 2.0], lower=[-np.inf, 1])
    )


def test_unbounded_arbitrage_in_a_singular_quadratic():
    """Two assets with the same risk and different returns allow a gain without limit."""
    B = np.array([[1.0, 0.5], [1.0, 0.5], [0.25, 2.0]])
    gain = np.array([0.05, 0.06, 0.04])
    _unbounded(tw.minimize(lambda w: np.sum((w @ B) ** 2) - gain @ w, np.zeros(3)))


def test_unbounded_in_spite_of_l1():
    """A slope of 2 beats an l1 penalty of 0.5."""
    _unbounded(tw.minimize(lambda w: (w[0] - 1) ** 2 - 2 * w[1], [0.0, 0.0], l1=0.5))


def test_unbounded_chain_under_a_net_force():
    """A free chain of 1,200 springs under a net pull has no rest."""
    result = tw.minimize(lambda w: np.sum(np.diff(w) ** 2) - 0.01 * np.sum(w), np.zeros(1200))
    _unbounded(result)


def test_unbounded_probit_on_separated_classes():
    """A plane separates the classes, so a probit's weights grow for ever."""
    X = _design(_rng(30), 70, 4)
    sign = np.sign(X @ [0.2, 1, -2, 0.5])
    _unbounded(tw.minimize(lambda w, x, s: -special.log_ndtr(s * (x @ w)), np.zeros(4), (X, sign)))


def test_unbounded_one_separated_category():
    """Six rows of a rare category are all positive, while the rest overlap."""
    random = _rng(31)
    X = np.c_[_design(random, 400, 3), np.arange(400) < 6]
    y = 1.0 * (random.random(400) < special.expit(X[:, 1]))
    y[:6] = 1
    _unbounded(tw.minimize(_logistic, np.zeros(4), (X, y), method="lbfgs"))


def test_unbounded_poisson_level_with_no_events():
    """A level with only zero counts sends its log rate to minus infinity."""
    group = np.repeat(np.arange(5), 12)
    y = 1.0 * _rng(32).poisson(4, 60) * (group != 3)
    _unbounded(
        tw.minimize(
            lambda w, g, y: np.exp(w[g]) - y * w[g], np.zeros(5), (group, y), method="newton"
        )
    )


def test_unbounded_log_scale_on_equal_readings():
    """Equal readings let a normal's log scale fall until the formula overflows."""
    x = np.full(8, 2.5)
    _unbounded(
        tw.minimize(lambda w, x: w[1] + 0.5 * (x - w[0]) ** 2 * np.exp(-2 * w[1]), [2.5, 0.0], x)
    )


def test_unbounded_scale_collapses_on_an_exact_line():
    """A regression through every point has no least likelihood cost as its scale collapses."""
    x = np.arange(6.0)

    def cost(w, x, y):
        return np.log(w[2]) + 0.5 * ((w[0] + w[1] * x - y) / w[2]) ** 2

    _no_minimum(tw.minimize(cost, [0.0, 0.0, 1.0], (x, 1 + 2 * x), max_iter=500))


def test_unbounded_saturation_curve_on_convex_data():
    """A Michaelis-Menten curve on convex data tends to a line as both parameters grow."""
    s = np.linspace(0.5, 8, 16)
    v = 0.7 * s + 0.02 * s**2
    _unbounded(
        tw.minimize(lambda w, s, v: (w[0] * s / (w[1] + s) - v) ** 2, [10.0, 10.0], (s, v), lower=0)
    )


def test_unbounded_dispersion_of_underdispersed_counts():
    """Counts with less variance than their mean send a negative binomial's size to infinity."""
    y = 1.0 * _rng(33).binomial(8, 0.6, 120)
    assert y.var() < y.mean()

    def cost(w, y):
        m, r = w
        ways = special.gammaln(y + r) - special.gammaln(r)
        return -ways + r * np.log1p(m / r) - y * np.log(m / (m + r))

    _unbounded(tw.minimize(cost, [3.0, 2.0], y, lower=1e-6))


def test_unbounded_along_a_hyperbola():
    """The cost tends to zero only as one factor shrinks and the other grows for ever."""
    _unbounded(tw.minimize(lambda w: (w[0] * w[1] - 1) ** 2 + w[0] ** 2, [1.0, 2.0]))


def test_unbounded_separation_with_batches():
    """Adam with batches on two separated clouds has no minimum to claim."""
    random = _rng(34)
    y = np.repeat([0.0, 1.0], 100)
    X = np.c_[np.ones(200), random.uniform(-1, 1, (200, 2)) + 3 * y[:, None]]
    _no_minimum(
        tw.minimize(_logistic, np.zeros(3), (X, y), method="adam", batch_size=25, max_iter=150)
    )


# Finite minima that look unbounded


def test_finite_separation_under_a_tiny_ridge():
    """With l2=1e-9 separated classes have one minimum, at large weights."""
    x = np.array([-3.0, -1.2, -0.4, 0.3, 0.9, 2.5])
    result = tw.minimize(lambda w, x: np.logaddexp(0, -w * abs(x)), 0.0, x, l2=1e-9)

    def root(factor):  # the penalty is l2*w**2, or half of that
        return optimize.brentq(
            lambda w: factor * 1e-9 * w - np.mean(abs(x) * special.expit(-w * abs(x))), 1, 500
        )

    _solved(result, _near(result, root(2)) or _near(result, root(1)))


def test_finite_separation_but_for_one_close_pair():
    """One swapped pair, 2e-5 apart, gives a finite slope in the hundreds."""
    margin = np.r_[np.linspace(0.05, 2, 40), -1e-5, -1e-5]
    best = optimize.brentq(lambda w: margin @ special.expit(-w * margin), 1, 1e4)
    result = tw.minimize(lambda w, m: np.logaddexp(0, -w * m), 0.0, margin)
    _solved(result, _near(result, best, 5e-3))


def test_finite_after_twelve_decades():
    """A logarithm falls for twelve decades, until a slope of 1e-12 stops it."""
    result = tw.minimize(lambda w: 1e-12 * w - np.log(w), 1.0)
    _solved(result, _near(result, 1e12))


def test_finite_at_a_distant_bound():
    """A linear gain ends on upper bounds of 1e13 and 5."""
    result = tw.minimize(lambda w: -2 * w[0] - w[1], [1.0, 1.0], lower=0, upper=[1e13, 5])
    _solved(result, _near(result, [1e13, 5], 1e-6))
    _note(result, "bound")


def test_finite_saturation_far_beyond_the_data():
    """Exact data that barely bend put the half-saturation point at 4,000."""
    s = np.linspace(0.5, 10, 20)
    v = 9000 * s / (4000 + s)
    result = tw.minimize(
        lambda w, s, v: (w[0] * s / (w[1] + s) - v) ** 2, [10.0, 5.0], (s, v), lower=0
    )
    _solved(result, _near(result, [9000, 4000]))


def test_finite_under_a_weak_quartic_wall():
    """A concave fall meets a quartic wall at 1e7."""
    result = tw.minimize(lambda w: np.sum(0.5e-14 * w**4 - w**2), [1.0, -2.0], method="lbfgs")
    _solved(result, np.allclose(abs(result.params), 1e7, rtol=1e-3))


def test_finite_hinge_loss_on_separated_classes():
    """A hinge loss reaches exactly zero at finite weights, unlike a logistic one."""
    random = _rng(35)
    sign = np.repeat([-1.0, 1.0], 25)
    X = random.uniform(-1, 1, (50, 2)) + 1.5 * sign[:, None]
    result = tw.minimize(lambda w, x, s: np.maximum(0, 1 - s * (x @ w)), np.zeros(2), (X, sign))
    _solved(result, result.cost < 1e-8)


# Poles and domain edges


def test_pole_of_a_gamma_shape():
    """A gamma shape of 0.08 lies next to gammaln's pole, and no bounds are given."""
    x = _rng(36).gamma(0.08, 1, 200)
    mean_log = np.log(x).mean()
    best = optimize.brentq(lambda a: special.digamma(a) - mean_log, 1e-3, 10)
    result = tw.minimize(lambda a, x: special.gammaln(a) - (a - 1) * np.log(x), 3.0, x)
    _solved(result, _near(result, best))


def test_pole_of_an_order_quantity():
    """Across the pole at zero, a/w + w falls without limit; the minimum is at 0.01."""
    result = tw.minimize(lambda w: 1e-4 / w + w, 30.0)
    _solved(result, _near(result, 0.01))


def test_pole_of_a_variance_in_an_absolute_log():
    """A variance under log|v| must not cross zero, beyond which the cost falls without limit."""
    x = _rng(37).normal(0, 0.02, 100)
    result = tw.minimize(lambda v, x: np.log(abs(v)) + x**2 / v, 5.0, x, method="lbfgs")
    _solved(result, _near(result, np.mean(x**2)))


def test_pole_of_a_queue():
    """Loads on three queues must stay below their capacities, beyond which delay is negative."""
    capacity = np.array([1.0, 4.0, 10.0])
    result = tw.minimize(lambda w: np.sum(1 / (capacity - w) - 400 * w), np.zeros(3))
    _solved(result, _near(result, capacity - 0.05, 0, 1e-3))


def test_edge_of_an_entropy():
    """Entropy terms with minima from 1e-5 to 3, where any negative value gives NaN."""
    q = np.array([1e-5, 1e-3, 0.2, 3.0])
    result = tw.minimize(lambda w: np.sum(w * np.log(w / q) - w), np.ones(4))
    _solved(result, _near(result, q, 0.02))


def test_edge_with_an_infinite_slope_on_a_bound():
    """A square root is least on its bound of zero, where its slope is infinite."""
    result = tw.minimize(
        lambda w: np.sqrt(w[0]) + w[0] + (w[1] - 2) ** 2, [1.0, 0.0], lower=[0, -np.inf]
    )
    _solved(result, _near(result, [0, 2], 0, 1e-4))


def test_edge_marked_by_infinity_in_a_black_box():
    """A black box returns inf outside the unit disc, and is least 0.01 inside its rim."""

    def cost(w):
        room = 1 - w[0] ** 2 - w[1] ** 2
        return -math.log(room) - 60 * w[0] - 80 * w[1] if room > 0 else math.inf

    radius = (math.sqrt(10001) - 1) / 100
    result = tw.minimize(cost, [0.0, 0.0], gradient=FD)
    _solved(result, _near(result, [0.6 * radius, 0.8 * radius], 1e-4))


# Everyday fits


def test_everyday_cooling_curve():
    """Newton's law of cooling, with times in seconds."""
    _curve(
        lambda w, t: w[0] + w[1] * np.exp(-t / w[2]),
        np.linspace(0, 3600, 40),
        [21, 68, 850],
        0.4,
        [20, 50, 500],
        40,
    )


def test_everyday_dose_response():
    """A four-parameter Hill curve on molar doses."""

    def model(w, d):
        return w[0] + (w[1] - w[0]) / (1 + (d / w[2]) ** w[3])

    _curve(
        model, np.repeat(np.logspace(-9, -4, 11), 3), [8, 97, 3e-7, 1.3], 2, [0, 100, 1e-6, 1], 41
    )


def test_everyday_peak_on_a_slope():
    """A Gaussian line on a sloping background, in nanometres."""

    def model(w, x):
        return w[0] * np.exp(-0.5 * ((x - w[1]) / w[2]) ** 2) + w[3] + w[4] * x

    _curve(
        model,
        np.linspace(640, 670, 120),
        [420, 656.3, 1.4, 900, -1.1],
        6,
        [300, 655, 2, 150, 0],
        42,
        even=[2],
    )


def test_everyday_gompertz_growth():
    """Gompertz growth of a tumour, as a whole-array cost."""

    def model(w, t):
        return w[0] * np.exp(-w[1] * np.exp(-w[2] * t))

    _curve(model, np.linspace(0, 60, 31), [2400, 5, 0.09], 30, [2000, 3, 0.05], 43, rows=False)


def test_everyday_ringdown():
    """A damped oscillation from a frequency that is right to 2%."""

    def model(w, t):
        return np.exp(-w[2] * t) * (w[0] * np.cos(w[3] * t) + w[1] * np.sin(w[3] * t))

    _curve(model, np.linspace(0, 0.02, 200), [1.2, -0.7, 180, 2760], 0.03, [1, 0, 100, 2710], 44)


def test_everyday_allometry():
    """A power law over three decades of body mass, by L-BFGS."""
    _curve(
        lambda w, m: w[0] * m ** w[1],
        np.logspace(-1, 2.5, 35),
        [3.4, 0.74],
        2,
        [1, 1],
        45,
        method="lbfgs",
    )


def test_everyday_oral_dose():
    """Absorption and elimination of a drug, with positive parameters."""

    def model(w, t):
        return w[0] * (np.exp(-w[1] * t) - np.exp(-w[2] * t))

    t = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24])
    _curve(model, t, [11, 0.12, 1.4], 0.15, [8, 0.2, 1], 46, lower=0)


def test_everyday_antoine_equation():
    """Antoine's vapour pressure law has three strongly correlated parameters."""
    _curve(
        lambda w, T: w[0] - w[1] / (w[2] + T),
        np.linspace(5, 100, 20),
        [8.07, 1730, 233],
        1e-3,
        [7, 1500, 220],
        47,
    )


def test_everyday_diffraction_as_a_black_box():
    """An Airy pattern through a Bessel function, by finite differences."""

    def model(w, r):
        return w[0] * (2 * special.jv(1, w[1] * r) / (w[1] * r)) ** 2 + w[2]

    _curve(
        model,
        np.linspace(0.05, 6, 60),
        [250, 1.3, 12],
        2,
        [200, 1, 5],
        48,
        rows=False,
        even=[1],
        gradient=FD,
    )


def test_everyday_isotherm_in_float32():
    """A Langmuir isotherm in single precision."""
    p = np.linspace(0.1, 12, 40, dtype=np.float32)
    y = (4.2 * 0.8 * p / (1 + 0.8 * p) + 0.05 * _rng(49).normal(size=40)).astype(np.float32)

    def model(w, p):
        return w[0] * w[1] * p / (1 + w[1] * p)

    best = _fit(model, p.astype(float), y.astype(float), np.array([4.2, 0.8]))
    result = tw.minimize(
        lambda w, p, y: (model(w, p) - y) ** 2, np.float32([3, 1]), (p, y), dtype=np.float32
    )
    _solved(result, _near(result, best, 3e-3))


def test_everyday_circle_through_survey_points():
    """A geometric circle fit in map coordinates of millions of metres."""
    random = _rng(50)
    angle = random.uniform(0, 2 * np.pi, 30)
    local = (35 + 0.05 * random.normal(size=30))[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    origin = np.array([512_340.0, 5_403_210.0, 0])
    best = optimize.least_squares(lambda w: np.hypot(*(local - w[:2]).T) - w[2], [0.1, 0.1, 35]).x
    points = local + origin[:2]
    result = tw.minimize(
        lambda w, p: (np.hypot(p[0] - w[0], p[1] - w[1]) - w[2]) ** 2, [*points.mean(0), 30], points
    )
    _solved(result, _near(result, origin + best, 0, 1e-3))
    _note(result, "without effect", False)


def test_everyday_censored_weibull():
    """Weibull lifetimes in hours, with the test stopped at 6,000."""
    life = 5000 * _rng(51).weibull(1.8, 150)
    t, failed = np.minimum(life, 6000), 1.0 * (life < 6000)
    mean_log = failed @ np.log(t) / failed.sum()
    k = optimize.brentq(lambda k: t**k @ np.log(t) / np.sum(t**k) - 1 / k - mean_log, 0.3, 8)

    def cost(w, t, d):
        return (t / w[1]) ** w[0] - d * (np.log(w[0] / w[1]) + (w[0] - 1) * np.log(t / w[1]))

    result = tw.minimize(cost, [1.0, t.mean()], (t, failed))
    _solved(result, _near(result, [k, (np.sum(t**k) / failed.sum()) ** (1 / k)]))
    _plain(result)


def test_everyday_gamma_rainfall():
    """A gamma likelihood through scipy.stats, from (1, 1)."""
    x = _rng(52).gamma(2.6, 14, 250)
    shape, _, scale = stats.gamma.fit(x, floc=0)
    result = tw.minimize(
        lambda w, x: -stats.gamma.logpdf(x, w[0], scale=w[1]), [1.0, 1.0], x, lower=1e-6
    )
    _solved(result, _near(result, [shape, scale]))
    _plain(result)


def test_everyday_gumbel_floods():
    """Annual floods under a Gumbel law, from their mean and spread."""
    x = _rng(53).gumbel(1800, 420, 70)

    def cost(w, x):
        z = (x - w[0]) / w[1]
        return np.log(w[1]) + z + np.exp(-z)

    result = tw.minimize(cost, [x.mean(), x.std()], x)
    _solved(result, _near(result, stats.gumbel_r.fit(x)))
    _plain(result)


def test_everyday_student_returns():
    """Daily returns under Student's t, with free degrees of freedom."""
    z = 0.3 + _rng(54).standard_t(4, 500)

    def reference(w):
        scaled = np.log1p(((z - w[1]) / w[2]) ** 2 / w[0]).mean()
        return (w[0] + 1) / 2 * scaled + np.log(w[2] * w[0] ** 0.5) + special.betaln(0.5, w[0] / 2)

    best = _simplex(reference, [4, 0.3, 1]) * [1, 0.01, 0.01]
    result = tw.minimize(
        lambda w, x: -stats.t.logpdf(x, w[0], w[1], w[2]),
        [8.0, 0.0, 0.02],
        0.01 * z,
        lower=[0.5, -np.inf, 1e-6],
    )
    _solved(result, _near(result, best, 3e-3))
    _plain(result)


def test_everyday_logistic_on_raw_columns():
    """Defaults against age in years and income in dollars, on 20,000 rows."""
    random = _rng(55)
    X = np.c_[np.ones(20_000), random.uniform(20, 70, 20_000), random.lognormal(10.8, 0.5, 20_000)]
    y = 1.0 * (random.random(20_000) < special.expit(X @ [1.0, -0.03, -2e-5]))
    unit = np.array([1, 50, 5e4])
    result = tw.minimize(_logistic, np.zeros(3), (X, y))
    _solved(result, _near(result, _logit(X / unit, y) / unit))
    _plain(result)


def test_everyday_claims_with_exposure():
    """A Poisson regression with an offset, by Newton's method."""
    random = _rng(56)
    X, exposure = _design(random, 400, 6), random.uniform(10, 500, 400)
    y = 1.0 * random.poisson(exposure * np.exp(X @ [-3.5, 0.3, -0.2, 0.1, 0.4, -0.3]))
    result = tw.minimize(
        lambda w, x, e, y: e * np.exp(x @ w) - y * (x @ w),
        np.zeros(6),
        (X, exposure, y),
        method="newton",
    )
    _solved(result, _near(result, _glm(X, y, np.exp, lambda m: m, np.log(exposure)), 0, 3e-4))
    _plain(result)


def test_everyday_mixture_of_two_normals():
    """Waiting times from two normals, started near the histogram's humps."""
    random = _rng(57)
    x = np.r_[random.normal(54, 6, 100), random.normal(80, 6, 170)]
    share, mean, spread = np.array([0.4, 0.6]), np.array([54.0, 80]), np.array([6.0, 6])
    for _ in range(300):  # EM
        part = share / spread * np.exp(-0.5 * ((x[:, None] - mean) / spread) ** 2)
        part /= part.sum(1, keepdims=True)
        share, mean = part.mean(0), x @ part / part.sum(0)
        spread = np.sqrt((part * (x[:, None] - mean) ** 2).sum(0) / part.sum(0))

    def cost(w, x):
        return -np.log(
            w[0] * stats.norm.pdf(x, w[1], w[2]) + (1 - w[0]) * stats.norm.pdf(x, w[3], w[4])
        )

    result = tw.minimize(
        cost, [0.5, 50, 8, 85, 8], x, lower=[0, 0, 1, 0, 1], upper=[1, 200, 50, 200, 50]
    )
    _solved(result, _near(result, [share[0], mean[0], spread[0], mean[1], spread[1]]))
    _plain(result)


def test_everyday_tobit():
    """A regression censored at zero, with a log scale."""
    random = _rng(58)
    x = random.uniform(0, 10, 200)
    y = np.maximum(0, -3 + 1.1 * x + 2 * random.normal(size=200))

    def cost(w, x, y):
        z = (y - w[0] - w[1] * x) * np.exp(-w[2])
        return np.where(y > 0, w[2] + z**2 / 2, -special.log_ndtr(z))

    best = _simplex(lambda w: cost(w, x, y).mean(), [-3, 1.1, 0.7])
    result = tw.minimize(cost, np.zeros(3), (x, y))
    _solved(result, _near(result, best))
    _plain(result)


def test_everyday_zero_inflated_counts():
    """A zero-inflated Poisson law, with its share bounded by 0 and 1."""
    random = _rng(59)
    y = 1.0 * random.poisson(3.2, 300) * (random.random(300) > 0.35)
    rate = optimize.brentq(lambda m: m / -math.expm1(-m) - y[y > 0].mean(), 0.1, 20)

    def cost(w, y):
        if y == 0:
            return -np.log(w[0] + (1 - w[0]) * np.exp(-w[1]))
        return w[1] - y * np.log(w[1]) - np.log(1 - w[0])

    result = tw.minimize(cost, [0.5, 1.0], y, lower=0, upper=[1, np.inf])
    _solved(result, _near(result, [1 - y.mean() / rate, rate]))
    _plain(result)


def test_everyday_upper_quantile_of_spending():
    """A 0.9 quantile regression reaches the linear programme's cost."""
    random = _rng(60)
    income = random.uniform(400, 3000, 150)
    X = np.c_[np.ones(150), income, random.integers(1, 6, 150)]
    y = X @ [80, 0.45, 20] + 0.08 * income * random.normal(size=150)
    result = tw.minimize(
        lambda w, x, y: np.maximum(0.9 * (y - x @ w), 0.1 * (x @ w - y)), np.zeros(3), (X, y)
    )
    _solved(result, result.cost < _quantile_cost(X, y, 0.9) * (1 + 1e-6))


def test_everyday_league_ratings_with_a_gradient():
    """Bradley-Terry ratings of 15 teams against a fixed one, with the user's gradient."""
    random = _rng(61)
    home, away = np.tile(np.nonzero(~np.eye(16, dtype=bool)), 2)
    X = (np.eye(16)[home] - np.eye(16)[away])[:, 1:]
    y = 1.0 * (random.random(len(X)) < special.expit(X @ random.normal(0, 0.7, 15)))
    result = tw.minimize(
        lambda w: np.sum(_logistic(w, X, y)),
        np.zeros(15),
        gradient=lambda w: X.T @ (special.expit(X @ w) - y),
    )
    _solved(result, _near(result, _logit(X, y), 0, 1e-3))
    _plain(result)


def test_everyday_smoothing_of_2500_points():
    """A penalised smoother with one parameter for each of 2,500 readings."""
    from scipy import linalg

    y = np.sin(np.linspace(0, 20, 2500)) + 0.3 * _rng(62).normal(size=2500)
    bands = np.array([np.full(2500, -25.0), np.r_[26, np.full(2498, 51.0), 26]])
    result = tw.minimize(
        lambda w: np.sum((w - y) ** 2) + 25 * np.sum(np.diff(w) ** 2), np.zeros(2500)
    )
    _solved(result, _near(result, linalg.solveh_banded(bands, y), 0, 1e-3))
    _plain(result)


def test_everyday_trend_by_plain_descent():
    """Plain descent with its own rate fits a trend against calendar years."""
    year = np.arange(1980.0, 2025)
    y = 338 + 1.9 * (year - 1980) + _rng(63).normal(size=45)
    result = tw.minimize(
        lambda w, t, y: (w[0] + w[1] * t - y) ** 2, [0.0, 0.0], (year, y), method="gd"
    )
    _solved(result, _near(result, np.polyfit(year, y, 1)[::-1]))


@pytest.mark.parametrize(
    "cost",
    [
        lambda w: w[0] + (w[1] - 1) ** 2 * np.exp(-w[0]),
        lambda w: -3 * w[0] + (w[1] - 1) ** 2 * np.exp(w[0] / 7),
    ],
)
def test_unbounded_until_an_exponential_overflows(cost):
    _unbounded(tw.minimize(cost, [0.5, 1.0]))


def test_a_minimum_beyond_an_overflow_is_not_unbounded():
    result = tw.minimize(lambda w: (w[0] - 900) ** 2 + (w[1] - 1) ** 2 * np.exp(w[0]), [0.5, 1.0])
    _honest(result, _near(result, [900, 1]))


@pytest.mark.parametrize("rise", [lambda z: 1 - np.exp(-z), lambda z: np.exp(z) - 1])
def test_a_saturating_curve_on_an_exact_line_has_no_minimum(rise):
    x = np.linspace(0.5, 5, 20)
    _unbounded(tw.minimize(lambda w, x, y: (w[0] * rise(w[1] * x) - y) ** 2, [10, 0.1], (x, 2 * x)))


@pytest.mark.parametrize("outlier", [1e8, 1e10, 1e14])
def test_a_huge_row_that_no_parameter_reaches(outlier):
    x = np.linspace(0, 4, 20)
    data = np.r_[x, 0], np.r_[np.expm1(0.3 * x), outlier]
    result = tw.minimize(lambda w, x, y: (np.expm1(w * x) - y) ** 2, 0.05, data)
    _solved(result, _near(result, 0.3, 1e-6))


@pytest.mark.parametrize("seed", [1, 89, 126, 146])
def test_a_black_box_that_computes_in_float32(seed):
    random = _rng(seed)
    X = random.normal(size=(100, 3)).astype("f4")
    y = (X @ random.normal(size=3) + random.normal(size=100)).astype("f4")
    result = tw.minimize(
        lambda w: float(np.mean((X @ w.astype("f4") - y) ** 2)), np.zeros(3), gradient=FD
    )
    _solved(result, _near(result, _lstsq(X.astype(float), y), 0, 1e-3))


def test_a_long_swing_is_not_a_stall():
    for rate in (0.00481115623, 0.0139247665, 0.0251303292, 0.2105111486):
        method = tw.methods.Momentum(0.99)
        result = tw.minimize(lambda w: (w - 3) ** 2, 10.0, method=method, learning_rate=rate)
        _solved(result, _near(result, 3, 1e-6))


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
@pytest.mark.parametrize("size", [2, 150])
def test_a_wrong_gradient_is_named_promptly(size, method):
    """It lacks the penalty's part."""
    result = tw.minimize(
        lambda w: np.sum((w - 3) ** 2 + w**2),
        np.linspace(0, 1, size),
        gradient=lambda w: 2 * (w - 3),
        method=method,
    )
    assert result.status == "stalled"
    assert "`gradient` gives" in result.message
    assert result.evaluations < 2000


def test_a_subgradient_is_not_called_wrong():
    y = _rng(0).normal(size=21)
    result = tw.minimize(
        lambda w: np.abs(w[0] - y).sum() + abs(w[1] - w[0]),
        [3.0, 1.0],
        gradient=lambda w: np.sign(w[1] - w[0]) * np.array([-1, 1]) + [np.sign(w[0] - y).sum(), 0],
    )
    assert "`gradient` gives" not in result.message
    assert _near(result, np.median(y), 0, 1e-2)


@pytest.mark.parametrize("seed", range(4))
def test_lbfgs_on_a_logistic_regression_on_unix_time(seed):
    random = _rng(seed)
    X = _design(random, 300, 3)
    y = random.logistic(size=300) < X @ [0.3, 0.5, -0.5]
    result = tw.minimize(
        _logistic, np.zeros(3), (X * [1, 3600, 1] + [0, 1.7e9, 0], y), method="lbfgs"
    )
    best = _glm(X, y, special.expit, lambda mean: mean * (1 - mean))
    _solved(result, _near(result, [best[0] - best[1] * 1.7e9 / 3600, best[1] / 3600, best[2]]))
    assert result.evaluations < 600


@pytest.mark.parametrize("start", [[60.0, 0.0], [500.0, 3.0], [5000.0, 0.0], [1e5, 1.0]])
def test_squares_that_a_saturated_sigmoid_makes_zero_are_no_exact_fit(start):
    x = np.r_[-9:-1:5j, 0.1:5:5j]
    _no_minimum(
        tw.minimize(lambda w, x, y: (special.expit(w[0] * x + w[1]) - y) ** 2, start, (x, x > 0))
    )
