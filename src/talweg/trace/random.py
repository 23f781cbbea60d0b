"""Stand-ins for random generators, and dropout.

A generator that the function seeds gives constants. The draws of one that outlives the call are
functions of a key, or else are replayed; see `Chance`. `_METHODS` builds each of NumPy's methods
from the few standard draws of a `_Source`.
"""

import contextvars
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node, Shape
from talweg.graph import elementwise as e
from talweg.graph.random import random_bits, random_fraction
from talweg.trace.array import apply, call, wrap
from talweg.trace.chance import Chance
from talweg.trace.conversions import StandIn, holds_symbolic, is_array, unwrap
from talweg.trace.functions.ordering import count_before
from talweg.trace.indexing import positions
from talweg.trace.loops import draws
from talweg.trace.recording import RandomDraw, active, here, refuse
from talweg.trace.rules import lift, table

_MOST_TRIALS = 10_000  # of a binomial, which draws each

untraced_dropout: contextvars.ContextVar[list[float]] = contextvars.ContextVar("rates seen")


def dropout(x: Any, rate: float) -> Any:
    """`x` with each element zero with probability `rate`, and the others divided by 1 − `rate`.

    That holds inside a step of an update rule, with a new mask for every row and step. In reported
    costs, the check, `apply` and a plain call, this is `x` itself (Srivastava et al. 2014).

    >>> tw.dropout(3.0, 0.5)
    3.0
    """
    recording = active.get(None)
    if not holds_symbolic(rate):
        known = np.asarray(unwrap(rate))
        if known.dtype.kind not in "iuf" or not ((known >= 0) & (known < 1)).all():
            raise ValueError(f"The rate of dropout must be from 0 to below 1, not {known!s:.80}.")
        if not known.any():
            return x
    if recording is None:
        untraced_dropout.get([]).append(rate)
    if recording is None or (chance := recording.chance) is None:
        return x
    draws.levels(is_regular=False)
    chance.dropped_at = chance.dropped_at or here()
    if not chance.training:
        return x
    kept = wrap(_Source(chance).fraction(_shape(None, x))) >= rate
    return call(np.multiply, x, kept * (1 / (1 - rate)))


def _check_outside_turns() -> None:
    if active.get().turns.depth:
        refuse("a random generator is used in this way in every turn", "Do that before the loop")


def _known_draw(method: Any, /, *arguments: Any, **options: Any) -> Any:
    if not active.get().turns.depth:
        return apply(method, None, *arguments, **options)
    options = {name: unwrap(each) for name, each in options.items()}
    return draws.put_off(method, *unwrap(arguments), **options)


def _seeded_draw(method: Any, /, *arguments: Any, **options: Any) -> Any:
    """Stands for a method of a generator that the function has seeded, and so gives constants."""
    if method.__name__ == "shuffle":
        return _shuffle(method.__self__, *arguments, **options)
    if not holds_symbolic([arguments, options]):
        return _known_draw(method, *arguments, **options)
    if method.__name__ not in _METHODS:
        return apply(method, None, *arguments, **options)
    return _METHODS[method.__name__](_Source(None, method.__self__), *arguments, **options)


def _shuffle(generator: Any, x: Any, axis: int = 0) -> None:
    _check_outside_turns()
    if is_array(x):
        x[...] = call(np.take, x, generator.permutation(x.shape[axis]), axis)
    else:
        generator.shuffle(x)


class Seeded(StandIn):
    """One of NumPy's generators, made by the function."""

    def __init__(self, real: Any) -> None:
        self._generator, self._depth = real, active.get().turns.depth

    @property
    def _real(self) -> Any:
        if self._depth != active.get().turns.depth:
            _check_outside_turns()
        return self._generator

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._depth or name == "seed" or not callable(getattr(self._generator, name)):
            return getattr(self._real, name)
        return functools.partial(_seeded_draw, getattr(self._generator, name))


def note_generator() -> None:
    if chance := active.get().chance:
        chance.has_generator = True


