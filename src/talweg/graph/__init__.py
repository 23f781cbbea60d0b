"""Array expressions as graphs: nodes, the primitive operations, derivatives and rewrites.

Start with `node`: a node is an operation applied to other nodes, and an operation gives its NumPy
meaning, its adjoint (`pull`) and its form for many cases at once (`batch`). From those three,
`transforms` makes gradients, tangents and batches of whole graphs. The operations are in
`elementwise`, `special`, `random`, `views`, `windows`, `indexing`, `reductions`, `routines`,
`sparse` and `loops`.
"""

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
