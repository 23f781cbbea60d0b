"""Finds a loop's machine code: among the most recently used, on disk, or else by compiling it.

Only compiling needs LLVM and the modules that write IR, so those are imported when it does.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from talweg.backends.cache import on_disk, processor
from talweg.backends.loop import Loop
from talweg.backends.native import linking
from talweg.backends.native.arguments import Kernel, Layout

Layouts = tuple[tuple[Layout, ...], ...]


class _Object(NamedTuple):
    file: bytes
    symbols: tuple[str, ...]  # the library's functions that it calls
    constants: list[np.ndarray]
    scratch: int
    shared: float


@cache
def is_allowed() -> bool:
    """Whether the system grants executable memory. Without it, calling a kernel would crash."""
    try:
        if linking.SUITS_HOST:
            linking.executable(b"\0", 0)
        else:
            from llvmlite import binding

            with linking.lock:
                binding.check_jit_execution()
    except OSError:
        return False
    return True


@lru_cache(maxsize=64)
def compiled(loop: Loop, tables: Layouts, ordered: bool) -> Kernel | None:
    """None if the loop holds something that only the interpreter can do."""
    if not is_allowed():  # a Dask worker may differ from the process that made the plan
        return None
    with linking.compiling():
        code = _compile(loop, tables, ordered, _target())
    with linking.lock, suppress(NotImplementedError):
        if code:
            return Kernel(loop, code.constants, code.scratch, code.shared, _load(code))
    return None


def _target() -> tuple[str, ...]:
    """What a key lacks to tell the processors apart for which LLVM would write other code."""
    if linking.SUITS_HOST and processor():
        return ()
    from talweg.backends.native import llvm

    return tuple(llvm.host())


@on_disk
def _compile(loop: Loop, tables: Layouts, ordered: bool, target: object) -> _Object | None:
    from talweg.backends.native import llvm
    from talweg.backends.native.kernel import Writer

    try:
        source = Writer(loop, tables, ordered, llvm.host().machine(loop)).source
    except NotImplementedError:
        return None
    symbols = re.findall(rf"@({re.escape(linking.PREFIX)}\w+)", source.declarations)
    file = llvm.object_file(source)
    return _Object(file, tuple(symbols), source.constants, source.scratch, source.shared)


def _load(code: _Object) -> Callable[[int], None]:
    if linking.SUITS_HOST:
        with suppress(NotImplementedError):
            return linking.executable(*linking.linked(code.file))
    from talweg.backends.native import llvm

    return llvm.Loaded(code.file, code.symbols)
