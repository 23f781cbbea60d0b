"""Whether a point that is not stationary is on its way to infinity."""

import math
from contextlib import suppress
from itertools import pairwise

import numpy as np

from talweg.numerics.problem import OutOfPasses
from talweg.numerics.tolerances import VISIBLE, measured
from talweg.objective.extent import generic_step
from talweg.objective.rewrites.singularities import overflows
from talweg.optimality.profile import TINY, Branch, Profile
from talweg.optimality.tail import Tail, tail_of
from talweg.optimality.verdict import Status, Verdict
from talweg.optimality.vicinity import SLIGHT, Vicinity

_NEAR_LIMIT = 1e-3  # of the cost's size. From further above it, a run may yet find a minimum.
_SHRINKING = 0.3  # a parameter that grows leads better than one that shrinks along with it


def runaway(near: Vicinity, step: np.ndarray | None = None) -> Verdict | None:
    """What lies downhill: outwards, or along the `step`."""
    x, lower = near.point.x, list[Verdict]()
    lines = [(x, False)]
    if step is not None and step.any():
        lines.append((step, near.can_minimise))
    for vector, minimises in lines:
        growth = np.nan_to_num(vector / x * near.takes_part(vector, SLIGHT))
        lead = int(np.argmax(np.maximum(growth, -_SHRINKING * growth)))
        if not abs(growth[lead]) > SLIGHT:
            continue
        profile = near.profile(vector, lead, minimises, by_factors=True)
        # A step may lead mostly down a valley's side, and so the wrong way along its floor.
        # So where the way outwards has led down, the floor is first followed that way too.
        first = math.copysign(1, x[lead] if lower and minimises else vector[lead])
        for sign in (first, -first) if minimises else (first,):
            if found := _downhill(near, profile, sign):
                if found.status is Status.UNBOUNDED:
                    return found
                lower.append(found)
                break
    return min(lower, key=lambda each: each.escape.value if each.escape else math.inf, default=None)


def overflowing(near: Vicinity) -> Verdict | None:
    """The verdict if the cost has fallen without slowing, up to where an `exp` overflows."""
    problem, point = near.problem, near.point
    lead = int(np.argmin(problem.slope(point) * point.x))
    axis = point.x * (np.arange(len(point.x)) == lead)
    beyond = problem.project(point.x + SLIGHT * axis)
    if math.isfinite(problem.value(beyond)):
        return None
    if not problem.attempt(overflows, problem.cost, point.x, beyond):
        return None
    path = [problem.evaluate(problem.project(point.x - k * axis)) for k in (7 / 8, 3 / 4, 1 / 2, 0)]
    profile = near.profile(axis, lead, minimises=False, by_factors=True)
    is_endless = profile.keeps_falling([a.value - b.value for a, b in pairwise(path)])
    return near.unbounded(profile, Branch(path, open=True, endless=True)) if is_endless else None


def _downhill(near: Vicinity, profile: Profile, sign: float) -> Verdict | None:
    problem, point = near.problem, near.point
    reach = math.inf if problem.is_exact else near.reach(profile)
    ahead = profile.follow(sign, math.inf, reach)
    if ahead.endless:
        return near.unbounded(profile, ahead)
    with suppress(OutOfPasses), problem.probing(problem.tally.reserve):
        is_near = point.value - ahead.lowest.value <= _NEAR_LIMIT * point.magnitude
        if ahead.open and (is_near or _vanishes(profile, ahead)):
            tail = tail_of(profile, ahead, profile.follow(-sign, math.inf, reach))
            if tail is Tail.EXPONENTIAL or (tail and (profile.minimises or near.falls(ahead))):
                return near.unbounded(profile, ahead)
    if not near.falls(ahead):
        return None
    found = near.lower(profile, ahead, "a slope or a plateau")
    return found._replace(lost=near.moved(profile, ahead.lowest)) if ahead.open else found


def _vanishes(profile: Profile, branch: Branch) -> bool:
    """Whether the cost at the end still shrinks tenfold, or has shrunk so to mere noise."""
    problem, before, end = profile.problem, branch.path[-2:][0], branch.path[-1]
    if end.magnitude <= 0.1 * before.magnitude:  # so far apart, a minimum may lie between them
        further = end.x[profile.lead] * (end.x / before.x)[profile.lead] ** 0.1
        if profile.at(further, branch.path, end).magnitude < 0.9 * end.magnitude:
            return True
    nudged = end.x + generic_step(end.x, VISIBLE * problem.precision.value)
    if end.magnitude <= abs(problem.value(problem.project(nudged)) - end.value) + TINY:
        return True  # rounding the parameters makes as much
    noise = VISIBLE * measured(problem, end).noise
    return end.magnitude <= min(noise, 0.1 * profile.centre.magnitude)
