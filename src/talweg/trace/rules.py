"""The table of library functions that trace, and how their arguments become nodes.

A rule is a function on nodes with the signature of the function it stands for. Its annotations
say what each argument needs: `Node` (the default) and `list[Node]` are lifted into the graph,
`Any` is passed as it is, and everything else (axes, shapes, options) must be known already.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeAlias, TypeVar

import numpy as np

from talweg.graph import Node, constant, reshape, slice_, stack
from talweg.graph.elementwise import select
from talweg.trace.control_flow.uses import parameters
from talweg.trace.recording import active, here, number, refuse

Exponent: TypeAlias = Node  # small ones become constants, and so products
_LEFT_OUT = np._NoValue
Function = TypeVar("Function", bound=Callable[..., Any])


class Selection(NamedTuple):
    """`values[mask]` for a computed mask. Its length is unknown, so all of `values` is kept."""

    values: Node
    mask: Node  # over the first axis of `values`

    def filled(self, filler: Node | float) -> Node:
        """`values`, with `filler` in the rows that are left out."""
        mask = reshape(self.mask, self.mask.shape + (1,) * (self.values.ndim - 1))
        return select(mask, self.values, filler)


def unmasked(value: Any) -> Any:
    """All the values of a selection. Anything else is itself."""
    return value.values if type(value) is Selection else value


class Complex(NamedTuple):
    """The two parts have one shape."""

    real: Node
    imag: Node

    @property
    def shape(self) -> tuple[int, ...]:
        return self.real.shape


_COMPLEX = {Complex, complex, np.complex64, np.complex128}


def is_complex(value: Any) -> bool:
    kind = type(value)
    if kind is np.ndarray:
        return value.dtype.kind == "c"
    return any(map(is_complex, value)) if kind in (list, tuple) else kind in _COMPLEX


def is_symbolic(value: Any) -> bool:
    """Whether an unwrapped value depends on the function's arguments."""
    kind = type(value)
    if kind is Node or kind is Selection or kind is Complex:
        return True
    if kind is slice:
        return Node in (type(value.start), type(value.stop), type(value.step))
    return (kind is list or kind is tuple) and any(map(is_symbolic, value))


def refuse_selection() -> NoReturn:
    refuse("the length of a selection by a computed mask is unknown", "Use np.where")


def lift(value: Any) -> Node:
    """The node for a number, an array, or nested lists of those and of nodes."""
    if type(value) is Node:
        return value
    if type(value) is Selection:
        refuse_selection()
    if type(value) is Complex:
        refuse("this step does not trace on complex numbers", "Take .real and .imag first")
    if not is_symbolic(value):
        return active.get().capture(value)
    parts = [lift(part) for part in value]
    if len({part.shape for part in parts}) > 1:
        raise ValueError("the elements of an array must have one shape")
    return stack(parts)


def rows_at(x: Node, place: int | range) -> Node:
    """`x[place]`."""
    return slice_(x, (place, *map(range, x.shape[1:])))


def rows(value: Any) -> list[Node]:
    if type(value) in (list, tuple):
        return [lift(part) for part in value]
    node = lift(value)
    active.get().spend(node.shape[0])
    return [rows_at(node, k) for k in range(node.shape[0])]


def _exponent(value: Any) -> Node:
    if isinstance(value, int | float | np.integer) and -8 <= value <= 8 and value * 2 % 1 == 0:
        return number(value)
    return lift(value)


def _known(value: Any) -> Any:
    if is_symbolic(value):
        refuse("a shape, an axis or an option is a computed value", "Make it a fixed one")
    return value


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "Node": lift,
    "Node | None": lambda value: None if value is None else lift(value),
    "list[Node]": rows,
    "Exponent": _exponent,
    "Any": lambda value: value,
}


