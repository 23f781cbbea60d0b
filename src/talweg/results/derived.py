"""The value of a function of the parameters, and its error by the delta method."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.data.validation import numbers
from talweg.graph import elementwise
from talweg.objective import Parameters
from talweg.objective.stochastic import refuse_draws
from talweg.results.covariance import Covariance
from talweg.trace import Untraceable, nesting, trace

_STEP = 1e-3  # of a standard error, in differences: too short to feel the function's curvature
_SHORTEST = 1e-8  # of the parameter, so that the difference keeps half its digits


def derived(
    function: Callable[[Any], Any], parameters: Parameters, x: np.ndarray, covariance: Covariance
) -> tuple[Any, Any]:
    """Both have the form of what `function` returns: a number, an array, or a dict of those."""
    if not callable(function):
        raise TypeError(f"derived needs a function of the parameters, not {function!r:.80}.")

    def flat(w: Any) -> Any:
        return np.concatenate([np.ravel(each) for each in nesting.leaves(function(w))])

    def called(x: np.ndarray) -> np.ndarray:
        return numbers(flat(parameters.unflatten(x.copy())), "The derived quantity")

    found, values = function(parameters.unflatten(x.copy())), called(x)
    with np.errstate(all="ignore"):
        try:
            jacobian = _traced(flat, parameters, x, values)
        except Untraceable as reason:
            refuse_draws("the derived quantity", reason, partial(called, x))
            jacobian = None
        if jacobian is None:
            jacobian = _differences(called, x, covariance)
        errors = np.where(np.isfinite(values), covariance.errors_of(jacobian), np.nan)
    if isinstance(found, list) and len(found) == len(values):
        return values, errors
    sizes = np.cumsum([np.size(each) for each in nesting.leaves(found)])
    parts = iter(np.split(errors, sizes))
    return found, nesting.mapped(lambda each: next(parts).reshape(np.shape(each))[()], found)


def _traced(
    function: Callable[[Any], Any], parameters: Parameters, x: np.ndarray, values: np.ndarray
) -> np.ndarray | None:
    """The Jacobian, with a row for each value, unless the graph differs from the function."""
    leaves = parameters.leaves()
    traced = trace(function, parameters.arrange(leaves))
    output = elementwise.cast(traced.outputs[0], graph.Kind.REAL)
    seed, direction = graph.leaf("seed", output.shape), graph.leaf("direction", x.shape)
    slopes = graph.pull_back({output: seed}, leaves)
    slope = graph.concatenate([graph.reshape(each, (each.size,)) for each in slopes])
    is_wide = output.size <= x.size
    if not is_wide:  # pulling back the pull-back pushes forward, once for each parameter
        pushed = graph.pull_back({slope: direction}, [seed])
        (slope,), seed = graph.rewrite(pushed, {seed: graph.full(seed.shape, 0)}), direction
    seeds = graph.leaf("seeds", (seed.size, seed.size))
    blocks = parameters.split(x)
    known = traced.captured | dict(zip(leaves, blocks, strict=True)) | {seeds: np.eye(seed.size)}
    same, jacobian = evaluate([output, *graph.batch([slope], {seed: seeds}, seed.size)], known)
    tolerance = 1e-6 * np.abs(values[np.isfinite(values)]).max(initial=0)
    if not np.allclose(same, values, 0, tolerance, equal_nan=True):
        return None
    return jacobian.T if is_wide else jacobian


def _differences(
    function: Callable[[np.ndarray], np.ndarray], x: np.ndarray, covariance: Covariance
) -> np.ndarray:
    errors = np.where(covariance.errors > 0, covariance.errors, _STEP * np.where(x, abs(x), 1))
    columns = []
    for k, step in enumerate(np.maximum(_STEP * errors, _SHORTEST * abs(x))):
        ahead, behind = x.copy(), x.copy()
        ahead[k], behind[k] = x[k] + step, x[k] - step
        columns.append((function(ahead) - function(behind)) / (ahead[k] - behind[k]))
    return np.transpose(columns)
