"""Derivatives where the formula as written gives NaN, or has a kink that is not really there."""

import numpy as np
import pytest
from scipy import special

import talweg as tw


def derivatives(cost, x):
    objective = tw.compile(cost, 0.5, gradient="exact")
    return *objective.value_and_gradient(x), objective.hessian(x)[0, 0]


SOFTPLUS = [
    lambda z: np.log(1 + np.exp(z)),
    lambda z: np.log(np.e**z + 1.0),
    lambda z: np.log1p(np.exp(z)),
    lambda z: np.logaddexp(0, z),
    lambda z: np.logaddexp(z / 2, -z / 2) + z / 2,
    lambda z: -np.log(1 / (1 + np.exp(z))),
    lambda z: -np.log(1 - 1 / (1 + np.exp(-z))),
    lambda z: -np.log(1 - np.exp(z) / (1 + np.exp(z))),
    lambda z: -np.log1p(-special.expit(z)),
    lambda z: -np.log((1 + np.exp(z)) ** -1),
    lambda z: max(z, 0) + np.log1p(np.exp(-abs(z))),
    lambda z: z + np.maximum(-z, 0.0) + np.log(1 + np.exp(-np.abs(z))),
    lambda z: z - np.minimum(0, z) + np.log1p(np.exp(-abs(z))),
    lambda z: np.where(z >= 0, z, 0) + np.log1p(np.exp(-abs(z))),
    lambda z: special.logsumexp([0, z]),
]


@pytest.mark.parametrize("cost", SOFTPLUS)
@pytest.mark.parametrize("z", [-2000.0, -1.5, 0.0, 40.0, 2000.0])
def test_every_spelling_of_softplus(cost, z):
    expected = np.logaddexp(0, z), special.expit(z), special.expit(z) * special.expit(-z)
    np.testing.assert_allclose(derivatives(cost, z), expected, rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize(
    ("cost", "expected"),
    [
        (lambda w: np.linalg.norm([w, 2 * w]) ** 2, (0, 0, 10)),
        (lambda w: abs(w) ** 2, (0, 0, 2)),
        (lambda w: np.where(w > 0, np.sqrt(w) * np.log(w), w * w), (0, 0, 2)),
        (lambda w: np.log(w) if w > 0 else 3 * w, (0, 3, 0)),
        (lambda w: np.prod(np.array([w, w, w + 3])), (0, 0, 6)),
        (lambda w: special.xlogy(0, w) + w, (0, 1, 0)),
        (lambda w: np.minimum(w + 1, np.inf) + special.expit(w - np.inf), (1, 1, 0)),
        (lambda w: np.linalg.det([[w, 0], [0, w + 2]]), (0, 2, 2)),
    ],
)
def test_at_zero(cost, expected):
    np.testing.assert_allclose(derivatives(cost, 0.0), expected, atol=1e-15)
