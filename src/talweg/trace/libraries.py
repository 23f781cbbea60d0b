"""Stand-ins for the modules, functions and classes of libraries. No real one is ever changed."""

import contextlib
import functools
import io
import itertools
import math
import operator
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from talweg.trace.array import Array, apply, as_python, call, find_method, wrap
from talweg.trace.conversions import StandIn, example_of, holds_symbolic, unwrap
from talweg.trace.flavours import EITHER, MATRIX
from talweg.trace.functions.distributions import DISTRIBUTIONS, distribution_rule
from talweg.trace.functions.reductions import rounding_of_sum
from talweg.trace.loops import containers, lifting
from talweg.trace.random import Seeded, check_outside_turns, draw, seeded_draw
from talweg.trace.recording import USE_NUMPY, RandomDraw, Untraceable, active, refuse
from talweg.trace.rules import RULES, Rule, find, is_symbolic, lift
from talweg.trace.solvers import front
from talweg.trace.splines import Piecewise, cubic_spline, is_piecewise
from talweg.trace.storage import Alias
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
_GENERATORS = ("Generator", "RandomState", "Random")
_FITS = ("minimize", "minimize_each", "least_squares", "curve_fit")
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
        _note_generator()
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
        seeds = [*arguments, *options.values()]
        if getattr(real, "__name__", "") in _SEEDED and all(seed is None for seed in seeds):
            _refuse_randomness()
        result = apply(real, self._rule, *arguments, **options)
        return Seeded(result) if type(result).__name__ in _GENERATORS[:2] else result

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
        parts = key if type(key) is tuple else (key,)
        return apply(lambda *known: self._real[known], self._rule, *parts)


def _note_generator() -> None:
    if chance := active.get().chance:
        chance.has_generator = True


def _refuse_randomness() -> None:
    advice = "Draw once, outside the cost, or train with a NumPy Generator that is made outside it"
    _note_generator()
    refuse("a random draw differs from call to call", advice, kind=RandomDraw)


