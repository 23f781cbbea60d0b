"""Special functions whose values come from SciPy, and their derivatives.

A derivative by a shape or an order has no closed form. It is an integral, taken by a quadrature of
fixed length that is itself a graph, and so has derivatives too.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph import elementwise as e
from talweg.graph.elementwise import Elementwise, from_scipy, select
from talweg.graph.node import Node, constant
from talweg.graph.reductions import sum_
from talweg.graph.views import common_shape, reshape

_ROOT_PI = math.sqrt(math.pi)
_STIRLING = 1e4  # from here on, one term of the series is exact to rounding
_NORMAL = 1e30  # degrees of freedom at which Student's distribution is the normal one, as at ∞


def _half_line(step: float, first: float, last: float) -> tuple[np.ndarray, np.ndarray]:
    """The trapezoid rule in t, for v = exp(t − e⁻ᵗ): Takahasi and Mori's double exponential rule
    for an integrand that decays exponentially. Its points reach from 10⁻¹⁶ to 40."""
    t = np.arange(first, last, step)
    points = np.exp(t - np.exp(-t))
    return points, step * points * (1 + np.exp(-t))


_HALF_LINE = _half_line(0.1, -3.5, 3.8)
_MIDPOINTS = (np.arange(128) + 0.5) / 128, np.full(128, 1 / 128)


def _integral(
    integrand: Callable[[Node], Node], rule: tuple[np.ndarray, np.ndarray], scale: Node
) -> Node:
    """From zero on. `scale` stretches the rule's points, and has the shape of the result."""
    points, weights = (reshape(constant(each), (each.size, *[1] * scale.ndim)) for each in rule)
    return scale * sum_(weights * integrand(scale * points), (0,))


def log_rising(x: Node, step: Node) -> Node:
    """log Γ(x + step) - log Γ(x). Where the two would cancel, by Stirling's series for both."""
    end = x + step
    far = (x - 0.5) * e.log1p(step / x) + step * (e.log(end) - 1 - 1 / (12 * x * end))
    return select((x > _STIRLING) & (end > _STIRLING), far, e.gammaln(end) - e.gammaln(x))


def gamma_log_density(x: Node, a: Node) -> Node:
    return e.absorb(a - 1, e.log(x)) - x - e.gammaln(a)


def student_log_density(x: Node, df: Node) -> Node:
    df = select(df > _NORMAL, _NORMAL, df)
    peak = log_rising(df / 2, constant(0.5)) - 0.5 * e.log(math.pi * df)
    return peak - (df + 1) / 2 * e.log1p(e.square(x) / df)


def _gammainc_by_x(a: Node, x: Node) -> Node:
    return select(e.equal(x, math.inf), 0.0, e.exp(gamma_log_density(x, a)))


def _gammainc_by_shape(a: Node, x: Node) -> Node:
    """By P(a, x) = P(b, x) + f(x), where f is the density of shape b = a + 1, which has no pole.

    ∂P(b, x)/∂b = ∫ (log t − ψ(b))·f(t) dt up to x. Over all t that is zero, so either tail gives
    it. In u = log(t/x), the one that leads away from the peak is smooth and soon ends.
    """
    b = a + 1
    score, side = e.log(x) - e.polygamma(b, 0), select(x < b, -1.0, 1.0)

    def integrand(u: Node) -> Node:
        return (score + u) * e.exp(b * u - x * e.expm1(u))

    tail = _integral(integrand, _HALF_LINE, 1 / (x - b + side * e.sqrt(b)))
    slope = e.exp(gamma_log_density(x, b)) * (score - x * tail)
    return select(e.equal(x, 0) | e.equal(x, math.inf), 0.0, slope)


def _stdtr_by_df(df: Node, x: Node) -> Node:
    """The integral of ∂f/∂ν over the nearer tail. With t = √ν·sinh(u), f(t)·dt ∝ du / cosh(u)^ν."""
    side = select(x < 0, -1.0, 1.0)
    start = side * e.arcsinh(x / e.sqrt(df))
    # 2·∂log f(0)/∂ν, by its series where the terms would cancel
    near = e.polygamma((df + 1) / 2, 0) - e.polygamma(df / 2, 0) - 1 / df
    peak = select(df < 300, near, (0.5 - 0.25 / e.square(df)) / e.square(df))

    def integrand(distance: Node) -> Node:
        u = start + distance
        log_cosh = select(u < 20, 0.5 * e.log1p(e.square(e.sinh(u))), u - math.log(2))
        score = peak - 2 * log_cosh + (1 + 1 / df) * e.square(e.tanh(u))
        return score * e.exp(-df * log_cosh)

    tail = _integral(integrand, _HALF_LINE, 1 / (df * e.tanh(start) + df / e.sqrt(df + 1)))
    height = e.exp(log_rising(df / 2, constant(0.5))) / _ROOT_PI
    return select(e.isinf(x) | (df > _NORMAL), 0.0, -0.5 * side * height * tail)


def _kv_by_order(v: Node, x: Node) -> Node:
    """∫ t·sinh(vt)·exp(−x·cosh t) dt. The integrand is even, so the midpoint rule converges
    geometrically, and is exact to rounding for x > 10⁻¹². At a distance d past the peak, the
    exponent has fallen by over hypot(x, v)·(cosh d − 1)."""
    size = select(v < 0, -v, v)
    end = e.arcsinh(size / x) + e.arccosh(1 + 45 / e.hypot(x, v))

    def integrand(t: Node) -> Node:
        return -0.5 * t * e.expm1(-2 * size * t) * e.exp(size * t - x * e.cosh(t))

    return select(v < 0, -1.0, 1.0) * _integral(integrand, _MIDPOINTS, end)


