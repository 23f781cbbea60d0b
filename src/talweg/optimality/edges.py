"""A run that is stuck on an edge of the cost's own domain: the edge is a constraint.

The interior-point method slides along it, and the check under constraints judges the end.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from talweg.methods.interior_point import InteriorPoint
from talweg.numerics.problem import OutOfPasses, Point, Problem
from talweg.numerics.tolerances import VISIBLE, negligible, rounding, sizes
from talweg.objective import matrices
from talweg.objective.constraints import Constraint, Constraints
from talweg.objective.rewrites.edges import edges_near
from talweg.optimality import constrained
from talweg.optimality.verdict import Status, Verdict, minimum, no_minimum

_TOUCH = 1e-6  # of the parameters' sizes: an edge that near may be what stops the run
_MARGIN = 1e-13  # that is kept from it, so that rounding does not cross it
_LADDER = 1e-11, 1e-8, 1e-5  # distances from it, at which the cost shows whether it has a limit
_STEEP = 1e-3  # of the cost's size, for a move of a parameter by its own
_ITERATIONS = 200
NOTE = "The minimum lies on the edge of the cost's domain."


def on_edges(problem: Problem, point: Point) -> Verdict | None:
    """A lower point along the edges, or else the verdict on this one. None if there are none."""
    if problem.constraints or not problem.usable(point):
        return None
    size = sizes(problem, point.x)
    if not (edges := problem.attempt(edges_near, problem.cost, point.x, size, _TOUCH)):
        return None
    low = np.full(edges.clearances.size, _MARGIN)
    limits = Constraints([Constraint("the edge", edges.clearances, low, low + np.inf)])
    held = replace(problem, cost=edges.cost, constraints=limits)
    if found := _plunge(held, point, size):
        return found
    end, found = _slide(problem, held, point)
    found = _plunge(held, end, size) or found
    if found and found.status is Status.UNBOUNDED:
        return found
    if point.value - end.value > negligible(problem, point):
        gain = f"a move along the edge of the cost's domain gains {point.value - end.value:.2g}"
        return no_minimum(gain, end)
    is_same = end.value - point.value <= negligible(problem, point)
    if not (is_same and found and found.status is Status.CONVERGED):
        return None
    ways = _ways_in(held, end, size)
    if not (len(ways) and all(_is_wall(problem, end, 1e-9 * way) for way in ways)):
        return None
    # The run moves to `end`, where no other rounding of the cost would be across the edge.
    evidence = "the cost rises away from the edge, and gains nothing along it"
    return minimum(evidence, (NOTE,))._replace(escape=end)


def is_steep(problem: Problem, point: Point) -> bool:
    """Whether a point that has passed as a minimum has a slope, so that an edge may be why."""
    return bool(np.abs(problem.slope(point) * point.x).max() > _STEEP * point.magnitude)


def is_against_edge(problem: Problem, point: Point) -> bool:
    """Whether the slope of a minimum presses it against an edge."""
    size = sizes(problem, point.x)
    way = size * problem.slope(point)
    with problem.probing():
        return bool(way.any()) and _is_wall(problem, point, 1e-8 * size * way / np.abs(way).max())


def _slide(problem: Problem, held: Problem, point: Point) -> tuple[Point, Verdict | None]:
    """The lowest point of the true cost that the method reaches, and its verdict if it has one."""
    assert held.constraints
    method, origin, best = InteriorPoint(), point, point
    try:
        state = method.begin(held, point)
        for _ in range(_ITERATIONS):
            point = (step := method.advance(held, point, state, 1)).point
            is_inside = held.constraints.values(point.x).min() > 0
            if is_inside and problem.usable(true := problem.evaluate(point.x)):
                best = true if true.value < best.value else best
                is_same = abs(true.value - point.value) <= negligible(problem, true)
                if is_same and (step.halt or not step.decrement):
                    found = constrained.judge(held, point, False)
                    if found.status is not Status.STALLED:
                        return true, found
            if step.halt:
                break
    except OutOfPasses:
        if best is origin:
            raise
    return best, None


def _ways_in(held: Problem, point: Point, size: np.ndarray) -> np.ndarray:
    """For each edge that the point touches, the move that clears it by one and keeps the others."""
    assert held.constraints
    touched = held.constraints.values(point.x) < _TOUCH**1.5
    free = size * (point.x > held.box[0]) * (point.x < held.box[1])
    normals = np.nan_to_num(matrices.dense(held.constraints.jacobian(point.x))[touched]) * free
    ways = np.linalg.pinv(normals, rcond=1e-8).T
    return ways[ways.any(axis=1)] * free


def _is_wall(problem: Problem, point: Point, inward: np.ndarray) -> bool:
    """Whether the cost ends or jumps up, a step against `inward` from here."""
    inside, outside = (problem.value(problem.project(point.x + k * inward)) for k in (1, -1))
    usual = 1e3 * (abs(inside - point.value) + VISIBLE * rounding(problem, point))
    return np.isfinite(inside) and not outside - point.value <= usual


def _plunge(held: Problem, point: Point, size: np.ndarray) -> Verdict | None:
    """The verdict if the cost gains as much whenever an edge comes a thousand times nearer."""
    assert held.constraints
    if held.constraints.values(point.x).min() > _LADDER[0]:
        return None
    way = _ways_in(held, point, size).sum(axis=0)
    near, middle, far = (held.value(held.project(point.x + each * way)) for each in _LADDER)
    if not middle - near > 0.7 * (far - middle) > VISIBLE * negligible(held, point):
        return None
    moving = held.names(np.abs(way / size) > 1e-3 * np.abs(way / size).max())
    message = (
        "there is no minimum: the cost falls without limit towards the edge of its own domain, "
        f"as at the logarithm of zero. Set bounds that keep {moving} away from there."
    )
    return Verdict(Status.UNBOUNDED, message)
