"""Stand-ins for SciPy's splines. Only the knots must be known."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg import graph
from talweg.graph import Node, reshape
from talweg.graph import elementwise as e
from talweg.trace.array import apply
from talweg.trace.conversions import StandIn, holds_symbolic, unwrap
from talweg.trace.functions.arithmetic import isclose, real
from talweg.trace.functions.ordering import piece_of
from talweg.trace.functions.products import tensordot
from talweg.trace.functions.reductions import all_, part
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Rule, lift

_MOST_KNOTS = 1000  # with computed values, since each coefficient depends on all of them
_POLYNOMIALS = "CubicSpline", "CubicHermiteSpline", "PchipInterpolator", "Akima1DInterpolator"
_OF_FITPACK = "UnivariateSpline", "InterpolatedUnivariateSpline", "LSQUnivariateSpline"


def is_interpolant(value: Any, *names: str) -> bool:
    name = type(value).__name__
    module = sys.modules.get("scipy.interpolate")
    return name in names and type(value) is getattr(module, name, None)


def is_piecewise(value: Any) -> bool:
    if is_interpolant(value, *_OF_FITPACK):
        return not value.ext
    return is_interpolant(value, *_POLYNOMIALS, "PPoly", "BSpline")


class Piecewise(StandIn):
    """With `values`, the spline has one curve for each of them, and they weight those curves."""

    def __init__(self, spline: Any, values: Node | None = None, axis: int = 0) -> None:
        self._spline, self._values = spline, values
        self._axis = axis if values else getattr(spline, "axis", 0)

    @property
    def _real(self) -> Any:
        if self._values:
            refuse("a spline through computed values can only be called", "Use spline(x, nu)")
        return self._spline

    def __getattr__(self, name: str) -> Any:
        return active.get().cloner.stand_in(getattr(self._real, name))

    def derivative(self, *order: int, **named: int) -> Piecewise:
        return Piecewise(self._spline.derivative(*order, **named), self._values, self._axis)

    def __call__(self, x: Any, nu: int = 0, extrapolate: bool | str | None = None) -> Any:
        if not holds_symbolic([x, self._values]):
            return apply(self._spline, None, x, nu, extrapolate)
        if extrapolate is not None and is_interpolant(self._spline, *_OF_FITPACK):
            refuse("a spline's option ext does not trace", "Clip its argument")
        curves = _polynomials(self._spline).derivative(nu)
        extrapolate = curves.extrapolate if extrapolate is None else extrapolate
        return apply(_at, Rule(_at), x, curves, extrapolate, self._values, self._axis)


def _polynomials(spline: Any) -> Any:
    """As a `PPoly`, whose coefficients are those of Taylor's series at each knot."""
    from scipy.interpolate import BSpline, PPoly

    if isinstance(spline, PPoly):
        return spline
    if isinstance(spline, BSpline):
        degree, knots = spline.k, spline.t[spline.k : len(spline.t) - spline.k]
        if knots[0] == knots[1] or knots[-2] == knots[-1]:
            refuse("a spline's first or last piece is empty", "Repeat its end knots less often")
    else:
        knots = spline.get_knots()
        degree = len(spline.get_coeffs()) - len(knots) + 1
    knots, axis = np.unique(knots), getattr(spline, "axis", 0)
    terms = [spline(knots[:-1], k) / math.factorial(k) for k in range(degree, -1, -1)]
    return PPoly(
        np.moveaxis(np.array(terms), axis + 1, 1), knots, getattr(spline, "extrapolate", True)
    )


def _at(x: Node, curves: Any, extrapolate: bool | str, values: Node | None, axis: int) -> Node:
    if curves.x[0] > curves.x[-1]:
        raise ValueError("the knots must increase")
    coefficients, knots, x = lift(curves.c), lift(curves.x), real(x)
    coefficients = tensordot(coefficients, values, 1) if values else coefficients
    first, last = part(knots, 0), part(knots, -1)
    if extrapolate == "periodic":
        x = first + e.remainder(x - first, last - first)
    elif not extrapolate:
        x = e.select((x >= first) & (x <= last), x, math.nan)
    piece = piece_of(knots, x)
    offset = reshape(x - graph.gather(knots, piece), x.shape + (1,) * (coefficients.ndim - 2))
    terms = [graph.gather(part(coefficients, k), piece) for k in range(len(curves.c))]
    value = functools.reduce(lambda value, term: value * offset + term, terms)
    value = e.select(e.isnan(offset), math.nan, value) if len(terms) == 1 else value
    others = range(x.ndim, value.ndim)
    return graph.transpose(value, (*others[:axis], *range(x.ndim), *others[axis:]))


def _linear_in(values: Any, axis: int, make: Callable[[Any, int], Any], *fixed: Any) -> Piecewise:
    """`make(values, axis)` is linear in the values, so SciPy finds it for each unit vector."""
    if holds_symbolic(fixed):
        refuse("a spline's knots or end conditions are computed", "Make them fixed ones")
    if not holds_symbolic(values):
        return Piecewise(make(unwrap(values), axis))
    moved = graph.move_axis(real(lift(unwrap(values))), axis, 0)
    if moved.shape[0] > _MOST_KNOTS:
        refuse(f"a spline through computed values has over {_MOST_KNOTS} knots", "Use fewer")
    units = np.eye(moved.shape[0])
    if any(type(each) is str and each == "periodic" for each in fixed):
        units[-1] = units[0]
        active.get().exclude(~all_(isclose(part(moved, 0), part(moved, -1), 1e-15, 1e-15)))
    return Piecewise(make(units, 0), moved, axis % moved.ndim)


def cubic_spline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Piecewise:
    from scipy.interpolate import CubicSpline

    def make(values: Any, axis: int) -> Any:
        return CubicSpline(unwrap(x), values, axis, unwrap(bc_type), extrapolate)

    return _linear_in(y, axis, make, x, bc_type)


def interpolating_spline(
    x: Any, y: Any, k: int = 3, t: Any = None, bc_type: Any = None, axis: int = 0
) -> Piecewise:
    from scipy.interpolate import make_interp_spline

    if holds_symbolic(y) and not isinstance(bc_type, str | None):
        refuse("a spline through computed values has unnamed end conditions", "Name them")

    def make(values: Any, axis: int) -> Any:
        return make_interp_spline(unwrap(x), values, k, unwrap(t), unwrap(bc_type), axis)

    return _linear_in(y, axis, make, x, t, bc_type)


def b_spline(t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> Piecewise:
    from scipy.interpolate import BSpline

    return _linear_in(c, axis, lambda c, axis: BSpline(unwrap(t), c, k, extrapolate, axis), t)


def splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    from scipy import interpolate

    if not holds_symbolic([x, tck]) or ext or not isinstance(tck, tuple | list):
        return apply(interpolate.splev, None, x, tck, der, ext)
    return b_spline(tck[0], tck[1], tck[2], axis=-1)(x, der)
