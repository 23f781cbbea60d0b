"""Reads constraints in SciPy's forms: dicts, `LinearConstraint` and `NonlinearConstraint`."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from talweg.data.validation import numbers
from talweg.objective.constraints.functions import Called, Linear, Traced
from talweg.objective.constraints.joined import Constraint, Constraints
from talweg.objective.extent import Box, box_of
from talweg.objective.fallback import warn
from talweg.objective.parameters import Parameters
from talweg.objective.stochastic import refuse_draws
from talweg.trace import Untraceable

MOST_CONSTRAINTS = 10_000  # each is traced apart; one may have any number of rows
_KEYS = ("type", "fun", "jac", "args")
_FORMS = 'a dict such as {"type": "eq", "fun": f}, a LinearConstraint or a NonlinearConstraint'


def read_constraints(
    given: Any, parameters: Parameters, lower: np.ndarray | None, upper: np.ndarray | None
) -> Constraints | None:
    """None if there are no constraints."""
    if given is None:
        return None
    is_one = isinstance(given, Mapping | str) or not isinstance(given, Iterable)
    items = [given] if is_one else list(given)
    if len(items) > MOST_CONSTRAINTS:
        raise ValueError(
            f"constraints is limited to {MOST_CONSTRAINTS:,}, and there are {len(items):,}. "
            "Let one function return an array of many."
        )
    box = box_of(lower, upper, parameters.size)
    members = [_one(f"constraints[{k}]", item, parameters, box) for k, item in enumerate(items)]
    return Constraints(members) if any(each.function.size for each in members) else None


def _one(name: str, item: Any, parameters: Parameters, box: Box) -> Constraint:
    if isinstance(item, Mapping):
        return _from_dict(name, item, parameters, box)
    if not (hasattr(item, "lb") and (hasattr(item, "A") or hasattr(item, "fun"))):
        advice = " Bounds go in lower= and upper=." if hasattr(item, "lb") else ""
        raise TypeError(f"{name} must be {_FORMS}, not {item!r:.80}.{advice}")
    if np.any(getattr(item, "keep_feasible", False)):
        warn(f"keep_feasible of {name} is not used: only bounds hold at every iterate.")
    if hasattr(item, "A"):
        function = Linear(_matrix(name, item.A, parameters.size))
        return Constraint(name, function, *_sides(name, item.lb, item.ub, function.size))
    called = Called(name, item.fun, item.jac if callable(item.jac) else None, parameters, box)
    return _traced(called, item.lb, item.ub)


def _from_dict(name: str, item: Mapping[str, Any], parameters: Parameters, box: Box) -> Constraint:
    if unknown := [key for key in item if key not in _KEYS]:
        raise ValueError(f"{name} has the key {unknown[0]!r}. Its keys are {', '.join(_KEYS)}.")
    kind, function, jacobian = item.get("type"), item.get("fun"), item.get("jac")
    if not isinstance(kind, str) or kind.lower() not in ("eq", "ineq"):
        raise ValueError(
            f'The "type" of {name} must be "eq" (fun = 0) or "ineq" (fun >= 0), not {kind!r:.80}.'
        )
    if not callable(function):
        raise TypeError(f'The "fun" of {name} must be a function, not {function!r:.80}.')
    arguments = item.get("args", ())
    arguments = arguments if isinstance(arguments, tuple | list) else (arguments,)

    def bound(function: Callable[..., Any]) -> Callable[[Any], Any]:
        return (lambda w: function(w, *arguments)) if arguments else function

    jacobian = bound(jacobian) if callable(jacobian) else None
    called = Called(name, bound(function), jacobian, parameters, box)
    return _traced(called, 0.0, 0.0 if kind.lower() == "eq" else np.inf)


def _traced(called: Called, lower: Any, upper: Any) -> Constraint:
    plain = Constraint(called.name, called, *_sides(called.name, lower, upper, called.size))
    if not called.size:
        return plain._replace(function=Linear(np.zeros((0, called.parameters.size))))
    try:
        return plain._replace(function=Traced(called))
    except Untraceable as reason:
        refuse_draws(called.name, reason, partial(called.values, called.parameters.start))
        return plain.untraced(called, reason)


def _matrix(name: str, given: Any, columns: int) -> Any:
    from scipy import sparse

    is_sparse = sparse.issparse(given)
    matrix = sparse.coo_array(given, dtype=float, copy=True) if is_sparse else given
    matrix = matrix if is_sparse else np.array(numbers(given, f"{name}.A"), float, ndmin=2)
    if matrix.ndim != 2 or matrix.shape[1] != columns:
        raise ValueError(
            f"The matrix of {name} has the shape {matrix.shape}, but needs a column for each of "
            f"the {columns:,} parameters."
        )
    if not np.isfinite(matrix.data if is_sparse else matrix).all():
        raise ValueError(f"The matrix of {name} must be finite, but holds NaN or an infinity.")
    is_mostly_zero = not is_sparse and np.count_nonzero(matrix) + 10_000 < matrix.size / 4
    return sparse.coo_array(matrix) if is_mostly_zero else matrix


def _sides(name: str, lower: Any, upper: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    sides = [numbers(side, f"A side of {name}").astype(float).ravel() for side in (lower, upper)]
    if wrong := [len(side) for side in sides if len(side) not in (1, size)]:
        raise ValueError(f"{name} has {size:,} values, but one of its sides has {wrong[0]:,}.")
    low, high = (np.broadcast_to(side, size) for side in sides)
    for row in np.flatnonzero(~(low <= high) | (low == np.inf) | (high == -np.inf))[:1]:
        raise ValueError(
            f"No value of {name}{f' in row {row}' if size > 1 else ''} lies between its lower "
            f"side, {low[row]:g}, and its upper side, {high[row]:g}."
        )
    return low, high
