"""What a function's bytecode tells of things that no stand-in is asked about."""

import dis
import functools
import itertools
from types import CodeType, FrameType
from typing import NamedTuple

_PASSING_ON = {"errstate", "catch_warnings"}  # context managers that swallow no exception
_STATEMENT_ENDS = ("POP_", "STORE_", "JUMP", "RETURN", "YIELD", "RAISE")


class Habits(NamedTuple):
    """Of a function, and of those that are defined in it."""

    catches: bool = False
    tests_identity: bool = False  # `is True` or `is False`

    def __or__(self, other: "Habits") -> "Habits":
        return Habits(*map(max, self, other))


@functools.lru_cache(maxsize=1024)
def habits(code: CodeType) -> Habits:
    steps = dis.get_instructions(code) if dis.opmap["IS_OP"] in code.co_code[::2] else ()
    identity = any(
        each.opname == "IS_OP" and "CONST" in before.opname and before.argrepr in ("True", "False")
        for before, each in itertools.pairwise(steps)
    )
    own = Habits(bool(_guarded(code)), identity)
    nested = [habits(each) for each in code.co_consts if type(each) is CodeType]
    return functools.reduce(Habits.__or__, nested, own)


@functools.lru_cache(maxsize=1024)
def _guarded(code: CodeType) -> list[range]:
    """The offsets of the instructions whose exceptions may be caught."""
    if not code.co_exceptiontable:
        return []
    bytecode = dis.Bytecode(code)
    names = [each.opname for each in bytecode]
    harmless = 0 if _PASSING_ON.isdisjoint(code.co_names) else names.count("WITH_EXCEPT_START")
    if names.count("PUSH_EXC_INFO") == harmless:
        return []
    return [range(each.start, each.end) for each in bytecode.exception_entries]  # type: ignore[attr-defined]


def is_guarded(frame: FrameType) -> bool:
    """Whether the frame is inside a `try`, or inside a `with` that may act as one."""
    return any(frame.f_lasti in span for span in _guarded(frame.f_code))


def only_reports(frame: FrameType) -> bool:
    """Whether the frame is putting together an exception, or a variable that is only printed."""
    steps = [each for each in dis.get_instructions(frame.f_code) if each.opname != "PUSH_NULL"]
    later = (each for each in steps if each.offset > frame.f_lasti)
    end = next((each for each in later if each.opname.startswith(_STATEMENT_ENDS)), steps[-1])
    if end.opname != "STORE_FAST":
        return end.opname == "RAISE_VARARGS"
    if steps[steps.index(end) - 1].opname != "BUILD_STRING":  # the variable is no f-string
        return False
    readers = [
        before.argval
        for before, each in itertools.pairwise(steps)
        if "LOAD_FAST" in each.opname and end.argval in each.argrepr.split(", ")
    ]
    return all(each in ("print", "debug", "info", "warning") for each in readers)


def reads_attribute(frame: FrameType) -> bool:
    return frame.f_code.co_code[frame.f_lasti] == dis.opmap["LOAD_ATTR"]
