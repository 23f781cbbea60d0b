"""A cost that is a sum of squared residuals, and its Gauss-Newton form where it is only called."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from talweg.objective import finite_differences
from talweg.objective.black_box import CalledCost
from talweg.objective.cost import Cost, Evaluation, Setting


def sum_of_squares(residuals: Callable[..., Any]) -> Callable[..., Any]:
    """The cost Σ|r|², which keeps the function as its attribute `residuals`."""
    if not callable(residuals):
        raise TypeError(f"residuals must be a function, not {residuals!r:.80}.")

    def cost(w: Any, *row: Any) -> Any:
        reals = _reals(residuals(w, *row))
        if not (row or reals.size):
            raise ValueError("There are no residuals: the function returns an empty array.")
        return np.sum(reals**2)

    vars(cost)["residuals"] = residuals
    return cost


def _reals(result: Any) -> Any:
    if result is None:
        raise TypeError("The residuals must be numbers, not None. Is a return statement missing?")
    array = np.asarray(result)
    return np.stack([array.real, array.imag]) if array.dtype.kind == "c" else array


def called(setting: Setting, function: Callable[..., Any], notes: tuple[str, ...] = ()) -> Cost:
    """The cost by finite differences, of the residuals if it has any and its rows are at hand."""
    local = setting.data is None or setting.data.is_local
    kind = ResidualCost if local and hasattr(function, "residuals") else CalledCost
    return kind(setting, function, notes)


class ResidualCost(CalledCost):
    """With the Jacobian J of the residuals r, the gradient is 2·Jᵀr and Gauss-Newton's matrix is
    2·JᵀJ. That takes 2n calls, where second differences of the cost take n²."""

    is_least_squares = True

    def __init__(
        self, setting: Setting, function: Callable[..., Any], notes: tuple[str, ...] = ()
    ) -> None:
        super().__init__(setting, function, notes)
        self._jacobian: tuple[np.ndarray, np.ndarray] | None = None  # and where it was taken

    def changed(self, **changes: Any) -> Self:
        other = super().changed(**changes)
        other._jacobian = None
        return other

    def residuals(self, x: np.ndarray) -> np.ndarray:
        """Of all rows that count, weighted so that their squares add up to the cost."""
        data = self.setting.data
        function = vars(self.function)["residuals"]
        with np.errstate(all="ignore"):
            rows = [*self._each_row(function, x, lambda r: _reals(r).astype(float).ravel())]
            if data and data.weights is not None:
                rows = [r * np.sqrt(a) for r, a in zip(rows, data.weights, strict=True) if a]
        if not all(isinstance(row, np.ndarray) for row in rows):
            return np.full(1, np.nan)  # outside the domain
        return np.concatenate(rows) * np.sqrt(self.setting.scale)

    def jacobian(self, x: np.ndarray, residuals: np.ndarray | None = None) -> np.ndarray:
        """With a row for each parameter."""
        if residuals is None and self._jacobian and np.array_equal(self._jacobian[0], x):
            return self._jacobian[1]
        here, box = self.residuals(x) if residuals is None else residuals, self._box()
        with np.errstate(all="ignore"):
            rows = [
                finite_differences.vector_slope(self.residuals, x, k, here, size, box)
                for k, size in enumerate(self._sizes(x).tolist())
            ]
        self._jacobian = x.copy(), np.array(rows)
        return self._jacobian[1]

    def _evaluate(self, x: np.ndarray) -> Evaluation:
        residuals = self.residuals(x)
        with np.errstate(all="ignore"):
            if not np.isfinite(value := float(np.square(residuals).sum())):
                return Evaluation(value, x * np.nan, value)
            gradient = 2 * self.jacobian(x, residuals) @ residuals
        return Evaluation(value, gradient, value, self._noise(x, value).level)

    def _curvature(self, x: np.ndarray, directions: np.ndarray, gauss_newton: bool) -> np.ndarray:
        if not gauss_newton:
            return super()._curvature(x, directions, gauss_newton)
        jacobian = self.jacobian(x)
        return 2 * jacobian @ (jacobian.T @ directions)
