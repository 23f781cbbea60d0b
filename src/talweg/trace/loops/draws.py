"""The numbers that a generator gives to the turns of a lifted loop.

Each draw in a turn reads a table by the counters. Once the outermost loop is traced, all its draws
are made in the function's own order, to fill those tables.
"""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node
from talweg.trace import flavours
from talweg.trace.array import wrap
from talweg.trace.loops.known import Level
from talweg.trace.recording import active, refuse
from talweg.trace.rules import lift

_LARGEST = 1 << 25  # elements of one table


class Draw(NamedTuple):
    make: Callable[[], Any]
    table: Node
    levels: tuple[Level, ...]


def levels(is_regular: bool = True) -> list[Level]:
    """The loops around a draw. One that `is_regular` must be made in every turn of them."""
    recording = active.get()
    found = recording.turns.levels
    if len(found) < recording.turns.depth:
        refuse("a solver's function makes a random draw", "Draw before the solver is called")
    if found and is_regular:
        is_conditional = len(recording.reached) > found[0].reached
        if is_conditional or not all(level.turns for level in found):
            refuse("only some turns make a random draw", "Draw for all turns before the loop")
    return found


def put_off(method: Any, /, *arguments: Any, **options: Any) -> Any:
    """Stands for a call of a generator's `method` in each turn."""
    recording, around = active.get(), tuple(levels())
    example = getattr(copy.deepcopy(method.__self__), method.__name__)(*arguments, **options)
    shape, dtype = (*[x.turns or 0 for x in around], *np.shape(example)), np.asarray(example).dtype
    if dtype.kind not in "bif" or math.prod(shape) > _LARGEST:
        refuse(f"{method.__name__} does not trace in a long loop", "Draw before the loop")
    table = graph.leaf(("drawn", recording.drawn), shape, Kind.of(dtype))
    make = functools.partial(method, *arguments, **options)
    recording.turns.draws[recording.drawn] = Draw(make, table, around)
    recording.drawn += 1
    return wrap(graph.gather(table, *[x.counter for x in around]), flavours.of_known(example))


def filled(nodes: list[Node]) -> list[Node]:
    """The results of a loop, with the tables filled if it is the outermost."""
    recording = active.get()
    draws = [x for k, x in sorted(recording.turns.draws.items()) if k < recording.drawn]
    if recording.turns.depth > 1 or not draws:
        return nodes
    made: dict[Node, list[Any]] = {draw.table: [] for draw in draws}
    for draw in _in_order(draws, 0):
        made[draw.table].append(draw.make())
    return graph.rewrite(nodes, {x: lift(np.reshape(made[x], x.shape)) for x in made})


def _in_order(draws: Sequence[Draw], depth: int) -> list[Draw]:
    order: list[Draw] = []
    for inner, run in itertools.groupby(draws, lambda draw: draw.levels[depth : depth + 1]):
        if inner:
            order += _in_order([*run], depth + 1) * (inner[0].turns or 0)
        else:
            order += run
    return order
