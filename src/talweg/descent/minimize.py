"""`minimize`: checks the arguments, builds the problem, and sees the runs through."""

from __future__ import annotations

import math
import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from talweg.backends.deadline import OutOfTime, building
from talweg.descent.arguments import require_fraction, require_number, whole
from talweg.descent.check import TOLERANCE
from talweg.descent.course import Course
from talweg.descent.kinks import with_l1_apart
from talweg.descent.loop import Iterate, Terms, grace
from talweg.descent.plan import Continued, plan
from talweg.descent.problem import Problem, Status, Tally
from talweg.descent.progress import Bar
from talweg.descent.result import ConvergenceWarning, Result
from talweg.objective import Cost, Parameters, build

BATCHED_TOLERANCE = 1e-3
MOST_STARTS = 100_000


def minimize(
    cost: Callable[..., Any],
    start: Any,
    data: Any = None,
    *,
    sample_weight: Any = None,
    reduction: str = "mean",
    l1: Any = 0.0,
    l2: Any = 0.0,
    lower: Any = None,
    upper: Any = None,
    method: Any = "auto",
    batch_size: int | None = None,
    shuffle: bool = True,
    learning_rate: Any = "auto",
    starts: int | Sequence[Any] | np.ndarray | None = None,
    max_iter: int | None = None,
    max_time: float | None = None,
    tol: float | None = None,
    gradient: Any = None,
    seed: int | None = 0,
    callback: Callable[[Iterate], object] | None = None,
    progress: bool | None = True,
    checkpoint: str | os.PathLike[str] | None = None,
    dtype: Any = np.float64,
    threads: int | None = None,
) -> Result:
    """Minimise J(w) = Σₘ aₘ·cost(w, rowₘ) / D + l1·Σ|w| + ½·l2·Σw².

    >>> minimize(lambda w: w**2, 5.0, learning_rate=0.1, max_iter=3).history.params
    array([5.  , 4.  , 3.2 , 2.56])

    Args:
        cost: `cost(w, *row)` for one row of `data`, or `cost(w)` without. Returns one number.
        start: A number, an array or a dict of those. `w` and the result have the same form.
        data: An array, or a tuple of arrays with equal row counts. It is never modified.
        sample_weight: The rows' weights aₘ.
        reduction: "mean" (D = Σaₘ) or "sum" (D = 1).
        l1, l2: A number, or shaped like `start`; a dict may leave keys out.
        lower, upper: Bounds, given like `l1`. Equal bounds fix a parameter.
        method: "auto", "gd", "sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam",
            "lbfgs", "newton", or an object from `talweg.methods`.
        batch_size: Rows in a step: all by default, and 1 for "sgd".
        shuffle: Whether batches are drawn in a new order in every epoch.
        learning_rate: "auto", a number, a function of the 0-based update count, "shrink",
            "halve", "steepest", "backtrack", or an object from `talweg.rates`.
        starts: How many starting points to use, or a list of further ones.
        max_iter: The most iterations (epochs, with batches) from each start.
        max_time: The most seconds for the whole call.
        tol: The check's relative tolerance. 0 runs the whole budget, then checks as usual.
        gradient: A function with the arguments of `cost`, "exact" or "finite differences".
        seed: Fixes shuffling, sampling and drawn starts. None takes a new one.
        callback: Called with the state after each iteration. Returning True stops the run.
        progress: Whether a long run shows a bar, on a terminal or in a notebook.
        checkpoint: A file that is kept current, and from which the same call resumes.
        dtype: The arithmetic's: `np.float64` or `np.float32`.
        threads: The cores to use; all usable ones by default.

    A run that ends badly raises a `ConvergenceWarning`, unless the end was the user's own budget
    or callback. A `KeyboardInterrupt` carries the result so far as its attribute `result`.
    """
    began = time.monotonic()
    chosen = plan(method, learning_rate, batch_size, shuffle, data is not None)
    max_iter = None if max_iter is None else whole("max_iter", max_iter, 0)
    max_time = None if max_time == math.inf else max_time
    if max_time is not None:
        require_number("max_time", max_time, zero=True)
    if tol is not None:
        require_fraction("tol", tol, zero=True)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, not {callback!r:.80}.")
    if not isinstance(checkpoint, str | os.PathLike | None):
        raise TypeError(f"checkpoint must be the path of a file, not {checkpoint!r:.80}.")
    if seed is None and checkpoint is not None:
        raise ValueError("A checkpoint can only be resumed with the same seed, so give one.")
    seed = int.from_bytes(os.urandom(8)) if seed is None else whole("seed", seed, 0)

    parameters = Parameters(start)
    lower, upper = _bounds(parameters, lower, upper)
    count, given = _starts(parameters, starts)
    notes = []
    if lower is not None:
        inside = [np.clip(x, lower, upper) for x in given]
        if not np.array_equal(inside, given):
            notes.append(
                "A start lay outside the bounds, and was moved to the nearest point inside."
            )
        given = inside
        parameters.start = given[0]
    deadline = math.inf if max_time is None else began + max_time
    # A call that gave up before it reached its checkpoint would never get any further.
    ready_by = deadline + grace(max_time) if checkpoint is None else math.inf

    def unstarted() -> Result:
        """Without data, the function itself still tells the cost."""
        value = math.nan
        if data is None:
            called = build(cost, parameters, l1=l1, l2=l2, gradient="finite differences")
            value = called.value(parameters.unflatten(given[0]))
        return Result.unstarted(parameters, value, max_time, notes)

    try:
        with building.until(ready_by):
            objective = build(
                cost,
                parameters,
                data,
                sample_weight=sample_weight,
                reduction=reduction,
                l1=l1,
                l2=l2,
                gradient=gradient,
                dtype=dtype,
                threads=threads,
                lower=lower,
                upper=upper,
                calls=chosen.evaluations() * count,
            )
    except OutOfTime:
        return unstarted()
    batch = chosen.rows_per_step(objective.cost.rows)
    terms = Terms(
        max_iter,
        max_time,
        deadline,
        float(tol or (BATCHED_TOLERANCE if batch else TOLERANCE)),
        exhaustive=tol == 0,
        escapes=chosen.rate is None,
        callback=callback,
        resumable=checkpoint is not None,
    )
    smooth: Cost | None = objective.cost
    while smooth:
        problem = Problem(objective, smooth, given[0], objective.l1, lower, upper, Tally(), seed)
        bar = Bar(terms, count, "epoch" if batch else "step", progress is None or bool(progress))
        try:
            with building.until(ready_by):
                problem = with_l1_apart(problem) if chosen.rate is None else problem
            course = Course(problem, chosen, terms, given, count, notes, bar, ready_by)
            result = course.follow(checkpoint)
        except OutOfTime:
            return unstarted()
        # If the trace proves wrong where the run ended, start again on the function itself.
        wild = result.status in (Status.DIVERGED, Status.UNBOUNDED)
        smooth, checkpoint = None if wild else smooth.fallback_at(result._point.x), None
    if isinstance(method, Continued):
        method.state = course.runs[-1].state
    asked = result.status is Status.STOPPED or (
        result.status is Status.BUDGET
        and (max_iter is not None or time.monotonic() >= terms.deadline)
    )
    if not (result.converged or asked):
        warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
    return result


