"""Where Python or a library raises, and the graph only gives infinity or NaN.

Under a handler, the trace takes a path on which the exception is raised. Elsewhere the graph is
left as quick as it is, and the value is watched, so that verification meets the rows that fail.
"""

import operator
from typing import Any

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node
from talweg.graph import elementwise as e
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Selection, lift

_EXACT = 2**53  # integers below this are floats too
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_OVERFLOWING = {"exp", "exp2", "expm1", "sinh", "cosh"}
_ROUNDING = {"floor", "ceil", "trunc", "int"}
_TOTAL = {
    "atan", "atan2", "tanh", "asinh", "erf", "erfc", "fabs", "copysign", "cbrt", "hypot", "isnan",
    "isinf", "isfinite", "degrees", "radians",
}  # fmt: skip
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


def follow_python(real: Any, operands: list[Any], result: Node, certain: bool = True) -> None:
    """An operator on Python's numbers, or a function of `math` or `int`. Unless `certain`, the
    numbers may be NumPy's."""
    name, recording = real.__name__, active.get()
    if real in _COMPARISONS:
        _watch_rounding(operands)
    if real in _DIVISIONS:
        if type(operands[1]) is not Node and operands[1]:
            return
        value = e.equal(lift(operands[1]), 0)
    elif real is operator.pow or (real.__module__ != "_operator" and name not in _TOTAL):
        value = lift(operands[0]) if name in _ROUNDING else result
    else:
        return
    recording.watch(value)
    if recording.is_guarded():
        if not certain:
            refuse(f"{name} may raise here, or give infinity", "Convert its operands with float()")
        for condition, kind in _failures(real, operands, value):
            recording.raise_if(condition, kind)


def _watch_rounding(operands: list[Any]) -> None:
    """Python compares an int with a float exactly. The graph rounds it, which may make a tie."""
    if any(type(each) is not Node and abs(each) < _EXACT for each in operands):
        return
    real, whole = sorted(map(lift, operands), key=lambda node: node.kind is Kind.INTEGER)
    if whole.kind is Kind.INTEGER and real.kind is Kind.REAL:
        rounded = ~e.equal(e.cast(e.cast(whole, Kind.REAL), Kind.INTEGER), whole)
        active.get().watch(e.equal(whole, real) & rounded, 2)


def _failures(real: Any, operands: list[Any], value: Node) -> list[tuple[Node, type[Exception]]]:
    """Where a function with this value raises what, in the order in which Python looks."""
    if real in _DIVISIONS:
        return [(value, ZeroDivisionError)]
    name, nodes = real.__name__, [graph.reshape(lift(each), ()) for each in operands]
    infinite, undefined = e.isinf(value), e.isnan(value)
    if name in _ROUNDING:
        return [(infinite, OverflowError), (undefined, ValueError)]
    given = graph.stack(nodes)
    if name in ("factorial", "comb"):
        return [(given < 0, ValueError)]
    # Only what the function itself brought about is an error.
    infinite &= ~graph.max_(~e.isfinite(given))
    undefined &= ~graph.max_(e.isnan(given))
    overflow, x = (infinite, OverflowError), nodes[0]
    if name == "pow":
        pole = e.equal(x, 0) & (nodes[1] < 0)
        if real is operator.pow:
            return [(pole, ZeroDivisionError), overflow]
        return [(pole | undefined, ValueError), overflow]
    if name in ("gamma", "lgamma"):
        return [((x <= 0) & e.equal(x, e.floor(x)), ValueError), overflow]
    return [overflow] if name in _OVERFLOWING else [(infinite | undefined, ValueError)]


def follow_library(name: str, operands: list[Any], result: Any) -> None:
    """A function of NumPy, SciPy or scikit-learn, or a distribution, by its name."""
    recording = active.get()
    if name in _NEED_ELEMENTS and type(operands[0]) is Selection:
        empty = ~graph.max_(operands[0].mask)
        recording.watch(empty)
        recording.raise_if(empty, ValueError)
    elif name in _RAISING:
        value = result if type(result) is Node else result[0]
        recording.watch(value)
        if recording.is_guarded():
            fails = e.isnan(value) if name == "multivariate_normal" else ~e.isfinite(value)
            recording.raise_if(fails, _RAISING[name])
