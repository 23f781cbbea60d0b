"""The whole Hessian of a sum over rows, by way of the few values through which a row sees w.

A row's cost reads the parameters through *channels*: linear predictors aᵀS, for a vector a of the
row's data and a matrix S that all rows share, and shared values S that it reads as they are. Let
C be the row's small Hessian by its channels. The block of the Hessian by two predictors' matrices
is then Σ a·C·aᵀ: one matrix product, however long the formula between them.
"""

from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from talweg import graph
from talweg.backends.loop import all_live, live
from talweg.graph import Labels, Node, elementwise
from talweg.graph.sparse import is_sparse
from talweg.graph.transforms import differentiable
from talweg.objective.programs.formula import Formula
from talweg.objective.rewrites import squares

_MOST_PREDICTORS = 32  # each pair of them has a product of its own


class Channel(NamedTuple):
    node: Node  # as the cost has it
    shared: Node  # S; for a predictor it has the shape (features, outputs)
    features: Node | None = None  # a


@lru_cache(maxsize=128)
def channels(formula: Formula, cost: Node) -> tuple[Channel, ...]:
    """Those of `cost`, a function of `formula.x`, with the predictors first.

    Empty where a row reads only part of a table, or where there are too many.
    """
    order = graph.walk([cost])
    moving, per_row = differentiable(order, [formula.x]), graph.dependents(order, formula.data)
    found: dict[Node, Channel] = {}
    for node in [node for node in order if node in moving and node in per_row]:
        for k, each in enumerate(node.inputs):
            if each in per_row or each not in moving:
                continue
            if node.operation is graph.gather or any(map(is_sparse, node.inputs)):
                return ()
            other = node.inputs[1 - k] if node.operation is graph.contract else each
            labels = node.detail
            if other not in moving and other.ndim == 1 and labels[1 - k] not in labels.result:
                axes = tuple(map(labels[k].index, labels[1 - k] + labels.result))
                matrix = graph.reshape(graph.transpose(each, axes), (other.size, node.size))
                found[node] = Channel(node, matrix, other)
            else:
                found[each] = Channel(each, each)
    predictors = [channel for channel in found.values() if channel.features]
    size = sum(channel.shared.size for channel in found.values())
    if size > 4 * formula.x.size + 16 or len(predictors) > _MOST_PREDICTORS:
        return ()
    return (*predictors, *[channel for channel in found.values() if not channel.features])


def hessian_times(formula: Formula, cost: Node, tile: int, direction: Node) -> Node:
    """The Hessian of the sum of `cost` times `direction`, which the sum itself does not involve."""
    x, found = formula.x, channels(formula, cost)
    slope, curvature = _by_channels(formula, cost, tile)
    shared = graph.concatenate([graph.reshape(each.shared, (each.shared.size,)) for each in found])
    # The chain rule: Jᵀ·curvature·J, for the Jacobian J of `shared`, plus the bend of `shared`.
    weights = graph.leaf("weights of the shared values", shared.shape)
    (back,) = graph.pull_back({shared: weights}, [x])
    moved, bend = graph.pull_back({back: direction}, [weights, x])
    pushed = graph.contract(curvature, moved, Labels("ij", "j", "i", True))
    return graph.rewrite([back], {weights: pushed})[0] + graph.rewrite([bend], {weights: slope})[0]


def _by_channels(formula: Formula, cost: Node, tile: int) -> tuple[Node, Node]:
    """The gradient and the Hessian of the sum, by all elements of the channels' shared values."""
    found = channels(formula, cost)
    slopes, local = _local_derivatives(formula, cost, tile)
    features = [formula.batched([a], tile)[0] if a else None for _, _, a in found]
    rows = _spans([each.shared.size for each in found])
    # A column of blocks for each predictor, and one for all the other channels together.
    predictors = [each for each in found if each.features]
    rest = [sum(each.node.size for each in found[len(predictors) :])] * (not features[-1])
    columns = _spans([each.shared.size for each in predictors] + rest)
    inner = _spans([each.node.size for each in predictors] + rest)
    parts, windows = [], []
    for i, a in enumerate(features):
        for j, b in enumerate(features[: len(columns)]):
            if b and (not a or j < i):
                continue  # the transpose of another block
            block = graph.slice_(local[i], (*map(range, local[i].shape[:-1]), inner[j]))
            if a and b:
                block = _between(a, block, b, list(formula.tiles(tile).values()))
            elif a:
                block = graph.contract(a, block, Labels("at", "ptq", "apq", True))
            block = elementwise.total(graph.reshape(block, (len(rows[i]), len(columns[j]))))
            parts.append(block)
            windows.append((rows[i], columns[j]))
            if a and i != j:
                parts.append(graph.transpose(block, (1, 0)))
                windows.append((columns[j], rows[i]))
    sums = [
        graph.contract(a, slope, Labels("at", "pt", "ap", True)) if a else slope
        for a, slope in zip(features, slopes, strict=True)
    ]
    flat = [graph.reshape(elementwise.total(each), (each.size,)) for each in sums]
    return graph.concatenate(flat), graph.assemble(parts, (rows[-1].stop,) * 2, windows)


