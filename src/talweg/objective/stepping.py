"""Traces an update rule into the loop over batches, so that no step returns to Python."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.backends import choice
from talweg.backends.loop import RATE, ROW_COUNT, Loop, Span
from talweg.graph import Kind, Node, elementwise
from talweg.objective.cost import Records, Rule
from talweg.objective.formula import SCALE, Formula, is_sparse
from talweg.objective.program import without_markers
from talweg.objective.traced import TracedCost
from talweg.trace import trace

LARGEST_BATCH = 1 << 18  # elements in a batch's widest array; larger ones are worth threads
_MOST_PIECES = 32

_W, _GRADIENT = graph.leaf("w"), graph.leaf("gradient")
_COUNT = graph.leaf("count", (), Kind.INTEGER)


class Piece(NamedTuple):
    """A stretch of the flat vector that the loop keeps in an array of its own."""

    leaf: Node
    start: int
    sparse: bool = False  # whether a batch touches only some of it

    def of(self, vector: np.ndarray) -> np.ndarray:
        return vector[self.start : self.start + self.leaf.size].reshape(self.leaf.shape)


@lru_cache(maxsize=64)
def _split(formula: Formula) -> tuple[Node, tuple[Piece, ...]]:
    """The cost as a function of pieces: `w[0] + w[1:] @ x` then updates a number and a vector."""
    order = graph.walk([formula.cost])
    pieces, replacements, offset = [], {}, 0
    for parameter in formula.parameters:
        uses = [node for node in order if parameter in node.inputs]
        spans = _stretches(parameter, uses)
        if spans is None:
            pieces.append(Piece(parameter, offset))
        else:
            for start, stop, use in spans:
                shape = use.shape if use else (stop - start,)
                pieces.append(Piece(graph.leaf(("piece", offset + start), shape), offset + start))
                if use:
                    replacements[use] = pieces[-1].leaf
        offset += parameter.size
    (cost,) = graph.rewrite([formula.cost], replacements)
    order = graph.walk([cost])
    dense = {
        each
        for node in order
        for each in node.inputs
        if node.operation is not graph.gather
        and not (node.operation is graph.contract and any(map(is_sparse, node.inputs)))
    }
    return cost, tuple(piece._replace(sparse=piece.leaf not in dense | {cost}) for piece in pieces)


def _stretches(parameter: Node, uses: list[Node]) -> list[tuple[int, int, Node | None]] | None:
    """A vector's slices and the gaps between them, if it is only read by slices that are apart."""
    if parameter.ndim != 1 or not 0 < len(uses) <= _MOST_PIECES:
        return None
    if any(node.operation is not graph.slice_ or not node.size for node in uses):
        return None
    spans: list[tuple[int, int, Node | None]] = []
    end = 0
    for node in sorted(uses, key=lambda node: getattr(node.detail[0], "start", node.detail[0])):
        start, step = (
            getattr(node.detail[0], "start", node.detail[0]),
            getattr(node.detail[0], "step", 1),
        )
        if start < end or step != 1:
            return None
        spans += [(end, start, None), (start, start + node.size, node)]
        end = start + node.size
    return [span for span in (*spans, (end, parameter.size, None)) if span[0] < span[1]]


@lru_cache(maxsize=64)
def _loop(
    formula: Formula,
    rule: tuple[Node, ...],
    inputs: tuple[Node, ...],  # the rule's own captured leaves
    l2: tuple[Node | None, ...],  # for each piece
    size: int,
    lazy: bool,
    recorded: bool,
    guarded: bool,
) -> Loop:
    """The state is the count, each vector's pieces, and the factors of the lazy pieces.

    With `lazy`, a sparse piece is kept as factor·v, so that `l2` shrinks it by one product.
    """
    cost, pieces = _split(formula)
    leaves = [piece.leaf for piece in pieces]
    value = without_markers(formula.summed(cost, leaves, size))[0]
    scale = (SCALE / ROW_COUNT if size > 1 else SCALE) if formula.data else graph.constant(1.0)
    gradients = graph.pull_back({value: scale}, leaves)
    value, squared_norm = scale * value, graph.constant(0.0)
    vectors: list[dict[Node, Node]] = [{} for _ in rule]
    factors, scaled = {}, {}
    for k, (piece, gradient, penalty) in enumerate(zip(pieces, gradients, l2, strict=True)):
        w = piece.leaf
        if lazy and piece.sparse and penalty and not penalty.shape:
            factor = graph.leaf(("factor", k))
            factors[factor] = factor - factor * (RATE * penalty)
            scaled[w] = factor * w
            vectors[0][w] = -(RATE / factors[factor]) * gradient
            continue
        if penalty:
            gradient = gradient + penalty * w
            value = value + 0.5 * graph.sum_(penalty * elementwise.square(w))
        squared_norm = squared_norm + graph.sum_(elementwise.square(gradient))
        state = [w] + [graph.leaf(("memory", j, k), w.shape) for j in range(1, len(rule))]
        names = {_memory(j): node for j, node in enumerate(state)} | {_GRADIENT: gradient}
        for vector, old, new in zip(vectors, state, graph.rewrite(rule, names), strict=True):
            vector[old] = graph.broadcast(elementwise.cast(new, Kind.REAL), w.shape)
    state_of = {_COUNT: _COUNT + 1} | {k: v for each in vectors for k, v in each.items()} | factors
    records = (value, squared_norm, *leaves) if recorded else ()
    outputs = graph.rewrite([*state_of.values(), *records], scaled)
    outputs = outputs if guarded else graph.unguarded(outputs)
    updates = [
        old + new if old in scaled else new for old, new in zip(state_of, outputs, strict=False)
    ]
    return Loop(
        formula.real,
        fixed=(SCALE, *formula.captured, *inputs, *filter(None, l2)),
        state=tuple(state_of),
        updates=tuple(updates),
        rows=tuple(formula.tiles(size).values()),
        tile=max(size, 1),
        records=tuple(outputs[len(updates) :]),
    )


