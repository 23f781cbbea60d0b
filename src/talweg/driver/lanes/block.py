"""The arrays of some lanes, and the two programs that take them through a turn."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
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
TILE = 8  # lanes that a program takes together: the widest vector's

Inputs = Mapping[Any, Any]  # by the names of settings, the numbers of columns, and captured leaves


class Design(NamedTuple):
    """All that the code of a block depends on."""

    summands: Summands
    variant: Variant
    rows: int
    penalised: bool  # by l2
    own: frozenset[int]  # the columns that differ between the lanes


class Ends(NamedTuple):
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


def _bound(
    loop_of: Callable[[int], Loop], fixed: list[Any], tables: list[np.ndarray], records: np.ndarray
) -> Callable[[int], None]:
    """A function of the count of lanes to run. The arrays have the lanes last."""
    width, tables = records.shape[-1], [np.moveaxis(table, -1, 0) for table in tables]
    loop = loop_of(min(width, TILE))
    kernel: Any = runner(loop, tables, False, True)
    if hasattr(kernel, "bound"):
        run = kernel.bound(fixed, tables, (), Span(width // loop.tile, 0, width), list(records))
        return lambda lanes: run(-(-lanes // loop.tile))

    def interpret(lanes: int) -> None:
        found = loop_of(width).interpret(
            [each[()] for each in fixed], tables, (), Span(1, 0, width)
        )
        records[:] = np.concatenate(found)

    return interpret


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
        measuring = partial(_measuring, summands, rows, penalised, own)
        _, _, leaves, outputs = program(summands, rows, penalised)
        columns = {
            k: _like(node, width) if k in own else _like(node) for k, node in enumerate(leaves)
        }
        self._shared: dict[Any, np.ndarray] = {
            node: _like(node) for node in summands.formula.captured
        }
        self._shared |= {k: column for k, column in columns.items() if k not in own}
        sizes = dict.fromkeys(variant.vectors, variant.size) | {"l2": variant.size * penalised}
        self._own: dict[Any, np.ndarray] = {
            name: _zeros(size, width) for name, size in sizes.items()
        }
        self._own |= {"scale": _zeros(width)} | {k: columns[k] for k in sorted(own)}
        self.found = _zeros(len(outputs), width)
        # A turn reads one of the states and writes the other.
        self._states, self._now = (_zeros(count, width), _zeros(count, width)), 0
        fixed = [*self._shared.values()]
        varied = [*self._own["l2"], *[self._own[name] for name in ("scale", *sorted(own))]]
        settings = [row for name in variant.vectors for row in self._own[name]]
        self._programs = [
            (
                _bound(measuring, fixed, [*state[: variant.size], *varied], self.found),
                _bound(partial(_turning, variant), [], [*state, *self.found, *settings], following),
            )
            for state, following in (self._states, self._states[::-1])
        ]
        self.stages[:] = UNCLEAN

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
        start = self._own["start"]
        self._state[: len(start), lanes] = start[:, lanes]
        self.stages[lanes] = BEGIN

    def turn(self) -> None:
        for run in self._programs[self._now]:
            run(self.used)
        self._now = 1 - self._now

    def convexify(self) -> None:
        """Give the lanes that wait the model of `Dense`: the absolute values of the eigenvalues."""
        if not (lanes := np.flatnonzero(self.stages == WAITING)).size:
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

    def ends(self, lanes: np.ndarray) -> Ends:
        state, rows = self._state, self._rows
        return Ends(
            state[rows.point.x, lanes[:, None]],
            state[rows.point.value, lanes],
            state[rows.iterations, lanes],
            state[rows.search.trial.decrease, lanes],
            state[rows.search.stage, lanes] == CLEAN,
            state[rows.has_crossed, lanes] > 0,
            state[rows.turns, lanes],
        )

    def keep(self, lanes: np.ndarray) -> None:
        """Move these lanes to the front, and stop using the others."""
        for array in (self._state, *self._own.values()):
            array[..., : len(lanes)] = array[..., lanes]
        self.used = len(lanes)
