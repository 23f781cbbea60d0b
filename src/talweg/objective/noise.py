"""The noise in a function's values: Moré and Wild, "Estimating computational noise" (2011)."""

import math
from collections.abc import Callable

import numpy as np

# Uneven, so that a function's rounding cannot repeat in step with them. They leave out the point
# itself, which may lie on a kink.
STATIONS = np.array([1.0, 2.17, 2.93, 4.11, 4.89, 6.07])
_POWERS = np.vander(STATIONS, 3)
_RESIDUAL = (np.eye(len(STATIONS)) - _POWERS @ np.linalg.pinv(_POWERS)) * math.sqrt(2)
_SPACING = 1e-7  # of the parameters' sizes
_FAINT = 1e-6  # of the value: waves that are higher may be the function's own
_ROUNDS, _FINER = 4, 1e-3


def scatter(values: np.ndarray) -> np.ndarray:
    """What a parabola leaves of the values at `STATIONS`. It takes up half of their variance."""
    return _RESIDUAL @ (values - values[0])


def noise(
    function: Callable[[np.ndarray], float], x: np.ndarray, way: np.ndarray, least: float
) -> float:
    """The standard deviation of the noise in `function` near `x`, on the side of `x + way`.

    A sharp bend also leaves a parabola behind, but less so from closer by. So the stations move
    together until what is left stays the same, or is below `least`. They move apart where all
    values are equal.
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
        if level <= least or spacing > _SPACING:
            return level if level < math.inf else 0.0
        if np.ptp(values) > max(0.1 * np.abs(values).max(), 100 * level):
            level = math.inf  # the values differ in their first digit, so this is their shape
        elif level / 10 < coarser < 10 * level:
            return max(level, coarser)
        elif _zigzags(values) and level < _FAINT * abs(values[0]):
            return level  # from closer by, each tooth of a saw is smooth
        spacing *= _FINER
    return 0.0


def _zigzags(values: np.ndarray) -> bool:
    """Whether they turn more often than a bend would make them."""
    changes = np.diff(values)
    return int(np.sum(changes[1:] * changes[:-1] < 0)) > 1


def _grain(value: float) -> float:
    """The rounding error of a value that has the digits of a float32, or else zero."""
    with np.errstate(all="ignore"):
        single = np.float32(value)
        is_single = single == np.float64(value) != np.float16(value) and math.isfinite(single)
    return abs(float(np.spacing(single))) / 2 if is_single else 0.0
