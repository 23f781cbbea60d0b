"""Sliding windows, convolutions and filters."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from talweg import graph
from talweg.graph import Kind, Node, constant, reshape
from talweg.graph import elementwise as e
from talweg.trace.functions.fourier import transform
from talweg.trace.functions.products import tensordot
from talweg.trace.functions.reductions import Axis, flat, sum_
from talweg.trace.functions.shapes import flip, pad
from talweg.trace.recording import active
from talweg.trace.rules import RULES, is_symbolic, lift, rows, rule

Border: TypeAlias = tuple[str, Node | None]  # the mode of `np.pad`, and its constant
_ZEROS: Border = ("constant", None)
_SHARP = 1e-15  # a Gaussian's width, up to which SciPy leaves the axis alone
_DIRECT = 1 << 17  # products, up to which summing them is about as quick as three transforms
_HELD = 1 << 24  # products, up to which the interpreter may hold them all: 128 MB
_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}  # as `np.pad` names them
_EXTENSIONS = {
    "reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap",
    "constant": "constant",
}  # fmt: skip


@rule("sliding_window_view", "numpy.lib.stride_tricks", form="view")
def sliding_window_view(x: Node, window_shape: int | tuple[int, ...], axis: Axis = None) -> Node:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    for along, width in zip(axes, np.atleast_1d(window_shape).tolist(), strict=True):
        x = graph.move_axis(graph.windows(x, (along, width)), along + 1, -1)
    return x


def _valid(x: Node, kernel: Node, method: str) -> Node:
    """The correlation, where all of the kernel lies within x.

    The transforms' rounding swamps small elements, so they serve only where SciPy's would too, or
    where the products are too many to hold.
    """
    axes = [axis for axis in range(x.ndim) if kernel.shape[axis] > 1]
    widths = tuple(kernel.shape[axis] for axis in axes)
    windows = sliding_window_view(x, widths, tuple(axes))
    most = _HELD if method == "direct" else _DIRECT
    if windows.size <= most or not axes or Kind.REAL not in (x.kind, kernel.kind):
        return tensordot(windows, reshape(kernel, widths), len(axes))
    from scipy.fft import next_fast_len

    lengths = [next_fast_len(x.shape[axis], real=True) for axis in axes]
    spectra = [
        transform(each, lengths, axes, None, inverse=False, half=True) for each in (x, flip(kernel))
    ]
    product = RULES["multiply"]["numpy"](*spectra)
    circular = lift(transform(product, lengths, axes, None, inverse=True, half=True))
    return graph.slice_(circular, tuple(map(range, [m - 1 for m in kernel.shape], x.shape)))


def _convolution(
    a: Node,
    b: Node,
    mode: str,
    method: str = "direct",
    late: bool = False,
    border: Border = _ZEROS,
) -> Node:
    """Mode "same" has the shape of a. Where b has no middle, it may start one element `late`."""
    if a.ndim != b.ndim:
        raise ValueError(f"the shapes {a.shape} and {b.shape} have different numbers of axes")
    if method == "auto":
        from scipy.signal import choose_conv_method

        examples = [np.broadcast_to(1.0, x.shape) for x in (a, b)]
        method = choose_conv_method(*examples, mode) if a.kind is b.kind is Kind.REAL else "direct"
    if mode == "full" and a.size < b.size and border == _ZEROS:
        a, b = b, a
    # A kernel's NaN or infinity meets the padding's zeros, and transforms spread those of both.
    if method != "direct":
        _watch_finite(a)
    if method != "direct" or mode != "valid":
        _watch_finite(b)
    if mode == "valid":
        return _valid(a, flip(b), method) if a.size >= b.size else _valid(b, flip(a), method)
    widths = [_padding(mode, length, late) for length in b.shape]
    return _valid(pad(a, widths, *border), flip(b), method)


def _watch_finite(x: Node) -> None:
    active.get().watch(graph.max_(~e.isfinite(x)), 2)


def _padding(mode: str, length: int, late: bool) -> tuple[int, int]:
    """Before and after an axis, for a kernel of this length."""
    if mode == "full":
        return length - 1, length - 1
    if mode != "same":
        raise ValueError(f"the mode {mode!r} does not trace")
    after = length // 2 if late else (length - 1) // 2
    return length - 1 - after, after


@rule("convolve")
def _convolve(a: Node, v: Node, mode: str = "full") -> Node:
    long, short = sorted((flat(a), flat(v)), key=lambda each: -each.size)
    return _convolution(long, short, mode)


@rule("correlate")
def _correlate(a: Node, v: Node, mode: str = "valid") -> Node:
    return flip(_correlate(v, a, mode)) if v.size > a.size else _convolve(a, flip(v), mode)


@rule("convolve", "scipy.signal")
def _convolve_scipy(in1: Node, in2: Node, mode: str = "full", method: str = "auto") -> Node:
    return _convolution(in1, in2, mode, method)


@rule("correlate", "scipy.signal")
def _correlate_scipy(in1: Node, in2: Node, mode: str = "full", method: str = "auto") -> Node:
    return _convolution(in1, flip(in2), mode, method)


@rule("fftconvolve oaconvolve", "scipy.signal")
def _fftconvolve(in1: Node, in2: Node, mode: str = "full") -> Node:
    return _convolution(e.cast(in1, Kind.REAL), in2, mode, "fft")


@rule("convolve2d", "scipy.signal")
def _convolve2d(
    in1: Node, in2: Node, mode: str = "full", boundary: str = "fill", fillvalue: Node | None = None
) -> Node:
    return _convolution(in1, in2, mode, border=(_BOUNDARIES[boundary], fillvalue))


@rule("correlate2d", "scipy.signal")
def _correlate2d(
    in1: Node, in2: Node, mode: str = "full", boundary: str = "fill", fillvalue: Node | None = None
) -> Node:
    return _convolution(in1, flip(in2), mode, late=True, border=(_BOUNDARIES[boundary], fillvalue))


def _smoothed(x: Node, sigma: Any, axis: int, border: Border, truncate: float, radius: Any) -> Node:
    """The reach of a computed `sigma` is computed too. It is modelled up to the axis's length."""
    if x.kind is not Kind.REAL:
        raise TypeError("a filter rounds its result to integers if it is given integers")
    width = e.cast(reshape(lift(sigma), ()), Kind.REAL)
    reach = e.floor(truncate * width + 0.5) if radius is None else constant(radius)
    if radius is None and is_symbolic(sigma):
        radius = x.shape[axis]
        active.get().exclude(reach > radius)
    elif radius is None:
        radius = max(int(truncate * float(sigma) + 0.5), 0)
    distances = constant(abs(np.arange(-radius, radius + 1.0)))
    bell = e.select(distances <= reach, e.exp(-0.5 * e.square(distances / width)), 0.0)
    bell = e.select(width > _SHARP, bell / sum_(bell), e.equal(distances, 0))
    kernel = reshape(bell, tuple(bell.size if k == axis else 1 for k in range(x.ndim)))
    return _convolution(x, kernel, "same", "fft" if is_symbolic(sigma) else "direct", border=border)


