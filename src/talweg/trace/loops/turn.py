"""Traces one turn of a loop for all.

The turn runs on its real state first, which shows what it changes. Those values are then replaced
by leaves, and it runs again, until it changes nothing else and leaves each value in the form in
which it found it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from talweg import graph
from talweg.graph import Kind, Node
from talweg.graph import elementwise as e
from talweg.trace.array import Array, wrap
from talweg.trace.control_flow.paths import explore, is_raised_on_purpose, select_defined
from talweg.trace.control_flow.snapshot import UNBOUND, Snapshot
from talweg.trace.flavours import PYTHON
from talweg.trace.loops.forms import Form, form_of, nodes_of
from talweg.trace.loops.known import Level, leaves_of
from talweg.trace.loops.scope import failed
from talweg.trace.loops.slots import Irregular, Slot, changes, root_of
from talweg.trace.loops.syntax import ENDS, FIRST_RETURN, GOES_ON
from talweg.trace.recording import active, number

_SKIPPED, _RAISES = -1, -2  # codes besides those of `syntax`
_MOST_RUNS = 6


@dataclass
class Plan:
    """A loop, as far as it is still to run."""

    run: Callable[[Any], int]  # one turn for a counter; returns its code
    roots: list[Any]  # through which it reaches its variables
    name: object  # the same in every trace
    count: int | None  # the most turns, if that is known
    test: Callable[[Any], Any] | None = None  # whether the turn for a counter takes place
    invariant: tuple[int, ...] = ()  # the returns whose values need no variable


class _Path(NamedTuple):
    code: int
    values: dict[Any, tuple[Form | None, list[Node]]]  # by slot

    def node(self, key: Any, position: int) -> Node | None:
        return self.values[key][1][position] if key in self.values else None


class _Fork(NamedTuple):
    condition: Node
    yes: Any
    no: Any


@dataclass
class Turn:
    """The graph of a turn. Besides the slots' leaves, its state has those for how it is left."""

    counter: Node
    slots: list[Slot] = field(default_factory=list)
    initial: dict[Node, Node] = field(default_factory=dict)
    updates: dict[Node, Node] = field(default_factory=dict)
    exit: Node | None = None  # the code of the turn that ended the loop, or GOES_ON
    codes: set[int] = field(default_factory=set)  # of the returns that end it
    ends: Node | None = None  # whether this turn's test fails
    counts: dict[int, Node] = field(default_factory=dict)  # of each invariant return
    failures: Node | None = None  # the count of exceptions
    unread: set[Node] = field(default_factory=set)  # leaves that no turn reads

    def tests_its_state(self) -> bool:
        """Whether a real number that it carries decides what it does next, as in a search."""
        order = graph.walk(self.updates.values())
        carried = graph.dependents(order, [x for x in self.updates if x.kind is Kind.REAL])
        return any(x.operation in (e.less, e.less_equal, e.sign) for x in carried)


class Grows(Exception):
    """Some lists must become arrays first. It holds each, with what one turn has added to it."""

    def __init__(self, lists: dict[int, tuple[list[Any], list[Any]]]) -> None:
        self.lists = lists


