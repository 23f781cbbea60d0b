"""What the axes of a cost's arrays run over: the parameters, or the observations in some order."""

from __future__ import annotations

import math
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence

from talweg import graph
from talweg.graph import Node
from talweg.graph import elementwise as e

Axes = frozenset[int]
Route = tuple[Hashable, ...]  # the slices and indices by which an array's elements are picked

_MOST_PICKS = 2  # on a route that is followed


def parameter_axes(
    order: Sequence[Node], moving: Container[Node], observed: Container[Node]
) -> dict[Node, Axes]:
    """The axes of each node that descend from an axis of the parameters."""
    axes: dict[Node, Axes] = {}
    for node in order:
        if node not in moving:
            continue
        if node in observed or node.operation is graph.broadcast:
            found = {
                new
                for k, each in enumerate(node.inputs)
                for old, new in _kept_axes(node, k).items()
                if old in axes.get(each, ())
            }
        else:
            found = set(range(node.ndim))
        axes[node] = frozenset(axis for axis in found if node.shape[axis] > 1)
    return axes


def _kept_axes(node: Node, position: int) -> dict[int, int]:
    """Where the axes of one input are in `node`. Nothing is known of other operations."""
    operation, x = node.operation, node.inputs[position]
    old = list(range(x.ndim))
    if isinstance(operation, e.Elementwise) or operation is graph.broadcast:
        return {axis: axis + node.ndim - x.ndim for axis in old}
    if operation is graph.gather and position == 0:
        return {axis: axis + node.ndim - x.ndim for axis in old[len(node.inputs) - 1 :]}
    if operation is graph.contract:
        own, result = node.detail[position], node.detail.result
        return {axis: result.index(label) for axis, label in enumerate(own) if label in result}
    if operation is graph.reshape:
        places = {(math.prod(node.shape[:k]), n): k for k, n in enumerate(node.shape)}
        keys = {axis: (math.prod(x.shape[:axis]), x.shape[axis]) for axis in old}
        return {axis: places[key] for axis, key in keys.items() if key in places}
    if operation is graph.assemble:
        window = node.detail[1][position]
        return dict(enumerate(k for k, part in enumerate(window) if isinstance(part, range)))
    if operation is graph.transpose:
        kept = node.detail
    elif operation is graph.slice_:
        kept = [axis for axis in old if isinstance(node.detail[axis], range)]
    elif operation in (graph.sum_, graph.max_):
        kept = [axis for axis in old if axis not in node.detail]
    else:
        kept = []
    return {axis: place for place, axis in enumerate(kept)}


def longest_mixed(order: Sequence[Node], moving: Container[Node]) -> int:
    """The longest axis along which some node may combine or move elements that are `moving`."""
    lengths = (
        length
        for node in order
        for k, x in enumerate(node.inputs)
        if x in moving
        for axis, length in enumerate(x.shape)
        if axis not in _kept_axes(node, k)
    )
    return max(lengths, default=0)


def pooled_length(node: Node, moving: Container[Node], inner: dict[Node, Axes]) -> int:
    """How many elements a sum or a product adds up, along axes that are not the parameters'."""
    if node.operation not in (graph.sum_, graph.contract):
        return 0
    lengths = [
        math.prod(
            length
            for axis, length in enumerate(x.shape)
            if axis not in _kept_axes(node, k) and axis not in inner[x]
        )
        for k, x in enumerate(node.inputs)
        if x in moving
    ]
    return max(lengths, default=0)


def ancestors(arrays: Iterable[Node], length: int) -> Iterator[tuple[Node, Route]]:
    """The arrays from which these get an axis of that `length`, each with the way there.

    Two arrays that share such a pair have their elements in the same order.
    """
    ahead: list[tuple[Node, Route]] = [(array, ()) for array in arrays]
    seen = set()
    while ahead:
        node, route = place = ahead.pop()
        if place in seen or len(route) > _MOST_PICKS or max(node.shape, default=0) < length:
            continue
        seen.add(place)
        yield place
        ahead += [(x, route + _picks(node, k)) for k, x in enumerate(node.inputs)]


def _picks(node: Node, position: int) -> Route:
    if node.operation is graph.gather and position == 0:
        return (node.inputs[1:],)
    if node.operation is graph.slice_:
        window, shape = node.detail, node.inputs[0].shape
    elif node.operation is graph.assemble:
        window, shape = node.detail[1][position], node.shape
    else:
        return ()
    parts = zip(window, shape, strict=True)
    return tuple(part for part, n in parts if isinstance(part, range) and part != range(n))
