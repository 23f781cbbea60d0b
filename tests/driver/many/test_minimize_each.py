import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import talweg as tw

X = np.linspace(0, 3, 12)


def line(w, x, y):
    return (w[0] + w[1] * x - y) ** 2


def decay(w, x, y):
    return (w["size"] * np.exp(-w["rate"] * x) - y) ** 2


def lines(count):
    random = np.random.default_rng(0)
    return (
        random.normal(size=(count, 1))
        + random.normal(size=(count, 1)) * X
        + random.normal(0, 0.1, (count, len(X)))
    )


def polyfit(x, y, weights=None):
    return np.polyfit(x, y, 1, w=None if weights is None else np.sqrt(weights))[::-1]


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, list, lambda y: da.from_array(y, 2)])
def test_stacked_rows_have_a_fit_each(wrap):
    y = lines(5)
    fits = tw.minimize_each(line, [0.0, 0.0], (X, tw.each(wrap(y))))
    assert len(fits) == 5 and fits.converged.all() and fits.groups is None
    np.testing.assert_allclose(fits.params, polyfit(X, y.T).T)
    np.testing.assert_allclose(fits.cost, np.polyfit(X, y.T, 1, full=True)[1] / len(X))


@pytest.mark.parametrize("wrap", [np.asarray, pd.Series, pd.Categorical, list])
def test_groups_may_be_unequal_and_in_any_order(wrap):
    random = np.random.default_rng(1)
    labels = random.permutation(np.repeat(["c", "a", "b"], [4, 19, 8]))
    x, y, weights = random.random((3, len(labels)))
    fits = tw.minimize_each(line, [0.0, 0.0], (x, y), groups=wrap(labels), sample_weight=weights)
    assert list(fits.groups) == ["a", "b", "c"]
    for label, found in zip(fits.groups, fits.params, strict=True):
        rows = labels == label
        np.testing.assert_allclose(found, polyfit(x[rows], y[rows], weights[rows]))


def test_groups_of_sparse_rows():
    x = sparse.csr_array(np.tile(np.eye(2), (2, 1)))
    fits = tw.minimize_each(
        lambda w, x, y: (x @ w - y) ** 2, np.zeros(2), (x, np.arange(4.0)), groups=[0, 0, 1, 1]
    )
    np.testing.assert_allclose(fits.params, [[0, 1], [2, 3]], atol=1e-12)


@pytest.mark.parametrize(
    "start",
    [
        tw.each({"a": [-2.0, 2.0], "b": [0.0, 0.0]}),
        tw.each([{"a": -2.0, "b": 0.0}, {"a": 2.0, "b": 0.0}]),
        {"a": tw.each([-2.0, 2.0]), "b": 0.0},
    ],
)
def test_each_fit_has_its_start(start):
    fits = tw.minimize_each(lambda w: (w["a"] ** 2 - 1) ** 2 + (w["b"] - 3) ** 2, start)
    np.testing.assert_allclose([fits.params["a"], fits.params["b"]], [[-1, 1], [3, 3]])


def test_penalties_and_bounds_may_differ():
    def cost(w):
        return 0.5 * (w - 2) ** 2

    path = tw.minimize_each(cost, 0.0, l1=tw.each([3, 1, 0.5]), l2=tw.each([0, 0, 2]))
    np.testing.assert_allclose(path.params, [0, 1, 0.5])
    np.testing.assert_allclose(tw.minimize_each(cost, 0.0, upper=tw.each([1, 5])).params, [1, 2])


def test_a_path_goes_on_from_the_last_minimum():
    fits = tw.minimize_each(lambda w: np.cosh(w - 1).sum(), np.full(40, 9.0), l2=tw.each([1, 1.01]))
    assert fits.converged.all() and fits.iterations[1] <= 2 < fits.iterations[0]


