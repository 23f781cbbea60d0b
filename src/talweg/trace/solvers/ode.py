"""Initial value problems, by extrapolation (Hairer and Wanner, volume I, II.9; volume II, IV.9).

A step of length H is taken again and again, with m substeps of length h = H/m for rising m. The
results are extrapolated to h = 0, and the step ends as soon as two such limits agree.

    midpoint rule     u = h·f(y) − Δ,   Δ ← Δ + 2u,   y ← y + Δ     an error in powers of h²
    implicit Euler    Δ = (I − hJ)⁻¹·h·f(y),          y ← y + Δ     in powers of h, if stiff

The midpoint rule's first and last Δ are just u. Euler's f is taken at the time where its substep
ends, so that a fast state follows its input. Its series holds for any J, so J needs no
derivative. Nor do the step sizes: the derivatives are those of the same steps, applied to the
sensitivity equations, whose errors shorten them too. Every output time ends a step.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from talweg import graph
from talweg.graph import Kind, Labels, Node, constant, loops, routines
from talweg.graph import elementwise as e
from talweg.graph.tangents import tangent_error
from talweg.trace.solvers.callback import Callback, zeros

_SUBSTEPS = np.array([[2, 4, 6, 8, 10, 12, 14, 16], [2, 3, 4, 6, 8, 12, 16, 24]])  # of each rule
_COLUMNS = 8  # results in a step, at most
_FEW = 5  # equations
_OF_TANGENTS = e.maximum(1e-6, e.roundoff(1000))  # their relative error in a step
_TANGENT_FLOOR = 1e4  # times the error allowed in the state, for each unit of a parameter
_FINEST = e.roundoff(8)  # relative error that can be asked for
_STIFF = 5.0  # H·‖J‖, beyond which the explicit rule is held back by stability
_MOST_STEPS = 20_000  # from one output time to the next, after which the solution is NaN
_SHORTEST = 1e-14  # of the time: a step across a jump can be no shorter, so its error may be
_ROUGHEST = 1e6  # this many times the tolerance. One across a pole is rougher still.


def _weights(substeps: np.ndarray, power: int) -> np.ndarray:
    """For each column, Lagrange's weights of the results so far for their limit, and for the
    change of that limit. As an error that is too large, except across a jump, where it is right."""
    squares, weights = substeps.astype(float) ** power, np.zeros((_COLUMNS, _COLUMNS))
    for last, j in zip(*np.tril_indices(_COLUMNS), strict=True):
        weights[last, j] = np.prod(squares[j] / (squares[j] - np.delete(squares[: last + 1], j)))
    return np.stack([weights, np.diff(weights, axis=0, prepend=0)], axis=1)


class Problem(NamedTuple):
    slope: Callback  # of the time and the state
    relative: float
    absolute: Node
    longest: Node  # step
    may_be_stiff: bool


@lru_cache(maxsize=64)
def solution(problem: Problem, first: Node, times: Node) -> Node:
    """The state at each of `times`, along a first axis. It is `first` at the first of them."""
    count, leaf = times.size - 1, problem.slope.leaf
    if not count:
        return graph.reshape(first, (1, first.size))
    y, size = leaf("y", first), leaf("size", 0.0)
    start, stop = leaf("start", 0.0), leaf("stop", 0.0)
    new, following = _interval(problem, y, size, start, stop)
    ends = {
        start: graph.slice_(times, (range(count),)),
        stop: graph.slice_(times, (range(1, count + 1),)),
    }
    initial = {y: first, size: e.held(problem.longest)}
    finals, (before,) = loops.scan(
        count, initial, {y: new, size: following}, ends, [y], by_tangents=True
    )
    return graph.concatenate([before, graph.reshape(finals[y], (1, first.size))])


def _interval(
    problem: Problem, first: Node, proposed: Node, start: Node, stop: Node
) -> tuple[Node, Node]:
    """The state at `stop`, and the size proposed for the next step."""
    leaf = problem.slope.leaf
    t, y, size = leaf("t", 0.0), leaf("y of a step", first), leaf("size of a step", 0.0)
    count, ended, going = leaf("steps", 0), leaf("ended", False), leaf("stepping", False)
    is_last = e.absolute(stop - t) <= 1.05 * size
    step = e.select(is_last, stop - t, e.select(stop < t, -size, size))
    change, error, roughness, column, stiff = _step(problem, t, y, step)
    length = e.held(e.absolute(step))
    span = e.maximum(e.absolute(start), e.absolute(stop))
    shortest = e.held(e.maximum(_SHORTEST * span, e.roundoff(2) * e.absolute(t)))
    accepted = (error <= 1) | ((length <= shortest) & (roughness <= _ROUGHEST))
    ideal = 0.9 * e.exp(-e.log(error) / e.select(stiff, column, 2 * column - 1))
    # A step that left a column unused grows, since the higher order then makes up for it.
    growth = e.minimum(e.select(column < _COLUMNS, e.maximum(ideal, 2), ideal), 6)
    following = e.select(
        accepted, e.maximum(length * growth, e.select(is_last, size, shortest)), length / 4
    )
    updates = {
        t: e.select(accepted, t + step, t),
        y: e.select(accepted, y + change, y),
        size: e.held(e.minimum(following, problem.longest)),
        count: count + 1,
        ended: accepted & is_last,
        going: ~(accepted & is_last) & (count < _MOST_STEPS) & (accepted | (length > shortest)),
    }
    begins = ~graph.max_(~e.isfinite(first)) & (e.absolute(stop - start) > 0)
    initial = {
        t: start,
        y: first,
        size: proposed,
        count: constant(0),
        ended: e.equal(start, stop),
        going: begins,
    }
    finals = loops.while_(initial, updates)
    return e.select(finals[ended], finals[y], np.nan), finals[size]


def _step(problem: Problem, t: Node, y: Node, step: Node) -> tuple[Node, ...]:
    """The change of the state; its error as a share of what the arithmetic allows, and of what was
    asked; the number of results that it took; and whether it was stiff."""
    leaf, jacobian, stiff = problem.slope.leaf, None, constant(False)
    if problem.may_be_stiff:
        jacobian = e.held(problem.slope.jacobian(e.held(t), e.held(y)))
        stiff = e.absolute(step) * graph.max_(graph.sum_(e.absolute(jacobian), (1,))) > _STIFF
    results = leaf("results", np.zeros((_COLUMNS, y.size)))
    change, error, roughness = leaf("change", y), leaf("error", 0.0), leaf("roughness", 0.0)
    column, going = leaf("column", 0), leaf("extrapolating", False)
    place = e.cast(stiff, Kind.INTEGER) * _COLUMNS + column
    substeps = graph.gather(constant(_SUBSTEPS.ravel()), place)
    result = _substeps(problem.slope, t, y, step / substeps, substeps, jacobian, stiff)
    table = e.select(e.equal(constant(np.arange(_COLUMNS)[:, None]), column), result, results)
    weights = graph.gather(constant(np.concatenate([*map(_weights, _SUBSTEPS, (2, 1))])), place)
    limit, difference = (
        graph.contract(graph.slice_(weights, (k, range(_COLUMNS))), table, Labels("a", "ab", "b"))
        for k in (0, 1)
    )
    scale = e.maximum(e.absolute(y), e.absolute(y + limit))
    now, as_asked = (
        e.held(graph.max_(e.absolute(difference) / (problem.absolute + relative * scale)))
        for relative in (e.maximum(problem.relative, _FINEST), constant(problem.relative))
    )
    floor = problem.absolute + problem.relative * scale
    of_tangents = tangent_error(difference, _OF_TANGENTS * (y + limit), _TANGENT_FLOOR * floor)
    now = e.held(e.maximum(now, graph.max_(of_tangents)))
    # At the rate at which the error falls, would the last result be good enough? It gains speed.
    hopeful = (column < 3) | (e.log(now) + 2.0 * (_COLUMNS - 1 - column) * e.log(now / error) < 0)
    unsettled = (column < 2) | (now > 1)
    updates = {
        results: table,
        change: limit,
        error: now,
        roughness: as_asked,
        column: column + 1,
        going: unsettled & hopeful,
    }
    initial = zeros(updates) | {going: constant(True)}
    finals = loops.while_(initial, updates)
    return finals[change], finals[error], finals[roughness], finals[column], stiff


def _substeps(
    slope: Callback, t: Node, y: Node, h: Node, substeps: Node, jacobian: Node | None, stiff: Node
) -> Node:
    """The change of the state over all substeps, which has more digits than the state itself."""
    k, going = slope.leaf("substep", 0), slope.leaf("substepping", False)
    totals, lasts = (
        [slope.leaf(f"{name} {j}", x) for j, x in enumerate(_parts(y))]
        for name in ("total", "last")
    )
    state = [x + total for x, total in zip(_parts(y), totals, strict=True)]
    ahead = k + stiff  # the substeps up to the time at which f is taken: one more if stiff
    slopes = _parts(slope(t + ahead * h, _whole(state, y)))
    us = [h * f - e.select(stiff, 0.0, last) for f, last in zip(slopes, lasts, strict=True)]
    if jacobian:
        us = _times(_inverse(slope, h, jacobian, stiff), us)
    updates = {}
    for total, last, u in zip(totals, lasts, us, strict=True):
        updates[last] = e.select(~stiff & (k > 0) & (k < substeps), last + 2 * u, u)
        updates[total] = total + updates[last]
    updates |= {k: k + 1, going: ahead < substeps}
    initial = zeros(updates) | {going: constant(True)}
    finals = loops.while_(initial, updates)
    return _whole([finals[total] for total in totals], y)


def _inverse(slope: Callback, h: Node, jacobian: Node, stiff: Node) -> Node:
    """(I − hJ)⁻¹ if it is `stiff`, and else I: by a loop of one turn or of none."""
    identity = constant(np.eye(jacobian.shape[0]))
    matrix, inverts = slope.leaf("inverse", identity), slope.leaf("inverting", False)
    inverse = routines.inverse(matrix - e.held(h) * jacobian)
    finals = loops.while_({matrix: identity, inverts: stiff}, {matrix: inverse, inverts: ~inverts})
    return finals[matrix]


def _parts(x: Node) -> list[Node]:
    """A short vector's numbers, which then stay in registers, or else the vector itself."""
    return [graph.slice_(x, (k,)) for k in range(x.size)] if x.size <= _FEW else [x]


def _whole(parts: list[Node], like: Node) -> Node:
    return graph.stack(parts) if like.size <= _FEW else parts[0]


def _times(matrix: Node, parts: list[Node]) -> list[Node]:
    if parts[0].shape:
        return [graph.contract(matrix, parts[0], Labels("ab", "b", "a"))]
    rows = [
        [graph.slice_(matrix, (i, j)) * x for j, x in enumerate(parts)] for i in range(len(parts))
    ]
    return [sum(terms[1:], terms[0]) for terms in rows]
