"""A derivative that lacks a term is not used, though the values agree."""

import numpy as np
import pytest
from scipy import integrate

import talweg as tw


def cube_root_by_turns(w):
    low, high = 0.0, 5.0
    for _ in range(50):
        middle = (low + high) / 2
        if middle**3 > w:
            high = middle
        else:
            low = middle
    return (middle - 1.5) ** 2


def cube_root_to_a_tolerance(w):
    low, high = 0.0, 5.0
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (low, middle) if middle**3 > w else (middle, high)
    return (low - 1.5) ** 2


@pytest.mark.parametrize("cost", [cube_root_by_turns, cube_root_to_a_tolerance])
def test_a_search_by_bisection_gets_finite_differences(cost):
    with pytest.warns(UserWarning, match="bisection"):
        result = tw.minimize(cost, 1.0)
    assert result.params == pytest.approx(1.5**3, rel=1e-4)


def test_true_steps_and_kinks_in_a_loop_are_traced():
    def cost(w):
        level = total = 0.0
        for y in np.sin(np.arange(500.0)):
            level = w * level + (y if level > 0 else 2 * y)
            total += abs(level)
        return total

    assert tw.compile(cost, 0.5).differentiation == "exact"


def test_a_jump_that_few_values_show():
    def cost(w):
        def slope(y, t):
            return -y - (1.0 if t > w else 0.0 if 1.5 < y[0] < 1.9 else 1.0)

        return integrate.odeint(slope, 2.0, [0, 1])[1, 0]

    with pytest.raises(ValueError, match="jump"):
        tw.compile(cost, 0.08, gradient="exact")


def test_a_jump_inside_a_loop_of_the_integrand():
    def cost(w):
        def integrand(x):
            level = 0.0
            for _ in range(20):
                level = 0.5 * level + (1.0 if 1e-9 * level + x > w else 0.0)
            return level

        return integrate.quad(integrand, 0, 1)[0]

    with pytest.raises(ValueError, match="jump"):
        tw.compile(cost, 0.3, gradient="exact")
