"""Data frames with text, category and date columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from sklearn.model_selection import cross_val_score

from talweg.estimators import Classifier, Regressor

TABLE = pd.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv").dropna()
X, MASS = TABLE[["species", "bill_depth_mm", "sex"]], TABLE.body_mass_g


@pytest.mark.parametrize(
    "frame",
    [
        X,
        X.astype({"species": "category", "sex": object, "bill_depth_mm": object}),
        pl.DataFrame(X.to_dict("list")),
        pl.DataFrame(X.to_dict("list"), schema_overrides={"species": pl.Categorical}),
    ],
)
def test_categories_are_compared_with_their_first_level(frame):
    peer, model = smf.ols("body_mass_g ~" + "+".join(X), TABLE).fit(), Regressor().fit(frame, MASS)
    expected = peer.params.rename(lambda name: name.replace("[T.", "=").removesuffix("]"))
    assert model.coef_ == pytest.approx(expected[model.coef_names_].to_numpy())
    assert model.predict(frame[:2]) == pytest.approx(peer.fittedvalues[:2].to_numpy())
    assert (model.n_features_in_, list(model.feature_names_in_)) == (3, list(X))


def test_a_category_keeps_its_order_and_a_date_counts_days():
    days = np.arange(6)
    size = pd.Categorical([3, 1, 1, 3, 1, 3], [3, 1])
    frame = pd.DataFrame({"size": size, "day": pd.to_datetime(days, unit="D")})
    model = Regressor().fit(frame, 2 * days + 5 * (frame["size"] == 1))
    assert dict(zip(model.coef_names_, model.coef_, strict=True)) == pytest.approx(
        {"size=1": 5, "day": 2}
    )


DAYS = pd.Series(pd.date_range("2024-02-27", periods=6))


@pytest.mark.parametrize(
    "column",
    [
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        DAYS.dt.tz_localize("Asia/Tokyo"),
        (DAYS - DAYS[0]).dt.as_unit("s"),
        (DAYS - DAYS[0]).dt.as_unit("ns"),
    ],
)
def test_dates_and_durations_of_any_type_count_days(column):
    model = Regressor().fit(column.to_frame("when"), 2 * np.arange(6))
    assert model.coef_ == pytest.approx([2])
    with pytest.raises(ValueError, match=r"X\['when'\] holds numbers, and held d"):
        model.predict(pd.DataFrame({"when": [1, 2]}))


def test_a_time_of_day_is_a_share_of_a_day():
    clock = pd.date_range("2024", periods=6, freq="90min").time
    assert Regressor().fit(pd.DataFrame({"at": clock}), np.arange(6)).coef_ == pytest.approx([16])


def test_an_array_of_dates_is_refused():
    with pytest.raises(TypeError, match="in a data frame"):
        Regressor().fit(DAYS.to_numpy()[:, None], np.arange(6))


def test_a_network_cross_validates_on_a_frame():
    frame = TABLE.drop(columns="species").sample(frac=1, random_state=0)
    scores = cross_val_score(Classifier(hidden=8), frame, TABLE.species[frame.index], cv=2)
    assert scores.min() > 0.95


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x.assign(sex=["male", "robot"]), r"X\['sex'\] is 'robot' in row 1"),
        (lambda x: x.assign(sex=[None, "male"]), r"X\['sex'\] has no value in row 0"),
        (lambda x: x.assign(sex=pd.array(["male", pd.NA], "string")), "no value in row 1"),
        (lambda x: x.assign(bill_depth_mm=np.nan), "NaN"),
        (lambda x: x.drop(columns="sex"), "sex"),
    ],
)
def test_bad_rows_are_named(change, words):
    with pytest.raises(ValueError, match=words):
        Regressor().fit(X, MASS).predict(change(X[:2]))
