"""The array that the user's function computes with, and the one place where calls are sorted.

An `Array` is symbolic if it depends on the function's arguments, and known otherwise. A call on
known values is simply made; any other goes to the function's rule.
"""

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from talweg.graph import Kind, Node, reshape
from talweg.graph.elementwise import cast
from talweg.trace import flavours, frames, subscripts
from talweg.trace.aliasing import shared
from talweg.trace.calls import Method, compute
from talweg.trace.control_flow import exceptions
from talweg.trace.conversions import PLAIN, Convertible, flavour_of, holds_symbolic, unwrap
from talweg.trace.flavours import BOXED, EITHER, MATRIX, NARROW, PANDAS, PYTHON, Flavour
from talweg.trace.recording import active, is_sparse, refusal, refuse, refuse_function
from talweg.trace.rules import RULES, Complex, Rule, Selection, find, is_symbolic, lift
from talweg.trace.storage import Alias, Storage, View

# These have no rule, and change their first argument.
_CHANGING = {"put", "putmask", "place", "put_along_axis", "at"}
_CHANGING_METHODS = {"put", "partition", "resize", "insert", "pop", "update"}


def wrap(value: Any, flavour: Flavour | None = None, labels: frames.Labels = ()) -> Any:
    """The inverse of `unwrap`. `flavour` and `labels` are those of a computed value."""
    kind = type(value)
    if kind is Node or kind is Selection or kind is Complex:
        array = Array(Storage(value), flavour, labels)
        if flavour is PYTHON and active.get().features.tests_identity and array.dtype == bool:
            return bool(array)
        return array
    if kind in PLAIN or kind is Array:
        return value
    if kind is View or kind is Alias:
        return Array(value, flavour or flavours.of_known(value.outline()))
    if kind is tuple or kind is list:
        return kind([wrap(each, flavour) for each in value])
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(wrap, value))
    flavour = flavours.of_known(value)
    if kind in (np.ndarray, np.memmap) or flavour in (PANDAS, MATRIX) or is_sparse(value):
        return Array(Storage(value), flavour)
    return value


def apply(real: Callable[..., Any], rule: Rule | None, /, *arguments: Any, **options: Any) -> Any:
    """Call a library's function on the user's behalf."""
    recording = active.get()
    recording.spend()
    if recording.turns.depth:  # `Each` is of `loops.columns`, which imports this module
        arguments = tuple(x.operand() if type(x).__name__ == "Each" else x for x in arguments)
    if len(arguments) > 1 and len(arguments) - 1 == _place_of_out(real):
        arguments, options["out"] = arguments[:-1], arguments[-1]
    if options and (out := options.pop("out", None)) is not None:
        return _apply_into(out[0] if type(out) is tuple else out, real, rule, arguments, options)
    values = [unwrap(each) for each in arguments]
    symbolic = is_symbolic(values)
    if options:
        options = {name: unwrap(each) for name, each in options.items()}
        symbolic = symbolic or is_symbolic([*options.values()])
    if rule is None and holds_symbolic([values, options]):
        refuse_function(getattr(real, "__name__", type(real).__name__))
    source = arguments[0] if arguments else None
    flavour, labels = None, ()
    try:
        if _changes(real, rule, source, options):
            return _apply_in_place(real, rule if symbolic else None, source, values, options)
        if symbolic and rule:
            result, flavour, labels = compute(real, rule, arguments, values, options)
        else:
            result = real(*values, **options)
            recording.work += 1
    except Exception as error:
        if symbolic:
            recording.check_failure(error)
        raise
    if type(source) is Array and not (labels or (rule and rule.form == "elementwise")):
        converted = symbolic and (flavour in NARROW) != (source._flavour in NARROW)
        if not converted:
            result = shared(real, rule, source, result, values[1:], options)
    return wrap(result, flavour, labels)


def _place_of_out(real: Any) -> int | None:
    """Among the positional arguments of a function of NumPy's, or of the method of that name."""
    if type(real) is np.ufunc:
        return real.nin
    is_numpys = type(real) is Method or getattr(real, "__module__", None) == "numpy"
    return _place_in_signature(real.__name__) if is_numpys else None


