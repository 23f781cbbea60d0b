"""Clones the user's functions and objects, so that all they reach is a stand-in.

NumPy's dispatch protocols miss `np.array([...])`, `table[index]`, `math.exp` and much else. A clone
runs the user's own code, but looks its names up here. What it changes is changed in copies.
"""

import builtins
import collections
import contextlib
import enum
import functools
import inspect
import io
import itertools
import operator
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from talweg.trace import libraries, python
from talweg.trace.array import Array, wrap
from talweg.trace.control_flow.blocks import KEYED, MERGED
from talweg.trace.control_flow.bytecode import reads_attribute
from talweg.trace.control_flow.merging import merged
from talweg.trace.conversions import PLAIN, StandIn, unwrap
from talweg.trace.keyed import Table, keyed
from talweg.trace.loops import lifting
from talweg.trace.overrides import vectorize
from talweg.trace.random import dropout
from talweg.trace.recording import Recording, active, is_library, refuse
from talweg.trace.text import placeholder

_BUILTINS = vars(builtins) | python.OVERRIDES | {MERGED: merged, KEYED: keyed} | lifting.BUILTINS


def _range(*ends: Any) -> range:
    active.get().note_turns(len(turns := range(*ends)))
    return turns


_FAST_PATH_BUILTINS = _BUILTINS | {"range": libraries.Function(range, behaviour=_range)}
_MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
_CONTAINERS = (list, set, collections.deque, *_MAPPINGS)
_BUILT_IN_METHODS = (types.BuiltinFunctionType, types.MethodWrapperType)
_WITHOUT_STATE = (object, slice, types.EllipsisType, types.NotImplementedType, types.FrameType)


class Cloner:
    """The stand-ins of one run. What is shared in the user's program is shared among them."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._made: dict[int, tuple[Any, Any]] = {}  # the original is kept, so its id stays its own

    def _keep(self, original: Any, made: Any) -> Any:
        self._made[id(original)] = original, made
        return made

    def made(self) -> list[Any]:
        return [made for _, made in self._made.values()]

    def stand_in(self, value: Any, is_new: bool = False) -> Any:
        """Unless the value `is_new`, it was there before any loop that is now being lifted."""
        kind = type(value)
        if kind in PLAIN or kind is Array:
            return value
        if known := self._made.get(id(value)):
            return known[1]
        made = self._keep(value, self._make(value, kind))
        if not is_new:
            for snapshot in self._snapshots():
                snapshot.add([made])
        return made

    def load(self, names: dict[str, Any], name: str, value: Any) -> Any:
        """Keep the stand-in for a global or an attribute that is read for the first time."""
        names[name] = value
        for snapshot in self._snapshots():
            snapshot.note(names, name, is_global=type(names) is Namespace)
        return value

    def _snapshots(self) -> list[Any]:
        return self._recording.snapshots + self._recording.open_blocks

    def _make(self, value: Any, kind: type) -> Any:
        if kind is np.ndarray:
            return wrap(value)
        if kind is types.FunctionType:
            if value is dropout:
                return value
            is_foreign = _is_from_library(value) or libraries.is_front(value)
            return libraries.foreign(value) if is_foreign else self.clone(value)
        if kind is types.ModuleType:
            return libraries.foreign(value) if is_library(value.__name__) else Proxy(value, self)
        if kind is list:
            made = self._keep(value, Table())
            made.extend(map(self.stand_in, value))
            return made
        if kind in _MAPPINGS:
            mapping = self._keep(value, value.copy())
            for key, each in value.items():
                mapping[key] = self.stand_in(each)
            return mapping
        if isinstance(value, tuple):
            items = [*map(self.stand_in, value)]
            same = all(map(operator.is_, items, value))
            return value if same else getattr(kind, "_make", tuple)(items)
        if kind is types.MethodType and not _is_from_library(value.__func__):
            return kind(self.stand_in(value.__func__), self.stand_in(value.__self__))
        if kind is types.BuiltinFunctionType and type(value.__self__) in _CONTAINERS:
            return getattr(self.stand_in(value.__self__), value.__name__)
        if kind in _BUILT_IN_METHODS and hasattr(type(value.__self__), "__next__"):
            owner = self.stand_in(value.__self__)
            if type(owner) is Advancing:
                return lambda *arguments: next(owner)
        if kind is functools.partial:
            function, arguments, options = self.stand_in((value.func, value.args, value.keywords))
            return kind(function, *arguments, **options)
        if kind is np.vectorize:
            return vectorize(self.stand_in(value.pyfunc), value.otypes, value.excluded)
        if kind.__name__ in ("CPUDispatcher", "_lru_cache_wrapper") or hasattr(kind, "_meter"):
            return self.stand_in(value.__wrapped__)  # of Numba, of functools, or a count of calls
        if kind is set:
            return value.copy()
        if kind is collections.deque:
            return kind(map(self.stand_in, value), value.maxlen)
        return self._make_object(value, kind)

    def _make_object(self, value: Any, kind: type) -> Any:
        if kind.__name__ == "cython_function_or_method" and is_library(value.__module__):
            return libraries.foreign(value)
        owner = value if isinstance(value, type) else kind
        if issubclass(kind, StandIn) or issubclass(owner, enum.Enum | BaseException):
            return value
        if kind is types.SimpleNamespace or not is_library(owner.__module__):
            return Proxy(value, self)
        if hasattr(kind, "__dask_graph__"):  # which would put stand-ins into its tasks
            return Proxy(value, self)
        if hasattr(kind, "__next__") and not isinstance(value, io.IOBase):
            return Advancing(value)
        name = getattr(value, "__name__", None) if callable(value) else None
        if name in python.OVERRIDES and value is getattr(builtins, name):
            return python.OVERRIDES[name]
        made = libraries.foreign(value)
        return Proxy(value, self) if made is value and _has_state(value) else made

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
            new_cell = self._made[id(cell)][1]
            new_cell.cell_contents = contents if for_super else self.stand_in(contents)
        if function.__defaults__ or function.__kwdefaults__ or function.__dict__:
            parts = function.__defaults__, function.__kwdefaults__, function.__dict__
            clone.__defaults__, clone.__kwdefaults__, clone.__dict__ = self.stand_in(parts)
        return clone


def _is_from_library(function: Any) -> bool:
    return is_library(getattr(function, "__globals__", {}).get("__name__"))


def _has_state(value: Any) -> bool:
    """Whether a library's object could keep what it is given: such ones have no hash by value."""
    kind = type(value)
    by_value = kind.__hash__ is not None and kind.__eq__ is not object.__eq__
    if by_value or kind.__module__.startswith("numpy"):
        return False
    used_whole = callable(value) or hasattr(kind, "__array__") or kind in _WITHOUT_STATE
    return not used_whole


