"""Stand-ins for the modules, functions and classes of libraries. No real one is ever changed.

A function is called by its override if it has one, else by its rule. One of NumPy's that has
neither is cloned like the user's own, if it is written in Python.
"""

import contextlib
import functools
import io
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from talweg.trace.array import Array, apply, call, find_method, wrap
from talweg.trace.conversions import StandIn, holds_symbolic, unwrap
from talweg.trace.functions.distributions import DISTRIBUTIONS, distribution_rule
from talweg.trace.indexing import as_tuple
from talweg.trace.interp1d import known_interpolant
from talweg.trace.overrides import OVERRIDES
from talweg.trace.random import Randomness, Seeded, note_generator, refuse_randomness
from talweg.trace.recording import USE_NUMPY, Untraceable, active, refuse, refuse_function
from talweg.trace.rules import RULES, Rule, find, is_symbolic
from talweg.trace.splines import Piecewise, is_interpolant, is_piecewise
from talweg.trace.text import show

# These call back with whatever they are given, so they need no stand-in.
_TRANSPARENT = sys.stdlib_module_names - {"math", "cmath", "random", "statistics"}
_WITH_OUTPUT = {"logging", "warnings", "pprint", "sys"}
_OUTPUT = {
    "logging": {"debug", "info", "warning", "error", "exception", "critical", "log"},
    "_warnings": {"warn"},
    "pprint": {"pprint", "pp"},
    "tqdm": {"write", "update", "set_description", "set_postfix", "set_postfix_str"},
}
_DISTRIBUTION_WORK = 200  # calls of NumPy, in the time that scipy.stats takes for one
_NUMPY_GENERATORS = ("Generator", "RandomState")
_GENERATORS = (*_NUMPY_GENERATORS, "Random")
_SEEDED = ("default_rng", "SeedSequence", "PCG64", "MT19937", *_GENERATORS)


def foreign(value: Any) -> Any:
    """The stand-in for something that belongs to a library."""
    kind = type(value)
    if kind is types.ModuleType:
        package = value.__name__.partition(".")[0]
        return value if package in _TRANSPARENT and package not in _WITH_OUTPUT else _module(value)
    if (wrapped := wrap(value)) is not value:
        return wrapped
    if _override(value):
        return _class(value) if kind is type else Function(value)
    owner = getattr(value, "__self__", None)
    if callable(value) and _is_output(value, owner):
        return show
    if type(owner).__name__ in _GENERATORS or kind.__name__ in _GENERATORS:
        note_generator()
        return Randomness(value)
    if _distribution_name(value):
        return Distribution(value)
    if _distribution_name(owner):
        return getattr(Distribution(owner), value.__name__)
    if isinstance(owner, np.ndarray):
        return getattr(wrap(owner), value.__name__)
    if value is np.r_ or value is np.c_:
        return Joiner(value)
    if is_piecewise(value):
        return Piecewise(value)
    if is_interpolant(value, "interp1d"):
        return known_interpolant(value)
    if kind is np.poly1d:
        return functools.partial(call, np.polyval, value.coeffs)
    if not callable(value) or (kind is type and issubclass(value, BaseException)):
        return value
    if owner is not None and not isinstance(owner, type | types.ModuleType):
        return Function(value, behaviour=functools.partial(_call_method, value))
    if _package(value) in _TRANSPARENT:
        return value
    return _class(value) if kind is type else Function(value)


def _package(value: Any) -> str:
    return (getattr(value, "__module__", None) or "").partition(".")[0]


def _is_output(function: Any, owner: Any) -> bool:
    name = getattr(function, "__name__", "")
    if name in ("write", "flush"):
        streams = (sys.stdout, sys.stderr)
        if isinstance(owner, io.TextIOWrapper) or any(owner is each for each in streams):
            return True
    return name in _OUTPUT.get(_package(function), ())


def _call_method(method: Any, /, *arguments: Any, **options: Any) -> Any:
    """What a method of a real object returns may be part of that object."""
    if holds_symbolic([arguments, options]):
        name = f"{type(method.__self__).__name__}.{getattr(method, '__name__', '')}"
        refuse(f"a computed value is given to {name}, which does not trace", USE_NUMPY)
    result = apply(method, None, *arguments, **options)
    fresh = isinstance(result, Iterator) and not isinstance(result, io.IOBase)
    return result if fresh else active.get().cloner.stand_in(result)


class Module(StandIn):
    """Keeps the stand-ins that serve every trace, but not those of arrays and other state."""

    def __init__(self, real: types.ModuleType) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        real = getattr(self._real, name)
        value = foreign(real)
        if value is real and not callable(real):
            return active.get().cloner.stand_in(real)
        if type(value) is not Array:
            setattr(self, name, value)
        return value


_module = functools.cache(Module)


