"""Our threads, and keeping BLAS's own out of their way."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache, lru_cache
from typing import Any, TypeVar

from talweg.backends import deadline

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_REST = 30  # times as long as a helper was kept waiting
_OWN_CORE = 0.75  # of the time, below which a helper has shared its core
_resting_until = 0.0  # on the monotonic clock


def usable_cores() -> int:
    """The cores that affinity and a container's quota allow, and no more than OMP_NUM_THREADS,
    by which joblib and Dask share the cores among their processes."""
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(len(_affinity()), _quota(), (wanted.isdecimal() and int(wanted)) or sys.maxsize)


def _affinity() -> frozenset[int]:
    known = hasattr(os, "sched_getaffinity")
    return frozenset(os.sched_getaffinity(0) if known else range(os.cpu_count() or 1))


@cache
def _quota(root: str = "/") -> int:
    """The tightest CPU quota of this process's control groups and those above them, in cores."""

    def read(*parts: str) -> str:  # importing pathlib would add a quarter to a first small fit
        with open(os.path.join(root, *parts)) as file:
            return file.read()

    quotas = [sys.maxsize]
    with suppress(OSError):  # not Linux
        for line in read("proc/self/cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            # Only version 1 names controllers. A container may see its own group as the top one.
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            top, group = "sys/fs/cgroup/cpu" if controllers else "sys/fs/cgroup", path.split("/")
            for depth in range(len(group)):
                with suppress(OSError, ValueError):  # no such control, or "max"
                    text = " ".join(read(top, *group[: depth + 1], name) for name in names)
                    allowed, period = map(int, text.split())
                    quotas += [-(-allowed // period)] if allowed > 0 else []
    return min(quotas)


@lru_cache(maxsize=1)
def _pool(affinity: frozenset[int]) -> Any:
    """A thread keeps the affinity that it was born with, so a new affinity needs new threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(2 * len(affinity), thread_name_prefix="talweg")


def each(function: Callable[[Item], Outcome], items: Sequence[Item], threads: int) -> list[Outcome]:
    """`function` of every item, in order, computed on this thread and up to `threads - 1` more."""
    if len(items) == 1:
        deadline.check()
        return [function(items[0])]
    outcomes: list[Any] = [None] * len(items)
    waiting = list(enumerate(items))[::-1]

    def work() -> None:
        try:
            while True:
                try:
                    position, item = waiting.pop()
                except IndexError:
                    return
                deadline.check()
                outcomes[position] = function(item)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop too

    helpers = []
    for _ in range(min(threads, len(items)) - 1):
        with suppress(RuntimeError):  # no thread can start once Python begins to exit
            helpers.append(_pool(_affinity()).submit(work))
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return outcomes


@contextmanager
def helped(stint: Callable[[], object], helpers: int) -> Iterator[None]:
    """While the block runs, other threads may call `stint` again and again. None is waited for.

    A helper that loses its core midway holds up the block. So where the cores are in demand,
    all helpers rest for many times as long as one was kept waiting.
    """
    done = threading.Event()

    def help_() -> None:
        global _resting_until
        while not done.wait(_resting_until - time.monotonic()):
            began, used = time.monotonic(), time.thread_time()
            stint()
            taken, used = time.monotonic() - began, time.thread_time() - used
            if used < _OWN_CORE * taken and not done.is_set():
                _resting_until = time.monotonic() + min(_REST * (taken - used), 1.0)

    try:
        for _ in range(helpers):
            with suppress(RuntimeError):
                _pool(_affinity()).submit(help_)
        yield
    finally:
        done.set()


@contextmanager
def rehearsing(function: Callable[[], object], wanted: bool) -> Iterator[None]:
    """While the block runs, a spare thread runs `function` up to its first pass over rows, which
    leaves that pass compiled. An error is dropped, since the real call will raise it again."""
    helper = None
    if wanted:
        with suppress(RuntimeError):
            rehearsal = deadline.running.until(-math.inf)(function)
            helper = _pool(_affinity()).submit(copy_context().run, rehearsal)
    yield
    if helper and not helper.cancel():
        helper.exception()


class _SerialBlas:
    """The limit is process-wide, so it lasts from the first thread's entry to the last's exit."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.limit: Any = None


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_serial = _SerialBlas()


@contextmanager
def serial_blas() -> Iterator[None]:
    """BLAS on one thread: more would change the bits of a product, and fight ours for the cores."""
    serial = _serial
    with serial.lock:
        if not serial.users:
            serial.limit = _blas().limit(limits=1)
        serial.users += 1
    try:
        yield
    finally:
        with serial.lock:
            serial.users -= 1
            if not serial.users:
                serial.limit.restore_original_limits()


def _forget_threads() -> None:
    """A forked child has none of its parent's threads."""
    global _serial
    _pool.cache_clear()
    if _serial.users:
        _serial.limit.restore_original_limits()
    _serial = _SerialBlas()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
