"""Kinks as constraints: max(a, b) becomes a new variable t, with the rows t ≥ a and t ≥ b.

That is exact wherever a larger t only does harm. Here it is done if the function is linear in the
kink, with factors of that sign. A minimum is treated likewise, and |u| is max(u, −u).
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.graph import Kind, Node
from talweg.graph import elementwise as e

_KINKS = (e.absolute, e.maximum, e.minimum, graph.max_)
_MOST_KINKS = 64  # nodes that are looked at in one function


class Epigraph(NamedTuple):
    """`output` and `rows` are vectors. They depend on x, and on the leaves in `kinks`."""

    output: Node
    rows: Node  # none of which may be negative
    kinks: dict[Node, Node]  # for each new leaf, the function of x that it stands for


def epigraph(output: Node, harm: np.ndarray, x: Node, fixed: Mapping[Node, Any]) -> Epigraph | None:
    """`harm` is 1 where a larger `output` is worse, −1 where a smaller is, and NaN for both."""
    outputs, harms, kinks = [output], [harm], dict[Node, Node]()
    order = graph.walk([output])
    moving = graph.dependents(order, [x])
    found = [n for n in order if n.operation in _KINKS and n in moving and n.kind is Kind.REAL]
    for node in found[::-1][:_MOST_KINKS]:  # the outer ones first, which leaves the inner whole
        hole = graph.leaf(("kink", len(kinks)), node.shape)
        opened = graph.rewrite([graph.concatenate(outputs)], {node: hole})[0]
        sign = -1 if node.operation is e.minimum else 1
        weights = graph.leaf("harm", opened.shape)
        (slope,) = graph.pull_back({opened: weights}, [hole])
        if {x, hole, *kinks}.isdisjoint(graph.walk([slope])):
            (factors,) = evaluate([sign * slope], {**fixed, weights: np.concatenate(harms)})
            if (factors >= 0).all() and factors.any():
                rows = [sign * each for each in _clearances(node, hole)]
                outputs = [*graph.rewrite(outputs, {node: hole}), *rows]
                harms += [np.full(each.size, -1.0) for each in rows]
                kinks[hole] = node
    return Epigraph(outputs[0], graph.concatenate(outputs[1:]), kinks) if kinks else None


def _clearances(node: Node, hole: Node) -> list[Node]:
    """The new variable less each piece, as vectors."""
    pieces = [*node.inputs, -node.inputs[0]] if node.operation is e.absolute else node.inputs
    if node.operation is graph.max_:
        shape = tuple(1 if k in node.detail else n for k, n in enumerate(pieces[0].shape))
        hole = graph.reshape(hole, shape)
    return [graph.reshape(gap := hole - piece, (gap.size,)) for piece in pieces]
