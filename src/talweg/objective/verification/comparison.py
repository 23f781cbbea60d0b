"""Compares a graph with the function that it was traced from."""

import functools
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.backends import deadline, functions
from talweg.backends.threads import rehearsing
from talweg.graph import Kind, Node, elementwise
from talweg.objective.black_box import FLOAT64, CalledCost, as_number, rows_of
from talweg.objective.cost import Cost, Setting
from talweg.objective.extent import generic_step
from talweg.objective.parameters import Parameters
from talweg.objective.traced import TracedCost, checked_cost
from talweg.objective.verification.coverage import Rows, coverage
from talweg.objective.verification.liveness import where_live
from talweg.objective.verification.wrapping import may_wrap, wrapping_notes
from talweg.trace import ELEMENTS_PER_CALL, Trace, Untraceable, Watch

_HEAVY = 100_000  # captured numbers, above which a spare core compiles while the function runs
_ROUGHEST = 1e-2  # of a cost: the most that the function's own measured rounding may excuse
_NOISE_MARGIN = 30  # times that rounding, which is excused
_GROWTH = 30  # of a solver's error in one step, over a whole solution
_PROBE = 1e-3  # a relative step that shows how the cost bends
_HAIR = 1e-13  # a relative step that is some hundred roundings long


class Tolerances(NamedTuple):
    negligible: float  # a relative difference that is none
    rounding: float  # the error of one of the function's steps, with room for a long sum
    most: float  # the most of a row's cost that rounding may ever excuse
    cancelled: float  # and the most of other costs that were seen, where this one is near zero


_DOUBLE, _SINGLE = Tolerances(1e-9, 1e-13, 1e-5, 1e-12), Tolerances(1e-6, 1e-6, 1e-3, 1e-5)


@functools.lru_cache(maxsize=128)
def _interpreter(nodes: tuple[Node, ...], leaves: tuple[Node, ...]) -> functions.Function:
    return functions.interpreted(leaves, nodes, FLOAT64)


@functools.lru_cache(maxsize=32)
def _sensitivity(cost: Node, results: tuple[Node, ...]) -> Node:
    """Σ |v·∂cost/∂v| over the values v that the function holds: how far rounding them can move the
    cost. Values inside a rule are left out, since the function does not round those, but for the
    arguments of logarithms: the trace of `logsumexp` rounds a sum near 1, unlike NumPy's."""
    order = graph.walk([cost])
    held = {*results, *(node.inputs[0] for node in order if node.operation is elementwise.log)}
    nodes = [n for n in order if n.kind is Kind.REAL and (n in held or not n.inputs)]
    total = graph.constant(0.0)
    for node, slope in zip(nodes, graph.gradient(cost, nodes), strict=True):
        size = elementwise.absolute(elementwise.chain(node, slope))
        total += graph.sum_(elementwise.select(elementwise.isfinite(size), size, 0.0))
    return total


def call_work(setting: Setting, work: float) -> float:
    """The work of calling a function on one row, with that of copying its arguments."""
    tables = setting.data.tables if setting.data else ()
    elements = setting.parameters.size + sum(math.prod(table.shape[1:]) for table in tables)
    return work + 2 * (1 + len(tables)) + elements / ELEMENTS_PER_CALL


