"""Which back end runs a loop. The choice rests on a count of work, so that runs repeat.

The unit of work is one element of one cheap NumPy call: about a third of a nanosecond.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

from talweg.backends.loop import Loop, Runner
from talweg.graph import Node, contract, gather, loops, scatter, siblings, windows
from talweg.graph.factorisations import is_written
from talweg.graph.routines import Routine
from talweg.graph.sparse import SparseProduct
from talweg.graph.views import View

_CALL = 2_500  # calling NumPy once
START = 120e6  # loading LLVM, which a process does once
_COMPILE_NODE = 2e6
_LOOP_CALLS = 20  # of a loop in a fit
_SMALL_MATRIX, _MATRIX_IN_LOOP = 8, 200  # rows, up to which ours is faster than LAPACK called anew
_SPARSE = 12  # a stored entry, whose column is far from the last in memory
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
    return sum(map(_work, nodes)) + sum(_work(node) * turns for node, turns in loops.within(nodes))


def tile_work(nodes: Collection[Node]) -> float:
    """`work`, to be scaled by the data's density, and so with the price of each stored entry."""
    sparse = [node for node in nodes if isinstance(node.operation, SparseProduct)]
    return work(nodes) + _SPARSE * sum(node.inputs[0].size for node in sparse)


def kept(nodes: Collection[Node]) -> int:
    """The elements that a backward sweep over these nodes may need, of every turn of a scan."""
    scans = [x for x in nodes if x.operation.is_joint and not x.detail.body.by_tangents]
    inner = sum(node.size * turns for node, turns in loops.within(scans))
    return inner + sum(node.size for node in nodes)


def _work(node: Node) -> float:
    if node.operation is windows:  # a product copies them, a few elements at a time
        return 6 * node.size
    if not node.inputs or isinstance(node.operation, View) or node.operation.is_joint:
        return 0
    touched = max(node.size, *[each.size for each in node.inputs])
    if node.operation is contract:
        return touched / 2 + multiplications(node) / 8
    if node.operation in (gather, scatter):
        return 6 * (node if node.operation is gather else node.inputs[0]).size
    return touched * (40 if node.operation.name in _SLOWER else 6 if is_slow(node) else 1)


def worth_compiling(
    nodes: Collection[Node], repeats: float, calls: float, overhead: int = -10, besides: float = 0
) -> bool:
    """Whether to compile nodes whose elements are computed `repeats` times in each of `calls`.

    Compiling would save the work `besides` too.
    """
    inner = list(loops.within(nodes))
    products = sum(multiplications(node) / 8 for node in nodes if node.operation is contract)
    saved = (work(nodes) - products) * repeats + _CALL * (len(nodes) + overhead)
    saved += _CALL * sum(turns for _, turns in inner)
    return _pays(saved * calls + besides, nodes, [node for node, _ in inner])


def is_long(run: Collection[Node]) -> bool:
    """Whether a loop is worth compiling alone, in a graph that NumPy runs."""
    return worth_compiling(run, 1, _LOOP_CALLS)


def worth_compiling_whole(nodes: Collection[Node], calls: float) -> bool:
    """Whether to compile all of a graph, given that its long loops are compiled in any case.

    The arrays around a long scan have short axes, on which NumPy is slow. A loop in forward mode
    is best left alone, since the gradient and the Gauss-Newton matrix then share it.
    """
    long = [run for run in siblings(nodes) if is_long(run)]
    modes = {run[0].detail.body.by_tangents for run in long}
    return True not in modes and worth_compiling(nodes, 1, math.inf if long else calls)


def _pays(saved: float, outer: Collection[Node], inner: Collection[Node]) -> bool:
    size = len(outer) + len(inner)
    for nodes, largest in ((outer, _SMALL_MATRIX), (inner, _MATRIX_IN_LOOP)):
        routines = [node for node in nodes if isinstance(node.operation, Routine)]
        if not all(is_written(node, largest) for node in routines):
            return False
        size += 20 * len(routines)
    if not saved > START + _COMPILE_NODE * size * (1 + size / 1000):
        return False
    from talweg.backends.native import jit

    return jit.is_allowed()


def runner(loop: Loop, tables: Sequence[Any], ordered: bool, native: bool) -> Runner:
    """Machine code if it is asked for and the loop can be lowered, else the interpreter."""
    if not native:
        return loop.interpret
    from talweg.backends.native import arguments, jit

    return jit.compiled(loop, arguments.layouts(tables), ordered) or loop.interpret
