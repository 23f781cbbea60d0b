"""`minimize`: its arguments, and its warning."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, cast

import numpy as np

from talweg.backends.deadline import OutOfTime, building
from talweg.driver.bounds import bounds
from talweg.driver.call import Call
from talweg.driver.limits import Iterate, Limits
from talweg.driver.options import Carried, Continued, plan
from talweg.driver.starts import read_starts
from talweg.driver.validation import Patience, read_held_out
from talweg.numerics.arguments import whole
from talweg.objective import Parameters, build
from talweg.objective.constraints import read_constraints
from talweg.objective.fallback import warn
from talweg.optimality.verdict import Status
from talweg.results.result import ConvergenceWarning, Result

_is_quiet = ContextVar("is quiet", default=False)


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
    fixed: Any = None,
    constraints: Any = None,
    method: Any = "auto",
    batch_size: int | None = None,
    shuffle: bool = True,
    learning_rate: Any = "auto",
    starts: int | Sequence[Any] | np.ndarray | None = None,
    validation: Any = None,
    patience: int | Patience | None = None,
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

    >>> tw.minimize(lambda w: w**2, 5.0, learning_rate=0.1, max_iter=3).history.params
    array([5.  , 4.  , 3.2 , 2.56])

    Args:
        cost: `cost(w, *row)` for one row of `data`, or `cost(w)` without. Returns one number.
        start: A number, an array, or dicts, lists and tuples of those in any nesting. `w` and the
            result have the same form.
        data: An array, or a tuple of arrays with equal row counts. It is never modified.
        sample_weight: The rows' weights aₘ.
        reduction: "mean" (D = Σaₘ) or "sum" (D = 1).
        l1: Shaped like `start`. A number stands for a branch, and a dict may leave keys out.
        l2: Given like `l1`.
        lower: Lower bounds, given like `l1`.
        upper: Upper bounds. Equal bounds fix a parameter.
        fixed: Names, as `summary()` prints them, or dict keys. These stay at their start.
        constraints: One or several, in SciPy's forms: `{"type": "eq" or "ineq", "fun": f}`,
            `LinearConstraint` or `NonlinearConstraint`. Functions get `w` in its own form.
        method: "auto", "gd", "sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam",
            "lbfgs", "newton", or an object from `talweg.methods`.
        batch_size: Rows in a step: all by default, and 1 for "sgd".
        shuffle: Whether batches are drawn in a new order in every epoch.
        learning_rate: "auto", a number, a function of the 0-based update count, "shrink",
            "halve", "steepest", "backtrack", or an object from `talweg.rates`.
        starts: How many starting points to use, or a list of further ones.
        validation: Held-out rows, given like `data`. `history.validation_cost` follows them.
        patience: Stop after so many iterations without a lower validation cost, and give the
            iterate where that was lowest.
        max_iter: The most iterations (epochs, with batches) from each start.
        max_time: The most seconds for the whole call.
        tol: The check's relative tolerance. 0 runs the whole budget, then checks as usual.
        gradient: A function with the arguments of `cost`, "exact" or "finite differences".
        seed: Fixes shuffling, sampling, drawn starts and draws in the cost. None takes a new one.
        callback: Called with the state after each iteration. Returning True stops the run.
        progress: Whether a long run shows a bar, on a terminal or in a notebook.
        checkpoint: A file that is kept current, and from which the same call resumes.
        dtype: The arithmetic's: `np.float64` or `np.float32`.
        threads: The cores to use; all usable ones by default.

    A run that ends badly raises a `ConvergenceWarning`, unless the end was the user's own budget,
    patience or callback. A `KeyboardInterrupt` carries the result so far as its attribute `result`.
    """
    limits = Limits.from_now(max_time, max_iter, tol, callback, resumable=checkpoint is not None)
    chosen = plan(method, learning_rate, batch_size, shuffle, data is not None)
    held_out = read_held_out(validation, patience, data, sample_weight is not None)
    seed = _seed(seed, checkpoint)
    parameters = Parameters(start)
    lower, upper = bounds(parameters, lower, upper, fixed)
    begins = read_starts(parameters, starts, lower, upper)
    build_with = partial(
        build,
        cost,
        parameters,
        data=data,
        sample_weight=sample_weight,
        reduction=reduction,
        l1=l1,
        l2=l2,
        dtype=dtype,
        threads=threads,
        lower=lower,
        upper=upper,
        seed=seed,
        calls=chosen.evaluations() * begins.total,
    )
    try:
        with building.until(limits.ready_by):
            constraints = read_constraints(constraints, parameters, lower, upper)
            call = Call(build_with, gradient, chosen, limits, tol, begins, constraints, held_out)
        if checkpoint is not None:
            call.keep_in(checkpoint, data is not None)
        result = call.solve(cost, progress)
    except OutOfTime:
        value = math.nan
        if data is None:  # then the function itself still tells the cost
            called = build_with(gradient="finite differences", seed=None)
            value = called.value(parameters.unflatten(parameters.start))
        return Result.unstarted(parameters, value, max_time, begins.notes)
    if isinstance(method, Continued):
        method.state = cast("Carried", call.multistart.runs[-1].state)
    if not (result.converged or _is_as_asked(result, call.limits) or _is_quiet.get()):
        warn(result.message, ConvergenceWarning)
    return result


def quietly(*arguments: Any, **options: Any) -> Result:
    """`minimize` without its warning. A filter of warnings would hold for all threads."""
    context = copy_context()
    context.run(_is_quiet.set, True)
    return context.run(minimize, *arguments, **options)


def _seed(seed: Any, checkpoint: Any) -> int:
    if checkpoint is not None:
        if not isinstance(checkpoint, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a file, not {checkpoint!r:.80}.")
        if seed is None:
            raise ValueError("A checkpoint can only be resumed with the same seed, so give one.")
    return int.from_bytes(os.urandom(8)) if seed is None else whole("seed", seed, 0)


def _is_as_asked(result: Result, limits: Limits) -> bool:
    """Whether the user's own settings ended the run. In training, weights may grow for ever."""
    if result.status is Status.BUDGET:
        return limits.max_iter is not None or time.monotonic() >= limits.deadline
    return result.status is Status.STOPPED or (limits.training and result._limit is not None)
