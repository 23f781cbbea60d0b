"""A cost that is called, not traced: with finite differences, or with the user's gradient."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from talweg.backends import deadline
from talweg.data.missing import mask_of
from talweg.data.sampling import positions
from talweg.data.table import Data
from talweg.objective import finite_differences
from talweg.objective.cost import Cost, Evaluation, Setting
from talweg.objective.extent import Box, box_of, sizes_of
from talweg.objective.finite_differences import EPSILON, Noise
from talweg.objective.noise import noise

_BLOCK = 1 << 18  # elements in an array of per-row results
_FEW = 100  # parameters whose scales are worth measuring, though the gradient is given
_COMPARED = 20  # slopes of a given gradient, at the most, with differences
_DISTINCT = 100  # times the noise, by which two slopes must differ, and the parts in which they do
FLOAT64 = np.dtype(float)
_WIDER = dict.fromkeys("bBhHiILQ", np.int64)


def _widened(rows: Any) -> Any:
    """Integers become int64 if they fit, and other numbers stay as they are."""
    if rows.dtype.char in "LQ" and int(rows.max(initial=0)) >> 63:
        return rows
    return rows.astype(_WIDER[rows.dtype.char]) if rows.dtype.char in _WIDER else rows


def row_of(data: Data, position: int) -> list[Any]:
    """A copy of one row of each table, as the user's function gets it."""
    return [*map(_widened, data.row(position))]


def rows_of(data: Data, positions: np.ndarray) -> list[Any]:
    """The same for several positions, and quicker."""
    if all(isinstance(table, np.ndarray) for table in data.tables):
        return [*zip(*[_widened(table[positions]) for table in data.tables], strict=True)]
    return [row_of(data, position) for position in positions]


def as_number(result: Any) -> float:
    if isinstance(result, float):
        return result
    if isinstance(result, tuple) and len(result) != 1:
        raise TypeError(
            f"The cost must return one number, but returns a tuple of {len(result)}. "
            "A gradient goes in a function of its own, given as gradient=."
        )
    array = np.asanyarray(result)
    if array.size != 1:
        raise ValueError(
            f"The cost must return one number (a scalar), but returns an array of shape "
            f"{array.shape}. Reduce it, for example with np.sum or np.mean."
        )
    if array.dtype.kind not in "biuf" and not hasattr(array.item(), "__float__"):
        advice = " Is a return statement missing?" if result is None else ""
        raise TypeError(f"The cost must return one real number, not {result!r:.80}.{advice}")
    return float(array.item()) if mask_of(array) is None else math.nan


def is_outside_domain(error: Exception) -> bool:
    """Python and LAPACK raise where NumPy's arithmetic gives NaN or infinity."""
    return isinstance(error, OverflowError | ZeroDivisionError | np.linalg.LinAlgError) or (
        type(error) is ValueError and str(error).startswith(("math domain", "expected a "))
    )


def _on_rows(data: Data, cost: Cost, method: str, x: np.ndarray) -> np.ndarray:
    return getattr(cost.changed(data=data), method)(x)


class _Differences(NamedTuple):
    """What differences found at `x`. The steps are those for a slope."""

    x: np.ndarray
    gradient: np.ndarray
    steps: np.ndarray
    noise: Noise

    @property
    def longer_steps(self) -> np.ndarray:
        """Those for a curvature."""
        return self.steps * self.noise.power(1 / 4 - 1 / 3)


