"""Takes a graph's small arrays apart into numbers.

Derivatives then leave out what is zero and share what is symmetric, and a batch of the graph is
elementwise.
"""

import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from talweg.graph.elementwise import Elementwise, chain, logical_or, multiply
from talweg.graph.node import Kind, Node, constant, walk
from talweg.graph.reductions import contract, sum_
from talweg.graph.views import View, assemble, broadcast, reshape, slice_, stack, transpose

_SMALL = 64  # elements
_MOST = 2000  # of all small arrays together


def in_scalars(outputs: Sequence[Node], given: Mapping[Node, Sequence[Node]]) -> list[Node]:
    """The same values, where some leaves are `given` as their elements in C order."""
    order, parts = walk(outputs), {n: _array(each, n) for n, each in given.items()}
    is_affordable = sum(node.size for node in order if 1 < node.size <= _SMALL) <= _MOST
    whole: dict[Node, Node] = {}

    def joined(node: Node) -> Node:
        if node not in whole:
            elements = parts[node].ravel().tolist()
            whole[node] = reshape(stack(elements) if node.size > 1 else elements[0], node.shape)
        return whole[node]

    def split(node: Node) -> np.ndarray:
        if node not in parts:
            parts[node] = _array([_element(whole[node], at) for at in np.ndindex(node.shape)], node)
        return parts[node]

    for node in (node for node in order if node not in parts):
        is_small = all(0 < each.size <= _SMALL for each in (node, *node.inputs))
        if is_affordable and is_small and _splits(node):
            parts[node] = np.asarray(_elements(node, [*map(split, node.inputs)]), object)
        else:
            inputs = [*map(joined, node.inputs)]
            whole[node] = node.operation.rebuild(node, inputs) if inputs else node
    return [*map(joined, outputs)]


def _array(elements: Sequence[Node], like: Node) -> np.ndarray:
    return np.array(elements, object).reshape(like.shape)


def _element(node: Node, index: tuple[int, ...]) -> Node:
    return constant(node.detail[index]) if node.operation is constant else slice_(node, index)


def _splits(node: Node) -> bool:
    moves = reshape, transpose, broadcast, slice_, assemble, sum_, contract
    return isinstance(node.operation, Elementwise) or node.operation in moves


def _elements(node: Node, inputs: list[np.ndarray]) -> Any:
    """The elements of `node`, as an array of scalar nodes, from those of its inputs."""
    operation = node.operation
    if operation is broadcast:
        return np.broadcast_to(inputs[0], node.shape)
    if isinstance(operation, View) or operation is sum_:
        return operation.function(node, np.dtype(float))(inputs[0])
    if operation is assemble:
        return _assembled(node, inputs)
    if operation is contract:
        return _contracted(node, *inputs)
    columns = [np.broadcast_to(each, node.shape).flat for each in inputs]
    return _array([operation.rebuild(node, each) for each in zip(*columns, strict=True)], node)


def _assembled(node: Node, parts: list[np.ndarray]) -> np.ndarray:
    result = _array([constant(0, node.kind)] * node.size, node)
    add = logical_or if node.kind is Kind.BOOL else operator.add
    for part, window in zip(parts, node.detail[1], strict=True):
        places = itertools.product(*[[at] if isinstance(at, int) else at for at in window])
        for place, element in zip(places, part.flat, strict=True):
            result[place] = add(result[place], element)
    return result


def _contracted(node: Node, a: np.ndarray, b: np.ndarray) -> Any:
    left, right, result, guarded = node.detail
    axes = "".join(dict.fromkeys(result + left + right))  # those that are summed come last

    def spread(x: np.ndarray, own: str) -> np.ndarray:
        shape = [x.shape[own.index(k)] if k in own else 1 for k in axes]
        return x.transpose([own.index(k) for k in axes if k in own]).reshape(shape)

    times = np.frompyfunc(chain if guarded else multiply, 2, 1)
    return times(spread(a, left), spread(b, right)).reshape(*node.shape, -1).sum(axis=-1)
