"""What pandas objects do differently from arrays.

A computed series or frame keeps its labels, one index for each axis. Operands must have the same
labels, so that alignment does nothing. A known key is looked up by pandas itself, in an object that
holds positions.
"""

import sys
from typing import Any, TypeAlias

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node
from talweg.graph import elementwise as e
from talweg.trace import indexing
from talweg.trace.functions.ordering import insertion_point
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Selection, is_symbolic, lift

Labels: TypeAlias = tuple[Any, ...]

INDEXERS = ("loc", "iloc", "at", "iat")
_RUNNING = ("cumsum", "cumprod")
_REDUCTIONS = ("sum", "mean", "prod", "min", "max", "median", "any", "all", "std", "var")
ELEMENTWISE = ("add", "subtract", "multiply", "divide", "pow", "abs", "astype", "copy")
# NumPy's functions of these names call pandas' methods.
_KEEPING = ("clip", "round", "around", "squeeze", "fix", *_RUNNING)
_REORDERING = ("flip", "take", "repeat", "argsort")
_OF_SERIES = ("quantile", "argmin", "argmax", "tolist")
_OTHERS = ("dot", "to_numpy", "item", "values", "T", "transpose", "size", "ndim", *ELEMENTWISE)
_USE_ARRAYS = "Use its .to_numpy()"


class Frame:
    """A data frame with computed columns. It can only be read and written column by column."""

    def __init__(self, known: Any, computed: dict[str, Node]) -> None:
        self.known, self.computed, self.shape, self.axes = known, computed, known.shape, known.axes

    def copy(self) -> "Frame":
        return Frame(self.known.copy(), dict(self.computed))

    def __setitem__(self, name: str, value: Any) -> None:
        if is_symbolic(value):
            self.computed[name], value = graph.broadcast(lift(value), self.shape[:1]), float("nan")
        else:
            self.computed.pop(name, None)
        self.known[name] = value
        self.shape, self.axes = self.known.shape, self.known.axes

    def __getitem__(self, name: Any) -> Any:
        if not (isinstance(name, str) and name in self.known):
            refuse("a data frame with computed columns is used whole", "Take its columns by name")
        return self.computed.get(name) or self.known[name]

    def __getattr__(self, name: str) -> Any:
        return self[name]


def filled(labels: Labels, values: np.ndarray) -> Any:
    pandas = sys.modules["pandas"]
    return (pandas.Series if len(labels) == 1 else pandas.DataFrame)(values, *labels, copy=False)


def check_method(name: str, labels: Labels) -> None:
    """Other methods, such as `where` and `diff`, share only their names with NumPy's functions."""
    if name not in (*_REDUCTIONS, *_KEEPING, *_OTHERS, *(_OF_SERIES if len(labels) == 1 else ())):
        refuse(f"talweg cannot differentiate pandas' {name}", _USE_ARRAYS)


def method_options(name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`options`, with those defaults that differ from NumPy's."""
    if name not in (*_REDUCTIONS, *_RUNNING):
        return options
    if len(arguments) > 1:
        refuse(f"pandas' {name} is given options by position", "Name them")
    spread = {"ddof": 1} if name in ("std", "var") else {}
    options = {key: each for key, each in options.items() if (key, each) != ("skipna", True)}
    if isinstance(axis := options.get("axis"), str):
        options["axis"] = 1 if axis == "columns" else 0
    return ({} if arguments else {"axis": 0}) | spread | options


def align(first: Any, second: Any) -> None:
    if first is not second and not first.equals(second):
        refuse("pandas objects with different labels are combined", "Give them one index first")


def _align_last_axes(first: Labels, second: Labels) -> None:
    for pair in zip(reversed(first), reversed(second), strict=False):
        align(*pair)


def labels_of_result(
    name: str, ufunc: bool, operands: list[Labels], axis: Any, shape: graph.Shape
) -> Labels:
    """Those of a call's result, or none if it is an array or a number. An operand that is not
    labelled has none either."""
    own = max(operands, key=len)
    if name == "matmul":
        left, right = operands
        if left and right:
            align(left[-1], right[0])
        if len(shape) < 2:
            return (left[:-1] or right[1:]) if shape else ()
        numbered = sys.modules["pandas"].RangeIndex
        return (left[0] if left else numbered(shape[0]), right[1] if right else numbered(shape[1]))
    if name in (*_REDUCTIONS, "amax", "amin"):
        return (own[1 - axis % 2],) if shape else ()
    if name in ("T", "transpose"):
        return own[::-1]
    if name in _REORDERING:
        refuse(f"np.{name} of a computed pandas object does not trace", _USE_ARRAYS)
    if not (ufunc or name in _KEEPING) or len(shape) != len(own):
        return ()
    for labels in operands:
        _align_last_axes(labels, own)
    return own


def _is_mask(key: Any) -> bool:
    return type(key) is Node and key.kind is Kind.BOOL and key.ndim == 1


def _places(labels: Labels, indexer: str, key: Any) -> tuple[np.ndarray, Labels]:
    whole = filled(labels, indexing.positions(tuple(map(len, labels))))
    part = (getattr(whole, indexer) if indexer else whole)[key]
    return np.asarray(part), tuple(getattr(part, "axes", ()))


def read(value: Any, labels: Labels, indexer: str, key: Any) -> tuple[Any, Labels]:
    """`value[key]`, or the same through one of the `INDEXERS`, where either is computed."""
    if type(value) is Frame and not indexer:
        return value[key], labels[:1]
    if not is_symbolic(key):
        places, labels = _places(labels, indexer, key)
        return indexing.pick(lift(value), places), labels
    if type(key) is tuple and len(key) == 2 and indexer and not is_symbolic(key[1]):
        indexer, columns = indexer.replace("at", "loc"), (slice(None), key[1])
        if is_symbolic(value):
            value, labels = read(value, labels, indexer, columns)
        else:
            value = getattr(value, indexer)[columns]
            labels = tuple(value.axes)
        key = key[0]
    if _is_mask(key):
        return indexing.read(lift(value), key), labels
    is_number = type(key) is Node and not key.shape and key.kind is not Kind.BOOL
    if not is_number or (len(labels) > 1 and not indexer):
        refuse("this computed key into a pandas object does not trace", _USE_ARRAYS)
    position = key if indexer in ("iloc", "iat") else _position(labels[0], key)
    return indexing.read(lift(value), position), labels[1:]


def _position(index: Any, label: Node) -> Node:
    """Where `index` holds the label: past its end if nowhere."""
    known = np.asarray(index)
    if known.dtype.kind not in "iuf" or not index.is_unique or not known.size:
        refuse("a computed label needs an index of distinct numbers", _USE_ARRAYS)
    order = np.argsort(known)
    ordered = lift(known[order])
    rank = insertion_point(ordered, label)
    found = e.equal(graph.gather(ordered, rank), label)
    active.get().raise_if(~found, KeyError)
    return e.select(found, graph.gather(lift(order), rank), known.size)


def written_key(labels: Labels, indexer: str, key: Any, value: Any, its_labels: Labels) -> Any:
    """The NumPy key for an assignment to a computed series or frame."""
    if _is_mask(key) and (type(value) is Selection or not np.ndim(value) or not its_labels):
        return key
    if is_symbolic(key):
        refuse("this assignment to a pandas object does not trace", _USE_ARRAYS)
    try:
        places, target = _places(labels, indexer, key)
    except KeyError:
        refuse("a label is added to a computed series or frame", _USE_ARRAYS)
    _align_last_axes(target, its_labels)
    return np.unravel_index(places, tuple(map(len, labels)))
