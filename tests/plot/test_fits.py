import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import talweg as tw
from talweg import plot
from talweg.estimators import Classifier, Regressor
from talweg.models.dataset import Sample
from talweg.models.encoding import Feature
from talweg.models.model import Model
from talweg.models.predictors import Layers
from tests.plot.reading import words


def test_one_column_gets_its_curve():
    table = pd.DataFrame({"time": [0.0, 1, 2, 3], "size": [1.0, 3, 5, 7]})
    x, y = table[["time"]], table["size"]
    ax = plot.fitted(Regressor().fit(x, y), x, y)
    time, size = ax.lines[0].get_data()
    assert size == pytest.approx(1 + 2 * time)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("time", "size")


def test_a_column_of_dates_gets_its_curve_and_band_on_a_calendar():
    x, y = pd.DataFrame({"day": pd.date_range("1970-01-11", periods=4)}), [0.0, 3, 3, 6]
    ax = plot.fitted(Regressor().fit(x, y), x, y)
    assert np.allclose(ax.lines[0].get_xydata()[[0, -1]], [(10, 0.3), (13, 5.7)])
    outline = ax.collections[-1].get_paths()[0].vertices
    assert np.unique(outline[outline[:, 0] == 13, 1]).mean() == pytest.approx(5.7)
    assert "1970" in ax.format_xdata(10)


def test_a_pickled_estimator_gets_its_curve_without_a_band():
    x, y = [[0], [1], [2], [3]], [0, 3, 3, 6]
    ax = plot.fitted(pickle.loads(pickle.dumps(Regressor().fit(x, y))), x, y)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(5.7)
    assert "no confidence band" in words(ax)


def test_several_columns_get_residuals():
    ax = plot.fitted(lambda x: x.sum(axis=1), np.array([[1, 2], [3, 4], [np.inf, 0]]), [4, 5, 6])
    assert ax.collections[0].get_offsets().tolist() == [[3, 1], [7, -2]]
    assert "1 not finite" in words(ax)


def test_a_million_rows_are_all_in_the_density():
    predicted, noise = np.random.default_rng(0).normal(size=(2, 10**6))
    assert plot.residuals(predicted + noise, predicted).collections[0].get_array().sum() == 10**6


def test_observed_classes_are_the_rows_of_the_confusion_matrix():
    ax = plot.confusion(list("aaab"), list("abbc"))
    assert [text.get_text() for text in ax.texts] == list("120001000")
    assert "1 of 4 correct" in words(ax)


def test_names_are_not_read_as_formulas():
    x, y = [[0], [1], [2], [3]], [r"$\no{$", r"$\no{$", "b\0\nc", "b\0\nc"]
    ax = plot.fitted(Classifier().fit(x, y), x, y)
    ax.figure.canvas.draw()
    assert "4 of 4 correct" in words(ax)


def test_a_model_of_dates_has_a_calendar_and_skips_rows_without_weight():
    line = Layers([(np.array([2.0]), np.array(-87662.0))])
    model = Model("sales", "squared", [], [Feature("day", "date")], line)
    days = np.array([[43831.0], [43841.0], [50000.0]])  # A spreadsheet's 43831 is 2020-01-01.
    ax = plot.model(model, Sample(days, np.array([0.0, 20, 5]), np.array([1.0, 1, 0])))
    assert np.allclose(ax.lines[0].get_xydata()[[0, -1]], [(18262, 0), (18272, 20)])
    assert "2 rows" in words(ax)


def test_unequal_lengths_are_refused():
    with pytest.raises(ValueError, match="have 2 and 3"):
        plot.residuals([1, 2, 3], [1, 2])


@pytest.mark.parametrize("estimator", [False, True])
def test_the_band_is_that_of_statsmodels(estimator):
    x, y = np.arange(9.0), np.random.RandomState(0).randn(9)
    if estimator:
        ax = plot.fitted(Regressor().fit(x[:, None], y), x[:, None], y, kind="least_squares")
    else:
        result = tw.least_squares(lambda w: w[0] + w[1] * x - y, [0, 0])
        ax = plot.fitted(lambda w, x: w[0] + w[1] * x, x, y, result=result)
    outline = ax.collections[-1].get_paths()[0].vertices
    peer = sm.OLS(y, sm.add_constant(x)).fit().get_prediction([1, 8]).conf_int()[0]
    assert np.unique(outline[outline[:, 0] == 8, 1]) == pytest.approx(peer)
