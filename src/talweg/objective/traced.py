"""A cost whose graph is known, with exact derivatives."""

import copy
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.graph import Kind, Node, elementwise
from talweg.graph.serialisation import dumps, loads
from talweg.objective.cost import Cost, Evaluation, Rule, Setting, Stepper
from talweg.objective.programs import quantities
from talweg.objective.programs.formula import WEIGHT, Formula, formula
from talweg.objective.programs.hessian import channels
from talweg.objective.programs.program import WholeProgram
from talweg.objective.programs.quantities import GRADIENT, VALUE, Plan, Quantity
from talweg.objective.programs.stepping import TracedStepper
from talweg.trace import IndexCheck, Trace

_LARGEST_BATCH = 1 << 18  # elements in a batch's widest array; larger ones are worth threads
_LARGEST_SHARED = 1 << 22  # the same with matrix products, which threads share within a step
_FEW_ELEMENTS = 2000  # rows times parameters, up to which the shortest Hessian program is best
_MOST_BY_CHANNELS = 3000  # parameters
_BLOCK = 1 << 18  # elements in the widest array of per-row results


@functools.lru_cache(maxsize=128)
def checked_cost(output: Node, checks: tuple[IndexCheck, ...]) -> Node:
    """A trace's output as one real number, which is NaN where an index is out of range."""
    cost = graph.reshape(elementwise.cast(output, Kind.REAL), ())
    for check in checks:
        cost = elementwise.select(graph.max_(check.bad), np.nan, cost) if check.bad.size else cost
    return cost


@functools.lru_cache(maxsize=256)
def _tiny_hessian(formula: Formula, rows: int, gauss_newton: bool) -> tuple[Quantity, Any] | None:
    """The quantity and its directions, where finding them would take as long as running it."""
    if not quantities.is_tiny(formula, rows):
        return None
    return Quantity(2, formula.x.size, gauss_newton), np.eye(formula.x.size, dtype=formula.real)


