"""A step of Newton's method in a trust region, as pure functions of values with fixed shapes.

A step s minimises the model gᵀs + ½·sᵀHs subject to ‖D·s‖ ≤ Δ. The scales D and the rules for Δ
follow Moré, "The Levenberg-Marquardt algorithm: implementation and theory" (1978). A sum of squares
takes the Gauss-Newton matrix for H while it falls quickly, as in Fletcher and Xu (1987).

Nothing here evaluates the cost. `aim` says where to, and `review` is told what was found, in turns
until the step is taken or has failed. So NumPy runs these functions for one fit, and their trace
runs a fit in each lane of a vector.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from talweg.numerics.curvature import Trial
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import VISIBLE, leeway
from talweg.numerics.trust_region import Model
from talweg.trace.unrolled import branching

# What a search does next: it tries the model's step, that step bent, or a multiple of it; or ends.
PLAIN, BENT, EXTENDED, TAKEN, FAILED = range(5)

SLOW = 0.01  # a step that gains less of the cost's size leaves Gauss-Newton for the Hessian
REFUSED = 1e-3  # of the predicted gain: a step that gains less is refused
_POOR, _GOOD = 0.25, 0.6  # below and above which the radius shrinks and grows
_FADING = 1.15  # the ratio that shows fading curvature: it is 1.2 on w⁴ and 1.26 on exp(−w)
_MEMORY = 0.5  # of the last scales, which keeps a parameter from fleeing as its curvature fades
_STRIDE = 3.0  # times its own size, that a parameter may move in a step however flat the cost is
_REACH = 1e3  # times the scaled slope: the most of the residuals that a first step aims at
_TRIALS = 30
_HOPELESS = 3  # refused steps whose gain would be lost in noise anyway


class Region(NamedTuple):
    radius: float  # Δ
    remembered: np.ndarray  # the scales, before they are raised to limit a stride
    scale: np.ndarray  # D


class Site(NamedTuple):
    """Where a step begins."""

    problem: Problem
    point: Point
    model: Model
    spread: float
    noise: float
    crosses_pole: Callable[[Point], bool]  # on the way to an end
    longest: float = 8  # the multiple of a step that may be tried


class Search(NamedTuple):
    stage: int
    radius: float
    x: np.ndarray  # where the cost is wanted next; `end.x` if there is nothing new to try
    end: Point  # the best that `trial` has led to
    ratio: float = 0.0  # of the gain there to the predicted one
    trial: Trial = Trial(np.zeros(0), 0.0)
    length: float = 0.0  # of its step
    factor: float = 1.0  # by which that is extended
    refusals: int = 0
    hopeless: int = 0  # those among them whose gain would be lost in noise
    tightening: float = 1.0  # of the radius, which halves at every third of them


@branching
def region(
    problem: Problem,
    point: Point,
    natural: np.ndarray,
    radius: float,
    remembered: np.ndarray,
) -> Region:
    """The trust region at `point`, from the last one's. Before the first step, `radius` is NaN."""
    if problem.is_quadratic and not radius < math.inf:
        return Region(math.inf, remembered, natural)
    scale = np.maximum(natural, _MEMORY * remembered)
    radius = _first_radius(problem, point, natural, radius, scale)
    if radius == math.inf:
        return Region(radius, scale, scale)
    sizes = np.maximum(np.abs(point.x), np.where(problem.start, np.abs(problem.start), np.inf))
    return Region(radius, scale, np.maximum(scale, radius / _STRIDE / sizes))


@branching
def _first_radius(
    problem: Problem,
    point: Point,
    natural: np.ndarray,
    radius: float,
    scale: np.ndarray,
) -> float:
    """The parameters' length or the residuals'; none from zeros."""
    if radius == radius:
        return radius
    own, slope = scale * point.x * problem.free(point), problem.slope(point) / natural
    # Those that the parameters cannot reach, such as a constant's, say nothing of it.
    length, reached = np.sqrt(own.dot(own)), _REACH * np.sqrt(slope.dot(slope))
    return np.maximum(length, min(point.magnitude**0.5, reached)) if length else math.inf


def falls_quickly(point: Point, end: Point) -> bool:
    return point.value - end.value > SLOW * point.magnitude


@branching
def aim(site: Site, search: Search) -> Search:
    """Choose the next point to try."""
    if search.stage == PLAIN:
        return _plain(site, search, site.model.step(search.radius))
    if search.stage == BENT:
        return search._replace(x=_bent(site, search))
    return search._replace(x=_extended(site, search))


@branching
def _plain(site: Site, search: Search, trial: Trial) -> Search:
    x, length = site.model.end(trial.step), site.model.curvature.length(trial.step)
    gains = trial.decrease > 0 and (trial.decrease > site.noise or (x != site.point.x).any())
    return search._replace(stage=PLAIN if gains else FAILED, x=x, trial=trial, length=length)


