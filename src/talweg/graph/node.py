"""The node, the contract of an operation, and the two ways to go through a graph.

Nodes are hash-consed: `make` gives the node that exists already, so common subexpressions are
shared from the start. `walk` lists a graph and `rewrite` copies it, both without recursion.
"""

from __future__ import annotations

import enum
import math
import os
import threading
import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from talweg.graph.deadline import building

Shape: TypeAlias = tuple[int, ...]
Operand: TypeAlias = "Node | float"


class Kind(enum.IntEnum):
    """What a node holds, in the order of promotion. Only REAL has derivatives."""

    BOOL = 0
    INTEGER = 1
    REAL = 2  # float64 or float32: whoever runs the graph chooses

    @staticmethod
    def of(dtype: np.dtype) -> Kind:
        return Kind.BOOL if dtype.kind == "b" else Kind.INTEGER if dtype.kind in "iu" else Kind.REAL

    def dtype(self, real: np.dtype) -> np.dtype:
        return (np.dtype(bool), np.dtype(np.int64), real)[self]


class Linear(enum.Enum):
    """The groups of an operation's inputs in which it is linear while its other inputs are held."""

    NONE = ()
    ALL = (slice(None),)  # a sum
    EACH = (slice(0, 1), slice(1, 2))  # a product
    FIRST = (slice(0, 1),)  # a quotient, or a table and its indices
    REST = (slice(1, None),)  # a condition and its choices


