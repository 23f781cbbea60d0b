"""Vector functions of the flat parameters, with their first and second derivatives."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node, elementwise
from talweg.objective import finite_differences, matrices
from talweg.objective.black_box import is_outside_domain
from talweg.objective.extent import Box, sizes_of
from talweg.objective.finite_differences import EPSILON
from talweg.objective.matrices import Matrix
from talweg.objective.parameters import Parameters
from talweg.objective.programs.formula import formula
from talweg.objective.programs.jacobian import Derivatives
from talweg.trace import Untraceable, trace

_AGREEMENT = 1e-9  # of a value's terms, within which a trace must equal its function
_COMPARED = 20  # columns of a given Jacobian
_WRONG = 1e-3  # of the largest slope in its row, by which one of them must differ


class Mismatch(NamedTuple):
    row: int
    column: int
    given: float
    measured: float


class Function(ABC):
    """c(x). Outside its domain the results are NaN or infinite."""

    size: int
    is_linear = False
    is_exact = True  # whether no derivative comes from differences

    @abstractmethod
    def values(self, x: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def jacobian(self, x: np.ndarray) -> Matrix: ...

    def hessian(self, x: np.ndarray, weights: np.ndarray) -> Matrix:
        """Of weightsᵀc. It is not asked of a linear function."""
        raise NotImplementedError

    def mismatch(self, x: np.ndarray, rows: np.ndarray) -> Mismatch | None:
        """A slope that the user gave for one of the marked `rows`, if it is clearly wrong."""
        return None


class Linear(Function):
    is_linear = True

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self.size = matrix, matrix.shape[0]

    def values(self, x: np.ndarray) -> np.ndarray:
        return np.reshape(self._matrix @ x, self.size)

    def jacobian(self, x: np.ndarray) -> Matrix:
        return self._matrix


class Padded(Function):
    """A `function` of the first `count` variables, which `extra` ones follow."""

    def __init__(self, function: Function, count: int, extra: int) -> None:
        self._function, self._count, self._width = function, count, count + extra
        self.size, self.is_linear, self.is_exact = (
            function.size,
            function.is_linear,
            function.is_exact,
        )

    def values(self, x: np.ndarray) -> np.ndarray:
        return self._function.values(x[: self._count])

    def jacobian(self, x: np.ndarray) -> Matrix:
        found = matrices.entries(self._function.jacobian(x[: self._count]))
        return matrices.from_entries(*found, (self.size, self._width))

    def mismatch(self, x: np.ndarray, rows: np.ndarray) -> Mismatch | None:
        return self._function.mismatch(x[: self._count], rows)

    def hessian(self, x: np.ndarray, weights: np.ndarray) -> Matrix:
        found = matrices.entries(self._function.hessian(x[: self._count], weights))
        return matrices.from_entries(*found, (self._width, self._width))


class Called(Function):
    """The user's function, with the user's Jacobian or else differences within the bounds."""

    is_exact = False

    def __init__(
        self,
        name: str,
        function: Callable[[Any], Any],
        jacobian: Callable[[Any], Any] | None,
        parameters: Parameters,
        box: Box,
    ) -> None:
        self.name, self.function, self.parameters, self.box = name, function, parameters, box
        self.given_jacobian = jacobian
        self.size = len(self._numbers(self._call(function, parameters.start)))

    def values(self, x: np.ndarray) -> np.ndarray:
        try:
            values = self._numbers(self._call(self.function, x))
        except Exception as error:
            if not is_outside_domain(error):
                raise
            return np.full(self.size, math.nan)
        if len(values) != self.size:
            raise ValueError(
                f"{self.name} returned {self.size} numbers at the start, and now {len(values)}."
            )
        return values

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        if self.given_jacobian is None:
            return finite_differences.gradient(self.values, x, self._steps(x, 1 / 3), self.box).T
        given, shape = self._call(self.given_jacobian, x), (self.size, x.size)
        matrix = np.array(given.toarray() if hasattr(given, "toarray") else given, float)
        if matrix.shape != shape and not (1 in shape and matrix.size == math.prod(shape)):
            raise ValueError(
                f"The jac of {self.name} must have the shape {shape}, with a row for each value "
                f"and a column for each parameter, but has {matrix.shape}."
            )
        return matrix.reshape(shape)

    def hessian(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self.given_jacobian is None:
            return finite_differences.hessian(
                lambda x: weights @ self.values(x), x, self._steps(x, 1 / 4), self.box
            )
        matrix = finite_differences.along(
            lambda x: weights @ self.jacobian(x), x, np.eye(x.size), self._steps(x, 1 / 3), self.box
        )
        return (matrix + matrix.T) / 2

    def mismatch(self, x: np.ndarray, rows: np.ndarray) -> Mismatch | None:
        """Two steps tell the error of a difference. Any shorter one may still confirm a slope."""
        if self.given_jacobian is None or not rows.any():
            return None
        columns = np.linspace(0, x.size - 1, min(x.size, _COMPARED)).astype(int)
        steps, given = self._steps(x, 1 / 4), self.jacobian(x)
        compared = np.where(np.isin(np.arange(x.size), columns), steps, 0)

        def measured(share: float) -> np.ndarray:
            return finite_differences.gradient(self.values, x, share * compared, self.box).T

        fine, coarse = measured(1), measured(7)
        doubts = _WRONG * np.abs(given * steps).max(axis=1) + 100 * EPSILON * np.abs(self.values(x))
        excess = (np.abs(given - fine) - 10 * np.abs(fine - coarse)) * compared
        is_wrong = (excess > doubts[:, None]) & rows[:, None] & (coarse != 0)
        for share in np.logspace(-2, -12, 6) if is_wrong.any() else ():
            is_wrong &= ~(np.abs(given - measured(share)) < _WRONG * np.abs(given))
        for row, column in np.argwhere(is_wrong)[:1]:
            return Mismatch(row, column, given[row, column], fine[row, column])
        return None

    def _steps(self, x: np.ndarray, power: float) -> np.ndarray:
        """A parameter that started at zero has no size, and may end within rounding of zero."""
        start = self.parameters.start
        return EPSILON**power * sizes_of(x, np.where(start, start, np.abs(x).max() or 1.0))

    def _call(self, function: Callable[[Any], Any], x: np.ndarray) -> Any:
        with np.errstate(all="ignore"):
            try:
                return function(self.parameters.unflatten(x.copy()))
            except Exception as error:
                error.add_note(f"This was raised by {self.name}.")
                raise

    def _numbers(self, result: Any) -> np.ndarray:
        parts = result if isinstance(result, list | tuple) and result else [result]
        values = np.concatenate([np.asarray(part) for part in parts], axis=None)
        if values.dtype.kind == "b":
            raise TypeError(
                f"{self.name} returns True or False, which has no slope. Return a number: for "
                'a >= b, that is a - b with the type "ineq".'
            )
        if values.dtype.kind not in "iuf":
            advice = " Is a return statement missing?" if result is None else ""
            raise TypeError(f"{self.name} must return real numbers, not {result!r:.80}.{advice}")
        return values.astype(float)


class Graph(Function):
    """A vector `output`, as a function of the leaf `x`."""

    def __init__(self, output: Node, x: Node, fixed: Mapping[Node, Any]) -> None:
        arrays = {
            node: np.array(value, node.kind.dtype(np.dtype(float)), order="C")[()]
            for node, value in fixed.items()
        }
        self.definition, self._derivatives = (output, x, arrays), Derivatives(output, x, arrays)
        self.size, self.is_linear = output.size, self._derivatives.is_linear

    def values(self, x: np.ndarray) -> np.ndarray:
        return self._derivatives.values(x)

    def jacobian(self, x: np.ndarray) -> Matrix:
        return self._derivatives.jacobian(x)

    def hessian(self, x: np.ndarray, weights: np.ndarray) -> Matrix:
        return self._derivatives.hessian(x, weights)


class Traced(Graph):
    """The graph of a `called` function. Raises `Untraceable` if it has none, or a wrong one."""

    def __init__(self, called: Called) -> None:
        self.called, self.size = called, called.size
        parameters = called.parameters
        leaves = parameters.leaves()
        traced = trace(called.function, parameters.arrange(leaves))
        output = _vector(traced.outputs)
        if output.size != self.size:
            raise Untraceable("its trace has another shape than its result.")
        for check in (each for each in traced.checks if each.bad.size):
            output = elementwise.select(graph.max_(check.bad), np.nan, output)
        whole = formula(output, tuple(leaves), (), tuple(traced.captured), False, np.dtype(float))
        super().__init__(whole.of_x([whole.cost])[0], whole.x, traced.captured)
        start = parameters.start
        nudges = 0.01 + 0.005 * np.sin(np.arange(1.0, start.size + 1))
        self.verify(start)
        self.verify(np.clip(start + nudges * np.where(start, start, 1), *called.box))

    def verify(self, x: np.ndarray) -> None:
        """Compare the graph with the function, wherever that has a value."""
        try:
            true = self.called.values(x)
        except Exception:
            true = np.full(self.size, math.nan)
        with np.errstate(all="ignore"):
            gaps = np.where(np.isfinite(true), np.abs(self.values(x) - true), 0)
            if (gaps <= _AGREEMENT * np.abs(np.nan_to_num(true))).all():
                return
            terms = np.abs(true) + matrices.absolute(self.jacobian(x)) @ np.abs(x)
            if np.isnan(gaps).any() or (gaps > _AGREEMENT * terms).any():
                raise Untraceable("its trace gives other values than the function itself.")


def _vector(outputs: tuple[Node, ...]) -> Node:
    parts = [graph.reshape(elementwise.cast(each, Kind.REAL), (each.size,)) for each in outputs]
    return graph.concatenate(parts)
