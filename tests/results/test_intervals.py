"""Intervals against closed forms, statsmodels and SciPy."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import talweg as tw
from tests.regression import DATA, START, X, Y, squared

random = np.random.RandomState(3)
WAITS = random.exponential(2, 12)


@pytest.mark.parametrize("method", ["wald", "profile"])
@pytest.mark.parametrize(("kind", "peer"), [("least_squares", "nonrobust"), ("sandwich", "HC1")])
def test_a_linear_model_has_the_intervals_of_statsmodels(method, kind, peer):
    found = tw.minimize(squared, START, DATA).intervals(kind, level=0.9, method=method)
    expected = sm.OLS(Y, X).fit(cov_type=peer, use_t=True).conf_int(0.1)
    assert np.transpose(found) == pytest.approx(expected, abs=1e-5)


def test_the_profile_of_a_normal_sample():
    def cost(w):
        return -stats.norm.logpdf(WAITS, w["mean"], w["scale"]).sum()

    result = tw.minimize(cost, {"mean": 1.0, "scale": 1.0})
    low, high = result.intervals("likelihood", method="profile")
    rise, spread = stats.chi2.ppf(0.95, 1), WAITS.std()
    reach = spread * np.sqrt(np.expm1(rise / 12))
    assert [low["mean"], high["mean"]] == pytest.approx(
        WAITS.mean() + np.array([-reach, reach]), 1e-4
    )
    for end in (low["scale"], high["scale"]):
        assert 24 * np.log(end / spread) + 12 * (spread / end) ** 2 - 12 == pytest.approx(
            rise, 1e-4
        )
    assert high["scale"] - spread > 1.5 * (spread - low["scale"]) > 0


def test_a_profile_that_levels_off_is_open():
    dose = np.arange(1.0, 9)
    y = 10 * dose / (40 + dose) + 0.1 * np.random.RandomState(1).randn(8)
    result = tw.least_squares(lambda w: w[0] * dose / (w[1] + dose) - y, [5.0, 10.0])
    low, high = result.intervals(method="profile")
    assert (high == np.inf).all() and ((low > 0) & (low < result.params)).all()


def test_a_profile_ends_at_a_bound_and_starts_from_one():
    y = np.array([-0.3, 0.1, -0.2, 0.2])
    result = tw.minimize(lambda w: np.sum((w - y) ** 2), 1.0, lower=0)
    low, high = result.intervals("chi_square", method="profile")
    expected = optimize.brentq(lambda w: np.sum((w - y) ** 2 - y**2) - 3.841459, 0, 9)
    assert (low, high) == (0, pytest.approx(expected, rel=1e-4))


def test_a_profile_takes_the_cost_s_branches():
    y = np.array([0.9, -0.6, 0.4, -0.2, 0.7, -0.8, 0.1, 0.3])

    def fit(negative):
        result = tw.minimize(lambda w: np.sum((y - w) ** 2) if w > 0 else negative(w), 1.0)
        return result.intervals("least_squares", method="profile")

    assert fit(lambda w: np.sum((y - 10 * w) ** 2))[0] == pytest.approx(
        fit(lambda w: np.sum((y - w) ** 2))[0] / 10, rel=1e-3
    )


def test_a_profile_that_finds_a_lower_minimum_says_so():
    result = tw.minimize(lambda w: (w**2 - 1) ** 2 + 0.3 * w, 1.0)
    assert result.params > 0
    assert np.isnan(result.intervals("likelihood", method="profile")).all()
    assert "found a lower cost" in result.notes[-1]


def test_the_profile_of_a_median_is_near_its_wald_interval():
    y = random.randn(401)
    result = tw.minimize(lambda w, x, y: abs(w[0] + w[1] * x - y), [0, 0], (random.randn(401), y))
    profile, wald = (np.ptp(result.intervals(method=m), axis=0) for m in ("profile", "wald"))
    assert profile == pytest.approx(wald, rel=0.3)


@pytest.mark.parametrize("whole", [False, True])
def test_the_bootstrap_of_a_mean(whole):
    y = np.random.RandomState(0).randn(100)
    arguments = (
        (lambda w: np.sum((w - y) ** 2), 0.0) if whole else (lambda w, y: (w - y) ** 2, 0.0, y)
    )
    result = tw.minimize(*arguments)
    found = result.intervals(method="bootstrap", level=0.8, resamples=300)
    assert found == pytest.approx(stats.t.interval(0.8, 99, y.mean(), stats.sem(y)), abs=0.02)
    again = [result.intervals(method="bootstrap", resamples=5, seed=seed) for seed in (1, 1, 2)]
    assert again[0] == again[1] != again[2]


@pytest.mark.parametrize("style", ["rows", "table", "loop of fits"])
def test_the_bootstrap_of_a_curve_is_near_its_sandwich(style):
    t = np.linspace(0, 4, 100)
    y = 3 * np.exp(-0.7 * t) + 0.1 * np.random.RandomState(0).randn(2, 100)
    if style == "rows":
        result = tw.least_squares(lambda w, t, y: w[0] * np.exp(-w[1] * t) - y, [1, 1], (t, y[0]))
    else:
        result = tw.least_squares(lambda w: w[0] * np.exp(-w[1] * t) - y, [1, 1])
    resamples, error = (150, 0.3) if style == "loop of fits" else (4000, 0.1)
    found = result.intervals(method="bootstrap", level=0.8, resamples=resamples)
    wald = result.intervals("sandwich", level=0.8)
    assert np.subtract(found, result.params) == pytest.approx(wald - result.params, rel=error)


def test_the_bootstrap_draws_whole_clusters():
    means = np.random.RandomState(0).randn(40)
    result = tw.minimize(lambda w, y: (w - y) ** 2, 0.0, np.repeat(means, 9))
    labels = np.repeat(np.arange(40), 9)
    found = result.intervals(method="bootstrap", level=0.8, resamples=200, clusters=labels)
    assert np.ptp(found) == pytest.approx(2 * stats.t.ppf(0.9, 39) * stats.sem(means), rel=0.15)


def test_a_bootstrap_needs_observations():
    result = tw.minimize(lambda w: np.cosh(w - 1), 0.0)
    assert np.isnan(result.intervals(method="bootstrap")).all() and "Bootstrap" in result.notes[-1]


@pytest.mark.parametrize(
    "options", [{"level": 95}, {"level": 0}, {"method": "minos"}, {"resamples": 10**9}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tw.minimize(squared, START, DATA).intervals(**options)
