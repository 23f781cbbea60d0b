"""Sparse Jacobians: which entries can be other than zero, and a graph of just those.

This is forward mode with a sparse vector for each element (Griewank and Walther, "Evaluating
Derivatives", chapter 7). Where the entries lie is worked out once, from the graph and its indices.
Their values are then gathers, products and scatters, whose work is that of the entries alone. So
a dense row or column costs only its own length. A Hessian is the Jacobian of a gradient.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from talweg.graph.deadline import building
from talweg.graph.elementwise import Elementwise, chain
from talweg.graph.indexing import gather, scatter
from talweg.graph.node import Kind, Node, dependents, leaf, walk
from talweg.graph.reductions import contract, max_, sum_
from talweg.graph.views import View, assemble, broadcast, concatenate, full, reshape, uniform

WIDEST = 32  # products for each element of a contraction, beyond which it is dense
_FLOAT = np.dtype(float)

# The value of an index, or where a matrix is not zero; None if that may change.
Known = Callable[[Node], Any]
Positions = np.ndarray | None  # None stands for all, in order


class NotSparse(Exception):
    """The graph has a product with a dense matrix, or an operation that counts as dense."""


class TooManyEntries(NotSparse):
    """For the limit that was set."""


class Pattern:
    """The entries of a Jacobian, sorted by row. A row is an element of a node, in C order."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, height: int) -> None:
        self.rows, self.columns, self.height, self.size = rows, columns, height, len(rows)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.rows, minlength=self.height)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    def equals(self, other: Pattern) -> bool:
        return self is other or (
            np.array_equal(self.columns, other.columns) and np.array_equal(self.rows, other.rows)
        )


class Jacobian(NamedTuple):
    pattern: Pattern
    values: Node  # a vector with an element for each entry


class _Links(NamedTuple):
    """Link k says that element `targets[k]` of a node has the slope `weights[picks[k]]` in element
    `sources[k]` of its input. Without weights, all slopes are one."""

    sources: Positions = None
    targets: Positions = None
    weights: Node | None = None
    picks: Positions = None