class CalledCost(Cost):
    """Central differences. Each call gets copies, so the function may change its arguments."""

    differentiation = "finite differences"

    def __init__(
        self, setting: Setting, function: Callable[..., Any], notes: tuple[str, ...] = ()
    ) -> None:
        super().__init__(setting)
        self.function, self.notes = function, notes
        self._last: _Differences | None = None
        self._steps: tuple[np.ndarray, np.ndarray] | None = None  # a point, and those of a gradient

    def changed(self, **changes: Any) -> Self:
        other = super().changed(**changes)
        other._last = other._steps = None
        return other

    def _each_row(
        self, function: Callable[..., Any], x: np.ndarray, convert: Callable[[Any], Any]
    ) -> Iterator[Any]:
        """The converted results: zero for a row of weight zero, NaN outside the domain."""
        data, unflatten = self.setting.data, self.setting.parameters.unflatten
        for position in range(max(self.rows, 1)):
            deadline.check()
            if data and data.weights is not None and not data.weights[position]:
                yield 0.0
                continue
            try:
                result = function(unflatten(x.copy()), *(row_of(data, position) if data else ()))
            except Exception as error:
                if not is_outside_domain(error):
                    if data:
                        error.add_note(f"The cost raised this in row {position}.")
                    raise
                yield math.nan
            else:
                yield convert(result)

    def _remotely(self, method: str, x: np.ndarray) -> list[np.ndarray]:
        """The results of a method for each partition, if the rows are elsewhere."""
        data = self.setting.data
        if not data or data.is_local:
            return []
        return data.map(_on_rows, self.changed(data=None), method, x)

    def _costs(self, x: np.ndarray) -> np.ndarray:
        if parts := self._remotely("_costs", x):
            return np.concatenate(parts)
        with np.errstate(all="ignore"):
            return np.fromiter(self._each_row(self.function, x, as_number), float)

    def _total(self, costs: np.ndarray) -> float:
        data = self.setting.data
        with np.errstate(all="ignore"):
            costs = costs if not data or data.weights is None else costs * data.weights
            return float(costs.sum() * self.setting.scale)

    def _value(self, x: np.ndarray) -> float:
        return self._total(self._costs(x))

    def _value_and_magnitude(self, x: np.ndarray) -> tuple[float, float]:
        costs = self._costs(x)
        return self._total(costs), self._total(abs(costs))

    def _box(self) -> Box:
        return box_of(self.setting.lower, self.setting.upper, self.setting.parameters.size)

    def _sizes(self, x: np.ndarray) -> np.ndarray:
        return sizes_of(x, self.setting.parameters.start)

    def _noise(self, x: np.ndarray, magnitude: float) -> Noise:
        lower, upper = self._box()
        way = np.where(upper - x >= x - lower, 1, -1) * np.minimum(self._sizes(x), upper - lower)
        with np.errstate(all="ignore"):
            return Noise.of(noise(self._value, x, way, 100 * EPSILON * magnitude), magnitude)

    def _differences(self, x: np.ndarray, known: tuple[float, float] | None = None) -> _Differences:
        """`known` is the value and the magnitude at `x`."""
        if not known and self._last and np.array_equal(self._last.x, x):
            return self._last
        (value, magnitude), box = known or self._value_and_magnitude(x), self._box()
        sizes = self._sizes(x)
        found = self._noise(x, magnitude)
        with np.errstate(all="ignore"):
            slopes = [
                finite_differences.slope(self._value, x, k, value, found, size, box)
                for k, size in enumerate(sizes.tolist())
            ]
        gradient, _, _, steps = np.array(slopes).T
        self._last = _Differences(x.copy(), gradient.copy(), steps, found)
        return self._last

    def _evaluate(self, x: np.ndarray) -> Evaluation:
        value, magnitude = self._value_and_magnitude(x)
        if not math.isfinite(value):
            return Evaluation(value, x * math.nan, magnitude)
        found = self._differences(x, (value, magnitude))
        return Evaluation(value, found.gradient, magnitude, found.noise.level)

    def _curvature(self, x: np.ndarray, directions: np.ndarray, gauss_newton: bool) -> np.ndarray:
        found, box = self._differences(x), self._box()
        if 4 * directions.shape[1] >= x.size:  # then the whole matrix takes fewer calls
            return finite_differences.hessian(self._value, x, found.longer_steps, box) @ directions

        def gradient(point: np.ndarray) -> np.ndarray:
            return finite_differences.gradient(self._value, point, found.steps, box)

        return finite_differences.along(gradient, x, directions, found.longer_steps, box)

    def underflows(self, x: np.ndarray) -> bool:
        """Whether NumPy meets an underflow in the function, on some of the rows."""
        cost = self.subset(positions(self.rows, _FEW)) if self.rows else self
        seen: list[str] = []
        with np.errstate(all="ignore", under="call", call=lambda kind, _: seen.append(kind)):
            list(cost._each_row(self.function, x, as_number))
        return bool(seen)

    def row_costs(self, x: np.ndarray) -> Iterator[np.ndarray]:
        return (piece._costs(x) for piece in self._pieces(_BLOCK))

    def _pieces(self, rows: int) -> Iterator["CalledCost"]:
        assert self.setting.data
        return (self.changed(data=data) for data in self.setting.data.pieces(max(rows, 1)))

    def scores(self, x: np.ndarray) -> Iterator[np.ndarray]:
        steps = self._differences(x).steps
        for piece in self._pieces(_BLOCK // x.size):
            yield finite_differences.gradient(piece._costs, x, steps, self._box()).T


class UserCost(CalledCost):
    """The user's gradient, and its differences for curvature."""

    differentiation = "user"

    def __init__(
        self, setting: Setting, function: Callable[..., Any], gradient: Callable[..., Any]
    ) -> None:
        super().__init__(setting, function)
        self.gradient = gradient

    def _flat(self, result: Any) -> np.ndarray:
        parameters = self.setting.parameters
        if not parameters.nested and np.size(result) == parameters.size == 1:
            result = np.reshape(result, parameters.blocks[0].shape)
        return parameters.flatten(result, "The gradient")

    def _evaluate(self, x: np.ndarray) -> Evaluation:
        value, magnitude = self._value_and_magnitude(x)
        gradient = self._gradient(x) if math.isfinite(value) else x * math.nan
        return Evaluation(value, gradient, magnitude)

    def _gradient(self, x: np.ndarray) -> np.ndarray:
        if parts := self._remotely("_gradient", x):
            return np.sum(parts, axis=0)
        data, total = self.setting.data, np.zeros(x.size)
        with np.errstate(all="ignore"):
            for position, row in enumerate(self._each_row(self.gradient, x, self._flat)):
                total += row if not data or data.weights is None else data.weights[position] * row
            return total * self.setting.scale

    def _curvature(self, x: np.ndarray, directions: np.ndarray, gauss_newton: bool) -> np.ndarray:
        if self._steps is None or not np.array_equal(self._steps[0], x):
            self._steps = x.copy(), self._find_steps(x)
        return finite_differences.along(self._gradient, x, directions, self._steps[1], self._box())

    def _find_steps(self, x: np.ndarray) -> np.ndarray:
        """The usual ones if shorter ones agree. If not, the cost's values show the scales."""
        steps = EPSILON ** (1 / 3) * (sizes := self._sizes(x))
        if x.size > _FEW:
            return np.maximum(steps, np.median(steps))
        uneven = (sizes * (2 + np.sin(np.arange(x.size))))[:, None]
        usual, shorter = (
            finite_differences.along(self._gradient, x, uneven, each, self._box())
            for each in (steps, steps / 8)
        )
        agree = np.allclose(usual, shorter, rtol=1e-6, atol=0)
        return steps if agree else self._differences(x).steps

    def mismatch(self, x: np.ndarray) -> tuple[int, float, float] | None:
        """A parameter whose given slope the values contradict, that slope, and the values' own."""
        value, magnitude = self._value_and_magnitude(x)
        given, sizes = self._gradient(x), self._sizes(x)
        level, box = self._noise(x, magnitude), self._box()
        steepest = np.argsort(-np.abs(given * sizes))
        for k in steepest[:: -(-x.size // _COMPARED)].tolist():
            found = finite_differences.slope(self._value, x, k, value, level, sizes[k], box)
            # The second difference covers the truncation, and either side of a kink.
            error = found.second + _DISTINCT * level.level + found.first / _DISTINCT
            if abs(given[k] - found.derivative) * found.step > error:
                return k, float(given[k]), float(found.derivative)
        return None

    def scores(self, x: np.ndarray) -> Iterator[np.ndarray]:
        for piece in self._pieces(_BLOCK // x.size):
            with np.errstate(all="ignore"):
                rows = list(piece._each_row(self.gradient, x, self._flat))
            yield np.array([np.broadcast_to(row, x.shape) for row in rows])
