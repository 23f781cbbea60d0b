"""Random graphs, for tests that compare one way of running them with another."""

import numpy as np

from talweg import graph
from talweg.graph import Kind, Labels
from talweg.graph import elementwise as e

LENGTHS = [1, 2, 3, 5, 8, 9, 17, 40]
UNARY = [
    e.tanh, e.sin, e.cos, e.sigmoid, e.softplus, e.negative, e.absolute, e.arctan,
    lambda x: e.exp(e.tanh(x)), lambda x: e.log1p(e.square(x)), lambda x: e.sqrt(1.0 + x * x),
    lambda x: e.maximum(x, 0.1), lambda x: 0.5 * x,
]  # fmt: skip
BINARY = [
    e.add, e.subtract, e.multiply, e.maximum, e.minimum, lambda a, b: a / (2.0 + e.sin(b)),
    lambda a, b: e.select(a > 0.3, a, b),
]  # fmt: skip


def pick(random, items):
    return items[random.integers(len(items))]


def shape(random):
    return tuple(pick(random, LENGTHS[: 8 - 2 * k]) for k in range(random.integers(4)))[::-1]


def fit(random, x, target):
    """`x` in another shape, by way of a contraction."""
    if x.shape == target:
        return x
    flat = graph.reshape(x, (x.size,))
    mix = graph.constant(random.normal(size=(x.size, np.prod(target, dtype=int))) / x.size**0.5)
    return graph.reshape(graph.contract(flat, mix, Labels("a", "ab", "b")), target)


def step(random, x, other, indices):
    """One random operation on `x`."""
    choice, axis = random.integers(12), int(random.integers(max(x.ndim, 1)))
    if choice < 2:
        return pick(random, UNARY)(x)
    if choice < 5 or not x.ndim:
        try:
            return pick(random, BINARY)(x, other)
        except ValueError:
            return pick(random, BINARY)(x, fit(random, other, x.shape[axis:]))
    if choice == 5:
        axes = tuple(k for k in range(x.ndim) if k == axis or random.random() < 0.3)
        return pick(random, [graph.sum_, graph.max_])(x, axes) * 0.3
    if choice == 6:
        return graph.transpose(x, tuple(random.permutation(x.ndim).tolist()))
    if choice == 7:
        cuts = [slice(1, None), slice(None, None, -1), slice(None, None, 2), 0, -1, slice(None)]
        return graph.slice_(x, tuple(range(n)[pick(random, cuts) if n > 1 else 0] for n in x.shape))
    if choice == 8:
        return graph.concatenate([x, e.sin(x)], axis) if x.size < 200 else x
    if choice == 9:
        return graph.reshape(x, x.shape[::-1])
    if choice == 10:
        return graph.gather(x, *[pick(random, indices)] * int(random.integers(1, x.ndim + 1)))
    own, width = "abcdefgh"[: x.ndim], pick(random, LENGTHS)
    matrix = fit(random, other, (x.shape[axis], width)) if other.size < 100 else None
    labels = Labels(own, own[axis] + "z", own.replace(own[axis], "z"))
    return graph.contract(x, matrix, labels) * 0.3 if matrix and x.size < 200 else x


def scalar(random, leaves, steps=8):
    """A scalar that depends on all of `leaves`. Integer ones serve as indices."""
    pool = [node for node in leaves if node.kind is Kind.REAL]
    indices = [node for node in leaves if node.kind is Kind.INTEGER]
    indices.append(graph.constant(random.integers(0, 3, 4)))
    for _ in range(steps):
        node = step(random, pick(random, pool[-3:]), pick(random, pool), indices)
        pool.append(node if node.size <= 400 else graph.sum_(node) / node.size)
    return sum(graph.sum_(e.sin(node)) for node in [*leaves, *pool[-2:]])
