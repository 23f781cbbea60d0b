"""The array that the user's function computes with, and the one place where calls are sorted.

An `Array` is symbolic if it depends on the function's arguments, and known otherwise. A call on
known values is simply made; any other goes to the function's rule.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from talweg.graph import Node, reshape
from talweg.trace import indexing
from talweg.trace.conversions import Convertible
from talweg.trace.frames import FLAVOURS, PANDAS_DEFAULTS
from talweg.trace.recording import active, is_sparse, refuse
from talweg.trace.rules import RULES, Complex, Rule, Selection, find, is_symbolic, lift
from talweg.trace.storage import Storage, View

PLAIN = frozenset({int, float, bool, str, type(None), np.float64, np.int64, np.bool_})


class StandIn:
    """Something that takes the place of `_real`, which is what libraries are given."""

    _real: Any


def unwrap(value: Any) -> Any:
    """Nodes and real values, in place of arrays and stand-ins."""
    kind = type(value)
    if kind is Array:
        return value._storage.get()
    if kind in PLAIN:
        return value
    if issubclass(kind, StandIn):
        return value._real
    if issubclass(kind, list | tuple):
        return (list if issubclass(kind, list) else tuple)(map(unwrap, value))
    if kind is np.ndarray and value.dtype == object and Array in map(type, value.flat):
        return unwrap(value.tolist())
    return value


def wrap(value: Any) -> Any:
    kind = type(value)
    if kind in (Node, np.ndarray, Selection, Complex):
        return Array(Storage(value))
    if kind in PLAIN or kind is Array:
        return value
    if kind is tuple or kind is list:
        return kind(map(wrap, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(wrap, value))
    name = kind.__name__
    if name in FLAVOURS or name in ("_iLocIndexer", "_LocIndexer", "memmap") or is_sparse(value):
        flavour = "matrix" if name.endswith("_matrix") else FLAVOURS.get(name, "")
        return Array(Storage(value), flavour)
    return value


def flavoured(result: Any, *sources: Any) -> Any:
    """A computed result is a series, a frame or a matrix if one of its sources is."""
    for source in sources:
        if type(source) is Array and source._flavour and type(result) is Array:
            dense = not is_sparse(source._storage.outline())
            if dense and type(result._storage.outline()) is Node and result.shape:
                result._flavour = source._flavour
    return result


def apply(real: Callable[..., Any], rule: Rule | None, /, *arguments: Any, **options: Any) -> Any:
    """Call a library's function on the user's behalf."""
    active.get().spend()
    if options and (out := options.pop("out", None)) is not None:
        return _apply_into(out[0] if type(out) is tuple else out, real, rule, arguments, options)
    values = [unwrap(each) for each in arguments]
    symbolic = is_symbolic(values)
    if options:
        options = {name: unwrap(each) for name, each in options.items()}
        symbolic = symbolic or is_symbolic([*options.values()])
    if rule is None:
        if symbolic:
            name = getattr(real, "__name__", type(real).__name__)
            refuse(f"talweg cannot differentiate {name}", "Write it with other NumPy functions")
        return wrap(real(*values, **options))
    if rule.form == "in place":
        return _apply_in_place(real, rule, symbolic, arguments[0], values, options)
    result = (rule if symbolic else real)(*values, **options)
    if rule.form == "view" and arguments and _is_view(result, arguments[0]):

        def derive(parent: Storage) -> Any:
            value = parent.get()
            return (rule if type(value) is Node else real)(value, *values[1:], **options)

        return Array(View(result, arguments[0]._storage, derive))
    return flavoured(wrap(result), *arguments) if rule.form == "elementwise" else wrap(result)


def _is_view(result: Any, source: Any) -> bool:
    if type(source) is not Array:
        return False
    value = source._storage.get()
    if type(value) is Node:
        return type(result) is Node and bool(value.shape) and result.kind is value.kind
    return type(value) is type(result) is np.ndarray and np.may_share_memory(result, value)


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
    real: Any, rule: Rule, symbolic: bool, target: Any, values: list[Any], options: Any
) -> None:
    if type(target) is not Array:
        refuse("an array that the trace did not create is changed in place", "Copy it first")
    if symbolic:
        result = rule(*values, **options)
    else:
        real(result := values[0].copy(), *values[1:], **options)
    target._storage.set(result)


def call(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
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
            value = unwrap(self)
            return NotImplemented if is_symbolic(value) else wrap(real(value, other))
        if name == "matmul" or (name == "multiply" and _multiplies_matrices(self, other)):
            return flavoured(apply(real, RULES["matmul"]["numpy"], self, other), self, other)
        return apply(real, RULES[name]["numpy"], self, other)

    def in_place(self: "Array", other: Any) -> Any:
        result, old = plain(self, other), self._storage.outline()
        if type(old) not in (Node, np.ndarray) or not old.shape:
            return result
        if result.shape != old.shape or result.dtype.kind == "f" != self.dtype.kind:
            raise TypeError("the result of an in-place operation does not fit the array")
        self._storage.set(unwrap(result))
        return self

    return plain, lambda self, other: plain(other, self), in_place


def _multiplies_matrices(a: Any, b: Any) -> bool:
    """For `np.matrix` and SciPy's sparse matrices, `*` is the matrix product."""
    arrays = type(a) is type(b) is Array
    return arrays and "matrix" in (a._flavour, b._flavour) and bool(a.shape and b.shape)