def _between(a: Node, local: Node, b: Node, rows: list[Node]) -> Node:
    """Σ a·C·b over a tile, with the axes (features, outputs, features, outputs)."""
    outputs, tile, others = local.shape
    (whole,) = all_live([local], tile)
    if whole in graph.dependents(graph.walk([whole]), rows):
        if a.shape[0] < outputs * others:  # of the two ways to pair the factors, the smaller
            pairs = graph.contract(a, b, Labels("at", "bt", "abt"))
            return graph.contract(pairs, local, Labels("abt", "ptq", "apbq", True))
        scaled = graph.contract(local, b, Labels("ptq", "bt", "ptbq", True))
        return graph.contract(a, scaled, Labels("at", "ptbq", "apbq", True))
    # Least squares has one C for all rows, which leaves a product that BLAS knows as symmetric.
    gram = graph.contract(a, elementwise.select(live(tile), b, 0), Labels("at", "bt", "ab"))
    first = graph.slice_(whole, (range(outputs), 0, range(others)))
    return graph.contract(gram, first, Labels("ab", "pq", "apbq", True))


def _local_derivatives(formula: Formula, cost: Node, tile: int) -> tuple[list[Node], list[Node]]:
    """For each channel, the slope by it, and that slope's derivatives by all channels' elements.

    A predictor's have the shapes (outputs, rows) and (outputs, rows, elements). The others' are
    already summed over the tile's rows.
    """
    found = channels(formula, cost)
    holes = [graph.leaf(("channel", k), (each.node.size,)) for k, each in enumerate(found)]
    leaves = [
        graph.leaf(hole.detail, (hole.size, tile)) if each.features else hole
        for hole, each in zip(holes, found, strict=True)
    ]
    (opened,) = graph.rewrite(
        [cost], {c.node: graph.reshape(x, c.node.shape) for c, x in zip(found, holes, strict=True)}
    )
    per_row = {hole: leaf for hole, leaf in zip(holes, leaves, strict=True) if leaf is not hole}
    slopes = graph.gradient(graph.sum_(formula.counted(opened, tile, per_row)), leaves)
    spans = _spans([hole.size for hole in holes])
    size = spans[-1].stop
    direction = graph.leaf("direction of the channels", (size,))
    seeds: dict[Node, Node] = {}
    for slope, span in zip(slopes, spans, strict=True):
        part = graph.reshape(graph.slice_(direction, (span,)), (len(span), 1)[: slope.ndim])
        seeds[slope] = graph.broadcast(part, slope.shape) + seeds.get(slope, 0.0)
    products = squares.zero_residuals(graph.pull_back(seeds, leaves))
    local = graph.batch(products, {direction: graph.constant(np.eye(size))}, size)
    values = {
        leaf: graph.reshape(
            formula.batched([c.node], tile)[0] if c.features else c.node, leaf.shape
        )
        for leaf, c in zip(leaves, found, strict=True)
    }
    closed = graph.rewrite([*squares.zero_residuals(slopes), *local], values)
    return closed[: len(found)], closed[len(found) :]


def _spans(sizes: list[int]) -> list[range]:
    return [range(stop - size, stop) for size, stop in zip(sizes, accumulate(sizes), strict=True)]


def widest(found: tuple[Channel, ...]) -> int:
    """The most elements that one row takes in the products with its features."""
    shapes = [each.shared.shape for each in found if each.features] or [(0, 0)]
    return max(features * min(features, outputs**2) for features, outputs in shapes)
