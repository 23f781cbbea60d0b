"""Compares a graph with the function that it was traced from."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from talweg import graph
from talweg.backends.interpreter import Interpreter
from talweg.backends.threads import rehearsing
from talweg.data.table import Data
from talweg.graph import Kind, Node, elementwise
from talweg.graph.pairs import paired
from talweg.objective.black_box import FLOAT64, as_number, row_of
from talweg.objective.cost import Cost, Setting
from talweg.trace import Trace, Untraceable


def sample_rows(data: Data, fractions: tuple[float, ...]) -> list[int]:
    """The rows that lie these fractions of the way through those that count."""
    rows = range(data.rows) if data.weights is None else np.flatnonzero(data.weights)
    return [rows[round(fraction * (len(rows) - 1))] for fraction in fractions]


@functools.lru_cache(maxsize=128)
def _value(cost: Node, leaves: tuple[Node, ...]) -> Interpreter:
    return Interpreter(leaves, [graph.reshape(cost, ())], FLOAT64)


@functools.lru_cache(maxsize=32)
def _sensitivity(cost: Node, leaves: tuple[Node, ...]) -> Interpreter:
    """Σ |v·∂cost/∂v| over all intermediate values v: how far rounding them can move the cost."""
    cost = graph.reshape(elementwise.cast(cost, Kind.REAL), ())
    nodes = [node for node in graph.walk([cost]) if node.kind is Kind.REAL]
    terms = map(elementwise.chain, nodes, graph.gradient(cost, nodes))
    return Interpreter(leaves, [graph.sum_(elementwise.absolute(term)) for term in terms], FLOAT64)


class Comparison:
    """Uses the graph as it was written, which rounds and overflows as the function does.

    `by_rows` is a quicker form of a cost without data. Where that agrees, the graph is not run.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        traced: Trace,
        setting: Setting,
        captured: Mapping[Node, Any] | None,  # a copy of the trace's values, if there is one
        by_rows: Cost | None = None,
    ) -> None:
        self._function, self._setting, self._traced = function, setting, traced
        self._by_rows = by_rows
        self._spare = by_rows is not None and setting.threads > 1  # a core to compile it on
        if captured is None:
            captured = traced.captured
        elif setting.dtype != FLOAT64:
            captured = {
                n: np.array(v, n.kind.dtype(FLOAT64))[()] for n, v in traced.captured.items()
            }
        self._captured = captured
        rows = setting.data.leaves() if setting.data else ()
        self._graph = traced.literal[0], (*setting.parameters.leaves(), *rows, *captured)

    def check(self, x: np.ndarray, fractions: tuple[float, ...], strict: bool = False) -> bool:
        """Whether anything finite was compared. Raises `Untraceable` on a difference.

        The function's own exceptions pass only if `strict`: the user did not choose other points.
        """
        data, unflatten, compared = self._setting.data, self._setting.parameters.unflatten, False
        w = unflatten(x)
        blocks = w.values() if isinstance(w, dict) else [w]
        for position in sample_rows(data, fractions) if data else [0]:
            row = row_of(data, position) if data else []
            copies = [part.copy() if part.ndim else part for part in row]
            try:
                with np.errstate(all="ignore"), rehearsing(lambda: self._quick(x), self._spare):
                    expected = as_number(self._function(unflatten(x.copy()), *copies))
            except Exception as error:
                if strict and not isinstance(error, OverflowError):
                    raise
                continue
            if math.isfinite(expected):
                compared = True
                if abs(self._quick(x) - expected) <= 1e-9 * abs(expected):
                    continue
                captured = [
                    np.asarray(v, n.kind.dtype(FLOAT64))[()] for n, v in self._captured.items()
                ]
                values = (*blocks, *map(paired, row), *captured)
                found = float(_value(*self._graph)(*values)[0])
                if not self._agrees(found, expected, values):
                    raise self._difference(found, expected)
        return compared

    def _quick(self, x: np.ndarray) -> float:
        return self._by_rows.evaluate(x).value if self._by_rows else math.nan

    def _agrees(self, found: float, expected: float, values: tuple[Any, ...]) -> bool:
        difference, rounding = abs(found - expected), 1e-6 if self._traced.single else 1e-12
        if difference <= max(rounding, 1e-9) * abs(expected):
            return True
        # Where terms cancel, as at a perfect fit, the cost is all rounding. Its sensitivity is also
        # taken a hair away, since that of a square vanishes where the residual is exactly zero.
        count = len(self._setting.parameters.blocks)
        nearby = (*[block * (1 + 1e-13) for block in values[:count]], *values[count:])
        terms = np.array([_sensitivity(*self._graph)(*each) for each in (values, nearby)])
        return difference <= rounding * terms[np.isfinite(terms)].sum()

    def _difference(self, found: float, expected: float) -> Untraceable:
        code = getattr(self._function, "__code__", None)
        place = f"{code.co_filename}, line {code.co_firstlineno}" if code else "the cost"
        return Untraceable(
            f"{place}: the function gives {expected:.12g} where its trace gives {found:.12g}. "
            "Keep it free of random draws, of state that changes between calls, and of tests of "
            "its arguments' types."
        )
