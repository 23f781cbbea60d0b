"""Differences, integrals, polynomials and interpolation."""

from __future__ import annotations

import functools

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node, reshape
from talweg.graph import elementwise as e
from talweg.trace.functions.arithmetic import real
from talweg.trace.functions.ordering import piece_of, require_order
from talweg.trace.functions.reductions import cumsum, flat, part, sum_
from talweg.trace.functions.shapes import concatenate
from talweg.trace.recording import active
from talweg.trace.rules import define, rule

_LATER, _EARLIER = slice(1, None), slice(-1)


@rule("diff")
def _diff(
    a: Node, n: int = 1, axis: int = -1, prepend: Node | None = None, append: Node | None = None
) -> Node:
    if not n:
        return a
    edge = tuple(1 if k == axis % a.ndim else length for k, length in enumerate(a.shape))
    parts = [x if x.ndim else graph.broadcast(x, edge) for x in (prepend, a, append) if x]
    a = concatenate(parts, axis)
    for _ in range(n):
        later, earlier = part(a, _LATER, axis), part(a, _EARLIER, axis)
        a = ~e.equal(later, earlier) if a.kind is Kind.BOOL else later - earlier
    return a


def _strips(y: Node, x: Node | None, dx: Node | None, axis: int) -> Node:
    """The areas of the trapezoids, along the last axis."""
    y = graph.move_axis(y, axis, -1)
    widths = dx or 1.0
    if x:
        widths = _diff(graph.move_axis(x, axis, -1) if x.ndim > 1 else x)
    return widths * (part(y, _LATER, -1) + part(y, _EARLIER, -1)) / 2


@rule("trapezoid trapz")
@rule("trapezoid", "scipy.integrate")
def _trapezoid(y: Node, x: Node | None = None, dx: Node | None = None, axis: int = -1) -> Node:
    return sum_(_strips(y, x, dx, axis), -1)


@rule("cumulative_trapezoid", "scipy.integrate")
def _cumulative_trapezoid(
    y: Node,
    x: Node | None = None,
    dx: Node | None = None,
    axis: int = -1,
    initial: int | None = None,
) -> Node:
    areas = cumsum(_strips(y, x, dx, axis), -1)
    if initial is not None:
        areas = concatenate([graph.full((*areas.shape[:-1], 1), initial), areas], -1)
    return graph.move_axis(areas, -1, axis)


@rule("simpson", "scipy.integrate")
def _simpson(y: Node, x: Node | None = None, *, dx: Node | None = None, axis: int = -1) -> Node:
    """The trapezoids, less the bulge of a parabola over each pair of them, as h³·y″/12. A last
    one that is left over takes the parabola through the last three points."""
    area, y = _trapezoid(y, x, dx, axis), graph.move_axis(y, axis, -1)
    if (strips := y.shape[-1] - 1) < 2:
        return area
    widths = graph.broadcast(dx or graph.constant(1.0), (strips,))
    if x:
        widths = _diff(graph.move_axis(x, axis, -1) if x.ndim > 1 else x)
    bends = _diff(_diff(y) / widths) / (part(widths, _EARLIER, -1) + part(widths, _LATER, -1))
    parabolas = np.minimum(np.arange(strips) // 2 * 2, strips - 2)
    return area - sum_(part(bends, parabolas, -1) * widths * e.square(widths), -1) / 6


@rule("polyval")
def _polyval(p: list[Node], x: Node) -> Node:
    value = functools.reduce(lambda value, coefficient: value * x + coefficient, p)
    return graph.broadcast(value, np.broadcast_shapes(value.shape, x.shape))


@rule("polyval", "numpy.polynomial.polynomial")
def _polyval_rising(x: Node, c: list[Node]) -> Node:
    return _polyval([reshape(each, each.shape + (1,) * x.ndim) for each in c[::-1]], x)


@rule("interp")
def _interp(
    x: Node, xp: Node, fp: Node, left: Node | None = None, right: Node | None = None
) -> Node:
    require_order(xp)
    xp, fp = real(xp), real(fp)
    below = piece_of(xp, x)
    jumps = e.equal(_diff(xp), 0)
    starts = e.select(jumps, part(fp, _LATER), part(fp, _EARLIER))
    slopes = e.select(jumps, 0.0, _diff(fp) / _diff(xp))
    rise = e.absorb(x - graph.gather(xp, below), graph.gather(slopes, below))
    value = graph.gather(starts, below) + rise
    value = e.select(x > part(xp, -1), right or part(fp, -1), value)
    value = e.select(x < part(xp, 0), left or part(fp, 0), value)
    if active.get().turns.depth and not (left or right):
        active.get().seams.update(graph.walk([value], stop={x, xp, fp}))
        active.get().seams -= {x, xp, fp}
    return value


@rule("rosen", "scipy.optimize")
def _rosen(x: Node) -> Node:
    earlier = part(x, _EARLIER)
    return sum_(100 * e.square(part(x, _LATER) - e.square(earlier)) + e.square(1 - earlier), 0)


define("numpy", "ediff1d", lambda ary: _diff(flat(ary)))
