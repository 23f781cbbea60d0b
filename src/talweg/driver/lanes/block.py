"""The arrays of some lanes, and the two programs that take them through a turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.backends.cache import on_disk
from talweg.backends.cost_model import runner
from talweg.backends.loop import Loop, Span, aligned
from talweg.driver.lanes import tracing
from talweg.driver.lanes.tracing import Variant
from talweg.driver.lanes.turn import BEGIN, CLEAN, CONVEX, UNCLEAN, WAITING
from talweg.graph import Node
from talweg.numerics.precision import EXACT
from talweg.objective.programs.formula import SCALE
from talweg.objective.programs.lanes import Summands, program

_REAL = np.dtype(float)
_KEPT = 16  # designs whose blocks are kept for another call
TILE = 8  # lanes that a program takes together: the widest vector's

Inputs = Mapping[Any, Any]  # by the names of settings, the numbers of columns, and captured leaves


class Design(NamedTuple):
    """All that the code of a block depends on."""

    summands: Summands
    variant: Variant
    rows: int
    penalised: bool  # by l2
    own: frozenset[int]  # the columns that differ between the lanes


class LaneEnds(NamedTuple):
    """Of some lanes. One that is not clean is at the lowest point that it reached."""

    x: np.ndarray
    cost: np.ndarray
    iterations: np.ndarray
    decrement: np.ndarray
    is_clean: np.ndarray
    has_crossed: np.ndarray  # what may be a pole
    turns: np.ndarray


def _in_lanes(
    fixed: Sequence[Node], own: Sequence[Node], outputs: Sequence[Node], tile: int
) -> Loop:
    """A loop whose rows are lanes."""
    lanes = {
        node: graph.leaf(("lanes", k), (*node.shape, tile), node.kind) for k, node in enumerate(own)
    }
    records = tuple(graph.batch(outputs, lanes, tile))
    return Loop(_REAL, tuple(fixed), (), (), tuple(lanes.values()), tile, records)


@lru_cache(maxsize=64)
@on_disk
def _turning(variant: Variant, tile: int) -> Loop:
    turn = tracing.traced(variant)
    return _in_lanes((), (*turn.state, *turn.found, *turn.vectors), turn.updates, tile)


@lru_cache(maxsize=64)
@on_disk
def _measuring(
    summands: Summands, rows: int, penalised: bool, own: frozenset[int], tile: int
) -> Loop:
    x, l2, columns, outputs = program(summands, rows, penalised)
    shared = [node for k, node in enumerate(columns) if k not in own]
    varied = [*x, *l2, SCALE, *[columns[k] for k in sorted(own)]]
    return _in_lanes((*summands.formula.captured, *shared), varied, outputs, tile)


class _Bound:
    """A loop on given arrays, which have the lanes last."""

    def __init__(
        self,
        loop_of: Callable[[int], Loop],
        fixed: list[Any],
        tables: list[np.ndarray],
        records: np.ndarray,
    ) -> None:
        width, tables = records.shape[-1], [t.transpose(-1, *range(t.ndim - 1)) for t in tables]
        loop = loop_of(min(width, TILE))
        kernel: Any = runner(loop, tables, False, True)
        self.is_compiled = hasattr(kernel, "bound")
        self.tile = loop.tile if self.is_compiled else width
        span = Span(width // self.tile, 0, width)

        def interpret(_: int) -> None:
            found = loop_of(width).interpret([each[()] for each in fixed], tables, (), span)
            records[:] = np.concatenate(found)

        # This takes a count of tiles.
        self.run = (
            kernel.bound(fixed, tables, (), span, [*records]) if self.is_compiled else interpret
        )


def _zeros(*shape: int) -> np.ndarray:
    return aligned(shape, _REAL, 0)


def _like(node: Node, *lanes: int) -> np.ndarray:
    return aligned((*node.shape, *lanes), node.kind.dtype(_REAL), 0)


class Block:
    """`width` lanes, of which the first `used` take turns. The arrays have the lanes last."""

    def __init__(self, design: Design, width: int) -> None:
        summands, variant, rows, penalised, own = design
        self.width = self.used = width
        self._rows, count = tracing.state_rows(variant.size, variant.gauss_newton)
        lane, (_, decrease, *_) = self._rows, self._rows.search.trial
        numbers = lane.iterations, decrease, lane.search.stage, lane.has_crossed, lane.turns
        self._reported = np.array([*lane.point.x, lane.point.value, *numbers])
        measuring = partial(_measuring, summands, rows, penalised, own)
        _, _, leaves, outputs = program(summands, rows, penalised)
        columns = {
            k: _like(node, width) if k in own else _like(node) for k, node in enumerate(leaves)
        }
        self._shared: dict[Any, np.ndarray] = {
            node: _like(node) for node in summands.formula.captured
        }
        self._shared |= {k: column for k, column in columns.items() if k not in own}
        sizes = dict.fromkeys(variant.vectors, variant.size)
        sizes["l2"] = variant.size if penalised else 0
        self._own: dict[Any, np.ndarray] = {
            name: _zeros(size, width) for name, size in sizes.items()
        }
        self._own |= {"scale": _zeros(width)} | {k: columns[k] for k in sorted(own)}
        self.found = _zeros(len(outputs), width)
        found = self.found[: tracing.count_found(variant.size, variant.gauss_newton)]
        # A turn reads one of the states and writes the other.
        self._states, self._now = (_zeros(count, width), _zeros(count, width)), 0
        fixed = [*self._shared.values()]
        varied = [*self._own["l2"], *[self._own[name] for name in ("scale", *sorted(own))]]
        settings = [row for name in variant.vectors for row in self._own[name]]
        self._programs = [
            (
                _Bound(measuring, fixed, [*state[: variant.size], *varied], self.found),
                _Bound(partial(_turning, variant), [], [*state, *found, *settings], following),
            )
            for state, following in (self._states, self._states[::-1])
        ]
        self.is_compiled = all(each.is_compiled for each in self._programs[0])

    @property
    def _state(self) -> np.ndarray:
        return self._states[self._now]

    @property
    def stages(self) -> np.ndarray:
        return self._state[self._rows.search.stage, : self.used]

    def share(self, inputs: Inputs) -> None:
        """Give all lanes these values. Columns have their rows last."""
        for name, value in inputs.items():
            if name in self._shared:
                self._shared[name][...] = value
            else:
                self._own[name][...] = np.asarray(value)[..., None]

    def begin(self, lanes: Any, inputs: Inputs) -> None:
        """Start fits in these lanes. The values have the fits last."""
        for name, value in inputs.items():
            self._own[name][..., lanes] = value
        start = inputs.get("start", self._own["start"][:, :1])
        self._state[: len(start), lanes] = start
        self.stages[lanes] = BEGIN

    def measure(self) -> np.ndarray:
        """The outputs of the cost's program, at the points that the lanes ask for."""
        measuring = self._programs[self._now][0]
        measuring.run(-(-self.used // measuring.tile))
        return self.found

    def turn(self) -> None:
        for each in self._programs[self._now]:
            each.run(-(-self.used // each.tile))
        self._now = 1 - self._now

    def convexify(self) -> None:
        """Give the lanes that wait the model of `Dense`: the absolute values of the eigenvalues."""
        if not (lanes := (self.stages == WAITING).nonzero()[0]).size:
            return
        state, places = self._state, (self._rows.matrix, lanes[:, None, None])
        scale = state[self._rows.scale, lanes[:, None]]
        scales = scale[:, None] * scale[:, :, None]
        scaled = state[places] / scales
        is_finite = np.isfinite(scaled).all(axis=(1, 2))
        values, vectors = np.linalg.eigh(np.where(is_finite[:, None, None], scaled, 0))
        vectors *= np.sqrt(np.maximum(np.abs(values), EXACT.resolution))[:, None]
        state[places] = vectors @ vectors.transpose(0, 2, 1) * scales
        self.stages[lanes] = np.where(is_finite, CONVEX, UNCLEAN)

    def ends(self, lanes: np.ndarray) -> LaneEnds:
        picked = self._state[self._reported].take(lanes, axis=1)
        cost, iterations, decrement, stage, crossed, turns = picked[-6:]
        return LaneEnds(
            picked[:-6].T, cost, iterations, decrement, stage == CLEAN, crossed > 0, turns
        )

    def read(self, field: Callable[[Any], Any]) -> np.ndarray:
        """The values of one field of a `Lane`."""
        return self._state[field(self._rows)]

    def keep(self, lanes: np.ndarray) -> None:
        """Move these lanes to the front, and stop using the others."""
        for array in (self._state, *self._own.values()):
            array[..., : len(lanes)] = array[..., lanes]
        self.used = len(lanes)


_spare: dict[tuple[Design, int], list[Block]] = {}  # the most recently used last


@contextmanager
def borrowed(design: Design, width: int) -> Iterator[Block]:
    """A block with all lanes idle. Making one takes as long as a thousand fits."""
    try:
        block = _spare[design, width].pop()
    except (KeyError, IndexError):
        block = Block(design, width)
    block.used = width
    block.stages[:] = UNCLEAN
    yield block
    blocks = _spare[design, width] = _spare.pop((design, width), [])
    blocks.append(block)
    for key in list(_spare)[:-_KEPT]:
        _spare.pop(key, None)
