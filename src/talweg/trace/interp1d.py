"""The stand-in for SciPy's `interp1d`, written over stand-ins as the user's code is."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from talweg.trace.array import apply, call, wrap
from talweg.trace.conversions import StandIn, holds_symbolic, unwrap
from talweg.trace.recording import active, refuse
from talweg.trace.rules import lift
from talweg.trace.splines import interpolating_spline

_DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}


def interp1d(*arguments: Any, **options: Any) -> Interpolant:
    from scipy import interpolate

    if holds_symbolic([arguments, options]):
        return Interpolant(*arguments, **options)
    return known_interpolant(apply(interpolate.interp1d, None, *arguments, **options))


def known_interpolant(f: Any) -> Interpolant:
    kind = f._spline.k if f._kind == "spline" else f._kind  # SciPy has no public name for it
    made = Interpolant(wrap(f.x), wrap(f.y), kind, f.axis, True, f.bounds_error, f.fill_value, True)
    made._known = f
    return made


class Interpolant(StandIn):
    """Computed knots must be in order already."""

    _known: Any = None

    def __init__(
        self,
        x: Any,
        y: Any,
        kind: str | int = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: bool | None = None,
        fill_value: Any = math.nan,
        assume_sorted: bool = False,
    ) -> None:
        x, y = call(np.asarray, x) * 1.0, call(np.asarray, y) * 1.0
        self._axis, y = axis % y.ndim, call(np.moveaxis, y, axis, 0)
        if not (assume_sorted or holds_symbolic(x)):
            order = call(np.argsort, x, kind="stable")
            x, y = x[order], y[order]
        self._x, self._y, self._kind = x, y, _DEGREES.get(str(kind), kind)
        self._fills = fill_value if isinstance(fill_value, tuple) else (fill_value, fill_value)
        if isinstance(fill_value, str):  # "extrapolate"
            ends = {"previous": (math.nan, y[-1]), "next": (y[0], math.nan)}
            self._fills = ends.get(str(kind), ())
        self._raises = not isinstance(fill_value, str) and bounds_error in (None, True)

    @property
    def _real(self) -> Any:
        if self._known is None:
            refuse("an interp1d of computed values can only be called", "Keep the values apart")
        return self._known

    def __getattr__(self, name: str) -> Any:
        return active.get().cloner.stand_in(getattr(self._real, name))

    def __call__(self, x: Any) -> Any:
        if self._known and not holds_symbolic(x):
            return apply(self._known, None, x)
        x = call(np.asarray, x)
        value, outside = self._between(x), (x < self._x[0], x > self._x[-1])
        if self._raises:
            active.get().exclude(lift(unwrap((outside[0] | outside[1]).any())))
        else:
            for side, fill in zip(outside, self._fills, strict=False):
                value = call(np.where, self._spread(side), fill, value)
        others = range(x.ndim, value.ndim)
        value = call(np.asarray, value)
        return value.transpose((*others[: self._axis], *range(x.ndim), *others[self._axis :]))

    def _spread(self, each: Any) -> Any:
        """With an axis for each of a value's own."""
        return call(np.reshape, each, each.shape + (1,) * (self._y.ndim - 1))

    def _between(self, x: Any) -> Any:
        knots, y, kind = self._x, self._y, self._kind
        if kind and not isinstance(kind, str):
            return interpolating_spline(knots, y, kind)(x)
        if kind == "linear":
            start = call(np.searchsorted, knots[1:-1], x)
            slopes = (y[1:] - y[:-1]) / self._spread(knots[1:] - knots[:-1])
            return y[start] + slopes[start] * self._spread(x - knots[start])
        middles = knots[1:] / 2 + knots[:-1] / 2
        borders, side = {
            0: (knots[1:], "right"),
            "previous": (knots[1:], "right"),
            "next": (knots[:-1], "left"),
            "nearest": (middles, "left"),
            "nearest-up": (middles, "right"),
        }[kind]
        return y[call(np.searchsorted, borders, x, side)]
