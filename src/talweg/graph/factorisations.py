"""Routines written out in simpler operations, so that machine code can hold them.

Their derivatives still come from the routines' own rules. A matrix lies along the first two axes,
and each step treats all of it alike, with masks for the rows that take part.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from talweg.graph import elementwise as e
from talweg.graph import routines
from talweg.graph.indexing import gather
from talweg.graph.loops import scan
from talweg.graph.node import Kind, Node, Operation, constant, leaf
from talweg.graph.reductions import max_, sum_
from talweg.graph.views import (
    broadcast,
    concatenate,
    full,
    move_axis,
    reshape,
    slice_,
    whole_window,
    with_unit_axes,
    zeros_like,
)

_STEP = leaf("step of a factorisation", (), Kind.INTEGER)


def written_out(node: Node) -> Node:
    """A node that has the value of `node` without its routine, if there is one."""
    return _WRITERS[node.operation](*node.inputs) if node.operation in _WRITERS else node


def is_written(node: Node, largest: int) -> bool:
    """Whether a routine can be written out, with a matrix of at most this many rows."""
    small = node.operation is routines.cumsum or node.inputs[0].shape[0] <= largest
    return node.operation in _WRITERS and small


def _row_numbers(matrix: Node) -> Node:
    return with_unit_axes(np.arange(matrix.shape[0]), matrix.ndim)


def _column(matrix: Node) -> Node:
    """The column of this step, still as a matrix."""
    column = gather(move_axis(matrix, 1, 0), _STEP)
    return reshape(column, (matrix.shape[0], 1, *matrix.shape[2:]))


def _steps(
    first: Node, matrix: Node, new: Node, *records: Node, backwards: bool = False
) -> list[Node]:
    """The last value of `matrix`, which starts as `first` and becomes `new` in a step for each
    row; and then the `records` of all steps."""
    count = matrix.shape[0]
    steps = {_STEP: constant(np.arange(count))}
    finals, recorded = scan(count, {matrix: first}, {matrix: new}, steps, records, backwards)
    return [finals[matrix], *recorded]


class _Triangular(NamedTuple):
    matrix: Node
    pivots: Node
    signs: Node  # −1 for a step that swaps two rows


def _eliminated(first: Node) -> _Triangular:
    """Gaussian elimination with partial pivoting. Further columns are carried along."""
    matrix, count = leaf("eliminated", first.shape), first.shape[0]
    rows, column = _row_numbers(first), _column(matrix)
    sizes = e.select(rows >= _STEP, e.absolute(column), -1.0)
    best = -max_(e.select(sizes < max_(sizes, (0,)), -count, -rows), (0,))
    best = e.maximum(best, _STEP)  # NaN leaves the choice open
    chosen, own = e.equal(rows, best), e.equal(rows, _STEP)
    top, pivot = (sum_(e.select(chosen, x, 0.0), (0,)) for x in (matrix, column))
    below, entries = (e.select(chosen, gather(x, _STEP), x) for x in (matrix, column))
    factors = e.select((rows > _STEP) & ~e.equal(pivot, 0), entries / pivot, 0.0)
    new = e.select(own, top, below - factors * top)
    sign = e.select(e.equal(best, _STEP), 1.0, -1.0)
    numbers = (reshape(x, first.shape[2:]) for x in (pivot, sign))
    return _Triangular(*_steps(first, matrix, new, *numbers))


def _solve(a: Node, b: Node) -> Node:
    """Elimination, and then back substitution."""
    count, width = b.shape[:2]
    if count == 1:
        return e.select(e.equal(a, 0), np.nan, b / a)
    upper, pivots, _ = _eliminated(concatenate([a, b], 1))
    rest = whole_window(b.shape[2:])
    first = slice_(upper, (range(count), range(count, count + width), *rest))
    x, rows, column = leaf("solved", b.shape), _row_numbers(b), _column(upper)
    row = gather(x, _STEP) / gather(column, _STEP)
    new = e.select(rows < _STEP, x - column * row, e.select(e.equal(rows, _STEP), row, x))
    (solution,) = _steps(first, x, new, backwards=True)
    return e.select(max_(e.equal(pivots, 0), (0,)), np.nan, solution)


def _inverse(a: Node) -> Node:
    identity = with_unit_axes(np.eye(a.shape[0]), a.ndim)
    return _solve(a, broadcast(identity, a.shape))


def _product(x: Node) -> Node:
    so_far, factor = leaf("product", x.shape[1:]), leaf("factor", x.shape[1:])
    first = {so_far: full(so_far.shape, 1)}
    return scan(x.shape[0], first, {so_far: so_far * factor}, {factor: x}).finals[so_far]


def _det_sign(a: Node) -> Node:
    _, pivots, signs = _eliminated(a)
    return _product(e.sign(pivots) * signs)


def _det(a: Node) -> Node:
    _, pivots, signs = _eliminated(a)
    return _product(pivots * signs)


def _cholesky(a: Node) -> Node:
    """Each step takes one column of the factor from the lower triangle."""
    matrix, rows = leaf("rest of a Cholesky factor", a.shape), _row_numbers(a)
    pivot = gather(_column(matrix), _STEP)
    column = e.select(rows >= _STEP, _column(matrix) / e.sqrt(pivot), 0.0)
    new = matrix - column * reshape(column, (1, a.shape[0], *a.shape[2:]))
    flat = reshape(column, a.shape[1:]), reshape(pivot, a.shape[2:])
    _, columns, pivots = _steps(a, matrix, new, *flat)
    return e.select(max_(pivots <= 0, (0,)), np.nan, move_axis(columns, 0, 1))


def _cumsum(x: Node) -> Node:
    """The sum is `held`, or loop fission would know it for a total and make it a `cumsum` again."""
    so_far, term = (leaf(name, x.shape[1:], x.kind) for name in ("running sum", "term"))
    new, first = e.held(so_far + term), zeros_like(so_far)
    return scan(x.shape[0], {so_far: first}, {so_far: new}, {term: x}, [new]).records[0]


_WRITERS: dict[Operation, Callable[..., Node]] = {
    routines.solve: _solve,
    routines.inverse: _inverse,
    routines.det: _det,
    routines.det_sign: _det_sign,
    routines.log_abs_det: lambda a: sum_(e.log(e.absolute(_eliminated(a).pivots)), (0,)),
    routines.cholesky: _cholesky,
    routines.cumsum: _cumsum,
}
