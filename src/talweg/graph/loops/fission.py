"""Builds a loop from the graph of one turn, and leaves in it only what must run in turn.

This is loop fission. What no turn changes is computed once. What depends on the items alone is
computed for all turns before the loop, as whole arrays, and what no later turn reads is computed
after it, from values that the loop records. So a total becomes a plain sum, a loop without a
recurrence vanishes, and the analyses of rows, squares and kinks meet ordinary arrays.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from talweg.graph import elementwise as e
from talweg.graph.indexing import scatter
from talweg.graph.loops.body import Body, Output, frontier
from talweg.graph.node import Kind, Node, constant, dependents, leaf, rewrite, walk
from talweg.graph.reductions import Labels, contract, sum_
from talweg.graph.routines import cumsum
from talweg.graph.transforms import batch
from talweg.graph.views import (
    View,
    broadcast,
    concatenate,
    move_axis,
    reshape,
    slice_,
    transpose,
    whole_window,
)

LARGEST = 1 << 23  # elements in an array over all turns, unless the loop's own are about as large
SEVERAL = 4  # times as large, which still counts as that
_SMALL = 16  # elements of a value that is cheaper to read in each turn than to compute there
_GROWTH = 4  # a larger value is computed in the turn if it is so many times the size of its inputs


class Scanned(NamedTuple):
    finals: dict[Node, Node]  # for each leaf of the state
    records: list[Node]  # with the turns along a first axis


def scan(
    turns: int,
    initial: Mapping[Node, Node],
    updates: Mapping[Node, Node],
    items: Mapping[Node, Node],
    records: Sequence[Node] = (),
    backwards: bool = False,
    by_tangents: bool = False,
    splits: bool = True,
) -> Scanned:
    """`initial` and `updates` have an entry for each leaf of the state, in that leaf's shape and
    kind. `items` gives nodes their values, with the turns along a first axis. All else that
    `updates` and `records` read is the same in every turn. Unless it `splits`, only that leaves
    the loop.
    """
    turn = _Turn(Body((), (), (), (), turns, backwards, by_tangents), initial, updates, items)
    if not splits:
        return turn.unsplit(records)
    result = _Fission(turn, records).result
    given = [*walk([*updates.values(), *records, *items.values()], stop=items)]
    own = [node.size for node in given] + [turns * node.size for node in initial]
    most = max(LARGEST, SEVERAL * max(own, default=0))
    made = walk([*result.finals.values(), *result.records], stop=set(given).difference(items))
    if by_tangents or all(x.size <= most or isinstance(x.operation, View) for x in made):
        return result
    return turn.unsplit(records)


def while_(initial: Mapping[Node, Node], updates: Mapping[Node, Node]) -> dict[Node, Node]:
    """The state once its last leaf, a boolean, is false."""
    form = Body((), (), (), (), turns=None, by_tangents=True)
    return _Turn(form, initial, updates, items={}).unsplit(records=()).finals


class _Turn(NamedTuple):
    """One turn as an open graph, which may read any node outside the loop."""

    form: Body  # without its nodes
    initial: Mapping[Node, Node]
    updates: Mapping[Node, Node]
    items: Mapping[Node, Node]

    def unsplit(self, records: Sequence[Node]) -> Scanned:
        order = walk([*self.updates.values(), *records], stop=self.items)
        inside = dependents(order, [*self.initial, *self.items]).difference(self.items)
        return self.closed(inside, records)

    def closed(self, inside: set[Node], records: Sequence[Node]) -> Scanned:
        """The outputs of a loop that computes the nodes `inside`, and is given what they read."""
        results = [*[self.updates[node] for node in self.initial], *records]
        given = _inputs(results, inside, self.items)
        items = [node for node in given if node in self.items]
        groups = [*self.initial], items, [node for node in given if node not in self.items]
        names = {
            node: leaf((role, k), node.shape, node.kind)
            for role, group in zip(("carry", "item", "invariant"), groups, strict=True)
            for k, node in enumerate(group)
        }
        results, count = rewrite(results, names), len(self.initial)
        state, own, invariants = (tuple(names[node] for node in group) for group in groups)
        body = self.form.with_nodes(state, own, invariants, results[:count])
        inputs = [*self.initial.values(), *[self.items[node] for node in items], *groups[2]]
        finals = {node: Output(body, names[node], True).of(inputs) for node in self.initial}
        return Scanned(finals, [Output(body, value).of(inputs) for value in results[count:]])


def _inputs(results: Sequence[Node], inside: set[Node], items: Mapping[Node, Node]) -> list[Node]:
    """What a body reads from outside. Constants, and views that drop nothing, move into it."""
    found: dict[Node, None] = {}
    seen, pending = set(), list(reversed(results))
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        repeats = node.operation in (broadcast, reshape, transpose) and node not in items
        if node in inside or repeats or node.operation is constant:
            pending += reversed(node.inputs)
        else:
            found[node] = None
    return list(found)


class _Fission:
    """A state is *early* if the items alone give it, *late* if no state of the recurrence reads it,
    and else part of the recurrence. A total does not count as reading itself.
    """

    def __init__(self, turn: _Turn, records: Sequence[Node]) -> None:
        self._turn, self._turns = turn, turn.form.turns or 0
        self._order = walk([*turn.updates.values(), *records], stop=turn.items)
        self._varying = dependents(self._order, [*turn.initial, *turn.items])
        self._stacked = {node: move_axis(x, 0, -1) for node, x in turn.items.items()}  # turns last
        self._terms = {
            node: term for node in turn.initial if (term := self._term(node, turn.updates[node]))
        }
        self._sources = {node: self._terms.get(node, x) for node, x in turn.updates.items()}
        early, core, late = self._sorted_states()
        for node in early:
            self._stacked[node] = self._history(node)
        finals = self._recurrence(core, [*records, *[self._sources[node] for node in late]])
        for node in late:
            self._stacked[node] = self._history(node)
        finals |= {node: self._final(node) for node in early + late}
        self.result = Scanned(finals, [move_axis(x, -1, 0) for x in self._all_turns(records)])

    def _term(self, state: Node, update: Node) -> Node | None:
        """What a turn adds to `state`, if that is all it does to it."""
        terms: dict[Node, Node] = {state: constant(0, state.kind)}
        if state.kind is Kind.BOOL:
            return None
        users = dependents(self._order, [state])
        for node in filter(users.__contains__, walk([update], stop=self._turn.items)):
            if node.operation not in (e.select, e.add, e.subtract):
                continue
            first, (a, b) = node.inputs[0], node.inputs[-2:]
            if node.operation is e.select:
                if first not in users and a in terms and b in terms:
                    terms[node] = e.select(first, terms[a], terms[b])
            elif a in terms and b not in users:
                terms[node] = node.operation(terms[a], b)
            elif node.operation is e.add and b in terms and a not in users:
                terms[node] = a + terms[b]
        return broadcast(terms[update], state.shape) if update in terms else None

    def _sorted_states(self) -> tuple[list[Node], list[Node], list[Node]]:
        """The early states, those of the recurrence, and the late ones, in the order of work."""
        reads: dict[Node, frozenset[Node]] = {x: frozenset([x]) for x in self._turn.initial}
        none: frozenset[Node] = frozenset()
        for node in walk(self._sources.values(), stop=self._turn.items):
            if node not in reads and node not in self._turn.items:
                reads[node] = none.union(*[reads.get(each, none) for each in node.inputs])
        core = {node: reads.get(source, none) for node, source in self._sources.items()}
        early: list[Node] = []
        late: list[Node] = []
        while ready := [node for node, read in core.items() if read.isdisjoint(core)]:
            early += ready
            core = {node: read for node, read in core.items() if node not in ready}
        while unread := [node for node in core if not any(node in each for each in core.values())]:
            late = unread + late
            core = {node: read for node, read in core.items() if node not in unread}
        return early, list(core), late

    def _recurrence(self, core: list[Node], later: list[Node]) -> dict[Node, Node]:
        """The finals of the states that run in turn. What `later` reads of them is recorded."""
        if not core:
            return {}
        turn = self._turn
        updates = {node: turn.updates[node] for node in core}
        order = [x for x in walk(updates.values(), self._stacked) if x not in self._stacked]
        moving = dependents(order, core)
        inside = dependents(order, [*core, *filter(self._grows, order)])
        given = _inputs([*updates.values()], inside, self._stacked)
        hoisted = [node for node in given if node in self._varying]
        stacked = [move_axis(x, -1, 0) for x in self._all_turns(hoisted)]
        recorded = frontier(later, core if turn.form.by_tangents else moving)
        initial = {node: turn.initial[node] for node in core}
        loop = _Turn(turn.form, initial, updates, dict(zip(hoisted, stacked, strict=True)))
        finals, records = loop.closed(inside, recorded)
        self._stacked |= {x: move_axis(y, 0, -1) for x, y in zip(recorded, records, strict=True)}
        return finals

    def _grows(self, node: Node) -> bool:
        """Whether a node is much larger than the varying values that it is cheaply made from."""
        sizes = [each.size for each in node.inputs if each in self._varying]
        cheap = node.operation is not contract and not isinstance(node.operation, View)
        return cheap and bool(sizes) and node.size > max(_SMALL, _GROWTH * max(sizes))

    def _all_turns(self, nodes: Sequence[Node]) -> list[Node]:
        return batch(nodes, self._stacked, self._turns)

    def _history(self, state: Node) -> Node:
        """A state before each turn, with the turns last."""
        (values,), turns = self._all_turns([self._sources[state]]), range(self._turns)
        order = turns[::-1] if self._turn.form.backwards else turns
        rest, first = whole_window(state.shape), self._turn.initial[state]
        values = move_axis(slice_(values, (*rest, order[:-1])), -1, 0)
        history = concatenate([reshape(first, (1, *first.shape)), values])
        history = cumsum(history) if state in self._terms else history
        return move_axis(slice_(history, (order, *rest)), 0, -1)

    def _final(self, state: Node) -> Node:
        source = self._sources[state]
        if state in self._terms:
            return self._turn.initial[state] + self._total(source)
        last = 0 if self._turn.form.backwards else self._turns - 1
        read = filter(self._stacked.__contains__, walk([source], self._stacked))
        at_last = {x: slice_(self._stacked[x], (*whole_window(x.shape), last)) for x in read}
        return rewrite([source], at_last)[0]

    def _total(self, term: Node) -> Node:
        """The sum over the turns. An array's is moved inside its linear steps, so that the outer
        products and scatters of an adjoint are not held for every turn."""
        order = walk([term], self._stacked)
        varying = dependents(order, self._stacked)
        groups: dict[Node, range] = {}
        wanted = {term}
        for node in reversed(order):
            if node in wanted and node in varying and node not in self._stacked and node.size > 1:
                groups[node] = node.linear_group(varying) or range(0)
                wanted.update(node.inputs[k] for k in groups[node])
        totals: dict[Node, Node] = {}
        for node in filter(wanted.__contains__, order):
            if node not in varying:
                totals[node] = node * self._turns
            elif group := groups.get(node):
                inputs = [totals[x] if k in group else x for k, x in enumerate(node.inputs)]
                totals[node] = node.operation.rebuild(node, inputs)
            else:
                totals[node] = self._summed(node, node in groups)
        return totals[term]

    def _summed(self, node: Node, computed: bool) -> Node:
        """The sum of a node over the turns. If it is `computed` here, its operation may do that."""
        if computed and node.operation is contract:
            a, b = self._all_turns(node.inputs)
            left, right, result, guarded = node.detail
            turn = node.detail.spare
            return contract(a, b, Labels(left + turn, right + turn, result, guarded))
        if computed and node.operation is scatter:
            return scatter(*[move_axis(x, -1, 0) for x in self._all_turns(node.inputs)], node.shape)
        return sum_(self._all_turns([node])[0], (node.ndim,))
