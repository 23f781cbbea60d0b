"""Settles what curvature leaves in doubt, by looking at the cost itself."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from talweg.descent.precision import COSTLY, TOLERANCE, precision, rounding, usable, work
from talweg.descent.probes import Prober, Shape
from talweg.descent.problem import Point, Problem, Status, Verdict
from talweg.descent.survey import Survey
from talweg.descent.valleys import floor
from talweg.objective.rewrites.structure import is_piecewise_linear, is_quadratic

_MOST_ALONE = 12  # parameters with little effect that are moved one at a time
_MOST_NAMES = 8


class Findings(NamedTuple):
    verdict: Verdict | None  # if the point turns out to be no minimum
    notes: tuple[str, ...] = ()


class Line(NamedTuple):
    """A direction to look along: of parameters on their own, of weak curvature, or of a step."""

    kind: Literal["own", "weak", "step"]
    direction: np.ndarray
    curvature: float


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
    small = 0 < local.decrease <= tolerance * magnitude
    plain = local.valley is None and not (local.doubts or (faint | moves).any())
    if plain and small:
        return Findings(None)

    natural = math.sqrt(magnitude) / local.scale
    sizes = np.where(sizes > 0, sizes, np.where(natural > 0, natural, 1.0))
    noise = rounding(problem, point, local.spread) + 4 * local.decrease * (stationary and not small)
    margin = max(TOLERANCE, precision(problem).tolerance) * magnitude + noise
    gain = margin + tolerance * magnitude + 4 * local.decrease * stationary
    prober = Prober(problem, point, sizes, margin, gain)
    if not small and prober.has_vanished():
        return Findings(_unbounded(problem, np.abs(x) > 0.01 * sizes, 0.0))
    # Where the cost itself has all but vanished, only its rise further out shows a minimum.
    outward = not small and x.any() and prober.value(x, 1.0) <= point.value + margin
    if plain and not outward:
        return Findings(None)
    step = _leading(local.step * moves, local.scale, sizes)
    if not small and (verdict := runaway(prober, [step, x * outward])):
        return Findings(verdict)
    if not stationary and (
        not local.whole or (work(problem) > COSTLY and _step_gains(prober, local))
    ):
        return Findings(None)

    lines = _own_lines(prober, local, faint)
    if stationary:
        together = np.sum(np.square(local.scale * x), where=faint & ~local.inert)
        lines += [Line("weak", *doubt) for doubt in local.doubts]
        lines += [Line("step", step, local.bend), Line("step", x * outward, 0.0)]
        lines += [Line("step", x * faint * (faint.sum() > 1), together)]
    return _look_around(prober, local, lines, stationary)


def _step_gains(prober: Prober, local: Survey) -> bool:
    """Whether the Newton step itself leads on, so that there is no plateau to look beyond."""
    return prober.value(local.step, 1.0) < prober.point.value - prober.gain


def _look_around(prober: Prober, local: Survey, lines: list[Line], stationary: bool) -> Findings:
    problem, point = prober.problem, prober.point
    idle, loose, endless = np.zeros((3, len(point.x)), bool)
    flat = 1e-3 * precision(problem).weakness
    for kind, direction, curvature in lines:
        known = kind == "own" and idle[direction != 0].all()
        if known or (shape := prober.shape(direction, curvature)) is Shape.FIRM:
            continue
        if shape is Shape.LOWER:
            place = "a saddle or a maximum" if curvature < 0 else "a plateau"
            return Findings(_lower(prober, prober.escape(), place))
        moved = _leading(direction, local.scale, prober.sizes) != 0
        if shape is Shape.ENDLESS:
            if prober.limit == -math.inf:
                return Findings(_unbounded(problem, moved, prober.limit))
            endless |= moved
        elif kind == "own" and shape is Shape.LEVEL:
            idle |= direction != 0
        elif (kind == "weak" and abs(curvature) < flat) or (
            kind != "step" and shape is not Shape.WALLED
        ):
            loose |= moved

    notes = [f"Without effect on the cost here: {names(problem, idle)}."] if idle.any() else []
    if not stationary:
        return Findings(None, tuple(notes))
    if (endless := endless & ~idle).any():
        return Findings(_unbounded(problem, endless, point.value), tuple(notes))
    if verdict := _along_valley(prober, local):
        return Findings(verdict, tuple(notes))
    if (loose := loose & ~idle).any():
        together = " together" if loose.sum() > 1 else ""
        notes.append(
            f"The minimum is not unique, or nearly so: {names(problem, loose)} can change"
            f"{together} at no cost."
        )
    return Findings(None, tuple(notes))


def _own_lines(prober: Prober, local: Survey, faint: np.ndarray) -> list[Line]:
    """Lines for the parameters with little effect: all that have none at once, then one by one."""
    x, lines = prober.point.x, []
    if (unused := local.inert & (prober.point.gradient == 0)).sum() > 1:
        random = np.random.default_rng(prober.problem.seed).uniform(0.5, 1, len(x))
        lines.append(Line("own", unused * prober.sizes * random, 0.0))
    positions = np.flatnonzero(faint)
    order = np.lexsort((-np.abs(x[positions]), unused[positions]))
    for position in positions[order][: _MOST_ALONE if local.whole else 2]:
        direction = np.zeros(len(x))
        direction[position] = -math.copysign(1, x[position])
        lines.append(
            Line("own", direction, 0.0 if local.inert[position] else local.scale[position] ** 2)
        )
    return lines


def _along_valley(prober: Prober, local: Survey) -> Verdict | None:
    """The verdict if parameters that have grown a thousandfold would go on, on a curved path."""
    problem, point = prober.problem, prober.point
    grown = np.abs(point.x) > 1e3 * np.where(problem.start == 0, 1.0, np.abs(problem.start))
    direction = local.valley
    if direction is None or not grown.any() or is_quadratic(problem.cost) or work(problem) > COSTLY:
        return None
    if point.magnitude <= prober.margin or is_piecewise_linear(problem.cost):
        return None  # nothing is left of the cost but rounding, or its valleys are straight
    growth = np.where(grown, direction / point.x, 0.0)
    lead = int(np.argmax(np.abs(growth)))
    if not abs(growth[lead]) > 0.1 * prober.unit(direction):
        return None
    if prober.value(direction, -point.x[lead] / direction[lead]) <= point.value + prober.margin:
        return None  # the valley is straight, and as low where the parameter is zero
    further = floor(problem, point, direction, lead, 4)
    level = point.value + prober.margin
    if not (further.value <= level and further.x[lead] == 4 * point.x[lead]):
        return None
    if further.value < point.value - prober.gain:
        return _lower(prober, further, "the floor of a curved valley")
    if floor(problem, point, direction, lead, 1 / 64).value <= level:
        return None
    return _unbounded(problem, np.abs(further.x) > 1.5 * np.abs(point.x), further.value)


def drifts(problem: Problem, point: Point, local: Survey, stationary: bool) -> Verdict | None:
    """The verdict if parameters have grown ten-thousandfold, and the cost has flattened out with
    no bowl around them: it curves down, or draws them on for a gain that it cannot show."""
    x = point.x
    grown = (np.abs(x) > 1e4 * np.abs(problem.start)) & (problem.start != 0)
    if problem.lower is not None and problem.upper is not None:
        grown &= np.isinf(np.where(x > 0, problem.upper, problem.lower))
    if not grown.any() or is_quadratic(problem.cost) or is_piecewise_linear(problem.cost):
        return None
    if _drowned(problem, point, grown):
        return _unbounded(problem, grown, point.value)
    if not local.decrease <= 1e-6 * point.magnitude:
        return None
    miss = local.miss(problem, point)
    if local.is_concave(problem):
        grown &= min(curvature for _, curvature in local.doubts) > -1e-3  # so along a valley
    else:
        grown &= (local.step / x > 0.01) & (miss > 0.5 * local.decrease and not stationary)
    if not (grown.any() and miss <= 1e-5 * point.magnitude):
        return None
    return _unbounded(problem, grown, point.value)


def _drowned(problem: Problem, point: Point, grown: np.ndarray) -> bool:
    """Whether the `grown` parameters have almost no effect left, but have cost the value digits."""

    def change(factor: float) -> float:
        x = problem.project(np.where(grown, factor * point.x, point.x))
        return abs(problem.evaluate(x).value - point.value) / (point.magnitude or 1.0)

    noise = max(1e-11, 1e4 * precision(problem).value)
    return change(0.1) <= 1e-5 and any(change(1 + k * 1e-9) > noise for k in range(1, 9))


def collapses(problem: Problem, point: Point) -> Verdict | None:
    """The verdict if parameters have all but vanished, and the cost falls like their logarithm."""
    x = point.x
    shrunk = (np.abs(x) < 1e-8 * np.abs(problem.start)) & (point.gradient * x > 0)
    if not shrunk.any():
        return None
    far, farther = (
        problem.value(problem.project(np.where(shrunk, k * x, x))) for k in (1e-9, 1e-18)
    )
    if not far - farther >= 0.9 * (point.value - far) > 1e-6 * point.magnitude:
        return None
    return Verdict(
        Status.UNBOUNDED,
        f"the cost falls without limit as {names(problem, shrunk)} "
        f"{'goes' if shrunk.sum() == 1 else 'go'} to zero, so there is no minimum. Set bounds.",
    )


def _leading(direction: np.ndarray, scale: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`direction` without the entries that are small both for their parameter and in effect."""
    relative, effect = np.abs(direction) / sizes, np.nan_to_num(np.abs(direction) * scale)
    relative = np.where(effect >= 1e-6 * effect.max(), relative, 0)
    return direction * ((relative > 1e-3 * relative.max()) | (effect > 1e-3 * effect.max()))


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
