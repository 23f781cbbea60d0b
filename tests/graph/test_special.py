"""The derivatives that are quadratures, against mpmath's."""

import mpmath
import pytest

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.graph import special

A, X = graph.leaf("a"), graph.leaf("x")


def lower_gamma(a, x):
    return mpmath.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mpmath.gammainc(a, x, mpmath.inf, regularized=True)


def student(df, x):
    beyond = mpmath.betainc(df / 2, 0.5, 0, df / (df + x * x), regularized=True) / 2
    return beyond if x < 0 else 1 - beyond


def cases(operation, exact, points):
    return [pytest.param(operation, exact, a, x, id=f"{operation.name}-{a}-{x}") for a, x in points]


@pytest.mark.parametrize(
    ("operation", "exact", "a", "x"),
    cases(special.gammainc, lower_gamma, [(0.02, 1e-9), (0.02, 1), (1, 1.9), (30, 2), (900, 890)])
    + cases(special.gammaincc, upper_gamma, [(0.02, 1.1), (0.5, 300), (7.5, 9), (900, 1100)])
    + cases(special.stdtr, student, [(0.5, 0.3), (1, -1e8), (4, 1e-3), (30, -40), (2e3, -2)])
    + cases(special.kv, mpmath.besselk, [(0.01, 1e-6), (-1.3, 0.4), (2.5, 200), (40.2, 0.05)]),
)
def test_first_and_second_derivatives(operation, exact, a, x):
    (slope,) = graph.gradient(operation(A, X), [A])
    found = evaluate([slope, *graph.gradient(slope, [A, X])], {A: a, X: x})
    with mpmath.workdps(20):
        expected = [float(mpmath.diff(exact, (a, x), order)) for order in ((1, 0), (2, 0), (1, 1))]
    assert found[0] == pytest.approx(expected[0], rel=1e-10, abs=0)
    assert found[1:] == pytest.approx(expected[1:], rel=1e-7, abs=0)


@pytest.mark.parametrize("x", [0, 1e-9, 0.09, 0.11, 30])
def test_the_curvature_of_j1(x):
    (slope,) = graph.gradient(special.j1(X), [X])
    found = evaluate([slope, *graph.gradient(slope, [X])], {X: x})
    assert found == pytest.approx([float(mpmath.besselj(1, x, k)) for k in (1, 2)], rel=1e-11)


@pytest.mark.parametrize("x", [-3, 0, 0.7, 19.9, 20.1, 1e3, 1e9])
@pytest.mark.parametrize(
    ("operation", "exact"),
    [
        (special.erfcx, lambda x: mpmath.exp(x * x) * mpmath.erfc(x)),
        (special.dawsn, lambda x: mpmath.exp(-x * x) * mpmath.erfi(x) * mpmath.sqrt(mpmath.pi) / 2),
    ],
)
def test_slopes_that_cancel_far_out(operation, exact, x):
    (slope,) = graph.gradient(operation(X), [X])
    found = evaluate([slope, *graph.gradient(slope, [X])], {X: x})
    with mpmath.workdps(60):
        expected = [float(mpmath.diff(exact, x, order)) for order in (1, 2)]
    assert found == pytest.approx(expected, rel=1e-9, abs=1e-40)
