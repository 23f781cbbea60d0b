"""Programs for the Jacobian of a vector, and the Hessian of its weighted sum: dense or sparse."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.graph import Node
from talweg.graph.sparsity import Analysis, NotSparse
from talweg.objective import matrices
from talweg.objective.matrices import Matrix
from talweg.objective.programs.program import function

MOST_ENTRIES = 100_000_000  # that the analysis of a graph may touch; about 3 GB
MOST_DENSE = 50_000_000  # elements in a dense matrix of derivatives
_SMALL = 10_000  # elements, up to which a matrix is dense whatever its zeros
_LARGEST_BLOCK = 1 << 22  # elements in all arrays of a product with several directions
_CALLS = 20
_FLOAT = np.dtype(float)


@lru_cache(maxsize=256)
def _program(
    inputs: tuple[Node, ...], output: Node, real: np.dtype, guarded: bool
) -> Callable[..., list[Any]]:
    return function(inputs, [output], real, _CALLS, guarded)


def _run(inputs: tuple[Node, ...], output: Node, real: np.dtype, values: Sequence[Any]) -> Any:
    """By plain products, and again by guarded ones if that gives NaN."""
    (result,) = _program(inputs, output, real, False)(*values)
    if math.isnan(result.max(initial=0)):
        (result,) = _program(inputs, output, real, True)(*values)
    return np.array(result, float)


class SparseJacobian:
    """Of `output` by the first of the `varying` leaves, whose values each call gives.

    Raises `NotSparse` if it takes more than `limit` entries. `slopes` is as in `Analysis`.
    """

    def __init__(
        self,
        output: Node,
        varying: tuple[Node, ...],
        fixed: Mapping[Node, Any],
        limit: float,
        real: np.dtype = _FLOAT,
        slopes: Callable[[Node], Node] | None = None,
    ) -> None:
        moving = graph.dependents(graph.walk([output]), varying)

        @cache
        def known(node: Node) -> Any:
            return None if node in moving else evaluate([node], fixed, real)[0]

        analysis = Analysis(varying[0], known, min(limit, MOST_ENTRIES))
        pattern, values = analysis.jacobian(output, slopes or (lambda node: node))
        self.work = analysis.work
        self._empty = matrices.from_entries(
            np.zeros(pattern.size), pattern.rows, pattern.columns, (output.size, varying[0].size)
        )
        # What no varying leaf reaches is computed once, here.
        order = graph.walk([values])
        moving = graph.dependents(order, varying)
        read = [each for node in order if node in moving for each in node.inputs] + [values]
        settled = [n for n in dict.fromkeys(read) if n not in moving and graph.uniform(n) is None]
        found = evaluate(settled, {**fixed, **analysis.indices}, real)
        self._settled = [np.asarray(each, order="C")[()] for each in found]
        leaves = [graph.leaf(("settled", k), n.shape, n.kind) for k, n in enumerate(settled)]
        (self._values,) = graph.rewrite([values], dict(zip(settled, leaves, strict=True)))
        self._inputs, self._real = (*varying, *leaves), real

    def __call__(self, *varying: np.ndarray) -> Matrix:
        values = [*(each.astype(self._real, copy=False) for each in varying), *self._settled]
        found = _run(self._inputs, self._values, self._real, values)
        return matrices.with_values(self._empty, found)


class Derivatives:
    """Of a vector `output`, as a function of the vector `x`."""

    def __init__(self, output: Node, x: Node, fixed: Mapping[Node, Any]) -> None:
        self._output, self._x, self._fixed = output, x, fixed
        self._weights = graph.leaf("weights of the rows", output.shape)
        self._slope = _product(output, x, self._weights)
        self.is_linear = x not in graph.walk([self._slope])
        self._constant: Matrix = None

    def values(self, x: np.ndarray) -> np.ndarray:
        inputs, values = (self._x, *self._fixed), [x, *self._fixed.values()]
        return np.array(_program(inputs, self._output, _FLOAT, True)(*values)[0], float)

    def jacobian(self, x: np.ndarray) -> Matrix:
        if self._constant is not None:
            return self._constant
        if self._sparse_jacobian:
            matrix = self._sparse_jacobian(x)
        elif self._output.size <= x.size:
            matrix = self._columns(self._output, self._x, {self._x: x}).T
        else:  # the slope is linear in the weights, so that its own Jacobian is the transpose
            at = {self._x: x, self._weights: np.ones(self._output.size)}
            matrix = self._columns(self._slope, self._weights, at)
        self._constant = matrix if self.is_linear else None
        return matrix

    def hessian(self, x: np.ndarray, weights: np.ndarray) -> Matrix:
        if self._sparse_hessian:
            return self._sparse_hessian(x, weights)
        return self._columns(self._slope, self._x, {self._x: x, self._weights: weights})

    @cached_property
    def _sparse_jacobian(self) -> SparseJacobian | None:
        return self._sparse(self._output, (self._x,))

    @cached_property
    def _sparse_hessian(self) -> SparseJacobian | None:
        return self._sparse(self._slope, (self._x, self._weights))

    def _sparse(self, output: Node, varying: tuple[Node, ...]) -> SparseJacobian | None:
        """None where a dense matrix is small, or would take less work."""
        size = self._x.size
        if output.size * size <= _SMALL or min(output.size, size) <= 2:
            return None
        dense_work = min(output.size, size) * _elements(output)
        try:
            return SparseJacobian(output, varying, self._fixed, dense_work / 10)
        except NotSparse:
            if output.size * size > MOST_DENSE:
                raise ValueError(
                    f"A constraint's derivatives are not sparse, and have {output.size:,} by "
                    f"{size:,} entries. A dense matrix is limited to {MOST_DENSE:,}."
                ) from None
            return None

    def _columns(self, output: Node, by: Node, at: Mapping[Node, np.ndarray]) -> np.ndarray:
        """The transposed Jacobian, from as many of its columns at a time as memory allows."""
        count = output.size
        blocks = -(-count // max(_LARGEST_BLOCK // _elements(output), 1))
        width = -(-count // blocks)
        directions, products = _products(output, by, width)
        inputs, values = (directions, *at, *self._fixed), [*at.values(), *self._fixed.values()]
        columns = [
            _run(inputs, products, _FLOAT, [np.eye(count, width, -start), *values])
            for start in range(0, count, width)
        ]
        return columns[0] if blocks == 1 else np.hstack(columns)[:, :count]


@lru_cache(maxsize=256)
def _elements(output: Node) -> int:
    return sum(node.size for node in graph.walk([output]))


@lru_cache(maxsize=256)
def _product(output: Node, by: Node, direction: Node) -> Node:
    return graph.pull_back({output: direction}, [by])[0]


@lru_cache(maxsize=256)
def _products(output: Node, by: Node, width: int) -> tuple[Node, Node]:
    """A leaf for some directions, and the transposed Jacobian times those."""
    one, many = graph.leaf("seed", output.shape), graph.leaf("seeds", (output.size, width))
    return many, graph.batch([_product(output, by, one)], {one: many}, width)[0]
