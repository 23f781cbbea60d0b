import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from talweg.numerics.cholesky import Cholesky, is_definite

seeded = settings(max_examples=40, derandomize=True, deadline=None)


def drawn(seed):
    random = np.random.default_rng(seed)
    jacobian = random.normal(size=(9, 5)) * 10 ** random.uniform(-4, 4, 5)
    matrix, free = jacobian.T @ jacobian, np.r_[True, random.random(4) < 0.8]
    scale = np.sqrt(matrix.diagonal())
    return Cholesky(matrix, free, scale, scale), jacobian.T @ random.normal(size=9) * free


@seeded
@given(st.integers(0, 10**6), st.floats(-3, 3))
def test_the_step_solves_the_damped_equations_within_the_radius(seed, power):
    (curvature, slope), radius = drawn(seed), 10**power
    trial, free = curvature.solve(slope, radius), curvature.free
    damped = curvature.matrix + trial.damping * np.diag(curvature.scale**2)
    expected = np.linalg.solve(damped[free][:, free], -slope[free])
    length = curvature.length(trial.step)
    np.testing.assert_allclose(trial.step[free], expected, rtol=0.1)
    assert not trial.step[~free].any() and length <= 1.05 * radius
    assert trial.damping == 0 or length >= radius * (1 - 1e-9)


@seeded
@given(st.integers(0, 10**6), st.floats(0.1, 2))
def test_definiteness_is_that_of_the_eigenvalues(seed, shift):
    curvature, _ = drawn(seed)
    matrix, free, scale = curvature.matrix, curvature.free, curvature.scale
    shifted = matrix - shift / 2 * np.diag(scale**2)
    values = np.linalg.eigvalsh((shifted / scale / scale[:, None])[free][:, free])
    assert is_definite(shifted, free) == (values[0] > 0)
