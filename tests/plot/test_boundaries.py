import numpy as np
import pandas as pd
import polars as pl
import pytest

from talweg import plot
from talweg.estimators import Classifier
from tests.plot.reading import words

X = np.random.default_rng(0).normal(size=(60, 3)) + np.array([0, 0, 5])
Y = X[:, 0] + X[:, 1] > 0


def edges(ax):
    lines = [one for one in ax.collections if not getattr(one, "filled", True)]
    return np.concatenate([piece for one in lines for piece in one.allsegs[0]])


@pytest.mark.parametrize("as_scores", [False, True])
def test_the_boundary_lies_where_the_class_changes(as_scores):
    def model(rows):
        score = rows @ [1, 1, 0.1]
        return np.c_[-score, score] if as_scores else score > 0

    ax = plot.boundary(model, X, Y)
    assert edges(ax).sum(axis=1) == pytest.approx(-0.1 * np.median(X[:, 2]), abs=0.03)
    assert f"{np.sum((X @ [1, 1, 0.1] > 0) == Y)} of 60 correct" in words(ax)
    assert "medians" in words(ax)


def test_an_estimator_on_a_frame_is_drawn_by_names():
    frame, y = pd.DataFrame(X, columns=["a", "b", "c"]), np.where(Y, "yes", "no")
    model = Classifier(l2=0.01).fit(frame, y)
    ax = plot.boundary(model, frame, y, columns=("b", "a"))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "a") and words(ax).endswith("no\nyes")
    rows = pd.DataFrame(edges(ax)[:, ::-1], columns=["a", "b"]).assign(c=frame.c.median())
    assert model.predict_proba(rows) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"columns": (0, 0)}, "two different columns"),
        ({"columns": (0, 7)}, "no column 7"),
        ({"y": Y[1:]}, "shapes are"),
        ({"y": np.arange(60)}, "limited to 20 classes"),
        ({"model": lambda rows: rows[:, 0]}, "Compare a probability"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        plot.boundary(**{"model": lambda rows: rows[:, 0] > 0, "x": X, "y": Y} | arguments)


def test_a_date_can_be_an_axis_and_a_category_cannot():
    day = pd.Series(pd.date_range("1970-01-01", periods=60))
    x = pd.DataFrame({"day": day, "level": X[:, 0], "site": ["a", "b"] * 30, "seen": day})

    def model(rows):
        return rows["day"] > rows["seen"] - pd.Timedelta(days=9.5)  # the median is day 29.5

    assert edges(plot.boundary(model, x, Y))[:, 0] == pytest.approx(20, abs=0.3)
    with pytest.raises(ValueError, match="'site' is a category"):
        plot.boundary(model, x, Y, columns=("day", "site"))


def test_a_polars_frame_may_mix_durations_and_numbers():
    x = pl.DataFrame({"wait": np.arange(60).astype("m8[D]").astype("m8[ms]"), "level": X[:, 0]})
    ax = plot.boundary(lambda rows: rows["wait"].dt.total_days() >= 20, x, Y)
    assert edges(ax)[:, 0] == pytest.approx(20, abs=0.3)
    assert ax.get_xlabel() == "wait (days)"
