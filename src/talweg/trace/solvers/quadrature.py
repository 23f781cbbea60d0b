"""Integrals, panel by panel from left to right. Two of Gauss's rules give each panel's error.

The variable is u in (0, 1), by way of s = u²(3 − 2u), whose flat ends tame a singularity there.
An infinite range is x = a + s/(1 − s). The panels' widths need no derivatives.
"""

from functools import lru_cache

import numpy as np

from talweg import graph
from talweg.graph import Node, constant, loops, routines
from talweg.graph import elementwise as e
from talweg.trace.solvers.callback import Callback, zeros

_COARSE, _FINE = 11, 22  # points; one is in the middle, where a narrow peak often is
_TOLERANCE = e.maximum(1e-12, e.roundoff(8))  # of ∫|f|, for the coarse rule in one panel
_NARROWEST = e.maximum(1e-14, e.roundoff(2))
_MOST_PANELS = 5000  # tried, after which the integral is NaN


def _rules() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points in (0, 1), and the weights of the fine rule and of its difference from the other."""
    (few, rough), (many, exact) = map(np.polynomial.legendre.leggauss, (_COARSE, _FINE))
    return (np.r_[few, many] + 1) / 2, np.r_[0 * rough, exact] / 2, np.r_[-rough, exact] / 2


@lru_cache(maxsize=64)
def integral(function: Callback, start: Node, stop: Node, is_infinite: bool) -> Node:
    """From `start` to `stop`. If that `is_infinite`, it is only the sign of that end."""
    leaf, (points, weights, differences) = function.leaf, _rules()
    left, width, total, size = (leaf(name, 0.0) for name in ("left", "width", "total", "size"))
    count, faded, going = leaf("panels", 0), leaf("faded", False), leaf("integrating", False)
    u, rest = left + width * constant(points), (1 - left) - width * constant(points)
    s, r = e.square(u) * (1 + 2 * rest), e.square(rest) * (1 + 2 * u)  # s + r = 1
    if is_infinite:
        x, stretch = start + stop * s / r, stop / e.square(r)
    else:
        stretch = stop - start
        x = e.select(s < r, start + stretch * s, stop - stretch * r)
    (values,) = graph.batch([graph.reshape(function.value, ())], {function.leaves[0]: x}, x.size)
    at_end = (e.equal(x, start) | e.equal(x, stop)) & ~e.isfinite(values)
    terms = e.select(at_end, 0.0, values * (6 * width * stretch * u * rest))
    mass = e.held(graph.sum_(e.absolute(terms) * constant(weights)))
    is_finite = e.isfinite(mass)
    seen = e.select(is_finite, e.maximum(size, mass), size)
    error = e.absolute(graph.sum_(terms * constant(differences)))
    accepted = is_finite & ((error <= _TOLERANCE * seen) | (width <= _NARROWEST))
    # Far out, a formula may overflow where its value has long since ceased to count.
    position = e.select(accepted, left + width, e.select(faded & ~is_finite, 1.0, left))
    updates = {
        left: position,
        width: e.minimum(e.select(accepted, 2 * width, width / 2), 1 - position),
        total: e.select(accepted, total + graph.sum_(terms * constant(weights)), total),
        size: seen,
        faded: e.select(accepted, (mass < e.power(_TOLERANCE, 1.5) * seen) & is_infinite, faded),
        count: count + 1,
        going: (position < 1) & (count < _MOST_PANELS) & (is_finite | (width > _NARROWEST)),
    }
    initial = zeros(updates) | {width: constant(1.0), going: constant(True)}
    finals = loops.while_(initial, updates)
    return e.select(finals[left] < 1, np.nan, finals[total])


def in_pieces(function: Callback, start: Node, stop: Node, points: Node) -> Node:
    """The same between finite ends, cut at those `points` that lie between them."""
    low, high = e.minimum(start, stop), e.maximum(start, stop)
    cuts = graph.concatenate([graph.stack([low, high]), e.minimum(e.maximum(points, low), high)])
    cuts, count = graph.gather(cuts, routines.argsort(cuts)), points.size + 1
    a, b, total = (function.leaf(name, 0.0) for name in ("from", "to", "pieces"))
    ends = {x: graph.slice_(cuts, (range(k, k + count),)) for k, x in enumerate((a, b))}
    piece = e.select(a < b, integral(function, a, b, False), 0.0)
    finals = loops.scan(count, {total: constant(0.0)}, {total: total + piece}, ends, []).finals
    return e.select(stop < start, -finals[total], finals[total])