@branching
def _bent(site: Site, search: Search) -> np.ndarray:
    """The step's end, bent back to the floor of a curved valley."""
    model, step = site.model, search.trial.step
    surprise = site.problem.slope(search.end) - model.slope - model.curvature.times(step)
    turn = model.curvature.bend(step, surprise, search.trial.damping)
    if turn is None or not model.curvature.length(turn) < search.length:
        return search.end.x
    return model.end(step + turn)


@branching
def _extended(site: Site, search: Search) -> np.ndarray:
    """Curvature that fades along the step makes it too short. So it is doubled while that gains."""
    x, length = site.model.end(search.factor * search.trial.step), site.model.curvature.length
    # On the way to infinity, the cost would lose its digits before it is checked.
    return search.end.x if length(x) > 1.1 * length(site.point.x) else x


@branching
def review(site: Site, search: Search, end: Point) -> Search:
    """Take note of the cost at `search.x`."""
    if search.stage == EXTENDED:
        return _after_extension(site, search, end)
    search = _better(search, end, gain_ratio(site, search.trial, end))
    is_visible = search.trial.decrease > VISIBLE * site.noise
    is_curved = is_visible & (search.ratio < _GOOD) & (search.ratio > -1e6)
    if (search.stage == PLAIN) & is_curved & (len(end.x) > 1):
        return search._replace(stage=BENT)
    if search.ratio > REFUSED and not site.crosses_pole(search.end):
        return _accepted(site, search, is_visible)
    return _refused(site, search)


@branching
def gain_ratio(site: Site, trial: Trial, end: Point) -> float:
    problem, point, visible = site.problem, site.point, VISIBLE * site.noise
    if not problem.usable(end):
        return -math.inf
    gain = point.value - end.value
    is_hidden = (trial.decrease < visible) & (abs(gain) < visible)
    is_hidden = is_hidden | ((gain == 0) & (point.value == 0))
    # Slopes that are not exact may be why a step is short.
    is_hidden = is_hidden & (problem.is_exact | (trial.share == 1))
    if is_hidden or trial.decrease < leeway(problem, point):
        # The values may not resolve so small a change, but the slopes at both ends do.
        by_slopes = -0.5 * (site.model.slope + problem.slope(end)).dot(end.x - point.x)
        if is_hidden or abs(by_slopes / trial.decrease - 1) < 0.1:
            gain = by_slopes
    return gain / trial.decrease


@branching
def _better(search: Search, end: Point, ratio: float) -> Search:
    if search.stage == PLAIN:
        return search._replace(end=end, ratio=ratio)
    return search._replace(end=end, ratio=min(ratio, 1.0)) if ratio > search.ratio else search


@branching
def _accepted(site: Site, search: Search, is_visible: bool) -> Search:
    """The radius follows how well the model has predicted."""
    radius, ratio, length = search.radius, search.ratio, search.length
    if ratio < _POOR:
        radius = 0.5 * length
    elif ratio > _GOOD:
        radius = max(radius, 2 * length)
    if search.trial.share != 1:
        return search._replace(stage=TAKEN, radius=radius)
    radius = radius if site.problem.is_quadratic else min(radius, 4 * length)
    stage = EXTENDED if is_visible & (ratio > _FADING) else TAKEN
    return search._replace(stage=stage, radius=radius, factor=2.0)


@branching
def _refused(site: Site, search: Search) -> Search:
    # Under a large constant the values hide a gain that the slopes would still show.
    least = max(site.problem.precision.value * site.spread, site.point.noise)
    is_lost = (search.trial.decrease < site.noise) & (search.trial.decrease < least)
    refusals, hopeless = search.refusals + 1, search.hopeless + is_lost
    # The minimum of the parabola through both values, within limits that tighten with failures.
    share = np.maximum(0.5 / (1 - np.minimum(search.ratio, 0)), 0.2)
    return search._replace(
        stage=FAILED if (refusals == _TRIALS) | (hopeless == _HOPELESS) else PLAIN,
        radius=search.length * share * search.tightening,
        refusals=refusals,
        hopeless=hopeless,
        tightening=search.tightening * (1.0 if refusals % 3 else 0.5),
    )


@branching
def _after_extension(site: Site, search: Search, end: Point) -> Search:
    if not (end.value < search.end.value and site.problem.usable(end)) or site.crosses_pole(end):
        return search._replace(stage=TAKEN)
    stage = EXTENDED if search.factor < site.longest else TAKEN
    return search._replace(stage=stage, end=end, factor=2 * search.factor)
