"""Keeps graphs and machine code on disk, so that another process need not make them again.

An entry is a checksum, its whole key, and its value. The key holds a function's arguments and all
else that could change its result, so reading an entry differs from calling only in the time taken.
Whatever goes wrong with an entry or the folder, the function is called instead.
"""

import os
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from importlib.machinery import PathFinder
from typing import ParamSpec, TypeVar

import numpy as np

from talweg.backends.collector import uncollected
from talweg.graph.serialisation import Unserialisable, dumps, loads

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

# The entries are dealt into shards, each bounded by itself, so that a write looks at few files.
_SHARDS, _SHARD_ENTRIES, _SHARD_BYTES = 64, 64, 4 << 20
_IMPORTED = time.time_ns()
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_USER = os.geteuid() if hasattr(os, "geteuid") else None  # Windows has access lists instead
_IDENTITY = (b"vendor_id", b"cpu family", b"model", b"stepping", b"flags", b"Features", b"CPU part")


def on_disk(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """For a pure function. A call is kept if its arguments and its result can be serialised."""

    @wraps(function)
    @uncollected()
    def kept(*arguments: Arguments.args, **named: Arguments.kwargs) -> Value:
        if not (folder := _folder()) or not (environment := _environment()):
            return function(*arguments, **named)
        try:
            key = environment + dumps((function.__module__, function.__name__, arguments, named))
        except Unserialisable:
            return function(*arguments, **named)
        digest = zlib.crc32(key)
        path = os.path.join(folder, f"{digest % _SHARDS:02}", f"{digest:08x}")
        with suppress(OSError, Unserialisable):
            if text := _read(path, key):
                return loads(text)
        value = function(*arguments, **named)
        with suppress(OSError, Unserialisable):
            _write(path, key + b"\n" + dumps(value))
        return value

    return kept


def _folder() -> str | None:
    """A folder of our own, since the one that the user names may hold other files, or be shared."""
    top = os.environ.get("TALWEG_CACHE_DIR")
    if top is None:
        variable, usual = {
            "win32": ("LOCALAPPDATA", "~/AppData/Local"),
            "darwin": ("XDG_CACHE_HOME", "~/Library/Caches"),
        }.get(sys.platform, ("XDG_CACHE_HOME", "~/.cache"))
        places = filter(os.path.isabs, (os.environ.get(variable, ""), os.path.expanduser(usual)))
        top = next((os.path.join(place, "talweg") for place in places), "")
    if not top or "\0" in top:
        return None
    folder = os.path.join(os.path.expanduser(top), f"code-{_USER or 0}")
    with suppress(OSError):
        if not os.path.lexists(folder):
            os.makedirs(folder, 0o700, exist_ok=True)
        status = os.lstat(folder)
        if stat.S_ISDIR(status.st_mode) and _is_private(status):
            return folder
    return None


def _is_private(status: os.stat_result) -> bool:
    return _USER is None or (status.st_uid == _USER and not status.st_mode & 0o077)


def _opener(path: str, flags: int) -> int:
    """Makes files private, follows no link, and waits for no pipe."""
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0), 0o600)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)


def _read(path: str, key: bytes) -> bytes | None:
    with open(path, "rb", opener=_opener) as file:
        status = os.fstat(file.fileno())
        if not (stat.S_ISREG(status.st_mode) and _is_private(status)):
            return None
        checksum, body = file.read(4), file.read(_SHARD_BYTES)
    own, _, text = body.rpartition(b"\n")
    if own != key or checksum != _checksum(body):
        return None
    with suppress(OSError):
        os.utime(path)
    return text


def _write(path: str, body: bytes) -> None:
    """Nothing is synced, since the checksum shows what a crash has cut short."""
    entry, shard = _checksum(body) + body, os.path.dirname(path)
    if len(entry) > _SHARD_BYTES:
        return
    with suppress(FileExistsError):
        os.mkdir(shard, 0o700)
    _make_room(shard, len(entry))
    temporary = f"{path}.{os.urandom(4).hex()}"
    try:
        with open(temporary, "xb", opener=_opener) as file:
            file.write(entry)
        os.replace(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


def _make_room(shard: str, size: int) -> None:
    """Delete the files that were used longest ago, among them any that a killed writer left."""
    files = []
    for name in os.listdir(shard):
        with suppress(FileNotFoundError):  # another process was sooner
            status = os.lstat(path := os.path.join(shard, name))
            files.append((status.st_mtime_ns, status.st_size, path))
    for count, (_, taken, path) in enumerate(sorted(files, reverse=True), 2):
        size += taken
        if count > _SHARD_ENTRIES or size > _SHARD_BYTES:
            with suppress(OSError):
                os.unlink(path)


@cache
def processor() -> bytes:
    """What Linux says of the processor's kind. Empty on other systems."""
    with suppress(OSError), open("/proc/cpuinfo", "rb") as file:
        lines = iter(lambda: file.readline().strip(), b"")  # those of the first core
        return b" ".join(line for line in lines if line.startswith(_IDENTITY))
    return b""


@cache
def _environment() -> bytes | None:
    """What every key begins with. None if the source on disk may not be the one that is running.

    As with Python's bytecode, an edit is known by the time of the file's last change.
    """
    try:
        files = sorted(_sources(_PACKAGE))
        libraries = [_version_file("scipy", "version.py"), _version_file("llvmlite", "_version.py")]
    except OSError:
        return None
    if not files or (last := max(changed for _, changed, _ in files)) >= _IMPORTED:
        return None
    source = _PACKAGE, last, zlib.crc32(repr(files).encode())
    return repr((source, sys.version, np.__version__, libraries, processor())).encode()


def _sources(folder: str) -> Iterator[tuple[str, int, int]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                status = entry.stat()
                yield entry.name, max(status.st_mtime_ns, status.st_ctime_ns), status.st_size
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from _sources(entry.path)


def _version_file(package: str, name: str) -> bytes:
    """Read, since importing the package to ask it would take longer than the cache saves."""
    spec = PathFinder.find_spec(package)
    if not (spec and spec.origin):
        raise FileNotFoundError(package)
    with open(os.path.join(os.path.dirname(spec.origin), name), "rb") as file:
        return file.read()
