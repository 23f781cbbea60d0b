"""One model has the same errors in whatever style its cost is written."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from scipy.optimize import curve_fit

import talweg as tw
from talweg.estimators import Classifier

random = np.random.RandomState(0)
T = np.linspace(0, 4, 60)
Y = 3 * np.exp(-0.7 * T) + 0.2 * random.randn(60)
USED = random.rand(60) < 0.5
GAPPY, PLACES = np.where(USED, Y, np.nan), np.flatnonzero(USED)
t, y = T[USED], Y[USED]
X = np.c_[np.ones(120), random.randn(120)]
YES = 1.0 * (random.rand(120) < special.expit(X @ [0.3, 1]))
WAITS = random.exponential(2, 120)


def curve(w, t):
    return w[0] * np.exp(-w[1] * t)


SQUARES = {
    "mask": lambda w: np.sum(USED * (curve(w, T) - Y) ** 2),
    "inner mask": lambda w: np.sum((USED * (curve(w, T) - Y)) ** 2),
    "where": lambda w: np.sum(np.where(USED, curve(w, T) - Y, 0) ** 2),
    "infinite sigma": lambda w: np.sum(((curve(w, T) - Y) / np.where(USED, 2, np.inf)) ** 2),
    "huge sigma": lambda w: np.sum(((curve(w, T) - Y) / np.where(USED, 2, 1e30)) ** 2),
    "tiny weights": lambda w: np.where(USED, 1, 1e-14) @ (curve(w, T) - Y) ** 2,
    "nansum": lambda w: np.nansum((curve(w, T) - GAPPY) ** 2),
    "nanmean": lambda w: np.nanmean((curve(w, T) - GAPPY) ** 2),
    "nan_to_num": lambda w: np.sum(np.nan_to_num(curve(w, T) - GAPPY) ** 2),
    "picked": lambda w: np.sum(((curve(w, T) - Y) ** 2)[PLACES]),
    "masked twice": lambda w: np.sum((USED * curve(w, T) - USED * Y) ** 2),
    "filled in": lambda w: np.sum((np.where(USED, Y, curve(w, T)) - curve(w, T)) ** 2),
    "padded": lambda w: np.sum(np.concatenate([curve(w, t) - y, np.zeros(20)]) ** 2),
    "ridge inside": lambda w: np.mean((curve(w, t) - y) ** 2 + 1e-9 * w @ w),
    "constant": lambda w: 100 + np.sum((curve(w, t) - y) ** 2 + 3),
    "dot": lambda w: (r := curve(w, t) - y) @ r,
    "copies": lambda w: (curve(w, T[USED]) - Y[USED]) @ (curve(w, T[USED]) - Y[USED]),
    "weighted dot": lambda w: (USED * (r := curve(w, T) - Y)) @ r,
    "product": lambda w: np.sum(USED * (r := curve(w, T) - Y) * r),
    "norm": lambda w: np.linalg.norm(curve(w, t) - y),
    "cube root": lambda w: np.sum((curve(w, t) - y) ** 2) ** (1 / 3),
    "rmse": lambda w: 7 * np.sqrt(np.mean((curve(w, t) - y) ** 2)),
    "halves": lambda w: sum(np.sum((curve(w, t[k::2]) - y[k::2]) ** 2) for k in (0, 1)),
    "loop": lambda w: sum((curve(w, a) - b) ** 2 for a, b in zip(t, y, strict=True)),
    "guarded": lambda w: np.inf if w[1] < 0 else np.sum((curve(w, t) - y) ** 2),
    "density": lambda w: -stats.norm.logpdf(y, curve(w, t), 0.5).sum(),
}


def curve_errors(t, y):
    found, covariance = curve_fit(lambda t, *w: curve(w, t), t, y, [1, 1], ftol=1e-14)
    peer = tw.minimize(lambda w, t, y: (curve(w, t) - y) ** 2, found, (t, y))
    return np.sqrt(covariance.diagonal()), peer.standard_errors()


@pytest.mark.parametrize("name", SQUARES)
def test_styles_of_least_squares(name):
    result, (plain, robust) = tw.minimize(SQUARES[name], [1.0, 1.0]), curve_errors(t, y)
    assert result.standard_errors("least_squares") == pytest.approx(plain, rel=1e-4)
    assert result.standard_errors() == pytest.approx(robust, rel=1e-4)
    reach = stats.t.ppf(0.975, len(t) - 2) * np.sqrt(len(t) / (len(t) - 2))
    assert result.intervals()[1] - result.params == pytest.approx(reach * robust, rel=1e-4)


def test_a_point_at_the_origin_counts():
    x, y = np.arange(6.0), np.array([0, 1.2, 1.9, 3.3, 3.8, 5.1])
    errors = tw.minimize(lambda w: np.sum((w * x - y) ** 2), 1.0).standard_errors("least_squares")
    assert errors == pytest.approx(sm.OLS(y, x).fit().bse[0])


def test_capped_squares_have_the_errors_of_a_skipped_mean():
    y, inside = np.random.RandomState(0).randn(20_000), 2 * stats.norm.cdf(1.5) - 1
    result = tw.minimize(lambda w: np.sum(np.minimum((w - y) ** 2, 1.5**2)), 0.0)
    slope = inside - 2 * 1.5 * stats.norm.pdf(1.5)
    assert result.standard_errors() == pytest.approx((slope * len(y)) ** -0.5, rel=0.15)


def test_a_mask_in_the_rows_of_data():
    result = tw.minimize(lambda w, t, y, m: m * (curve(w, t) - y) ** 2, [1, 1], (T, Y, USED))
    assert result.standard_errors("least_squares") == pytest.approx(curve_errors(t, y)[0], rel=1e-4)


def test_residuals_that_do_not_trace():
    result = tw.least_squares(lambda w: curve(w, t) - y, [1, 1], gradient="finite differences")
    assert result.standard_errors("sandwich") == pytest.approx(curve_errors(t, y)[1], rel=1e-3)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(2, 7), st.integers(3, 9), st.booleans())
def test_each_element_of_a_table_of_replicates_counts(replicates, doses, turned):
    dose = np.arange(doses)[:, None] if turned else np.arange(doses)
    shape = (doses, replicates) if turned else (replicates, doses)
    table = 1 + 2 * dose + np.random.RandomState(doses).randn(*shape)
    result = tw.minimize(lambda w: np.mean((w[0] + w[1] * dose - table) ** 2), np.zeros(2))
    design = sm.add_constant(np.broadcast_to(dose, shape).ravel())
    peer = sm.OLS(table.ravel(), design).fit()
    assert result.standard_errors() == pytest.approx(peer.HC0_se)
    assert f"as {table.size} independent" in result.notes[-1]
    assert result.standard_errors("least_squares") == pytest.approx(peer.bse)
    assert np.isnan(result.standard_errors("chi_square")).all()


def test_labels_broadcast_over_a_table():
    x, table = random.randn(30, 4), random.randn(30, 4) + random.randn(30, 1)
    result = tw.minimize(lambda w: np.sum((w[0] + w[1] * x - table) ** 2), np.zeros(2))
    groups = {"groups": np.repeat(np.arange(30), 4)}
    peer = sm.OLS(table.ravel(), sm.add_constant(x.ravel())).fit(
        cov_type="cluster", cov_kwds=groups
    )
    assert result.standard_errors(clusters=np.arange(30)[:, None]) == pytest.approx(peer.bse)


def chance(w):
    return special.expit(X @ w)


@pytest.mark.parametrize(
    "cost",
    [
        lambda w: np.sum(np.logaddexp(0, X @ w)) - YES @ (X @ w),
        lambda w: np.sum(np.logaddexp(0, X @ w)[::-1]) - YES @ (X @ w),
        lambda w: -YES @ np.log(chance(w)) - (1 - YES) @ np.log(1 - chance(w)),
        lambda w: -np.sum(np.log(chance(w))[YES > 0]) - np.sum(np.log(1 - chance(w))[YES == 0]),
        lambda w: -np.log(chance(w)[YES > 0]).sum() - np.log(1 - chance(w)[YES == 0]).sum(),
        lambda w: -np.mean(np.where(YES > 0, np.log(chance(w)), np.log1p(-chance(w)))),
        lambda w: -stats.bernoulli.logpmf(YES, chance(w)).sum(),
    ],
)
def test_styles_of_a_logistic_regression(cost):
    peer = sm.Logit(YES, X).fit(disp=0, cov_type="HC0")
    assert tw.minimize(cost, np.zeros(2)).standard_errors() == pytest.approx(peer.bse, rel=1e-5)


@pytest.mark.parametrize(
    "cost",
    [
        lambda w: 120 * np.log(w[1]) + np.sum((WAITS - w[0]) ** 2) / (2 * w[1] ** 2),
        lambda w: 60 * np.log(2 * np.pi * w[1] ** 2) + np.sum(((WAITS - w[0]) / w[1]) ** 2) / 2,
        lambda w: np.log(w[1]) + np.mean((WAITS - w[0]) ** 2) / (2 * w[1] ** 2),
        lambda w: np.sum(np.log(w[1]) + ((WAITS - w[0]) / w[1]) ** 2 / 2),
    ],
)
def test_a_term_that_counts_the_observations_is_shared_among_them(cost):
    squares = (WAITS - WAITS.mean()) ** 2
    expected = np.array([WAITS.std(), squares.std() / (2 * WAITS.std())]) / np.sqrt(120)
    assert tw.minimize(cost, [1.0, 1.0]).standard_errors() == pytest.approx(expected, rel=1e-5)


def test_the_outputs_of_a_model_are_one_observation():
    counts = random.multinomial(20, [0.2, 0.3, 0.5], 120)

    def loss(w, x, counts):
        return -counts * special.log_softmax(x @ w, axis=-1)

    options = {"lower": [[0, None, None]] * 2, "upper": [[0, None, None]] * 2}
    rows = tw.minimize(lambda *a: np.sum(loss(*a)), np.zeros((2, 3)), (X, counts), **options)
    whole = tw.minimize(lambda w: np.mean(loss(w, X, counts)), np.zeros((2, 3)), **options)
    assert whole.standard_errors() == pytest.approx(rows.standard_errors(), rel=1e-5)
    assert np.isnan(whole.standard_errors("likelihood")).all()


def test_samples_of_different_sizes_are_independent():
    a, b = WAITS[:50], WAITS[50:]
    result = tw.minimize(lambda w: np.sum(np.log(w) + a / w) + np.sum(np.log(w) + b / w), 1.0)
    assert result.standard_errors() == pytest.approx(WAITS.std() / np.sqrt(120))


EVENTS, POWERS = WAITS[WAITS < 3], np.vander(X[:, 1], 4).T


@pytest.mark.parametrize(
    ("cost", "words"),
    [
        (lambda w: w[0] - np.sum(np.log(w[0] * np.exp(-WAITS / w[1]) / w[1])), "outside"),
        (lambda w: np.sum(np.exp(X @ w)) - (YES @ X) @ w, "outside"),
        (lambda w: -np.arange(120) % 7 @ -stats.norm.logpdf(WAITS, w[0], w[1]), "counts"),
        (
            lambda w: (
                np.sum((WAITS.clip(0, 3) / w[0]) ** w[1])
                - np.sum(np.log(w[1] / w[0] * (EVENTS / w[0]) ** (w[1] - 1)))
            ),
            "several sums",
        ),
        (lambda w: np.sum(np.exp(X[np.argsort(WAITS)] @ w)) - YES @ (X @ w), "several sums"),
        (lambda w: np.sum(np.exp((X @ w)[::-1])) - YES @ (X @ w), "several sums"),
        (
            lambda w: (
                np.exp((z := X @ w)[WAITS < 9]).sum() - np.log(np.exp(z[YES > 0]) + 0.1).sum()
            ),
            "several sums",
        ),
        (lambda w: (r := X @ w - WAITS) @ np.linalg.solve(w[1] ** 2 + np.eye(120), r), "not seen"),
        (lambda w: np.sum((POWERS @ (X @ w - WAITS) / 120) ** 2), "moment"),
        (lambda w: (g := POWERS @ (X @ w - WAITS)) @ (np.eye(4) + 0.1) @ g, "moment"),
        (lambda w: sum(np.mean(z * (X @ w - WAITS)) ** 2 for z in POWERS), "moment"),
        (
            lambda w: np.sum(np.cosh((r := X[:, 1] * w[0] + WAITS * w[1] - YES)[:, None] - r)),
            "over pairs",
        ),
    ],
)
def test_unclear_observations_give_nan(cost, words):
    result = tw.minimize(cost, [1.0, 1.0])
    assert np.isnan(result.standard_errors()).all() and words in result.notes[-1]


def test_a_yield_that_the_rows_share_has_no_sandwich():
    def cost(w, t):
        return w[0] / 120 - np.log(w[0] * np.exp(-t / w[1]) / w[1])

    result = tw.minimize(cost, [100.0, 1.0], WAITS)
    assert result.standard_errors() == pytest.approx([np.nan, WAITS.std() / 120**0.5], nan_ok=True)
    assert result.standard_errors("likelihood")[0] == pytest.approx(120**0.5)


def line(w):
    return X @ w - WAITS


@pytest.mark.parametrize(
    ("cost", "kind", "words"),
    [
        (lambda w: np.sum(((X.T * YES).T @ w - YES * WAITS) ** 2), "least_squares", "padding"),
        (lambda w: np.sum(np.where(YES > 0, line(w), 50) ** 2), "least_squares", "padding"),
        (lambda w: np.sum((line(w)[:, None] - line(w) + w[0]) ** 2), "least_squares", "pairs"),
        (lambda w: np.sum(line(w) ** 2) + 90 * np.sum((w - 5) ** 2), "sandwich", "outside"),
        (lambda w: np.sum(np.mean(POWERS * line(w), axis=1) ** 2), "least_squares", "moment"),
        (lambda w: np.sum(np.r_[line(w), 9 * (w - 5)] ** 2), "sandwich", "outside"),
        (lambda w: np.sum((line(w) / 2) ** 2) / 118, "chi_square", "mean"),
        (lambda w: sum(r @ r for r in np.split(line(w) / 2, [50])) / 120, "chi_square", "mean"),
        (
            lambda w: -np.dot([0.3, 0.5, 0.2], special.log_softmax(np.r_[0, w])),
            "likelihood",
            "mean",
        ),
        (lambda w: sum(np.log(np.cosh(r)) for r in line(w)[:30]) / 30, "likelihood", "mean"),
        (lambda w: np.exp(np.mean(np.log(np.cosh(line(w))))), "likelihood", "exponential"),
    ],
)
def test_a_kind_that_would_be_wrong_gives_nan(cost, kind, words):
    result = tw.minimize(cost, [1.0, 1.0])
    assert np.isnan(result.standard_errors(kind)).all() and words in result.notes[-1]


@pytest.mark.parametrize(
    "residuals",
    [
        lambda w: np.concatenate([line(w), 5 * w]),
        lambda w: np.concatenate([5 * np.eye(2) @ w, line(w)]) / 3,
        lambda w: np.hstack([5 * w[0], line(w), 5 * w[1]]),
    ],
)
def test_a_ridge_among_the_residuals_is_a_penalty(residuals):
    result, labels = tw.least_squares(residuals, [1.0, 1.0]), np.arange(120) // 3
    bread, r = np.linalg.inv(X.T @ X + 25 * np.eye(2)), line(result.params)
    assert result.covariance() == pytest.approx(bread * (r @ r) / 118)
    meat = 120 * np.cov(X.T * r, bias=True)
    assert result.covariance("sandwich") == pytest.approx(bread @ meat @ bread)
    assert "shrinks" in result.notes[-1] and (result.standard_errors(clusters=labels) > 0).all()


def test_sums_over_copies_or_logarithms_of_the_data_are_in_one_order():
    def cost(w, total):
        shape, rate = w
        constant = special.gammaln(shape) - shape * np.log(rate)
        return total(rate * WAITS + constant, (1 - shape) * np.log(WAITS))

    apart = tw.minimize(lambda w: cost(w, lambda a, b: a.sum() + b.sum()), [1.0, 1.0])
    whole = tw.minimize(lambda w: cost(w, lambda a, b: np.sum(a + b)), [1.0, 1.0])
    assert apart.standard_errors() == pytest.approx(whole.standard_errors(), rel=1e-5)
    used = WAITS < 3
    result = tw.minimize(lambda w: np.exp(X[used] @ w).sum() - YES[used] @ (X[used] @ w), [0, 0])
    peer = sm.Poisson(YES[used], X[used]).fit(disp=0, cov_type="HC0")
    assert result.standard_errors() == pytest.approx(peer.bse, rel=1e-5)


def test_integrals_that_are_compared_with_data_are_no_moments():
    grid, kernel = np.linspace(0, 4, 200), np.random.RandomState(1).rand(12, 200)
    y = kernel @ curve([3, 0.7], grid) + X[:12, 1]
    result = tw.least_squares(lambda w: kernel @ curve(w, grid) - y, [1.0, 1.0])
    _, expected = curve_fit(lambda _, *w: kernel @ curve(w, grid), None, y, [1, 1], ftol=1e-14)
    assert result.covariance() == pytest.approx(expected, rel=1e-4)


def test_noisy_points_at_a_dose_of_zero_count():
    dose = YES * WAITS
    result = tw.minimize(lambda w, x, y: (w * x - y) ** 2, 1.0, (dose, dose + X[:, 1]))
    peer = sm.OLS(dose + X[:, 1], dose).fit()
    assert result.standard_errors("least_squares") == pytest.approx(peer.bse[0])


def test_labels_follow_a_loop_over_the_rows():
    labels = np.sqrt(np.arange(len(t))).astype(int)
    loop, dot = (tw.minimize(SQUARES[name], [1.0, 1.0]) for name in ("loop", "dot"))
    expected = dot.standard_errors(clusters=labels)
    assert loop.standard_errors(clusters=labels) == pytest.approx(expected, rel=1e-4)


def test_labels_are_not_matched_to_several_sums():
    result, labels = tw.minimize(SQUARES["halves"], [1.0, 1.0]), np.arange(len(t)) // 4
    assert np.isnan(result.standard_errors(clusters=labels)).all() and "order" in result.notes[-1]
    assert np.isnan(result.intervals(method="bootstrap", clusters=labels)).all()


def test_parts_of_equal_size_are_not_paired():
    order = np.argsort(WAITS + X[:, 1])
    x, yes = X[order], np.arange(120) >= 60

    def cost(w):
        p = special.expit(x @ w)
        return -np.log(p[60:]).sum() - np.log(1 - p[:60]).sum()

    peer = sm.Logit(yes, x).fit(disp=0, cov_type="HC0")
    assert tw.minimize(cost, np.zeros(2)).standard_errors() == pytest.approx(peer.bse, rel=1e-5)


def test_a_quantile_loss_as_a_product():
    product = tw.minimize(lambda w: np.mean(line(w) * (0.3 - (line(w) < 0))), [1.0, 1.0])
    maximum = tw.minimize(lambda w: np.mean(np.maximum(0.3 * line(w), -0.7 * line(w))), [1.0, 1.0])
    assert product.standard_errors() == pytest.approx(maximum.standard_errors(), rel=0.02)


def test_the_rows_of_a_mahalanobis_distance_are_observations():
    points, metric = np.c_[WAITS, X[:, 1]], np.array([[2.0, 1], [1, 3]])
    result = tw.minimize(lambda w: np.sum((points - w) @ metric * (points - w)), [0.0, 0.0])
    assert result.covariance() == pytest.approx(np.cov(points.T, bias=True) / 120)


@pytest.mark.parametrize("style", ["inverse", "solve"])
def test_a_quadratic_form_is_generalised_least_squares(style):
    noise = 0.5 ** abs(np.subtract.outer(np.arange(120), np.arange(120)))
    weigh = np.linalg.inv(noise).dot if style == "inverse" else lambda r: np.linalg.solve(noise, r)
    result = tw.minimize(lambda w: line(w) @ weigh(line(w)) / 7, [1.0, 1.0])
    assert result.standard_errors("least_squares") == pytest.approx(
        sm.GLS(WAITS, X, noise).fit().bse
    )


@pytest.mark.parametrize("style", ["l2", "term", "in the rows", "prior"])
def test_a_penalty_that_fixes_the_shift_of_a_softmax(style):
    chosen = np.eye(3)[np.digitize(WAITS + X[:, 1], [1, 3])]

    def loss(w, x, y):
        return -np.sum(y * special.log_softmax(x @ w, axis=-1))

    cost, options = {
        "l2": (loss, {"data": (X, chosen), "l2": 4 / 120}),
        "term": (lambda w: loss(w, X, chosen) + 2 * np.sum(w**2), {}),
        "in the rows": (lambda w, x, y: loss(w, x, y) + np.sum(w**2) / 60, {"data": (X, chosen)}),
        "prior": (lambda w: loss(w, X, chosen) - stats.norm.logpdf(w, 0, 0.5).sum(), {}),
    }[style]
    result = tw.minimize(cost, np.zeros((2, 3)), **options)
    p = special.softmax(X @ result.params, axis=1)
    each = (np.kron(np.outer(x, x), np.diag(q) - np.outer(q, q)) for x, q in zip(X, p, strict=True))
    bread = np.linalg.inv(sum(each) + 4 * np.eye(6))
    scores = (X[:, :, None] * (p - chosen)[:, None]).reshape(120, 6)
    expected = bread @ (120 * np.cov(scores.T, bias=True)) @ bread
    assert result.covariance() == pytest.approx(expected, rel=1e-4, abs=1e-9)


def test_the_intercepts_of_a_penalised_classifier_have_errors():
    classes = np.digitize(WAITS + X[:, 1], [1, 3])
    result = Classifier(l2=1e-7, tol=1e-10).fit(X[:, 1:], classes).result_
    peer = sm.MNLogit(classes, X).fit(disp=0, cov_type="HC0")
    centring = (np.eye(3) - 1 / 3)[:, 1:]  # from contrasts with the first class to a sum of zero
    expected = centring @ peer.cov_params()[::2, ::2] @ centring.T
    assert result.standard_errors()["bias"] == pytest.approx(expected.diagonal() ** 0.5, rel=1e-3)


def test_a_censored_regression_in_two_parts():
    low = WAITS < 1

    def parts(w):
        mean, scale = X @ w[:2], np.exp(w[2])
        seen = stats.norm.logpdf(WAITS[~low], mean[~low], scale)
        return -seen.sum() - stats.norm.logcdf(1, mean[low], scale).sum()

    def row(w, x, y):
        noise = stats.norm(x @ w[:2], np.exp(w[2]))
        return -noise.logcdf(1) if y < 1 else -noise.logpdf(y)

    expected = tw.minimize(row, np.zeros(3), (X, WAITS)).standard_errors()
    assert tw.minimize(parts, np.zeros(3)).standard_errors() == pytest.approx(expected, rel=1e-5)
