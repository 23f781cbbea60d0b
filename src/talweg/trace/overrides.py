"""Library functions that no rule can stand for, since they take or give more than arrays.

They are written over stand-ins, as the user's code is, where a rule is written over nodes.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.trace import random, splines
from talweg.trace.array import Array, as_python, call, wrap
from talweg.trace.conversions import example_of, holds_symbolic, unwrap
from talweg.trace.flavours import EITHER, MATRIX
from talweg.trace.functions.reductions import rounding_of_sum
from talweg.trace.interp1d import interp1d
from talweg.trace.loops import containers, lifting
from talweg.trace.recording import active, refuse
from talweg.trace.rules import is_symbolic, lift
from talweg.trace.solvers import front
from talweg.trace.storage import Alias

_FITS = ("minimize", "minimize_each", "least_squares", "curve_fit")


def vectorize(function: Callable[..., Any], otypes: Any = None, excluded: Any = ()) -> Any:
    def vectorized(*arguments: Any, **options: Any) -> Any:
        spread = [k for k in range(len(arguments)) if k not in excluded]
        arrays = {k: call(np.asarray, arguments[k]) for k in spread}
        shape = np.broadcast_shapes(*[array.shape for array in arrays.values()])
        arrays = {k: call(np.broadcast_to, array, shape).reshape(-1) for k, array in arrays.items()}

        def at(place: Any) -> Any:
            own = [arrays[k][place] if k in arrays else a for k, a in enumerate(arguments)]
            return function(*own, **options)

        results = lifting.each(at, math.prod(shape), function, arguments)
        kind = otypes[0] if otypes else _type_of_first(results)
        return call(np.array, results, dtype=kind).reshape(shape)

    return vectorized


def _type_of_first(results: list[Any]) -> np.dtype:
    """NumPy converts all results to this, and so may truncate them."""
    first = results[0]
    chosen = type(first) is Array and first._flavour is EITHER
    if chosen and len(results) > 1 and active.get().mixed_types:
        cause = "the first result may be an integer, and NumPy would then truncate the others"
        refuse(cause, "Write 0.0 for 0, or convert the result with float()")
    return np.asarray(example_of(first)).dtype


def _piecewise(x: Any, conditions: Any, functions: Any, *arguments: Any) -> Any:
    x = call(np.asarray, x)
    conditions = conditions if isinstance(conditions, list | tuple) else [conditions]
    values = [each(x, *arguments) if callable(each) else each for each in functions]
    result = values[-1] if len(values) > len(conditions) else call(np.zeros_like, x)
    for condition, value in zip(conditions, values, strict=False):
        result = call(np.where, condition, value, result)
    return result.astype(x.dtype)


def _apply_along_axis(function: Any, axis: int, array: Any, *arguments: Any, **options: Any) -> Any:
    lines = call(np.moveaxis, array, axis, -1)
    outer, axis = lines.shape[:-1], axis % lines.ndim
    lines = lines.reshape(math.prod(outer), lines.shape[-1])
    each = lifting.each(
        lambda k: function(lines[k], *arguments, **options), len(lines), function, arguments
    )
    results = call(np.array, each, dtype=_type_of_first(each))
    results = results.reshape(outer + results.shape[1:])
    inner = range(len(outer), results.ndim)
    return results.transpose(*range(axis), *inner, *range(axis, len(outer)))


def _apply_to_rows(function: Any, params: Any, data: Any, *, threads: Any = None) -> Any:
    """`talweg.apply`, in which dropout is off."""
    given = data if isinstance(data, tuple) else (data,)
    if any(hasattr(unwrap(each), "tocsr") for each in given):
        refuse("apply takes sparse rows inside a cost", "Give them to minimize as data=")
    tables = [call(np.asarray, each) for each in given]
    recording, rows = active.get(), len(tables[0])
    chance, recording.chance = recording.chance, None

    def at(k: Any) -> Any:
        result = function(params, *[table[k] for table in tables])
        if isinstance(result, tuple | dict):
            refuse("apply returns several arrays inside a cost", "Call it once for each")
        return result

    try:
        return call(np.array, lifting.each(at, rows, function, (params,)))
    finally:
        recording.chance = chance


def _refuse_fit(*arguments: Any, **options: Any) -> None:
    refuse("a fit inside a cost does not trace", "Find the root of its slope, as with fsolve")


def _einsum(*arguments: Any, **options: Any) -> Any:
    """Of one operand, with nothing to sum, NumPy gives a view."""
    result, source = call(np.einsum, *arguments, **options), arguments[-1]
    if len(arguments) == 2 and type(source) is type(result) is Array and result.shape:
        example = np.empty(source.shape, bool)
        if np.may_share_memory(np.einsum(arguments[0], example), example):
            return wrap(Alias(unwrap(result), [source._storage]), result._flavour)
    return result


def _matrix(data: Any, dtype: Any = None) -> Any:
    if not is_symbolic(unwrap(data)):
        return call(np.matrix, data, dtype)
    return Array(call(np.array, data, dtype, ndmin=2)._storage, MATRIX)


def _poly1d(c: Any, *arguments: Any, **options: Any) -> Any:
    if arguments or options:
        return call(np.poly1d, c, *arguments, **options)
    return functools.partial(call, np.polyval, c)


def _polynomial(coef: Any, *arguments: Any, **options: Any) -> Any:
    if arguments or options or not is_symbolic(unwrap(coef)):
        return call(np.polynomial.Polynomial, coef, *arguments, **options)
    return lambda x: call(np.polynomial.polynomial.polyval, x, coef)


def _fsum(items: Any) -> Any:
    items = list(items)
    if not holds_symbolic(items):
        return math.fsum(items)
    total = as_python(functools.reduce(operator.add, items, 0.0), float)
    active.get().watch(unwrap(total))
    active.get().watch(rounding_of_sum(lift(unwrap(items))))  # which `fsum` does not have
    return total


def _fromiter(items: Any, dtype: Any, count: int = -1) -> Any:
    return call(np.array, list(itertools.islice(items, count if count >= 0 else None)), dtype)


OVERRIDES: dict[tuple[str, str], Callable[..., Any]] = {
    **front.OVERRIDES,
    **{("talweg", name): _refuse_fit for name in _FITS},
    ("talweg", "apply"): _apply_to_rows,
    ("numpy", "concatenate"): containers.concatenate,
    ("numpy", "hstack"): containers.hstack,
    ("numpy", "vectorize"): vectorize,
    ("numpy", "piecewise"): _piecewise,
    ("numpy", "apply_along_axis"): _apply_along_axis,
    ("numpy", "einsum"): _einsum,
    ("numpy", "empty"): functools.partial(call, np.zeros),  # so that the result repeats
    ("numpy", "empty_like"): functools.partial(call, np.zeros_like),
    ("numpy", "fromiter"): _fromiter,
    ("numpy", "poly1d"): _poly1d,
    ("numpy", "matrix"): _matrix,
    ("numpy", "asmatrix"): _matrix,
    ("numpy.polynomial", "Polynomial"): _polynomial,
    ("scipy.interpolate", "CubicSpline"): splines.cubic_spline,
    ("scipy.interpolate", "BSpline"): splines.b_spline,
    ("scipy.interpolate", "make_interp_spline"): splines.interpolating_spline,
    ("scipy.interpolate", "splev"): splines.splev,
    ("scipy.interpolate", "interp1d"): interp1d,
    ("numpy.random", "seed"): random.seed,
    ("numpy", "isscalar"): lambda value: np.isscalar(example_of(value)),
    ("math", "fsum"): _fsum,
    ("math", "prod"): lambda items, start=1: functools.reduce(operator.mul, items, start),
}
