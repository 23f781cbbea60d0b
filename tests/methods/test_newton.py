"""Functions of Moré, Garbow and Hillstrom (1981), from their usual starts and ten times those."""

import numpy as np
import pytest

import talweg as tw

t = np.arange(1, 11) / 10
s = np.arange(1, 21) / 5
FUNCTIONS = {  # the residuals, the start and the least sum of squares
    "Rosenbrock": (lambda w: [10 * (w[1] - w[0] ** 2), 1 - w[0]], [-1.2, 1], 0),
    "Powell, badly scaled": (
        lambda w: [1e4 * w[0] * w[1] - 1, np.exp(-w[0]) + np.exp(-w[1]) - 1.0001],
        [0, 1],
        0,
    ),
    "Brown, badly scaled": (lambda w: [w[0] - 1e6, w[1] - 2e-6, w[0] * w[1] - 2], [1, 1], 0),
    "Jennrich and Sampson": (
        lambda w: 2 + 20 * t - np.exp(10 * t * w[0]) - np.exp(10 * t * w[1]),
        [0.3, 0.4],
        124.362,
    ),
    "Box": (
        lambda w: np.exp(-t * w[0]) - np.exp(-t * w[1]) - w[2] * (np.exp(-t) - np.exp(-10 * t)),
        [0, 10, 20],
        0,
    ),
    "Brown and Dennis": (
        lambda w: (w[0] + s * w[1] - np.exp(s)) ** 2 + (w[2] + w[3] * np.sin(s) - np.cos(s)) ** 2,
        [25, 5, -5, -1],
        85822.2,
    ),
}


@pytest.mark.parametrize("factor", [1, 10])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_standard_functions(name, factor):
    residuals, start, lowest = FUNCTIONS[name]
    result = tw.minimize(
        lambda w: np.sum(np.array(residuals(w)) ** 2), factor * np.array(start), method="newton"
    )
    assert result.converged
    assert result.cost == pytest.approx(lowest, rel=1e-5, abs=1e-14)


def test_a_quadratic_takes_one_step():
    result = tw.minimize(
        lambda w: np.sum((w - [1e6, -3]) ** 2), [1, 1], method="newton", max_iter=1
    )
    np.testing.assert_allclose(result.params, [1e6, -3], rtol=1e-12)


def test_a_step_out_of_the_domain_is_shortened():
    result = tw.minimize(lambda w: w - np.log(w), 1000.0, method="newton")
    assert result.converged and result.params == pytest.approx(1)


def test_too_many_parameters_for_a_matrix_take_conjugate_gradients():
    centre = np.linspace(1, 2, 7000)
    result = tw.minimize(
        lambda w: np.sum(np.cosh(w - centre)) + np.sum(np.diff(w - centre) ** 2),
        np.zeros(7000),
        method="newton",
    )
    assert result.converged and result.iterations < 20
    np.testing.assert_allclose(result.params, centre, rtol=1e-5)


def test_a_first_step_from_zero_without_curvature_stays_near():
    assert tw.minimize(np.sin, 0.0).params == pytest.approx(-np.pi / 2)
