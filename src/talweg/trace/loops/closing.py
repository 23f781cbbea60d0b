"""Makes a loop of the graph from one traced turn.

That is a `scan` if its length is known, after `lags` has taken arrays out of its state, and what
the counter alone decides has become its items. Otherwise it is a `while`.
"""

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

_MOST_TURNS = 100_000  # of a `while`, after which its results are NaN
_MOST_COUNTED = 1_000_000  # of one whose length is known
_FEW_DIRECTIONS = 16  # in forward mode, up to which a loop that breaks is not run to its end
_LARGEST_HESSIAN = 1 << 24  # elements in the second tangents of a `while`
_MOST_CARRIED = 1 << 27  # elements of the state, over all turns
_LARGEST_TABLE = 1 << 22


def _constant_states(turn: Turn, updates: dict[Node, Node]) -> dict[Node, Node]:
    """The updates of the numbers in the state that depend on no parameter and no row."""
    turns = active.get().turns
    constant = {
        x: y for x, y in updates.items() if not x.shape and turns.is_constant(turn.initial[x])
    }
    while moving := [
        x for x, y in constant.items() if not turns.is_constant(y, {turn.counter, *constant})
    ]:
        constant = {x: y for x, y in constant.items() if x not in moving}
    return constant


def tabulate(turn: Turn, count: int) -> None:
    """Make known the whole numbers that only count, such as a list's length."""
    constant, turns = _constant_states(turn, turn.updates), active.get().turns
    whole = [x for x in constant if x.kind is not Kind.REAL]
    wanted = [x for x in whole if x not in turn.unread and x is not turn.failures]
    if not wanted:
        return
    initial, items = {x: turn.initial[x] for x in constant}, {turn.counter: lift(np.arange(count))}
    records = _scan(count, initial, constant, items, wanted).records
    for leaf, values in zip(wanted, turns.values(records), strict=True):
        turns.tables[leaf] = graph.gather(lift(np.array(values)), turn.counter)


def count_turns(turn: Turn) -> int | None:
    """Those of a `while` whose test depends on no parameter and no row."""
    assert turn.exit and turn.ends
    turns, going_on = active.get().turns, {turn.exit: number(GOES_ON)}
    ends, *updates = graph.rewrite([turn.ends, *turn.updates.values()], going_on)
    constant = _constant_states(turn, dict(zip(turn.updates, updates, strict=True)))
    if not ends.inputs or not turns.is_constant(ends, {turn.counter, *constant}):
        return None
    initial = {x: turn.initial[x] for x in constant}
    finals = _until(initial, constant, turn.counter, ends, _MOST_COUNTED, number(True))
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
    """The state after the turn that `ends` the loop, or after the `most` turns."""
    going = graph.leaf(("going", counter.detail), (), Kind.BOOL)
    initial = initial | {counter: number(0), going: begins}
    updates = updates | {counter: counter + 1, going: ~ends & (counter + 1 < most)}
    return loops.while_(initial, updates)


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
        others = [*rest.values(), *records]
        if found := lags.reduced(state, initial[state], updates[state], others, turn.counter):
            updates = dict(zip(rest, found.others, strict=False)) | found.updates
            initial = {x: initial[x] for x in rest} | found.initial
            own = slice(len(records), len(records) + len(found.records))
            records = found.others[len(rest) :] + found.records
            reductions.append((state, found.final, own))
            arrays += [x for x in found.updates if x.shape]
    if count * sum(x.size for x in updates if x not in turn.unread) > _MOST_CARRIED:
        refuse("a loop changes a large array in every turn", "Use whole arrays, or a smaller state")
    nodes, items = _with_items([*updates.values(), *records], turn, set(updates), count)
    updates, records = dict(zip(updates, nodes, strict=False)), nodes[len(updates) :]
    # A variable that only keeps its last value would hold what it reads inside the recurrence.
    kept = [x for x in updates if x in turn.unread and x in leaves_of(updates[x])]
    main = {x: y for x, y in updates.items() if x not in kept}
    finals, stacked = _scan(count, {x: initial[x] for x in main}, main, items, records)
    if kept:
        finals = _scan(count, initial, updates, items, []).finals | finals
    finals = dict(finals)  # since the loop's own is cached
    for state, final, span in reversed(reductions):
        finals[state] = final(finals, stacked[span])
    return finals


def _as_while(turn: Turn, count: int | None) -> dict[Node, Node] | None:
    """A loop that ends when it breaks. One of known length may be better run to its end."""
    assert turn.exit
    recording = active.get()
    nodes = graph.rewrite([*turn.updates.values()], {turn.exit: number(GOES_ON)})
    updates = dict(zip(turn.updates, nodes, strict=True))
    ends, begins = ~e.equal(updates[turn.exit], GOES_ON), recording.on_path(number(True))
    finals = _until(turn.initial, updates, turn.counter, ends, count or _MOST_TURNS, begins)
    reals = [x for x in finals[turn.exit].inputs if x.kind is Kind.REAL]
    directions = min(sum(x.size for x in reals if not is_fixed(x)), recording.size)
    if count:
        writes = any(as_write(node) for node in graph.walk(nodes))
        return None if writes or directions > _FEW_DIRECTIONS else finals
    if directions**2 * sum(x.size for x in turn.updates) > _LARGEST_HESSIAN:
        cause = f"a while loop depends on {directions:,} parameters"
        refuse(cause, "Loop at most a fixed number of times")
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
        values = turns.known(node) if turns.is_constant(node, [turn.counter]) else None
        return None if values is None else np.moveaxis(values.reshape(*node.shape, count), -1, 0)

    def as_rows(node: Node) -> Node | None:
        """For `table[index]`, with one table for all turns and a known index."""
        if node.operation is not graph.gather or len(node.inputs) != 2:
            return None
        table, index = node.inputs
        if index.shape or table in counted or table in carried:
            return None
        if (places := by_turn(index)) is None:
            return None
        return indexing.take_known(table, places.clip(0, table.shape[0] - 1))

    for node in reversed(order):
        if node not in wanted or node not in counted:
            continue
        if rows := as_rows(node):
            items[node] = rows
        elif (values := by_turn(node)) is not None:
            items[node] = lift(np.ascontiguousarray(values))
        else:
            wanted.update(node.inputs)
    if turn.counter in wanted and turn.counter not in items:
        items[turn.counter] = lift(np.arange(count))
    return nodes, items


def _scan(count: int, initial: Any, updates: Any, items: Any, records: Sequence[Node]) -> Any:
    frozen = [tuple(each.items()) for each in (initial, updates, items)]
    return _cached_scan(count, *frozen, tuple(records))


@lru_cache(maxsize=128)
def _cached_scan(count: int, initial: Any, updates: Any, items: Any, records: Any) -> Any:
    """A refit builds the same loop again."""
    return loops.scan(count, dict(initial), dict(updates), dict(items), records)
