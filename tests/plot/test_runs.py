import numpy as np
import pytest

import talweg as tw
from talweg import plot
from tests.plot.reading import marked, numbers, square, words


def ball(w):
    return np.sum(w**2)


def test_many_parameters_give_the_history_and_a_map_of_those_that_moved():
    *panels, map_ = tw.minimize(ball, [3.0, 0.0, 4.0], learning_rate=0.25, max_iter=8).plot()
    halves = 0.5 ** np.arange(9)
    for ax, expected in zip(panels, [25 * halves**2, 10 * halves, 0.25], strict=True):
        assert ax.lines[0].get_ydata() == pytest.approx(expected)
    assert panels[0].get_yscale() == "log"
    assert (map_.get_xlabel(), map_.get_ylabel()) == ("w[0]", "w[2]")


def test_very_many_parameters_are_mapped_only_on_request():
    result = tw.minimize(ball, np.ones(2000))
    assert len(result.plot()) == 3
    with pytest.raises(TypeError, match="takes no xlim"):
        result.plot(xlim=(0, 1))


def test_three_rates_side_by_side():
    runs = {rate: tw.minimize(square, 5.0, learning_rate=rate) for rate in (0.1, 0.6, 1.2)}
    *panels, costs = plot.compare(runs)
    assert [numbers(ax)[1][0] for ax in panels] == pytest.approx([4, -1, -7])
    assert "1.2\ndiverged" in words(panels[2])
    assert [line.get_color() for line in costs.lines] == [ax.lines[-1].get_color() for ax in panels]


def test_a_diverging_run_does_not_flatten_the_others():
    runs = [tw.minimize(lambda w: ball(w) - 5, np.ones(3), learning_rate=r) for r in (0.1, 1e9)]
    ax = plot.compare(runs)[0]
    ax.figure.canvas.draw()
    assert -6 < ax.get_ylim()[0] < -5 and -2 < ax.get_ylim()[1] < 0


def test_only_results_are_compared():
    with pytest.raises(TypeError, match="list or a dict"):
        plot.compare([0.1, 0.6])


@pytest.mark.parametrize("curvature", [2, 2e-7, 2e9])
def test_a_sweep_marks_the_best_rate_and_the_limit_of_stability(curvature):
    ax = plot.sweep(lambda w: curvature / 2 * w**2, 5.0)
    assert marked(ax, "*")[0].get_xdata()[0] == pytest.approx(1 / curvature, rel=0.02)
    assert float(words(ax).split("diverges from ")[1]) == pytest.approx(2 / curvature, rel=0.01)


def test_a_sweep_over_given_rates():
    ax = plot.sweep(square, 5.0, rates=[0.2, 0.1], max_iter=2)
    assert marked(ax, "o")[0].get_ydata() == pytest.approx([25 * 0.8**4, 25 * 0.6**4])
    assert "diverges" not in words(ax)
    assert "best" not in words(plot.sweep(square, 5.0, rates=[2, 3]))


def test_nested_parameters_are_drawn_by_name():
    def cost(w):
        return (w[0]["a"] - 1) ** 2 + np.sum((w[1]["b"] - 2) ** 2)

    result = tw.minimize(cost, [{"a": 5}, {"b": [7, 9]}], learning_rate=0.25, max_iter=2)
    ax = plot.contour(result, parameters=("w[1].b[1]", "a"))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("w[1].b[1]", "w[0].a")
    assert numbers(ax)[1] == pytest.approx([5.5, 3])


def test_the_history_shows_the_validation_cost_and_its_lowest_point():
    options = {"validation": [5.0], "patience": 2, "learning_rate": 0.1}
    ax = plot.history(tw.minimize(lambda w, y: (w - y) ** 2, 0.0, [10.0], **options))[0]
    assert words(ax).endswith("training\nvalidation")
    assert ax.lines[1].get_ydata() == pytest.approx((5 - 10 * 0.8 ** np.arange(6)) ** 2)
    assert ax.lines[1].get_markevery() == [3]


@pytest.mark.parametrize("start", [5.0, [5.0, 1.0]])
def test_compared_runs_share_limits_that_hold_them_all(start):
    runs = [tw.minimize(ball, np.multiply(start, k), learning_rate=0.1) for k in (1, -3)]
    first, second, _ = plot.compare(runs)
    assert first.axis() == second.axis()
    assert first.get_xlim()[0] < -15 and first.get_xlim()[1] > 5
