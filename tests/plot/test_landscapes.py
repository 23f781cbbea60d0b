import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot

import talweg as tw
from talweg import plot
from tests.plot.reading import bowl, contours, marked, numbers, square, words


def test_iterates_are_numbered_on_the_curve():
    _, ax = pyplot.subplots()
    assert tw.minimize(square, 5.0, learning_rate=0.1, max_iter=3).plot(ax=ax) is ax
    w, cost = ax.lines[0].get_data()
    assert cost == pytest.approx(w**2)
    assert w.min() < -5 and w.max() > 5
    places = numbers(ax)
    assert np.allclose([places[k] for k in range(4)], [(w, w**2) for w in (5, 4, 3.2, 2.56)])
    assert marked(ax, "s") and not marked(ax, "*")


def test_contours_are_level_and_the_path_is_the_history():
    ax = tw.minimize(bowl, [3.0, 2.0], learning_rate=0.1).plot()
    for line in contours(ax):
        assert bowl(line.T) == pytest.approx(bowl(line[0]), rel=0.02)
    assert np.allclose(ax.lines[0].get_xydata()[:3], [(3, 2), (2.4, 0.4), (1.92, 0.08)])


def test_a_slice_holds_the_others_at_their_final_values_and_has_the_penalties():
    def cost(w):
        return np.sum((w["a"] - [1, 2]) ** 2) + (w["b"] - 3) ** 2

    result = tw.minimize(cost, {"a": [5.0, 5.0], "b": 0.0}, l1={"b": 2})
    ax = plot.curve(result, parameter="b", xlim=(-0.5, 4), names={"b": "bias"})
    b, value = ax.lines[0].get_data()
    assert value == pytest.approx((b - 3) ** 2 + 2 * abs(b))
    assert ax.get_xlabel() == "bias" and "final values" in words(ax)
    ax = plot.contour(result, parameters=("a[1]", -1))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a[1]", "b")
    assert np.allclose(marked(ax, "*")[0].get_xydata(), [(2, 2)])


def test_paths_have_the_colour_of_their_minimum():
    def wells(w):
        return (w[0] ** 2 - 1) ** 2 + w[0] / 5 + w[1] ** 2

    starts = [[-1.5, 1], [0.5, -1], [-0.5, -1], [1.2, 0.3]]
    ax = tw.minimize(wells, [1.5, 1], starts=starts, learning_rate=0.05).plot()
    ends = {(round(star.get_xdata()[0]), star.get_color()) for star in marked(ax, "*")}
    assert len(ends) == len(dict(ends)) == len({colour for _, colour in ends}) == 2
    assert "5 starts, 2 minima" in words(ax) and "(3 starts)" in words(ax)


def test_a_diverging_run_keeps_its_first_steps_in_view():
    ax = tw.minimize(lambda w: w**4, 5.0, learning_rate=0.1).plot()
    ax.figure.canvas.draw()
    assert np.allclose([numbers(ax)[0], numbers(ax)[1]], [(5, 5**4), (-45, 45**4)])
    assert np.ptp(ax.get_xlim()) < 200 and "diverged" in words(ax)


def test_the_floor_of_a_narrow_valley_is_two_unbroken_lines():
    result = tw.minimize(lambda w: 1e8 * (w[0] - 0.7 * w[1]) ** 2 + (w[1] - 1) ** 2, [-1.0, 2.0])
    assert len(result.plot().collections[1].allsegs[0]) == 2


def raising(w):
    if w[0] <= 0:
        raise ValueError("w[0] must be positive")
    return w[0] - np.log(w[0]) + w[1] ** 2


@pytest.mark.parametrize("cost", [raising, lambda w: w[0] - math.log(w[0]) + w[1] ** 2])
@pytest.mark.parametrize("gradient", [None, "finite differences"])
def test_an_undefined_region_is_left_out(cost, gradient):
    result = tw.minimize(cost, [3.0, 1.0], learning_rate=0.3, gradient=gradient)
    ax = result.plot(xlim=(-2, 4))
    assert "hatched: undefined" in words(ax)
    assert min(line[:, 0].min() for line in contours(ax)) > 0


def test_the_cost_is_never_called_outside_its_bounds():
    seen = []

    def cost(w):
        seen.append(w.copy())
        return bowl(w)

    ax = tw.minimize(cost, [3.0, 2.0], lower=1, upper=3, gradient="finite differences").plot()
    assert np.min(seen) >= 1 and np.max(seen) <= 3 and len(seen) > 625
    assert "out of bounds" in words(ax)


def test_a_fixed_parameter_leaves_a_curve():
    ax = tw.minimize(bowl, [1.0, 2.0], lower=[1, -9], upper=[1, 9]).plot()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("w[1]", "cost")