class Operation:
    """A primitive. Calling it builds a node, simplified where that changes no value."""

    name = ""  # unique, so that another process finds the same operation by it
    linear = Linear.NONE
    has_derivative = True
    is_joint = False

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        OPERATIONS.append(operation := super().__new__(cls))
        return operation

    def __call__(self, *arguments: Any) -> Node:
        raise NotImplementedError

    def rebuild(self, node: Node, inputs: Sequence[Node]) -> Node:
        """The same operation on other inputs of the same shapes."""
        return self(*inputs) if node.detail is None else self(*inputs, node.detail)

    def linear_groups(self, node: Node) -> list[range]:
        """`linear`, as positions among the inputs of `node`."""
        return [range(len(node.inputs))[group] for group in self.linear.value]

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        """The meaning of `node`: a NumPy function of its inputs' values, which it leaves alone."""
        raise NotImplementedError

    def unguarded(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        """`function` with plain products in the chain rule: the same, unless it gives NaN."""
        return self.function(node, real)

    def pull(self, node: Node, adjoint: Node, position: int) -> Node | None:
        """The share of `adjoint` that goes to one input, or None if it has none."""
        return None

    def batch(self, node: Node, inputs: Sequence[Node], size: int) -> Node:
        """The same operation where some inputs, and so the result, have a new last axis."""
        return self.rebuild(node, inputs)


class Joint(Operation):
    """An operation with several outputs and a graph inside, which is `detail.body`.

    Its nodes with one body and the same inputs are siblings. `batch` gives the new axis only to
    those that it reaches.
    """

    is_joint = True

    def pull_all(
        self, adjoints: Mapping[Node, Node], active: Container[Node], variables: Sequence[Node]
    ) -> list[tuple[Node, Node]]:
        """`active` nodes, with their shares of the adjoints of some siblings. Those may skip ahead
        to the `variables` by which the graph is differentiated."""
        raise NotImplementedError

    def push_both(self, node: Node, tangents: Sequence[Node | None]) -> tuple[Node, Node | None]:
        """`node` and its tangent as siblings, given the tangents of its inputs."""
        raise NotImplementedError

    def rewritten(self, node: Node, transform: Callable[[tuple[Node, ...]], list[Node]]) -> Node:
        """`node` with the graph inside it transformed."""
        raise NotImplementedError


OPERATIONS: list[Operation] = []
OPERATORS: dict[str, Operation] = {}  # by name, for modules that come before their definitions


def _operator(name: str, reflected: bool = False) -> Callable[[Node, Operand], Node]:
    if reflected:
        return lambda left, right: OPERATORS[name](right, left)
    return lambda left, right: OPERATORS[name](left, right)


class Node:
    """An immutable array expression. Equal expressions are one object, so `is` compares graphs."""

    __slots__ = ("__weakref__", "detail", "inputs", "kind", "operation", "shape", "size")
    __array_ufunc__ = None

    operation: Operation
    inputs: tuple[Node, ...]
    detail: Any  # what the operation needs besides its inputs: axes, a name, a constant's value
    shape: Shape
    size: int
    kind: Kind

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def linear_group(self, varying: Container[Node]) -> range | None:
        """The group of inputs in which this node is linear, and outside which none is `varying`."""
        places = [k for k, each in enumerate(self.inputs) if each in varying]
        groups = self.operation.linear_groups(self)
        return next((group for group in groups if all(k in group for k in places)), None)

    def __repr__(self) -> str:
        detail = "" if self.detail is None else f" {self.detail}"
        return f"<{self.operation.name}{detail} {self.kind.name.lower()}{list(self.shape)}>"

    def __neg__(self) -> Node:
        return OPERATORS["negative"](self)

    def __invert__(self) -> Node:
        return OPERATORS["logical_not"](self)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")


def fork_safe_lock() -> threading.RLock:
    """A lock that is held across a fork, so that the child never finds what it guards in use."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire,
            after_in_parent=lock.release,
            after_in_child=lock._at_fork_reinit,  # type: ignore[attr-defined]
        )
    return lock


_nodes: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()
_lock = fork_safe_lock()


def make(
    operation: Operation, inputs: Sequence[Node], shape: Shape, kind: Kind, detail: Any = None
) -> Node:
    """The one node with these parts. Only operations call this."""
    inputs = tuple(inputs)
    identity = detail.tobytes() if isinstance(detail, np.ndarray) else detail
    key = (operation, inputs, shape, kind, identity)
    node = _nodes.get(key)
    if node is None:
        building.check()
        node = Node()
        node.operation, node.inputs, node.detail = operation, inputs, detail
        node.shape, node.size, node.kind = shape, math.prod(shape), kind
        with _lock:
            node = _nodes.setdefault(key, node)
    return node


class Leaf(Operation):
    """An input of the graph, whose value is given when it runs."""

    name = "leaf"

    def __call__(self, name: Hashable, shape: Shape = (), kind: Kind = Kind.REAL) -> Node:
        return make(self, (), shape, kind, name)


class Constant(Operation):
    """A number or an array that is part of the graph's structure, and so of its machine code."""

    name = "constant"

    def __call__(self, value: Any, kind: Kind | None = None) -> Node:
        array = np.asarray(value)
        kind = Kind.of(array.dtype) if kind is None else kind
        array = array.astype(kind.dtype(np.dtype(float)), order="C")
        array.flags.writeable = False
        return make(self, (), array.shape, kind, array)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        return lambda: node.detail.astype(node.kind.dtype(real))[()]


leaf = Leaf()
constant = Constant()


def walk(outputs: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """Each node under `outputs` once, inputs first. Nodes in `stop` are listed but not entered."""
    building.check()
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[tuple[Node, Iterator[Node]]] = []  # each with the nodes still to come after it
    ahead = iter(outputs)
    while True:
        for node in ahead:
            if node not in seen:
                seen.add(node)
                path.append((node, ahead))
                ahead = iter(() if node in stop else node.inputs)
                break
        else:
            if not path:
                return order
            node, ahead = path.pop()
            order.append(node)


def dependents(order: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """The `sources`, and the nodes of a walk that depend on them."""
    found = set(sources)
    for node in order:
        if not found.isdisjoint(node.inputs):
            found.add(node)
    return found


def siblings(order: Iterable[Node]) -> list[list[Node]]:
    """The nodes of each run of a `Joint` operation."""
    found: dict[Any, list[Node]] = {}
    for node in order:
        if node.operation.is_joint:
            found.setdefault((node.detail.body, node.inputs), []).append(node)
    return list(found.values())


def rewrite(
    outputs: Sequence[Node],
    replacements: Mapping[Node, Node] | None = None,
    rule: Callable[[Node], Node] | None = None,
) -> list[Node]:
    """A copy of the graph with `replacements` made, and `rule` applied to each other node."""
    new = dict(replacements or {})
    for node in walk(outputs, stop=new):
        if node not in new:
            inputs = tuple(map(new.__getitem__, node.inputs))
            copy = node if inputs == node.inputs else node.operation.rebuild(node, inputs)
            new[node] = rule(copy) if rule else copy
    return [new[node] for node in outputs]
