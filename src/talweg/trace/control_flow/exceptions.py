"""Where Python or a library raises, and the graph only gives infinity or NaN.

Under a handler, the trace takes a path on which the exception is raised. Elsewhere the graph is
left as quick as it is, and the value is watched, so that verification meets the rows that fail.
"""

import math
import operator
from typing import Any

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node
from talweg.graph import elementwise as e
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Selection, lift

_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_OVERFLOWING = {"exp", "exp2", "expm1", "sinh", "cosh", "gamma", "lgamma", "pow"}
_FACTORIALS = 171  # that a float can hold
_ROUNDING = {"floor", "ceil", "trunc", "int"}
_TOTAL = {"atan", "atan2", "tanh", "asinh", "erf", "erfc", "fabs", "copysign", "cbrt", "hypot"}
_FACTORISATIONS = "cholesky cho_factor cho_solve solve solve_triangular inv lstsq eigh eigvalsh svd"
# These raise where their rule's result is not finite.
_RAISING: dict[str, type[Exception]] = {
    **dict.fromkeys(_FACTORISATIONS.split(), np.linalg.LinAlgError),
    "multivariate_normal": np.linalg.LinAlgError,
    "dirichlet": ValueError,
    "average": ZeroDivisionError,
    "mean_squared_error": ValueError,
    "mean_absolute_error": ValueError,
}
_NEED_ELEMENTS = {"max", "min", "amax", "amin", "ptp"}


def _is_finite(x: Node) -> Node:
    return e.absolute(x) < math.inf


def follow_python(real: Any, operands: list[Any], result: Node, certain: bool = True) -> None:
    """An operator on Python's numbers, or a function of `math` or `int`. Unless `certain`, the
    numbers may be NumPy's."""
    name, recording = real.__name__, active.get()
    is_operator = real.__module__ == "_operator"
    if (
        name in _TOTAL
        or not result.kind
        or (is_operator and real not in (*_DIVISIONS, operator.pow))
    ):
        return None
    divides = real in _DIVISIONS
    if divides and type(operands[1]) is not Node and operands[1]:
        return None
    value = lift(operands[0]) if name in _ROUNDING else result
    recording.watch(e.equal(lift(operands[1]), 0) if divides else value)
    for each in operands if name in ("factorial", "comb") else ():
        if type(each) is Node and each.kind is Kind.INTEGER:  # the graph's result is rounded
            recording.watch(each, _FACTORIALS)
    if not recording.is_guarded():
        return None
    if not certain:
        refuse(f"{name} may raise here, or give infinity", "Convert its operands with float()")
    nodes = [graph.reshape(lift(each), ()) for each in operands]
    if divides:
        return recording.raise_if(e.equal(nodes[1], 0), ZeroDivisionError)
    if name == "pow":
        pole = e.equal(nodes[0], 0) & (nodes[1] < 0)
        recording.raise_if(pole, ZeroDivisionError if is_operator else ValueError)
    elif name in ("gamma", "lgamma"):
        recording.raise_if((nodes[0] <= 0) & e.equal(nodes[0], e.floor(nodes[0])), ValueError)
    elif name in ("factorial", "comb"):
        return recording.raise_if(graph.stack(nodes) < 0, ValueError)
    given = graph.stack(nodes)
    infinite, undefined = e.equal(e.absolute(value), math.inf), ~e.equal(value, value)
    if name not in _ROUNDING:  # CPython's rule: only what the function itself brought about
        infinite &= ~graph.max_(~_is_finite(given))
        undefined &= ~graph.max_(~e.equal(given, given))
    if name in _OVERFLOWING | _ROUNDING:
        recording.raise_if(infinite, OverflowError)
        if name in _ROUNDING or (name == "pow" and not is_operator):
            recording.raise_if(undefined, ValueError)
        return None
    return recording.raise_if(infinite | undefined, ValueError)


def follow_library(name: str, operands: list[Any], result: Any) -> None:
    recording = active.get()
    if name in _NEED_ELEMENTS and type(operands[0]) is Selection:
        empty = ~graph.max_(operands[0].mask)
        recording.watch(empty)
        recording.raise_if(empty, ValueError)
    elif name in _RAISING:
        value = result if type(result) is Node else result[0]
        recording.watch(value)
        if recording.is_guarded():
            fails = ~e.equal(value, value) if name == "multivariate_normal" else ~_is_finite(value)
            recording.raise_if(fails, _RAISING[name])