class TracedCost(Cost):
    """`trace` is that of the cost on `setting.parameters.leaves()` and `setting.data.leaves()`."""

    differentiation = "exact"

    def __init__(
        self, setting: Setting, trace: Trace, copies: dict[Node, Any] | None = None
    ) -> None:
        """`copies` is `captured` of another cost of this trace, to be shared."""
        super().__init__(setting)
        self.notes, self._checks = trace.notes, trace.checks
        self.results = trace.results
        cost = checked_cost(trace.outputs[0], trace.checks)
        self._define(cost, self._copies(trace.captured) if copies is None else copies)

    @classmethod
    def of_graph(cls, setting: Setting, cost: Node, captured: Mapping[Node, Any]) -> Self:
        """A cost that a rewrite has made, and that has no trace of its own."""
        new = cls.__new__(cls)
        new.setting, new._checks, new.results = setting, (), ()
        new._define(cost, new._copies(captured))
        return new

    def packed(self) -> tuple[Setting, bytes, list[Any]]:
        """What pickle can take. Nodes cannot be copied, since equal ones must be one object."""
        text = dumps((self.formula.cost, self._checks, tuple(self.captured)))
        return self.setting, text, [*self.captured.values()]

    @classmethod
    def unpacked(cls, setting: Setting, text: bytes, values: list[Any]) -> Self:
        cost, checks, leaves = loads(text)
        new = cls.of_graph(setting, cost, dict(zip(leaves, values, strict=True)))
        new._checks = checks
        return new

    def _copies(self, captured: Mapping[Node, Any]) -> dict[Node, Any]:
        real = self.setting.dtype
        return {
            node: np.array(value, node.kind.dtype(real), order="C")[()]
            for node, value in captured.items()
        }

    def _define(self, cost: Node, captured: dict[Node, Any]) -> None:
        """`captured` holds `_copies`, which are never written, so that variants can share them."""
        parameters, data, real = self.setting.parameters, self.setting.data, self.setting.dtype
        self.captured = captured
        weighted = data is not None and data.weights is not None
        leaves = tuple(parameters.leaves()), data.leaves() if data else ()
        self.formula = formula(cost, *leaves, tuple(captured), weighted, real)
        self._programs: dict[tuple[Quantity, bool, int], Any] = {}
        self._adds_squares: bool | None = None  # until it is asked for

    def variant(self, cost: Node, captured: Mapping[Node, Any] | None = None) -> Self:
        """Another graph of the same leaves, and of further or changed `captured` ones."""
        other = copy.copy(self)
        other._define(cost, self.captured | self._copies(captured or {}))
        return other

    def changed(self, **changes: Any) -> Self:
        other = super().changed(**changes)
        other._programs = {}
        data = other.setting.data
        if data and self.formula.weighted != (data.weights is not None):
            other._define(self.formula.cost, self.captured)
        return other

    @property
    def is_least_squares(self) -> bool:  # type: ignore[override]
        """A square that is subtracted leaves Gauss-Newton's matrix no model of the cost."""
        if self._adds_squares is None:
            self._adds_squares = self.formula.marked is not None and not any(
                (weight < 0).any()
                for weight in self.formula.weights_of_squares(*self.captured.values())
            )
        return self._adds_squares

    @property
    def _is_remote(self) -> bool:
        return self.setting.data is not None and not self.setting.data.is_local

    def _inputs(self, x: np.ndarray) -> list[Any]:
        real = self.setting.dtype
        return [x.astype(real, copy=False), real.type(self.setting.scale), *self.captured.values()]

    def _plan(self, quantity: Quantity) -> tuple[Plan, int]:
        """How a quantity is run, and how often it is expected."""
        data, gradients, plan = self.setting.data, self.setting.expected_calls, Plan(False, 0)
        if data:
            plan = quantities.plan(self.formula, quantity, data.rows, data.density, gradients)
        return plan, gradients // quantity.rarity

    def _run(self, quantity: Quantity, inputs: list[Any]) -> list[Any]:
        """The quantity by plain products, and again by guarded ones if only a derivative is NaN."""
        data, threads, order = self.setting.data, self.setting.threads, quantity.order
        results = self._program(quantity, False)(inputs, data, threads)
        if order == 2 or (order and results[0] == results[0]):
            derivative = results[order % 2].ravel()
            if math.isnan(sum(derivative.tolist()) if derivative.size < 32 else derivative.max()):
                return self._program(quantity, True)(inputs, data, threads)
        return results

    def _program(self, quantity: Quantity, guarded: bool) -> Any:
        key = quantity, guarded, self.setting.expected_calls
        if (program := self._programs.get(key)) is None:
            plan, calls = self._plan(quantity)
            whole = plan == (False, self.rows) and not self._is_remote
            program = quantities.program(self.formula, quantity, plan, whole, guarded, calls)
            if isinstance(program, WholeProgram) and self.setting.data:
                program = program.on_views(self.setting.data)
            self._programs[key] = program
        return program

    def _value(self, x: np.ndarray) -> float:
        # A compiled gradient comes with the value, sooner than NumPy gives the value alone.
        shortcut = self._plan(GRADIENT)[0].native and not self._plan(VALUE)[0].native
        shortcut |= self.formula.scans_once
        return float(self._run(GRADIENT if shortcut else VALUE, self._inputs(x))[0])

    def _evaluate(self, x: np.ndarray) -> Evaluation:
        value, gradient, magnitude = self._run(GRADIENT, self._inputs(x))
        return Evaluation(float(value), np.array(gradient, float), float(magnitude))

    def _curvature(
        self, x: np.ndarray, directions: np.ndarray, gauss_newton: bool, by_channels: bool = False
    ) -> np.ndarray:
        gauss_newton = gauss_newton and self.is_least_squares
        size, count = directions.shape
        if count < size and quantities.is_tiny(self.formula, self.rows):
            # The whole Hessian's program serves, which is sooner than building one of this width.
            padded = np.hstack([directions, np.zeros((size, size - count))])
            return self._curvature(x, padded, gauss_newton)[:, :count]
        width = quantities.block_width(self.formula, count, by_channels)
        quantity, inputs = Quantity(2, width, gauss_newton, by_channels), self._inputs(x)
        directions = directions.astype(self.setting.dtype, copy=False)
        if width == count:
            return np.array(self._run(quantity, [*inputs, directions])[0], float)
        products = np.empty(directions.shape)
        for start in (*range(0, count - width, width), count - width):  # the last may overlap
            block = np.s_[:, start : start + width]
            products[block] = self._run(quantity, [*inputs, directions[block]])[0]
        return products

    def _hessian(self, x: np.ndarray, gauss_newton: bool) -> np.ndarray:
        if self.rows * len(x) > _FEW_ELEMENTS and len(x) <= _MOST_BY_CHANNELS:
            cost = quantities.flat_cost(self.formula, gauss_newton and self.is_least_squares)
            if channels(self.formula, cost):
                return self._curvature(x, np.eye(len(x)), gauss_newton, by_channels=True)
        if tiny := _tiny_hessian(self.formula, self.rows, gauss_newton and self.is_least_squares):
            return np.array(self._run(tiny[0], [*self._inputs(x), tiny[1]])[0], float)
        return super()._hessian(x, gauss_newton)

    def by_row(self, x: np.ndarray, nodes: Sequence[Node]) -> Iterator[list[np.ndarray]]:
        """The values of per-row `nodes` for all rows in order, some at a time, rows first."""
        data = self.setting.data
        assert data
        rows = max(1, _BLOCK // max(self.formula.width, *[node.size for node in nodes]))
        for piece in [data] if data.is_local and data.rows <= rows else data.pieces(rows):
            program = quantities.by_row(self.formula, tuple(nodes), piece.rows)
            yield [
                each.T if each.ndim < 3 else np.moveaxis(each, -1, 0)
                for each in program(self._inputs(x), piece, 1)
            ]

    def at_rows(self, x: np.ndarray, nodes: Sequence[Node]) -> list[np.ndarray]:
        """The same for all rows at once."""
        first, *rest = self.by_row(x, nodes)
        return [*map(np.concatenate, zip(first, *rest, strict=True))] if rest else first

    def values_of(self, nodes: tuple[Node, ...], x: np.ndarray) -> list[np.ndarray]:
        """The values of some `nodes` of the cost, with the rows first if there are any."""
        if self.rows:
            return self.at_rows(x, nodes)
        return list(map(np.asarray, quantities.values(self.formula, nodes)(*self._inputs(x))))

    def row_costs(self, x: np.ndarray) -> Iterator[np.ndarray]:
        return (costs.astype(float) for (costs,) in self.by_row(x, [self.formula.cost]))

    def scores(self, x: np.ndarray) -> Iterator[np.ndarray]:
        cost, parameters = self.formula.cost, self.formula.parameters
        if self.formula.weighted:
            cost = elementwise.select(WEIGHT > 0, cost, 0)
        parts = [graph.reshape(node, (node.size,)) for node in graph.gradient(cost, parameters)]
        return (scores.astype(float) for (scores,) in self.by_row(x, [graph.concatenate(parts)]))

    def stepper(
        self, rule: Rule, batch_size: int | None = None, steps: float = np.inf, normed: bool = False
    ) -> Stepper:
        size = min(batch_size or self.rows, self.rows)
        shared = size < self.rows and self.formula.multiplies_matrices
        largest = _LARGEST_SHARED if shared else _LARGEST_BATCH
        if size * self.formula.width > largest or (self._is_remote and size == self.rows):
            return super().stepper(rule, batch_size, steps, normed)
        captured = list(self.captured.values())
        return TracedStepper(self.formula, self.setting, captured, rule, size, steps, normed)

    def check_indices(self, x: np.ndarray) -> None:
        for bad, index, size in self._checks:
            if self.formula.weighted:
                bad = bad & (WEIGHT > 0)
            nodes = [bad, graph.broadcast(index, np.broadcast_shapes(bad.shape, index.shape))]
            if self.rows:
                blocks = self.by_row(x, nodes)
            else:
                values = evaluate(self.formula.of_x(nodes), {self.formula.x: x, **self.captured})
                blocks = iter([[np.asarray(each)[None] for each in values]])
            start = 0
            for flags, indices in blocks:
                if flags.any():
                    row = int(np.argmax(flags.reshape(len(flags), -1).any(axis=1)))
                    found = np.extract(*np.broadcast_arrays(flags[row], indices[row]))[0]
                    where = f", first in row {start + row}" if self.rows else ""
                    raise IndexError(
                        f"The cost uses index {found} on an axis of size {size}{where}. "
                        f"Indices count from 0, so the last one is {size - 1}."
                    )
                start += len(flags)
