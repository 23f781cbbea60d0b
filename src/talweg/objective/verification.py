"""Compares a graph with the function that it was traced from."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from talweg import graph
from talweg.backends import deadline
from talweg.backends.interpreter import Interpreter
from talweg.backends.threads import rehearsing
from talweg.graph import Kind, Node, elementwise
from talweg.objective.black_box import FLOAT64, as_number, rows_of
from talweg.objective.cost import Setting
from talweg.objective.coverage import Coverage, spread_rows
from talweg.objective.parameters import Parameters
from talweg.objective.traced import TracedCost, checked_cost
from talweg.trace import ELEMENTS_PER_CALL, Trace, Untraceable

# A small fit takes about as long as a thousand calls of a plain function on one row. A trace in
# which nothing is watched gets half as many rows.
_MOST_ROWS, _FEWEST_ROWS = 256, 5
_SMALL = 1 << 16  # elements, up to which the graph is as quickly run on all rows as on a few
_HEAVY = 100_000  # captured numbers, above which a spare core compiles while the function runs
# For float64 and float32: a difference that is none; the rounding error of one of the function's
# steps, with room for a long sum; and the most of a cost's size that rounding may ever excuse.
_TOLERANCES = {False: (1e-9, 1e-13, 1e-5), True: (1e-6, 1e-6, 1e-3)}


@functools.lru_cache(maxsize=128)
def _interpreter(nodes: tuple[Node, ...], leaves: tuple[Node, ...]) -> Interpreter:
    return Interpreter(leaves, nodes, FLOAT64)


@functools.lru_cache(maxsize=32)
def _sensitivity(cost: Node, results: tuple[Node, ...]) -> Node:
    """Σ |v·∂cost/∂v| over the values v that the function holds: how far rounding them can move the
    cost. Values inside a rule are left out, since the function does not round those."""
    held = set(results)
    nodes = [n for n in graph.walk([cost]) if n.kind is Kind.REAL and (n in held or not n.inputs)]
    total = graph.constant(0.0)
    for node, slope in zip(nodes, graph.gradient(cost, nodes), strict=True):
        size = elementwise.absolute(elementwise.chain(node, slope))
        total += graph.sum_(elementwise.select(size < math.inf, size, 0.0))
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
        self._scale = 0.0  # of the costs that have been seen
        self.notes: list[str] = []

    @abstractmethod
    def before(self, start: np.ndarray, near: np.ndarray, last: bool) -> None:
        """The check before a fit, which is the `last` one unless a solution follows.

        A start is often all zeros, which hides most terms: so there is a point `near` it too.
        What the function raises at the start reaches the user, who chose that point.
        """

    @abstractmethod
    def check(self, x: np.ndarray) -> None:
        """The check at a solution."""

    @np.errstate(all="ignore")
    def _call(self, x: np.ndarray, rows: Sequence[Any], strict: bool = False) -> list[Any]:
        """A number or an exception for each row. If `strict`, the first row's is raised."""
        outcomes: list[Any] = []
        for w, row in zip(_copies(self._setting.parameters, x, len(rows)), rows, strict=True):
            deadline.check()
            try:
                outcomes.append(float(as_number(self._function(w, *row))))
            except Exception as error:
                if strict and not outcomes and not isinstance(error, OverflowError):
                    raise
                outcomes.append(error.with_traceback(None))
        return outcomes

    def _compare(
        self,
        x: np.ndarray,
        outcomes: list[float | Exception],
        found: np.ndarray,
        evaluate: Callable[[Node, np.ndarray], np.ndarray],
        rows: np.ndarray | None = None,
        passing: bool = False,
    ) -> None:
        """At a point that the fit is only `passing`, the function may overflow."""
        negligible = _TOLERANCES[self._traced.single][0]
        numbers = [math.nan if isinstance(each, Exception) else each for each in outcomes]
        self._scale = max([self._scale, *filter(math.isfinite, map(abs, numbers[:2]))])
        pairs = zip(found.tolist(), numbers, strict=True)
        if all(abs(a - b) <= negligible * abs(b) < math.inf for a, b in pairs):
            return
        with np.errstate(all="ignore"):
            same = self._agreement(x, outcomes, np.array(numbers), found, evaluate, passing)
        if not same.all():
            k = int(np.argmin(same))
            where = "" if rows is None else f"in row {rows[k]} "
            raise self._difference(outcomes[k], found[k], where)

    def _agreement(
        self,
        x: np.ndarray,
        outcomes: list[float | Exception],
        expected: np.ndarray,
        found: np.ndarray,
        evaluate: Callable[[Node, np.ndarray], np.ndarray],
        passing: bool,
    ) -> np.ndarray:
        negligible, rounding, most = _TOLERANCES[self._traced.single]
        finite, size, difference = np.isfinite(expected), abs(expected), abs(found - expected)
        same = finite & (difference <= negligible * size)
        literal = evaluate(self._literal, x)
        same |= ~finite & (_alike(found, expected) | _alike(literal, expected))
        if passing:
            same |= [isinstance(each, OverflowError) for each in outcomes]
        if (finite & ~same).any():
            # Where terms cancel, as at a perfect fit, the cost is all rounding. Its sensitivity is
            # also taken a hair away, since that of a square vanishes with the residual.
            node = _sensitivity(self._literal, self._traced.results)
            noise = rounding * (evaluate(node, x) + evaluate(node, x * (1 + 1e-13)))
            as_written = abs(literal - expected) <= negligible * size
            self._scale = size.max(initial=self._scale, where=finite)
            # A cost that is nothing but squared rounding errors has no size to go by.
            small = difference <= most * size + 10 * rounding * self._scale + rounding**2
            same |= finite & (difference <= noise) & (as_written | small)
        return same

    def _difference(self, outcome: float | Exception, found: float, where: str) -> Untraceable:
        code = getattr(self._function, "__code__", None)
        place = f"{code.co_filename}, line {code.co_firstlineno}" if code else "the cost"
        raised = isinstance(outcome, Exception)
        does = f"raises {outcome!r:.80}" if raised else f"gives {outcome:.12g}"
        error = Untraceable(
            f"{place}: {where}the function {does} where its trace gives {found:.12g}. Look for "
            "an overflow, a NaN, a random draw, or state that changes between calls."
        )
        error.work = self._traced.work
        return error