def test_a_failure_spoils_no_other_fit():
    def logistic(w, x, y):
        return np.logaddexp(0, -y * w * x)

    y = np.array([[1, -1, 1], [1, 1, 1], [1, np.nan, 1], [-1, 1, -1]])
    with pytest.warns(tw.ConvergenceWarning, match="2 of 4 .*1 unbounded, 1 invalid") as caught:
        fits = tw.minimize_each(logistic, 0.0, (np.ones(3), tw.each(y)))
    assert len(caught) == 1
    assert list(fits.status) == ["converged", "unbounded", "invalid", "converged"]
    np.testing.assert_allclose(fits.params[[0, 2, 3]], [np.log(2), np.nan, -np.log(2)])
    assert "data[1] is NaN in row 1" in fits[2].message
    assert list(np.isnan(fits.standard_errors())) == [False, True, True, False]


def test_a_fit_is_a_result_with_errors():
    y = 2 * np.exp(-X) + np.random.default_rng(2).normal(0, 0.05, (3, len(X)))
    start = {"size": 1.0, "rate": 0.5}
    fits = tw.minimize_each(decay, start, (X, tw.each(y)))
    alone = tw.minimize(decay, start, (X, y[-1]))
    assert fits[-1].params == pytest.approx(alone.params) and fits[-1].converged
    errors = alone.standard_errors("least_squares")
    assert fits[-1].standard_errors("least_squares") == pytest.approx(errors)
    assert fits.standard_errors("least_squares")["rate"][2] == pytest.approx(errors["rate"])
    assert "3 fits: 3 converged" in fits.summary() and "±" in fits.summary()
    copy = pickle.loads(pickle.dumps(fits))
    assert copy.standard_errors("least_squares")["size"][2] == pytest.approx(errors["size"])
    assert [each.cost for each in copy] == list(fits.cost)


def test_time_and_interrupts_leave_the_other_fits_open():
    data = X, tw.each(lines(3))
    assert list(tw.minimize_each(line, [0.0, 0.0], data, max_time=0).status) == ["budget"] * 3
    first = tw.minimize(line, [0.0, 0.0], (X, lines(3)[0]))

    def interrupt(state):
        if state.cost != first.cost:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        tw.minimize_each(line, [0.0, 0.0], data, callback=interrupt)
    assert list(caught.value.result.status) == ["converged", "stopped", "stopped"]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((X, X), {}, "Nothing tells the fits apart"),
        ((X, tw.each(X)), {}, r"needs the axes \(fits, rows"),
        ((X, tw.each([X, X[1:]])), {}, "differ in shape"),
        ((X, tw.each([X, X])), {"l2": tw.each([1, 2, 3])}, r"data\[1\] has 2, l2 has 3"),
        ((X, tw.each([X, X])), {"tol": tw.each([1, 2])}, "tol is the same for all"),
        ((X, tw.each([X, X])), {"method": "best"}, "Unknown method"),
        ((X[1:], tw.each([X, X])), {}, "equal numbers of rows"),
        ((X, tw.each([X, X])), {"groups": X}, "one long table"),
        ((X, X), {"groups": X[1:]}, "one label for each of the 12 rows"),
        ((X, X), {"groups": ["a"] * 11 + [None]}, "no label in row 11"),
        ((X, X), {"groups": np.r_[np.nan, X[1:]]}, "no label in row 0"),
    ],
)
def test_bad_arguments_are_named(data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tw.minimize_each(line, [0.0, 0.0], data, **options)


def test_each_is_refused_by_name_where_it_means_nothing():
    for call in (
        lambda: tw.minimize(line, [0.0, 0.0], (X, tw.each([X, X]))),
        lambda: tw.minimize(line, [0.0, 0.0], (X, X), l1=tw.each([1, 2])),
        lambda: tw.curve_fit(lambda x, a: a * x, X, tw.each([X, X])),
    ):
        with pytest.raises(TypeError, match="is for minimize_each"):
            call()


@pytest.mark.parametrize("index", ["A", slice(1), np.array([True, False])])
def test_a_fit_is_chosen_by_its_position(index):
    fits = tw.minimize_each(lambda w, y: (w - y) ** 2, 0.0, [1, 2], groups=["A", "B"])
    with pytest.raises(TypeError, match="by its position"):
        fits[index]
