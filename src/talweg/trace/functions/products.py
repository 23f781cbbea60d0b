"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from string import ascii_letters
from typing import Any

import numpy as np

from talweg import graph
from talweg.graph import Kind, Labels, Node, reshape
from talweg.graph import elementwise as e
from talweg.trace import indexing
from talweg.trace.functions.reductions import flat, part, sum_
from talweg.trace.recording import is_sparse
from talweg.trace.rules import RULES, Selection, lift, refuse_selection, rule


@functools.lru_cache(maxsize=256)
def contract(a: Node, b: Node, left: str, right: str, result: str) -> Node:
    lengths: dict[str, int] = {}
    for label, length in zip(left + right, a.shape + b.shape, strict=True):
        if lengths.setdefault(label, length) != length:
            raise ValueError(f"the shapes {a.shape} and {b.shape} do not align")
    if a is b and left == right and not result:
        return e.cast(graph.sum_(e.square(a)), a.kind)
    kind = max(a.kind, b.kind)
    if kind is Kind.INTEGER:  # a contraction is real, and would round large integers
        axes = "".join(dict.fromkeys(result + left + right))
        products = graph.spread(a, left, axes) * graph.spread(b, right, axes)
        return graph.sum_(products, tuple(range(len(result), len(axes))))
    return e.cast(graph.contract(a, b, Labels(left, right, result)), kind)


def _sparse_product(matrix: Any, x: Node) -> Node:
    """Costs what the non-zeros do."""
    if matrix.shape[1] != x.shape[0]:
        raise ValueError(f"the shapes {matrix.shape} and {x.shape} do not align")
    entries = matrix.tocoo()
    weights = lift(entries.data.reshape(-1, *[1] * (x.ndim - 1)))
    terms = e.cast(weights * graph.gather(x, lift(entries.col)), Kind.REAL)
    return graph.scatter(terms, lift(entries.row), (matrix.shape[0], *x.shape[1:]))


@rule("matmul")
def matmul(a: Any, b: Any) -> Any:
    if type(a) is Selection:
        if a.values.ndim == 1:
            if type(b) is not Selection:
                refuse_selection()
            return sum_(RULES["multiply"]["numpy"](a, b))
        return Selection(matmul(a.values, b), a.mask)
    if type(a) is not Node and is_sparse(a):
        return _sparse_product(a, lift(b))
    if type(b) is not Node and is_sparse(b):
        return graph.move_axis(_sparse_product(b.T, graph.move_axis(lift(a), 0, -1)), 0, -1)
    a, b = lift(a), lift(b)
    if a.ndim > 2 and b.ndim > 2:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (graph.broadcast(x, batch + x.shape[-2:]) for x in (a, b))
    stack = ascii_letters[3 : 1 + max(a.ndim, b.ndim)]
    row, column = "a" if a.ndim > 1 else "", "c" if b.ndim > 1 else ""
    left, right = (stack + "ab")[-a.ndim :], (stack + "b" + column)[-max(b.ndim, 1) :]
    return contract(a, b, left, right, stack + row + column)


@rule("dot")
def dot(a: Any, b: Any) -> Any:
    if Selection in (type(a), type(b)) or is_sparse(a):
        return matmul(a, b)
    a, b = lift(a), lift(b)
    return tensordot(a, b, ([-1], [max(b.ndim - 2, 0)])) if a.ndim and b.ndim else a * b


@rule("tensordot")
def tensordot(a: Node, b: Node, axes: int | tuple[list[int], list[int]] = 2) -> Node:
    pairs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    left, right = ascii_letters[: a.ndim], list(ascii_letters[a.ndim : a.ndim + b.ndim])
    for first, second in zip(*pairs, strict=True):
        right[second] = left[first]
    both = left + "".join(right)
    return contract(a, b, left, "".join(right), "".join(k for k in both if both.count(k) == 1))


@rule("inner")
def _inner(a: Node, b: Node) -> Node:
    return tensordot(a, b, ([-1], [-1])) if a.ndim and b.ndim else a * b


@rule("vdot")
def vdot(a: Node, b: Node) -> Node:
    return matmul(flat(a), flat(b))


@rule("outer")
def _outer(a: Node, b: Node) -> Node:
    return reshape(a, (a.size, 1)) * flat(b)


@rule("kron")
def _kron(a: Node, b: Node) -> Node:
    ndim = max(a.ndim, b.ndim)
    left, right = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    a = reshape(a, tuple(n for length in left for n in (length, 1)))
    b = reshape(b, tuple(n for length in right for n in (1, length)))
    return reshape(a * b, tuple(map(operator.mul, left, right)))


@rule("multi_dot", "numpy.linalg")
def _multi_dot(arrays: list[Node]) -> Node:
    return functools.reduce(matmul, arrays)


@rule("trace")
def _trace(a: Node, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Node:
    return sum_(indexing.pick(a, indexing.positions(a.shape).diagonal(offset, axis1, axis2)), -1)


@rule("cross")
def _cross(a: Node, b: Node) -> Node:
    if a.shape[-1] == b.shape[-1] == 2:
        return part(a, 0, -1) * part(b, 1, -1) - part(a, 1, -1) * part(b, 0, -1)
    after, before = [1, 2, 0], [2, 0, 1]
    return part(a, after, -1) * part(b, before, -1) - part(a, before, -1) * part(b, after, -1)


def _spelled_out(subscripts: str, operands: Sequence[Node]) -> tuple[list[tuple[str, Node]], str]:
    """Each operand with a letter for each of its axes, and the letters of the result."""
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    if not arrow:
        result = "..." + "".join(sorted(k for k in inputs if k.isalpha() and inputs.count(k) == 1))
    terms = list(zip(inputs.split(","), operands, strict=True))
    unnamed = [x.ndim - len(own.replace("...", "")) if "..." in own else 0 for own, x in terms]
    batch = "".join(k for k in ascii_letters if k not in subscripts)[: max(unnamed)]
    terms = [
        (own.replace("...", batch[len(batch) - count :]), x)
        for (own, x), count in zip(terms, unnamed, strict=True)
    ]
    return terms, result.replace("...", batch)


@rule("einsum")
def _einsum(subscripts: str, *operands: Node, optimize: bool = False) -> Node:
    """From left to right, summing over each letter as soon as no later operand has it."""
    terms, result = _spelled_out(subscripts, operands)
    lengths = {k: n for own, x in terms for k, n in zip(own, x.shape, strict=True) if n != 1}
    labels, product = "", graph.constant(True)
    for position, (own, x) in enumerate(terms):
        if len(set(own)) < len(own):  # a diagonal
            unique = "".join(dict.fromkeys(own))
            x = indexing.pick(x, np.einsum(f"{own}->{unique}", indexing.positions(x.shape)))
            own = unique
        x = graph.broadcast(x, tuple(lengths.get(k, 1) for k in own))
        later = "".join(each for each, _ in terms[position + 1 :])
        kept = "".join(k for k in dict.fromkeys(labels + own) if k in later + result)
        kept = kept if position + 1 < len(terms) else result
        labels, product = kept, contract(product, x, labels, own, kept)
    return product
