"""Linear models of few columns, solved from the Gram matrix of their rows where that is safe.

Nothing is traced and no check is run, either of which would outlast a fit of a thousand rows.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from talweg.driver.refits import REFITS
from talweg.methods.history import History
from talweg.models.gram.newton import huber, one_score, softmax
from talweg.models.gram.quadratic import least_squares
from talweg.models.linear import Linear
from talweg.numerics.problem import Point, Problem
from talweg.numerics.work import FEW
from talweg.objective import Parameters
from talweg.optimality import verdict
from talweg.results.result import Result

_MOST_COLUMNS = 4000
_MOST_JOINT = 128  # parameters of all classes, beyond which L-BFGS is done sooner


class Solved(Result):
    """A result whose problem is only built if its errors or its pictures are asked for."""

    _build: Callable[[], Problem | None] | None

    @cached_property
    def _problem(self) -> Problem | None:  # type: ignore[override]
        return self._build() if self._build else None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_build": None}


@np.errstate(all="ignore")
def solve(
    model: Linear, start: dict[str, Any], problem: Callable[[Any], Problem | None]
) -> Result | None:
    """None for a model that needs the general solver, as where its columns are nearly dependent
    or it has no minimum. `problem` builds the problem from a start."""
    parameters, found = Parameters(start), None
    if not isinstance(model.x, np.ndarray) or model.x.shape[1] > min(len(model.x), _MOST_COLUMNS):
        return None
    if model.loss.name == "squared":
        found = least_squares(model)
    elif model.loss.name == "softmax":
        if not model.l1 and parameters.size <= _MOST_JOINT:
            found = softmax(model, parameters.start)
    elif model.y.ndim == 1 and not model.l1 and parameters.size <= FEW:
        if model.loss.name == "huber":
            found = huber(model)
        elif model.loss.slope and model.loss.curvature:
            found = one_score(model, parameters.start)
    if not found:
        return None
    x, value, gradient, iterations, evidence = found
    history = History.of((iterations, value, x, 1.0, float(np.linalg.norm(gradient))))
    ending = verdict.minimum(f"the cost is convex, strictly so here, and {evidence}")
    point = Point(x, value, gradient, abs(value), _noise(model, x, value))
    result = Solved(parameters, None, point, ending, history, [], REFITS)
    result._build, result.evaluations = lambda: problem(parameters.unflatten(x.copy())), iterations
    del result._problem
    return result


def _noise(model: Linear, x: np.ndarray, value: float) -> float:
    """How far a pass over the rows may lie from `value`, which came from centred sums.

    A score rounds by ε times the size of its terms. The cost feels that by slopes of about √value.
    """
    sizes = abs(model.table(x))
    shift = np.finfo(float).eps * (abs(model.x[0]) @ sizes[:-1] + sizes[-1]).sum()
    return float(shift * (abs(value) ** 0.5 + shift))