class Function(StandIn):
    """A library's function or class. `behaviour` replaces calling it."""

    def __init__(
        self, real: Any, rule: Rule | None = None, behaviour: Callable[..., Any] | None = None
    ) -> None:
        self._real, self._rule = real, rule or find(real)
        self._behaviour = behaviour or _override(real)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if self._behaviour:
            return self._behaviour(*arguments, **options)
        real = self._real
        if not self._rule and is_symbolic(unwrap([*arguments, *options.values()])):
            if isinstance(real, type) and issubclass(real, np.number | np.bool_):
                return call(np.array, *arguments, dtype=real)[()]
            if written := _written_in_python(real):
                recording = active.get()
                earlier = recording.failure
                with contextlib.suppress(AttributeError, TypeError, Untraceable):
                    return recording.cloner.clone(written)(*arguments, **options)
                recording.failure = earlier  # it is refused below, by the name that the user wrote
        takes_seed = getattr(real, "__name__", "") in _SEEDED
        if takes_seed and all(seed is None for seed in (*arguments, *options.values())):
            refuse_randomness()
        result = apply(real, self._rule, *arguments, **options)
        return Seeded(result) if type(result).__name__ in _NUMPY_GENERATORS else result

    def __getattr__(self, name: str) -> Any:
        if name == "dtype" and isinstance(self._real, type):  # how NumPy reads `dtype=float`
            return np.dtype(self._real)
        attribute = getattr(self._real, name)
        if isinstance(self._real, np.ufunc) and callable(attribute):
            return Function(attribute, find_method(self._real, name))
        return active.get().cloner.stand_in(attribute)

    def __eq__(self, other: object) -> bool:
        return self._real == unwrap(other)

    def __hash__(self) -> int:
        return hash(self._real)

    def __or__(self, other: Any) -> Any:
        return self._real | unwrap(other)

    __ror__ = __or__

    def __getitem__(self, key: Any) -> Any:
        return self._real[unwrap(key)]


_class = functools.cache(Function)  # one for each, so that `type(x) is np.float64` holds


def _override(real: Any) -> Callable[..., Any] | None:
    name = getattr(real, "__name__", "")
    if name == "getLogger" and _package(real) == "logging":
        return functools.partial(_call_method, real)  # what it gives outlives the call too
    for (module, each), behaviour in OVERRIDES.items():
        if each == name and getattr(sys.modules.get(module), name, None) is real:
            return behaviour
    return None


def is_front(function: types.FunctionType) -> bool:
    """Whether it is one of talweg's own that a cost may call, but a trace must not enter."""
    return _package(function) == "talweg" and _override(function) is not None


def _written_in_python(function: Any) -> types.FunctionType | None:
    """Many NumPy functions are a few lines over others, and then trace like the user's own."""
    function = getattr(function, "_implementation", function)  # `__wrapped__` may be a stub
    in_numpy = getattr(function, "__globals__", {}).get("__name__", "").startswith("numpy.")
    return function if in_numpy and type(function) is types.FunctionType else None


class Joiner(StandIn):
    """`np.r_` and `np.c_`."""

    def __init__(self, real: Any) -> None:
        self._real, self._rule = real, RULES["r_" if real is np.r_ else "c_"]["index trick"]

    def __getitem__(self, key: Any) -> Any:
        return apply(lambda *known: self._real[known], self._rule, *as_tuple(key))


def _distribution_name(value: Any) -> str | None:
    frozen = type(value).__name__.endswith("_frozen")
    kind = type(getattr(value, "dist", value) if frozen else value)
    if not kind.__module__.startswith("scipy.stats"):
        return None
    name = kind.__name__.removesuffix("_gen").removesuffix("_frozen")
    return name if name in DISTRIBUTIONS else None


class Distribution(StandIn):
    """A distribution of scipy.stats, with the arguments that it was frozen with, if any."""

    def __init__(self, real: Any, arguments: Any = (), options: Any = None) -> None:
        self._name = _distribution_name(real) or ""
        self._real, self._arguments, self._options = real, arguments, options or {}
        if type(real).__name__.endswith("_frozen"):
            self._real = getattr(sys.modules["scipy.stats"], self._name)
            if hasattr(real, "args"):
                self._arguments, self._options = real.args, real.kwds
            else:
                names = DISTRIBUTIONS[self._name].shapes
                self._arguments = [getattr(real, name) for name in names]

    def __call__(self, *arguments: Any, **options: Any) -> "Distribution":
        return Distribution(self._real, arguments, options)

    def __getattr__(self, name: str) -> Any:
        real = getattr(self._real, name)
        if not callable(real):
            return real
        rule = distribution_rule(self._name, name)

        def method(*arguments: Any, **options: Any) -> Any:
            if name == "rvs" and "random_state" not in options:
                refuse_randomness()
            active.get().work += _DISTRIBUTION_WORK
            if not rule and (self._arguments or self._options):
                return self._call_frozen(name, arguments, options)
            return apply(real, rule, *arguments, *self._arguments, **options, **self._options)

        return method

    def _call_frozen(self, name: str, arguments: Any, options: Any) -> Any:
        """Not every method takes the shapes after its own arguments, as `rvs(size)` does not."""
        if holds_symbolic([self._arguments, self._options]):
            refuse_function(name)
        shapes = {key: unwrap(each) for key, each in self._options.items()}
        frozen = self._real(*unwrap(self._arguments), **shapes)
        return apply(getattr(frozen, name), None, *arguments, **options)
