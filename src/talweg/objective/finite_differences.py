"""Finite differences that follow each parameter's scale, and never leave the bounds.

A parameter's scale is the distance over which the cost changes by about its own size. A step of
ε^(1/3) scales balances truncation against rounding for a slope, and ε^(1/4) for a curvature.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Box: TypeAlias = tuple[np.ndarray, np.ndarray]
Function: TypeAlias = Callable[[np.ndarray], Any]

_SLOPE_STEP, _CURVATURE_STEP = 6e-6, 1e-4
_TRIALS = 6


class Slope(NamedTuple):
    derivative: Any
    bend: Any  # the second difference
    change: Any  # the first difference
    scale: float


def _parabola(
    function: Function, x: np.ndarray, k: int, value: Any, scale: float, box: Box
) -> Slope:
    """Through `value` and two more points: one on each side, or both on the side with room."""
    here, low, high = float(x[k]), float(box[0][k]), float(box[1][k])
    step = min(_SLOPE_STEP * scale, (high - low) / 4)
    offsets = (step, -step) if here - step >= low else (step, 2 * step)
    offsets = offsets if here + step <= high else (-step, -2 * step)
    a, b = [min(max(here + offset, low), high) - here for offset in offsets]  # as they round
    if not a * b * (a - b):  # equal bounds
        return Slope(0 * value, 0.0, 0.0, 0.0)
    secants = []
    for offset in (a, b):
        point = x.copy()
        point[k] = min(max(here + offset, low), high)
        secants.append((function(point) - value) / offset)
    half_curvature = (secants[1] - secants[0]) / (b - a)
    derivative = secants[0] - a * half_curvature
    derivative = derivative * (abs(derivative) > 1e-13 * abs(secants[0]))  # else it is rounding
    return Slope(derivative, abs(2 * half_curvature * step * step), abs(derivative * step), scale)


def slope(
    function: Function,
    x: np.ndarray,
    k: int,
    value: float,
    magnitude: float,
    first_magnitude: float,
    scale: float,
    box: Box,
) -> Slope:
    """The derivative by `x[k]`. `scale` is a guess, corrected by how much the function bends."""
    least, usual = 1e-6 * abs(float(x[k])), max(scale, 1.0)
    # Where the cost nears zero, its rounding is still that of the larger terms that cancelled.
    size = max(magnitude, 1e-6 * first_magnitude)
    best = first = _parabola(function, x, k, value, scale, box)
    for _ in range(_TRIALS if best.scale else 0):
        if not math.isfinite(best.bend):
            scale = max(best.scale / 100, least)
        elif size and best.bend > 1e-7 * size:
            scale = max(best.scale * max(math.sqrt(size / best.bend) * _SLOPE_STEP, 1e-4), least)
        elif best.bend <= 1e-13 * magnitude:  # lost in rounding
            most = usual * (1e4 if best.change <= 1e-8 * magnitude else 1)
            scale = max(min(best.scale * 100, most), best.scale)
        if scale == best.scale:
            break
        trial = _parabola(function, x, k, value, scale, box)
        if scale > best.scale and not trial.bend <= 1e-7 * size:
            break
        if scale < best.scale and _gains_nothing(trial, best, x[k], magnitude):
            break
        best = trial
    if best.bend + best.change <= 1e-15 * magnitude:  # no effect, however far we looked
        return first._replace(derivative=0.0)
    if math.isfinite(best.derivative):
        return best
    for side in (0, 1):  # the edge of the cost's domain acts as a bound
        walls = (x, box[1]) if side else (box[0], x)
        trial = _parabola(function, x, k, value, abs(float(x[k])) or usual, walls)
        if trial.scale and math.isfinite(trial.derivative):
            return trial
    return best


def _gains_nothing(short: Slope, long: Slope, position: float, magnitude: float) -> bool:
    """Whether the shorter step meets the function's noise, or finds the same parabola."""
    if not math.isfinite(long.bend + short.bend):
        return False
    ratio, step = short.scale / long.scale, _SLOPE_STEP * short.scale
    if not (short.bend or short.change) or short.bend > 10 * ratio * long.bend:  # even at a kink
        return True
    # Rounding the parameter moves the model, and the cost feels that through its residuals.
    noise = 2e-15 * (magnitude + math.sqrt(magnitude * short.bend) * abs(position) / step)
    slopes = abs(short.derivative - long.derivative) * step
    return slopes + abs(short.bend - ratio**2 * long.bend) <= noise


def gradient(function: Function, x: np.ndarray, scales: np.ndarray, box: Box) -> np.ndarray:
    """With known scales. The function may return an array, whose axes then come last."""
    value = function(x)
    with np.errstate(all="ignore"):
        slopes = [_parabola(function, x, k, value, scale, box) for k, scale in enumerate(scales)]
    return np.array([each.derivative for each in slopes])


def _centre(x: np.ndarray, steps: np.ndarray, box: Box) -> np.ndarray:
    """The nearest point that has room for `steps` on both sides."""
    return np.minimum(np.maximum(x, box[0] + steps), box[1] - steps)


def _shortening(estimate: Callable[[float], np.ndarray]) -> np.ndarray:
    """An estimate from the usual step, or from a shorter one if that leaves the cost's domain."""
    with np.errstate(all="ignore"):
        result = estimate(_CURVATURE_STEP)
        return result if np.isfinite(result).all() else estimate(_SLOPE_STEP / 2)


def hessian(function: Function, x: np.ndarray, scales: np.ndarray, box: Box) -> np.ndarray:
    """From second differences along each axis and each diagonal: n² + n + 1 calls."""

    def estimate(fraction: float) -> np.ndarray:
        steps = np.minimum(fraction * scales, (box[1] - box[0]) / 2)
        centre = _centre(x, steps, box)
        steps = (centre + steps) - centre
        value, free = function(centre.clip(*box)), np.flatnonzero(steps).tolist()

        def bend(*axes: int) -> float:
            step = np.zeros(x.size)
            step[list(axes)] = steps[list(axes)]
            return sum(function((centre + each).clip(*box)) - value for each in (step, -step))

        bends, matrix = {i: bend(i) for i in free}, np.zeros((x.size, x.size))
        for i in free:
            for j in free[: free.index(i) + 1]:
                mixed = bends[i] if i == j else (bend(i, j) - bends[i] - bends[j]) / 2
                matrix[i, j] = matrix[j, i] = mixed / steps[i] / steps[j]
        return matrix

    return _shortening(estimate)


def along(
    gradient: Function, x: np.ndarray, directions: np.ndarray, scales: np.ndarray, box: Box
) -> np.ndarray:
    """The Hessian times each column of `directions`, from two gradients each."""

    def estimate(fraction: float) -> np.ndarray:
        room = np.minimum(fraction * scales, (box[1] - box[0]) / 2)
        products = np.zeros(directions.shape)
        for k, direction in enumerate(directions.T * (room > 0)):
            if direction.any():
                length = np.min(room / abs(direction), where=direction != 0, initial=np.inf)
                step = length * direction
                centre = _centre(x, abs(step), box)
                ahead, behind = (gradient((centre + each).clip(*box)) for each in (step, -step))
                products[:, k] = (ahead - behind) / (2 * length)
        return products

    return _shortening(estimate)