class Randomness(StandIn):
    """A generator that outlives the call, or a method of one. A seeded one draws constants."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> "Randomness":
        return Randomness(getattr(self._real, name))

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        generator, chance = self._real.__self__, active.get().chance
        by_numpy = isinstance(generator, np.random.Generator | np.random.RandomState)
        if id(generator) not in active.get().seeded:
            if chance and by_numpy and self._real.__name__ != "seed":
                return draw(chance, self._real, arguments, options)
            if self._real.__name__ != "seed" or not arguments:
                _refuse_randomness()
            active.get().seeded.add(id(generator))
        if by_numpy and self._real.__name__ != "seed":
            return seeded_draw(self._real, *arguments, **options)
        check_outside_turns()
        return apply(self._real, None, *arguments, **options)


def _seed(seed: int) -> None:
    if seed is None:
        _refuse_randomness()
    check_outside_turns()
    active.get().seeded.add(id(np.random.rand.__self__))  # type: ignore[attr-defined]
    np.random.seed(unwrap(seed))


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
                _refuse_randomness()
            active.get().work += _DISTRIBUTION_WORK
            return apply(real, rule, *arguments, *self._arguments, **options, **self._options)

        return method


def _vectorize(function: Callable[..., Any], otypes: Any = None, excluded: Any = ()) -> Any:
    def vectorized(*arguments: Any, **options: Any) -> Any:
        spread = [k for k in range(len(arguments)) if k not in excluded]
        arrays = {k: call(np.asarray, arguments[k]) for k in spread}
        shape = np.broadcast_shapes(*[array.shape for array in arrays.values()])
        arrays = {k: call(np.broadcast_to, array, shape).reshape(-1) for k, array in arrays.items()}

        def at(place: Any) -> Any:
            own = [arrays[k][place] if k in arrays else a for k, a in enumerate(arguments)]
            return function(*own, **options)

        results = lifting.each(at, math.prod(shape), function, arguments)
        kind = otypes[0] if otypes else _type_of_first(results)
        return call(np.array, results, dtype=kind).reshape(shape)

    return vectorized


def _type_of_first(results: list[Any]) -> np.dtype:
    """NumPy converts all results to this, and so may truncate them."""
    first = results[0]
    chosen = type(first) is Array and first._flavour is EITHER
    if chosen and len(results) > 1 and active.get().mixed_types:
        cause = "the first result may be an integer, and NumPy would then truncate the others"
        refuse(cause, "Write 0.0 for 0, or convert the result with float()")
    return np.asarray(example_of(first)).dtype


def _piecewise(x: Any, conditions: Any, functions: Any, *arguments: Any) -> Any:
    x = call(np.asarray, x)
    conditions = conditions if isinstance(conditions, list | tuple) else [conditions]
    values = [each(x, *arguments) if callable(each) else each for each in functions]
    result = values[-1] if len(values) > len(conditions) else call(np.zeros_like, x)
    for condition, value in zip(conditions, values, strict=False):
        result = call(np.where, condition, value, result)
    return result.astype(x.dtype)


def _apply_along_axis(function: Any, axis: int, array: Any, *arguments: Any, **options: Any) -> Any:
    lines = call(np.moveaxis, array, axis, -1)
    outer, axis = lines.shape[:-1], axis % lines.ndim
    lines = lines.reshape(math.prod(outer), lines.shape[-1])
    each = lifting.each(
        lambda k: function(lines[k], *arguments, **options), len(lines), function, arguments
    )
    results = call(np.array, each, dtype=_type_of_first(each))
    results = results.reshape(outer + results.shape[1:])
    inner = range(len(outer), results.ndim)
    return results.transpose(*range(axis), *inner, *range(axis, len(outer)))


def _apply_to_rows(function: Any, params: Any, data: Any, *, threads: Any = None) -> Any:
    """`talweg.apply`, in which dropout is off."""
    given = data if isinstance(data, tuple) else (data,)
    if any(hasattr(unwrap(each), "tocsr") for each in given):
        refuse("apply takes sparse rows inside a cost", "Give them to minimize as data=")
    tables = [call(np.asarray, each) for each in given]
    recording, rows = active.get(), len(tables[0])
    chance, recording.chance = recording.chance, None

    def at(k: Any) -> Any:
        result = function(params, *[table[k] for table in tables])
        if isinstance(result, tuple | dict):
            refuse("apply returns several arrays inside a cost", "Call it once for each")
        return result

    try:
        return call(np.array, lifting.each(at, rows, function, (params,)))
    finally:
        recording.chance = chance


def _refuse_fit(*arguments: Any, **options: Any) -> None:
    refuse("a fit inside a cost does not trace", "Find the root of its slope, as with fsolve")


def _einsum(*arguments: Any, **options: Any) -> Any:
    """Of one operand, with nothing to sum, NumPy gives a view."""
    result, source = call(np.einsum, *arguments, **options), arguments[-1]
    if len(arguments) == 2 and type(source) is type(result) is Array and result.shape:
        example = np.empty(source.shape, bool)
        if np.may_share_memory(np.einsum(arguments[0], example), example):
            return wrap(Alias(unwrap(result), [source._storage]), result._flavour)
    return result


def _matrix(data: Any, dtype: Any = None) -> Any:
    if not is_symbolic(unwrap(data)):
        return call(np.matrix, data, dtype)
    return Array(call(np.array, data, dtype, ndmin=2)._storage, MATRIX)


def _poly1d(c: Any, *arguments: Any, **options: Any) -> Any:
    if arguments or options:
        return call(np.poly1d, c, *arguments, **options)
    return functools.partial(call, np.polyval, c)


def _polynomial(coef: Any, *arguments: Any, **options: Any) -> Any:
    if arguments or options or not is_symbolic(unwrap(coef)):
        return call(np.polynomial.Polynomial, coef, *arguments, **options)
    return lambda x: call(np.polynomial.polynomial.polyval, x, coef)


def _fsum(items: Any) -> Any:
    items = list(items)
    if not holds_symbolic(items):
        return math.fsum(items)
    total = as_python(functools.reduce(operator.add, items, 0.0), float)
    active.get().watch(unwrap(total))
    active.get().watch(rounding_of_sum(lift(unwrap(items))))  # which `fsum` does not have
    return total


# Functions that take or give more than arrays, or whose results must be repeatable.
OVERRIDES: dict[tuple[str, str], Callable[..., Any]] = {
    **front.OVERRIDES,
    **{("talweg", name): _refuse_fit for name in _FITS},
    ("talweg", "apply"): _apply_to_rows,
    ("numpy", "concatenate"): containers.concatenate,
    ("numpy", "hstack"): containers.hstack,
    ("numpy", "vectorize"): _vectorize,
    ("numpy", "piecewise"): _piecewise,
    ("numpy", "apply_along_axis"): _apply_along_axis,
    ("numpy", "einsum"): _einsum,
    ("numpy", "empty"): functools.partial(call, np.zeros),
    ("numpy", "empty_like"): functools.partial(call, np.zeros_like),
    ("numpy", "fromiter"): lambda items, dtype, count=-1: call(
        np.array, list(itertools.islice(items, count if count >= 0 else None)), dtype
    ),
    ("numpy", "poly1d"): _poly1d,
    ("numpy", "matrix"): _matrix,
    ("numpy", "asmatrix"): _matrix,
    ("numpy.polynomial", "Polynomial"): _polynomial,
    ("scipy.interpolate", "CubicSpline"): cubic_spline,
    ("numpy.random", "seed"): _seed,
    ("numpy", "isscalar"): lambda value: np.isscalar(example_of(value)),
    ("logging", "getLogger"): lambda *name: _call_method(sys.modules["logging"].getLogger, *name),
    ("math", "fsum"): _fsum,
    ("math", "prod"): lambda items, start=1: functools.reduce(operator.mul, items, start),
}
