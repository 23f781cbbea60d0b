import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special
import statsmodels.api as sm
from sklearn import datasets, linear_model, svm
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from talweg.estimators import Classifier, Regressor

PENGUINS = pd.read_csv(Path(__file__).parents[1] / "examples" / "penguins.csv").dropna()
X = PENGUINS[["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]]
MASS, SEX, ISLAND = PENGUINS.body_mass_g, PENGUINS.sex, PENGUINS.island
ROWS = len(X)


def coefficients(model):
    return np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)]).ravel()


@pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")
@parametrize_with_checks([Regressor(), Classifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def logistic(**settings):
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-13, **settings)


@pytest.mark.parametrize(
    ("ours", "peer", "x", "y"),
    [
        (Regressor(), linear_model.LinearRegression(), X, MASS),
        (Regressor(l2=2), linear_model.Ridge(2 * ROWS), X, MASS),
        (Regressor(l1=99, l2=1), linear_model.ElasticNet(100, l1_ratio=0.99, tol=1e-12), X, MASS),
        (Regressor("absolute"), linear_model.QuantileRegressor(alpha=0), X, MASS),
        (
            Regressor("quantile", quantile=0.9),
            linear_model.QuantileRegressor(alpha=0, quantile=0.9),
            X,
            MASS,
        ),
        (
            Regressor("poisson"),
            linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10),
            X,
            MASS,
        ),
        (Classifier(l2=0), logistic(C=np.inf), X, SEX),
        (
            Classifier(class_weight="balanced"),
            logistic(C=1e4 / ROWS, class_weight="balanced"),
            X,
            ISLAND,
        ),
        (
            Classifier("hinge", l2=0.1),
            svm.SVC(kernel="linear", C=10 / ROWS, tol=1e-10),
            scale(X),
            SEX,
        ),
    ],
)
def test_coefficients_match_scikit_learn(ours, peer, x, y):
    assert coefficients(ours.fit(x, y)) == pytest.approx(coefficients(peer.fit(x, y)), rel=1e-5)
    assert ours.result_.converged
    assert ours.score(x, y) > 0 or ours.loss == "quantile"
    if hasattr(ours, "predict_proba"):
        assert ours.predict_proba(x) == pytest.approx(peer.predict_proba(x), abs=1e-6)


def test_huber_matches_scipy():
    design = sm.add_constant(X.to_numpy())
    tight = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
    peer = scipy.optimize.least_squares(
        lambda w: np.array(design @ w - MASS),
        np.zeros(4),
        lambda w: design.copy(),  # older SciPy scales both in place
        loss="huber",
        f_scale=300,
        **tight,
    )
    assert coefficients(Regressor("huber", delta=300).fit(X, MASS)) == pytest.approx(
        peer.x, rel=1e-5
    )


def test_hinge_sets_each_class_against_the_rest():
    together = Classifier("hinge", l2=0.1).fit(scale(X), PENGUINS.species)
    alone = svm.SVC(kernel="linear", C=10 / ROWS, tol=1e-10).fit(
        scale(X), PENGUINS.species == "Adelie"
    )
    assert together.coef_[0] == pytest.approx(alone.coef_[0], rel=1e-4)


def test_a_loss_of_the_users():
    ours = Regressor(lambda prediction, y: (prediction / y - 1) ** 2).fit(X, MASS)
    peer = sm.WLS(MASS, sm.add_constant(X), MASS**-2).fit()
    assert coefficients(ours) == pytest.approx(peer.params.to_numpy())


@pytest.mark.parametrize("hidden", [(), (8,)])
def test_sparse_rows_and_float32(hidden):
    random = np.random.default_rng(0)
    x = scipy.sparse.csr_array(random.random((300, 12)) * (random.random((300, 12)) < 0.3))
    y = x @ np.arange(12.0) + 5
    model = Regressor(hidden=hidden, dtype=np.float32, max_iter=50).fit(x, y)
    assert model.score(x, y) > 0.99
    assert model.predict(x) == pytest.approx(model.predict(x.toarray()))


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_network_learns_what_no_line_can_and_repeats(activation):
    x = np.random.default_rng(0).normal(size=(300, 2))
    y, raw = x[:, 0] * x[:, 1] > 0, x * [1e-4, 1e5] + [0, 1e9]
    first, second = (
        Classifier(hidden=16, activation=activation, max_iter=60).fit(raw, y) for _ in "12"
    )
    assert first.score(raw, y) > 0.9
    assert np.array_equal(first.predict_proba(raw), second.predict_proba(raw))


@pytest.mark.parametrize(("model", "y"), [(Regressor(), MASS), (Classifier(), SEX)])
def test_partial_fit_approaches_the_whole_fit(model, y):
    whole = type(model)().fit(X, y).score(X, y)
    extra = {"classes": y.unique()} if y is SEX else {}
    random = np.random.default_rng(0)
    for _ in range(3):
        for part in np.array_split(random.permutation(ROWS), 20):
            model = pickle.loads(pickle.dumps(model)).partial_fit(
                X.iloc[part], y.iloc[part], **extra
            )
    assert model.score(X, y) > whole - 0.04


def test_warm_start_goes_on_from_the_last_fit():
    model = Classifier(warm_start=True).fit(X, ISLAND)
    before = model.predict_proba(X)
    model.set_params(l2=0, max_iter=0).fit(X, ISLAND)
    assert model.predict_proba(X) == pytest.approx(before)


def test_early_stopping_keeps_the_best_parameters():
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(100, 10)), random.normal(size=100)
    model = Regressor(hidden=32, early_stopping=True, n_iter_no_change=3, max_iter=200).fit(
        x, noise
    )
    assert model.result_.status == "stopped"
    assert model.validation_losses_.argmin() == len(model.validation_losses_) - 4
    assert model.score(x, noise) < 0.8


