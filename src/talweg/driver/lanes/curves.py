"""The short way of `curve_fit`: a small curve, compiled, in a lane of its own.

The model is traced for one point, so that the trace serves any number of them, and it is kept for
as long as the model cannot have changed. The model itself is called on all points at the start and
at the end, and must give the lane's costs there.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from talweg.data.table import Data
from talweg.driver.lanes.block import Block, borrowed
from talweg.driver.lanes.jobs import MOST_ELEMENTS, Job, least_fits, padded_rows
from talweg.driver.lanes.tracing import found_rows
from talweg.driver.lanes.turn import CLEAN, WAITING
from talweg.numerics.cholesky import firm_inverse
from talweg.numerics.problem import Problem
from talweg.numerics.tolerances import TOLERANCE
from talweg.objective import Parameters, Setting, TracedCost
from talweg.objective.choice import trace_of
from talweg.trace import Untraceable
from talweg.trace.fingerprint import fingerprint

_MOST_PARAMETERS = 8  # whose turn takes about a second to compile, once for all models
_ROOM = 8  # a lane that runs alone has the memory of so many
_MOST_POINTS = _ROOM * MOST_ELEMENTS
_FEWEST_ROWS = 128  # fewer would save no time


class Fitted(NamedTuple):
    x: np.ndarray
    covariance: np.ndarray
    cost: float
    freedom: int
    evaluations: int


def fit_in_a_lane(
    f: Callable[..., Any],
    x: Any,
    y: np.ndarray,
    sigma: np.ndarray | None,
    start: np.ndarray,
    lower: np.ndarray | None,
    upper: np.ndarray | None,
    budget: int | None,
) -> Fitted | None:
    """None unless the fit is small, and ends cleanly with a covariance that has its digits."""
    table = x.to_numpy() if hasattr(x, "iloc") and x.ndim == 1 else x
    if not (isinstance(table, np.ndarray) and table.dtype.kind in "fiu" and table.ndim <= 2):
        return None
    if not table.shape[-1:] == y.shape != () or start.size > _MOST_PARAMETERS:
        return None
    if sigma is not None and sigma.ndim > 1:
        return None
    if not start.size < y.size <= _MOST_POINTS:
        return None
    if lower is not None and np.any(lower == upper):
        return None
    rows = max(padded_rows(y.size), _FEWEST_ROWS)
    form = start.size, table.shape[:-1], rows, lower is not None
    key = fingerprint(f)
    if not (job := _job(f, *form) if key is None else _kept_job(_Keyed(key, f), *form)):
        return None
    places, weights = np.minimum(np.arange(rows), y.size - 1), np.zeros(rows)
    inputs: dict[Any, Any] = {0: table[..., places], 1: y[places], 2: weights, "start": start}
    if lower is not None:
        inputs |= {"lower": lower, "upper": upper}
    with np.errstate(all="ignore"), borrowed(job.design, 1) as block:
        weights[: y.size] = 1.0 if sigma is None else sigma**-2
        block.share({**job.shared, **inputs})
        if not (block.is_compiled and _descend(block)):
            return None
        ends, first = block.ends(np.arange(1)), block.read(lambda lane: lane.first_value).item()
        block.begin(slice(1), {"start": ends.x.T})
        found = block.measure()[:, 0].copy()
        if ends.has_crossed[0] or ends.iterations[0] > (budget or math.inf):
            return None
        points = (start, first), (ends.x[0], found[0])
        if not all(_agrees(f, x, y, weights[: y.size], *point) for point in points):
            return None
        matrix = found[_matrix_rows(start.size, job.design.variant.gauss_newton)]
        covariance = 2 * firm_inverse(matrix)
    fitted = Fitted(ends.x[0].copy(), covariance, found[0], y.size - start.size, int(ends.turns[0]))
    return None if math.isnan(covariance[0, 0]) else fitted


def _descend(block: Block) -> bool:
    block.begin(slice(1), {})
    while (stage := block.stages[0]) < CLEAN:
        if stage == WAITING:
            block.convexify()
        else:
            block.turn()
    return bool(stage == CLEAN)


@lru_cache(maxsize=32)
def _matrix_rows(size: int, gauss_newton: bool) -> np.ndarray:
    """Those of Gauss-Newton's matrix, which for a linear model is the Hessian."""
    rows = found_rows(size, gauss_newton)
    return rows.gauss_newton if gauss_newton else rows.hessian


def _agrees(
    f: Callable[..., Any], x: Any, y: np.ndarray, weights: np.ndarray, w: np.ndarray, cost: float
) -> bool:
    """Up to the rounding of the cost, and of predictions of the data's size."""
    predicted = np.asarray(f(x, *w))
    if predicted.shape not in (y.shape, ()) or (residuals := predicted - y).dtype.kind != "f":
        return False
    blur = 1e-14 * math.sqrt((weights * y).dot(y))
    gap = abs((weights * residuals).dot(residuals) - cost)
    return bool(gap <= 1e-12 * cost + blur * (math.sqrt(cost) + blur))


class _Keyed:
    """A model that is known to a cache by its fingerprint."""

    def __init__(self, key: Any, f: Callable[..., Any]) -> None:
        self.key, self.f = key, f

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Keyed) and self.key == other.key


@lru_cache(maxsize=64)
def _kept_job(model: _Keyed, *form: Any) -> Job | None:
    return _job(model.f, *form)


def _job(
    f: Callable[..., Any], size: int, predictors: tuple[int, ...], rows: int, bounded: bool
) -> Job | None:
    ones = np.ones(size)
    data = Data((np.zeros((rows, *predictors)), np.zeros(rows)), np.ones(rows))
    setting = Setting(Parameters(ones), data, 1.0, None, np.dtype(float), 1)
    try:
        traced = trace_of(lambda w, x, y: (f(x, *w) - y) ** 2, setting)
    except Untraceable:
        return None
    if traced.outputs[0].size != 1 or traced.single:
        return None
    bound = ones if bounded else None
    problem = Problem(TracedCost(setting, traced), ones, None, bound, bound, TOLERANCE)
    suits = least_fits(problem, rows // _ROOM) < math.inf
    return Job.of(problem, lambda _: {}, ()).guarded() if suits else None
