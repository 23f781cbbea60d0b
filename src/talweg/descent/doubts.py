"""Settles what curvature leaves in doubt, by looking at the cost itself."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from talweg.descent.precision import COSTLY, TOLERANCE, precision, rounding, usable, work
from talweg.descent.probes import Prober, Shape
from talweg.descent.problem import Point, Problem, Status, Verdict
from talweg.descent.survey import Survey
from talweg.descent.valleys import floor
from talweg.objective.structure import is_quadratic

_MOST_ALONE = 12  # parameters with little effect that are moved one at a time
_MOST_NAMES = 8


class Findings(NamedTuple):
    verdict: Verdict | None  # if the point turns out to be no minimum
    notes: tuple[str, ...] = ()


def names(problem: Problem, which: np.ndarray) -> str:
    """The marked parameters, as in `w[0], w[2] and 5 more`."""
    positions = np.flatnonzero(which)
    listed = [problem.objective.parameters.name(k) for k in positions[:_MOST_NAMES]]
    if len(positions) > _MOST_NAMES:
        listed.append(f"{len(positions) - _MOST_NAMES:,} more")
    return " and ".join(filter(None, [", ".join(listed[:-1]), listed[-1]]))


def investigate(
    problem: Problem, point: Point, tolerance: float, local: Survey, stationary: bool
) -> Findings:
    """Look for a lower point or an endless fall, and for what the cost does not determine."""
    x, magnitude, sizes = point.x, point.magnitude, problem.sizes(point.x)
    faint = local.inert | (local.scale * sizes <= 1e-3 * math.sqrt(magnitude))
    moves = np.abs(local.step) > 1e-3 * np.abs(x)
    small = local.decrease <= tolerance * magnitude > 0
    if small and local.valley is None and not (local.doubts or faint.any() or moves.any()):
        return Findings(None)

    natural = math.sqrt(magnitude) / local.scale
    sizes = np.where(sizes > 0, sizes, np.where(natural > 0, natural, 1.0))
    noise = rounding(problem, point, local.spread) + 4 * local.decrease * (stationary and not small)
    margin = max(TOLERANCE, precision(problem).tolerance) * magnitude + noise
    gain = margin + tolerance * magnitude + 4 * local.decrease * stationary
    prober = Prober(problem, point, sizes, margin, gain)
    step = _leading(local.step * moves, local.scale, sizes)
    # Where the cost itself has all but vanished, only its rise further out shows a minimum.
    outward = not small and x.any() and prober.value(x, 1.0) <= point.value + margin
    if not small and (verdict := runaway(prober, [x * outward, step])):
        return Findings(verdict)
    if not (stationary or local.whole):
        return Findings(None)

    idle, loose = np.zeros(len(x), bool), np.zeros(len(x), bool)
    unused = local.inert & (point.gradient == 0)
    if unused.sum() > 1:
        random = np.random.default_rng(problem.seed).uniform(0.5, 1, len(x))
        shape = prober.shape(unused * sizes * random, 0.0)
        if shape is Shape.LOWER:
            return Findings(_lower(prober, prober.escape(), "a saddle"))
        if shape is Shape.LEVEL:
            idle, faint = unused.copy(), faint & ~unused
    endless, flat = np.zeros(len(x), bool), 1e-3 * precision(problem).weakness
    for direction, curvature, kind in _lines(
        problem, point, local, faint, step, stationary, outward
    ):
        shape = prober.shape(direction, curvature)
        if shape is Shape.LOWER:
            return Findings(
                _lower(
                    prober,
                    prober.escape(),
                    "a saddle or a maximum" if curvature < 0 else "a plateau",
                )
            )
        if shape is Shape.FIRM:
            continue
        moved = _leading(direction, local.scale, sizes) != 0
        if shape is Shape.ENDLESS:
            if prober.limit == -math.inf:
                return Findings(_unbounded(problem, moved, prober.limit))
            endless |= moved & ~idle & stationary
        elif kind == "alone" and shape is Shape.LEVEL:
            idle |= moved
        elif stationary and (
            (kind == "weak" and (shape is not Shape.WALLED or abs(curvature) < flat))
            or (kind == "alone" and shape is Shape.LEDGE)
        ):
            loose |= moved
    if stationary and not endless.any() and (verdict := _along_valley(prober, local)):
        return Findings(verdict)
    notes = []
    if idle.any():
        notes.append(f"Without effect on the cost here: {names(problem, idle)}.")
    if endless.any():
        return Findings(
            _unbounded(problem, endless, point.value),
            tuple(notes),
        )
    if (loose := loose & ~idle).any():
        together = " together" if loose.sum() > 1 else ""
        notes.append(
            f"The minimum is not unique, or nearly so: {names(problem, loose)} can change"
            f"{together} at no cost."
        )
    return Findings(None, tuple(notes))


def _lines(
    problem: Problem,
    point: Point,
    local: Survey,
    faint: np.ndarray,
    step: np.ndarray,
    stationary: bool,
    outward: bool,
) -> Iterator[tuple[np.ndarray, float, str]]:
    """The directions to look along, each with its curvature and its kind."""
    x = point.x
    if stationary:
        yield from ((direction, curvature, "weak") for direction, curvature in local.doubts)
    positions = np.flatnonzero(faint)
    most = _MOST_ALONE if local.whole else 2
    for position in positions[np.argsort(-np.abs(x[positions]), kind="stable")][:most]:
        direction = np.zeros(len(x))
        direction[position] = -math.copysign(1, x[position])
        yield direction, 0.0 if local.inert[position] else local.scale[position] ** 2, "alone"
    if stationary:
        yield step, local.bend, "step"
        if len(positions) > 1:
            yield (
                x * faint,
                float(np.sum(np.square(local.scale * x), where=faint & ~local.inert)),
                "step",
            )
        if outward:
            yield x, 0.0, "alone"


def _along_valley(prober: Prober, local: Survey) -> Verdict | None:
    """The verdict if parameters that have grown a thousandfold would go on, on a curved path."""
    problem, point = prober.problem, prober.point
    grown = np.abs(point.x) > 1e3 * np.where(problem.start == 0, 1.0, np.abs(problem.start))
    direction = local.valley
    if direction is None or not grown.any() or is_quadratic(problem.cost) or work(problem) > COSTLY:
        return None
    growth = np.where(grown, direction / point.x, 0.0)
    lead = int(np.argmax(np.abs(growth)))
    if not abs(growth[lead]) > 0.1 * prober.unit(direction):
        return None
    further = floor(problem, point, direction, lead, 4)
    if not (further.value <= point.value + prober.margin and further.x[lead] == 4 * point.x[lead]):
        return None
    if further.value < point.value - prober.gain:
        return _lower(prober, further, "the floor of a curved valley")
    if floor(problem, point, direction, lead, 1 / 64).value <= point.value + prober.margin:
        return None
    return _unbounded(problem, np.abs(further.x) > 1.5 * np.abs(point.x), further.value)


def _leading(direction: np.ndarray, scale: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`direction` without the entries that are small both for their parameter and in effect."""
    relative, effect = np.abs(direction) / sizes, np.nan_to_num(np.abs(direction) * scale)
    return direction * (
        (relative > 1e-3 * relative.max()) & (effect > 1e-6 * effect.max())
        | (effect > 1e-3 * effect.max())
        | (relative == relative.max())
    )