@rule("gaussian_filter", "scipy.ndimage")
def _gaussian_filter(
    input: Node,
    sigma: Any,
    *,
    mode: str = "reflect",
    cval: Node | None = None,
    truncate: float = 4.0,
    radius: int | None = None,
    axes: Axis = None,
) -> Node:
    axes = normalize_axis_tuple(range(input.ndim) if axes is None else axes, input.ndim)
    if not lift(sigma).shape:
        sigma = [sigma] * len(axes)
    sigmas = rows(sigma) if type(sigma) is Node else sigma
    for axis, each in zip(axes, sigmas, strict=True):
        input = _smoothed(input, each, axis, (_EXTENSIONS[mode], cval), truncate, radius)
    return input


@rule("gaussian_filter1d", "scipy.ndimage")
def _gaussian_filter1d(
    input: Node,
    sigma: Any,
    axis: int = -1,
    *,
    mode: str = "reflect",
    cval: Node | None = None,
    truncate: float = 4.0,
    radius: int | None = None,
) -> Node:
    if is_symbolic(sigma):
        active.get().exclude(reshape(lift(sigma), ()) <= _SHARP)  # where this one may raise
    return _smoothed(input, sigma, axis % input.ndim, (_EXTENSIONS[mode], cval), truncate, radius)
