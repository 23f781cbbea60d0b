import numpy as np
import pytest

from talweg.objective.noise import noise

X = np.array([3.0, -2.0])


@pytest.mark.parametrize("level", [1e-12, 1e-8, 1e-4])
def test_planted_noise_is_measured_within_a_few_times(level):
    random = np.random.default_rng(0)
    found = [noise(lambda w: w @ w + level * random.normal(), X, X, 1e-14) for _ in range(30)]
    assert level / 2 < np.median(found) < 2 * level


def test_rounded_values_are_noise():
    assert 1e-5 < noise(lambda w: round(w @ w, 4), X, X, 1e-14) < 1e-4


@pytest.mark.parametrize(
    "function", [lambda w: np.cosh(w[0] - 3e10) ** 0.5, lambda w: abs(w[0] - 3e10)]
)
def test_a_sharp_bend_far_from_zero_is_not(function):
    x = np.array([3e10])
    with np.errstate(all="ignore"):
        assert noise(function, x, x, 1e-14) < 1e-5
