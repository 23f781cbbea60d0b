"""The scope of a graph inside a graph: a loop's turn, or the function that a solver calls."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from talweg import graph
from talweg.graph import Node
from talweg.trace.control_flow.snapshot import Snapshot
from talweg.trace.recording import active, number

_OWN = ("raises", "checks", "watched", "results", "work")  # of a recording, which start afresh


@contextmanager
def scope(roots: Iterable[Any]) -> Iterator[Snapshot]:
    """Keeps from the trace what the block notes of its own leaves. Gives all that the block can
    change through `roots` and the captured objects, which is put back if it fails."""
    recording = active.get()
    turns, watching, inexact = recording.turns, len(recording.snapshots), len(recording.inexact)
    saved = {name: getattr(recording, name) for name in _OWN}
    outer = {name: dict(getattr(turns, name)) for name in ("counts", "tables", "guesses", "wanted")}
    has_guessed, recording.raises, recording.work = turns.has_guessed, number(False), 0.0
    recording.checks, recording.watched, recording.results = {}, {}, {}
    recording.snapshots.append(original := Snapshot([*roots, *recording.cloner.made()]))
    turns.depth, drawn = turns.depth + 1, recording.drawn
    try:
        yield original
        if len(recording.inexact) > inexact:
            raise [*recording.inexact.values()][-1]
        saved["work"] += recording.work
    except Exception:
        original.restore()
        recording.drawn = drawn
        raise
    finally:
        turns.depth -= 1
        vars(recording).update(saved)
        vars(turns).update(outer, has_guessed=has_guessed)
        del recording.snapshots[watching:]
        if not turns.depth:
            turns.memory.clear()
            turns.draws.clear()


def failed() -> Node:
    """Whether the code in this scope raises, or takes an index that is out of range."""
    recording = active.get()
    condition = recording.raises
    for check in recording.checks:
        condition |= graph.max_(check.bad) if check.bad.size else number(False)
    return condition
