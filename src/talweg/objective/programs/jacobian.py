"""Programs for the Jacobian of a vector, and the Hessian of its weighted sum: dense or sparse."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.graph import Node
from talweg.graph.sparsity import Analysis, Known, NotSparse
from talweg.objective import matrices
from talweg.objective.matrices import Matrix
from talweg.objective.programs.program import function

MOST_ENTRIES = 100_000_000  # that the analysis of a graph may touch; about 3 GB
MOST_DENSE = 50_000_000  # elements in a dense matrix of derivatives
_MOST_KEPT = 5_000_000  # entries, in an analysis that is kept for the next fit
_SMALL = 10_000  # elements, up to which a matrix is dense whatever its zeros
_LARGEST_BLOCK = 1 << 22  # elements in all arrays of a product with several directions
_CALLS = 20
_GATHERING = _CALLS // 4  # what those count for where gathers leave machine code a quarter to gain
_FLOAT = np.dtype(float)

Finish = Callable[[Node], Node] | None


@lru_cache(maxsize=256)
def _program(
    inputs: tuple[Node, ...], output: Node, real: np.dtype, guarded: bool, calls: int = _CALLS
) -> Callable[..., list[Any]]:
    return function(inputs, [output], real, calls, guarded)


def _run(
    inputs: tuple[Node, ...],
    output: Node,
    real: np.dtype,
    values: Sequence[Any],
    calls: int = _CALLS,
) -> Any:
    """By plain products, and again by guarded ones if that gives NaN."""
    (result,) = _program(inputs, output, real, False, calls)(*values)
    if math.isnan(result.max(initial=0)):
        (result,) = _program(inputs, output, real, True, calls)(*values)
    return np.array(result, float)


class _Plan:
    """A sparse Jacobian's graph. It holds for any values with the same indices and zeros."""

    def __init__(
        self, output: Node, varying: tuple[Node, ...], known: Known, limit: float, finish: Finish
    ) -> None:
        self.assumed: dict[Node, Any] = {}

        def noted(node: Node) -> Any:
            value = self.assumed[node] = copy(known(node))
            return value

        analysis = Analysis(varying[0], noted, limit)
        pattern, values = analysis.jacobian(output)
        values = finish(values) if finish else values
        self.work, self.pattern = (
            analysis.work,
            matrices.from_entries(
                np.zeros(pattern.size),
                pattern.rows,
                pattern.columns,
                (output.size, varying[0].size),
            ),
        )
        # What no varying leaf reaches is settled before the first call.
        order = graph.walk([values])
        moving = graph.dependents(order, varying)
        read = [each for node in order if node in moving for each in node.inputs] + [values]
        self.settled = [
            n for n in dict.fromkeys(read) if n not in moving and graph.uniform(n) is None
        ]
        self.indices = {node: analysis.indices[node] for node in order if node in analysis.indices}
        leaves = [graph.leaf(("settled", k), n.shape, n.kind) for k, n in enumerate(self.settled)]
        (self.values,) = graph.rewrite([values], dict(zip(self.settled, leaves, strict=True)))
        self.inputs = (*varying, *leaves)

    def holds(self, known: Known) -> bool:
        return all(np.array_equal(known(node), value) for node, value in self.assumed.items())


@lru_cache(maxsize=6)
def _last_plan(output: Node, varying: tuple[Node, ...], finish: Finish) -> list[_Plan]:
    """A place for it, so that a refit need not find the pattern again."""
    return []


class SparseJacobian:
    """Of `output` by the first of the `varying` leaves, whose values each call gives.

    Raises `NotSparse` if it takes more than `limit` entries. `finish` rewrites the entries' graph.
    """

    def __init__(
        self,
        output: Node,
        varying: tuple[Node, ...],
        fixed: Mapping[Node, Any],
        limit: float,
        real: np.dtype = _FLOAT,
        finish: Finish = None,
    ) -> None:
        moving, limit = graph.dependents(graph.walk([output]), varying), min(limit, MOST_ENTRIES)

        @cache
        def known(node: Node) -> Any:
            if node in moving:
                return None
            (value,) = evaluate([node], fixed, real)
            return value != 0 if node.kind is graph.Kind.REAL else value

        kept = _last_plan(output, varying, finish)
        plan = next((each for each in kept[:] if each.work <= limit and each.holds(known)), None)
        self._plan = plan = plan or _Plan(output, varying, known, limit, finish)
        kept[:] = [plan] if plan.work <= _MOST_KEPT else []
        self.work, self.pattern, self._real = plan.work, plan.pattern, real
        found = evaluate(plan.settled, {**fixed, **plan.indices}, real)
        self._settled = [np.asarray(each, order="C")[()] for each in found]

    def __call__(self, *varying: np.ndarray) -> Matrix:
        values = [*(each.astype(self._real, copy=False)[()] for each in varying), *self._settled]
        found = _run(self._plan.inputs, self._plan.values, self._real, values, _GATHERING)
        return matrices.with_values(self.pattern, found)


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