def refuse_randomness() -> None:
    advice = "Draw once, outside the cost, or train with a NumPy Generator that is made outside it"
    note_generator()
    refuse("a random draw differs from call to call", advice, kind=RandomDraw)


class Randomness(StandIn):
    """A generator that outlives the call, or a method of one. A seeded one draws constants."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> "Randomness":
        return Randomness(getattr(self._real, name))

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        recording, generator = active.get(), self._real.__self__
        seeds = self._real.__name__ == "seed"
        by_numpy = isinstance(generator, np.random.Generator | np.random.RandomState)
        if id(generator) not in recording.seeded:
            if recording.chance and by_numpy and not seeds:
                return _draw(recording.chance, self._real, arguments, options)
            if not (seeds and arguments):
                refuse_randomness()
            recording.seeded.add(id(generator))
        if by_numpy and not seeds:
            return _seeded_draw(self._real, *arguments, **options)
        _check_outside_turns()
        return apply(self._real, None, *arguments, **options)


def seed(seed: int) -> None:
    """Stands for `np.random.seed`."""
    if seed is None:
        refuse_randomness()
    _check_outside_turns()
    active.get().seeded.add(id(np.random.rand.__self__))  # type: ignore[attr-defined]
    np.random.seed(unwrap(seed))


def _draw(chance: Chance, method: Any, arguments: Any, options: Any) -> Any:
    """Stands for a call of a generator's `method`."""
    recording, name = active.get(), method.__name__
    recording.spend()
    chance.drawn_at = chance.drawn_at or here()
    draws.levels()
    if name not in _METHODS:
        refuse(f"{name} is no draw that talweg makes", f"Build it from {', '.join(_METHODS)}")
    generator = None if chance.key else chance.copy_of(method.__self__, recording.cloner)
    if recording.blocks:  # where a draw is made once for each path
        _check_outside_turns()
        chance.is_replayed = False
    if generator and not holds_symbolic([arguments, options]):
        return _known_draw(getattr(generator, name), *arguments, **options)
    return _METHODS[name](_Source(chance, generator), *arguments, **options)


def _node(value: Any) -> Node:
    return lift(unwrap(value))


def _shape(size: Any, *parameters: Any) -> Shape:
    if size is None:
        arrays = [lift(x) if holds_symbolic(x) else np.asarray(x) for x in map(unwrap, parameters)]
        return np.broadcast_shapes(*[array.shape for array in arrays])
    size = unwrap(size)
    return tuple(map(operator.index, size if np.iterable(size) else [size]))


class _Source:
    """Draws without parameters: from the key, or else from the copy of a `generator`."""

    def __init__(self, chance: Chance | None, generator: Any = None) -> None:
        self._chance, self._generator = chance, generator

    def _stream(self, shape: Shape) -> tuple[Node, Node]:
        """A new key, and a counter for each element."""
        recording, chance = active.get(), self._chance
        if not chance:
            refuse("this draw depends on computed values", "Shift and scale a standard draw")
        if not chance.key:  # it cannot be compared with the function, as a lifted loop must be
            _check_outside_turns()
        recording.drawn, chance.is_replayed = recording.drawn + 1, False
        key = random_bits(chance.key or graph.constant(0), recording.drawn)
        for level in recording.turns.levels:
            key = random_bits(key, level.counter)
        return key, table(positions(shape))

    def fraction(self, shape: Shape) -> Node:
        key, counters = self._stream(shape)
        assert self._chance
        return random_fraction(key, counters, self._chance.real)

    def below(self, limit: Any, shape: Shape) -> Any:
        return wrap(random_bits(*self._stream(shape), 63)) % limit

    def standard(self, family: str, shape: Shape) -> Any:
        """Of a location-scale family. NumPy too shifts and scales such a draw."""
        if self._generator:
            return _known_draw(getattr(self._generator, family), size=shape)
        u = self.fraction(shape)
        if family == "normal":  # Box and Muller 1958
            return wrap(e.sqrt(-2.0 * e.log(u)) * e.cos(2 * math.pi * self.fraction(shape)))
        return wrap(_QUANTILES[family](u))