@functools.cache
def _place_in_signature(name: str) -> int | None:
    try:
        parameters = inspect.signature(getattr(np, name)).parameters.values()
        return [each.name for each in parameters if each.kind < each.KEYWORD_ONLY].index("out")
    except (AttributeError, TypeError, ValueError):
        return None


def _changes(real: Any, rule: Rule | None, target: Any, options: Any) -> bool:
    """Whether the call writes into `target`, its first argument."""
    if rule:
        return rule.form == "in place" or bool(options.get("inplace"))
    names = _CHANGING_METHODS if type(real) is Method else _CHANGING
    changing = getattr(real, "__name__", "") in names or options.get("inplace")
    return type(target) is Array and bool(changing)


def _apply_into(out: Any, real: Any, rule: Rule | None, arguments: Any, options: Any) -> Any:
    where = options.pop("where", True)
    result = apply(real, rule, *arguments, **options)
    if where is not True:
        result = call(np.where, where, result, out)
    if type(out) is not Array:  # `+=` on an array with no stand-in, which rebinds the name
        return result
    out[...] = result
    return out


def _apply_in_place(
    real: Any, rule: Rule | None, target: Any, values: list[Any], options: Any
) -> Any:
    """By `rule`, or else on a copy of a known value."""
    if type(target) is not Array:
        refuse("an array that the trace did not create is changed in place", "Copy it first")
    if rule:
        return target._storage.set(rule(*values, **options))
    changed = values[0].copy()
    returned = real(changed, *values[1:], **options)
    target._storage.set(changed)
    return wrap(returned)


