"""The lines through a stationary point along which its curvature proves nothing."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from talweg.numerics.curvature import Direction, Inertia
from talweg.numerics.problem import Problem
from talweg.objective.rewrites import singularities
from talweg.optimality.vicinity import SLIGHT, Bends, Vicinity

_MOST_LINES = 4  # of each kind: negative, null, weak and random
_MOST_AXES = 12  # parameters that are moved one at a time


class Suspect(NamedTuple):
    vector: np.ndarray
    curvature: float = 0.0
    may_curve: bool = False  # whether it may be the tangent of a curved valley


class Slack(NamedTuple):
    """The parameters that a minimum does not determine, as far as they are known."""

    unused: np.ndarray
    loose: np.ndarray


def suspects(
    near: Vicinity,
    curvature: Bends,
    inertia: Inertia,
    failed: list[np.ndarray] | None,
    slack: Slack,
) -> Iterator[Suspect]:
    """The likeliest first. The model has `failed` on some moves, or else that is None.

    Whole sets of lines that are plainly level are only marked in `slack`.
    """
    x, (negative, null, weak) = near.point.x, inertia
    if len(negative) > 1:  # so that one step leaves a saddle of any order
        vectors, curvatures = zip(*negative, strict=True)
        yield Suspect(np.sum(vectors, axis=0), sum(curvatures))
    yield from (Suspect(*each, may_curve=True) for each in negative[:_MOST_LINES])
    for vector in _inert_lines(near, curvature.inert, slack):
        yield Suspect(vector, may_curve=np.count_nonzero(vector) == 1)
    for direction in _null_lines(near, null, curvature.scale, slack):
        yield Suspect(*direction, may_curve=True)
    if failed is None and not negative:  # the probe has tried every positive curvature
        return
    # How far each parameter can move unseen, by its curvature, in its own sizes.
    unseen = math.sqrt(near.margin) / (curvature.natural * np.abs(x))
    faint = np.flatnonzero(curvature.free & ~curvature.inert & (unseen > SLIGHT))
    for k in faint[np.argsort(-unseen[faint])][:_MOST_AXES]:
        yield Suspect(_axis(x, k), curvature.natural[k] ** 2)
    if failed is None:
        return
    yield from (Suspect(*each, may_curve=True) for each in weak[:_MOST_LINES])
    for k, move in enumerate((*failed, x * curvature.free)):
        if move.any():
            may_curve = k == 0 and bool(failed) and near.is_small
            yield Suspect(move, float(move @ curvature.times(move)), may_curve)


def is_saturated(problem: Problem, x: np.ndarray, other: np.ndarray) -> bool:
    """Whether the cost is level from `x` to `other` only because a part of it has underflowed."""
    found = problem.attempt(singularities.is_saturated, problem.cost, x, problem.project(other))
    return found is None or found  # a function that refuses NaN has read it


def _inert_lines(near: Vicinity, inert: np.ndarray, slack: Slack) -> list[np.ndarray]:
    """For parameters without slope or curvature: unused, saturated, or on a flat saddle."""
    if not inert.any():
        return []
    problem, x = near.problem, near.point.x
    random, size = np.random.default_rng(problem.seed), np.where(x != 0, x, 1.0) * inert
    first = size * random.uniform(0.5, 1, len(x))
    if problem.is_exact and near.is_level(first) and not is_saturated(problem, x, x + first):
        slack.unused[inert] = True
        return []
    order = np.flatnonzero(inert)[np.argsort(-np.abs(x[inert]), kind="stable")]
    axes = [_axis(x, k) for k in order[:_MOST_AXES]]
    # Which signs lead down from a product of several is not known, so try some.
    mixed = size * random.normal(size=(_MOST_LINES, len(x)))
    return axes if len(order) == 1 else [size, *axes, first, *mixed]


def _null_lines(
    near: Vicinity, null: list[Direction], scale: np.ndarray, slack: Slack
) -> list[Direction]:
    """For directions without curvature: redundant parameters, an asymptote, or a saddle."""
    if not null:
        return []
    basis = np.array([direction.vector for direction in null]).T
    mixed = basis @ np.random.default_rng(near.problem.seed).normal(size=len(null))
    # A run that fled along them has left its mark in the part of x that lies among them.
    fled = basis @ ((near.point.x * scale * scale) @ basis)
    is_flat = near.problem.is_quadratic and not any(each.curvature for each in null)
    if near.problem.constraints:  # which a straight line may break
        return null
    if is_flat or (near.is_level(mixed) and (len(null) == 1 or near.is_level(fled))):
        shares = np.linalg.norm(basis * scale[:, None], axis=1)
        slack.loose[shares > SLIGHT * shares.max()] = True
        return []
    together = [Direction(fled, 0.0), Direction(mixed, 0.0)] if len(null) > 1 else []
    lines = [*together, *null[:_MOST_LINES]]
    if not near.is_small:  # the error of a direction may build a wall where the exact ray has none
        lines.append(Direction(near.point.x * near.on_ray(fled, near.point.x), 0.0))
    return lines


def _axis(x: np.ndarray, position: int) -> np.ndarray:
    return (np.arange(len(x)) == position).astype(float)
