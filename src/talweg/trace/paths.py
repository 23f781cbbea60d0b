"""Follows every `if` on a computed value, by running again with the other outcome."""

import dis
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph import Node, reshape
from talweg.graph.elementwise import select
from talweg.trace.recording import Untraceable, active, is_ours, number
from talweg.trace.rules import lift

_MOST_PATHS = 256


class TooManyPaths(Untraceable):
    pass


class _Dead:
    """The result of a path on which the function itself would raise."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def explore(run: Callable[[], Any]) -> Any:
    """What `run` returns (values, or lists and tuples of them), merged over all its paths.

    A path that raises gives NaN, and is added to the recording's `raises`.
    """
    recording = active.get()
    outer, position, count = recording.path, recording.position, 0

    def follow(forced: dict[Node, bool]) -> Any:
        nonlocal count
        count += 1
        if count > _MOST_PATHS:
            raise TooManyPaths(
                f"{recording.branch}: its conditions make more than {_MOST_PATHS} paths. "
                "Choose with np.where."
            )
        recording.path, recording.position = dict(forced), position
        try:
            result = run()
        except Exception as error:
            if len(recording.path) == len(outer) or not _is_the_functions_own(error):
                raise
            result, recording.raises = (
                _Dead(error),
                recording.raises | recording.on_path(number(True)),
            )
        taken = list(recording.path.items())
        for depth in reversed(range(len(forced), len(taken))):
            condition = taken[depth][0]
            result = merge(condition, result, follow(dict(taken[:depth]) | {condition: False}))
        return result

    try:
        result = follow(outer)
    finally:
        recording.path = outer
    if isinstance(result, _Dead):
        raise result.error
    return result


def _is_the_functions_own(error: Exception) -> bool:
    """Whether the real function would raise this too, rather than a stand-in having failed."""
    if isinstance(error, IndexError | UnboundLocalError | ZeroDivisionError):
        return True
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    assert last
    frame = last.tb_frame
    raised = frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    return raised and not is_ours(frame.f_globals.get("__name__"))


def merge(condition: Node, yes: Any, no: Any) -> Any:
    if yes is no or (isinstance(yes, _Dead) and isinstance(no, _Dead)):
        return yes
    sequences = [each for each in (yes, no) if type(each) in (tuple, list)]
    if sequences and Node not in (type(yes), type(no)):
        length = len(sequences[0])
        yes, no = (each if type(each) in (tuple, list) else [each] * length for each in (yes, no))
        return type(sequences[0])(merge(condition, *pair) for pair in zip(yes, no, strict=True))
    a, b = (number(np.nan) if isinstance(each, _Dead) else lift(each) for each in (yes, no))
    if a.shape != b.shape and a.size == b.size == 1:
        a, b = reshape(a, ()), reshape(b, ())
    return select(condition, a, b)