def _j1_slope(y: Node, x: Node) -> Node:
    """J₀ − J₁/x, with the quotient's series where its derivatives would cancel."""
    series = constant(1.0)
    for k in range(5, 0, -1):
        series = 1 - e.square(x) / (4 * k * (k + 1)) * series
    return j0(x) - select(e.square(x) < 0.01, series / 2, y / x)


def _beyond_first_term(difference: Node, x: Node, sign: float) -> Node:
    """`difference` is Σ (2k − 1)!!·(sign / 2x²)ᵏ from k = 1, which is summed where it cancels."""
    series = constant(0.0)
    for k in range(8, 0, -1):
        series = (2 * k - 1) * sign / (2 * e.square(x)) * (1 + series)
    return select(x > 20, series, difference)


def _erfcx_slope(y: Node, x: Node) -> Node:
    return _beyond_first_term(_ROOT_PI * x * y - 1, x, -1) * (2 / _ROOT_PI)


def _dawsn_slope(y: Node, x: Node) -> Node:
    return -_beyond_first_term(2 * x * y - 1, select(x < 0, -x, x), 1)


def _of_fixed_order(name: str, slope: Callable[[Any, Node, Node], Node]) -> Elementwise:
    """An operation on (x, order). `slope` takes that operation too, for the recurrence."""
    function = from_scipy(name)
    operation: Elementwise = Elementwise(
        name, lambda x, order: function(order, x), lambda _, x, order: slope(operation, x, order)
    )
    return operation


def _cylinder_slope(f: Any, x: Node, order: Node) -> Node:
    return (f(x, order - 1) - f(x, order + 1)) / 2


def _spherical_slope(f: Any, x: Node, order: Node) -> Node:
    below = order * f(x, e.absolute(order - 1))
    return (below - (order + 1) * f(x, order + 1)) / (2 * order + 1)


def _lambertw(part: str) -> Callable[..., Any]:
    function = from_scipy("lambertw")
    return lambda x, y, k: getattr(function(_complex(x, y), k.astype(int)), part).astype(x.dtype)


def _complex(x: Any, y: Any) -> np.ndarray:
    """With the sign of a zero, which chooses the side of a branch cut."""
    z = np.empty(common_shape(x.shape, y.shape), complex)
    z.real, z.imag = x, y
    return z


def _lambertw_slope(x: Node, y: Node, k: Node) -> tuple[Node, Node]:
    """The parts of W′(z) = 1 / (z + exp W)."""
    size, angle = e.exp(lambertw_real(x, y, k)), lambertw_imag(x, y, k)
    a, b = x + size * e.cos(angle), y + size * e.sin(angle)
    inverse = 1 / e.hypot(a, b)
    return a * inverse * inverse, -b * inverse * inverse


# fmt: off
gammainc = Elementwise("gammainc", from_scipy("gammainc"), lambda _, a, x: _gammainc_by_shape(a, x),
                       lambda _, a, x: _gammainc_by_x(a, x))
gammaincc = Elementwise("gammaincc", from_scipy("gammaincc"),
                        lambda _, a, x: -_gammainc_by_shape(a, x),
                        lambda _, a, x: -_gammainc_by_x(a, x))
stdtr = Elementwise("stdtr", from_scipy("stdtr"), lambda _, df, x: _stdtr_by_df(df, x),
                    lambda _, df, x: e.exp(student_log_density(x, df)))
ndtri = Elementwise("ndtri", from_scipy("ndtri"),
                    lambda y, p: math.sqrt(math.tau) * e.exp(0.5 * e.square(y)))
j0: Elementwise = Elementwise("j0", from_scipy("j0"), lambda _, x: -j1(x))
j1: Elementwise = Elementwise("j1", from_scipy("j1"), _j1_slope)
kv: Elementwise = Elementwise("kv", from_scipy("kv"), lambda _, v, x: _kv_by_order(v, x),
                              lambda _, v, x: -0.5 * (kv(v - 1, x) + kv(v + 1, x)))
jv, yv = _of_fixed_order("jv", _cylinder_slope), _of_fixed_order("yv", _cylinder_slope)
iv = _of_fixed_order("iv", lambda f, x, order: (f(x, order - 1) + f(x, order + 1)) / 2)
spherical_jn = _of_fixed_order("spherical_jn", _spherical_slope)
erfcx = Elementwise("erfcx", from_scipy("erfcx"), _erfcx_slope)
dawsn = Elementwise("dawsn", from_scipy("dawsn"), _dawsn_slope)
erfinv = Elementwise("erfinv", from_scipy("erfinv"), lambda y, _: _ROOT_PI / 2 * e.exp(e.square(y)))
exp1 = Elementwise("exp1", from_scipy("exp1"), lambda _, x: -e.exp(-x) / x)
expi = Elementwise("expi", from_scipy("expi"), lambda _, x: e.exp(x) / x)
# The parts of W(x + iy) on the branch k, which is a constant.
lambertw_real: Elementwise = Elementwise("lambertw_real", _lambertw("real"),
                                         lambda _, *z: _lambertw_slope(*z)[0],
                                         lambda _, *z: -_lambertw_slope(*z)[1])
lambertw_imag: Elementwise = Elementwise("lambertw_imag", _lambertw("imag"),
                                         lambda _, *z: _lambertw_slope(*z)[1],
                                         lambda _, *z: _lambertw_slope(*z)[0])
# fmt: on
