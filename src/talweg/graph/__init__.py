"""Array expressions as graphs: nodes, the primitive operations, derivatives and rewrites."""

from talweg.graph import elementwise, loops, routines, special
from talweg.graph.indexing import gather, scatter
from talweg.graph.node import (
    Kind,
    Linear,
    Node,
    Operation,
    Shape,
    constant,
    dependents,
    leaf,
    rewrite,
    siblings,
    walk,
)
from talweg.graph.reductions import Labels, contract, max_, spread, sum_
from talweg.graph.transforms import batch, gradient, pull_back, push_forward, unguarded
from talweg.graph.views import (
    assemble,
    broadcast,
    concatenate,
    full,
    move_axis,
    reshape,
    slice_,
    stack,
    transpose,
    uniform,
)
from talweg.graph.windows import overlap_add, windows

__all__ = [
    "Kind", "Labels", "Linear", "Node", "Operation", "Shape", "assemble", "batch", "broadcast",
    "concatenate", "constant", "contract", "dependents", "elementwise", "full", "gather",
    "gradient", "leaf", "loops", "max_", "move_axis", "overlap_add", "pull_back", "push_forward",
    "reshape", "rewrite", "routines", "scatter", "siblings", "slice_", "special", "spread", "stack",
    "sum_", "transpose", "unguarded", "uniform", "walk", "windows",
]  # fmt: skip
