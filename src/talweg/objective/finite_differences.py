"""Finite differences that follow each parameter's scale and the cost's noise, within the bounds.

With a relative noise η, truncation and noise balance for a slope when the step's second difference
is η^(2/3) of the cost's size, and for a curvature when it is η^(1/2) (Gill, Murray, Saunders and
Wright 1983). Each parameter's step is searched for until that holds, roughly.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from talweg.objective.extent import Box

Function: TypeAlias = Callable[[np.ndarray], Any]

EPSILON = float(np.finfo(float).eps)
_NOISIEST = 1e-6  # a cost with more relative noise is taken as the rest of terms that cancel
_TRIALS = 6
_STRAIGHT = 1e-4  # a second difference over the first, whose square is about the slope's error
_STRIDE = 16  # between the steps that are tried for a vector
_LEAST_STEP = 1e3 * EPSILON  # of the parameter


class Noise(NamedTuple):
    level: float
    size: float  # of the cost

    @classmethod
    def of(cls, measured: float, magnitude: float) -> "Noise":
        return cls(max(measured, EPSILON * magnitude), max(magnitude, measured / _NOISIEST))

    def power(self, exponent: float) -> float:
        """Of the relative noise."""
        return (self.level / self.size if self.level else EPSILON) ** exponent


class Slope(NamedTuple):
    derivative: Any
    second: Any  # the size of the second difference
    first: Any  # and of the first
    step: float


def _parabola(
    function: Function, x: np.ndarray, k: int, value: Any, step: float, box: Box
) -> Slope:
    """Through `value` and two more points: one on each side, or both on the side with room."""
    here, low, high = float(x[k]), float(box[0][k]), float(box[1][k])
    step = min(step, (high - low) / 4)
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
    return Slope(derivative, abs(2 * half_curvature * step * step), abs(derivative * step), step)


def slope(
    function: Function, x: np.ndarray, k: int, value: float, noise: Noise, size: float, box: Box
) -> Slope:
    """The derivative by `x[k]`, whose scale is guessed to be `size`."""
    faint, ideal, strong = (noise.size * noise.power(each) for each in (5 / 6, 2 / 3, 4 / 9))
    step, least = noise.power(1 / 3) * size, _LEAST_STEP * abs(float(x[k]))
    usual = noise.power(1 / 3) * max(size, 1.0)
    best = initial = _parabola(function, x, k, value, step, box)
    for _ in range(_TRIALS if best.step else 0):
        if not math.isfinite(best.second):
            step = max(best.step / 100, least)
        elif best.second > strong:
            step = max(best.step * max(math.sqrt(ideal / best.second), 1e-4), least)
        elif best.second <= faint:  # a straight line needs no longer step, unless it too is faint
            most = usual * (1e4 if best.first <= strong else 1)
            step = max(min(best.step * 100, most), best.step)
        else:
            break
        if step == best.step:
            break
        trial = _parabola(function, x, k, value, step, box)
        if step > best.step and not trial.second <= strong:
            break
        if step < best.step and _agree(trial, best, noise):
            break  # the longer step has no error that shows, and less noise
        best = trial
    if best.second + best.first <= 4 * noise.level:  # no effect, however far we looked
        return initial._replace(derivative=0.0)
    if math.isfinite(best.derivative):
        is_noise = x[k] in (box[0][k], box[1][k]) and best.first <= 4 * noise.level
        return best._replace(derivative=0.0) if is_noise else best  # which must not hold it there
    for walls in ((box[0], x), (x, box[1])):  # the edge of the cost's domain acts as a bound
        step = noise.power(1 / 3) * abs(float(x[k])) or usual
        trial = _parabola(function, x, k, value, step, walls)
        if trial.step and math.isfinite(trial.derivative):
            return trial
    return best


def _agree(short: Slope, long: Slope, noise: Noise) -> bool:
    """Whether two steps find the same parabola."""
    slopes = abs(short.derivative - long.derivative) * short.step
    seconds = abs(short.second - (short.step / long.step) ** 2 * long.second)
    return slopes + seconds <= 10 * noise.level and short.second > 10 * noise.level


def vector_slope(
    function: Function, x: np.ndarray, k: int, value: np.ndarray, size: float, box: Box
) -> np.ndarray:
    """The derivative of a vector by `x[k]`, whose scale is guessed to be `size`.

    The second difference over the first grows with the step by truncation, and falls with it by
    noise. So the step is changed for as long as that brings the ratio down.
    """

    def attempt(step: float) -> tuple[float, Slope]:
        found = _parabola(function, x, k, value, step, box)
        ratio = float(np.linalg.norm(found.second) / np.linalg.norm(found.first))
        return ratio if ratio >= 0 else math.inf, found

    least, best = initial = attempt(EPSILON ** (1 / 3) * size)
    for factor in (1 / _STRIDE, _STRIDE):
        step = best.step
        for _ in range(_TRIALS if least > _STRAIGHT and best is initial[1] and step else 0):
            ratio, found = attempt(step := step * factor)
            if ratio < least:
                least, best = ratio, found
            if least <= _STRAIGHT or ratio > least or (found.step < step and factor > 1):
                break
    return np.broadcast_to(best.derivative, value.shape)


def gradient(function: Function, x: np.ndarray, steps: np.ndarray, box: Box) -> np.ndarray:
    """With known steps. The function may return an array, whose axes then come last."""
    value = function(x)
    with np.errstate(all="ignore"):
        slopes = [_parabola(function, x, k, value, step, box) for k, step in enumerate(steps)]
    return np.array([each.derivative for each in slopes])


def _centre(x: np.ndarray, steps: np.ndarray, box: Box) -> np.ndarray:
    """The nearest point that has room for `steps` on both sides."""
    return np.minimum(np.maximum(x, box[0] + steps), box[1] - steps)


def _shortening(estimate: Callable[[float], np.ndarray]) -> np.ndarray:
    """An estimate from the whole steps, or from shorter ones if those leave the cost's domain."""
    with np.errstate(all="ignore"):
        result = estimate(1.0)
        return result if np.isfinite(result).all() else estimate(EPSILON ** (1 / 12) / 2)


def hessian(function: Function, x: np.ndarray, longest: np.ndarray, box: Box) -> np.ndarray:
    """From second differences along each axis and each diagonal: n² + n + 1 calls."""

    def estimate(fraction: float) -> np.ndarray:
        steps = np.minimum(fraction * longest, (box[1] - box[0]) / 2)
        centre = _centre(x, steps, box)
        steps = (centre + steps) - centre
        value, free = function(centre.clip(*box)), np.flatnonzero(steps).tolist()

        def second_difference(*axes: int) -> float:
            step = np.zeros(x.size)
            step[list(axes)] = steps[list(axes)]
            return sum(function((centre + each).clip(*box)) - value for each in (step, -step))

        seconds, matrix = {i: second_difference(i) for i in free}, np.zeros((x.size, x.size))
        for i in free:
            for j in free[: free.index(i)]:
                mixed = (second_difference(i, j) - seconds[i] - seconds[j]) / 2
                matrix[i, j] = matrix[j, i] = mixed / steps[i] / steps[j]
            matrix[i, i] = seconds[i] / steps[i] / steps[i]
        return matrix

    return _shortening(estimate)


def along(
    gradient: Function, x: np.ndarray, directions: np.ndarray, longest: np.ndarray, box: Box
) -> np.ndarray:
    """The Hessian times each column of `directions`, from two gradients each."""

    def estimate(fraction: float) -> np.ndarray:
        room = np.minimum(fraction * longest, (box[1] - box[0]) / 2)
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
