"""A difference is found though the rows with the most extreme values discard them."""

import numpy as np
import pytest
from scipy import stats

import talweg as tw
from tests.objective.verification.test_comparison import MANY, assert_found


@pytest.mark.parametrize("rows", [600, MANY])
@pytest.mark.parametrize(
    "floored",
    [
        lambda v: np.maximum(v, -2000),
        lambda v: max(v, -2000.0),
        lambda v: np.clip(v * np.ones(2), -2000, 0).mean(),
        lambda v: np.where(v > -2000, v, -2000),
        lambda v: v if v > -2000 else -2000.0,
    ],
)
def test_an_underflow_above_a_floor(floored, rows):
    random = np.random.default_rng(0)
    z, y = random.choice([-9000.0, -2001, -2002, 1, 3000, 9000], rows), random.normal(size=rows)
    z[67], y[67] = 900, 0
    assert_found(lambda w, z, y: (w - y) ** 2 + floored(stats.laplace.logpdf(z)), 0.5, (z, y), 67)


@pytest.mark.parametrize("rows", [3000, MANY])
def test_a_wrap_under_where(rows):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 99, (2, rows)).astype(np.uint8)
    used, y = (b > a) & (b < a + 50), random.normal(0, 300, rows)
    a[67], b[67], used[67], y[67] = 40, 30, True, 0

    def cost(w, a, b, used, y):
        return (w - y) ** 2 + np.where(used, (b - a) * w, 0.5) ** 2 / 100

    with pytest.warns(UserWarning, match="for uint8 in row 67"):
        tw.minimize(cost, 0.5, (a, b, used, y))
