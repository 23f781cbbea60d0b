"""Runs a graph that holds sums over rows, in stages.

What does not depend on a row is computed once, outside the loop. Sums that do not depend on each
other share one pass over the data.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.backends import cost_model, functions
from talweg.backends.loop import Loop, live, rows_last
from talweg.backends.threads import serial_blas
from talweg.data.table import Data
from talweg.graph import Kind, Node, walk
from talweg.graph.elementwise import share, total

_CHUNK_WORK = 2e6  # a chunk of rows is worth a call from Python, and another thread
_NATIVE_GAIN = 4  # how much more work native code does in the same time
_THREADED_CALL = 20_000  # work in an average NumPy call; shorter ones only fight for the GIL
_MOST_CHUNKS = 256
_THREADED_PRODUCT = 100_000  # multiplications below which BLAS stays on one thread anyway


def without_markers(outputs: Sequence[Node], replacements: Any = None) -> list[Node]:
    """The graph for one tile that holds all the rows of the sum."""
    return graph.rewrite(
        outputs,
        replacements,
        lambda node: node.inputs[0] if node.operation in (share, total) else node,
    )


def _has_large_product(nodes: Sequence[Node]) -> bool:
    return any(
        node.operation is graph.contract and cost_model.multiplications(node) > _THREADED_PRODUCT
        for node in nodes
    )


def function(
    inputs: Sequence[Node],
    outputs: Sequence[Node],
    real: np.dtype,
    calls: int,
    guarded: bool = True,
) -> Callable[..., list[Any]]:
    """A graph without sums over rows, on the back end that suits it."""
    given = set(inputs)
    nodes = [node for node in walk(outputs, stop=given) if node.inputs and node not in given]
    if cost_model.worth_compiling_whole(nodes, calls):
        return functions.compiled(inputs, outputs, real, guarded)
    interpreter = functions.interpreted(inputs, outputs, real, guarded)
    return serial_blas()(interpreter) if _has_large_product(nodes) else interpreter


def _loop(
    inputs: Sequence[Node], outputs: Sequence[Node], real: np.dtype, accumulate: bool, **rest: Any
) -> Loop:
    """A loop whose leaves are numbered, so that equal work shares machine code."""
    fixed = [graph.leaf(("fixed", k), node.shape, node.kind) for k, node in enumerate(inputs)]
    state = [graph.leaf(("state", k), node.shape, node.kind) for k, node in enumerate(outputs)]
    updates = without_markers(outputs, dict(zip(inputs, fixed, strict=True)))
    if accumulate:
        updates = [so_far + part for so_far, part in zip(state, updates, strict=True)]
    return Loop(real, tuple(fixed), tuple(state), tuple(updates), **rest)


class Stage(NamedTuple):
    """A function of all that is known so far, and the pass that takes its outputs, if any.

    The pass's sums are known to the later stages. The last stage has none, and gives the results.
    """

    inputs: Sequence[Node]
    outputs: Sequence[Node]
    loop: Loop | None = None
    work: float = 0  # of one tile
    calls: int = 0  # to NumPy, for one tile
    has_large_product: bool = False


def staged(
    inputs: Sequence[Node], rows: Sequence[Node], outputs: Sequence[Node], real: np.dtype
) -> list[Stage]:
    """`outputs` as a function of `inputs` and of the data behind the leaves `rows`."""
    stages, known = [], list(inputs)
    while sums := _ready_sums(outputs, known):
        parts, tile = [node.inputs[0] for node in sums], rows[0].shape[-1]
        order = walk(parts, stop=set(known))
        inside = _inside(order, known, (*rows, live(tile)))
        needed = [each for node in order if node in inside for each in node.inputs] + parts
        hoisted = [
            node
            for node in dict.fromkeys(needed)
            if node not in inside and node.operation is not graph.constant
        ]
        loop = _loop(hoisted, parts, real, accumulate=True, rows=tuple(rows), tile=tile)
        counts = cost_model.tile_work(inside), len(inside), _has_large_product(list(inside))
        stages.append(Stage(known, without_markers_below(hoisted, known), loop, *counts))
        known = known + sums
    return [*stages, Stage(known, without_markers_below(outputs, known))]


def in_one_tile(inputs: Sequence[Node], rows: Sequence[Node], outputs: Sequence[Node]) -> Stage:
    """The one stage for data that fits in a tile, which is then just more inputs."""
    tile = rows[0].shape[-1]
    everyone = {live(tile): graph.full((tile,), True, Kind.BOOL)}
    return Stage([*inputs, *rows], without_markers(outputs, everyone))


class _Pass(NamedTuple):
    prepare: Callable[..., list[Any]]  # from all that is known to the loop's fixed values
    loop: Loop
    work: float  # for each row
    uses_blas: bool
    threaded: bool


class Program:
    """Runs the stages of a graph that is `staged`."""

    def __init__(self, stages: Sequence[Stage], real: np.dtype, native: bool, calls: int) -> None:
        self._native = native
        *functions, self._finish = [function(x.inputs, x.outputs, real, calls) for x in stages]
        self._passes = [
            _Pass(
                prepare,
                stage.loop,
                stage.work / stage.loop.tile,
                uses_blas=stage.has_large_product and not native,
                threaded=native or stage.work > _THREADED_CALL * stage.calls,
            )
            for prepare, stage in zip(functions, stages, strict=False)
            if stage.loop
        ]

    def __call__(self, values: list[Any], data: Data | None, threads: int) -> list[Any]:
        for prepare, loop, work, uses_blas, threaded in self._passes:
            assert data
            # Every chunk has sums of its own, which must stay a small part of its work.
            least = max(_CHUNK_WORK, 100 * sum(node.size for node in loop.state))
            least *= _NATIVE_GAIN if self._native else 1
            most = int(min(max(data.density * work * data.rows / least, 1), _MOST_CHUNKS))
            chunks = 1 << (most.bit_length() - 1)
            fixed = functions.contiguous(prepare(*values))
            with serial_blas() if uses_blas else nullcontext():
                sums = data.sum(loop, fixed, self._native, chunks, threads if threaded else 1)
            values = values + [each[()] for each in sums]
        return self._finish(*values)


class WholeProgram:
    """Runs a graph that is `in_one_tile`."""

    def __init__(self, stage: Stage, rows: Sequence[Node], real: np.dtype) -> None:
        self._dtypes = [node.kind.dtype(real) for node in rows]
        self._multiplied = Loop(real, (), (), tuple(stage.outputs), tuple(rows)).only_multiplied
        self._run = function(stage.inputs, stage.outputs, real, calls=0)

    def __call__(self, values: list[Any], data: Data | None, threads: int) -> list[Any]:
        assert data
        return self._run(*values, *map(rows_last, data.columns, self._dtypes, self._multiplied))

    def on_views(self, data: Data) -> Callable[[list[Any], Any, int], list[Any]]:
        """The same for this `data` alone, whose columns are made ready once if that copies none."""
        run, columns = self._run, data.columns
        rows = [*map(rows_last, columns, self._dtypes, self._multiplied)]
        for view, column in zip(rows, columns, strict=True):
            if not (view is column or np.may_share_memory(view, column)):
                return self
        return lambda values, data, threads: run(*values, *rows)


def without_markers_below(outputs: Sequence[Node], known: Sequence[Node]) -> list[Node]:
    return without_markers(outputs, {node: node for node in known})


def _ready_sums(outputs: Sequence[Node], known: Sequence[Node]) -> list[Node]:
    """The sums that are still to be computed and depend on no such sum."""
    done = set(known)
    order = [node for node in walk(outputs, stop=done) if node not in done]
    sums = [node for node in order if node.operation is total]
    later = graph.dependents(order, sums)
    return [node for node in sums if node.inputs[0] not in later]


def _inside(order: Sequence[Node], known: Sequence[Node], rows: Sequence[Node]) -> set[Node]:
    """The nodes that a tile computes: those that depend on its rows, and the repeats they read."""
    done = set(known)
    inside = graph.dependents((node for node in order if node not in done), rows)
    return inside | {node for node in order if node.operation is graph.broadcast}