def _copies(parameters: Parameters, x: np.ndarray, count: int) -> Iterable[Any]:
    """The parameters for each call, since the function may change them."""
    if count * x.size > _HEAVY or parameters.keyed:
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
        self._compare(x, outcomes, self._found(x), self.evaluate, passing=passing)

    def _found(self, x: np.ndarray) -> np.ndarray:
        if self._by_rows:
            return np.array([self._by_rows.evaluate(x).value])
        return self.evaluate(checked_cost(self._traced.outputs[0], self._traced.checks), x)

    def evaluate(self, node: Node, x: np.ndarray) -> np.ndarray:
        parameters = self._setting.parameters
        blocks = [x[each.start : each.stop].reshape(each.shape)[()] for each in parameters.blocks]
        captured = [np.asarray(v, n.kind.dtype(FLOAT64))[()] for n, v in self._captured.items()]
        run = _interpreter((node,), (*parameters.leaves(), *self._captured))
        return np.array(run(*blocks, *captured))


class RowComparison(Comparison):
    """For a function of one row: on all rows if that is cheap, and else on those of `Coverage`."""

    def __init__(
        self, function: Callable[..., Any], traced: Trace, setting: Setting, cost: TracedCost
    ) -> None:
        super().__init__(function, traced, setting)
        assert setting.data
        self._data = data = setting.data
        if setting.dtype != FLOAT64:
            cost = TracedCost(replace(setting, dtype=FLOAT64), traced)
        self._cost = cost
        plain = len(cost.formula.per_row) + 2 * (1 + len(data.tables))
        share = min(2 * plain / call_work(setting, traced.work), 1)
        most = max(int(share * (_MOST_ROWS if traced.watched else _MOST_ROWS / 2)), _FEWEST_ROWS)
        self._few = few = data.rows <= most and data.is_local
        idle = few and not traced.watched
        self._coverage = None if idle else Coverage(cost, traced.watched, traced.results, most)
        self._counted = spread_rows(data, data.rows if few else 3).tolist()
        self._small = few or (data.is_local and data.rows * plain * cost.formula.width < _SMALL)

    def before(self, start: np.ndarray, near: np.ndarray, last: bool) -> None:
        data = self._data
        counts = any(w.node.kind is Kind.INTEGER and not w.outcomes for w in self._traced.watched)
        widened = counts and data.is_local and any(map(_is_widened, data.tables))
        rows = self._all(near) if last or widened else self._counted[-2:]
        self._check(near, rows, passing=True, widened=widened)
        rows, costs = self._counted[:1], None
        if self._small:  # with the first row that is NaN, if any is
            (costs,) = self._cost.at_rows(start, [self._cost.formula.cost])
            counted = costs if data.weights is None else np.where(data.weights, costs, -np.inf)
            rows.append(max(int(counted.argmax()), rows[0]))
        rows += self._coverage.fixed_rows() if self._coverage else []
        self._check(start, rows, costs, passing=True, strict=True)

    def check(self, x: np.ndarray) -> None:
        self._check(x, self._all(x))

    def _all(self, x: np.ndarray) -> list[int]:
        return self._counted + (self._coverage.rows(x) if self._coverage and not self._few else [])

    def _check(
        self,
        x: np.ndarray,
        chosen: list[int],
        costs: np.ndarray | None = None,
        passing: bool = False,
        strict: bool = False,
        widened: bool = False,
    ) -> None:
        cost, rows = self._cost, np.array(chosen)
        places = rows if self._small else np.arange(len(rows))
        if not self._small:  # padded to few sizes, so that few programs are built
            size = max(1 << (len(rows) - 1).bit_length(), 4)
            cost = cost.changed(data=self._data.take(rows[np.arange(size) % len(rows)]))
        data = cost.setting.data
        assert data

        def evaluate(node: Node, x: np.ndarray) -> np.ndarray:
            return cost.at_rows(x, [node])[0][places]

        outcomes = self._call(x, rows_of(data, places), strict)
        found = evaluate(cost.formula.cost, x) if costs is None else costs[places]
        self._compare(x, outcomes, found, evaluate, rows, passing)
        if widened:
            self._note_wrapping(outcomes, self._call(x, [*map(data.row, places.tolist())]), rows)

    def _note_wrapping(self, wide: list[Any], narrow: list[Any], rows: np.ndarray) -> None:
        for row, a, b in zip(rows, wide, narrow, strict=True):
            if isinstance(a, Exception) or not math.isfinite(a):
                continue
            if isinstance(b, Exception) or not math.isclose(a, b, rel_tol=1e-3):
                types = sorted({t.dtype.name for t in self._data.tables if _is_widened(t)})
                self.notes.append(
                    f"Integer rows reach the cost as int64, so its arithmetic does not wrap as it "
                    f"would for {' or '.join(types)} in row {row}. If that is what you want, "
                    "convert the data with .astype(int); if not, write the wrapping with %."
                )
                return


def _is_widened(table: Any) -> bool:
    return isinstance(table, np.ndarray) and table.dtype.kind in "iu" and table.dtype != np.int64