class Analysis:
    """Differentiates by the vector `x`. Raises `NotSparse` once its work exceeds `limit` entries.

    The graphs that it makes have further leaves, whose values are in `indices`.
    """

    def __init__(self, x: Node, known: Known, limit: float) -> None:
        self._x, self._known, self._limit = x, known, limit
        self.indices: dict[Node, np.ndarray] = {}
        self.work = 0

    def jacobian(self, output: Node) -> Jacobian:
        x, order, every = self._x, walk([output]), np.arange(self._x.size)
        last_use = {each: node for node in order for each in node.inputs}
        self._moving = dependents(order, [x])
        found = {x: Jacobian(Pattern(every, every, x.size), full(x.shape, 1))}
        for node in order:
            if node.kind is not Kind.REAL or found.keys().isdisjoint(node.inputs):
                continue
            building.check()
            parts = [
                self._follow(found[each], links, node.size)
                for position, each in enumerate(node.inputs)
                if each in found and (links := self._links(node, position))
            ]
            if parts := [part for part in parts if part.pattern.size]:
                found[node] = self._merged(parts, node.size)
            for each in node.inputs:
                if last_use[each] is node:
                    found.pop(each, None)
        return found.get(output) or Jacobian(Pattern(every[:0], every[:0], 0), full((0,), 0))

    def _links(self, node: Node, position: int) -> _Links | None:
        operation, source = node.operation, node.inputs[position]
        if operation is reshape:
            return _Links()
        if isinstance(operation, View) or operation is gather:
            moved = operation.function(node, _FLOAT)(_places(source), *self._indices_of(node))
            return _Links(sources=np.ravel(moved))
        if operation is scatter:
            back = gather(leaf("sums", node.shape), *node.inputs[1:])
            targets = gather.function(back, _FLOAT)(_places(node), *self._indices_of(node))
            return _Links(targets=np.ravel(targets))
        if operation is assemble:
            window = node.detail[1][position]
            spans = [np.atleast_1d(_as_array(span)) for span in window]
            return _Links(targets=np.ravel_multi_index(np.ix_(*spans), node.shape).ravel())
        if operation in (sum_, max_):
            targets = np.broadcast_to(np.expand_dims(_places(node), node.detail), source.shape)
            wins = operation.pull(node, full(node.shape, 1), 0) if operation is max_ else None
            return _Links(targets=targets.ravel(), weights=wins)
        if operation is contract:
            return self._of_contraction(node, position)
        if not isinstance(operation, Elementwise):
            raise NotSparse
        slope = operation.times_slope(node, full(node.shape, 1), position)
        if not slope or uniform(slope) == 0:
            return None
        return _Links(_repeated(source, node), None, None if uniform(slope) == 1 else slope)

    def _indices_of(self, node: Node) -> list[np.ndarray]:
        indices = [self._known(each) for each in node.inputs[1:]]
        if any(each is None for each in indices):
            raise NotSparse
        return indices

    def _of_contraction(self, node: Node, position: int) -> _Links:
        """A link for each product, except those with a zero of a fixed matrix."""
        source, other = node.inputs[position], node.inputs[1 - position]
        own, others, result = node.detail[position], node.detail[1 - position], node.detail.result
        fixed = None if other in self._moving else self._known(other)
        lengths = dict(zip(own + others, source.shape + other.shape, strict=True))
        rest = {label: lengths[label] for label in own if label not in others}
        repeats = int(np.prod([*rest.values()]))
        count = repeats * int(other.size if fixed is None else np.count_nonzero(fixed))
        if count > WIDEST * (source.size + node.size + self._x.size):
            raise NotSparse
        self._spend(count)
        picks = np.arange(other.size) if fixed is None else np.flatnonzero(fixed)
        # NumPy 2.4 unravels only the first 8,192 elements of a column rightly, so this is flat.
        indices = np.unravel_index(picks, other.shape)
        axes = {label: each[:, None] for label, each in zip(others, indices, strict=True)}
        axes |= zip(rest, np.indices([*rest.values()]).reshape(len(rest), repeats), strict=True)

        def flat(labels: str) -> np.ndarray:
            places = np.zeros((len(picks), repeats), np.int64)
            for label in labels:
                places = places * lengths[label] + axes[label]
            return places.ravel()

        return _Links(flat(own), flat(result), other, picks.repeat(repeats))

    def _follow(self, jacobian: Jacobian, links: _Links, height: int) -> Jacobian:
        """The share of one input. Its entries may be unsorted, and may repeat."""
        (pattern, values), sources = jacobian, links.sources
        link, columns = pattern.rows, pattern.columns
        if sources is not None:
            counts = pattern.counts.take(sources)
            self._spend(total := int(counts.sum()))
            link = np.arange(len(sources)).repeat(counts)
            taken = (pattern.starts.take(sources) - counts.cumsum() + counts).take(link)
            taken += np.arange(total)
            columns, values = columns.take(taken), self._gathered(values, taken)
        if (weights := links.weights) is not None:
            self._spend(len(link))
            picks = link if links.picks is None else links.picks.take(link)
            values = chain(values, self._gathered(weights, picks))
        if sources is None and links.targets is None:
            return Jacobian(pattern, values)
        rows = link if links.targets is None else links.targets.take(link)
        return Jacobian(Pattern(rows, columns, height), values)

    def _merged(self, parts: list[Jacobian], height: int) -> Jacobian:
        """The sum, with each entry once."""
        first, width = parts[0].pattern, self._x.size
        if all(first.equals(part.pattern) for part in parts[1:]):
            parts = [Jacobian(first, sum((part.values for part in parts[1:]), parts[0].values))]
        keys = np.concatenate([part.pattern.rows * width + part.pattern.columns for part in parts])
        values = concatenate([part.values for part in parts])
        if len(parts) == 1 and (keys[1:] > keys[:-1]).all():
            return parts[0]
        self._spend(len(keys))
        order = keys.argsort(kind="stable")  # which merges sorted runs in linear time
        keys = keys.take(order)
        is_new = np.append(True, keys[1:] != keys[:-1])
        if is_new.all():
            values = self._gathered(values, order)
        else:
            places, keys = np.empty_like(order), keys[is_new]
            places[order] = is_new.cumsum() - 1
            values = scatter(values, self._leaf(places), keys.shape)
        rows = keys // width
        return Jacobian(Pattern(rows, keys - rows * width, height), values)

    def _gathered(self, node: Node, positions: np.ndarray) -> Node:
        if node.operation is broadcast and node.inputs[0].size == 1:
            node = node.inputs[0]
        if node.size == 1:
            return broadcast(reshape(node, (1,)), positions.shape)
        vector = reshape(node, (node.size,))
        if len(positions) == node.size and (positions[1:] > positions[:-1]).all():
            return vector
        if vector.operation is gather and vector.inputs[1] in self.indices:  # one gather for two
            vector, positions = vector.inputs[0], self.indices[vector.inputs[1]].take(positions)
        return gather(vector, self._leaf(positions))

    def _leaf(self, positions: np.ndarray) -> Node:
        node = leaf(("entries", len(self.indices)), positions.shape, Kind.INTEGER)
        self.indices[node] = positions
        return node

    def _spend(self, entries: int) -> None:
        self.work += entries
        if self.work > self._limit:
            raise TooManyEntries


def _places(node: Node) -> np.ndarray:
    return np.arange(node.size).reshape(node.shape)


def _as_array(span: int | range) -> Any:
    return span if isinstance(span, int) else np.arange(span.start, span.stop, span.step)


def _repeated(source: Node, node: Node) -> Positions:
    """The element of `source` that each one of `node` reads, as NumPy broadcasts it."""
    return (
        None if source.size == node.size else np.broadcast_to(_places(source), node.shape).ravel()
    )
