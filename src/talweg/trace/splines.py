"""Stand-ins for SciPy's piecewise polynomials. Only the knots must be known."""

from __future__ import annotations

import functools
import math
import sys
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
_CLASSES = ("CubicSpline", "CubicHermiteSpline", "PchipInterpolator", "PPoly")


def is_piecewise(value: Any) -> bool:
    name = type(value).__name__
    module = sys.modules.get("scipy.interpolate")
    return name in _CLASSES and type(value) is getattr(module, name, None)


class Piecewise(StandIn):
    """A `PPoly`. With `values`, it has one curve for each of them, and they weight those curves."""

    def __init__(self, curves: Any, values: Node | None = None, axis: int = 0) -> None:
        self._curves, self._values = curves, values
        self._axis = axis if values else curves.axis

    @property
    def _real(self) -> Any:
        if self._values:
            refuse("a spline through computed values can only be called", "Use spline(x, nu)")
        return self._curves

    def __getattr__(self, name: str) -> Any:
        return active.get().cloner.stand_in(getattr(self._real, name))

    def derivative(self, nu: int = 1) -> Piecewise:
        return Piecewise(self._curves.derivative(nu), self._values, self._axis)

    def __call__(self, x: Any, nu: int = 0, extrapolate: bool | str | None = None) -> Any:
        if not holds_symbolic([x, self._values]):
            return apply(self._curves, None, x, nu, extrapolate)
        curves = self._curves.derivative(nu)
        extrapolate = curves.extrapolate if extrapolate is None else extrapolate
        return apply(_at, Rule(_at), x, curves, extrapolate, self._values, self._axis)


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


def cubic_spline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Piecewise:
    """A spline is linear in its values, so SciPy finds it for each unit vector."""
    from scipy.interpolate import CubicSpline

    if holds_symbolic([x, bc_type]):
        refuse("a spline's knots or end conditions are computed", "Make them fixed ones")
    knots, bc_type = unwrap(x), unwrap(bc_type)
    if not holds_symbolic(y):
        return Piecewise(CubicSpline(knots, unwrap(y), axis, bc_type, extrapolate))
    if len(knots) > _MOST_KNOTS:
        refuse(f"a spline through computed values has over {_MOST_KNOTS} knots", "Use fewer")
    values, units = graph.move_axis(real(lift(unwrap(y))), axis, 0), np.eye(len(knots))
    if bc_type == "periodic":
        units[-1] = units[0]
        active.get().exclude(~all_(isclose(part(values, 0), part(values, -1), 1e-15, 1e-15)))
    curves = CubicSpline(knots, units, 0, bc_type, extrapolate)
    return Piecewise(curves, values, axis % values.ndim)
