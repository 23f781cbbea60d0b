"""The discrete Fourier transforms of `numpy.fft` and `scipy.fft`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from talweg import graph
from talweg.graph import Node, constant, routines
from talweg.trace.functions.complexes import pair
from talweg.trace.functions.reductions import part
from talweg.trace.rules import RULES, Complex, define, is_complex

Lengths = Sequence[int] | None
_FORWARD_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}  # of 1/n


def _resized(x: Node, axis: int, length: int) -> Node:
    """Cut, or padded with zeros."""
    x = part(x, slice(length), axis)
    shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
    return graph.assemble([x], shape, [tuple(map(range, x.shape))])


def _transform(z: Node, axis: int) -> Node:
    """Along an axis of stacked real and imaginary parts."""
    return graph.move_axis(routines.fourier(graph.move_axis(z, axis, 1)), 1, axis)


def transform(
    a: Any, s: Lengths, axes: Lengths, norm: str | None, *, inverse: bool, half: bool
) -> Node | Complex:
    """With `half`, the signal is real, and the spectrum's last axis ends at Nyquist's frequency.

    The inverse is the transform with the real and imaginary parts swapped, before and after.
    """
    if half and not inverse and is_complex(a):
        raise TypeError("this transform takes real numbers")
    x, y = pair(a)
    z = graph.stack([y, x] if inverse else [x, y])
    axes = range(-(z.ndim - 1 if s is None else len(s)), 0) if axes is None else axes
    axes = [axis + 1 for axis in normalize_axis_tuple(axes, z.ndim - 1)]
    lengths = [z.shape[axis] for axis in axes] if s is None else [*map(int, s)]
    if half and inverse and s is None:
        lengths[-1] = 2 * lengths[-1] - 2
    if min(lengths) < 1:
        raise ValueError("the length of a transform must be positive")
    kept = lengths[-1] // 2 + 1
    steps = list(zip(axes, lengths, strict=True))
    for axis, length in steps if inverse else reversed(steps):
        halved = half and axis == axes[-1]
        if halved and inverse:  # each frequency stands for its mirror image too, if it has one
            counts = np.where(2 * np.arange(kept) % length, 2.0, 1.0)
            z = _resized(z, axis, kept) * constant(counts.reshape(-1, *[1] * (z.ndim - 1 - axis)))
        z = _transform(_resized(z, axis, length), axis)
        z = _resized(z, axis, kept) if halved and not inverse else z
    power = 1 - _FORWARD_POWERS[norm] if inverse else _FORWARD_POWERS[norm]
    x, y = (part(z, k) * math.prod(lengths) ** -power for k in (0, 1))
    result = Complex(y, x) if inverse else Complex(x, y)
    return result.real if half and inverse else result


def _transforms(**kind: bool) -> dict[str, Callable[..., Any]]:
    """By the ending of their names."""

    def of_one(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
        return transform(a, None if n is None else [n], [axis], norm, **kind)

    def of_two(a: Any, s: Lengths = None, axes: Lengths = (-2, -1), norm: str | None = None) -> Any:
        return transform(a, s, axes, norm, **kind)

    def of_all(a: Any, s: Lengths = None, axes: Lengths = None, norm: str | None = None) -> Any:
        return transform(a, s, axes, norm, **kind)

    return {"": of_one, "2": of_two, "n": of_all}


def _shift(direction: int) -> Callable[..., Any]:
    def shifted(x: Any, axes: Lengths = None) -> Any:
        shape = pair(x).shape
        axes = range(len(shape)) if axes is None else np.atleast_1d(axes).tolist()
        return RULES["roll"]["numpy"](x, [direction * (shape[k] // 2) for k in axes], tuple(axes))

    return shifted


for _module in ("numpy.fft", "scipy.fft"):
    for _name in ("fft", "ifft", "rfft", "irfft"):
        for _ending, _function in _transforms(inverse="i" in _name, half="r" in _name).items():
            define(_module, _name + _ending, _function)
    define(_module, "fftshift", _shift(1))
    define(_module, "ifftshift", _shift(-1))
