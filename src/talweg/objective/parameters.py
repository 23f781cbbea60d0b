"""Parameters in the user's form, and as the flat vector that methods work on."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from talweg.data.validation import numbers
from talweg.graph import Node, Shape, leaf
from talweg.trace import nesting

_DEEPEST = 32  # dicts, lists and tuples inside each other
_ELEMENT = re.compile(r"(?P<stem>.*)\[(?P<index>\d+(, ?\d+)*)\]", re.DOTALL)

Path = tuple[Any, ...]  # the keys and indices that lead to a part of the start


class Block(NamedTuple):
    """One number or array of the parameters."""

    name: str
    path: Path
    shape: Shape
    start: int
    stop: int
    listed: bool  # whether it was written as a list, whose items then count as branches
    labels: tuple[tuple[str, ...], ...] = ()  # along each axis, if pandas has text there

    def element(self, offset: int) -> str:
        """The name of one. The labels of a Series that is the whole start stand alone."""
        index = np.unravel_index(offset, self.shape) if self.shape else ()
        axes = self.labels or ((),) * len(index)
        inside = ", ".join(axis[k] if axis else str(k) for axis, k in zip(axes, index, strict=True))
        if len(axes) == 1 and axes[0] and not self.path:
            return inside
        return f"{self.name}[{inside}]" if self.shape else self.name


class Parameters:
    """The form of `start`: any nesting of dicts, lists and tuples over numbers and arrays.

    A list or tuple that NumPy makes one array of is that array.
    """

    def __init__(self, start: Any, what: str = "start") -> None:
        self._what = what  # in messages
        self.blocks: list[Block] = []
        self.size = 0
        self._spans: list[tuple[str, Path, range]] = []  # of every branch and block
        self._form = self._read(start, "w", ())  # its leaves count the blocks
        self.nested = not isinstance(self._form, int)
        if not self.size:
            raise ValueError(f"{what} holds no numbers.")
        self.start = self.flatten(start, what)
        if not np.isfinite(self.start).all():
            position = int(np.argmin(np.isfinite(self.start)))
            raise ValueError(
                f"{what} must be finite, but {self.name(position)} is {self.start[position]}."
            )

    def _read(self, value: Any, name: str, path: Path) -> Any:
        first = self.size
        if len(path) > _DEEPEST:
            raise ValueError(f"{self._what} may be nested {_DEEPEST} deep. Does it contain itself?")
        if is_branch(value):
            parts = [
                self._read(child, _child_name(name, value, key, bool(path)), (*path, key))
                for key, child in nesting.children(value)
            ]
            form = nesting.rebuilt(value, parts)
        else:
            shape, form = numbers(value, _place(self._what, path)).shape, len(self.blocks)
            self.size += math.prod(shape)
            listed = isinstance(value, list | tuple)
            self.blocks.append(Block(name, path, shape, first, self.size, listed, _labels(value)))
        self._spans.append((name, path, range(first, self.size)))
        return form

    def name(self, position: int) -> str:
        """What messages call one element: `w`, `w[2]`, `weights[0, 1]`, `layers[1].bias[3]`."""
        block = self.blocks[bisect_right(self.blocks, position, key=lambda each: each.stop)]
        return block.element(position - block.start)

    def positions(self, name: Any) -> np.ndarray:
        """Those of the elements that `name` stands for, in order. There may be none.

        It is the name of an element, an array or a branch, or else a dict key at any depth.
        """
        spans = [span for called, path, span in self._spans if called == name or path == (name,)]
        spans = spans or [*self._elements(name)]
        if not spans and isinstance(name, str):
            spans = [span for _, path, span in self._spans if path[-1:] == (name,)]
        return np.unique(
            np.concatenate([np.arange(0), *(np.arange(s.start, s.stop) for s in spans)])
        )

    def _elements(self, name: Any) -> Iterator[range]:
        for block in self.blocks:
            for position in range(block.start, block.stop) if any(block.labels) else ():
                if block.element(position - block.start) == name:
                    yield range(position, position + 1)
        if not (match := isinstance(name, str) and _ELEMENT.fullmatch(name)):
            return
        index = [*map(int, match["index"].split(","))]
        for block in self.blocks:
            fits = len(index) == len(block.shape) and all(map(int.__lt__, index, block.shape))
            if block.name == match["stem"] and fits:
                position = block.start + int(np.ravel_multi_index(index, block.shape))
                yield range(position, position + 1)

    def flatten(self, w: Any, what: str = "w") -> np.ndarray:
        """A new vector from parameters shaped like `start`."""
        x = np.empty(self.size)
        self._fill(x, self._form, w, what, (), None)
        return x

    def spread(self, value: Any, default: float, what: str) -> np.ndarray:
        """A vector from a setting that follows the nesting of `start`.

        A number stands for a whole branch, and None or a key left out for the default.
        """
        x = np.empty(self.size)
        self._fill(x, self._form, value, what, (), default)
        return x

    def _fill(
        self, x: np.ndarray, form: Any, value: Any, what: str, path: Path, default: float | None
    ) -> None:
        if default is not None and value is None:
            value = default
        if isinstance(form, int):
            block = self.blocks[form]
            part = x[block.start : block.stop].reshape(block.shape)
            _fill_array(part, value, what, path, default is not None, block.listed)
        elif default is not None and not np.iterable(value):
            for k in nesting.leaves(form):
                self._fill(x, k, value, what, path, default)
        else:
            values = _matched(form, value, what, path, default is not None)
            for key, child in nesting.children(form):
                self._fill(x, child, values.get(key), what, (*path, key), default)

    def unflatten(self, x: np.ndarray) -> Any:
        """The user's form, as views of `x`. Leading axes of `x` lead in every array."""
        return self.arrange(self.split(x))

    def split(self, x: np.ndarray) -> list[Any]:
        """A view of `x` for each block."""
        lead = x.shape[:-1]
        return [
            x[..., each.start : each.stop].reshape(lead + each.shape)[()] for each in self.blocks
        ]

    def arrange(self, values: list[Any]) -> Any:
        """One value for each block, in the form of `start`."""
        return nesting.mapped(values.__getitem__, self._form) if self.nested else values[0]

    def leaves(self) -> list[Node]:
        return [leaf(("parameter", k), block.shape) for k, block in enumerate(self.blocks)]


