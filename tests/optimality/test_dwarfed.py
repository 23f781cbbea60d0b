"""Parameters whose effect is lost in the rounding of far larger terms."""

import numpy as np
import pytest

import talweg as tw

pytestmark = pytest.mark.filterwarnings("ignore")
T = np.linspace(0.2, 4, 20)
TERMS = {  # each with a start and its minimiser
    "log mean": (lambda v: (np.exp(v) - 0.01) ** 2, -1.0, np.log(0.01)),
    "log odds": (lambda v: np.logaddexp(0, v) - 0.9 * v, 0.5, np.log(9)),
    "decay": (lambda v: np.sum((np.exp(-v * T) - np.exp(-2 * T)) ** 2), 0.5, 2),
    "saturation": (lambda v: np.sum((T / (v + T) - T / (5 + T)) ** 2), 1.0, 5),
    "well": (lambda v: -np.exp(-((v - 3) ** 2)), 2.5, 3),
}


def beside(size, term):
    return lambda w: size * (1 + (w[0] - 1) ** 2) + term(w[1])


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
@pytest.mark.parametrize("size", [1e13, 1e20])
@pytest.mark.parametrize("name", TERMS)
def test_a_small_term_is_minimised_beside_a_huge_one(name, size, method):
    term, start, best = TERMS[name]
    result = tw.minimize(beside(size, term), [0.0, start], method=method)
    assert result.converged and not result.notes, result
    assert result.params == pytest.approx([1, best], rel=2e-5)


@pytest.mark.parametrize("offsets", [[0, 0, 0], [-1, -1, 2], [0, 1, -2]])
def test_groups_of_three_very_different_sizes_each_get_their_mean(offsets):
    group = np.arange(90) % 3
    y = np.array([1e14, 2e6, 5e-3])[group] * np.random.default_rng(0).lognormal(0, 0.1, 90)
    best = np.log(np.bincount(group, y) / 30)
    result = tw.minimize(lambda w, g, y: (np.exp(w[g]) - y) ** 2, best + offsets, (group, y))
    assert result.converged, result
    assert result.params == pytest.approx(best, rel=2e-5)


def test_a_parameter_that_has_shrunk_from_its_start_dwarfs_nothing():
    x = np.linspace(1, 10, 12)
    result = tw.minimize(
        lambda w: np.sum((w[0] * np.log1p(w[1] * x) - 2 * x) ** 2), [1.0, 1e3], method="newton"
    )
    assert result.status == "unbounded", result


@pytest.mark.parametrize("term", [np.exp, lambda v: 1 / (1 + v * v), lambda v: (v - 2) ** 3])
def test_a_small_term_without_a_minimum_does_not_pass(term):
    assert not tw.minimize(beside(1e16, term), [0.0, 2.0]).converged


@pytest.mark.parametrize("factor", [1e8, 1e10, 1e12])
def test_a_saddle_is_left_even_if_that_gains_less_than_the_tolerance(factor):
    result = tw.minimize(lambda w: factor * (1 + (w[0] - 1) ** 2) + (w[1] ** 2 - 1) ** 2, [3.0, 0])
    assert result.converged and np.abs(result.params) == pytest.approx([1, 1], rel=1e-4)
