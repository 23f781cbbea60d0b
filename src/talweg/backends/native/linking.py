"""Makes an object file executable on x86-64 Linux, where loading LLVM to do so would take longer
than all else in a call whose code is on disk. The format is ELF, by the System V ABI for AMD64.

An object file holds no address. It names the functions that it calls, and those are found here.
"""

import ctypes
import mmap
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from talweg.graph.node import fork_safe_lock

lock = fork_safe_lock()  # around every call into LLVM, lest a fork find it in use
_second_lock = fork_safe_lock()  # a fork takes this first, as a thread may that needs both

SUITS_HOST = sys.platform == "linux" and os.uname().machine == "x86_64" and sys.maxsize > 1 << 32
PREFIX = "library."  # of a function's symbol, lest LLVM take it for one whose meaning it knows
FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)  # of a kernel; a call releases the GIL

_SYMBOLS, _RELOCATIONS = 2, 4  # types of section: SHT_SYMTAB, SHT_RELA
_WRITTEN, _LOADED = 1, 2  # flags of a section: SHF_WRITE, SHF_ALLOC
_RELATIVE = {2, 4}  # relocations that add a 32-bit distance: R_X86_64_PC32, R_X86_64_PLT32
_JUMP = b"\xff\x25\0\0\0\0"  # to the address in the eight bytes that follow


@contextmanager
def compiling() -> Iterator[None]:
    """Holds off a fork as `lock` does, but admits two threads."""
    if not (held := lock).acquire(blocking=False):
        (held := _second_lock).acquire()
    try:
        yield
    finally:
        held.release()


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


@cache
def _c_library() -> Any:
    return ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


@cache
def address(symbol: str) -> int:
    """A function of the C library, or failing that one of doubles in SciPy's."""
    name = symbol.removeprefix(PREFIX)
    if hasattr(_c_library(), name):
        return int(ctypes.cast(getattr(_c_library(), name), ctypes.c_void_p).value or 0)
    from scipy.special import cython_special

    label = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    for key, capsule in cython_special.__pyx_capi__.items():
        signature = label(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
        if key.removeprefix("__pyx_fuse_").lstrip("0123456789") == name and signature.startswith(
            b"double (double, int"
        ):
            return int(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature))
    raise NotImplementedError(name)


def linked(file: bytes) -> tuple[bytes, int]:
    """The file's code and constants as they will lie in memory, and where its `kernel` begins.

    Raises NotImplementedError for a file that needs more than distances within itself.
    """
    start, count = struct.unpack_from("<Q12xH", file, 40)
    sections = [_Section(*x) for x in struct.iter_unpack("<IIQQQQIIQQ", file[start:][: 64 * count])]
    contents = [file[each.offset : each.offset + each.size] for each in sections]
    image, places = bytearray(), {}
    for k, section in enumerate(sections):
        if section.flags & _WRITTEN:
            raise NotImplementedError("a variable")
        if section.flags & _LOADED:
            image += bytes(-len(image) % max(section.alignment, 1))
            places[k] = len(image)
            image += contents[k]
    (table,) = (k for k, section in enumerate(sections) if section.type == _SYMBOLS)
    names, symbols, defined = contents[sections[table].link], [], {}
    for at, home, value in struct.iter_unpack("<I2xHQ8x", contents[table]):
        name = names[at : names.index(0, at)].decode()
        if name and not home:  # it may lie too far for 32 bits, so it is reached by a jump
            symbols.append(len(image))
            image += _JUMP + struct.pack("<Q", address(name))
        else:
            symbols.append(places.get(home, 0) + value)
            defined[name] = symbols[-1]
    for section, content in zip(sections, contents, strict=True):
        if section.type == _RELOCATIONS and section.info in places:
            for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", content):
                if kind not in _RELATIVE:
                    raise NotImplementedError(f"a relocation of type {kind}")
                place = places[section.info] + offset
                struct.pack_into("<i", image, place, symbols[symbol] + addend - place)
    return bytes(image), defined["kernel"]


def executable(image: bytes, entry: int) -> Any:
    """The function at `entry`, in memory that can no longer be written and lives as long as it.

    Raises OSError where the system denies that.
    """
    memory = np.frombuffer(mmap.mmap(-1, len(image), mmap.MAP_PRIVATE), np.uint8)
    memory[:] = np.frombuffer(image, np.uint8)
    start, size = ctypes.c_void_p(memory.ctypes.data), ctypes.c_size_t(len(image))
    if _c_library().mprotect(start, size, mmap.PROT_READ | mmap.PROT_EXEC):
        raise PermissionError("executable memory is denied")
    function: Any = FUNCTION(memory.ctypes.data + entry)
    function.memory = memory
    return function