class Tracer:
    """Runs a turn on all its paths, again and again, with a leaf for each slot found so far."""

    def __init__(self, plan: Plan, snapshot: Snapshot) -> None:
        self._plan, self._snapshot, self._recording = plan, snapshot, active.get()
        self._depth, self._position = self._recording.turns.depth, self._recording.position
        self.counter = graph.leaf(("counter", self._depth), (), Kind.INTEGER)
        drawn, reached = self._recording.drawn, len(self._recording.reached)
        self._level = Level(self.counter, plan.count, drawn, reached)
        self._exit = graph.leaf(("exit", self._depth), (), Kind.INTEGER)
        self._slots: dict[Any, Slot] = {}
        self._stops, self._guesses = False, True

    def stop_guessing(self) -> None:
        """From now on a state is known or not, and its first value no longer stands in."""
        self._guesses, guesses = False, self._recording.turns.guesses
        for leaf in (leaf for slot in self._slots.values() for leaf in slot.leaves):
            guesses.pop(leaf, None)

    def trace(self) -> Turn:
        recording = self._recording
        for _ in range(_MOST_RUNS):
            recording.position = self._position
            recording.raises, recording.checks = number(False), {}
            recording.turns.has_guessed, recording.work = False, 0.0
            self._paths: list[_Path] = []
            self._found: dict[Any, Slot] = {}
            self._grown: dict[int, tuple[list[Any], list[Any]]] = {}
            self._shared: list[tuple[Slot, Slot]] = []
            recording.turns.wanted.clear()
            tree = self._explore()
            if self._grown or recording.turns.wanted:
                raise Grows(recording.turns.wanted | self._grown)
            if not self._widen():
                return self._turn(tree)
        raise Irregular

    def _explore(self) -> Any:
        """A run that asks for other containers has gone on without them, and so may fail."""
        recording = self._recording
        recording.drawn = self._level.drawn
        recording.turns.levels.append(self._level)
        try:
            return explore(self._path, _Fork)
        except Exception:
            if not recording.turns.wanted:
                raise
            recording.failure = None
            return None
        finally:
            recording.turns.levels.pop()

    def _path(self) -> _Path:
        self._snapshot.restore()
        given = {key: slot.set(slot.leaves, self._plan.name) for key, slot in self._slots.items()}
        code, values = self._run(), {}
        if code not in (_RAISES, *self._plan.invariant):
            for place, key, old in changes(self._snapshot):
                if key is ...:
                    _, on_other_paths = self._grown.get(id(place), (place, []))
                    self._grown[id(place)] = place, max(place[len(old) :], on_other_paths, key=len)
                elif (id(place), key) not in self._slots:
                    self._found.setdefault((id(place), key), Slot(place, key, old, ()))
            for key, slot in (self._slots | self._found).items():
                value = slot.get()
                if value is None or slot.first is None:  # `is None` asks no stand-in
                    raise Irregular
                if value is not UNBOUND and (key in self._slots or value is not slot.first):
                    form = form_of(value)
                    values[key] = form, nodes_of(value) if form and key in self._slots else []
            self._note_sharing(given)
        self._paths.append(_Path(code, values))
        return self._paths[-1]

    def _run(self) -> int:
        plan, recording, counter = self._plan, self._recording, wrap(self.counter, PYTHON)
        if self._stops and not recording.decide(e.equal(self._exit, GOES_ON)):
            return _SKIPPED
        before = len(recording.reached)
        try:
            if plan.test and not plan.test(counter):
                return ENDS if plan.count is None else _SKIPPED
            return plan.run(counter)
        except Exception as error:
            is_conditional = len(recording.reached) != before
            if not is_conditional or recording.is_guarded() or not is_raised_on_purpose(error):
                raise
            recording.exclude(number(True))
            return _RAISES

    def _note_sharing(self, given: dict[Any, Any]) -> None:
        """The pairs of slots that are one array, of which the first is changed in place."""
        roots = {key: root_of(slot.get()) for key, slot in self._slots.items()}
        for key, slot in self._slots.items():
            first = slot.place if slot.place is roots[key] else root_of(given[key])
            if roots[key] and first and slot.form and nodes_of(Array(first)) != slot.leaves:
                same = [other for other in roots if other != key and roots[other] is roots[key]]
                self._shared += [(slot, self._slots[other]) for other in same]

    def _widen(self) -> bool:
        """Whether the turn must be traced again."""
        going_on = (GOES_ON, _SKIPPED, _RAISES, *self._plan.invariant)
        stops = any(path.code not in going_on for path in self._paths)
        again = bool(self._found) or (stops and not self._stops)
        self._stops |= stops or self._plan.count is None
        self._snapshot.restore()  # for the slots' first values
        for key, slot in self._found.items():
            slot.name = ("state", self._depth, len(self._slots))
            self._slots[key] = slot
        for key, slot in self._slots.items():
            left = [path.values[key][0] for path in self._paths if key in path.values]
            again |= slot.widen(left or [slot.form])
            self._recording.varying |= dict.fromkeys(slot.leaves, True)
            pairs = zip(slot.leaves, slot.initial(), strict=True)
            if self._guesses:
                whole = {x: y for x, y in pairs if x.kind is Kind.INTEGER and not x.shape}
                self._recording.turns.guesses |= whole
        return again

    def _turn(self, tree: Any) -> Turn:
        turn = Turn(self.counter, [*self._slots.values()])

        def count(name: object, condition: Node) -> Node:
            state = graph.leaf(("count", self._depth, name), (), Kind.INTEGER)
            turn.initial[state], turn.updates[state] = number(0), state + condition
            return state

        def ends_with(code: int) -> Node:
            return _merged(tree, lambda path: number(path.code == code))

        def exit_after(path: _Path) -> Node:
            if path.code == _SKIPPED:
                return self._exit
            return number(ENDS if path.code == _RAISES else path.code)

        codes = {path.code for path in self._paths}
        for key, slot in self._slots.items():
            for k, (leaf, first) in enumerate(zip(slot.leaves, slot.initial(), strict=True)):
                update = _merged(tree, partial(_Path.node, key=key, position=k))
                turn.initial[leaf], turn.updates[leaf] = first, e.cast(update or leaf, leaf.kind)
        for code in codes.intersection(self._plan.invariant):
            turn.counts[code] = count(code, ends_with(code))
        if graph.uniform(failure := failed()) is not False:
            turn.failures = count("failures", failure)
        if self._stops:
            turn.exit, turn.initial[self._exit] = self._exit, number(GOES_ON)
            turn.updates[self._exit] = _merged(tree, exit_after)
            turn.codes = {code for code in codes if code >= FIRST_RETURN} - turn.counts.keys()
            turn.ends = ends_with(ENDS)
        sources = [x for leaf, update in turn.updates.items() for x in _sources(update, leaf)]
        read = frozenset().union(*map(leaves_of, sources))
        turn.unread = {leaf for slot in turn.slots for leaf in slot.leaves if leaf not in read}
        if any(slot.is_stale and not turn.unread.issuperset(slot.leaves) for slot in turn.slots):
            raise Irregular
        if any(turn.unread.isdisjoint(a.leaves + b.leaves) for a, b in self._shared):
            raise Irregular
        return turn


def _merged(tree: Any, value: Callable[[_Path], Node | None]) -> Any:
    """A value over all paths. One on which it is None takes that of another."""
    if type(tree) is _Path:
        return value(tree)
    return select_defined(tree.condition, _merged(tree.yes, value), _merged(tree.no, value))


def _sources(update: Node, leaf: Node) -> Iterable[Node]:
    """What an update is made from, besides keeping the old value on some paths."""
    pending, seen = [update], {leaf}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            if node.operation is e.select and not node.inputs[0].shape:
                yield node.inputs[0]
                pending += node.inputs[1:]
            else:
                yield node
