"""Finds a function's source, and compiles it again with its branches cut and its loops liftable.

The source is only compiled: the clone is what runs.
"""

import __future__

import ast
import dis
import functools
import linecache
import sys
from types import CodeType

from talweg.trace.control_flow.blocks import Cutter
from talweg.trace.control_flow.bytecode import within
from talweg.trace.loops.syntax import Lifter

_JUMPS_BACK = {code for name, code in dis.opmap.items() if "BACKWARD" in name}


@functools.lru_cache(maxsize=256)
def rewritten(code: CodeType, file: str, blocks: bool, loops: bool) -> CodeType:
    """`code` as it is, unless there is work to do and a source that compiles to just it."""
    if not (blocks or loops):
        return code
    flags = code.co_flags & __future__.annotations.compiler_flag

    def compiled(body: list[ast.stmt]) -> list[CodeType]:
        return within(compile(ast.Module(body, []), file, "exec", flags, dont_inherit=True))

    try:
        imports, statement = _statement(_text(file), code.co_firstlineno)
        # A notebook compiles each statement alone. In a file, the imports bear on the bytecode.
        if code not in compiled([*imports, *statement]) and code not in compiled(statement):
            return code
        editor = Lifter(blocks) if loops else Cutter(blocks)
        edited = [ast.fix_missing_locations(editor.visit(each)) for each in statement]
        found = [each for each in compiled(edited) if _signature(each) == _signature(code)]
    except (SyntaxError, RecursionError):
        return code
    return found[0] if len(found) == 1 else code


@functools.lru_cache(maxsize=256)
def has_loops(code: CodeType) -> bool:
    return any(
        "map" in each.co_names or not _JUMPS_BACK.isdisjoint(each.co_code[::2])
        for each in within(code)
    )


def _text(file: str) -> str:
    linecache.checkcache(file)
    if file == "<string>" and sys.argv[:1] == ["-c"]:
        return sys.orig_argv[-len(sys.argv)]
    return "".join(linecache.getlines(file))


def _statement(text: str, line: int) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """The module's imports, and a new tree of the statement that holds a line."""
    imports, ends = _outline(text)
    first = max((end for end in ends if end < line), default=0)
    last = min((end for end in ends if end >= line), default=first)
    return imports, ast.parse("\n" * first + "\n".join(text.split("\n")[first:last])).body


@functools.lru_cache(maxsize=8)
def _outline(text: str) -> tuple[list[ast.stmt], list[int]]:
    """The imports outside functions and classes, and the lines on which statements end."""
    body = ast.parse(text).body
    others = [each for each in body if not isinstance(each, ast.FunctionDef | ast.ClassDef)]
    nodes = [node for each in others if hasattr(each, "body") for node in ast.walk(each)] + others
    imports: list[ast.stmt] = [
        node
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        and getattr(node, "module", "") != "__future__"
    ]
    return imports, [each.end_lineno or 0 for each in body]


def _signature(code: CodeType) -> tuple[object, ...]:
    arguments = code.co_varnames[: code.co_argcount]
    return code.co_name, code.co_firstlineno, code.co_freevars, arguments
