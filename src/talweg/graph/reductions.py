"""Sums, maxima and contractions of tensors.

A sum of products is built as a contraction, so that it runs as a matrix product where it can.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from talweg.graph.elementwise import cast, chain, equal, multiply, negative, select
from talweg.graph.node import OPERATORS, Kind, Linear, Node, Operation, Shape, make
from talweg.graph.views import broadcast, full, reshape, transpose, uniform

Axes = tuple[int, ...]  # sorted and non-negative
_MOST_FACTORS = 16
_SMALL_PRODUCT = 512  # multiplications; a batch of smaller products is quicker by `np.einsum`


def _without(shape: Shape, axes: Axes) -> Shape:
    return tuple(length for axis, length in enumerate(shape) if axis not in axes)


def _restore(x: Node, node: Node) -> Node:
    """`x`, shaped like the reduction `node`, with the reduced axes back at length one."""
    shape = node.inputs[0].shape
    return reshape(x, tuple(1 if axis in node.detail else n for axis, n in enumerate(shape)))


def _is_long_product(x: Node) -> bool:
    """Whether a loop has made `x`. Taking its factors out of a sum would recurse once for each."""
    for _ in range(_MOST_FACTORS):
        if x.operation not in (multiply, chain, negative, reshape):
            return False
        x = max(x.inputs, key=lambda factor: factor.size)
    return True


class Sum(Operation):
    name = "sum"
    linear = Linear.ALL

    def __call__(self, x: Node, axes: Axes | None = None) -> Node:
        axes = tuple(range(x.ndim)) if axes is None else axes
        x, shape = cast(x, max(x.kind, Kind.INTEGER)), _without(x.shape, axes)
        count = math.prod(x.shape[axis] for axis in axes)
        if count == 1:
            return reshape(x, shape)
        if not x.size:
            return full(shape, 0, x.kind)
        if (value := uniform(x)) is not None:
            return full(shape, value * count, x.kind)
        if x.operation is negative:
            return -self(x.inputs[0], axes)
        if x.operation in (multiply, chain) and x.kind is Kind.REAL and not _is_long_product(x):
            return reshape(self._of_product(x, axes), shape)
        return make(self, (x,), shape, x.kind, axes)

    def _of_product(self, x: Node, axes: Axes) -> Node:
        """A sum of products as a contraction, which never holds the products."""
        operands, labels = [], []
        for factor in x.inputs:
            long = [axis for axis in range(-factor.ndim, 0) if factor.shape[axis] != 1]
            operands.append(reshape(factor, tuple(factor.shape[axis] for axis in long)))
            labels.append("".join(ascii_letters[axis + x.ndim] for axis in long))
        kept = [axis for axis in range(x.ndim) if axis not in axes and x.shape[axis] != 1]
        result = "".join(ascii_letters[axis] for axis in kept)
        return contract(
            operands[0], operands[1], Labels(labels[0], labels[1], result, x.operation is chain)
        )

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        return partial(np.add.reduce, axis=node.detail)

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        return broadcast(_restore(adjoint, node), node.inputs[0].shape)


class Max(Operation):
    """The largest element. NaN wins, and a tie splits the adjoint evenly."""

    name = "max"

    def __call__(self, x: Node, axes: Axes | None = None) -> Node:
        axes = tuple(range(x.ndim)) if axes is None else axes
        shape, count = _without(x.shape, axes), math.prod(x.shape[axis] for axis in axes)
        if not count:
            raise ValueError("an empty array has no maximum")
        return reshape(x, shape) if count == 1 else make(self, (x,), shape, x.kind, axes)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        return partial(np.maximum.reduce, axis=node.detail)

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        wins = equal(node.inputs[0], _restore(node, node))
        return select(wins, _restore(adjoint / sum_(cast(wins, Kind.REAL), node.detail), node), 0)


class Labels(NamedTuple):
    """A letter for each axis, as in `np.einsum`. None repeats within an operand."""

    left: str
    right: str
    result: str
    guarded: bool = False  # multiply with `chain`

    @property
    def spare(self) -> str:
        """A letter that a node's labels do not use, as those are the first of the alphabet."""
        return ascii_letters[len(set(self.left + self.right))]


