"""Follows every `if` on a computed value, by running again with the other outcome."""

import dis
from collections.abc import Callable
from typing import Any, NamedTuple

from talweg.graph import Node, reshape
from talweg.graph.elementwise import select
from talweg.trace.recording import active, is_ours, number, refuse


def explore(run: Callable[[], Any], merge: Callable[[Node, Any, Any], Any]) -> Any:
    """What `run` returns, merged over all its paths by `merge(condition, yes, no)`."""
    recording = active.get()
    outer, position, count = recording.path, recording.position, 0
    reached = recording.reached
    drawn = [recording.drawn]  # Paths share the draws before they part, and none with what follows.

    def follow(forced: dict[Node, bool]) -> Any:
        nonlocal count
        count += 1
        if count > recording.most_paths:
            refuse(
                f"the conditions make more than {recording.most_paths} paths",
                "Choose with np.where",
                recording.branch,
            )
        recording.path, recording.position = dict(forced), position
        recording.reached, recording.drawn = dict(reached), drawn[0]
        result = run()
        drawn.append(recording.drawn)
        taken = list(recording.path.items())
        for depth in reversed(range(len(forced), len(taken))):
            condition = taken[depth][0]
            result = merge(condition, result, follow(dict(taken[:depth]) | {condition: False}))
        return result

    try:
        return follow(outer)
    finally:
        recording.path, recording.reached, recording.drawn = outer, reached, max(drawn)


def select_defined(condition: Node, yes: Node | None, no: Node | None) -> Any:
    """A merge in which a path that has no value takes the other's."""
    return select(condition, yes, no) if yes and no else yes or no


class _Raised(NamedTuple):
    error: Exception


def outputs_of(run: Callable[[], list[Node]]) -> tuple[Node, ...]:
    """The outputs over all paths. A path that raises gives NaN, and is added to `raises`."""
    recording = active.get()

    def guarded() -> list[Node] | _Raised:
        try:
            return run()
        except Exception as error:
            if not recording.path or not _is_the_functions_own(error):
                raise
            recording.exclude(number(True))
            return _Raised(error)

    def merge(condition: Node, yes: Any, no: Any) -> Any:
        if type(yes) is _Raised or type(no) is _Raised:
            return no if type(yes) is _Raised else yes
        return [_either(condition, a, b) for a, b in zip(yes, no, strict=True)]

    outputs = explore(guarded, merge)
    if type(outputs) is _Raised:
        raise outputs.error
    if recording.raises.inputs:
        return tuple(select(recording.raises, float("nan"), node) for node in outputs)
    return tuple(outputs)


def _either(condition: Node, a: Node, b: Node) -> Node:
    if a.size == b.size == 1:
        b = reshape(b, a.shape)
    return select(condition, a, b)


def _is_the_functions_own(error: Exception) -> bool:
    """Whether the real function would raise this too, rather than a stand-in having failed."""
    own = IndexError | UnboundLocalError | ZeroDivisionError
    return isinstance(error, own) or is_raised_on_purpose(error)


def is_raised_on_purpose(error: Exception) -> bool:
    """By the function's own `raise` or `assert`, or by the trace in a library's name."""
    if error in active.get().raised:
        return True
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    assert last
    raised = last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    return raised and not is_ours(last.tb_frame.f_globals.get("__name__"))