def call(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """`apply`, with the function's own rule."""
    return apply(function, find(function), *arguments, **options)


def find_method(ufunc: np.ufunc, method: str) -> Rule | None:
    """The rule for `np.add.reduce`, `np.subtract.outer` and their like."""
    if method == "outer" and (inner := find(ufunc)):
        return Rule(lambda a, b: inner(reshape(a, a.shape + (1,) * b.ndim), b))
    return RULES.get(f"{ufunc.__name__}.{method}", {}).get("numpy")


def _operators(real: Callable[[Any, Any], Any], name: str) -> tuple[Any, Any, Any]:
    """The plain, the reflected and the in-place form of an operator."""

    def plain(self: Any, other: Any) -> Any:
        if other is None or type(other) is str:
            if holds_symbolic(self) and real not in (operator.eq, operator.ne):
                return NotImplemented
            return wrap(real(self._example(), other))  # no number equals these
        if name == "multiply" and type(other) not in PLAIN and type(self) not in PLAIN:
            if _multiplies_matrices(self, other):
                return apply(real, RULES["matmul"]["numpy"], self, other)
            if _repeats(self, other) or _repeats(other, self):
                refuse("a list is repeated a computed number of times", "Use a mask")
        elif name == "power" and flavour_of(self) is MATRIX and holds_symbolic([self, other]):
            refuse("a matrix is raised to a power", "Use np.linalg.matrix_power")
        return apply(real, RULES[name]["numpy"], self, other)

    def in_place(self: "Array", other: Any) -> Any:
        result, old = plain(self, other), self._storage.outline()
        if is_sparse(old) or not is_mutable(self):
            return result
        if self._flavour is PANDAS:
            self._axes = result._labels
        elif not _fits(result, self):
            error = TypeError("the result of an in-place operation does not fit the array")
            active.get().check_failure(error)
            raise error
        self._storage.set(subscripts.fitted(self, unwrap(result)))
        return self

    return plain, lambda self, other: plain(other, self), in_place


def is_mutable(array: "Array") -> bool:
    value = array._storage.outline()
    return type(value) is Selection or bool(value.shape) or array._flavour is BOXED


def _fits(result: Any, array: "Array") -> bool:
    selected = type(array._storage.outline()) is Selection
    alike = type(unwrap(result)) is Selection if selected else result.shape == array.shape
    return alike and np.can_cast(result.dtype, array.dtype, "same_kind")


def _multiplies_matrices(a: Any, b: Any) -> bool:
    """For `np.matrix` and SciPy's sparse matrices, `*` is the matrix product."""
    arrays = type(a) is type(b) is Array
    return arrays and MATRIX in (a._flavour, b._flavour) and bool(a.shape and b.shape)


def _repeats(sequence: Any, count: Any) -> bool:
    if not issubclass(type(sequence), list | tuple):
        return False
    return not count.shape and count._flavour is not BOXED and count.dtype.kind in "bi"


def _unmodelled(what: str, real: Callable[..., Any]) -> Callable[..., Any]:
    """An operator that only known values have."""

    def operate(*operands: Any) -> Any:
        if holds_symbolic(operands):
            refuse_function(what)
        return wrap(real(*unwrap(operands)))

    return operate


def _unary(real: Callable[[Any], Any], name: str) -> Callable[["Array"], Any]:
    return lambda self: apply(real, RULES[name]["numpy"], self)


class Array(Convertible):
    """Stands for a number, an array, a matrix or a pandas object, as its flavour says."""

    __slots__ = ()
    __hash__ = Convertible.__hash__
    __array_priority__ = __pandas_priority__ = 5000

    __add__, __radd__, __iadd__ = _operators(operator.add, "add")
    __sub__, __rsub__, __isub__ = _operators(operator.sub, "subtract")
    __mul__, __rmul__, __imul__ = _operators(operator.mul, "multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators(operator.truediv, "divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(operator.floordiv, "floor_divide")
    __mod__, __rmod__, __imod__ = _operators(operator.mod, "remainder")
    __pow__, __rpow__, __ipow__ = _operators(operator.pow, "power")
    __matmul__, __rmatmul__, __imatmul__ = _operators(operator.matmul, "matmul")
    __and__, __rand__, __iand__ = _operators(operator.and_, "bitwise_and")
    __or__, __ror__, __ior__ = _operators(operator.or_, "bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators(operator.xor, "bitwise_xor")
    __lt__, __gt__, _ = _operators(operator.lt, "less")
    __le__, __ge__, _ = _operators(operator.le, "less_equal")
    __eq__, __ne__ = _operators(operator.eq, "equal")[0], _operators(operator.ne, "not_equal")[0]
    __neg__, __pos__ = _unary(operator.neg, "negative"), _unary(operator.pos, "positive")
    __abs__, __invert__ = _unary(abs, "absolute"), _unary(operator.invert, "invert")

    __lshift__, __rshift__ = _unmodelled("<<", operator.lshift), _unmodelled(">>", operator.rshift)
    __rlshift__ = _unmodelled("<<", lambda self, other: other << self)
    __rrshift__ = _unmodelled(">>", lambda self, other: other >> self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __round__(self, digits: int | None = None) -> Any:
        result = call(np.round, self, digits or 0)
        if self._flavour is PANDAS or not holds_symbolic(self):
            return result
        if digits is None:
            return as_python(result, int)
        if self._flavour in (PYTHON, EITHER) and digits:
            cause = "round() of a Python float goes by its exact decimal expansion"
            active.get().inexact[unwrap(result)] = refusal(cause, "Use np.round")
        return wrap(unwrap(result), self._flavour)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__":
            return call(ufunc, *inputs, **options)
        return apply(getattr(ufunc, method), find_method(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return apply(function._implementation, find(function), *arguments, **options)

    def __getitem__(self, key: Any, indexer: str = "") -> Any:
        return wrap(*self._subscript(subscripts.read, key, indexer))

    def __setitem__(self, key: Any, value: Any, indexer: str = "") -> None:
        self._subscript(subscripts.write, key, value, indexer)

    def _subscript(self, function: Callable[..., Any], *arguments: Any) -> Any:
        active.get().spend()
        try:
            return function(self, *arguments)
        except Exception as error:
            if not isinstance(error, IndexError) and holds_symbolic([self, *arguments]):
                active.get().check_failure(error)
            raise

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a number has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        value = self._storage.outline()
        active.get().note_turns(max(self.shape[:1], default=0))
        if self._flavour is PANDAS and len(self._labels) == 2:
            return iter(self._labels[1])
        if self._flavour is PANDAS and is_symbolic(value):
            return iter(self.tolist())
        if is_symbolic(value) or (type(value) is np.ndarray and value.ndim > 1):
            return map(self.__getitem__, range(len(self)))
        return iter(unwrap(self))

    def __contains__(self, item: Any) -> bool:
        if self._flavour is not PANDAS:
            among = self
        elif type(self._storage.outline()) is Selection:
            refuse("the labels of a selection by a computed mask are unknown", "Use np.where")
        elif holds_symbolic(item):
            among = wrap(np.asarray(self._labels[-1]))
        else:
            return unwrap(item) in self._labels[-1]
        if holds_symbolic([among, item]):
            return bool((among == item).any())
        return unwrap(item) in unwrap(self)

    def __deepcopy__(self, memo: Any = None) -> "Array":
        return Array(Storage(unwrap(self)), self._flavour, self._axes)

    __copy__ = __deepcopy__

    @property
    def shape(self) -> tuple[int, ...]:
        value = self._storage.outline()
        return lift(value).shape if type(value) is Selection else value.shape

    @shape.setter
    def shape(self, shape: tuple[int, ...]) -> None:
        self._storage = self.reshape(shape)._storage

    def __getattr__(self, name: str) -> Any:
        """Attributes and methods: those of a known value, or the rules named like them."""
        if name.startswith("_"):
            raise AttributeError(name)
        value, rules = unwrap(self), RULES.get(name, {})
        if self._flavour is PANDAS and name in frames.INDEXERS:
            return Indexer(self, name)
        if is_symbolic(value):
            if (found := self._computed_attribute(name, rules)) is not None:
                return found
        elif type(value) is frames.Frame:
            return wrap(value.axes[0]) if name == "index" else self[name]
        elif "attribute" not in rules and not callable(attribute := getattr(value, name)):
            return wrap(attribute)
        if rule := rules.get("attribute"):
            return apply(Method(name), rule, self)
        rule = None if name in _CHANGING_METHODS else rules.get("method") or rules.get("numpy")

        def method(*arguments: Any, **options: Any) -> Any:
            if self._flavour is PANDAS and holds_symbolic([value, arguments, options]):
                frames.check_method(name, self._labels)
                options = frames.method_options(name, arguments, options)
            return apply(Method(name), rule, self, *arguments, **options)

        return method

    def _computed_attribute(self, name: str, rules: dict[str, Rule]) -> Any:
        """A label or a column, or None for a rule. What the real type has and no rule gives is
        refused, since an `AttributeError` might be caught."""
        if self._flavour is PANDAS and type(self._storage.outline()) is Node:
            axes = dict(zip(("index", "columns"), self._axes, strict=False))
            if name in axes:
                return axes[name]
            if not rules and name in self._axes[-1]:
                return self[name]
        if self._flavour is PANDAS:
            frames.check_method(name, self._axes)
        elif not hasattr(self._example(), name):
            raise AttributeError(f"{type(self._example()).__name__!r} has no attribute {name!r}")
        elif not rules:
            refuse_function(f".{name}")
        return None


class Indexer:
    """`loc`, `iloc` and their like."""

    def __init__(self, owner: Array, name: str) -> None:
        self._owner, self._name = owner, name

    def __getitem__(self, key: Any) -> Any:
        return self._owner.__getitem__(key, self._name)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._owner.__setitem__(key, value, self._name)


def as_python(value: Any, kind: type) -> Any:
    """`float(value)` or `int(value)`."""
    node = reshape(lift(unwrap(value)), ())
    if kind is int and node.kind is Kind.REAL:
        exceptions.follow_python(int, [node], node)
    return wrap(cast(node, Kind.INTEGER if kind is int else Kind.REAL), PYTHON)