def _bounds(parameters: Parameters, lower: Any, upper: Any) -> tuple[Any, Any]:
    if lower is None and upper is None:
        return None, None
    low = parameters.spread(_opened(lower, -np.inf), -np.inf, "lower")
    high = parameters.spread(_opened(upper, np.inf), np.inf, "upper")
    for position in np.flatnonzero(~(low <= high) | (low == np.inf) | (high == -np.inf))[:1]:
        raise ValueError(
            f"No value of {parameters.name(position)} lies between its lower bound, "
            f"{low[position]:g}, and its upper bound, {high[position]:g}."
        )
    return (low, high) if np.isfinite(low).any() or np.isfinite(high).any() else (None, None)


def _opened(bound: Any, infinity: float) -> Any:
    """`bound` with an infinity wherever it has None."""
    if isinstance(bound, Mapping):
        return {key: _opened(value, infinity) for key, value in bound.items()}
    if isinstance(bound, list | tuple):
        return [_opened(value, infinity) for value in bound]
    return infinity if bound is None else bound


def _starts(parameters: Parameters, starts: Any) -> tuple[int, list[np.ndarray]]:
    """How many starts there are, and those of them that are given."""
    given = [parameters.start]
    if starts is None:
        return 1, given
    if isinstance(starts, Number):
        count = whole("starts", starts, 1)
    elif isinstance(starts, Mapping | str) or not np.iterable(starts):
        raise TypeError(f"starts must be a number or a list of starts, not {starts!r:.80}.")
    else:
        given += [parameters.flatten(each, f"starts[{k}]") for k, each in enumerate(starts)]
        count = len(given)
    if count > MOST_STARTS:
        raise ValueError(f"starts is limited to {MOST_STARTS:,}, and there are {count:,}.")
    return count, given