_QUANTILES: dict[str, Callable[[Node], Node]] = {
    "uniform": lambda u: u,
    "exponential": lambda u: -e.log(u),
    "gumbel": lambda u: -e.log(-e.log(u)),
    "logistic": lambda u: e.log(u / (1.0 - u)),
    "laplace": lambda u: e.select(u < 0.5, e.log(2.0 * u), -e.log(2.0 - 2.0 * u)),
}


def _located(family: str) -> Callable[..., Any]:
    def located(source: _Source, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return loc + scale * source.standard(family, _shape(size, loc, scale))

    return located


def _standard(family: str) -> Callable[..., Any]:
    return lambda source, size=None, dtype=None: source.standard(family, _shape(size))


def _by_lengths(family: str) -> Callable[..., Any]:
    return lambda source, *shape: source.standard(family, _shape(shape))


def _uniform(source: _Source, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return low + call(np.subtract, high, low) * source.standard("uniform", _shape(size, low, high))


def _exponential(source: _Source, scale: Any = 1.0, size: Any = None) -> Any:
    return scale * source.standard("exponential", _shape(size, scale))


def _lognormal(source: _Source, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return call(np.exp, _located("normal")(source, mean, sigma, size))


def _integers(
    source: _Source,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = int,
    endpoint: bool = False,
) -> Any:
    if high is None:
        low, high = 0, low
    low, high = call(np.asarray, low, dtype=int), call(np.asarray, high, dtype=int)
    count = high - low + 1 if endpoint else high - low
    drawn = low + source.below(count, _shape(size, low, high))
    return drawn > 0 if np.dtype(unwrap(dtype)).kind == "b" else drawn


def _binomial(source: _Source, n: Any, p: Any, size: Any = None) -> Any:
    if holds_symbolic(n) or (most := int(np.max(unwrap(n)))) > _MOST_TRIALS:
        cause = f"the trials of a binomial must be a known number, up to {_MOST_TRIALS:,}"
        refuse(cause, "Approximate it by a normal draw")
    shape = _shape(size, n, p)
    successes = source.fraction((most, *shape)) < _node(p)
    if np.ndim(unwrap(n)):
        successes &= table(np.arange(most).reshape(-1, *[1] * len(shape))) < _node(n)
    return wrap(graph.sum_(e.cast(successes, Kind.INTEGER), (0,)))


def _choice(
    source: _Source,
    a: Any,
    size: Any = None,
    replace: bool = True,
    p: Any = None,
    axis: int = 0,
    shuffle: bool = True,
) -> Any:
    lengths = _shape(None, a)
    is_count = not lengths
    count, shape = operator.index(a) if is_count else lengths[axis], _shape(size)
    if not replace:  # the first to finish a race, at speeds p (Efraimidis and Spirakis 2006)
        times = wrap(-e.log(source.fraction((count,)))) / (1.0 if p is None else p)
        index = call(np.argsort, times)[: math.prod(shape)].reshape(shape)
    elif p is None:
        index = source.below(count, shape)
    else:
        sums = call(np.cumsum, p)
        shares, fractions = _node(sums / sums[-1]), _node(source.standard("uniform", shape))
        index = wrap(count_before(shares, fractions, e.less_equal))
    return index if is_count else call(np.take, a, index, axis=axis)


def _permutation(source: _Source, x: Any, axis: int = 0) -> Any:
    lengths = _shape(None, x)
    return _choice(source, x, lengths[axis] if lengths else x, replace=False, axis=axis)


_METHODS: dict[str, Callable[..., Any]] = {
    "random": _standard("uniform"),
    "random_sample": _standard("uniform"),
    "rand": _by_lengths("uniform"),
    "uniform": _uniform,
    "standard_normal": _standard("normal"),
    "randn": _by_lengths("normal"),
    **{family: _located(family) for family in ("normal", "laplace", "logistic", "gumbel")},
    "lognormal": _lognormal,
    "standard_exponential": _standard("exponential"),
    "exponential": _exponential,
    "integers": _integers,
    "randint": _integers,
    "binomial": _binomial,
    "choice": _choice,
    "permutation": _permutation,
}
