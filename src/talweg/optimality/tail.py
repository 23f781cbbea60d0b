"""How a profile comes down to the level at which it goes on: it gets there, or it only tapers.

From a point with excess e and slope s, a hinge to the power k is level after k·e/s. After 3·e/s an
exponential has 5% of e left, and a power 10% or more.
"""

import enum
import math
from collections.abc import Callable, Iterator

from talweg.numerics.problem import Point
from talweg.numerics.tolerances import VISIBLE, measured, rounding
from talweg.optimality.profile import BISECTIONS, Branch, Profile

_EXPONENTIAL, _POWER = 0.01, 0.08  # the least that each leaves of the excess, with room for error
_DEPTH = 1e-9  # of a high point's excess: what is nearer to the limit counts as level


class Tail(enum.IntEnum):
    NONE = 0  # it gets there, as a hinge does
    EXPONENTIAL = 1
    POWER = 2


def tail_of(profile: Profile, ahead: Branch, behind: Branch, grain: float = 0.0) -> Tail:
    """On the way `ahead`. Steps of the cost up to `grain` count as its rounding."""
    limit, lead = ahead.lowest, profile.lead
    if behind.open or not ahead.open or profile.problem.is_piecewise_linear:
        return Tail.NONE
    if behind.lowest.value < limit.value - profile.margin_at(limit):
        return Tail.NONE
    if not (foot := _foot(profile, ahead, behind, grain)):
        return Tail.NONE
    level, high, most = foot
    if profile.minimises and high is profile.centre:  # the one point that has had no corrections
        high = profile.at(high.x[lead], [high], limit)
    start, excess = high.x[lead], high.value - limit.value

    def left(distance: float) -> float:
        return (profile.at(start + distance, [level, high], limit).value - limit.value) / excess

    if most < excess < math.inf and not (grain or profile.minimises):
        # The jump may be the grain of terms that cancel, at the end of a power's long tail.
        return Tail.POWER if tail_of(profile, ahead, behind, excess) is Tail.POWER else Tail.NONE
    # The level stretch may be a mere speck, at the bottom of a bowl as wide as this tail.
    end, origin = ahead.path[-1].x[lead], profile.centre.x[lead]
    if not ahead.wall and abs(start - origin) > abs(end - origin) and left(4 * (end - start)) > 1:
        return Tail.NONE
    # A point may be high only for want of more corrections.
    if not profile.margin_at(limit) < excess <= most or (profile.minimises and left(0.0) < 0.9):
        return Tail.NONE
    if ahead.wall and start * level.x[lead] > 0:  # zero is only a limit, as far off as infinity
        return _shape(lambda t: left(start / (1 + t) - start), start / level.x[lead] - 1)
    return _shape(left, level.x[lead] - start)


def _foot(
    profile: Profile, ahead: Branch, behind: Branch, grain: float
) -> tuple[Point, Point, float] | None:
    """The last level point, one a little above it, and how high that is at most if no jump lies
    between them. The tail has its own shape only so far down."""
    problem, limit, level = profile.problem, ahead.lowest, list[Point]()
    # The limit may be lower still, by about the last fall.
    unseen = abs(ahead.path[-1].value - ahead.path[-2:][0].value)
    for high in _way_back(profile, ahead, behind):
        least = VISIBLE * (profile.margin_at(limit) + grain) + unseen
        if least < high.value - limit.value < math.inf:
            least = max(least, VISIBLE * rounding(problem, measured(problem, high)))
        if level and not high.value - limit.value <= least:
            break
        level.append(high)
    else:
        return None
    for _ in range(4 * BISECTIONS):
        if (excess := high.value - limit.value) < math.inf:
            least = max(least, _DEPTH * excess)
            if excess <= VISIBLE**2 * least:
                break
        point = profile.at(profile.between(level[-1], high), level, limit)
        if point.value - limit.value <= least:
            level.append(point)
        else:
            high = point
    return level[-1], high, VISIBLE**2 * least


def _way_back(profile: Profile, ahead: Branch, behind: Branch) -> Iterator[Point]:
    """The profile from the far end of `ahead`, on past the wall of `behind`."""
    path = [*ahead.path[::-1], *behind.path[1:], *filter(None, [behind.wall])]
    yield from path
    origin = profile.centre.x[profile.lead]
    for _ in range(BISECTIONS if behind.wall else 0):
        position = path[-1].x[profile.lead]
        doubled = 2 * position - origin
        position = position / 4 if position * origin > 0 >= doubled * origin else doubled
        path.append(profile.at(position, path, ahead.lowest))
        yield path[-1]


def _shape(left: Callable[[float], float], way: float) -> Tail:
    """By the share of the excess that is `left` at a distance, on the `way` to the level.

    The slope comes from values, since the gradient may have cancelled where they have not.
    """
    distance = way / 2**BISECTIONS
    while (share := left(distance)) > 0.8 and abs(distance) < abs(way):
        distance *= 2
    share = left(-3 * distance / math.log(share)) if 0 < share < 1 else 0.0
    if not _EXPONENTIAL < share < 1:
        return Tail.NONE
    return Tail.POWER if share > _POWER else Tail.EXPONENTIAL
