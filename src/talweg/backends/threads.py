"""Our threads, and keeping BLAS's own out of their way."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max(os.cpu_count() or 1, 2), thread_name_prefix="talweg")


def each(function: Callable[[Item], Outcome], items: Sequence[Item], threads: int) -> list[Outcome]:
    """`function` of every item, in order, computed on this thread and up to `threads - 1` more."""
    outcomes: list[Any] = [None] * len(items)
    waiting = list(enumerate(items))[::-1]

    def work() -> None:
        try:
            while True:
                try:
                    position, item = waiting.pop()
                except IndexError:
                    return
                outcomes[position] = function(item)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop too

    helpers = [_pool().submit(work) for _ in range(min(threads, len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return outcomes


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
