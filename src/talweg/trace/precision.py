"""Arithmetic in float32 and complex64, in a graph whose reals may all be float64.

What is computed from rows alone is rounded as NumPy rounds it, since a test or an index may turn on
the last bit. What depends on the parameters is not: the cost would be a staircase.
"""

from typing import Any

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node
from talweg.graph.elementwise import to_single
from talweg.graph.views import View
from talweg.trace.flavours import HALF, NARROW, PYTHON, SCALARS, SINGLE, Flavour
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Complex


def is_fixed(node: Node | Complex) -> bool:
    """Whether it does not depend on the parameters."""
    if isinstance(node, Complex):
        return all(map(is_fixed, node))
    varying = active.get().varying
    for each in graph.walk([node], stop=varying):
        if each not in varying:
            varying[each] = any(varying[source] for source in each.inputs)
    return not varying[node]


def rounded(value: Any, flavour: Flavour) -> Any:
    """A number or a node, converted to a narrow type."""
    if type(value) is complex:
        return complex(np.complex64(value))
    if type(value) is Complex:
        return Complex(*[rounded(part, SINGLE) for part in value])
    if type(value) in (float, int):
        near = float(SCALARS[flavour](value))
        return value if near == value else near
    active.get().single = True
    if type(value) is not Node or value.kind is Kind.BOOL or not is_fixed(value):
        return value
    if flavour is HALF:
        refuse("arithmetic in float16 rounds at every step", "Convert to float first")
    return to_single(value)


def promoted(values: list[Any], flavours: list[Flavour | None]) -> list[Any]:
    """The operands of a ufunc. Beside narrow reals alone, Python's numbers become narrow too."""
    strong = {
        flavour
        for value, flavour in zip(values, flavours, strict=True)
        if flavour is not PYTHON and not _is_boolean(value)
    }
    if not strong or not strong.issubset(NARROW):
        return values
    common = SINGLE if SINGLE in strong else HALF
    pairs = zip(values, flavours, strict=True)
    return [rounded(value, common) if flavour is PYTHON else value for value, flavour in pairs]


def _is_boolean(value: Any) -> bool:
    if type(value) is Node:
        return value.kind is Kind.BOOL
    return getattr(value, "dtype", None) == np.bool_


def only_moves(result: Node | Complex, source: Any) -> bool:
    """Whether `result` holds elements of `source` as they are."""
    if isinstance(result, Complex):
        return all(only_moves(part, source) for part in result)
    if isinstance(source, Complex):
        return any(only_moves(result, part) for part in source)
    while result is not source and isinstance(result.operation, View):
        result = result.inputs[0]
    return result is source
