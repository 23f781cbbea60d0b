"""`minimize`: checks the arguments, builds the problem, and sees the runs through."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import replace
from functools import partial
from numbers import Number
from typing import Any, cast

import numpy as np

from talweg.backends.deadline import OutOfTime, building
from talweg.driver.bounds import bounds
from talweg.driver.loop import Iterate, Terms, grace
from talweg.driver.multistart import Multistart
from talweg.driver.options import Carried, Continued, plan
from talweg.driver.progress import Bar
from talweg.driver.refits import REFITS
from talweg.driver.starts import NotFinite
from talweg.driver.validation import Patience, Validation, held_out
from talweg.methods import Rule
from talweg.numerics.arguments import require_fraction, require_number, whole
from talweg.numerics.problem import Problem
from talweg.numerics.tolerances import BATCHED_TOLERANCE, TOLERANCE
from talweg.objective import Cost, Parameters, build
from talweg.objective.constraints import read_constraints
from talweg.objective.fallback import warn
from talweg.objective.rewrites.structure import split_l1
from talweg.optimality.verdict import Status
from talweg.results.result import ConvergenceWarning, Result

MOST_STARTS = 100_000
_WILD = 1e15  # where a run has fled this far, the user's function is not asked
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
    if patience is not None:
        if not isinstance(patience, Patience):
            patience = Patience(whole("patience", patience, 1))
        if validation is None:
            raise ValueError("patience watches the cost on held-out rows. Give them as validation.")
    held = None if validation is None else held_out(validation, data, sample_weight is not None)
    if checkpoint is not None and not isinstance(checkpoint, str | os.PathLike):
        raise TypeError(f"checkpoint must be the path of a file, not {checkpoint!r:.80}.")
    if seed is None and checkpoint is not None:
        raise ValueError("A checkpoint can only be resumed with the same seed, so give one.")
    seed = int.from_bytes(os.urandom(8)) if seed is None else whole("seed", seed, 0)

    parameters = Parameters(start)
    lower, upper = bounds(parameters, lower, upper, fixed)
    count, given = _starts(parameters, starts)
    notes = []
    if lower is not None:
        inside = [np.clip(x, lower, upper) for x in given]
        if not np.array_equal(inside, given):
            notes += ["A start lay outside the bounds, and was moved to the nearest point inside."]
        given = inside
        parameters.start = given[0]
    deadline = math.inf if max_time is None else began + max_time
    # A call that gave up before it reached its checkpoint would never get any further.
    ready_by = deadline + grace(max_time) if checkpoint is None else math.inf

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
        calls=chosen.evaluations() * count,
    )

    def unstarted() -> Result:
        """Without data, the function itself still tells the cost."""
        value = math.nan
        if data is None:
            called = build_with(gradient="finite differences", seed=None)
            value = called.value(parameters.unflatten(given[0]))
        return Result.unstarted(parameters, value, max_time, notes)

    def validation_of(cost: Cost) -> Validation | None:
        way = None if cost.differentiation == "exact" else "finite differences"
        return Validation.of(partial(build_with, gradient=way), held, patience) if held else None

    try:
        with building.until(ready_by):
            if limits := read_constraints(constraints, parameters, lower, upper):
                chosen.check_constraints()
                if patience:
                    raise ValueError("patience picks an iterate, which may break constraints.")
            objective = build_with(gradient=gradient)
            watched = validation_of(objective.cost)
    except OutOfTime:
        return unstarted()
    chosen.check_random(objective.cost)
    batch = chosen.rows_per_step(objective.cost.rows)
    tolerance = float(tol or (BATCHED_TOLERANCE if batch else TOLERANCE))
    terms = Terms(
        max_iter, max_time, deadline, ready_by, tol == 0, callback, checkpoint is not None
    )
    if isinstance(chosen.method, Rule) and (max_iter is not None or patience is not None):
        terms = terms._replace(training=True, noisy=chosen.is_noisy(objective.cost))
    store = None
    if checkpoint is not None:
        from talweg.driver.checkpoint import Checkpoint
        from talweg.objective.identity import identify

        settings = chosen.identity() | {"seed": str(seed), "number of starts": str(count)}
        settings["method"] += " under constraints" if limits else ""
        settings["tolerance"] = repr(0 if terms.exhaustive else tolerance)
        apart = watched and watched.objective
        identity = identify(objective, given, data is not None, apart, limits)
        store = Checkpoint(checkpoint, identity, settings)
        if store.fallback and gradient is None:
            objective, notes = build_with(gradient="finite differences"), notes + store.fallback
    smooth: Cost | None = objective.cost
    while smooth:
        problem = Problem(used := smooth, given[0], objective.l1, lower, upper, tolerance, seed)
        problem.constraints = limits
        if meter := getattr(type(cost), "_meter", None):  # a front's wrapper, which counts passes
            meter(cost, problem)
        bar = Bar(terms, count, "epoch" if batch else "step", progress is None or bool(progress))
        try:
            with building.until(ready_by):
                if chosen.rate is None and not smooth.random_at:
                    problem = _with_l1_apart(problem)
                if watched and smooth.differentiation != watched.objective.differentiation:
                    watched = validation_of(smooth)
            terms = terms._replace(validation=watched)
            search = Multistart(problem, chosen, terms, given, count, notes, bar, store, REFITS)
            result = search.run()
        except OutOfTime:
            return unstarted()
        except NotFinite as error:
            if not (smooth := smooth.fallback_at(given[0])):
                raise ValueError(*error.args) from None
            continue
        # If the trace proves wrong where the run ended, start again on the function itself.
        wild = result.status is Status.DIVERGED or np.abs(result._point.x).max() > _WILD
        smooth = None if wild and not result.converged else smooth.fallback_at(result._point.x)
        if smooth and store:
            store.begin_again(list(smooth.notes))
        elif not smooth and limits and (called := limits.fallback_at(result._point.x)):
            smooth, limits, store = used, called, None
    if isinstance(method, Continued):
        method.state = cast("Carried", search.runs[-1].state)
    if not (result.converged or _is_as_asked(result, terms) or _is_quiet.get()):
        warn(result.message, ConvergenceWarning)
    return result


def quietly(*arguments: Any, **options: Any) -> Result:
    """`minimize` without its warning. A filter of warnings would hold for all threads."""
    context = copy_context()
    context.run(_is_quiet.set, True)
    return context.run(minimize, *arguments, **options)


def _is_as_asked(result: Result, terms: Terms) -> bool:
    """Whether the user's own settings ended the run. In training, weights may grow for ever."""
    if result.status is Status.BUDGET:
        return terms.max_iter is not None or time.monotonic() >= terms.deadline
    return result.status is Status.STOPPED or (terms.training and result._limit is not None)


def _with_l1_apart(problem: Problem) -> Problem:
    """The same J, with an l1 term that was written into the cost moved to where zeros are exact."""
    if not (parts := split_l1(problem.cost)):
        return problem
    return replace(problem, cost=parts[0], l1=parts[1] + (0 if problem.l1 is None else problem.l1))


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
