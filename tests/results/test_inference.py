"""Standard errors against statsmodels and SciPy, and the summary."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.optimize import curve_fit

import talweg as tw
from tests.regression import DATA, START, X, Y, squared

random = np.random.RandomState(4)
RAW = np.c_[np.ones(200), random.uniform(1990, 2020, 200), random.lognormal(10, 1, 200)]
WEIGHTS = random.randint(1, 9, 200)
TARGET = RAW @ [-100, 0.05, 1e-6] + random.randn(200) * random.rand(200)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_weighted_least_squares(reduction):
    options = {"sample_weight": WEIGHTS, "reduction": reduction}
    result = tw.minimize(squared, np.zeros(3), (RAW, TARGET), **options)
    peer = sm.WLS(TARGET, RAW, WEIGHTS).fit()
    assert result.standard_errors() == pytest.approx(peer.HC0_se, rel=1e-6)
    assert result.standard_errors("least_squares") == pytest.approx(peer.bse, rel=1e-6)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_logistic_likelihood(reduction):
    def cost(w, x, y):
        z = w["bias"] + x @ w["weights"]
        return np.logaddexp(0, z) - y * z

    y, start = 1.0 * (TARGET > 0.3), {"bias": 0.0, "weights": np.zeros(2)}
    result = tw.minimize(cost, start, (RAW[:, 1:], y), reduction=reduction)
    for kind, covariance in (("likelihood", "nonrobust"), ("sandwich", "HC0")):
        errors, peer = (
            result.standard_errors(kind),
            sm.Logit(y, RAW).fit(disp=0, cov_type=covariance),
        )
        assert [errors["bias"], *errors["weights"]] == pytest.approx(peer.bse, rel=1e-4)


def test_a_curve_uses_the_gauss_newton_matrix_with_or_without_data():
    def curve(t, a, b):
        return a * np.exp(-b * t)

    t = np.linspace(0, 4, 12)
    y = curve(t, 3, 0.7) + 0.3 * np.random.RandomState(5).randn(12)
    expected = np.sqrt(np.diag(curve_fit(curve, t, y, [1, 1], xtol=1e-12, ftol=1e-12)[1]))
    by_row = tw.minimize(lambda w, t, y: (curve(t, w[0], w[1]) - y) ** 2, [1, 1], (t, y))
    whole = tw.minimize(lambda w: np.mean((curve(t, w[0], w[1]) - y) ** 2), [1, 1])
    for result in (by_row, whole):
        assert result.standard_errors("least_squares") == pytest.approx(expected, rel=1e-4)


def test_only_the_undetermined_parameters_get_nan():
    result = tw.minimize(squared, np.zeros(4), (np.c_[X, 2 * X[:, 2]], Y))
    errors = result.standard_errors("least_squares")
    assert errors[:2] == pytest.approx(sm.OLS(Y, X).fit().bse[:2])
    assert np.isnan(errors[2:]).all() and "w[2] and w[3]: not determined" in result.notes[-1]


def test_a_parameter_on_a_bound_is_taken_as_known():
    result = tw.minimize(squared, START, DATA, lower=[None, 0, None])
    errors = result.standard_errors()
    assert errors[::2] == pytest.approx(sm.OLS(Y, X[:, ::2]).fit().HC0_se)
    assert np.isnan(errors[1]) and "w[1]: held at a bound" in result.notes[-1]


@pytest.mark.parametrize(
    ("cost", "options", "words"),
    [
        (squared, {"data": DATA, "max_iter": 0}, "not at a minimum"),
        (lambda w: np.sum(np.cosh(w)), {}, "not seen to be a sum over observations"),
        (squared, {"data": (X[:3], Y[:3])}, "no more observations (3) than it has parameters."),
        (lambda w: np.sum((X[:2] @ w - Y[:2]) ** 2) + w @ w, {}, "apart from a penalty"),
    ],
)
def test_undefined_errors_are_nan_with_a_note(cost, options, words):
    result = tw.minimize(cost, START, **options)
    assert np.isnan(result.standard_errors()).all() and words in result.notes[-1]


def test_changed_data_and_unknown_kinds_are_refused():
    y = Y.copy()
    result = tw.minimize(squared, START, (X, y))
    with pytest.raises(ValueError, match="Unknown kind 'robust'"):
        result.standard_errors("robust")
    y[0] += 1
    with pytest.raises(ValueError, match="changed since the fit"):
        result.standard_errors()


def test_the_summary_rounds_to_the_error_and_escapes_names():
    result = tw.minimize(lambda w, y: (w["<b>"] - y) ** 2, {"<b>": 0.0}, np.arange(10.0))
    summary = result.summary("least_squares")
    assert summary.splitlines()[-1].split() == ["<b>", "4.500", "0.957", "2.334", "6.666"]
    assert "<td>&lt;b&gt;</td><td>4.500</td><td>0.957</td>" in summary._repr_html_()


@pytest.mark.parametrize(
    ("total", "whole"),
    [
        (lambda r: np.sum(r) / 2, True),
        (lambda r: len(r) / 2 * np.mean(r), True),
        (lambda r: np.mean(r / 2), False),
        (lambda r: np.sum(r) / (2 * len(r)), False),
        (lambda r: 1 / len(r) * np.sum(r), False),
    ],
)
def test_a_mean_without_data_is_not_taken_for_a_likelihood(total, whole):
    result = tw.minimize(lambda w: total(((X @ w - Y) / 0.3) ** 2), START)
    errors = result.standard_errors("likelihood")
    if whole:
        assert errors == pytest.approx(0.3 * np.sqrt(np.diag(np.linalg.inv(X.T @ X))))
    else:
        assert np.isnan(errors).all() and "np.sum" in result.notes[-1]


@pytest.mark.parametrize(("kind", "known"), [("least_squares", False), ("chi_square", True)])
def test_the_covariance_is_that_of_curve_fit(kind, known):
    t, sigma = np.linspace(0, 4, 12), np.linspace(0.1, 0.4, 12)
    y = 3 * np.exp(-0.7 * t) + sigma * np.random.RandomState(5).randn(12)
    peer = curve_fit(lambda t, a, b: a * np.exp(-b * t), t, y, [1, 1], sigma, known, ftol=1e-14)

    def cost(w, t, y, sigma):
        return ((w["a"] * np.exp(-w["b"] * t) - y) / sigma) ** 2

    result = tw.minimize(cost, {"a": 1, "b": 1}, (t, y, sigma))
    assert result.covariance(kind) == pytest.approx(peer[1], rel=1e-4)
    assert result.names == ["a", "b"]


@pytest.mark.parametrize(
    ("cost", "kind", "words"),
    [
        (lambda w: np.sum((X @ w - Y) ** 2), "likelihood", "lacks the factor"),
        (lambda w: np.sum(((X @ w - Y) / 0.3) ** 2), "likelihood", "lacks the factor"),
        (lambda w: np.sum((X @ w - 100 * Y) ** 2) / 2, "likelihood", "times the noise"),
        (lambda w: np.sum(((X @ w - Y) / 0.3) ** 2) / 2, "chi_square", "has the factor"),
        (lambda w: np.mean(((X @ w - Y) / 0.3) ** 2), "chi_square", "like a mean"),
        (lambda w: np.linalg.norm(X @ w - Y), "likelihood", "root, the logarithm"),
        (lambda w: np.log(np.sum((X @ w - Y) ** 2)), "likelihood", "root, the logarithm"),
        (lambda w: np.sum(np.cosh(X @ w - Y)), "least_squares", "not seen to be a sum of squares"),
        (lambda w: np.sum(np.abs(X @ w - Y)), "likelihood", "no curvature"),
    ],
)
def test_a_wrong_kind_gives_nan_and_names_kinds_that_work(cost, kind, words):
    result = tw.minimize(cost, START)
    assert np.isnan(result.standard_errors(kind)).all()
    reason, advice = result.notes[-1].split("Use the kind")
    assert words in reason
    for other in advice.split('"')[1::2]:
        assert (result.standard_errors(other) > 0).all()


def test_a_concentrated_likelihood():
    result = tw.minimize(lambda w: len(Y) / 2 * np.log(np.mean((X @ w - Y) ** 2)), START)
    expected = sm.OLS(Y, X).fit().bse * np.sqrt(20 / 23)
    assert result.standard_errors("likelihood") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("cost", "options"),
    [
        (squared, {"data": DATA, "l2": 0.1}),
        (squared, {"data": DATA, "l1": 0.01}),
        (lambda w, x, y: squared(w, x, y) + 0.1 * w @ w, {"data": DATA}),
        (lambda w: np.sum(squared(w, X, Y)) + np.sum(np.diff(w) ** 2), {}),
    ],
)
def test_errors_under_a_penalty_say_so(cost, options):
    result = tw.minimize(cost, START, **options)
    assert (result.standard_errors()[:2] > 0).all() and "shrinks" in result.notes[-1]


def test_a_fixed_parameter_has_no_uncertainty():
    result = tw.minimize(squared, START, DATA, lower=[None, 0, None], upper=[None, 0, None])
    expected = np.insert(sm.OLS(Y, X[:, ::2]).fit().bse, 1, 0)
    assert result.standard_errors("least_squares") == pytest.approx(expected)


@pytest.mark.parametrize("whole", [False, True])
def test_clusters_match_statsmodels(whole):
    labels = np.random.RandomState(1).choice(list("abcdefghijklmnop"), 200)
    peer = sm.OLS(TARGET, RAW).fit(
        cov_type="cluster",
        cov_kwds={"groups": np.unique(labels, return_inverse=True)[1]},
        use_t=True,
    )
    arguments = (squared, np.zeros(3), (RAW, TARGET))
    if whole:
        arguments = (lambda w: np.sum(squared(w, RAW, TARGET)), np.zeros(3))
    result = tw.minimize(*arguments)
    assert result.covariance(clusters=labels) == pytest.approx(peer.cov_params(), rel=1e-5)
    assert np.transpose(result.intervals(clusters=labels)) == pytest.approx(
        peer.conf_int(), rel=1e-5
    )


@pytest.mark.parametrize(
    ("kind", "labels", "words"),
    [
        ("sandwich", [1, 2], r"in the shape \(23,\), but has the shape \(2,\)"),
        ("sandwich", [1.0, 2.0] * 11 + [np.nan], "missing labels"),
        ("sandwich", ["a", "b"] * 11 + [None], "missing labels"),
        ("likelihood", np.arange(23), "go with the kind"),
    ],
)
def test_bad_clusters_are_refused(kind, labels, words):
    with pytest.raises(ValueError, match=words):
        tw.minimize(squared, START, DATA).standard_errors(kind, clusters=labels)


def test_a_parameter_of_one_row_has_no_sandwich():
    design = np.c_[X, np.arange(23) == 4]
    result = tw.minimize(squared, np.zeros(4), (design, Y))
    errors = result.standard_errors()
    assert errors[:3] == pytest.approx(sm.OLS(Y, design).fit().HC0_se[:3])
    assert np.isnan(errors[3]) and "too few observations" in result.notes[-1]


@pytest.mark.parametrize("share", [0.5, 0.8])
@pytest.mark.parametrize("ridge", [0, 1e-6])
def test_quantiles_have_the_errors_of_theory(share, ridge):
    random = np.random.RandomState(2)
    design = np.c_[np.ones(3000), random.uniform(0, 10, 3000)]
    y = design @ [2, 3] + 5 * random.randn(3000)

    def cost(w, x, y):
        r = y - x @ w
        return np.maximum(share * r, (share - 1) * r) + (ridge * w @ w if ridge else 0)

    variance = share * (1 - share) / (stats.norm.pdf(stats.norm.ppf(share)) / 5) ** 2
    expected = np.sqrt(variance * np.diag(np.linalg.inv(design.T @ design)))
    errors = tw.minimize(cost, np.zeros(2), (design, y)).standard_errors()
    assert errors == pytest.approx(expected, rel=0.15)


def test_a_huber_loss_has_its_own_curvature():
    def cost(w, x, y):
        r = abs(x @ w - y)
        return np.minimum(r, 0.3) ** 2 / 2 + 0.3 * (r - np.minimum(r, 0.3))

    result = tw.minimize(cost, START, DATA)
    r = X @ result.params - Y
    bread = np.linalg.inv(X.T * (abs(r) < 0.3) @ X)
    assert result.covariance() == pytest.approx(bread @ (X.T * r.clip(-0.3, 0.3) ** 2 @ X) @ bread)


def test_the_summary_of_a_likelihood_has_its_criteria_and_correlations():
    y, design = 1.0 * (TARGET > 0.3), RAW[:, :2]
    result = tw.minimize(lambda w: np.sum(np.logaddexp(0, design @ w) - y * (design @ w)), [0, 0])
    peer, summary = sm.Logit(y, design).fit(disp=0), result.summary("likelihood")
    assert f"AIC {peer.aic:.7g}, BIC {peer.bic:.7g}" in summary
    assert "strong correlations: w[0] and w[1] -1.000" in summary
