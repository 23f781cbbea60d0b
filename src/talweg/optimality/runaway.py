"""Whether a point that is not stationary is on its way to infinity."""

import math
from contextlib import suppress
from itertools import pairwise

import numpy as np

from talweg.numerics.problem import OutOfPasses, Point, Problem
from talweg.numerics.tolerances import VISIBLE, measured
from talweg.objective.extent import generic_step
from talweg.objective.rewrites.singularities import leaves_range
from talweg.optimality.profile import BISECTIONS, TINY, Branch, Profile
from talweg.optimality.tail import Tail
from talweg.optimality.verdict import Status, Verdict
from talweg.optimality.vicinity import SLIGHT, Vicinity

_NEAR_LIMIT = 1e-3  # of the cost's size. From further above it, a run may yet find a minimum.
_SHRINKING = 0.3  # a parameter that grows leads better than one that shrinks along with it
_DOUBLINGS = 10  # from an argument of one, after which `exp` has left its range
_FURTHER = 0.1  # of the last leap, in its logarithm


def runaway(near: Vicinity, step: np.ndarray | None = None) -> Verdict | None:
    """What lies downhill: outwards, or along the `step`."""
    x, lower = near.point.x, list[Verdict]()
    lines = [(x, False)]
    if step is not None and step.any():
        lines.append((step, len(x) > 1 and (near.is_small or near.has_come_far(step))))
    for vector, minimises in lines:
        growth = np.nan_to_num(vector / x * near.takes_part(vector, SLIGHT))
        lead = int(np.argmax(np.maximum(growth, -_SHRINKING * growth)))
        if not abs(growth[lead]) > SLIGHT:
            continue
        # Far out on a straight line, the slight moves of the others would build a wall.
        is_slight = np.abs(vector) < SLIGHT * abs(growth[lead]) * np.abs(x)
        way = vector if minimises else np.where(is_slight, 0.0, vector)
        profile = near.profile(way, lead, minimises, by_factors=True)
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


def out_of_range(problem: Problem, point: Point) -> Verdict | None:
    """The verdict if the cost falls without slowing, up to where an `exp` leaves its range.

    One parameter moves and the others keep their bits, so their rounding hides nothing.
    """
    lead = int(np.argmin(pulls := problem.slope(point) * point.x))
    if not pulls[lead] < -SLIGHT * point.magnitude:
        return None
    axis = point.x * (np.arange(len(point.x)) == lead)
    near = Vicinity(problem, point._replace(noise=0.0))
    profile = near.profile(axis, lead, minimises=False, by_factors=True)
    path = [profile.at(axis[lead] / k, [point], point) for k in (8, 4, 2, 1)]
    while len(path) < _DOUBLINGS and profile.keeps_falling(
        [a.value - b.value for a, b in pairwise(path)]
    ):
        beyond = profile.at(2 * path[-1].x[lead], path, point)
        if not math.isfinite(beyond.value):
            is_endless = _falls_to_edge(profile, path[-1], beyond)
            branch = Branch(path, open=True, endless=True)
            return near.unbounded(profile, branch) if is_endless else None
        path.append(beyond)
    return None


def _falls_to_edge(profile: Profile, last: Point, beyond: Point) -> bool:
    for _ in range(BISECTIONS):
        middle = profile.at(profile.between(last, beyond), [last], last)
        if not math.isfinite(middle.value):
            beyond = middle
        elif middle.value > last.value:
            return False
        else:
            last = middle
    return bool(profile.problem.attempt(leaves_range, profile.problem.cost, last.x, beyond.x))


def _downhill(near: Vicinity, profile: Profile, sign: float) -> Verdict | None:
    problem, point = near.problem, near.point
    reach = math.inf if problem.is_exact else near.reach(profile)
    ahead = profile.follow(sign, math.inf, reach)
    if ahead.endless:
        return near.unbounded(profile, ahead)
    with suppress(OutOfPasses), problem.probing(problem.tally.reserve):
        is_near = point.value - ahead.lowest.value <= _NEAR_LIMIT * point.magnitude
        if ahead.open and (is_near or _vanishes(profile, ahead)):
            tail = near.tail(profile, ahead, profile.follow(-sign, math.inf, reach))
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
        further = (end.x * (end.x / before.x) ** _FURTHER)[profile.lead]
        # A power that fell tenfold in the leap falls by 0.1**_FURTHER more. Ask half of that.
        if profile.at(further, branch.path, end).magnitude < 0.1 ** (_FURTHER / 2) * end.magnitude:
            return True
    nudged = end.x + generic_step(end.x, VISIBLE * problem.precision.value)
    if end.magnitude <= abs(problem.value(problem.project(nudged)) - end.value) + TINY:
        return True  # rounding the parameters makes as much
    noise = VISIBLE * measured(problem, end).noise
    return end.magnitude <= min(noise, 0.1 * profile.centre.magnitude)
