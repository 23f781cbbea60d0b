"""What a function's bytecode tells of things that no stand-in is asked about."""

import dis
import functools
import itertools
from types import CodeType, FrameType
from typing import NamedTuple

_PASSING_ON = {"errstate", "catch_warnings"}  # context managers that swallow no exception


class Habits(NamedTuple):
    """Of a function, and of those that are defined in it."""

    catches: bool = False
    tests_identity: bool = False  # `is True` or `is False`
    compares_objects: bool = False  # `is` between two variables

    def __or__(self, other: "Habits") -> "Habits":
        return Habits(*map(max, self, other))


@functools.lru_cache(maxsize=1024)
def habits(code: CodeType) -> Habits:
    steps = dis.get_instructions(code) if dis.opmap["IS_OP"] in code.co_code[::2] else ()
    tested = [before for before, each in itertools.pairwise(steps) if each.opname == "IS_OP"]
    calls_is = not {"is_", "is_not"}.isdisjoint(code.co_names)  # from `operator`
    own = Habits(
        bool(_guarded(code)),
        calls_is
        or any("CONST" in each.opname and each.argrepr in ("True", "False") for each in tested),
        calls_is or any("CONST" not in each.opname for each in tested),
    )
    nested = [habits(each) for each in code.co_consts if type(each) is CodeType]
    return functools.reduce(Habits.__or__, nested, own)


@functools.lru_cache(maxsize=1024)
def _guarded(code: CodeType) -> list[range]:
    """The offsets of the instructions whose exceptions may be caught."""
    if not code.co_exceptiontable:
        return []
    bytecode = dis.Bytecode(code)
    steps = list(bytecode)
    names = [each.opname for each in steps]
    loads = sum(
        each.opname.startswith("LOAD") and str(each.argval) in _PASSING_ON for each in steps
    )
    harmless = min(loads, names.count("WITH_EXCEPT_START"))
    if names.count("PUSH_EXC_INFO") == harmless:
        return []
    return [range(each.start, each.end) for each in bytecode.exception_entries]  # type: ignore[attr-defined]


def is_guarded(frame: FrameType) -> bool:
    """Whether the frame is inside a `try`, or inside a `with` that may act as one."""
    return any(frame.f_lasti in span for span in _guarded(frame.f_code))


def reads_attribute(frame: FrameType) -> bool:
    return frame.f_code.co_code[frame.f_lasti] == dis.opmap["LOAD_ATTR"]
