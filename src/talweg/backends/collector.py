"""Keeps Python's collector of cycles out of the building of programs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """For short work that makes many objects and no cycles, and runs none of the user's code.

    The collector counts new objects. Those of a few graphs would set off a sweep of the whole
    process, which takes 50 ms beside SciPy and pandas, and frees nothing.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
