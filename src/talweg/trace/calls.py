"""A call on computed values: its rule, and then what the real types would make of the result."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph import Kind, Node, sum_
from talweg.graph.elementwise import absolute, cast, select
from talweg.trace import flavours, frames, precision
from talweg.trace.control_flow import exceptions
from talweg.trace.conversions import Flavoured, example_of, flavour_of, is_array, labels_of, unwrap
from talweg.trace.flavours import (
    BOXED,
    EITHER,
    HALF,
    MATRIX,
    NARROW,
    PANDAS,
    PYTHON,
    SINGLE,
    Flavour,
)
from talweg.trace.recording import active, is_sparse, refuse
from talweg.trace.rules import Complex, Rule, Selection, lift, unmasked

_COUNTING = (operator.add, operator.sub, operator.mul, operator.neg, operator.pos, abs)
_LOG_OF_LEAST = math.log(math.ulp(0.0))
_COMPARING = (np.isclose, np.allclose)
_GIVING_PYTHON = {"item", "tolist", "allclose", "mean_squared_error", "mean_absolute_error"}
_GIVING_ARRAYS = {"array", "asarray", "asanyarray", "where", "zeros_like", "ones_like", "full_like"}
_CONVERSIONS = {"astype", "array", "asarray", "asanyarray", "ascontiguousarray", "full_like"}


class Method:
    """A method or an attribute of its first argument, as a function."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, owner: Any, *arguments: Any, **options: Any) -> Any:
        attribute = getattr(owner, self.__name__)
        return attribute(*arguments, **options) if callable(attribute) else attribute


def _is_operator(real: Any) -> bool:
    """Whether the user wrote `a + b`, say, and not `np.add(a, b)`."""
    return real is abs or getattr(real, "__module__", None) == "_operator"


def compute(
    real: Callable[..., Any], rule: Rule, arguments: Any, values: list[Any], options: Any
) -> Flavoured:
    """`values` and `options` are unwrapped, and `arguments` are not."""
    recording, is_operator = active.get(), _is_operator(real)
    given = [*map(flavour_of, arguments)]
    recording.narrow |= SINGLE in given or HALF in given
    python = flavours.of_operation(given) if is_operator and None not in given else None
    if python:
        values = _as_python_counts(real, values, python)
    elif recording.narrow and (is_operator or type(real) is np.ufunc or real in _COMPARING):
        values = precision.promoted(values, given)
    result = rule(*values, **options)
    if type(result) is Node:
        recording.note_result(result)
        if result.kind is Kind.INTEGER or (real is operator.pow and _are_whole(values)):
            recording.watch(result)  # it may wrap, in the function or in the graph
            if python and recording.turns.depth and real in (operator.mul, operator.pow):
                _forbid_wrapping(rule(*[cast(lift(each), Kind.REAL) for each in values]))
    if python or (not is_operator and getattr(real, "__module__", None) == "math"):
        if type(result) is Node:
            exceptions.follow_python(real, values, result, python is not EITHER)
        return result, python or PYTHON, ()
    if recording.features.catches:
        recording.check_floating_errors(result)
    if not is_operator:
        family = _family(real)
        if family and type(result) is Node:
            _watch_tails(real, result)
        exceptions.follow_library(family or getattr(real, "__name__", ""), values, result)
    elif not (recording.narrow or PANDAS in given or MATRIX in given):
        return result, None, ()
    return _flavoured(real, arguments, given, options, result)


def _forbid_wrapping(exact: Node) -> None:
    """No row is chosen for what happens inside a turn, so there a Python integer that outgrows
    64 bits counts as an exception. The function does not raise it, and the check then fails."""
    recording, wraps = active.get(), absolute(exact) >= 2.0**63
    if (known := recording.turns.known(wraps)) is None:
        recording.exclude(wraps)
    elif known.any():
        refuse("an integer outgrows 64 bits", "Make it a float")


def _watch_tails(method: Any, result: Node) -> None:
    """SciPy's own formula may underflow. The farthest row shows that, unless the cost saturates
    there anyway, and then the nearest row that underflows does."""
    recording = active.get()
    recording.watch(result)
    if method.__name__.startswith("log"):
        recording.watch(select(result < _LOG_OF_LEAST, 1 / result, 0.0))