class Rule:
    """A function on nodes, which converts its arguments as its annotations say.

    `form` is "elementwise", "view" (the result aliases the first argument), "in place" (the
    result replaces the first argument) or "".
    """

    def __init__(self, function: Callable[..., Any], form: str = "") -> None:
        self.function, self.form = function, form
        self.on_complex: Callable[..., Any] | None = None

    @functools.cached_property
    def _converters(self) -> tuple[list[Callable[..., Any]], dict[str, Callable[..., Any]]]:
        """By position (the last also serves all further positions) and by name."""
        code = getattr(self.function, "__code__", None)
        if code is None:
            return [lift], {}
        names, hints = parameters(code), self.function.__annotations__
        by_name = {name: _CONVERTERS.get(hints.get(name, "Node"), _known) for name in names}
        positional = [*names[: code.co_argcount]]
        if code.co_flags & inspect.CO_VARARGS:
            positional.append(names[code.co_argcount + code.co_kwonlyargcount])
        return [by_name[name] for name in positional], by_name

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if options:  # NumPy's own code passes a marker for an option that was left out
            options = {name: each for name, each in options.items() if each is not _LEFT_OUT}
        if self.form == "elementwise" and Selection in map(type, (*arguments, *options.values())):
            return self._on_selection(arguments, options)
        if self.on_complex and any(map(is_complex, arguments)):
            return self.on_complex(*arguments, **options)
        by_position, by_name = self._converters
        last = len(by_position) - 1
        nodes = [by_position[min(k, last)](each) for k, each in enumerate(arguments)]
        if options:
            other = by_name.get("options", _known)
            options = {name: by_name.get(name, other)(each) for name, each in options.items()}
        if self.form != "elementwise" or options:
            return self.function(*nodes, **options)
        result = _remembered(self.function, *nodes)
        if len(nodes) > 1 and len(result.shape) == 2:
            _note_column_broadcast(nodes)
        return result

    def _on_selection(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Selection:
        everything = (*arguments, *options.values())
        first = next(each for each in everything if type(each) is Selection)

        def whole(each: Any) -> Any:
            if type(each) is Selection and each.mask is first.mask:
                return each.values if each.values.ndim == first.values.ndim else refuse_selection()
            if each is not None and lift(each).ndim >= first.values.ndim:
                refuse_selection()
            return each

        options = {name: whole(each) for name, each in options.items()}
        return Selection(self(*map(whole, arguments), **options), first.mask)


@functools.lru_cache(maxsize=2048)
def _remembered(function: Callable[..., Node], *nodes: Node) -> Node:
    """A refit builds the same nodes again, and finding them is ten times quicker."""
    return function(*nodes)


def _note_column_broadcast(operands: list[Node]) -> None:
    shapes = {each.shape for each in operands if each is not None}
    for shape in shapes:
        if len(shape) == 1 and shape[0] > 1 and (*shape, 1) in shapes:
            n = shape[0]
            active.get().notes[n] = (
                f"{here()}: the shapes ({n},) and ({n}, 1) broadcast to ({n}, {n}). If one value "
                "for each row was meant, flatten the column with .ravel()."
            )


RULES: dict[str, dict[str, Rule]] = {}  # by function name, then by module


def define(module: str, names: str, function: Callable[..., Any], form: str = "") -> None:
    for name in names.split():
        RULES.setdefault(name, {})[module] = Rule(function, form)


def rule(names: str, module: str = "numpy", form: str = "") -> Callable[[Function], Function]:
    """Register a function under each of the space-separated `names`."""

    def register(function: Function) -> Function:
        define(module, names, function, form)
        return function

    return register


def find(function: Any) -> Rule | None:
    """The rule for a library's function. Only libraries that are loaded are looked at."""
    name = getattr(function, "__name__", "")
    for module, found in RULES.get(name, {}).items():
        if getattr(sys.modules.get(module), name, None) is function:
            return found
    return None


def table(values: np.ndarray) -> Node:
    """Known indices or masks: small ones are part of the graph's structure, large ones inputs."""
    return constant(values) if values.size <= 256 else lift(values)
