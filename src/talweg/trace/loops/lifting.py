"""What a loop calls at run time: it is lifted if it is long, and else runs turn by turn."""

import types
from collections.abc import Callable, Iterator
from typing import Any

from talweg.graph import Node
from talweg.graph import elementwise as e
from talweg.trace.array import wrap
from talweg.trace.control_flow.snapshot import Snapshot
from talweg.trace.loops import closing, containers, draws, syntax
from talweg.trace.loops.items import Items, items_of, iterable
from talweg.trace.loops.known import leaves_of
from talweg.trace.loops.lists import Lost, Stacked
from talweg.trace.loops.scope import scope
from talweg.trace.loops.slots import Irregular
from talweg.trace.loops.turn import Grows, Plan, Tracer, Turn
from talweg.trace.nesting import children
from talweg.trace.recording import SHORT, active, explained, number, refusal

_HEAVY = 1000  # operations that the rest of a loop would take to unroll
_TRIES = (0, 1, 2, 4, 8, 16, 32)  # the numbers of first turns that may differ from the rest
_MOST_RESTARTS = 5
_FAILS = -1  # a way out of a loop, besides those of `syntax`


class Loop:
    """Iterates over the turns that are not lifted, and then tells how the lifted ones ended."""

    def __init__(self, turn: Any, invariant: tuple[int, ...] = (), roots: Any = ()) -> None:
        self._turn, self._invariant, self._roots = turn, invariant, [turn, *roots]
        code = self._roots[-1].__code__
        self._name = code.co_filename, code.co_firstlineno, code.co_name
        self._ways: dict[int, Any] = {syntax.GOES_ON: True}

    def left_by(self, code: int) -> bool:
        return bool(self._ways.get(code, False))

    def over(self, source: Any) -> Iterator[Any]:
        """A `for` loop. Where it cannot be lifted, some turns are run, and it is tried again."""
        if not (items := items_of(source)):
            yield from source
            return
        budget, rest = active.get().budget, None
        for done in _TRIES:
            if self.lifts(items, done, (budget - active.get().budget) / max(done, 1)):
                return
            rest = rest or iter(source)
            for _ in range(done, max(2 * done, 1)):
                if (item := next(rest, self)) is self:
                    return
                yield item
        yield from rest or source

    def lifts(self, items: Items, done: int = 0, spent: float = 0) -> bool:
        """Try the rest of a `for` loop. Each turn so far has `spent` some operations."""
        count = None if items.most is None else items.most - done
        is_heavy = count is not None and count > 2 and spent * count > _HEAVY
        if items.length is None and not is_heavy and (count or 0) <= SHORT:
            return False

        def shifted(counter: Any) -> Any:
            return counter + done if done else counter

        test = None if items.length is None else lambda counter: shifted(counter) < items.length
        plan = Plan(
            lambda k: self._turn(items.at(shifted(k))),
            [*self._roots, *items.roots],
            self._name,
            count,
            test,
            self._invariant if count else (),
        )
        return self._lift(plan, is_needed=is_heavy or items.length is not None)

    def as_long_as(self, test: Callable[[], Any]) -> Iterator[None]:
        """The same for a `while` loop."""
        done, budget = 0, active.get().budget
        while True:
            if done in _TRIES:
                plan = Plan(self._turn, [test, *self._roots], self._name, None, lambda _: test())
                if self._lift(plan, is_needed=budget - active.get().budget > _HEAVY // 4):
                    return
            if not test():
                return
            yield None
            done += 1

    def _lift(self, plan: Plan, is_needed: bool) -> bool:
        recording = active.get()
        if plan.name in recording.unlifted:
            return False
        unlifted = set(recording.unlifted)
        try:
            with scope(plan.roots) as original:
                ways = _Lifting(plan, original).finish(is_needed)
        except Exception as error:
            if not isinstance(error, Irregular) and recording.budget >= 0:
                recording.obstacle = str(recording.failure or explained(error)).rstrip(".")
            recording.failure, recording.unlifted = None, unlifted
            if recording.budget < 0:
                recording.spend()
            return False
        recording.raises |= ways.pop(_FAILS, number(False))
        recording.has_lifted, self._ways = True, {code: wrap(way) for code, way in ways.items()}
        return True


class _Lifting:
    """One try at lifting a loop. It raises `Irregular`, or refuses, if that cannot be done."""

    def __init__(self, plan: Plan, original: Snapshot) -> None:
        self._plan, self._original, self._recording = plan, original, active.get()
        self._outer = dict(self._recording.turns.tables), dict(self._recording.turns.guesses)
        self._drawn = self._recording.drawn
        self._growing: dict[int, tuple[Any, list[Any]]] = {}  # lists, and what a turn adds to each
        self._stacked: list[tuple[Any, Any]] = []  # and what stands for each

    def finish(self, is_needed: bool) -> dict[int, Any]:
        """Set the variables as the loop leaves them. Returns the conditions for each way out."""
        plan, turns = self._plan, self._recording.turns
        turn = self._trace()
        finals = closing.finals_of(turn, plan.count)
        if not is_needed and all(map(turns.is_constant, finals.values())):
            raise Irregular  # it has no part in the graph, and Python runs it as it is written
        finals = dict(zip(finals, draws.filled([*finals.values()]), strict=True))
        kept = {x for x in turn.unread if x in leaves_of(turn.updates[x])}
        constant = [x for x in turn.updates if x not in kept and turns.is_constant(finals[x])]
        known = turns.values([finals[x] for x in constant])
        values = finals | dict(zip(constant, known, strict=True))
        self._snapshot.restore()
        for slot in turn.slots:
            slot.set([values[x] for x in slot.leaves], plan.name, slot.last_form)
        for place, stand_in in self._stacked:
            if place is not stand_in:
                containers.abandon(place, self._growing[id(place)][1], plan.name)
            if plan.count is None and type(stand_in) is Stacked:
                self._lose(stand_in, turn)
        leak = refusal("a value of one turn outlives its loop", "Keep it in a variable")
        self._recording.leaked |= dict.fromkeys([turn.counter, *turn.updates], leak)
        if turn.tests_its_state():
            self._recording.note_steps()
        self._recording.work *= plan.count or SHORT
        return self._ways(turn, finals, values)

    def _ways(
        self, turn: Turn, finals: dict[Node, Node], values: dict[Node, Any]
    ) -> dict[int, Any]:
        ways: dict[int, Any] = {code: values[count] > 0 for code, count in turn.counts.items()}
        if turn.failures and (type(values[turn.failures]) is Node or values[turn.failures]):
            ways[_FAILS] = finals[turn.failures] > 0
            for count in turn.counts.values():  # the turns went on after that return
                ways[_FAILS] &= e.equal(finals[count], 0)
        if not turn.exit:
            return ways | {syntax.GOES_ON: True}
        code = finals[turn.exit]
        ways[syntax.GOES_ON] = code <= syntax.ENDS
        return {each: e.equal(code, each) for each in turn.codes} | ways

    def _trace(self) -> Turn:
        plan, turns = self._plan, self._recording.turns
        tracer = None
        for _ in range(_MOST_RESTARTS):
            tracer = tracer or self._tracer()
            try:
                turn = tracer.trace()
            except Grows as growth:
                if any(key in self._growing for key in growth.lists):
                    raise Irregular from None
                self._growing |= growth.lists
                tracer = None
                continue
            if plan.count is None and (count := closing.count_turns(turn)) is not None:
                if count <= SHORT:
                    raise Irregular
                plan.count, plan.test, tracer = count, None, None
            elif turns.has_guessed:
                tracer.stop_guessing()
                if plan.count:
                    closing.tabulate(turn, plan.count)
            else:
                return turn
        raise Irregular

    def _tracer(self) -> Tracer:
        """One that begins anew, with arrays in place of the lists that grow."""
        plan, recording, self._snapshot = self._plan, self._recording, self._original
        if not self._original.is_whole:
            raise Irregular
        self._original.restore()
        recording.drawn = self._drawn
        recording.turns.tables, recording.turns.guesses = map(dict, self._outer)
        if self._growing:
            self._stacked = [
                (place, containers.stand_in(place, added, plan.count, plan.name))
                for place, added in self._growing.values()
            ]
            _replace(self._original, {id(place): new for place, new in self._stacked})
            self._snapshot = Snapshot([*plan.roots, *recording.cloner.made()])
            recording.snapshots.append(self._snapshot)
        tracer = Tracer(plan, self._snapshot)
        if plan.count:
            recording.turns.counts[tracer.counter] = plan.count
        return tracer

    def _lose(self, stacked: Stacked, turn: Turn) -> None:
        """A list that grows without bound has no array, so no turn may read it."""
        slots = [slot for slot in turn.slots if slot.place is vars(stacked) and slot.key == "rows"]
        own = [leaf for slot in slots for leaf in slot.leaves]
        if any(x not in own and not leaves_of(y).isdisjoint(own) for x, y in turn.updates.items()):
            raise Irregular
        _replace(self._snapshot, {id(stacked): Lost(self._plan.name)})


def _replace(snapshot: Snapshot, new: dict[int, Any]) -> None:
    """Put other objects in place of some, wherever a variable or an element is one of those."""
    for place, state in zip(snapshot.places, snapshot.states, strict=True):
        if type(place) is types.CellType and id(state) in new:
            place.cell_contents = new[id(state)]
        elif isinstance(place, dict | list):
            values = state.values() if isinstance(state, dict) else state
            if new.keys().isdisjoint(map(id, values)):
                continue
            for key, value in children(state):
                if id(value) in new:
                    place[key] = new[id(value)]


class _Iterated(Loop):
    """What the rewritten statement runs over. `how` is `over` or `as_long_as`."""

    def __init__(self, how: Callable[..., Iterator[Any]], source: Any, *rest: Any) -> None:
        super().__init__(*rest)
        self._turns = how(self, source)

    def __iter__(self) -> Iterator[Any]:
        return self._turns


def collected(
    source: Any,
    element: Callable[[Any], list[Any]],
    whole: Callable[[Any], Any],
    adds: bool,
    roots: Any = (),
) -> Any:
    """A comprehension: lifted as a loop that appends, or else `whole`, as it is written.

    One that only `adds` to a sum gives that sum as its one element.
    """
    holder: list[Any] = [0 if adds else []]

    def turn(item: Any) -> int:
        elements = element(item)
        if adds:
            holder[0] = sum(elements, holder[0])
        else:
            holder[0].extend(elements)
        return syntax.GOES_ON

    if (items := items_of(source)) and Loop(turn, (), [holder, *roots, element]).lifts(items):
        return holder if adds else holder[0]
    return whole(source)


def each(function: Callable[[Any], Any], count: int, *roots: Any) -> Any:
    """`[function(k) for k in range(count)]`, for the functions of NumPy that are such a loop."""

    def whole(items: range) -> list[Any]:
        return [*map(function, items)]

    return collected(range(count), lambda k: [function(k)], whole, False, roots)


BUILTINS = {
    syntax.FOR: lambda *arguments: _Iterated(Loop.over, *arguments),
    syntax.WHILE: lambda *arguments: _Iterated(Loop.as_long_as, *arguments),
    syntax.COLLECTED: collected,
    syntax.LISTED: lambda make, x: x if make is list and type(x) is Stacked else make(x),
    syntax.ITERABLE: iterable,
}