class Advancing(StandIn):
    """An iterator or a coroutine that outlives the call. It cannot be copied, so is left alone."""

    def __init__(self, real: Any) -> None:
        self._original = real

    def __getattr__(self, name: str = "") -> Any:
        kind = type(self._original).__name__
        refuse(f"a captured {kind} is state that changes between calls", "Make a list of it")

    __iter__ = __next__ = __getattr__


class Namespace(dict[str, Any]):
    """A module's globals, each replaced by its stand-in when it is first read."""

    def __init__(self, real: dict[str, Any], cloner: Cloner) -> None:
        self._real, self._cloner = real, cloner
        builtin = _FAST_PATH_BUILTINS if cloner._recording.is_fast_path else _BUILTINS
        self["__builtins__"], self["__name__"] = builtin, real.get("__name__")
        self["__package__"] = real.get("__package__")

    def __missing__(self, name: str) -> Any:
        return self._cloner.load(self, name, self._cloner.stand_in(self._real[name]))


class Proxy(StandIn):
    """An object, or one of the user's classes or modules. Attributes that are set stay here."""

    __slots__ = ("_changed", "_cloner", "_real")

    def __init__(self, real: Any, cloner: Cloner) -> None:
        for name, value in {"_changed": False, "_cloner": cloner, "_real": real}.items():
            object.__setattr__(self, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`super()` needs the real class. The user's code, which may change it, gets a stand-in."""
        frame, kind = sys._getframe(1), type(self._real)
        by_user = type(frame.f_globals) is Namespace and "__class__" in frame.f_code.co_names
        return self._cloner.stand_in(kind) if by_user and reads_attribute(frame) else kind

    def __getattr__(self, name: str) -> Any:
        real, stand_in = self._real, self._cloner.stand_in
        found = inspect.getattr_static(type(real), name, None)
        if isinstance(found, property):
            if _is_from_library(found.fget) or type(found.fget) is not types.FunctionType:
                return stand_in(getattr(self._unchanged(), name))
            return stand_in(found.fget)(self)
        if isinstance(found, functools.cached_property) and name not in vars(real):
            return vars(self).setdefault(name, stand_in(found.func)(self))
        value = stand_in(getattr(real, name))
        if type(value) is libraries.Function and getattr(value._real, "__self__", None) is real:
            self._unchanged()
            return value
        return self._cloner.load(vars(self), name, value)

    def _unchanged(self) -> Any:
        if self._changed:
            kind = type(self._real).__name__
            refuse(f"a {kind} is changed and then used by its library", "Pass values as arguments")
        return self._real

    def __setattr__(self, name: str, value: Any) -> None:
        kind = type(self._real)
        if not _is_from_library(kind.__setattr__) and hasattr(kind.__setattr__, "__code__"):
            refuse(f"{kind.__name__} has its own __setattr__", "Set the value with a method")
        found = inspect.getattr_static(kind, name, None)
        if isinstance(found, property) and found.fset and not _is_from_library(found.fset):
            self._cloner.stand_in(found.fset)(self, value)
        else:
            object.__setattr__(self, "_changed", True)
            vars(self)[name] = value

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        real = self._real
        if not isinstance(real, type):
            return self.__getattr__("__call__")(*arguments, **options)
        record = hasattr(real, "__dataclass_fields__") and not hasattr(real, "__post_init__")
        if real.__new__ is not object.__new__ or record:
            made = real(*arguments, **options)
            return made if isinstance(made, tuple) else self._cloner.stand_in(made, is_new=True)
        instance = self._cloner.stand_in(object.__new__(real), is_new=True)
        instance.__getattr__("__init__")(*arguments, **options)
        return instance

    def __bool__(self) -> bool:
        if hasattr(type(self._real), "__bool__"):
            return bool(self.__getattr__("__bool__")())
        return not hasattr(type(self._real), "__len__") or bool(len(self))

    def __iter__(self) -> Any:
        if hasattr(type(self._real), "__iter__"):
            method = self.__getattr__("__iter__")
            cloned = type(method) is not libraries.Function
            return method() if cloned else map(self._cloner.stand_in, method())
        return _by_position(self) if hasattr(type(self._real), "__getitem__") else iter(self._real)

    def __eq__(self, other: object) -> bool:
        written = getattr(type(self._real).__eq__, "__code__", None)
        if written and not hasattr(self._real, "__dataclass_fields__"):
            return self.__getattr__("__eq__")(other)
        return self._real == unwrap(other)

    def __hash__(self) -> int:
        return hash(self._real)

    def __deepcopy__(self, memo: Any) -> Any:
        if not hasattr(self._real, "__deepcopy__"):
            refuse("copy.deepcopy of an object does not trace", "Build a new one from its parts")
        return self.__getattr__("__deepcopy__")(memo)

    def __repr__(self) -> str:
        return placeholder() if self._changed else repr(self._real)

    def __str__(self) -> str:
        return placeholder() if self._changed else str(self._real)


def _by_position(sequence: Any) -> Iterator[Any]:
    with contextlib.suppress(IndexError):
        yield from map(sequence.__getitem__, itertools.count())


def _forward(name: str, binary: bool) -> Any:
    def forwarded(self: Proxy, *arguments: Any) -> Any:
        if hasattr(type(self._real), name):
            return self.__getattr__(name)(*arguments)
        if binary:
            return NotImplemented
        if name == "__contains__":
            return arguments[0] in iter(self)
        raise TypeError(f"{type(self._real).__name__!r} has no {name}")

    return forwarded


_ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
_REFLECTED_AND_IN_PLACE = [side + name for name in _ARITHMETIC for side in "ri"]
for _name in [*_ARITHMETIC, *_REFLECTED_AND_IN_PLACE, "lt", "le", "gt", "ge"]:
    setattr(Proxy, f"__{_name}__", _forward(f"__{_name}__", binary=True))
_PROTOCOLS = "getitem setitem delitem len contains enter exit neg abs fspath"
for _name in _PROTOCOLS.split():
    setattr(Proxy, f"__{_name}__", _forward(f"__{_name}__", binary=False))