class Contract(Operation):
    """`np.einsum` of two operands. Axes with one letter have one length."""

    name = "contract"
    linear = Linear.EACH

    def __call__(self, a: Node, b: Node, labels: Labels) -> Node:
        left, right, result, guarded = labels
        lengths = dict(zip(left + right, a.shape + b.shape, strict=True))
        shape = tuple(lengths[label] for label in result)
        if not (a.size and b.size) or (guarded and 0 in (uniform(a), uniform(b))):
            return full(shape, 0)
        # Axes of length one, and those that one operand sums alone, take no part in the product.
        kept = [
            label
            for label, length in lengths.items()
            if length != 1 and (left + right + result).count(label) > 1
        ]
        a, b = (
            sum_(cast(x, Kind.REAL), tuple(k for k, label in enumerate(own) if label not in kept))
            for x, own in ((a, left), (b, right))
        )
        renamed = dict(zip(kept, ascii_letters, strict=False))
        left, right, result = ("".join(renamed.get(k, "") for k in own) for own in labels[:3])
        if len(kept) == len(result):
            product = chain if guarded else multiply
            return reshape(product(spread(a, left, result), spread(b, right, result)), shape)
        core = tuple(length for length in shape if length != 1)
        node = make(self, (a, b), core, Kind.REAL, Labels(left, right, result, guarded))
        return reshape(node, shape)

    def unguarded(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        return _product(node)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        plain = _product(node)
        if not node.detail.guarded:
            return plain

        def guarded(a: Any, b: Any) -> Any:
            """A factor that is not finite counts only where it meets one that is not zero."""
            bad_a, bad_b = ~np.isfinite(a), ~np.isfinite(b)
            spoiled = plain(bad_a, b != 0) | plain(a != 0, bad_b)
            finite = plain(np.where(bad_a, 0, a), np.where(bad_b, 0, b))
            return np.where(spoiled, plain(a, b), finite)[()]

        return guarded

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        labels = node.detail
        other = 1 - position
        return self(
            adjoint,
            node.inputs[other],
            Labels(labels.result, labels[other], labels[position], True),
        )

    def batch(self, node: Node, inputs: Sequence[Node], size: int) -> Node:
        left, right, result, guarded = node.detail
        (a, b), new = inputs, node.detail.spare
        if a.ndim > len(left):
            left += new
        if b.ndim > len(right):
            right += new
        return self(a, b, Labels(left, right, result + new, guarded))


def spread(x: Node, labels: str, result: str) -> Node:
    """`x` arranged to broadcast against an array with the axes `result`."""
    if not labels:
        return x
    ordered = transpose(x, tuple(labels.index(label) for label in result if label in labels))
    return reshape(ordered, tuple(x.shape[labels.index(k)] if k in labels else 1 for k in result))


def _product(node: Node) -> Callable[[Any, Any], Any]:
    """The contraction as a matrix product where BLAS can do it, else as `np.einsum`."""
    left, right, result, _ = node.detail
    a, b = node.inputs
    lengths = dict(zip(left + right, a.shape + b.shape, strict=True))
    both = [label for label in result if label in left and label in right]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]
    inner = [label for label in left if label not in result]
    height, width, depth = (math.prod(lengths[k] for k in own) for own in (rows, columns, inner))
    if both and (min(height, width) == 1 or height * width * depth < _SMALL_PRODUCT):
        return partial(np.einsum, f"{left},{right}->{result}")
    if (a.ndim, b.ndim) == (1, 1):
        return np.ndarray.dot
    if sorted((a.ndim, b.ndim)) == [1, 2]:
        in_order = left[-1] == right[0]  # as `a @ b` needs the axis that is summed
        return operator.matmul if in_order else lambda a, b: b @ a
    batch = [lengths[label] for label in both]
    axes_a = [left.index(label) for label in both + rows + inner]
    axes_b = [right.index(label) for label in both + inner + columns]
    shape = [lengths[label] for label in both + rows + columns]
    axes = [(both + rows + columns).index(label) for label in result]

    def product(a: Any, b: Any) -> Any:
        a = a.transpose(axes_a).reshape(*batch, height, depth)
        b = b.transpose(axes_b).reshape(*batch, depth, width)
        # The longer side goes innermost, where NumPy's elementwise loops run.
        matrix = a @ b if both or width >= height else (b.T @ a.T).T
        return matrix.reshape(shape).transpose(axes)[()]

    return product


sum_ = OPERATORS["sum"] = Sum()
max_ = Max()
contract = Contract()