def test_a_million_steps_stay_few_marks():
    result = tw.minimize(bowl, [3.0, 2.0], learning_rate=1e-6, max_iter=10**6, tol=0)
    ax = result.plot()
    assert len(ax.get_children()) < 50
    assert numbers(ax)[10**6] == pytest.approx((3 * np.exp(-2), 2 * np.exp(-8)), rel=1e-4)


@pytest.mark.parametrize("weights", [None, 7.0 * (np.arange(500_000) % 50_000 == 0)])
def test_a_sample_of_many_rows_has_the_minimum_of_all(weights):
    y = np.random.default_rng(0).normal(3, 10, 500_000)
    ax = tw.minimize(lambda w, y: (w - y) ** 2, 3.1, data=y, sample_weight=weights).plot()
    y = y if weights is None else y[weights > 0]
    w, cost = ax.lines[0].get_data()
    assert "of 500,000 rows" in words(ax)
    assert cost == pytest.approx((w - y.mean()) ** 2 + y.var(), rel=1e-9)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(-30, 30), st.integers(-30, 30), st.sampled_from([0.1, 0.9, 1.0, 1.5, 1e6]))
def test_the_start_is_in_view_in_any_units(unit, height, rate):
    unit, height = 10.0**unit, 10.0**height
    result = tw.minimize(
        lambda w: height * (w / unit) ** 2, 5 * unit, learning_rate=rate * unit**2 / height
    )
    ax = result.plot()
    ax.figure.canvas.draw()
    assert np.abs(ax.transLimits.transform((5 * unit, 25 * height)) - 0.5).max() < 0.5
    pyplot.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": (0, "x")}, r"no parameter 'x'.*w\[0\], w\[1\]"),
        ({"parameters": (0, 2)}, "no parameter 2"),
        ({"parameters": (1, "w[1]")}, "two different"),
        ({"parameters": (0, 1, 0)}, "two parameters"),
        ({"xlim": (2, 1)}, "xlim must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        tw.minimize(bowl, [3.0, 2.0]).plot(**options)


def test_numbers_too_large_to_draw_are_refused():
    with pytest.raises(ValueError, match="too large to draw"):
        tw.minimize(square, 1e120, learning_rate=0.2).plot()


def test_a_pickled_result_has_only_its_history():
    result = pickle.loads(pickle.dumps(tw.minimize(bowl, [3.0, 2.0])))
    assert len(result.plot()) == 3
    with pytest.raises(ValueError, match="pickled"):
        plot.contour(result)


@pytest.mark.parametrize("view", [{}, {"xlim": (-2, 12)}, {"xlim": (-2, 12), "ylim": (-2, 2)}])
def test_steepest_descent_turns_at_right_angles_on_the_page(view):
    result = tw.minimize(lambda w: w[0] ** 2 + 10 * w[1] ** 2, [10, 1], learning_rate="steepest")
    ax = result.plot(**view)
    ax.figure.canvas.draw()
    first, second = np.diff(ax.transData.transform(result.history.params[:3]), axis=0)
    assert first @ second == pytest.approx(0, abs=1e-3 * (first @ first))


def test_parameters_of_different_scales_fill_the_frame():
    result = tw.minimize(lambda w: (w["a"] / 50) ** 2 + w["b"] ** 2, {"a": 50, "b": 1})
    assert result.plot().get_aspect() == "auto"


def test_runs_on_one_cost_race_on_one_map():
    runs = {rate: tw.minimize(bowl, [4, 1], learning_rate=rate, max_iter=3) for rate in (0.05, 0.2)}
    ax = plot.contour(runs)
    assert "0.05: 3 iterations\n0.2: 3 iterations" in words(ax)
    ends = marked(ax, "s")
    assert len({end.get_color() for end in ends}) == 2
    found = np.concatenate([end.get_xydata() for end in ends])
    assert found == pytest.approx(np.array([[4 * 0.9**3, 0.6**3], [4 * 0.6**3, -(0.6**3)]]))
    with pytest.raises(ValueError, match="same cost"):
        plot.contour([runs[0.2], tw.minimize(bowl, [4, 1], l2=1)])


def test_a_ring_marks_the_iterate_that_patience_chose():
    """w = 10·(1 − 0.8ᵗ) comes nearest to the held-out row at step 3."""
    options = {"validation": [5.0], "learning_rate": 0.1, "patience": 4}
    ax = tw.minimize(lambda w, y: (w - y) ** 2, 0.0, [10.0], **options).plot()
    (ring,) = (line for line in marked(ax, "o") if line.get_markerfacecolor() == "none")
    assert ring.get_xydata().ravel() == pytest.approx([4.88, 5.12**2])


def test_rates_as_labels_are_rounded():
    runs = {rate: tw.minimize(square, 5.0, learning_rate=rate) for rate in (0.1, 0.1 + 0.2)}
    assert "0.3: converged" in words(plot.curve(runs))
    with pytest.raises(TypeError, match="use compare"):
        plot.result(runs)
