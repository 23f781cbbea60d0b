"""Roots, found by Newton's method, and differentiated as implicit functions.

The search takes no part in the derivatives. It is followed by two steps x ← x − J⁻¹·f(x), with J
held at the root. Each leaves the value alone, and makes one more order of its derivatives exact.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from talweg import graph
from talweg.graph import Node, constant, loops, routines
from talweg.graph import elementwise as e
from talweg.trace.solvers.callback import Callback, zeros

# Relative steps, from which the last two reach the rounding error. Without a bracket to shrink,
# they get no smaller than that error times the equations' condition number.
_CLOSE, _CLOSE_IN_BRACKET = (e.maximum(1e-11, e.roundoff(units)) for units in (1000, 8))
_MOST_HALVINGS = 10  # after which a step is taken anyway, to leave a local minimum of the residuals
_GRID = 32  # points at which further roots are sought
_MOST_STEPS = 300  # after which the root is NaN


def _newton(function: Callback, x: Node, is_system: bool) -> Callable[[Node], Node]:
    """J⁻¹, as a function. Unless it `is_system`, each element has an equation of its own."""
    if not is_system:
        (leaf,) = function.leaves
        (slope,) = graph.push_forward([function.value], {leaf: graph.full(leaf.shape, 1)})
        slope = e.held(Callback(function.leaves, slope)(x))
        return lambda f: e.select(e.equal(f, 0) & e.equal(slope, 0), 0.0, f / slope)
    matrix = e.held(function.jacobian(x))
    return lambda f: graph.reshape(routines.solve(matrix, graph.reshape(f, (f.size, 1))), f.shape)


def _implicit(function: Callback, root: Node, is_system: bool) -> Node:
    x = e.held(root)
    solve = _newton(function, x, is_system)
    for _ in range(2):
        x = x - solve(function(x))
    return x


@lru_cache(maxsize=64)
def bracketed(function: Callback, a: Node, b: Node) -> Node:
    """NaN unless the signs at the ends differ. A step bisects unless Newton's stays inside the
    bracket, and is under half the one before."""
    x, below, above, last = (function.leaf(name, 0.0) for name in ("x", "below", "above", "last"))
    count, going = function.leaf("steps", 0), function.leaf("seeking", False)
    value = function(x)
    low, high = e.select(value < 0, x, below), e.select(value < 0, above, x)
    step = _newton(function, x, False)(value)
    is_quick = ((x - step - low) * (x - step - high) <= 0) & (2 * e.absolute(step) < last)
    new = e.select(is_quick, x - step, (low + high) / 2)
    moved = e.absolute(new - x)
    close = _CLOSE_IN_BRACKET * e.absolute(new)
    unsettled = (moved > close) & (count < _MOST_STEPS) & ~e.isnan(value)
    updates = {x: new, below: low, above: high, last: moved, count: count + 1, going: unsettled}
    at_a, at_b = function(a), function(b)
    holds, rises = e.sign(at_a) * e.sign(at_b) <= 0, at_a < at_b
    ends = e.select(rises, a, b), e.select(rises, b, a)
    first = (a + b) / 2, *ends, e.absolute(b - a), constant(0), holds
    root = loops.while_(dict(zip(updates, first, strict=True)), updates)[x]
    exact = _implicit(function, e.select(holds, root, np.nan), False)
    # Where the sign changes at a jump or a pole, those steps go astray.
    allowed = 1e-6 * e.absolute(b - a) + _CLOSE * e.absolute(root)
    return e.select(e.absolute(exact - root) <= allowed, exact, np.nan)


def are_several(function: Callback, a: Node, b: Node) -> Node:
    """Whether an element changes its sign more than once on a grid along the line from a to b."""
    (leaf,), shares = function.leaves, constant(np.linspace(0, 1, _GRID))
    grid = graph.reshape(a, (*a.shape, 1)) + graph.reshape(b - a, (*a.shape, 1)) * shares
    (values,) = graph.batch([function.value], {leaf: grid}, _GRID)
    left, right = (
        graph.slice_(e.sign(values), (*map(range, a.shape), range(k, k + _GRID - 1)))
        for k in (0, 1)
    )
    return graph.max_(graph.sum_(left * right < 0, (a.ndim,)) > 1)


@lru_cache(maxsize=64)
def from_start(function: Callback, start: Node, is_system: bool) -> tuple[Node, Node]:
    """Each step is halved until the residuals shrink. NaN if they never vanish.

    Also gives whether any was halved.
    """

    def largest(node: Node) -> Node:
        return graph.max_(e.absolute(node)) if is_system else e.absolute(node)

    x, step = function.leaf("x", start), function.leaf("step", start)
    size, count = function.leaf("residual", largest(start)), function.leaf("steps", 0)
    found, going = function.leaf("found", largest(start) > 0), function.leaf("seeking", False)
    halved = function.leaf("halved", False)
    halvings = function.leaf("halvings", np.zeros(size.shape, int))
    value = function(trial := x - step)
    norm = graph.sum_(e.square(value)) if is_system else e.absolute(value)
    is_stuck = (halvings >= _MOST_HALVINGS) & e.isfinite(norm)
    better, whole = ((norm < size) | is_stuck) & ~found, _newton(function, trial, is_system)(value)
    is_short = largest(whole) <= _CLOSE * e.maximum(largest(trial), largest(start))
    close = found | (better & is_short)
    updates = {
        x: e.select(better, trial, x),
        step: e.select(better, whole, step / 2),
        size: e.select(better, norm, size),
        found: close,
        halvings: e.select(better, 0, halvings + 1),
        halved: halved | graph.max_(~better & ~found),
        count: count + 1,
        going: graph.max_(~close) & (count < _MOST_STEPS),
    }
    initial = zeros(updates)
    initial |= {x: start, size: graph.full(size.shape, np.inf), going: constant(True)}
    finals = loops.while_(initial, updates)
    root = e.select(finals[found], finals[x], np.nan)
    return _implicit(function, root, is_system), finals[halved]
