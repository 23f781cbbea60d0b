"""Clones the user's functions and objects, so that all they reach is a stand-in.

NumPy's dispatch protocols miss `np.array([...])`, `table[index]`, `math.exp` and much else. A clone
runs the user's own code, but looks its names up here. What it changes is changed in copies.
"""

import builtins
import collections
import enum
import functools
import inspect
import types
from typing import Any

import numpy as np

from talweg.trace import libraries, python
from talweg.trace.array import PLAIN, Array, StandIn, unwrap, wrap
from talweg.trace.control_flow.blocks import KEYED, MERGED
from talweg.trace.control_flow.merging import merged
from talweg.trace.recording import Recording, is_library

_BUILTINS = vars(builtins) | python.OVERRIDES | {MERGED: merged, KEYED: python.keyed}
_MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict)


class Cloner:
    """The stand-ins of one run. What is shared in the user's program is shared among them."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._made: dict[int, tuple[Any, Any]] = {}  # the original is kept, so its id stays its own

    def _keep(self, original: Any, made: Any) -> Any:
        self._made[id(original)] = original, made
        return made

    def stand_in(self, value: Any) -> Any:
        kind = type(value)
        if kind in PLAIN or kind is Array:
            return value
        if known := self._made.get(id(value)):
            return known[1]
        return self._keep(value, self._make(value, kind))

    def _make(self, value: Any, kind: type) -> Any:
        if kind is np.ndarray:
            return wrap(value)
        if kind is types.FunctionType:
            return libraries.foreign(value) if _is_from_library(value) else self.clone(value)
        if kind is types.ModuleType:
            return libraries.foreign(value) if is_library(value.__name__) else Proxy(value, self)
        if kind is list:
            made = self._keep(value, Table())
            made.extend(map(self.stand_in, value))
            return made
        if kind in _MAPPINGS:
            mapping = self._keep(value, value.copy())
            mapping.update({key: self.stand_in(each) for key, each in value.items()})
            return mapping
        if isinstance(value, tuple):
            return getattr(kind, "_make", tuple)(map(self.stand_in, value))
        if kind is types.MethodType and not _is_from_library(value.__func__):
            return kind(self.stand_in(value.__func__), self.stand_in(value.__self__))
        if kind is types.BuiltinFunctionType and type(value.__self__) in (list, *_MAPPINGS):
            return getattr(self.stand_in(value.__self__), value.__name__)
        if kind is functools.partial:
            function, arguments, options = self.stand_in((value.func, value.args, value.keywords))
            return kind(function, *arguments, **options)
        if kind is np.vectorize:
            vectorize = libraries.OVERRIDES["numpy", "vectorize"]
            return vectorize(self.stand_in(value.pyfunc), value.otypes, value.excluded)
        if kind.__name__ in ("CPUDispatcher", "_lru_cache_wrapper"):  # Numba's, functools'
            return self.stand_in(value.__wrapped__)
        if kind in (set, collections.deque):
            return value.copy()
        return self._make_object(value, kind)

    def _make_object(self, value: Any, kind: type) -> Any:
        owner = value if isinstance(value, type) else kind
        if issubclass(kind, StandIn) or issubclass(owner, enum.Enum | BaseException):
            return value
        if kind is types.SimpleNamespace or not is_library(owner.__module__):
            return Proxy(value, self)
        name = getattr(value, "__name__", None) if callable(value) else None
        if name in python.OVERRIDES and value is getattr(builtins, name):
            return python.OVERRIDES[name]
        return libraries.foreign(value)

    def clone(self, function: types.FunctionType) -> types.FunctionType:
        space, cells = function.__globals__, function.__closure__ or ()
        if id(space) not in self._made:
            self._keep(space, Namespace(space, self))
        fresh = [cell for cell in cells if id(cell) not in self._made]
        for cell in fresh:
            self._keep(cell, types.CellType())
        closure = tuple([self._made[id(cell)][1] for cell in cells])
        code = self._recording.admit(function)
        clone = types.FunctionType(code, self._made[id(space)][1], None, None, closure)
        self._keep(function, clone)  # before its cells are filled, which may lead back to it
        for cell in fresh:
            try:
                contents = cell.cell_contents
            except ValueError:  # not assigned yet
                continue
            for_super = isinstance(contents, type) and "__class__" in code.co_freevars
            self._made[id(cell)][1].cell_contents = (
                contents if for_super else self.stand_in(contents)
            )
        if function.__defaults__ or function.__kwdefaults__ or function.__dict__:
            parts = function.__defaults__, function.__kwdefaults__, function.__dict__
            clone.__defaults__, clone.__kwdefaults__, clone.__dict__ = self.stand_in(parts)
        return clone


def _is_from_library(function: Any) -> bool:
    return is_library(getattr(function, "__globals__", {}).get("__name__"))


class Namespace(dict[str, Any]):
    """A module's globals, each replaced by its stand-in when it is first read."""

    def __init__(self, real: dict[str, Any], cloner: Cloner) -> None:
        self._real, self._cloner = real, cloner
        self["__builtins__"], self["__name__"] = _BUILTINS, real.get("__name__")
        self["__package__"] = real.get("__package__")

    def __missing__(self, name: str) -> Any:
        value = self[name] = self._cloner.stand_in(self._real[name])
        return value


class Table(list[Any]):
    """A captured list, which a computed index can read."""

    def __getitem__(self, key: Any) -> Any:
        return python.Keyed([*self])[key] if type(key) is Array else super().__getitem__(key)


class Proxy(StandIn):
    """One of the user's objects, classes or modules. Attributes that are set stay here."""

    def __init__(self, real: Any, cloner: Cloner) -> None:
        vars(self).update(_real=real, _cloner=cloner)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for `super()`
        return type(self._real)

    def __getattr__(self, name: str) -> Any:
        real, stand_in = self._real, self._cloner.stand_in
        found = inspect.getattr_static(type(real), name, None)
        if isinstance(found, property):
            return stand_in(found.fget)(self)
        value = vars(self)[name] = stand_in(getattr(real, name))
        return value

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        real = self._real
        if not isinstance(real, type):
            return self.__getattr__("__call__")(*arguments, **options)
        if real.__new__ is not object.__new__ or hasattr(real, "__dataclass_fields__"):
            made = real(*arguments, **options)
            return made if isinstance(made, tuple) else self._cloner.stand_in(made)
        instance = self._cloner.stand_in(object.__new__(real))
        instance.__getattr__("__init__")(*arguments, **options)
        return instance

    def __bool__(self) -> bool:
        return bool(self._real)

    def __eq__(self, other: object) -> bool:
        return self._real == unwrap(other)

    def __hash__(self) -> int:
        return hash(self._real)


def _forward(name: str) -> Any:
    return lambda self, *arguments: self.__getattr__(name)(*arguments)


_FORWARDED = "getitem setitem len iter contains enter exit neg add sub mul rmul truediv matmul"
for _name in _FORWARDED.split():
    setattr(Proxy, f"__{_name}__", _forward(f"__{_name}__"))