def _flavoured(real: Any, arguments: Any, given: list[Any], options: Any, result: Any) -> Flavoured:
    """`result`, as the type that NumPy or pandas gives for arguments of the `given` flavours."""
    recording, name = active.get(), getattr(real, "__name__", "")
    if name in _GIVING_PYTHON:
        return result, PYTHON, ()
    node = unmasked(result)
    if type(node) is Complex and (recording.narrow or recording.single):
        flavour = _precision(real, name, arguments, options, given, node)
        return _narrowed(node, flavour, arguments[0]), flavour, ()
    if type(node) is not Node:
        return result, None, ()
    if PANDAS in given:
        labels = _labels(real, name, arguments, options, node)
        return result, PANDAS if labels else None, labels
    if MATRIX in given and node.ndim == 2 and name not in _GIVING_ARRAYS:
        return result, None if any(map(is_sparse, unwrap(arguments))) else MATRIX, ()
    narrow = (recording.narrow or recording.single) and node.kind is Kind.REAL
    if narrow and (flavour := _precision(real, name, arguments, options, given, node)):
        node = _narrowed(node, flavour, arguments[0])
        return Selection(node, result.mask) if type(result) is Selection else node, flavour, ()
    return result, BOXED if name in _GIVING_ARRAYS and not node.shape else None, ()


def _narrowed(result: Any, flavour: Flavour | None, first: Any) -> Any:
    """`result` rounded, unless it only rearranges a `first` argument that is so already."""
    if not flavour:
        return result
    if flavour_of(first) is flavour and precision.only_moves(result, unwrap(first)):
        return result
    return precision.rounded(result, flavour)


def _are_whole(values: list[Any]) -> bool:
    for each in values:
        is_whole = each.kind is not Kind.REAL if type(each) is Node else type(each) is int
        if not is_whole:
            return False
    return True


def _family(method: Any) -> str:
    """The name of the distribution that has this method, if any does."""
    owner = type(getattr(method, "__self__", None)).__name__
    return owner.removesuffix("_gen") if owner.endswith("_gen") else ""


def _as_python_counts(real: Any, values: list[Any], flavour: Flavour) -> list[Any]:
    """Python's booleans are integers, where NumPy's add as `or` and invert as `not`."""
    booleans = [type(each) is bool or getattr(each, "kind", None) is Kind.BOOL for each in values]
    if not all(booleans) or real not in (*_COUNTING, operator.invert):
        return values
    if flavour is EITHER or real is operator.invert:
        refuse("arithmetic on a boolean that may be Python's", "Convert it with int(), or use not")
    return [cast(each, Kind.INTEGER) if type(each) is Node else int(each) for each in values]


def _labels(real: Any, name: str, arguments: Any, options: Any, node: Node) -> frames.Labels:
    ufunc = type(real) is np.ufunc or _is_operator(real)
    if type(real) is Method:
        ufunc = name in frames.ELEMENTWISE
        name = "matmul" if name == "dot" else name
    axis = options.get("axis", arguments[1] if len(arguments) > 1 else 0)
    operands = [labels_of(each) for each in arguments]
    labels = frames.labels_of_result(name, ufunc, operands, axis, node.shape)
    if node.size < math.prod(map(len, operands[0])):
        active.get().watch(sum_(node))  # pandas leaves NaN out of its reductions
    return labels


def _precision(
    real: Any, name: str, arguments: Any, options: Any, given: list[Any], result: Node | Complex
) -> Flavour | None:
    """The narrow type of a result, as NumPy itself finds it for examples of the arguments."""
    if name not in _CONVERSIONS and not isinstance(real, type) and "dtype" not in options:
        listed = any(type(each) in (list, tuple) for each in arguments[:1])
        wide = any(map(_is_wide, arguments))
        if wide or not (listed or any(each in NARROW for each in given)):
            return None
    if not precision.is_fixed(result):
        active.get().single |= any(each in NARROW for each in given)
        return None
    try:
        return flavours.of_dtype(real(*example_of(arguments), **options).dtype)
    except Exception:  # the examples lie outside its domain, as for a singular matrix
        return None


def _is_wide(value: Any) -> bool:
    """Whether it makes NumPy compute in double precision, as a Python number does not."""
    if flavour_of(value) or not (is_array(value) or isinstance(value, np.generic)):
        return False
    dtype = getattr(value, "dtype", None)
    return dtype == np.float64 or dtype == np.complex128