class Comparison(ABC):
    """Its checks raise `Untraceable` on a difference.

    Where the function is finite, the graph that is minimised must have its value. Where it is not,
    or raises, so must the graph as it was written: its stable forms may be finite beyond that.
    """

    def __init__(self, function: Callable[..., Any], traced: Trace, setting: Setting) -> None:
        self._function, self._traced, self._setting = function, traced, setting
        self._literal = checked_cost(traced.literal[0], traced.checks)
        self._cost_node = checked_cost(traced.outputs[0], traced.checks)
        self._tolerances = _SINGLE if traced.single else _DOUBLE
        self._scale = 0.0  # of the costs that have been seen
        self.notes: list[str] = []

    @abstractmethod
    def before(self, start: np.ndarray, near: np.ndarray, last: bool) -> None:
        """The check before a fit, which is the `last` one unless a solution follows.

        A start is often all zeros, which hides most terms: so there is a point `near` it too.
        What the function raises at the start reaches the user, who chose that point.
        """

    @abstractmethod
    def check(self, x: np.ndarray, passing: bool = False) -> None:
        """The check where a fit has ended: at a solution, or else `passing`."""

    @abstractmethod
    def raises_at(self, x: np.ndarray) -> Cost | None:
        """The function itself, on as little as it needs to raise where the trace says it does."""

    @np.errstate(all="ignore")
    def _call(self, x: np.ndarray, rows: Sequence[Any], strict: bool = False) -> list[Any]:
        """A number or an exception for each row. If `strict`, the first row's is raised."""
        outcomes: list[Any] = []
        function, copies = self._function, _copies(self._setting.parameters, x, len(rows))
        for w, row in zip(copies, rows, strict=False):
            deadline.check()
            try:
                result = function(w, *row)
                outcomes.append(float(result) if type(result) is np.float64 else as_number(result))
            except Exception as error:
                if strict and not outcomes and not isinstance(error, OverflowError):
                    raise
                outcomes.append(error.with_traceback(None))
        return outcomes

    def _compare(
        self,
        x: np.ndarray,
        arguments: Sequence[Any],
        outcomes: list[float | Exception],
        found: np.ndarray,
        evaluate: Callable[[Node, np.ndarray], np.ndarray],
        rows: Sequence[int] | None = None,
        passing: bool = False,
    ) -> None:
        """At a point that the fit is only `passing`, the function may overflow or lose digits."""
        negligible, numbers, close = self._tolerances.negligible, [], True
        for outcome, traced in zip(outcomes, found.tolist(), strict=True):
            number = math.nan if isinstance(outcome, Exception) else outcome
            numbers.append(number)
            close = close and abs(traced - number) <= negligible * abs(number) < math.inf
        for number in numbers[:2]:
            if self._scale < abs(number) < math.inf:
                self._scale = abs(number)
        if close:
            return
        with np.errstate(all="ignore"):
            expected = np.array(numbers)
            same = self._agreement(x, outcomes, expected, found, evaluate, passing)
            slight = abs(found - expected) <= _ROUGHEST * abs(expected)
            if self._traced.accuracy and not same.all():
                same |= abs(found - expected) <= self._solvers_error(x, found, evaluate)
            if not same.all() and (same | slight).all():
                same |= abs(found - expected) <= _NOISE_MARGIN * self._noise(x, arguments, outcomes)
        if not same.all():
            k = int(np.argmin(same))
            where = "" if rows is None else f"in row {rows[k]} "
            raise self._difference(outcomes[k], found[k], where)

    def _solvers_error(
        self, x: np.ndarray, found: np.ndarray, evaluate: Callable[[Node, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """What the function's own solvers may be off by, as a change of the cost.

        Their errors are taken to move its terms as much as that relative change of the parameters
        would. At a minimum such a move is felt only to second order, unlike an error, which meets
        the residuals: so that is added too, as 2·√(cost·curvature).
        """
        error, cost = _GROWTH * self._traced.accuracy, self._cost_node
        way = generic_step(x, _PROBE)
        changes = np.array([evaluate(cost, x + side * way) - found for side in (1, -1)])
        size, slope = abs(found), np.fmax.reduce(abs(changes)) / _PROBE
        curvature = abs(np.nan_to_num(changes.sum(0))) / _PROBE**2
        return error * (size + slope + 2 * np.sqrt(size * curvature) + error * curvature)

    def _noise(self, x: np.ndarray, arguments: Sequence[Any], outcomes: list[Any]) -> float:
        """The function's own rounding, which no graph shows where it arises inside a library.

        That is how far its values move within a hair of x, on both sides, since a step shows on
        one. A function that does not repeat itself has none.
        """

        def change(hairs: int) -> float:
            pairs = zip(self._call(x * (1 + hairs * _HAIR), arguments), outcomes, strict=True)
            changes = (abs(a - b) for a, b in pairs if type(a) is type(b) is float)
            return max(filter(math.isfinite, changes), default=0.0)

        if change(0):
            return 0.0
        return min(max(change(side * hairs) for hairs in (1, 7, 50, 300)) for side in (1, -1))

    def _agreement(
        self,
        x: np.ndarray,
        outcomes: list[float | Exception],
        expected: np.ndarray,
        found: np.ndarray,
        evaluate: Callable[[Node, np.ndarray], np.ndarray],
        passing: bool,
    ) -> np.ndarray:
        negligible, rounding, most, cancelled = self._tolerances
        finite, size, difference = np.isfinite(expected), abs(expected), abs(found - expected)
        same = finite & (difference <= negligible * size)
        literal = found if self._literal is self._cost_node else evaluate(self._literal, x)
        same |= ~finite & (_alike(found, expected) | _alike(literal, expected))
        if passing:
            same |= [isinstance(each, OverflowError) for each in outcomes]
        if (finite & ~same).any() and not self._traced.accuracy:
            # Where terms cancel, as at a perfect fit, the cost is all rounding. Its sensitivity is
            # also taken a hair away, since that of a square vanishes with the residual.
            node = _sensitivity(self._literal, self._traced.results)
            noise = rounding * (evaluate(node, x) + evaluate(node, x + generic_step(x, _HAIR)))
            self._scale = size.max(initial=self._scale, where=finite)
            # A cost that is nothing but squared rounding errors has no size to go by.
            usual = np.maximum(size, np.median(size[finite]))
            # A stable form keeps what the function loses. At a solution, that must be a small part.
            as_written = abs(literal - expected) <= negligible * size
            limit = np.where(as_written, _ROUGHEST, most) * usual + cancelled * self._scale
            small = difference <= limit + rounding**2
            same |= finite & (difference <= noise) & (small | passing)
        return same

    def _difference(self, outcome: float | Exception, found: float, where: str) -> Untraceable:
        written = inspect.unwrap(self._function, stop=lambda each: not inspect.isfunction(each))
        code = getattr(written, "__code__", None)
        place = f"{code.co_filename}, line {code.co_firstlineno}" if code else "the cost"
        raised = isinstance(outcome, Exception)
        does = f"raises {outcome!r:.80}" if raised else f"gives {outcome:.12g}"
        error = Untraceable(
            f"{place}: {where}the function {does} where its trace gives {found:.12g}. Look for "
            "an overflow, an integer that wraps, a NaN that pandas skips, captured arrays that "
            "share their elements, a random draw, or state that changes between calls."
        )
        error.work = self._traced.work
        return error


def _copies(parameters: Parameters, x: np.ndarray, count: int) -> Iterable[Any]:
    """The parameters for each call, since the function may change them."""
    if count * x.size > _HEAVY or parameters.nested:
        return (parameters.unflatten(x.copy()) for _ in range(count))
    return parameters.unflatten(x[None].repeat(count, 0))


def _alike(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether `a` is outside the domain too. An exception may stand for either infinity."""
    return ~np.isfinite(a) & (a != -b)


class WholeComparison(Comparison):
    """For a function without `data=`, which is called twice. `cost` is what is minimised."""

    def __init__(
        self, function: Callable[..., Any], traced: Trace, setting: Setting, cost: TracedCost
    ) -> None:
        super().__init__(function, traced, setting)
        double = setting.dtype == FLOAT64
        self._by_rows = cost if double and cost.rows else None
        self._looping = cost if double and cost.formula.has_loops else None
        self._captured: Mapping[Node, Any] = traced.captured
        if not cost.rows:  # otherwise they are rows, which are borrowed
            self._captured = (
                cost.captured if double else {n: v.copy() for n, v in traced.captured.items()}
            )
        self._heavy = sum(value.size for value in traced.captured.values()) > _HEAVY

    def before(self, start: np.ndarray, near: np.ndarray, last: bool) -> None:
        self.check(near, passing=True)
        if not self._heavy and (last or not np.isfinite(self._found(start)[0])):
            self.check(start, passing=True, strict=True)

    def check(self, x: np.ndarray, passing: bool = False, strict: bool = False) -> None:
        spare = self._heavy and self._by_rows is not None and self._setting.threads > 1
        with rehearsing(lambda: self._found(x), spare):
            outcomes = self._call(x, [()], strict)
        self._compare(x, [()], outcomes, self._found(x), self._evaluate, passing=passing)

    def raises_at(self, x: np.ndarray) -> Cost | None:
        raises = self._evaluate(self._traced.raises, x)[0]
        return CalledCost(self._setting, self._function) if raises else None

    def _found(self, x: np.ndarray) -> np.ndarray:
        if self._by_rows:
            return np.array([self._by_rows.evaluate(x).value])
        return self._evaluate(self._cost_node, x)

    def _evaluate(self, node: Node, x: np.ndarray) -> np.ndarray:
        if node is self._cost_node and self._looping:  # its compiled program is needed anyway
            return np.array([self._looping.value(x)])
        parameters = self._setting.parameters
        blocks = [x[each.start : each.stop].reshape(each.shape)[()] for each in parameters.blocks]
        captured = [np.asarray(v, n.kind.dtype(FLOAT64))[()] for n, v in self._captured.items()]
        run = _interpreter((node,), (*parameters.leaves(), *self._captured))
        return np.array(run(*blocks, *captured))


class RowComparison(Comparison):
    """For a function of one row: which is called on the rows that `coverage` chooses."""

    def __init__(
        self, function: Callable[..., Any], traced: Trace, setting: Setting, cost: TracedCost
    ) -> None:
        super().__init__(function, traced, setting)
        assert setting.data
        self._data = setting.data
        if setting.dtype != FLOAT64:
            cost = TracedCost(replace(setting, dtype=FLOAT64), traced)
        self._cost = cost
        self._integers = may_wrap(traced, self._data)
        if self._integers:
            known = {watch.node for watch in traced.watched}
            inner = [Watch(node, ()) for node in self._integers if node not in known]
            traced = replace(traced, watched=(*traced.watched, *inner))
        if live := where_live(traced.literal[0], traced.watched, traced.results):
            traced = replace(traced, watched=(*traced.watched, *live))
        self._coverage = coverage(cost, traced, call_work(setting, traced.work))

    def before(self, start: np.ndarray, near: np.ndarray, last: bool) -> None:
        widened = bool(self._integers)
        chosen = self._coverage.fully(near) if last or widened else self._coverage.briefly()
        outcomes = self._check(near, chosen, passing=True)
        if widened:
            narrow = self._call(near, [*map(self._data.row, chosen.positions)])
            cost, places = self._narrowed(chosen)
            integers = [each[places] for each in cost.at_rows(near, self._integers)]
            self.notes += wrapping_notes(self._data, chosen.positions, integers, outcomes, narrow)
        if (chosen := self._coverage.at_start(start)).positions:
            self._check(start, chosen, passing=True, strict=True)

    def check(self, x: np.ndarray, passing: bool = False) -> None:
        self._check(x, self._coverage.fully(x), passing)

    def raises_at(self, x: np.ndarray) -> Cost | None:
        (flags,), weights = self._cost.at_rows(x, [self._traced.raises]), self._data.weights
        rows = np.flatnonzero(flags if weights is None else flags & (weights > 0))
        return CalledCost(self._setting, self._function).subset(rows[:1]) if rows.size else None

    def _narrowed(self, chosen: Rows) -> tuple[TracedCost, np.ndarray]:
        """A cost of few rows, and the places of the chosen ones among them."""
        rows = np.array(chosen.positions)
        if self._coverage.is_small:
            return self._cost, rows
        size = max(1 << (len(rows) - 1).bit_length(), 4)  # few sizes, so few programs are built
        data = self._data.take(rows[np.arange(size) % len(rows)])
        return self._cost.changed(data=data), np.arange(len(rows))

    def _check(
        self, x: np.ndarray, chosen: Rows, passing: bool = False, strict: bool = False
    ) -> list[Any]:
        cost, places = self._narrowed(chosen)
        data = cost.setting.data
        assert data

        def evaluate(node: Node, x: np.ndarray) -> np.ndarray:
            return cost.at_rows(x, [node])[0][places]

        outcomes = self._call(x, arguments := rows_of(data, places), strict)
        found = evaluate(cost.formula.cost, x) if chosen.costs is None else chosen.costs[places]
        self._compare(x, arguments, outcomes, found, evaluate, chosen.positions, passing)
        return outcomes