def runaway(prober: Prober, directions: list[np.ndarray]) -> Verdict | None:
    """The verdict if the cost falls for ever along one of the `directions`."""
    for direction in directions:
        if prober.runs_away(direction):
            relative = np.abs(direction) / prober.sizes
            return _unbounded(prober.problem, relative > 0.01 * relative.max(), prober.limit)
    return None


def _unbounded(problem: Problem, growing: np.ndarray, limit: float) -> Verdict:
    who = f"{names(problem, growing)} {'grows' if growing.sum() == 1 else 'grow'} in size"
    if limit == -math.inf:
        return Verdict(
            Status.UNBOUNDED,
            f"the cost falls without limit as {who}, so there is no minimum. Check the cost's "
            "sign, or set bounds.",
        )
    return Verdict(
        Status.UNBOUNDED,
        f"the cost keeps falling towards {limit:.6g} as {who}, so "
        "there is no finite minimiser that way. In a classifier some rows are perfectly separated: "
        "add a penalty such as l2=1e-4. In a curve fit, try another start or set bounds.",
    )


def _lower(prober: Prober, escape: Point, place: str) -> Verdict:
    problem, point = prober.problem, prober.point
    relative = np.abs(escape.x - point.x) / prober.sizes
    return Verdict(
        Status.STALLED,
        f"this is {place}: moving {names(problem, relative >= 0.01 * relative.max())} lowers the "
        f"cost by {point.value - escape.value:.2g}, above {prober.gain:.2g}.",
        escape=escape if usable(problem, escape) else None,
    )
