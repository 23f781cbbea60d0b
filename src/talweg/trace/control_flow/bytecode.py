"""What a function's bytecode tells of things that no stand-in is asked about."""

import dis
import functools
import itertools
from types import CodeType, FrameType
from typing import NamedTuple

_PASSING_ON = {"errstate", "catch_warnings"}  # context managers that swallow no exception


class Features(NamedTuple):
    """Of a function, and of those that are defined in it."""

    catches: bool = False
    tests_identity: bool = False  # `is True` or `is False`
    compares_objects: bool = False  # `is` between two variables

    def __or__(self, other: "Features") -> "Features":
        return Features(*map(max, self, other))


@functools.lru_cache(maxsize=1024)
def features(code: CodeType) -> Features:
    return functools.reduce(Features.__or__, map(_own_features, within(code)))


def _own_features(code: CodeType) -> Features:
    steps = dis.get_instructions(code) if has_instruction(code, "IS_OP") else ()
    operands = [before for before, each in itertools.pairwise(steps) if each.opname == "IS_OP"]
    literals = [each.argrepr for each in operands if "CONST" in each.opname]
    calls_is = not {"is_", "is_not"}.isdisjoint(code.co_names)  # from `operator`
    return Features(
        catches=bool(_guarded(code)),
        tests_identity=calls_is or "True" in literals or "False" in literals,
        compares_objects=calls_is or len(literals) < len(operands),
    )


def within(code: CodeType) -> list[CodeType]:
    """A function's code, and that of all that are defined in it."""
    found = [code]
    for each in code.co_consts:
        if type(each) is CodeType:
            found += within(each)
    return found


@functools.lru_cache(maxsize=1024)
def globals_of(code: CodeType) -> tuple[tuple[str, ...], bool]:
    """All the names that may be globals, and whether it may assign to one."""
    codes = within(code)
    names = tuple(dict.fromkeys(name for each in codes for name in each.co_names))
    assigns = any(has_instruction(each, "STORE_GLOBAL") for each in codes)
    return names, assigns or "globals" in names


def has_instruction(code: CodeType, name: str) -> bool:
    return dis.opmap[name] in code.co_code[::2]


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
    """Whether the instruction that the frame is running does so."""
    return frame.f_code.co_code[frame.f_lasti] == dis.opmap["LOAD_ATTR"]
