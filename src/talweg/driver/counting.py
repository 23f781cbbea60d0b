"""A cost that keeps count of its evaluations, for callers who report or limit them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.numerics.problem import Problem


class CountedFunction:
    """`function(x, *args)` of a vector, which is not called twice in a row at one point.

    The tracer looks through it, at `__wrapped__`. `minimize` adds each problem that it makes of it
    to `problems`, and lets `NotFinite` through.
    """

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.__wrapped__ = (lambda x: function(x, *args)) if args else function
        self.__code__ = getattr(function, "__code__", None)  # messages name the user's line
        self.calls = 0
        self.problems: list[Problem] = []
        self._last: tuple[bytes, Any] = b"", None

    def __call__(self, x: np.ndarray) -> Any:
        if (point := x.tobytes()) != self._last[0]:
            self.calls += 1
            self._last = point, self.__wrapped__(x)
        return self._last[1]

    @property
    def evaluations(self) -> int:
        """The calls of the function, and the passes of its trace."""
        return self.calls + math.ceil(sum(p.tally.passes for p in self.problems if p.is_exact))

    @property
    def derivatives(self) -> int:
        """The passes for a gradient or a curvature."""
        return math.ceil(sum(p.tally.passes - p.tally.values for p in self.problems))