def _memory(position: int) -> Node:
    return graph.leaf(("memory", position)) if position else _W


def _aligned(values: Any, dtype: np.dtype) -> np.ndarray:
    """A copy that starts on a cache line, so that no vector load straddles two."""
    size = np.size(values) * dtype.itemsize
    room = np.empty(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + size].view(dtype).reshape(np.shape(values))
    copy[...] = values
    return copy


class TracedStepper:
    """The `Stepper` of a traced cost."""

    def __init__(self, cost: TracedCost, rule: Rule, size: int, steps: float) -> None:
        self._cost, self._rule, self._size, self._steps = cost, rule, size, steps
        self._pieces = _split(cost.formula)[1]
        self._traced: tuple[tuple[Node, ...], dict[Node, Any]] | None = None
        self._l2: list[Any] = [None] * len(self._pieces)
        if (l2 := cost.setting.l2) is not None:
            parts = [piece.of(l2) for piece in self._pieces]
            self._l2 = [
                None if not part.any() else part if np.ptp(part) else part.flat[0] for part in parts
            ]

    def _trace(self, vectors: int) -> tuple[tuple[Node, ...], dict[Node, Any]]:
        """The rule's graph on numbers. It is elementwise, so it then applies to any shape."""
        if self._traced is None:
            traced = trace(
                self._rule, _W, _GRADIENT, RATE, _COUNT, *map(_memory, range(1, vectors))
            )
            names = {
                node: graph.leaf(("of the rule", node.detail), node.shape, node.kind)
                for node in traced.captured
            }
            values = {names[node]: value for node, value in traced.captured.items()}
            self._traced = tuple(graph.rewrite(traced.outputs, names)), values
        return self._traced

    def __call__(
        self,
        state: Sequence[np.ndarray],
        count: int,
        rates: np.ndarray,
        order: np.ndarray | None = None,
        first_batch: int = 0,
        every: int = 0,
    ) -> Records | None:
        rows = self._cost.rows
        if order is not None:
            order = np.ascontiguousarray(order, np.int64)
            if len(order) < self._size or not 0 <= order.min() <= order.max() < rows:
                raise IndexError("An order must hold at least one batch of valid row numbers.")
        stop = max(rows, 1) if order is None else len(order)
        rates = np.asarray(rates, float)
        block = 0 if every else self._lazy_steps(len(state), rates)
        records = None
        for done in range(0, len(rates), block or max(len(rates), 1)):
            part = rates[done : done + block] if block else rates
            span = Span(len(part), 0, stop, first_batch + done, order, part, every or 1)
            records = self._run(state, count + done, span, bool(block), bool(every))
        return records

    def _lazy_steps(self, vectors: int, rates: np.ndarray) -> int:
        """How many steps may shrink sparse pieces by a factor before it underflows; 0 for none."""
        pairs = zip(self._pieces, self._l2, strict=True)
        l2 = [l2 for piece, l2 in pairs if piece.sparse and l2 is not None and not l2.ndim]
        if not l2 or not len(rates) or self._trace(vectors)[0] != (_W - RATE * _GRADIENT,):
            return 0
        shrink, room = max(l2) * rates.max(), math.log(np.finfo(self._cost.setting.dtype).tiny) / 3
        return int(min(room / math.log1p(-shrink), len(rates))) if 0 < shrink < 0.5 else 0

    def _run(
        self, state: Sequence[np.ndarray], count: int, span: Span, lazy: bool, recorded: bool
    ) -> Records | None:
        cost, pieces, (rule, settings) = self._cost, self._pieces, self._trace(len(state))
        data, real = cost.setting.data, cost.setting.dtype
        tables = data.columns if data else ()
        l2 = tuple(
            None if part is None else graph.leaf(("l2", k), part.shape)
            for k, part in enumerate(self._l2)
        )
        scale = cost.setting.scale * cost.rows
        given = [scale, *cost.captured.values(), *settings.values()]
        given += [part for part in self._l2 if part is not None]
        views = [piece.of(vector) for vector in state for piece in pieces]
        for guarded in (False, True):
            loop = _loop(
                cost.formula, rule, tuple(settings), l2, self._size, lazy, recorded, guarded
            )
            fixed = [
                np.asarray(value, node.kind.dtype(real), order="C")[()]
                for node, value in zip(loop.fixed, given, strict=True)
            ]
            with np.errstate(over="ignore"):
                arrays = [_aligned(view, real) for view in views]
            factors = {node.detail[1]: np.ones((), real) for node in loop.state[1 + len(views) :]}
            run = choice.runner(loop, tables, span.order is not None, _compiles(loop, self._steps))
            records = run(fixed, tables, [np.array(count), *arrays, *factors.values()], span)
            if not any(np.isnan(array).any() for array in arrays[: len(pieces)]):
                break
        for k, factor in factors.items():
            arrays[k] *= factor
        for view, array in zip(views, arrays, strict=True):
            view[...] = array
        if not recorded:
            return None
        value, squared_norm, *parts = (record.astype(float, copy=False) for record in records)
        x = np.concatenate([part.reshape(len(value), -1) for part in parts], axis=1)
        return Records(x, value, np.sqrt(squared_norm))


@lru_cache(maxsize=64)
def _compiles(loop: Loop, steps: float) -> bool:
    nodes = [node for node in graph.walk(loop.updates) if node.inputs]
    return choice.worth_compiling(nodes, 1, steps, overhead=20)
