"""Makes a loop of the graph from one traced turn."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node, loops
from talweg.graph import elementwise as e
from talweg.trace import indexing
from talweg.trace.loops import lags
from talweg.trace.loops.known import leaves_of
from talweg.trace.loops.syntax import GOES_ON
from talweg.trace.loops.turn import Turn
from talweg.trace.loops.writes import as_scatter, as_write
from talweg.trace.precision import is_fixed
from talweg.trace.recording import active, number, refuse
from talweg.trace.rules import lift

MOST_TURNS = 100_000  # of a `while`, after which its results are NaN
_MOST_COUNTED = 1_000_000  # of one whose length is known
_FEW_DIRECTIONS = 16  # in forward mode, up to which a loop that breaks is not run to its end
_LARGEST_HESSIAN = 1 << 24  # elements in the second tangents of a `while`
_MOST_CARRIED = 1 << 27  # elements of the state, over all turns
_LARGEST_TABLE = 1 << 22


def _fixed_states(turn: Turn, updates: dict[Node, Node]) -> dict[Node, Node]:
    """The updates of the numbers in the state that depend on no parameter and no row."""
    turns = active.get().turns
    fixed = {x: y for x, y in updates.items() if not x.shape and turns.is_fixed(turn.initial[x])}
    while moving := [x for x, y in fixed.items() if not turns.is_fixed(y, {turn.counter, *fixed})]:
        fixed = {x: y for x, y in fixed.items() if x not in moving}
    return fixed


def tabulate(turn: Turn, count: int) -> None:
    """Make known the whole numbers that only count, such as a list's length."""
    fixed, turns = _fixed_states(turn, turn.updates), active.get().turns
    if wanted := [
        x
        for x in fixed
        if x.kind is not Kind.REAL and x not in turn.unread and x is not turn.failures
    ]:
        items = {turn.counter: lift(np.arange(count))}
        records = _scan(count, {x: turn.initial[x] for x in fixed}, fixed, items, wanted).records
        for leaf, values in zip(wanted, turns.values(records), strict=True):
            turns.tables[leaf] = graph.gather(lift(np.array(values)), turn.counter)


def count_turns(turn: Turn) -> int | None:
    """Those of a `while` whose test depends on no parameter and no row."""
    assert turn.exit and turn.ends
    ends, *updates = graph.rewrite(
        [turn.ends, *turn.updates.values()], {turn.exit: number(GOES_ON)}
    )
    fixed, turns = (
        _fixed_states(turn, dict(zip(turn.updates, updates, strict=True))),
        active.get().turns,
    )
    if not ends.inputs or not turns.is_fixed(ends, {turn.counter, *fixed}):
        return None
    initial = {x: turn.initial[x] for x in fixed}
    finals = _until(initial, fixed, turn.counter, ends, _MOST_COUNTED, number(True))
    count = int(turns.values([finals[turn.counter]])[0])
    return count - 1 if count < _MOST_COUNTED else None


def _until(
    initial: dict[Node, Node],
    updates: dict[Node, Node],
    counter: Node,
    ends: Node,
    most: int,
    begins: Node,
) -> dict[Node, Node]:
    going = graph.leaf(("going", counter.detail), (), Kind.BOOL)
    first = initial | {counter: number(0), going: begins}
    return loops.while_(
        first, updates | {counter: counter + 1, going: ~ends & (counter + 1 < most)}
    )


def finals_of(turn: Turn, count: int | None) -> dict[Node, Node]:
    """The state after the loop."""
    if turn.exit and (finals := _as_while(turn, count)):
        return finals
    assert count
    tabulate(turn, count)
    initial, updates = dict(turn.initial), dict(turn.updates)
    records: list[Node] = []
    reductions = []
    arrays = [x for x in updates if x.shape and x not in turn.unread]
    for state in arrays:  # the list grows, since the rows of an array are arrays too
        rest = {x: y for x, y in updates.items() if x is not state}
        found = lags.reduced(
            state, initial[state], updates[state], [*rest.values(), *records], turn.counter
        )
        if found:
            updates = dict(zip(rest, found.others, strict=False)) | found.updates
            initial = {x: initial[x] for x in rest} | found.initial
            records = found.others[len(rest) :] + found.records
            reductions.append(
                (state, found.final, slice(len(records) - len(found.records), len(records)))
            )
            arrays += [x for x in found.updates if x.shape]
    if count * sum(x.size for x in updates if x not in turn.unread) > _MOST_CARRIED:
        refuse("a loop changes a large array in every turn", "Use whole arrays, or a smaller state")
    nodes, items = _with_items([*updates.values(), *records], turn, set(updates), count)
    updates, records = dict(zip(updates, nodes, strict=False)), nodes[len(updates) :]
    # A variable that only keeps its last value would hold what it reads inside the recurrence.
    kept = [x for x in updates if x in turn.unread and x in leaves_of(updates[x])]
    main = {x: y for x, y in updates.items() if x not in kept}
    finals, stacked = _scan(count, {x: initial[x] for x in main}, main, items, records)
    finals = (_scan(count, initial, updates, items, []).finals if kept else {}) | finals
    for state, final, span in reversed(reductions):
        finals[state] = final(finals, stacked[span])
    return finals


