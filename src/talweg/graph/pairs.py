"""Complex rows, which enter a graph as pairs of reals along a last axis."""

from typing import Any

import numpy as np

from talweg.graph.node import Node, Shape, leaf
from talweg.graph.views import slice_, whole_window


def paired(value: Any) -> Any:
    """A complex array as a view of its pairs. Anything else stays as it is."""
    if value.dtype.kind != "c":
        return value
    return np.asarray(value)[..., None].view(value.real.dtype)


def pair_leaf(position: int, shape: Shape) -> Node:
    """One row of a complex table."""
    return leaf(("pairs", position), (*shape, 2))


def is_pair_leaf(node: Node) -> bool:
    return node.operation is leaf and isinstance(node.detail, tuple) and node.detail[0] == "pairs"


def unpaired(node: Node) -> tuple[Node, Node]:
    """The real and the imaginary parts."""
    whole = whole_window(node.shape[:-1])
    return slice_(node, (*whole, 0)), slice_(node, (*whole, 1))
