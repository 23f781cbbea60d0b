"""Where Python needs a plain value: a known one is given, a condition decided, the rest refused."""

import operator
from typing import Any

import numpy as np

from talweg.graph import Kind, Node, reshape
from talweg.graph.elementwise import cast, logical_not
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Complex, Selection, is_symbolic, lift
from talweg.trace.storage import Storage

_KEEP = "Keep to NumPy, math and scipy.special, and to arrays that the cost creates"


class Convertible:
    __slots__ = ("_storage",)
    _storage: Storage

    @property
    def dtype(self) -> np.dtype:
        value = self._storage.outline()
        value = value.values if type(value) is Selection else value
        if type(value) is Complex:
            return np.dtype(complex)
        return value.kind.dtype(np.dtype(float)) if isinstance(value, Node) else value.dtype

    def __bool__(self) -> bool:
        value = self._storage.get()
        if not is_symbolic(value):
            return bool(value)
        condition = cast(reshape(lift(value), ()), Kind.BOOL)
        if condition.operation is logical_not:  # so that `a == b` and `a != b` are one decision
            return not active.get().decide(condition.inputs[0])
        return active.get().decide(condition)

    def _known(self, cause: str, advice: str) -> Any:
        value = self._storage.get()
        return refuse(cause, advice) if is_symbolic(value) else value

    def __float__(self) -> float:
        return float(self._known("a computed value is needed as a plain float", _KEEP))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._known("a computed value is needed as a plain array", _KEEP), dtype)

    def __index__(self) -> int:
        if self.dtype == bool:
            return int(bool(self))
        active.get().retry = True  # in blocks, lists and dicts take computed keys
        cause = "a computed value is used as a count, a slice's end or an index into a list"
        return operator.index(self._known(cause, "Index a NumPy array, or use a mask"))

    def __hash__(self) -> int:
        active.get().retry = True
        raise TypeError("an array cannot be a key")

    def __int__(self) -> int:
        return int(self._known("a computed value is needed as a plain integer", _KEEP))

    def __format__(self, specification: str) -> str:
        value = self._storage.get()
        return "<traced>" if is_symbolic(value) else format(value, specification)

    def __repr__(self) -> str:
        return format(self)
