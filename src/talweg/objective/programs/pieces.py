"""Cuts the parameters into the pieces that a compiled step keeps apart.

`w[0] + w[1:] @ x` then updates a number in a register and an aligned vector, and a table that is
only indexed can be updated just where a batch touched it.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from talweg import graph
from talweg.graph import Node
from talweg.objective.programs.formula import Formula, sparse_products

_MOST_PIECES = 32  # of one vector


class Piece(NamedTuple):
    leaf: Node
    start: int  # in the flat vector
    readers: tuple[Node, ...] = ()  # the gathers and sparse products, if nothing else reads it

    def of(self, vector: np.ndarray) -> np.ndarray:
        return vector[self.start : self.start + self.leaf.size].reshape(self.leaf.shape)


@lru_cache(maxsize=64)
def split(formula: Formula) -> tuple[Node, tuple[Piece, ...]]:
    """The cost as a function of its pieces, and the pieces, which cover the flat vector."""
    order = graph.walk([formula.cost])
    pieces, replacements, offset = [], {}, 0
    for parameter in formula.parameters:
        stretches = _stretches(parameter, [node for node in order if parameter in node.inputs])
        for start, stop, use in stretches:
            shape = use.shape if use else (stop - start,)
            pieces.append(Piece(graph.leaf(("piece", offset + start), shape), offset + start))
            if use:
                replacements[use] = pieces[-1].leaf
        if not stretches:
            pieces.append(Piece(parameter, offset))
        offset += parameter.size
    (cost,) = graph.rewrite([formula.cost], replacements)
    order, products = graph.walk([cost]), sparse_products([cost], formula.data)
    for k, piece in enumerate(pieces):
        readers = tuple(node for node in order if piece.leaf in node.inputs)
        if all(node.operation is graph.gather or node in products for node in readers):
            pieces[k] = piece._replace(readers=readers)
    return cost, tuple(pieces)


def _stretches(parameter: Node, uses: list[Node]) -> list[tuple[int, int, Node | None]]:
    """A vector's slices and the gaps between them, if it is only read by slices that are apart."""
    if parameter.ndim != 1 or not 0 < len(uses) <= _MOST_PIECES:
        return []
    if any(node.operation is not graph.slice_ or not node.size for node in uses):
        return []
    spans = {
        node: range(at, at + 1) if not node.shape else at for node in uses for at in node.detail
    }
    stretches: list[tuple[int, int, Node | None]] = []
    end = 0
    for node, span in sorted(spans.items(), key=lambda item: item[1].start):
        if span.start < end or span.step != 1:
            return []
        stretches += [(end, span.start, None), (span.start, span.stop, node)]
        end = span.stop
    return [each for each in (*stretches, (end, parameter.size, None)) if each[0] < each[1]]
