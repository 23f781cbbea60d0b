"""The noise in a function's values: Moré and Wild, "Estimating computational noise" (2011)."""

import math
from collections.abc import Callable

import numpy as np

# Uneven, so that a function's rounding cannot repeat in step with them. They leave out the point
# itself, which may lie on a kink.
STATIONS = np.array([1.0, 2.17, 2.93, 4.11, 4.89, 6.07])
_POWERS = np.vander(STATIONS, 3)
_PARABOLA = np.linalg.pinv(_POWERS)  # from the values to its coefficients
_RESIDUAL = (np.eye(len(STATIONS)) - _POWERS @ _PARABOLA) * math.sqrt(2)
_SLOPE = _PARABOLA[1]  # at the point itself
_BELIED = 300  # times what the parabola leaves: far more than can be the error of its slope
_SPACING = 1e-7  # of the parameters' sizes
_ROUNDS, _FINER = 4, 1e-3


def scatter(values: np.ndarray) -> np.ndarray:
    """What a parabola leaves of the values at `STATIONS`. It takes up half of their variance."""
    return _RESIDUAL @ (values - values[0])


def noise(
    function: Callable[[np.ndarray], float],
    x: np.ndarray,
    way: np.ndarray,
    least: float,
    slope: float = math.nan,
) -> float:
    """The standard deviation of the noise in `function` near `x`, on the side of `x + way`.

    A sharp bend also leaves a parabola behind, but less so from closer by. So the stations move
    together until what is left stays the same, or is below `least`. They move apart where all
    values are equal. Each tooth of a saw is smooth too, but lacks the exact `slope` along `way`.
    """
    spacing, level = _SPACING, math.inf
    for _ in range(_ROUNDS):
        values = np.array([function(x + spacing * station * way) for station in STATIONS])
        if (values == values[0]).all():
            if spacing != _SPACING:
                return level if level < math.inf else _grain(values[0])
            spacing /= _FINER
            continue
        coarser, level = level, math.sqrt(np.mean(np.square(scatter(values))))
        if level <= least and coarser < math.inf:
            miss = abs(_SLOPE @ (values - values[0]) - spacing * slope)
            return coarser if miss > _BELIED * least else level
        if level <= least or spacing > _SPACING:
            return level if level < math.inf else 0.0
        if np.ptp(values) > max(0.1 * np.abs(values).max(), 100 * level):
            level = math.inf  # the values differ in their first digit, so this is their shape
        elif level / 10 < coarser < 10 * level:
            return max(level, coarser)
        spacing *= _FINER
    return 0.0


def _grain(value: float) -> float:
    """The rounding error of a value that has the digits of a float32, or else zero."""
    with np.errstate(all="ignore"):
        single = np.float32(value)
        is_single = single == np.float64(value) != np.float16(value) and math.isfinite(single)
    return abs(float(np.spacing(single))) / 2 if is_single else 0.0