def _unary(real: Callable[[Any], Any], name: str) -> Callable[["Array"], Any]:
    return lambda self: apply(real, RULES[name]["numpy"], self)


class Array(Convertible):
    __slots__ = ("_flavour",)
    __hash__ = Convertible.__hash__
    __array_priority__ = __pandas_priority__ = 5000

    def __init__(self, storage: Storage, flavour: str = "") -> None:
        self._storage, self._flavour = storage, flavour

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

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __round__(self, digits: int | None = None) -> Any:
        return self.round().astype(int) if digits is None else self.round(digits)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__":
            return call(ufunc, *inputs, **options)
        return apply(getattr(ufunc, method), find_method(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return apply(function._implementation, find(function), *arguments, **options)

    def __getitem__(self, key: Any) -> Any:
        active.get().spend()
        storage, key = self._storage, unwrap(key)
        result = storage.read(key)
        if type(result) in (Node, np.ndarray) and result.shape and _is_basic(key):
            result = Array(View(result, storage, lambda parent: parent.read(key), key))
        return flavoured(wrap(result), self) if self._flavour else wrap(result)

    def __setitem__(self, key: Any, value: Any) -> None:
        active.get().spend()
        self._storage.write(unwrap(key), unwrap(value))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a number has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        value = self._storage.outline()
        if is_symbolic(value) or (type(value) is np.ndarray and value.ndim > 1):
            return map(self.__getitem__, range(len(self)))
        return iter(unwrap(self))

    def __contains__(self, item: Any) -> bool:
        value = unwrap(self)
        return bool((self == item).any()) if is_symbolic([value, unwrap(item)]) else item in value

    def __deepcopy__(self, memo: Any = None) -> "Array":
        return Array(Storage(unwrap(self)), self._flavour)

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
        value = unwrap(self)
        rules = RULES.get(name, {})
        if rule := rules.get("attribute"):
            result = apply(operator.attrgetter(name), rule, self)
            return result if name == "values" else flavoured(result, self)
        if not is_symbolic(value):
            if not callable(attribute := getattr(value, name)) or name.endswith("loc"):
                return flavoured(wrap(attribute), self)
        elif not rules:
            raise AttributeError(f"a traced array has no attribute {name!r}")
        rule = rules.get("method") or rules.get("numpy")

        def real(known: Any, *arguments: Any, **options: Any) -> Any:
            return getattr(known, name)(*arguments, **options)

        real.__name__ = name

        def method(*arguments: Any, **options: Any) -> Any:
            if self._flavour == "pandas" and is_symbolic(value) and not arguments:
                options = PANDAS_DEFAULTS.get(name, {}) | options
            result = apply(real, rule, self, *arguments, **options)
            return result if name == "to_numpy" else flavoured(result, self)

        return method


def _is_basic(key: Any) -> bool:
    parts = key if type(key) is tuple else (key,)
    return key is not None and all(
        part is None or part is ... or type(part) is slice or indexing.is_integer(part)
        for part in parts
    )
