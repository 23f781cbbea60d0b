"""Sliding windows, and their adjoint. A convolution is a contraction of windows with a kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from talweg.graph.node import Kind, Linear, Node, Operation, make
from talweg.graph.views import View, full, reshape, uniform


class Windows(View):
    """`result[..., i, j, ...] = x[..., i + j, ...]`. The detail is the axis, and j's length."""

    name = "windows"

    def __call__(self, x: Node, detail: tuple[int, int]) -> Node:
        axis, width = detail
        shape = (*x.shape[:axis], x.shape[axis] - width + 1, width, *x.shape[axis + 1 :])
        if not 0 < width <= x.shape[axis]:
            raise ValueError(f"an axis of length {x.shape[axis]} has no window of width {width}")
        return reshape(x, shape) if 1 in shape[axis : axis + 2] else self._make(x, shape, detail)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        axis, shape = node.detail[0], node.shape
        return lambda x: as_strided(
            x, shape, x.strides[: axis + 1] + x.strides[axis:], writeable=False
        )

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        return overlap_add(adjoint, node.detail[0])


class OverlapAdd(Operation):
    """`result[..., i + j, ...] += x[..., i, j, ...]`, where i is on the given axis."""

    name = "overlap_add"
    linear = Linear.ALL

    def __call__(self, x: Node, axis: int) -> Node:
        shape = (*x.shape[:axis], sum(x.shape[axis : axis + 2]) - 1, *x.shape[axis + 2 :])
        return full(shape, 0) if uniform(x) == 0 else make(self, (x,), shape, Kind.REAL, axis)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        axis, lengths = node.detail, node.inputs[0].shape[node.detail : node.detail + 2]
        shorter, before = axis + lengths.index(min(lengths)), (slice(None),) * axis

        def added(x: np.ndarray) -> np.ndarray:
            result = np.zeros(node.shape, real)
            for k, part in enumerate(np.moveaxis(x, shorter, 0)):
                result[(*before, slice(k, k + max(lengths)))] += part
            return result

        return added

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        return windows(adjoint, (node.detail, node.inputs[0].shape[node.detail + 1]))


windows = Windows()
overlap_add = OverlapAdd()
