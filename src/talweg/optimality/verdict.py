"""How a run ends, and the sentences that say so. Each opens with its meaning in plain words."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

import numpy as np

from talweg.numerics.problem import Point, Problem


class Status(enum.StrEnum):
    """How a run ended. Each status equals its name in lower case.

    >>> tw.minimize(np.cosh, 1.0).status == tw.Status.CONVERGED == "converged"
    True
    """

    CONVERGED = "converged"
    BUDGET = "budget"
    DIVERGED = "diverged"
    UNBOUNDED = "unbounded"
    INFEASIBLE = "infeasible"
    STALLED = "stalled"
    STOPPED = "stopped"
    INVALID = "invalid"  # one of many fits, for which `minimize` would have raised


class Verdict(NamedTuple):
    """The check gives CONVERGED, UNBOUNDED, or STALLED for "not shown to be a minimum"."""

    status: Status
    message: str  # without the status, and in sentences that start in lower case
    notes: tuple[str, ...] = ()
    escape: Point | None = None  # a lower point that the check came across
    lost: np.ndarray | None = None  # the parameters that have run off, or onto a plateau
    limit: float | None = None  # that the cost tends to as they do


class Proof(NamedTuple):
    """A verdict on `x` that a method can prove from the problem's structure, as by duality."""

    x: np.ndarray
    verdict: Verdict


def sentences(*parts: str) -> str:
    """Join sentences that each start in lower case."""
    first, *rest = filter(None, parts)
    return " ".join([first, *(part[0].upper() + part[1:] for part in rest)])


def minimum(evidence: str, notes: tuple[str, ...] = ()) -> Verdict:
    return Verdict(Status.CONVERGED, f"this is a minimum: {evidence}.", notes)


def no_minimum(evidence: str, escape: Point | None = None, place: str = "") -> Verdict:
    what = f"{place}, not a minimum" if place else "not a minimum"
    return Verdict(Status.STALLED, f"this is {what}: {evidence}.", escape=escape)


def undecided(reason: str) -> Verdict:
    return Verdict(Status.STALLED, f"no minimum could be shown here: {reason}.")


def unbounded(problem: Problem, which: np.ndarray, grows: bool, limit: float) -> Verdict:
    """The marked parameters grow, or else go to zero, as the cost tends to `limit`."""
    many, one = ("grow in size", "grows in size") if grows else ("go to zero", "goes to zero")
    how = f"{problem.names(which)} {one if which[: problem.named].sum() <= 1 else many}"
    if limit == -math.inf:
        advice = "Check the cost's sign, or set bounds." if grows else "Set bounds."
        message = f"there is no minimum: the cost falls without limit as {how}. {advice}"
        return Verdict(Status.UNBOUNDED, message)
    message = (
        f"there is no minimum this way: the cost keeps falling towards {limit:.6g} as {how}. In a "
        "classifier some rows are perfectly separated: add a penalty such as l2=1e-4. In a curve "
        "fit, try another start or set bounds."
    )
    return Verdict(Status.UNBOUNDED, message, lost=which, limit=limit)


def saturated(problem: Problem, which: np.ndarray) -> Verdict:
    message = (
        "this is a plateau, not a minimum: the model has underflowed or saturated, so that the "
        f"cost no longer feels {problem.names(which)}. Start nearer to where it fits the data. If "
        "an earlier fit ran off to here, there may be no minimum."
    )
    return Verdict(Status.STALLED, message, lost=which)


def drowned(problem: Problem, which: np.ndarray) -> Verdict:
    reason = (
        f"terms of the cost cancel, and it loses its digits with growing {problem.names(which)}. "
        "The best fit may be the model's limit, as Poisson's is the negative binomial's"
    )
    return undecided(reason)._replace(lost=which)


def notes(problem: Problem, unused: np.ndarray, loose: np.ndarray) -> tuple[str, ...]:
    found = [f"Without effect on the cost here: {problem.names(unused)}."] if unused.any() else []
    if (loose := (loose & ~unused)[: problem.named]).any():
        together = " together" if loose.sum() > 1 else ""
        found.append(
            f"The minimum is not unique, or nearly so: {problem.names(loose)} can change"
            f"{together} at no cost."
        )
    return tuple(found)


def bound_notes(problem: Problem, point: Point) -> tuple[str, ...]:
    if problem.lower is None or problem.upper is None:
        return ()
    loose = problem.lower < problem.upper
    return tuple(
        f"On {'its' if on.sum() == 1 else 'their'} {side} bound: {problem.names(on)}."
        for side, bound in (("lower", problem.lower), ("upper", problem.upper))
        if (on := loose & (point.x == bound)).any()
    )
