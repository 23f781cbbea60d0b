"""`apply`: a function of the parameters and one row, for every row."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from talweg import graph
from talweg.backends.loop import Loop, Span
from talweg.backends.threads import each
from talweg.data.table import Data
from talweg.graph import Kind, Node, elementwise
from talweg.graph.serialisation import dumps, loads
from talweg.objective.black_box import row_of
from talweg.objective.choice import trace_of
from talweg.objective.cost import Setting
from talweg.objective.fallback import warn
from talweg.objective.objective import setting_of
from talweg.objective.parameters import Parameters, Path, is_branch
from talweg.objective.programs import quantities
from talweg.objective.programs.formula import Formula
from talweg.objective.programs.quantities import VALUE
from talweg.objective.traced import TracedCost
from talweg.objective.verification.comparison import RowComparison
from talweg.trace import Untraceable, nesting

_PIECE = 1 << 22  # elements in the widest array of the rows that one thread takes at a time


def apply(
    function: Callable[..., Any], params: Any, data: Any, *, threads: int | None = None
) -> Any:
    """`function(params, *row)` for every row of `data`, as an array with the rows first.

    The function is traced and checked like a cost, and compiled if there are enough rows. If it
    returns tuples or dicts, the arrays come in those. `dropout` is off. A cost may call `apply`
    too, for one array from dense rows.

    >>> tw.apply(lambda w, x: w["a"] * x + w["b"], {"a": 2, "b": 1}, [0, 1, 2])
    array([1., 3., 5.])
    """
    if not callable(function):
        raise TypeError(
            f"apply needs a function of the parameters and a row, not {function!r:.80}."
        )
    if data is None:
        raise TypeError("apply needs rows: an array, or a tuple of arrays.")
    setting = setting_of(Parameters(params, "params"), data, threads=threads)
    first, paths = _call(function, setting, 0), list[Path]()
    form = _form(first, (), paths)

    def parts(*arguments: Any) -> tuple[Any, ...]:
        return _parts(function(*arguments), paths)

    try:
        columns = _traced(parts, setting, _parts(first, paths))
    except Untraceable as reason:
        assert setting.data
        results = [_call(parts, setting, k) for k in range(setting.data.rows)]
        columns = [_stacked(column) for column in zip(*results, strict=True)]
        warn(f"The function was called row by row, since it cannot be traced: {reason}")
    return nesting.mapped(columns.__getitem__, form)


def _call(function: Callable[..., Any], setting: Setting, position: int) -> Any:
    assert setting.data
    w = setting.parameters.unflatten(setting.parameters.start.copy())
    row = row_of(setting.data, position)
    try:
        with np.errstate(all="ignore"):
            return function(w, *row)
    except Exception as error:
        error.add_note(f"The function raised this in row {position}, which it gets by itself.")
        raise


def _form(result: Any, path: Path, paths: list[Path]) -> Any:
    """The containers of a result. Its leaves count the `paths` to them, which this collects."""
    if isinstance(result, tuple) or is_branch(result):
        forms = [_form(child, (*path, key), paths) for key, child in nesting.children(result)]
        return nesting.rebuilt(result, forms)
    paths.append(path)
    return len(paths) - 1


def _parts(result: Any, paths: list[Path]) -> tuple[Any, ...]:
    return tuple(reduce(operator.getitem, path, result) for path in paths)


def _stacked(column: Sequence[Any]) -> np.ndarray:
    for position, value in enumerate(column):
        if np.shape(value) != np.shape(column[0]):
            raise ValueError(
                f"The function's results make no array: it gives the shape {np.shape(column[0])} "
                f"in row 0, but {np.shape(value)} in row {position}."
            )
    return np.array(column)


def _traced(function: Callable[..., Any], setting: Setting, first: Sequence[Any]) -> list[Any]:
    """The results are verified by way of one number: their sum, with uneven weights."""
    traced, x, data = trace_of(function, setting), setting.parameters.start, setting.data
    outputs = traced.outputs
    if [node.shape for node in outputs] != [np.shape(part) for part in first]:
        raise Untraceable("its results differ in shape between rows.")
    weights = graph.leaf("weights of the results", (sum(node.size for node in outputs),))
    uneven = 2 + np.sin(np.arange(weights.size))

    def digest(*arguments: Any) -> Any:
        return np.concatenate([*map(np.ravel, function(*arguments))]) @ uneven

    def digested(nodes: Sequence[Node]) -> tuple[Node]:
        flat = [graph.reshape(elementwise.cast(node, Kind.REAL), (node.size,)) for node in nodes]
        return (graph.sum_(graph.concatenate(flat) * weights),)

    captured = traced.captured | {weights: uneven}
    literal = digested(traced.literal)
    traced = replace(traced, outputs=digested(outputs), literal=literal, captured=captured)
    cost = TracedCost(setting, traced)
    cost.check_indices(x)
    comparison = RowComparison(digest, traced, setting, cost)
    comparison.check(x)
    if traced.raises.inputs and comparison.raises_at(x):
        raise Untraceable("it raises an exception on some rows.")
    assert data
    plan = quantities.plan(cost.formula, VALUE, data.rows, data.density, VALUE.rarity)
    if not plan.native:
        return [np.array(each) for each in cost.at_rows(x, outputs)]  # which may be views of rows
    fixed = [x, *cost.captured.values()]
    arguments = dumps(_loop(cost.formula, outputs, plan.tile)), fixed, cost.formula.width
    parts = data.map(_on_part, *arguments, setting.threads if data.is_local else 1)
    columns = zip(*[piece for part in parts for piece in part], strict=True)
    return [
        np.concatenate(column).astype(node.kind.dtype(setting.dtype), copy=False)
        for column, node in zip(columns, outputs, strict=True)
    ]


@lru_cache(maxsize=32)
def _loop(formula: Formula, outputs: tuple[Node, ...], tile: int) -> Loop:
    records = [elementwise.cast(n, Kind.REAL) for n in formula.batched(formula.of_x(outputs), tile)]
    rows = tuple(formula.tiles(tile).values())
    return Loop(formula.real, (formula.x, *formula.captured), (), (), rows, tile, tuple(records))


def _on_part(data: Data, message: bytes, fixed: list[Any], width: int, threads: int) -> list[Any]:
    """For each piece of the rows, the results."""
    loop: Loop = loads(message)

    def run(piece: Data) -> list[np.ndarray]:
        rows, steps = piece.rows, math.ceil(piece.rows / loop.tile)
        if rows % loop.tile:
            piece = piece.take(np.arange(steps * loop.tile) % rows)
        records = piece.run(loop, fixed, [], Span(steps, 0, piece.rows), native=True)
        tiles = [np.moveaxis(record, -1, 1) for record in records]
        return [each.reshape(piece.rows, *each.shape[2:])[:rows] for each in tiles]

    length = max(_PIECE // (width * loop.tile), 1) * loop.tile
    return each(run, [*data.pieces(length)], threads)
