"""The 35 problems of Moré, Garbow and Hillstrom, in whole-array NumPy.

"Testing unconstrained optimization software", ACM Transactions on Mathematical Software 7 (1981).
Each cost is the sum of squares of its residuals. The order and the minima, which are cut to six
digits, are the paper's. Where it leaves the size open, one is taken for which it gives a minimum.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import arange, arctan, cos, exp, log, pi, sin, sqrt


class Problem(NamedTuple):
    residuals: Callable
    start: np.ndarray
    minima: tuple[float, ...]  # the lowest first, then local ones
    infima: tuple[float, ...]  # approached as some parameters grow without bound

    def cost(self, x):
        return np.sum(self.residuals(x) ** 2)

    def scaled_start(self, factor):
        """The start, moved away by a factor. A start of zeros becomes the factor, as in MINPACK."""
        return factor * self.start + (0 if factor == 1 or self.start.any() else factor)


PROBLEMS: dict[str, Problem] = {}


def problem(start, *minima, infima=()):
    def register(residuals):
        PROBLEMS[residuals.__name__] = Problem(residuals, np.array(start, float), minima, infima)
        return residuals

    return register


def numbers(text):
    return np.array(text.split(), float)


def count(n):
    return arange(1.0, n + 1)


@problem([-1.2, 1], 0)
def rosenbrock(x):
    return np.array([10 * (x[1] - x[0] ** 2), 1 - x[0]])


@problem([0.5, -2], 0, 48.9842)
def freudenstein_roth(x):
    a, b = x
    return np.array([-13 + a + ((5 - b) * b - 2) * b, -29 + a + ((b + 1) * b - 14) * b])


@problem([0, 1], 0)
def powell_badly_scaled(x):
    return np.array([1e4 * x[0] * x[1] - 1, exp(-x[0]) + exp(-x[1]) - 1.0001])


@problem([1, 1], 0)
def brown_badly_scaled(x):
    return np.array([x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2])


@problem([1, 1], 0)
def beale(x):
    return np.array([1.5, 2.25, 2.625]) - x[0] * (1 - x[1] ** arange(1, 4))


@problem([0.3, 0.4], 124.362)
def jennrich_sampson(x):
    i = count(10)
    return 2 + 2 * i - exp(i * x[0]) - exp(i * x[1])


@problem([-1, 0, 0], 0)
def helical_valley(x):
    turns = arctan(x[1] / x[0]) / (2 * pi) + np.where(x[0] < 0, 0.5, 0)
    return np.array([10 * (x[2] - 10 * turns), 10 * (sqrt(x[0] ** 2 + x[1] ** 2) - 1), x[2]])


BARD = numbers(".14 .18 .22 .25 .29 .32 .35 .39 .37 .58 .73 .96 1.34 2.10 4.39")


@problem([1, 1, 1], 8.21487e-3, infima=(17.4286,))
def bard(x):
    u = count(15)
    return BARD - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2])


GAUSSIAN = numbers("9 44 175 540 1295 2420 3521 3989 3521 2420 1295 540 175 44 9") / 1e4


@problem([0.4, 1, 0], 1.12793e-8)
def gaussian(x):
    return x[0] * exp(-x[1] * ((8 - count(15)) / 2 - x[2]) ** 2 / 2) - GAUSSIAN


MEYER = numbers(
    "34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872"
)


@problem([0.02, 4000, 250], 87.9458)
def meyer(x):
    return x[0] * exp(x[1] / (45 + 5 * count(16) + x[2])) - MEYER


@problem([5, 2.5, 0.15], 0)
def gulf(x):
    t = count(99) / 100
    return exp(-(abs(25 + (-50 * log(t)) ** (2 / 3) - x[1]) ** x[2]) / x[0]) - t


@problem([0, 10, 20], 0)
def box_3d(x):
    t = count(10) / 10
    return exp(-t * x[0]) - exp(-t * x[1]) - x[2] * (exp(-t) - exp(-10 * t))


@problem([3, -1, 0, 1], 0)
def powell_singular(x):
    a, b, c, d = x
    return np.array([a + 10 * b, sqrt(5) * (c - d), (b - 2 * c) ** 2, sqrt(10) * (a - d) ** 2])


@problem([-3, -1, -3, -1], 0)
def wood(x):
    a, b, c, d = x
    valleys = [10 * (b - a**2), 1 - a, sqrt(90) * (d - c**2), 1 - c]
    return np.array([*valleys, sqrt(10) * (b + d - 2), (b - d) / sqrt(10)])


KOWALIK_U = numbers("4 2 1 .5 .25 .167 .125 .1 .0833 .0714 .0625")
KOWALIK_Y = numbers(".1957 .1947 .1735 .1600 .0844 .0627 .0456 .0342 .0323 .0235 .0246")


@problem([0.25, 0.39, 0.415, 0.39], 3.07505e-4, infima=(1.02734e-3,))
def kowalik_osborne(x):
    u = KOWALIK_U
    return KOWALIK_Y - x[0] * (u**2 + u * x[1]) / (u**2 + u * x[2] + x[3])


@problem([25, 5, -5, -1], 85822.2)
def brown_dennis(x):
    t = count(20) / 5
    return (x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * sin(t) - cos(t)) ** 2


OSBORNE_1 = numbers(""".844 .908 .932 .936 .925 .908 .881 .850 .818 .784 .751 .718 .685 .658 .628
    .603 .580 .558 .538 .522 .506 .490 .478 .467 .457 .448 .438 .431 .424 .420 .414 .411 .406""")


@problem([0.5, 1.5, -1, 0.01, 0.02], 5.46489e-5)
def osborne_1(x):
    t = 10.0 * arange(33)
    return OSBORNE_1 - x[0] - x[1] * exp(-t * x[3]) - x[2] * exp(-t * x[4])


@problem([1, 2, 1, 1, 1, 1], 0, 5.65565e-3)
def biggs_exp6(x):
    t = count(13) / 10
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y


OSBORNE_2 = numbers("""1.366 1.191 1.112 1.013 .991 .885 .831 .847 .786 .725 .746 .679 .608 .655
    .616 .606 .602 .626 .651 .724 .649 .649 .694 .644 .624 .661 .612 .558 .533 .495 .500 .423 .395
    .375 .372 .391 .396 .405 .428 .429 .523 .562 .607 .653 .672 .708 .633 .668 .645 .632 .591 .559
    .597 .625 .739 .710 .729 .720 .636 .581 .428 .292 .162 .098 .054""")


@problem([1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5], 4.01377e-2)
def osborne_2(x):
    t = arange(65) / 10
    peaks = exp(-((t[:, None] - x[8:]) ** 2) * x[5:8])
    return OSBORNE_2 - x[0] * exp(-t * x[4]) - peaks @ x[1:4]


@problem(np.zeros(9), 1.39976e-6)
def watson(x):
    powers = (count(29) / 29)[:, None] ** arange(len(x))
    slopes = powers[:, :-1] @ (count(len(x) - 1) * x[1:])
    return np.r_[slopes - (powers @ x) ** 2 - 1, x[0], x[1] - x[0] ** 2 - 1]


@problem([-1.2, 1] * 5, 0)
def extended_rosenbrock(x):
    return rosenbrock(x.reshape(-1, 2).T).ravel()


@problem([3, -1, 0, 1] * 3, 0)
def extended_powell_singular(x):
    return powell_singular(x.reshape(-1, 4).T).ravel()


@problem(count(10), 7.08765e-5)
def penalty_1(x):
    return np.r_[sqrt(1e-5) * (x - 1), np.sum(x**2) - 0.25]


@problem(np.full(10, 0.5), 2.93660e-4)
def penalty_2(x):
    i, e = count(len(x)), exp(x / 10)
    y = exp(i[1:] / 10) + exp(i[:-1] / 10)
    small = sqrt(1e-5) * np.r_[e[1:] + e[:-1] - y, e[1:] - exp(-0.1)]
    return np.r_[x[0] - 0.2, small, i[::-1] @ x**2 - 1]


@problem(1 - count(10) / 10, 0)
def variably_dimensioned(x):
    total = count(len(x)) @ (x - 1)
    return np.r_[x - 1, total, total**2]


@problem(np.full(10, 0.1), 0)
def trigonometric(x):
    return len(x) - np.sum(cos(x)) + count(len(x)) * (1 - cos(x)) - sin(x)


@problem(np.full(10, 0.5), 0, 1)
def brown_almost_linear(x):
    return np.r_[x[:-1] + np.sum(x) - len(x) - 1, np.prod(x) - 1]


GRID = count(10) / 11


@problem(GRID * (GRID - 1), 0)
def discrete_boundary_value(x):
    h, padded = 1 / (len(x) + 1), np.r_[0, x, 0]
    return 2 * x - padded[:-2] - padded[2:] + h**2 * (x + h * count(len(x)) + 1) ** 3 / 2


@problem(GRID * (GRID - 1), 0)
def discrete_integral_equation(x):
    h = 1 / (len(x) + 1)
    t = h * count(len(x))
    green = np.minimum.outer(t, t) * (1 - np.maximum.outer(t, t))
    return x + h * (green @ (x + t + 1) ** 3) / 2


@problem(np.full(10, -1), 0)
def broyden_tridiagonal(x):
    padded = np.r_[0, x, 0]
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


@problem(np.full(10, -1), 0)
def broyden_banded(x):
    n = len(x)
    band = np.tri(n, k=1) - np.tri(n, k=-6) - np.eye(n)
    return x * (2 + 5 * x**2) + 1 - band @ (x * (1 + x))


M = 20  # residuals of the three linear functions


@problem(np.ones(10), M - 10)
def linear_full_rank(x):
    return np.r_[x, np.zeros(M - len(x))] - 2 * np.sum(x) / M - 1


@problem(np.ones(10), M * (M - 1) / (2 * (2 * M + 1)))
def linear_rank_1(x):
    return count(M) * (count(len(x)) @ x) - 1


@problem(np.ones(10), (M**2 + 3 * M - 6) / (2 * (2 * M - 3)))
def linear_rank_1_with_zeros(x):
    return np.r_[0, count(M - 2), 0] * (count(len(x))[1:-1] @ x[1:-1]) - 1


@problem(count(8) / 9, 3.51687e-3)
def chebyquad(x):
    z = 2 * x - 1
    before, polynomial, residuals = 1, z, []
    for degree in range(1, len(x) + 1):
        integral = 0 if degree % 2 else -1 / (degree**2 - 1)
        residuals.append(np.mean(polynomial) - integral)
        before, polynomial = polynomial, 2 * z * polynomial - before
    return np.array(residuals)
