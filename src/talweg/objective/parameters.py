"""Parameters in the user's form, and as the flat vector that methods work on."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from talweg.data.validation import numbers
from talweg.graph import Node, Shape, leaf


class Block(NamedTuple):
    """One number or array of the parameters."""

    key: Any  # None unless the parameters are a dict
    shape: Shape
    start: int
    stop: int


class Parameters:
    """The form of `start`: a number, an array, or a dict of those."""

    def __init__(self, start: Any) -> None:
        self.keyed = isinstance(start, Mapping)
        self.blocks: list[Block] = []
        self.size = 0
        for key, value in start.items() if self.keyed else [(None, start)]:
            shape = numbers(value, self._place("start", key)).shape
            self.blocks.append(Block(key, shape, self.size, self.size + math.prod(shape)))
            self.size = self.blocks[-1].stop
        if not self.size:
            raise ValueError("start holds no numbers, so there is nothing to minimise over.")
        self.start = self.flatten(start, "start")
        if not np.isfinite(self.start).all():
            position = int(np.argmin(np.isfinite(self.start)))
            raise ValueError(
                f"start must be finite, but {self.name(position)} is {self.start[position]}."
            )

    def _place(self, what: str, key: Any) -> str:
        return f"{what}[{key!r}]" if self.keyed else what

    def name(self, position: int) -> str:
        """What messages call one element: `w`, `w[2]`, `bias`, `weights[0, 1]`."""
        block = next(block for block in self.blocks if position < block.stop)
        stem = str(block.key) if self.keyed else "w"
        if not block.shape:
            return stem
        index = np.unravel_index(position - block.start, block.shape)
        return f"{stem}[{', '.join(map(str, index))}]"

    def flatten(self, w: Any, what: str = "w") -> np.ndarray:
        """A new vector from parameters shaped like `start`."""
        return self._collect(w, what, None)

    def spread(self, value: Any, default: float, what: str) -> np.ndarray:
        """A vector from a setting: None, one number, or shaped like `start` with keys left out."""
        if value is None:
            return np.full(self.size, default)
        if not isinstance(value, Mapping) and (array := numbers(value, what)).ndim == 0:
            return np.full(self.size, array)
        return self._collect(value, what, default)

    def _collect(self, w: Any, what: str, default: float | None) -> np.ndarray:
        if isinstance(w, Mapping) != self.keyed:
            form = "a dict" if self.keyed else "a number or an array"
            raise TypeError(f"{what} must be {form}, as start is.")
        if self.keyed:
            keys = [block.key for block in self.blocks]
            if unknown := w.keys() - keys:
                raise ValueError(f"{what} has the key {unknown.pop()!r}, but start has {keys}.")
            if default is None and (missing := keys - w.keys()):
                raise ValueError(f"{what} lacks the key {missing.pop()!r}, which start has.")
        x = np.empty(self.size)
        for key, shape, start, stop in self.blocks:
            array = numbers(w.get(key, default) if self.keyed else w, self._place(what, key))
            if array.shape != shape and (default is None or array.ndim):
                raise ValueError(
                    f"{self._place(what, key)} has shape {array.shape}, "
                    f"but {self._place('start', key)} has shape {shape}."
                )
            x[start:stop] = array.ravel()
        return x

    def unflatten(self, x: np.ndarray) -> Any:
        """The user's form, as views of `x`. Leading axes of `x` lead in every array."""
        lead = x.shape[:-1]
        return self.arrange(
            [x[..., start:stop].reshape(lead + shape)[()] for _, shape, start, stop in self.blocks]
        )

    def arrange(self, values: list[Any]) -> Any:
        """One value for each block, in the form of `start`."""
        if not self.keyed:
            return values[0]
        return {block.key: value for block, value in zip(self.blocks, values, strict=True)}

    def leaves(self) -> list[Node]:
        return [leaf(("parameter", k), block.shape) for k, block in enumerate(self.blocks)]
