"""Where a function's bytecode takes a value.

The instructions that consume a value are the later ones whose span of source encloses its own. That
holds in every version of Python, and needs no source file. Whatever is not understood ends the list
of uses early, so that a caller must not take silence for safety.
"""

import dis
import enum
import functools
import inspect
import itertools
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from talweg.trace.control_flow.bytecode import within

TEXT, CALLED = object(), object()  # in a dotted name: a literal string, and a pair of parentheses
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_IDLE = ("PUSH_NULL", "PRECALL", "KW_NAMES", "EXTENDED_ARG", "NOP", "NOT_TAKEN")
_CARRYING = (  # their result is all that comes of the value
    "FORMAT_", "CONVERT_VALUE", "BUILD_", "BINARY_", "LIST_", "MAP_ADD", "LOAD_CONST", "GET_ITER",
    "FOR_ITER", "END_FOR", "POP_ITER", "SWAP", "STORE_FAST", "JUMP_BACKWARD", "JUMP_FORWARD",
    "CALL_INTRINSIC",
)  # fmt: skip


class Use(enum.Enum):
    PASSED = enum.auto()  # to a call, with the callee's dotted name; its result is followed on
    STORED = enum.auto()  # in one of some local variables, with their names
    RETURNED = enum.auto()  # or yielded
    RAISED = enum.auto()


@functools.lru_cache(maxsize=64)
def _steps(code: CodeType) -> list[dis.Instruction]:
    steps = [each for each in dis.get_instructions(code) if each.opname not in _IDLE]
    return [
        each
        for before, each in itertools.pairwise([steps[0], *steps])
        if (before.opname, each.opname) != ("END_FOR", "POP_TOP")
    ]


def _span(step: dis.Instruction) -> Any:
    line, last_line, column, last_column = step.positions or (None,) * 4
    return None if column is None else ((line, column), (last_line, last_column))


def _encloses(outer: dis.Instruction, inner: dis.Instruction) -> bool:
    a, b = _span(outer), _span(inner)
    return bool(a and b and a[0] <= b[0] and b[1] <= a[1])


def _names(step: dis.Instruction) -> tuple[Any, ...]:
    return step.argval if "_FAST_" in step.opname and type(step.argval) is tuple else (step.argval,)


def of_value(code: CodeType, offset: int) -> Iterator[tuple[Use, Any]]:
    """The uses of what the instruction at `offset` gives, from the innermost."""
    steps = _steps(code)
    last = max(k for k, each in enumerate(steps) if each.offset <= offset)
    if steps[last].offset < offset and code.co_code[offset] == dis.opmap.get("PRECALL"):
        last += 1  # Python 3.11 may make the call from there
    method = False  # whether the next call is of one of the value's own
    for k in range(last + 1, len(steps)):
        step, name = steps[k], steps[k].opname
        returns = name == "RETURN_VALUE" and k == last + 1  # a lambda's has no span
        if not (returns or _encloses(step, steps[last])):
            if name == "RAISE_VARARGS" and k <= last + 2:  # `assert` has the span of its test
                yield Use.RAISED, None
            if name.startswith("STORE_") and (targets := _targets(steps[k:])):
                yield Use.STORED, targets
            if name.startswith(("STORE_", "RETURN", "RAISE")):
                return
            continue
        last = k
        if name in ("RETURN_VALUE", "YIELD_VALUE", "RAISE_VARARGS"):
            yield Use.RAISED if name == "RAISE_VARARGS" else Use.RETURNED, None
            return
        if name.startswith(_CARRYING + _ATTRIBUTES):
            method = name in _ATTRIBUTES
            continue
        if not name.startswith("CALL"):
            return
        if not method and steps[k + 1].opname != "RAISE_VARARGS":
            yield Use.PASSED, _callee(steps, k)
        method = False


def _targets(steps: list[dis.Instruction]) -> list[str]:
    """Those of the assignment that begins here. Empty unless they are all local variables."""
    lines = [each.positions and each.positions.lineno for each in steps]
    stores = [
        each
        for each, line in zip(steps, lines, strict=True)
        if line == lines[0] and each.opname.startswith("STORE_")
    ]
    if not all(each.opname.startswith(("STORE_FAST", "STORE_DEREF")) for each in stores):
        return []
    return [name for each in stores for name in _names(each)[: each.opname.count("STORE")]]


def _callee(steps: list[dis.Instruction], call: int) -> tuple[Any, ...]:
    """The instructions that begin where a call begins give its callee. Empty if it is no name."""
    begin, end = _span(steps[call])
    parts = [s for s in steps[:call] if (at := _span(s)) and at[0] == begin and at[1] < end]
    if not parts or any(not each.opname.startswith((*_ATTRIBUTES, "CALL")) for each in parts[1:]):
        return ()
    head = parts[0]
    attributes = [each.argval if each.opname in _ATTRIBUTES else CALLED for each in parts[1:]]
    if head.opname == "LOAD_CONST" and type(head.argval) is str:
        return TEXT, *attributes
    named = head.opname.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST"))
    return (_names(head)[0], *attributes) if named else ()


def readers(code: CodeType, name: str) -> list[int]:
    """The offsets at which a local variable is read for more than its truth."""
    return [
        each.offset
        for each, after in itertools.pairwise(_steps(code))
        if ("LOAD_FAST" in each.opname or each.opname == "LOAD_DEREF")
        and not _builds_closure(code, each, name)
        and name in _names(each)[each.opname.count("STORE") :]  # one step may store, then load
        and not after.opname.startswith(("TO_BOOL", "POP_JUMP"))
    ]


def _builds_closure(code: CodeType, step: dis.Instruction, name: str) -> bool:
    """From Python 3.13 on, a cell itself is loaded like a plain variable."""
    return "FAST" in step.opname and name in code.co_cellvars + code.co_freevars


def sharing(codes: Iterable[CodeType], name: str) -> list[CodeType]:
    """Those of these functions, and of the ones defined in them, that have a cell of this name."""
    every = [each for code in codes for each in within(code)]
    return [code for code in every if name in code.co_cellvars + code.co_freevars]


def parameters(code: CodeType) -> tuple[str, ...]:
    starred = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def caught(code: CodeType) -> list[str]:
    """The names in `except ... as name`."""
    steps = _steps(code)
    return [
        _names(store)[0]
        for match, store in zip(steps, steps[2:], strict=False)
        if match.opname.startswith("CHECK_E") and store.opname.startswith("STORE_")
    ]