def test_a_parallel_search_over_a_pipeline():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), Classifier()),
        {"classifier__l2": [1e3, 1e-3]},
        n_jobs=2,
        cv=2,
    )
    assert search.fit(X, PENGUINS.species).best_params_ == {"classifier__l2": 1e-3}


def test_dask_rows_give_the_same_fit():
    frames = pytest.importorskip("dask.dataframe")
    lazy = frames.from_pandas(PENGUINS.reset_index(drop=True), npartitions=3)
    model, expected = Classifier().fit(lazy[list(X)], lazy.sex), Classifier().fit(X, SEX)
    assert list(model.feature_names_in_) == list(X)
    assert model.predict_proba(lazy[list(X)]).compute() == pytest.approx(expected.predict_proba(X))
    assert list(model.predict(lazy[list(X)]).compute()) == list(expected.predict(X))


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_network_with_the_users_loss_takes_a_raw_target(unit):
    x = np.linspace(-1, 1, 200)[:, None]
    y = unit * (5 + x[:, 0] ** 2)
    model = Regressor(lambda prediction, y: ((prediction - y) / unit) ** 2, hidden=16).fit(x, y)
    assert model.score(x, y) > 0.98


def test_a_network_with_the_users_loss_may_predict_a_logarithm():
    x = np.linspace(-1, 1, 200)[:, None]
    logarithm = 3 + x[:, 0] ** 2
    model = Regressor(lambda score, y: np.exp(score) - y * score, hidden=16)
    assert model.fit(x, np.exp(logarithm)).predict(x) == pytest.approx(logarithm, rel=0.1)


@pytest.mark.parametrize(
    "settings", [{}, {"l1": 0.3, "l2": 0.1}, {"loss": "poisson"}, {"loss": "huber"}]
)
def test_several_targets_are_as_many_fits(settings):
    targets = PENGUINS[["body_mass_g", "flipper_length_mm"]]
    x, both = X.iloc[:, :2], Regressor(**settings)
    apart = [Regressor(**settings).fit(x, targets[name]) for name in targets]
    assert both.fit(x, targets).coef_ == pytest.approx(np.array([m.coef_ for m in apart]), rel=1e-5)
    assert pytest.approx(np.array([m.predict(x) for m in apart]), rel=1e-6) == both.predict(x).T


@pytest.mark.parametrize("loss", ["squared", "absolute", "poisson"])
@pytest.mark.parametrize("units", [1e-9, [1e6, 1e-3]])
def test_a_network_learns_its_targets_in_any_units(loss, units):
    x = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    y = (1 + x**2) * units if np.ndim(units) else (1 + x[:, 0] ** 2) * units
    assert Regressor(loss, hidden=16, early_stopping=True).fit(x, y).score(x, y) > 0.9


@pytest.mark.parametrize(
    ("loss", "weight"), [("absolute", 1), ("huber", 1), ("quantile", 1), ("squared", 0)]
)
def test_a_row_that_the_loss_ignores_does_not_spoil_a_network(loss, weight):
    x = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    y, weights = x[:, 0] ** 2, np.r_[weight, np.ones(299)]
    y[0], x[0] = -1e9, x[0] if weight else 1e6
    assert Regressor(loss, hidden=16).fit(x, y, weights).score(x[1:], y[1:]) > 0.95


def test_a_robust_network_reaches_values_that_are_far_but_no_outliers():
    x = np.linspace(0, 1, 400)[:, None]
    y = 1e6 * np.maximum(x[:, 0] - 0.7, 0) + np.cos(np.arange(400))
    assert Regressor("absolute", hidden=16).fit(x, y).score(x, y) > 0.95


def test_partial_fit_of_a_network_does_not_depend_on_the_targets_unit():
    plain, tiny = (Regressor(hidden=8).partial_fit(X, MASS * unit) for unit in (1, 1e-12))
    assert tiny.predict(X) * 1e12 == pytest.approx(plain.predict(X))


@pytest.mark.parametrize(
    ("loss", "family"),
    [("poisson", sm.families.Poisson()), ("gamma", sm.families.Gamma(sm.families.links.Log()))],
)
def test_an_offset_matches_statsmodels(loss, family):
    offset = np.log(np.arange(ROWS) % 3 + 1)
    peer = sm.GLM(MASS, sm.add_constant(X), family, offset=offset).fit(tol=1e-12)
    model = Regressor(loss).fit(X, MASS, offset=offset)
    assert coefficients(model) == pytest.approx(peer.params.to_numpy(), rel=1e-5)
    assert model.predict(X, offset) == pytest.approx(peer.fittedvalues.to_numpy(), rel=1e-6)
    network = Regressor(loss, hidden=4, early_stopping=True).fit(
        X, MASS * np.exp(offset), offset=offset
    )
    assert network.score(X, MASS) > 0.6


@pytest.mark.parametrize(
    ("loss", "y", "offset", "words"),
    [
        ("gamma", np.arange(ROWS), None, "row 0; the gamma loss needs y > 0"),
        ("poisson", MASS, np.zeros(3), "offset has the shape"),
        ("poisson", MASS, np.full(ROWS, -np.inf), "offset contains infinity"),
    ],
)
def test_bad_targets_and_offsets_are_refused(loss, y, offset, words):
    with pytest.raises(ValueError, match=words):
        Regressor(loss).fit(X, y, offset=offset)


def test_the_default_network_does_not_fit_the_noise_of_a_small_table():
    x, y = datasets.load_diabetes(return_X_y=True)
    assert cross_val_score(Regressor(hidden=100), x, y, cv=3).mean() > 0.45
