"""Narrow integers reach the cost as int64, and the user is told where that matters."""

import numpy as np
import pytest

import talweg as tw


def ordered_pairs(rows, dtype):
    generator = np.random.default_rng(2)
    a = generator.integers(0, 50, rows)
    b = a + generator.integers(0, 50, rows)
    return a.astype(dtype), b.astype(dtype), generator.normal(0, 300, rows)


@pytest.mark.parametrize("rows", [3000, 300_000])
@pytest.mark.parametrize(
    ("term", "rare", "dtype"),
    [
        (lambda a, b: b - a, (40, 30), np.uint8),
        (lambda a, b: abs(b - a), (40, 30), np.uint8),
        (lambda a, b: (b - a + 100) // 2 - 50, (40, 96), np.int8),
        (lambda a, b: np.power(a // 13, (b == 30) * np.uint8(6)), (40, 30), np.uint8),
    ],
)
def test_a_rare_wrap_is_told_though_it_is_a_small_part_of_the_cost(term, rare, dtype, rows):
    a, b, y = ordered_pairs(rows, dtype)
    wrapped = term(a, b) != term(a.astype(int), b.astype(int))
    a[wrapped], b[wrapped] = 0, 0

    def cost(w, a, b, y):
        return (w - y) ** 2 + 1e-3 * w * term(a, b)

    assert not tw.minimize(cost, 0.5, (a, b, y)).notes
    a[1500], b[1500], y[1500] = *rare, 300
    with pytest.warns(UserWarning, match=f"for {dtype.__name__} in row 1500"):
        tw.minimize(cost, 0.5, (a, b, y))


def test_the_rounding_of_a_bytes_square_root_is_not_taken_for_wrapping():
    def cost(w, a, b, y):
        return (w - y) ** 2 + 50 + np.sqrt(b - a)

    assert not tw.minimize(cost, 0.5, ordered_pairs(3000, np.uint8), gradient="exact").notes
