"""What a cost's graph shows about its shape: whether it is quadratic, or linear between kinks."""

import math
from functools import lru_cache

from talweg import graph
from talweg.graph import elementwise as e
from talweg.graph.views import View
from talweg.objective.cost import Cost
from talweg.objective.formula import Formula
from talweg.objective.traced import TracedCost

_SUMS = (e.add, e.subtract, e.negative, graph.sum_, graph.assemble, graph.routines.cumsum)
_PRODUCTS = (e.multiply, e.chain, graph.contract)
_CHOICES = (e.select, graph.gather, graph.scatter)
_KINKS = (e.absolute, e.maximum, e.minimum, graph.max_)
_STEPS = (e.less, e.less_equal, e.equal, e.sign)


def is_quadratic(cost: Cost) -> bool:
    """Whether the Hessian is the same everywhere."""
    degree, pieces = _shape(cost.formula) if isinstance(cost, TracedCost) else (math.inf, False)
    return degree <= 2 and not pieces


def is_piecewise_linear(cost: Cost) -> bool:
    degree, pieces = _shape(cost.formula) if isinstance(cost, TracedCost) else (math.inf, False)
    return degree <= 1 and pieces


@lru_cache(maxsize=128)
def _shape(formula: Formula) -> tuple[float, bool]:
    """The cost's degree as a polynomial in the parameters, and whether it is one only in pieces."""
    degrees: dict[graph.Node, float] = dict.fromkeys(formula.parameters, 1)
    pieces = False
    for node in graph.walk([formula.cost]):
        if node in degrees or degrees.keys().isdisjoint(node.inputs):
            continue
        operation, inputs = node.operation, [degrees.get(each, 0) for each in node.inputs]
        pieces = pieces or operation in _KINKS
        if operation in _STEPS or node.kind is not graph.Kind.REAL or not any(inputs):
            pieces, degree = True, 0.0
        elif operation in (*_SUMS, *_CHOICES, *_KINKS) or isinstance(operation, View):
            degree = max(inputs)
        elif operation in _PRODUCTS:
            degree = sum(inputs)
        elif operation is e.square:
            degree = 2 * inputs[0]
        elif operation is e.divide and not inputs[1]:
            degree = inputs[0]
        else:
            return math.inf, pieces
        degrees[node] = degree
    return degrees.get(formula.cost, 0), pieces