def is_branch(value: Any) -> bool:
    if not isinstance(value, list | tuple):
        return isinstance(value, Mapping)
    try:
        array = np.asarray(value)
    except ValueError:  # its items differ in shape
        return True
    return array.dtype.kind == "O" and any(isinstance(item, Mapping) for item in array.flat)


def _labels(value: Any) -> tuple[tuple[str, ...], ...]:
    """Numbers as labels could be taken for positions, so only distinct texts count."""
    return tuple(
        tuple(axis) if axis.is_unique and all(isinstance(each, str) for each in axis) else ()
        for axis in (value.axes if hasattr(value, "iloc") and hasattr(value, "axes") else ())
    )


def _child_name(name: str, branch: Any, key: Any, inner: bool) -> str:
    """The keys of the outermost dict stand alone."""
    if hasattr(branch, "_fields"):
        key = branch._fields[key]
    elif not isinstance(branch, Mapping):
        return f"{name}[{key}]"
    return f"{name}.{key}" if inner else str(key)


def _place(what: str, path: Path) -> str:
    return what + "".join(f"[{key!r}]" for key in path) if path else what


def _matched(form: Any, value: Any, what: str, path: Path, partial: bool) -> Mapping[Any, Any]:
    """The children of `value`, which must be those of the branch `form`."""
    if isinstance(form, dict) and isinstance(value, Mapping):
        if value.keys() == form.keys():
            return value
        here, there = _place(what, path), _place("start", path)
        if unknown := value.keys() - form.keys():
            raise ValueError(f"{here} has the key {unknown.pop()!r}, but {there} has {[*form]}.")
        if not partial:
            missing = (form.keys() - value.keys()).pop()
            raise ValueError(f"{here} lacks the key {missing!r}, which {there} has.")
        return value
    here, there = _place(what, path), _place("start", path)
    if isinstance(form, dict) or isinstance(value, Mapping | str) or not np.iterable(value):
        kind = "dict" if isinstance(form, dict) else "list" if isinstance(form, list) else "tuple"
        raise TypeError(f"{here} must be a {kind}, as {there} is.")
    if len(items := dict(enumerate(value))) != len(form):
        raise ValueError(f"{here} has {len(items)} items, but {there} has {len(form)}.")
    return items


def _fill_array(
    part: np.ndarray, value: Any, what: str, path: Path, spreads: bool, listed: bool
) -> None:
    """If it `spreads`, a number stands for all of `part`."""
    if isinstance(value, Mapping):
        raise TypeError(
            f"{_place(what, path)} must be a number or an array, as {_place('start', path)} is."
        )
    by_rows = spreads and listed and part.ndim > 1 and isinstance(value, list | tuple)
    if by_rows and len(value) == len(part):
        for k, item in enumerate(value):
            _fill_array(part[k], item, what, (*path, k), spreads, listed)
        return
    array = numbers(value, _place(what, path))
    if array.shape != part.shape and (array.ndim or not spreads):
        raise ValueError(
            f"{_place(what, path)} has shape {array.shape}, "
            f"but {_place('start', path)} has shape {part.shape}."
        )
    part[...] = array
