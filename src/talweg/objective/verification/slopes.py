"""Compares a graph's derivative with its own values, where it may lack a term.

A search by bisection is a staircase whose steps are too fine to see, and so has no slope.
The integral of a jump has no term for the jump's motion. In both the values are right.
"""

import numpy as np

from talweg.objective.cost import Cost
from talweg.objective.extent import generic_step
from talweg.trace import Untraceable

_STEP = 1e-4  # relative: far above a solver's tolerance, and far below where a cost bends
_MARGIN = 5  # times the scatter of the difference quotients
_NOISE = 1e-9  # of the cost, from a solver of ours


class WrongSlope(Untraceable):
    """Unrolling would not mend it."""


def check_slope(cost: Cost, x: np.ndarray, place: str) -> None:
    """Quotients on both sides and at two scales must agree with each other to count against the
    derivative. At a kink, a true step or the edge of the domain they do not."""
    way = generic_step(x, _STEP)
    here = cost.evaluate(x)
    slope, quotients = here.gradient @ way, []
    for length in (1, 1 / 3):
        quotients += [
            (cost.value(x + side * way) - here.value) / side for side in (length, -length)
        ]
        middle = np.mean(quotients)
        doubt = _MARGIN * np.ptp(quotients) + _NOISE * abs(here.value)
        if not (abs(middle) > doubt and abs(slope - middle) > doubt):
            return
    raise WrongSlope(
        f"{place}: the cost has a slope that its derivative lacks, as after a search by bisection "
        "or across a jump that moves. Find roots with brentq, and solve each side of a jump apart."
    )
