"""Which back end runs a loop. The choice rests on a count of work, so that runs repeat.

The unit of work is one element of one cheap NumPy call: about a third of a nanosecond.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

from talweg.backends.loop import Loop, Runner
from talweg.graph import Node, contract, gather, scatter, windows
from talweg.graph.routines import Routine
from talweg.graph.views import View

_CALL = 2_500  # calling NumPy once
_COMPILE, _COMPILE_NODE = 120e6, 2e6  # starting LLVM, and compiling one node
_SLOW = {
    "exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "power", "softplus", "sigmoid",
    "random_bits",
}  # fmt: skip
_SLOWER = {"gammaln", "polygamma", "erf", "erfc", "log_ndtr", "j0", "j1", "ndtri"}


def is_slow(node: Node) -> bool:
    """Whether `node` is a transcendental function."""
    return node.operation.name in _SLOW or node.operation.name in _SLOWER


def multiplications(node: Node) -> int:
    """The size of a contraction."""
    a, b = node.inputs
    labels = node.detail.left + node.detail.right
    return math.prod(dict(zip(labels, a.shape + b.shape, strict=True)).values())


def work(nodes: Collection[Node]) -> float:
    """What NumPy spends on the elements of these nodes."""
    return sum(map(_work, nodes))


def _work(node: Node) -> float:
    if node.operation is windows:  # a product copies them, a few elements at a time
        return 6 * node.size
    if not node.inputs or isinstance(node.operation, View):
        return 0
    touched = max(node.size, *[each.size for each in node.inputs])
    if node.operation is contract:
        return touched / 2 + multiplications(node) / 8
    if node.operation in (gather, scatter):
        return 6 * (node if node.operation is gather else node.inputs[0]).size
    return touched * (40 if node.operation.name in _SLOWER else 6 if is_slow(node) else 1)


def worth_compiling(
    nodes: Collection[Node], repeats: float, calls: float, overhead: int = -10
) -> bool:
    """Whether to compile nodes whose elements are computed `repeats` times in each of `calls`."""
    if any(isinstance(node.operation, Routine) for node in nodes):
        return False
    products = sum(multiplications(node) / 8 for node in nodes if node.operation is contract)
    saved = (work(nodes) - products) * repeats + _CALL * (len(nodes) + overhead)
    if not saved * calls > _COMPILE + _COMPILE_NODE * len(nodes) * (1 + len(nodes) / 1000):
        return False
    from talweg.backends.native import jit

    return jit.is_allowed()


def runner(loop: Loop, tables: Sequence[Any], ordered: bool, native: bool) -> Runner:
    """Machine code if it is asked for and the loop can be lowered, else the interpreter."""
    if not native:
        return loop.interpret
    from talweg.backends.native import arguments, jit

    return jit.compiled(loop, arguments.layouts(tables), ordered) or loop.interpret