def _as_while(turn: Turn, count: int | None) -> dict[Node, Node] | None:
    """A loop that ends when it breaks. One of known length may be better run to its end."""
    assert turn.exit
    recording = active.get()
    updates = graph.rewrite([*turn.updates.values()], {turn.exit: number(GOES_ON)})
    ends = ~e.equal(updates[[*turn.updates].index(turn.exit)], GOES_ON)
    finals = _until(
        turn.initial,
        dict(zip(turn.updates, updates, strict=True)),
        turn.counter,
        ends,
        count or MOST_TURNS,
        recording.on_path(number(True)),
    )
    moving = sum(
        x.size for x in finals[turn.exit].inputs if x.kind is Kind.REAL and not is_fixed(x)
    )
    directions = min(moving, recording.size)
    if count:
        writes = any(as_write(node) for node in graph.walk(updates))
        return None if writes or directions > _FEW_DIRECTIONS else finals
    if directions**2 * sum(x.size for x in turn.updates) > _LARGEST_HESSIAN:
        refuse(
            f"a while loop depends on {directions:,} parameters",
            "Loop at most a fixed number of times",
        )
    endless = e.equal(finals[turn.exit], GOES_ON)
    return {
        x: e.select(endless, np.nan, y) if y.kind is Kind.REAL else y for x, y in finals.items()
    }


def _with_items(
    nodes: list[Node], turn: Turn, state: set[Node], count: int
) -> tuple[list[Node], dict[Node, Node]]:
    """The turn with an item in place of each row that it reads by its counter. The indices and
    conditions that are known become items too, and so are computed just once."""
    turns = active.get().turns
    nodes = graph.rewrite(nodes, {x: y for x, y in turns.tables.items() if x in state}, as_scatter)
    order = graph.walk(nodes)
    counted, carried = graph.dependents(order, [turn.counter]), graph.dependents(order, state)
    items: dict[Node, Node] = {}
    wanted = set(nodes)

    def by_turn(node: Node) -> np.ndarray | None:
        if node in carried or node.kind is Kind.REAL or node.size * count > _LARGEST_TABLE:
            return None
        values = turns.known(node) if turns.is_fixed(node, [turn.counter]) else None
        return None if values is None else np.moveaxis(values.reshape(*node.shape, count), -1, 0)

    for node in reversed(order):
        if node not in wanted or node not in counted:
            continue
        table, index, *rest = (*node.inputs, node, node)[: max(len(node.inputs), 2)]
        is_row = node.operation is graph.gather and not (
            rest or index.shape or table in counted or table in carried
        )
        if is_row and (places := by_turn(index)) is not None:
            items[node] = indexing.take_known(table, places.clip(0, table.shape[0] - 1))
        elif (values := by_turn(node)) is not None:
            items[node] = lift(np.ascontiguousarray(values))
        else:
            wanted.update(node.inputs)
    if turn.counter in wanted and turn.counter not in items:
        items[turn.counter] = lift(np.arange(count))
    return nodes, items


def _scan(count: int, initial: Any, updates: Any, items: Any, records: Sequence[Node]) -> Any:
    return _cached_scan(
        count, *[tuple(each.items()) for each in (initial, updates, items)], tuple(records)
    )


@lru_cache(maxsize=128)
def _cached_scan(count: int, initial: Any, updates: Any, items: Any, records: Any) -> Any:
    """A refit builds the same loop again."""
    return loops.scan(count, dict(initial), dict(updates), dict(items), records)
