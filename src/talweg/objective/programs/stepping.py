"""Traces an update rule into the loop over batches, so that no step returns to Python."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.backends import cost_model
from talweg.backends.cache import on_disk
from talweg.backends.loop import RATE, ROW_COUNT, Loop, Span, aligned
from talweg.data.table import Data
from talweg.graph import Kind, Node, Shape, elementwise
from talweg.objective.cost import Records, Rule, Setting
from talweg.objective.programs import embeddings
from talweg.objective.programs.formula import SCALE, Formula
from talweg.objective.programs.pieces import Piece, split
from talweg.objective.programs.program import without_markers
from talweg.trace import trace

COUNT = graph.leaf("count", (), Kind.INTEGER)
_NORM = graph.leaf("norm of the gradient")


class _Step(NamedTuple):
    """The structure of a step: all that its loop depends on."""

    formula: Formula
    cost: Node  # as a function of the pieces
    pieces: tuple[Piece, ...]
    l2: tuple[Node | None, ...]  # for each piece
    free: tuple[Node | None, ...]  # likewise: 0 where it is fixed, if that matters to the norm
    size: int  # of a batch
    gradient: Node  # the rule's leaves: this, `state` and `settings`
    state: tuple[Node, ...]
    settings: tuple[Node, ...]
    rule: tuple[Node, ...]  # the next state

    @property
    def is_plain(self) -> bool:
        """Whether the rule is w − α·g, whose scatters the back end itself adds in place."""
        return self.rule == (self.state[0] - RATE * self.gradient,)

    def embeddings(self) -> dict[Piece, list[Node]]:
        """The other rules' pieces that are updated only where a batch touches them, each with
        the terms that the rule adds."""
        pieces = [
            piece
            for piece, l2 in zip(self.pieces, self.l2, strict=True)
            if not l2 and embeddings.is_worth_it(piece.leaf, piece.readers, max(self.size, 1))
        ]
        if not pieces or self.is_plain:
            return {}
        terms = embeddings.increments(self.rule, self.state, self.gradient)
        return dict.fromkeys(pieces, terms) if terms else {}


@lru_cache(maxsize=64)
@on_disk
def _loop(step: _Step, lazy: bool, recorded: bool, guarded: bool) -> Loop:
    """The state is the count, each array's pieces, and the factors of the lazy pieces.

    With `lazy`, a piece that is read sparsely is kept as factor·v, so that `l2` shrinks all of it
    by one product.
    """
    formula, size, leaves = step.formula, step.size, [piece.leaf for piece in step.pieces]
    factors = {
        piece: graph.leaf(("factor", k))
        for k, (piece, l2) in enumerate(zip(step.pieces, step.l2, strict=True))
        if lazy and piece.readers and l2 and not l2.shape
    }
    scaled = {node: factor for piece, factor in factors.items() for node in piece.readers}
    cost = _scale(step.cost, scaled)
    value = without_markers(formula.summed(cost, leaves, size))[0]
    scale = (SCALE / ROW_COUNT if size > 1 else SCALE) if formula.data else graph.constant(1.0)
    gradients, value = graph.pull_back({value: scale}, leaves), scale * value
    arrays: list[dict[Node, Node]] = [{} for _ in step.rule]
    shrunk, sparse, for_norm = {}, step.embeddings(), {}
    for k, (piece, l2) in enumerate(zip(step.pieces, step.l2, strict=True)):
        w = piece.leaf
        if l2 and (factor := factors.get(piece)):
            shrunk[factor] = factor - factor * (RATE * l2)
            arrays[0][w] = w - RATE / (factor * shrunk[factor]) * gradients[k]
            continue
        if l2:
            gradients[k] += l2 * w
            value += 0.5 * graph.sum_(l2 * elementwise.square(w))
        state = [w] + [graph.leaf((old.detail, k), old.shape or w.shape) for old in step.state[1:]]
        given = step.gradient, *step.state
        if piece in sparse and (rows := embeddings.touched(gradients[k])):
            names = dict(zip(given, (rows.gradient, *map(rows.of, state)), strict=True))
            terms = graph.rewrite(sparse[piece], names)
            for array, old, term in zip(arrays, state, terms, strict=True):
                array[old] = old if graph.uniform(term) == 0 else rows.added(old, term)
            for_norm[k] = rows.gradient
            continue
        names = dict(zip(given, (gradients[k], *state), strict=True))
        for array, old, new in zip(arrays, state, graph.rewrite(step.rule, names), strict=True):
            array[old] = graph.broadcast(elementwise.cast(new, Kind.REAL), old.shape)
            if old not in (w, array[old]):
                # A momentum that decays would stay subnormal for ever, and those are slow.
                faint = elementwise.absolute(array[old]) < float(np.finfo(formula.real).tiny)
                array[old] = elementwise.select(faint, 0, array[old])
    updates = {COUNT: COUNT + 1} | {old: new for each in arrays for old, new in each.items()}
    updates |= shrunk
    outputs = [*updates.values(), *((value, *leaves, *gradients) if recorded else ())]
    if _NORM in graph.walk(step.rule):
        counted = [
            elementwise.select(free > 0, gradient, 0) if free else for_norm.get(k, gradient)
            for k, (gradient, free) in enumerate(zip(gradients, step.free, strict=True))
        ]
        outputs = graph.rewrite(outputs, {_NORM: _length(counted, formula.real)})
    outputs = outputs if guarded else graph.unguarded(outputs)
    return Loop(
        formula.real,
        fixed=(SCALE, *formula.captured, *step.settings, *filter(None, step.l2 + step.free)),
        state=tuple(updates),
        updates=tuple(outputs[: len(updates)]),
        rows=tuple(formula.tiles(size).values()),
        tile=max(size, 1),
        records=tuple(outputs[len(updates) :]),
        splits=True,
    )


def _length(arrays: Sequence[Node], real: np.dtype) -> Node:
    """Euclidean, in one pass. A second, scaled sum serves if the first overflows (Blue 1978)."""
    limits = np.finfo(real)
    # Whatever is below `least` cannot matter then, and its scaled square would be subnormal.
    least, scale = 2.0 ** (limits.maxexp // 4), 2.0 ** (limits.maxexp * 5 // 8)
    large = [elementwise.maximum(elementwise.absolute(x), least) * (1 / scale) for x in arrays]
    plain, scaled = (
        elementwise.sqrt(reduce(operator.add, [graph.sum_(elementwise.square(x)) for x in each]))
        for each in (arrays, large)
    )
    most = float(limits.max)
    return elementwise.select(plain < most, plain, elementwise.minimum(scale * scaled, most))


def _by_pieces(
    name: str, vector: np.ndarray | None, pieces: Sequence[Piece], usual: float
) -> tuple[tuple[Node | None, ...], dict[Node, Any]]:
    """A leaf for each piece where `vector` is not just `usual`, and the values of those leaves."""
    leaves: list[Node | None] = [None] * len(pieces)
    values = {}
    for k, piece in enumerate(pieces):
        if vector is not None and ((part := piece.of(vector)) != usual).any():
            part = part if part.min() < part.max() else part.flat[0]
            leaf = leaves[k] = graph.leaf((name, k), part.shape)
            values[leaf] = part
    return tuple(leaves), values


def _scale(cost: Node, factors: dict[Node, Node]) -> Node:
    """`cost` with some of its nodes multiplied by factors."""
    new: dict[Node, Node] = {}
    for node in graph.walk([cost]):
        copy = node.operation.rebuild(node, [new[x] for x in node.inputs]) if node.inputs else node
        new[node] = factors[node] * copy if node in factors else copy
    return new[cost]


@lru_cache(maxsize=64)
def _compiles(loop: Loop, steps: float) -> bool:
    nodes = [node for node in graph.walk(loop.updates) if node.inputs]
    return cost_model.worth_compiling(nodes, 1, steps, overhead=20)


class TracedStepper:
    """The `Stepper` of a traced cost, for batches of `size` rows."""

    def __init__(
        self,
        formula: Formula,
        setting: Setting,
        captured: Sequence[Any],
        rule: Rule,
        size: int,
        steps: float,
        normed: bool = False,
    ) -> None:
        self._formula, self._setting, self._captured = formula, setting, captured
        self._rule, self._size, self._steps = rule, size, steps
        self._norm = [_NORM] if normed else []
        self._rows = setting.data.rows if setting.data else 0
        self._step: _Step | None = None

    def _prepare(self, shapes: list[Shape]) -> _Step:
        """Trace the rule: on numbers if it is elementwise, as it then applies to any shape."""
        formula = self._formula
        if len(set(shapes)) == 1:
            (cost, pieces), shapes = split(formula), [()] * len(shapes)
        else:
            cost, pieces = formula.of_x([formula.cost])[0], (Piece(formula.x, 0),)
        gradient = graph.leaf("gradient", shapes[0])
        state = [graph.leaf(("memory", k), shape) for k, shape in enumerate(shapes)]
        traced = trace(self._rule, state[0], gradient, RATE, COUNT, *self._norm, *state[1:])
        names = {
            node: graph.leaf(("of the rule", node.detail), node.shape, node.kind)
            for node in traced.captured
        }
        penalties, self._l2 = _by_pieces("l2", self._setting.l2, pieces, usual=0)
        free, masks = _by_pieces(
            "free", self._setting.free if self._norm else None, pieces, usual=1
        )
        scale = self._setting.scale * self._rows
        self._fixed = [scale, *self._captured, *traced.captured.values(), *self._l2.values()]
        self._fixed += masks.values()
        rule = tuple(graph.rewrite(traced.outputs, names))
        leaves = gradient, tuple(state), tuple(names.values())
        return _Step(formula, cost, pieces, penalties, free, self._size, *leaves, rule)

    def updated(self, shapes: list[Shape]) -> int:
        """How many parameters every step writes, whatever its rows, for a state of these shapes."""
        if not any(piece.readers for piece in split(self._formula)[1]):
            return self._formula.x.size
        step = self._step = self._step or self._prepare(shapes)
        sparse = step.embeddings()
        return sum(
            piece.leaf.size
            for piece, l2 in zip(step.pieces, step.l2, strict=True)
            if not (piece in sparse or (step.is_plain and piece.readers and not (l2 and l2.shape)))
        )

    def __call__(
        self,
        state: Sequence[np.ndarray],
        count: int,
        rates: np.ndarray,
        order: np.ndarray | None = None,
        first_batch: int = 0,
        every: int = 0,
    ) -> Records | None:
        step = self._step = self._step or self._prepare([array.shape for array in state])
        if order is not None:
            order = np.ascontiguousarray(order, np.int64)
            if len(order) < self._size or order.view(np.uint64).max() >= self._rows:
                raise IndexError("An order must hold at least one batch of valid row numbers.")
        stop = max(self._rows, 1) if order is None else len(order)
        rates = np.asarray(rates, float)
        block = 0 if every else self._lazy_steps(step, rates)
        data, records = self._setting.data, None
        threads = self._setting.threads if not data or data.is_local else 1
        for done in range(0, len(rates), block or max(len(rates), 1)):
            part = rates[done : done + block] if block else rates
            span = Span(len(part), 0, stop, first_batch + done, order, part, every or 1, threads)
            records = self._run(step, state, count + done, span, bool(block), bool(every))
        return records

    def _lazy_steps(self, step: _Step, rates: np.ndarray) -> int:
        """How many steps a lazy factor takes to come near underflow; 0 if none can be lazy."""
        pairs = zip(step.pieces, step.l2, strict=True)
        l2 = [self._l2[l2] for piece, l2 in pairs if piece.readers and l2 and not l2.shape]
        if not l2 or not len(rates) or not step.is_plain:
            return 0
        shrink, room = max(l2) * rates.max(), math.log(np.finfo(self._setting.dtype).tiny) / 4
        return int(min(room / math.log1p(-shrink), len(rates))) if 0 < shrink < 0.5 else 0

    def _run(
        self,
        step: _Step,
        state: Sequence[np.ndarray],
        count: int,
        span: Span,
        lazy: bool,
        recorded: bool,
    ) -> Records | None:
        """The steps by plain products, and again by guarded ones if a parameter becomes NaN."""
        data, real, pieces = self._setting.data, self._setting.dtype, step.pieces
        views = state if step.gradient.shape else [p.of(array) for array in state for p in pieces]
        for guarded in (False, True):
            loop = _loop(step, lazy, recorded, guarded)
            with np.errstate(over="ignore"):
                fixed = [
                    np.asarray(value, node.kind.dtype(real), order="C")[()]
                    for node, value in zip(loop.fixed, self._fixed, strict=True)
                ]
                arrays = [aligned(view.shape, real, view) for view in views]
            factors = {node.detail[1]: np.ones((), real) for node in loop.state[1 + len(views) :]}
            memory = [np.array(count), *arrays, *factors.values()]
            records = (data or Data(())).run(
                loop, fixed, memory, span, _compiles(loop, self._steps)
            )
            if not any(np.isnan(array).any() for array in arrays[: len(pieces)]):
                break
        for k, factor in factors.items():
            arrays[k] *= factor
        for view, array in zip(views, arrays, strict=True):
            view[...] = array
        if not recorded:
            return None
        columns = [record.reshape(len(record), math.prod(record.shape[1:])) for record in records]
        value, x, gradient = np.split(np.hstack(columns, dtype=float), [1, 1 + state[0].size], 1)
        return Records(x, value[:, 0], gradient)
